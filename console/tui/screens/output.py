"""A few lines of a log, made ready for a small space."""

import re
from collections.abc import Sequence

from console.logs.display import plain_line
from console.logs.search import ErrorQuery
from console.views.lines import Line, styled

LEADING_DATE = re.compile(r"\d{4}-\d\d-\d\d[ T](?=\d\d:\d\d)")


def output_lines(raw_lines: Sequence[str]) -> list[Line]:
    """Style a log's lines so that errors stand out. A date that they all share is left off, to make room."""
    lines = [plain_line(line).expandtabs(4) for line in raw_lines]
    date = _shared_date(lines)
    errors = ErrorQuery()
    styled_lines = []
    for line in lines:
        ink = "bad" if errors.matches(line.encode()) else "muted"
        styled_lines.append(styled(line.removeprefix(date), ink))
    return styled_lines


def _shared_date(lines: Sequence[str]) -> str:
    """Return the date, with the space or `T` after it, that starts every dated line, or "" if there is not just one."""
    dates = {match[0] for match in map(LEADING_DATE.match, lines) if match}
    if len(dates) != 1:
        return ""
    return dates.pop()
