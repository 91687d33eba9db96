"""Giving a queue's entries another status."""

import re
from collections.abc import Iterable, Sequence

from console.model.job import Scalar, Source
from console.model.records import Entry, Phase, SourceReport
from console.records.edits.update import Change, EditTarget, MatchedRow
from console.records.entries import entry_from_record, fold_change_log
from console.records.field_mapping import field_mapping
from console.records.reader import SourceReader
from console.records.rows import Row
from console.records.values import as_text, value_at


class EntryEdit:
    def __init__(self, source: Source, word: Scalar) -> None:
        self.source, self._word = source, word

    @staticmethod
    def target(entry: Entry) -> EditTarget:
        return EditTarget(entry.location, (entry.id, entry.status, entry.since, entry.pid, entry.host))

    def open_among(self, rows: Sequence[Row], format: str) -> Iterable[MatchedRow]:
        layout = field_mapping(self.source, format)
        entries = [entry_from_record(row, layout, format) for row in rows]
        if format == "jsonl":
            entries = fold_change_log(entries)
        by_address = {row.address: row for row in rows}
        busy = (entry for entry in entries if entry.phase is Phase.RUNNING)
        return [MatchedRow(self.target(entry).identity, by_address[entry.location.address]) for entry in busy]

    def is_log(self, rows: Sequence[Row]) -> bool:
        layout = field_mapping(self.source, "jsonl")
        return len(fold_change_log([entry_from_record(row, layout, "jsonl") for row in rows])) < len(rows)

    def read_open(self, job: str) -> tuple[SourceReport, list[EditTarget]]:
        reading = SourceReader().entries(self.source, job)
        return reading.report, [self.target(entry) for entry in reading.items if entry.phase is Phase.RUNNING]

    def change(self, row: Row, format: str) -> Change:
        column = field_mapping(self.source, format).fields_for(tuple(row.record)).columns.get("status", ("status",))
        word = self._word
        if word == "":
            return {column: None}
        holds_numbers = isinstance(value_at(row.record, column), int)
        if holds_numbers and isinstance(word, str) and re.fullmatch(r"-?[0-9]+", word):
            return {column: int(word)}
        return {column: word}

    def folder(self) -> str:
        return as_text(self._word)
