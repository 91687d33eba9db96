"""Finding the table that holds a SQLite source's records."""

import re
from functools import partial
from sqlite3 import Connection

from msgspec import Struct

from console.records.faults import MOST_LINES, UnreadableSourceError, list_names
from console.records.field_mapping import TIME_FIELDS, FieldMapping
from console.records.hints import advise_setting

ROWID = "_rowid_"

lenient_text = partial(str, encoding="utf-8", errors="replace")  # a `text_factory` for text that may not be UTF-8

_TABLES_AND_VIEWS = (
    "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    " AND name NOT GLOB '_sqlite_*' AND sql NOT LIKE 'CREATE VIRTUAL%' ORDER BY name"
)


class SqliteTable(Struct, frozen=True):
    """A table of records, or a temporary copy of a view, a SELECT or a table WITHOUT ROWID."""

    name: str  # as the config or the database spells it
    sql: str  # what to select from; it always has row ids
    columns: tuple[str, ...]
    primary_key: tuple[str, ...] = ()
    identity: tuple[str, ...] = ()  # the columns by which a row can be changed; none for a view or a SELECT
    row_number: str | None = None  # a column that merely numbers the rows
    is_copy: bool = False  # `sql` is a temporary table, which lasts as long as the connection


def quote(name: str) -> str:
    """Quote the name of a table or a column for SQL."""
    return '"' + name.replace('"', '""') + '"'


def find_table(connection: Connection, records: str | None, mapping: FieldMapping, file_name: str) -> SqliteTable:
    """Return what `records` names: a table, a view or a SELECT. With no `records`, choose the likeliest table."""
    if records and re.match(r"\s*(?:select|with)\s", records, re.I):
        return _copy(connection, records, f"(\n{records.strip().rstrip(';')}\n)", (), mapping)
    kinds: dict[str, str] = dict(connection.execute(_TABLES_AND_VIEWS).fetchall())
    if not kinds:
        raise UnreadableSourceError(
            f"{file_name} has no tables; correct `path`, or wait for the job's first run to create one"
        )
    if records:
        name = _named_table(records, list(kinds), file_name)
    else:
        name = _likeliest_table(connection, kinds, mapping, file_name)
    sql = f"main.{quote(name)}"
    key_types = _primary_key_types(connection, name)
    primary_key = tuple(key_types)
    if kinds[name] == "view" or _is_without_rowid(connection, name):
        return _copy(connection, name, sql, primary_key, mapping)
    is_numbered = list(key_types.values()) == ["INTEGER"]
    row_number = primary_key[0] if is_numbered else None
    return SqliteTable(name, sql, _column_names(connection, sql), primary_key, (ROWID,), row_number)


def _named_table(records: str, names: list[str], file_name: str) -> str:
    """Return the database's own spelling of the table that `records` names."""
    for name in names:
        if name.lower() == records.lower():
            return name
    raise UnreadableSourceError(f"{file_name} has no table {records}; set `records` to one of {list_names(names)}")


def _likeliest_table(connection: Connection, kinds: dict[str, str], mapping: FieldMapping, file_name: str) -> str:
    """Return the table whose columns fit best, or a view if there are only views. A tie is an error."""
    scores = {name: _score(connection, name, mapping) for name, kind in kinds.items() if kind == "table"}
    best = [name for name, score in scores.items() if score == max(scores.values())] or list(kinds)
    if len(best) > 1:
        raise UnreadableSourceError(
            f"{file_name} has the tables {list_names(best)}; choose one {advise_setting('records', best[0])}"
        )
    return best[0]


def _score(connection: Connection, table: str, mapping: FieldMapping) -> int:
    """Rate from 0 to 2 how well a table's columns suit the source. Higher is better.

    A queue scores 1 for a status. Any other source scores 1 for a time, and 2 for a time with a result.
    """
    fields = mapping.fields_for(_column_names(connection, f"main.{quote(table)}")).columns.keys()
    if mapping.settings.role == "queue":
        return int("status" in fields)
    if fields.isdisjoint(TIME_FIELDS):
        return 0
    if fields.isdisjoint(("status", "exit_code", "end")):
        return 1
    return 2


def _primary_key_types(connection: Connection, table: str) -> dict[str, str]:
    """Return the declared type of each column of a table's primary key, in the key's order."""
    columns = connection.execute(f"PRAGMA table_info({quote(table)})").fetchall()
    key = sorted((place_in_key, name, declared) for _, name, declared, _, _, place_in_key in columns if place_in_key)
    return {name: declared.upper() for _, name, declared in key}


def _is_without_rowid(connection: Connection, table: str) -> bool:
    """Return whether a table is WITHOUT ROWID, which is the only kind that is an index too."""
    return bool(connection.execute(f"PRAGMA index_info({quote(table)})").fetchall())


def _column_names(connection: Connection, sql: str) -> tuple[str, ...]:
    return tuple(column[0] for column in connection.execute(f"SELECT * FROM {sql} LIMIT 0").description)


def wanted_columns(mapping: FieldMapping, columns: tuple[str, ...], primary_key: tuple[str, ...]) -> list[str]:
    """List the columns to fetch from a table: those that hold our fields, those in `where`, and the primary key."""
    fields = mapping.fields_for(columns)
    wanted = [*fields.columns.values(), *mapping.grouping(columns)]
    if fields.day:
        wanted.append(fields.day)
    return list(dict.fromkeys([*(column[0] for column in wanted), *primary_key]))


def _copy(
    connection: Connection, name: str, sql: str, primary_key: tuple[str, ...], mapping: FieldMapping
) -> SqliteTable:
    """Copy the rows of `sql` into a temporary table with row ids, and return it. Unneeded columns are left empty."""
    columns = _column_names(connection, sql)
    wanted = wanted_columns(mapping, columns, primary_key)
    cells = ", ".join(quote(column) if column in wanted else f"NULL AS {quote(column)}" for column in columns)
    connection.execute("PRAGMA query_only = 0")
    try:
        connection.execute(f"CREATE TEMP TABLE IF NOT EXISTS runroll AS SELECT {cells} FROM {sql} LIMIT {MOST_LINES}")
    finally:
        connection.execute("PRAGMA query_only = 1")
    row_count = connection.execute("SELECT max(_rowid_) FROM temp.runroll").fetchone()[0] or 0
    if row_count >= MOST_LINES:
        raise UnreadableSourceError(f"`records` gives more than {MOST_LINES:,} rows; narrow it")
    return SqliteTable(name, "temp.runroll", columns, primary_key, identity=primary_key, is_copy=True)


def is_indexed(connection: Connection, table: SqliteTable, columns: list[str]) -> bool:
    """Return whether an index over all the table's rows begins with these columns, in SQLite's usual order."""
    if table.is_copy:
        return False
    wanted = [(column, "BINARY") for column in columns]
    for _, index, _, _, is_partial in connection.execute(f"PRAGMA index_list({quote(table.name)})").fetchall():
        keys = connection.execute(f"PRAGMA index_xinfo({quote(index)})").fetchall()[: len(columns)]
        if not is_partial and [(name, collation) for _, _, name, _, collation, _ in keys] == wanted:
            return True
    return False
