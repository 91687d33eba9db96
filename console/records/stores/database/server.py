"""One connection to each database, used for one short transaction at a time, under a deadline of our own."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from console.host.secrets import read_env_file, read_secret
from console.model.database import DRIVERS, dialect_of
from console.model.errors import RunrollError
from console.model.job import Database
from console.model.registry import Registry
from console.records.faults import SourceBusyError, UnreadableSourceError
from console.records.stores.database.dialect import DEADLINE, STATEMENT_SECONDS, Dialect, Failure, ServerError
from console.text.sanitizing import redact

T = TypeVar("T")

DIALECTS: Registry[type[Dialect]] = Registry(
    "dialect",
    {
        "postgres": "console.records.stores.database.postgres:Postgres",
        "mysql": "console.records.stores.database.mysql:MySql",
    },
)
CHECKS = 10  # in the deadline. They are counted, and not time, so that a suspended process loses only one
LEFT_ALONE = 15.0  # seconds for which a server that did not answer is not asked again, so that no one else waits too

_ADVICE = {
    Failure.UNREACHABLE: "can't be reached ({}); check that the server is up, and `database`",
    Failure.SILENT: f"did not answer in {DEADLINE:.0f} s; look at the server, and at the network",
    Failure.SLOW: f"took more than {STATEMENT_SECONDS} s over a query; `runroll doctor` prints any index that it lacks",
    Failure.DENIED: "does not show this user every row ({}); grant SELECT, and BYPASSRLS where there is row security",
    Failure.LOCKED: "has the table locked, as a migration does; try again",
}

_servers: "WeakValueDictionary[str, Server]" = WeakValueDictionary()  # by URL, for as long as a reader holds one
_silent_until: dict[str, float] = {}  # by URL
_inherited: list[object] = []  # a parent's connections, which its child must neither use nor close


def server_for(database: Database) -> "Server":
    """Return the server that all the sources with this URL share. Raises UnreadableSourceError without a usable URL."""
    url = _url_of(database)
    dialect = dialect_of(url)
    if dialect is None:
        raise UnreadableSourceError(
            f"{database.name} has no URL that starts with postgresql:// or mysql://; correct it"
        )
    try:
        import_module(DRIVERS[dialect])
    except ImportError:
        raise UnreadableSourceError(
            f"{database.name} needs {DRIVERS[dialect]}, which is not installed; run pip install 'runroll[{dialect}]'"
        ) from None
    return _servers.get(url) or _servers.setdefault(url, Server(url, DIALECTS.load(dialect)))


def _url_of(database: Database) -> str:
    """Return a database's URL, reading it if it is a secret. Its password is masked from then on."""
    if database.secret is None:
        return database.url
    try:
        variables = read_env_file(database.env_file, {}) if database.env_file else {}
        return read_secret(database.secret, os.environ | variables)
    except RunrollError as error:
        raise UnreadableSourceError(f"the URL of its database is missing: {error}") from None


def as_source_error(error: ServerError, name: str) -> UnreadableSourceError | SourceBusyError:
    """Say why the database with this name could not be read, and what to do about it."""
    advice = _ADVICE.get(error.failure, "can't be queried ({}); correct `records`")
    message = f"{name} {advice.format(redact(str(error)).replace(';', ','))}"
    return SourceBusyError(message) if error.failure is Failure.LOCKED else UnreadableSourceError(message)


class CommitUnknownError(Exception):
    """The connection was lost while a transaction was being committed, so it may or may not have been."""


class Server:
    """Runs work on a database in a transaction that ends with it. Threads may share one, and take turns."""

    def __init__(self, url: str, dialect: type[Dialect]) -> None:
        self._url, self._dialect = url, dialect
        self._idle: Dialect | None = None
        self._turn = threading.Lock()
        self._pid = os.getpid()

    def __del__(self) -> None:
        if self._idle and self._pid == os.getpid():
            self._idle.close()

    def read(self, work: Callable[[Dialect], T]) -> T:
        """Return what `work` gives in a transaction that can't write. Raises ServerError."""
        return self._run(partial(_Transaction, work, writes=False))

    def write(self, work: Callable[[Dialect], T]) -> T:
        """Return what `work` gives, and commit unless it raises. Raises ServerError or CommitUnknownError."""
        return self._run(partial(_Transaction, work, writes=True))

    def ask_again(self) -> None:
        """Ask the server next time, even if it has only just failed to answer."""
        _silent_until.pop(self._url, None)

    def _run(self, make: "Callable[[], _Transaction[T]]") -> T:
        if self._pid != os.getpid():
            _inherited.append(self._idle)
            self._idle, self._turn, self._pid = None, threading.Lock(), os.getpid()
        with self._turn:
            if time.monotonic() < _silent_until.get(self._url, 0):
                raise ServerError(Failure.SILENT, f"it did not answer in {DEADLINE:.0f} s")
            transaction, idle, self._idle = make(), self._idle, None
            try:
                return transaction.run(idle, partial(self._dialect, self._url))
            finally:
                self._idle = transaction.reusable_connection
                if transaction.is_given_up:
                    _silent_until[self._url] = time.monotonic() + LEFT_ALONE


class _Transaction(Generic[T]):
    """One transaction, made in a thread of its own so that a frozen server or resolver can be left behind."""

    _result: T

    def __init__(self, work: Callable[[Dialect], T], *, writes: bool) -> None:
        self._work, self._writes = work, writes
        self._connection: Dialect | None = None
        self._error: Exception | None = None
        self._is_committing = False
        self._deciding = threading.Lock()  # between committing and giving up
        self.is_given_up = False

    @property
    def reusable_connection(self) -> Dialect | None:
        """The connection, if it is open and outside any transaction."""
        return None if self.is_given_up else self._connection

    def run(self, idle: Dialect | None, connect: Callable[[], Dialect]) -> T:
        """Do the work on an idle connection, or on a new one if there is none or the server has closed it."""
        thread = threading.Thread(target=self._run_in_thread, args=(idle, connect), daemon=True)
        thread.start()
        try:
            for _ in range(CHECKS):
                thread.join(DEADLINE / CHECKS)
        finally:
            if thread.is_alive():
                self._give_up()
        error = (
            ServerError(Failure.SILENT, f"it did not answer in {DEADLINE:.0f} s") if self.is_given_up else self._error
        )
        if error is None:
            return self._result
        is_lost = isinstance(error, ServerError) and error.failure in (Failure.SILENT, Failure.UNREACHABLE)
        if is_lost and self._is_committing:
            raise CommitUnknownError(str(error))
        raise error

    def _give_up(self) -> None:
        """Forbid the commit, and cut the connection, which ends the thread and rolls back."""
        with self._deciding:
            self.is_given_up = True
            connection = self._connection
        if connection:
            with suppress(Exception), socket.socket(fileno=os.dup(connection.fileno())) as link:
                link.shutdown(socket.SHUT_RDWR)

    def _run_in_thread(self, idle: Dialect | None, connect: Callable[[], Dialect]) -> None:
        try:
            connection = self._begin(idle, connect)
            self._result = self._work(connection)
            with self._deciding:
                self._is_committing = self._writes and not self.is_given_up
            connection.end(commit=self._is_committing)
        except Exception as error:
            self._error = error
            self._roll_back()
        if self.is_given_up:
            self._disconnect()

    def _begin(self, idle: Dialect | None, connect: Callable[[], Dialect]) -> Dialect:
        self._connection = connection = idle or connect()
        try:
            if self._writes:
                connection.begin_writing()
            else:
                connection.begin_reading()
        except ServerError:
            if idle is None or self.is_given_up:
                raise
            self._disconnect()
            return self._begin(None, connect)
        return connection

    def _roll_back(self) -> None:
        try:
            if self._connection:
                self._connection.end(commit=False)
        except Exception:
            self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(Exception):
                connection.close()
