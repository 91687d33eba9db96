"""Reading the time on a log's line, and finding a time in a log by bisection."""

from datetime import tzinfo
from typing import NamedTuple

from console.logs.lines import PIECE_SIZE
from console.logs.log import Log
from console.text.escapes import ESCAPE_BYTES
from console.text.stamps import find_leading_timestamp, find_timestamp_field, parse_timestamp

_EXAMINED_BYTES = 2048  # of each line


class _StampedLine(NamedTuple):
    """Where a line that has a timestamp begins, and its time."""

    offset: int
    time: float


class TimestampReader:
    """Reads the times in one log. `modified` is when the log was last written, which gives a syslog line its year."""

    def __init__(self, zone: tzinfo, modified: float) -> None:
        self._zone = zone
        self._modified = modified

    def time_of(self, line: bytes) -> float | None:
        """Return the time at which a line says that it was written, or None if it does not say."""
        text = ESCAPE_BYTES.sub(b"", line[:_EXAMINED_BYTES]).decode(errors="replace")
        match = find_leading_timestamp(text) or find_timestamp_field(text)
        if match is None:
            return None
        try:
            return parse_timestamp(match, self._zone, self._modified)
        except ValueError:
            return None

    def find(self, log: Log, time: float) -> int:
        """Return where the first line stamped `time` or later begins, or the log's end if there is none."""
        low, high = log.start, log.end
        found = log.end
        while low < high:
            middle = (low + high) // 2
            line = self._next_stamped_line(log, middle, high)
            if line and line.time < time:
                low = line.offset + 1
                continue
            high = middle
            if line:
                found = line.offset
        return found

    def _next_stamped_line(self, log: Log, start: int, stop: int) -> _StampedLine | None:
        """Return the first line with a timestamp that is found between two offsets, or None if none is found.

        A long stretch without timestamps is sampled ever more thinly, so a line may be missed.
        """
        offset = start
        while offset < stop:
            if line := self._first_stamped_line(log, offset, min(stop, offset + PIECE_SIZE)):
                return line
            distance = offset - start
            offset += PIECE_SIZE if distance < 3 * PIECE_SIZE else distance
        return None

    def _first_stamped_line(self, log: Log, start: int, stop: int) -> _StampedLine | None:
        """Return the first line with a timestamp that begins between two offsets, or None if there is no such line.

        The offsets must be at most `PIECE_SIZE` apart.
        """
        base = max(log.start, start - 1)  # the byte before says whether a line begins at `start`
        offset = base
        for line in log.read(base, PIECE_SIZE + _EXAMINED_BYTES).split(b"\n"):
            if offset >= stop:
                break
            begins_a_line = offset > base or start == log.start
            if begins_a_line and (time := self.time_of(line)) is not None:
                return _StampedLine(offset, time)
            offset += len(line) + 1
        return None
