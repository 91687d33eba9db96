"""Records as the entries of a queue."""

import re
from contextlib import suppress
from zlib import crc32

from console.model.records import Entry, Location, Phase
from console.model.vocabulary import ENDED_WORDS
from console.records.field_mapping import FieldMapping
from console.records.files import match_path
from console.records.rows import Row
from console.records.values import as_pid, as_text

FINISHED = (Phase.OK, Phase.FAILED, Phase.SKIPPED)
_EXTENSION = r"(?<=.)\.(?:json|md|txt|ya?ml|toml|xml|csv|job|task)$"


def entry_from_record(row: Row, layout: FieldMapping, format: str) -> Entry:
    record, file = row.record, row.file
    shape = layout.fields_for(tuple(record))
    values = shape.values(record)
    path_says = match_path(file.pattern, file.path)
    status = path_says.status or as_text(values.get("status"))
    phase = layout.statuses.phase(status, shape.has_boolean_status)
    if phase is None:  # over with no result, or not yet given a status
        phase = Phase.SKIPPED if status.lower() in ENDED_WORDS else Phase.WAITING
    id = as_text(values.get("id"))
    if not row.address and format != "sqlite":
        id = path_says.id or id or re.sub(_EXTENSION, "", path_says.matched or file.name)
    if not id:
        # Named by what it holds, not by where it is, so that it can't be taken for the entry that takes its place.
        held = {key: value for key, value in record.items() if key != shape.columns.get("status", ("",))[0]}
        row_key = "/".join(map(str, row.address[2::2])) if format == "sqlite" else ""
        id = row_key or f"entry-{crc32(ascii(held).encode()):08x}"
    location = Location(file.path, format, row.address, None if path_says.status else shape.names.get("status"))
    since = None
    if phase is Phase.RUNNING:
        with suppress(ValueError):  # it only dates the finding
            since = shape.time(values, "start")
    return Entry(id, status, phase, location, since, as_pid(values.get("pid")), as_text(values.get("host")) or None)


def fold_change_log(entries: list[Entry]) -> list[Entry]:
    """Each id's last line, if the file is a log of changes of status; otherwise the entries as they are.

    Taking a log for a list would offer to requeue work that has finished. It is a log if any id goes from processing to
    finished, or if some go forward and none begins finished, as one does in a file that is edited.
    """
    if len({entry.id for entry in entries}) == len(entries):
        return entries
    last: dict[str, Entry] = {}
    finishes = advances = begins_finished = False
    for entry in entries:
        before = last.get(entry.id)
        if before is None:
            begins_finished |= entry.phase in FINISHED
        else:
            finishes |= before.phase is Phase.RUNNING and entry.phase in FINISHED
            advances |= before.phase is Phase.WAITING and entry.phase is not Phase.WAITING
        last[entry.id] = entry
    return list(last.values()) if finishes or (advances and not begins_finished) else entries
