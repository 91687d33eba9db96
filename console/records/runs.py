"""One record as a run."""

from msgspec.structs import replace

from console.model.records import Location, Outcome, Phase, Run
from console.records.field_mapping import IMPLIED, FieldMapping, RecordFields
from console.records.files import match_path
from console.records.hints import advise_setting
from console.records.rows import Row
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

_OUTCOMES = {
    Phase.OK: Outcome.OK,
    Phase.FAILED: Outcome.FAILED,
    Phase.RUNNING: Outcome.RUNNING,
    Phase.SKIPPED: Outcome.SKIPPED,
    Phase.UNKNOWN: Outcome.UNKNOWN,
}
_SUCCEEDED = IMPLIED + "succeeded"
_WORDS = frozenset({"key", "stage", "entry", "host"})


def run_from_record(row: Row, layout: FieldMapping, format: str, records_ends: bool) -> Run | None:
    """None if it is not a run yet. Raises ValueError, with the cause, for a bad record."""
    shape = layout.fields_for(tuple(row.record))
    values = shape.values(row.record)
    get, file = values.get, row.file
    is_manifest = layout.settings.role == "manifests"
    path_says = match_path(file.pattern, file.path)
    word = path_says.status or as_text(get("status"))
    phase = layout.statuses.phase(word, shape.has_boolean_status)
    if phase is Phase.WAITING:
        return None
    started, ended = shape.time(values, "start"), shape.time(values, "end")
    slot = shape.time(values, "scheduled") if "scheduled" in values else None
    at = None if started else shape.time(values, "at")
    if not (started or ended or at or slot):
        if not is_manifest or format == "sqlite":
            layout.time_of(row.record)
        at = file.mtime
    duration = as_seconds(values["duration"], shape.per_second) if "duration" in values else None
    exit_code, error = _exit_code(get("exit_code")), as_message(get("error"))

    if phase is Phase.OK and _belies_success(values, shape, exit_code):
        outcome = Outcome.FAILED
    elif phase is not None:
        outcome = _OUTCOMES[phase]
    else:
        # A zero beside an empty end is what some languages write for "not yet".
        has_result = exit_code or (exit_code == 0 and "end" not in values)
        is_over = ended or get("end") is True or word.lower() not in EMPTY_WORDS or has_result
        if not is_over and (is_manifest or (records_ends and (started or at) and not (error and at))):
            outcome = Outcome.RUNNING
        elif exit_code or error:
            outcome = Outcome.FAILED
        else:
            outcome = Outcome.RAN if exit_code is None else Outcome.OK
    if is_manifest and outcome is Outcome.FAILED and word.lower() == "crashed":
        outcome = Outcome.CRASHED

    lone = False
    if outcome is Outcome.RUNNING:
        started, ended, duration = started or at or ended, None, None
    elif not started and ended and duration is not None:
        started = ended - duration
    elif not started and ended and at and at < ended:
        started = at
    elif not started:
        started, lone = ended or at, bool(ended or at)
    if started and not lone:
        ended = ended or (None if duration is None else started + duration)
        duration = ended - started if duration is None and ended and ended >= started else duration

    id = as_text(get("id")) or path_says.id or (path_says.matched if is_manifest and not row.address else None)
    items = as_count(values["items"]) if "items" in values else None
    reason = error or as_message(get("message"))
    run = Run(
        outcome, started, ended, lone, slot, id, None, word or None, duration, exit_code, reason, items,
        log=as_path(values["log"], file.path) if "log" in values else None,
        pid=as_pid(values["pid"]) if "pid" in values else None,
        origin="manifests" if is_manifest else "ledger",
        location=Location(file.path, format, row.address, shape.names.get("status")),
    )  # fmt: skip
    if _WORDS.isdisjoint(values):
        return run
    return replace(run, **{field: as_text(values[field]) or None for field in _WORDS if field in values})


def _belies_success(values: Record, shape: RecordFields, exit_code: int | None) -> bool:
    """Tell whether a record with a good status has a bad exit code, or `success: false`."""
    if exit_code and shape.columns["exit_code"] != shape.columns.get("status"):
        return True
    is_denied = _SUCCEEDED in values and as_text(values[_SUCCEEDED]).lower() == "false"  # a zero may only be a count
    return is_denied and not shape.has_boolean_status


def _exit_code(value: object) -> int | None:
    code = as_integer(value)
    if code is None and as_text(value).lower() not in EMPTY_WORDS:
        advice = f"name the right field {advise_setting('fields', {'exit_code': 'NAME'})}"
        raise ValueError(f'its exit code "{truncate(as_text(value), 40)}" is not a number; {advice}')
    return code
