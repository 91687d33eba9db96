"""The older generations that logrotate, or a logging library, has made of a file."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

from console.host.rotation import RotatedNames, age_of_name, age_of_suffix, original_names
from console.records.cache import Cache
from console.records.files import ARCHIVES, SourceFile, stat_file
from console.records.logrotate import OldFolders

_USUAL_FOLDERS = ("old", "olddir", "archive", "archived", "archives", "rotated")
_APART = 60  # seconds between the mtimes of files that were not just copied or packed together


def may_be_a_sibling(file: SourceFile) -> bool:
    """Return whether a generation's name, such as runs.1.jsonl, could as well be that of another job's file."""
    name = os.path.basename(file.pattern)
    return not re.search(r"[*?[]", name) and not os.path.basename(file.path).startswith(name)


def are_generations(older: SourceFile, newer: SourceFile) -> bool:
    """Return whether two of a source's files are of one log, and not just two logs that a glob matches."""
    if not re.search(r"[*?[]", newer.pattern):
        return True
    stems = {newer.path, *original_names(newer.path)}.intersection(original_names(older.path))
    return any(os.path.splitext(stem)[1] for stem in stems)


def oldest_first(files: Sequence[SourceFile], older: Sequence[SourceFile]) -> list[SourceFile]:
    """Order a source's files as they were written. A generation's mtime may only say when it was copied or packed.

    `older` are those of the files that were found as generations, newest first.
    """
    paths = {file.path for file in files}
    ages = {
        file.path: age_of_suffix(file.path.removeprefix(stem))
        for file in files
        for stem in original_names(file.path)
        if stem in paths and stem != file.path
    }
    if ages.keys() <= {file.path for file in older}:
        ages = {file.path: rank for rank, file in enumerate(older)}
    return sorted(files, key=lambda file: (file.path not in ages, -ages.get(file.path, 0), file.mtime))


class GenerationFinder:
    """Finds rotated files for one refresh, in which each folder is listed once."""

    def __init__(self) -> None:
        self._folders: Cache[_FolderNames] = Cache()

    @cached_property
    def _old_folders(self) -> OldFolders:
        return OldFolders()

    def find(self, pattern: str, matched: Sequence[SourceFile]) -> list[SourceFile]:
        """Return the generations of a path or glob, newest first. `matched` are the files that it names itself."""
        ages = self._ages_by_path(pattern, matched)
        present = {*ages, *(file.path for file in matched)}
        files = []
        for path in sorted(ages, key=lambda path: (ages[path], path)):
            is_being_packed = path.endswith(ARCHIVES) and os.path.splitext(path)[0] in present
            if not is_being_packed:
                with suppress(FileNotFoundError):
                    files.append(stat_file(path, pattern))
        higher_is_newer = all(after.mtime > before.mtime + _APART for before, after in pairwise(files))
        if higher_is_newer:
            files.reverse()
        return files

    def _ages_by_path(self, pattern: str, matched: Sequence[SourceFile]) -> dict[str, int]:
        """Return `{path: rank}` for the rotated copies of a path or glob. A higher rank is older, going by the name."""
        home, name = os.path.split(pattern)
        usual = (os.path.join(home, inner) for inner in self._folder(home).usual_folders)
        ages: dict[str, int] = {}
        for folder in dict.fromkeys((home, *usual, *self._old_folders.for_path(pattern))):
            ages |= {os.path.join(folder, old): age for old, age in self._folder(folder).ages(name).items()}
        for file in matched:
            if file.path.endswith(ARCHIVES) and file.path != pattern:
                ages.setdefault(file.path, age_of_name(os.path.basename(file.path)))
        return ages

    def _folder(self, path: str) -> "_FolderNames":
        return self._folders.get(path, lambda: _FolderNames(path)).value


class _FolderNames:
    """The names in a folder, listed once for every source in it."""

    def __init__(self, path: str) -> None:
        names: list[str] = []
        with suppress(OSError):
            names = os.listdir(path)
        self.usual_folders = [name for name in names if name in _USUAL_FOLDERS]
        self.ages = RotatedNames(names).ages
