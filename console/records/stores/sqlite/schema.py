"""Finding the table that holds a SQLite source's records."""

from collections.abc import Sequence
from functools import partial
from sqlite3 import Connection

from msgspec import Struct

from console.records.faults import MOST_LINES, UnplacedFieldError, UnreadableSourceError, list_names
from console.records.field_mapping import FieldMapping
from console.records.hints import advise_setting, nearest, records_question
from console.records.inference.learning import learn_layout
from console.records.inference.names import hints_in
from console.records.inference.sample import AT_END, AT_START, BETWEEN
from console.records.inference.time_columns import TIME_HINTS
from console.records.sql.queries import as_subquery, is_select, quote
from console.records.sql.table_choice import suitability
from console.records.values import Record, normalise_job_name

ROWID = "_rowid_"
LONGEST_SEARCHED = 65536  # characters of a column that holds none of our fields, in which a failure is looked for

lenient_text = partial(str, encoding="utf-8", errors="replace")  # a `text_factory` for text that may not be UTF-8

_TABLES_AND_VIEWS = (
    "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    " AND name NOT GLOB '_sqlite_*' AND sql NOT LIKE 'CREATE VIRTUAL%' ORDER BY name"
)
_ROWID_COLUMN = -1  # its number in an index
SEARCHED_ROWS = 100_000  # for a job's name in a column that is not known to hold one


class SqliteTable(Struct, frozen=True):
    """A table of records, or a temporary copy of a view, a SELECT or a table WITHOUT ROWID."""

    name: str  # as the config or the database spells it
    sql: str  # what to select from; it always has row ids
    columns: tuple[str, ...]
    primary_key: tuple[str, ...] = ()
    identity: tuple[str, ...] = ()  # the columns by which a row can be changed; none for a view or a SELECT
    row_number: str | None = None  # a column that merely numbers the rows
    is_copy: bool = False  # `sql` is a temporary table, which lasts as long as the connection


def find_table(connection: Connection, records: str | None, mapping: FieldMapping, file_name: str) -> SqliteTable:
    """Return what `records` names: a table, a view or a SELECT. With no `records`, choose the likeliest table."""
    if records and is_select(records):
        return _copy(connection, records, as_subquery(records), (), mapping)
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
    advice = advise_setting("records", nearest(records, names))
    raise UnreadableSourceError(
        f"{file_name} has no table {records}; set `records` to one of {list_names(names)}, {advice}"
    )


def _likeliest_table(connection: Connection, kinds: dict[str, str], mapping: FieldMapping, file_name: str) -> str:
    """Return the table whose columns fit best, or a view if there are only views. A tie is an error."""
    scores = {name: _score(connection, name, mapping) for name, kind in kinds.items() if kind == "table"}
    if len(scores) > 1 and max(scores.values()) < _best_score(mapping):
        scores = {name: _score(connection, name, _learned_from(connection, name, mapping)) for name in scores}
    best = [name for name, score in scores.items() if score == max(scores.values())] or list(kinds)
    if len(best) > 1:
        raise UnplacedFieldError(
            f"{file_name} has the tables {list_names(best)}; choose one {advise_setting('records', best[0])}",
            records_question(best),
        )
    return best[0]


def _best_score(mapping: FieldMapping) -> int:
    return 1 if mapping.settings.role == "queue" else 2


def _learned_from(connection: Connection, table: str, mapping: FieldMapping) -> FieldMapping:
    """Return the mapping that has learned from a table's first rows."""
    cursor = connection.execute(f"SELECT * FROM main.{quote(table)} LIMIT {AT_END}")
    names = [column[0] for column in cursor.description]
    return learn_layout(mapping, [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]).mapping


def _score(connection: Connection, table: str, mapping: FieldMapping) -> int:
    return suitability(_column_names(connection, f"main.{quote(table)}"), mapping)


def _primary_key_types(connection: Connection, table: str) -> dict[str, str]:
    """Return the declared type of each column of a table's primary key, in the key's order."""
    columns = connection.execute(f"PRAGMA table_info({quote(table)})").fetchall()
    key = sorted((place_in_key, name, declared) for _, name, declared, _, _, place_in_key in columns if place_in_key)
    return {name: declared.upper() for _, name, declared in key}


def _is_without_rowid(connection: Connection, table: str) -> bool:
    """Return whether a table is WITHOUT ROWID, which is the only kind whose primary key's index holds no row id."""
    for _, index, _, origin, _ in connection.execute(f"PRAGMA index_list({quote(table)})").fetchall():
        if origin == "pk":
            columns = connection.execute(f"PRAGMA index_xinfo({quote(index)})").fetchall()
            return all(number != _ROWID_COLUMN for _, number, *_ in columns)
    return False


def _column_names(connection: Connection, sql: str) -> tuple[str, ...]:
    return tuple(column[0] for column in connection.execute(f"SELECT * FROM {sql} LIMIT 0").description)


def cells_to_fetch(mapping: FieldMapping, columns: tuple[str, ...], primary_key: tuple[str, ...]) -> dict[str, str]:
    """Return what to select for each column that is read.

    Those that hold our fields, those in `where` and the primary key are whole. Any other may show a failure, and is
    fetched too, though without a blob or a very long text.
    """
    wanted = [*mapping.fields_for(columns).columns.values(), *mapping.grouping(columns)]
    whole = {*(column[0] for column in wanted), *primary_key}
    searched = (name for name in columns if name in whole or not mapping.ignores((name,)))
    return {name: quote(name) if name in whole else _shortened(quote(name)) for name in searched}


def _shortened(cell: str) -> str:
    text = f"substr({cell}, 1, {LONGEST_SEARCHED})"
    return f"CASE typeof({cell}) WHEN 'blob' THEN NULL WHEN 'text' THEN {text} ELSE {cell} END"


def awaits_first_time(connection: Connection, table: SqliteTable) -> bool:
    """Return whether a table is empty, and has a column that is named as if it will hold times."""
    has_a_likely_name = any(not hints_in(name).isdisjoint(TIME_HINTS) for name in table.columns)
    return has_a_likely_name and connection.execute(f"SELECT 1 FROM {table.sql} LIMIT 1").fetchone() is None


def sample_rows(connection: Connection, table: SqliteTable, mapping: FieldMapping) -> list[Record]:
    """Return a table's first and last rows, and a few from between them, in the order of their row ids."""
    cells = cells_to_fetch(mapping, table.columns, table.primary_key)
    ids = f"SELECT {ROWID} FROM {table.sql}"
    first = connection.execute(f"{ids} ORDER BY {ROWID} LIMIT {AT_START}").fetchall()
    last = connection.execute(f"{ids} ORDER BY {ROWID} DESC LIMIT {AT_END}").fetchall()
    if not first or not last:
        return []
    low, high = first[-1][0], last[-1][0]
    between = range(low, high, max(1, (high - low) // BETWEEN) | 1)
    chosen = ", ".join(str(int(each)) for each in (*(row[0] for row in first + last), *between))
    sql = f"SELECT {', '.join(cells.values()) or 'NULL'} FROM {table.sql} WHERE {ROWID} IN ({chosen}) ORDER BY {ROWID}"
    return [dict(zip(cells, row, strict=False)) for row in connection.execute(sql).fetchall()]


def rows_naming(
    connection: Connection, table: SqliteTable, mapping: FieldMapping, job: str, columns: Sequence[str]
) -> list[Record]:
    """Return a row, from among a table's latest, that has a job's name in one of these columns."""
    cells = cells_to_fetch(mapping, table.columns, table.primary_key)
    tests = " OR ".join(f"{quote(column)} LIKE :name" for column in columns if column in cells) or "0"
    is_recent = f"{ROWID} > (SELECT max({ROWID}) FROM {table.sql}) - {SEARCHED_ROWS}"
    sql = f"SELECT {', '.join(cells.values()) or 'NULL'} FROM {table.sql} WHERE {is_recent} AND ({tests}) LIMIT 1"
    rows = connection.execute(sql, {"name": normalise_job_name(job)}).fetchall()  # its `_` matches any separator
    return [dict(zip(cells, row, strict=False)) for row in rows]


def _copy(
    connection: Connection, name: str, sql: str, primary_key: tuple[str, ...], mapping: FieldMapping
) -> SqliteTable:
    """Copy the rows of `sql` into a temporary table with row ids, and return it. Ignored columns are left empty."""
    columns = _column_names(connection, sql)
    fetched = cells_to_fetch(mapping, columns, primary_key)
    cells = ", ".join(f"{fetched.get(column, 'NULL')} AS {quote(column)}" for column in columns)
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
