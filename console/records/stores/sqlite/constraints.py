"""Reading what a SQLite table's definition says about its status column."""

import sqlite3
from contextlib import closing

from console.host.sqlite.reader import DatabaseBusyError, LockFreeReader
from console.model.records import Location
from console.records.edits.update import PATIENCE
from console.records.faults import UnreadableSourceError
from console.records.sql.declared import allowed_words, default_word
from console.records.store import DeclaredStatuses


def read_declared_statuses(location: Location) -> DeclaredStatuses:
    """Read the default and the CHECK of a row's status column. Raises UnreadableSourceError if that fails."""
    if not (location.address and location.status_field):
        return DeclaredStatuses()
    table, column = str(location.address[0]), location.status_field

    def read(connection: sqlite3.Connection) -> tuple[list[tuple[str | None]], list[tuple[str]]]:
        defaults = connection.execute("SELECT dflt_value FROM pragma_table_info(?) WHERE name = ?", (table, column))
        definitions = connection.execute("SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?", (table,))
        return defaults.fetchall(), definitions.fetchall()

    try:
        with closing(LockFreeReader(location.path)) as database:
            defaults, definitions = database.read(read, PATIENCE)
    except (sqlite3.Error, DatabaseBusyError) as error:
        raise UnreadableSourceError(f"the schema of {location.path} can't be read ({error})") from None
    if not (defaults and definitions):
        return DeclaredStatuses()
    return DeclaredStatuses(default_word(defaults[0][0] or ""), allowed_words(definitions[0][0], column))
