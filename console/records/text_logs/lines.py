"""Picking out the few lines of a log that say anything about its runs, without decoding the rest."""

import re
from collections.abc import Iterator
from datetime import tzinfo

from msgspec import Struct

from console.model.job import Phrases
from console.records.text_logs.phrases import PhraseMatcher
from console.text.escapes import ESCAPE
from console.text.stamps import TIMESTAMP, find_timestamp_field, parse_timestamp, pattern_for_format
from console.text.times import parse_time

PAUSE = 20  # seconds between two lines, from which they may be of different runs
_EXAMINED = 2048  # bytes of a line that has no phrase
_STAMP_WITHIN = 160  # characters from a line's start
_DATE_ALONE = re.compile(r"\W*(\d{4}-\d\d-\d\d)(?![\w/.-])")
_HAS_CLOCK = re.compile(rb":\d\d")
# What may come before a line's own stamp: words, and perhaps a pid. A listing of files has sizes there, and modes.
_BEFORE_STAMP = re.compile(r"(?:\D|[\[(]\d+[\])]|(?<=[A-Za-z])\d+)*")
_ANOTHER_TIME = re.compile(r"(?i)\b(?:next|last|previous|until|since|before|after|than|due|expir\w*|valid|from|to) ")


class LogLine(Struct, frozen=True, gc=False):
    """A line that has a phrase or a time."""

    offset: int
    text: str  # without its stamp
    time: float | None = None
    starts: bool = False
    result: bool | None = None  # True for a success, False for a failure
    bad_time: str = ""  # why its stamp can't be read


class LineScanner:
    """Reads the lines of one log. `modified` is when it was last written."""

    def __init__(self, phrases: Phrases, zone: tzinfo, time_format: str | None, modified: float) -> None:
        self._matcher = PhraseMatcher(phrases)
        self._needs_pauses = not phrases.start
        self._zone, self._time_format, self._modified = zone, time_format, modified
        self._formatted = pattern_for_format(time_format) if time_format else None

    def scan(self, block: bytes, offset: int) -> Iterator[LogLine]:
        """Yield, in order, the lines that have a phrase and the stamped lines that date them.

        The block must end in a newline, and `offset` is where it is in the file.
        """
        block = block.replace(b"\r", b"\n")  # with which a progress bar ends its lines
        position = 0
        for start, end in self._matcher.candidate_lines(block):
            yield from self._stamped_lines(block[position:start], offset + position)
            yield self.read(block[start:end], offset + start)
            position = end
        yield from self._stamped_lines(block[position:], offset + position)

    def read(self, raw: bytes, offset: int) -> LogLine:
        """Read one line."""
        text = ESCAPE.sub("", raw.decode(errors="replace")).strip("\ufeff\0 \t\r\n")
        starts, result = self._matcher.starts(text), self._matcher.result(text)
        stamp = self._find_stamp(text, has_phrase=starts or result is not None)
        if stamp is None:
            return LogLine(offset, text, None, starts, result)
        try:
            time = self._parse(stamp)
        except ValueError as error:
            return LogLine(offset, text, None, starts, result, bad_time=str(error))
        return LogLine(offset, text.replace(stamp[0], "", 1), time, starts, result)

    def _find_stamp(self, text: str, *, has_phrase: bool) -> re.Match[str] | None:
        """Find the time at which a line was written, passing over one that the line only speaks of."""
        if text.startswith("{"):
            return find_timestamp_field(text)
        head = text[:_STAMP_WITHIN]
        stamp = (self._formatted and self._formatted.search(head)) or TIMESTAMP.search(head)
        if stamp is None:
            return find_timestamp_field(text) or _DATE_ALONE.match(head)
        before = head[: stamp.start()]
        is_in_a_name = before.endswith(("/", "_")) or re.search(r"\w[-.]$", before)
        if is_in_a_name or _ANOTHER_TIME.search(before[-24:]):
            return None
        return stamp if has_phrase or _BEFORE_STAMP.fullmatch(before) else None

    def _parse(self, stamp: re.Match[str]) -> float | None:
        """Convert what `_find_stamp` found to a time. Raises ValueError, with advice, if that would be a guess."""
        if stamp.re is TIMESTAMP:
            return parse_timestamp(stamp, self._zone, self._modified)
        return parse_time(stamp[stamp.lastindex or 0], self._zone, self._time_format)

    def _stamped_lines(self, stretch: bytes, offset: int) -> Iterator[LogLine]:
        """Yield the first and last stamped lines of a stretch that has no phrase, and those around each pause.

        They all have the stretch's offset, which is only for messages.
        """
        lines = [line for line in stretch.split(b"\n") if line[1:4].isdigit() or _HAS_CLOCK.search(line)]
        first = self._next_stamped(lines, range(len(lines)), offset)
        if first is None:
            return
        yield first[1]
        if last := self._next_stamped(lines, range(len(lines) - 1, first[0], -1), offset):
            if self._needs_pauses:
                yield from self._around_pauses(lines, first, last)
            yield last[1]

    def _next_stamped(self, lines: list[bytes], positions: range, offset: int) -> tuple[int, LogLine] | None:
        """Return the first of the lines at these positions that has a stamp, good or bad, and its position."""
        for position in positions:
            line = self.read(lines[position][:_EXAMINED], offset)
            if line.time or line.bad_time:
                return position, line
        return None

    def _around_pauses(
        self, lines: list[bytes], low: tuple[int, LogLine], high: tuple[int, LogLine]
    ) -> Iterator[LogLine]:
        """Yield stamped lines from between two others, by halving, until no pause can hide among the rest."""
        (start, earlier), (end, later) = low, high
        if 0 <= (later.time or 0) - (earlier.time or 0) < PAUSE:
            return
        half = (start + end + 1) // 2
        middle = self._next_stamped(lines, range(half, end), earlier.offset)
        middle = middle or self._next_stamped(lines, range(half - 1, start, -1), earlier.offset)
        if middle:
            yield from self._around_pauses(lines, low, middle)
            yield middle[1]
            yield from self._around_pauses(lines, middle, high)
