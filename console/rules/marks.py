"""A person's word that a slot is settled, and what that word covers."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import JobType
from console.model.notes import Mark
from console.model.records import Outcome, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.liveness import SLACK

NOT_ABOUT_A_RESULT = (State.HUNG, State.STUCK, State.DUPLICATE, State.LATE, State.SKIPPED)


class Marks(Struct, frozen=True):
    """The marks that stand: the latest of each slot, unless the slot has been attempted since."""

    by_slot: dict[float, Mark] = {}
    covers_earlier_slots: bool = False  # a slot that is done makes up for those before it, as a success would

    def settling(self, run: Run) -> Mark | None:
        """Return the mark that makes up for a run that did not succeed, or None."""
        return self.settling_slot(run.slot or run.time, run)

    def settling_slot(self, slot: float, run: Run | None = None) -> Mark | None:
        """Return the slot's own mark, or else a later slot's that makes up for it and was made after `run`."""
        if slot in self.by_slot or not self.covers_earlier_slots:
            return self.by_slot.get(slot)
        later = (mark for mark in self.by_slot.values() if mark.is_done and mark.slot > slot)
        return next((mark for mark in later if run is None or not _came_after(run, mark)), None)


def standing_marks(evidence: Evidence, runs: Sequence[Run], now: float) -> Marks:
    """Return the marks that stand, given the job's runs with their slots."""
    notes = [mark for mark in evidence.stored.notes_of(Mark) if evidence.at_present or mark.at <= now]
    by_slot = {mark.slot: mark for mark in notes if mark.slot <= now + SLACK}
    if not by_slot:
        return Marks()
    for run in runs:
        if run.slot in by_slot and _is_attempt(run) and _came_after(run, by_slot[run.slot]):
            del by_slot[run.slot]
    return Marks(by_slot, covers_earlier_slots=evidence.job.type is not JobType.SEQUENCE)


def _is_attempt(run: Run) -> bool:
    """Return whether a run did any work. A scheduler's bare start may have been only that of the wrapper."""
    is_bare_start = run.outcome is Outcome.RAN and run.origin == "scheduler"
    return not is_bare_start and run.outcome is not Outcome.SKIPPED


def _came_after(run: Run, mark: Mark) -> bool:
    """Return whether a run began after a mark. For the wrapper's runs, no step of the clock changes the answer."""
    if run.wrapper and run.serial:
        return run.serial > mark.signature.last_serial
    return run.time > mark.at


def describe_mark(mark: Mark) -> str:
    """Say how a slot was marked, by whom and why: "marked done by ana: sent by hand"."""
    return f"marked {mark.word} by {mark.signature.actor}: {mark.signature.reason}"


def close_marked(findings: Sequence[Finding], marks: Marks, since: float) -> list[Finding]:
    """Return the findings with those closed that a mark settles, and left out if that was before the time `since`."""
    if not marks.by_slot:
        return list(findings)
    kept = []
    for finding in findings:
        mark = _mark_settling(finding, marks)
        if mark is None:
            kept.append(finding)
        elif mark.at >= since:
            message = f"{finding.message}; {describe_mark(mark)}"
            kept.append(replace(finding, open=False, marked=True, message=message))
    return kept


def _mark_settling(finding: Finding, marks: Marks) -> Mark | None:
    """Return the mark that settles all of a finding, or None. What needs a stop or a reset is settled by none."""
    run, remembered = finding.run, finding.remembered
    if finding.kind in NOT_ABOUT_A_RESULT or finding.is_remark or (run and run.liveness and run.origin == "manifests"):
        return None
    if finding.open and finding.count > 1:  # its rule has left out what is marked
        return None
    if run:
        return marks.settling(run)
    if remembered and len(remembered.slots) == 1:
        return marks.by_slot.get(remembered.slots[0])
    return None
