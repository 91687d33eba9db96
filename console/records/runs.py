"""Converting one record of a ledger, manifest or heartbeat to a run."""

from msgspec import Struct
from msgspec.structs import replace

from console.model.records import Location, Outcome, Phase, Run
from console.records.field_mapping import IMPLIED, FieldMapping, RecordFields
from console.records.files import PathMatch, match_path
from console.records.hints import advise_setting
from console.records.inference.names import hints_along, hints_in
from console.records.inference.signs import FieldKind, Sign, Strength, kind_of_field, signs_in, strongest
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
DAY = 86400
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
    failure: Sign | None  # what shows a failure, besides the status and the exit code
    has_good_parts: bool  # steps or tables inside it succeeded


class _RunTimes(Struct, gc=False):
    """A run's times, with those that the record leaves out worked out from the rest."""

    started: float | None
    ended: float | None
    duration: float | None
    is_only_time: bool = False  # `started` may really be the end


def run_from_record(row: Row, mapping: FieldMapping, format: str, records_ends: bool) -> Run | None:
    """Convert a record to a run. Return None if it is still waiting. Raise ValueError, with the cause, if it is bad.

    `records_ends` says that the source has a field for each run's end, so that a run without one is open. For
    manifests, it says that they are closed in some way, and so are not summaries.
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
    time = stated.start or stated.timestamp or stated.end or stated.slot
    if not time:
        time = stated.timestamp = _time_of_file(row, mapping, format)
    exit_code = _parse_exit_code(values["exit_code"]) if "exit_code" in values else None
    record = _ParsedRecord(fields, values, is_manifest, status, phase, stated, exit_code, None, False)
    signs = signs_in(row.record, fields, mapping, time, phase is Phase.OK)
    if signs:
        _weigh(signs, record)

    outcome = _outcome_of(record, row, records_ends)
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
        reason=_reason_of(record),
        origin="manifests" if is_manifest else "ledger",
        location=Location(row.file.path, format, row.address, fields.status_name, mapping.settings.learned),
        has_only_error=record.failure is not None and _states_no_result(record, outcome),
    )
    if record.failure and record.failure.part:
        return replace(run, **_details_of(values, row.file.path) | {"stage": record.failure.part})
    if _DETAIL_FIELDS.isdisjoint(values):  # as in most records
        return run
    return replace(run, **_details_of(values, row.file.path))


def _time_of_file(row: Row, mapping: FieldMapping, format: str) -> float:
    """Return the mtime for a record with no time. Raise ValueError, with advice, unless its run is a whole file."""
    if mapping.is_timed or store_for(format).traits.is_database:
        mapping.time_of(row.record)
    return row.file.mtime


def _states_no_result(record: _ParsedRecord, outcome: Outcome) -> bool:
    """Return whether a record that is over has no exit code, and no status that is understood."""
    has_no_status = record.phase in (None, Phase.UNKNOWN)
    return has_no_status and record.exit_code is None and outcome is not Outcome.RUNNING


def _weigh(signs: list[Sign], record: _ParsedRecord) -> None:
    """Give a record the sign of failure, if any, that outranks what its status and its exit code say."""
    has_success = record.phase is Phase.OK
    if record.fields.is_dated_by_success:
        signs = [sign for sign in signs if sign.strength > Strength.WEAK]
    columns = record.fields.columns
    has_good_code = has_success and (record.exit_code == 0 or columns.get("exit_code", ()) == columns.get("status"))
    if record.exit_code == 0:  # a remark does not outrank it, though any error does
        signs = [sign for sign in signs if sign.strength > Strength.WEAK or sign.column == columns.get("error")]
    has_good_code |= has_success and "exit" in hints_along(columns.get("status", ("",)))
    record.failure = strongest(signs, has_success=has_success, has_good_code=has_good_code)
    record.has_good_parts = any(sign.strength is Strength.SUCCESS and len(sign.column) > 1 for sign in signs)


def _reason_of(record: _ParsedRecord) -> str:
    """Return what shows that a run failed, else its error, else its message."""
    if record.failure and record.phase is not Phase.FAILED:
        return record.failure.text
    for field in ("error", "message"):
        if field in record.values and (text := as_message(record.values[field])):
            return text
    return record.failure.text if record.failure and record.failure.is_a_message else ""


def _parse_times(fields: RecordFields, values: Record) -> _StatedTimes:
    """Read a record's times and its duration. Raise ValueError if a time is malformed."""
    times = _StatedTimes(fields.time(values, "start"), fields.time(values, "end"))
    if "day" in values and times.start and times.end and times.end < times.start:
        times.end += DAY  # two times of day on one date, with midnight between them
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


def _outcome_of(record: _ParsedRecord, row: Row, records_ends: bool) -> Outcome:
    """Decide how a run went: by its status if that states a result, else by its end, exit code and other fields."""
    if record.phase is not None:
        return _outcome_from_status(record, record.phase)
    if _is_still_open(record, row, records_ends):
        return Outcome.RUNNING
    if record.exit_code or record.failure:
        return Outcome.FAILED
    if record.exit_code == 0 or record.has_good_parts or record.fields.is_dated_by_success or _is_flagged_done(record):
        return Outcome.OK
    return Outcome.RAN


def _is_flagged_done(record: _ParsedRecord) -> bool:
    """Return whether a record says `completed: true`, which is more than `finished: true`."""
    return (
        "end" in record.values
        and not record.times.end
        and _has_end_flag(record)
        and "done" in hints_in(record.fields.columns["end"][-1])
    )


def _has_end_flag(record: _ParsedRecord) -> bool:
    return as_text(record.values.get("end")).lower() == "true"


def _outcome_from_status(record: _ParsedRecord, phase: Phase) -> Outcome:
    """Return the outcome that a status stands for, unless it is a success that the rest of the record denies."""
    outcome = _OUTCOME_OF_PHASE[phase]
    if outcome is Outcome.OK and _denies_success(record):
        outcome = Outcome.FAILED
    if outcome is Outcome.FAILED and _is_not_yet_a_success(record):
        return Outcome.RUNNING
    if record.is_manifest and outcome is Outcome.FAILED and record.status.lower() == "crashed":
        return Outcome.CRASHED
    return outcome


def _denies_success(record: _ParsedRecord) -> bool:
    """Return whether a record shows a failure in a field other than its status."""
    columns = record.fields.columns
    if record.failure or (record.exit_code and columns["exit_code"] != columns.get("status")):
        return True
    return "end" in columns and not record.times.end and as_text(record.values["end"]).lower() == "false"


def _is_not_yet_a_success(record: _ParsedRecord) -> bool:
    """Return whether a manifest only has a flag such as `succeeded` that is false, beside an end that is empty."""
    is_unended = "end" in record.values and not (record.times.end or _has_end_flag(record))
    has_only_the_flag = record.fields.has_boolean_status and not (record.failure or record.exit_code)
    return record.is_manifest and is_unended and has_only_the_flag


def _is_still_open(record: _ParsedRecord, row: Row, records_ends: bool) -> bool:
    """Return whether a record whose status states no result is of a run that has not ended."""
    if _has_ended(record):
        return False
    if record.is_manifest:
        return records_ends or not _is_summary(record, row)
    if record.failure and record.times.timestamp:  # a line that was logged to report the failure
        return False
    return records_ends and bool(record.times.start or record.times.timestamp)


def _is_summary(record: _ParsedRecord, row: Row) -> bool:
    """Return whether a manifest with no status or end was written once its run was over, to say what it did."""
    names = record.fields.names
    if "duration" in names and record.times.duration:
        return True
    time_hints = hints_along(record.fields.columns["at"]) if "at" in names else frozenset()
    if record.times.start or "made" in time_hints:
        return "made" in time_hints
    others = {key: value for key, value in row.record.items() if key != names.get("at") and IMPLIED not in key}
    if names.keys() & {"pid", "stage"} or any(hints_in(key) & {"progress", "stage"} for key in others):
        return False
    has_a_result = record.has_good_parts or record.failure is not None
    return "last" in time_hints or has_a_result or _is_a_tally("", others)


def _is_a_tally(key: str, value: object) -> bool:
    """Return whether a field counts what a run did, or the errors that it had."""
    if kind_of_field(key) is FieldKind.ERROR:
        return value is not None
    if isinstance(value, dict):
        return any(_is_a_tally(str(inner), each) for inner, each in value.items())
    hints = hints_in(key)
    is_something_else = hints & {"id", "setup", "attempt", "setting", "run", "time", "part"} or "pid" in key.lower()
    return as_integer(value) is not None and not is_something_else


def _has_ended(record: _ParsedRecord) -> bool:
    """Return whether a record has an end, a status such as "finished", or an exit code."""
    if record.times.end or _has_end_flag(record) or record.status.lower() not in EMPTY_WORDS:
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
