"""Finding text, and errors, in a log. Large chunks are scanned, and only the lines that match are ever made."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from ctypes import CDLL, CFUNCTYPE, c_char_p, c_size_t, c_void_p

from console.logs.lines import PIECE_SIZE, SCAN_SIZE, LogLine, line_at
from console.logs.log import Log, Progress
from console.text.escapes import ESCAPE_BYTES

_OVERLAP = 1024  # each chunk runs on into the next, for a match that lies across the two
_NO_END = 2**62  # a log that has not been measured is read until it gives nothing
_ERROR_CONTEXT = 80  # bytes each side of a clue that decide whether it is an error
# Every error has one of these. They are far quicker to search for than the whole pattern.
_ERROR_CLUES = (
    *(b"err", b"fail", b"fatal", b"exception", b"traceback", b"panic", b"crit", b"killed", b"denied", b"refused"),
    *(b"timed out", b"not found", b"no such ", b"no space", b"segmentation", b"out of memory"),
)
_memmem = CFUNCTYPE(c_void_p, c_char_p, c_size_t, c_char_p, c_size_t)(("memmem", CDLL(None)))


class SearchQuery(ABC):
    """Something to look for in a log."""

    pattern: re.Pattern[str]  # finds the same in a line that is ready to be shown

    @abstractmethod
    def offsets(self, chunk: bytes) -> list[int]:
        """Return the offset of one byte of each match in a chunk, in order."""


class TextQuery(SearchQuery):
    """Text as typed. It ignores case unless it has a capital, and matches across the log's colours."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._ignores_case = text == text.lower() and text != text.upper()
        self.pattern = re.compile(re.escape(text), re.IGNORECASE if self._ignores_case else 0)
        self._needle = text.encode(errors="surrogateescape")
        self._longest_word = max(re.findall(rb"[A-Za-z]+|[0-9]+", self._needle), key=len, default=b"")
        ascii_bytes = {bytes([byte]) for byte in self._needle if byte < 128}
        self._required_bytes = [self._spellings(byte) for byte in ascii_bytes]
        self._non_ascii_pattern = None
        if self._ignores_case and not text.isascii():
            self._non_ascii_pattern = _pattern_for_either_case(text)

    def offsets(self, chunk: bytes) -> list[int]:
        """Return an offset for each match in a chunk. After an escape it is inexact, but is in the right line."""
        # Looking for one byte is ten times faster than lowering, and a rare one rules out most chunks.
        if not all(any(byte in chunk for byte in spellings) for spellings in self._required_bytes):
            return []
        folded = self._fold_case(chunk)
        if b"\x1b" not in chunk:
            return self._find(folded)
        if not _contains(folded, self._longest_word):  # colours change between words, so a word is never split
            return []
        if not self._find_without_escapes(chunk):
            return []
        offsets = []
        line_start = 0
        for line in chunk.split(b"\n"):
            offsets += [line_start + offset for offset in self._find_without_escapes(line)]
            line_start += len(line) + 1
        return offsets

    def _spellings(self, byte: bytes) -> set[bytes]:
        """Return the bytes that match one byte of the search text: itself, and its capital if case is ignored."""
        return {byte, byte.upper()} if self._ignores_case else {byte}

    def _fold_case(self, data: bytes) -> bytes:
        return data.lower() if self._ignores_case else data

    def _find_without_escapes(self, data: bytes) -> list[int]:
        """Return the offset of each match, as counted once the escapes are removed from `data`."""
        return self._find(self._fold_case(ESCAPE_BYTES.sub(b"", data)))

    def _find(self, folded: bytes) -> list[int]:
        """Return the offset of each match in bytes that have been through `_fold_case`."""
        if self._non_ascii_pattern:
            return [match.start() for match in self._non_ascii_pattern.finditer(folded)]
        return list(_occurrences(folded, self._needle))


class ErrorQuery(SearchQuery):
    """A search for lines that report a failure. Lines such as `0 errors` or `error=null` do not match."""

    pattern = re.compile(
        r"(?<![\w/.-])(?<!\b0 )(?<!\bno )(?<!without )"  # not in a path, nor after "0", "no" or "without"
        r"(?:errors?|err|fail(?:s|ed|ures?)?|fatal|exception|traceback|panic(?:ked)?|crit(?:ical)?|killed|denied"
        r"|refused|timed out|not found|no such \w+|no space left|segmentation fault|out of memory)\b"
        r"""(?![/-]|\.\w|["']? ?[=:] ?(?:0(?![\w.])|(?:null|none|nil|false)\b|""|\[\]))"""  # nor set to nothing
        r"|(?-i:\b[A-Z]\w{0,60}(?:Error|Exception)\b)",  # the name of an exception's class
        re.IGNORECASE,
    )

    def offsets(self, chunk: bytes) -> list[int]:
        """Return the offset of each error word in a chunk."""
        lowered = chunk.lower()
        offsets = []
        for offset in sorted(offset for clue in _ERROR_CLUES for offset in _occurrences(lowered, clue)):
            before = chunk[max(0, offset - _ERROR_CONTEXT) : offset].rpartition(b"\n")[2]
            after = chunk[offset : offset + _ERROR_CONTEXT].partition(b"\n")[0]
            if self.matches(before + after):
                offsets.append(offset)
        return offsets

    def matches(self, line: bytes) -> bool:
        """Return whether one line reports a failure."""
        return bool(self.pattern.search(ESCAPE_BYTES.sub(b"", line).decode(errors="replace")))


class SelfSearchingLog(Log):
    """A log that is too costly to read through, as on another host, and so does its own searching."""

    @abstractmethod
    def search(self, query: SearchQuery, start: int, stop: int | None, back: bool) -> Iterator[LogLine]:
        """Yield the lines that the function `search` would."""


def search(
    log: Log,
    query: SearchQuery,
    start: int,
    stop: int | None = None,
    *,
    back: bool = False,
    progress: Progress | None = None,
) -> Iterator[LogLine]:
    """Yield each matching line between two offsets, once. With `back`, yield the last first."""
    if isinstance(log, SelfSearchingLog):
        yield from log.search(query, start, stop, back)
        return
    if stop is None:
        stop = log.end if back else _NO_END
    line = None
    for base, size in _chunks(log, max(start, log.start), stop, back, progress):
        chunk = log.read(base, size + _OVERLAP)
        if not chunk and not back:
            return
        offsets = query.offsets(chunk)
        if back:
            offsets.reverse()
        for offset in offsets:
            is_in_next_chunk = offset >= size
            is_in_same_line = line is not None and line.start <= base + offset < line.end
            if is_in_next_chunk or is_in_same_line:
                continue
            line = _short_line_in(chunk, base, offset) or line_at(log, base + offset)
            if line:
                yield line


def _chunks(log: Log, start: int, stop: int, back: bool, progress: Progress | None) -> Iterator[tuple[int, int]]:
    """Yield the offset and size of each chunk to scan, and report progress before each."""
    bases = range(start, stop, SCAN_SIZE)
    if back:
        bases = bases[::-1]
    for chunks_done, base in enumerate(bases):
        if progress:
            total = max(1, min(stop, log.end) - start)
            progress(min(1.0, chunks_done * SCAN_SIZE / total))
        yield base, min(SCAN_SIZE, stop - base)


def _short_line_in(chunk: bytes, base: int, offset: int) -> LogLine | None:
    """Return the line at an offset in a chunk, or None if it is long or not wholly inside the chunk.

    `base` is the chunk's own offset in the log.
    """
    newline_before = chunk.rfind(b"\n", 0, offset)
    newline_after = chunk.find(b"\n", offset)
    if 0 <= newline_before < newline_after < newline_before + PIECE_SIZE:
        return LogLine(base + newline_before + 1, chunk[newline_before + 1 : newline_after + 1])
    return None


def _pattern_for_either_case(text: str) -> re.Pattern[bytes]:
    """Compile a pattern that finds text in bytes that have been through `bytes.lower`.

    That lowers only ASCII, so the pattern matches any other letter in either case.
    """
    groups = []
    for char in text:
        spellings = {char} if char.isascii() else {char, char.upper()}
        groups.append(f"(?:{'|'.join(map(re.escape, sorted(spellings)))})")
    return re.compile("".join(groups).encode(errors="surrogateescape"))


def _contains(chunk: bytes, needle: bytes) -> bool:
    """Return whether a chunk has these bytes. The C library is four times faster, and lets other threads run."""
    return _memmem(chunk, len(chunk), needle, len(needle)) is not None or not needle


def _occurrences(chunk: bytes, needle: bytes) -> Iterator[int]:
    """Yield each offset at which a chunk has these bytes."""
    if not needle or not _contains(chunk, needle):
        return
    offset = chunk.find(needle)
    while offset >= 0:
        yield offset
        offset = chunk.find(needle, offset + len(needle))
