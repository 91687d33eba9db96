"""Changing records of a JSON or JSON Lines file, all in one write."""

import time
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from itertools import accumulate

from console.model.job import Source
from console.records.edits.in_place import OpenFile, Overtaken, opened
from console.records.edits.json_text import member_spans, span_of, with_values
from console.records.edits.sharing import rows_of_job
from console.records.edits.update import (
    PATIENCE,
    Changed,
    EditTarget,
    EditWorkspace,
    MatchedRow,
    RecordEdit,
    WriteResult,
    matches,
)
from console.records.field_mapping import IMPLIED, field_mapping
from console.records.files import SourceFile, open_source_file, stat_file
from console.records.rows import Row
from console.records.tables.codecs import JsonLines
from console.records.tables.locating import as_record, locate
from console.records.values import parse_json


def edit(edit: RecordEdit, targets: Sequence[EditTarget], workspace: EditWorkspace, changed: Changed) -> WriteResult:
    """Change the targets, which are all in one file, beginning again whenever another writer gets in first."""
    path, deadline = targets[0].location.path, time.monotonic() + PATIENCE
    while True:
        try:
            with opened(path, workspace) as file:
                return _attempt(file, edit, targets, workspace.job.name, changed)
        except Overtaken as overtaken:
            if time.monotonic() > deadline:
                raise ValueError(f"{overtaken}; try again") from None
            time.sleep(0.01)


def _attempt(
    file: OpenFile, edit: RecordEdit, targets: Sequence[EditTarget], job: str, changed: Changed
) -> WriteResult:
    data, location, source = file.data, targets[0].location, edit.source
    seen, in_lines = stat_file(location.path, source.path), location.format == "jsonl"
    rows = line_rows(data, seen) if in_lines else _document_rows(data, seen, source)
    rows = rows_of_job(rows, source, location.format, job)
    found = matches(edit, rows, targets)
    if not found:
        return file.leave(data)
    spans = _line_spans(data, found) if in_lines else _document_spans(data, found)
    changes = []
    for (start, end), match in sorted(zip(spans, found, strict=True), key=lambda pair: pair[0]):
        change = edit.change(match.row, location.format)
        assert isinstance(change, dict)
        values = {() if column == (IMPLIED + "status",) else column: value for column, value in change.items()}
        changes.append((start, end, with_values(data[start:end], values)))
    edited = _spliced(data, changes)
    if in_lines and edit.is_log(rows) and not edit.is_log(rows_of_job(line_rows(edited, seen), source, "jsonl", job)):
        # Only the old lines show that an id which is there twice is one entry, so the new ones follow them.
        edited = _spliced(data, [(start, end, _ended(data[start:end]) + line) for start, end, line in changes])
    file.replace(edited, in_lines=in_lines)
    changed(match.identity for match in found)
    return file.leave(edited)


def _spliced(data: bytes, changes: Sequence[tuple[int, int, bytes]]) -> bytes:
    """Put each text in place of what lies between its start and its end. They are in order."""
    pieces, position = [], 0
    for start, end, text in changes:
        pieces += [data[position:start], text]
        position = end
    return b"".join([*pieces, data[position:]])


def _ended(line: bytes) -> bytes:
    return line.removesuffix(b"\n") + b"\n"


def last_bad_line(path: str) -> int | None:
    """Return the index of the last line of a JSON Lines file that can't be decoded."""
    decode, last = JsonLines().decode, None
    with open_source_file(path) as file:
        for number, line in enumerate(file):
            try:
                decode(line)
            except ValueError:
                last = number
    return last


def line_rows(data: bytes, file: SourceFile) -> list[Row]:
    """Decode each line that holds a record."""
    decode, rows = JsonLines().decode, []
    for number, line in enumerate(BytesIO(data)):
        with suppress(ValueError):
            if (record := decode(line)) is not None:
                rows.append(Row(record, file, (number,)))
    return rows


def _line_spans(data: bytes, found: Sequence[MatchedRow]) -> list[tuple[int, int]]:
    starts = list(accumulate(map(len, BytesIO(data)), initial=0))
    numbers = (int(match.row.address[0]) for match in found)
    return [(starts[number], starts[number + 1]) for number in numbers]


def _document_rows(data: bytes, file: SourceFile, source: Source) -> list[Row]:
    try:
        document = parse_json(data)
    except ValueError:
        raise Overtaken("it is being written, or is no longer JSON") from None
    address, node, is_single = locate(document, source.records, field_mapping(source, "json"), file.name)
    if is_single:
        return [Row(node, file, address)]
    members = node.items() if isinstance(node, dict) else enumerate(node)
    records = ((key, as_record(value, key)) for key, value in members)
    return [Row(record, file, (*address, key)) for key, record in records if record is not None]


def _document_spans(data: bytes, found: Sequence[MatchedRow]) -> list[tuple[int, int]]:
    """Find the text of each record. They are all members of one array or object, unless the file is the record."""
    address = found[0].row.address
    if not address:
        whole = span_of(data, ())
        assert whole is not None
        return [whole]
    return member_spans(data, address[:-1], [match.row.address[-1] for match in found])
