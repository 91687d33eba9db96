"""Closing a remembered failure whose record a later run, with no error, has overwritten."""

from console.model.job import JobType
from console.model.memory import RememberedFinding
from console.model.records import Outcome
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.liveness import SLACK


def is_closed_by_clean_run(finding: Finding, facts: JobFacts) -> bool:
    """Return whether a failure came from files that state no results, and that now show a later run with no error.

    Such files never show a success, so nothing else would close it once its own record is gone.
    """
    failure = finding.remembered
    if failure is None or failure.kind != State.FAILED or failure.origin not in ("ledger", "manifests"):
        return False
    if not _states_no_results(facts, failure.origin):
        return False
    clean = (run for run in facts.history.runs if run.origin == failure.origin and run.outcome is Outcome.RAN)
    return _makes_up_for(failure, [run.slot for run in clean if run.time > failure.until + SLACK], facts)


def _states_no_results(facts: JobFacts, role: str) -> bool:
    """Return whether the job's sources of a role were wholly read, and have no status or exit code."""
    reports = [reading.report for reading in facts.evidence.records if reading.report.role == role]
    used = {field.used_as for report in reports for field in report.fields.used}
    return used.isdisjoint(("status", "exit_code")) and not any(report.problems for report in reports)


def _makes_up_for(failure: RememberedFinding, later_slots: list[float | None], facts: JobFacts) -> bool:
    """Return whether later runs, which have these slots, did the work of a failed one."""
    if not failure.slots or None in later_slots:
        return bool(later_slots)
    if facts.job.type is JobType.SEQUENCE:  # each slot needs a run of its own
        return failure.slots[0] == failure.slots[-1] and failure.slots[0] in later_slots
    return any(slot and slot >= failure.slots[-1] for slot in later_slots)
