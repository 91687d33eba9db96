"""Judging one job: build its facts, run the rules, apply a person's acks, and sum up in a state."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from console.model.errors import describe_bug
from console.model.evidence import Evidence
from console.model.job import Job, JobType
from console.model.notes import Ack, Mute, Pause
from console.model.records import RETRY_TRIGGER, SUCCESSES, Liveness, Outcome, Run
from console.model.states import RANK, State
from console.model.verdict import Finding, JobReport, Slot
from console.rules.clean_runs import is_closed_by_clean_run
from console.rules.facts import JobFacts, OutputProbe, UpstreamJob, build_facts
from console.rules.findings import RULES, digest
from console.rules.findings.lost_records import recall_lost_findings
from console.rules.history import NO_WORK, RunHistory, by_time
from console.rules.liveness import job_life
from console.rules.marks import close_marked, describe_mark
from console.rules.memory import are_runs_readable
from console.rules.series import series_of
from console.schedule.calendar import DAY
from console.text.sanitizing import escape_surrogates
from console.text.words import format_duration, pluralize, short_duration, short_time

RECENT_OUTCOMES = 8
STREAK_KINDS = (State.MISSED, State.FAILED, State.BLOCKED, State.SUSPECT)  # part of such a finding can be made good
LONGEST_HOLD = 60  # seconds for which a verdict may be reused


class Judgement(Struct, frozen=True):
    """A job's report, and the facts that it rests on."""

    report: JobReport
    facts: JobFacts
    holds_until: float  # when time alone could next change the verdict
    failed_rules: tuple[str, ...] = ()  # those that raised; if there are any, a finding that is absent proves nothing

    @property
    def history(self) -> RunHistory:
        """The job's runs, from all of its sources."""
        return self.facts.history


class JobState(NamedTuple):
    """A job's state, and the reason that the board gives for it."""

    state: State
    reason: str


STATE_BY_MONITOR = {
    "up": JobState(State.OK, "the monitor says up"),
    "grace": JobState(State.LATE, "the monitor is waiting for a late ping"),
}


def judge(
    evidence: Evidence,
    since: float,
    now: float,
    probe: OutputProbe,
    rules: Iterable[str] = RULES,
    upstream: tuple[UpstreamJob, ...] = (),
) -> Judgement:
    """Judge a job by the named rules. Raises UnknownNameError for a name that is not in `RULES`."""
    facts = build_facts(evidence, since, now, probe, upstream)
    findings, failed_rules = _run_rules(facts, rules)
    findings += [lost for lost in recall_lost_findings(facts, findings) if not is_closed_by_clean_run(lost, facts)]
    findings = close_marked(findings, facts.history.marks, since)
    if evidence.job.is_worker:
        from console.rules.worker_verdict import close_restarted

        findings = list(close_restarted(findings, facts))
    if upstream and not evidence.wrapped:
        from console.rules.upstream import with_causes

        findings = with_causes(findings, facts)
    muted_until = _muted_until(facts)
    findings = _apply_acks(findings, facts, is_muted=bool(muted_until))
    if failed_rules or not are_runs_readable(evidence):
        findings = [_mark_unconfirmed(finding) for finding in findings]
    findings.sort(key=_worst_first)
    report = _build_report(facts, findings, muted_until)
    return Judgement(report, facts, _holds_until(facts, report), tuple(failed_rules))


def _run_rules(facts: JobFacts, names: Iterable[str]) -> tuple[list[Finding], list[str]]:
    """Return the rules' findings, and the names of the rules that raised. Each of those gives an unknown finding."""
    findings: list[Finding] = []
    failed_rules = []
    for name in names:
        rule = RULES.load(name)
        try:
            findings.extend(rule().findings(facts))
        except Exception as error:  # a fault in one rule must not hide what the others find
            failed_rules.append(name)
            findings.append(_failed_rule_finding(name, error, facts))
    return findings, failed_rules


def _failed_rule_finding(name: str, error: Exception, facts: JobFacts) -> Finding:
    return Finding(
        kind=State.UNKNOWN,
        open=True,
        at=facts.earliest_sign(facts.matched.latest_due),
        message="could not be judged",
        evidence=f"The rule {name} raised {describe_bug(error)}",
        subject=digest(name, facts.ack_period),
    )


def _mark_unconfirmed(finding: Finding) -> Finding:
    """Keep a closed finding from counting as recovered, since what could not be read or judged may be worse."""
    if finding.open or finding.acked or finding.marked or finding.decision or finding.is_remark:
        return finding
    return replace(finding, unconfirmed=True, message=f"{finding.message}; recovery can't be confirmed")


def _worst_first(finding: Finding) -> tuple[bool, bool, int, float]:
    """Return a sort key that puts open findings first, then the job's own, then the worst kinds, then the newest."""
    return not finding.open, finding.cause is not None, RANK[finding.kind], -finding.at


def _holds_until(facts: JobFacts, report: JobReport) -> float:
    """Return the first time at which the verdict could change with no change in the evidence."""
    now, beat_due = facts.now, facts.heartbeats.due
    if facts.activity.busy_since:
        return now
    changes = [facts.next_slot, facts.matched.deadline, report.muted_until, now + LONGEST_HOLD]
    if report.pause:
        changes.append(report.pause.until)
    changes += [each.facts.matched.deadline for each in facts.upstream if each.facts]
    if beat_due:
        changes += [beat_due, beat_due + facts.job.allowance + facts.history.limit]
    return min(time for time in changes if time and time >= now)


# Acks and mutes


def _muted_until(facts: JobFacts) -> float | None:
    """Return when the job's mute ends, or None if it is not muted."""
    ends = [note.until for note in facts.evidence.stored.notes_of(Mute) if note.at <= facts.now + 1]
    if ends and ends[-1] > facts.now:
        return ends[-1]
    return None


def _apply_acks(findings: list[Finding], facts: JobFacts, *, is_muted: bool) -> list[Finding]:
    """Close the findings that a person has acknowledged, and all of them while the job is muted."""
    acks = [note for note in facts.evidence.stored.notes_of(Ack) if note.at <= facts.now + 1]
    if not acks and not is_muted:
        return findings

    def apply(finding: Finding) -> Finding:
        if not finding.open:
            return finding
        lapsed_before = _acks_lapsed_before(finding.kind, facts)
        if any(ack.at >= lapsed_before and _ack_covers(ack, finding) for ack in acks):
            return replace(finding, open=False, acked=True)
        if is_muted:
            return replace(finding, open=False, acked=True, muted=True)
        return finding

    return [apply(finding) for finding in findings]


def _acks_lapsed_before(kind: State, facts: JobFacts) -> float:
    """Return the time before which an ack of this kind of finding no longer counts, or 0 if its acks never lapse.

    A hung run or a silence stays one finding for as long as it lasts. So that one ack can't hide it for ever, the ack
    lapses when the next slot is overdue or, with no schedule, after a day.
    """
    if kind not in (State.HUNG, State.SILENT):
        return 0
    wait = facts.job.allowance
    if kind is State.SILENT:
        wait += facts.history.limit  # a beat may mark the end of its run
    overdue = facts.now - wait
    last_due: list[float | None] = [facts.schedule.latest(overdue)]
    if facts.schedule.interval:
        last_due.append(overdue - facts.schedule.interval)
    return max(filter(None, last_due), default=facts.now - DAY)


def _ack_covers(ack: Ack, finding: Finding) -> bool:
    """Return whether an ack names a finding, or a longer streak of which the finding is what is left."""
    if ack.finding == escape_surrogates(finding.identity):
        return True
    kind, _, subject = ack.finding.partition(":")
    streak_end = subject.rpartition("@")[2]  # a streak's subject ends with the time of its last
    if kind != finding.kind or kind not in STREAK_KINDS or not streak_end.isdecimal():
        return False
    if not (ack.began and finding.until):
        return False
    is_within_streak = ack.began <= finding.at and round(finding.until) <= int(streak_end)
    ended = finding.until
    if finding.run and finding.run.ended:
        ended = finding.run.ended
    return is_within_streak and ended <= ack.at


# The report


def _build_report(facts: JobFacts, findings: list[Finding], muted_until: float | None) -> JobReport:
    evidence, history, heartbeats = facts.evidence, facts.history, facts.heartbeats
    is_busy = bool(facts.activity.busy_since)
    state, reason = _job_state(facts, findings, muted_until)
    if history.pause:
        state, reason = _while_paused(JobState(state, reason), history.pause, facts, findings)
    return JobReport(
        job=facts.job,
        state=state,
        reason=reason,
        attention=bool(findings) and findings[0].open,
        findings=tuple(findings),
        slots=tuple(facts.matched.slots),
        runs=_runs_to_show(history),
        recent=_recent_outcomes(facts),
        manifests=tuple(run for run in history.unclosed if run.origin == "manifests"),
        entries=sum((queue.items for queue in evidence.queues), ()),
        beats=tuple(heartbeats.beats),
        sources=tuple(facts.sources),
        last_run=facts.last_run,
        has_future_records=bool(facts.history.future),
        next_slot=facts.next_slot,
        last_heartbeat=heartbeats.last,
        beat_due=heartbeats.due,
        usual=history.usual,
        wrapped=evidence.wrapped,
        muted_until=muted_until,
        pause=history.pause,
        series=series_of(evidence),
        busy=is_busy,
        unproven=(is_busy and _is_unproven(facts)) or _may_hide_a_lost_entry(facts),
        open_slot=_oldest_open_slot(facts, findings),
        as_of=min((source.as_of for source in facts.sources if source.as_of), default=None),
    )


def _runs_to_show(history: RunHistory) -> tuple[Run, ...]:
    """Return the job's runs and the starts that a pause turned away, oldest first."""
    if history.paused_skips:
        return tuple(sorted([*history.runs, *history.paused_skips], key=by_time))
    return tuple(history.runs)


def _is_unproven(facts: JobFacts) -> bool:
    """Return whether a job that counts as running does so with no proof of life."""
    lives = [run.liveness for run in facts.history.runs if run.outcome is Outcome.RUNNING]
    if lives or facts.activity.wait:
        return Liveness.UNPROVEN in lives
    processes = facts.evidence.process_evidence
    return job_life(facts.job, processes).liveness is not Liveness.ALIVE and not processes.survivors


def _may_hide_a_lost_entry(facts: JobFacts) -> bool:
    if not facts.job.is_worker:
        return False
    from console.rules.worker_verdict import has_unwatched_entry

    return has_unwatched_entry(facts)


def _oldest_open_slot(facts: JobFacts, findings: list[Finding]) -> float | None:
    """Return a sequence job's oldest slot that failed or was missed, and is neither made good nor acked.

    Return None if there is no such slot, or if the job is not a sequence.
    """
    if facts.job.type is not JobType.SEQUENCE:
        return None
    from console.rules.open_slots import open_slots_by_finding

    oldest = (next(slots, None) for slots in open_slots_by_finding(findings, facts.history, facts.schedule))
    return min(filter(None, oldest), default=None)


def _recent_outcomes(facts: JobFacts) -> tuple[Outcome, ...]:
    """Return the last few outcomes, oldest first, with misses among them and overlaps left out."""
    latest_runs = facts.history.runs[-5 * RECENT_OUTCOMES :]
    runs = [run for run in latest_runs if not (run.outcome in NO_WORK and run.skip == "overlap")]
    events = [(run.time, run.outcome) for run in runs[-RECENT_OUTCOMES:]]
    for gap in facts.matched.gaps[-RECENT_OUTCOMES:]:
        count = min(gap.slot_count, RECENT_OUTCOMES)
        if facts.schedule.calendars:
            events += [(slot, Outcome.MISSED) for slot in islice(facts.schedule.backward(gap.last), count)]
        else:
            events += [(gap.last, Outcome.MISSED)] * count
    events += [(run.time, run.outcome) for run in facts.history.paused_skips[-RECENT_OUTCOMES:]]
    events += [(mark.at, Outcome.MARKED) for mark in facts.history.marks.by_slot.values()]
    events.sort(key=lambda event: event[0])
    return tuple(outcome for _, outcome in events[-RECENT_OUTCOMES:])


# The state


def _job_state(facts: JobFacts, findings: list[Finding], muted_until: float | None) -> JobState:
    """Return a job's state by the first of these that it has: an open finding, a live run, an ack, a last result."""
    if findings and findings[0].open:
        return _state_of_finding(findings[0])
    if facts.activity.busy_since:
        return JobState(State.RUNNING, _describe_progress(facts, facts.activity.busy_since))
    acked = next((finding for finding in findings if finding.acked), None)
    if acked and muted_until:
        until = short_time(muted_until, facts.job.timezone, facts.now)
        return JobState(State.ACKED, f"muted until {until}: {acked.message}")
    if acked:
        return JobState(State.ACKED, f"{acked.kind}: {acked.message}")
    return _state_by_last_result(facts, findings)


def _state_of_finding(finding: Finding) -> JobState:
    """Return the state that a job's worst open finding gives it. One that another job explains makes it blocked."""
    if finding.cause and finding.kind is not State.BLOCKED:
        return JobState(State.BLOCKED, f"{finding.cause.why}; {finding.kind}: {finding.message}")
    return JobState(finding.kind, finding.message)


def _while_paused(unpaused: JobState, pause: Pause, facts: JobFacts, findings: list[Finding]) -> JobState:
    """Return the state of a paused job. A pause hides neither an open finding nor a live run."""
    from console.rules.pauses import describe_pause

    paused = describe_pause(pause, facts.job.timezone, facts.now)
    if facts.activity.busy_since or any(finding.open for finding in findings):
        return JobState(unpaused.state, f"{unpaused.reason}; {paused}")
    return JobState(State.PAUSED, paused)


def _describe_progress(facts: JobFacts, busy_since: float) -> str:
    """Return the reason shown for a running job: its time so far, its stage and how long it usually takes."""
    if facts.activity.wait:
        return facts.activity.wait.reason
    if facts.job.is_worker:
        from console.rules.worker_verdict import describe_worker

        return describe_worker(facts, busy_since)
    history = facts.history
    text = f"{short_duration(facts.now - busy_since)} so far"
    stage = next((run.stage for run in reversed(history.runs) if run.outcome is Outcome.RUNNING), None)
    if stage:
        text += f" in {stage}"
    if history.usual:
        text += f", usually {short_duration(history.usual)}"
    if _is_unproven(facts):
        text += "; no proof that it is alive"
    return text


def _state_by_last_result(facts: JobFacts, findings: list[Finding]) -> JobState:
    """Sum up a job that has nothing open, by its latest slot that has a run or a mark, or else by its last run."""
    slot = next((slot for slot in reversed(facts.matched.slots) if slot.run or slot.mark), None)
    if slot and slot.mark:
        return JobState(State.MARKED, describe_mark(slot.mark))
    if slot and slot.run:
        if slot.late or slot.outcome is Outcome.SKIPPED:
            return _state_of_untimely_slot(slot, slot.run, facts.history, findings)
        return _state_of_run(slot.run, facts, findings)
    return _state_by_last_run(facts, findings)


def _state_by_last_run(facts: JobFacts, findings: list[Finding]) -> JobState:
    """Sum up a job that has nothing open, and no slot with a run or a mark."""
    run = next((run for run in reversed(facts.history.runs) if run.skip != "overlap"), None)
    if run is None:
        return _state_without_runs(facts)
    if run.outcome not in SUCCESSES and (mark := facts.history.marks.settling(run)):
        return JobState(State.MARKED, describe_mark(mark))
    return _state_of_run(run, facts, findings)


def _state_without_runs(facts: JobFacts) -> JobState:
    """Return the state of a job with no runs and nothing open: by its heartbeat or its monitor, or else `new`."""
    monitor = facts.evidence.monitor_status
    if any(beat.origin == "file" for beat in facts.heartbeats.beats):
        return JobState(State.OK, "heartbeat on time")
    if monitor and monitor.status in STATE_BY_MONITOR:
        return STATE_BY_MONITOR[monitor.status]
    if facts.evidence.history is None:
        return JobState(State.NEW, "no run yet")
    return JobState(State.NEW, "no run in the history that is kept")


def _state_of_untimely_slot(slot: Slot, run: Run, history: RunHistory, findings: list[Finding]) -> JobState:
    """Sum up a job whose latest slot ran late or was skipped, in the words of the finding about that."""
    finding = next((each for each in findings if each.run is run and each.decision), None)
    if finding is None:  # the rule that gives it was not asked for
        return JobState(State.LATE if slot.late else State.SKIPPED, slot.reason)
    if _is_recovery(run, slot, history):
        return JobState(finding.kind, f"recovered; {finding.message}")
    return JobState(finding.kind, finding.message)


def _is_recovery(run: Run, slot: Slot, history: RunHistory) -> bool:
    """Return whether a repair or a rerun made a slot good. A rerun that was forced over a success mended nothing."""
    if run.outcome not in SUCCESSES:
        return False
    if run.trigger == "rerun":
        earlier = (each for each in history.runs[-RECENT_OUTCOMES:] if slot.scheduled <= each.time < run.time)
        return not any(each.outcome in SUCCESSES for each in earlier)
    return run.trigger == "repair"


def _state_of_run(run: Run, facts: JobFacts, findings: list[Finding]) -> JobState:
    """Return the state (skipped, ok or ran) of a job that has nothing open, going by one run."""
    if run.outcome is Outcome.SKIPPED:
        return JobState(State.SKIPPED, f"skipped: {run.reason or 'no reason was recorded'}")
    if run.outcome in SUCCESSES:
        return JobState(State.OK, _describe_success(run, facts.job, findings))
    later = facts.history.runs[-1]  # what closed its finding; without one, it would be open
    if run.outcome is not Outcome.RAN and later.outcome in SUCCESSES:
        return JobState(State.OK, _describe_success(later, facts.job, findings))
    if run.origin == "scheduler":
        return JobState(State.RAN, "started; result not recorded")
    return JobState(State.RAN, "ran; result not recorded")


def _describe_success(run: Run, job: Job, findings: list[Finding]) -> str:
    """Return the reason shown for an ok job, such as "recovered; earlier failed" or "12 items"."""
    if remark := next((each for each in findings if each.is_remark), None):
        return f"unusual: {remark.message}"
    if run.outcome is Outcome.ALREADY_DONE:
        return "already done, nothing written"
    if run.trigger == RETRY_TRIGGER:
        return "succeeded on a retry"
    troubles = (each for each in findings if each.kind in (State.FAILED, State.CRASHED, State.MISSED))
    closed = next((each for each in troubles if not each.marked), None)
    if closed and closed.count > 1:
        return f"recovered; earlier {closed.kind} {closed.count:,} times"
    if closed:
        return f"recovered; earlier {closed.kind}"
    return _describe_work(run, job)


def _describe_work(run: Run, job: Job) -> str:
    """Say how much a successful run did, and how long it took, as far as its record tells."""
    details = []
    if run.items is not None:
        details.append(pluralize(run.items, "item"))
    if run.duration is not None:
        details.append(f"took {format_duration(run.duration)}")
    if details:
        return ", ".join(details)
    return "on time" if job.schedule else "succeeded"
