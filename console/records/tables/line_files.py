"""A file with a record on each line. It is indexed once, and after that only what was appended is read."""

import os
import time
from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from io import BufferedReader, BytesIO
from itertools import accumulate, pairwise
from typing import Any
from zlib import crc32

from console.model.records import TimeWindow
from console.records.faults import (
    LARGEST_LINE_FILE,
    LONGEST_LINE,
    MB,
    MOST_LINES,
    BadRecords,
    SourceChangedError,
    UnreadableSourceError,
)
from console.records.field_mapping import FieldMapping
from console.records.files import SourceFile, Stamp, stamp_of
from console.records.formats import opener
from console.records.rows import Group, Part, PartTraits, Row, Selection, SurveyGoal, describe
from console.records.tables.codecs import Codec, Columns, JsonLines, Logfmt
from console.records.tables.index import IndexColumns, TimeIndex
from console.records.tables.memory import MemoryTable
from console.records.tables.survey import Survey
from console.records.values import Column, Record, as_comparable, require_utf8, value_at

BLOCK = 64 * 1024
# A file that has grown may have been edited too. A large one is compared at its ends at once, and whole a little later.
COMPARED_AT_ONCE = 4 * MB
COMPARED_EACH_SECOND = 4 * MB  # on average, which keeps an open console cheap
LONGEST_UNCOMPARED = 60  # seconds
HEAD = 20  # lines in which to look for a header
SAMPLE = 8  # lines from each end that tell which keys the records have

# Some records: their numbers, and what gives their values by column, or one of them whole.
_Batch = tuple[Sequence[int], Callable[[Column], list[Any]], Callable[[int], Record]]


class LineFile:
    def __init__(self, format: str, pattern: str | None, layout: FieldMapping) -> None:
        self._format, self._pattern, self._layout = format, pattern, layout
        self._body: _Body | None = None
        self._file: SourceFile | None = None
        self._outcome: list[Part] | UnreadableSourceError = []

    def parts(self, file: SourceFile) -> list[Part]:
        if file != self._file:
            body, self._body, self._file = self._body, None, None  # an index that fails half-way is not kept
            try:
                reopen = opener(file)
                with reopen() as stream:
                    self._outcome = self._read(file, stream, body, reopen)
            except UnreadableSourceError as refusal:
                self._outcome = type(refusal)(*refusal.args)  # without the traceback, which holds the index
            self._file = file
        if isinstance(self._outcome, UnreadableSourceError):
            raise type(self._outcome)(*self._outcome.args)
        return self._outcome

    def forget(self) -> None:
        self._body = self._file = None

    def was_edited(self) -> bool:
        """Compare the whole file with its index if that is due, and forget an index that no longer fits."""
        body = self._body
        if body is None or body.compare_at is None or time.monotonic() < body.compare_at:
            return False
        with suppress(OSError, UnreadableSourceError), body.reopen() as stream:
            if body.is_wholly_intact(stream):
                return False
        self.forget()
        return True

    def _read(
        self, file: SourceFile, stream: BufferedReader, body: "_Body | None", reopen: Callable[[], BufferedReader]
    ) -> list[Part]:
        stamp = stamp_of(os.fstat(stream.fileno()))
        if stamp[1] > LARGEST_LINE_FILE:
            raise UnreadableSourceError(f"{file.name} is larger than {LARGEST_LINE_FILE // MB:,} MB; rotate it")
        head = _lines(stream, file, 4096, HEAD)[:HEAD]
        require_utf8(head[0] if head else b"", file.name)
        if len(head) == 1 and b"\r" in head[0].strip() and not head[0].endswith(b"\n"):
            raise UnreadableSourceError(f"{file.name} ends its lines with CR alone; save it with LF or CRLF")
        codec = self._codec(file, head)
        keys = codec.keys or _sample_keys(codec, head, stream, stamp[1])
        plan = IndexColumns.of(self._layout, keys)
        if body is None or (body.codec, body.index.plan) != (codec, plan) or not body.is_intact(stream, stamp):
            body = _Body(file, self._format, codec, TimeIndex(self._layout, plan))
        body.file, body.stamp, body.reopen = file, stamp, reopen
        tail = body.extend(stream, keys)
        self._body = body
        return [body, tail]

    def _codec(self, file: SourceFile, head: list[bytes]) -> Codec:
        if self._format == "csv":
            from console.records.stores.csv import Delimited

            return Delimited.of(file.name, head, self._layout)
        if self._format == "lines":
            from console.records.stores.lines import Pattern

            return Pattern.of(self._pattern, file.name)
        return JsonLines() if self._format == "jsonl" else Logfmt()


def _lines(stream: BufferedReader, file: SourceFile, size: int, at_least: int = 1) -> list[bytes]:
    """The next whole lines. The last lacks its newline only at the end of the file."""
    lines = BytesIO(stream.read(size)).readlines()
    if lines and not lines[-1].endswith(b"\n"):
        lines[-1] += stream.readline(LONGEST_LINE)
    while 0 < len(lines) < at_least and lines[-1].endswith(b"\n") and (line := stream.readline(LONGEST_LINE)):
        lines.append(line)
    if lines and len(lines[-1]) >= LONGEST_LINE:
        raise UnreadableSourceError(
            f"{file.name} has a line longer than {LONGEST_LINE // MB} MB; remove it, or correct `format`"
        )
    return lines


def _sample_keys(codec: Codec, head: list[bytes], stream: BufferedReader, size: int) -> tuple[str, ...]:
    stream.seek(max(0, size - 8192))
    tail = stream.read(8192).rsplit(b"\n", SAMPLE + 1)[1:-1]
    keys: Record = {}
    for line in head[:SAMPLE] + tail:
        with suppress(ValueError):
            keys |= codec.decode(line) or {}
    return tuple(keys)


def _match(stream: BufferedReader, blocks: Iterable[tuple[int, int, int]]) -> bool:
    return all(crc32(os.pread(stream.fileno(), end - start, start)) == crc for start, end, crc in blocks)


class _Body:
    """The file up to its last whole record."""

    reopen: Callable[[], BufferedReader]

    def __init__(self, file: SourceFile, format: str, codec: Codec, index: TimeIndex) -> None:
        self.file, self.stamp, self.traits = file, file.stamp, PartTraits()
        self.codec, self.index, self._format = codec, index, format
        self._starts = array("q", [0])  # where each record begins, then where the last one ends
        self._blocks: list[tuple[int, int, int]] = []  # start, end and checksum
        self.compare_at: float | None = None  # set while only the ends of the file have been compared
        self._torn: list[Row] = []
        self._keys: tuple[str, ...] = ()  # those of the sample, and any for a pid or a result that were met since
        self._surveys: dict[SurveyGoal, Survey] = {}

    @property
    def groups(self) -> Collection[Group]:
        return self.index.series.keys()

    def is_intact(self, stream: BufferedReader, stamp: Stamp) -> bool:
        """Whether what was indexed is still there. A change that added nothing is an edit, and all is compared."""
        if stamp[0] != self.stamp[0] or stamp[1] < self._starts[-1]:
            return False
        size = self._starts[-1]
        if size <= COMPARED_AT_ONCE or (stamp != self.stamp and stamp[1] <= self.stamp[1]):
            return self.is_wholly_intact(stream)
        if self.compare_at is None:
            self.compare_at = time.monotonic() + min(size / COMPARED_EACH_SECOND, LONGEST_UNCOMPARED)
        return _match(stream, [self._blocks[0], *self._blocks[-2:]])

    def is_wholly_intact(self, stream: BufferedReader) -> bool:
        is_intact = _match(stream, self._blocks)
        if is_intact:
            self.compare_at = None
        return is_intact

    def extend(self, stream: BufferedReader, sampled: tuple[str, ...]) -> MemoryTable:
        """Index what is new. Returns whatever follows the last whole record, which is read afresh each time."""
        layout = self.index.layout
        self._set_keys((*sampled, *filter(layout.is_result_key, self._keys)))
        if len(self._starts) == 1 and layout.settings.role == "ledger" and "pid" in layout.fields_for(sampled).columns:
            self._surveys[SurveyGoal.LIVE] = Survey(
                SurveyGoal.LIVE, self.index, self._keys
            )  # cheaper now than in a pass apart
        stream.seek(self._starts[-1])
        self._decode_line = self.codec.decoder()
        self._forget_processes()
        left: list[bytes] = []
        while lines := _lines(stream, self.file, BLOCK):
            last = [] if lines[-1].endswith(b"\n") else [lines.pop()]
            records, left = self.codec.join(left + lines, final=False)
            if stream.tell() > self.stamp[1]:  # written since this pass began
                self._forget_processes()
            self._add(records)
            left += last
            if last or self._starts[-1] >= self.stamp[1]:
                break
        self.traits = PartTraits(sampled, rare_keys=tuple(key for key in self._keys if key not in sampled))
        return self._tail(left)

    def _forget_processes(self) -> None:
        for survey in self._surveys.values():
            survey.forget_processes()

    def _set_keys(self, keys: Iterable[str]) -> None:
        """Take these keys, and drop any survey that lacks one of their fields. It is made again when asked for."""
        self._keys = tuple(dict.fromkeys(keys))
        self._surveys = {
            sought: survey
            for sought, survey in self._surveys.items()
            if survey.columns == Survey(sought, self.index, self._keys).columns
        }

    def _add(self, lines: list[bytes]) -> None:
        first, start = len(self._starts) - 1, self._starts.pop()
        self._starts.fromlist(list(accumulate(map(len, lines), initial=start)))
        if len(self._starts) > MOST_LINES:
            raise UnreadableSourceError(f"{self.file.name} has more than {MOST_LINES:,} lines; rotate it")
        is_short = self._blocks and start - self._blocks[-1][0] < BLOCK
        start, _, crc = self._blocks.pop() if is_short else (start, start, 0)
        self._blocks.append((start, self._starts[-1], crc32(b"".join(lines), crc)))
        header = max(0, self.codec.header_lines - first)
        if len(lines) > header:
            self._index(lines[header:], first + header)

    def _index(self, lines: list[bytes], first: int) -> None:
        plan = self.index.plan
        batch = self._batch(lines, first, [*plan.grouping, *plan.times[:1]], self._surveys.values(), self.index.broken)
        self.index.add(*batch, self._describe)
        for survey in self._surveys.values():
            survey.add(*batch)

    def _batch(
        self, lines: list[bytes], first: int, wanted: list[Column], surveys: Collection[Survey], faults: BadRecords
    ) -> _Batch:
        """Decode the columns of some lines that are sure to be needed, and the rest only when asked for."""
        layout = self.index.layout
        wanted = wanted + [column for survey in surveys for column in survey.screening_columns]
        keys = tuple(dict.fromkeys(column[0] for column in wanted))
        is_watching = layout.settings.role == "ledger" and not self.codec.keys
        absent = tuple(key for key in layout.result_keys if is_watching and key not in (*self._keys, *keys))
        bulk = self.codec.in_bulk(lines, keys, absent)
        records: dict[int, Record] | None = None

        def decoded() -> dict[int, Record]:
            nonlocal records
            if records is None:
                records = self._decode(lines, first, faults)
            return records

        surveyed = tuple(dict.fromkeys(column[0] for survey in surveys for column in survey.columns))
        more: Columns | None = None

        def column(name: Column) -> list[Any]:
            nonlocal more
            if bulk and name[0] in keys:
                values = bulk(name[0])
            elif bulk and name[0] in surveyed and (more := more or self.codec.in_bulk(lines, surveyed)):
                values = more(name[0])
            else:
                values = [record.get(name[0]) for record in decoded().values()]
            return values if len(name) == 1 else [value_at({name[0]: value}, name) for value in values]

        if bulk is None and is_watching:
            met = set[str]().union(*decoded().values()).difference(self._keys)
            if telling := sorted(filter(layout.is_result_key, met)):
                self._set_keys((*self._keys, *telling))
        numbers = list(decoded()) if bulk is None else range(first, first + len(lines))
        return numbers, column, lambda number: decoded()[number]

    def oldest(self, groups: Sequence[Group], sought: SurveyGoal) -> float | None:
        if sought not in self._surveys:
            self._surveys[sought] = self._survey(sought)
        return self._surveys[sought].oldest(groups)

    def _survey(self, sought: SurveyGoal) -> Survey:
        """Go over the lines that are indexed already. Later ones are added as they come."""
        survey, starts = Survey(sought, self.index, self._keys), self._starts
        self._decode_line = self.codec.decoder()
        with self.reopen() as stream:
            for start, end, crc in self._blocks:
                data = os.pread(stream.fileno(), end - start, start)
                if crc32(data) != crc:
                    raise SourceChangedError
                first = max(bisect_left(starts, start), self.codec.header_lines)
                bounds = pairwise(starts[first : bisect_left(starts, end) + 1])
                if lines := [data[low - start : high - start] for low, high in bounds]:
                    survey.add(*self._batch(lines, first, [], [survey], BadRecords()))
        return survey

    def _decode(self, lines: list[bytes], first: int, faults: BadRecords) -> dict[int, Record]:
        records, decode = {}, self._decode_line
        for number, line in enumerate(lines, first):
            try:
                if len(line) > 1 and (record := decode(line)) is not None:
                    records[number] = record
            except ValueError as error:
                faults.add(f"{self._describe(number)}: {error}")
                faults.check()
        return records

    def _describe(self, number: int) -> str:
        return describe(self.file, (number,), self._format)

    def _tail(self, lines: list[bytes]) -> MemoryTable:
        lines, unclosed = self.codec.join(lines, final=True)
        first, faults = len(self._starts) - 1, BadRecords()
        last = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        rows = [Row(record, self.file, (number,)) for number, record in self._decode(lines, first, faults).items()]
        number = first + len(lines)
        is_torn = bool(unclosed)
        try:
            if last and number >= self.codec.header_lines and (record := self._last_record(last)) is not None:
                rows.append(Row(record, self.file, (number,), unfinished=self._format != "jsonl"))
        except ValueError:
            is_torn = True
        self._torn = [Row({}, self.file, (number,))] if is_torn else []
        return MemoryTable(rows, faults, self.index.layout, self._format, self.traits)

    def _last_record(self, line: bytes) -> Record | None:
        """Decode a line that has no newline. Raises ValueError if it stops too soon to be placed."""
        if line.endswith(b"\0") or self.codec.stops_in_a_value(line):  # a power cut leaves NULs for what was lost
            raise ValueError
        record, layout = self._decode_line(line), self.index.layout
        may_hide_a_result = record is None and layout.settings.role != "heartbeat"  # a lost beat shows as silence
        if may_hide_a_result and self.codec.may_begin_a_record(line):
            raise ValueError
        if record is None or self._format == "jsonl":
            return record
        if self._has_part_of_a_name(record):
            raise ValueError
        return record if not layout.is_timed or layout.time_of(record) else None

    def _has_part_of_a_name(self, record: Record) -> bool:
        """Tell whether a line ends before or inside the name of a job that earlier lines give."""
        columns = self.index.plan.grouping
        group = tuple(as_comparable(value_at(record, column)) for column in columns)
        if group in self.groups:
            return False
        last_key = list(record)[-1]
        return any(
            known[position].startswith(group[position]) and known[position] != group[position]
            for position, column in enumerate(columns)
            if column[0] == last_key or not group[position]
            for known in self.groups
        )

    def select(self, groups: Sequence[Group], span: TimeWindow) -> Selection:
        numbers, selection = self.index.pick(groups, span)
        selection.torn += self._torn
        if not numbers:
            return selection
        starts, decode = self._starts, self.codec.decoder()
        with self.reopen() as stream:
            for number in numbers:
                stream.seek(starts[number])
                try:
                    record = decode(stream.read(starts[number + 1] - starts[number]))
                except ValueError:
                    record = None
                if record is None:
                    raise SourceChangedError
                selection.rows.append(Row(record, self.file, (number,)))
            stamp = stamp_of(os.fstat(stream.fileno()))
            if stamp != self.stamp and not self.is_intact(stream, stamp):
                raise SourceChangedError
        return selection
