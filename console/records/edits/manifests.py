"""Closing the manifests of runs that died."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from console.model.job import Source
from console.model.records import Outcome, Phase, Run, SourceReport, TimeWindow
from console.records.edits.closing import closing_values
from console.records.edits.update import Change, EditTarget, MatchedRow
from console.records.edits.whole_files import existing_statuses
from console.records.field_mapping import field_mapping
from console.records.pairing import pair_rows
from console.records.reader import SourceReader
from console.records.rows import Row
from console.records.runs import run_from_record
from console.records.values import as_text


class ManifestEdit:
    def __init__(self, source: Source, ended: float) -> None:
        self.source, self._ended = source, ended

    @staticmethod
    def target(run: Run) -> EditTarget:
        assert run.location is not None
        location = run.location
        keys = tuple(part for part in location.address if isinstance(part, str))
        id = run.id
        if location.format == "json" and id in keys:  # a key is read as the run's id, or else as its job's name
            id = None
        return EditTarget(location, (location.path, keys, id, run.started, run.pid))

    def open_among(self, rows: Sequence[Row], format: str) -> Iterable[MatchedRow]:
        layout, runs = field_mapping(self.source, format), []
        for row in rows:
            with suppress(ValueError):  # a bad record was never planned for
                if run := run_from_record(row, layout, format, records_ends=True):
                    runs.append(run)
        if format == "jsonl":
            runs = pair_rows(runs, by_id=True, appended=True)
        by_address = {row.address: row for row in rows}
        targets = (self.target(run) for run in runs if run.outcome is Outcome.RUNNING)
        return [MatchedRow(target.identity, by_address[target.location.address]) for target in targets]

    def is_log(self, rows: Sequence[Row]) -> bool:
        return False

    def read_open(self, job: str) -> tuple[SourceReport, list[EditTarget]]:
        reading = SourceReader().runs(self.source, job, TimeWindow(time.time()))  # open manifests are given at any age
        return reading.report, [self.target(run) for run in reading.items if run.outcome is Outcome.RUNNING]

    def change(self, row: Row, format: str) -> Change:
        if self.source.close == "remove":
            return "remove"
        return closing_values(self.source, field_mapping(self.source, format), row, format, self._ended)

    def folder(self) -> str:
        source = self.source
        if isinstance(source.close, tuple) and (named := dict(source.close).get("status")):
            return as_text(named)
        configured = [as_text(word) for word in dict(source.status).get("failed", ()) if "*" not in str(word)]
        statuses = field_mapping(source, "files").statuses
        fitting = [name for name in existing_statuses(source.path) or () if statuses.phase(name) is Phase.FAILED]
        words = [*configured, "crashed"]
        preferred = [name for word in words for name in fitting if name.lower() == word.lower()]
        return (preferred or fitting or words)[0]
