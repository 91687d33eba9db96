"""What files and schedulers record: runs, queue entries and heartbeats."""

from enum import StrEnum
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from console.model.fields import FieldAccount

T = TypeVar("T")


class Outcome(StrEnum):
    """How a run, a step or a slot has turned out."""

    RUNNING = "running"  # as read from a source: open, not yet judged
    OK = "ok"
    RAN = "ran"  # it ran, and no result was recorded
    ALREADY_DONE = "already_done"
    SKIPPED = "skipped"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CRASHED = "crashed"
    STALE = "stale"
    UNKNOWN = "unknown"
    DUE = "due"  # slots only
    MISSED = "missed"  # slots only
    MARKED = "marked"  # slots only: a person has settled it


SUCCESSES = frozenset({Outcome.OK, Outcome.ALREADY_DONE})
FAILURES = frozenset({Outcome.FAILED, Outcome.TIMED_OUT, Outcome.CRASHED})
UNDONE = FAILURES | {Outcome.MISSED, Outcome.SKIPPED}  # a slot with one of these is known not to have been done
EXTRA_TRIGGER = "start"  # of a run that an operator started outside the schedule, and that has no slot
RETRY_TRIGGER = "retry"  # of each try after the first within one `run`
BLOCKED_SKIP = "blocked"  # a job that this one is `after` had not succeeded


class Phase(StrEnum):
    """What a status word in a record, such as `done` or `pending`, means."""

    OK = "ok"
    FAILED = "failed"
    RUNNING = "running"
    WAITING = "waiting"
    SKIPPED = "skipped"
    UNKNOWN = "unknown"


class Liveness(StrEnum):
    """Whether the process behind an open run or a claimed entry is proven alive, proven dead, or neither."""

    ALIVE = "alive"
    DEAD = "dead"
    UNPROVEN = "unproven"


class Location(Struct, frozen=True, gc=False, omit_defaults=True):
    """Where a record is, exactly enough to change it."""

    path: str
    format: str
    address: tuple[str | int, ...] = ()  # keys and indexes, a byte offset, or a table and row, as the format has it
    status_field: str | None = None
    learned: tuple[tuple[str, tuple[str, ...]], ...] = ()  # the fields that were found by their values, and where


class Process(Struct, frozen=True, gc=False):
    """A process, told apart from any later one that is given its pid."""

    pid: int
    ticks: int | None = None  # when it started, by a clock that is never stepped
    boot_id: str | None = None


class StepRecord(Struct, frozen=True):
    """How one step of a run went."""

    name: str
    outcome: Outcome  # already_done if it was passed over
    started: float
    ended: float | None = None
    exit_code: int | None = None
    reason: str = ""


class Run(Struct, frozen=True, gc=False, omit_defaults=True):
    """One run of a job, as a ledger, a manifest, a scheduler or the state database records it."""

    outcome: Outcome
    started: float | None = None
    ended: float | None = None
    has_one_time: bool = False  # `started` is the record's only time, so it may really be the end
    slot: float | None = None  # the slot that it names; after judging, the slot that it belongs to
    id: str | None = None
    key: str | None = None
    word: str | None = None  # the status as written
    duration: float | None = None
    exit_code: int | None = None
    reason: str = ""  # its error, else its message
    items: int | None = None
    stage: str | None = None
    entry: str | None = None
    log: str | None = None
    pid: int | None = None
    host: str | None = None
    origin: Literal["ledger", "manifests", "scheduler", "own"] = "ledger"
    location: Location | None = None
    trigger: str | None = None  # ours: schedule, catch_up, replay, retry, rerun, repair or start
    has_only_error: bool = False  # it failed with no status or exit code, so a later run with no error closes it

    # Only runs in the state database have these.
    actor: str | None = None
    machine: str | None = None  # which machine `host` was, since names change. Not read back for a success
    group: Process | None = None  # the leader of the job's process group
    wrapper: Process | None = None
    steps: tuple[StepRecord, ...] = ()
    skip: str | None = None  # why it was skipped: overlap, late, blocked, superseded, unsafe, paused or marked
    last_slot: float | None = None  # a skip, or an old success, may stand for every slot from `slot` to this one
    serial: int | None = None  # its place in the order of writing, which no step of the clock changes

    # Set by judging, on a record that is still open.
    liveness: Liveness | None = None
    proof: str = ""

    @property
    def time(self) -> float:
        """The time by which runs are ordered: its start, or else its end, or else its slot."""
        return self.started or self.ended or self.slot or 0.0

    @property
    def is_blocked(self) -> bool:
        """Whether it is a start that ran nothing, because a job that this one is `after` had not succeeded."""
        return self.skip == BLOCKED_SKIP


class Owner(Struct, frozen=True, gc=False, omit_defaults=True):
    """What an entry in processing says of its holder, besides a pid and a host."""

    name: str = ""  # as the queue spells it
    is_on_server: bool = False  # the claim is in a server's row, which any host may have written
    session: int | None = None  # the number of its session on the queue's server
    lock: str | None = None  # the key of a lock that it holds on that server
    heartbeat: float | None = None
    lease: float | None = None  # when its claim runs out
    has_no_zone: bool = False  # the time of its claim names none


class Entry(Struct, frozen=True, gc=False):
    """One item of a job's queue."""

    id: str
    status: str  # as the queue spells it
    phase: Phase
    location: Location
    since: float | None = None  # when it was claimed, if the queue says
    pid: int | None = None
    host: str | None = None
    queued_at: float | None = None  # when it was added or, if later, when it is due; not read once it is done
    claim: tuple[tuple[str, str], ...] = ()  # in a server's row: the columns that change when it is claimed again
    owner: Owner | None = None


class Beat(Struct, frozen=True, gc=False, omit_defaults=True):
    """One sign of life from a job: a heartbeat in a file, or a ping."""

    at: float
    origin: Literal["file", "ping", "monitor"] = "file"
    ok: bool = True  # False for a ping that was not delivered, or a beat that reports a failure
    detail: str = ""


class TimeWindow(Struct, frozen=True, gc=False):
    """The history that a verdict needs: all from `since` to `until`, and enough older records to make `keep`."""

    since: float
    until: float | None = None
    keep: int = 20
    # Before this, the state database may leave out successes that follow one another slot by slot.
    settled_before: float = 0
    entry_ids: frozenset[str] = frozenset()  # of a queue that is not listed whole: entries that must be among them


class SourceReport(Struct, frozen=True):
    """How the reading of one source went: what was found, what was inferred and what was wrong."""

    role: str
    path: str
    format: str | None = None
    records: int = 0
    problems: tuple[str, ...] = ()  # each says what is wrong and how to fix it
    inferred: tuple[tuple[str, str], ...] = ()  # our name for a field or setting, then what was taken for it
    readable: bool = True  # False if nothing in it can be trusted
    as_of: float | None = None  # set while the last good data stands in for a source that is busy
    changed: float | None = None  # when a queue, or a source with a problem, was last changed
    exists: bool = True  # False if it is unreadable only because nothing has that path
    fields: FieldAccount = FieldAccount()  # what became of each field of its records
    unlisted: tuple[tuple[str, Phase, int], ...] = ()  # a queue's entries that were only counted: status, phase, count


class Reading(Struct, Generic[T], frozen=True):
    """The runs, entries or beats that were read from one source, with a report on the reading."""

    items: tuple[T, ...]  # oldest first; a queue's entries in the queue's order
    report: SourceReport
    first: float | None = None  # the time of the oldest record, however far before the window
    latest_only: bool = False  # each run overwrites the last, so the source says nothing of earlier slots
    kept_from: float = 0  # what came before this has been rotated away
