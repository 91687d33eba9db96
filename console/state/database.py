"""Where the state database is, which format it has, and how its failures are reported."""

import os
import sqlite3

import msgspec

from console.host.sqlite.reader import DatabaseBusyError
from console.model.errors import RunrollError

FORMAT = 1

# What decoding a row raises after damage that SQLite itself does not notice.
DECODING_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, KeyError, TypeError)


class StateError(RunrollError):
    """The state database can't be read or written."""


def database_path(state_dir: str) -> str:
    """Return the path of the state database in a state folder."""
    return os.path.join(state_dir, "runroll.db")


def read_format(connection: sqlite3.Connection, path: str) -> int:
    """Return the database's format number. Raise if the database is not ours, or is newer than this program."""
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise StateError(f"{path} was written by a newer runroll (format {found}, not {FORMAT}); upgrade runroll")
    if found < 1:
        raise sqlite3.DatabaseError("it is empty, or not runroll's")
    return found


def as_state_error(path: str, error: Exception) -> StateError:
    """Return a StateError that words an error for the operator, with advice on what to do if the file is damaged."""
    cause = str(error)
    if isinstance(error, OSError) and error.strerror:
        cause = error.strerror
    if isinstance(error, DatabaseBusyError):
        return StateError(f"{path} {cause}; try again")
    is_damaged = type(error) is sqlite3.DatabaseError or isinstance(error, DECODING_ERRORS)
    if is_damaged:
        return StateError(f"{path} is damaged ({cause}); restore it, or move it aside to start a new history")
    return StateError(f"{path}: {cause}")
