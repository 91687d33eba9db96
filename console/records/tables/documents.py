"""Formats whose files are read whole, and read again only when they change."""

import time
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from heapq import nlargest
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from console.model.fields import UnplacedField
from console.model.job import Source
from console.records.faults import (
    LARGEST_DOCUMENT,
    MB,
    MOST_IN_DOCUMENT,
    BadRecords,
    UnplacedFieldError,
    UnreadableSourceError,
    describe_os_error,
    list_names,
)
from console.records.field_mapping import IMPLIED, MTIME, TIME_FIELDS, FieldMapping, field_mapping
from console.records.file_store import FileStore
from console.records.files import SourceFile, open_source_file, require_regular
from console.records.inference.beside import fields_beside
from console.records.inference.sample import spread_over
from console.records.rows import Address, PartTraits, Row
from console.records.store import SharedIndexes, SourceParts, StoreReader
from console.records.tables.locating import RecordsPlace, as_record, follow_path, locate_records
from console.records.tables.memory import MemoryTable
from console.records.tables.record_likeness import looks_like_a_record
from console.records.tables.status_lists import StatusLists, find_status_lists
from console.records.values import Column, Record, normalise_job_name, require_utf8, value_at

SETTLE = 0.05  # seconds for which a file that is rewritten in place may be empty or cut short
SAMPLED_FILES = 24
TOO_LARGE_ADVICE = "prune it, or use JSON Lines or SQLite"

_IMPLIED_ID, _IMPLIED_JOB = IMPLIED + "id", IMPLIED + "job"


class Document(Struct, gc=False):
    """What was read from one file."""

    file: SourceFile
    rows: Sequence[Row] = ()
    faults: BadRecords | None = None
    records: str | None = None  # the dotted path under which the rows were found
    is_single: bool = False  # the file is one record
    is_refused: bool = False  # nothing could be read, and `faults` says why
    is_transient: bool = False  # refused by the system, which may relent without the file changing
    unplaced: UnplacedField | None = None  # what would settle a refusal
    beside: Record | None = None  # the fields around the rows


class WholeFileStore(FileStore):
    """A store that reads each file whole, through `load`."""

    @abstractmethod
    def load(self, file: SourceFile, source: Source, mapping: FieldMapping) -> Document:
        """Read one file. Raises OSError or UnreadableSourceError if nothing in it can be used."""

    def open(self, source: Source, indexes: SharedIndexes) -> StoreReader:
        """Return a reader that keeps every file's rows in memory."""
        return DocumentReader(self, source)

    def describe(self, file: SourceFile, address: Address) -> str:
        """Name the file, and the dotted path to the record unless that is the whole file."""
        if not address:
            return file.name
        return f"{file.name} at {_dotted(address)}"

    def single_record(self, row: Row, mapping: FieldMapping) -> Document:
        """Make the `Document` for a file that is one record.

        A ledger's record with no time may get the file's mtime.
        """
        lacks_time = mapping.settings.role == "ledger" and not _has_time_field(row.record, mapping)
        if lacks_time and self.is_dated_by_mtime(row.record, mapping):
            row = Row(row.record | {MTIME: row.file.mtime}, row.file, row.address)
        return Document(row.file, (row,), is_single=True)

    def is_dated_by_mtime(self, record: Record, mapping: FieldMapping) -> bool:
        """Return whether a ledger's record that has no time should be dated by its file's mtime.

        It should if it has fields that we know, and the config names no field for a time.
        """
        has_mapped_time = any(field in TIME_FIELDS for field, _ in mapping.settings.fields)
        return looks_like_a_record(record, mapping) and not has_mapped_time


class DocumentStore(WholeFileStore):
    """A store for nested lists and objects, among which it finds the records. A format need only supply `parse`."""

    @abstractmethod
    def parse(self, data: bytes) -> Any:
        """Turn a file's bytes into lists, dicts and plain values. Raises ValueError if they are not in this format."""

    def decode(self, file: SourceFile, data: bytes) -> Any:
        """Parse a file. Raises UnreadableSourceError, with advice, if that fails."""
        try:
            return self.parse(data)
        except ValueError as error:
            raise UnreadableSourceError(f"{file.name} {self.why_not_parsed(data, error)}") from None

    def why_not_parsed(self, data: bytes, error: ValueError) -> str:
        """Say what is wrong with a file and how to mend it, in words that follow its name."""
        if not data.strip():
            return "is empty; mend or remove it"
        return f"is not {self.traits.label} ({error}); mend or remove it"

    def load(self, file: SourceFile, source: Source, mapping: FieldMapping) -> Document:
        """Parse a file and find its records."""
        return self.find_rows(self.decode(file, read_whole(file)), file, source, mapping)

    def find_rows(self, document: Any, file: SourceFile, source: Source, mapping: FieldMapping) -> Document:
        """Find the records in a parsed file."""
        if lists := self.find_lists(document, file, source, mapping):
            return self._load_lists(file, lists, mapping)
        place = locate_records(document, source.records, mapping, file.name)
        if place.is_single:
            return self.single_record(Row(place.node, file, place.address), mapping)
        if len(place.node) > MOST_IN_DOCUMENT:
            raise UnreadableSourceError(f"{file.name} has more than {MOST_IN_DOCUMENT:,} records; {TOO_LARGE_ADVICE}")
        return replace(self._load_members(file, place), beside=fields_beside(document, place.address))

    def find_lists(self, document: Any, file: SourceFile, source: Source, mapping: FieldMapping) -> StatusLists | None:
        """Return the lists in a parsed file, if it is a queue of lists that are named for their statuses."""
        address, node = follow_path(document, source.records, file.name)
        return find_status_lists(node, address, mapping)

    def _load_lists(self, file: SourceFile, lists: StatusLists, mapping: FieldMapping) -> Document:
        """Make a row of each member of a queue's lists."""
        rows, faults = [], BadRecords()
        for address, record in lists.records(mapping):
            if record is None:
                faults.add(f"{self.describe(file, address)}: not an entry; mend or remove it")
                faults.require_few()
            else:
                rows.append(Row(record, file, address))
        return Document(file, rows, faults, f"the lists {list_names(list(lists.lists))}")

    def _load_members(self, file: SourceFile, place: RecordsPlace) -> Document:
        """Make a row of each member of a list or a keyed object."""
        rows, faults = [], BadRecords()
        address, node = place.address, place.node
        holds_objects_by_key = isinstance(node, dict) and any(isinstance(value, dict) for value in node.values())
        for key, value in place.members():
            if holds_objects_by_key and not isinstance(value, dict):
                continue  # a version number, say, beside the records
            record = as_record(value, key)
            if record is None:
                faults.add(f"{self.describe(file, (*address, key))}: not an object; mend or remove it")
                faults.require_few()
            else:
                rows.append(Row(record, file, (*address, key)))
        return Document(file, rows, faults, _dotted(address) or None)

    def whole_record(self, file: SourceFile, data: bytes) -> Record:
        """Return the object that a file holds, or no fields if it holds anything else."""
        try:
            record = self.parse(data)
        except ValueError:
            return {}
        return record if isinstance(record, dict) else {}


class DocumentReader(StoreReader):
    """Holds the rows of all a source's files as one part, and loads again only the files that have changed."""

    def __init__(self, store: WholeFileStore, source: Source) -> None:
        self._store, self._source = store, source
        self._unlearned = self._mapping = field_mapping(source, store.name)  # records are found by the first
        self._files: Sequence[SourceFile] = ()
        self._loaded_files: Sequence[SourceFile] | None = None
        self._documents: dict[str, Document] = {}  # by path
        self._tables: dict[bool, MemoryTable] = {}  # by whether keys are read as the names of jobs
        self._keys: set[str] = set()  # of keyed records; each is a run's id, or else a job's name
        self._key_sets: set[tuple[str, ...]] = set()  # the keys that those records have

    def set_files(self, files: Sequence[SourceFile]) -> None:
        """Take the files to read. They are loaded when their records are asked for."""
        self._files = files

    def sample(self) -> Sequence[Record]:
        """Return records from all through the newest files. One that is a whole file comes with its mtime."""
        if self._is_outdated():
            self._load_changed_files()
        records: list[Record] = []
        for document in nlargest(SAMPLED_FILES, self._documents.values(), key=lambda each: each.file.mtime):
            if document.is_single:
                records[:0] = [row.record | {MTIME: row.file.mtime} for row in document.rows]
            elif len(records) < SAMPLED_FILES:
                records[:0] = [row.record for row in spread_over(document.rows)]
        return records

    def records_naming(self, job: str, columns: Sequence[Column]) -> Iterator[Record]:
        """Yield the records that have the job's name in one of these columns."""
        records = [row.record for document in self._documents.values() for row in document.rows]
        for column in columns:
            by_name = {value: each for each in records if isinstance(value := value_at(each, column), str)}
            yield from (each for name, each in by_name.items() if normalise_job_name(name) == normalise_job_name(job))

    def set_mapping(self, mapping: FieldMapping) -> None:
        """Index the rows by this mapping from now on."""
        self._mapping, self._tables = mapping, {}

    def parts(self, job: str, all_jobs: Collection[str]) -> SourceParts:
        """Return the rows of all the files. A bad file counts as a bad record, unless it is the only file."""
        if self._is_outdated():
            self._load_changed_files()
        if len(self._documents) == 1:
            (only,) = self._documents.values()
            if only.unplaced and only.faults:
                raise UnplacedFieldError(only.faults.first, only.unplaced)
            if only.is_refused and only.faults:
                raise UnreadableSourceError(only.faults.first)
        is_keyed_by_job = self._is_keyed_by_job(job, all_jobs)
        if is_keyed_by_job not in self._tables:
            self._tables[is_keyed_by_job] = self._make_table(is_keyed_by_job)
        return SourceParts([self._tables[is_keyed_by_job]], [])

    def _is_outdated(self) -> bool:
        """Return whether to load the files again: the listing has changed, or the only file could not be opened."""
        if self._files is not self._loaded_files:
            return True
        return len(self._files) == 1 and self._documents[self._files[0].path].is_transient

    def _is_keyed_by_job(self, job: str, all_jobs: Collection[str]) -> bool:
        """Return whether the records' keys are names of jobs, so that each record is one job's latest run."""
        if not self._keys:
            return False
        is_overwritten = any(self._mapping.fields_for(keys).is_overwritten for keys in self._key_sets)
        return is_overwritten or job in self._keys or not self._keys.isdisjoint(all_jobs)

    def _load_changed_files(self) -> None:
        documents = {}
        deadline = time.monotonic() + 4 * SETTLE
        for file in self._files:
            document = self._documents.get(file.path)
            if document is None or document.file != file or document.is_refused:
                document = self._load_when_settled(file, deadline)
            documents[file.path] = document
        keyed = self._keyed_records(documents.values())
        self._keys = {record[_IMPLIED_ID] for record in keyed}
        self._key_sets = set(map(tuple, keyed))
        self._loaded_files, self._documents, self._tables = self._files, documents, {}

    def _keyed_records(self, documents: Collection[Document]) -> list[Record]:
        """Return the records whose key might be a job's name."""
        if self._mapping.settings.role == "queue":
            return []
        records = (row.record for document in documents if not document.is_single for row in document.rows)
        return [record for record in records if _IMPLIED_ID in record and _IMPLIED_JOB not in record]

    def _load_when_settled(self, file: SourceFile, deadline: float) -> Document:
        """Load a file, and try again until the deadline if it is bad and was written within the last second."""
        document = self._load(file)
        while document.is_refused and abs(time.time() - file.mtime) < 1 and time.monotonic() < deadline:
            time.sleep(SETTLE)
            document = self._load(file)
        return document

    def _load(self, file: SourceFile) -> Document:
        """Load one file. A failure gives a refused `Document`, and a globbed file that has just gone an empty one."""
        try:
            return self._store.load(file, self._source, self._unlearned)
        except OSError as error:
            was_removed_since_listed = isinstance(error, FileNotFoundError) and file.path != file.pattern
            if was_removed_since_listed:
                return Document(file)
            faults = BadRecords(1, describe_os_error(error, file.path))
            return Document(file, faults=faults, is_refused=True, is_transient=True)
        except UnreadableSourceError as error:
            unplaced = error.field if isinstance(error, UnplacedFieldError) else None
            return Document(file, faults=BadRecords(1, str(error)), is_refused=True, unplaced=unplaced)

    def _make_table(self, is_keyed_by_job: bool) -> MemoryTable:
        """Index the rows of all the loaded files as one table. With `is_keyed_by_job`, their keys are names of jobs."""
        documents = list(self._documents.values())
        if self._mapping.settings.role != "queue":  # of two runs with one time, the one written later comes later
            documents.sort(key=lambda document: document.file.mtime)
        rows = [row for document in documents for row in document.rows]
        if is_keyed_by_job:
            rows = list(map(_with_key_as_job, rows))
        faults = BadRecords()
        for document in documents:
            if document.faults:
                faults.include(document.faults)
        records = documents[0].records if documents else None
        beside = documents[-1].beside if documents else None
        is_latest_only = is_keyed_by_job or _is_one_fixed_record(documents)
        traits = PartTraits(records=records, latest_only=is_latest_only, beside=beside)
        return MemoryTable(rows, faults, self._mapping, self._store, traits)


def read_whole(file: SourceFile) -> bytes:
    """Return a file's bytes. Raises UnreadableSourceError unless it is a regular file of UTF-8, and small enough."""
    require_regular(file.path, file.mode)
    if file.size > LARGEST_DOCUMENT:
        raise UnreadableSourceError(f"{file.name} is larger than {LARGEST_DOCUMENT // MB} MB; {TOO_LARGE_ADVICE}")
    with open_source_file(file.path) as stream:
        data = stream.read()
    require_utf8(data, file.name)
    return data


def _has_time_field(record: Record, mapping: FieldMapping) -> bool:
    return not mapping.fields_for(tuple(record)).columns.keys().isdisjoint(TIME_FIELDS)


def _with_key_as_job(row: Row) -> Row:
    """Copy a keyed row, so that its key is read as its job's name and not as its id."""
    renamed = {_IMPLIED_ID: _IMPLIED_JOB}
    return Row({renamed.get(key, key): value for key, value in row.record.items()}, row.file, row.address)


def _is_one_fixed_record(documents: list[Document]) -> bool:
    """Return whether the source is a single record at a path with no glob, which each run must overwrite."""
    return len(documents) == 1 and documents[0].is_single and documents[0].file.path == documents[0].file.pattern


def _dotted(address: Address) -> str:
    return ".".join(map(str, address))
