"""What passes between the code that decides an edit and the store that makes it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from console.model.errors import RunrollError
from console.model.job import Job, Scalar, Source
from console.model.records import Location, SourceReport
from console.records.faults import UnreadableSourceError
from console.records.rows import Row
from console.records.values import Column

NewValues = dict[Column, Scalar | None]
RecordChange = NewValues | Literal["remove"]

PATIENCE = 5  # seconds to wait for another writer


class OutcomeUnknownError(RunrollError):
    """A change may or may not have been made. Its records are reported as changed, which is the safer mistake."""


class EditTarget(NamedTuple):
    """A record that is to be changed: an entry in processing, or a manifest that is open."""

    location: Location
    identity: Hashable  # the same wherever the record moves, and different once it is finished or claimed again
    id: str = ""


class MatchedRow(NamedTuple):
    """A row that is in processing or open, with the identity that a target for it has."""

    identity: Hashable
    row: Row


class RecordEdit(Protocol):
    """What is to be done to some of a source's records, whatever their format."""

    source: Source

    @property
    def new_status(self) -> Scalar:
        """The status that the records are to have."""

    def open_among(self, rows: Sequence[Row], format: str, may_be_log: bool) -> Iterable[MatchedRow]:
        """Pick out the rows that are in processing, or open. In a log, a later row may finish an earlier one."""

    def is_change_log(self, rows: Sequence[Row], format: str) -> bool:
        """Return whether these lines read as a log of changes, in which each id's last line counts."""

    def read_open(self, job: str) -> tuple[SourceReport, list[EditTarget]]:
        """Read the source as the board does, and list the records that are in processing, or open."""

    def change_for(self, row: Row, format: str) -> RecordChange:
        """Return the new values to write in a record, by column, or "remove" if the record is to be deleted."""

    def status_folder(self, format: str) -> str:
        """Return the status folder to move a record into."""


@dataclass
class EditWorkspace:
    """What all the edits of one reset share."""

    job: Job
    backups: str  # the folder for them
    environment: Callable[[], dict[str, str]] = dict  # gives the job's variables, for its `reset_command`
    written: set[str] = field(default_factory=set)  # files whose backup must stay, as they have been changed since
    waits_for_lease: bool = True  # until one wait is in vain, as all are on some network file systems


class WriteResult(NamedTuple):
    """What one write leaves for reading back."""

    is_intact: Callable[[], bool]  # a quick check that nothing has touched the change since
    has_other_writer: bool = False


@dataclass(frozen=True)
class UpdateRequest:
    """Asks a store to make one edit to some records of one source. There is at least one target."""

    edit: RecordEdit
    targets: Sequence[EditTarget]
    workspace: EditWorkspace
    on_changed: Callable[[Iterable[Hashable]], None]  # is given the identities of records as soon as they are changed

    @property
    def source(self) -> Source:
        """Return the source that holds the targets."""
        return self.edit.source

    @property
    def format(self) -> str:
        """Return the format in which the targets were read."""
        return self.targets[0].location.format

    @property
    def path(self) -> str:
        """Return the targets' file, for a request that has only one."""
        return self.targets[0].location.path

    def only(self, targets: Sequence[EditTarget]) -> "UpdateRequest":
        """Return the same request for just these targets."""
        return replace(self, targets=targets)

    def by_file(self) -> "list[UpdateRequest]":
        """Split the request into one for each file."""
        by_path = defaultdict(list)
        for target in self.targets:
            by_path[target.location.path].append(target)
        return [self.only(targets) for targets in by_path.values()]

    def change_for(self, row: Row) -> RecordChange:
        """Return the new values for a target's row, or "remove". Raises ValueError if they would leave it open."""
        return self.edit.change_for(row, self.format)

    def own_way_values(self, identity: Hashable) -> dict[str, object]:
        """Return what `reset_sql` or `reset_command` is told of the target with this identity."""
        return {"id": self._ids[identity], "status": self.edit.new_status, "job": self.workspace.job.name}

    @cached_property
    def _ids(self) -> dict[Hashable, str]:
        return {target.identity: target.id for target in self.targets}

    def require_none_open(self, rows: Sequence[Row]) -> None:
        """Raise ValueError if `reset_sql` has left any of these rows open."""
        if any(self.edit.open_among(rows, self.format, False)):
            raise ValueError("`reset_sql` left a record with the status that it had")

    def find_targets(self, rows: Sequence[Row], may_be_log: bool = False) -> list[MatchedRow]:
        """Return the rows that are this request's targets, at their planned addresses or wherever they are now.

        A target that has gone, finished or been claimed again is left out. `may_be_log` says that a later row may
        finish an earlier row.
        """
        if not may_be_log:  # in which any later line may say that a record has finished
            addresses = {target.location.address for target in self.targets}
            in_place = self._search([row for row in rows if row.address in addresses], may_be_log)
            if len(in_place) == len(self.targets):
                return in_place
        return self._search(rows, may_be_log)

    def _search(self, rows: Sequence[Row], may_be_log: bool) -> list[MatchedRow]:
        """Return the open rows that have a target's identity, preferring those at the planned addresses.

        Each target matches one row at most, since an id may be in a queue twice.
        """
        planned = {(target.location.address, target.identity) for target in self.targets}
        wanted = Counter(target.identity for target in self.targets)
        candidates = self.edit.open_among(rows, self.format, may_be_log)
        found = []
        for match in sorted(candidates, key=lambda match: (match.row.address, match.identity) not in planned):
            if wanted[match.identity]:
                wanted[match.identity] -= 1
                found.append(match)
        return found


@contextmanager
def explaining_failure(path: str) -> Iterator[None]:
    """Turn whatever stops an edit of this file into a RunrollError with a message for the operator."""
    try:
        yield
    except OSError as error:
        reason = str(error.strerror or error).lower()
        if error.filename not in (None, path):
            reason += f" ({error.filename})"
        raise RunrollError(f"{path} was not changed: {reason}") from None
    except (UnreadableSourceError, ValueError, RecursionError) as error:
        raise RunrollError(f"{path} was not changed: {error}") from None
