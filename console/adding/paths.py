"""Turning the paths that were typed into the files and globs that might be a job's sources."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from console.config import values
from console.model.errors import UsageError
from console.model.job import Source
from console.model.records import Phase
from console.records.faults import UnreadableSourceError, describe_os_error
from console.records.field_mapping import field_mapping
from console.records.files import ARCHIVES, list_files

DEEPEST = 3  # folders below one that was named
MOST_LOOKED_AT = 20_000  # files in one folder and those below it
MOST_CANDIDATES = 200
_TOOLS_FOLDERS = ("node_modules", "__pycache__", "venv", "site-packages", "vendor", "tests", "fixtures")
_VARYING = r"(?i)(?<![a-z])[0-9a-f]{8}[0-9a-f-]*(?<=[0-9a-f])(?![a-z])|[0-9][0-9TZ_:.-]*[0-9]{2}Z?|^[0-9]+(?=\.|$)"
_ROTATED = r"[.-](?:[0-9][0-9_-]*|old|bak)$"
_SIDE_FILES = ("-wal", "-shm", "-journal", "~", *ARCHIVES)
_QUEUE_STATUSES = field_mapping(Source("queue", ""), None).statuses


class Candidate(Struct, frozen=True):
    """A file, or a family of files, that may be one source."""

    path: str  # as a config would have it: absolute, and perhaps a glob
    newest: str  # the path of the file that was written last, or of the folder that holds status folders
    was_named: bool  # it was typed, and not only found in a folder
    is_family: bool = False

    @property
    def words(self) -> set[str]:
        """The words in the file's name and, for a family, in the rest of its glob too."""
        start = re.split(r"[*?{]", self.path)[0]
        folder = os.path.dirname(os.path.dirname(start)) if self.is_family else os.path.dirname(self.path)
        return set(re.findall(r"[^\W_]+", self.path[len(folder) :].lower()))


def find_candidates(paths: Sequence[str]) -> list[Candidate]:
    """Return the candidates among files, globs and folders. Raises UsageError for a path that names nothing."""
    files: list[str] = []
    found: list[Candidate] = []
    for path in map(absolute, paths):
        if os.path.isdir(path):
            found += _in_folder(path)
        elif os.path.isfile(path):
            files.append(path)
        else:
            found.append(_from_glob(path))
    by_path = {candidate.path: candidate for candidate in (*found, *_families(files, was_named=True))}
    return list(by_path.values())


def literal(path: str) -> str:
    """Return a path as a glob that matches only that path."""
    return re.sub(r"([*?[])", r"[\1]", path)


def absolute(typed: str) -> str:
    """Return a path that was typed as an absolute one. Raises UsageError for what no config could have."""
    try:
        return os.path.abspath(os.path.expanduser(values.path(typed)))
    except ValueError as error:
        raise UsageError(f"each PATH {error}") from None


def _from_glob(path: str) -> Candidate:
    """Return the candidate for a glob that was typed."""
    if not re.search(r"[*?[{]", path):
        raise UsageError(f"{path} is not an ordinary file" if os.path.exists(path) else f"there is no {path}")
    try:
        files = list_files(path).files
    except OSError as error:
        raise UsageError(describe_os_error(error, path)) from None
    except UnreadableSourceError as error:
        raise UsageError(str(error)) from None
    if not files:
        raise UsageError(f"nothing matches {path}")
    return Candidate(path, max(files, key=lambda file: file.mtime).path, was_named=True, is_family=True)


def _in_folder(top: str) -> list[Candidate]:
    """Return the queues of status folders, the families and the other files in a folder and below it."""
    queues: list[Candidate] = []
    files: list[str] = []
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _TOOLS_FOLDERS)
        if _are_status_folders(folders):
            queues.append(Candidate(literal(folder) + "/{status}/*", folder, was_named=True, is_family=True))
            folders.clear()
        if folder[len(top) :].count("/") >= DEEPEST:
            folders.clear()
        files += (os.path.join(folder, name) for name in sorted(names))
        if len(files) > MOST_LOOKED_AT:
            break
    found = [*queues, *_families(list(filter(os.path.isfile, files)), was_named=False)]
    if len(found) > MOST_CANDIDATES:
        raise UsageError(f"{top} holds more than {MOST_CANDIDATES} kinds of file; name the job's own files or folder")
    return found


def _are_status_folders(names: Sequence[str]) -> bool:
    """Return whether most of these folders are named for statuses, and some hold work that is not finished."""
    phases = [phase for phase in map(_QUEUE_STATUSES.phase, names) if phase is not Phase.UNKNOWN]
    return len(phases) >= max(2, len(names) / 2) and bool({Phase.WAITING, Phase.RUNNING}.intersection(phases))


def _families(files: Sequence[str], *, was_named: bool) -> Iterator[Candidate]:
    """Yield a candidate for each file, or for each set of files whose paths differ only by a date or an id."""
    present = set(files)
    by_glob = defaultdict(list)
    for path in files:
        if not _is_left_over(path, present) or (was_named and len(files) == 1):
            by_glob[_glob_for(path)].append(path)
    for glob, members in by_glob.items():
        is_dated = bool(re.search(r"20[0-9]{2}-?[0-9]{2}", os.path.basename(members[0])))
        if len(members) > 1 or (is_dated and "*" in glob):
            yield Candidate(glob, max(members, key=os.path.getmtime), was_named, is_family=True)
        else:
            yield Candidate(literal(members[0]), members[0], was_named)


def _is_left_over(path: str, present: set[str]) -> bool:
    """Return whether a file is packed, is a database's side file, or is an older generation of another."""
    stem, suffix = os.path.splitext(path)
    current_names = {re.sub(_ROTATED, "", path), re.sub(_ROTATED, "", stem) + suffix} - {path}
    return path.endswith(_SIDE_FILES) or not present.isdisjoint(current_names)


def _glob_for(path: str) -> str:
    """Return a glob for the files that are named like this one, with a star for each date or id in its last parts."""
    folder, name = os.path.split(path)
    parent, folder_name = os.path.split(folder)
    is_one_runs_folder = re.search(_VARYING, folder_name) or name.lower().startswith("manifest.")
    if is_one_runs_folder and _has_sibling_with(parent, folder_name, name):
        return os.path.join(literal(parent), "*", literal(name))
    return os.path.join(literal(folder), re.sub(r"\*[*_-]*\*", "*", re.sub(_VARYING, "*", literal(name))))


def _has_sibling_with(parent: str, folder_name: str, name: str) -> bool:
    """Return whether another folder beside this one holds a file of the same name."""
    try:
        with os.scandir(parent) as entries:
            return any(each.name != folder_name and os.path.isfile(os.path.join(each.path, name)) for each in entries)
    except OSError:
        return False
