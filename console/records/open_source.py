"""A source's files, kept open in their format, and shared by all the jobs that read them in the same way."""

from collections.abc import Collection
from operator import is_
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from console.model.job import Source
from console.records.faults import (
    MOST_INDEXED,
    SourceTooSlowError,
    UnreadableSourceError,
    abbreviate,
    describe_os_error,
)
from console.records.field_mapping import FieldMapping, field_mapping
from console.records.files import FileListing, SourceFile
from console.records.formats import APPENDED, ARCHIVES, format_by_content, has_pair_on_each_line, named_format
from console.records.rotation import oldest_first
from console.records.rows import Part, PartTraits
from console.records.values import normalise_job_name

if TYPE_CHECKING:
    from console.records.stores.sqlite.store import SqliteFile
    from console.records.tables.documents import Documents
    from console.records.tables.line_files import LineFile


class _Indexes:
    """The indexes of a source's files of lines, shared by its shelves so that each file is read once."""

    def __init__(self) -> None:
        self.files: WeakValueDictionary[tuple[str, str], LineFile] = WeakValueDictionary()  # by path and format
        self.edits = 0  # those that were found after the file's stamp had been taken in
        self._turn = -1

    def version(self, turn: int) -> int:
        if turn != self._turn:
            self._turn = turn
            self.edits += sum(file.was_edited() for file in list(self.files.values()))
        return self.edits


class OpenSource:
    def __init__(self, source: Source, indexes: "_Indexes | None" = None) -> None:
        self._source = source
        self._indexes = indexes or _Indexes()
        self._deeper: dict[int, OpenSource] = {}
        self.homes: list[SourceFile] = []  # the file of each of the parts that were last given
        self._listing: FileListing | None = None
        self._files: tuple[SourceFile, ...] = ()
        self._kind: tuple[str, bool] | None = None
        self._documents: Documents | None = None
        self._lines: dict[str, LineFile] = {}
        self._databases: dict[str, SqliteFile] = {}
        self._spelled: list[PartTraits] = []
        self._spellings: dict[str, list[str]] = {}
        self.format = named_format(source)
        self.archives = 0
        self.older: tuple[SourceFile, ...] = ()

    def with_generations(self, count: int) -> "OpenSource":
        """Return the shelf that holds that many rotated files too. It shares this one's indexes, and its lock."""
        if count not in self._deeper:
            self._deeper[count] = OpenSource(self._source, self._indexes)
        return self._deeper[count]

    def version(self, listing: FileListing, turn: int) -> object:
        """Differs when any of the files has changed."""
        if listing is not self._listing:
            self._arrange(listing)
            self._listing = listing
        commits = [self._databases[file.path].version(file, turn) for file in self._files if self._databases]
        return listing, self._indexes.version(turn), commits

    def _arrange(self, listing: FileListing) -> None:
        source, files = self._source, listing.files
        format = named_format(source)
        if format != "files" and files and files[0].path != source.path:
            files = tuple(file for file in files if not file.path.endswith((*ARCHIVES, "-wal", "-shm", "-journal")))
            self.archives = sum(file.path.endswith(ARCHIVES) for file in listing.files)
        elif format != "files" and source.path.endswith(ARCHIVES):
            raise UnreadableSourceError(f"{source.path} is compressed; name the file that the job writes to")
        files += listing.older
        self.archives -= sum(file.path.endswith(ARCHIVES) and file in listing.files for file in listing.older)
        self.older = listing.older
        self.format = format = format or format_by_content(source, files)
        whole = format in ("json", "files") or (format == "logfmt" and has_pair_on_each_line(files))
        if (format, whole) != self._kind:
            self.layout: FieldMapping = field_mapping(source, format)
            self._kind, self._documents, self._lines, self._databases = (format, whole), None, {}, {}
        self.appended = format in APPENDED and not whole
        self._files = tuple(oldest_first(files, listing.older)) if self.appended and files[1:] else files
        if whole:
            from console.records.tables.documents import Documents

            self._documents = self._documents or Documents(format, source.records, self.layout)
        elif len(files) > MOST_INDEXED:
            raise UnreadableSourceError(
                f"more than {MOST_INDEXED:,} {format} files match; narrow the glob, or prune old files"
            )
        elif format == "sqlite":
            from console.records.stores.sqlite.store import SqliteFile

            self._databases = {
                file.path: self._databases.get(file.path) or SqliteFile(file, source.records, self.layout)
                for file in files
            }
        else:
            from console.records.tables.line_files import LineFile

            self._lines = {
                file.path: self._indexes.files.setdefault(
                    (file.path, format), LineFile(format, source.pattern, self.layout)
                )
                for file in files
            }

    def parts(self, job: str, others: Collection[str]) -> tuple[list[Part], list[str]]:
        """What can be read, and what is wrong with any file that can't."""
        if self._documents:
            return self._documents.parts(self._files, job, others), []
        parts: list[Part] = []
        problems, self.homes = [], []
        tables = self._lines or self._databases
        for file in self._files if self.appended else sorted(self._files, key=lambda file: file.mtime):
            try:
                parts += tables[file.path].parts(file)
                self.homes += [file] * (len(parts) - len(self.homes))
            except SourceTooSlowError:
                raise
            except UnreadableSourceError as refusal:
                problems.append(str(refusal))
            except OSError as error:
                problems.append(describe_os_error(error, file.path))
        if problems and not parts:
            raise UnreadableSourceError(problems[0])
        has_text = any(file.stamp[1] for file in self._files)
        if self.format == "lines" and has_text and not any(part.groups for part in parts):
            raise UnreadableSourceError(
                f"no line of {self._files[-1].name} matches `pattern`; correct"
                f" '{abbreviate(self._source.pattern, 200)}', unless the job has yet to run"
            )
        return parts, problems[:3]

    def spellings(self, parts: list[Part]) -> dict[str, list[str]]:
        """The names of the jobs in these parts, by their loose form. Worked out once for all who share them."""
        traits = [part.traits for part in parts]  # new ones are made whenever a part is read again
        if len(traits) != len(self._spelled) or not all(map(is_, traits, self._spelled)):
            self._spelled, self._spellings = traits, {}
            for name in sorted({group[0] for part in parts for group in part.groups if any(group)}):
                self._spellings.setdefault(normalise_job_name(name), []).append(name)
        return self._spellings

    def forget(self) -> None:
        self._indexes.edits += 1
        for table in (self._lines or self._databases).values():
            table.forget()
