"""The statements that pick and change one row, in any kind of database."""

from collections.abc import Collection

from console.records.edits.json_text import with_values
from console.records.edits.update import NewValues, RecordChange
from console.records.rows import Row
from console.records.sql.parameters import Parameters
from console.records.sql.queries import Quote, key_condition, key_of
from console.records.values import Record


def change_statement(
    table: str,
    key: Record,
    record: Record,
    change: RecordChange,
    quote: Quote,
    *,
    update: str = "UPDATE",
    defaults: Collection[str] = (),
) -> tuple[str, Parameters]:
    """Return the statement for a change, and its parameters. Columns in `defaults` get theirs in place of NULL."""
    where, parameters = key_condition(key, quote)
    if change == "remove":
        return f"DELETE FROM {table} WHERE {where}", parameters
    assignments = []
    for number, (name, value) in enumerate(_new_cells(record, change).items()):
        if value is None and name in defaults:
            assignments.append(f"{quote(name)} = DEFAULT")
        else:
            assignments.append(f"{quote(name)} = :new{number}")
            parameters[f"new{number}"] = value
    return f"{update} {table} SET {', '.join(assignments)} WHERE {where}", parameters


def _new_cells(record: Record, values: NewValues) -> Record:
    """Return the new content of each column that changes. Raises ValueError if the table lacks one."""
    cells: Record = {}
    for (name, *inside), value in values.items():
        if name not in record:
            raise ValueError(f"there is no column {name}")
        if inside:  # JSON kept in a column
            text = cells.get(name, record[name]) or "{}"
            value = with_values(str(text).encode(), {tuple(inside): value}).decode()
        cells[name] = value
    return cells


def backup_entry(row: Row) -> object:
    """Return what a backup keeps of a row: where it is, and all that it held."""
    return {"table": row.address[0], "where": key_of(row.address), "row": row.record}
