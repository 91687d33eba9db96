"""`RecordStore`, the protocol behind which each format is read and written."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar, cast
from weakref import WeakValueDictionary

from msgspec import Struct

from console.model.evidence import ServerEvidence
from console.model.job import Source
from console.model.records import Location, Owner
from console.model.scheduler import Problem
from console.records.field_mapping import FieldMapping
from console.records.files import FileListing, SourceFile
from console.records.rows import Address, Part, Row
from console.records.values import Column, Record

if TYPE_CHECKING:  # reading must not import the code that writes
    from console.records.edits.update import UpdateRequest, WriteResult


class StoreTraits(Struct, frozen=True, kw_only=True):
    """What code outside a store may know about its format."""

    label: str  # the format's name in a sentence, such as "CSV"
    default_zone: str | None = None  # for times that name none; None means the job's own zone
    is_appended: bool = False  # records are added at the end, and the file may be rotated
    is_database: bool = False  # records are rows with fixed columns, and no record is a whole file
    may_log_changes: bool = False  # a queue may hold a new line for each change of an entry's status
    has_keyed_records: bool = False  # a key in a record's address may be read as its id
    reads_any_file: bool = False  # each file is a record, even one that is compressed
    is_on_disk: bool = True  # False if a location's path is only a name
    clears_claims: bool = False  # a reset empties columns such as `locked_by`, even with no `clear`
    padding: bytes = b" "  # which means nothing at the end of a file, even once more has been appended


class SourceParts(Struct, frozen=True):
    """What can be read of a source, and what is wrong with any file that can't."""

    parts: list[Part]
    problems: list[str]
    files: Sequence[SourceFile] = ()  # the file of each part, where each has only one


class DeclaredStatuses(Struct, frozen=True):
    """What a database's schema says about a status column."""

    default: str | None = None
    allowed: tuple[str, ...] | None = None


class StoreReader(Protocol):
    """One source's files, kept open so that a refresh costs only what has changed. One thread uses it at a time."""

    def set_files(self, files: Sequence[SourceFile]) -> None:
        """Read these files from now on. In a format that is appended to, they are in the order of writing."""

    def version(self, refresh: int) -> object:
        """Return a value that differs after any change that `stat` misses, or None if the format has no such changes.

        `refresh` is the number of the current refresh, so that each file need be checked only once in it.
        """
        return None

    def sample(self) -> Sequence[Record]:
        """Return a few dozen records, the latest among them, from which to work out what the fields mean.

        A reader that gives none has its records' times and jobs found by name alone.
        """
        return ()

    def records_naming(self, job: str, columns: Sequence[Column]) -> Iterable[Record]:
        """Search beyond the `sample` for records that may have a job's name in one of these columns."""
        return ()

    def set_mapping(self, mapping: FieldMapping) -> None:
        """Index the records by this mapping from now on. It has learned from the `sample`."""
        return

    def parts(self, job: str, all_jobs: Collection[str]) -> SourceParts:
        """Return the records, indexed. Raises UnreadableSourceError if there are none that can be trusted."""

    def forget(self) -> None:
        """Drop any index that points into the files, since they changed while they were being read."""
        return


class FileIndex(Protocol):
    """An index of one file."""

    def was_edited(self) -> bool:
        """Return whether the file has been found, since it was last read, to differ from the index."""


IndexT = TypeVar("IndexT", bound=FileIndex)


class SharedIndexes:
    """The indexes of a source's files, which its readers share so that a rotated file is indexed only once."""

    def __init__(self) -> None:
        self._indexes: WeakValueDictionary[tuple[str, Hashable], FileIndex] = WeakValueDictionary()
        self._edits = 0  # those that were found after the file's stamp had been taken in
        self._refresh = -1

    def get(self, path: str, read_as: Hashable, make: Callable[[], IndexT]) -> IndexT:
        """Return the index of a file, making one if no reader holds one that reads it in the same way."""
        return cast(IndexT, self._indexes.setdefault((path, read_as), make()))

    def version(self, refresh: int) -> int:
        """Return a number that grows with each edit that is found. The files are checked once a refresh."""
        if refresh != self._refresh:
            self._refresh = refresh
            self._edits += sum(index.was_edited() for index in list(self._indexes.values()))
        return self._edits

    def count_edit(self) -> None:
        """Change the version, for an edit that a reader has found."""
        self._edits += 1


class RecordStore(Protocol):
    """Reads and changes the records of one format. Only the store understands a record's address.

    A store holds no state: one instance serves every source. It imports whatever it writes with only when it writes.
    A format that is kept in files starts from `FileStore`, or from one of its kinds in `tables/`.
    """

    name: str
    traits: StoreTraits

    def __init__(self, name: str) -> None:
        """`name` is the format's name in the registry."""

    def list_files(self, path: str) -> FileListing:
        """List the files that a source's `path` names. A store for a server lists one made-up file to represent it."""

    def place_key(self, path: str) -> str:
        """Return text that is the same for all the names by which records that are not on disk may be reached."""
        return path

    def check_setup(self, source: Source) -> Iterable[Problem]:
        """Return what `doctor` should say of a source that is not on disk, beyond the problems in reading it."""
        return ()

    def variant_for(self, files: Sequence[SourceFile]) -> "RecordStore":
        """Return the store that reads these files: this one, unless the format can be laid out in two ways."""
        return self

    def open(self, source: Source, indexes: SharedIndexes) -> StoreReader:
        """Return a reader, which all the jobs that read this source in the same way will share."""

    def describe(self, file: SourceFile, address: Address) -> str:
        """Say where a record is, for a person."""

    def row_key(self, address: Address) -> str:
        """Return a lasting name for the record at an address, such as its database key, or "" for a mere position."""
        return ""

    def whole_records(self, source: Source, rows: Sequence[Row]) -> list[Record]:
        """Return each row's record with every field, for a format whose reader fetches only those that it needs."""
        return [row.record for row in rows]

    def why_read_only(self, source: Source, location: Location) -> str | None:
        """Return a phrase that says why `update` could not change a record, or None if it could. Changes nothing."""

    def claim_of(self, record: Record) -> tuple[tuple[str, str], ...]:
        """Return the fields of an entry's record that say who holds it, for a store that clears claims."""
        return ()

    def ask_about_owners(self, source: Source, owners: Sequence[Owner]) -> ServerEvidence | None:
        """Return what a queue's server shows of its entries' owners, or None if the queue has no server."""
        return None

    def side_effects(self, source: Source) -> list[str]:
        """Return a phrase for each thing that `update` would set off, such as a trigger."""
        return []

    def update(self, request: "UpdateRequest") -> "list[WriteResult]":
        """Read the targets again, and back up and change those that are still as planned, in one write for each file.

        A target that has gone or moved on is left alone. Raises RunrollError if a change can't be made, as a store for
        a server does if any target is not as planned.
        """

    def rehearse(self, request: "UpdateRequest") -> None:
        """Raise ValueError if `update` would refuse these targets of one file for how they are written."""
        return

    def declared_statuses(self, source: Source, location: Location) -> DeclaredStatuses:
        """Return what the schema, if there is one, says about a record's status column."""
        return DeclaredStatuses()

    def status_lists(self, source: Source, location: Location) -> list[str] | None:
        """Return the names of the lists that an entry can be moved to, or None if its status is not a list's name."""
        return None

    def logged_rows(self, source: Source, location: Location) -> list[Row] | None:
        """Return every row in the file at `location`, even those that later rows replace.

        Return None unless the format is a log that `update` can change, as JSON Lines is.
        """
        return None

    def last_bad_line(self, path: str) -> int | None:
        """Return the index of the file's last line that can't be decoded.

        Return None if every line can be, or if the format is not a log that `update` can change.
        """
        return None
