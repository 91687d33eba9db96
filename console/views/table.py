"""Plain columns for a terminal or a pipe."""

from collections.abc import Sequence

from console.text.sanitizing import sanitize

WIDEST_CELL = 60  # a longer cell pushes its own row along, not the whole column


def align_columns(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """Return a line for each row, with its cells sanitized and padded so that the columns line up."""
    safe_rows = [[sanitize(cell) for cell in row] for row in rows]
    widths = [_column_width(column) for column in zip(*safe_rows, strict=True)]
    lines = [indent + "  ".join(map(str.ljust, row, widths)) for row in safe_rows]
    return [line.rstrip() for line in lines]


def _column_width(cells: Sequence[str]) -> int:
    """Return the length of the longest cell, ignoring any that is longer than WIDEST_CELL."""
    return max((len(cell) for cell in cells if len(cell) <= WIDEST_CELL), default=0)
