"""What to write in a manifest to close it."""

import json
import re
from datetime import UTC, datetime

from console.model.job import Scalar, Source
from console.model.records import Outcome, Run
from console.records.edits.json_text import with_values
from console.records.edits.update import Values
from console.records.field_mapping import FieldMapping, RecordFields, find_column
from console.records.rows import Row
from console.records.runs import run_from_record
from console.records.tables.index import epoch_unit
from console.records.values import Column, Record, normalise_name, parse_json
from console.text.words import iso

_END_FOR = {"starttime": "end_time", "startdate": "end_date", "start": "end"}


def closing_values(source: Source, layout: FieldMapping, row: Row, format: str, ended: float) -> Values:
    """Raises ValueError if the manifest would still be open with them."""
    shape, keys = layout.fields_for(tuple(row.record)), tuple(row.record)
    mapped = {field: tuple(name.split(".")) for field, name in source.fields}

    def column_for(name: str) -> Column:
        return find_column(name, keys) or shape.columns.get(name) or mapped.get(name) or tuple(name.split("."))

    end = (
        shape.columns.get("end")
        or mapped.get("end")
        or (_END_FOR.get(normalise_name(shape.names.get("start", "")), "finished_at"),)
    )
    has_room = format != "sqlite" or end[0] in row.record
    end_time: Values = {end: _like_its_start(ended, shape, row.record, layout)} if has_room else {}
    if isinstance(source.close, tuple):
        values: Values = {column_for(name): value for name, value in source.close}
        choices = [values, end_time | values]
    else:
        status = shape.columns.get("status") or mapped.get("status") or ("status",)
        choices = [{status: False if shape.has_boolean_status else "crashed"} | end_time]
    for values in choices:
        run = _as_closed(row, values, layout, format)
        if run is None or run.outcome is not Outcome.RUNNING:
            return values
    raise ValueError("it would still be open with the values in `close`; give a status there that is not a running one")


def _as_closed(row: Row, values: Values, layout: FieldMapping, format: str) -> Run | None:
    record = dict(row.record)
    for (name, *inside), value in values.items():
        held = record.get(name) or {}
        text = (held if isinstance(held, str) else json.dumps(held, default=str)).encode()
        record[name] = parse_json(with_values(text, {tuple(inside): value})) if inside else value
    return run_from_record(Row(record, row.file, row.address), layout, format, records_ends=True)


def _like_its_start(time: float, shape: RecordFields, record: Record, layout: FieldMapping) -> Scalar:
    """The job's own code may read the manifest again, so the end is spelled as its start is."""
    values = shape.values(record)
    start = values.get("start") or values.get("at")
    local = datetime.fromtimestamp(int(time), shape.zones["end"])
    if time_format := layout.settings.time_format:
        return str(int(time)) if time_format == "%s" else local.strftime(time_format)
    if isinstance(start, int | float) or re.fullmatch(r"[0-9]{9,}", str(start)):
        epoch = int(time * epoch_unit(float(start or 0)))
        return str(epoch) if isinstance(start, str) else epoch
    if spelled := re.fullmatch(r"[0-9-]{10}([T ])[0-9:.]+([+-][0-9:]+)?", str(start)):
        return (local.astimezone(UTC) if spelled[2] else local.replace(tzinfo=None)).isoformat(spelled[1])
    return iso(time)
