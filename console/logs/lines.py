"""A log's lines, forwards and backwards from any offset, with no read larger than a few times `PIECE_SIZE`.

A longer line comes in pieces. The cuts depend only on the bytes around them, so both directions agree.
"""

from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from console.logs.log import Log
from console.text.escapes import ESCAPE
from console.text.sanitizing import redact

PIECE_SIZE = 16 * 1024
SCAN_SIZE = 256 * 1024  # small enough to stay in the processor's cache
_USUAL_LINE_SIZE = 512  # a first read this far each way finds most lines whole
_MAX_CUT_DISTANCE = 512  # how far a cut may move back


class LogLine(Struct, frozen=True, gc=False):
    """One line of a log, or one piece of a very long line."""

    start: int
    data: bytes  # with its newline, if it has one

    @property
    def end(self) -> int:
        """The offset just past its last byte."""
        return self.start + len(self.data)

    @property
    def has_newline(self) -> bool:
        """Whether the line ends here, and is neither cut nor still being written."""
        return self.data.endswith(b"\n")

    @property
    def text(self) -> str:
        """The line as written, which is not yet safe to show."""
        return self.data.decode(errors="replace").rstrip("\r\n")


def line_at(log: Log, offset: int) -> LogLine | None:
    """Return the line, or piece of one, that holds the byte at an offset. Return None outside the log."""
    if offset < log.start:
        return None
    for reach in (_USUAL_LINE_SIZE, 3 * PIECE_SIZE):
        base = max(log.start, offset - reach)
        within = offset - base
        data = log.read(base, within + reach)
        if len(data) <= within:
            return None
        newline_before = data.rfind(b"\n", 0, within)
        newline_after = data.find(b"\n", within)
        if newline_before >= 0 and newline_after >= 0:
            break
    start = base + newline_before + 1
    end = base + (newline_after + 1 if newline_after >= 0 else len(data))
    start, end = _piece_around(log, offset, start, end)
    return LogLine(start, data[start - base : end - base])


def _piece_around(log: Log, offset: int, line_start: int, line_stop: int) -> tuple[int, int]:
    """Return the start and end of the piece of a line that holds an offset. A short line is all one piece.

    A cut falls near each multiple of `PIECE_SIZE` that the line reaches after running for at least that long.
    """
    start = line_start
    nearest_edge = offset // PIECE_SIZE * PIECE_SIZE
    for edge in range(nearest_edge - PIECE_SIZE, nearest_edge + 3 * PIECE_SIZE, PIECE_SIZE):
        if line_start + PIECE_SIZE <= edge < line_stop - 1:
            cut = edge - _distance_to_safe_cut(log.read(edge - 2 * _MAX_CUT_DISTANCE, 3 * _MAX_CUT_DISTANCE))
            if cut > offset:
                return start, cut
            start = cut
    return start, line_stop


@lru_cache(64)
def _distance_to_safe_cut(around: bytes) -> int:
    """Return how many bytes before an edge to cut, so as to split no character, escape or secret.

    `around` is the bytes on both sides of the edge, which lies two thirds of the way through them.
    """

    def as_shown(data: bytes) -> str:
        return redact(ESCAPE.sub("", data.decode(errors="replace")))

    uncut = as_shown(around)
    edge = 2 * _MAX_CUT_DISTANCE
    for cut in range(edge, edge - _MAX_CUT_DISTANCE, -13):
        if as_shown(around[:cut]) + as_shown(around[cut:]) == uncut:
            return edge - cut
    return 0


def read_lines(log: Log, offset: int, stop: int | None = None) -> Iterator[LogLine]:
    """Yield the lines from the one that begins at `offset` to the last that begins before `stop`."""
    offset = max(offset, log.start)
    while stop is None or offset < stop:
        *short_lines, _ = log.read(offset, PIECE_SIZE).split(b"\n")
        for data in short_lines:
            if stop is not None and offset >= stop:
                return
            yield LogLine(offset, data + b"\n")
            offset += len(data) + 1
        if not short_lines:
            piece = line_at(log, offset)
            if piece is None:
                return
            yield LogLine(offset, piece.data[max(0, offset - piece.start) :])
            offset = piece.end


def tail_offset(log: Log, count: int, start: int, end: int) -> int:
    """Return where the last `count` whole lines between two offsets begin."""
    if count == 0:
        return end
    offset = end - 1  # a final newline begins no line
    while offset > start:
        base = max(start, offset - SCAN_SIZE)
        data = log.read(base, offset - base)
        newlines = data.count(b"\n")
        if newlines >= count:
            return base + len(data.rsplit(b"\n", count)[0]) + 1
        count -= newlines
        offset = base
    return start


def line_end(log: Log, offset: int) -> int:
    """Return the offset just past the next newline, however far off that is, or the log's end if there is none."""
    while data := log.read(offset, SCAN_SIZE):
        newline = data.find(b"\n")
        if newline >= 0:
            return offset + newline + 1
        offset += len(data)
    return offset
