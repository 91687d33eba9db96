"""Lines, forwards and backwards from any offset, with no read larger than a few times `PIECE`.

A line longer than `PIECE` comes in pieces. The cuts depend only on the bytes around them, so both directions agree.
"""

from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from console.logs.display import ESCAPE
from console.logs.log import Log
from console.text.sanitizing import redact

PIECE_SIZE = 16 * 1024
SCAN_SIZE = 256 * 1024  # for scanning: small enough to stay in the processor's cache
_MARGIN = 512  # how far a cut may move back


class LogLine(Struct, frozen=True, gc=False):
    start: int
    data: bytes  # with its newline, if it has one

    @property
    def end(self) -> int:
        return self.start + len(self.data)

    @property
    def whole(self) -> bool:
        return self.data.endswith(b"\n")

    @property
    def text(self) -> str:
        """As written, and so not yet safe to show."""
        return self.data.decode(errors="replace").rstrip("\r\n")


def line_at(log: Log, offset: int) -> LogLine | None:
    """The line, or piece of one, that holds this byte."""
    if offset < log.start:
        return None
    for reach in (512, 3 * PIECE_SIZE):
        base = max(log.start, offset - reach)
        data = log.read(base, offset - base + reach)
        if len(data) <= offset - base:
            return None
        before, after = data.rfind(b"\n", 0, offset - base), data.find(b"\n", offset - base)
        if before >= 0 and after >= 0:
            break
    start, end = base + before + 1, base + (after + 1 if after >= 0 else len(data))
    # A cut falls at each multiple of PIECE that the line reaches after running for at least that long.
    near = offset // PIECE_SIZE * PIECE_SIZE
    edges = [
        edge
        for edge in range(near - PIECE_SIZE, near + 3 * PIECE_SIZE, PIECE_SIZE)
        if start + PIECE_SIZE <= edge < end - 1
    ]
    for edge in edges:
        cut = edge - _setback(log.read(edge - 2 * _MARGIN, 3 * _MARGIN))
        if cut > offset:
            end = cut
            break
        start = cut
    return LogLine(start, data[start - base : end - base])


@lru_cache(64)
def _setback(around: bytes) -> int:
    """How far before an edge, which is two margins into these bytes, a cut splits no character, escape or secret."""

    def shown(data: bytes) -> str:
        return redact(ESCAPE.sub("", data.decode(errors="replace")))

    whole = shown(around)
    places = range(2 * _MARGIN, _MARGIN, -13)
    return next((2 * _MARGIN - at for at in places if shown(around[:at]) + shown(around[at:]) == whole), 0)


def read_lines(log: Log, offset: int, stop: int | None = None) -> Iterator[LogLine]:
    """The lines from the one that begins at `offset` to the last that begins before `stop`."""
    offset = max(offset, log.start)
    while stop is None or offset < stop:
        *short, _ = log.read(offset, PIECE_SIZE).split(b"\n")
        for data in short:
            if stop is not None and offset >= stop:
                return
            yield LogLine(offset, data + b"\n")
            offset += len(data) + 1
        if not short:
            if not (line := line_at(log, offset)):
                return
            yield LogLine(offset, line.data[max(0, offset - line.start) :])
            offset = line.end


def tail_offset(log: Log, count: int, start: int, end: int) -> int:
    """Where the last `count` whole lines between two offsets begin."""
    if count == 0:
        return end
    offset = end - 1  # a final newline begins no line
    while offset > start:
        base = max(start, offset - SCAN_SIZE)
        data = log.read(base, offset - base)
        if (found := data.count(b"\n")) >= count:
            return base + len(data.rsplit(b"\n", count)[0]) + 1
        count -= found
        offset = base
    return start


def line_end(log: Log, offset: int) -> int:
    """Just past the next newline, however far off that is."""
    while data := log.read(offset, SCAN_SIZE):
        if (found := data.find(b"\n")) >= 0:
            return offset + found + 1
        offset += len(data)
    return offset
