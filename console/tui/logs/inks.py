"""A log's line as inked spans: its own colours, with its time, its error word and any matches picked out."""

import re
from functools import lru_cache
from itertools import groupby

from rich.style import Style

from console.logs.display import styled_line
from console.logs.search import ErrorQuery
from console.logs.timestamps import TIMESTAMP
from console.tui.theme import TERMINAL, style
from console.views.lines import LONGEST_SPAN, Line

MATCH = "chip warn+underline"  # the underline is for a selected row with no colours, where a chip would not show
# The sixteen colours take the theme's shades, so that a log's white shows on a light page, and its black on a dark.
_NEAREST = ("faint", "bad", "good", "warn", "busy", "accent", "busy", "text")


def inked(raw: str, query: re.Pattern[str] | None, dim: bool) -> tuple[Line, bool]:
    """The line, and whether it reports an error. An ink may be followed by `+` and a style that the log asked for."""
    text = styled_line(raw)
    words = text.plain
    inks = ["faint" if dim else "text"] * len(words)

    def paint(start: int, end: int, ink: str) -> None:
        inks[start:end] = [ink] * len(inks[start:end])

    errors = (
        [match.span() for match in ErrorQuery.pattern.finditer(words)] if ErrorQuery().offsets(words.encode()) else []
    )
    if not dim:
        if stamp := TIMESTAMP.search(words, 0, 48):
            paint(*stamp.span(), "faint")
        for start, end in errors:
            paint(start, end, "bold bad")
        for span in text.spans:
            if isinstance(span.style, Style) and span.style:
                paint(span.start, span.end, _ink(span.style))
    for match in query.finditer(words) if query else ():
        paint(*match.span(), MATCH)
    spans, at = [], 0
    for ink, run in groupby(inks):
        end = at + len(list(run))
        spans += [(words[start : min(end, start + LONGEST_SPAN)], ink) for start in range(at, end, LONGEST_SPAN)]
        at = end
    return tuple(spans), bool(errors)


def _ink(own: Style) -> str:
    colour = own.bgcolor if own.bgcolor and not own.bgcolor.is_default else own.color
    manner = [name for name in ("bold", "italic", "underline", "strike") if getattr(own, name)]
    ink = "faint" if own.dim else "text"
    if colour and colour.number is not None and colour.number < 16:
        ink = _NEAREST[colour.number % 8]
        ink = f"chip {ink}" if colour is own.bgcolor or own.reverse else ink
    elif colour and not colour.is_default:
        manner.append(str(Style(color=own.color, bgcolor=own.bgcolor)))
    return f"{ink}+{' '.join(manner)}" if manner else ink


@lru_cache(1024)
def look(theme: str, ink: str, ground: str) -> Style:
    ours, _, own = ink.partition("+")
    if not own:
        return style(theme, ours, ground)
    extra = Style.parse(own)
    return style(theme, ours, ground) + (extra.without_color if (theme, ground) == (TERMINAL, "selected") else extra)
