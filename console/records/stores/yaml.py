"""The `yaml` format: the shapes that JSON may have, or a document for each record."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from console.records.faults import LARGEST_YAML, MB, UnreadableSourceError
from console.records.files import SourceFile, stat_file
from console.records.rows import Address
from console.records.store import StoreTraits
from console.records.tables.documents import TOO_LARGE_ADVICE, read_whole
from console.records.tables.editable import EditableDocumentStore
from console.records.yaml_tree import parse_yaml

if TYPE_CHECKING:
    from console.records.edits.update import NewValues, UpdateRequest


class YamlStore(EditableDocumentStore):
    """Reads YAML, and changes values in it while leaving every other byte as it is."""

    traits = StoreTraits(label="YAML", has_keyed_records=True, padding=b"\n")

    def parse(self, data: bytes) -> Any:
        """Parse YAML. Raises ValueError if it is not that."""
        return parse_yaml(data.decode("utf-8-sig", "replace")).value

    def decode(self, file: SourceFile, data: bytes) -> Any:
        """Parse a file, unless that would take too long."""
        if len(data) > LARGEST_YAML:
            raise UnreadableSourceError(f"{file.name} is larger than {LARGEST_YAML // MB} MB; {TOO_LARGE_ADVICE}")
        return super().decode(file, data)

    def rehearse(self, request: "UpdateRequest") -> None:
        """Work out the new text, to raise ValueError now for a value with an anchor or in a block."""
        from console.records.edits.rewriting import rows_of_job

        if self.is_changed_whole(request.source, request.path):
            return
        file = stat_file(request.path, request.source.path)
        data = read_whole(file)
        rows = rows_of_job(self.rows_in(data, file, request.source), request)
        if matches := request.find_targets(rows):
            self.edited(data, rows, matches, request)

    def with_values(self, data: bytes, values: "Mapping[Address, NewValues]") -> bytes:
        """Return the text with new values in the records at these addresses."""
        from console.records.edits.yaml_text import with_values

        return with_values(data, values)

    def with_moved(self, data: bytes, addresses: Sequence[Address], destination: Address) -> bytes:
        """Return the text with these members of one collection at the end of another."""
        from console.records.edits.yaml_text import with_moved

        return with_moved(data, addresses, destination)
