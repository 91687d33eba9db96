"""Finding the table that holds a source's records in a database server, and what to select from it."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from console.records.claim_columns import is_about_claim
from console.records.faults import UnreadableSourceError, list_names
from console.records.field_mapping import FieldMapping
from console.records.hints import advise_setting
from console.records.rows import Address
from console.records.sql.parameters import split_at_parameters
from console.records.sql.queries import as_subquery, is_select
from console.records.sql.table_choice import suitability
from console.records.stores.database.dialect import ColumnKind, Dialect, TableKeys
from console.records.values import Column, Record

SAMPLED = 50  # of the last rows
LONGEST_SEARCHED = 65536  # characters of a column that holds none of our fields, in which a failure is looked for
LONGEST_IN_QUEUE = 200  # the same for a queue, where such a column is most often the payload
QUERY_NAME = "its query"

# MySQL lets a read-only transaction share locks, and write a file.
_DISTURBING = (
    r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|\b(for\s+(?:update|share)|lock\s+in\s+share\s+mode|into\s+\w+file)\b"""
)


class ServerTable(Struct, frozen=True):
    """A table, a view or a SELECT that holds records."""

    keys: TableKeys
    columns: dict[str, ColumnKind]
    is_query: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns."""
        return tuple(self.columns)

    @property
    def row_number(self) -> str | None:
        """The column that merely numbers the rows, if there is one."""
        key = self.keys.key
        return key[0] if len(key) == 1 and self.columns[key[0]] is ColumnKind.INTEGER else None

    def is_indexed(self, columns: Sequence[Column]) -> bool:
        """Return whether an index begins with these columns. All but the last may be in any order."""
        names = [".".join(column) for column in columns]
        starts = (index[: len(names)] for index in self.keys.indexes)
        return any(set(start) == set(names) and start[-1] == names[-1] for start in starts)

    def address(self, record: Record, id_column: Column | None) -> Address:
        """Return a row's address, such as `("public.jobs", "id", 7)`. With no key, its id is used, if it has one."""
        key = self.keys.key or (id_column if id_column and len(id_column) == 1 else ())
        address: Address = (self.keys.name,)
        for name in key:
            value = record[name]
            if value is None:
                return ()
            address += (name, _as_address_part(value))
        return address if key else ()


def _as_address_part(value: Any) -> str | int:
    if isinstance(value, bytes):
        return value.hex()
    return value if type(value) is int else str(value)


def find_table(dialect: Dialect, records: str | None, mapping: FieldMapping, database: str) -> ServerTable:
    """Return what `records` names: a table, a view or a SELECT. With no `records`, take the only likely table."""
    if records and is_select(records):
        return _query_as_table(dialect, records)
    keys = dialect.find_table(records or _only_likely_table(dialect, mapping, database))
    if keys is None:
        names = list_names(list(dialect.table_columns())) or "its tables, of which this user may read none"
        raise UnreadableSourceError(f"{database} has no table {records}; set `records` to one of {names}")
    return ServerTable(keys, dialect.column_kinds(keys.sql))


def _query_as_table(dialect: Dialect, select: str) -> ServerTable:
    if clause := next(filter(None, re.findall(_DISTURBING, select, re.I)), None):
        raise UnreadableSourceError(f"`records` has {clause}, and looking must disturb nothing; take it out")
    if names := split_at_parameters(select)[1]:
        raise UnreadableSourceError(f"`records` has the parameter :{names[0]}, which nothing fills; use `where`")
    sql = f"{as_subquery(select)} AS runroll_records"
    return ServerTable(TableKeys(QUERY_NAME, sql, is_table=False), dialect.column_kinds(sql), is_query=True)


def rate_tables(dialect: Dialect, mapping: FieldMapping) -> dict[str, int]:
    """Rate how well each table that this user may read suits a source. Those that don't at all are left out."""
    scores = {name: suitability(columns, mapping) for name, columns in dialect.table_columns().items()}
    return {name: score for name, score in scores.items() if score}


def _only_likely_table(dialect: Dialect, mapping: FieldMapping, database: str) -> str:
    """Return the table whose columns fit best. A tie, or no fit among several tables, is an error."""
    scores = rate_tables(dialect, mapping)
    best = [name for name, score in scores.items() if score == max(scores.values())] or list(dialect.table_columns())
    if not best:
        raise UnreadableSourceError(f"{database} has no table that this user may read; grant SELECT on one")
    if len(best) > 1:
        raise UnreadableSourceError(
            f"{database} has the tables {list_names(best)}; choose one {advise_setting('records', best[0])}"
        )
    return best[0]


def expression(dialect: Dialect, column: Column) -> str:
    """Return SQL for a column, or for a value inside a column of JSON."""
    cell = dialect.quote(column[0])
    return dialect.inside_json(cell, column[1:]) if len(column) > 1 else cell


def cells_to_fetch(dialect: Dialect, table: ServerTable, mapping: FieldMapping) -> dict[str, str]:
    """Return what to select for each column that is read.

    Those that hold our fields, those in `where`, the key and a claim's are whole. Any other may show a failure, and is
    fetched too, though without bytes or a long text.
    """
    wanted = [*mapping.fields_for(table.names).columns.values(), *mapping.grouping(table.names)]
    whole = {*(column[0] for column in wanted), *table.keys.key}
    length = LONGEST_IN_QUEUE if mapping.settings.role == "queue" else LONGEST_SEARCHED
    cells = {}
    for name, kind in table.columns.items():
        cell = dialect.quote(name)
        if name in whole or is_about_claim(name):
            cells[name] = cell
        elif mapping.ignores((name,)):
            continue
        elif kind is ColumnKind.TEXT:
            cells[name] = f"{dialect.shortened(cell, length)} AS {cell}"
        elif kind is not ColumnKind.BYTES:
            cells[name] = cell
    return cells


def sample_rows(dialect: Dialect, table: ServerTable, mapping: FieldMapping) -> list[Record]:
    """Return the rows with the highest keys, lowest first, or any few rows if there is no key."""
    cells = cells_to_fetch(dialect, table, mapping)
    order = ", ".join(f"{dialect.quote(name)} DESC" for name in table.keys.key)
    sql = f"SELECT {', '.join(cells.values())} FROM {table.keys.sql} {order and 'ORDER BY'} {order} LIMIT {SAMPLED}"
    rows = dialect.execute(sql).rows
    return [dict(zip(cells, row, strict=True)) for row in (reversed(rows) if order else rows)]
