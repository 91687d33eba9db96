"""Gathering one job's evidence, and judging it again only when something has changed."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec.structs import replace

from console.config.ownership import check_owner
from console.host.processes import command_lines
from console.model.config import Config
from console.model.evidence import Evidence, LockStatus, MonitorStatus
from console.model.job import Job, JobType, Source
from console.model.notes import EntryReset, Note, Verified
from console.model.plan import ProbeResult
from console.model.records import Liveness, Reading, Run, TimeWindow
from console.records.torn import torn_files
from console.rules.claims import entries_in_processing
from console.rules.findings import RULES
from console.rules.history import by_time, run_stamp
from console.rules.liveness import SLACK
from console.rules.memory import lost_runs, memory_after
from console.rules.placeholders import values_for
from console.rules.verdict import Judged, judge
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


class Assessment(NamedTuple):
    evidence: Evidence
    judged: Judged
    at: float
    since: float
    probed: tuple[Run, ProbeResult | None] | None
    # A run that ended between our reading its record and our looking for its process would seem crashed. So a new
    # death is not believed until the records have been read again, after the next `begin`.
    in_doubt: bool = False


def span_for(job: Job, since: float, now: float, until: float | None, whole: bool) -> TimeWindow:
    latest = schedule_of(job).latest(now - job.allowance - (job.timeout or 3600))
    start = max((min(since, latest or since) - SLACK) // 3600 * 3600, 0)
    whole = whole or job.type is JobType.SEQUENCE  # a hole stays open at any age
    return TimeWindow(0 if whole else start, until, settles=start)


def probe_files(job: Job, run: Run) -> ProbeResult | None:
    """A refresh looks only at files, and only where it can fill in their names."""
    probes = [each for each in job.done_when if each.kind == "file" and (run.entry or "{entry}" not in f"{each}")]
    if not probes:
        return None
    from console.status.probes import run_probes

    values = values_for(job, run.slot or run.time, run.entry)
    return run_probes(probes, job, values | ({"key": run.key} if run.wrapper and run.key else {}), {})


class EvidenceCollector:
    reader: "SourceReader | None"
    historian: "HistoryCache | None"

    def __init__(
        self,
        config: Config,
        viewer_notes: Sequence[Note] = (),
        *,
        ask_schedulers: bool = True,
        read_heartbeats: bool = True,
    ) -> None:
        self.config = config
        self.store = cache(StateReader)
        self.viewer_notes = ViewerNotes(config, self.store(config.state_dir), time.time(), viewer_notes)
        self._stores = {self.store(job.state_dir) for job in (*config.jobs, *config.queue_jobs)}
        self._names = {job.name for job in config.jobs}
        self.reader = self.historian = None
        self.monitor_status: Callable[[Job], MonitorStatus | None] = lambda job: None
        self.lock_is_ours = False
        self.whole_history = False
        self.rules: Iterable[str] = RULES
        self.deadline: ReadDeadline | None = None  # the board sets none, as it limits the time of each whole job
        self._read_heartbeats = read_heartbeats
        self._commands = cache(command_lines)
        self._real_files: dict[str, frozenset[str]] = {}
        self._known: dict[str, Assessment] = {}
        if any(job.ledger or job.manifests or job.queue or self._heartbeat_sources(job) for job in config.jobs):
            from console.records.reader import SourceReader

            self.reader = SourceReader(config.names)
        if entries := [job.scheduler for job in config.jobs if job.scheduler and ask_schedulers]:
            from console.schedulers.history import HistoryCache

            self.historian = HistoryCache(entries)

    def begin(self) -> None:
        """Starts a refresh, in which whatever jobs share is looked at once."""
        self._commands.cache_clear()
        self._real_files = {}
        for store in self._stores:
            store.begin_refresh()
        if self.reader:
            self.reader.begin()
        if self.historian:
            self.historian.begin()

    def _evidence(self, job: Job, span: TimeWindow, known: Assessment | None) -> Evidence:
        history = self.historian.history(job.scheduler, span) if self.historian and job.scheduler else None
        logged = [run.time - DAY for run in history.reading.items[:1]] if history and span.settles else []
        # Each of the scheduler's records must find the run of ours that it started.
        own = self.store(job.state_dir).history(
            job, replace(span, settles=min(span.settles, *logged)) if logged else span
        )
        evidence = Evidence(job, own, history=history, heard=self.monitor_status(job), at_present=span.until is None)
        if job.name in self._names:  # and not only one that shares a queue with a job that is being judged
            check_owner(self.config, job, own.notes)
            seen = self.viewer_notes.schedules(job, own.notes)
            evidence = replace(evidence, job=with_past_schedules(job, seen), sightings=seen)
            if span.until is None:
                evidence = replace(evidence, memory=self.viewer_notes.memory(job))
        if reader := self.reader:
            run_sources, beat_sources = (*job.manifests, *job.ledger), self._heartbeat_sources(job)
            evidence = replace(
                evidence,
                records=tuple(self._read(reader.runs, source, job.name, span) for source in run_sources),
                queues=tuple(self._read(reader.entries, source, job.name) for source in job.queue),
                heartbeats=tuple(self._read(reader.beats, source, job.name, span) for source in beat_sources),
            )
        if job.runnable and span.until is None:
            evidence = self._with_lost_runs(evidence)
        if job.queue or job.manifests:
            evidence = replace(evidence, torn=tuple(torn_files(job)))
        if known and not known.evidence.signs.hostname and evidence == known.evidence:
            return known.evidence  # nothing was open, and nothing has changed
        signs = collect_process_evidence(evidence, self._commands)
        if self.lock_is_ours and job.lock:
            signs = replace(signs, lock=LockStatus(False, f"no run holds {job.lock.path}"))
        return replace(evidence, signs=signs)

    def _heartbeat_sources(self, job: Job) -> tuple[Source, ...]:
        return job.heartbeat if self._read_heartbeats else ()

    def _read(self, read: Callable[..., Reading[T]], source: Source, *arguments: object) -> Reading[T]:
        """Call one of the reader's methods, under the deadline if there is one."""
        if self.deadline is None:
            return read(source, *arguments)
        return self.deadline.read_source(source, partial(read, source, *arguments))

    def _with_queue_users_in_time(self, evidence: Evidence, now: float) -> Evidence:
        """Add the queue's other users. Finding them reads other jobs' files; if those hang, the queue is unreadable."""
        if self.deadline is None or not entries_in_processing(evidence):
            return self._with_queue_users(evidence, now)
        try:
            return self.deadline.call(
                f"queue users of {evidence.job.name}", partial(self._with_queue_users, evidence, now)
            )
        except NoAnswerError:
            return replace(evidence, queues=tuple(map(unanswered_reading, evidence.job.queue)))

    def _with_lost_runs(self, evidence: Evidence) -> Evidence:
        """Add a stand-in for each run that is gone from our store, though the store once recorded a later start."""
        job, own = evidence.job, evidence.own
        start = read_last_start(job) if own.reading.report.readable else None
        if start is None or any(run.id == start.id for run in reversed(own.reading.items)):
            return evidence
        was_pruned = start.time < own.pruned_before
        if was_pruned or self.store(job.state_dir).runs(job.name, id=start.id):  # it may have begun during this look
            return evidence
        stored = {run.id for run in own.reading.items}
        lost = tuple(run for run in lost_runs(job, start, own.reading.items) if run.id not in stored)
        runs = tuple(sorted((*own.reading.items, *lost), key=by_time))
        return replace(evidence, own=replace(own, reading=replace(own.reading, items=runs)), lost_runs=lost)

    def _with_queue_users(self, evidence: Evidence, now: float) -> Evidence:
        """Add what else bears on the entries in processing: other workers, and earlier resets."""
        job = evidence.job
        claimed = {entry.id for entry in entries_in_processing(evidence)}
        if not claimed:
            return evidence
        from console.status.queue_users import other_job, sharers_of, started_by_hand, strangers, visible_entries

        users = list(started_by_hand(job, self._commands, now))
        shared, notes = {}, self._resets(evidence)
        sharers = sharers_of(evidence, self.config.queue_jobs, self._real_files)
        for sharer in sharers:
            theirs = self._evidence(replace(sharer, scheduler=None), TimeWindow(now // 3600 * 3600), None)
            visible = visible_entries(theirs, evidence)
            users += other_job(theirs, visible, self._commands, now)
            notes += self._resets(theirs)  # a reset through any of the jobs uses up the proof
            if visible is not None:
                shared[sharer.name] = visible
        notes.sort(key=lambda note: note.at)
        resets = {note.entry: note.at for note in notes if note.entry in claimed}
        unknown = tuple(strangers(evidence, self._commands))
        signs = replace(evidence.signs, queue_users=tuple(users), shared_entries=shared, strangers=unknown)
        return replace(evidence, job=replace(job, queue_sharers=sharers), signs=signs, resets=resets)

    def _resets(self, evidence: Evidence) -> list[EntryReset]:
        if not evidence.own.reading.report.readable:
            return []
        return self.store(evidence.job.state_dir).notes(evidence.job.name, EntryReset)

    def assess(self, job: Job, since: float, now: float, until: float | None = None) -> Assessment:
        """If the answer is `in_doubt`, it is no verdict: `begin` and ask again."""
        known = self._known.get(job.name)
        evidence = self._evidence(job, span_for(job, since, now, until, self.whole_history), known)
        evidence = self._with_queue_users_in_time(evidence, now)
        if (
            known
            and not known.in_doubt
            and known.at <= now < known.judged.holds_until
            and known.since <= since <= known.since + 60
            and evidence == known.evidence
            and (known.probed is None or probe_files(job, known.probed[0]) == known.probed[1])
        ):
            return known
        examined = self._judge(evidence, since, now)
        examined = examined._replace(in_doubt=_newly_dead(examined, known))
        if known and known.judged.report == examined.judged.report:
            examined = examined._replace(judged=examined.judged._replace(report=known.judged.report))
        is_complete = self.rules is RULES and not examined.judged.failed_rules
        if until is None and is_complete and not examined.in_doubt:
            self.viewer_notes.remember(job, memory_after(evidence, examined.judged.report, now), now)
        self._known[job.name] = examined
        return examined

    def _judge(self, evidence: Evidence, since: float, now: float) -> Assessment:
        probed: list[tuple[Run, ProbeResult | None]] = []

        def probe(run: Run) -> ProbeResult | None:
            if run.slot is None and run.trigger == "rerun":  # it stands for the time of its first attempt
                run = replace(run, slot=next(e.time for e in evidence.own.reading.items if e.key == run.key))
            finds = probe_files(evidence.job, run)
            probed.append((run, finds))
            return finds if finds and not finds.done else _last_verified(evidence, run) or finds

        judged = judge(evidence, since, now, probe, self.rules)
        return Assessment(evidence, judged, now, since, probed[0] if probed else None)


def _last_verified(evidence: Evidence, run: Run) -> ProbeResult | None:
    """Return what the URL and command probes found when they were last asked about this run."""
    if all(probe.kind == "file" for probe in evidence.job.done_when):
        return None
    for note in reversed(evidence.own.notes_of(Verified)):
        if note.run == run_stamp(run):
            return ProbeResult(note.done, note.message)
    return None


def _newly_dead(examined: Assessment, known: Assessment | None) -> bool:
    def dead(each: Assessment) -> set[float]:
        return {run.time for run in each.judged.past.unclosed if run.life is Liveness.DEAD}

    return bool(examined.judged.past.unclosed) and not dead(examined) <= (dead(known) if known else set())


def assess_afresh(
    config: Config,
    job: Job,
    since: float | None = None,
    *,
    lock_is_ours: bool = False,
    whole_history: bool = False,
    heard: MonitorStatus | None = None,
    viewer_notes: Sequence[Note] = (),
    ask_schedulers: bool = True,
    read_heartbeats: bool = True,
    rules: Iterable[str] = RULES,
    deadline: ReadDeadline | None = None,
) -> Assessment:
    """For an action: nothing comes from an earlier look. If we hold the job's own lock, no run of it does."""
    gatherer = EvidenceCollector(
        replace(config, jobs=(job,), state_dir=job.state_dir),
        viewer_notes,
        ask_schedulers=ask_schedulers,
        read_heartbeats=read_heartbeats,
    )
    gatherer.lock_is_ours, gatherer.whole_history = lock_is_ours, whole_history
    gatherer.rules, gatherer.deadline = rules, deadline
    gatherer.monitor_status = lambda _: heard
    now = time.time()
    start = min(now if since is None else since, now - config.window)
    gatherer.begin()
    examined = gatherer.assess(job, start, now)
    if examined.in_doubt:
        gatherer.begin()
        examined = gatherer.assess(job, start, now)
    return examined
