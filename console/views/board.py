"""The board as words and cells, for the console and the command line alike."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from console.model.board import Board, JobProfile, JobSummary
from console.model.states import OUTCOMES, RANK, STATES, State
from console.model.verdict import Finding
from console.schedule.schedule import explain_schedule
from console.text.sanitizing import sanitize
from console.text.words import pluralize, relative_time

T = TypeVar("T")


class Tally(Struct, frozen=True):
    """A board in figures, and its verdict in a few words."""

    headline: str
    attention: int  # how many jobs and hosts need it, leaving out those that are folded under their cause
    counts: tuple[tuple[State, int], ...]  # worst first
    all_well: bool


class JobCells(Struct, frozen=True):
    """The text of one job's row in the list of jobs."""

    state: str
    job: str
    why: str
    last: str
    next: str
    recent: str
    beat: str


def cache_per_board(function: Callable[[Board], T]) -> Callable[[Board], T]:
    """Cache a function's result until it is given another board, so that a key press need not go through every job."""
    cached: tuple[Board, T] | None = None

    def cached_function(board: Board) -> T:
        nonlocal cached
        if cached is None or cached[0] is not board:
            cached = board, function(board)
        return cached[1]

    return cached_function


def is_all_well(board: Board) -> bool:
    """Return whether every job is known to be well, and everything on the host was read."""
    if not board.jobs or board.problems or any(host.state is not State.OK for host in board.hosts):
        return False
    return all(summary.state in (State.OK, State.RUNNING) and not summary.unproven for summary in board.jobs)


@cache_per_board
def tally(board: Board) -> Tally:
    """Count a board's jobs by state, and choose its headline."""
    attention = sum(summary.attention for summary in board.jobs) + sum(host.attention for host in board.hosts)
    if any(summary.blocks for summary in board.jobs):
        from console.model.causes import folded_jobs

        attention -= len(folded_jobs(board.jobs))
    counts = Counter(summary.state for summary in board.jobs)
    worst_first = tuple((state, counts[state]) for state in sorted(counts, key=RANK.__getitem__))
    return Tally(_headline(board, attention), attention, worst_first, is_all_well(board))


def _headline(board: Board, attention: int) -> str:
    """Return the board's verdict in a few words, like "2 need attention" or "All well"."""
    if attention == 1:
        return "1 needs attention"
    if attention:
        return f"{attention} need attention"
    if awaited := sum(host.is_awaited for host in board.hosts):
        return f"Waiting for {pluralize(awaited, 'host')}"
    if not board.jobs:
        return "No jobs"
    if is_all_well(board):
        return "All well"
    return "Nothing needs attention"  # some of it is not known to be well


def is_evidence_redundant(finding: Finding) -> bool:
    """Return whether a finding's message already says all that its evidence does."""
    return finding.evidence.lower().rstrip(".") in finding.message.lower()


def describe_finding(finding: Finding) -> str:
    """Join a finding's message and evidence, leaving out either if it only repeats the other."""
    message, evidence = finding.message, finding.evidence
    if finding.cause and finding.kind is not State.BLOCKED:
        message += f" ({finding.cause.why})"
    gives_only_exit_code = finding.run is not None and evidence.endswith(f" exited {finding.run.exit_code}.")
    if gives_only_exit_code or is_evidence_redundant(finding):
        return message
    if message.lower() in evidence.lower():
        return evidence
    return f"{message}. {evidence}"


def job_cells(summary: JobSummary, now: float) -> JobCells:
    """Return the cells of a job's row, with its times relative to `now`."""
    return JobCells(
        state=f"{STATES[summary.state].mark} {summary.state}",
        job=sanitize(summary.job.name),
        why=sanitize(progress_prefix(summary, now) + summary.reason),
        last=_past_time_cell(summary.last_started, now),
        next=_next_slot_cell(summary.next_slot, now),
        recent="".join([OUTCOMES[outcome].mark for outcome in summary.recent]),
        beat=_past_time_cell(summary.last_heartbeat, now),
    )


def progress_prefix(summary: JobSummary, now: float) -> str:
    """Return the words that go before a job's reason while a series is going, like "backfill 3 of 7: ", or else ""."""
    if summary.live_series is None:
        return ""
    from console.views.series import brief_progress

    return f"{brief_progress(summary.live_series, now)}: "


def _past_time_cell(time: float | None, now: float) -> str:
    """Say how long ago something happened. A time that is ahead of our clock counts as now."""
    if time is None:
        return "-"
    return relative_time(min(time, now), now)


def _next_slot_cell(slot: float | None, now: float) -> str:
    if slot is None:
        return "-"
    if slot <= now:
        return "due"
    return relative_time(slot, now)


def schedule_in_words(job: JobProfile) -> str:
    """Return a job's schedule as a person would say it."""
    return explain_schedule(job.schedule)
