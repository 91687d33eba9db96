"""What passes between the code that decides an edit and the code that makes it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from console.model.job import Job, Scalar, Source
from console.model.records import Location, SourceReport
from console.records.rows import Row
from console.records.values import Column

Values = dict[Column, Scalar | None]
Change = Values | Literal["remove"]

PATIENCE = 5  # seconds to wait for another writer


class EditTarget(NamedTuple):
    """An entry in processing, or a manifest that is open."""

    location: Location
    identity: Hashable  # the same wherever the record moves, and different once it is finished or claimed again


class MatchedRow(NamedTuple):
    identity: Hashable
    row: Row


class RecordEdit(Protocol):
    """What is to be done to some of a source's records, whatever their format."""

    source: Source

    def open_among(self, rows: Sequence[Row], format: str) -> Iterable[MatchedRow]:
        """Pick out the rows that are in processing, or open."""

    def is_log(self, rows: Sequence[Row]) -> bool:
        """Tell whether these lines read as a log of changes, in which each id's last line counts."""

    def read_open(self, job: str) -> tuple[SourceReport, list[EditTarget]]:
        """Read the source as the board does, and list the records that are in processing, or open."""

    def change(self, row: Row, format: str) -> Change:
        """Return what to write in a record."""

    def folder(self) -> str:
        """Return the status folder to move a record into."""


class WriteResult(NamedTuple):
    """What an edit leaves for reading back."""

    is_intact: Callable[[], bool]  # a quick check that nothing has touched the change since
    has_other_writer: bool = False


@dataclass
class EditWorkspace:
    """What all the edits of one reset share."""

    job: Job
    backups: str
    written: set[str] = field(default_factory=set)  # files whose backup must stay, as they have been changed since
    waits_for_lease: bool = True  # until one wait is in vain, as all are on some network file systems


Changed = Callable[[Iterable[Hashable]], None]  # is told the identities of records as soon as they have been changed


def matches(edit: RecordEdit, rows: Sequence[Row], targets: Sequence[EditTarget]) -> list[MatchedRow]:
    """Find each target among a file's rows: where it was planned if it is still there, else wherever it is now."""
    if targets[0].location.format != "jsonl":  # where any later line may say that a record has finished
        addresses = {target.location.address for target in targets}
        in_place = _search(edit, [row for row in rows if row.address in addresses], targets)
        if len(in_place) == len(targets):
            return in_place
    return _search(edit, rows, targets)


def _search(edit: RecordEdit, rows: Sequence[Row], targets: Sequence[EditTarget]) -> list[MatchedRow]:
    """Match no more rows than there are targets, since an id may be in a queue twice."""
    places = {(target.location.address, target.identity) for target in targets}
    wanted = Counter(target.identity for target in targets)
    candidates = edit.open_among(rows, targets[0].location.format)
    found = []
    for match in sorted(candidates, key=lambda match: (match.row.address, match.identity) not in places):
        if wanted[match.identity]:
            wanted[match.identity] -= 1
            found.append(match)
    return found
