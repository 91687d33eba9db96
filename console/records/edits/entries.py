"""Giving a queue's entries another status."""

import re
from collections.abc import Collection, Iterable, Sequence

from console.model.job import Scalar, Source
from console.model.records import Entry, Phase, SourceReport
from console.records.edits.own_way import columns_to_clear
from console.records.edits.update import EditTarget, MatchedRow, NewValues, RecordChange
from console.records.entries import entry_from_record, fold_change_log
from console.records.field_mapping import field_mapping
from console.records.reader import SourceReader
from console.records.rows import Row
from console.records.values import as_text, value_at


class EntryEdit:
    """The `RecordEdit` that writes one status word in entries that are open, which means in one of `phases`."""

    def __init__(
        self, source: Source, word: Scalar, phases: Collection[Phase] = (Phase.RUNNING,), ids: Collection[str] = ()
    ) -> None:
        """`ids` are those of the entries to change, which a server might otherwise leave out of a long queue."""
        self.source, self._word, self._phases, self._ids = source, word, phases, frozenset(ids)

    @property
    def new_status(self) -> Scalar:
        """The status word to write."""
        return self._word

    @staticmethod
    def target(entry: Entry) -> EditTarget:
        """Return the `EditTarget` for an entry. Its identity changes if the entry finishes or is claimed again."""
        identity = (entry.id, entry.status, entry.since, entry.pid, entry.host, entry.claim, entry.owner)
        return EditTarget(entry.location, identity, entry.id)

    def open_among(self, rows: Sequence[Row], format: str, may_be_log: bool) -> Iterable[MatchedRow]:
        """Pick out the rows of entries that are open."""
        entries = self._entries(rows, format)
        if may_be_log:
            entries = fold_change_log(entries)
        by_address = {row.address: row for row in rows}
        return [MatchedRow(each.identity, by_address[each.location.address]) for each in self._targets(entries)]

    def is_change_log(self, rows: Sequence[Row], format: str) -> bool:
        """Return whether these lines read as a log of changes, in which each id's last line counts."""
        return len(fold_change_log(self._entries(rows, format))) < len(rows)

    def read_open(self, job: str) -> tuple[SourceReport, list[EditTarget]]:
        """Read the queue afresh, and list its entries that are open."""
        reading = SourceReader().entries(self.source, job, self._ids)
        return reading.report, self._targets(reading.items)

    def change_for(self, row: Row, format: str) -> RecordChange:
        """Return the new status for an entry's row, and null for each column that is cleared with it."""
        cleared: NewValues = dict.fromkeys(columns_to_clear(self.source, format, tuple(row.record)))
        return cleared | self._status_for(row, format)

    def _status_for(self, row: Row, format: str) -> NewValues:
        """Return `{status column: new status}` for an entry's row.

        An empty word is written as null, and digits as a number if the row's status is a number.
        """
        fields = field_mapping(self.source, format).fields_for(tuple(row.record))
        column = fields.columns.get("status", ("status",))
        word = self._word
        if word == "":
            return {column: None}
        holds_numbers = isinstance(value_at(row.record, column), int)
        if holds_numbers and isinstance(word, str) and re.fullmatch(r"-?[0-9]+", word):
            return {column: int(word)}
        return {column: word}

    def status_folder(self, format: str) -> str:
        """Return the name of the folder for the new status."""
        return as_text(self._word)

    def _entries(self, rows: Sequence[Row], format: str) -> list[Entry]:
        mapping = field_mapping(self.source, format)
        return [entry_from_record(row, mapping, format) for row in rows]

    def _targets(self, entries: Sequence[Entry]) -> list[EditTarget]:
        """Return a target for each entry that is open."""
        return [self.target(entry) for entry in entries if entry.phase in self._phases]
