"""Changing records inside a text file, all in one write. The store supplies the new text, and this does the rest."""

import time
from collections.abc import Sequence
from typing import Protocol

from console.model.job import Source
from console.records.edits.in_place import LockedFile, open_locked
from console.records.edits.update import PATIENCE, MatchedRow, UpdateRequest, WriteResult
from console.records.faults import ConcurrentWriteError
from console.records.field_mapping import FieldMapping, field_mapping, find_column
from console.records.files import SourceFile, stat_file
from console.records.rows import Row
from console.records.store import StoreTraits
from console.records.values import Column, as_comparable, normalise_job_name, value_at


class RewritableStore(Protocol):
    """What a store must offer for `rewrite_file` to change its files."""

    traits: StoreTraits

    def rows_in(self, data: bytes, file: SourceFile, source: Source) -> list[Row]:
        """Return the records in a file's bytes, at the addresses that the reader gives them."""

    def edited(self, data: bytes, rows: Sequence[Row], matches: Sequence[MatchedRow], request: UpdateRequest) -> bytes:
        """Return the file's bytes with the matched rows changed.

        `rows` are all of the job's rows in the file.
        """


def rewrite_file(request: UpdateRequest, store: RewritableStore) -> WriteResult:
    """Change the targets, which are all in one file, beginning again whenever another writer gets in first."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            with open_locked(request.path, request.workspace) as file:
                return _rewrite_once(file, request, store)
        except ConcurrentWriteError as error:
            if time.monotonic() > deadline:
                raise ValueError(f"{error}; try again") from None
            time.sleep(0.01)


def _rewrite_once(file: LockedFile, request: UpdateRequest, store: RewritableStore) -> WriteResult:
    """Find the targets in a locked file, and change them in one write. Write nothing if none is found."""
    source, is_appended = request.source, store.traits.is_appended
    all_rows = store.rows_in(file.data, stat_file(request.path, source.path), source)
    rows = rows_of_job(all_rows, request)
    matches = request.find_targets(rows, may_be_log=is_appended)
    if not matches:
        return file.result(file.data)
    edited = store.edited(file.data, rows, matches, request)
    written = file.replace(edited, in_lines=is_appended, padding=store.traits.padding)
    request.on_changed(match.identity for match in matches)
    return file.result(written)


def rows_of_job(rows: list[Row], request: UpdateRequest) -> list[Row]:
    """Leave out the rows of a list that belong to other jobs, which may use the same ids."""
    is_list = bool(rows and rows[0].address) and isinstance(rows[0].address[-1], int)
    if not is_list:  # a key, unlike an index, never passes to another record
        return rows
    source = request.source
    mapping = field_mapping(source, request.format)
    if not source.where:
        return _rows_naming(request.workspace.job.name, rows, mapping)
    wanted = [as_comparable(value) for _, value in source.where]
    return [row for row in rows if [_where_value(row, name, mapping) for name, _ in source.where] == wanted]


def _rows_naming(job: str, rows: list[Row], mapping: FieldMapping) -> list[Row]:
    """Return the rows that name this job, or all of them if the file has only one job, by whatever name."""
    key_sets = {tuple(row.record) for row in rows}
    if not any("job" in mapping.fields_for(keys).columns for keys in key_sets):
        return rows
    names = [_comparable_at(row, mapping.fields_for(tuple(row.record)).columns.get("job")) for row in rows]
    normalised = {name: normalise_job_name(name) for name in set(names)}
    if len(set(normalised.values()) - {""}) <= 1:
        return rows
    own = normalise_job_name(job)
    return [row for row, name in zip(rows, names, strict=True) if normalised[name] == own]


def _where_value(row: Row, name: str, mapping: FieldMapping) -> str:
    """Return a row's value for a name in `where`, which is one of its keys or one of our fields."""
    keys = tuple(row.record)
    return _comparable_at(row, find_column(name, keys) or mapping.fields_for(keys).columns.get(name))


def _comparable_at(row: Row, column: Column | None) -> str:
    """Return a row's value in a column as the text that `where` compares, or "" if `column` is None."""
    if not column:
        return ""
    return as_comparable(value_at(row.record, column))
