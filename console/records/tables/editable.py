"""Formats that are read whole, and whose text a reset can change."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from console.model.job import Source
from console.model.records import Location
from console.records.faults import ConcurrentWriteError, UnreadableSourceError
from console.records.field_mapping import field_mapping
from console.records.file_store import why_file_unwritable
from console.records.files import SourceFile, stat_file
from console.records.rows import Address, Row
from console.records.tables.documents import DocumentStore, read_whole
from console.records.tables.status_lists import StatusLists

if TYPE_CHECKING:
    from console.records.edits.update import MatchedRow, NewValues, UpdateRequest, WriteResult


class EditableDocumentStore(DocumentStore):
    """A store for nested lists and objects that also supplies `with_values` and `with_moved`."""

    @abstractmethod
    def with_values(self, data: bytes, values: "Mapping[Address, NewValues]") -> bytes:
        """Return the text with new values in the records at these addresses. Raises ValueError if it can't."""

    @abstractmethod
    def with_moved(self, data: bytes, addresses: Sequence[Address], destination: Address) -> bytes:
        """Return the text with these members of one collection at the end of another. Raises ValueError if it can't."""

    def why_not_rewritable(self, path: str) -> str | None:
        """Say why this user could not write the file, or return None if they could."""
        return why_file_unwritable(path)

    def update_file(self, request: "UpdateRequest") -> "WriteResult":
        """Change the targets where they stand, in one write."""
        from console.records.edits.rewriting import rewrite_file

        return rewrite_file(request, self)

    def status_lists(self, source: Source, location: Location) -> list[str] | None:
        """Return the names of the queue's lists, if it is lists that are named for their statuses."""
        if len(location.address) < 2:
            return None
        file = stat_file(location.path, source.path)
        lists = self.lists_in(self.decode(file, read_whole(file)), file, source)
        return list(lists.lists) if lists else None

    def lists_in(self, document: object, file: SourceFile, source: Source) -> StatusLists | None:
        """Return the lists in a parsed document, if it is a queue of lists that are named for their statuses."""
        return self.find_lists(document, file, source, field_mapping(source, self.name))

    def rows_in(self, data: bytes, file: SourceFile, source: Source) -> list[Row]:
        """Return the records in a file's bytes. Raises ConcurrentWriteError if they can't be parsed."""
        try:
            document = self.decode(file, data)
        except UnreadableSourceError:
            raise ConcurrentWriteError(f"it is being written, or is no longer {self.traits.label}") from None
        return list(self.find_rows(document, file, source, field_mapping(source, self.name)).rows)

    def edited(
        self, data: bytes, rows: Sequence[Row], matches: "Sequence[MatchedRow]", request: "UpdateRequest"
    ) -> bytes:
        """Return the file's bytes with the matched records changed, or moved to the list for their new status."""
        from console.records.edits.documents import edit_document

        return edit_document(self, data, matches, request)
