"""Finding whole rows by their addresses, outside any refresh."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from console.model.job import Source
from console.records.faults import UnreadableSourceError
from console.records.field_mapping import field_mapping
from console.records.files import stand_in_file
from console.records.rows import Address, Row
from console.records.sql.parameters import Parameters, parameter_list
from console.records.sql.queries import key_condition, key_of
from console.records.stores.database.dialect import ColumnKind, Dialect, ServerError
from console.records.stores.database.server import Server, as_source_error
from console.records.stores.database.table import ServerTable, find_table
from console.records.values import Record

T = TypeVar("T")

ROWS_AT_ONCE = 500


def ask_about_table(server: Server, source: Source, ask: Callable[[Dialect, ServerTable], T]) -> T:
    """Ask something about a source's table, with no lock. Raises UnreadableSourceError."""
    mapping = field_mapping(source, "database")
    try:
        return server.read(lambda dialect: ask(dialect, find_table(dialect, source.records, mapping, source.path)))
    except ServerError as error:
        raise UnreadableSourceError(str(as_source_error(error, source.path))) from None


def key_at(table: ServerTable, address: Address) -> Record:
    """Return the values that pick the row at an address, in which bytes are spelled in hexadecimal."""
    key = key_of(address)
    return key | {name: bytes.fromhex(key[name]) for name in key if table.columns.get(name) is ColumnKind.BYTES}


def fetch_whole_rows(
    dialect: Dialect, table: ServerTable, source: Source, addresses: Sequence[Address], *, lock: bool = False
) -> list[Row]:
    """Fetch the rows that are still at these addresses, of which there is at least one."""
    keys = [key_at(table, address) for address in addresses]
    locking = "FOR UPDATE NOWAIT" if lock else ""
    rows: list[tuple[Any, ...]] = []
    for condition, parameters in _conditions(dialect, keys):
        rows += dialect.execute(f"SELECT * FROM {table.keys.sql} WHERE {condition} {locking}", parameters).rows
    records = (dict(zip(table.columns, row, strict=True)) for row in rows)
    file = stand_in_file(source.path)
    return [Row(record, file, table.address(record, tuple(keys[0]))) for record in records]


def _conditions(dialect: Dialect, keys: list[Record]) -> Iterator[tuple[str, Parameters]]:
    """Yield conditions that together pick the rows with these keys: many at once if the key is one column."""
    name, *others = keys[0]
    if others:
        yield from (key_condition(key, dialect.quote) for key in keys)
        return
    for start in range(0, len(keys), ROWS_AT_ONCE):
        parameters: Parameters = {}
        names = parameter_list("key", (key[name] for key in keys[start : start + ROWS_AT_ONCE]), parameters)
        yield f"{dialect.quote(name)} IN ({names})", parameters
