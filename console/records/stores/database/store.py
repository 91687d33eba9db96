"""The store for tables in PostgreSQL, MySQL and MariaDB."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from console.model.evidence import ServerEvidence
from console.model.job import Source
from console.model.records import Location, Owner
from console.model.scheduler import Problem
from console.records.claim_columns import claim_in
from console.records.faults import SourceBusyError, UnreadableSourceError
from console.records.files import FileListing, SourceFile, stand_in_file
from console.records.rows import Address, Row
from console.records.store import DeclaredStatuses, RecordStore, SharedIndexes, StoreReader, StoreTraits
from console.records.stores.database.reader import DatabaseReader
from console.records.stores.database.server import server_for
from console.records.stores.database.sessions import ask_about_owners
from console.records.stores.database.whole_rows import ask_about_table, fetch_whole_rows
from console.records.values import Record

if TYPE_CHECKING:
    from console.records.edits.update import UpdateRequest, WriteResult


class DatabaseStore(RecordStore):
    """Reads and changes a table's rows. An address is the table, then each column that picks the row, and its value."""

    traits = StoreTraits(label="database", default_zone="UTC", is_database=True, is_on_disk=False, clears_claims=True)

    def __init__(self, name: str) -> None:
        self.name = name

    def list_files(self, path: str) -> FileListing:
        """List the one file that stands in for the database."""
        return FileListing((stand_in_file(path),))

    def place_key(self, path: str) -> str:
        """Return the same for every database, since one may have many URLs. Addresses tell its tables apart."""
        return "a database server"

    def open(self, source: Source, indexes: SharedIndexes) -> StoreReader:
        """Return a reader, which connects when it is first used."""
        return DatabaseReader(source, self.name)

    def describe(self, file: SourceFile, address: Address) -> str:
        """Name the table and the row's key or, for a row that has none, the database."""
        if not address:
            return file.name
        return f"{address[0]}, row {self.row_key(address)}"

    def row_key(self, address: Address) -> str:
        """Return the values of the row's key, joined by "/". Return "" if it has no address."""
        return "/".join(map(str, address[2::2]))

    def whole_records(self, source: Source, rows: Sequence[Row]) -> list[Record]:
        """Read the rows again with every column. A row with no address stays as it was read."""
        addresses = [row.address for row in rows if row.address]
        if not (addresses and source.database):
            return [row.record for row in rows]
        server = server_for(source.database)
        found = ask_about_table(
            server, source, lambda dialect, table: fetch_whole_rows(dialect, table, source, addresses)
        )
        whole = {row.address: row.record for row in found}
        return [whole.get(row.address, row.record) for row in rows]

    def why_read_only(self, source: Source, location: Location) -> str | None:
        """Say why the row could not be changed, or return None if it could. The server is asked."""
        from console.records.stores.database.writing import why_unchangeable

        return why_unchangeable(source, location)

    def claim_of(self, record: Record) -> tuple[tuple[str, str], ...]:
        """Return the columns that change when an entry is claimed again."""
        return claim_in(record)

    def ask_about_owners(self, source: Source, owners: Sequence[Owner]) -> ServerEvidence:
        """Ask the server for its time, and for the owners' sessions and locks."""
        return ask_about_owners(source, owners)

    def side_effects(self, source: Source) -> list[str]:
        """Name the table's triggers."""
        from console.records.stores.database.writing import triggers_of

        return [f"the table's trigger {name} will run" for name in triggers_of(source)]

    def update(self, request: "UpdateRequest") -> "list[WriteResult]":
        """Change the targets' rows in one transaction. If any is not as planned, none is changed."""
        from console.records.stores.database.writing import RowUpdate

        return [RowUpdate(request).apply()]

    def declared_statuses(self, source: Source, location: Location) -> DeclaredStatuses:
        """Return the status column's default, and the words that its enum or CHECK allows."""
        from console.records.stores.database.writing import read_declared_statuses

        return read_declared_statuses(source, location)

    def check_setup(self, source: Source) -> Iterator[Problem]:
        """Advise the index that a large table lacks."""
        try:
            missing = DatabaseReader(source, self.name).missing_index()
        except (UnreadableSourceError, SourceBusyError):  # the board says why
            return
        if missing:
            table, statement = missing
            yield Problem("index", f"{table} lacks an index, so each look reads the whole table", statement, "advice")
