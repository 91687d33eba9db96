"""The top of every screen: is anything wrong, and can this board be believed?"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from console.model.board import Board
from console.model.hosts import split_name
from console.model.states import STATES, State
from console.text.words import local_datetime, pluralize, short_duration, short_time
from console.tui.screens.parts import selected_label
from console.views.board import tally
from console.views.hosts import host_notes
from console.views.lines import BLANK, Line, fit, spread, styled, width_of


class ConsoleHealth(Struct, frozen=True):
    """How the console itself is doing."""

    readonly: bool = False
    age: float = 0  # set once the board is older than it should be
    failure: str = ""  # why the last refresh gave no board
    config_problems: tuple[str, ...] = ()
    progress: tuple[int, int] | None = None  # jobs read and jobs in all, while a refresh is slow

    @property
    def is_out_of_date(self) -> bool:
        """Whether the last refresh failed, or the next is overdue."""
        return bool(self.age or self.failure)


def header_line(board: Board | None, health: ConsoleHealth, width: int) -> Line:
    """Draw the first line of the screen: the verdict and the counts on the left, the host and time on the right."""
    if board is None and health.failure:
        return styled(" No board ", "chip bad")
    if board is None:
        return styled(f" {_progress_text(health).capitalize()}… ", "chip busy")
    right = _health_chips(health)
    awaited = sum(host.is_awaited for host in board.hosts)
    if awaited and tally(board).attention:  # otherwise the headline says so
        right += styled(f" waiting for {awaited:,} ", "chip busy") + styled(" ")
    right += fit(styled(pluralize(len(board.hosts), "host") if board.hosts else board.host, "strong"), width // 5)
    right += styled(f" {local_datetime(board.at, board.timezone):%H:%M %Z} ", "muted")
    verdict = _verdict_chip(board, health)
    counts = _state_counts(board, width - width_of(verdict + right) - 2)
    return spread(verdict + counts, right, width)


def _progress_text(health: ConsoleHealth) -> str:
    """Return how far a refresh has got, such as "reading 3 of 50", or just "reading" if that is not known."""
    if health.progress is None:
        return "reading"
    done, total = health.progress
    return f"reading {done:,} of {total:,}"


def _health_chips(health: ConsoleHealth) -> Line:
    """Draw a tinted label for each of these that applies: a slow refresh, old data and read-only mode."""
    chips = BLANK
    if health.progress:
        chips += styled(f" {_progress_text(health)} ", "chip busy") + styled(" ")
    if health.age:
        chips += styled(f" {short_duration(health.age)} old ", "chip warn") + styled(" ")
    if health.readonly:
        chips += styled(" readonly ", "chip accent") + styled(" ")
    return chips


def _verdict_chip(board: Board, health: ConsoleHealth) -> Line:
    """Draw the board's headline. It is green only if all is well, and nothing casts doubt on the board."""
    totals = tally(board)
    if totals.attention:
        return styled(f" {totals.headline} ", "chip bad")
    if health.is_out_of_date or any(summary.as_of for summary in board.jobs):
        return styled(" Out of date ", "chip warn")
    if health.config_problems:
        return styled(" Config is broken ", "chip warn")
    return styled(f" {totals.headline} ", "chip good" if totals.all_well else "chip text")


def _state_counts(board: Board, width: int) -> Line:
    """Draw how many jobs are in each state, worst first, such as `2 failed  +3 more  40 ok`.

    States that don't fit are summed as "more", which never includes ok jobs. The line is blank if even that won't fit.
    """
    counts = [(state, count) for state, count in tally(board).counts if state is not State.OK]
    ok_count = len(board.jobs) - sum(count for _, count in counts)
    left_out = 0
    while True:
        line = _counts_line(counts, left_out, ok_count)
        if width_of(line) <= width:
            return line
        if len(counts) < 2:
            return BLANK
        _, count = counts.pop()
        left_out += count


def _counts_line(counts: Sequence[tuple[State, int]], left_out: int, ok_count: int) -> Line:
    """Draw the states' counts, then `left_out` and `ok_count` unless they are 0: `2 failed  +3 more  40 ok`."""
    line: Line = tuple((f"  {count:,} {state}", STATES[state].tone) for state, count in counts)
    rest = ""
    if left_out:
        rest += f"  +{left_out:,} more"
    if ok_count:
        rest += f"  {ok_count:,} ok"
    return line + styled(rest, "muted")


def board_warnings(board: Board | None, health: ConsoleHealth) -> list[Line]:
    """Draw a warning line if the board is out of date, and another if the config is broken."""
    lines = []
    if board and health.is_out_of_date:
        read_at = short_time(board.at, board.timezone, board.at + health.age)
        cause = health.failure or "a refresh has not come back"
        lines.append(_warning(f"Old data, from {read_at}: {cause}"))
    if health.config_problems:
        count = len(health.config_problems)
        pointer = "see Doctor" if count == 1 else f"{count} problems, listed in Doctor"
        lines.append(_warning(f"The config is broken; showing the last good one ({pointer})", "bad"))
    return lines


def own_host_notice(board: Board, job: str) -> list[Line]:
    """Draw what is wrong with the host of another host's job, since all that is shown of the job is then in doubt."""
    own = tuple(host for host in board.hosts if host.name == split_name(job)[0])
    return [_warning(note) for note in host_notes(replace(board, hosts=own))]


def host_notices(board: Board) -> list[Line]:
    """Draw what concerns no one job: the first other host in trouble, the latest outage, and the first problem."""
    lines = []
    if notes := host_notes(board):
        count = f"{len(notes)} hosts need attention, listed in Hosts: " if len(notes) > 1 else ""
        lines.append(_warning(count + notes[0]))
    if board.outages:
        latest = max(board.outages, key=lambda outage: outage.end)
        line = _warning(latest.message)
        if len(board.outages) > 1:
            line += styled(f" (and {pluralize(len(board.outages) - 1, 'earlier outage')})", "muted")
        lines.append(line)
    if board.problems:
        text = board.problems[0].message
        if len(board.problems) > 1:
            text = f"{len(board.problems)} problems, listed in Doctor: {text}"
        lines.append(_warning(text))
    return lines


def _warning(text: str, ink: str = "warn") -> Line:
    return styled(" ! ", f"bold {ink}") + styled(text, ink)


def tab_bar(titles: list[str], active: int, note: Line, width: int) -> Line:
    """Draw numbered tabs, with a note on the right if there is room for it."""
    tabs = BLANK
    for index, title in enumerate(titles):
        if index == active:
            tabs += selected_label(f"{index + 1} {title}")
        else:
            tabs += styled(f" {index + 1}", "faint") + styled(f" {title} ", "muted")
    if width_of(tabs + note) >= width:
        note = BLANK
    return spread(tabs, note, width)


def tab_at(titles: list[str], column: int) -> int | None:
    """Return the index of the tab that `tab_bar` draws at a column of the screen, or None past the last tab."""
    end = 0
    for index, title in enumerate(titles):
        end += len(f"[1 {title}]")
        if column < end:
            return index
    return None
