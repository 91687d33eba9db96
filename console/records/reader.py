"""The one reader of ledgers, manifests, queues and heartbeats. It never raises: the reading says what is wrong."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from console.model.job import Source
from console.model.records import Beat, Entry, Reading, Run, SourceReport, TimeWindow
from console.records.cache import Cache, CacheEntry
from console.records.faults import SourceBusyError, SourceChangedError, UnreadableSourceError, describe_os_error
from console.records.field_mapping import field_mapping
from console.records.files import FileListing, SourceFile, list_files
from console.records.formats import APPENDED, ARCHIVES, named_format
from console.records.hints import expand_advice
from console.records.job_rows import JobRows
from console.records.liveness import earliest_live_record
from console.records.open_source import OpenSource
from console.records.readings import read_beats, read_beats_by_mtime, read_entries, read_runs
from console.records.rotation import GenerationFinder

T = TypeVar("T")

ATTEMPTS = 3
TRUSTED_FOR = 30  # seconds for which the last good data stands in for a source that is busy


class _Look(Struct):
    """A path's files as this refresh found them, or why it could not."""

    turn: int = -1
    found: FileListing | str = ""


class _Answer(Struct):
    """What a job was last told about a source."""

    reading: Reading[Any] | None = None
    basis: object = None  # the span and the files' versions; None if it must be read again
    has_read_back: bool = False  # rotated files went into it
    good_at: float = 0  # when it was last known to be current


class SourceReader:
    """Keeps what it has read, so that a refresh costs only what has changed. Threads may share one.

    `jobs` names all the jobs on the board. Without it, a shared ledger in which only one job has run so far would be
    taken for each of the others' too.
    """

    def __init__(self, jobs: Iterable[str] = ()) -> None:
        self._jobs = frozenset(jobs)
        self._turn = 0
        self._looks: Cache[_Look] = Cache()
        self._rotated = GenerationFinder()
        self._shelves: Cache[OpenSource] = Cache()
        self._answers: Cache[_Answer] = Cache()

    def begin(self) -> None:
        """Start a refresh. Until the next, each path is looked at once, however many jobs share it."""
        self._turn += 1
        self._rotated = GenerationFinder()

    def runs(self, source: Source, job: str, span: TimeWindow) -> Reading[Run]:
        return self._answer(source, job, span, lambda choice: read_runs(choice, span))

    def entries(self, source: Source, job: str) -> Reading[Entry]:
        return self._answer(source, job, None, read_entries)

    def beats(self, source: Source, job: str, span: TimeWindow) -> Reading[Beat]:
        return self._answer(source, job, span, lambda choice: read_beats(choice, span))

    def _answer(
        self, source: Source, job: str, span: TimeWindow | None, read: Callable[[JobRows], Reading[T]]
    ) -> Reading[T]:
        slot = self._answers.get((source, job), _Answer)
        with slot.lock:
            answer, now = slot.value, time.time()
            last: Reading[T] | None = answer.reading
            try:
                reading, answer.basis = self._read(source, job, span, read, answer)
                answer.good_at = now
            except Exception as error:
                answer.basis = None
                if (
                    isinstance(error, SourceBusyError)
                    and last
                    and last.report.readable
                    and now - answer.good_at < TRUSTED_FOR
                ):
                    reading = replace(last, report=replace(last.report, as_of=answer.good_at))
                else:
                    problems: tuple[str, ...] = (_why(error, source.path),)
                    reading = Reading(
                        (), SourceReport(source.role, source.path, named_format(source), 0, problems, (), False)
                    )
            if reading is not last and (reading.report.problems or source.role == "queue"):
                problems = tuple(expand_advice(problem, source) for problem in reading.report.problems)
                report = replace(reading.report, problems=problems, changed=self._changed(source.path))
                reading = replace(reading, report=report)
            answer.reading = reading = last if last is not None and (last is reading or last == reading) else reading
            return reading

    def _read(
        self,
        source: Source,
        job: str,
        span: TimeWindow | None,
        read: Callable[[JobRows], Reading[Any]],
        answer: _Answer,
    ) -> tuple[Reading[Any], object]:
        if source.role == "heartbeat" and span and not (source.field or source.pattern):
            return read_beats_by_mtime(source, self._listing(source.path), span), None
        rotates = span is not None and named_format(source) in (None, *APPENDED)
        try:
            listing = self._listing(source.path)
        except UnreadableSourceError:  # it may have been moved away, and not yet written again
            if not rotates or os.path.lexists(source.path) or not self._generations(source.path):
                raise
            listing = FileListing(())
        slot = self._shelf(source)
        with slot.lock:
            shelf = slot.value
            version = shelf.version(listing, self._turn)
            if answer.reading and answer.basis == self._basis(source, span, version, answer):
                return answer.reading, answer.basis
            try:
                choice, reading = self._choose(source, job, shelf, listing, read)
                may_want_older = rotates and choice.appended and (choice.wants_older or choice.has("pid"))
                answer.has_read_back = may_want_older and _wants(choice, self._generations(source.path))
            except UnreadableSourceError:  # what is left after a rotation may not name this job, or match its pattern
                if not (rotates and shelf.appended and self._unread(source.path, listing)):
                    raise
                answer.has_read_back = True
            if answer.has_read_back:
                choice, reading = self._read_back(source, job, shelf, listing, read)
        if choice.problems or choice.is_volatile or (answer.has_read_back and not listing.files):
            return reading, None
        return reading, self._basis(source, span, version, answer)

    def _basis(self, source: Source, span: TimeWindow | None, version: object, answer: _Answer) -> object:
        """A run that holds its file open goes on writing to it after it is rotated, so generations change too."""
        return span, version, self._generations(source.path) if answer.has_read_back else None

    def _read_back(
        self, source: Source, job: str, shelf: OpenSource, listing: FileListing, read: Callable[[JobRows], Reading[Any]]
    ) -> tuple[JobRows, Reading[Any]]:
        """With more and more of its rotated generations, until the verdict needs none older."""
        unread, depth = self._unread(source.path, listing), 1
        while True:
            deeper, is_all = shelf.with_generations(depth), depth >= len(unread)
            try:
                deeper.version(replace(listing, older=unread[:depth]), self._turn)
                choice, reading = self._choose(source, job, deeper, listing, read)
                if is_all and choice.wants_older:
                    # Even an empty generation shows that nothing was recorded after it was last written.
                    times = (reading.first, *(file.mtime for file in self._generations(source.path)))
                    return choice, replace(reading, kept_from=min(filter(None, times), default=0))
                if not _wants(choice, unread[depth:]):
                    return choice, reading
            except UnreadableSourceError:
                if is_all:
                    raise
            depth *= 2

    def _changed(self, path: str) -> float | None:
        """If it is not there, its folder's last change is the latest at which it can have gone."""
        with suppress(UnreadableSourceError, ValueError):
            return max(file.mtime for file in self._listing(path).files)
        with suppress(OSError):
            return os.stat(os.path.dirname(path)).st_mtime
        return None

    def _generations(self, path: str) -> list[SourceFile]:
        try:
            matched = self._listing(path).files
        except UnreadableSourceError:
            matched = ()
        return self._rotated.of(path, matched)

    def _unread(self, path: str, listing: FileListing) -> tuple[SourceFile, ...]:
        """A glob may itself name some of the generations."""
        named = {file.path for file in listing.files if not file.path.endswith(ARCHIVES)}
        return tuple(file for file in self._generations(path) if file.path not in named)

    def _shelf(self, source: Source) -> CacheEntry[OpenSource]:
        how = source.format, source.records, source.pattern, source.timezone, field_mapping(source, "").settings
        return self._shelves.get((source.path, how), lambda: OpenSource(source))

    def _choose(
        self, source: Source, job: str, shelf: OpenSource, listing: FileListing, read: Callable[[JobRows], Reading[Any]]
    ) -> tuple[JobRows, Reading[Any]]:
        for _ in range(ATTEMPTS):
            try:
                choice = JobRows(source, job, shelf, self._jobs)
                choice.problems += listing.problems
                return choice, read(choice)
            except SourceChangedError:
                shelf.forget()
        raise SourceBusyError(f"{source.path} keeps being rewritten while it is read; try again")

    def _listing(self, path: str) -> FileListing:
        turn = self._turn
        slot = self._looks.get(path, _Look)
        with slot.lock:
            look = slot.value
            if look.turn < turn:
                try:
                    found: FileListing | str = list_files(path)
                except (OSError, UnreadableSourceError) as error:
                    found = _why(error, path)
                look.turn, look.found = turn, look.found if found == look.found else found
            if isinstance(look.found, str):
                raise UnreadableSourceError(look.found)
            return look.found


def _wants(choice: JobRows, generations: Sequence[SourceFile]) -> bool:
    """Tell whether the verdict may turn on these. One that was written during this boot may hold a run that is hung."""
    if choice.wants_older:
        return bool(generations)
    may_hang = choice.source.role != "heartbeat" and choice.has("pid")
    return may_hang and any(file.mtime >= earliest_live_record() for file in generations)


def _why(error: Exception, path: str) -> str:
    if isinstance(error, UnreadableSourceError | SourceBusyError):
        return str(error)
    if isinstance(error, OSError):
        return describe_os_error(error, path)
    if isinstance(error, MemoryError):
        return f"{path} does not fit in memory; prune it"
    return f"runroll failed while reading {path} ({type(error).__name__}: {error}); please report this"
