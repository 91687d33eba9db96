"""Formats with a record on each line. A file is indexed once, and after that only what was appended is read."""

import os
import time
from abc import abstractmethod
from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import BufferedReader, BytesIO
from itertools import accumulate, pairwise
from typing import Any
from zlib import crc32

from msgspec import Struct

from console.model.job import Source
from console.model.records import TimeWindow
from console.records.archives import Opener, opener
from console.records.faults import (
    LARGEST_LINE_FILE,
    LONGEST_LINE,
    MB,
    MOST_LINES,
    BadRecords,
    SourceChangedError,
    UnreadableSourceError,
)
from console.records.field_mapping import FieldMapping, field_mapping
from console.records.file_store import FileByFileReader, FileStore
from console.records.files import SourceFile, Stamp, stamp_of
from console.records.rows import Address, Group, Part, PartTraits, Row, RowSelection, SurveyGoal
from console.records.store import SharedIndexes, StoreReader
from console.records.tables.codecs import BulkColumns, LineCodec
from console.records.tables.index import IndexColumns, RecordBatch, TimeIndex, nested_values
from console.records.tables.line_samples import records_mentioning, sample_records
from console.records.tables.memory import MemoryTable
from console.records.tables.survey import Survey
from console.records.values import Column, Record, require_utf8

BLOCK = 64 * 1024  # bytes that are read, and checksummed, at once
# A file that has grown may have been edited too. A large one is compared at its ends at once, and whole a little later.
COMPARED_AT_ONCE = 4 * MB
COMPARED_EACH_SECOND = 4 * MB  # on average, which keeps an open console cheap
LONGEST_UNCOMPARED = 60  # seconds
HEAD_LINES = 20  # in which to look for a header
SAMPLE_LINES = 8  # from each end, which show what keys the records have
SAMPLED_FILES = 3  # the most that are tried for a sample, since one may just have been rotated
SAMPLE_BYTES = 8192  # at the end, in which to find those lines


class LineStore(FileStore):
    """A store for files with a record on each line. A format need only supply `codec`."""

    @abstractmethod
    def codec(self, file: SourceFile, head: list[bytes], source: Source, mapping: FieldMapping) -> LineCodec:
        """Return what decodes this file, given its first lines. Raises UnreadableSourceError if nothing can."""

    def open(self, source: Source, indexes: SharedIndexes) -> StoreReader:
        """Return a reader that indexes each file, and decodes in full only the lines that are asked for."""
        return LineFilesReader(self, source, indexes)

    def describe(self, file: SourceFile, address: Address) -> str:
        """Name the file and the line. An address is a line's index."""
        if not address:
            return file.name
        return f"{file.name} line {int(address[0]) + 1}"


class LineFilesReader(FileByFileReader):
    """Holds a `LineFile` for each of a source's files."""

    def __init__(self, store: LineStore, source: Source, indexes: SharedIndexes) -> None:
        super().__init__(store.name)
        self.source = source
        self._store, self._indexes = store, indexes
        self._unlearned = self._mapping = field_mapping(source, store.name)
        self._line_files: dict[str, LineFile] = {}  # by path

    def set_files(self, files: Sequence[SourceFile]) -> None:
        """Take the files to read, keeping the index of any that has one."""
        super().set_files(files)
        new_line_file = partial(LineFile, self._store, self.source, self._mapping)
        read_as = self.format, self._mapping.settings
        self._line_files = {file.path: self._indexes.get(file.path, read_as, new_line_file) for file in files}

    def sample(self) -> Sequence[Record]:
        """Return records from all through the newest files. A `pattern` names its fields, and needs none."""
        records: list[Record] = []
        for file in reversed(() if self.source.pattern else self.files[-SAMPLED_FILES:]):
            if len(records) < SAMPLE_LINES:
                with suppress(OSError, UnreadableSourceError), opener(file)() as stream:  # `parts` reports it
                    codec = self._store.codec(file, _read_head(stream, file), self.source, self._unlearned)
                    records[:0] = sample_records(codec, stream)
        return records

    def records_naming(self, job: str, columns: Sequence[Column]) -> Iterator[Record]:
        """Yield the records that have a job's name as any of their values, from the newest file first."""
        for file in reversed(self.files):
            with suppress(OSError, UnreadableSourceError), opener(file)() as stream:  # `parts` reports it
                codec = self._store.codec(file, _read_head(stream, file), self.source, self._unlearned)
                yield from records_mentioning(codec, stream, job)

    def set_mapping(self, mapping: FieldMapping) -> None:
        """Index the files by this mapping from now on."""
        self._mapping = mapping
        self.set_files(self.files)

    def parts_of(self, file: SourceFile) -> list[Part]:
        """Return the records of one file."""
        return self._line_files[file.path].parts(file)

    def forget(self) -> None:
        """Drop every file's index."""
        for line_file in self._line_files.values():
            line_file.forget()


class LineFile:
    """One file of lines. It keeps its index, or the reason that it can't have one, until the file changes."""

    def __init__(self, store: LineStore, source: Source, mapping: FieldMapping) -> None:
        self._store, self._source, self._mapping = store, source, mapping
        self._indexed: _IndexedLines | None = None
        self._file: SourceFile | None = None  # as it was when it gave the outcome
        self._outcome: list[Part] | UnreadableSourceError = []

    def parts(self, file: SourceFile) -> list[Part]:
        """Return the file's whole records as one part, and whatever follows them as another."""
        if file != self._file:
            earlier = self._indexed
            self.forget()  # an index that fails half-way is not kept
            try:
                self._outcome = self._read(file, earlier)
            except UnreadableSourceError as error:
                self._outcome = type(error)(*error.args)  # without the traceback, which holds the index
            self._file = file
        if isinstance(self._outcome, UnreadableSourceError):
            raise type(self._outcome)(*self._outcome.args)
        return self._outcome

    def forget(self) -> None:
        """Drop the index, so that the file is next read from its start."""
        self._indexed = self._file = None

    def was_edited(self) -> bool:
        """Return whether the file's indexed bytes have changed, and if so drop the index.

        The whole file is compared only when a comparison is due. Until then, the answer is False.
        """
        indexed = self._indexed
        if indexed is None or indexed.compare_at is None or time.monotonic() < indexed.compare_at:
            return False
        with suppress(OSError, UnreadableSourceError), indexed.reopen() as stream:
            if indexed.is_wholly_intact(stream):
                return False
        self.forget()
        return True

    def _read(self, file: SourceFile, indexed: "_IndexedLines | None") -> list[Part]:
        """Index the file, extending an earlier index if it still fits.

        Return the indexed part, and the tail after it.
        """
        reopen = opener(file)
        with reopen() as stream:
            stamp = stamp_of(os.fstat(stream.fileno()))
            if stamp.size > LARGEST_LINE_FILE:
                raise UnreadableSourceError(f"{file.name} is larger than {LARGEST_LINE_FILE // MB:,} MB; rotate it")
            head = _read_head(stream, file)
            codec = self._store.codec(file, head, self._source, self._mapping)
            keys = codec.keys or _sample_keys(codec, head, stream, stamp.size)
            columns = IndexColumns.of(self._mapping, keys)
            if indexed is None or not indexed.is_read_with(codec, columns) or not indexed.is_intact(stream, stamp):
                indexed = _IndexedLines(file, self._store, codec, TimeIndex(self._mapping, columns))
            indexed.file, indexed.stamp, indexed.reopen = file, stamp, reopen
            tail = indexed.extend(stream, keys)
        self._indexed = indexed
        return [indexed, tail]


def _read_head(stream: BufferedReader, file: SourceFile) -> list[bytes]:
    """Return a file's first lines. Raises UnreadableSourceError for an unusable encoding or line ending."""
    head = _read_lines(stream, file, 4096, HEAD_LINES)[:HEAD_LINES]
    require_utf8(head[0] if head else b"", file.name)
    if len(head) == 1 and b"\r" in head[0].strip() and not head[0].endswith(b"\n"):
        raise UnreadableSourceError(f"{file.name} ends its lines with CR alone; save it with LF or CRLF")
    return head


def _read_lines(stream: BufferedReader, file: SourceFile, size: int, at_least: int = 1) -> list[bytes]:
    """Read about `size` bytes as whole lines. The last lacks its newline only at the end of the file."""
    lines = BytesIO(stream.read(size)).readlines()
    if not lines:
        return lines
    if not lines[-1].endswith(b"\n"):
        lines[-1] += stream.readline(LONGEST_LINE)
    while len(lines) < at_least and lines[-1].endswith(b"\n"):
        line = stream.readline(LONGEST_LINE)
        if not line:
            break
        lines.append(line)
    if len(lines[-1]) >= LONGEST_LINE:
        raise UnreadableSourceError(
            f"{file.name} has a line longer than {LONGEST_LINE // MB} MB; remove it, or correct `format`"
        )
    return lines


def _sample_keys(codec: LineCodec, head: list[bytes], stream: BufferedReader, size: int) -> tuple[str, ...]:
    """Return the keys of a few records from each end of the file."""
    stream.seek(max(0, size - SAMPLE_BYTES))
    tail = stream.read(SAMPLE_BYTES).rsplit(b"\n", SAMPLE_LINES + 1)[1:-1]
    merged: Record = {}
    for line in head[:SAMPLE_LINES] + tail:
        with suppress(ValueError):
            merged |= codec.decode(line) or {}
    return tuple(merged)


class _Block(Struct, frozen=True):
    """A stretch of a file that was indexed, and its checksum at the time."""

    start: int
    end: int
    checksum: int

    def read(self, stream: BufferedReader) -> bytes:
        """Return what the file holds there now."""
        return os.pread(stream.fileno(), self.end - self.start, self.start)


def _are_unchanged(blocks: Iterable[_Block], stream: BufferedReader) -> bool:
    return all(crc32(block.read(stream)) == block.checksum for block in blocks)


def _first_keys(columns: Iterable[Column]) -> tuple[str, ...]:
    """Return the top-level key of each column, without repeats: `("result", "code")` gives "result"."""
    return tuple(dict.fromkeys(column[0] for column in columns))


class _LazyLines:
    """Some lines, of which no more is decoded than is asked for."""

    def __init__(
        self, lines: list[bytes], codec: LineCodec, decode_all: Callable[[], dict[int, Record]], extra: tuple[str, ...]
    ) -> None:
        """`extra` are keys that may be wanted later, and then all together."""
        self._lines, self._codec, self._decode_all = lines, codec, decode_all
        self._keys: tuple[str, ...] = ()
        self._bulk: BulkColumns | None = None
        self._extra_keys = extra
        self._extra_bulk: BulkColumns | None = None
        self._records: dict[int, Record] | None = None

    def decode_in_bulk(self, keys: tuple[str, ...], absent: tuple[str, ...]) -> bool:
        """Try the codec's quick way for these keys, and return whether it worked. If so, every line is a record."""
        self._keys = keys
        self._bulk = self._codec.decode_in_bulk(self._lines, keys, absent)
        return self._bulk is not None

    def records(self) -> dict[int, Record]:
        """Return the good records, decoded in full, by number."""
        if self._records is None:
            self._records = self._decode_all()
        return self._records

    def record(self, number: int) -> Record:
        """Return one record, decoded in full."""
        return self.records()[number]

    def column(self, column: Column) -> list[Any]:
        """Return each record's value in a column."""
        return nested_values(self._values_under(column[0]), column)

    def _values_under(self, key: str) -> list[Any]:
        """Return each record's value under a top-level key, by the codec's quick way if that is possible."""
        if self._bulk and key in self._keys:
            return self._bulk(key)
        if self._bulk and key in self._extra_keys:
            self._extra_bulk = self._extra_bulk or self._codec.decode_in_bulk(self._lines, self._extra_keys)
            if self._extra_bulk:
                return self._extra_bulk(key)
        return [record.get(key) for record in self.records().values()]


class _IndexedLines:
    """The part of a file up to its last whole record."""

    reopen: Opener

    def __init__(self, file: SourceFile, store: LineStore, codec: LineCodec, index: TimeIndex) -> None:
        self.file, self.stamp = file, file.stamp
        self.traits = PartTraits()
        self.compare_at: float | None = None  # when to compare the whole file, while only its ends have been
        self._store, self._codec, self._index = store, codec, index
        self._mapping = index.mapping
        self._starts = array("q", [0])  # where each record begins, then where the last one ends
        self._blocks: list[_Block] = []
        self._torn: list[Row] = []
        self._keys: tuple[str, ...] = ()  # those of the sample, and any for a pid or a result that were met since
        self._surveys: dict[SurveyGoal, Survey] = {}

    @property
    def groups(self) -> Collection[Group]:
        """Return the groups that have records here."""
        return self._index.groups

    @property
    def _size(self) -> int:
        """Return how many bytes have been indexed."""
        return self._starts[-1]

    @property
    def _line_count(self) -> int:
        return len(self._starts) - 1

    def is_read_with(self, codec: LineCodec, columns: IndexColumns) -> bool:
        """Return whether the index was made with this codec, and from these columns."""
        return self._codec == codec and self._index.columns == columns

    def is_intact(self, stream: BufferedReader, stamp: Stamp) -> bool:
        """Return whether what was indexed is still there. A large file that has grown is compared only at its ends."""
        if stamp.inode != self.stamp.inode or stamp.size < self._size:
            return False
        changed_without_growing = stamp != self.stamp and stamp.size <= self.stamp.size
        if self._size <= COMPARED_AT_ONCE or changed_without_growing:
            return self.is_wholly_intact(stream)
        if self.compare_at is None:
            self.compare_at = time.monotonic() + min(self._size / COMPARED_EACH_SECOND, LONGEST_UNCOMPARED)
        return _are_unchanged([self._blocks[0], *self._blocks[-2:]], stream)

    def is_wholly_intact(self, stream: BufferedReader) -> bool:
        """Return whether every byte that was indexed is still there."""
        is_intact = _are_unchanged(self._blocks, stream)
        if is_intact:
            self.compare_at = None
        return is_intact

    def extend(self, stream: BufferedReader, sampled_keys: tuple[str, ...]) -> MemoryTable:
        """Index what is new. Return whatever follows the last whole record, which is read afresh each time."""
        self._set_keys((*sampled_keys, *filter(self._mapping.is_result_key, self._keys)))
        is_new_ledger = self._line_count == 0 and self._mapping.settings.role == "ledger"
        if is_new_ledger and "pid" in self._mapping.fields_for(sampled_keys).columns:
            # This survey is sure to be asked for, and is cheaper now than in a pass of its own.
            self._surveys[SurveyGoal.LIVE] = Survey(SurveyGoal.LIVE, self._index, self._keys)
        self._decode_line = self._codec.decoder()
        left_over = self._add_new_lines(stream)
        rare_keys = tuple(key for key in self._keys if key not in sampled_keys)
        self.traits = PartTraits(sampled_keys, rare_keys=rare_keys)
        return self._read_tail(left_over)

    def _add_new_lines(self, stream: BufferedReader) -> list[bytes]:
        """Index the records after those that are indexed, and return any lines at the end that don't make one yet."""
        stream.seek(self._size)
        self._forget_processes()
        left_over: list[bytes] = []
        while lines := _read_lines(stream, self.file, BLOCK):
            unfinished = _pop_unfinished(lines)
            records, left_over = self._codec.join(left_over + lines, is_final=False)
            if stream.tell() > self.stamp.size:  # written since this pass began
                self._forget_processes()
            self._add(records)
            if unfinished:
                return [*left_over, unfinished]
            if self._size >= self.stamp.size:
                break
        return left_over

    def _forget_processes(self) -> None:
        """Make each survey list the living processes again, since the next rows may name newer ones."""
        for survey in self._surveys.values():
            survey.forget_processes()

    def _set_keys(self, keys: Iterable[str]) -> None:
        """Set the keys that the records are known to have, and drop each survey whose columns that changes.

        A dropped survey is made again when it is asked for.
        """
        self._keys = tuple(dict.fromkeys(keys))
        self._surveys = {
            goal: survey
            for goal, survey in self._surveys.items()
            if survey.columns == Survey(goal, self._index, self._keys).columns
        }

    def _add(self, lines: list[bytes]) -> None:
        """Note where these lines are, and index and survey those that are not the header."""
        first = self._line_count
        self._note_positions(lines)
        header_lines = max(0, self._codec.header_lines - first)
        if len(lines) <= header_lines:
            return
        batch = self._batch(
            lines[header_lines:],
            first + header_lines,
            wanted=self._index.columns.essential,
            surveys=self._surveys.values(),
            faults=self._index.unparsed,
        )
        self._index.add(batch, self._describe)
        for survey in self._surveys.values():
            survey.add(batch)

    def _note_positions(self, lines: list[bytes]) -> None:
        """Record where each of the next lines starts, and their checksum. A short last block is extended."""
        start = self._starts.pop()
        self._starts.fromlist(list(accumulate(map(len, lines), initial=start)))
        if len(self._starts) > MOST_LINES:
            raise UnreadableSourceError(f"{self.file.name} has more than {MOST_LINES:,} lines; rotate it")
        block = _Block(start, start, checksum=0)
        if self._blocks and start - self._blocks[-1].start < BLOCK:
            block = self._blocks.pop()
        self._blocks.append(_Block(block.start, self._size, crc32(b"".join(lines), block.checksum)))

    def _batch(
        self, lines: list[bytes], first: int, *, wanted: list[Column], surveys: Collection[Survey], faults: BadRecords
    ) -> RecordBatch:
        """Make a `RecordBatch` of lines that are numbered from `first`. Each bad line adds to `faults`.

        The `wanted` columns, and those that the surveys check first, are decoded now. The rest may wait until asked
        for.
        """
        keys = _first_keys([*wanted, *(column for survey in surveys for column in survey.screening_columns)])
        surveyed_keys = _first_keys(column for survey in surveys for column in survey.columns)
        lazy = _LazyLines(lines, self._codec, partial(self._decode, lines, first, faults), surveyed_keys)
        if lazy.decode_in_bulk(keys, absent=self._unseen_result_keys(keys)):
            return RecordBatch(range(first, first + len(lines)), lazy.column, lazy.record)
        if self._may_have_rare_keys():
            self._add_rare_keys(lazy.records().values())
        return RecordBatch(list(lazy.records()), lazy.column, lazy.record)

    def _may_have_rare_keys(self) -> bool:
        """Return whether a pid or a result may be on only a few rows, as in a ledger with no fixed columns."""
        return self._mapping.settings.role == "ledger" and not self._codec.keys

    def _unseen_result_keys(self, decoded_keys: tuple[str, ...]) -> tuple[str, ...]:
        """Return the keys for a pid or a result that no record has had so far, and that must not pass unnoticed."""
        if not self._may_have_rare_keys():
            return ()
        return tuple(key for key in self._mapping.result_keys if key not in (*self._keys, *decoded_keys))

    def _add_rare_keys(self, records: Iterable[Record]) -> None:
        """Take in any key for a pid or a result that these records are the first to have."""
        new_keys = set[str]().union(*records).difference(self._keys)
        if result_keys := sorted(filter(self._mapping.is_result_key, new_keys)):
            self._set_keys((*self._keys, *result_keys))

    def _decode(self, lines: list[bytes], first: int, faults: BadRecords) -> dict[int, Record]:
        """Decode lines in full, and return their records by number. Each bad line adds to `faults`."""
        records, decode = {}, self._decode_line
        for number, line in enumerate(lines, first):
            try:
                if len(line) > 1 and (record := decode(line)) is not None:
                    records[number] = record
            except ValueError as error:
                faults.add(f"{self._describe(number)}: {error}")
                faults.require_few()
        return records

    def _describe(self, number: int) -> str:
        return self._store.describe(self.file, (number,))

    def _read_tail(self, lines: list[bytes]) -> MemoryTable:
        """Make rows of the lines after the last whole record, and note whether they end in a torn one."""
        lines, unclosed = self._codec.join(lines, is_final=True)
        unfinished = _pop_unfinished(lines)
        faults = BadRecords()
        records = self._decode(lines, self._line_count, faults)
        rows = [Row(record, self.file, (number,)) for number, record in records.items()]
        last_number = self._line_count + len(lines)
        is_torn = bool(unclosed)
        if unfinished and last_number >= self._codec.header_lines:
            try:
                record = self._decode_unfinished(unfinished)
            except ValueError:
                record, is_torn = None, True
            if record is not None:
                rows.append(Row(record, self.file, (last_number,), unfinished=not self._codec.marks_record_ends))
        self._torn = [Row({}, self.file, (last_number,))] if is_torn else []
        return MemoryTable(rows, faults, self._mapping, self._store, self.traits)

    def _decode_unfinished(self, line: bytes) -> Record | None:
        """Decode a last line that has no newline. Return None if it is no record, or is waiting and has no time.

        Raises ValueError if it looks cut short, as when it stops inside a value or a job's name.
        """
        if line.endswith(b"\0") or self._codec.stops_in_a_value(line):  # a power cut leaves NULs for what was lost
            raise ValueError
        record = self._decode_line(line)
        if record is None:
            may_hide_a_result = self._mapping.settings.role != "heartbeat"  # a lost beat shows as silence
            if may_hide_a_result and self._codec.may_begin_a_record(line):
                raise ValueError
            return None
        if self._codec.marks_record_ends:
            return record
        if self._has_part_of_a_name(record):
            raise ValueError
        if self._mapping.is_timed and not self._mapping.time_of(record):
            return None
        return record

    def _has_part_of_a_name(self, record: Record) -> bool:
        """Return whether a line ends before or inside the name of a job that earlier lines give."""
        group = self._index.columns.group_of(record)
        if group in self.groups:
            return False
        last_key = list(record)[-1]
        for position, column in enumerate(self._index.columns.grouping):
            name = group[position]
            may_be_cut_short = column[0] == last_key or not name
            known_names = (known[position] for known in self.groups)
            if may_be_cut_short and any(known.startswith(name) and known != name for known in known_names):
                return True
        return False

    def oldest(self, groups: Sequence[Group], goal: SurveyGoal) -> float | None:
        """Return a time no later than that of the groups' oldest row that `goal` seeks, or None if there is none."""
        if goal not in self._surveys:
            self._surveys[goal] = self._survey(goal)
        return self._surveys[goal].oldest(groups)

    def _survey(self, goal: SurveyGoal) -> Survey:
        """Survey the lines that are indexed already. Later ones are added as they come."""
        survey = Survey(goal, self._index, self._keys)
        self._decode_line = self._codec.decoder()
        with self.reopen() as stream:
            for block in self._blocks:
                data = block.read(stream)
                if crc32(data) != block.checksum:
                    raise SourceChangedError
                offset = block.start
                first = max(bisect_left(self._starts, offset), self._codec.header_lines)
                bounds = pairwise(self._starts[first : bisect_left(self._starts, block.end) + 1])
                lines = [data[start - offset : end - offset] for start, end in bounds]
                if lines:
                    survey.add(self._batch(lines, first, wanted=[], surveys=[survey], faults=BadRecords()))
        return survey

    def select(self, groups: Sequence[Group], window: TimeWindow) -> RowSelection:
        """Read from the file the rows of these groups that a window needs."""
        numbers, selection = self._index.pick(groups, window)
        selection.torn += self._torn
        if not numbers:
            return selection
        starts, decode = self._starts, self._codec.decoder()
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


def _pop_unfinished(lines: list[bytes]) -> bytes:
    """Remove and return the last line if it has no newline. Otherwise return no bytes."""
    if lines and not lines[-1].endswith(b"\n"):
        return lines.pop()
    return b""
