"""Turn the full reports on a host's jobs into what a backend gives out, leaving behind all that is private."""

from typing import get_args

from msgspec.structs import asdict

from console.model.board import Board, JobDetail, JobProfile, JobSettings, JobSummary, SchedulerProfile, StepProfile
from console.model.job import Job, Probe, Role, Step
from console.model.queue import queue_figures
from console.model.records import Phase, SourceReport
from console.model.scheduler import Command
from console.model.verdict import HostReport, JobReport
from console.text.sanitizing import redact


class BoardSummariser:
    """Makes boards in which an unchanged job keeps the same summary object, so that screens can skip it."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[JobReport, JobSummary]] = {}

    def board(self, host: HostReport) -> Board:
        """Return the board for a host's report."""
        jobs = tuple(map(self._summary, host.jobs))
        return Board(host.at, host.since, host.host, host.timezone, jobs, host.outages, host.problems)

    def _summary(self, report: JobReport) -> JobSummary:
        """Return a job's summary, which is the same object as last time if the report is the same object."""
        known_report, summary = self._known.get(report.job.name, (None, None))
        if summary is None or known_report is not report:
            summary = summary_of(report)
            self._known[report.job.name] = report, summary
        return summary


def summary_of(report: JobReport) -> JobSummary:
    """Return what the board shows of a job. Its history is shared with the report, not copied."""
    running = Phase.RUNNING
    return JobSummary(
        job=_profile_of(report.job),
        state=report.state,
        reason=report.reason,
        attention=report.attention,
        findings=report.findings,
        slots=report.slots,
        runs=report.runs,
        recent=report.recent,
        manifests=report.manifests,
        beats=report.beats,
        last_run=report.last_run,
        next_slot=report.next_slot,
        last_heartbeat=report.last_heartbeat,
        beat_due=report.beat_due,
        muted_until=report.muted_until,
        pause=report.pause,
        open_slot=report.open_slot,
        series=report.series,
        clashes=report.clashes,
        busy=report.busy,
        unproven=report.unproven,
        as_of=report.as_of,
        claimed=tuple([entry.id for entry in report.entries if entry.phase is running]),
        queue=queue_figures(report.entries, report.sources) if report.job.queue else None,
        was_judged=bool(report.sources),
        has_future_records=report.has_future_records,
        has_unclear_source=any(map(_is_unclear, report.sources)),
        blocks=report.blocks,
    )


def _is_unclear(source: SourceReport) -> bool:
    return source.role in get_args(Role) and source.exists and bool(source.problems)


def detail_of(report: JobReport) -> JobDetail:
    """Return all that may be shown of a job."""
    shared = asdict(summary_of(report))
    shared["job"] = _settings_of(report.job)
    return JobDetail(
        **shared, entries=report.entries, sources=report.sources, usual=report.usual, wrapped=report.wrapped
    )


def _profile_of(job: Job) -> JobProfile:
    """Return the few settings of a job that the board needs, with no command, environment or secret."""
    entry = job.scheduler
    return JobProfile(
        name=job.name,
        schedule=job.schedule,
        timezone=job.timezone,
        timeout=job.timeout,
        scheduler=SchedulerProfile(entry.kind, entry.ref, entry.origin, entry.has_manager) if entry else None,
        steps=tuple(map(_step_profile_of, job.steps)),
        probe_kinds=_kinds_of(job.done_when),
        runnable=job.runnable,
        has_heartbeat_file=bool(job.heartbeat),
        has_monitor=bool(job.ping_url or job.monitor_check),
        description=job.description,
        owner=job.owner,
        runbook=job.runbook,
        tags=job.tags,
        alert_after=job.alert_after,
        discovered=job.discovered,
        has_mistake=job.has_mistake,
        is_worker=job.is_worker,
    )


def _settings_of(job: Job) -> JobSettings:
    """Return the settings of a job that its detail shows: its profile, and also its user, command and policies."""
    return JobSettings(
        **asdict(_profile_of(job)),
        user=job.user,
        user_known=job.user_known,
        command=_masked_command(job.command),
        safety=job.safety,
        safety_note=job.safety_note,
        on_missed=job.on_missed,
        allowance=job.allowance,
        has_queue=bool(job.queue),
        logs=job.logs,
        lock=job.lock,
        process=job.process,
        after=job.after,
        retries=job.retries,
    )


def _masked_command(command: Command | None) -> Command | None:
    """Return a command with its secrets masked."""
    if isinstance(command, tuple):
        return tuple(map(redact, command))
    return command and redact(command)


def _step_profile_of(step: Step) -> StepProfile:
    return StepProfile(step.name, bool(step.command), step.safety, step.safety_note, _kinds_of(step.done_when))


def _kinds_of(probes: tuple[Probe, ...]) -> tuple[str, ...]:
    """Return only the kind of each probe, since its URL or command may hold a credential."""
    return tuple(probe.kind for probe in probes)
