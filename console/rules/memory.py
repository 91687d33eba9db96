"""What one look remembers for the next, so that losing a job's records loses nothing that is owed."""

from collections.abc import Sequence

from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import Job, JobType
from console.model.memory import Memory, RememberedFinding
from console.model.records import SUCCESSES, Beat, Outcome, Reading, Run
from console.model.states import State
from console.model.verdict import Finding, JobReport
from console.rules.history import SKEW
from console.rules.liveness import SLACK
from console.rules.placeholders import values_for
from console.rules.slots import unknown_slots
from console.schedule.schedule import schedule_of
from console.text.sanitizing import escape_surrogates, sanitize

ABOUT_A_RUN = (State.CRASHED, State.HUNG, State.STALE, State.FAILED)
FROM_PROBE = "probe"  # the origin of a finding about output, which each look checks again
RECORD_LOST = "its record is lost, so it may have run; runroll.db was removed, or replaced by an older copy"


def are_runs_readable(evidence: Evidence) -> bool:
    """Return whether our own store, and each of the job's ledgers and manifests, could be read."""
    return all(reading.report.readable for reading in (evidence.stored.reading, *evidence.records))


def with_losses(evidence: Evidence, now: float) -> Evidence:
    """Return the evidence with each ledger marked that has lost records, so that no lost run is called missed."""
    if not evidence.memory.oldest:
        return evidence
    return replace(evidence, records=tuple(_with_loss(reading, evidence.memory, now) for reading in evidence.records))


def _with_loss(reading: Reading[Run], memory: Memory, now: float) -> Reading[Run]:
    """Return a ledger's reading, with `kept_from` moved up if the first record that it once had is gone.

    A ledger that has been emptied also gets a problem in its report.
    """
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


def lost_runs(job: Job, last_start: Run, stored: Sequence[Run]) -> list[Run]:
    """Return placeholders for the runs that our database lost when it was removed, or replaced by an older copy.

    There is an `unknown` run for the last start, and one for each other slot that may have run before it.
    """
    is_damaged = last_start.id is None
    if is_damaged and stored:  # it can't show that a store which has runs lacks any
        return []
    lost = [
        Run(Outcome.UNKNOWN, float(slot), slot=float(slot), id=f"lost-{slot}", key=values_for(job, slot)["key"])
        for slot in _slots_that_may_be_lost(job, last_start, stored)
        if slot != last_start.slot
    ]
    if not is_damaged:
        lost.append(last_start)
    elif not lost:
        lost.append(replace(last_start, id="lost-start", key=values_for(job, last_start.time)["key"]))
    return [replace(run, origin="own", trigger="schedule", reason=RECORD_LOST) for run in lost]


def _slots_that_may_be_lost(job: Job, last_start: Run, stored: Sequence[Run]) -> list[int]:
    """Return the slots up to the job's last start that come after every stored run.

    With none stored, they begin at the first slot that anything shows: a sequence's `since`, or the last start's own,
    which is an old one if that was a rerun.
    """
    schedule, until = schedule_of(job), last_start.time + SLACK
    stored_slots = [run.last_slot or run.slot or 0 for run in stored if run.time < last_start.time]
    if any(stored_slots):
        return schedule.between(max(stored_slots), until)
    first = last_start.slot or schedule.latest(until) or until
    if job.type is JobType.SEQUENCE and job.since:
        first = min(first, job.since)
    return schedule.between(first - 1, until)


def is_stand_in(run: Run) -> bool:
    """Return whether a run is a placeholder that `lost_runs` made for a record which our database has lost."""
    return run.origin == "own" and run.reason == RECORD_LOST


def beats_so_far(reading: Reading[Beat], memory: Memory, now: float) -> list[Beat]:
    """Return a heartbeat's beats up to now, ending with the remembered one if its file is gone."""
    beats = [beat for beat in reading.items if beat.at <= now + SKEW]
    remembered = memory.beats.get(reading.report.path)
    if remembered is None or remembered.at > now + SKEW:
        return beats
    if not beats or beats[-1].at < remembered.at:
        beats.append(remembered)
    return beats


def beat_subject(path: str, last_beat: float | None) -> str:
    """Return the subject of a finding about a heartbeat's last beat."""
    return f"{path}@{last_beat}"


def memory_after(evidence: Evidence, report: JobReport, now: float) -> Memory:
    """Return what the next assessment of the job should remember, in case the job's own records are lost.

    The state database's runs need no remembering, as no run with an open finding is pruned.
    """
    awaited_since = _awaited_since(evidence, now)
    beats = _beats_to_keep(evidence, report, now)
    has_remembered = evidence.memory.findings or any(finding.remembered for finding in report.findings)
    if not (evidence.records or evidence.history or has_remembered):
        return replace(evidence.memory, awaited_since=awaited_since, beats=beats)
    return Memory(
        findings=_findings_to_keep(evidence, report, now),
        oldest=_oldest_records(evidence),
        awaited_since=awaited_since,
        judged_until=_judged_until(evidence, report, now),
        beats=beats,
    )


def _oldest_records(evidence: Evidence) -> dict[str, float]:
    """Return, by ledger, the time of the first record that it was ever seen to have."""
    oldest = dict(evidence.memory.oldest)
    for reading in evidence.records:
        if reading.report.role == "ledger" and reading.first:
            oldest.setdefault(reading.report.path, reading.first)
    return oldest


def _findings_to_keep(evidence: Evidence, report: JobReport, now: float) -> tuple[RememberedFinding, ...]:
    """Return the unresolved findings that would vanish with the job's own records."""
    own_failures = {run.id for run in evidence.stored.reading.items if run.outcome not in SUCCESSES}
    kept = [each for each in evidence.memory.findings if each.until > now + SKEW]  # the clock has gone back
    for finding in report.findings:
        if not finding.unresolved:
            continue
        if finding.remembered:
            kept.append(finding.remembered)
        elif finding.kind is State.MISSED or _is_bad_only_in_outside_records(finding, evidence.job, own_failures):
            kept.append(_as_remembered(finding, evidence.job))
    return tuple(dict.fromkeys(kept))


def _beats_to_keep(evidence: Evidence, report: JobReport, now: float) -> dict[str, Beat]:
    """Return, by heartbeat path, the last beat to remember in case its file is lost.

    A beat is kept from when a finding is about it until a later beat comes.
    """
    subjects = {finding.subject for finding in report.findings}
    kept = {}
    for reading in evidence.heartbeats:
        path = reading.report.path
        remembered = evidence.memory.beats.get(path)
        last = next(reversed(beats_so_far(reading, evidence.memory, now)), None)
        if last and beat_subject(path, last.at) in subjects:
            kept[path] = replace(last, detail=sanitize(last.detail))
        elif remembered and (last is None or last.at <= remembered.at):
            kept[path] = remembered
    return kept


def _judged_until(evidence: Evidence, report: JobReport, now: float) -> float | None:
    """Return the latest slot of a sequence job up to which every slot's outcome is known.

    Return None if there is no such slot, or if the job is not a sequence with a ledger. If the runs can't be read,
    return the remembered value.
    """
    job = evidence.job
    if job.type is not JobType.SEQUENCE or not job.ledger:
        return None
    if not are_runs_readable(evidence):
        return evidence.memory.judged_until
    unsettled_runs = [run for run in report.runs if run.outcome is Outcome.RUNNING]
    unsettled_runs += [run for run in unknown_slots(report.runs) if run.origin != "own"]
    unsettled = [slot.scheduled for slot in report.slots if slot.outcome is Outcome.DUE]
    unsettled += [run.slot or run.time for run in unsettled_runs]
    return schedule_of(job).latest(min(unsettled, default=now) - 1)


def _awaited_since(evidence: Evidence, now: float) -> float | None:
    """Return when the job was first seen, if it was ever found with no record of any run. Otherwise return None."""
    memory = evidence.memory
    has_never_run = all(reading.report.readable and reading.first is None for reading in evidence.readings)
    if memory.awaited_since or memory.oldest or not has_never_run:
        return memory.awaited_since
    if evidence.schedules_seen:
        return evidence.schedules_seen[0].at
    return now


def _is_bad_only_in_outside_records(finding: Finding, job: Job, own_failures: set[str | None]) -> bool:
    """Return whether a finding is about a bad run that only the job's own files, or its scheduler, show as bad."""
    run = finding.run
    if run is None or finding.kind not in (*ABOUT_A_RUN, State.SUSPECT):
        return False
    if run.origin == "own" and run.id in own_failures:
        return False
    if job.type is JobType.SEQUENCE:  # it is owed until a record shows that slot's success
        return True
    # Some jobs remove a manifest when its run ends well, as a slow one still may.
    may_yet_end_well = run.origin == "manifests" and finding.kind in (State.HUNG, State.STALE)
    return not may_yet_end_well


def _as_remembered(finding: Finding, job: Job) -> RememberedFinding:
    """Return a finding in the short form that is stored between assessments."""
    until, run = finding.until or finding.at, finding.run
    slots: tuple[float, ...] = ()
    if run is None:
        slots = finding.at, until
    elif run.slot:
        slots = min(finding.scheduled_from or run.slot, run.slot), run.slot
    elif job.type is JobType.SEQUENCE and (slot := schedule_of(job).latest(run.time + SLACK)):
        slots = slot, slot  # an open manifest that names no slot
    return RememberedFinding(
        kind=finding.kind,
        at=finding.at,
        until=until,
        count=finding.count,
        subject=escape_surrogates(finding.subject),
        message=sanitize(finding.message),
        slots=slots,
        origin="ledger" if run is None or run.origin == "own" else run.origin,
    )
