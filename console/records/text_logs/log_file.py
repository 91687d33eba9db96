"""One text log as a part of a source. It is read from its end, and only as far back as a verdict needs."""

import os
import re
from collections.abc import Collection, Sequence
from io import BufferedReader
from zlib import crc32

from msgspec.structs import replace

from console.model.job import Phrases
from console.model.records import TimeWindow
from console.records.archives import opener
from console.records.faults import (
    LARGEST_LINE_FILE,
    LONGEST_LINE,
    MB,
    MOST_HELD,
    BadRecords,
    SourceChangedError,
    UnreadableSourceError,
    abbreviate,
)
from console.records.field_mapping import IMPLIED, FieldMapping
from console.records.files import SourceFile, stamp_of
from console.records.rows import Group, PartTraits, Row, RowSelection, SurveyGoal
from console.records.store import RecordStore
from console.records.tables.memory import MemoryTable
from console.records.text_logs.lines import LineScanner, LogLine
from console.records.text_logs.splitting import LoggedRun, RunSplitter
from console.records.values import Record, require_utf8
from console.text.times import EARLIEST
from console.text.words import iso

FIRST_SPAN = 256 * 1024  # bytes at the end that are read at first
BLOCK = 256 * 1024
COMPARED = 4 * MB  # of what was read, to tell a log that has grown from one that was rewritten
SPARE_RUNS = 3  # before a window, as for any ledger
NO_STAMP = 'have the job print one on its first line, as with echo "$(date) starting"'
_LONGEST_QUOTE = 200
_KEYS = tuple(IMPLIED + field for field in ("start", "end", "at", "status", "error", "message"))


class LogFile:
    """The runs in the end of one log. It reads on when the log grows, and further back when asked for older runs."""

    def __init__(self, store: RecordStore, phrases: Phrases, mapping: FieldMapping) -> None:
        self._store, self._phrases, self._mapping = store, phrases, mapping
        self._file: SourceFile | None = None
        self._older: tuple[LogFile, SourceFile | None] | None = None  # the generation before, as it was last seen
        self._carried: RunSplitter | None = None  # with that generation's last run
        self._is_continued = False  # the next generation has this one's last run

    @property
    def traits(self) -> PartTraits:
        """Describe the records."""
        return self._table.traits

    @property
    def groups(self) -> Collection[Group]:
        """Return the one group that a log has, or none if it has no run."""
        return self._table.groups

    @property
    def is_empty(self) -> bool:
        """Whether the log has no run, even one that can't be dated."""
        return not self._runs

    @property
    def _is_unstamped(self) -> bool:
        """Whether the job prints no times at all, so that only its last run can be dated, by the file's mtime."""
        return bool(self._runs) and not any(run.first or run.bad_time for run in self._runs)

    def was_edited(self) -> bool:
        """Return False: each change to the file is checked as it is read."""
        return False

    def forget(self) -> None:
        """Have the file read afresh."""
        self._file = None

    def refresh(self, file: SourceFile, older: "LogFile | None") -> None:
        """Read what was appended since the last call or, if the file has changed in any other way, its end.

        `older` is the generation before it, already refreshed, whose last run may go on in this file.
        """
        earlier, self._file = self._file, None  # a read that fails half-way is not kept
        seen = (older, older._file) if older else None
        if seen != self._older:
            earlier, self._older = None, seen
        if file != earlier:
            if file.size > LARGEST_LINE_FILE:
                raise UnreadableSourceError(f"{file.name} is larger than {LARGEST_LINE_FILE // MB:,} MB; rotate it")
            self._reopen = opener(file)
            with self._reopen() as stream:
                require_utf8(os.pread(stream.fileno(), 4, 0), file.name)
                if earlier and self._has_only_grown(stream):
                    self._read_on(stream, file)
                else:
                    self._is_continued = False
                    self._carried = older._hand_over(self._first_time(file)) if older else None
                    self._read_last(stream, file, FIRST_SPAN)
                while self._start and not self._runs:
                    self._read_last(stream, file, 4 * (self._end - self._start) + FIRST_SPAN)
        self._file = file

    def _hand_over(self, resumed: float) -> RunSplitter | None:
        """Give up the last run to a file whose first time is `resumed`. Return None if that file can't follow this."""
        if self._file is None or not self._runs or self._is_unstamped:
            return None
        overlaps = EARLIEST < resumed < (self._runs[-1].last or 0)
        self._is_continued = not overlaps
        self._table = self._make_table(self._file)
        return self._at_end.carried_on() if self._is_continued else None

    def select(self, groups: Sequence[Group], window: TimeWindow) -> RowSelection:
        """Return the runs that a window needs, reading further back until they are all there."""
        file = self._file
        assert file is not None
        while self._start and not (self._is_unstamped or self._covers(window)):
            self._file = None
            with self._reopen() as stream:
                if not self._has_only_grown(stream):
                    raise SourceChangedError
                self._read_last(stream, file, 4 * (self._end - self._start))
            self._file = file
        selection = self._table.select(groups, window)
        if self._start and not self._is_unstamped:
            return replace(selection, more=True, first=min(self._first_time(file), selection.first or EARLIEST))
        return selection

    def oldest(self, groups: Sequence[Group], goal: SurveyGoal) -> float | None:
        """Return a time no later than that of the oldest run that `goal` seeks, or None if there is none."""
        if self._start and self._phrases.ok:  # otherwise the runs that have been read close any older failure
            return EARLIEST
        return self._table.oldest(groups, goal)

    def _covers(self, window: TimeWindow) -> bool:
        """Return whether the runs that have been read reach back far enough for a window."""
        times = [run.first for run in self._runs if run.first and run.first <= (window.until or run.first)]
        return len(times) >= window.keep + SPARE_RUNS and times[SPARE_RUNS - 1] < window.since

    def _has_only_grown(self, stream: BufferedReader) -> bool:
        """Return whether the file is the one that was read, and still has the last of what was read."""
        stamp = stamp_of(os.fstat(stream.fileno()))
        changed_without_growing = stamp != self._stamp and stamp.size <= self._stamp.size
        if stamp.inode != self._stamp.inode or changed_without_growing:
            return False
        return self._checksum_of(stream) == self._checksum

    def _checksum_of(self, stream: BufferedReader) -> int:
        start = max(self._start, self._end - COMPARED)
        return crc32(os.pread(stream.fileno(), self._end - start, start))

    def _read_last(self, stream: BufferedReader, file: SourceFile, span: int) -> None:
        """Start again, from the first whole line in the last `span` bytes."""
        size = os.fstat(stream.fileno()).st_size
        stream.seek(max(0, size - span))
        if size > span:
            stream.readline(LONGEST_LINE)
        self._start = self._end = stream.tell()
        self._splitter = RunSplitter(self._phrases, self._mapping.zone)
        if self._carried and not self._start:
            self._splitter = self._carried.copy()
        if self._start and self._phrases.start:
            self._splitter.learn_from(self._scanner(file).scan(_head(stream), 0))
        self._read_on(stream, file)

    def _read_on(self, stream: BufferedReader, file: SourceFile) -> None:
        """Take in the lines after those that were read. A last one with no newline will be read again."""
        self._stamp = stamp_of(os.fstat(stream.fileno()))
        scanner, unfinished = self._scanner(file), b""
        stream.seek(self._end)
        while stream.tell() < self._stamp.size and (data := stream.read(BLOCK)):
            lines, newline, unfinished = (unfinished + data).rpartition(b"\n")
            if len(unfinished) > LONGEST_LINE:  # a progress bar, which redraws one line for hours
                lines, newline, unfinished = (lines + newline + unfinished)[:-1], b"\n", b""
            for line in scanner.scan(lines + newline, self._end):
                self._splitter.add(line)
            self._end += len(lines) + len(newline)
            if len(self._splitter.runs) > MOST_HELD:
                raise UnreadableSourceError(f"more than {MOST_HELD:,} runs of {file.name} are needed; rotate it")
        self._checksum = self._checksum_of(stream)
        splitter = self._at_end = self._splitter.copy()
        for line in scanner.scan(unfinished + b"\n", self._end):
            splitter.add(line)
        self._runs = splitter.runs[1:] if self._start else splitter.runs  # the first may have lost its first lines
        if self._is_unstamped:
            self._table = self._table_of_last_run(file, scanner.read(_last_line(stream), self._end))
        else:
            self._table = self._make_table(file)

    def _scanner(self, file: SourceFile) -> LineScanner:
        return LineScanner(self._phrases, self._mapping.zone, self._mapping.settings.time_format, file.mtime)

    def _first_time(self, file: SourceFile) -> float:
        """Return the first time in the log, or the earliest that there can be if none is near its start."""
        with self._reopen() as stream:
            lines = self._scanner(file).scan(_head(stream), 0)
            return next((line.time for line in lines if line.time), EARLIEST)

    def _table_of_last_run(self, file: SourceFile, last_line: LogLine) -> MemoryTable:
        """Make a row of the last run, at the file's mtime. Any text after its success may be from a later run."""
        run = self._runs[-1]
        success = run.success if last_line.result else None
        run = replace(run, first=file.mtime, opens_with_result=True, success=success)
        rows = [Row(_record_of(run, self._phrases, is_last=True), file, (run.offset,))]
        traits = PartTraits(_KEYS, latest_only=True, is_undated=True)
        return MemoryTable(rows, BadRecords(), self._mapping, self._store, traits)

    def _make_table(self, file: SourceFile) -> MemoryTable:
        """Make a row of each run. One with no time is a bad record, unless a later run has one."""
        rows: list[Row] = []
        faults = BadRecords()
        for run in self._runs[:-1] if self._is_continued else self._runs:
            if run.first:
                record = _record_of(run, self._phrases, is_last=run is self._runs[-1])
                rows.append(Row(record, file, (run.offset,)))
                faults = BadRecords()
            else:
                quoted = abbreviate(run.failure or run.last_text)
                why = run.bad_time or f'the run with the line "{quoted}" has no time; {NO_STAMP}'
                faults.add(f"{file.name}: {why}")
        return MemoryTable(rows, faults, self._mapping, self._store, PartTraits(_KEYS))


def _head(stream: BufferedReader) -> bytes:
    """Return the first whole lines of a file."""
    return os.pread(stream.fileno(), FIRST_SPAN // 4, 0).rpartition(b"\n")[0] + b"\n"


def _last_line(stream: BufferedReader) -> bytes:
    """Return the last line of a file that has any words."""
    start = max(0, os.fstat(stream.fileno()).st_size - FIRST_SPAN // 4)
    lines = os.pread(stream.fileno(), FIRST_SPAN // 4, start).splitlines()
    return next((line for line in reversed(lines) if re.search(rb"[\w\x80-\xff]", line)), b"")


def _record_of(run: LoggedRun, phrases: Phrases, *, is_last: bool) -> Record:
    """Return a run's record. The last run is open until it shows a result, if it is meant to show one."""
    assert run.first is not None
    values: Record = {"status": "ended"}
    failure = run.late_failure if run.failure is None else run.failure
    if failure is not None:
        values = {"status": "failed", "error": _quote(failure)}
    elif run.success is not None:
        values = {"status": "ok", "message": _quote(run.success)}
    elif phrases.ok and is_last:
        return {IMPLIED + "start": iso(run.first), IMPLIED + "status": "started"}
    elif phrases.ok:
        values = {"status": "failed", "error": f'it never printed "{phrases.ok[0]}"'}
    has_only_its_end = run.opens_with_result and run.ended in (None, run.first)
    if has_only_its_end:
        values["at"] = iso(run.first)
    else:
        values |= {"start": iso(run.first), "end": run.ended and iso(run.ended)}
    record = {IMPLIED + field: value for field, value in values.items()}
    if phrases.ok or failure is None:
        return record
    # A failure that shows only as an error is closed by a later run with none, as in any ledger.
    return record | {IMPLIED + "status": "ended", "error": f'it printed "{values["error"]}"'}


def _quote(text: str) -> str:
    """Return a line as a run's message, without what was around its stamp."""
    return abbreviate(re.sub(r"^(?:\W*(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b)?[\s\[\]:,|=-]*", "", text), _LONGEST_QUOTE)
