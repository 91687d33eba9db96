"""Jobs against time. Where several things share a cell, the worst is drawn."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache
from itertools import groupby
from math import ceil
from typing import NamedTuple

from console.model.board import Board, JobSummary
from console.model.records import SUCCESSES, Outcome
from console.model.states import OUTCOMES, STATES, State
from console.text.words import local_datetime, short_time
from console.tui.screens import table
from console.tui.screens.history import HistoryItem, history_items
from console.tui.screens.parts import finding_status, job_name_width, open_findings, run_duration, section
from console.tui.screens.recap import recap_columns, recap_rows
from console.views.lines import BLANK, Line, Span, heading_line, join_parts, pad, styled

HOUR, DAY = 3600, 86400
ZOOMS = (HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 3 * DAY, 7 * DAY, 14 * DAY, 30 * DAY)
TICKS = (300, 600, 900, 1800, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 7 * DAY)
BAR = "━"
UNREAD = ("░", "rule")


class TimelineWindow(NamedTuple):
    start: float
    step: float  # seconds to a cell
    cells: int

    @classmethod
    def ending(cls, end: float, span: float, cells: int) -> "TimelineWindow":
        """Cells fall on fixed edges, so that marks don't shuffle as time passes."""
        cells = max(cells, 1)
        step = span / cells
        return cls((ceil(end / step) - cells) * step, step, cells)

    @property
    def end(self) -> float:
        return self.start + self.step * self.cells

    def cell(self, time: float) -> int:
        return int((time - self.start) // self.step)

    def between(self, start: float, end: float) -> range:
        return range(max(0, self.cell(start)), min(self.cells, self.cell(end) + 1))


def severity_rank(moment: HistoryItem) -> int:
    if moment.outcome in SUCCESSES and not moment.late:
        return 3
    return {"bad": 0, "warn": 1}.get(OUTCOMES[moment.outcome].tone, 1 if moment.late else 2)


def _mark(moment: HistoryItem) -> Span:
    if moment.late and OUTCOMES[moment.outcome].tone == "calm":
        return STATES[State.LATE].mark, "warn"
    return (
        (BAR, "good") if moment.outcome in SUCCESSES else (OUTCOMES[moment.outcome].mark, OUTCOMES[moment.outcome].tone)
    )


def _last_cell(moment: HistoryItem, window: TimelineWindow, now: float) -> int:
    """A bar is as long as its run, so a short one is not stretched by happening to cross an edge."""
    if moment.outcome is Outcome.RUNNING:
        return window.cell(now)
    seconds = run_duration(moment.run) if moment.run and not moment.run.lone else None
    return window.cell(moment.time) + round((seconds or 0) / window.step) - 1


class Track:
    """One job's history, arranged so that drawing it costs the same however long it is."""

    def __init__(self, report: JobSummary) -> None:
        self.report = report
        tiers: list[list[HistoryItem]] = [[], [], [], []]
        for moment in history_items(report):
            tiers[severity_rank(moment)].append(moment)
        self._tiers = [(tier, [moment.time for moment in tier]) for tier in tiers if tier]
        self._last: tuple[TimelineWindow, dict[int, HistoryItem]] | None = None

    def cells(self, window: TimelineWindow, now: float) -> dict[int, HistoryItem]:
        """What each cell stands for: something that began in it, else a run that was still going."""
        if self._last and self._last[0] == window:
            return self._last[1]
        begun: dict[int, HistoryItem] = {}
        going: dict[int, HistoryItem] = {}
        for tier, times in reversed(self._tiers):
            index = max(0, bisect_left(times, window.start) - 1)
            while index < len(times) and (cell := window.cell(times[index])) < window.cells:
                if cell >= 0:
                    index = max(index, bisect_left(times, window.start + (cell + 1) * window.step) - 1)
                    begun[cell] = tier[index]
                last = min(_last_cell(tier[index], window, now), window.cells - 1)
                going.update(dict.fromkeys(range(max(cell + 1, 0), last + 1), tier[index]))
                index += 1
        covered = {
            cell: each for cell, each in going.items() if severity_rank(each) < severity_rank(begun.get(cell, each))
        }
        self._last = window, going | begun | covered
        return self._last[1]


class TrackCache:
    """The tracks that were drawn lately. An unchanged job keeps the very same report, and so its track."""

    def __init__(self) -> None:
        self._tracks: dict[str, Track] = {}

    def of(self, report: JobSummary) -> Track:
        track = self._tracks.pop(report.job.name, None)
        self._tracks[report.job.name] = track if track and track.report is report else Track(report)
        if len(self._tracks) > 200:
            del self._tracks[next(iter(self._tracks))]
        return self._tracks[report.job.name]


@lru_cache(maxsize=4)
def _ticks(window: TimelineWindow, zone: str) -> dict[int, str]:
    every = next((tick for tick in TICKS if tick >= 9 * window.step), TICKS[-1])
    at = local_datetime(window.start, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    ticks = {}
    while (cell := window.cell(at.timestamp())) < window.cells:
        if cell >= 0:
            day = f"{at:%a} {at.day}" if every <= DAY else f"{at:%b} {at.day}"
            ticks[cell] = f"{at:%H:%M}" if at.hour or at.minute else day
        at += timedelta(seconds=every)
    return ticks


def time_axis(window: TimelineWindow, zone: str) -> Line:
    line, used = BLANK, 0
    for cell, label in _ticks(window, zone).items():
        if used + bool(line) <= cell <= window.cells - len(label):
            line += styled(" " * (cell - used) + label, "faint" if ":" in label else "muted")
            used = cell + len(label)
    return line


def _merged(spans: Sequence[Span]) -> Line:
    return tuple(("".join(text for text, _ in run), ink) for ink, run in groupby(spans, key=lambda span: span[1]))


def lane(track: Track, window: TimelineWindow, board: Board, cursor: int | None = None) -> Line:
    spans = [(" ", "rule")] * window.cells
    for cell in _ticks(window, board.timezone):
        spans[cell] = ("┊", "rule")
    unread = max(0, min(window.cells, window.cell(board.since)))
    spans[:unread] = [UNREAD] * unread
    for beat in track.report.beats:
        if beat.ok and 0 <= window.cell(beat.at) < window.cells:
            spans[window.cell(beat.at)] = ("·", "muted")
    hung = {finding.at for finding in track.report.findings if finding.kind is State.HUNG}
    for finding in open_findings(track.report):
        if finding.kind is State.SILENT:
            for cell in window.between(finding.at, board.at):
                spans[cell] = ("╌", "bad")
        elif finding.at < window.start:  # so that a lane with trouble further back never looks clear
            spans[0] = ("←", STATES[finding.kind].tone)
    for cell, moment in track.cells(window, board.at).items():
        mark, ink = (STATES[State.HUNG].mark, "bad") if moment.time in hung else _mark(moment)
        spans[cell] = (mark if window.cell(moment.time) == cell else BAR, ink)
    if cursor is not None:
        spans[cursor] = (spans[cursor][0], "cursor")
    return _merged(spans)


def outage_lane(board: Board, window: TimelineWindow) -> Line:
    spans = [(" ", "warn")] * window.cells
    for outage in board.outages:
        for cell in window.between(outage.start, outage.end):
            spans[cell] = ("▄", "warn")
    return _merged(spans) if any(text != " " for text, _ in spans) else BLANK


def legend() -> Line:
    marks = [(BAR, "good", "ok")]
    marks += [
        (STATES[state].mark, STATES[state].tone, state)
        for state in (State.FAILED, State.MISSED, State.LATE, State.SKIPPED)
    ]
    return join_parts((((mark, ink), (f" {word}", "faint")) for mark, ink, word in marks), "  ")


def lanes_width(board: Board, width: int) -> int:
    return width - min(max(job_name_width(board), 6), width // 4) - 4


def labelled_lane(report: JobSummary, drawn: Line, width: int, *, selected: bool = False) -> Line:
    ink = "key" if selected else "text" if report.attention else "muted"
    return (
        pad(((f"{STATES[report.state].mark} ", STATES[report.state].tone), (report.job.name, ink)), width - 2)
        + styled("  ")
        + drawn
    )


def lane_heading(board: Board, window: TimelineWindow, width: int, corner: str = "") -> list[Line]:
    margin = width - window.cells
    lines = [pad(styled(corner, "accent"), margin) + time_axis(window, board.timezone)]
    if outages := outage_lane(board, window):
        lines.append(pad(styled("! outage", "warn"), margin) + outages)
    return lines


def mini_timeline(
    board: Board, jobs: Sequence[JobSummary], cursor: int, tracks: TrackCache, width: int, height: int
) -> list[Line]:
    """As many lanes as fit, the selected job's among them; then, if there is room, what is over and done with."""
    span = max(board.at - board.since, 60)
    window = TimelineWindow.ending(board.at, span // 3600 * 3600 or span, lanes_width(board, width - 2))
    lanes = lane_heading(board, window, width - 2)
    room = max(1, height - 1 - len(lanes))
    top = max(0, min(cursor // room * room, len(jobs) - room))
    for row, report in enumerate(jobs[top : top + room], top):
        drawn = lane(tracks.of(report), window, board)
        lanes.append(labelled_lane(report, drawn, width - 2 - window.cells, selected=row == cursor))
    title = styled("Timeline", "bold muted")
    lines = [heading_line(title, width, legend()), *(styled(" ") + line for line in lanes)]
    if (room := height - len(lines) - 2) > 0:
        over = [event for event in recap_rows(board) if finding_status(event.finding) != "open"]
        columns = table.fit_columns(table.shrink_to_cells(recap_columns(board), over[:room], board), width - 2)
        rows = [styled(" ") + table.item_row(columns, event, board) for event in over[:room]]
        more = f"{len(over) - room} more in Recap" if len(over) > room else ""
        lines += section(f"Also since {short_time(board.since, board.timezone, board.at)}", rows, width, more)
    return lines
