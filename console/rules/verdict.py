"""From one job's evidence to its findings and state."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import Job, JobType
from console.model.notes import Ack, Mute
from console.model.plan import ProbeResult
from console.model.records import SUCCESSES, Beat, Liveness, Outcome, Run
from console.model.states import RANK, State
from console.model.verdict import Finding, JobReport, Slot
from console.rules import run_findings, source_findings
from console.rules.history import NO_WORK, RunHistory, build_history
from console.rules.liveness import SLACK, failed_but_alive, job_life
from console.rules.memory import FROM_PROBE, lost_findings, unseen_slots, with_losses
from console.rules.outputs import output_findings
from console.rules.slots import Gap, counts_from, kept_from, match_slots, next_due
from console.schedule.calendar import DAY
from console.schedule.schedule import Schedule, schedule_of
from console.text.sanitizing import escape_surrogates
from console.text.words import as_sentence, format_duration, pluralize, short_duration, short_time

RECENT = 8
BY_MONITOR = {"up": (State.OK, "the monitor says up"), "grace": (State.LATE, "the monitor is waiting for a late ping")}


class Judged(NamedTuple):
    report: JobReport
    past: RunHistory
    holds_until: float  # when time alone could next change the verdict


def judge(evidence: Evidence, since: float, now: float, probe: Callable[[Run], ProbeResult | None]) -> Judged:
    """`probe` says whether a successful run's output is there."""
    evidence = with_losses(evidence, now)
    job = evidence.job
    schedule = schedule_of(job)
    past = build_history(evidence, schedule, now)
    start = counts_from(evidence, schedule, now)
    busy, leak = _busy_since(evidence, past, now)
    roll = match_slots(evidence, past, schedule, start, since, now, busy)
    pulse = source_findings.check_heartbeats(evidence, past, schedule, now)
    reports = source_findings.source_reports(evidence, past)
    last_run = next((run for run in reversed(past.runs) if run.outcome is not Outcome.SKIPPED), None)
    upcoming = next_due(past, schedule, start, now)
    findings = [
        *run_findings.unclosed_findings(job, past, since, now),
        *run_findings.survivor_findings(evidence, past, now),
        *run_findings.failed_findings(evidence, past, since),
        *run_findings.missed_findings(evidence, past, roll.gaps, now),
        *run_findings.duplicate_findings(job, past, since, now),
        *run_findings.timing_findings(job, roll.slots, now),
        *source_findings.queue_findings(evidence, past, now),
        *source_findings.unknown_findings(evidence, past, reports, roll.blind, roll.latest_due, now),
        *pulse.findings,
        *output_findings(evidence, past, last_run, probe, now),
        *filter(None, (leak, None if busy else run_findings.skip_streak(past))),
    ]
    if schedule.calendars and upcoming is None and schedule.latest(now) is None:
        proof = f"No date matches {'; '.join(job.schedule)}."
        findings.append(Finding(State.UNKNOWN, True, min(start, now), "its schedule never fires", proof))
    is_read = all(reading.report.readable for reading in (evidence.own.reading, *evidence.records))
    seen_from = max(start, kept_from(evidence)) if is_read else now
    findings += list(lost_findings(evidence, past, findings, seen_from, now))
    if is_read:
        findings += unseen_slots(evidence, past, schedule, min(kept_from(evidence), roll.latest_due or 0))
    muted = _muted_until(evidence, now)
    findings = _acknowledge(findings, evidence, past, schedule, muted, now)
    if not is_read:
        findings = list(map(_unconfirmed, findings))
    findings.sort(key=_worst_first)

    state, reason = _state(evidence, past, findings, roll.slots, pulse.beats, busy, now)
    report = JobReport(
        job,
        state,
        reason,
        attention=bool(findings) and findings[0].open,
        findings=tuple(findings),
        slots=tuple(roll.slots),
        runs=tuple(past.runs),
        recent=_recent(past, roll.gaps, schedule),
        manifests=tuple(run for run in past.unclosed if run.origin == "manifests"),
        entries=sum((queue.items for queue in evidence.queues), ()),
        beats=tuple(pulse.beats),
        sources=tuple(reports),
        last_run=last_run,
        next_slot=upcoming,
        last_heartbeat=pulse.last,
        beat_due=pulse.due,
        usual=past.usual,
        wrapped=evidence.wrapped,
        muted_until=muted,
        busy=bool(busy),
        unproven=bool(busy) and _is_unproven(evidence, past),
        open_slot=_open_slot(job, schedule, past, findings),
        as_of=min((each.as_of for each in reports if each.as_of), default=None),
    )
    changes = (
        upcoming,
        roll.deadline,
        pulse.due,
        pulse.due and pulse.due + job.allowance + past.limit,
        muted,
        now + 60,
    )
    return Judged(report, past, now if busy else min(time for time in changes if time and time >= now))


def _busy_since(evidence: Evidence, past: RunHistory, now: float) -> tuple[float | None, Finding | None]:
    """When the job began running, if it is. A lock that is held with no open run is judged as a run would be."""
    running = [run.time for run in past.runs if run.outcome is Outcome.RUNNING]
    running += [run.time for run in past.unclosed if run.outcome is Outcome.RUNNING]
    running += [run.time for run in failed_but_alive(evidence)]
    signs = evidence.signs
    life, proof = job_life(evidence.job, signs)
    held = signs.lock.since if signs.lock and signs.lock.held is not False else None
    explained = held is None or any(run.outcome is Outcome.STALE for run in past.runs[-1:])
    if running:
        return max(running), _hung_beside(evidence, past, min(running), now)
    if life is not Liveness.ALIVE and explained:
        return None, None
    workers = [*(signs.matches or ()), *signs.processes.values()]
    began = held or min((each.started for each in workers if each.started), default=now)
    if now - began <= past.limit:
        return began, None
    kind, what = (State.HUNG, "busy") if life is Liveness.ALIVE else (State.STALE, "locked")
    message = f"{what} for {short_duration(now - began)} with no open run, limit {format_duration(past.limit)}"
    proof = proof if life is Liveness.ALIVE or signs.lock is None else signs.lock.proof
    leak = Finding(kind, True, began, message, as_sentence(proof), subject=f"lock@{began // 10:.0f}")
    return (began if life is Liveness.ALIVE else None), leak


def _hung_beside(evidence: Evidence, past: RunHistory, run_began: float, now: float) -> Finding | None:
    """Report a process of the job that is past its limit, and that a newer open run would hide."""
    matches = [each for each in evidence.signs.matches or () if each.started and now - each.started > past.limit]
    if not matches or now - run_began > past.limit:
        return None
    oldest = min(matches, key=lambda each: each.started or 0)
    began = oldest.started or now
    age = short_duration(now - began)
    message = f"an earlier run's process is still going after {age}, limit {format_duration(past.limit)}"
    proof = as_sentence(f"process {oldest.pid} matches {evidence.job.process}")
    return Finding(State.HUNG, True, began, message, proof, subject=f"lock@{began // 10:.0f}")


def _worst_first(finding: Finding) -> tuple[bool, int, float]:
    return not finding.open, RANK[finding.kind], -finding.at


def _open_slot(job: Job, schedule: Schedule, past: RunHistory, findings: list[Finding]) -> float | None:
    """Return a sequence's oldest slot that has failed or been missed, and is not settled."""
    if job.type is not JobType.SEQUENCE:
        return None
    slots: list[float | None] = []
    for finding in findings:
        if not finding.unresolved:
            continue
        if finding.remembered and finding.remembered.origin == FROM_PROBE:
            slots += finding.remembered.slots
        elif finding.remembered and (ends := finding.remembered.slots):
            done = {run.slot for run in past.runs if run.outcome in SUCCESSES}
            slots += [slot for slot in (ends[0], *schedule.between(ends[0], ends[-1])) if slot not in done]
        elif finding.kind is State.MISSED and schedule.latest(finding.at) == finding.at:
            slots.append(finding.at)
        elif finding.run and finding.kind in (State.FAILED, State.CRASHED, State.STALE):
            slots.append(finding.scheduled_from or finding.run.slot or schedule.latest(finding.at + SLACK))
        elif finding.run and finding.kind is State.UNKNOWN and finding.run.outcome is Outcome.UNKNOWN:
            slots.append(finding.run.slot)
    return min(filter(None, slots), default=None)


def _is_unproven(evidence: Evidence, past: RunHistory) -> bool:
    """Return whether a job that counts as running does so with no proof of life."""
    lives = [run.life for run in past.runs if run.outcome is Outcome.RUNNING]
    if lives:
        return Liveness.UNPROVEN in lives
    return job_life(evidence.job, evidence.signs)[0] is not Liveness.ALIVE and not evidence.signs.survivors


def _muted_until(evidence: Evidence, now: float) -> float | None:
    mutes = [note.until for note in evidence.own.notes_of(Mute) if note.at <= now + 1]
    return mutes[-1] if mutes and mutes[-1] > now else None


def _lapsed_before(kind: State, job: Job, past: RunHistory, schedule: Schedule, now: float) -> float:
    """Return the time before which an acknowledgement no longer counts.

    A hung run or a silence stays one finding however many slots it costs, so a word on it lasts until the next is lost.
    """
    if kind not in (State.HUNG, State.SILENT):
        return 0
    wait = job.allowance + (past.limit if kind is State.SILENT else 0)  # a beat may mark the end of its run
    last_due = [schedule.latest(now - wait), schedule.interval and now - wait - schedule.interval]
    return max(filter(None, last_due), default=now - DAY)


def _acknowledge(
    findings: list[Finding], evidence: Evidence, past: RunHistory, schedule: Schedule, muted: float | None, now: float
) -> list[Finding]:
    """Close what a person has acknowledged, unless that has lapsed."""
    acks = [note for note in evidence.own.notes_of(Ack) if note.at <= now + 1]
    if not acks and not muted:
        return findings

    def settled(finding: Finding) -> Finding:
        since = _lapsed_before(finding.kind, evidence.job, past, schedule, now)
        if finding.open and any(ack.at >= since and _covers(ack, finding) for ack in acks):
            return replace(finding, open=False, acked=True)
        return replace(finding, open=False, acked=True, muted=True) if finding.open and muted else finding

    return list(map(settled, findings))


def _covers(ack: Ack, finding: Finding) -> bool:
    """What is left of an acknowledged streak, once part of it is made good, is still acknowledged."""
    if ack.finding == escape_surrogates(finding.identity):
        return True
    kind, _, subject = ack.finding.partition(":")
    last = subject.rpartition("@")[2]  # a streak's subject ends with the time of its last
    if kind != finding.kind or kind not in (State.MISSED, State.FAILED) or not last.isdecimal():
        return False
    ended = (finding.run and finding.run.ended) or finding.until
    within = bool(ack.began and finding.until and ack.began <= finding.at and round(finding.until) <= int(last))
    return within and (ended or 0) <= ack.at


def _unconfirmed(finding: Finding) -> Finding:
    """The source that can't be read may hold a worse result for the run that closed it."""
    if finding.open or finding.acked or finding.decision:
        return finding
    return replace(finding, unconfirmed=True, message=f"{finding.message}; recovery can't be confirmed")


def _state(
    evidence: Evidence,
    past: RunHistory,
    findings: list[Finding],
    slots: list[Slot],
    beats: list[Beat],
    busy: float | None,
    now: float,
) -> tuple[State, str]:
    job = evidence.job
    if findings and findings[0].open:
        return findings[0].kind, findings[0].message
    if busy:
        stage = next((run.stage for run in reversed(past.runs) if run.outcome is Outcome.RUNNING), None)
        usually = f", usually {short_duration(past.usual)}" if past.usual else ""
        doubt = "; no proof that it is alive" if _is_unproven(evidence, past) else ""
        return State.RUNNING, f"{short_duration(now - busy)} so far{f' in {stage}' if stage else ''}{usually}{doubt}"
    if acked := next((finding for finding in findings if finding.acked), None):
        muted = _muted_until(evidence, now)
        return (
            State.ACKED,
            f"{f'muted until {short_time(muted, job.timezone, now)}' if muted else acked.kind}: {acked.message}",
        )
    latest = next((slot for slot in reversed(slots) if slot.run), None)
    run = latest.run if latest else next((run for run in reversed(past.runs) if run.skip != "overlap"), None)
    if run is None:
        if any(beat.origin == "file" for beat in beats):
            return State.OK, "heartbeat on time"
        if evidence.heard and evidence.heard.status in BY_MONITOR:
            return BY_MONITOR[evidence.heard.status]
        return State.NEW, "no run yet" if evidence.history is None else "no run in the history that is kept"
    if latest and (latest.late or latest.outcome is Outcome.SKIPPED):
        timing = next(each for each in findings if each.run is run and each.decision)
        return timing.kind, "recovered; " * _made_good(run, latest, past) + timing.message
    if run.outcome is Outcome.SKIPPED:
        return State.SKIPPED, f"skipped: {run.reason or 'no reason was recorded'}"
    if run.outcome not in SUCCESSES:
        later = past.runs[-1]  # what closed its finding; without one, it would be open
        if run.outcome is Outcome.RAN or later.outcome not in SUCCESSES:
            return (
                State.RAN,
                "started; result not recorded" if run.origin == "scheduler" else "ran; result not recorded",
            )
        run = later
    return State.OK, _success_words(job, run, findings)


def _made_good(run: Run, slot: Slot, past: RunHistory) -> bool:
    """A rerun that was forced over a success has mended nothing."""
    redone = any(each.outcome in SUCCESSES and slot.scheduled <= each.time < run.time for each in past.runs[-RECENT:])
    return run.outcome in SUCCESSES and (run.trigger == "repair" or (run.trigger == "rerun" and not redone))


def _success_words(job: Job, run: Run, findings: list[Finding]) -> str:
    if run.outcome is Outcome.ALREADY_DONE:
        return "already done, nothing written"
    if closed := next((each for each in findings if each.kind in (State.FAILED, State.CRASHED, State.MISSED)), None):
        return f"recovered; earlier {closed.kind}" + (f" {closed.count:,} times" if closed.count > 1 else "")
    facts = [pluralize(run.items, "item")] if run.items is not None else []
    facts += [f"took {format_duration(run.duration)}"] if run.duration is not None else []
    return ", ".join(facts) or ("on time" if job.schedule else "succeeded")


def _recent(past: RunHistory, gaps: list[Gap], schedule: Schedule) -> tuple[Outcome, ...]:
    tail = [run for run in past.runs[-5 * RECENT :] if not (run.outcome in NO_WORK and run.skip == "overlap")]
    marks = [(run.time, run.outcome) for run in tail[-RECENT:]]
    for gap in gaps[-RECENT:]:
        times = islice(schedule.backward(gap.last), RECENT) if schedule.calendars else [gap.last] * RECENT
        marks += [(time, Outcome.MISSED) for time in islice(times, gap.count_)]
    return tuple(outcome for _, outcome in sorted(marks, key=lambda mark: mark[0])[-RECENT:])
