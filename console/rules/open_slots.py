"""Which slots a job's findings say are still undone."""

from collections.abc import Iterable, Iterator
from itertools import chain, takewhile

from console.model.records import FAILURES, SUCCESSES, Outcome
from console.model.states import State
from console.model.verdict import Finding
from console.rules.history import RunHistory, is_extra
from console.rules.liveness import SLACK
from console.rules.memory import FROM_PROBE
from console.schedule.schedule import Schedule


def open_slots_by_finding(
    findings: Iterable[Finding], history: RunHistory, schedule: Schedule
) -> Iterator[Iterator[float]]:
    """Yield, for each finding that is neither made good nor acked, the slots that it leaves undone, oldest first."""
    for finding in findings:
        if finding.unresolved:
            yield (slot for slot in _slots_owed_by(finding, history, schedule) if slot not in history.marks.by_slot)


def _slots_owed_by(finding: Finding, history: RunHistory, schedule: Schedule) -> Iterable[float]:
    if finding.slots:
        return finding.slots
    if finding.slots:
        return finding.slots
    remembered = finding.remembered
    if remembered and remembered.origin == FROM_PROBE:
        return remembered.slots
    if remembered and remembered.slots:
        done = {run.slot for run in history.runs if run.outcome in SUCCESSES}
        slots = _slots_from_to(schedule, remembered.slots[0], remembered.slots[-1])
        return (slot for slot in slots if slot not in done)
    if finding.kind is State.MISSED and schedule.latest(finding.at) == finding.at:
        return _slots_from_to(schedule, finding.at, finding.until or finding.at)
    return _slots_of_bad_runs(finding, history, schedule)


def _slots_from_to(schedule: Schedule, first: float, last: float) -> Iterator[float]:
    return chain([first], takewhile(lambda slot: slot <= last, schedule.forward(first)))


def _failed_slots(history: RunHistory, first: float, last: float) -> list[float]:
    """Return the slots of the failed runs that began from one time to another."""
    streak = (run for run in history.runs if first <= run.time <= last and run.outcome in FAILURES)
    return sorted({run.slot for run in streak if run.slot})


def _slots_of_bad_runs(finding: Finding, history: RunHistory, schedule: Schedule) -> list[float]:
    """Return the slots of the runs that a finding is about, if those runs may not have done their work."""
    run = finding.run
    if run is None:
        return []
    if finding.kind is State.FAILED and finding.count > 1:
        return _failed_slots(history, finding.at, run.time)
    if is_extra(run):
        return []
    if finding.kind in (State.FAILED, State.CRASHED, State.STALE):
        slot = run.slot or schedule.latest(finding.at + SLACK)
        return [slot] if slot else []
    is_unknown = finding.kind is State.UNKNOWN and run.outcome is Outcome.UNKNOWN
    return [run.slot] if run.slot and (is_unknown or finding.kind is State.MISMATCH) else []
