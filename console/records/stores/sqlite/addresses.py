"""Finding whole rows by their addresses."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing

from console.host.sqlite.reader import LockFreeReader
from console.records.rows import Address
from console.records.stores.sqlite.schema import ROWID, lenient_text, quote
from console.records.values import Record


class RowKey:
    """What picks the row at an address: its table, and its values in some columns."""

    def __init__(self, address: Address) -> None:
        self.table = str(address[0])
        self.values = dict(zip(map(str, address[1::2]), address[2::2], strict=True))
        self.where = " AND ".join(f"{name if name == ROWID else quote(name)} = ?" for name in self.values)

    def fetch(self, connection: sqlite3.Connection) -> Record | None:
        """Return the whole row, or None if it is gone."""
        connection.text_factory = lenient_text
        cursor = connection.execute(f"SELECT * FROM {quote(self.table)} WHERE {self.where}", [*self.values.values()])
        rows = cursor.fetchall()
        if not rows:
            return None
        return dict(zip((column[0] for column in cursor.description), rows[0], strict=True))


def read_rows(path: str, addresses: Sequence[Address], patience: float) -> list[Record | None]:
    """Read the whole row at each address, without a lock. A row that is gone is None."""
    with closing(LockFreeReader(path)) as database:
        return database.read(lambda connection: [RowKey(each).fetch(connection) for each in addresses], patience)
