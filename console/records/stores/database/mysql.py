"""The dialect of MySQL and MariaDB, through PyMySQL."""

import configparser
import json
import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from console.host.files import read_small
from console.records.sql.declared import allowed_words, default_word
from console.records.sql.parameters import Parameters, split_at_parameters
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
from console.text.sanitizing import register_secrets

_TIMESTAMP, _BIT, _JSON, _BINARY_CHARSET = 7, 16, 245, 63
_INTEGERS, _NUMBERS, _TEXTS = (1, 2, 3, 8, 9), (0, 4, 5, 246), (15, _JSON, 249, 250, 251, 252, 253, 254)
_KINDS_BY_TYPE = {
    **dict.fromkeys(_INTEGERS, ColumnKind.INTEGER),
    **dict.fromkeys(_NUMBERS, ColumnKind.NUMBER),
    **dict.fromkeys(_TEXTS, ColumnKind.TEXT),
    **dict.fromkeys((10, 12), ColumnKind.LOCAL_TIME),
    _TIMESTAMP: ColumnKind.MOMENT,
}
_DECODERS: dict[Any, Any] = {  # any other type stays text, so that a zero date is no error
    **dict.fromkeys(_INTEGERS, int),
    **dict.fromkeys(_NUMBERS, float),
    _TIMESTAMP: "{}+00:00".format,
    _BIT: lambda bits: int.from_bytes(bits if isinstance(bits, bytes) else bits.encode()),
}
_FAILURES = {  # by error number
    **dict.fromkeys((1053, 1927, 2006, 2013, 4031), Failure.UNREACHABLE),
    **dict.fromkeys((1020, 1205, 1213, 3572), Failure.LOCKED),
    **dict.fromkeys((1969, 3024), Failure.SLOW),
    **dict.fromkeys((1044, 1142, 1143, 1370), Failure.DENIED),
    **dict.fromkeys((1048, 1062, 1265, 1364, 1451, 1452, 3819, 4025), Failure.CONSTRAINT),
}
# PyMySQL's name for each option that a URL or `~/.my.cnf` may have.
_OPTIONS = {
    **{name: name for name in ("user", "password", "host", "port", "database", "ssl_ca", "ssl_cert", "ssl_key")},
    **dict.fromkeys(("socket", "unix_socket"), "unix_socket"),
}
_OPTION_GROUPS = ("client", "client-server", "client-mariadb", APPLICATION_NAME)
_IGNORED_PARAMETERS = ("charset",)  # text is always asked for in UTF-8

# An idle limit frees the table if we are suspended half-way. Strict mode makes a word outside an ENUM an error.
_SETTINGS = f"lock_wait_timeout = {LOCK_SECONDS}, sql_mode = concat(@@sql_mode, ',STRICT_ALL_TABLES')"
_MARIADB_SETTINGS = (
    f"max_statement_time = {STATEMENT_SECONDS}, idle_transaction_timeout = {DEADLINE:.0f}, innodb_lock_wait_timeout = 0"
)
_MYSQL_SETTINGS = f"max_execution_time = {STATEMENT_SECONDS * 1000}, wait_timeout = 30, innodb_lock_wait_timeout = 1"

_OF_TABLE = "table_schema = :schema AND table_name = :name"
_TABLES = """
    SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = database() AND privileges LIKE '%select%' ORDER BY table_name, ordinal_position
"""
_TABLE = """
    SELECT table_schema, table_name, table_type <> 'VIEW' FROM information_schema.tables
    WHERE table_schema = coalesce(:schema, database()) AND table_name = :name
"""
_INDEXES = f"""
    SELECT index_name, NOT non_unique, column_name, nullable <> 'YES' FROM information_schema.statistics
    WHERE {_OF_TABLE} AND index_type = 'BTREE' ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index
"""
_COLUMN = f"SELECT column_default, column_type FROM information_schema.columns WHERE {_OF_TABLE} AND column_name = :own"
_COLUMN_RULES = f"""
    SELECT column_name, is_nullable = 'NO', column_default IS NOT NULL, privileges LIKE '%update%'
    FROM information_schema.columns WHERE {_OF_TABLE}
"""
_HAS_TRANSACTIONS = f"""
    SELECT engine, transactions = 'YES' FROM information_schema.tables JOIN information_schema.engines USING (engine)
    WHERE {_OF_TABLE}
"""
_SEES_ALL_SESSIONS = """
    SELECT 1 FROM information_schema.user_privileges
    WHERE privilege_type = 'PROCESS' AND replace(grantee, char(39), '') = current_user()
"""
_LONGEST_LOCK_NAME = 64
_LOCKS_AT_ONCE = 500
_TRIGGERS = """
    SELECT trigger_name FROM information_schema.triggers
    WHERE event_object_schema = :schema AND event_object_table = :name AND event_manipulation = 'UPDATE' ORDER BY 1
"""


class MySql(Dialect):
    """A connection to MySQL or MariaDB. What the URL leaves out is taken from `~/.my.cnf`."""

    def __init__(self, url: str) -> None:
        import pymysql

        options = _connection_options(url)
        try:
            self._connection = pymysql.connect(
                **options,
                autocommit=True,
                charset="utf8mb4",
                conv=_DECODERS | pymysql.converters.encoders,
                client_flag=pymysql.constants.CLIENT.FOUND_ROWS,  # else a row that keeps its value is not counted
                connect_timeout=int(DEADLINE),
                read_timeout=int(DEADLINE) + 1,
                write_timeout=int(DEADLINE) + 1,
                program_name=APPLICATION_NAME,
            )
        except (pymysql.Error, OSError, RuntimeError) as error:
            raise ServerError(Failure.UNREACHABLE, str(error.args[-1])) from None
        self._cursor = self._connection.cursor()
        is_mariadb = "MariaDB" in self.execute("SELECT version()").rows[0][0]
        self.execute(f"SET SESSION {_SETTINGS}, {_MARIADB_SETTINGS if is_mariadb else _MYSQL_SETTINGS}")
        self._isolation = ""
        self._is_in_utc = False

    def execute(self, sql: str, parameters: Parameters | None = None) -> QueryResult:
        """Run one statement. PyMySQL does not let the server take several."""
        import pymysql

        pieces, names = split_at_parameters(sql)
        text = "%s".join(piece.replace("%", "%%") for piece in pieces)
        try:
            count = self._cursor.execute(text, [(parameters or {})[name] for name in names])
            return QueryResult(self._cursor.fetchall(), count)
        except pymysql.Error as error:
            failure = _FAILURES.get(error.args[0], Failure.OTHER) if self._connection.open else Failure.UNREACHABLE
            raise ServerError(failure, str(error.args[-1]) or "the connection was lost") from None

    def begin_reading(self) -> None:
        self._begin("REPEATABLE READ", "READ ONLY")

    def begin_writing(self) -> None:
        self._begin("SERIALIZABLE", "READ WRITE")  # under which no one can change a row that we have read

    def _begin(self, isolation: str, access: str) -> None:
        if self._isolation != isolation:
            self.execute(f"SET SESSION TRANSACTION ISOLATION LEVEL {isolation}, {access}")
            self._isolation = isolation
        self.use_utc()
        self.execute(f"START TRANSACTION {access}")

    def use_utc(self) -> None:
        if not self._is_in_utc:
            self.execute("SET time_zone = '+00:00'")
            self._is_in_utc = True

    def use_own_zone(self) -> None:
        self._is_in_utc = False
        self.execute("SET time_zone = DEFAULT")

    def end(self, *, commit: bool) -> None:
        self.execute("COMMIT" if commit else "ROLLBACK")

    def close(self) -> None:
        if self._connection.open:
            self._connection.close()

    def fileno(self) -> int:
        socket = getattr(self._connection, "_sock", None)
        return socket.fileno() if socket else -1

    def table_columns(self) -> dict[str, tuple[str, ...]]:
        return columns_by_table(self.execute(_TABLES).rows)

    def find_table(self, name: str) -> TableKeys | None:
        found = self.execute(_TABLE, _name_parts(name.replace("`", ""))).rows
        if not found:
            return None
        schema, own_name, is_table = found[0]
        full_name, sql = f"{schema}.{own_name}", f"{self.quote(schema)}.{self.quote(own_name)}"
        indexes = self.execute(_INDEXES, _name_parts(full_name)).rows
        return TableKeys.of(full_name, sql, bool(is_table), indexes)

    def column_kinds(self, table: str) -> dict[str, ColumnKind]:
        self.execute(f"SELECT * FROM {table} LIMIT 0")
        cursor: Any = self._cursor
        return {field.name: _kind_of(field.type_code, field.charsetnr) for field in cursor._result.fields}

    def declared_statuses(self, table: TableKeys, column: str) -> DeclaredStatuses:
        found = self.execute(_COLUMN, _name_parts(table.name) | {"own": column}).rows
        if not found:
            return DeclaredStatuses()
        default, type = found[0]
        definition = ""
        if type.startswith("enum("):
            definition = f"CHECK ({self.quote(column)} IN {type.removeprefix('enum')})"
        else:
            with suppress(ServerError):  # it takes a privilege on the whole table
                definition = self.execute(f"SHOW CREATE TABLE {table.sql}").rows[0][1]
        without_charsets = re.sub(r"(?<=[(, ])_[a-z0-9]+(?=')", "", definition)
        return DeclaredStatuses(default_word(default or ""), allowed_words(without_charsets, column))

    def write_rules(self, table: TableKeys | None) -> WriteRules:
        user, is_read_only = self.execute("SELECT current_user(), @@read_only").rows[0]
        if is_read_only not in (0, "OFF"):
            return WriteRules("the server is read-only, as a replica is; name the primary in `reset_database`")
        if table is None:
            return WriteRules()
        named = _name_parts(table.name)
        columns = self.execute(_COLUMN_RULES, named).rows
        obstacle = None
        if not any(may_update for *_, may_update in columns):
            obstacle = f"{user} has no UPDATE on {table.name}; grant it, or set `reset_database`"
        for engine, has_transactions in self.execute(_HAS_TRANSACTIONS, named).rows:
            if not has_transactions:
                obstacle = f"{table.name} is a {engine} table, which has no transactions"
        return WriteRules.of(obstacle, [column[:-1] for column in columns], self.execute(_TRIGGERS, named).rows)

    def clock(self) -> float:
        return float(self.execute("SELECT unix_timestamp(now(6))").rows[0][0])

    def session_starts(self) -> dict[int, float | None]:
        """Give each session the server's own start, since only a restart makes it use a number again."""
        ((_, uptime),) = self.execute("SHOW GLOBAL STATUS LIKE 'Uptime'").rows
        started = (self.clock() - int(uptime)) // 10 * 10  # so that it reads the same each time
        return {number: started for (number,) in self.execute("SELECT id FROM information_schema.processlist").rows}

    def why_sessions_are_hidden(self) -> str:
        return "" if self.execute(_SEES_ALL_SESSIONS).rows else "seeing other users' takes the PROCESS privilege"

    def locks_held(self, keys: Collection[str]) -> dict[str, bool]:
        names = [key for key in keys if len(key) <= _LONGEST_LOCK_NAME]
        held: dict[str, bool] = {}
        for start in range(0, len(names), _LOCKS_AT_ONCE):
            asked = {f"key{place}": name for place, name in enumerate(names[start : start + _LOCKS_AT_ONCE])}
            (holders,) = self.execute("SELECT " + ", ".join(f"is_used_lock(:{each})" for each in asked), {**asked}).rows
            held |= {name: holder is not None for name, holder in zip(asked.values(), holders, strict=True)}
        return held

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def shortened(self, cell: str, length: int) -> str:
        return f"left({cell}, {length})"

    def inside_json(self, cell: str, keys: Sequence[str]) -> str:
        path = "$" + "".join(f"[{key}]" if key.isdecimal() else f".{json.dumps(key)}" for key in keys)
        return f"json_unquote(json_extract({cell}, convert(x'{path.encode().hex()}' USING utf8mb4)))"

    def moment(self, utc_time: str) -> str:
        return utc_time

    def distinct(self, table: str, column: str, condition: str) -> str:
        return f"SELECT {column} AS runroll_value FROM {table} WHERE {condition} GROUP BY {column}"

    def create_index(self, table: TableKeys, name: str, columns: Sequence[str]) -> str:
        parts = []
        for column in columns:
            _, type = self.execute(_COLUMN, _name_parts(table.name) | {"own": column}).rows[0]
            parts.append(self.quote(column) + ("(100)" if type.endswith("text") else ""))
        return f"CREATE INDEX {self.quote(name)} ON {table.sql} ({', '.join(parts)}) LOCK = NONE;"


def _name_parts(name: str) -> Parameters:
    """Return a table's `schema`, which is None if the name has none, and its own `name`."""
    schema, _, own_name = name.rpartition(".")
    return {"schema": schema or None, "name": own_name}


def _kind_of(type_code: int, charset: int) -> ColumnKind:
    kind = _KINDS_BY_TYPE.get(type_code, ColumnKind.OTHER)
    if kind is ColumnKind.TEXT and charset == _BINARY_CHARSET and type_code != _JSON:
        return ColumnKind.BYTES
    return kind


def _connection_options(url: str) -> dict[str, Any]:
    """Return PyMySQL's options: those of the URL, over those of `~/.my.cnf`."""
    try:
        from_url = _url_options(url)
        options: dict[str, Any] = _file_options(os.path.join(own_home(), ".my.cnf")) | from_url
        options["port"] = int(options.get("port", 0))
    except ValueError:  # its text could quote a password
        raise ServerError(
            Failure.UNREACHABLE, "its URL or ~/.my.cnf is malformed, or has an unknown parameter"
        ) from None
    is_remote = options.get("host", "localhost") != "localhost" or "port" in from_url
    if is_remote and "unix_socket" not in from_url:  # the file's socket would lead to another server
        options.pop("unix_socket", None)
    if "ssl_ca" in options:
        options |= {"ssl_verify_cert": True, "ssl_verify_identity": True}
    register_secrets([options.get("password", "")])
    options["password"] = options.get("password", "").encode()
    return options


def _url_options(url: str) -> dict[str, str]:
    """Return the options that a URL states. Raises ValueError if it is malformed or has an unknown parameter."""
    parts = urlsplit(f"mysql://{url.partition('://')[2]}")
    stated = {"user": parts.username, "password": parts.password, "host": parts.hostname, "port": parts.port}
    options = {name: unquote(str(value)) for name, value in (stated | {"database": parts.path[1:]}).items() if value}
    for name, value in parse_qsl(parts.query):
        option = _OPTIONS.get(name.replace("-", "_"))
        if option:
            options[option] = value
        elif name not in _IGNORED_PARAMETERS:
            raise ValueError(name)
    return options


def _file_options(path: str) -> dict[str, str]:
    """Return the client's options from an option file, if there is one. Raises ValueError if it is malformed.

    PyMySQL's own reading fails on `!include`, and lets the file's socket outrank the URL's host.
    """
    parser = configparser.RawConfigParser(allow_no_value=True, strict=False, delimiters="=")
    try:
        parser.read_string("\n".join(_option_lines(path)))
    except configparser.Error:
        raise ValueError(path) from None
    options = {}
    for group in filter(parser.has_section, _OPTION_GROUPS):
        for name, value in parser.items(group):
            if value and (option := _OPTIONS.get(name.replace("-", "_"))):
                quoted = re.match(r"""(["'])(.*)\1""", value)
                options[option] = quoted[2] if quoted else value.partition("#")[0].strip()
    return options


def _option_lines(path: str, depth: int = 0) -> list[str]:
    """Return the lines of an option file and of those that it includes, or none if it can't be read."""
    lines = []
    with suppress(OSError):
        for line in map(str.strip, read_small(path).splitlines()):
            if line.startswith("!include ") and depth < 10:
                lines += _option_lines(line.removeprefix("!include ").strip(), depth + 1)
            elif not line.startswith("!"):
                lines.append(line)
    return lines
