"""Plain columns for a terminal or a pipe."""

from collections.abc import Sequence

from console.text.sanitizing import sanitize

WIDEST = 60  # a longer cell pushes its own row along, not the whole column


def align_columns(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    cells = [[sanitize(cell) for cell in row] for row in rows]
    widths = [max(len(cell) if len(cell) <= WIDEST else 0 for cell in column) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]
