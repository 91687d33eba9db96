"""A log whose secrets are masked in its very bytes, so that they can be sent to another host."""

from console.logs.display import plain_line
from console.logs.lines import LogLine, line_at, read_lines
from console.logs.log import Log
from console.text.sanitizing import MASK


def masked_line(line: LogLine) -> LogLine:
    """Return a line with its secrets masked. Its length stays the same, so that every offset keeps its meaning."""
    shown = plain_line(line.text)
    if MASK not in shown:
        return line
    ending = b"\n" if line.has_newline else b""
    room = len(line.data) - len(ending)
    data = shown.encode()
    if len(data) > room:
        data = shown.replace(MASK, "*").replace("\ufffd", "?").encode()[:room]
    # Carriage returns at the end of a line are never shown.
    return LogLine(line.start, data.ljust(room, b"\r") + ending)


def read_masked(log: Log, offset: int, size: int) -> bytes:
    """Read as `Log.read` does, with secrets masked. Whole lines are masked, so no choice of offset can split one."""
    first = line_at(log, offset)
    if first is None:
        return b""
    data = b"".join(masked_line(line).data for line in read_lines(log, first.start, offset + size))
    within = offset - first.start
    return data[within : within + size]
