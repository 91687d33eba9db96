"""A board as it is sent: without the jobs' histories, and only as far as it differs from the last."""

from msgspec import Raw, Struct
from msgspec.structs import replace

from console.model.board import Board, JobSummary
from console.model.records import SUCCESSES, Beat, Outcome, Run

LATEST_RUNS = 5  # as many as `JobSummary.is_live` looks at


class BoardUpdate(Struct, frozen=True, omit_defaults=True):
    """What has changed since the update that a client last took in."""

    serial: int  # the client's next call names this
    clock: float  # the host's, when this was sent
    at: float
    since: float
    rest: Board | None = None  # the board without its jobs, if its outages or problems have changed
    order: tuple[str, ...] | None = None  # every job's name, worst first, if that has changed
    changed: dict[str, Raw] = {}  # brief summaries, decoded one by one so that a strange one spoils no other
    readonly: bool = False


def brief(summary: JobSummary) -> JobSummary:
    """Return a summary with only as much history as its row needs. `Backend.job` has the rest."""
    missed = [slot for slot in summary.slots if slot.outcome is Outcome.MISSED]
    return replace(
        summary,
        runs=_telling_runs(summary.runs),
        slots=tuple(missed[-1:]),
        beats=_latest_beats(summary.beats),
        is_brief=True,
    )


def _telling_runs(runs: tuple[Run, ...]) -> tuple[Run, ...]:
    """Return the last success, the last run, and any of the latest that is still going."""
    last_success = next((run for run in reversed(runs) if run.outcome in SUCCESSES), None)
    earlier, latest = runs[:-LATEST_RUNS], runs[-LATEST_RUNS:]
    telling = [run for run in earlier if run is last_success]
    telling += [run for run in latest if run is last_success or run is latest[-1] or run.outcome is Outcome.RUNNING]
    return tuple(telling)


def _latest_beats(beats: tuple[Beat, ...]) -> tuple[Beat, ...]:
    """Return the latest beat from each origin, oldest first."""
    latest = {beat.origin: beat for beat in beats}
    return tuple(sorted(latest.values(), key=lambda beat: beat.at))


def without_repeats(summary: JobSummary) -> JobSummary:
    """Leave out the last run if it is also the last of `runs`. `with_repeats` puts it back."""
    if summary.runs and summary.runs[-1] == summary.last_run:
        return replace(summary, last_run=None)
    return summary


def with_repeats(summary: JobSummary) -> JobSummary:
    """Undo `without_repeats`."""
    if summary.runs and summary.last_run is None:
        return replace(summary, last_run=summary.runs[-1])
    return summary
