"""Lines of inked text, and fitting them to a width. Whatever is fitted or wrapped here is also made safe to show."""

import re
from collections.abc import Iterable

from rich.cells import cell_len, chop_cells, set_cell_size

from console.text.sanitizing import sanitize

Span = tuple[str, str]  # text, then the name of its ink: what it means, which each theme turns into a colour
Line = tuple[Span, ...]

BLANK: Line = ()
LONGEST_SPAN = 4000  # an error field can hold megabytes, and no screen can


def styled(text: str, ink: str = "text") -> Line:
    return ((text, ink),)


def plain_text(line: Line) -> str:
    return "".join(text for text, _ in line)


def width_of(line: Line) -> int:
    return sum([len(text) if text.isascii() and text.isprintable() else cell_len(text) for text, _ in line])


def join_parts(parts: Iterable[Line], gap: str = " · ") -> Line:
    """The parts that are not empty, with a gap between each two."""
    spans: list[Span] = []
    for part in parts:
        if any(text for text, _ in part):
            spans += [(gap, "faint"), *part] if spans else part
    return tuple(spans)


def sanitize_line(line: Line) -> Line:
    return tuple([(sanitize(text[:LONGEST_SPAN]), ink) for text, ink in line if text])


def fit(line: Line, width: int) -> Line:
    """At most `width` cells, ending in an ellipsis if anything was left out."""
    line = sanitize_line(line)
    if width_of(line) <= width:
        return line
    spans: list[Span] = []
    for text, ink in line:
        if cell_len(text) >= width:
            return (*spans, (set_cell_size(text, width - 1) + "…", ink)) if width > 0 else BLANK
        spans.append((text, ink))
        width -= cell_len(text)
    return tuple(spans)


def pad(line: Line, width: int, *, right: bool = False) -> Line:
    """Exactly `width` cells."""
    line = sanitize_line(line)
    if (room := width - width_of(line)) < 0:
        line = fit(line, width)
        room = width - width_of(line)
    filler = styled(" " * room)
    return filler + line if right else line + filler


def spread(left: Line, right: Line, width: int) -> Line:
    """One part at each end. The left gives way."""
    right = fit(right, width)
    return pad(fit(left, width - width_of(right) - 1), width - width_of(right)) + right if right else fit(left, width)


def heading_line(title: Line, width: int, note: Line = BLANK) -> Line:
    """A heading with a hairline after it."""
    tail = (*styled(" "), *sanitize_line(note)) if note else BLANK
    head = (*fit(title, width - width_of(tail) - 2), *styled(" ")) if title else BLANK
    return (*head, ("─" * (width - width_of(head) - width_of(tail)), "rule"), *tail)


def wrap(line: Line, width: int, lead: Line = BLANK) -> list[Line]:
    """Broken between words. `lead` starts the first line, and the others are indented to match."""
    lead = sanitize_line(lead)
    room = max(width - width_of(lead), 8)
    rows: list[list[Span]] = [[]]
    used = 0
    for text, ink in sanitize_line(line):
        for word in re.findall(r" +|[^ ]+", text):
            if used and used + cell_len(word) > room:
                if word.isspace():
                    used = room
                    continue
                rows.append([])
                used = 0
            *whole, word = chop_cells(word, room) if cell_len(word) > room else [word]
            for piece in whole:
                rows[-1].append((piece, ink))
                rows.append([])
            if rows[-1] and rows[-1][-1][1] == ink:
                rows[-1][-1] = (rows[-1][-1][0] + word, ink)
            else:
                rows[-1].append((word, ink))
            used += cell_len(word)
    indent = styled(" " * width_of(lead))
    return [(*(indent if number else lead), *row) for number, row in enumerate(rows)]


def first_lines(lines: list[Line], count: int, width: int) -> list[Line]:
    """The first few lines, the last of them marked if there were more."""
    if len(lines) <= count:
        return lines
    return [*lines[: count - 1], fit((*lines[count - 1], ("…", "muted")), width)] if count > 0 else []


def as_text(lines: Iterable[Line]) -> str:
    return "\n".join(plain_text(sanitize_line(line)).rstrip() for line in lines)
