"""The `files` format: each file or folder is a record, and its path gives the id and the status."""

import os
import stat
from contextlib import suppress

from console.model.job import Source
from console.records.faults import MB, UnreadableSourceError
from console.records.field_mapping import FieldMapping
from console.records.files import SourceFile, open_source_file
from console.records.rows import Row
from console.records.store import StoreTraits
from console.records.tables.documents import Document, WholeFileStore
from console.records.values import Record, parse_json


class FileNameStore(WholeFileStore):
    """Makes a record of each file, with more fields if it happens to be a small JSON object."""

    traits = StoreTraits(label="named", reads_any_file=True)

    def load(self, file: SourceFile, source: Source, mapping: FieldMapping) -> Document:
        """Make a file's record. It is opened only if it may hold fields."""
        record: Record = {}
        with suppress(ValueError, UnreadableSourceError):
            if stat.S_ISREG(file.mode) and file.path.endswith(".json") and os.path.getsize(file.path) < MB:
                with open_source_file(file.path) as stream:
                    record = _json_object(stream.read())
        return self.single_record(Row(record, file), mapping)

    def is_dated_by_mtime(self, record: Record, mapping: FieldMapping) -> bool:
        """Return True: any file with no time of its own is dated by when it was written."""
        return True

    def why_not_rewritable(self, path: str) -> str | None:
        """Say that a file can only be moved or removed, and how to allow either."""
        return f'{path} has no status to change; put {{status}} in `path`, or for manifests set close = "remove"'

    def whole_record(self, file: SourceFile, data: bytes) -> Record:
        """Return the fields that `load` would find in these bytes."""
        if file.path.endswith(".json") and len(data) < MB:
            return _json_object(data)
        return {}


def _json_object(data: bytes) -> Record:
    """Return the JSON object in these bytes, or no fields if they hold anything else."""
    try:
        record = parse_json(data)
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}
