"""What always shows of a job's queue: its failed entries, and its oldest wait."""

from console.model.board import JobSummary
from console.text.words import short_duration
from console.views.lines import BLANK, Line, styled
from console.views.queue import backlog_phrases


def to_the_minute(seconds: float) -> str:
    """Format a duration with no seconds, so that the screen need not be repainted every second."""
    return "<1m" if seconds < 60 else short_duration(seconds)


def backlog_line(summary: JobSummary, now: float) -> Line:
    """Draw a job's backlog, like `2 failed, 5 waiting, oldest 3h`, or a blank line if it has none."""
    if summary.queue is None:
        return BLANK
    text = ", ".join(backlog_phrases(summary.queue, now, to_the_minute))
    return styled(text, "warn" if summary.queue.failed else "muted")
