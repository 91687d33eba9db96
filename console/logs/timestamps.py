"""The time on a line, and the place of a time in a log, by bisection."""

import re
from datetime import datetime, tzinfo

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
_FIELD = re.compile(r'(?:"@?|\b)(?:ts|time|timestamp|asctime)(?:": ?|=)"?')
_LEAD = 48  # a time further in than this is part of the message, unless it is a field that is named as the line's


class TimestampReader:
    """Reads the times in one log. `near` is when it was last written, which gives a syslog line its year."""

    def __init__(self, zone: tzinfo, near: float) -> None:
        self._zone, self._near = zone, near

    def of(self, line: bytes) -> float | None:
        text = ESCAPE_BYTES.sub(b"", line[:2048]).decode(errors="replace")
        match = None if text.startswith("{") else TIMESTAMP.search(text[: _LEAD + 48])
        if not match or match.start() > _LEAD:
            field = _FIELD.search(text)
            match = TIMESTAMP.match(text[field.end() :]) if field else None
        try:
            return self._read(match) if match else None
        except ValueError:
            return None

    def _read(self, match: re.Match[str]) -> float | None:
        if match["iso"]:
            return parse_time(match["iso"].replace("/", "-").replace("_", " "), self._zone)
        if not match["month"]:
            return parse_time(match[match.lastgroup or 0], self._zone)
        latest = datetime.fromtimestamp(self._near + 2 * 86400, self._zone)
        month, day = _MONTHS.index(match["month"]) + 1, int(match["day"])
        year = latest.year - ((month, day) > (latest.month, latest.day))
        return parse_time(f"{year}-{month:02}-{day:02} {match['clock']}", self._zone)

    def find(self, log: Log, time: float) -> int:
        """Where the first line stamped `time` or later begins, else the end. A line with no stamp is never it."""
        low, high, found = log.start, log.end, log.end
        while low < high:
            middle = (low + high) // 2
            stamped = self.first(log, middle, high)
            if stamped and stamped[1] < time:
                low = stamped[0] + 1
            else:
                high, found = middle, stamped[0] if stamped else found
        return found

    def first(self, log: Log, offset: int, stop: int) -> tuple[int, float] | None:
        """The place and time of the next stamped line. A long stretch with none is sampled ever more thinly."""
        origin = offset
        while offset < stop:
            base = max(log.start, offset - 1)  # the byte before says whether a line begins at `offset`
            at = base
            for line in log.read(base, PIECE_SIZE + 2048).split(b"\n"):
                if at >= min(stop, offset + PIECE_SIZE):
                    break
                if (at > base or offset == log.start) and (time := self.of(line)) is not None:
                    return at, time
                at += len(line) + 1
            offset += PIECE_SIZE if offset - origin < 3 * PIECE_SIZE else offset - origin
        return None
