"""What the rules conclude."""

from msgspec import Struct

from console.model.job import Job
from console.model.memory import RememberedFinding
from console.model.notes import Mark, Pause
from console.model.records import Beat, Entry, Outcome, Run, SourceReport
from console.model.scheduler import Problem
from console.model.series import SeriesProgress
from console.model.states import State


class Cause(Struct, frozen=True, omit_defaults=True):
    """Why the jobs that a job is `after` have not done what it needs."""

    jobs: tuple[str, ...]  # the one that it is after, then the one that held that up, and so on
    why: str  # what became of the last of those, like "extract failed"
    is_pending: bool = False  # the first is due or running, and may yet succeed

    @property
    def root(self) -> str:
        """The name of the job at which the trouble began."""
        return self.jobs[-1]


class Finding(Struct, frozen=True, omit_defaults=True):
    """One piece of trouble with a job, open or closed."""

    kind: State
    open: bool
    at: float  # when it began
    message: str  # a short reason, for a row of the board
    evidence: str = ""  # what that rests on, as a sentence
    count: int = 1
    until: float | None = None  # the last of the occurrences folded into it
    subject: str = ""  # with the kind, tells it from any later finding; what an acknowledgement names
    acked: bool = False  # by a person's word, or for now by a mute
    marked: bool = False  # closed by a person's word on its slot
    muted: bool = False  # it will be open again when the mute ends
    unconfirmed: bool = False  # closed by what can be read, while another record of the runs can't be
    scheduled: float | None = None  # late and skipped
    actual: float | None = None
    decision: str = ""
    run: Run | None = None
    scheduled_from: float | None = None  # failed: the slot of the first in the streak
    remembered: RememberedFinding | None = None  # set if no record will show it to a later look
    is_remark: bool = False  # it only points something out, and was never open
    cause: Cause | None = None  # set while the jobs that this one is `after` explain it
    slots: tuple[float, ...] = ()  # blocked: each slot that is owed

    @property
    def unresolved(self) -> bool:
        """Whether it is open, or will be again when a mute ends."""
        return self.open or self.muted

    @property
    def identity(self) -> str:
        """The text by which an ack names this finding: `kind:subject`."""
        return f"{self.kind}:{self.subject}"

    @property
    def recovered(self) -> bool:
        """Whether the finding is closed because the job recovered. One that was acked, or was no trouble, is not."""
        was_no_trouble = self.is_remark or self.kind in (State.LATE, State.SKIPPED)
        return not (self.open or self.acked or self.marked or self.unconfirmed or was_no_trouble)


class Slot(Struct, frozen=True, gc=False, omit_defaults=True):
    """A time at which the schedule fired, and what became of it."""

    scheduled: float
    outcome: Outcome
    late: bool = False
    reason: str = ""
    run: Run | None = None  # the run that decides its outcome
    mark: Mark | None = None  # the person's word that does so instead


class JobReport(Struct, frozen=True):
    """All that the rules conclude about one job. It holds the job's environment, so it never leaves a backend."""

    job: Job
    state: State
    reason: str
    attention: bool = False  # it has an open finding
    findings: tuple[Finding, ...] = ()  # open before closed, then worst first
    slots: tuple[Slot, ...] = ()  # oldest first: the window's, and always the latest due
    runs: tuple[Run, ...] = ()  # oldest first: the window's, and some before it
    recent: tuple[Outcome, ...] = ()  # the last few outcomes, misses among them, oldest first
    manifests: tuple[Run, ...] = ()  # those still open, judged
    entries: tuple[Entry, ...] = ()
    beats: tuple[Beat, ...] = ()  # oldest first
    sources: tuple[SourceReport, ...] = ()
    last_run: Run | None = None
    next_slot: float | None = None
    last_heartbeat: float | None = None
    beat_due: float | None = None
    usual: float | None = None  # how long a run usually takes
    wrapped: bool = False
    muted_until: float | None = None
    pause: Pause | None = None  # the one that holds now
    series: SeriesProgress | None = None  # its latest series of reruns, such as a backfill
    clashes: bool = False  # its name belongs to a job of another config
    busy: bool = False  # something of it is running, whatever its state
    unproven: bool = False  # a run is open, and nothing shows that it is alive
    open_slot: float | None = None  # a sequence's oldest slot that is still owed
    blocks: tuple[str, ...] = ()  # the jobs with an open finding that it helps to cause, the nearest first
    has_future_records: bool = False  # `void` could set some aside
    as_of: float | None = None  # set while any of this rests on old data


class Outage(Struct, frozen=True):
    """A stretch in which several jobs all missed their slots."""

    start: float
    end: float
    jobs: tuple[str, ...]
    message: str


class HostReport(Struct, frozen=True):
    """The full report on every job of a host, which a backend summarises as a `Board`."""

    at: float
    since: float
    host: str
    timezone: str  # the host's
    jobs: tuple[JobReport, ...] = ()  # worst first
    outages: tuple[Outage, ...] = ()
    problems: tuple[Problem, ...] = ()  # about the host, not one job: crontabs that were not read, say
