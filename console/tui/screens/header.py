"""The top of every screen: is anything wrong, and can this board be believed?"""

from typing import NamedTuple

from console.model.board import Board
from console.model.states import STATES, State
from console.text.words import local_datetime, pluralize, short_duration, short_time
from console.tui.screens.parts import selected_label
from console.views.board import tally
from console.views.lines import BLANK, Line, fit, spread, styled, width_of


class ConsoleHealth(NamedTuple):
    """How the console itself is doing."""

    readonly: bool = False
    age: float = 0  # set once the board is older than it should be
    failure: str = ""  # why the last refresh gave no board
    config_problems: tuple[str, ...] = ()
    progress: tuple[int, int] | None = None  # jobs read and jobs in all, while a refresh is slow


def _headline(board: Board, health: ConsoleHealth) -> Line:
    counts = tally(board)
    if counts.attention:
        return styled(f" {counts.headline} ", "chip bad")
    if health.age or health.failure or any(report.as_of for report in board.jobs):
        return styled(" Out of date ", "chip warn")
    if health.config_problems:
        return styled(" Config is broken ", "chip warn")
    return styled(f" {counts.headline} ", "chip good" if counts.all_well else "chip text")


def _counts(board: Board, room: int) -> Line:
    """Each state's count, worst first. Those that don't fit are summed, but never mixed with the jobs that are ok."""
    counts = [(state, count) for state, count in tally(board).counts if state is not State.OK]
    fine = len(board.jobs) - sum(count for _, count in counts)
    rest = 0
    while True:
        line: Line = tuple((f"  {count:,} {state}", STATES[state].tone) for state, count in counts)
        line += styled(f"  +{rest:,} more" * bool(rest) + f"  {fine:,} ok" * bool(fine), "muted")
        if width_of(line) <= room:
            return line
        if len(counts) < 2:
            return BLANK
        rest += counts.pop()[1]


def _reading(health: ConsoleHealth) -> str:
    return "reading {:,} of {:,}".format(*health.progress) if health.progress else "reading"


def header_line(board: Board | None, health: ConsoleHealth, width: int) -> Line:
    if board is None:
        return (
            styled(" No board ", "chip bad")
            if health.failure
            else styled(f" {_reading(health).capitalize()}… ", "chip busy")
        )
    flags = [
        (_reading(health) if health.progress else "", "chip busy"),
        (f"{short_duration(health.age)} old" if health.age else "", "chip warn"),
        ("readonly" if health.readonly else "", "chip accent"),
    ]
    right = tuple(span for text, ink in flags if text for span in ((f" {text} ", ink), (" ", "text")))
    right += fit(styled(board.host, "strong"), width // 5)
    right += styled(f" {local_datetime(board.at, board.timezone):%H:%M %Z} ", "muted")
    headline = _headline(board, health)
    return spread(headline + _counts(board, width - width_of(headline + right) - 2), right, width)


def board_warnings(board: Board | None, health: ConsoleHealth) -> list[Line]:
    """Reasons to doubt the board, which every screen shows."""
    lines: list[Line] = []
    if board and (health.age or health.failure):
        shown = f"Old data, from {short_time(board.at, board.timezone, board.at + health.age)}: "
        lines.append(((" ! ", "bold warn"), (shown + (health.failure or "a refresh has not come back"), "warn")))
    if problems := health.config_problems:
        more = f" ({len(problems)} problems, listed in Doctor)" if len(problems) > 1 else " (see Doctor)"
        lines.append(((" ! ", "bold bad"), (f"The config is broken; showing the last good one{more}", "bad")))
    return lines


def host_notices(board: Board) -> list[Line]:
    """What concerns the host, not one job."""
    lines: list[Line] = []
    if board.outages:
        latest = max(board.outages, key=lambda outage: outage.end)
        more = f" (and {pluralize(len(board.outages) - 1, 'earlier outage')})" if len(board.outages) > 1 else ""
        lines.append(((" ! ", "bold warn"), (latest.message, "warn"), (more, "muted")))
    if board.problems:
        more = f"{len(board.problems)} problems, listed in Doctor: " if len(board.problems) > 1 else ""
        lines.append(((" ! ", "bold warn"), (more + board.problems[0].message, "warn")))
    return lines


def tab_bar(titles: list[str], active: int, note: Line, width: int) -> Line:
    tabs: Line = BLANK
    for number, title in enumerate(titles):
        if number == active:
            tabs += selected_label(f"{number + 1} {title}")
        else:
            tabs += ((f" {number + 1}", "faint"), (f" {title} ", "muted"))
    return spread(tabs, note if width_of(tabs + note) < width else BLANK, width)


def tab_at(titles: list[str], column: int) -> int | None:
    for number, title in enumerate(titles):
        column -= len(title) + 4
        if column < 0:
            return number
    return None
