"""Closing failures in a source that has no way to say that a run succeeded, other than by showing no error."""

from itertools import pairwise
from operator import attrgetter

from msgspec.structs import replace

from console.model.records import FAILURES, Outcome, Run
from console.records.inference.names import hints_in
from console.records.run_parts import USUAL_PAUSE

SAME_RUN = 30  # seconds after a failure in which a row is taken for that run's next line
SAME_RUN_IN_A_LOG = 600  # at the least


def with_recoveries(runs: list[Run], keys: tuple[str, ...]) -> list[Run]:
    """Count a run with no error as a success, once earlier ones have shown that a failure is only ever an error."""
    if not any(map(attrgetter("has_only_error"), runs)):
        return runs
    if any(run.outcome in (Outcome.OK, *FAILURES) and not run.has_only_error for run in runs):
        return runs
    same_run = _length_of_a_run(runs, keys)
    failure, recovered = None, []
    for run in runs:
        if run.has_only_error:
            failure = run
        is_recovery = failure is not None and run.outcome is Outcome.RAN and _is_another_run(run, failure, same_run)
        recovered.append(replace(run, outcome=Outcome.OK) if is_recovery else run)
    return recovered


def _length_of_a_run(runs: list[Run], keys: tuple[str, ...]) -> float:
    """Return for how long a failed run may go on writing rows. That is long in a log, whose rows have a level."""
    if not any("level" in hints_in(key) for key in keys):
        return SAME_RUN
    longest_pause = max((run.time - before.time for before, run in pairwise(runs)), default=0)
    return max(SAME_RUN_IN_A_LOG, min(longest_pause / 2, USUAL_PAUSE))


def _is_another_run(run: Run, failure: Run, same_run: float) -> bool:
    """Return whether a later row is not just the next line that the failed run wrote."""
    if run.id and failure.id and (run.id == failure.id or not run.id.isdecimal()):
        return run.id != failure.id
    return not run.has_one_time or run.time >= failure.time + same_run
