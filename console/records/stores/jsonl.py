"""The `jsonl` format: a JSON object on each line."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from itertools import accumulate
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec

from console.model.job import Source
from console.model.records import Location
from console.records.faults import UnreadableSourceError
from console.records.field_mapping import FieldMapping
from console.records.file_store import why_file_unwritable
from console.records.files import SourceFile, open_source_file, stat_file
from console.records.hints import advise_setting
from console.records.rows import Row
from console.records.store import StoreTraits
from console.records.tables.codecs import BulkColumns, LineCodec
from console.records.tables.line_files import LineStore
from console.records.values import Record, parse_json

if TYPE_CHECKING:
    from console.records.edits.update import MatchedRow, UpdateRequest, WriteResult


class JsonLinesStore(LineStore):
    """Reads JSON Lines, and changes values in a line while leaving every other byte as it is."""

    traits = StoreTraits(label="JSON Lines", is_appended=True, may_log_changes=True)

    def codec(self, file: SourceFile, head: list[bytes], source: Source, mapping: FieldMapping) -> LineCodec:
        """Return the codec, which is the same for every file. Raises UnreadableSourceError for an indented array."""
        if head and head[0].strip() == b"[":
            raise UnreadableSourceError(f"{file.name} is one JSON array; read it {advise_setting('format', 'json')}")
        return JsonLinesCodec()

    def why_not_rewritable(self, path: str) -> str | None:
        """Say why this user could not write the file, or return None if they could."""
        return why_file_unwritable(path)

    def update_file(self, request: "UpdateRequest") -> "WriteResult":
        """Change the targets' lines where they stand, in one write."""
        from console.records.edits.rewriting import rewrite_file

        return rewrite_file(request, self)

    def rows_in(self, data: bytes, file: SourceFile, source: Source) -> list[Row]:
        """Decode each line that holds a record."""
        decode, rows = JsonLinesCodec().decode, []
        for number, line in enumerate(BytesIO(data)):
            with suppress(ValueError):
                if (record := decode(line)) is not None:
                    rows.append(Row(record, file, (number,)))
        return rows

    def edited(
        self, data: bytes, rows: Sequence[Row], matches: "Sequence[MatchedRow]", request: "UpdateRequest"
    ) -> bytes:
        """Return the file's bytes with the matched lines changed.

        If that would stop a log of changes from reading as a log, each old line stays and its new line follows it.
        """
        from console.records.edits.json_text import TextRange, apply_splices, record_splices
        from console.records.edits.rewriting import rows_of_job

        starts = list(accumulate(map(len, BytesIO(data)), initial=0))
        numbers = (int(match.row.address[0]) for match in matches)
        ranges = [TextRange(starts[number], starts[number + 1]) for number in numbers]
        splices = record_splices(data, ranges, matches, request)
        edited = apply_splices(data, splices)
        if not request.edit.is_change_log(rows, self.name):
            return edited
        edited_rows = rows_of_job(self.rows_in(edited, rows[0].file, request.source), request)
        if request.edit.is_change_log(edited_rows, self.name):
            return edited
        # Only the old lines show that an id which is there twice is one entry, so they stay, and the new ones follow.
        keeping_old = [each._replace(text=_with_newline(data[each.start : each.end]) + each.text) for each in splices]
        return apply_splices(data, keeping_old)

    def logged_rows(self, source: Source, location: Location) -> list[Row] | None:
        """Return the record on every good line of the file."""
        with open_source_file(location.path) as stream:
            return self.rows_in(stream.read(), stat_file(location.path, source.path), source)

    def last_bad_line(self, path: str) -> int | None:
        """Return the index of the file's last line that can't be decoded, or None if all can."""
        decode, last = JsonLinesCodec().decode, None
        with open_source_file(path) as stream:
            for number, line in enumerate(stream):
                try:
                    decode(line)
                except ValueError:
                    last = number
        return last


class JsonLinesCodec(LineCodec, frozen=True):
    """Decodes a JSON object on each line, and passes over blank lines and comments."""

    marks_record_ends = True

    def decode(self, line: bytes) -> Record | None:
        """Return the line's object, or None for a blank line or a comment. Raises ValueError for anything else."""
        line = line.lstrip(b"\0\x1e \t\r\n")
        if not line or line.startswith((b"#", b"//")):
            return None
        try:
            record = parse_json(line)
        except ValueError as error:
            raise ValueError(f"not JSON ({getattr(error, 'msg', error)}); mend or remove the line") from None
        if not isinstance(record, dict):
            raise ValueError("not a JSON object; mend or remove the line")
        return record

    def decode_in_bulk(
        self, lines: list[bytes], keys: tuple[str, ...], absent: tuple[str, ...] = ()
    ) -> BulkColumns | None:
        """Decode only these keys, and return a function that gives every line's value under a key.

        This is several times faster than building dicts. Return None if a line is not an object, or has a value under a
        key in `absent`.
        """
        try:
            records = list(map(_keys_decoder(keys, absent).decode, lines))
        except (ValueError, RecursionError):
            return None
        return lambda key: list(map(attrgetter(f"f{keys.index(key)}"), records))


@lru_cache(64)
def _keys_decoder(keys: tuple[str, ...], absent: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """Make a decoder that puts these keys in the fields f0, f1 and so on, and fails on a value under `absent`."""
    names = {f"f{position}": key for position, key in enumerate((*keys, *absent))}
    fields = [(name, None if key in absent else Any, None) for name, key in names.items()]
    return msgspec.json.Decoder(msgspec.defstruct("Keys", fields, rename=names, gc=False))


def _with_newline(line: bytes) -> bytes:
    return line.removesuffix(b"\n") + b"\n"
