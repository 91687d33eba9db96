"""Turning runs and notes into rows of the state database, and back."""

import sqlite3
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from console.model.notes import Note, NoteT
from console.model.records import Outcome, Process, Run, StepRecord
from console.text.sanitizing import escape_surrogates, redact


def storable(text: str) -> str:
    """Return free text as it may be stored: valid UTF-8, with its secrets masked."""
    return escape_surrogates(redact(text))


def as_json(value: object) -> str:
    """Encode a value as JSON text."""
    return msgspec.json.encode(value).decode()


# Runs

# The columns that hold the field of the same name as it is, and those whose value is converted.
_PLAIN_COLUMNS = (
    *("id", "key", "started", "ended", "slot", "last_slot"),
    *("exit_code", "items", "stage", "entry", "log", "host", "trigger", "actor", "skip"),
)
_CONVERTED_COLUMNS = ("outcome", "reason", "steps", "job_process", "wrapper_process")
RUN_COLUMNS = (*_PLAIN_COLUMNS, *_CONVERTED_COLUMNS)
QUOTED_RUN_COLUMNS = tuple(f'"{column}"' for column in RUN_COLUMNS)

_SELECT_RUNS = f"SELECT seq, {', '.join(QUOTED_RUN_COLUMNS)} FROM runs "
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_decode_steps = msgspec.json.Decoder(tuple[StepRecord, ...]).decode
_decode_fields = msgspec.json.Decoder(dict[str, Any] | None).decode
_decode_process = msgspec.json.Decoder(Process | None).decode


def run_row(run: Run) -> tuple[object, ...]:
    """Return a run's values in the order of `RUN_COLUMNS`, with any secret in its reasons masked."""
    plain_values = [_replace_surrogates(getattr(run, column)) for column in _PLAIN_COLUMNS]
    steps = [replace(step, reason=storable(step.reason)) for step in run.steps]
    return (
        *plain_values,
        run.outcome.value,
        storable(run.reason),
        as_json(steps),
        as_json(run.group),
        as_json(_stored_wrapper(run)),
    )


def _stored_wrapper(run: Run) -> dict[str, object] | None:
    """Return what the column `wrapper_process` holds: the wrapper's process, and the machine that it was on."""
    if run.wrapper is None:
        return None
    return asdict(run.wrapper) | {"machine": run.machine}


def _replace_surrogates(value: object) -> object:
    """Make text valid UTF-8, which is all that SQLite takes. Return any other value as it is."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return value


def select_runs(connection: sqlite3.Connection, clause: str, *values: object) -> list[Run]:
    """Return the runs that an SQL clause picks, such as `WHERE job = ? ORDER BY seq`."""
    return list(map(_run_from_row, connection.execute(_SELECT_RUNS + clause, values)))


def _run_from_row(row: tuple[Any, ...]) -> Run:
    """Make a run from its `seq`, followed by its values in the order of `RUN_COLUMNS`."""
    serial, run_id, key, started, ended, slot, last_slot = row[:7]
    exit_code, items, stage, entry, log, host, trigger, actor, skip = row[7:16]
    outcome, reason, steps, group, wrapper = row[16:]
    duration = None
    if ended is not None and outcome != "crashed":  # a crash's end is only when it was noticed
        duration = ended - started
    return Run(
        _OUTCOMES[outcome],
        started,
        ended,
        slot=slot,
        id=run_id,
        key=key,
        duration=duration,
        exit_code=exit_code,
        reason=reason,
        items=items,
        stage=stage,
        entry=entry,
        log=log,
        host=host,
        origin="own",
        trigger=trigger,
        actor=actor,
        machine=None if outcome == "ok" else (_decode_fields(wrapper) or {}).get("machine"),
        group=_decode_process(group),
        wrapper=_decode_process(wrapper),
        steps=_decode_steps(steps),
        skip=skip,
        last_slot=last_slot,
        serial=serial,
    )


# Notes


class NoteRow(NamedTuple):
    """A row of the `notes` table. A note's class says which of its fields go in the last three columns."""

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
        row = row._replace(text=_encode_note_text(getattr(note, storage.text), storage.is_redacted))
    if storage.number:
        row = row._replace(number=getattr(note, storage.number))
    return row


def _encode_note_text(value: object, is_redacted: bool) -> str:
    """Return a field as a note's `text` column holds it: "" for None, text as text, and anything else as JSON."""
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
    select, class_by_kind = _note_query(tuple(classes))
    rows = map(NoteRow._make, connection.execute(f"{select} {clause}", values))
    return [note_from_row(class_by_kind[row.kind], row) for row in rows]


@cache
def _note_query(classes: tuple[Any, ...]) -> tuple[str, dict[str, Any]]:
    """Return the start of a query for the notes of these classes, and the class of each kind that it selects."""
    class_by_kind = {note_class.storage.kind: note_class for note_class in classes}
    kinds = ", ".join(f"'{kind}'" for kind in class_by_kind)
    return f"SELECT {', '.join(NoteRow._fields)} FROM notes WHERE kind IN ({kinds})", class_by_kind


def note_from_row(note_class: type[NoteT], row: NoteRow) -> NoteT:
    """Make a note of this class from its row."""
    storage = note_class.storage
    field_types = note_class.__annotations__
    fields: dict[str, Any] = {}
    if storage.subject:
        fields[storage.subject] = row.subject
    if storage.text:
        fields[storage.text] = _decode_note_text(row.text, field_types[storage.text])
    if storage.number:
        fields[storage.number] = _decode_note_number(row.number, field_types[storage.number])
    return note_class(row.job, row.at, **fields)


def _decode_note_text(text: str, field_type: Any) -> object:
    """Return a note's `text` column as a value of its field's type. Any type but str is stored as JSON."""
    if field_type is str:
        return text
    return msgspec.json.decode(text or "null", type=field_type)


def _decode_note_number(number: float | None, field_type: Any) -> object:
    """Return a note's `number` column as it is, or as a bool if that is its field's type."""
    if number is not None and field_type in (bool, bool | None):
        return bool(number)
    return number
