"""The timeline's frame, and the small version of it that sits under the jobs on a wide screen."""

from collections.abc import Sequence

from console.model.states import STATES
from console.model.verdict import Board, JobReport
from console.text.words import short_time
from console.tui.screens import table
from console.tui.screens.parts import name_width, section, standing
from console.tui.screens.recap import events, recap_columns
from console.tui.screens.timeline import TimelineWindow, Tracks, axis, lane, legend, outage_lane
from console.views.lines import Line, pad, rule, say


def lanes_width(board: Board, width: int) -> int:
    return width - min(max(name_width(board), 6), width // 4) - 4


def labelled(report: JobReport, drawn: Line, width: int, *, selected: bool = False) -> Line:
    ink = "key" if selected else "text" if report.attention else "muted"
    return (
        pad(((f"{STATES[report.state].mark} ", STATES[report.state].tone), (report.job.name, ink)), width - 2)
        + say("  ")
        + drawn
    )


def lane_heading(board: Board, window: TimelineWindow, width: int, corner: str = "") -> list[Line]:
    margin = width - window.cells
    lines = [pad(say(corner, "accent"), margin) + axis(window, board.timezone)]
    if outages := outage_lane(board, window):
        lines.append(pad(say("! outage", "warn"), margin) + outages)
    return lines


def night(board: Board, jobs: Sequence[JobReport], cursor: int, tracks: Tracks, width: int, height: int) -> list[Line]:
    """As many lanes as fit, the selected job's among them; then, if there is room, what is over and done with."""
    span = max(board.at - board.since, 60)
    window = TimelineWindow.ending(board.at, span // 3600 * 3600 or span, lanes_width(board, width - 2))
    lanes = lane_heading(board, window, width - 2)
    room = max(1, height - 1 - len(lanes))
    top = max(0, min(cursor // room * room, len(jobs) - room))
    for row, report in enumerate(jobs[top : top + room], top):
        drawn = lane(tracks.of(report), window, board)
        lanes.append(labelled(report, drawn, width - 2 - window.cells, selected=row == cursor))
    title = say("Timeline", "bold muted")
    lines = [rule(title, width, legend()), *(say(" ") + line for line in lanes)]
    if (room := height - len(lines) - 2) > 0:
        over = [event for event in events(board) if standing(event.finding) != "open"]
        columns = table.arrange(table.snug(recap_columns(board), over[:room], board), width - 2)
        rows = [say(" ") + table.row(columns, event, board) for event in over[:room]]
        more = f"{len(over) - room} more in Recap" if len(over) > room else ""
        lines += section(f"Also since {short_time(board.since, board.timezone, board.at)}", rows, width, more)
    return lines
