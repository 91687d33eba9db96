"""Telling which of a source's `phrases` a line shows. A phrase is plain text, and its letter case does not matter."""

import re
from collections.abc import Iterator, Sequence

from console.model.job import Phrases

_NONE_BEFORE = re.compile(r"(?:(?<![\w:.,/-])0|\bno|\bzero|\bwithout)(?: any)? $")  # "0 errors"
_NONE_AFTER = re.compile(r"\w*\"? ?[:=] ?(?:0|none|null|false|\[\])(?=\.?$|[,;)}\]]| \w+ ?[:=])")  # "failed=0"
_NEGATION = re.compile(r"(?:\bnot|n't|\bnever|\bno)(?: be| been| yet)?[ _-]$")
_LOOK_BACK = 16  # characters before a phrase, in which to look for words that deny it

Span = tuple[int, int]


class PhraseMatcher:
    """Finds a source's phrases in lines, and finds the lines that may have one in a block of bytes."""

    def __init__(self, phrases: Phrases) -> None:
        self._start, self._ok, self._failed = (
            [_plain(phrase) for phrase in each] for each in (phrases.start, phrases.ok, phrases.failed)
        )
        self._needles = {_needle(phrase) for phrase in (*self._start, *self._ok, *self._failed)}

    def candidate_lines(self, block: bytes) -> list[Span]:
        """Return where each line that may have a phrase starts and ends, in order. The block must end in a newline."""
        lowered, lines = block.lower(), set()
        for needle in self._needles:
            end = 0
            while end < len(block) and (found := lowered.find(needle, end)) >= 0:
                end = block.index(b"\n", found) + 1
                lines.add((block.rfind(b"\n", 0, found) + 1, end))
        return sorted(lines)

    def starts(self, line: str) -> bool:
        """Return whether a line says that a run has begun."""
        return bool(self._start and _affirmed(self._start, _plain(line)))

    def result(self, line: str) -> bool | None:
        """Return False if a line shows a failure, else True if it shows a success, else None.

        A failure's phrase does not count inside a longer one for success, as "errors" is inside "no new errors".
        """
        text = _plain(line)
        successes = _affirmed(self._ok, text)
        for start, end in _occurrences(self._failed, text):
            is_inside_success = any(
                low <= start and end <= high and high - low > end - start for low, high in successes
            )
            if not is_inside_success and not _counts_none(text, start, end):
                return False
        return True if successes else None


def _plain(text: str) -> str:
    """Return text in lower case, with one space between its words."""
    return " ".join(text.lower().split())


def _needle(phrase: str) -> bytes:
    """Return the longest piece of a phrase that is the same bytes in any lowered line that has the phrase."""
    pieces: list[bytes] = re.findall(rb"[a-z0-9]*", phrase.encode())
    return max(pieces, key=len)


def _occurrences(phrases: Sequence[str], text: str) -> Iterator[Span]:
    """Yield where each phrase is in the text."""
    for phrase in phrases:
        start = text.find(phrase)
        while start >= 0:
            yield start, start + len(phrase)
            start = text.find(phrase, start + 1)


def _affirmed(phrases: Sequence[str], text: str) -> list[Span]:
    """Return where these phrases are, other than inside a word ("incomplete") or after a denial ("not complete")."""
    spans = []
    for start, end in _occurrences(phrases, text):
        before = text[max(0, start - _LOOK_BACK) : start]
        is_inside_word = before[-1:].isalnum() and text[start].isalnum() and text[start].isascii()
        is_inside_number = text[end - 1].isdigit() and text[end : end + 1].isdigit()
        if not (is_inside_word or is_inside_number or _NEGATION.search(before)):
            spans.append((start, end))
    return spans


def _counts_none(text: str, start: int, end: int) -> bool:
    """Return whether the word for failure here is in a count of none, such as "0 errors" or "failed=0"."""
    return bool(_NONE_BEFORE.search(text, max(0, start - _LOOK_BACK), start) or _NONE_AFTER.match(text, end))
