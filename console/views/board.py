"""The board as words and cells, for the console and the command line alike."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from console.model.board import Board, JobSummary
from console.model.states import OUTCOMES, RANK, STATES, State
from console.model.verdict import Finding
from console.text.sanitizing import sanitize
from console.text.words import relative_time

T = TypeVar("T")


class Tally(NamedTuple):
    headline: str
    attention: int
    counts: tuple[tuple[State, int], ...]  # worst first
    all_well: bool


class JobCells(NamedTuple):
    state: str
    job: str
    why: str
    last: str
    next: str
    recent: str
    beat: str


def cache_per_board(function: Callable[[Board], T]) -> Callable[[Board], T]:
    """For what goes through every job, and would otherwise be worked out again at each key press."""
    last: tuple[Board, T] | None = None

    def remembered(board: Board) -> T:
        nonlocal last
        if last is None or last[0] is not board:
            last = board, function(board)
        return last[1]

    return remembered


def is_all_well(board: Board) -> bool:
    """Return whether every job is known to be well, and everything on the host was read."""
    are_well = (report.state in (State.OK, State.RUNNING) and not report.unproven for report in board.jobs)
    return bool(board.jobs) and not board.problems and all(are_well)


@cache_per_board
def tally(board: Board) -> Tally:
    attention = sum(report.attention for report in board.jobs)
    counts = Counter(report.state for report in board.jobs)
    if attention:
        headline = f"{attention} need{'s' * (attention == 1)} attention"
    elif not board.jobs:
        headline = "No jobs"
    elif not is_all_well(board):
        headline = "Nothing needs attention"  # some of it is not known to be well
    else:
        headline = "All well"
    return Tally(headline, attention, tuple(sorted(counts.items(), key=lambda pair: RANK[pair[0]])), is_all_well(board))


def describe_finding(finding: Finding) -> str:
    """Its message and its evidence, less whichever only repeats the other."""
    message, evidence = finding.message, finding.evidence
    only_the_code = finding.run is not None and evidence.endswith(f" exited {finding.run.exit_code}.")
    if only_the_code or evidence.lower().rstrip(".") in message.lower():
        return message
    return evidence if message.lower() in evidence.lower() else f"{message}. {evidence}"


def job_cells(report: JobSummary, now: float) -> JobCells:
    def when(time: float | None) -> str:
        return "-" if time is None else relative_time(time, now)

    return JobCells(
        state=f"{STATES[report.state].mark} {report.state}",
        job=sanitize(report.job.name),
        why=sanitize(report.reason),
        last=when(report.last_started and min(report.last_started, now)),
        next=when(report.next_slot) if report.next_slot is None or report.next_slot > now else "due",
        recent="".join([OUTCOMES[outcome].mark for outcome in report.recent]),
        beat=when(report.last_heartbeat and min(report.last_heartbeat, now)),
    )
