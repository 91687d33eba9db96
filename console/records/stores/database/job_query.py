"""What the queries for one job's rows share, whatever the source's role."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from console.records.faults import MOST_HELD, UnreadableSourceError
from console.records.field_mapping import FieldMapping
from console.records.rows import Group
from console.records.sql.parameters import Parameters, parameter_list
from console.records.stores.database.dialect import ColumnKind, Dialect
from console.records.stores.database.table import ServerTable, cells_to_fetch, expression
from console.records.values import Column, Record, as_integer

MOST_DISTINCT = 20_000  # names of jobs, or status words
EVERY_ROW = "1 = 1"
_SPELLINGS = {"1": ("1", "true", "True"), "0": ("0", "false", "False"), "": ("", None)}  # of one value, in text


class TableView:
    """A table as one mapping reads it."""

    def __init__(self, dialect: Dialect, table: ServerTable, mapping: FieldMapping) -> None:
        self.table, self.mapping = table, mapping
        self.fields = mapping.fields_for(table.names)
        self.grouping = mapping.grouping(table.names)
        self.cells = cells_to_fetch(dialect, table, mapping)
        self.select_list = ", ".join(self.cells.values())

    def kind_of(self, column: Column) -> ColumnKind:
        """Return what a column holds. A value inside JSON is read as text."""
        return self.table.columns[column[0]] if len(column) == 1 else ColumnKind.TEXT

    def records(self, rows: Sequence[tuple[Any, ...]]) -> list[Record]:
        """Convert rows that begin with `cells` to records. Raises UnreadableSourceError if there are too many."""
        if len(rows) > MOST_HELD:
            raise UnreadableSourceError(
                f"more than {MOST_HELD:,} rows of {self.table.keys.name} are needed at once; narrow `records`"
            )
        return [dict(zip(self.cells, row, strict=False)) for row in rows]

    def values_for(self, column: Column, text: str) -> list[Any]:
        """Return the values of a column that `as_comparable` turns into this text."""
        kind = self.kind_of(column)
        if kind is ColumnKind.TEXT:
            return list(_SPELLINGS.get(text, (text,)))
        if not text:
            return [None]
        if kind is ColumnKind.INTEGER:
            return [number for number in (as_integer(text),) if number is not None]
        if kind is ColumnKind.BYTES:
            with suppress(ValueError):
                return [bytes.fromhex(text)]
        return [text]


class JobQuery:
    """Asks about the rows of some groups, inside one transaction. The server says which values are equal."""

    def __init__(self, dialect: Dialect, view: TableView, values: Sequence[Sequence[Any]] = ()) -> None:
        """`values` has, for each grouping column, what it may hold. With none, every row is asked about."""
        self.dialect, self.view = dialect, view
        self.parameters: Parameters = {}
        conditions = [self.is_among(column, each) for column, each in zip(view.grouping, values, strict=False)]
        self._condition = " AND ".join(conditions) or EVERY_ROW
        self.rows = f"FROM {view.table.keys.sql} WHERE {self._condition}"

    def sql_for(self, column: Column) -> str:
        """Return the SQL for a column."""
        return expression(self.dialect, column)

    def parameter(self, value: object) -> str:
        """Add a value to the parameters, and return its name as a statement has it."""
        return parameter_list(f"v{len(self.parameters)}_", [value], self.parameters)

    def is_among(self, column: Column, values: Sequence[Any]) -> str:
        """Return the condition that a column has one of these values, of which None stands for NULL."""
        cell = self.sql_for(column)
        stated = [value for value in values if value is not None]
        if len(stated) < len(values) and not stated:
            return f"{cell} IS NULL"
        condition = f"{cell} IN ({', '.join(map(self.parameter, stated)) or 'NULL'})"
        return condition if len(stated) == len(values) else f"({condition} OR {cell} IS NULL)"

    def run(self, sql: str, parameters: Parameters | None = None) -> Sequence[tuple[Any, ...]]:
        """Return the rows of a query."""
        return self.dialect.execute(sql, self.parameters | (parameters or {})).rows

    def fetch(self, condition: str = EVERY_ROW, order: str = "", limit: int = MOST_HELD + 1) -> list[Record]:
        """Fetch the records that meet a condition."""
        ordered = f"ORDER BY {order}" if order else ""
        return self.view.records(
            self.run(f"SELECT {self.view.select_list} {self.rows} AND {condition} {ordered} LIMIT {limit}")
        )

    def distinct(self, column: Column) -> list[Any]:
        """Return the values that a column has in these rows, and perhaps those that it has in others."""
        table, cell = self.view.table, self.sql_for(column)
        if self._condition != EVERY_ROW and table.is_indexed([*self.view.grouping, column]):
            sql = self.dialect.distinct(table.keys.sql, cell, self._condition)
        elif table.is_indexed([column]):
            sql = self.dialect.distinct(table.keys.sql, cell, EVERY_ROW)
        else:
            sql = f"SELECT DISTINCT {cell} {self.rows}"
        rows = self.run(f"{sql} LIMIT {MOST_DISTINCT + 1}")
        if len(rows) > MOST_DISTINCT:
            raise UnreadableSourceError(
                f"{'.'.join(column)} has more than {MOST_DISTINCT:,} values, so it holds no names or statuses;"
                " say in `fields` what it holds"
            )
        return [value for (value,) in rows]


def stated_values(view: TableView, group: Group) -> list[list[Any]]:
    """Return, for each column in `where`, the values that the config's stands for."""
    return [view.values_for(column, text) for column, text in zip(view.grouping, group, strict=True)]
