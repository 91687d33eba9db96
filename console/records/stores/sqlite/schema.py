"""Finding the table that holds a SQLite source's records."""

import re
from sqlite3 import Connection

from msgspec import Struct

from console.records.faults import MOST_LINES, UnreadableSourceError, list_names
from console.records.field_mapping import TIME_FIELDS, FieldMapping
from console.records.hints import advise_setting

ROWID = "_rowid_"


class SqliteTable(Struct, frozen=True):
    name: str  # as the config or the database spells it
    sql: str  # what to select from; it always has row ids
    columns: tuple[str, ...]
    primary_key: tuple[str, ...] = ()
    identity: tuple[str, ...] = ()  # the columns by which a row can be changed; none for a view or a SELECT
    row_number: str | None = None
    copied: bool = False  # `sql` is a temporary table, which lasts as long as the connection


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def is_select(records: str | None) -> bool:
    return bool(re.match(r"\s*(?:select|with)\s", records or "", re.I))


def find_table(connection: Connection, records: str | None, layout: FieldMapping, file: str) -> SqliteTable:
    if records and is_select(records):
        return _copy(connection, records, f"(\n{records.strip().rstrip(';')}\n)", (), layout)
    kinds = dict(
        connection.execute(
            "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
            " AND name NOT GLOB '_sqlite_*' AND sql NOT LIKE 'CREATE VIRTUAL%' ORDER BY name"
        ).fetchall()
    )
    if not kinds:
        raise UnreadableSourceError(
            f"{file} has no tables; correct `path`, or wait for the job's first run to create one"
        )
    name = next((name for name in kinds if name.lower() == records.lower()), None) if records else None
    if records and name is None:
        raise UnreadableSourceError(f"{file} has no table {records}; set `records` to one of {list_names(list(kinds))}")
    name = name or _only_candidate(connection, kinds, layout, file)
    sql = f"main.{quote(name)}"
    info = connection.execute(f"PRAGMA table_info({quote(name)})").fetchall()
    key = [row for row in sorted(info, key=lambda row: row[5]) if row[5]]
    primary_key = tuple(row[1] for row in key)
    if kinds[name] == "view" or connection.execute(f"PRAGMA index_info({quote(name)})").fetchall():
        return _copy(connection, name, sql, primary_key, layout)  # only a table WITHOUT ROWID is an index too
    row_number = key[0][1] if len(key) == 1 and key[0][2].upper() == "INTEGER" else None
    return SqliteTable(name, sql, _columns(connection, sql), primary_key, (ROWID,), row_number)


def _columns(connection: Connection, sql: str) -> tuple[str, ...]:
    return tuple(column[0] for column in connection.execute(f"SELECT * FROM {sql} LIMIT 0").description)


def wanted_columns(layout: FieldMapping, columns: tuple[str, ...], primary_key: tuple[str, ...]) -> list[str]:
    """List the columns that are ever read."""
    shape = layout.fields_for(columns)
    wanted = (*shape.columns.values(), *layout.grouping(columns), *([shape.day] if shape.day else []))
    return list(dict.fromkeys([*(column[0] for column in wanted), *primary_key]))


def _copy(
    connection: Connection, name: str, sql: str, primary_key: tuple[str, ...], layout: FieldMapping
) -> SqliteTable:
    """Run the query once, into a table in memory that can be read like any other. Unread columns are left empty."""
    columns = _columns(connection, sql)
    wanted = wanted_columns(layout, columns, primary_key)
    cells = ", ".join(quote(column) if column in wanted else f"NULL AS {quote(column)}" for column in columns)
    connection.execute("PRAGMA query_only = 0")
    try:
        connection.execute(f"CREATE TEMP TABLE IF NOT EXISTS runroll AS SELECT {cells} FROM {sql} LIMIT {MOST_LINES}")
    finally:
        connection.execute("PRAGMA query_only = 1")
    if (connection.execute("SELECT max(_rowid_) FROM temp.runroll").fetchone()[0] or 0) >= MOST_LINES:
        raise UnreadableSourceError(f"`records` gives more than {MOST_LINES:,} rows; narrow it")
    return SqliteTable(name, "temp.runroll", columns, primary_key, primary_key, copied=True)


def _only_candidate(connection: Connection, kinds: dict[str, str], layout: FieldMapping, file: str) -> str:
    names = [name for name, kind in kinds.items() if kind == "table"]
    scores: dict[str, int] = {}
    for name in names:
        fields = layout.fields_for(_columns(connection, f"main.{quote(name)}")).columns.keys()
        if layout.settings.role == "queue":
            scores[name] = "status" in fields
        else:
            scores[name] = bool(fields & TIME_FIELDS) * (1 + bool(fields & {"status", "exit_code", "end"}))
    best = [name for name in names if scores[name] == max(scores.values())] or list(kinds)
    if len(best) > 1:
        raise UnreadableSourceError(
            f"{file} has the tables {list_names(best)}; choose one {advise_setting('records', best[0])}"
        )
    return best[0]


def is_indexed(connection: Connection, table: SqliteTable, columns: list[str]) -> bool:
    """Whether an index over all rows begins with these columns."""
    if table.copied:
        return False
    for _, index, _, _, partial in connection.execute(f"PRAGMA index_list({quote(table.name)})").fetchall():
        keys = connection.execute(f"PRAGMA index_xinfo({quote(index)})").fetchall()[: len(columns)]
        if not partial and [(key[2], key[4]) for key in keys] == [(column, "BINARY") for column in columns]:
            return True
    return False
