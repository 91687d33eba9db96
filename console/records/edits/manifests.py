"""Closing the manifests of runs that died."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from console.model.job import Scalar, Source
from console.model.records import Outcome, Phase, Run, SourceReport, TimeWindow
from console.records.edits.json_text import with_values
from console.records.edits.update import EditTarget, MatchedRow, NewValues, RecordChange
from console.records.edits.whole_files import existing_status_folders
from console.records.field_mapping import field_mapping, find_column
from console.records.pairing import pair_rows
from console.records.reader import SourceReader
from console.records.rows import Row
from console.records.runs import run_from_record
from console.records.stores import store_for
from console.records.tables.index import epoch_unit
from console.records.values import Column, Record, as_text, normalise_name, parse_json
from console.text.words import iso

_END_KEY_BY_START_KEY = {"starttime": "end_time", "startdate": "end_date", "start": "end"}


class ManifestEdit:
    """The `RecordEdit` that closes open manifests, as the source's `close` says or else as crashed."""

    def __init__(self, source: Source, ended: float) -> None:
        self.source, self._ended = source, ended

    @property
    def new_status(self) -> Scalar:
        """The status of a run that died."""
        return "crashed"

    @staticmethod
    def target(run: Run) -> EditTarget:
        """Return the target for an open run's manifest."""
        location = run.location
        assert location is not None
        keys = tuple(part for part in location.address if isinstance(part, str))
        # A key is read as the run's id, or else as its job's name, so such an id may be gone when it is read again.
        is_id_a_key = run.id in keys and store_for(location.format).traits.has_keyed_records
        id = None if is_id_a_key else run.id
        return EditTarget(location, (location.path, keys, id, run.started, run.pid), run.id or "")

    def open_among(self, rows: Sequence[Row], format: str, may_be_log: bool) -> Iterable[MatchedRow]:
        """Pick out the rows of runs that are open."""
        mapping = field_mapping(self.source, format)
        runs = []
        for row in rows:
            with suppress(ValueError):  # a bad record was never planned for
                if run := run_from_record(row, mapping, format, records_ends=True):
                    runs.append(run)
        if may_be_log:
            runs = pair_rows(runs, by_id=True, appended=True)
        by_address = {row.address: row for row in rows}
        return [MatchedRow(each.identity, by_address[each.location.address]) for each in self._targets(runs)]

    def is_change_log(self, rows: Sequence[Row], format: str) -> bool:
        """Return False: manifests are never a log of changes, since no row replaces another."""
        return False

    def read_open(self, job: str) -> tuple[SourceReport, list[EditTarget]]:
        """Read the manifests afresh, and list those that are open."""
        reading = SourceReader().runs(self.source, job, TimeWindow(time.time()))  # open manifests are given at any age
        return reading.report, self._targets(reading.items)

    def change_for(self, row: Row, format: str) -> RecordChange:
        """Return the values that mark an open manifest as ended, or "remove" if it is to be deleted.

        Raises ValueError if the values in the source's `close` setting would leave it open.
        """
        if self.source.close == "remove":
            return "remove"
        return _OpenManifest(self.source, row, format).closing_values(self._ended)

    def status_folder(self, format: str) -> str:
        """Return the name of the status folder into which a crashed run's manifest is moved.

        That is the status in the `close` setting, else an existing folder whose name means failure, else the config's
        first word for failure, else "crashed".
        """
        source = self.source
        if isinstance(source.close, tuple) and (named := dict(source.close).get("status")):
            return as_text(named)
        configured = [as_text(word) for word in dict(source.status).get("failed", ()) if "*" not in str(word)]
        words = [*configured, "crashed"]
        folders = self._failure_folders(format)
        preferred = [folder for word in words for folder in folders if folder.lower() == word.lower()]
        return (preferred or folders or words)[0]

    def _failure_folders(self, format: str) -> list[str]:
        """List the status folders that exist, and whose names mean a failure."""
        statuses = field_mapping(self.source, format).statuses
        folders = existing_status_folders(self.source.path) or ()
        return [folder for folder in folders if statuses.phase(folder) is Phase.FAILED]

    def _targets(self, runs: Sequence[Run]) -> list[EditTarget]:
        """Return a target for each run that is open."""
        return [self.target(run) for run in runs if run.outcome is Outcome.RUNNING]


class _OpenManifest:
    """Works out what to write in one manifest, under its own keys and in its own spelling."""

    def __init__(self, source: Source, row: Row, format: str) -> None:
        self._close, self._row, self._format = source.close, row, format
        self._mapping = field_mapping(source, format)
        self._fields = self._mapping.fields_for(tuple(row.record))
        self._mapped_columns = {field: tuple(name.split(".")) for field, name in source.fields}

    def closing_values(self, ended: float) -> NewValues:
        """Return the values to write so that this manifest no longer reads as a running job.

        They are those in the source's `close` setting, plus the end time if they alone would leave it open. With no
        such setting, they are a crashed status and the end time. Raises ValueError if it would still be open.
        """
        end_time = self._end_time(ended)
        if isinstance(self._close, tuple):
            configured: NewValues = {self._column_named(name): value for name, value in self._close}
            choices = [configured, end_time | configured]
        else:
            status = self._column_of("status") or ("status",)
            crashed = False if self._fields.has_boolean_status else "crashed"
            choices = [{status: crashed} | end_time]
        for values in choices:
            if not self._is_open_with(values):
                return values
        raise ValueError(
            "it would still be open with the values in `close`; give a status there that is not a running one"
        )

    def _column_of(self, field: str) -> Column | None:
        """Return the manifest's column for a field such as "end", else the column that `fields` names, else None."""
        return self._fields.columns.get(field) or self._mapped_columns.get(field)

    def _column_named(self, name: str) -> Column:
        """Return the column for a name in `close`: a key of the record, one of our fields, or else a new key."""
        return find_column(name, tuple(self._row.record)) or self._column_of(name) or tuple(name.split("."))

    def _end_time(self, ended: float) -> NewValues:
        """Return `{end column: end time}`, or `{}` if the manifest is a database row with no such column.

        A new key is named to suit the start's, such as `end_time` beside `start_time`.
        """
        start_key = normalise_name(self._fields.names.get("start", ""))
        column = self._column_of("end") or (_END_KEY_BY_START_KEY.get(start_key, "finished_at"),)
        if store_for(self._format).traits.is_database and column[0] not in self._row.record:
            return {}
        return {column: self._spell_like_start(ended)}

    def _spell_like_start(self, moment: float) -> Scalar:
        """Spell a time as the manifest's start is spelled, since the job's own code may read the manifest again."""
        values = self._fields.values(self._row.record)
        start = values.get("start") or values.get("at")
        local = datetime.fromtimestamp(int(moment), self._fields.zones["end"])
        time_format = self._mapping.settings.time_format
        if time_format == "%s":
            return str(int(moment))
        if time_format:
            return local.strftime(time_format)
        if isinstance(start, int | float) or re.fullmatch(r"[0-9]{9,}", str(start)):
            epoch = int(moment * epoch_unit(float(start or 0)))
            return str(epoch) if isinstance(start, str) else epoch
        spelling = re.fullmatch(r"[0-9-]{10}([T ])[0-9:.]+([+-][0-9:]+)?", str(start))
        if spelling is None:
            return iso(moment)
        separator, offset = spelling.groups()
        if offset:
            return local.astimezone(UTC).isoformat(separator)
        return local.replace(tzinfo=None).isoformat(separator)

    def _is_open_with(self, values: NewValues) -> bool:
        """Return whether the manifest would still read as open after these values were written."""
        row = Row(_record_with(self._row.record, values), self._row.file, self._row.address)
        run = run_from_record(row, self._mapping, self._format, records_ends=True)
        return run is not None and run.outcome is Outcome.RUNNING


def _record_with(record: Record, values: NewValues) -> Record:
    """Return a copy of a record with these values set. A nested one goes inside an object, or inside JSON text."""
    record = dict(record)
    for (name, *inside), value in values.items():
        if not inside:
            record[name] = value
            continue
        outer = record.get(name) or {}
        text = outer if isinstance(outer, str) else json.dumps(outer, default=str)
        record[name] = parse_json(with_values(text.encode(), {tuple(inside): value}))
    return record
