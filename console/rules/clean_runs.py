"""Closing a remembered failure whose record a later run, with no error, has overwritten."""

from console.model.job import JobType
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
    readings = [reading for reading in facts.evidence.records if reading.report.role == failure.origin]
    used = {field.used_as for reading in readings for field in reading.report.fields.used}
    if not used.isdisjoint(("status", "exit_code")) or any(reading.report.problems for reading in readings):
        return False
    clean = [run for run in facts.history.runs if run.origin == failure.origin and run.outcome is Outcome.RAN]
    later_slots = [run.slot for run in clean if run.time > failure.until + SLACK]
    if not failure.slots or None in later_slots:
        return bool(later_slots)
    if facts.job.type is JobType.SEQUENCE:  # each slot needs a run of its own
        return failure.slots[0] == failure.slots[-1] and failure.slots[0] in later_slots
    return any(slot and slot >= failure.slots[-1] for slot in later_slots)
