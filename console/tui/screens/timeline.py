"""Jobs against time, each in a lane of cells. Where several things share a cell, the worst is drawn."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from heapq import merge
from itertools import groupby
from math import ceil

from msgspec import Struct

from console.model.board import Board, JobSummary
from console.model.records import SUCCESSES, Outcome
from console.model.states import OUTCOMES, STATES, State
from console.text.words import local_datetime, short_time
from console.tui.screens import table
from console.tui.screens.history import HistoryItem, history_items, slots_run_later
from console.tui.screens.parts import is_calm, job_name_width, open_findings, run_duration, section
from console.tui.screens.recap import recap_columns, recap_rows
from console.views.lines import BLANK, Line, Span, heading_line, join_parts, pad, styled

HOUR = 3600
DAY = 86400
ZOOMS = (HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 3 * DAY, 7 * DAY, 14 * DAY, 30 * DAY)
TICK_INTERVALS = (300, 600, 900, 1800, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 7 * DAY)
CELLS_PER_TICK = 9  # at least, so that their labels don't touch
MOST_TRACKS = 200
BAR = "━"
UNREAD = ("░", "rule")


class TimelineWindow(Struct, frozen=True):
    """The stretch of time that the timeline shows, divided into cells that are each one character wide."""

    start: float
    step: float  # seconds to a cell
    cells: int

    @classmethod
    def ending(cls, end: float, span: float, cells: int) -> "TimelineWindow":
        """Return a window of `span` seconds, divided into `cells`, whose last cell reaches the time `end`.

        The cells' edges are multiples of their length, so runs don't hop between cells as `end` moves on.
        """
        cells = max(cells, 1)
        step = span / cells
        start = (ceil(end / step) - cells) * step
        return cls(start, step, cells)

    @property
    def end(self) -> float:
        """The time at which the last cell ends."""
        return self.start + self.step * self.cells

    def cell(self, time: float) -> int:
        """Return the number of the cell in which a time falls, which may be outside the window."""
        return int((time - self.start) // self.step)

    def between(self, start: float, end: float) -> range:
        """Return the window's cells from one time to another, both included."""
        return range(max(0, self.cell(start)), min(self.cells, self.cell(end) + 1))


def severity_rank(item: HistoryItem) -> int:
    """Rank an item: 0 for trouble, 1 for a warning or lateness, 3 for a success on time, and 2 for anything else."""
    if item.outcome in SUCCESSES and not item.late:
        return 3
    tone = OUTCOMES[item.outcome].tone
    if tone == "bad":
        return 0
    if tone == "warn" or item.late:
        return 1
    return 2


class _Tier(Struct, frozen=True):
    """A job's items of one severity, oldest first, with their times in a list that can be bisected."""

    items: list[HistoryItem]
    times: list[float]


class Track:
    """One job's history, arranged so that drawing it costs the same however long it is."""

    def __init__(self, summary: JobSummary) -> None:
        self.summary = summary
        by_rank: list[list[HistoryItem]] = [[], [], [], []]
        for item in merge(history_items(summary), slots_run_later(summary), key=lambda item: item.time):
            by_rank[severity_rank(item)].append(item)
        # The worst are last, so that they take the place of the others in a cell.
        self._tiers = [_Tier(items, [item.time for item in items]) for items in reversed(by_rank) if items]
        self._window: TimelineWindow | None = None
        self._cells: dict[int, HistoryItem] = {}

    def cells(self, window: TimelineWindow, now: float) -> dict[int, HistoryItem]:
        """Return the run or slot to draw in each cell, by the cell's number. Empty cells are left out.

        That is the worst item that began in the cell, unless a worse run was still going there or none began.
        """
        if window != self._window:
            self._cells = self._place_items(window, now)
            self._window = window
        return self._cells

    def _place_items(self, window: TimelineWindow, now: float) -> dict[int, HistoryItem]:
        """Work out which run or slot to draw in each cell of a window. `cells` caches the result."""
        beginning: dict[int, HistoryItem] = {}
        continuing: dict[int, HistoryItem] = {}
        for tier in self._tiers:
            for cell, item in _last_in_each_cell(tier, window):
                if cell >= 0:
                    beginning[cell] = item
                last_cell = min(_last_cell_of(item, window, now), window.cells - 1)
                continuing.update(dict.fromkeys(range(max(cell + 1, 0), last_cell + 1), item))
        placed = continuing | beginning
        for cell, item in continuing.items():
            if severity_rank(item) < severity_rank(placed[cell]):
                placed[cell] = item
        return placed


def _last_in_each_cell(tier: _Tier, window: TimelineWindow) -> list[tuple[int, HistoryItem]]:
    """Return the last item that begins in each cell, with that cell, skipping the others by bisection.

    The last item before the window comes first, with a negative cell, since it may reach into the window.
    """
    found = []
    index = max(0, bisect_left(tier.times, window.start) - 1)
    while index < len(tier.times):
        cell = window.cell(tier.times[index])
        if cell >= window.cells:
            break
        if cell >= 0:
            cell_end = window.start + (cell + 1) * window.step
            index = max(index, bisect_left(tier.times, cell_end) - 1)
        found.append((cell, tier.items[index]))
        index += 1
    return found


def _last_cell_of(item: HistoryItem, window: TimelineWindow, now: float) -> int:
    """Return the number of the cell in which an item's bar ends. A running item's bar ends at `now`.

    The bar's length is the run's duration rounded to whole cells, so under half a cell gives the cell before its start.
    """
    if item.time != item.happened_at:  # the bar is drawn where it ran
        return window.cell(item.time)
    if item.outcome is Outcome.RUNNING:
        return window.cell(now)
    seconds = 0.0
    if item.run and not item.run.has_one_time:
        seconds = run_duration(item.run) or 0.0
    return window.cell(item.time) + round(seconds / window.step) - 1


class TrackCache:
    """Keeps the `Track` of each job that was drawn lately, for as long as the job's summary is the same object."""

    def __init__(self, with_history: Callable[[JobSummary], JobSummary] = lambda summary: summary) -> None:
        self._with_history = with_history  # another host's job is on the board without its history
        self._tracks: dict[str, Track] = {}  # least recently used first

    def of(self, summary: JobSummary) -> Track:
        """Return a job's track, building it only if the job has changed."""
        summary = self._with_history(summary)
        track = self._tracks.pop(summary.job.name, None)
        if track is None or track.summary is not summary:
            track = Track(summary)
        self._tracks[summary.job.name] = track
        if len(self._tracks) > MOST_TRACKS:
            del self._tracks[next(iter(self._tracks))]
        return track


@lru_cache(maxsize=4)
def _tick_labels(window: TimelineWindow, zone: str) -> dict[int, str]:
    """Return the label of each cell that has a tick. Ticks fall on round times of the zone's wall clock."""
    wide_enough = (interval for interval in TICK_INTERVALS if interval >= CELLS_PER_TICK * window.step)
    interval = next(wide_enough, TICK_INTERVALS[-1])
    moment = local_datetime(window.start, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    labels = {}
    while (cell := window.cell(moment.timestamp())) < window.cells:
        if cell >= 0:
            labels[cell] = _tick_label(moment, interval)
        moment += timedelta(seconds=interval)
    return labels


def _tick_label(moment: datetime, interval: int) -> str:
    """Label a tick with its time or, at midnight, its day."""
    if moment.hour or moment.minute:
        return f"{moment:%H:%M}"
    if interval <= DAY:
        return f"{moment:%a} {moment.day}"
    return f"{moment:%b} {moment.day}"


def time_axis(window: TimelineWindow, zone: str) -> Line:
    """Draw the ticks' labels, leaving out any that would touch the one before or run past the end."""
    line = BLANK
    used = 0
    first_free = 0
    for cell, label in _tick_labels(window, zone).items():
        if cell < first_free or cell + len(label) > window.cells:
            continue
        is_time_of_day = ":" in label
        line += styled(" " * (cell - used) + label, "faint" if is_time_of_day else "muted")
        used = cell + len(label)
        first_free = used + 1
    return line


def lane(track: Track, window: TimelineWindow, board: Board, cursor: int | None = None) -> Line:
    """Draw one job's row of the timeline: its heartbeats, open findings, runs and slots over the background.

    `cursor` is the number of a cell to highlight.
    """
    cells = _background(window, board)
    for beat in track.summary.beats:
        cell = window.cell(beat.at)
        if beat.ok and 0 <= cell < window.cells:
            cells[cell] = ("·", "muted")
    _draw_open_findings(cells, track.summary, window, board.at)
    _draw_history(cells, track, window, board.at)
    if cursor is not None:
        mark, _ = cells[cursor]
        cells[cursor] = (mark, "cursor")
    return _join_cells(cells)


def _background(window: TimelineWindow, board: Board) -> list[Span]:
    """Return the cells of an empty timeline row: a dotted line at each tick, and shading before the board's start."""
    cells = [(" ", "rule")] * window.cells
    for cell in _tick_labels(window, board.timezone):
        cells[cell] = ("┊", "rule")
    unread = max(0, min(window.cells, window.cell(board.since)))
    cells[:unread] = [UNREAD] * unread
    return cells


def _draw_open_findings(cells: list[Span], summary: JobSummary, window: TimelineWindow, now: float) -> None:
    """Write into `cells` dashes for the time that a job has been silent, and `←` for trouble from before the window."""
    for finding in open_findings(summary):
        if finding.kind is State.SILENT:
            for cell in window.between(finding.at, now):
                cells[cell] = ("╌", "bad")
        elif finding.at < window.start:  # so that a lane with trouble further back never looks clear
            cells[0] = ("←", STATES[finding.kind].tone)


def _draw_history(cells: list[Span], track: Track, window: TimelineWindow, now: float) -> None:
    """Draw each run or empty slot as its mark, followed by a bar for as long as it lasted."""
    hung_since = {finding.at for finding in track.summary.findings if finding.kind is State.HUNG}
    for cell, item in track.cells(window, now).items():
        mark, ink = _state_mark(State.HUNG) if item.time in hung_since else _item_mark(item)
        if window.cell(item.time) != cell:
            mark = BAR
        cells[cell] = (mark, ink)


def _state_mark(state: State) -> Span:
    return STATES[state].mark, STATES[state].tone


def _item_mark(item: HistoryItem) -> Span:
    """Return the character and style for a run or slot: the late mark, a bar for success, or its outcome's mark."""
    if item.late and is_calm(item.outcome):
        return _state_mark(State.LATE)
    if item.outcome in SUCCESSES:
        return BAR, "good"
    return OUTCOMES[item.outcome].mark, OUTCOMES[item.outcome].tone


def _join_cells(cells: Sequence[Span]) -> Line:
    """Make a line of cells, with one span for each stretch that has the same ink."""
    stretches = groupby(cells, key=lambda cell: cell[1])
    return tuple(("".join(text for text, _ in stretch), ink) for ink, stretch in stretches)


def _outage_lane(board: Board, window: TimelineWindow) -> Line:
    """Draw a timeline row with a block wherever the host had an outage, or a blank line if none is in the window."""
    covered = {cell for outage in board.outages for cell in window.between(outage.start, outage.end)}
    if not covered:
        return BLANK
    return styled("".join("▄" if cell in covered else " " for cell in range(window.cells)), "warn")


def legend() -> Line:
    """Draw the commonest marks, each with its word."""
    parts: list[Line] = [((BAR, "good"), (" ok", "faint"))]
    for state in (State.FAILED, State.MISSED, State.LATE, State.SKIPPED):
        parts.append((_state_mark(state), (f" {state}", "faint")))
    return join_parts(parts, "  ")


def lanes_width(board: Board, width: int) -> int:
    """Return how many of `width` columns are left for a job's timeline, after its state's mark and its name."""
    name_width = min(max(job_name_width(board), 6), width // 4)
    return width - name_width - 4


def labelled_lane(summary: JobSummary, drawn_lane: Line, label_width: int, *, selected: bool = False) -> Line:
    """Put a job's mark and name before its lane."""
    if selected:
        name_ink = "key"
    elif summary.attention:
        name_ink = "text"
    else:
        name_ink = "muted"
    mark, ink = _state_mark(summary.state)
    label = styled(f"{mark} ", ink) + styled(summary.job.name, name_ink)
    return pad(label, label_width - 2) + styled("  ") + drawn_lane


def lane_heading(board: Board, window: TimelineWindow, width: int, corner: str = "") -> list[Line]:
    """Draw what goes above the lanes: the time axis, with `corner` to its left, and then any outages."""
    label_width = width - window.cells
    lines = [pad(styled(corner, "accent"), label_width) + time_axis(window, board.timezone)]
    outages = _outage_lane(board, window)
    if outages:
        lines.append(pad(styled("! outage", "warn"), label_width) + outages)
    return lines


def mini_timeline(
    board: Board, jobs: Sequence[JobSummary], cursor: int, tracks: TrackCache, width: int, height: int
) -> list[Line]:
    """Draw the small timeline that sits under the jobs on a wide screen.

    It has as many lanes as fit, the selected job's among them, and then, if there is room, the closed findings.
    """
    inner_width = width - 2
    window = TimelineWindow.ending(board.at, _mini_span(board), lanes_width(board, inner_width))
    lanes = lane_heading(board, window, inner_width)
    page_size = max(1, height - 1 - len(lanes))
    page_start = cursor // page_size * page_size
    first_row = max(0, min(page_start, len(jobs) - page_size))
    for row, summary in enumerate(jobs[first_row : first_row + page_size], first_row):
        drawn_lane = lane(tracks.of(summary), window, board)
        lanes.append(labelled_lane(summary, drawn_lane, inner_width - window.cells, selected=row == cursor))
    lines = [heading_line(styled("Timeline", "bold muted"), width, legend())]
    lines += [styled(" ") + line for line in lanes]
    room = height - len(lines) - 2  # a blank line and a heading
    if room > 0:
        lines += _closed_findings_section(board, room, width)
    return lines


def _mini_span(board: Board) -> float:
    """Return how many seconds the board covers: at least a minute, and whole hours once it is over one."""
    span = max(board.at - board.since, 60)
    if span < HOUR:
        return span
    return span // HOUR * HOUR


def _closed_findings_section(board: Board, most_rows: int, width: int) -> list[Line]:
    """Draw up to `most_rows` of the findings that are no longer open, under a heading. With none, return no lines."""
    closed = [row for row in recap_rows(board) if not row.finding.open]
    shown = closed[:most_rows]
    columns = table.fit_columns(table.shrink_to_cells(recap_columns(board), shown, board), width - 2)
    lines = [styled(" ") + table.item_row(columns, row, board) for row in shown]
    note = f"{len(closed) - len(shown)} more in Recap" if len(closed) > len(shown) else ""
    return section(f"Also since {short_time(board.since, board.timezone, board.at)}", lines, width, note)
