"""Findings about queues, heartbeats and the sources themselves: stuck, duplicate, silent and unknown."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from console.model.evidence import Evidence, MonitorStatus
from console.model.job import JobType
from console.model.notes import Ping
from console.model.records import FAILURES, Beat, Entry, Liveness, Outcome, Phase, Run, SourceReport
from console.model.states import State
from console.model.verdict import Finding
from console.rules.claims import Claims
from console.rules.history import SKEW, RunHistory
from console.rules.liveness import SLACK
from console.rules.memory import heard_beats
from console.rules.slots import coverage, history_start, kept_from, unknown_slots
from console.schedule.schedule import Schedule, schedule_periods
from console.text.words import as_sentence, exact_time, format_duration, pluralize, short_duration, short_time


def queue_findings(evidence: Evidence, past: RunHistory, now: float) -> Iterator[Finding]:
    if not evidence.queues:
        return
    claims, stuck = Claims(evidence, past), list[tuple[Entry, str]]()
    for queue in evidence.queues:
        for entry in [entry for entry in queue.items if entry.phase is Phase.RUNNING]:
            life, proof = claims.life(entry)
            fresh = entry.since is not None and now - entry.since <= past.limit and not claims.has_lost_its_owner(entry)
            if life is Liveness.DEAD or (life is Liveness.UNPROVEN and not claims.awaited(entry) and not fresh):
                stuck.append((entry, proof))
        if len({entry.id for entry in queue.items}) < len(queue.items):
            twice = [name for name, count in Counter(entry.id for entry in queue.items).items() if count > 1]
            message = f"entry {twice[0]} is in the queue twice" + (f", and {len(twice) - 1} more" if twice[1:] else "")
            proof = f"{queue.report.path} repeats {', '.join(twice[:10])}."
            added = [entry.since for entry in queue.items if entry.id == twice[0]]
            began = _since(evidence, now, max(filter(None, added)) if all(added) else queue.report.changed)
            yield Finding(State.DUPLICATE, True, began, message, proof, len(twice), subject=_digest(*twice))
    if stuck:
        entry, proof = stuck[0]
        claim = claims.latest.get(entry.id)
        what = f"entry {entry.id} is" if len(stuck) == 1 else f"{pluralize(len(stuck), 'entry', 'entries')} are"
        resets = [evidence.resets[each.id] for each, _ in stuck if each.id in evidence.resets]  # it may stick again
        subject = _digest(claim and claim.time, *(f"{each.id}@{each.since}" for each, _ in stuck), *resets)
        changed = next(queue.report.changed for queue in evidence.queues if entry in queue.items)
        began = entry.since or (claim.time if claim else _since(evidence, now, changed))
        message = f"{what} still {entry.status}, with no live run"
        yield Finding(State.STUCK, True, began, message, as_sentence(proof), len(stuck), subject=subject, run=claim)


def _since(evidence: Evidence, now: float, *signs: float | None) -> float:
    """The earliest sign of a trouble that has no time of its own; failing any, when the job was first seen."""
    return min(now, min(filter(None, signs), default=evidence.sightings[0].at if evidence.sightings else now))


def _digest(*parts: object) -> str:
    return f"{crc32(ascii(parts).encode()):08x}"


class HeartbeatCheck(NamedTuple):
    beats: list[Beat]  # oldest first
    last: float | None
    due: float | None
    findings: list[Finding]


def check_heartbeats(evidence: Evidence, past: RunHistory, schedule: Schedule, now: float) -> HeartbeatCheck:
    job, findings, dues = evidence.job, [], []
    beats = [Beat(note.at, "ping", note.delivered, note.message) for note in evidence.own.notes_of(Ping)]
    for source, reading in zip(job.heartbeat, evidence.heartbeats, strict=False):
        heard = heard_beats(reading, evidence.memory, now)
        beats += heard
        last, path = heard[-1].at if heard else None, reading.report.path
        if not reading.report.readable:
            continue
        if any(beat.at > now + SKEW for beat in reading.items):
            problem = f"its heartbeat is dated {exact_time(reading.items[-1].at, job.timezone)}"
            findings.append(_unknown(problem, path, _since(evidence, now, last)))
            continue
        wait = 0.0 if source.max_age else job.allowance + past.limit  # a beat may mark the end of its run
        due = _beat_due(evidence, source.max_age, last, now)
        if due is None and not job.schedule:
            findings.append(
                _unknown("its heartbeat needs a max_age, or the job a schedule", path, _since(evidence, now))
            )
        elif due is not None and now > due + wait:
            message = f"no heartbeat for {short_duration(now - last)}" if last else "no heartbeat yet"
            expected = f"at most {format_duration(source.max_age)} apart" if source.max_age else "for each slot"
            proof = f"{path} should beat {expected}; one was due {short_time(due, job.timezone, now)}."
            findings.append(Finding(State.SILENT, True, due, message, proof, subject=f"{path}@{last}"))
        elif heard and not heard[-1].ok:
            message, proof = "its heartbeat reports a failure", as_sentence(heard[-1].detail or f"see {path}")
            findings.append(Finding(State.FAILED, True, heard[-1].at, message, proof, subject=f"{path}@{last}"))
        dues += [due] if due else []
    if monitor := evidence.heard:
        if monitor.last_ping:
            beats.append(Beat(monitor.last_ping, "monitor", monitor.status == "up", monitor.status))
        first_due = _beat_due(evidence, None, None, now)
        findings += _monitor_findings(monitor, evidence, past, first_due, now)
        findings += _overdue_ping(monitor, evidence, past, now)
    findings += _undelivered_ping(evidence)
    beats.sort(key=lambda beat: beat.at)
    latest = max((beat.at for beat in beats if beat.ok or beat.origin != "ping"), default=None)
    pinged = schedule.next(now) if job.ping_url or job.monitor_check else None
    return HeartbeatCheck(beats, latest, min(dues, default=pinged), findings)


def _undelivered_ping(evidence: Evidence) -> Iterator[Finding]:
    """Report that the last result did not reach the monitor, whose alarm then can't be relied on."""
    results = [note for note in evidence.own.notes_of(Ping) if not note.message.startswith("start")]
    lost = list(takewhile(lambda note: not note.delivered, reversed(results)))
    if lost and evidence.job.ping_url:
        last, message = lost[0], "its last ping was not delivered"
        yield Finding(
            State.SILENT, True, lost[-1].at, message, as_sentence(last.message), 1, last.at, f"ping@{last.run_id}"
        )


def _overdue_ping(monitor: MonitorStatus, evidence: Evidence, past: RunHistory, now: float) -> Iterator[Finding]:
    """Report a check that the monitor is content with only because it has a slower schedule than the job."""
    job, last = evidence.job, monitor.last_ping
    if monitor.status not in ("up", "grace") or not last:
        return
    due = _beat_due(evidence, None, last, now)
    if due and now > due + job.allowance + past.limit:
        due_at = short_time(due, job.timezone, now)
        proof = f"{as_sentence(monitor.detail)} One was due {due_at}; correct the check's schedule."
        yield Finding(State.SILENT, True, due, f"no ping for {short_duration(now - last)}", proof, subject=f"@{last}")


def _monitor_findings(
    monitor: MonitorStatus, evidence: Evidence, past: RunHistory, first_due: float | None, now: float
) -> Iterator[Finding]:
    """A check that is paused, or was never pinged, never goes down. That matters if nothing else watches the job."""
    alone, proof = coverage(evidence) is None and not evidence.heartbeats, as_sentence(monitor.detail)
    if monitor.status == "down":
        last = monitor.last_ping or now  # each further failure that it is told of folds into this finding
        yield Finding(State.SILENT, True, last, "the monitor says down", proof, 1, last, f"@{monitor.last_ping}")
    elif alone and monitor.status == "paused":
        began = _since(evidence, now, monitor.last_ping)
        yield _unknown("its check is paused; resume it at the monitor", monitor.url, began, monitor.last_ping)
    elif alone and monitor.status == "new" and first_due and now > first_due + evidence.job.allowance + past.limit:
        yield Finding(State.SILENT, True, first_due, "the monitor has never heard from it", proof, subject="never")


def _beat_due(evidence: Evidence, max_age: float | None, last: float | None, now: float) -> float | None:
    """Return when the beat after `last` is or was due, by the schedule then in force."""
    for era in schedule_periods(evidence.job):
        start = max(history_start(evidence, era.schedule, now, last), era.after)
        if max_age:
            return (last or start) + max_age
        due: float | None = era.schedule.next(max(start - 1e-3, (last or 0) + SLACK))
        if era.schedule.interval:
            due = (last or start) + era.schedule.interval
        if due is not None and due <= era.until:
            return due
    return None


def _unknown(problem: str, where: str, at: float, era: object = None) -> Finding:
    message = problem.partition("; ")[0]
    evidence = as_sentence(problem if problem.startswith(where) else f"{where}: {problem}")
    return Finding(State.UNKNOWN, True, at, message, evidence, subject=_digest(where, problem, era))


def source_reports(evidence: Evidence, past: RunHistory) -> list[SourceReport]:
    reports, future = [], set(past.future)
    for reading in evidence.readings:
        report = reading.report
        if ahead := [run for run in reading.items[-len(past.future) :] if run in future] if future else []:
            when = exact_time(ahead[-1].time, evidence.job.timezone)
            problem = f"{pluralize(len(ahead), 'record')} dated in the future ({when})"
            if failures := sum(run.outcome in FAILURES for run in ahead):
                problem += f", {failures} of them failed"
            problem += "; check its clock and time zone"
            problem += f", and if a wrong clock is the cause, run `runroll void {evidence.job.name}`"
            report = replace(report, problems=(*report.problems, problem))
        if reading is not evidence.own.reading or report.records or report.problems:
            reports.append(report)
    if monitor := evidence.heard:
        problems = (monitor.detail,) if monitor.status == "unknown" else ()
        reports.append(SourceReport("monitor", monitor.url, None, int(not problems), problems, readable=not problems))
    return reports + [queue.report for queue in evidence.queues] + [beats.report for beats in evidence.heartbeats]


def unknown_findings(
    evidence: Evidence, past: RunHistory, reports: list[SourceReport], blind: bool, latest_due: float | None, now: float
) -> Iterator[Finding]:
    """Each is tied to the latest slot, so that acknowledging an unreadable source does not hide it for ever."""
    spare = evidence.history.reading.report.path if evidence.history else None
    if not (evidence.records or evidence.wrapped or evidence.heartbeats):
        spare = None  # with nothing else to go on, the scheduler's history is needed
    era = latest_due or now // 86400
    found = [
        replace(
            _unknown(report.problems[0], report.path, _since(evidence, now, report.changed, latest_due), era),
            count=len(report.problems),
        )
        for report in reports
        if report.problems and report.path != spare
    ]
    for path in evidence.torn:
        problem = f"a reset that was killed left a file half-written; `runroll reset {evidence.job.name}` mends it"
        found.append(_unknown(problem, path, _since(evidence, now, latest_due), era))
    yield from found
    last = next((run for run in reversed(past.runs) if run.outcome is not Outcome.SKIPPED), None)
    owed = _owed_unknown_runs(evidence, past)
    for run in owed:
        finding = replace(_unknown_outcome(run), run=run)
        slot = "" if run is last else f"slot {short_time(run.slot or 0, evidence.job.timezone, now)}: "
        yield replace(finding, message=slot + finding.message)
    if found:
        return
    yield from _unrecorded_starts(evidence, past, now)
    if last and last.outcome is Outcome.UNKNOWN and last not in owed:
        yield _unknown_outcome(last)
    elif blind and (kept := kept_from(evidence)):
        problem = "its last slot's record has been rotated away; keep old generations for longer"
        yield _unknown(problem, evidence.records[-1].report.path, min(kept, latest_due or now), era)
    elif blind and evidence.history:
        problem = "its scheduler's history does not cover the last slot"
        yield _unknown(problem, evidence.history.reading.report.path, _since(evidence, now, latest_due), era)
    elif blind or _has_no_evidence(evidence):
        problem = "nothing records its runs; give it a ledger, manifests, heartbeat or scheduler, or wrap it"
        yield _unknown(problem, evidence.job.name, _since(evidence, now, latest_due), era)


def _owed_unknown_runs(evidence: Evidence, past: RunHistory) -> list[Run]:
    """Return a sequence's runs whose slots may not be done. A file's unknown word is reported with that file."""
    job = evidence.job
    if job.type is not JobType.SEQUENCE:
        return []
    runs = [run for run in unknown_slots(past.runs) if run.origin in ("own", "scheduler")]
    return [run for run in runs if run.time >= (job.since or 0)]


def _unknown_outcome(run: Run) -> Finding:
    return _unknown(run.reason or f'its last run says "{run.word}"', run.origin, run.time, run.time)


def _has_no_evidence(evidence: Evidence) -> bool:
    """Return whether the job is expected to run, with nothing that would ever show that it did."""
    job = evidence.job
    if evidence.records or evidence.wrapped or evidence.history or evidence.heartbeats or job.monitor_check:
        return False
    if evidence.own.reading.items or job.queue:
        return False
    # One with a command may be waiting for its first `runroll run`, and a lock or `process` shows a run while it lasts.
    return bool(job.logs) or not (job.runnable or job.lock or job.process)


def _unrecorded_starts(evidence: Evidence, past: RunHistory, now: float) -> Iterator[Finding]:
    """Report the starts that only the scheduler saw, with no result, of a job that should have left a record."""
    job = evidence.job
    is_wrapped = job.scheduler is not None and job.scheduler.calls_runroll
    keeps_records = job.ledger or any(source.close != "remove" for source in job.manifests)
    if not (evidence.history and (is_wrapped or keeps_records)):
        return
    recorded = [run for run in past.runs if run.origin != "scheduler"]
    slots = {run.slot for run in recorded if run.slot}
    after = kept_from(evidence)
    if recorded:
        after = max(after, recorded[0 if job.type is JobType.SEQUENCE and slots else -1].time + SLACK)
    starts = [run for run in past.runs if run.origin == "scheduler" and run.outcome is Outcome.RAN]
    bare = [run for run in starts if after < run.time < now - job.allowance and run.slot not in slots]
    if bare:
        last = bare[-1]
        where = " or ".join(reading.report.path for reading in evidence.records) or "runroll's own ledger"
        message = f"started {short_time(last.time, job.timezone, now)}, but left no record"
        proof = f"Its scheduler logged the start, and no result. Nothing was written to {where}."
        yield Finding(
            State.UNKNOWN, True, bare[0].time, message, proof, len(bare), last.time, f"@{last.time:.0f}", run=last
        )
