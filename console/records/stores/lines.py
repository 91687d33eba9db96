"""Text that is read by the user's regular expression, which may take any time at all.

The standard library's `re` can't be stopped, and lets no other thread run. The `regex` package reads the same syntax.
"""

from collections.abc import Callable
from time import perf_counter, thread_time

import regex

from console.records.faults import (
    MB,
    PATTERN_SECONDS,
    PATTERN_SECONDS_PER_MB,
    SourceTooSlowError,
    UnreadableSourceError,
    abbreviate,
)
from console.records.hints import PATTERN_ADVICE
from console.records.tables.codecs import Codec, text_of
from console.records.values import Record

_QUICK = 0.02  # seconds for which a search may keep other threads waiting


class Pattern(Codec, frozen=True):
    """Lines that don't match are the rest of the log."""

    text: str = ""
    file: str = ""

    @classmethod
    def of(cls, text: str | None, file: str) -> "Pattern":
        try:
            names = tuple(regex.compile(text or "").groupindex)
        except regex.error as error:
            raise UnreadableSourceError(
                f"`pattern` is not a regular expression ({error}); start again {PATTERN_ADVICE}"
            ) from None
        if not names:
            raise UnreadableSourceError(f"text is read by a pattern with named groups; give one {PATTERN_ADVICE}")
        return cls(0, names, text or "", file)

    def decode(self, line: bytes) -> Record | None:
        return self.decoder()(line)

    def decoder(self) -> Callable[[bytes], Record | None]:
        return _Matcher(self).decode

    def may_begin_a_record(self, line: bytes) -> bool:
        try:
            found = regex.search(self.text, text_of(line), partial=True, concurrent=True, timeout=PATTERN_SECONDS)
        except TimeoutError:
            return True
        return found is not None and any(map(str.isalnum, found[0]))  # and not only the dots that show progress


class _Matcher:
    """Searches lines on a budget of time. Each line adds a little to it, up to what there was at first."""

    def __init__(self, pattern: Pattern) -> None:
        compiled = regex.compile(pattern.text)
        self._pattern, self._search = pattern, compiled.search
        self._groups = [(name, number - 1) for name, number in compiled.groupindex.items()]
        self._left = float(PATTERN_SECONDS)

    def decode(self, line: bytes) -> Record | None:
        text = text_of(line)
        began = perf_counter()
        try:
            found = self._search(text, None, None, False, False, _QUICK)  # by position, as names would double its cost
        except TimeoutError:
            found = self._search_slowly(text)
        if (spent := perf_counter() - began) > _QUICK:  # the rest is charged already, or passed while others ran
            spent = _QUICK
        self._left += len(line) * PATTERN_SECONDS_PER_MB / MB - spent
        if self._left > PATTERN_SECONDS:
            self._left = PATTERN_SECONDS
        elif self._left <= 0:
            raise self._too_slow(text)
        if found is None:
            return None
        values = found.groups()  # several times as fast as asking by name
        return {name: values[position] for name, position in self._groups}

    def _search_slowly(self, text: str) -> "regex.Match[str] | None":
        began = thread_time()
        try:
            found = self._search(text, concurrent=True, timeout=self._left)
        except TimeoutError:
            raise self._too_slow(text) from None
        self._left -= thread_time() - began
        return found

    def _too_slow(self, text: str) -> SourceTooSlowError:
        pattern = abbreviate(self._pattern.text, 200)
        return SourceTooSlowError(
            f"the pattern '{pattern}' took more than {PATTERN_SECONDS} s on {self._pattern.file}; it was stopped at the"
            f' line "{abbreviate(text)}". Begin it with ^,'
            " and remove any repeat that is inside another, such as (\\w+ ?)+"
        )
