"""Rows, and the parts of a source from which they are selected, in any format."""

from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import Any, Protocol

from msgspec import Struct, field

from console.model.records import TimeWindow
from console.records.faults import BadRecords
from console.records.files import SourceFile
from console.records.values import Record

Group = tuple[str, ...]  # a record's values in the columns that say whose it is
Address = tuple[str | int, ...]  # where a record is in its file; only the format's store understands it


class SurveyGoal(Enum):
    """A kind of row that can matter to a job's state however old it is."""

    LIVE = auto()  # open, with the pid of a process that may still be there
    RESULTS = auto()  # open, or with a result: anything but a skip or a run that recorded no result


class Row(Struct, gc=False):
    """A record, and where it was found."""

    record: Record
    file: SourceFile
    address: Address = ()  # empty if the record is the whole file
    unfinished: bool = False  # a last line with no newline, which may be half-written
    memo: Any = (
        None  # the run or entry that was last made of it, after how it was read, for rows that outlive a refresh
    )


class RowSelection(Struct):
    """The rows of one job that a time window needs, and a summary of the rest."""

    rows: list[Row] = field(default_factory=list)  # in the file's order
    count: int = 0  # all of the job's records, chosen or not
    first: float | None = None  # the time of the oldest of those
    more: bool = False  # older records were left out
    faults: BadRecords = field(default_factory=BadRecords)
    is_newest_first: bool = False  # the file's direction, for when the rows can't show it, as they all have one time
    torn: list[Row] = field(default_factory=list)  # last lines that stop too soon to say whose they are
    unlisted: dict[str, int] = field(default_factory=dict)  # by status: a queue's entries that were only counted
    note: str = ""  # what the report should say of rows that were left out

    def include(self, other: "RowSelection") -> None:
        """Add another selection's rows, counts and faults to this one's."""
        self.rows += other.rows
        self.count += other.count
        self.first = min(filter(None, (self.first, other.first)), default=None)
        self.more |= other.more
        self.faults.include(other.faults)
        self.torn += other.torn
        self.unlisted |= other.unlisted
        self.note = self.note or other.note


class PartTraits(Struct, frozen=True):
    """What was found out about a part's records while they were indexed."""

    keys: tuple[str, ...] = ()  # the columns, or the keys of a sample of the records
    records: str | None = None  # the table or path that was taken
    latest_only: bool = False  # each run overwrites the last
    row_number: str | None = None  # a column that merely numbers the rows
    rare_keys: tuple[str, ...] = ()  # for a pid or a result, which records outside the sample have
    is_undated: bool = False  # it has no times, so its one run takes the file's mtime
    beside: Record | None = None  # what a document has around its list of runs


class Part(Protocol):
    """Some of a source's records, such as those of one file, indexed by job and time."""

    @property
    def traits(self) -> PartTraits:
        """Describe the records. A new object is returned once the part has been read again."""

    @property
    def groups(self) -> Collection[Group]:
        """Return each `Group` that has records here. A group is usually one job's name, such as `("backup",)`."""

    def select(self, groups: Sequence[Group], window: TimeWindow) -> RowSelection:
        """Return the rows of these groups that a window needs. Raises SourceChangedError if the index is outdated."""

    def oldest(self, groups: Sequence[Group], goal: SurveyGoal) -> float | None:
        """Return a time no later than that of the groups' oldest row that `goal` seeks, or None if there is none."""
