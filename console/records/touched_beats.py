"""Reading a heartbeat for which the config names no field.

Its mtime is the beat, unless the file says when it was written. A failure that it reports counts too. It may well be
the job's own output, so whatever else is in it, or can't be read, is no problem.
"""

import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC

from msgspec import Struct

from console.model.job import Source
from console.model.records import FAILURES, Beat, Outcome, Run
from console.model.registry import UnknownNameError
from console.records.faults import MB, UnreadableSourceError
from console.records.field_mapping import IMPLIED, MTIME, TIME_FIELDS, FieldMapping, field_mapping
from console.records.files import FileListing, SourceFile, open_source_file
from console.records.formats import format_by_content, named_format
from console.records.inference.learning import learn_layout
from console.records.inference.names import hints_along, is_named_as_of
from console.records.inference.sample import Sample, dotted
from console.records.inference.time_columns import DAY, TimeKind, is_of_the_run, kind_of_time, usual_lag_of_as_of
from console.records.open_source import OpenSource
from console.records.rows import Row
from console.records.runs import run_from_record
from console.records.stores import store_for
from console.records.values import Column, Record, normalise_job_name
from console.text.times import parse_time

LARGEST_DOCUMENT_READ = MB
_LARGEST_NOTE = 1024  # bytes of plain text; more is the job's output
_MARK_OF_FIELDS = rb"[{=,;|\t]|: "
_MOST_WORDS_IN_A_TIME = 7
_QUARTER_HOUR, _WIDEST_ZONE = 900, 14 * 3600
_WRITE_HINTS = frozenset({"write", "made", "end", "done", "success", "run"})
_PLAIN_HINTS = frozenset({"time", "last"})


class WrittenBeat(Struct, frozen=True):
    """A beat, and the field that dated it. That is None if the mtime did."""

    beat: Beat
    time_field: str | None = None


def written_beat(source: Source, listing: FileListing, job: str, jobs: frozenset[str]) -> WrittenBeat | None:
    """Return the beat that a heartbeat's newest file reports, or None if that has nothing to add to its mtime."""
    file = max(listing.files, key=lambda each: each.mtime, default=None)
    if file is None or not file.size or not stat.S_ISREG(file.mode):
        return None
    mapping = field_mapping(source, None)
    try:
        with open_source_file(file.path) as stream:
            head = stream.read(_LARGEST_NOTE + 1)
    except (OSError, UnreadableSourceError):
        return None
    with suppress(OSError, UnreadableSourceError, UnknownNameError):
        format = named_format(source) or format_by_content(source, [file])
        if re.search(_MARK_OF_FIELDS, head) and (records := _records_in(source, file, format)):
            sample = Sample(records, learn_layout(mapping, records, jobs | {job}).mapping)
            record = _latest_report(sample, job, format)
            return _beat_in(record, file, sample.mapping) if record else None
    return _beat_in_text(head, file, mapping) if len(head) <= _LARGEST_NOTE else None


def _records_in(source: Source, file: SourceFile, format: str) -> Sequence[Record]:
    """Return a sample of a file's records. A database or a large document is the job's output, and gives none."""
    traits = store_for(format).traits
    if traits.is_database or (file.size > LARGEST_DOCUMENT_READ and not traits.is_appended):
        return ()
    open_source = OpenSource(source)
    open_source.version(FileListing((file,)), refresh=0)
    return open_source.sample()


def _latest_report(sample: Sample, job: str, format: str) -> Record | None:
    """Return a file's one record, or the job's last in a log of results. Return None if the records are only data."""
    columns, positions = sample.fields.columns, _positions_naming(sample, job)
    reports_results = not columns.keys().isdisjoint(("status", "exit_code", "error"))
    is_a_log = reports_results and store_for(format).traits.is_appended and "id" not in columns
    if not positions and (is_a_log or (len(sample.records) == 1)):
        positions = list(range(len(sample.records)))
    if not positions:
        return None
    return sample.records[max(reversed(positions), key=sample.times.__getitem__)]


def _positions_naming(sample: Sample, job: str) -> list[int]:
    """Return the positions of the records that name the job, in a field or as their key."""
    wanted = normalise_job_name(job)
    names = sample.texts(sample.fields.columns.get("job") or (IMPLIED + "id",))
    return [position for position, name in enumerate(names) if normalise_job_name(name) == wanted]


def _beat_in_text(data: bytes, file: SourceFile, mapping: FieldMapping) -> WrittenBeat | None:
    """Return the beat in a short note, such as `date` leaves, or "2027-01-04 08:00 FAILED". None for other text."""
    lines = data.decode("utf-8-sig", "replace").strip().splitlines()
    if not lines or lines[0].startswith(("{", "<")):
        return None
    words = lines[-1].split()
    for length in range(min(_MOST_WORDS_IN_A_TIME, len(words)), 0, -1):
        for time, note in ((words[:length], words[length:]), (words[-length:], words[:-length])):
            text = " ".join(time).strip("[],:;")
            if kind_of_time(text) is TimeKind.FULL and _is_readable(text, mapping):
                return _beat_in({"time": text, "message": " ".join(note)}, file, mapping)
    return _beat_in({"message": " ".join(words)}, file, mapping) if len(lines) <= 2 else None


def _is_readable(text: str, mapping: FieldMapping) -> bool:
    with suppress(ValueError):
        return bool(parse_time(text, mapping.zone, mapping.settings.time_format))
    return False


def _beat_in(record: Record, file: SourceFile, mapping: FieldMapping) -> WrittenBeat:
    """Make a beat of one record: dated by its latest time of writing, and bad if the record shows a failure."""
    sample = Sample([record], mapping)
    times = {column: time for column in sample.columns if (time := _time_of_writing(sample, column, file))}
    times = times or _times_as_of(sample, file)
    column = max(times, key=times.__getitem__, default=None)
    time = times[column] if column else file.mtime
    failure = _failure_in(record, file, sample)
    beat = Beat(time, "file", failure is None, failure or "")
    return WrittenBeat(beat, dotted(column) if column and time != file.mtime else None)


def _failure_in(record: Record, file: SourceFile, sample: Sample) -> str | None:
    """Return what a record says about a failure, which may be "", or None if it reports none."""
    times = {column[0] for field, column in sample.fields.columns.items() if field in TIME_FIELDS and len(column) == 1}
    undated = {key: value for key, value in record.items() if key not in times}  # if its times can't be read
    for each in (record, undated):
        with suppress(ValueError):
            run = run_from_record(Row(each | {MTIME: file.mtime}, file), sample.mapping, "files", records_ends=False)
            return run.reason if run and is_bad_beat(run) else None
    return None


def is_bad_beat(run: Run) -> bool:
    """Return whether a heartbeat's record reports a failure. It may use any word, so long as it is not a failure's."""
    return run.outcome in FAILURES or (run.outcome is Outcome.UNKNOWN and bool(run.exit_code or run.has_only_error))


def _time_of_writing(sample: Sample, column: Column, file: SourceFile) -> float | None:
    """Return a column's time, if it is one at which the file was written. Where it agrees, the mtime is more exact."""
    hints = hints_along(column)
    is_named = bool(hints & _WRITE_HINTS) or hints <= _PLAIN_HINTS or column == sample.fields.columns.get("at")
    if not is_named or not is_of_the_run(hints) or hints & {"created", "start", "scheduled", "count", "total"}:
        return None
    return _time_in(sample, column, file)


def _times_as_of(sample: Sample, file: SourceFile) -> dict[Column, float]:
    """Return the times under names such as `as_of` that are too old to be merely those of fresh data."""
    times = {column: _time_in(sample, column, file) for column in sample.columns if is_named_as_of(column)}
    return {
        column: time
        for column, time in times.items()
        if time and file.mtime - time > usual_lag_of_as_of(sample.texts(column)[0])
    }


def _time_in(sample: Sample, column: Column, file: SourceFile) -> float | None:
    """Return a column's time, or the mtime if that is the same time told more exactly."""
    text, mapping = sample.texts(column)[0], sample.mapping
    kind = kind_of_time(text, mapping.settings.time_format)
    if kind not in (TimeKind.FULL, TimeKind.DATE) or not _is_readable(text, mapping):
        return None
    time = parse_time(text, UTC if "utc" in column[-1].lower() else mapping.zone, mapping.settings.time_format) or 0
    if kind is TimeKind.DATE:
        return file.mtime if abs(file.mtime - time) < 2 * DAY else time
    return file.mtime if _is_in_another_zone(text, file.mtime - time) else time


def _is_in_another_zone(text: str, lag: float) -> bool:
    """Return whether a time names no zone, and differs from the mtime just as one zone does from another."""
    names_zone = re.search(r"^[0-9.]+$|Z$|[A-Z]{3}\b(?<!M)|:[0-9.]+ ?[+-][0-9]{2}", text)
    return not names_zone and 60 < abs(lag) <= _WIDEST_ZONE + 5 and (lag + 1) % _QUARTER_HOUR < 5
