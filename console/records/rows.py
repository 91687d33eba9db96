"""What every kind of file offers the reader."""

from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import Any, Protocol

from msgspec import Struct, field

from console.model.records import TimeWindow
from console.records.faults import BadRecords
from console.records.files import SourceFile
from console.records.values import Record

Group = tuple[str, ...]  # a record's values in the columns that say whose it is
Address = tuple[str | int, ...]


class SurveyGoal(Enum):
    """The rows that can matter to a verdict however old they are."""

    LIVE = auto()  # open, with the pid of a process that may still be there
    RESULTS = auto()  # open, or with a result: anything but a skip or a run that recorded no result


class Row(Struct, gc=False):
    record: Record
    file: SourceFile
    address: Address = ()  # empty if the record is the whole file
    unfinished: bool = False  # a last line with no newline, which may be half-written
    memo: Any = None  # what was last made of it, for rows that outlive a refresh


class Selection(Struct):
    rows: list[Row] = field(default_factory=list)  # in the file's order
    count: int = 0  # all of the job's records, chosen or not
    first: float | None = None
    more: bool = False  # older records were left out
    faults: BadRecords = field(default_factory=BadRecords)
    is_newest_first: bool = False  # the file's direction, for when the rows can't show it, as they all have one time
    torn: list[Row] = field(default_factory=list)  # last lines that stop too soon to say whose they are

    def include(self, other: "Selection") -> None:
        self.rows += other.rows
        self.count += other.count
        self.first = min(filter(None, (self.first, other.first)), default=None)
        self.more |= other.more
        self.faults.include(other.faults)
        self.torn += other.torn


class PartTraits(Struct, frozen=True):
    keys: tuple[str, ...] = ()  # the columns, or the keys of a sample of the records
    records: str | None = None  # the table or path that was taken
    latest_only: bool = False
    row_number: str | None = None  # a column that merely numbers the rows
    rare_keys: tuple[str, ...] = ()  # for a pid or a result, which records outside the sample have


class Part(Protocol):
    """Some of a source's records: those of one file, say."""

    @property
    def traits(self) -> PartTraits: ...

    @property
    def groups(self) -> Collection[Group]: ...

    def select(self, groups: Sequence[Group], span: TimeWindow) -> Selection: ...

    def oldest(self, groups: Sequence[Group], sought: SurveyGoal) -> float | None:
        """Return a time no later than that of the oldest such row, or None if there is none."""


def describe(file: SourceFile, address: Address, format: str) -> str:
    """Where a record is, for a person."""
    if not address:
        return file.name
    if format == "sqlite":
        return f"{file.name}, row {address[-1]} of {address[0]}"
    if format == "json":
        return f"{file.name} at {'.'.join(map(str, address))}"
    return f"{file.name} line {int(address[0]) + 1}"
