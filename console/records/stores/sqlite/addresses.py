"""Finding whole rows by their addresses."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing

from console.host.sqlite.reader import LockFreeReader
from console.records.rows import Address
from console.records.sql.queries import key_condition, key_of, quote
from console.records.stores.sqlite.schema import ROWID, lenient_text
from console.records.values import Record


def quote_column(name: str) -> str:
    """Quote a column's name, unless it is the row id."""
    return name if name == ROWID else quote(name)


def fetch_row(connection: sqlite3.Connection, address: Address) -> Record | None:
    """Return the whole row at an address, or None if it is gone."""
    connection.text_factory = lenient_text
    where, parameters = key_condition(key_of(address), quote_column)
    cursor = connection.execute(f"SELECT * FROM {quote(str(address[0]))} WHERE {where}", parameters)
    rows = cursor.fetchall()
    if not rows:
        return None
    return dict(zip((column[0] for column in cursor.description), rows[0], strict=True))


def read_rows(path: str, addresses: Sequence[Address], patience: float) -> list[Record | None]:
    """Read the whole row at each address, without a lock. A row that is gone is None."""
    with closing(LockFreeReader(path)) as database:
        return database.read(lambda connection: [fetch_row(connection, each) for each in addresses], patience)
