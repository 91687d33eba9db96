"""The names that logrotate, syslog and logging libraries give to a file's older generations.

Nothing here opens a file. An age only orders the generations of one file: the higher it is, the older the generation.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import filter as matching_names
from fnmatch import fnmatch

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_COMPRESSED = f"(?:{'|'.join(map(re.escape, COMPRESSED_SUFFIXES))})?"
# A number or a date after the name: runs.jsonl.1, runs.jsonl-20270104.gz, runs.jsonl.old.
_ROTATION_SUFFIX = rf"(?:[._-][0-9][0-9._T-]*|\.old)?{_COMPRESSED}"
# A number or a date before the extension: runs.1.jsonl, runs-20270104.jsonl.gz.
_MARKED_INSIDE = (
    r"(?P<stem>.+?)"
    r"(?P<mark>\.[0-9]{1,3}|[._-]20[0-9]{2}-?[01][0-9]-?[0-3][0-9][0-9._T-]*?)"
    rf"(?P<extension>\.[A-Za-z]\w*){_COMPRESSED}"
)
_FEWEST_DATE_DIGITS = 6


def is_compressed(path: str) -> bool:
    """Return whether a file's name says that it is compressed."""
    return path.endswith(COMPRESSED_SUFFIXES)


def original_names(path: str) -> list[str]:
    """Return the names that a file may have had before it was rotated: `a.log` for `a.log.2.gz`, and `a.log.2` too."""
    separators = re.finditer("[._-]", path)
    return [path[: found.start()] for found in separators if re.fullmatch(_ROTATION_SUFFIX, path[found.start() :])]


def age_of_suffix(suffix: str) -> int:
    """Return a number for sorting a rotation suffix such as `.2.gz` or `-20270104`: the higher, the older the file."""
    digits = re.sub(r"\D", "", suffix.removesuffix(".bz2"))
    if len(digits) < _FEWEST_DATE_DIGITS:
        return int(digits or 0)
    return -int(digits[:20].ljust(20, "0"))


def age_of_name(name: str) -> int:
    """Return `age_of_suffix` for the number or date in a rotated file's name, such as `a.log.2.gz` or `a.2.log`."""
    if marked := re.fullmatch(_MARKED_INSIDE, name):
        return age_of_suffix(marked["mark"])
    return age_of_suffix(name.removeprefix(original_names(name)[0]))


class RotatedNames:
    """The file names in one folder, indexed by the name that each may have had before it was rotated."""

    def __init__(self, names: Iterable[str]) -> None:
        self._suffixed: dict[str, list[str]] = defaultdict(list)
        self._marked_inside: dict[str, dict[str, int]] = defaultdict(dict)
        for name in names:
            for original in original_names(name):
                self._suffixed[original].append(name)
            if marked := re.fullmatch(_MARKED_INSIDE, name):
                original = marked["stem"] + marked["extension"]
                self._marked_inside[original][name] = age_of_suffix(marked["mark"])

    def ages(self, name: str) -> dict[str, int]:
        """Return the name of each rotated copy of a file name or glob, with its age: the higher, the older."""
        originals = [name]
        if name not in self._suffixed and re.search(r"[*?[]", name):
            originals = matching_names(self._suffixed, name)
        ages = dict(self._marked_inside.get(name, {}))
        for original in originals:
            for rotated in self._suffixed.get(original, ()):
                ages[rotated] = age_of_suffix(rotated.removeprefix(original))
        return ages

    def unbroken_series(self, name: str) -> list[str]:
        """Return the names of a system log's plain or gzipped rotated copies, newest first, up to any missing number.

        For example, of `syslog.1`, `syslog.2.gz` and `syslog.4.gz`, only the first two are returned.
        """
        # Where a generation is there both plain and gzipped, it is still being compressed, so the plain one is taken.
        generations = sorted(self._suffixed.get(name, ()), reverse=True)
        by_suffix = {rotated.removeprefix(name).removesuffix(".gz"): rotated for rotated in generations}
        suffixes = sorted((suffix for suffix in by_suffix if re.fullmatch("-[0-9]{8,10}", suffix)), reverse=True)
        number = 0 if ".0" in by_suffix else 1
        while f".{number}" in by_suffix:
            suffixes.append(f".{number}")
            number += 1
        return [by_suffix[suffix] for suffix in suffixes]


def glob_with_rotations(patterns: Iterable[str]) -> dict[str, bool]:
    """Return each path that the patterns match, with True if it is a rotated or compressed copy.

    The pattern `x.log` also finds `x.log.1` and `x.log-20270104.gz`.
    """
    from glob import escape, glob

    is_rotated: dict[str, bool] = {}
    for pattern in patterns:
        if os.path.lexists(pattern):
            pattern = escape(pattern)
        for path in glob(pattern):
            is_rotated.setdefault(path, is_compressed(path))
        for path in glob(f"{pattern}[._-]*"):
            if path in is_rotated:
                # Under `logs/*`, a date in a name is no sign of age unless the name is also there without it.
                has_original = any(original in is_rotated for original in original_names(path))
            else:
                has_original = any(fnmatch(original, pattern) for original in original_names(path))
            if has_original:
                is_rotated[path] = True
    return is_rotated
