"""Looking through a database's tables, for `add`."""

from collections.abc import Callable
from typing import NamedTuple

from console.model.job import Database, Source
from console.records.field_mapping import field_mapping
from console.records.stores.database.dialect import Failure, ServerError
from console.records.stores.database.server import Server, as_source_error, server_for
from console.records.stores.database.table import find_table, sample_rows
from console.records.values import Record

MOST_SAMPLED = 100  # tables


class TableGlimpse(NamedTuple):
    """A table's columns, and its last few rows if they could be read."""

    name: str
    columns: tuple[str, ...]
    rows: list[Record]


def glimpse_tables(database: Database, is_wanted: Callable[[str, tuple[str, ...]], bool]) -> list[TableGlimpse]:
    """Look at the tables that are wanted, going by their names and columns. Raises UnreadableSourceError."""
    server = server_for(database)
    try:
        tables = server.read(lambda dialect: dialect.table_columns())
        wanted = [(name, columns) for name, columns in tables.items() if is_wanted(name, columns)]
        return [TableGlimpse(name, columns, _last_rows(server, name)) for name, columns in wanted[:MOST_SAMPLED]]
    except ServerError as error:
        raise as_source_error(error, database.name) from None


def _last_rows(server: Server, name: str) -> list[Record]:
    """Return a table's last rows, or none if only this table can't be read."""
    mapping = field_mapping(Source("queue", ""), None)
    try:
        return server.read(lambda dialect: sample_rows(dialect, find_table(dialect, name, mapping, ""), mapping))
    except ServerError as error:
        if error.failure in (Failure.UNREACHABLE, Failure.SILENT):
            raise
        return []
