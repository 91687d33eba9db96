"""Telling a job's records from those of other jobs in the same file, which may use the same ids."""

from console.model.job import Source
from console.records.field_mapping import FieldMapping, field_mapping, find_column
from console.records.rows import Row
from console.records.values import as_comparable, normalise_job_name, value_at


def rows_of_job(rows: list[Row], source: Source, format: str, job: str) -> list[Row]:
    """Leave out the rows of a list that `where`, or the job that they name, gives to another job."""
    is_list = bool(rows and rows[0].address) and isinstance(rows[0].address[-1], int)
    if not is_list:  # a key, unlike an index, never passes to another record
        return rows
    layout = field_mapping(source, format)
    if source.where:
        wanted = [as_comparable(value) for _, value in source.where]
        return [row for row in rows if [_value(row, name, layout) for name, _ in source.where] == wanted]
    shapes = {tuple(row.record) for row in rows}
    if not any("job" in layout.fields_for(keys).columns for keys in shapes):
        return rows
    names = [_job_named(row, layout) for row in rows]
    loose = {name: normalise_job_name(name) for name in set(names)}
    if len(set(loose.values()) - {""}) <= 1:  # by whatever name, the file has only one job
        return rows
    own = normalise_job_name(job)
    return [row for row, name in zip(rows, names, strict=True) if loose[name] == own]


def _value(row: Row, name: str, layout: FieldMapping) -> str:
    keys = tuple(row.record)
    column = find_column(name, keys) or layout.fields_for(keys).columns.get(name)
    return as_comparable(value_at(row.record, column)) if column else ""


def _job_named(row: Row, layout: FieldMapping) -> str:
    column = layout.fields_for(tuple(row.record)).columns.get("job")
    return as_comparable(value_at(row.record, column)) if column else ""
