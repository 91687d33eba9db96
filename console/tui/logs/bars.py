"""The lines above and below the log: whose it is, and what the viewer is doing."""

import os
import re
import time
from collections.abc import Callable

from humanize import naturalsize

from console.logs.sources import LogSource
from console.model.board import JobSummary
from console.model.records import Run
from console.model.states import OUTCOMES
from console.text.words import short_time
from console.tui.canvas import Canvas
from console.tui.logs.view import LogView
from console.views.lines import BLANK, Line, join_parts, spread, styled, width_of

METER = 16


class Bar(Canvas):
    DEFAULT_CSS = "Bar { height: 1; }"

    def __init__(self, source: Callable[[int], Line], ground: str) -> None:
        super().__init__()
        self.source, self.ground = source, ground

    def draw(self, width: int, height: int) -> list[Line]:
        return [styled(" ") + self.source(width - 2)]


def heading(report: JobSummary, run: Run | None, output: LogSource | None, size: int | None, width: int) -> Line:
    left = styled(report.job.name, "strong")
    if run:
        chip = f" {OUTCOMES[run.outcome].mark} {run.outcome.replace('_', ' ')} "
        when = short_time(run.time, report.job.timezone, time.time())
        left += (("  ", "text"), (chip, f"chip {OUTCOMES[run.outcome].tone}"), (f" run of {when}", "muted"))
    if output is None:
        return left
    amount = BLANK if size is None or not output.path else styled(naturalsize(size), "faint")
    room = max(width // 3, width - width_of(left) - width_of(amount) - 6)
    return spread(left, join_parts([styled(shortened(output.name, room), "muted"), amount]), width)


def shortened(path: str, room: int) -> str:
    """A path that gives up its folders from the left, since its end says the most. So does a run id's start."""
    path = re.sub(r"(-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=\.log$)", "…", path)
    parts = path.split(os.sep)
    tails = (path, *(os.sep.join(["…", *parts[first:]]) for first in range(1, len(parts))), parts[-1])
    return next((tail for tail in tails if len(tail) <= room), "…" + path[1 - room :])


def meter(label: str, fraction: float, width: int) -> Line:
    done = round(fraction * METER)
    bar = ((f"{label} ", "text"), ("■" * done, "accent"), ("·" * (METER - done), "faint"), (f" {fraction:.0%}", "text"))
    return spread(bar if fraction else styled(f"{label}…"), styled("esc cancels", "faint"), width)


def standing(view: LogView, remark: Line, width: int) -> Line:
    """What there is to say, and where the cursor is."""
    if view.window is None:
        return remark
    if view.reader and view.reader.stalled:
        return styled("The log is not answering; its disk may be slow or gone. Still trying.", "warn")
    log, line = view.window.log, view.current
    where = "" if not line else "end" if line.end == log.end else f"{log.fraction(line.start):.0%}"
    paused = join_parts([styled("paused" if log.live else "", "muted"), styled(where, "muted")])
    notes = (
        remark,
        styled("Selecting: move, then c copies", "accent") if view.selecting_from is not None else BLANK,
        styled(f"/{view.sought.text}", "muted") if view.sought else BLANK,
        styled(log.problem, "warn") if log.problem and line else BLANK,
        (("│", "accent"), (" marks this run's lines", "faint")) if view.stretch else BLANK,
    )
    return spread(next(filter(None, notes), BLANK), styled("▶ following", "busy") if view.following else paused, width)
