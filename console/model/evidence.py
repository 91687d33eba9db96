"""What is gathered about a job, for the rules to judge."""

from msgspec import Struct

from console.model.job import Job
from console.model.records import Beat, Entry, Liveness, Location, Note, Process, Reading, Run
from console.model.scheduler import History


class LiveProcess(Struct, frozen=True):
    """A live process. What the host would not tell is None."""

    pid: int
    group: int | None = None
    ticks: int | None = None
    started: float | None = None  # by the wall clock, which may have been stepped since


class LockStatus(Struct, frozen=True):
    """The state of a job's own lock."""

    held: bool | None  # None if there is no proof either way
    proof: str
    holders: tuple[LiveProcess, ...] = ()
    since: float | None = None


class QueueUser(Struct, frozen=True):
    """Another job, or a script started by hand, that may be working on a job's queue."""

    life: Liveness
    proof: str
    entries: frozenset[Location] | None = None  # those in processing that it can see; None for all
    overdue: bool = False  # it has lived longer than a run should


class ProcessEvidence(Struct, frozen=True):
    """What the host says now about a job and the processes that its open records name."""

    hostname: str = ""
    boot_id: str = ""
    boot_time: float = 0
    processes: dict[int, LiveProcess] = {}  # a pid that is missing is gone
    groups: frozenset[Process] = frozenset()  # process groups of ours that have outlived their leader
    lock: LockStatus | None = None
    matches: tuple[LiveProcess, ...] | None = None  # None if `process` is unset, or other users' processes are hidden
    active: bool | None = None  # the scheduler's word
    survivors: dict[
        str, tuple[LiveProcess, ...]
    ] = {}  # by run id: what lives on of a run that failed or lost its wrapper
    queue_users: tuple[QueueUser, ...] = ()
    strangers: tuple[
        LiveProcess, ...
    ] = ()  # after a crash: processes in its folder from before the queue's last change
    shared_entries: dict[str, frozenset[Location]] = {}  # by other job: the entries in processing that it can see


class StoredHistory(Struct, frozen=True):
    """What our store holds on one job."""

    reading: Reading[Run]
    notes: tuple[Note, ...] = ()  # oldest first


class MonitorStatus(Struct, frozen=True):
    """What an outside monitor says of a job."""

    status: str  # new, up, grace, down or paused; unknown if it could not be asked
    last_ping: float | None = None
    detail: str = ""
    url: str = ""


class RememberedFinding(Struct, frozen=True):
    """A failure or a miss that was open at the last look, kept in case its records are lost."""

    kind: str
    at: float
    until: float
    count: int
    subject: str
    message: str
    slots: tuple[float, ...]  # its first and last, if it has any
    origin: str  # the kind of source that showed it, or "probe"


class Memory(Struct, frozen=True):
    """What a viewer remembers of the records that a job keeps itself."""

    findings: tuple[RememberedFinding, ...] = ()
    oldest: dict[str, float] = {}  # by ledger: the time of its first record, when it was first seen to have one
    awaited_since: float | None = None  # when it was first seen, if it had no record then
    judged_until: float | None = None  # a sequence's last slot up to which a look has seen how each ended
    beats: dict[str, Beat] = {}  # by heartbeat: its last beat, while that is overdue or reports a failure


class Evidence(Struct, frozen=True):
    job: Job
    own: StoredHistory
    sightings: tuple[Note, ...] = ()  # each schedule that the job was seen with, oldest first
    records: tuple[Reading[Run], ...] = ()  # its ledgers and manifests
    history: History | None = None
    queues: tuple[Reading[Entry], ...] = ()
    heartbeats: tuple[Reading[Beat], ...] = ()
    heard: MonitorStatus | None = None
    signs: ProcessEvidence = ProcessEvidence()
    memory: Memory = Memory()
    lost_runs: tuple[Run, ...] = ()  # those of `own` that only stand in for records which our store has lost
    torn: tuple[str, ...] = ()  # files that a killed reset left half-written
    resets: dict[str, float] = {}  # when each entry that is in processing was last reset
    at_present: bool = False  # not as of a stated time, so an end that is yet to come is a wrong one

    @property
    def readings(self) -> list[Reading[Run]]:
        """Every source of runs, ours first."""
        return [self.own.reading, *self.records, *([self.history.reading] if self.history else [])]

    @property
    def wrapped(self) -> bool:
        entry = self.job.scheduler
        return bool(entry and entry.calls_runroll) or any(note.kind == "wrapped" for note in self.own.notes)
