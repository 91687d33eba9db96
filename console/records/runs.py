"""Converting one record of a ledger, manifest or heartbeat to a run."""

from msgspec import Struct
from msgspec.structs import replace

from console.model.records import Location, Outcome, Phase, Run
from console.records.field_mapping import SUCCESS_FLAG, FieldMapping, RecordFields
from console.records.files import PathMatch, match_path
from console.records.hints import advise_setting
from console.records.rows import Row
from console.records.stores import store_for
from console.records.values import (
    EMPTY_WORDS,
    Record,
    as_count,
    as_integer,
    as_message,
    as_path,
    as_pid,
    as_seconds,
    as_text,
)
from console.text.sanitizing import truncate

_OUTCOME_OF_PHASE = {
    Phase.OK: Outcome.OK,
    Phase.FAILED: Outcome.FAILED,
    Phase.RUNNING: Outcome.RUNNING,
    Phase.SKIPPED: Outcome.SKIPPED,
    Phase.UNKNOWN: Outcome.UNKNOWN,
}
_TEXT_FIELDS = ("key", "stage", "entry", "host")
_DETAIL_FIELDS = frozenset({*_TEXT_FIELDS, "items", "log", "pid"})


class _StatedTimes(Struct, gc=False):
    """The times that a record gives."""

    start: float | None
    end: float | None
    slot: float | None = None
    timestamp: float | None = None  # a time that is not said to be the start or the end
    duration: float | None = None


class _ParsedRecord(Struct, gc=False):
    """One record under our field names, with its status, times and result parsed."""

    fields: RecordFields
    values: Record
    is_manifest: bool
    status: str
    phase: Phase | None  # None if the status states no result
    times: _StatedTimes
    exit_code: int | None
    error: str


class _RunTimes(Struct, gc=False):
    """A run's times, with those that the record leaves out worked out from the rest."""

    started: float | None
    ended: float | None
    duration: float | None
    is_only_time: bool = False  # `started` may really be the end


def run_from_record(row: Row, mapping: FieldMapping, format: str, records_ends: bool) -> Run | None:
    """Convert a record to a run. Return None if it is still waiting. Raise ValueError, with the cause, if it is bad.

    `records_ends` says that the source has a field for each run's end, so that a run without one is open.
    """
    fields = mapping.fields_for(tuple(row.record))
    values = fields.values(row.record)
    from_path = match_path(row.file.pattern, row.file.path)
    status = from_path.status or as_text(values.get("status"))
    phase = mapping.statuses.phase(status, fields.has_boolean_status)
    if phase is Phase.WAITING:
        return None

    is_manifest = mapping.settings.role == "manifests"
    stated = _parse_times(fields, values)
    if not (stated.start or stated.end or stated.timestamp or stated.slot):
        if not is_manifest or store_for(format).traits.is_database:
            mapping.time_of(row.record)  # raises, with advice: only a manifest that is a file may lack a time
        stated.timestamp = row.file.mtime
    exit_code = _parse_exit_code(values["exit_code"]) if "exit_code" in values else None
    error = as_message(values["error"]) if "error" in values else ""
    record = _ParsedRecord(fields, values, is_manifest, status, phase, stated, exit_code, error)

    outcome = _outcome_of(record, records_ends)
    times = _times_of(stated, outcome)
    run = Run(
        outcome,
        times.started,
        times.ended,
        times.is_only_time,
        stated.slot,
        id=_id_of(record, row, from_path),
        word=status or None,
        duration=times.duration,
        exit_code=exit_code,
        reason=error or as_message(values.get("message")),
        origin="manifests" if is_manifest else "ledger",
        location=Location(row.file.path, format, row.address, fields.names.get("status")),
    )
    if _DETAIL_FIELDS.isdisjoint(values):  # as in most records
        return run
    return replace(run, **_details_of(values, row.file.path))


def _parse_times(fields: RecordFields, values: Record) -> _StatedTimes:
    """Read a record's times and its duration. Raise ValueError if a time is malformed."""
    times = _StatedTimes(fields.time(values, "start"), fields.time(values, "end"))
    if "scheduled" in values:
        times.slot = fields.time(values, "scheduled")
    if not times.start:
        times.timestamp = fields.time(values, "at")
    if "duration" in values:
        times.duration = as_seconds(values["duration"], fields.duration_units_per_second)
    return times


def _parse_exit_code(value: object) -> int | None:
    """Read an exit code, if there is one. Raise ValueError if it is not a number."""
    code = as_integer(value)
    if code is None and as_text(value).lower() not in EMPTY_WORDS:
        advice = f"name the right field {advise_setting('fields', {'exit_code': 'NAME'})}"
        raise ValueError(f'its exit code "{truncate(as_text(value), 40)}" is not a number; {advice}')
    return code


def _id_of(record: _ParsedRecord, row: Row, from_path: PathMatch) -> str | None:
    """Return the run's id from its record, else from its path, else None.

    A manifest that is a whole file falls back on the part of its path that the glob's wildcards matched.
    """
    if stated_id := as_text(record.values.get("id")) or from_path.id:
        return stated_id
    if record.is_manifest and not row.address:
        return from_path.matched
    return None


def _details_of(values: Record, path: str) -> Record:
    """Return those of a run's optional fields that a record has."""
    details: Record = {}
    for field in _TEXT_FIELDS:
        if field in values:
            details[field] = as_text(values[field]) or None
    if "items" in values:
        details["items"] = as_count(values["items"])
    if "log" in values:
        details["log"] = as_path(values["log"], path)
    if "pid" in values:
        details["pid"] = as_pid(values["pid"])
    return details


def _outcome_of(record: _ParsedRecord, records_ends: bool) -> Outcome:
    """Decide how a run went: by its status if that states a result, else by its end, exit code and error."""
    if record.phase is not None:
        return _outcome_from_status(record, record.phase)
    if _is_still_open(record, records_ends):
        return Outcome.RUNNING
    if record.exit_code or record.error:
        return Outcome.FAILED
    if record.exit_code == 0:
        return Outcome.OK
    return Outcome.RAN


def _outcome_from_status(record: _ParsedRecord, phase: Phase) -> Outcome:
    """Return the outcome that a status stands for, unless it is a success that the rest of the record denies."""
    outcome = _OUTCOME_OF_PHASE[phase]
    if outcome is Outcome.OK and _denies_success(record):
        outcome = Outcome.FAILED
    if record.is_manifest and outcome is Outcome.FAILED and record.status.lower() == "crashed":
        return Outcome.CRASHED
    return outcome


def _denies_success(record: _ParsedRecord) -> bool:
    """Return whether a record has a bad exit code, or `success: false`, in a field other than its status."""
    columns = record.fields.columns
    if record.exit_code and columns["exit_code"] != columns.get("status"):
        return True
    if SUCCESS_FLAG not in record.values or record.fields.has_boolean_status:
        return False
    return as_text(record.values[SUCCESS_FLAG]).lower() == "false"  # a zero may only be a count


def _is_still_open(record: _ParsedRecord, records_ends: bool) -> bool:
    """Return whether a record whose status states no result is of a run that has not ended."""
    if _has_ended(record):
        return False
    if record.is_manifest:
        return True
    if record.error and record.times.timestamp:  # a line that was logged to report the failure
        return False
    return records_ends and bool(record.times.start or record.times.timestamp)


def _has_ended(record: _ParsedRecord) -> bool:
    """Return whether a record has an end, a status such as "finished", or an exit code."""
    if record.times.end or record.values.get("end") is True or record.status.lower() not in EMPTY_WORDS:
        return True
    if record.exit_code == 0:
        return "end" not in record.values  # a zero beside an empty end is what some languages write for "not yet"
    return record.exit_code is not None


def _times_of(stated: _StatedTimes, outcome: Outcome) -> _RunTimes:
    """Work out a run's start, end and duration from whichever of them its record gives."""
    if outcome is Outcome.RUNNING:
        return _RunTimes(stated.start or stated.timestamp or stated.end, ended=None, duration=None)
    started = stated.start or _infer_start(stated)
    if started is None:
        only_time = stated.end or stated.timestamp
        return _RunTimes(only_time, stated.end, stated.duration, is_only_time=bool(only_time))
    ended, duration = stated.end, stated.duration
    if not ended and duration is not None:
        ended = started + duration
    elif ended and duration is None and ended >= started:
        duration = ended - started
    return _RunTimes(started, ended, duration)


def _infer_start(stated: _StatedTimes) -> float | None:
    """Return a missing start: the end less the duration, else a timestamp that is before the end, else None."""
    if not stated.end:
        return None
    if stated.duration is not None:
        return stated.end - stated.duration
    if stated.timestamp and stated.timestamp < stated.end:
        return stated.timestamp
    return None
