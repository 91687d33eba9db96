"""Colouring a log's line: it keeps its own colours, and its time, its error word and any matches are picked out.

An ink is the name of one of the theme's styles. Here it may be followed by `+` and a style that the log asked for.
"""

import re
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from rich.color import Color
from rich.style import Style

from console.logs.display import styled_line
from console.logs.search import ErrorQuery
from console.text.stamps import TIMESTAMP
from console.tui.theme import TERMINAL, style
from console.views.lines import LONGEST_SPAN, Line

MATCH_INK = "chip warn+underline"  # the underline is for a selected row with no colours, where a chip would not show
# The sixteen colours take the theme's shades, so that a log's white shows on a light page, and its black on a dark.
_ANSI_COLOUR_INKS = ("faint", "bad", "good", "warn", "busy", "accent", "busy", "text")
_TIMESTAMP_COLUMNS = 48  # a time that ends further in is part of the message


class HighlightedLine(NamedTuple):
    """A log's line, ready to draw."""

    spans: Line
    is_error: bool


def highlight_line(raw: str, search_pattern: re.Pattern[str] | None, *, dim: bool) -> HighlightedLine:
    """Sanitize and colour a raw log line, and return it with whether it holds an error word.

    With `dim`, the whole line is faint except for the matches of `search_pattern`.
    """
    text = styled_line(raw)
    plain = text.plain
    inks = ["faint" if dim else "text"] * len(plain)  # one for each character

    def paint(start: int, end: int, ink: str) -> None:
        inks[start:end] = [ink] * len(inks[start:end])

    error_words = _find_error_words(plain)
    if not dim:
        if timestamp := TIMESTAMP.search(plain, 0, _TIMESTAMP_COLUMNS):
            paint(*timestamp.span(), "faint")
        for word in error_words:
            paint(*word.span(), "bold bad")
        for span in text.spans:
            if isinstance(span.style, Style) and span.style:
                paint(span.start, span.end, _ink_for(span.style))
    if search_pattern:
        for match in search_pattern.finditer(plain):
            paint(*match.span(), MATCH_INK)
    return HighlightedLine(_group_into_spans(plain, inks), is_error=bool(error_words))


@lru_cache(1024)
def log_style(theme: str, ink: str, ground: str) -> Style:
    """Return the Rich style for an ink such as "bad+underline": the theme's style, plus the log's own after the `+`."""
    theme_ink, _, requested = ink.partition("+")
    theme_style = style(theme, theme_ink, ground)
    if not requested:
        return theme_style
    extra = Style.parse(requested)
    if (theme, ground) == (TERMINAL, "selected"):
        extra = extra.without_color
    return theme_style + extra


def _find_error_words(plain: str) -> list[re.Match[str]]:
    if not ErrorQuery().offsets(plain.encode()):  # far quicker than the pattern, and most lines have none
        return []
    return list(ErrorQuery.pattern.finditer(plain))


def _group_into_spans(plain: str, inks: list[str]) -> Line:
    """Join neighbouring characters that have the same ink, into spans no longer than `LONGEST_SPAN`."""
    spans = []
    start = 0
    for ink, characters in groupby(inks):
        end = start + len(list(characters))
        for offset in range(start, end, LONGEST_SPAN):
            spans.append((plain[offset : min(end, offset + LONGEST_SPAN)], ink))
        start = end
    return tuple(spans)


def _main_colour(requested: Style) -> Color | None:
    """Return a style's background colour if it sets one, else its text colour, or None if it has neither."""
    if requested.bgcolor and not requested.bgcolor.is_default:
        return requested.bgcolor
    return requested.color


def _ink_for(requested: Style) -> str:
    """Convert a log's own ANSI style to an ink, the name of a theme style. For example, bold red gives "bad+bold"."""
    colour = _main_colour(requested)
    extras = [name for name in ("bold", "italic", "underline", "strike") if getattr(requested, name)]
    ink = "faint" if requested.dim else "text"
    if colour and colour.number is not None and colour.number < 16:
        ink = _ANSI_COLOUR_INKS[colour.number % 8]
        if colour is requested.bgcolor or requested.reverse:
            ink = f"chip {ink}"
    elif colour and not colour.is_default:
        extras.append(str(Style(color=requested.color, bgcolor=requested.bgcolor)))
    if not extras:
        return ink
    return f"{ink}+{' '.join(extras)}"
