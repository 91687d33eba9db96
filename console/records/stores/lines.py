"""The `lines` format: text that is read by the user's regular expression, which may take any time at all.

The standard library's `re` can't be stopped, and lets no other thread run. The `regex` package reads the same syntax.
"""

from collections.abc import Callable, Collection
from time import perf_counter, thread_time

import regex

from console.model.job import Source
from console.records.faults import (
    MB,
    PATTERN_SECONDS,
    PATTERN_SECONDS_PER_MB,
    SourceTooSlowError,
    UnreadableSourceError,
    abbreviate,
)
from console.records.field_mapping import FieldMapping
from console.records.files import SourceFile
from console.records.hints import PATTERN_ADVICE
from console.records.store import SharedIndexes, SourceParts, StoreReader, StoreTraits
from console.records.tables.codecs import LineCodec, line_text
from console.records.tables.line_files import LineFilesReader, LineStore
from console.records.values import Record

_QUICK = 0.02  # seconds for which a search may keep other threads waiting


class PatternStore(LineStore):
    """Makes a record of each line that matches the source's `pattern`, from its named groups."""

    traits = StoreTraits(label="plain text", is_appended=True, may_log_changes=True)

    def open(self, source: Source, indexes: SharedIndexes) -> StoreReader:
        """Return a reader that refuses a pattern which matches nothing."""
        return PatternReader(self, source, indexes)

    def codec(self, file: SourceFile, head: list[bytes], source: Source, mapping: FieldMapping) -> LineCodec:
        """Return a codec for the pattern. Raises UnreadableSourceError if it is invalid or has no named groups."""
        pattern = source.pattern or ""
        try:
            names = tuple(regex.compile(pattern).groupindex)
        except regex.error as error:
            raise UnreadableSourceError(
                f"`pattern` is not a regular expression ({error}); start again {PATTERN_ADVICE}"
            ) from None
        if not names:
            raise UnreadableSourceError(f"text is read by a pattern with named groups; give one {PATTERN_ADVICE}")
        return PatternCodec(keys=names, pattern=pattern, file_name=file.name)


class PatternReader(LineFilesReader):
    """Reads files by a pattern, and takes text in which no line matches as a sign that the pattern is wrong."""

    def parts(self, job: str, all_jobs: Collection[str]) -> SourceParts:
        """Return the matching lines' records. Raises UnreadableSourceError if there is text, and none matches."""
        found = super().parts(job, all_jobs)
        has_text = any(file.size for file in self.files)
        if has_text and not any(part.groups for part in found.parts):
            raise UnreadableSourceError(
                f"no line of {self.files[-1].name} matches `pattern`; correct"
                f" '{abbreviate(self.source.pattern, 200)}', unless the job has yet to run"
            )
        return found


class PatternCodec(LineCodec, frozen=True):
    """Decodes the lines that match a pattern. Those that don't are the rest of the log."""

    pattern: str = ""
    file_name: str = ""

    def decode(self, line: bytes) -> Record | None:
        """Return a line's named groups, or None if it does not match.

        Raises SourceTooSlowError if it takes too long.
        """
        return self.decoder()(line)

    def decoder(self) -> Callable[[bytes], Record | None]:
        """Return a `decode` whose lines all share one budget of time."""
        return _TimedSearch(self).decode

    def may_begin_a_record(self, line: bytes) -> bool:
        """Return whether the line could match once more has been written to it."""
        try:
            found = regex.search(self.pattern, line_text(line), partial=True, concurrent=True, timeout=PATTERN_SECONDS)
        except TimeoutError:
            return True
        return found is not None and any(map(str.isalnum, found[0]))  # and not only the dots that show progress


class _TimedSearch:
    """Searches lines on a budget of time. Each line adds a little to it, up to what there was at first."""

    def __init__(self, codec: PatternCodec) -> None:
        compiled = regex.compile(codec.pattern)
        self._codec = codec
        self._search = compiled.search
        self._group_positions = [(name, number - 1) for name, number in compiled.groupindex.items()]
        self._seconds_left = float(PATTERN_SECONDS)

    def decode(self, line: bytes) -> Record | None:
        """Return a line's named groups, or None if it does not match. Raises SourceTooSlowError once time runs out."""
        text = line_text(line)
        began = perf_counter()
        try:
            found = self._search(text, None, None, False, False, _QUICK)  # by position, as names would double its cost
        except TimeoutError:
            found = self._search_slowly(text)
        spent = perf_counter() - began
        if spent > _QUICK:  # the rest is charged already, or passed while other threads ran
            spent = _QUICK
        self._seconds_left += len(line) * PATTERN_SECONDS_PER_MB / MB - spent
        if self._seconds_left > PATTERN_SECONDS:
            self._seconds_left = PATTERN_SECONDS
        elif self._seconds_left <= 0:
            raise self._too_slow(text)
        if found is None:
            return None
        values = found.groups()  # several times as fast as asking by name
        return {name: values[position] for name, position in self._group_positions}

    def _search_slowly(self, text: str) -> "regex.Match[str] | None":
        """Search for as long as the budget allows, while letting other threads run."""
        began = thread_time()
        try:
            found = self._search(text, concurrent=True, timeout=self._seconds_left)
        except TimeoutError:
            raise self._too_slow(text) from None
        self._seconds_left -= thread_time() - began
        return found

    def _too_slow(self, text: str) -> SourceTooSlowError:
        pattern = abbreviate(self._codec.pattern, 200)
        return SourceTooSlowError(
            f"the pattern '{pattern}' took more than {PATTERN_SECONDS} s on {self._codec.file_name};"
            f' it was stopped at the line "{abbreviate(text)}". Begin it with ^,'
            " and remove any repeat that is inside another, such as (\\w+ ?)+"
        )
