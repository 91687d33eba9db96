"""Reading the time on a log's line, and finding a time in a log by bisection."""

import re
from datetime import datetime, tzinfo
from typing import NamedTuple

from console.logs.display import ESCAPE_BYTES
from console.logs.lines import PIECE_SIZE
from console.logs.log import Log
from console.text.times import parse_time

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})"
_CLOCK = r"\d\d:\d\d:\d\d"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d|[+-]\d\d| [+-]\d{4}| UTC| GMT)\b"
TIMESTAMP = re.compile(
    rf"(?P<iso>\d{{4}}[-/]\d\d[-/]\d\d[T _]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:{_ZONE})?)"
    rf"|(?P<basic>\d{{8}}T\d{{6}}Z?)"
    rf"|(?P<spelled>\d\d?[/ -]{_MONTH}[/ -]\d{{4}}[: ]{_CLOCK}(?: [AP]M)?(?:{_ZONE})?"  # web servers, mail, `date`
    rf"|{_MONTH} +\d\d? {_CLOCK}(?:\.\d+)?(?: [AP]M)?(?: [A-Z]{{3,5}}| [+-]\d+)? 20\d\d\b"  # `date`, ctime
    rf"|{_MONTH} \d\d?, \d{{4}} \d?\d:\d\d:\d\d(?: [AP]M)?)"  # java.util.logging
    rf"|(?P<month>{_MONTH}) +(?P<day>\d\d?) (?P<clock>{_CLOCK})"  # syslog, which has no year
    r"|^\[?(?P<epoch>[12]\d{9}(?:\d{3}|\.\d+)?)\b"
)
_TIME_FIELD = re.compile(r'(?:"@?|\b)(?:ts|time|timestamp|asctime)(?:": ?|=)"?')
_LATEST_COLUMN = 48  # a time further in than this is part of the message, unless a field names it as the line's
_LONGEST_TIMESTAMP = 48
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
        match = _find_leading_timestamp(text) or _find_timestamp_field(text)
        if match is None:
            return None
        try:
            return self._parse(match)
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

    def _parse(self, match: re.Match[str]) -> float | None:
        """Convert a match of `TIMESTAMP` to a time. Raise ValueError if there is no such date."""
        if match["iso"]:
            return parse_time(match["iso"].replace("/", "-").replace("_", " "), self._zone)
        if match["month"]:
            return self._parse_without_year(match)
        return parse_time(match[match.lastgroup or 0], self._zone)

    def _parse_without_year(self, match: re.Match[str]) -> float | None:
        """Convert a syslog timestamp, in the latest year that does not make the line newer than its file."""
        latest = datetime.fromtimestamp(self._modified + 2 * 86400, self._zone)
        month = _MONTHS.index(match["month"]) + 1
        day = int(match["day"])
        year = latest.year
        if (month, day) > (latest.month, latest.day):
            year -= 1
        return parse_time(f"{year}-{month:02}-{day:02} {match['clock']}", self._zone)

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


def _find_leading_timestamp(text: str) -> re.Match[str] | None:
    """Find a timestamp near the start of a line that is not JSON."""
    if text.startswith("{"):
        return None
    match = TIMESTAMP.search(text[: _LATEST_COLUMN + _LONGEST_TIMESTAMP])
    if match and match.start() <= _LATEST_COLUMN:
        return match
    return None


def _find_timestamp_field(text: str) -> re.Match[str] | None:
    """Find a timestamp that is the value of a field such as `ts`, anywhere in a line."""
    field = _TIME_FIELD.search(text)
    if field is None:
        return None
    return TIMESTAMP.match(text[field.end() :])
