"""Finding text, and errors, by scanning large chunks; only the lines that match are ever made."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from ctypes import CDLL, CFUNCTYPE, c_char_p, c_size_t, c_void_p

from console.logs.display import ESCAPE_BYTES
from console.logs.lines import PIECE_SIZE, SCAN_SIZE, LogLine, line_at
from console.logs.log import Log, Progress

_OVERLAP = 1024  # each chunk runs on into the next, for a match that lies across the two
_memmem = CFUNCTYPE(c_void_p, c_char_p, c_size_t, c_char_p, c_size_t)(("memmem", CDLL(None)))


class SearchQuery(ABC):
    pattern: re.Pattern[str]  # the same question, for a line that is ready to be shown

    @abstractmethod
    def offsets(self, chunk: bytes) -> list[int]:
        """A byte of each match, in order."""


class TextQuery(SearchQuery):
    """Text as typed. It ignores case unless it has a capital, and looks through the log's colours."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._fold = text == text.lower() != text.upper()
        self.pattern = re.compile(re.escape(text), re.IGNORECASE if self._fold else 0)
        self._needle = text.encode(errors="surrogateescape")
        self._word = max(re.findall(rb"[A-Za-z]+|[0-9]+", self._needle), key=len, default=b"")
        letters = {bytes([byte]) for byte in self._needle if byte < 128}
        self._required = [{letter, letter.upper() if self._fold else letter} for letter in letters]
        self._cases = None
        if self._fold and not text.isascii():  # bytes.lower() knows only ASCII
            cases = ({char, char if char.isascii() else char.upper()} for char in text)
            either = "".join(f"(?:{'|'.join(map(re.escape, sorted(case)))})" for case in cases)
            self._cases = re.compile(either.encode(errors="surrogateescape"))

    def offsets(self, chunk: bytes) -> list[int]:
        # Looking for one byte is ten times faster than lowering, and a rare one rules out most chunks.
        if not all(any(case in chunk for case in cases) for cases in self._required):
            return []
        folded = chunk.lower() if self._fold else chunk
        if b"\x1b" not in chunk:
            return self._find(folded)
        if not _contains(folded, self._word) or not self._find(self._bare(chunk)):  # colours change between words
            return []
        found, start = [], 0
        for line in chunk.split(b"\n"):
            found += [start + at for at in self._find(self._bare(line))]
            start += len(line) + 1
        return found

    def _bare(self, data: bytes) -> bytes:
        data = ESCAPE_BYTES.sub(b"", data)
        return data.lower() if self._fold else data

    def _find(self, folded: bytes) -> list[int]:
        if self._cases:
            return [match.start() for match in self._cases.finditer(folded)]
        return list(_occurrences(folded, self._needle))


class ErrorQuery(SearchQuery):
    """Lines that report a failure. One that says there were none does not."""

    _STEMS: tuple[bytes, ...] = (b"err", b"fail", b"fatal", b"exception", b"traceback", b"panic", b"crit")
    _STEMS += (b"killed", b"denied", b"refused", b"timed out", b"not found", b"no such ", b"no space")
    _STEMS += (b"segmentation", b"out of memory")
    pattern = re.compile(
        r"(?<![\w/.-])(?<!\b0 )(?<!\bno )(?<!without )"
        r"(?:errors?|err|fail(?:s|ed|ures?)?|fatal|exception|traceback|panic(?:ked)?|crit(?:ical)?|killed|denied"
        r"|refused|timed out|not found|no such \w+|no space left|segmentation fault|out of memory)\b"
        r"""(?![/-]|\.\w|["']? ?[=:] ?(?:0(?![\w.])|(?:null|none|nil|false)\b|""|\[\]))"""
        r"|(?-i:\b[A-Z]\w{0,60}(?:Error|Exception)\b)",
        re.IGNORECASE,
    )

    def offsets(self, chunk: bytes) -> list[int]:
        lowered = chunk.lower()
        found = []
        for at in sorted(at for stem in self._STEMS for at in _occurrences(lowered, stem)):
            before = chunk[max(0, at - 80) : at].rpartition(b"\n")[2]
            after = chunk[at : at + 80].partition(b"\n")[0]
            if self.matches(before + after):
                found.append(at)
        return found

    def matches(self, data: bytes) -> bool:
        return bool(self.pattern.search(ESCAPE_BYTES.sub(b"", data).decode(errors="replace")))


def _contains(chunk: bytes, needle: bytes) -> bool:
    """The C library's search is four times faster than Python's, and lets other threads run."""
    return _memmem(chunk, len(chunk), needle, len(needle)) is not None or not needle


def _occurrences(chunk: bytes, needle: bytes) -> Iterator[int]:
    at = chunk.find(needle) if needle and _contains(chunk, needle) else -1
    while at >= 0:
        yield at
        at = chunk.find(needle, at + len(needle))


def search(
    log: Log,
    query: SearchQuery,
    start: int,
    stop: int | None = None,
    *,
    back: bool = False,
    progress: Progress | None = None,
) -> Iterator[LogLine]:
    """Each matching line between two offsets, once; the last first if `back`."""
    last = None
    for base, size in _chunks(log, max(start, log.start), stop, back, progress):
        chunk = log.read(base, size + _OVERLAP)
        if not chunk and not back:
            return
        offsets = query.offsets(chunk)
        for at in reversed(offsets) if back else offsets:
            if at >= size or (last and last.start <= base + at < last.end):
                continue
            before, after = chunk.rfind(b"\n", 0, at), chunk.find(b"\n", at)
            if before >= 0 and before < after < before + PIECE_SIZE:
                last = LogLine(base + before + 1, chunk[before + 1 : after + 1])
            else:
                last = line_at(log, base + at)
            if last:
                yield last


def _chunks(log: Log, start: int, stop: int | None, back: bool, progress: Progress | None) -> Iterator[tuple[int, int]]:
    end = stop if stop is not None else log.end if back else 2**62
    bases = range(start, end, SCAN_SIZE)
    for done, base in enumerate(reversed(bases) if back else bases):
        if progress:
            progress(min(1.0, done * SCAN_SIZE / max(1, min(end, log.end) - start)))
        yield base, min(SCAN_SIZE, end - base)
