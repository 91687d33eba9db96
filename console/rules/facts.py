"""Working out, once, everything about a job that the rules judge it by."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from console.model.evidence import Evidence, MonitorStatus
from console.model.job import ExitCodes, Job
from console.model.notes import Pause, Ping, Wait, Waiting
from console.model.plan import ProbeResult
from console.model.records import FAILURES, Beat, Liveness, Outcome, Reading, Run, SourceReport
from console.rules.history import SKEW, RunHistory, build_history
from console.rules.liveness import SLACK, failed_but_alive, job_life
from console.rules.memory import beats_so_far, with_losses
from console.rules.slots import INSTANT, MatchedSlots, counts_from, history_start, match_slots, next_due
from console.schedule.calendar import DAY
from console.schedule.schedule import Schedule, schedule_of, schedule_periods
from console.text.words import exact_time, pluralize

WAIT_OVERRUN = 120  # seconds after a wait's end in which its wrapper may still be reading the job's records

OutputProbe = Callable[[Run], ProbeResult | None]  # says whether a run's output is there; None if it can't be asked


class JobActivity(Struct, frozen=True):
    """Whether anything of a job is running now, and since when."""

    busy_since: float | None = None  # None if it does not count as running
    oldest_run_start: float | None = None  # of the runs that are still going
    without_run_since: float | None = None  # set if a lock or a process shows work, and no run is open
    wait: Wait | None = None  # set if its wrapper is waiting, for its next try or for another job


class HeartbeatFile(Struct, frozen=True):
    """What one of a job's heartbeat sources shows."""

    reading: Reading[Beat]
    max_age: float | None
    beats: list[Beat]  # up to now, oldest first
    is_ahead: bool  # it has a beat that is dated in the future
    due: float | None  # when the next beat is or was due; None if that can't be told


class Heartbeats(Struct, frozen=True):
    """A job's signs of life: its heartbeat files, the pings that we sent, and the last that its monitor got."""

    files: list[HeartbeatFile]
    beats: list[Beat]  # of every kind, oldest first
    last: float | None
    due: float | None


class UpstreamJob(Struct, frozen=True):
    """A job that another is `after`."""

    name: str
    facts: "JobFacts | None" = None  # None if its config keeps it from being judged
    runs_by_slot: dict[float | None, list[Run]] = {}  # oldest first
    folded: list[Run] = []  # the runs that each stand for several slots
    due_slots: frozenset[float] = frozenset()


class JobFacts(Struct, frozen=True, kw_only=True):
    """All that a rule may know about one job at one time."""

    evidence: Evidence
    since: float  # the start of the window: a finding that was closed before it is not shown
    now: float
    schedule: Schedule
    history: RunHistory
    counts_from: float  # no slot before this can be missed
    activity: JobActivity
    matched: MatchedSlots
    next_slot: float | None
    last_run: Run | None  # the latest that was not a skip
    heartbeats: Heartbeats
    sources: list[SourceReport]
    probe: OutputProbe
    upstream: tuple[UpstreamJob, ...] = ()

    @property
    def job(self) -> Job:
        """The job that these facts are about."""
        return self.evidence.job

    @property
    def try_awaiting_retry(self) -> Run | None:
        """The failed try that a live wrapper is about to retry, if there is one. Nothing that it left is news yet."""
        wait = self.activity.wait
        if wait is None or wait.failed_try is None:
            return None
        return next((run for run in reversed(self.history.runs) if run.wrapper and run.id == wait.failed_try), None)

    @property
    def ack_period(self) -> float:
        """A value that changes with each slot or, if no slot is due, each day.

        A rule puts it in a finding's subject, so that an ack of the finding lapses when the value changes.
        """
        return self.matched.latest_due or self.now // DAY

    def earliest_sign(self, *times: float | None) -> float:
        """Return a start time for trouble that has none: the earliest of `times` that is set, but at most now.

        If none is set, return when the job was first seen.
        """
        if any(times):
            return min(self.now, *filter(None, times))
        if self.evidence.schedules_seen:
            return min(self.now, self.evidence.schedules_seen[0].at)
        return self.now


def build_facts(
    evidence: Evidence, since: float, now: float, probe: OutputProbe, upstream: tuple[UpstreamJob, ...] = ()
) -> JobFacts:
    """Join a job's records into one history, and match that against its schedule, its processes and its heartbeats."""
    evidence = with_losses(evidence, now)
    if evidence.job.exit_codes != ExitCodes():
        from console.rules.exit_codes import with_declared_outcomes

        evidence = with_declared_outcomes(evidence)
    schedule = schedule_of(evidence.job)
    history = build_history(evidence, schedule, now)
    if evidence.stored.notes_of(Pause):
        from console.rules.pauses import with_pauses

        history = with_pauses(history, evidence, schedule, now)
    start = counts_from(evidence, schedule, now)
    activity = _find_activity(evidence, history, now)
    matched = match_slots(
        evidence, history, schedule, start=start, since=since, now=now, busy_since=activity.busy_since
    )
    return JobFacts(
        evidence=evidence,
        since=since,
        now=now,
        schedule=schedule,
        history=history,
        counts_from=start,
        activity=activity,
        matched=matched,
        next_slot=next_due(history, schedule, start, now),
        last_run=next((run for run in reversed(history.runs) if run.outcome is not Outcome.SKIPPED), None),
        heartbeats=_collect_heartbeats(evidence, history, schedule, now),
        sources=_source_reports(evidence, history),
        probe=probe,
        upstream=upstream,
    )


def _find_activity(evidence: Evidence, history: RunHistory, now: float) -> JobActivity:
    """Return whether the job is running and since when, going by its runs or else by its lock and processes."""
    starts = [run.time for run in history.runs if run.outcome is Outcome.RUNNING]
    starts += [run.time for run in history.unclosed if run.outcome is Outcome.RUNNING]
    starts += [run.time for run in failed_but_alive(evidence)]
    waiting = evidence.process_evidence.waiting
    if waiting and _is_still_waiting(waiting, evidence, now):
        return JobActivity(busy_since=waiting.at, wait=waiting.wait)
    if starts:
        return JobActivity(busy_since=max(starts), oldest_run_start=min(starts))
    return _activity_without_run(evidence, history, now)


def _is_still_waiting(waiting: Waiting, evidence: Evidence, now: float) -> bool:
    """Return whether a live wrapper's wait goes on: it has begun, is not long past its end, and no run has followed."""
    if not waiting.at - SKEW <= now <= waiting.wait.until + WAIT_OVERRUN:
        return False
    its_runs = (run for run in evidence.stored.reading.items if run.wrapper == waiting.wait.wrapper)
    return not any((run.ended or run.time) > waiting.at for run in its_runs)


def _activity_without_run(evidence: Evidence, history: RunHistory, now: float) -> JobActivity:
    """Return since when a lock or a process has shown the job at work, though no run is open.

    The result is empty if nothing shows work. A lock with no proof of life counts as running only up to the job's time
    limit.
    """
    processes = evidence.process_evidence
    is_alive = job_life(evidence.job, processes).liveness is Liveness.ALIVE
    locked_since = None
    if processes.lock and processes.lock.held is not False:
        locked_since = processes.lock.since
    stale_run_explains_lock = bool(history.runs) and history.runs[-1].outcome is Outcome.STALE
    if not is_alive and (locked_since is None or stale_run_explains_lock):
        return JobActivity()

    workers = [*(processes.matches or ()), *processes.processes.values()]
    began = locked_since or min((worker.started for worker in workers if worker.started), default=now)
    if is_alive or now - began <= history.limit:
        return JobActivity(busy_since=began, without_run_since=began)
    return JobActivity(without_run_since=began)


def _collect_heartbeats(evidence: Evidence, history: RunHistory, schedule: Schedule, now: float) -> Heartbeats:
    """Put the job's beats of every kind in order, and find when the next is due."""
    job = evidence.job
    files = [
        _heartbeat_file(evidence, history, reading, source.max_age, now)
        for source, reading in zip(job.heartbeat, evidence.heartbeats, strict=False)
    ]
    beats = _all_beats(evidence, files)
    # A ping that was not delivered is no heartbeat. A beat that reports a failure is one.
    last = max((beat.at for beat in beats if beat.ok or beat.origin != "ping"), default=None)
    due = min((file.due for file in files if file.due), default=None)
    if due is None and (job.ping_url or job.monitor_check):
        due = schedule.next(now)
    return Heartbeats(files, beats, last, due)


def _all_beats(evidence: Evidence, files: list[HeartbeatFile]) -> list[Beat]:
    """Return the pings that we sent, the files' beats and the monitor's last ping, oldest first."""
    beats = [Beat(note.at, "ping", note.delivered, note.message) for note in evidence.stored.notes_of(Ping)]
    for file in files:
        beats += file.beats
    monitor = evidence.monitor_status
    if monitor and monitor.last_ping:
        beats.append(Beat(monitor.last_ping, "monitor", monitor.status == "up", monitor.status))
    return sorted(beats, key=lambda beat: beat.at)


def _heartbeat_file(
    evidence: Evidence, history: RunHistory, reading: Reading[Beat], max_age: float | None, now: float
) -> HeartbeatFile:
    """Return one heartbeat source's beats up to now, and when its next beat is due."""
    beats = beats_so_far(reading, evidence.memory, now)
    is_ahead = any(beat.at > now + SKEW for beat in reading.items)
    due = None
    if reading.report.readable and not is_ahead:
        last = beats[-1].at if beats else None
        due = next_beat_due(evidence, history, now, last=last, max_age=max_age)
    return HeartbeatFile(reading, max_age, beats, is_ahead, due)


def next_beat_due(
    evidence: Evidence, history: RunHistory, now: float, *, last: float | None, max_age: float | None = None
) -> float | None:
    """Return when the beat after `last` is or was due: by `max_age`, else by the schedule then in force.

    Return None if neither gives a time. A beat that was not yet due when a pause began is counted from its end.
    """
    due = _beat_due_after(evidence, now, last, max_age)
    counts_from_last = max_age or schedule_of(evidence.job).interval
    for start, end in history.paused:
        end = min(end, now)
        if due is not None and start <= due and (last or 0) < end and (counts_from_last or due < end):
            due = _beat_due_after(evidence, now, end, max_age)
    return due


def _beat_due_after(evidence: Evidence, now: float, last: float | None, max_age: float | None) -> float | None:
    """Return when the beat after `last` is or was due, had the job never been paused."""
    for period in schedule_periods(evidence.job):
        start = max(history_start(evidence, period.schedule, now, last), period.after)
        if max_age:
            return (last or start) + max_age
        due: float | None
        if period.schedule.interval:
            due = (last or start) + period.schedule.interval
        else:
            due = period.schedule.next(max(start - INSTANT, (last or 0) + SLACK))
        if due is not None and due <= period.until:
            return due
    return None


def _source_reports(evidence: Evidence, history: RunHistory) -> list[SourceReport]:
    """Return a report on each of the job's sources. Our own store is left out while it has nothing to say."""
    reports = []
    future = set(history.future)
    for reading in evidence.readings:
        report = reading.report
        if future:
            ahead = [run for run in reading.items[-len(history.future) :] if run in future]
            if ahead:
                report = replace(report, problems=(*report.problems, _describe_future_records(evidence.job, ahead)))
        if reading is not evidence.stored.reading or report.records or report.problems:
            reports.append(report)
    if evidence.monitor_status:
        reports.append(_monitor_report(evidence.monitor_status))
    reports += [queue.report for queue in evidence.queues]
    reports += [heartbeat.report for heartbeat in evidence.heartbeats]
    return reports


def _monitor_report(monitor: MonitorStatus) -> SourceReport:
    if monitor.status == "unknown":
        return SourceReport("monitor", monitor.url, problems=(monitor.detail,), readable=False)
    return SourceReport("monitor", monitor.url, records=1)


def _describe_future_records(job: Job, runs: list[Run]) -> str:
    problem = f"{pluralize(len(runs), 'record')} dated in the future ({exact_time(runs[-1].time, job.timezone)})"
    failures = sum(run.outcome in FAILURES for run in runs)
    if failures:
        problem += f", {failures} of them failed"
    advice = f"check its clock and time zone, and if a wrong clock is the cause, run `runroll void {job.name}`"
    return f"{problem}; {advice}"
