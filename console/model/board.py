"""What a backend gives to the command line and the console.

All of it can be encoded as JSON. None of it holds a job's environment, or says where its secrets are kept.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from console.model.hosts import HostStatus, split_name
from console.model.job import OnMissed, OwnLock, Safety
from console.model.notes import Pause
from console.model.queue import QueueFigures
from console.model.records import Beat, Entry, Outcome, Run, SourceReport
from console.model.scheduler import Command, Problem
from console.model.series import SeriesProgress
from console.model.states import State
from console.model.tags import select_tagged
from console.model.verdict import Cause, Finding, Outage, Slot


class StepProfile(Struct, frozen=True, omit_defaults=True):
    """What may be shown of one step of a job."""

    name: str
    runnable: bool = False  # it has a command of its own
    safety: Safety = Safety.NONE
    safety_note: str = ""
    probe_kinds: tuple[str, ...] = ()


class SchedulerProfile(Struct, frozen=True, omit_defaults=True):
    """What may be shown of a job's crontab line, timer or plist."""

    kind: str
    ref: str
    origin: str = ""
    has_manager: bool = False  # something, like systemd, can be asked to start and stop it


class JobProfile(Struct, frozen=True, omit_defaults=True):
    """The settings of a job that its row and its preview need."""

    name: str
    schedule: tuple[str, ...] = ()
    timezone: str = "UTC"
    timeout: float | None = None
    scheduler: SchedulerProfile | None = None
    steps: tuple[StepProfile, ...] = ()
    probe_kinds: tuple[str, ...] = ()  # of the job's own `done_when`
    runnable: bool = False
    has_heartbeat_file: bool = False
    has_monitor: bool = False  # it pings an outside monitor, or is checked by one
    description: str = ""
    owner: str = ""
    runbook: str = ""
    tags: tuple[str, ...] = ()
    alert_after: int = 1
    discovered: bool = False  # found on the host, with no table in the config
    is_worker: bool = False
    has_mistake: bool = False  # in its table of the config, so that it may be meant to have other tags

    @property
    def all_probe_kinds(self) -> set[str]:
        """The kinds of probe (file, url or command) that the job or any of its steps has."""
        return {*self.probe_kinds, *(kind for step in self.steps for kind in step.probe_kinds)}


class JobSettings(JobProfile, frozen=True, kw_only=True):
    """Every setting of a job that may be shown."""

    user: str
    user_known: bool
    command: Command | None
    safety: Safety
    safety_note: str
    on_missed: OnMissed
    allowance: float  # how long after its slot a run may start and still be on time
    has_queue: bool
    logs: tuple[str, ...]
    lock: OwnLock | None
    process: str | None
    after: tuple[str, ...] = ()
    retries: int = 0


class JobSummary(Struct, frozen=True, omit_defaults=True):
    """One job on the board. A field that `JobReport` also has is explained there."""

    job: JobProfile
    state: State
    reason: str
    attention: bool = False
    findings: tuple[Finding, ...] = ()
    slots: tuple[Slot, ...] = ()
    runs: tuple[Run, ...] = ()
    recent: tuple[Outcome, ...] = ()
    manifests: tuple[Run, ...] = ()
    beats: tuple[Beat, ...] = ()
    last_run: Run | None = None
    next_slot: float | None = None
    last_heartbeat: float | None = None
    beat_due: float | None = None
    muted_until: float | None = None
    pause: Pause | None = None
    open_slot: float | None = None
    series: SeriesProgress | None = None
    clashes: bool = False
    busy: bool = False
    unproven: bool = False
    as_of: float | None = None
    claimed: tuple[str, ...] = ()  # the ids of its queue's entries that are in processing
    queue: QueueFigures | None = None  # None if it has no queue
    was_judged: bool = False  # False if its config, or a fault, kept its sources from being read
    has_future_records: bool = False
    is_brief: bool = False  # it is another host's, and has only the latest of its runs, slots and beats
    has_unclear_source: bool = False  # one of its own files is there, and is not understood
    blocks: tuple[str, ...] = ()

    @property
    def cause(self) -> Cause | None:
        """What is wrong with the jobs before it, if that explains its worst open finding."""
        return self.findings[0].cause if self.attention and self.findings else None

    @property
    def last_started(self) -> float | None:
        """The time of the job's latest run, or None if it has no run."""
        return self.last_run.time if self.last_run else None

    @property
    def explaining_run(self) -> Run | None:
        """The run whose output explains the job's state, or None if the job has no run.

        That is the run of the worst open finding or, failing that, the latest run.
        """
        worst = next((finding for finding in self.findings if finding.open), None)
        return worst.run if worst and worst.run else self.last_run

    @property
    def live_series(self) -> SeriesProgress | None:
        """The series of reruns that is going now, or None."""
        return self.series if self.series and not self.series.is_over else None

    @property
    def is_live(self) -> bool:
        """Whether any run or process of the job seems to be running, hung or not."""
        if self.busy or self.state in (State.RUNNING, State.HUNG):
            return True
        is_hung = any(finding.kind is State.HUNG for finding in self.findings)
        return is_hung or any(run.outcome is Outcome.RUNNING for run in self.runs[-5:])


class JobDetail(JobSummary, frozen=True):
    """One job in full: its summary, and what only its own screen and `show` need."""

    job: JobSettings
    entries: tuple[Entry, ...] = ()
    sources: tuple[SourceReport, ...] = ()
    usual: float | None = None
    wrapped: bool = False


class Board(Struct, frozen=True):
    """Every job of a host, and of any others that it watches, at one time."""

    at: float
    since: float
    host: str
    timezone: str  # the host's
    jobs: tuple[JobSummary, ...] = ()  # worst first
    outages: tuple[Outage, ...] = ()
    problems: tuple[Problem, ...] = ()  # about the host, not one job: crontabs that were not read, say
    hosts: tuple[HostStatus, ...] = ()  # the other hosts, worst first

    @property
    def attention(self) -> bool:
        """Whether any job, or any other host, has an open finding."""
        return any(summary.attention for summary in self.jobs) or any(host.attention for host in self.hosts)

    def host_of(self, name: str) -> str:
        """Return the name of a job's host."""
        return split_name(name)[0] or self.host

    def with_only_tags(self, tags: Sequence[str]) -> "Board":
        """Return the board with only the jobs that have any of these tags, or the whole board if there are none.

        A job with a mistake in its config stays, as do the problems, and each host that may have such a job. Raises
        UsageError for an unknown tag.
        """
        if not tags:
            return self
        hosts = tuple(host for host in self.hosts if host.may_have(tags))
        unseen = {tag for host in hosts for tag in tags if host.attention and host.may_have([tag])}
        select_tagged((summary.job for summary in self.jobs), [tag for tag in tags if tag not in unseen])
        tagged = {summary.job for summary in self.jobs if not set(summary.job.tags).isdisjoint(tags)}
        jobs = tuple(summary for summary in self.jobs if summary.job in tagged or summary.job.has_mistake)
        names = {summary.job.name for summary in jobs}
        outages = tuple(outage for outage in self.outages if not names.isdisjoint(outage.jobs))
        return replace(self, jobs=jobs, outages=outages, hosts=hosts)
