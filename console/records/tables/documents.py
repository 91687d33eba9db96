"""Files that are read whole, and again only when changed: JSON, a key=value on each line, or just a name."""

import os
import re
import stat
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from msgspec import Struct

from console.model.vocabulary import FIELD_NAMES
from console.records.faults import (
    LARGEST_DOCUMENT,
    MB,
    MOST_IN_DOCUMENT,
    MOST_VALUES,
    BadRecords,
    UnreadableSourceError,
    describe_os_error,
)
from console.records.field_mapping import IMPLIED, TIME_FIELDS, FieldMapping
from console.records.files import SourceFile, open_source_file, require_regular
from console.records.hints import advise_setting
from console.records.rows import Part, PartTraits, Row, describe
from console.records.tables.codecs import unquoted
from console.records.tables.locating import as_record, locate
from console.records.tables.memory import MemoryTable
from console.records.values import Record, normalise_name, parse_json, require_utf8

SETTLE = 0.05  # a file that is rewritten in place is empty or cut short for a moment
_TOO_LARGE = "prune it, or use JSON Lines or SQLite"
_BEGINNINGS = frozenset(normalise_name(name) for field in ("id", "start", "at") for name in FIELD_NAMES[field])


class _Document(Struct, gc=False):
    file: SourceFile
    rows: Sequence[Row] = ()
    faults: BadRecords | None = None
    records: str | None = None
    single: bool = False
    refused: bool = False
    transient: bool = False  # refused by the system, which may relent without the file changing


class Documents:
    def __init__(self, format: str, records: str | None, layout: FieldMapping) -> None:
        self._format, self._records, self._layout = format, records, layout
        self._files: Sequence[SourceFile] | None = None
        self._documents: dict[str, _Document] = {}
        self._parts: dict[bool, MemoryTable] = {}
        self._keys: set[str] = set()
        self._overwritten = False

    def parts(self, files: Sequence[SourceFile], job: str, others: Collection[str]) -> list[Part]:
        if files is not self._files or (len(files) == 1 and self._documents[files[0].path].transient):
            self._update(files)
        documents = self._documents.values()
        if len(documents) == 1 and (only := next(iter(documents))).refused and only.faults:
            raise UnreadableSourceError(only.faults.first)
        by_job = bool(self._keys) and (self._overwritten or job in self._keys or not self._keys.isdisjoint(others))
        if by_job not in self._parts:
            self._parts[by_job] = self._gather(by_job)
        return [self._parts[by_job]]

    def _update(self, files: Sequence[SourceFile]) -> None:
        known, documents = self._documents, {}
        patience = time.monotonic() + 4 * SETTLE
        for file in files:
            document = known.get(file.path)
            if document is None or document.file != file or document.refused:
                document = self._load(file)
                while document.refused and abs(time.time() - file.mtime) < 1 and time.monotonic() < patience:
                    time.sleep(SETTLE)
                    document = self._load(file)
            documents[file.path] = document
        keyed = [
            row.record
            for one in documents.values()
            if not one.single
            for row in one.rows
            if IMPLIED + "id" in row.record
        ]
        keyed = [record for record in keyed if IMPLIED + "job" not in record and self._layout.settings.role != "queue"]
        self._keys = {record[IMPLIED + "id"] for record in keyed}
        self._overwritten = any(self._layout.fields_for(tuple(record)).is_overwritten for record in keyed)
        self._files, self._documents, self._parts = files, documents, {}

    def _gather(self, by_job: bool) -> MemoryTable:
        """`by_job` is for an object that is keyed by job, and holds the latest run of each."""
        documents = list(self._documents.values())
        if self._layout.settings.role != "queue":  # of two runs with one time, the one written later comes later
            documents.sort(key=lambda document: document.file.mtime)
        rows = [row for document in documents for row in document.rows]
        faults = BadRecords()
        for document in documents:
            if document.faults:
                faults.include(document.faults)
        if by_job:
            renamed = {IMPLIED + "id": IMPLIED + "job"}
            rows = [Row({renamed.get(k, k): v for k, v in row.record.items()}, row.file, row.address) for row in rows]
        alone = len(documents) == 1 and documents[0].single and documents[0].file.path == documents[0].file.pattern
        traits = PartTraits((), documents[0].records if documents else None, latest_only=by_job or alone)
        return MemoryTable(rows, faults, self._layout, self._format, traits)

    def _load(self, file: SourceFile) -> _Document:
        try:
            if self._format == "files":
                return self._single(file, self._optional_record(file))
            if self._format == "logfmt":
                return self._single(file, read_pairs(_content(file)) or self._refuse_pairs(file))
            return self._json(file)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and file.path != file.pattern:  # removed since it was listed
                return _Document(file)
            return _Document(
                file, faults=BadRecords(1, describe_os_error(error, file.path)), refused=True, transient=True
            )
        except UnreadableSourceError as refusal:
            return _Document(file, faults=BadRecords(1, str(refusal)), refused=True)

    def _refuse_pairs(self, file: SourceFile) -> Record:
        raise UnreadableSourceError(
            f"{file.name} does not have one key=value on each line; mend it, or correct `format`"
        )

    def _optional_record(self, file: SourceFile) -> Record:
        return contents_of(file.path) if stat.S_ISREG(file.mode) else {}

    def _single(self, file: SourceFile, record: Record, address: tuple[str | int, ...] = ()) -> _Document:
        layout = self._layout
        if layout.settings.role == "ledger" and not layout.fields_for(tuple(record)).columns.keys() & TIME_FIELDS:
            is_mapped = any(field in TIME_FIELDS for field, _ in layout.settings.fields)
            if self._format == "files" or (layout.recognises(record) and not is_mapped):
                record = record | {IMPLIED + "at": file.mtime}
        return _Document(file, (Row(record, file, address),), single=True)

    def _json(self, file: SourceFile) -> _Document:
        data = _content(file)
        if len(data) > MOST_VALUES and sum(map(data.count, b",[{")) > MOST_VALUES:
            raise UnreadableSourceError(f"{file.name} has more than {MOST_VALUES:,} values; {_TOO_LARGE}")
        try:
            document = parse_json(data)
        except ValueError as error:
            if re.match(rb"\s*\{.*\}\s*\n\s*\{", data[:MB]):
                advice = f"read it {advise_setting('format', 'jsonl')}"
                raise UnreadableSourceError(f"{file.name} has a JSON object on each line; {advice}") from None
            why = f"is not JSON ({error})" if data.strip() else "is empty"
            raise UnreadableSourceError(f"{file.name} {why}; mend or remove it") from None
        address, node, single = locate(document, self._records, self._layout, file.name)
        if single:
            return self._single(file, node, address)
        if len(node) > MOST_IN_DOCUMENT:
            raise UnreadableSourceError(f"{file.name} has more than {MOST_IN_DOCUMENT:,} records; {_TOO_LARGE}")
        rows, faults = [], BadRecords()
        is_bare = isinstance(node, dict) and not any(isinstance(value, dict) for value in node.values())
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(key, str) and not (is_bare or isinstance(value, dict)):
                continue  # a version number, say, beside the records
            if (record := as_record(value, key)) is not None:
                rows.append(Row(record, file, (*address, key)))
            else:
                faults.add(f"{describe(file, (*address, key), 'json')}: not an object; mend or remove it")
                faults.check()
        return _Document(file, rows, faults, ".".join(map(str, address)) or None)


def _content(file: SourceFile) -> bytes:
    require_regular(file.path, file.mode)
    if file.stamp[1] > LARGEST_DOCUMENT:
        raise UnreadableSourceError(f"{file.name} is larger than {LARGEST_DOCUMENT // MB} MB; {_TOO_LARGE}")
    with open_source_file(file.path) as stream:
        data = stream.read()
    require_utf8(data, file.name)
    return data


def contents_of(path: str) -> Record:
    """The fields in a file whose name or folder is what matters, if it happens to be a JSON object."""
    with suppress(ValueError, UnreadableSourceError):
        if path.endswith(".json") and os.path.getsize(path) < MB:
            with open_source_file(path) as stream:
                record = parse_json(stream.read())
            return record if isinstance(record, dict) else {}
    return {}


def read_pairs(data: bytes) -> Record | None:
    """The record in a file that has one key=value on each line, as shell scripts write; a later value wins."""
    record: Record = {}
    for line in data.decode("utf-8-sig", "replace").splitlines():
        if line.strip() and not line.lstrip().startswith("#"):
            pair = re.fullmatch(r"\s*(?:export )?([^\W\d][\w.-]*) ?= ?(.*)", line)
            if pair is None or (pair[2][:1] not in "\"'" and re.search(r"\s[\w.-]+=", pair[2])):
                return None
            if pair[1] in record and normalise_name(pair[1]) in _BEGINNINGS:  # the next run must not inherit a result
                record = {}
            value = re.fullmatch(r"""("(?:[^"\\]|\\.)*"|'[^']*'|.*?)(?:\s+#.*)?""", pair[2].strip())
            record[pair[1]] = unquoted(value[1] if value else pair[2])
    return record
