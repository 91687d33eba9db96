"""Lines of styled text, and fitting them to a width. Whatever is fitted or wrapped here is also made safe to show.

A line is a tuple of spans. A span is some text and its ink: a name for what the text means, such as "bad" or "muted",
which each theme turns into a colour. Widths are counted in a terminal's cells.
"""

import re
from collections.abc import Iterable

from rich.cells import cell_len, chop_cells, set_cell_size

from console.text.sanitizing import sanitize

Span = tuple[str, str]  # text, then ink
Line = tuple[Span, ...]

BLANK: Line = ()
LONGEST_SPAN = 4000  # an error field can hold megabytes, and no screen can
NARROWEST_WRAP = 8


def styled(text: str, ink: str = "text") -> Line:
    """Make a line of one span. Lines are joined with `+`."""
    return ((text, ink),)


def plain_text(line: Line) -> str:
    """Return a line's text without its inks."""
    return "".join(text for text, _ in line)


def as_text(lines: Iterable[Line]) -> str:
    """Join lines into plain, sanitized text, as for the clipboard."""
    return "\n".join(plain_text(sanitize_line(line)).rstrip() for line in lines)


def width_of(line: Line) -> int:
    """Return how many cells a line takes."""
    return sum([len(text) if text.isascii() and text.isprintable() else cell_len(text) for text, _ in line])


def sanitize_line(line: Line) -> Line:
    """Make each span safe to show, cutting any that is very long and dropping any that is empty."""
    return tuple([(sanitize(text[:LONGEST_SPAN]), ink) for text, ink in line if text])


def join_parts(parts: Iterable[Line], gap: str = " · ") -> Line:
    """Join the parts that are not empty into one line, with `gap` between them."""
    spans: list[Span] = []
    for part in parts:
        if not any(text for text, _ in part):
            continue
        if spans:
            spans.append((gap, "faint"))
        spans += part
    return tuple(spans)


def fit(line: Line, width: int) -> Line:
    """Cut a line to at most `width` cells, ending it with an ellipsis if anything is left out."""
    line = sanitize_line(line)
    if width_of(line) <= width:
        return line
    if width <= 0:
        return BLANK
    spans: list[Span] = []
    room = width
    for text, ink in line:
        if cell_len(text) >= room:
            spans.append((set_cell_size(text, room - 1) + "…", ink))
            break
        spans.append((text, ink))
        room -= cell_len(text)
    return tuple(spans)


def pad(line: Line, width: int, *, right: bool = False) -> Line:
    """Cut or fill a line to exactly `width` cells. With `right`, it is aligned to the right."""
    line = sanitize_line(line)
    room = width - width_of(line)
    if room < 0:
        line = fit(line, width)
        room = width - width_of(line)
    filler = styled(" " * room)
    if right:
        return filler + line
    return line + filler


def spread(left: Line, right: Line, width: int) -> Line:
    """Put one part at each end of a line. If they don't both fit, the left one is cut."""
    right = fit(right, width)
    if not right:
        return fit(left, width)
    room = width - width_of(right)
    return pad(fit(left, room - 1), room) + right


def heading_line(title: Line, width: int, note: Line = BLANK) -> Line:
    """Return a line with the title at the left, the note at the right, and a rule (───) filling the width between."""
    head = tail = BLANK
    if note:
        tail = styled(" ") + sanitize_line(note)
    if title:
        head = fit(title, width - width_of(tail) - 2) + styled(" ")
    hairline = "─" * (width - width_of(head) - width_of(tail))
    return head + styled(hairline, "rule") + tail


def wrap(line: Line, width: int, lead: Line = BLANK) -> list[Line]:
    """Break a line between words to fit a width. `lead` starts the first row, and the others are indented to match."""
    lead = sanitize_line(lead)
    lead_width = width_of(lead)
    first, *rest = _break_into_rows(sanitize_line(line), max(width - lead_width, NARROWEST_WRAP))
    indent = styled(" " * lead_width)
    return [(*lead, *first), *[(*indent, *row) for row in rest]]


def _break_into_rows(line: Line, width: int) -> list[list[Span]]:
    """Fill rows with a line's words. A word that is wider than a row is chopped."""
    rows: list[list[Span]] = [[]]
    used = 0
    for text, ink in line:
        for word in re.findall(r" +|[^ ]+", text):
            word_width = cell_len(word)
            if used and used + word_width > width:
                if word.isspace():  # spaces at a break are dropped, and the next word starts a row
                    used = width
                    continue
                rows.append([])
                used = 0
            if word_width > width:
                *full_rows, word = chop_cells(word, width)
                word_width = cell_len(word)
                for piece in full_rows:
                    rows[-1].append((piece, ink))
                    rows.append([])
            _append_text(rows[-1], word, ink)
            used += word_width
    return rows


def _append_text(row: list[Span], text: str, ink: str) -> None:
    """Add text to a row, as part of its last span if that has the same ink."""
    if row and row[-1][1] == ink:
        row[-1] = (row[-1][0] + text, ink)
    else:
        row.append((text, ink))


def first_lines(lines: list[Line], count: int, width: int) -> list[Line]:
    """Return at most `count` lines, ending the last with an ellipsis if there were more."""
    if len(lines) <= count:
        return lines
    if count <= 0:
        return []
    last = fit(lines[count - 1] + styled("…", "muted"), width)
    return [*lines[: count - 1], last]
