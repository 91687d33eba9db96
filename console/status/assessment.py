"""Collecting one job's evidence, and judging it again only when something has changed."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from console.config.ownership import check_owner
from console.host.processes import command_lines
from console.model.config import Config
from console.model.errors import ConfigError
from console.model.evidence import Evidence, LockStatus, MonitorStatus, StoredHistory
from console.model.job import Job, JobType, Source
from console.model.notes import EntryReset, Note, Verified
from console.model.plan import ProbeResult
from console.model.records import RETRY_TRIGGER, Liveness, Reading, Run, TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.model.states import State
from console.rules.claims import entries_in_processing, entries_in_question
from console.rules.facts import UpstreamJob
from console.rules.findings import RULES
from console.rules.history import by_time, run_stamp
from console.rules.liveness import SLACK
from console.rules.memory import lost_runs, memory_after
from console.rules.placeholders import values_for
from console.rules.verdict import Judgement, judge
from console.schedule.calendar import DAY
from console.schedule.schedule import schedule_of, with_past_schedules
from console.state.last_start import read_last_start
from console.state.reader import StateReader
from console.status.deadline import NoAnswerError, ReadDeadline, unanswered_reading
from console.status.processes import collect_process_evidence
from console.status.viewer_notes import ViewerNotes

if TYPE_CHECKING:
    from console.records.reader import SourceReader
    from console.schedulers.history import HistoryCache

T = TypeVar("T")

HOUR = 3600
WINDOW_DRIFT = 60  # seconds by which the window's start may move on before a verdict is made again


class ProbedRun(Struct, frozen=True):
    """A run whose output files were looked for, and what was found."""

    run: Run
    result: ProbeResult | None


class Assessment(Struct, frozen=True):
    """One job's evidence at one time, and the verdict on it."""

    config: Config  # that it was made under
    evidence: Evidence
    judgement: Judgement
    at: float
    since: float
    probed: ProbedRun | None
    # A run that ended between our reading its record and our looking for its process would seem crashed. So a new
    # death is not believed until the records have been read again, after the next `begin`.
    in_doubt: bool = False
    upstream: Mapping[str, Evidence | None] = {}  # of all the jobs before it; None for one that can't be judged


def assess_afresh(
    config: Config,
    job: Job,
    since: float | None = None,
    *,
    lock_is_ours: bool = False,
    whole_history: bool = False,
    monitor_status: MonitorStatus | None = None,
    viewer_notes: Sequence[Note] = (),
    ask_schedulers: bool = True,
    read_heartbeats: bool = True,
    deadline: ReadDeadline | None = None,
    rules: Iterable[str] = RULES,
    named_entries: Iterable[str] = (),
) -> Assessment:
    """Assess one job for an action or a start, using nothing that was cached.

    `monitor_status` is what the outside monitor says of it. The other options are those of `EvidenceCollector`.
    """
    collector = EvidenceCollector(
        replace(config, jobs=(job,), state_dir=job.state_dir),
        viewer_notes,
        lock_is_ours=lock_is_ours,
        whole_history=whole_history,
        ask_schedulers=ask_schedulers,
        read_heartbeats=read_heartbeats,
        deadline=deadline,
        rules=rules,
        named_entries=named_entries,
    )
    collector.monitor_status = lambda _: monitor_status
    now = time.time()
    start = now - config.window
    if since is not None:
        start = min(start, since)
    collector.begin()
    assessment = collector.assess(job, start, now)
    if assessment.in_doubt:
        collector.begin()
        assessment = collector.assess(job, start, now)
    return assessment


class EvidenceCollector:
    """Reads the evidence of a config's jobs, and keeps each job's assessment for as long as it holds."""

    _source_reader: "SourceReader | None"
    _scheduler_histories: "HistoryCache | None"

    def __init__(
        self,
        config: Config,
        viewer_notes: Sequence[Note] = (),
        *,
        lock_is_ours: bool = False,
        whole_history: bool = False,
        ask_schedulers: bool = True,
        read_heartbeats: bool = True,
        deadline: ReadDeadline | None = None,
        rules: Iterable[str] = RULES,
        named_entries: Iterable[str] = (),
    ) -> None:
        """Prepare to read the jobs' sources.

        `viewer_notes` are added to those in the viewer's store. `lock_is_ours` says that the caller holds the job's own
        lock, so no run of it does. `deadline` limits each read; the board sets none, as it limits each whole job.
        `named_entries` are the ids of queue entries whose other workers are looked for, as if they were in processing.
        """
        self._config = config
        self._lock_is_ours = lock_is_ours
        self._whole_history = whole_history
        self._read_heartbeats = read_heartbeats
        self._deadline = deadline
        self._rules = rules
        self._named_entries = frozenset(named_entries)
        self._store_at = cache(StateReader)
        self.viewer_notes = ViewerNotes(config, self._store_at(config.state_dir), time.time(), viewer_notes)
        self.monitor_status: Callable[[Job], MonitorStatus | None] = lambda job: None
        self._upstream_jobs = _upstream_jobs_of(config)
        self._upstream_names = {each.name for jobs in self._upstream_jobs.values() for each in jobs}
        jobs = [*config.jobs, *(job for job in config.chained_jobs if job.name in self._upstream_names)]
        self._stores = {self._store_at(job.state_dir) for job in (*jobs, *config.queue_jobs)}
        self._job_names = {job.name for job in jobs}
        self._ask_schedulers = ask_schedulers
        self._command_lines = cache(command_lines)
        self._real_files: dict[str, frozenset[str]] = {}
        self._previous: dict[str, Assessment] = {}

        # Neither reader is imported unless a job needs it.
        self._source_reader = None
        if any(job.ledger or job.manifests or job.queue or self._heartbeat_sources(job) for job in jobs):
            from console.records.reader import SourceReader

            self._source_reader = SourceReader(config.names)
        self._scheduler_histories = None
        if entries := [entry for job in jobs if (entry := self._entry_to_ask(job))]:
            from console.schedulers.history import HistoryCache

            self._scheduler_histories = HistoryCache(entries)

    def begin(self) -> None:
        """Start a new refresh, so that files and process lists that jobs share are read afresh, once for all jobs."""
        self._command_lines.cache_clear()
        self._real_files = {}
        for store in self._stores:
            store.begin_refresh()
        if self._source_reader:
            self._source_reader.begin()
        if self._scheduler_histories:
            self._scheduler_histories.begin()

    def assess(self, job: Job, since: float, now: float, until: float | None = None) -> Assessment:
        """Collect a job's evidence and judge it, leaving out any records after `until`.

        If the answer is `in_doubt`, it is no verdict: call `begin` and ask again.
        """
        previous = self._previous.get(job.name)
        window = _window_to_read(job, since, now, until, whole_history=self._whole_history)
        evidence = self._collect(job, window, previous)
        evidence = self._with_queue_users_under_deadline(evidence, now)
        upstream = self._collect_upstream(evidence, window, now)
        if previous and previous.upstream == upstream and _still_holds(previous, evidence, since, now):
            return previous

        checker = _OutputChecker(evidence)
        judgement = judge(evidence, since, now, checker.check, self._rules, _upstream_facts(job, upstream, now))
        if previous and previous.judgement.report == judgement.report:
            # The same object lets later comparisons stop at once.
            judgement = replace(judgement, report=previous.judgement.report)
        in_doubt = _has_new_death(judgement, previous)
        ran_every_rule = self._rules is RULES and not judgement.failed_rules  # else an absent finding proves nothing
        if until is None and ran_every_rule and not in_doubt:
            self.viewer_notes.remember(job, memory_after(evidence, judgement.report, now), now)
        assessment = Assessment(
            self._config,
            evidence,
            judgement,
            at=now,
            since=since,
            probed=checker.first_probed,
            in_doubt=in_doubt,
            upstream=upstream,
        )
        self._previous[job.name] = assessment
        return assessment

    def _collect_upstream(self, evidence: Evidence, window: TimeWindow, now: float) -> dict[str, Evidence | None]:
        """Read the evidence of all the jobs before a job, as far back as they could explain its trouble."""
        if not evidence.job.after:
            return {}
        from console.status.upstream import oldest_time_of_interest

        since = oldest_time_of_interest(evidence, window.settled_before)
        found: dict[str, Evidence | None] = {}
        for job in reversed(
            self._upstream_jobs[evidence.job.name]
        ):  # the nearest first, as each may reach further back
            since = schedule_of(job).latest(since) or since
            theirs = _window_to_read(job, since, now, window.until, whole_history=not window.since)
            found[job.name] = None
            if not job.problem:
                with suppress(ConfigError):  # its name belongs to a job of another config
                    found[job.name] = self._collect(job, theirs, is_upstream=True)
        return dict(reversed(found.items()))

    def _collect(
        self, job: Job, window: TimeWindow, previous: Assessment | None = None, *, is_upstream: bool = False
    ) -> Evidence:
        """Read a job's records, and then ask the host about the processes that they name."""
        evidence = self._read_records(job, window)
        if previous and not previous.evidence.process_evidence.hostname and evidence == previous.evidence:
            return previous.evidence  # nothing was open, and nothing has changed
        processes = collect_process_evidence(evidence, self._command_lines)
        if self._lock_is_ours and job.lock and not is_upstream:
            processes = replace(processes, lock=LockStatus(False, f"no run holds {job.lock.path}"))
        return replace(evidence, process_evidence=processes)

    def _read_records(self, job: Job, window: TimeWindow) -> Evidence:
        """Read what the scheduler, our store, the viewer's notes and the job's own files hold."""
        history = None
        if self._scheduler_histories and (entry := self._entry_to_ask(job)):
            history = self._scheduler_histories.history(entry, window)
        own = self._read_own_history(job, window, history)
        evidence = Evidence(
            job, own, history=history, monitor_status=self.monitor_status(job), at_present=window.until is None
        )
        if job.name in self._job_names:  # and not only one that shares a queue with a job that is being judged
            check_owner(self._config, job, own.notes)
            evidence = self._with_viewer_notes(evidence)
        evidence = self._with_sources(evidence, window)
        if job.runnable and evidence.at_present:
            evidence = self._with_lost_runs(evidence)
        if job.queue or job.manifests:
            from console.records.torn import torn_files

            evidence = replace(evidence, torn=tuple(torn_files(job)))
        return evidence

    def _entry_to_ask(self, job: Job) -> SchedulerEntry | None:
        """Return the job's scheduler entry if its history is needed. An unwrapped upstream job may have no other."""
        is_needed = job.name in self._upstream_names and job.scheduler is not None and not job.scheduler.calls_runroll
        return job.scheduler if self._ask_schedulers or is_needed else None

    def _read_own_history(self, job: Job, window: TimeWindow, logged: History | None) -> StoredHistory:
        """Read our store, in enough detail for each of the scheduler's records to find the run that it started."""
        if logged and logged.reading.items and window.settled_before:
            window = replace(window, settled_before=min(window.settled_before, logged.reading.items[0].time - DAY))
        return self._store_at(job.state_dir).history(job, window)

    def _with_viewer_notes(self, evidence: Evidence) -> Evidence:
        """Add the schedules that the job has been seen with and, at present, what the last look remembered."""
        job = evidence.job
        schedules_seen = self.viewer_notes.schedules(job, evidence.stored.notes)
        evidence = replace(evidence, job=with_past_schedules(job, schedules_seen), schedules_seen=schedules_seen)
        if evidence.at_present:
            return replace(evidence, memory=self.viewer_notes.memory(job))
        return evidence

    def _with_sources(self, evidence: Evidence, window: TimeWindow) -> Evidence:
        """Add the job's manifests, ledgers, queues and heartbeats."""
        job, reader = evidence.job, self._source_reader
        if reader is None:
            return evidence
        run_sources, beat_sources = (*job.manifests, *job.ledger), self._heartbeat_sources(job)
        return replace(
            evidence,
            records=tuple(self._read(reader.runs, source, job.name, window) for source in run_sources),
            queues=tuple(self._read(reader.entries, source, job.name, self._named_entries) for source in job.queue),
            named_entries=self._named_entries,
            heartbeats=tuple(self._read(reader.beats, source, job.name, window) for source in beat_sources),
        )

    def _heartbeat_sources(self, job: Job) -> tuple[Source, ...]:
        return job.heartbeat if self._read_heartbeats or job.name in self._upstream_names else ()

    def _read(self, read: Callable[..., Reading[T]], source: Source, *arguments: object) -> Reading[T]:
        """Return `read(source, *arguments)`, or an unreadable reading if a deadline is set and the call misses it."""
        if self._deadline is None:
            return read(source, *arguments)
        return self._deadline.read_source(source, partial(read, source, *arguments))

    def _with_lost_runs(self, evidence: Evidence) -> Evidence:
        """Add an `unknown` placeholder for each run that our store has lost, going by the copy of the last start."""
        job, own = evidence.job, evidence.stored
        if not own.reading.report.readable:
            return evidence
        last_start = read_last_start(job)
        if last_start is None or self._is_accounted_for(last_start, evidence):
            return evidence
        stored_ids = {run.id for run in own.reading.items}
        lost = tuple(run for run in lost_runs(job, last_start, own.reading.items) if run.id not in stored_ids)
        runs = tuple(sorted((*own.reading.items, *lost), key=by_time))
        return replace(evidence, stored=replace(own, reading=replace(own.reading, items=runs)), lost_runs=lost)

    def _is_accounted_for(self, start: Run, evidence: Evidence) -> bool:
        """Return whether our store holds the run `start`, or has pruned the runs from its time."""
        job, own = evidence.job, evidence.stored
        if start.time < own.pruned_before or any(run.id == start.id for run in reversed(own.reading.items)):
            return True
        return bool(self._store_at(job.state_dir).runs(job.name, id=start.id))  # it may have begun during this look

    def _with_queue_users_under_deadline(self, evidence: Evidence, now: float) -> Evidence:
        """Add the queue's other users. Finding them reads other jobs' files; if those hang, the queue is unreadable."""
        if not entries_in_question(evidence):
            return evidence
        add_users = partial(self._with_queue_users, evidence, now)
        if self._deadline is None:
            return add_users()
        try:
            return self._deadline.call(f"queue users of {evidence.job.name}", add_users)
        except NoAnswerError:
            return replace(evidence, queues=tuple(map(unanswered_reading, evidence.job.queue)))

    def _with_queue_users(self, evidence: Evidence, now: float) -> Evidence:
        """Add what else bears on the entries in processing: other workers, and earlier resets."""
        from console.status import queue_users

        job = evidence.job
        # A worker's command is among its own processes.
        users = [] if job.is_worker else list(queue_users.started_by_hand(job, self._command_lines, now))
        resets = self._read_resets(evidence)
        shared_entries = {}
        busy_sharers = []
        sharers = queue_users.sharers_of(evidence, self._config.queue_jobs, self._real_files)
        for sharer in sharers:
            theirs = self._collect(replace(sharer, scheduler=None), TimeWindow(now // HOUR * HOUR))
            visible = queue_users.visible_entries(theirs, evidence)
            at_work = list(queue_users.sharer_at_work(theirs, visible, self._command_lines, now))
            users += at_work
            if at_work or theirs.process_evidence.waiting:
                busy_sharers.append(theirs)
            resets += self._read_resets(theirs)  # a reset through any of the jobs uses up the proof
            if visible is not None:
                shared_entries[sharer.name] = visible
        busy_sharers = [replace(theirs, resets=_last_resets(resets, theirs)) for theirs in busy_sharers]
        processes = replace(
            evidence.process_evidence,
            queue_users=tuple(users),
            shared_entries=shared_entries,
            held_by_sharers=queue_users.held_entries(busy_sharers, evidence, now),
            strangers=tuple(queue_users.find_strangers(evidence, self._command_lines)),
        )
        job = replace(job, queue_sharers=sharers)
        evidence = replace(evidence, servers=queue_users.ask_servers(evidence))
        return replace(evidence, job=job, process_evidence=processes, resets=_last_resets(resets, evidence))

    def _read_resets(self, evidence: Evidence) -> list[EntryReset]:
        if not evidence.stored.reading.report.readable:
            return []
        return self._store_at(evidence.job.state_dir).notes(evidence.job.name, EntryReset)


def _upstream_jobs_of(config: Config) -> dict[str, list[Job]]:
    """Return, for each of the config's jobs that has `after`, all the jobs before it, the earliest first."""
    if not config.chained_jobs:
        return {}
    from console.model.chains import jobs_before

    return {job.name: jobs_before(job, config.chained_jobs) for job in config.jobs if job.after}


def _upstream_facts(job: Job, upstream: Mapping[str, Evidence | None], now: float) -> "tuple[UpstreamJob, ...]":
    if not job.after:
        return ()
    from console.status.upstream import build_upstream

    return build_upstream(job, upstream, now, lambda evidence: _OutputChecker(evidence).check)


def _last_resets(resets: list[EntryReset], evidence: Evidence) -> dict[str, float]:
    """Return when each entry that is in processing, or that an action names, was last reset.

    Setting an entry aside counts only once it is in processing again, since until then nothing has worked on it.
    """
    claimed = {entry.id for entry in entries_in_processing(evidence)}
    last = {}
    for reset in sorted(resets, key=lambda reset: reset.at):
        if reset.entry in claimed or (reset.entry in evidence.named_entries and reset.move != EntryReset.SET_ASIDE):
            last[reset.entry] = reset.at
    return last


def _window_to_read(job: Job, since: float, now: float, until: float | None, *, whole_history: bool) -> TimeWindow:
    """Return the time whose records a verdict needs: from `since`, or from the last slot that must have ended.

    The earlier of the two is used. For a sequence job, or with `whole_history`, the window has all of the history.
    """
    last_ended = schedule_of(job).latest(now - job.allowance - (job.timeout or HOUR))
    start = min(since, last_ended or since) - SLACK
    start = max(start // HOUR * HOUR, 0)  # a whole hour, so that one refresh after another asks for the same
    if whole_history or job.type is JobType.SEQUENCE:  # a hole stays open at any age
        return TimeWindow(0, until, settled_before=start)
    return TimeWindow(start, until, settled_before=start)


def _still_holds(previous: Assessment, evidence: Evidence, since: float, now: float) -> bool:
    """Return whether an assessment can be used again: its time, its evidence and its output files are as they were."""
    is_current = previous.at <= now < previous.judgement.holds_until
    has_same_window = previous.since <= since <= previous.since + WINDOW_DRIFT
    if previous.in_doubt or not (is_current and has_same_window) or evidence != previous.evidence:
        return False
    probed = previous.probed
    return probed is None or _probe_files(evidence.job, probed.run) == probed.result


def _has_new_death(judgement: Judgement, previous: Assessment | None) -> bool:
    """Return whether a run, or the owner of a worker's entry, is dead that the previous assessment did not find so."""
    dead = _starts_of_dead_runs(judgement) | _stuck_subjects(judgement)
    if dead and previous:
        dead -= _starts_of_dead_runs(previous.judgement) | _stuck_subjects(previous.judgement)
    return bool(dead)


def _stuck_subjects(judgement: Judgement) -> set[str]:
    """Return what names a worker's stuck entries. Their owner may have finished them, and ended, as we looked."""
    if not judgement.facts.job.is_worker:
        return set()
    return {finding.subject for finding in judgement.report.findings if finding.kind is State.STUCK}


def _starts_of_dead_runs(judgement: Judgement) -> set[float]:
    """Return when each dead run began, of the job and of those that it is after, as their death would block it."""
    histories = [judgement.history, *(each.facts.history for each in judgement.facts.upstream if each.facts)]
    return {run.time for history in histories for run in history.unclosed if run.liveness is Liveness.DEAD}


class _OutputChecker:
    """Tells the rules whether a run's output is there, by its files and by what was last verified."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.first_probed: ProbedRun | None = None  # the next refresh probes it again

    def check(self, run: Run) -> ProbeResult | None:
        """Return what is known of a run's output, or None if nothing is."""
        evidence = self._evidence
        if run.slot is None and run.trigger in ("rerun", RETRY_TRIGGER):  # it stands for the time of its first attempt
            first_attempt = next(attempt for attempt in evidence.stored.reading.items if attempt.key == run.key)
            run = replace(run, slot=first_attempt.time)
        result = _probe_files(evidence.job, run)
        if self.first_probed is None:
            self.first_probed = ProbedRun(run, result)
        if result and not result.done:
            return result
        return _last_verified(evidence, run) or result


def _probe_files(job: Job, run: Run) -> ProbeResult | None:
    """Run the job's file probes for one run, and return their joint result, or None if there is none to run.

    A probe that uses {entry} is left out if the run names no entry.
    """
    probes = [probe for probe in job.done_when if probe.kind == "file" and (run.entry or "{entry}" not in f"{probe}")]
    if not probes:
        return None
    from console.rules.repeat import work_began_at
    from console.status.probes import run_probes

    values = values_for(job, run.slot or run.time, run.entry)
    if run.wrapper and run.key:
        values["key"] = run.key
    return run_probes(probes, job, values, {}, work_began_at(run))


def _last_verified(evidence: Evidence, run: Run) -> ProbeResult | None:
    """Return the stored result of the last time that the URL and command probes were asked about this run.

    Return None if they never were, or if the job has only file probes.
    """
    if all(probe.kind == "file" for probe in evidence.job.done_when):
        return None
    for note in reversed(evidence.stored.notes_of(Verified)):
        if note.run == run_stamp(run):
            return ProbeResult(note.done, note.message)
    return None
