"""Telling whether a last line that has no newline holds a whole record.

Some jobs never end their last line, so it can't just be dropped. But a line of CSV or key=value text that was cut short
may still parse, and say the wrong thing. So we compare it with the job's earlier rows, and distrust it where more text
could plainly change its meaning. For example, after rows like `at=2025-03-01T03:00 status=done exit_code=0`:

    at=2025-03-02T03:00                            not whole: every earlier row has a result
    at=2025-03-02T03:00 status=fai                 not whole: the status is only the start of a known word
    at=2025-03-02T03:00 status=done                not whole: an exit code may follow, and outrank the status
    at=2025-03-02T03:00 status=done exit_code=0    whole

A line that stops part-way may yet be finished while its file is being written. After STILL_AFTER seconds, it is torn.
"""

import time
from collections.abc import Sequence

from console.model.records import Outcome, Phase
from console.records.field_mapping import TIME_FIELDS, FieldMapping
from console.records.files import SourceFile
from console.records.rows import Row
from console.records.runs import run_from_record
from console.records.values import Record, as_text

STILL_AFTER = 60  # seconds without a write, after which a line that stops part-way will not be finished
TORN = "it stops part-way, and the file has been still for a minute; finish the line with a newline, or remove it"


def is_being_written(file: SourceFile) -> bool:
    """Return whether a file was written so recently that a line which stops part-way may yet be finished."""
    return abs(time.time() - file.mtime) < STILL_AFTER


class LastLine:
    """A last line that parses, beside the job's earlier rows, which show what a whole one has."""

    def __init__(self, row: Row, earlier: Sequence[Row], mapping: FieldMapping, keys: tuple[str, ...]) -> None:
        self._row, self._mapping, self._keys = row, mapping, keys
        self._values = self._values_of(row)
        self._earlier = [self._values_of(other) for other in earlier]
        self._word = as_text(self._values.get("status"))

    def _values_of(self, row: Row) -> Record:
        return self._mapping.fields_for(tuple(row.record)).values(row.record)

    def is_whole(self, format: str, records_ends: bool) -> bool:
        """Return whether the line can be trusted: more text could not plainly change what it says."""
        if self._has_partial_status():
            return False
        if self._mapping.settings.role == "queue":
            return not self._lacks_a_result()
        try:
            run = run_from_record(self._row, self._mapping, format, records_ends)
        except ValueError:
            return False
        if run is None:
            return True
        if self._has_partial_time(run.time):
            return False
        is_complete_start = run.outcome is Outcome.RUNNING and self._row.record.keys() >= set(self._keys)
        if is_complete_start or run.outcome is Outcome.FAILED:
            return True
        return not (self._lacks_a_result() or self._lacks_its_exit_code())

    def _has_partial_status(self) -> bool:
        """Return whether the status is unknown, and is the start of a word that is known."""
        statuses = self._mapping.statuses
        if statuses.phase(self._word, self._mapping.fields_for(self._keys).has_boolean_status) is not Phase.UNKNOWN:
            return False
        meanings = statuses.completions(self._word)
        if self._mapping.settings.role == "heartbeat":  # which may use any word, so long as it is not a failure's
            return Phase.FAILED in meanings
        return bool(meanings)

    def _lacks_a_result(self) -> bool:
        """Return whether every earlier row has a status or an exit code, and this has neither."""
        records_results = self._mapping.fields_for(self._keys).columns.keys() & {"status", "exit_code"}
        empty_status_is_mapped = self._mapping.statuses.phase("") is not None
        if not records_results or empty_status_is_mapped or _states_a_result(self._values):
            return False
        return all(map(_states_a_result, self._earlier))

    def _lacks_its_exit_code(self) -> bool:
        """Return whether the last line has no exit code, though every earlier row with the same status has one."""
        alike = [values for values in self._earlier if as_text(values.get("status")) == self._word]
        return bool(alike) and all(map(_has_exit_code, alike)) and not _has_exit_code(self._values)

    def _has_partial_time(self, placed_at: float) -> bool:
        """Return whether the line ends in a time that looks cut short: shorter than the previous row's, and no later.

        `placed_at` is the time that was read from the line.
        """
        fields = self._mapping.fields_for(tuple(self._row.record))
        field = next((field for field in TIME_FIELDS if as_text(self._values.get(field))), None)
        if field is None or not self._earlier:
            return False
        previous = self._earlier[-1]
        is_last_on_line = fields.columns[field][0] == list(self._row.record)[-1]
        is_shorter = len(as_text(self._values[field])) < len(as_text(previous.get(field)))
        if not (is_last_on_line and is_shorter):
            return False
        try:
            return placed_at <= (fields.time(previous, field) or 0)
        except ValueError:
            return False


def _has_exit_code(values: Record) -> bool:
    return bool(as_text(values.get("exit_code")))


def _states_a_result(values: Record) -> bool:
    return bool(as_text(values.get("status"))) or _has_exit_code(values)
