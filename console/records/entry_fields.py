"""A queue entry's own fields, as text that is safe to show."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from console.model.records import Reading
from console.records.entries import entry_from_record
from console.records.field_mapping import IMPLIED
from console.records.job_rows import JobRows
from console.records.readings import ALL_TIME
from console.records.values import Record, as_text, parse_json
from console.text.sanitizing import MASK, is_secret_name, sanitize, truncate

Fields = tuple[tuple[str, str], ...]

MOST_FIELDS = 60
LONGEST_VALUE = 500
DEEPEST = 6  # levels of nesting
# A payload holds requests and forms, whose secrets have names that no environment variable has.
_SECRET_IN_PAYLOAD = r"authorization|cookie|signature|(?:^|_)(?:pwd|pin|otp|jwt|cvv|cvc|session(?:_id)?)$"


def read_entry_fields(job_rows: JobRows, entry_ids: Collection[str]) -> Reading[tuple[str, Fields]]:
    """Read the id and the fields of each of these entries. Of several records with one id, the last counts."""
    selection = job_rows.select(replace(ALL_TIME, entry_ids=frozenset(entry_ids)))
    rows = {}
    for row in selection.rows:
        entry_id = entry_from_record(row, job_rows.mapping, job_rows.format).id
        if entry_id in entry_ids:
            rows[entry_id] = row
    records = job_rows.store.whole_records(job_rows.source, list(rows.values()))
    report = job_rows.report(selection, is_any_usable=bool(selection.rows), problems=[])
    return Reading(tuple(zip(rows, map(safe_fields, records), strict=True)), report)


def safe_fields(record: Record) -> Fields:
    """Return a record's values under names like `payload.user.email`, masking each that is or holds a secret."""
    fields = (field for key, value in record.items() if not key.startswith(IMPLIED) for field in _flatten(key, value))
    shown = list(islice(fields, MOST_FIELDS + 1))
    if len(shown) > MOST_FIELDS:
        shown[-1] = ("...", "more fields are left out")
    return tuple((sanitize(truncate(name, 100)), sanitize(truncate(text, LONGEST_VALUE))) for name, text in shown)


def _flatten(name: str, value: object, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield a name and a text for each value inside this one. JSON that is kept as text is opened too."""
    if _is_secret(name.rpartition(".")[2]):
        yield name, MASK
        return
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = parse_json(value.encode(errors="replace"))
    if isinstance(value, bytes):  # perhaps a pickle, in which no secret could be recognised
        yield name, f"({len(value):,} bytes)"
    elif not isinstance(value, dict | list):
        yield name, as_text(value)
    elif depth >= DEEPEST:
        yield name, "..."
    else:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(f"{name}.{key}", inner, depth + 1)


def _is_secret(key: str) -> bool:
    """Return whether a field's name, spelled like `webhookUrl` or `X-Auth`, says that its value is a credential."""
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\s-]+", "_", key)
    return is_secret_name(name) or re.search(_SECRET_IN_PAYLOAD, name, re.I) is not None
