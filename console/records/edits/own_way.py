"""What a source's own settings say of resetting it, whatever its format: `readonly`, `clear` and the tool's own way."""

from collections.abc import Iterable

from console.model.job import Source
from console.model.records import Location
from console.model.scheduler import command_line
from console.records.claim_columns import is_claim_column
from console.records.field_mapping import find_column
from console.records.sql.parameters import split_at_parameters
from console.records.stores import store_for
from console.records.values import Column


def why_read_only(source: Source, location: Location) -> str | None:
    """Return a phrase that says why a reset could not change the record there, or None if it could."""
    store = store_for(location.format)
    if source.readonly:
        return f"the {source.role} has `readonly = true`"
    if source.reset_command:
        return None
    if source.reset_sql and not store.traits.is_database:
        return f"`reset_sql` needs a database, and this is {store.traits.label}; use `reset_command`"
    return store.why_read_only(source, location)


def takes_status(source: Source) -> bool:
    """Return whether a reset writes the status that we choose. The tool's own way does only if it names that."""
    if source.reset_sql:
        return "status" in split_at_parameters(source.reset_sql)[1]
    return not source.reset_command or "RUNROLL_STATUS" in command_line(source.reset_command)


def names_to_clear(source: Source, format: str, keys: Iterable[str]) -> tuple[str, ...]:
    """Return the names of what a reset empties with an entry's status: those in `clear`, else a server's claim."""
    if source.clear is not None:
        return source.clear
    if source.reset_sql or source.reset_command or not store_for(format).traits.clears_claims:
        return ()
    return tuple(filter(is_claim_column, keys))


def columns_to_clear(source: Source, format: str, keys: tuple[str, ...]) -> list[Column]:
    """Return the columns of a record that a reset empties. Raises ValueError if a table lacks one in `clear`."""
    columns = {name: find_column(name, keys) for name in names_to_clear(source, format, keys)}
    missing = [name for name, column in columns.items() if column is None]
    if missing and store_for(format).traits.is_database:
        raise ValueError(f"`clear` names {missing[0]}, and there is no such column")
    return list(filter(None, columns.values()))
