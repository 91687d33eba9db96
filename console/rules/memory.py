"""Keeping a failure or a miss open after the records that showed it have been emptied, trimmed or removed."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import Job, JobType
from console.model.memory import Memory, RememberedFinding
from console.model.records import SUCCESSES, Beat, Outcome, Reading, Run
from console.model.states import State
from console.model.verdict import Finding, JobReport
from console.rules.history import SKEW, RunHistory
from console.rules.liveness import SLACK
from console.rules.placeholders import values_for
from console.rules.slots import unknown_slots
from console.schedule.schedule import Schedule, schedule_of
from console.text.sanitizing import escape_surrogates, sanitize
from console.text.words import dated_time, pluralize

ABOUT_A_RUN = (State.CRASHED, State.HUNG, State.STALE, State.FAILED)
FROM_PROBE = "probe"  # the origin of a finding about output, which each look checks again
GONE = "The records that showed this are no longer there."


def with_losses(evidence: Evidence, now: float) -> Evidence:
    """Mark each ledger that has lost records since it was first seen, so that no lost run is called missed."""
    if not evidence.memory.oldest:
        return evidence
    return replace(evidence, records=tuple(_with_loss(reading, evidence.memory, now) for reading in evidence.records))


def _with_loss(reading: Reading[Run], memory: Memory, now: float) -> Reading[Run]:
    report = reading.report
    oldest = memory.oldest.get(report.path)
    if oldest is None or not report.readable:
        return reading
    if reading.first is None:
        problem = "its ledger has been emptied; restore it, or wait for the job's next run"
        return replace(reading, kept_from=now, report=replace(report, problems=(*report.problems, problem)))
    if reading.first > oldest + SLACK:
        return replace(reading, kept_from=max(reading.kept_from, reading.first))
    return reading


def heard_beats(reading: Reading[Beat], memory: Memory, now: float) -> list[Beat]:
    """Return a heartbeat's beats up to now, ending with the remembered one if its file is gone."""
    heard = [beat for beat in reading.items if beat.at <= now + SKEW]
    old = memory.beats.get(reading.report.path)
    if old and old.at <= now + SKEW and all(beat.at < old.at for beat in heard[-1:]):
        heard.append(old)
    return heard


def lost_findings(
    evidence: Evidence, past: RunHistory, shown: Sequence[Finding], seen_from: float, now: float
) -> Iterator[Finding]:
    """Yield the remembered findings that the records no longer show, and that no run has made good.

    `shown` are the findings from the records, which say nothing of slots before `seen_from`.
    """
    job = evidence.job
    for old in evidence.memory.findings:
        has_come = (old.at if job.type is JobType.SEQUENCE else old.until) <= now + SKEW
        if old.origin == FROM_PROBE or old.until < (job.since or 0) or not has_come:
            continue
        if job.type is JobType.SEQUENCE and old.slots:
            is_lost = old.slots[0] < seen_from and not _slots_made_good(old, past)
            is_lost = is_lost and not any(each.subject == old.subject for each in shown)
        elif old.kind == State.MISSED:
            is_lost = not _miss_is_accounted_for(old, past, shown)
        else:
            is_lost = not _failure_is_accounted_for(old, evidence, past, shown)
        if is_lost:
            yield _recalled(old)


def unseen_slots(evidence: Evidence, past: RunHistory, schedule: Schedule, until: float) -> Iterator[Finding]:
    """Report the slots of a sequence whose records, up to `until`, were lost before any look had judged them."""
    job, after = evidence.job, evidence.memory.judged_until
    if after is None or job.type is not JobType.SEQUENCE or after >= until:
        return
    recorded = {run.slot for run in past.runs}
    slots = [slot for slot in schedule.between(max(after, (job.since or 0) - 1), until) if slot not in recorded]
    if slots:
        first, last = slots[0], slots[-1]
        message = f"the records of {pluralize(len(slots), 'slot')} from {dated_time(first, job.timezone)} are lost"
        old = RememberedFinding(State.UNKNOWN, first, last, len(slots), f"@{last}", message, (first, last), "ledger")
        yield _recalled(old)


def _recalled(old: RememberedFinding) -> Finding:
    return Finding(State(old.kind), True, old.at, old.message, GONE, old.count, old.until, old.subject, remembered=old)


def _slots_made_good(old: RememberedFinding, past: RunHistory) -> bool:
    first, last = old.slots[0], old.slots[-1]
    done = {run.slot for run in past.runs if run.outcome in SUCCESSES and first <= (run.slot or 0) <= last}
    return len(done) >= old.count or {first, last} == done == {first}


def _miss_is_accounted_for(old: RememberedFinding, past: RunHistory, shown: Sequence[Finding]) -> bool:
    if any(each.kind is State.MISSED and each.open and (each.until or 0) >= old.until for each in shown):
        return True
    return any((run.slot or run.time) >= old.at for run in past.runs)


def _failure_is_accounted_for(
    old: RememberedFinding, evidence: Evidence, past: RunHistory, shown: Sequence[Finding]
) -> bool:
    """Return whether the run's record is still there, or a later run has succeeded or failed."""
    open_since = (each.until or each.at for each in shown if each.open and each.kind in ABOUT_A_RUN)
    if any(time >= old.until - SLACK for time in open_since):
        return True
    later = [run for run in past.runs if run.outcome in SUCCESSES and run.time > old.until]
    if any(not (run.slot and old.slots) or run.slot >= old.slots[-1] for run in later):
        return True
    records = (run for reading in evidence.readings[1:] for run in reading.items)
    return any(old.until <= run.time <= old.until + SLACK for run in records if run.origin == old.origin)


def memory_after(evidence: Evidence, report: JobReport, now: float) -> Memory:
    """Return what the next look should remember. Our own records need no remembering, as we prune nothing open."""
    awaited, beats = _awaited_since(evidence, now), _beats_to_keep(evidence, report, now)
    has_remembered = evidence.memory.findings or any(finding.remembered for finding in report.findings)
    if not (evidence.records or evidence.history or has_remembered):
        return replace(evidence.memory, awaited_since=awaited, beats=beats)
    oldest = dict(evidence.memory.oldest)
    for reading in evidence.records:
        if reading.report.role == "ledger" and reading.first:
            oldest.setdefault(reading.report.path, reading.first)
    failed_here = {run.id for run in evidence.own.reading.items if run.outcome not in SUCCESSES}
    kept = [old for old in evidence.memory.findings if old.until > now + SKEW]  # the clock has gone back
    for finding in report.findings:
        if not finding.unresolved:
            continue
        if finding.remembered:
            kept.append(finding.remembered)
        elif finding.kind is State.MISSED or _rests_on_their_record(finding, failed_here):
            kept.append(_remembered(finding))
    return Memory(tuple(dict.fromkeys(kept)), oldest, awaited, _judged_until(evidence, report, now), beats)


def _beats_to_keep(evidence: Evidence, report: JobReport, now: float) -> dict[str, Beat]:
    """Return each heartbeat's last beat, from when a finding is about it until a later one is heard."""
    subjects = {finding.subject for finding in report.findings}
    kept = {}
    for reading in evidence.heartbeats:
        path = reading.report.path
        old = evidence.memory.beats.get(path)
        last = next(reversed(heard_beats(reading, evidence.memory, now)), None)
        if last and f"{path}@{last.at}" in subjects:
            kept[path] = replace(last, detail=sanitize(last.detail))
        elif old and (last is None or last.at <= old.at):
            kept[path] = old
    return kept


def _judged_until(evidence: Evidence, report: JobReport, now: float) -> float | None:
    """Return the time up to which every slot of a sequence has an outcome that this look has seen."""
    job, before = evidence.job, evidence.memory.judged_until
    if job.type is not JobType.SEQUENCE or not job.ledger:
        return None
    if not all(reading.report.readable for reading in (evidence.own.reading, *evidence.records)):
        return before
    schedule = schedule_of(job)
    unsettled = [slot.scheduled for slot in report.slots if slot.outcome is Outcome.DUE]
    unsettled += [run.slot or run.time for run in report.runs if run.outcome is Outcome.RUNNING]
    unsettled += [run.slot or run.time for run in unknown_slots(report.runs) if run.origin != "own"]
    return schedule.latest(min(unsettled, default=now) - 1)


def _awaited_since(evidence: Evidence, now: float) -> float | None:
    """Return when the job was first seen, if a look has found it with no record of any run."""
    has_not_run = all(reading.report.readable and reading.first is None for reading in evidence.readings)
    if evidence.memory.awaited_since or evidence.memory.oldest or not has_not_run:
        return evidence.memory.awaited_since
    return evidence.sightings[0].at if evidence.sightings else now


def _rests_on_their_record(finding: Finding, failed_here: set[str | None]) -> bool:
    run = finding.run
    if run is None or finding.kind not in ABOUT_A_RUN or (run.origin == "own" and run.id in failed_here):
        return False
    # Some jobs remove a manifest when its run ends well, as a slow one still may.
    return not (run.origin == "manifests" and finding.kind in (State.HUNG, State.STALE))


def _remembered(finding: Finding) -> RememberedFinding:
    until, run = finding.until or finding.at, finding.run
    slots: tuple[float, ...] = ()
    if run is None:
        slots = finding.at, until
    elif run.slot:
        slots = min(finding.scheduled_from or run.slot, run.slot), run.slot
    origin = "ledger" if run is None or run.origin == "own" else run.origin
    return RememberedFinding(
        finding.kind,
        finding.at,
        until,
        finding.count,
        escape_surrogates(finding.subject),
        sanitize(finding.message),
        slots,
        origin,
    )


LOST = "its record is lost, so it may have run; runroll.db was removed, or replaced by an older copy"


def lost_runs(job: Job, last_start: Run, stored: Sequence[Run]) -> list[Run]:
    """Return an `unknown` run for the last start, and for each slot between that and the runs that are still stored."""
    known = [run.last_slot or run.slot or 0 for run in stored if run.time < last_start.time]
    slots = schedule_of(job).between(max(known), last_start.time + SLACK) if any(known) else ()
    between = [
        Run(Outcome.UNKNOWN, float(slot), slot=float(slot), id=f"lost-{slot}", key=values_for(job, slot)["key"])
        for slot in slots
        if slot != last_start.slot
    ]
    return [replace(run, origin="own", trigger="schedule", reason=LOST) for run in (*between, last_start)]
