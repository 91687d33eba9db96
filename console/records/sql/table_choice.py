"""Telling from a table's columns whether it may hold a source's records."""

from console.records.field_mapping import TIME_FIELDS, FieldMapping


def suitability(columns: tuple[str, ...], mapping: FieldMapping) -> int:
    """Rate from 0 to 2 how well a table's columns suit the source. Higher is better.

    A queue scores 1 for a status. Any other source scores 1 for a time, and 2 for a time with a result.
    """
    fields = mapping.fields_for(columns).columns.keys()
    if mapping.settings.role == "queue":
        return int("status" in fields)
    if fields.isdisjoint(TIME_FIELDS):
        return 0
    if fields.isdisjoint(("status", "exit_code", "end")):
        return 1
    return 2
