"""The facts that are collected about a job, for the rules to judge."""

from msgspec import Struct

from console.model.job import Job
from console.model.memory import Memory
from console.model.notes import Note, NoteT, Pruned, ScheduleSeen, Waiting, Wrapped, notes_of
from console.model.records import Beat, Entry, Liveness, Location, Process, Reading, Run
from console.model.scheduler import History


class LiveProcess(Struct, frozen=True):
    """A live process. A field is None if the host would not show it."""

    pid: int
    group: int | None = None
    ticks: int | None = None  # when it started, by a clock that is never stepped
    started: float | None = None  # by the wall clock, which may have been stepped since


class LockStatus(Struct, frozen=True):
    """The state of a job's own lock."""

    held: bool | None  # None if there is no proof either way
    proof: str
    holders: tuple[LiveProcess, ...] = ()
    since: float | None = None


class QueueUser(Struct, frozen=True):
    """Another job, or a script started by hand, that may be working on a job's queue."""

    liveness: Liveness
    proof: str
    entries: frozenset[Location] | None = None  # those in processing that it can see; None for all
    overdue: bool = False  # it has lived longer than a run should
    up_since: float | None = None  # set for a worker, if the start of each of its processes is known


class HeldEntries(Struct, frozen=True):
    """The entries in processing that other jobs on a job's queue have in hand."""

    in_live_runs: frozenset[Location] = frozenset()
    awaiting_retry: frozenset[Location] = frozenset()  # left by a failed try whose wrapper is about to try again


class ProcessEvidence(Struct, frozen=True):
    """What the host says now about a job and the processes that its open records name."""

    hostname: str = ""
    boot_id: str = ""
    boot_time: float = 0
    processes: dict[int, LiveProcess] = {}  # a pid that is missing is gone
    groups: frozenset[Process] = (
        frozenset()
    )  # process groups of ours, or of an entry's owner, that have outlived their leader
    lock: LockStatus | None = None
    matches: tuple[LiveProcess, ...] | None = None  # None if `process` is unset, or other users' processes are hidden
    active: bool | None = None  # whether the scheduler says that the job is running
    # By run id: the processes that live on from a run that failed or lost its wrapper.
    survivors: dict[str, tuple[LiveProcess, ...]] = {}
    former_names: frozenset[str] = frozenset()  # that this machine had during runs which did not succeed
    other_machines: frozenset[str] = frozenset()  # that share the state folder, whatever their names
    queue_users: tuple[QueueUser, ...] = ()
    # After a crash: the processes in the job's folder that started before the queue's last change.
    strangers: tuple[LiveProcess, ...] = ()
    shared_entries: dict[str, frozenset[Location]] = {}  # by other job: the entries in processing that it can see
    held_by_sharers: HeldEntries = HeldEntries()
    waiting: Waiting | None = None  # set while the wrapper that noted it is alive, unless that is this process


class ServerEvidence(Struct, frozen=True):
    """What a database server says now about the owners of the entries in processing."""

    doubt: str = ""  # why nothing here is proof
    sessions: dict[int, float | None] = {}  # those that are open, each with a time by which it had not yet begun
    why_sessions_are_hidden: str = ""  # set if a session that is missing may be open
    locks: dict[str, bool] = {}  # whether each is held; a key that the server's locks can't have is missing
    clock_lag: float = 0  # seconds by which its clock is behind this host's


class StoredHistory(Struct, frozen=True):
    """The runs and notes that the state database holds on one job."""

    reading: Reading[Run]
    notes: tuple[Note, ...] = ()  # oldest first

    def notes_of(self, note_class: type[NoteT]) -> list[NoteT]:
        """Return its notes of one class, oldest first."""
        return notes_of(note_class, self.notes)

    @property
    def pruned_before(self) -> float:
        """The time before which its runs have been pruned, or 0."""
        return max((note.before for note in self.notes_of(Pruned)), default=0)


class MonitorStatus(Struct, frozen=True):
    """What an outside monitor says of a job."""

    status: str  # new, up, grace, down or paused; unknown if it could not be asked
    last_ping: float | None = None
    detail: str = ""
    url: str = ""


class Evidence(Struct, frozen=True):
    """All that the rules are given to judge one job."""

    job: Job
    stored: StoredHistory
    schedules_seen: tuple[ScheduleSeen, ...] = ()  # each schedule that the job was seen with, oldest first
    records: tuple[Reading[Run], ...] = ()  # its ledgers and manifests
    history: History | None = None
    queues: tuple[Reading[Entry], ...] = ()
    heartbeats: tuple[Reading[Beat], ...] = ()
    monitor_status: MonitorStatus | None = None
    process_evidence: ProcessEvidence = ProcessEvidence()
    servers: dict[str, ServerEvidence] = {}  # by the name of a queue's database
    memory: Memory = Memory()
    lost_runs: tuple[
        Run, ...
    ] = ()  # those of `stored` that only stand in for records which the state database has lost
    torn: tuple[str, ...] = ()  # files that a killed reset left half-written
    named_entries: frozenset[str] = frozenset()  # the ids of the entries that an action was asked about
    resets: dict[str, float] = {}  # when each entry that is in processing, or named, was last reset
    at_present: bool = False  # not as of a stated time, so an end that is yet to come is a wrong one

    @property
    def readings(self) -> list[Reading[Run]]:
        """What was read from every source of runs, the state database first."""
        return [self.stored.reading, *self.records, *([self.history.reading] if self.history else [])]

    @property
    def wrapped(self) -> bool:
        """Whether the job is started through `runroll run`, as its scheduler's entry or a note shows."""
        entry = self.job.scheduler
        return bool(entry and entry.calls_runroll) or bool(self.stored.notes_of(Wrapped))
