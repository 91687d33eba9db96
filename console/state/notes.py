"""Turning notes into rows of the `notes` table, and back."""

import sqlite3
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from console.model.notes import Note, NoteT
from console.state.rows import as_json, storable
from console.text.sanitizing import escape_surrogates


class NoteRow(NamedTuple):
    job: str
    kind: str
    at: float
    subject: str = ""
    text: str = ""
    number: float | None = None


def note_row(note: Note) -> NoteRow:
    """Return a note as it is stored, with any secret in its free text masked."""
    storage = note.storage
    row = NoteRow(note.job, storage.kind, note.at)
    if storage.subject:
        row = row._replace(subject=escape_surrogates(getattr(note, storage.subject)))
    if storage.text:
        row = row._replace(text=_stored_text(getattr(note, storage.text), storage.is_redacted))
    if storage.number:
        row = row._replace(number=getattr(note, storage.number))
    return row


def _stored_text(value: object, is_redacted: bool) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return as_json(value)
    if is_redacted:
        return storable(value)
    return escape_surrogates(value)


def select_notes(
    connection: sqlite3.Connection, classes: Sequence[type[NoteT]], clause: str, *values: object
) -> list[NoteT]:
    """Return the notes of these classes that meet a further SQL clause, such as `AND job = ?`."""
    by_kind = {each.storage.kind: each for each in classes}
    marks = ", ".join("?" * len(by_kind))
    sql = f"SELECT {', '.join(NoteRow._fields)} FROM notes WHERE kind IN ({marks}) {clause}"
    rows = map(NoteRow._make, connection.execute(sql, (*by_kind, *values)))
    return [_note_from(by_kind[row.kind], row) for row in rows]


def _note_from(note_class: type[NoteT], row: NoteRow) -> NoteT:
    storage, types = note_class.storage, note_class.__annotations__
    fields: dict[str, Any] = {}
    if storage.subject:
        fields[storage.subject] = row.subject
    if storage.text:
        fields[storage.text] = _read_text(row.text, types[storage.text])
    if storage.number:
        is_flag = row.number is not None and types[storage.number] in (bool, bool | None)
        fields[storage.number] = bool(row.number) if is_flag else row.number
    return note_class(row.job, row.at, **fields)


def _read_text(text: str, field_type: Any) -> object:
    if field_type is str:
        return text
    return msgspec.json.decode(text or "null", type=field_type)
