"""Standing in for the runs that our database lost when it was removed, or replaced by an older copy."""

from collections.abc import Sequence

from msgspec.structs import replace

from console.model.job import Job
from console.model.records import Outcome, Run
from console.rules.liveness import SLACK
from console.rules.placeholders import values_for
from console.schedule.schedule import schedule_of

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
