"""The older generations that logrotate has made of a file."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import filter as matching_names

from console.sources.files import File, look
from console.sources.formats import ARCHIVES

_ROTATED = re.compile(r"(?:[._-][0-9][0-9._T-]*|\.old)?(?:\.gz|\.bz2|\.xz|\.zst)?")


def stems(path: str) -> list[str]:
    """The names of which this could be an old generation."""
    return [path[: mark.start()] for mark in re.finditer("[._-]", path) if _ROTATED.fullmatch(path, mark.start())]


def oldest_first(files: Sequence[File], older: Sequence[File]) -> list[File]:
    """Order a source's files as they were written. A generation's mtime may only say when it was copied or packed.

    `older` are those of the files that were found as generations, newest first.
    """
    paths = {file.path for file in files}
    found = {file.path for file in older}
    ages = {
        file.path: _age(file.path.removeprefix(stem))
        for file in files
        for stem in stems(file.path)
        if stem in paths and stem != file.path
    }
    ages = {file.path: rank for rank, file in enumerate(older)} if ages.keys() <= found else ages
    return sorted(files, key=lambda file: (file.path not in ages, -ages.get(file.path, 0), file.mtime))


class Folder:
    """One listing serves every source in the folder. Only the names are read."""

    def __init__(self, path: str) -> None:
        self._rotated: dict[str, list[str]] = defaultdict(list)
        with suppress(OSError):
            for name in os.listdir(path):
                for stem in stems(name):
                    self._rotated[stem].append(name)

    def generations(self, pattern: str) -> list[File]:
        """Newest first."""
        folder, name = os.path.split(pattern)
        is_glob = name not in self._rotated and re.search(r"[*?[]", name)
        found: dict[str, int] = {}
        for stem in matching_names(self._rotated, name) if is_glob else [name]:
            found |= {old: _age(old.removeprefix(stem)) for old in self._rotated.get(stem, ())}
        files = []
        for old in sorted(found, key=lambda old: (found[old], old)):
            if not (old.endswith(ARCHIVES) and os.path.splitext(old)[0] in found):  # else it is still being packed
                with suppress(FileNotFoundError):
                    files.append(look(os.path.join(folder, old), pattern))
        return files


def _age(suffix: str) -> int:
    """A higher number is older, and a higher date is newer."""
    digits = re.sub(r"\D", "", suffix.removesuffix(".bz2"))
    return int(digits or 0) if len(digits) < 6 else -int(digits.ljust(14, "0"))
