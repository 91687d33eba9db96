"""Converting records to the entries of a queue."""

import re
from contextlib import suppress
from zlib import crc32

from console.model.records import Entry, Location, Phase
from console.model.vocabulary import ENDED_WORDS
from console.records.field_mapping import FieldMapping, RecordFields
from console.records.files import match_path
from console.records.owners import owner_of, process_named
from console.records.rows import Row
from console.records.stores import store_for
from console.records.values import Record, as_text

FINISHED = (Phase.OK, Phase.FAILED, Phase.SKIPPED)
_DONE = (Phase.OK, Phase.SKIPPED)
_EXTENSION = r"(?<=.)\.(?:json|md|txt|ya?ml|toml|xml|csv|job|task)$"


def entry_from_record(row: Row, mapping: FieldMapping, format: str) -> Entry:
    """Convert a record to a queue's entry. Its file's path may supply the status and the id."""
    fields = mapping.fields_for(tuple(row.record))
    values = fields.values(row.record)
    from_path = match_path(row.file.pattern, row.file.path)
    status = from_path.status or as_text(values.get("status"))
    phase = entry_phase(status, mapping, fields)

    store = store_for(format)
    entry_id = as_text(values.get("id"))
    is_whole_file = not row.address and not store.traits.is_database
    if is_whole_file:
        entry_id = from_path.id or entry_id or re.sub(_EXTENSION, "", from_path.matched or row.file.name)

    claim, process = store.claim_of(row.record), process_named(values)
    claimed_at = owner = None
    if phase is Phase.RUNNING:
        owner = owner_of(fields, values, claim)
        with suppress(ValueError):  # it only dates the finding
            claimed_at = fields.time(values, "start")
    queued_at = None
    if phase not in _DONE:  # most of a long queue is done, and its times are of no use
        queued_at = _queued_at(fields, values) or (row.file.mtime if is_whole_file else None)
    status_field = None if from_path.status else fields.names.get("status")
    return Entry(
        id=entry_id or _invent_id(row, fields, format),
        status=status,
        phase=phase,
        location=Location(row.file.path, format, row.address, status_field, mapping.settings.learned),
        since=claimed_at,
        pid=process.pid,
        host=process.host,
        queued_at=queued_at,
        claim=claim,
        owner=owner,
    )


def entry_phase(status: str, mapping: FieldMapping, fields: RecordFields) -> Phase:
    """Return what a status means for an entry."""
    return mapping.statuses.phase(status, fields.has_boolean_status) or _phase_without_result(status)


def _queued_at(fields: RecordFields, values: Record) -> float | None:
    """Return when an entry was added or, if that is later, when it is due. Return None if it has neither time."""
    latest = 0.0
    for field in ("queued", "at", "scheduled"):
        if field in values:
            try:
                latest = max(latest, fields.time(values, field) or 0)
            except ValueError:  # the entry then counts as one with no time
                continue
    return latest or None


def _phase_without_result(status: str) -> Phase:
    """Return the phase of an entry that is over with no result, or has not yet been given a status."""
    return Phase.SKIPPED if status.lower() in ENDED_WORDS else Phase.WAITING


def _invent_id(row: Row, fields: RecordFields, format: str) -> str:
    """Name an entry that has no id: by its key in a database, else by a checksum of all but its status.

    A name that came from its position could be taken for that of the entry that takes its place.
    """
    if row_key := store_for(format).row_key(row.address):
        return row_key
    status_key = fields.columns.get("status", ("",))[0]
    contents = {key: value for key, value in row.record.items() if key != status_key}
    return f"entry-{crc32(ascii(contents).encode()):08x}"


def fold_change_log(entries: list[Entry]) -> list[Entry]:
    """Return each id's last line, if the file is a log of changes of status. Otherwise return the entries as they are.

    Taking a log for a list would offer to requeue work that has finished. It is a log if any id goes from processing to
    finished, or if some go forward and none begins finished, as one does in a file that is edited.
    """
    if len({entry.id for entry in entries}) == len(entries):
        return entries
    latest: dict[str, Entry] = {}
    any_finishes = any_advances = any_begins_finished = False
    for entry in entries:
        previous = latest.get(entry.id)
        if previous is None:
            any_begins_finished |= entry.phase in FINISHED
        else:
            any_finishes |= previous.phase is Phase.RUNNING and entry.phase in FINISHED
            any_advances |= previous.phase is Phase.WAITING and entry.phase is not Phase.WAITING
        latest[entry.id] = entry
    is_log = any_finishes or (any_advances and not any_begins_finished)
    return list(latest.values()) if is_log else entries
