"""A copy of each job's pauses and marks, kept outside the state database so that they hold if it is lost or damaged.

The database comes first: a copy is only asked for the notes that the database lacks. Whoever changes one holds the
writers' lock.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from console.host.files import open_private, open_regular
from console.model.notes import COPIED_NOTES, Mark, Note
from console.state.database import DECODING_ERRORS
from console.state.rows import NoteRow, note_from_row, note_row

_CLASS_BY_KIND = {note_class.storage.kind: note_class for note_class in COPIED_NOTES}


def read_copies(state_dir: str, job: str) -> list[Note]:
    """Return the job's copied notes, oldest first, or none if their file is missing, unreadable or damaged."""
    try:
        with open_regular(_copies_path(state_dir, job)) as file:
            rows = msgspec.json.decode(file.read(), type=list[NoteRow])
        return [note_from_row(_CLASS_BY_KIND[row.kind], row) for row in rows]
    except (OSError, *DECODING_ERRORS):
        return []


def write_copies(state_dir: str, job: str, notes: Iterable[Note]) -> None:
    """Replace the job's copied notes in one step. Ignore failure, since the database has them."""
    path = _copies_path(state_dir, job)
    with suppress(OSError):
        with open(f"{path}-new", "wb", opener=open_private) as file:
            file.write(msgspec.json.encode([note_row(note) for note in notes]))
            file.flush()
            os.fsync(file.fileno())
        os.replace(f"{path}-new", path)


def lost_notes(copies: Sequence[Note], stored: Iterable[Note], last_serial: int) -> list[Note]:
    """Return the copies that are not among the stored notes, as they should be stored again.

    A new database numbers its runs afresh, so each mark is placed after the run whose serial is `last_serial`.
    """
    known = {_identity(note) for note in stored if type(note) in COPIED_NOTES}
    return [_placed_after(note, last_serial) for note in copies if _identity(note) not in known]


def _identity(note: Note) -> tuple[object, ...]:
    return type(note), note.at, note.slot if isinstance(note, Mark) else None


def _placed_after(note: Note, last_serial: int) -> Note:
    if not isinstance(note, Mark):
        return note
    return replace(note, signature=replace(note.signature, last_serial=last_serial))


def _copies_path(state_dir: str, job: str) -> str:
    return os.path.join(state_dir, "locks", f"{job}.notes")
