"""The dialect of PostgreSQL, through psycopg."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from console.model.database import without_scheme
from console.records.sql.declared import allowed_words, default_word
from console.records.sql.parameters import Parameters, split_at_parameters
from console.records.sql.queries import distinct_by_steps, quote
from console.records.store import DeclaredStatuses
from console.records.stores.database.dialect import (
    APPLICATION_NAME,
    DEADLINE,
    LOCK_SECONDS,
    STATEMENT_SECONDS,
    ColumnKind,
    Dialect,
    Failure,
    QueryResult,
    ServerError,
    TableKeys,
    WriteRules,
    columns_by_table,
    own_home,
)

if TYPE_CHECKING:
    from psycopg.adapt import AdaptersMap

_KINDS_BY_OID = {
    **dict.fromkeys((20, 21, 23), ColumnKind.INTEGER),
    **dict.fromkeys((700, 701, 1700), ColumnKind.NUMBER),
    **dict.fromkeys((1082, 1114), ColumnKind.LOCAL_TIME),
    **dict.fromkeys((25, 114, 142, 1042, 1043, 3802), ColumnKind.TEXT),
    1184: ColumnKind.MOMENT,
    17: ColumnKind.BYTES,
}
_FAILURES = {  # by SQLSTATE, or by its class
    **dict.fromkeys(("08", "28", "57", "25P03"), Failure.UNREACHABLE),
    **dict.fromkeys(("55P03", "40"), Failure.LOCKED),
    "57014": Failure.SLOW,
    "42501": Failure.DENIED,
    "23": Failure.CONSTRAINT,
}

# Settings are local to a transaction, since a pooler may hand the session to someone else afterwards. With row_security
# off, a policy that would hide rows is an error. The idle limit frees the table if we are suspended half-way.
_SETTINGS = (
    f"SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s'; SET LOCAL row_security = off; SET LOCAL DateStyle = ISO;"
    " SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;"
    f" SET LOCAL idle_in_transaction_session_timeout = '{DEADLINE:.0f}s'"
)
_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ"
_BEGIN_READING = f"{_BEGIN} READ ONLY; {_SETTINGS}; SET LOCAL lock_timeout = '{LOCK_SECONDS}s'"
_BEGIN_WRITING = f"{_BEGIN}; {_SETTINGS}; SET LOCAL lock_timeout = '50ms'"

_TABLES = """
    SELECT c.oid::regclass::text, a.attname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    ORDER BY 1, a.attnum
"""
_TABLE = """
    SELECT n.nspname, c.relname, c.relkind IN ('r', 'p'), format('%I.%I', n.nspname, c.relname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = coalesce(to_regclass(:exact), to_regclass(:folded))
"""
_INDEXES = """
    SELECT i.indexrelid::bigint, i.indisunique, a.attname, a.attnotnull
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am m ON m.oid = c.relam
        CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY AS k(number, place)
        LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number
    WHERE i.indrelid = :table::regclass AND i.indisvalid AND i.indpred IS NULL AND m.amname = 'btree'
        AND k.place <= i.indnkeyatts
    ORDER BY i.indisprimary DESC, 1, k.place
"""
_COLUMN = """
    SELECT a.atttypid::bigint, a.attnum, pg_get_expr(d.adbin, d.adrelid)
    FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    WHERE a.attrelid = :table::regclass AND a.attname = :column
"""
_ENUM_LABELS = "SELECT enumlabel FROM pg_enum WHERE enumtypid = :type::oid ORDER BY enumsortorder"
_CHECKS = """
    SELECT pg_get_constraintdef(oid) FROM pg_constraint
    WHERE contype = 'c' AND (conrelid = :table::regclass AND conkey = ARRAY[:number::int2] OR contypid = :type::oid)
"""
_COLUMN_RULES = """
    SELECT attname, attnotnull, atthasdef FROM pg_attribute
    WHERE attrelid = :table::regclass AND attnum > 0 AND NOT attisdropped
"""
_TRIGGERS = """
    SELECT tgname FROM pg_trigger
    WHERE tgrelid = :table::regclass AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & 16 <> 0 ORDER BY 1
"""
_SESSIONS = "SELECT pid, floor(extract(epoch FROM backend_start)) FROM pg_stat_activity"
# A key is one number of 64 bits, or two of 32.
_ADVISORY_LOCKS = """
    SELECT CASE objsubid WHEN 1 THEN (classid::bigint << 32 | objid::bigint)::text
        ELSE classid::int || ',' || objid::int END
    FROM pg_locks
    WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_LOCK_KEY = r"0|-?[1-9][0-9]{0,18}|(?:0|-?[1-9][0-9]{0,9}),(?:0|-?[1-9][0-9]{0,9})"
_CAST = r"""('(?:[^']|'')*')|::(?:"[^"]*"|character varying|[\w.]+)(?:\[\])?"""


class Postgres(Dialect):
    """A connection to PostgreSQL. libpq reads `~/.pgpass`, service files and the PG variables."""

    def __init__(self, url: str) -> None:
        import psycopg

        try:
            with _own_client_files():
                self._connection = psycopg.connect(
                    f"postgresql://{without_scheme(url)}",
                    autocommit=True,
                    prepare_threshold=None,  # a pooler may not keep a prepared statement
                    context=_plain_values(),
                    connect_timeout=int(DEADLINE),
                    client_encoding="utf8",
                    fallback_application_name=APPLICATION_NAME,
                )
        except psycopg.ProgrammingError:  # its text would quote the URL
            raise ServerError(Failure.UNREACHABLE, "its URL is malformed, or has an unknown parameter") from None
        except psycopg.Error as error:
            raise ServerError(Failure.UNREACHABLE, _first_line(error)) from None
        self._cursor = psycopg.RawCursor(self._connection)

    def execute(self, sql: str, parameters: Parameters | None = None) -> QueryResult:
        """Run one statement. It is always sent with a parameter, since only then does the server refuse several."""
        text, names = _with_numbered_parameters(sql)
        values = [(parameters or {})[name] for name in names]
        return self._send(text, values or [0])

    def _send(self, text: str, values: Sequence[object] | None = None) -> QueryResult:
        import psycopg

        try:
            cursor = self._cursor.execute(text, values)
            has_rows = cursor.pgresult is not None and cursor.pgresult.nfields > 0
            return QueryResult(cursor.fetchall() if has_rows else (), cursor.rowcount)
        except psycopg.Error as error:
            state = error.sqlstate or ""
            failure = _FAILURES.get(state) or _FAILURES.get(state[:2], Failure.OTHER)
            raise ServerError(Failure.UNREACHABLE if self._connection.closed else failure, _first_line(error)) from None

    def begin_reading(self) -> None:
        self._send(_BEGIN_READING)

    def begin_writing(self) -> None:
        self._send(_BEGIN_WRITING)

    def end(self, *, commit: bool) -> None:
        self._send("COMMIT" if commit else "ROLLBACK")

    def close(self) -> None:
        self._connection.close()

    def fileno(self) -> int:
        return self._connection.fileno()

    def change_marker(self) -> object:
        return self.execute("SELECT txid_current_snapshot()::text, pg_postmaster_start_time()").rows[0]

    def table_columns(self) -> dict[str, tuple[str, ...]]:
        return columns_by_table(self.execute(_TABLES).rows)

    def find_table(self, name: str) -> TableKeys | None:
        exact = name if '"' in name else ".".join(map(quote, name.split(".", 1)))
        found = self.execute(_TABLE, {"exact": exact, "folded": exact if '"' in name else exact.lower()}).rows
        if not found:
            return None
        schema, own_name, is_table, sql = found[0]
        indexes = self.execute(_INDEXES, {"table": sql}).rows
        return TableKeys.of(f"{schema}.{own_name}", sql, is_table, indexes)

    def column_kinds(self, table: str) -> dict[str, ColumnKind]:
        self.execute(f"SELECT * FROM {table} LIMIT 0")
        columns = self._cursor.description or ()
        return {column.name: _KINDS_BY_OID.get(column.type_code, ColumnKind.OTHER) for column in columns}

    def declared_statuses(self, table: TableKeys, column: str) -> DeclaredStatuses:
        found = self.execute(_COLUMN, {"table": table.sql, "column": column}).rows
        if not found:
            return DeclaredStatuses()
        type_oid, number, default = found[0]
        labels = tuple(label for (label,) in self.execute(_ENUM_LABELS, {"type": type_oid}).rows)
        checks = self.execute(_CHECKS, {"table": table.sql, "number": number, "type": type_oid}).rows
        definition = " ".join(_as_written(check) for (check,) in checks)
        allowed = allowed_words(definition, column) or allowed_words(definition, "VALUE")  # a domain's word for itself
        return DeclaredStatuses(default_word(_as_written(default or "")), allowed or labels or None)

    def write_rules(self, table: TableKeys | None) -> WriteRules:
        if self.execute("SELECT pg_is_in_recovery()").rows[0][0]:
            return WriteRules("the server is a replica; name the primary in `reset_database`")
        if table is None:
            return WriteRules()
        named: Parameters = {"table": table.sql}
        user, may_update = self.execute("SELECT user, has_any_column_privilege(:table::text, 'UPDATE')", named).rows[0]
        obstacle = None if may_update else f"{user} has no UPDATE on {table.name}; grant it, or set `reset_database`"
        return WriteRules.of(obstacle, self.execute(_COLUMN_RULES, named).rows, self.execute(_TRIGGERS, named).rows)

    def clock(self) -> float:
        return float(self.execute("SELECT extract(epoch FROM clock_timestamp())").rows[0][0])

    def session_starts(self) -> dict[int, float | None]:
        return {row[0]: row[1] for row in self.execute(_SESSIONS).rows}

    def locks_held(self, keys: Collection[str]) -> dict[str, bool]:
        held = {key for (key,) in self.execute(_ADVISORY_LOCKS).rows}
        return {key: key in held for key in keys if re.fullmatch(_LOCK_KEY, key)}

    def quote(self, name: str) -> str:
        return quote(name)

    def shortened(self, cell: str, length: int) -> str:
        return f"left({cell}::text, {length})"

    def inside_json(self, cell: str, keys: Sequence[str]) -> str:
        literals = ("E'" + key.replace("\\", "\\\\").replace("'", "\\'") + "'" for key in keys)
        return f"jsonb_extract_path_text({cell}::jsonb, {', '.join(literals)})"

    def moment(self, utc_time: str) -> str:
        return f"{utc_time}+00"

    def distinct(self, table: str, column: str, condition: str) -> str:
        return distinct_by_steps(table, column, condition)

    def create_index(self, table: TableKeys, name: str, columns: Sequence[str]) -> str:
        return f"CREATE INDEX CONCURRENTLY {quote(name)} ON {table.sql} ({', '.join(map(quote, columns))});"


@lru_cache(256)
def _with_numbered_parameters(sql: str) -> tuple[str, list[str]]:
    """Return a statement with `$1` in the place of its first parameter and so on, and the parameters' names."""
    pieces, names = split_at_parameters(sql)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    numbered = (f"${numbers[name]}{piece}" for name, piece in zip(names, pieces[1:], strict=True))
    return pieces[0] + "".join(numbered), list(numbers)


def _as_written(sql: str) -> str:
    """Undo how PostgreSQL stores an expression: `(s)::text = ANY (ARRAY['a'::text])` gives `s IN ('a')`."""
    without_casts = re.sub(_CAST, lambda found: found[1] or "", sql)
    with_in = re.sub(
        r"= ANY \(+ARRAY\[(.*?)\]\)+", lambda found: f"IN ({re.sub(r'[()]', '', found[1])}))", without_casts
    )
    return re.sub(r"""\((\w+|"[^"]*")\)""", r"\1", with_in)


def _first_line(error: Exception) -> str:
    return " ".join(str(error).partition("\n")[0].removeprefix("connection failed: ").split())


@contextmanager
def _own_client_files() -> Iterator[None]:
    """Have libpq look in this user's home, where $HOME is still that of root, who has become this user."""
    home, stated = own_home(), os.environ.get("HOME")
    if stated in (home, None):
        yield
        return
    os.environ["HOME"] = home
    try:
        yield
    finally:
        os.environ["HOME"] = stated or ""


@cache
def _plain_values() -> "AdaptersMap":
    """Return adapters that give numbers, booleans and bytes as such, and all else as text.

    psycopg's own would fail a whole query over one time of `infinity`.
    """
    import psycopg
    from psycopg.adapt import AdaptersMap, Loader
    from psycopg.types.numeric import FloatLoader
    from psycopg.types.string import TextLoader

    class MomentLoader(Loader):
        def load(self, data: Any) -> str:
            return _in_utc(str(data, "ascii"))

    adapters = AdaptersMap(psycopg.adapters)
    for type in psycopg.adapters.types:
        if type.name not in ("bool", "int2", "int4", "int8", "float4", "float8", "bytea"):
            adapters.register_loader(type.oid, TextLoader)
        if type.array_oid:
            adapters.register_loader(type.array_oid, TextLoader)
    adapters.register_loader("numeric", FloatLoader)
    adapters.register_loader("timestamptz", MomentLoader)
    return adapters


def _in_utc(moment: str) -> str:
    """Spell a time in UTC, so that it reads the same whatever zone a session has."""
    if moment.endswith("+00"):
        return f"{moment}:00"
    with suppress(ValueError, OverflowError):
        local_time = datetime.fromisoformat(moment).astimezone(UTC).replace(tzinfo=None).isoformat(" ")
        return f"{local_time.rstrip('0') if '.' in local_time else local_time}+00:00"
    return moment
