"""CSV, as programs and spreadsheets save it."""

import csv
import re

from console.records.faults import LONGEST_LINE, UnreadableSourceError, abbreviate
from console.records.field_mapping import FieldMapping
from console.records.hints import PATTERN_ADVICE
from console.records.tables.codecs import Codec, Columns, text_of
from console.records.values import Record

DELIMITERS = ",;\t|"
MOST_LINES = 1000  # in one record


class Delimited(Codec, frozen=True):
    delimiter: str = ","

    @classmethod
    def of(cls, name: str, head: list[bytes], layout: FieldMapping) -> "Delimited":
        """The header is the early line that names most of our fields, so a title above it is passed over."""
        csv.field_size_limit(LONGEST_LINE)
        best, best_score = cls(), (0, 0)
        for number, line in enumerate(head):
            text = text_of(line)
            if re.search(r"[0-9]{4}-[0-9]{2}-|[0-9]:[0-9]{2}|[0-9]{9}", text):  # a row, though it may hold "ok"
                continue
            for delimiter in DELIMITERS:
                keys = _distinct(_cells(text.lstrip("# "), delimiter))
                known = len(layout.fields_for(keys).columns)
                if known and (known, len(keys)) > best_score and (known > best_score[0] or number < best.header_lines):
                    best, best_score = cls(number + 1, keys, delimiter), (known, len(keys))
        if not best.keys and any(line.strip() and line.endswith(b"\n") for line in head):
            first = abbreviate(text_of(next(filter(bytes.strip, head))))
            raise UnreadableSourceError(
                f'{name} has no header that names a known field (it begins "{first}"); add one, map its names with'
                f" `fields`, or describe its lines {PATTERN_ADVICE}"
            )
        return best

    def decode(self, line: bytes) -> Record | None:
        text = text_of(line)
        cells = _cells(text, self.delimiter)
        if not self.keys or not any(cells) or tuple(cells) == self.keys:
            return None
        while len(cells) > len(self.keys) and not cells[-1]:
            cells.pop()
        if self._is_open(line):
            raise ValueError("a quote is never closed; mend or remove the line")
        if len(cells) != len(self.keys):
            if text.startswith("#"):
                return None
            raise ValueError(f"{len(cells)} values under {len(self.keys)} columns; mend or remove the line")
        return dict(zip(self.keys, cells, strict=True))

    def stops_in_a_value(self, line: bytes) -> bool:
        return not self.keys and bool(line.strip())  # it is all that there is of a header

    def in_bulk(self, lines: list[bytes], keys: tuple[str, ...], absent: tuple[str, ...] = ()) -> Columns | None:
        data = b"".join(lines)
        if b'"' in data or b"\0" in data or data.count(b"\r") != data.count(b"\r\n"):
            return None
        rows = [line.split(self.delimiter) for line in data.decode("utf-8", "replace").split("\n")[: len(lines)]]
        if set(map(len, rows)) != {len(self.keys)}:
            return None
        firsts = {row[0].strip() for row in rows}
        if "" in firsts or self.keys[0] in firsts or "\ufeff" + self.keys[0] in firsts:  # blank rows, or a header again
            return None
        return lambda key: [row[position].strip() for position in [self.keys.index(key)] for row in rows]

    def _is_open(self, text: bytes) -> bool:
        """Whether the text ends inside a quoted value."""
        if b'"' not in text:
            return False
        mark = re.escape(self.delimiter.encode())
        # No possessive groups: Python before 3.11.5, which Debian 12 has, matches them wrongly.
        quoted = rb' *+"[^"]*+(?:""[^"]*+)*'
        value = rb'(?:%s"(?!")|(?! *"))[^%s]*+%s' % (quoted, mark, mark)
        return re.fullmatch(rb"(?:%s)*%s" % (value, quoted), text) is not None

    def _is_whole(self, text: bytes) -> bool:
        try:
            return self.decode(text) is not None
        except ValueError:
            return False

    def join(self, lines: list[bytes], final: bool) -> tuple[list[bytes], list[bytes]]:
        """A torn line that leaves a quote open must not swallow the rows after it."""
        if b'"' not in b"".join(lines):
            return lines, []
        records: list[bytes] = []
        position = 0
        while position < len(lines):
            count = self._lines_in_record(lines, position) if self._is_open(lines[position]) else 1
            if count is None and not (final and any(map(self._is_whole, lines[position + 1 :]))):
                return records, lines[position:]
            records.append(b"".join(lines[position : position + (count or 1)]))
            position += count or 1
        return records, []

    def _lines_in_record(self, lines: list[bytes], position: int) -> int | None:
        """None if its quote is still open at the end of the lines."""
        for end in range(position + 1, min(len(lines), position + MOST_LINES)):
            if b'"' in lines[end] and not self._is_open(b'"' + lines[end]):
                text = b"".join(lines[position : end + 1])
                try:
                    next(csv.reader([text_of(text)], delimiter=self.delimiter, skipinitialspace=True, strict=True))
                except csv.Error:
                    return 1
                return end + 1 - position if self._is_whole(text) else 1
        return None if len(lines) < position + MOST_LINES else 1


def _cells(text: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return [text]


def _distinct(names: list[str]) -> tuple[str, ...]:
    """A column's name, or its number if it has none of its own. Empty names at the end are a spreadsheet's padding."""
    while names and not names[-1]:
        names.pop()
    first = {name: position for position, name in reversed(list(enumerate(names)))}
    return tuple(
        name if name and first[name] == position else f"column {position + 1}" for position, name in enumerate(names)
    )
