"""What all the formats that are kept in files have in common."""

import os
from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from console.model.errors import RunrollError
from console.model.job import Source
from console.model.records import Location
from console.records.faults import MOST_INDEXED, SourceTooSlowError, UnreadableSourceError, describe_os_error
from console.records.files import FileListing, SourceFile, list_files, match_path, strip_fixed_tail
from console.records.rows import Part
from console.records.store import RecordStore, SourceParts, StoreReader
from console.records.values import Record

if TYPE_CHECKING:
    from console.records.edits.update import EditTarget, UpdateRequest, WriteResult

MOST_PROBLEMS = 3  # unreadable files that are named in a report


class FileStore(RecordStore):
    """A store for files. In any format, it can move or remove a file that holds a single record.

    To change records inside a file as well, override `why_not_rewritable` and `update_file`.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def list_files(self, path: str) -> FileListing:
        """List the files that a path or glob names."""
        return list_files(path)

    def why_read_only(self, source: Source, location: Location) -> str | None:
        """Say why a reset could not remove, move or rewrite the record's file, or return None if it could."""
        path, is_whole_file = location.path, not location.address
        if source.close == "remove":
            if not is_whole_file:
                return f'close = "remove" removes whole files, and {path} holds more than this manifest'
            return why_unwritable(os.path.dirname(path))
        if match_path(source.path, path).status:
            if not is_whole_file:
                return why_not_movable(path)
            return why_unwritable(os.path.dirname(strip_fixed_tail(source.path, path)))
        return self.why_not_rewritable(path)

    def why_not_rewritable(self, path: str) -> str | None:
        """Say why `update_file` could not change a record inside this file, or return None if it could."""
        return f"runroll does not write {self.traits.label} files"

    def update(self, request: "UpdateRequest") -> "list[WriteResult]":
        """Rewrite each file that holds targets, then move or remove the files that are targets themselves."""
        from console.records.edits.update import explaining_failure
        from console.records.edits.whole_files import move_or_remove

        results = []
        whole_files: list[EditTarget] = []
        for in_file in request.by_file():
            path = in_file.path
            if not os.path.exists(path):
                continue
            if why := self.why_read_only(request.source, in_file.targets[0].location):
                raise RunrollError(f"{path} was not changed: {why}")
            if self.is_changed_whole(request.source, path):
                whole_files.extend(in_file.targets)
                continue
            with explaining_failure(path):
                results.append(self.update_file(in_file))
        if whole_files:
            results.append(move_or_remove(request.only(whole_files), self.whole_record))
        return results

    def is_changed_whole(self, source: Source, path: str) -> bool:
        """Return whether a record is changed by removing its file, or by moving it to another status folder."""
        return source.close == "remove" or bool(match_path(source.path, path).status)

    def update_file(self, request: "UpdateRequest") -> "WriteResult":
        """Change targets that are all inside one file, in one write."""
        raise RunrollError(f"{request.path} was not changed: runroll does not write {self.traits.label} files")

    def whole_record(self, file: SourceFile, data: bytes) -> Record:
        """Return the fields of a file that is a single record. By default, a format finds none."""
        return {}


class FileByFileReader(StoreReader):
    """A reader that indexes each file apart, so that one bad file does not hide the records in the others."""

    def __init__(self, format: str) -> None:
        self.format = format
        self.files: Sequence[SourceFile] = ()

    def set_files(self, files: Sequence[SourceFile]) -> None:
        """Take the files to read. Raises UnreadableSourceError if there are too many to index."""
        if len(files) > MOST_INDEXED:
            raise UnreadableSourceError(
                f"more than {MOST_INDEXED:,} {self.format} files match; narrow the glob, or prune old files"
            )
        self.files = files

    def files_oldest_first(self) -> Sequence[SourceFile]:
        """Return the files in the order in which they were written."""
        return self.files

    @abstractmethod
    def parts_of(self, file: SourceFile) -> list[Part]:
        """Index one file, and return its records as one or more `Part`s."""

    def parts(self, job: str, all_jobs: Collection[str]) -> SourceParts:
        """Return the records of each file that can be read, and what is wrong with the others."""
        parts: list[Part] = []
        part_files: list[SourceFile] = []
        errors: list[UnreadableSourceError] = []
        for file in self.files_oldest_first():
            try:
                found = self.parts_of(file)
            except SourceTooSlowError:
                raise
            except UnreadableSourceError as error:
                errors.append(error)
            except OSError as error:
                errors.append(UnreadableSourceError(describe_os_error(error, file.path)))
            else:
                parts += found
                part_files += [file] * len(found)
        if errors and not parts:
            raise errors[0]
        return SourceParts(parts, list(map(str, errors[:MOST_PROBLEMS])), part_files)


def why_not_movable(path: str) -> str:
    """Say why a file of several records can't be moved to another status folder."""
    return f"{path} holds several records, which would all move with it"


def why_file_unwritable(path: str) -> str | None:
    """Say why this user could not write a file, or in the folder that really holds it. None if they could."""
    return why_unwritable(path) or why_unwritable(os.path.dirname(os.path.realpath(path)))


def why_unwritable(path: str) -> str | None:
    """Say why this user could not write a file or a folder, or return None if they could."""
    try:
        if os.statvfs(path).f_flag & os.ST_RDONLY:
            return f"{path} is on a read-only file system"
    except OSError as error:
        return f"{path} can't be reached ({error.strerror})"
    if os.access(path, os.W_OK, effective_ids=True):
        return None
    if os.path.isdir(path):
        return f"there is no permission to write in the folder {path}"
    return f"there is no permission to write {path}"
