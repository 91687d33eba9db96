"""The `json` format: a document that holds a list of records, an object of them by key, or a single one."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from console.records.faults import MB, MOST_VALUES, UnreadableSourceError
from console.records.files import SourceFile
from console.records.hints import advise_setting
from console.records.rows import Address
from console.records.store import StoreTraits
from console.records.tables.documents import TOO_LARGE_ADVICE
from console.records.tables.editable import EditableDocumentStore
from console.records.values import parse_json

if TYPE_CHECKING:
    from console.records.edits.update import NewValues


class JsonStore(EditableDocumentStore):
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

    def with_values(self, data: bytes, values: "Mapping[Address, NewValues]") -> bytes:
        """Return the text with new values in the records at these addresses."""
        from console.records.edits.json_text import with_values_at

        return with_values_at(data, values)

    def with_moved(self, data: bytes, addresses: Sequence[Address], destination: Address) -> bytes:
        """Return the text with these members of one collection at the end of another."""
        from console.records.edits.json_text import with_moved

        return with_moved(data, addresses, destination)
