"""The `json` format: a document that holds a list of records, an object of them by key, or a single one."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from console.model.job import Source
from console.records.faults import MB, MOST_VALUES, ConcurrentWriteError, UnreadableSourceError
from console.records.field_mapping import field_mapping
from console.records.file_store import why_file_unwritable
from console.records.files import SourceFile
from console.records.hints import advise_setting
from console.records.rows import Row
from console.records.store import StoreTraits
from console.records.tables.documents import TOO_LARGE_ADVICE, DocumentStore
from console.records.tables.locating import as_record, locate_records
from console.records.values import parse_json

if TYPE_CHECKING:
    from console.records.edits.update import MatchedRow, UpdateRequest, WriteResult


class JsonStore(DocumentStore):
    """Reads JSON, and changes values in it while leaving every other byte as it is."""

    traits = StoreTraits(label="JSON", has_keyed_records=True)

    def parse(self, data: bytes) -> Any:
        """Parse JSON. Raises ValueError if it is not that."""
        return parse_json(data)

    def decode(self, file: SourceFile, data: bytes) -> Any:
        """Parse a file, unless it has so many values that they would not fit in memory."""
        if len(data) > MOST_VALUES and sum(map(data.count, b",[{")) > MOST_VALUES:
            raise UnreadableSourceError(f"{file.name} has more than {MOST_VALUES:,} values; {TOO_LARGE_ADVICE}")
        return super().decode(file, data)

    def why_not_parsed(self, data: bytes, error: ValueError) -> str:
        """Say what is wrong with a file, which is often that it is really JSON Lines."""
        if re.match(rb"\s*\{.*\}\s*\n\s*\{", data[:MB]):
            return f"has a JSON object on each line; read it {advise_setting('format', 'jsonl')}"
        return super().why_not_parsed(data, error)

    def why_not_rewritable(self, path: str) -> str | None:
        """Say why this user could not write the file, or return None if they could."""
        return why_file_unwritable(path)

    def update_file(self, request: "UpdateRequest") -> "WriteResult":
        """Change the targets where they stand, in one write."""
        from console.records.edits.rewriting import rewrite_file

        return rewrite_file(request, self)

    def rows_in(self, data: bytes, file: SourceFile, source: Source) -> list[Row]:
        """Return the records in a file's bytes. Raises ConcurrentWriteError if they can't be parsed."""
        try:
            document = self.parse(data)
        except ValueError:
            raise ConcurrentWriteError("it is being written, or is no longer JSON") from None
        place = locate_records(document, source.records, field_mapping(source, self.name), file.name)
        if place.is_single:
            return [Row(place.node, file, place.address)]
        records = ((key, as_record(value, key)) for key, value in place.members())
        return [Row(record, file, (*place.address, key)) for key, record in records if record is not None]

    def edited(
        self, data: bytes, rows: Sequence[Row], matches: "Sequence[MatchedRow]", request: "UpdateRequest"
    ) -> bytes:
        """Return the file's bytes with the matched records changed."""
        from console.records.edits.json_text import apply_splices, record_ranges, record_splices

        ranges = record_ranges(data, [match.row.address for match in matches])
        return apply_splices(data, record_splices(data, ranges, matches, request))
