"""Columns declared as data. As the width shrinks, whole columns are dropped."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from console.model.board import Board
from console.views.lines import Line, pad, styled, width_of

T = TypeVar("T")
MEASURED = 100


class Column(NamedTuple, Generic[T]):
    title: str
    width: int
    cell: Callable[[T, Board], Line]
    grows: bool = False  # it takes whatever room is left, and `width` is its least
    right: bool = False
    drop_order: int = 0  # the column with the highest goes first; 0 never does
    shrinks: bool = False  # `width` is its most, and it takes only what its cells need
    gap: int = 2  # before it


def shrink_to_cells(columns: Sequence[Column[T]], items: Sequence[T], board: Board) -> list[Column[T]]:
    """Of a long table only the two ends are measured, which is where its times are shortest and longest."""
    items = items if len(items) <= 2 * MEASURED else [*items[:MEASURED], *items[-MEASURED:]]

    def needed(column: Column[T]) -> int:
        return min(column.width, max([len(column.title), *(width_of(column.cell(item, board)) for item in items)]))

    return [each._replace(width=needed(each)) if each.shrinks else each for each in columns]


def fit_columns(columns: Sequence[Column[T]], width: int) -> list[Column[T]]:
    def slack() -> int:
        return width - sum(column.width + column.gap for column in kept) + kept[0].gap

    kept = list(columns)
    while slack() < 0 and any(column.drop_order for column in kept):
        kept.remove(max(kept, key=lambda column: column.drop_order))
    return [column._replace(width=max(1, column.width + slack())) if column.grows else column for column in kept]


def _line(columns: Sequence[Column[T]], cell: Callable[[Column[T]], Line]) -> Line:
    cells = (styled(" " * column.gap) + pad(cell(column), column.width, right=column.right) for column in columns)
    return tuple(span for spans in cells for span in spans)[1:]


def title_row(columns: Sequence[Column[T]]) -> Line:
    return _line(columns, lambda column: styled(column.title, "faint"))


def item_row(columns: Sequence[Column[T]], item: T, board: Board) -> Line:
    return _line(columns, lambda column: column.cell(item, board))
