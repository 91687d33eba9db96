"""The `csv` format, as programs and spreadsheets save it."""

import csv
import re
from operator import itemgetter

from console.model.job import Source
from console.model.records import Phase
from console.records.faults import LONGEST_LINE, UnreadableSourceError, abbreviate
from console.records.field_mapping import FieldMapping
from console.records.files import SourceFile
from console.records.hints import PATTERN_ADVICE
from console.records.inference.names import hints_in
from console.records.store import StoreTraits
from console.records.tables.codecs import BulkColumns, LineCodec, line_text
from console.records.tables.line_files import LineStore
from console.records.values import Record

DELIMITERS = ",;\t|"
_UNFINISHED = (Phase.WAITING, Phase.RUNNING)
MOST_LINES_IN_RECORD = 1000
_DATE_CLOCK_OR_EPOCH = r"[0-9]{4}-[0-9]{2}-|[0-9]:[0-9]{2}|[0-9]{9}"


class CsvStore(LineStore):
    """Reads rows, under a header or with none, with any of the usual delimiters."""

    traits = StoreTraits(label="CSV", is_appended=True)

    def codec(self, file: SourceFile, head: list[bytes], source: Source, mapping: FieldMapping) -> LineCodec:
        """Return a codec for the file's header and delimiter. Raises UnreadableSourceError if it has no columns."""
        csv.field_size_limit(LONGEST_LINE)
        codec = _codec_for_best_header(head, mapping)
        if not codec.keys or _is_a_footer(codec, head) or _is_an_entry(codec, head, mapping):
            codec = _codec_without_header(head)
        has_a_whole_line = any(line.strip() and line.endswith(b"\n") for line in head)
        if has_a_whole_line and not codec.keys:
            first = abbreviate(line_text(next(filter(bytes.strip, head))))
            raise UnreadableSourceError(
                f'{file.name} has no header that names a known field, and no columns (it begins "{first}");'
                f" map its names with `fields`, or describe its lines {PATTERN_ADVICE}"
            )
        return codec


class CsvCodec(LineCodec, frozen=True):
    """Decodes the rows under one header. `keys` are its columns, or none while the header is still being written."""

    delimiter: str = ","

    def decode(self, line: bytes) -> Record | None:
        """Return a row's record, or None for a blank row, a comment or the header again."""
        text = line_text(line)
        cells = _split_cells(text, self.delimiter)
        if not self.keys or not any(cells) or tuple(cells) == self.keys:
            return None
        while len(cells) > len(self.keys) and not cells[-1]:
            cells.pop()
        if self._ends_inside_quotes(line):
            raise ValueError("a quote is never closed; mend or remove the line")
        if len(cells) != len(self.keys):
            if text.startswith("#"):
                return None
            raise ValueError(f"{len(cells)} values under {len(self.keys)} columns; mend or remove the line")
        return dict(zip(self.keys, cells, strict=True))

    def stops_in_a_value(self, line: bytes) -> bool:
        """Return whether a last line with no newline may be a half-written header, since no header is known yet."""
        return not self.keys and bool(line.strip())

    def decode_in_bulk(
        self, lines: list[bytes], keys: tuple[str, ...], absent: tuple[str, ...] = ()
    ) -> BulkColumns | None:
        """Split lines quickly at each delimiter, and return a function that gives every line's value under a key.

        Return None unless all the lines are full rows with no quotes or stray control characters.
        """
        data = b"".join(lines)
        if b'"' in data or b"\0" in data or data.count(b"\r") != data.count(b"\r\n"):
            return None
        rows = [line.split(self.delimiter) for line in data.decode("utf-8", "replace").split("\n")[: len(lines)]]
        if set(map(len, rows)) != {len(self.keys)}:
            return None
        first_cells = {row[0].strip() for row in rows}
        may_have_blank_or_header = not first_cells.isdisjoint(("", self.keys[0], "\ufeff" + self.keys[0]))
        if may_have_blank_or_header:
            return None

        def column(key: str) -> list[str]:
            position = self.keys.index(key)
            return [row[position].strip() for row in rows]

        return column

    def join(self, lines: list[bytes], is_final: bool) -> tuple[list[bytes], list[bytes]]:
        """Join the lines that a quoted value spans. Return the records, and any last lines whose quote is still open.

        With `is_final`, a torn line that leaves a quote open does not swallow the rows after it.
        """
        if b'"' not in b"".join(lines):
            return lines, []
        records: list[bytes] = []
        position = 0
        while position < len(lines):
            count = self._lines_in_record(lines, position)
            if count is None:
                is_torn = is_final and any(map(self._is_record, lines[position + 1 :]))
                if not is_torn:
                    return records, lines[position:]
                count = 1
            records.append(b"".join(lines[position : position + count]))
            position += count
        return records, []

    def _lines_in_record(self, lines: list[bytes], position: int) -> int | None:
        """Count the lines of the record that starts here. None if its quote is still open at the end of the lines."""
        if not self._ends_inside_quotes(lines[position]):
            return 1
        limit = position + MOST_LINES_IN_RECORD
        for end in range(position + 1, min(len(lines), limit)):
            closes_the_quote = b'"' in lines[end] and not self._ends_inside_quotes(b'"' + lines[end])
            if closes_the_quote:
                text = b"".join(lines[position : end + 1])
                is_one_record = self._is_strict_csv(text) and self._is_record(text)
                return end + 1 - position if is_one_record else 1
        return None if len(lines) < limit else 1

    def _ends_inside_quotes(self, text: bytes) -> bool:
        if b'"' not in text:
            return False
        mark = re.escape(self.delimiter.encode())
        # No possessive groups: Python before 3.11.5, which Debian 12 has, matches them wrongly.
        quoted = rb' *+"[^"]*+(?:""[^"]*+)*'
        value = rb'(?:%s"(?!")|(?! *"))[^%s]*+%s' % (quoted, mark, mark)
        return re.fullmatch(rb"(?:%s)*%s" % (value, quoted), text) is not None

    def _is_strict_csv(self, text: bytes) -> bool:
        try:
            next(csv.reader([line_text(text)], delimiter=self.delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            return False
        return True

    def _is_record(self, text: bytes) -> bool:
        try:
            return self.decode(text) is not None
        except ValueError:
            return False


class HeaderlessCodec(CsvCodec, frozen=True):
    """Decodes rows whose columns are known by number. A row may have more than others, such as a failure's message."""

    def decode(self, line: bytes) -> Record | None:
        """Return a row's record, or None for a blank row or a comment."""
        text = line_text(line)
        cells = _split_cells(text, self.delimiter)
        if not any(cells) or text.startswith("#"):
            return None
        if self._ends_inside_quotes(line):
            raise ValueError("a quote is never closed; mend or remove the line")
        if len(cells) < 2:
            raise ValueError(f"1 value where others have {len(self.keys)}; mend or remove the line")
        return dict.fromkeys(self.keys, "") | dict(zip(_numbered(len(cells)), cells, strict=True))

    def decode_in_bulk(
        self, lines: list[bytes], keys: tuple[str, ...], absent: tuple[str, ...] = ()
    ) -> BulkColumns | None:
        """Split lines quickly, unless one is a comment."""
        if any(line.startswith(b"#") for line in lines):
            return None
        return super().decode_in_bulk(lines, keys, absent)


def _codec_without_header(head: list[bytes]) -> CsvCodec:
    """Return a codec for rows that have no header, though they may have a title. It has no keys if there are none."""
    rows = _likely_rows(head)
    widths = {mark: {number: len(_split_cells(text, mark)) for number, text in rows.items()} for mark in "\t;|,"}
    delimiter = max(widths, key=lambda mark: sum(width > 1 for width in widths[mark].values()))
    divided = {number: width for number, width in widths[delimiter].items() if width > 1}
    if not divided:
        return CsvCodec()
    return HeaderlessCodec(min(divided), _numbered(max(divided.values())), delimiter)


def _likely_rows(head: list[bytes]) -> dict[int, str]:
    """Return the first lines that have a time or, if none has, all that are whole and are no comment, by index."""
    texts = {number: line_text(line) for number, line in enumerate(head) if not line.startswith(b"#")}
    dated = {number: text for number, text in texts.items() if re.search(_DATE_CLOCK_OR_EPOCH, text)}
    return dated or {number: text for number, text in texts.items() if head[number].endswith(b"\n")}


def _is_a_footer(codec: CsvCodec, head: list[bytes]) -> bool:
    """Return whether a seeming header is a line, such as a total, with dated rows above it and none below."""
    widths = {
        number: len(_split_cells(text, codec.delimiter))
        for number, text in enumerate(map(line_text, head), 1)
        if re.search(_DATE_CLOCK_OR_EPOCH, text)
    }
    return bool(widths) and max(widths) < codec.header_lines and min(widths.values()) >= max(2, len(codec.keys))


def _is_an_entry(codec: CsvCodec, head: list[bytes], mapping: FieldMapping) -> bool:
    """Return whether a queue's seeming header is an entry whose status, such as "error", is also a field's name."""
    if mapping.settings.role != "queue":
        return False
    known = [column[0] for column in mapping.fields_for(codec.keys).columns.values()]
    if not known or any(mapping.statuses.phase(name) is Phase.UNKNOWN for name in known):
        return False
    position = codec.keys.index(known[0])
    rows = (_split_cells(line_text(line), codec.delimiter) for line in head)
    return any(mapping.statuses.phase(row[position]) in _UNFINISHED for row in rows if len(row) > position)


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"column {number}" for number in range(1, count + 1))


def _codec_for_best_header(head: list[bytes], mapping: FieldMapping) -> CsvCodec:
    """Return a codec whose header is the first line that names the most known fields, so that a title is skipped.

    The codec has no keys if no line names a known field.
    """
    best, most_known = CsvCodec(), 0
    for line_number, line in enumerate(head, 1):
        text = line_text(line)
        if re.search(_DATE_CLOCK_OR_EPOCH, text):  # a row, though it may hold "ok"
            continue
        for delimiter in DELIMITERS:
            keys = _column_names(_split_cells(text.lstrip("# "), delimiter))
            known = len(set(mapping.fields_for(keys).columns.values()))
            splits_header_further = line_number == best.header_lines and len(keys) > len(best.keys)
            if known > most_known or (known == most_known and splits_header_further):
                best, most_known = CsvCodec(line_number, keys, delimiter), known
    return best if best.keys else _codec_for_other_header(head)


def _codec_for_other_header(head: list[bytes]) -> CsvCodec:
    """Return a codec for a header with no usual name: a line above the rows that is as wide, or that names a time."""
    texts = list(map(line_text, head))
    is_row = [bool(re.search(_DATE_CLOCK_OR_EPOCH, text)) and not text.startswith("#") for text in texts]
    first_row = is_row.index(True) if True in is_row else len(texts)
    best, best_fit = CsvCodec(), (False, False, 0)
    for number, text in enumerate(texts[:first_row], 1):
        delimiter = max(DELIMITERS, key=text.count)
        cells = _split_cells(text.lstrip("# "), delimiter)
        keys = _column_names(cells)
        names_a_time = any("time" in hints_in(key) for key in keys)
        is_as_wide = any(len(keys) <= len(_split_cells(row, delimiter)) for row in texts[first_row : first_row + 1])
        fit = (names_a_time and len(keys) > 2, is_as_wide, len(list(filter(None, cells))))
        if len(keys) > 1 and (is_as_wide or names_a_time) and not re.search(_DATE_CLOCK_OR_EPOCH, text):
            best, best_fit = max((best, best_fit), (CsvCodec(number, keys, delimiter), fit), key=itemgetter(1))
    return best


def _split_cells(text: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return [text]


def _column_names(cells: list[str]) -> tuple[str, ...]:
    """Name each column by its header, or by its number if that is empty or a repeat."""
    while cells and not cells[-1]:  # a spreadsheet's padding
        cells.pop()
    first_position = {name: position for position, name in reversed(list(enumerate(cells)))}
    return tuple(
        name if name and first_position[name] == position else f"column {position + 1}"
        for position, name in enumerate(cells)
    )
