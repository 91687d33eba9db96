"""`Dialect`, the protocol behind which each kind of server is spoken to, and what it says of a table."""

import os
from collections.abc import Collection, Sequence
from enum import Enum, auto
from itertools import groupby, takewhile
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from console.host.users import current_user
from console.records.sql.parameters import Parameters
from console.records.store import DeclaredStatuses

STATEMENT_SECONDS = 4  # after which the server gives up a statement
DEADLINE = 5.0  # seconds after which we give up on the server, as a frozen one enforces no limit
LOCK_SECONDS = 1  # for which a read waits while a table is being altered
APPLICATION_NAME = "runroll"


class Failure(Enum):
    """Why a server did not do what was asked."""

    UNREACHABLE = auto()  # there is no connection, or it was lost
    SILENT = auto()  # it did not answer by the deadline
    SLOW = auto()  # it gave up the statement
    LOCKED = auto()  # another session holds a lock, or has just changed the row
    DENIED = auto()
    CONSTRAINT = auto()  # the table refuses a value
    OTHER = auto()


class ServerError(Exception):
    """A server did not do what was asked. The text is the server's own."""

    def __init__(self, failure: Failure, message: str) -> None:
        super().__init__(message)
        self.failure = failure


class ColumnKind(Enum):
    """What a column holds, as far as that decides how it is queried."""

    INTEGER = auto()
    NUMBER = auto()
    MOMENT = auto()  # a time that the server knows the zone of
    LOCAL_TIME = auto()  # a date, or a time with no zone
    TEXT = auto()  # which may be long; JSON too
    BYTES = auto()
    OTHER = auto()


class QueryResult(NamedTuple):
    """What a statement gave. Values are numbers, booleans, text, bytes or None; times and JSON come as text."""

    rows: Sequence[tuple[Any, ...]]
    matched: int  # how many rows


class TableKeys(Struct, frozen=True):
    """What a server's catalog says of a table or a view."""

    name: str  # with its schema, for a person
    sql: str
    is_table: bool
    key: tuple[str, ...] = ()  # the primary key, or else a unique one that is never empty
    indexes: tuple[tuple[str, ...], ...] = ()  # the leading columns of each that is sorted and covers every row

    @classmethod
    def of(cls, name: str, sql: str, is_table: bool, indexed: Sequence[tuple[Any, ...]]) -> "TableKeys":
        """Describe a table, given a row for each column of each index, in order and with the primary key first.

        A row has the index, whether it is unique, the column or None for an expression, and whether that is NOT NULL.
        """
        indexes = [list(columns) for _, columns in groupby(indexed, itemgetter(0))]
        keys = (index for index in indexes if all(is_unique and required for _, is_unique, _, required in index))
        key = tuple(column for _, _, column, _ in next(keys, ()))
        leading = tuple(tuple(takewhile(bool, (column for _, _, column, _ in index))) for index in indexes)
        return cls(name, sql, is_table, key, leading)


class WriteRules(Struct, frozen=True):
    """What bears on changing a table's rows."""

    obstacle: str | None = None  # why no row can be changed
    required: frozenset[str] = frozenset()  # the columns that can't be NULL
    with_default: frozenset[str] = frozenset()
    triggers: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, obstacle: str | None, columns: Sequence[tuple[Any, ...]], triggers: Sequence[tuple[Any, ...]]
    ) -> "WriteRules":
        """Gather the rules, given each column's name, whether it is NOT NULL, and whether it has a default."""
        required = frozenset(name for name, is_required, _ in columns if is_required)
        with_default = frozenset(name for name, _, has_default in columns if has_default)
        return cls(obstacle, required, with_default, tuple(name for (name,) in triggers))


class Dialect(Protocol):
    """One connection to a server, and the SQL in which such servers differ. Any method may raise ServerError.

    Parameters are written `:name`. A driver is imported only when a connection is made.
    """

    def __init__(self, url: str) -> None:
        """Connect."""

    def execute(self, sql: str, parameters: Parameters | None = None) -> QueryResult:
        """Run one statement. Text that holds several is refused."""

    def begin_reading(self) -> None:
        """Begin a transaction that sees one state, takes no row lock and can't write, and limit its time."""

    def begin_writing(self) -> None:
        """Begin a transaction that waits for no lock, and fails if a row that it read is changed under it."""

    def use_own_zone(self) -> None:
        """Make the rest of a transaction's `now()` what it is for the job. Times may then be read wrongly."""
        return

    def use_utc(self) -> None:
        """Undo `use_own_zone`."""
        return

    def end(self, *, commit: bool) -> None:
        """Commit or roll back."""

    def close(self) -> None:
        """Close the connection."""

    def fileno(self) -> int:
        """Return the descriptor of the connection's socket."""

    def change_marker(self) -> object:
        """Return a value that differs after any commit, or None if the server has no such thing."""
        return None

    def table_columns(self) -> dict[str, tuple[str, ...]]:
        """Return the columns of each table and view that this user may read, named as `records` would name it."""

    def find_table(self, name: str) -> TableKeys | None:
        """Look up a table or a view, which may be named with its schema. Return None if there is none."""

    def column_kinds(self, table: str) -> dict[str, ColumnKind]:
        """Return the columns of what follows FROM."""

    def declared_statuses(self, table: TableKeys, column: str) -> DeclaredStatuses:
        """Return a column's default, and the words that its enum or its CHECK allows."""

    def write_rules(self, table: TableKeys | None) -> WriteRules:
        """Return what bears on changing a table or, with None, anything on this server."""

    def clock(self) -> float:
        """Return the server's time, in seconds since the epoch."""

    def session_starts(self) -> dict[int, float | None]:
        """Return the open sessions by number, each with a time before which it had not begun, if that may be seen."""

    def why_sessions_are_hidden(self) -> str:
        """Say why `session_starts` may leave some out, or return "" if it has them all."""
        return ""

    def locks_held(self, keys: Collection[str]) -> dict[str, bool]:
        """Return whether each advisory lock is held, without trying it. A key that no lock could have is left out."""

    def quote(self, name: str) -> str:
        """Quote the name of a column."""

    def shortened(self, cell: str, length: int) -> str:
        """Return SQL for the first characters of a column of text or JSON."""

    def inside_json(self, cell: str, keys: Sequence[str]) -> str:
        """Return SQL for the text of a value inside a column of JSON."""

    def moment(self, utc_time: str) -> str:
        """Spell a time in UTC, given with no zone, for comparing with a `MOMENT`."""

    def distinct(self, table: str, column: str, condition: str) -> str:
        """Build the quickest query for the different values of a column that has an index, as `runroll_value`."""

    def create_index(self, table: TableKeys, name: str, columns: Sequence[str]) -> str:
        """Return the statement that adds an index without stopping the table's writers."""


def columns_by_table(rows: Sequence[tuple[Any, ...]]) -> dict[str, tuple[str, ...]]:
    """Gather rows of a table's name and a column's, which come table by table."""
    return {table: tuple(column for _, column in columns) for table, columns in groupby(rows, itemgetter(0))}


def own_home() -> str:
    """Return the folder with this user's client files. $HOME is still root's after root has become a job's user."""
    home = os.path.expanduser("~")
    try:
        is_ours = os.geteuid() in (0, os.stat(home).st_uid)
    except OSError:
        is_ours = False
    return home if is_ours else current_user().home
