"""A job as its config and its scheduler describe it. Paths are absolute."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from console.model.scheduler import Command, SchedulerEntry

Scalar = str | int | float | bool
Pairs = tuple[tuple[str, Scalar], ...]
Role = Literal["ledger", "manifests", "queue", "heartbeat"]


class Safety(StrEnum):
    """How safe it is to run a job, or one of its steps, a second time."""

    IDEMPOTENT = "idempotent"
    GUARDED = "guarded"
    ATOMIC = "atomic"
    NONE = "none"


class JobType(StrEnum):
    """What a job's slots mean, which decides what is done by default about a missed one."""

    MOMENT = "moment"  # the work is only of use at its time
    STATE = "state"  # one run makes up for all earlier slots
    SEQUENCE = "sequence"  # each slot has work of its own
    WORKER = "worker"  # it has no slots, and should always be up


class OnMissed(StrEnum):
    """What is done about missed slots: nothing, one run for them all, or one run for each."""

    SKIP = "skip"
    CATCH_UP = "catch_up"
    REPLAY = "replay"


class Secret(Struct, frozen=True):
    """Where a credential is kept. The value itself is never part of the config."""

    env: str | None = None
    file: str | None = None


class Phrases(Struct, frozen=True):
    """What a job prints in its log when a run starts, succeeds or fails."""

    start: tuple[str, ...] = ()
    ok: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()


class Database(Struct, frozen=True):
    """A database on a server: its URL, which holds no password, or else where the URL is kept."""

    url: str = ""
    secret: Secret | None = None
    env_file: str | None = None  # the job's, which may set the secret's variable

    @property
    def name(self) -> str:
        """What to call it. Two different databases never have one name."""
        if self.secret is None:
            return self.url
        if self.secret.file:
            return f"the database in {self.secret.file}"
        return f"${self.secret.env} of {self.env_file}" if self.env_file else f"${self.secret.env}"


class Route(Struct, frozen=True):
    """Where alerts go: a webhook, or a command that is given the text on stdin."""

    url: Secret | None = None
    command: Command | None = None
    format: str | None = None  # what the webhook takes; None to go by its host


class Source(Struct, frozen=True):
    """Where a job keeps records of its own, and how to read it. Hashable, so that jobs can share one reading."""

    role: Role
    path: str  # may hold glob marks, {id} and {status}; for what is not on disk, only a name
    job_timezone: str = "UTC"
    format: str | None = None
    records: str | None = None
    where: Pairs = ()
    timezone: str | None = None
    fields: tuple[tuple[str, str], ...] = ()  # our field name, then theirs
    status: tuple[tuple[str, tuple[Scalar, ...]], ...] = ()  # ok, failed, running, waiting or skipped, then their words
    pattern: str | None = None
    phrases: Phrases | None = None  # ledgers that are plain text logs
    time_format: str | None = None
    max_age: float | None = None  # heartbeats
    field: str | None = None  # heartbeats: where the time is, if not the file's mtime
    close: Pairs | Literal["remove"] | None = None  # manifests: what a reset writes
    ignore: tuple[str, ...] = ()  # fields that say nothing about the job, whatever they look like
    one_run: bool = False  # the rows of each file are the parts of one run
    learned: tuple[tuple[str, tuple[str, ...]], ...] = ()  # for an edit: the fields that a reading worked out
    database: Database | None = None
    reset_database: Database | None = None  # the same, as a user who may write
    readonly: bool = False
    clear: tuple[str, ...] | None = None  # queues: what a reset empties; None for the store's own choice
    reset_sql: str | None = None
    reset_command: Command | None = None
    # For advice that can be pasted: all the job's sources of this role as the config spells them, and which this is.
    written: tuple["Source", ...] = ()
    position: int = 0

    @property
    def is_on_disk(self) -> bool:
        """Whether `path` names files. If not, it must not be resolved, listed or opened."""
        return self.database is None


class OwnLock(Struct, frozen=True):
    """A lock that the job takes for itself."""

    path: str
    kind: Literal["flock", "pidfile", "dir"] = "flock"


class Probe(Struct, frozen=True):
    """A check of whether a job's work has been done, by a file, a URL or a command."""

    kind: Literal["file", "url", "command"]
    target: Command
    contains: str | None = None
    min_size: int | None = None  # files only: in bytes
    fresh: bool = False  # files only: it must have been written since the work began


class ExitCodes(Struct, frozen=True):
    """What a job's exit codes mean. 0 is always ok, and a code that is not listed is a failure."""

    ok: tuple[int, ...] = ()
    skipped: tuple[int, ...] = ()
    already_done: tuple[int, ...] = ()
    permanent: tuple[int, ...] = ()  # failures that no retry would mend


class Expectations(Struct, frozen=True):
    """The limits outside which a job's success, or its queue, is suspect."""

    min_items: int | None = None
    min_duration: float | None = None
    max_duration: float | None = None
    max_waiting: int | None = None
    max_wait: float | None = None
    max_failed: int | None = None

    @property
    def limits_runs(self) -> bool:
        """Whether any limit is about a run."""
        return bool(self.min_items or self.min_duration or self.max_duration)

    @property
    def limits_queue(self) -> bool:
        """Whether any limit is about the queue."""
        return (self.max_waiting, self.max_wait, self.max_failed) != (None, None, None)


class Step(Struct, frozen=True):
    """One part of a job's work, with its own safety and probes."""

    name: str
    command: Command | None = None  # without one, the step only describes a stage of the job's own script
    safety: Safety = Safety.NONE
    safety_note: str = ""
    done_when: tuple[Probe, ...] = ()


class PastSchedule(Struct, frozen=True):
    """A schedule that a job had until it was edited."""

    schedule: tuple[str, ...]
    timezone: str
    until: float


class Job(Struct, frozen=True):
    """One scheduled job. Most fields are the keys of its table in the config, with durations in seconds."""

    name: str
    user: str = ""
    user_known: bool = True  # False if nothing names a user, so that `user` is just the current one
    state_dir: str = ""  # differs by user
    schedule: tuple[str, ...] = ()  # as a config spells it
    timezone: str = "UTC"
    past_schedules: tuple[PastSchedule, ...] = ()  # oldest first; added when the job's history is read
    scheduler: SchedulerEntry | None = None
    discovered: bool = False  # found on the host, with no table in the config
    problem: str | None = None  # why it can't be judged or acted on
    has_mistake: bool = False  # that problem is a mistake in the config
    since: float | None = None
    grace: float = 300
    timeout: float | None = None
    kill_after: float = 10

    description: str = ""
    owner: str = ""  # whom to ask about it, which need not be its `user`
    runbook: str = ""
    tags: tuple[str, ...] = ()  # in lower case

    ledger: tuple[Source, ...] = ()
    manifests: tuple[Source, ...] = ()
    queue: tuple[Source, ...] = ()
    queue_sharers: "tuple[Job, ...]" = ()  # other jobs that read its queue; added when an entry is in processing
    heartbeat: tuple[Source, ...] = ()
    logs: tuple[str, ...] = ()
    lock: OwnLock | None = None
    process: str | None = None
    one_host: bool = False  # all that works on its queue runs on this host

    command: Command | None = None
    steps: tuple[Step, ...] = ()
    cwd: str = "/"
    env: tuple[tuple[str, str], ...] = ()
    env_file: str | None = None
    requires_env: tuple[str, ...] = ()
    requires_commands: tuple[str, ...] = ()

    type: JobType = JobType.STATE
    on_missed: OnMissed = OnMissed.CATCH_UP
    policy_declared: bool = False  # `type` or `on_missed` was written down
    max_lateness: float | None = None
    max_replay: int = 25
    priority: int = 0
    run_key: str = "{job}:{slot}"
    safety: Safety = Safety.NONE
    safety_note: str = ""
    done_when: tuple[Probe, ...] = ()
    exit_codes: ExitCodes = ExitCodes()
    expect: Expectations = Expectations()
    retries: int = 0
    retry_delay: float = 30  # before the first retry; it doubles for each one after
    after: tuple[str, ...] = ()  # the jobs that must have succeeded first

    ping_url: Secret | None = None
    ping_output: bool = False
    monitor_check: str | None = None
    alert_after: int = 1
    alerts: tuple[tuple[str, Route], ...] = ()  # silence or failure, then its own route for that

    keep_history: float = 400 * 86400
    keep_logs: float = 30 * 86400
    max_log_size: int = 20 * 2**20  # one run's
    max_logs_size: int = 200 * 2**20  # all of this job's

    @property
    def allowance(self) -> float:
        """How long after its slot a run may start and still be on time."""
        return self.grace + (self.scheduler.jitter if self.scheduler else 0)

    @property
    def sources(self) -> tuple[Source, ...]:
        """All of the job's sources, whatever their roles."""
        return *self.manifests, *self.ledger, *self.queue, *self.heartbeat

    @property
    def databases(self) -> list[Database]:
        """The databases that the job's sources are read from, or reset in."""
        return [each for source in self.sources for each in (source.database, source.reset_database) if each]

    @property
    def is_worker(self) -> bool:
        """Whether it should always be up. Its `timeout` is then a limit on one entry, and none on a run."""
        return self.type is JobType.WORKER

    @property
    def runnable(self) -> bool:
        """Whether the job, or any of its steps, has a command to run."""
        return self.command is not None or any(step.command for step in self.steps)

    @property
    def is_idempotent(self) -> bool:
        """Whether the job, or every one of its steps, is declared idempotent."""
        return self.safety is Safety.IDEMPOTENT or {step.safety for step in self.steps} == {Safety.IDEMPOTENT}
