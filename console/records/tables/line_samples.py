"""Taking a sample of the records in a file of lines, at a cost that does not grow with the file, and searching them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader, BytesIO

from console.records.faults import LONGEST_LINE, MB
from console.records.inference.sample import AT_END, AT_START, spread_over
from console.records.tables.codecs import LineCodec
from console.records.values import Record, normalise_job_name

STRETCH = 8192  # bytes that are read at each place, unless the lines are longer
_BEFORE_A_VALUE = b"\"',;|\t\n= "
PLACES_BETWEEN, AT_EACH_PLACE = 6, 3


def sample_records(codec: LineCodec, stream: BufferedReader) -> list[Record]:
    """Return the first and last records of a file, and a few from places between them, in the file's order."""
    size = os.fstat(stream.fileno()).st_size
    if size <= 2 * STRETCH:
        return _decoded(codec, spread_over(_lines_at(codec, stream, 0, size)))
    lines = _lines_at(codec, stream, 0, STRETCH)[:AT_START]
    if size > (PLACES_BETWEEN + 2) * STRETCH:
        for place in range(1, PLACES_BETWEEN + 1):
            lines += _lines_at(codec, stream, size * place // (PLACES_BETWEEN + 1), STRETCH // 4)[:AT_EACH_PLACE]
    last = _lines_at(codec, stream, size - STRETCH, STRETCH)
    if len(last) < 2:  # very long lines
        last = _lines_at(codec, stream, max(0, size - MB), MB)
        lines = lines if size > MB else []
    return _decoded(codec, lines + last[-AT_END:])


def records_mentioning(codec: LineCodec, stream: BufferedReader, job: str) -> Iterator[Record]:
    """Yield the records whose lines have a job's name as a whole value. No other line is decoded."""
    words = (re.escape(word.encode()) for word in normalise_job_name(job).split("_"))
    name = re.compile(b"[ ._-]+".join(words) + rb"(?=[\"',;|\t\r\n]| \S+=)")
    stream.seek(0)
    while block := stream.read(MB) + stream.readline(LONGEST_LINE):
        for found in name.finditer(block.lower()):
            start = found.start()
            if block[start - 1 : start] in _BEFORE_A_VALUE:
                line = block[block.rfind(b"\n", 0, start) + 1 : block.find(b"\n", start) + 1]
                yield from _decoded(codec, [line])


def _lines_at(codec: LineCodec, stream: BufferedReader, offset: int, size: int) -> list[bytes]:
    """Return the lines of the whole records in a stretch of a file, without any header."""
    data = os.pread(stream.fileno(), size + 1, offset)
    lines = BytesIO(data).readlines()
    if len(data) > size:  # the file goes on
        lines.pop()
    records, _ = codec.join(lines[1:] if offset else lines, is_final=True)
    return records if offset else records[codec.header_lines :]


def _decoded(codec: LineCodec, lines: list[bytes]) -> list[Record]:
    """Decode those of some lines that are good records. A last line that may be cut short counts only if alone."""
    if len(lines) > 1 and not (lines[-1].endswith(b"\n") or codec.marks_record_ends):
        lines = lines[:-1]
    records, decode = [], codec.decoder()
    for line in lines:
        with suppress(ValueError):
            records.append(decode(line))
    return list(filter(None, records))
