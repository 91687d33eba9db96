"""Tables whose columns are declared as data. As the width shrinks, whole columns are dropped."""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from console.model.board import Board
from console.views.lines import BLANK, Line, pad, styled, width_of

T = TypeVar("T")
ROWS_MEASURED = 100  # at each end of a table


class Column(NamedTuple, Generic[T]):
    """One column of a table that has a row for each T."""

    title: str
    width: int
    cell: Callable[[T, Board], Line]
    grows: bool = False  # it takes whatever room is left, and `width` is its least
    right: bool = False  # it is aligned to the right
    drop_order: int = 0  # the column with the highest is dropped first; 0 never is
    shrinks: bool = False  # `width` is its most, and it takes only what its cells need
    gap: int = 2  # before it


def shrink_to_cells(columns: Sequence[Column[T]], items: Sequence[T], board: Board) -> list[Column[T]]:
    """Return the columns, with each that is marked `shrinks` narrowed to fit its title and its widest cell.

    In a long table only the first and last rows are measured, since the shortest and longest times are there.
    """
    if len(items) > 2 * ROWS_MEASURED:
        items = [*items[:ROWS_MEASURED], *items[-ROWS_MEASURED:]]

    def shrink(column: Column[T]) -> Column[T]:
        if not column.shrinks:
            return column
        cell_widths = [width_of(column.cell(item, board)) for item in items]
        needed = max([len(column.title), *cell_widths])
        return column._replace(width=min(column.width, needed))

    return [shrink(column) for column in columns]


def fit_columns(columns: Sequence[Column[T]], width: int) -> list[Column[T]]:
    """Return the columns that fit a width, dropping the highest `drop_order` first and widening any that `grows`."""
    kept = list(columns)
    while _total_width(kept) > width and any(column.drop_order for column in kept):
        kept.remove(max(kept, key=lambda column: column.drop_order))
    room_left = width - _total_width(kept)
    for index, column in enumerate(kept):
        if column.grows:
            kept[index] = column._replace(width=max(1, column.width + room_left))
    return kept


def _total_width(columns: Sequence[Column[T]]) -> int:
    return sum(column.gap + column.width for column in columns) - columns[0].gap


def title_row(columns: Sequence[Column[T]]) -> Line:
    """Draw the columns' titles."""
    return _join_cells(columns, [styled(column.title, "faint") for column in columns])


def item_row(columns: Sequence[Column[T]], item: T, board: Board) -> Line:
    """Draw one item's row."""
    return _join_cells(columns, [column.cell(item, board) for column in columns])


def _join_cells(columns: Sequence[Column[T]], cells: Iterable[Line]) -> Line:
    """Join cells into one row, padding each to its column's width and putting the gaps between them."""
    row = BLANK
    for column, cell in zip(columns, cells, strict=True):
        if row:
            row += styled(" " * column.gap)
        row += pad(cell, column.width, right=column.right)
    return row
