"""The lines above and below the log: whose it is, and what the viewer is doing."""

import os
import re
import time
from collections.abc import Callable

from humanize import naturalsize

from console.logs.lines import LogLine
from console.logs.log import Log
from console.logs.sources import LogSource
from console.model.board import JobSummary
from console.model.records import Run
from console.model.states import OUTCOMES
from console.text.words import short_time
from console.tui.canvas import Canvas
from console.tui.logs.view import LogView
from console.views.lines import BLANK, Line, join_parts, spread, styled, width_of

METER_WIDTH = 16
_END_OF_RUN_ID = r"(-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=\.log$)"  # all but the first group of a UUID


class LogBar(Canvas):
    """One row of the screen, whose line comes from a function of its width."""

    DEFAULT_CSS = "LogBar { height: 1; }"

    def __init__(self, make_line: Callable[[int], Line], ground: str) -> None:
        super().__init__()
        self.ground = ground
        self._make_line = make_line

    def draw(self, width: int, height: int) -> list[Line]:
        """Return the line, with a margin of one column on each side."""
        return [styled(" ") + self._make_line(width - 2)]


def title_line(summary: JobSummary, run: Run | None, source: LogSource | None, size: int | None, width: int) -> Line:
    """Build the top line: the job and the run on the left, the log's name and size on the right."""
    left = styled(summary.job.name, "strong")
    if run:
        chip = (f" {outcome_label(run)} ", f"chip {OUTCOMES[run.outcome].tone}")
        when = short_time(run.time, summary.job.timezone, time.time())
        left += (("  ", "text"), chip, (f" run of {when}", "muted"))
    if source is None:
        return left
    size_label = BLANK
    if source.path and size is not None:
        size_label = styled(naturalsize(size), "faint")
    name_width = max(width // 3, width - width_of(left) - width_of(size_label) - 6)
    name = styled(shorten_path(source.name, name_width), "muted")
    return spread(left, join_parts([name, size_label]), width)


def outcome_label(run: Run) -> str:
    """Return a run's outcome as a mark and a word, such as `✗ failed`."""
    return f"{OUTCOMES[run.outcome].mark} {run.outcome.replace('_', ' ')}"


def shorten_path(path: str, width: int) -> str:
    """Shorten a path to fit a width, putting `…` in place of what is cut.

    A UUID before `.log` is always cut to its first group. Then folders go from the left, and last the start of the
    name.
    """
    path = re.sub(_END_OF_RUN_ID, "…", path)
    parts = path.split(os.sep)
    with_fewer_folders = (os.sep.join(["…", *parts[first:]]) for first in range(1, len(parts)))
    for candidate in (path, *with_fewer_folders, parts[-1]):
        if len(candidate) <= width:
            return candidate
    return "…" + path[1 - width :]


def progress_line(label: str, fraction: float, width: int) -> Line:
    """Build the bottom line for a running task: its label, and a meter if `fraction`, the part done, is above 0."""
    progress = styled(f"{label}…")
    if fraction:
        filled = round(fraction * METER_WIDTH)
        meter = (("■" * filled, "accent"), ("·" * (METER_WIDTH - filled), "faint"))
        progress = ((f"{label} ", "text"), *meter, (f" {fraction:.0%}", "text"))
    return spread(progress, styled("esc cancels", "faint"), width)


def status_line(view: LogView, message: Line, width: int) -> Line:
    """Build the usual bottom line: a message or a hint on the left, and where the cursor is on the right."""
    if view.window is None:
        return message
    if view.reader and view.reader.is_stalled:
        return styled("The log is not answering; its disk may be slow or gone. Still trying.", "warn")
    log = view.window.log
    return spread(message or _hint(view, log), _describe_position(view, log), width)


def _hint(view: LogView, log: Log) -> Line:
    """Return the first that applies: how to copy a selection, the search text, the log's problem, or what `│` marks.

    The line is blank if none applies.
    """
    if view.selection_anchor is not None:
        return styled("Selecting: move, then c copies", "accent")
    if view.search_query:
        return styled(f"/{view.search_query.text}", "muted")
    if log.problem and view.cursor_line:  # with no lines, the view itself shows the problem
        return styled(log.problem, "warn")
    if view.run_range:
        return (("│", "accent"), (" marks this run's lines", "faint"))
    return BLANK


def _describe_position(view: LogView, log: Log) -> Line:
    """Say that the view is following, or else how far through the log the cursor is."""
    if view.is_following:
        return styled("▶ following", "busy")
    paused = styled("paused" if log.live else "", "muted")
    return join_parts([paused, styled(_how_far(log, view.cursor_line), "muted")])


def _how_far(log: Log, line: LogLine | None) -> str:
    """Return how far through a log a line is, such as "42%" or "end", or "" if there is no line."""
    if line is None:
        return ""
    if line.end == log.end:
        return "end"
    return f"{log.fraction(line.start):.0%}"
