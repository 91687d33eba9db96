"""Summing up the verdict on a job as figures for a period. Nothing is judged a second time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import TypeVar

from console.model.job import JobType
from console.model.period import JobFigures, Spread
from console.model.records import FAILURES, SUCCESSES, Outcome, Run
from console.model.states import OUTCOMES, State
from console.model.verdict import Finding, JobReport, Slot
from console.rules.slots import INSTANT
from console.schedule.schedule import schedule_of

T = TypeVar("T")

STRETCHES = 14  # at most, in a chart
FEWEST_FOR_TREND = 4  # successes
TONES_WORST_FIRST = ("bad", "warn", "busy", "calm")
UNDONE_WORK = (State.FAILED, State.CRASHED, State.MISSED)  # the findings that a success makes good
TOLD_OTHERWISE = (*UNDONE_WORK, State.LATE, State.SKIPPED, State.UNKNOWN)  # by the slots, or as what is unread


def job_figures(report: JobReport, since: float) -> JobFigures:
    """Return a job's figures from `since` on. The report must have been made for a window that begins then."""
    runs = [run for run in report.runs if run.time >= since]
    slots = _slots_in_period(report, runs, since)
    unread = tuple(dict.fromkeys(_unread(report)))
    successes = _durations_of_successes(runs)
    recovery_times = _recovery_times(report, since)
    return JobFigures(
        is_counted=bool(slots or runs) or not (unread or _is_known_only_by_beats(report)),
        outcomes=dict(Counter(slot.outcome for slot in slots)),
        history=tuple(_worst_outcome(stretch) for stretch in _stretches(slots)),
        counted_from=_counted_from(report, slots, since),
        failed_runs=sum(run.outcome in FAILURES for run in runs),
        late=sum(slot.late for slot in slots),
        lateness=_spread(list(_delays(slots))) if schedule_of(report.job).calendars else None,
        duration=_duration(successes, runs),
        durations=tuple(median(stretch) for stretch in _stretches(successes)),
        trend=_trend(successes),
        recoveries=len(recovery_times),
        time_to_recover=_spread(recovery_times),
        unrecovered_since=_unrecovered_since(report.findings),
        findings=_count_other_trouble(report.findings),
        unread=unread,
    )


# Slots


def _slots_in_period(report: JobReport, runs: list[Run], since: float) -> list[Slot]:
    """Return the period's slots, oldest first, without any whose run may yet start."""
    if schedule_of(report.job).calendars:
        slots = list(report.slots)
    else:
        slots = sorted((*_runs_as_slots(runs), *_misses_as_slots(report, since)), key=lambda slot: slot.scheduled)
    return [slot for slot in slots if slot.scheduled >= since and slot.outcome is not Outcome.DUE]


def _runs_as_slots(runs: list[Run]) -> list[Slot]:
    """Return a slot for each run of a job with no fixed slots. Of the wrapper's tries at one key, the last counts."""
    attempts = [run for run in runs if run.skip != "overlap" and run.outcome is not Outcome.ALREADY_DONE]
    by_work = {(run.key if run.wrapper else None) or index: run for index, run in enumerate(attempts)}
    return [Slot(run.time, run.outcome, run=run) for run in by_work.values()]


def _misses_as_slots(report: JobReport, since: float) -> Iterator[Slot]:
    """Yield a slot for each run that a job with no fixed slots has missed since a time."""
    for finding in report.findings:
        if finding.kind is not State.MISSED:
            continue
        last = finding.until or finding.at
        interval = (last - finding.at) / max(finding.count - 1, 1)
        for number in range(finding.count):
            if last - number * interval < since:
                break
            yield Slot(last - number * interval, Outcome.MISSED)


def _counted_from(report: JobReport, slots: list[Slot], since: float) -> float | None:
    """Return the first slot that is counted, if the schedule fired earlier in the period than that."""
    if not slots:
        return None
    schedule = schedule_of(report.job)
    due = since + 2 * schedule.interval if schedule.interval else schedule.next(since - INSTANT)
    return slots[0].scheduled if due is not None and due < slots[0].scheduled else None


def _worst_outcome(slots: Sequence[Slot]) -> Outcome:
    """Return the worst of the slots' outcomes. A success is the best, so that one never covers for anything else."""
    outcomes = (slot.outcome for slot in slots)
    return min(outcomes, key=lambda outcome: (TONES_WORST_FIRST.index(OUTCOMES[outcome].tone), outcome in SUCCESSES))


def _delays(slots: list[Slot]) -> Iterator[float]:
    """Yield how long after its slot each run started. A lone time may be a run's end, so counts only if it is late."""
    for slot in slots:
        run = slot.run
        if run and run.started and run.outcome is not Outcome.SKIPPED and (slot.late or not run.has_one_time):
            yield max(run.started - slot.scheduled, 0)


# Durations


def _durations_of_successes(runs: list[Run]) -> list[float]:
    return [run.duration for run in runs if run.outcome is Outcome.OK and run.duration is not None]


def _duration(successes: list[float], runs: list[Run]) -> Spread | None:
    """Return the usual duration of a success, or of any run if none succeeded, and the longest of any run."""
    untimed = (Outcome.CRASHED, Outcome.SKIPPED, Outcome.ALREADY_DONE)  # a crash's end is when somebody noticed
    durations = [run.duration for run in runs if run.duration is not None and run.outcome not in untimed]
    if not durations:
        return None
    return Spread(median(successes or durations), max(durations))


def _trend(durations: list[float]) -> float | None:
    """Return by what fraction the later half's median exceeds the earlier half's, or None with too little to go on."""
    if len(durations) < FEWEST_FOR_TREND:
        return None
    half = len(durations) // 2
    earlier, later = median(durations[:half]), median(durations[-half:])
    if abs(later - earlier) <= 1:  # many records keep only whole seconds
        return 0
    return later / max(earlier, 1) - 1 if later > earlier else later / earlier - 1


# Recovery


def _recovery_times(report: JobReport, since: float) -> list[float]:
    """Return how long each recovery in the period took. All the trouble that one success ended is one recovery."""
    successes = [run for run in report.runs if run.outcome in SUCCESSES]
    began_by_end: dict[float, float] = {}
    for finding in report.findings:
        if finding.kind not in UNDONE_WORK or not finding.recovered:
            continue
        if success := _making_good(finding, successes, report.job.type):
            end = success.ended or success.time
            began_by_end[end] = min(finding.at, began_by_end.get(end, end))
    return [end - began for end, began in began_by_end.items() if end >= since]


def _unrecovered_since(findings: Sequence[Finding]) -> float | None:
    """Return the time of the first failure or miss that no success or mark has made good, or None if there is none."""
    undone = (each for each in findings if each.kind in UNDONE_WORK and not (each.recovered or each.marked))
    return min((each.at for each in undone), default=None)


def _making_good(finding: Finding, successes: list[Run], job_type: JobType) -> Run | None:
    """Return the first success after a finding's last occurrence. In a sequence, it must be for the same slot."""
    first = bisect_left(successes, finding.until or finding.at, key=lambda run: run.time)
    slot = finding.run.slot if finding.run and job_type is JobType.SEQUENCE else None
    later = (successes[index] for index in range(first, len(successes)))
    return next((run for run in later if slot is None or run.slot == slot), None)


# What the figures can't show


def _count_other_trouble(findings: Sequence[Finding]) -> dict[State, int]:
    """Count, by kind, the findings that no other figure shows."""
    return dict(Counter(each.kind for each in findings if not (each.kind in TOLD_OTHERWISE or each.is_remark)))


def _unread(report: JobReport) -> Iterator[str]:
    """Yield what could not be read or judged, whether or not someone has acknowledged it."""
    problems = [f"{source.path}: {problem}" for source in report.sources for problem in source.problems]
    yield from problems
    for finding in report.findings:
        is_said = any(finding.message in problem for problem in problems)
        if finding.kind is State.UNKNOWN and not (finding.recovered or is_said):
            yield finding.message


def _is_known_only_by_beats(report: JobReport) -> bool:
    """Return whether the job is watched by a heartbeat or a monitor, and nothing records its runs."""
    job = report.job
    return bool(job.heartbeat or job.monitor_check) and not (job.ledger or job.manifests or report.wrapped)


def _stretches(items: Sequence[T]) -> list[Sequence[T]]:
    """Split items into at most STRETCHES stretches of nearly equal length."""
    count = min(len(items), STRETCHES)
    return [items[len(items) * index // count : len(items) * (index + 1) // count] for index in range(count)]


def _spread(seconds: list[float]) -> Spread | None:
    return Spread(median(seconds), max(seconds)) if seconds else None
