"""A few lines of a log, made ready for a small space."""

import re
from collections.abc import Sequence

from console.logs.display import plain_line
from console.logs.search import ErrorQuery
from console.views.lines import Line, styled

DATED = re.compile(r"\d{4}-\d\d-\d\d[ T](?=\d\d:\d\d)")


def output_lines(raw: Sequence[str]) -> list[Line]:
    """Errors stand out. A date that every stamped line shares is left off, to make room for the words."""
    lines = [plain_line(line).expandtabs(4) for line in raw]
    dates = {found[0] for found in map(DATED.match, lines) if found}
    shared = dates.pop() if len(dates) == 1 else ""
    errors = ErrorQuery()
    return [styled(line.removeprefix(shared), "bad" if errors.matches(line.encode()) else "muted") for line in lines]
