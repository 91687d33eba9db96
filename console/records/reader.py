"""The one reader of ledgers, manifests, queues and heartbeats. It never raises: the reading says what is wrong."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from console.model.fields import FieldAccount
from console.model.job import Source
from console.model.records import Beat, Entry, Reading, Run, SourceReport, TimeWindow
from console.model.registry import UnknownNameError
from console.records.cache import Cache, CacheEntry
from console.records.faults import (
    DOES_NOT_EXIST,
    SourceBusyError,
    SourceChangedError,
    UnplacedFieldError,
    UnreadableSourceError,
    describe_os_error,
)
from console.records.field_mapping import field_mapping
from console.records.files import ARCHIVES, FileListing, SourceFile, list_files
from console.records.formats import named_format
from console.records.hints import expand_advice
from console.records.job_rows import JobRows
from console.records.liveness import earliest_live_record
from console.records.open_source import OpenSource
from console.records.readings import read_beats, read_beats_by_mtime, read_entries, read_runs
from console.records.rotation import GenerationFinder
from console.records.stores import store_for
from console.records.touched_beats import written_beat

if TYPE_CHECKING:
    from console.records.entry_fields import Fields

T = TypeVar("T")

ATTEMPTS = 3  # at reading a file that is rewritten meanwhile
TRUSTED_FOR = 30  # seconds for which the last good data stands in for a source that is busy


class _ReadRequest(Struct, frozen=True):
    """What one job wants from one source."""

    source: Source
    job: str
    window: TimeWindow | None  # None for a queue, which is read whole
    convert: Callable[[JobRows], Reading[Any]]


class _LastReading(Struct):
    """What a job was last given from a source."""

    reading: Reading[Any] | None = None
    basis: object = None  # the window and the files' versions; None if it must be read again
    used_generations: bool = False  # rotated files went into it
    good_at: float = 0  # when it was last known to be current

    def stand_in(self, now: float) -> Reading[Any] | None:
        """Return the last reading, marked with its age, to show while the source is busy.

        Return None if there is none, it was unreadable, or it is `TRUSTED_FOR` seconds old.
        """
        if self.reading is None or not self.reading.report.readable or now - self.good_at >= TRUSTED_FOR:
            return None
        return replace(self.reading, report=replace(self.reading.report, as_of=self.good_at))


class SourceReader:
    """Keeps what it has read, so that a refresh costs only what has changed. Threads may share one.

    `jobs` names all the jobs on the board. Without it, a shared ledger in which only one job has run so far would be
    taken for each of the others' too.
    """

    def __init__(self, jobs: Iterable[str] = ()) -> None:
        self._jobs = frozenset(jobs)
        self._listings = _Listings()
        self._open_sources: Cache[OpenSource] = Cache()
        self._last_readings: Cache[_LastReading] = Cache()

    def begin(self) -> None:
        """Start a refresh. Until the next, each path is looked at once, however many jobs share it."""
        self._listings.begin_refresh()

    def runs(self, source: Source, job: str, window: TimeWindow) -> Reading[Run]:
        """Read a job's runs from a ledger or from manifests: those in the window, and any older ones that matter."""
        return self._read(_ReadRequest(source, job, window, lambda rows: read_runs(rows, window)))

    def entries(self, source: Source, job: str, named: frozenset[str] = frozenset()) -> Reading[Entry]:
        """Read all of a job's entries in a queue. A server lists only some, but always those with the `named` ids."""
        return self._read(_ReadRequest(source, job, None, lambda rows: read_entries(rows, named)))

    def entry_fields(self, source: Source, job: str, entry_ids: Collection[str]) -> "Reading[tuple[str, Fields]]":
        """Read the id and the fields of each of these entries. Nothing is kept, as the next call may want others."""
        from console.records.entry_fields import read_entry_fields

        request = _ReadRequest(source, job, None, lambda rows: read_entry_fields(rows, entry_ids))
        return SourceReader(self._jobs)._read(request)

    def beats(self, source: Source, job: str, window: TimeWindow) -> Reading[Beat]:
        """Read a job's heartbeats in the window."""
        return self._read(_ReadRequest(source, job, window, lambda rows: read_beats(rows, window)))

    def _read(self, request: _ReadRequest) -> Reading[Any]:
        """Read a source for one job. A failure gives an unreadable reading, or a recent one if the source is only busy.

        If the result equals the previous reading, the previous object is returned.
        """
        source = request.source
        entry = self._last_readings.get((source, request.job), _LastReading)
        with entry.lock:
            last, now = entry.value, time.time()
            try:
                reading, last.basis = self._read_if_changed(request, last)
                last.good_at = now
            except Exception as error:
                last.basis = None
                stand_in = last.stand_in(now) if isinstance(error, SourceBusyError) else None
                reading = stand_in or _unreadable(source, error)
            if reading is last.reading:
                return reading
            reading = self._with_advice_and_age(reading, source)
            if last.reading is None or last.reading != reading:
                last.reading = reading
            return last.reading

    def _with_advice_and_age(self, reading: Reading[T], source: Source) -> Reading[T]:
        """Return the reading with its advice expanded to lines of config, and the time when its source last changed.

        A reading that has no problems, and is not of a queue, is returned as it is.
        """
        if not reading.report.problems and source.role != "queue":
            return reading
        problems = tuple(expand_advice(problem, source) for problem in reading.report.problems)
        report = replace(reading.report, problems=problems, changed=self._listings.last_changed(source))
        return replace(reading, report=report)

    def _read_if_changed(self, request: _ReadRequest, last: _LastReading) -> tuple[Reading[Any], object]:
        """Read the source, or reuse the last reading if nothing has changed. Return the reading and its `_basis`.

        The basis is None if the reading must not be reused.
        """
        source, window = request.source, request.window
        if window and _is_read_by_mtime(source):
            listing = self._listings.of(source)
            if last.reading and last.basis == (window, listing):
                return last.reading, last.basis
            newest = written_beat(source, listing, request.job, self._jobs)
            return read_beats_by_mtime(source, listing, window, newest), (window, listing)
        may_rotate = window is not None and _may_be_appended(source)
        listing = self._list_current_files(source, may_rotate)
        entry = self._open_source(source)
        with entry.lock:
            version = entry.value.version(listing, self._listings.refresh)
            if last.reading and last.basis == self._basis(request, version, last):
                return last.reading, last.basis
            read = _SourceRead(request, entry.value, listing, self._listings, self._jobs)
            result = read.from_current_files(may_rotate)
            last.used_generations = result is None
            rows, reading = result or read.with_generations()
        is_rotated_away = last.used_generations and not listing.files
        if rows.problems or rows.is_volatile or is_rotated_away:
            return reading, None
        return reading, self._basis(request, version, last)

    def _list_current_files(self, source: Source, may_rotate: bool) -> FileListing:
        """List a source's files. There are none if its file was rotated away, and has not been written again yet."""
        try:
            return self._listings.of(source)
        except UnreadableSourceError:
            if may_rotate and not os.path.lexists(source.path) and self._listings.generations(source):
                return FileListing(())
            raise

    def _open_source(self, source: Source) -> CacheEntry[OpenSource]:
        """Return the open source that is shared by all the jobs that read this path in this way."""
        settings = field_mapping(source, None).settings
        key = (source.path, source.format, source.records, source.pattern, source.phrases, source.timezone, settings)
        return self._open_sources.get(key, lambda: OpenSource(source))

    def _basis(self, request: _ReadRequest, version: object, last: _LastReading) -> object:
        """Return a value that stays equal while a reading can be reused: its window and the state of its files.

        Rotated files count if they were read, since a run that holds its file open writes to it even once it is
        rotated.
        """
        generations = self._listings.generations(request.source) if last.used_generations else None
        return request.window, version, generations


class _ReadResult(NamedTuple):
    """A reading, and the rows from which it was made."""

    rows: JobRows
    reading: Reading[Any]


class _SourceRead:
    """One read of a source for one job. The caller holds the open source's lock."""

    def __init__(
        self,
        request: _ReadRequest,
        open_source: OpenSource,
        listing: FileListing,
        listings: "_Listings",
        all_jobs: Collection[str],
    ) -> None:
        self._request, self._source = request, request.source
        self._open_source, self._listing = open_source, listing
        self._listings, self._all_jobs = listings, all_jobs

    def from_current_files(self, may_rotate: bool) -> _ReadResult | None:
        """Read the files that the path names. Return None if rotated files must be read too."""
        is_rotated = may_rotate and self._open_source.is_appended
        try:
            result = self._read_from(self._open_source)
            rows = result.rows
            may_need_older = is_rotated and (rows.wants_older or rows.has("pid"))
            if may_need_older and _needs_generations(rows, self._listings.generations(self._source)):
                return None
        except UnreadableSourceError:
            # What is left after a rotation may not name this job, or match its pattern.
            if is_rotated and self._unlisted_generations():
                return None
            raise
        return result

    def with_generations(self) -> _ReadResult:
        """Read with more and more of the rotated files, until the job's state can't turn on any older ones."""
        generations, count = self._unlisted_generations(), 1
        while True:
            is_all = count >= len(generations)
            deeper = self._open_source.with_generations(count)
            try:
                deeper.version(replace(self._listing, older=generations[:count]), self._listings.refresh)
                rows, reading = self._read_from(deeper)
                if is_all and rows.wants_older:
                    return _ReadResult(rows, replace(reading, kept_from=self._kept_from(reading)))
                if not _needs_generations(rows, generations[count:]):
                    return _ReadResult(rows, reading)
            except UnreadableSourceError:
                if is_all:
                    raise
            count *= 2

    def _kept_from(self, reading: Reading[Any]) -> float:
        """Return the time at which the records that survive rotation begin, or 0 if that is not known.

        Even an empty generation shows that nothing was recorded after it was last written.
        """
        times = (reading.first, *(file.mtime for file in self._listings.generations(self._source)))
        return min(filter(None, times), default=0)

    def _unlisted_generations(self) -> tuple[SourceFile, ...]:
        """Return the rotated files, newest first, apart from any uncompressed ones that the glob itself names."""
        listed = {file.path for file in self._listing.files if not file.path.endswith(ARCHIVES)}
        return tuple(file for file in self._listings.generations(self._source) if file.path not in listed)

    def _read_from(self, open_source: OpenSource) -> _ReadResult:
        """Read the job's rows, and start again if a file is rewritten meanwhile."""
        for _ in range(ATTEMPTS):
            try:
                rows = JobRows(self._source, self._request.job, open_source, self._all_jobs)
                rows.problems += self._listing.problems
                return _ReadResult(rows, self._request.convert(rows))
            except SourceChangedError:
                open_source.forget()
        raise SourceBusyError(f"{self._source.path} keeps being rewritten while it is read; try again")


class _CachedListing(Struct):
    """A path's files as one refresh found them, or why it could not."""

    refresh: int = -1
    found: FileListing | str = ""


class _Listings:
    """Lists each source's files, and their rotated generations, once in each refresh."""

    def __init__(self) -> None:
        self.refresh = 0
        self._by_path: Cache[_CachedListing] = Cache()
        self._generation_finder = GenerationFinder()

    def begin_refresh(self) -> None:
        """Have every path listed again when it is next asked for."""
        self.refresh += 1
        self._generation_finder = GenerationFinder()

    def of(self, source: Source) -> FileListing:
        """Return a source's files, as the same object while none has changed. Raises UnreadableSourceError."""
        refresh = self.refresh
        entry = self._by_path.get(source.path, _CachedListing)
        with entry.lock:
            cached = entry.value
            if cached.refresh < refresh:
                found = _list_or_explain(source)
                cached.refresh = refresh
                if found != cached.found:
                    cached.found = found
            if isinstance(cached.found, str):
                raise UnreadableSourceError(cached.found)
            return cached.found

    def generations(self, source: Source) -> list[SourceFile]:
        """Return a source's rotated files, newest first."""
        try:
            matched = self.of(source).files
        except UnreadableSourceError:
            matched = ()
        return self._generation_finder.find(source.path, matched)

    def last_changed(self, source: Source) -> float | None:
        """Return the latest mtime of a source's files, or of its folder if it has none. None if that is gone too."""
        if not source.is_on_disk:
            return None
        with suppress(UnreadableSourceError, ValueError):
            return max(file.mtime for file in self.of(source).files)
        with suppress(OSError):
            return os.stat(os.path.dirname(source.path)).st_mtime
        return None


def _list_or_explain(source: Source) -> FileListing | str:
    """List a source's files, through its store if the config names one, or else say why they can't be listed."""
    format = named_format(source)
    try:
        if format is None or _is_read_by_mtime(source):
            return list_files(source.path)
        return store_for(format).list_files(source.path)
    except (OSError, UnreadableSourceError, UnknownNameError) as error:
        return _describe_failure(error, source.path)


def _is_read_by_mtime(source: Source) -> bool:
    """Return whether a source is a heartbeat with no field or pattern, which need not hold records at all."""
    return source.role == "heartbeat" and source.is_on_disk and not (source.field or source.pattern)


def _may_be_appended(source: Source) -> bool:
    """Return whether a source's format adds records at the end of a file, or is not known yet."""
    format = named_format(source)
    return format is None or store_for(format).traits.is_appended


def _needs_generations(rows: JobRows, generations: Sequence[SourceFile]) -> bool:
    """Return whether these rotated files must be read too, to judge the job.

    They must if older records are wanted, or if a file written during this boot may hold a hung run.
    """
    if rows.wants_older:
        return bool(generations)
    may_hang = rows.source.role != "heartbeat" and rows.has("pid")
    return may_hang and any(file.mtime >= earliest_live_record() for file in generations)


def _unreadable(source: Source, error: Exception) -> Reading[Any]:
    """Return the reading of a source in which nothing can be trusted."""
    problem = _describe_failure(error, source.path)
    report = SourceReport(source.role, source.path, named_format(source), problems=(problem,), readable=False)
    if isinstance(error, UnplacedFieldError):
        report = replace(report, fields=FieldAccount(unplaced=(error.field,)))
    return Reading((), replace(report, exists=not problem.endswith(DOES_NOT_EXIST)))


def _describe_failure(error: Exception, path: str) -> str:
    if isinstance(error, UnreadableSourceError | SourceBusyError | UnknownNameError):
        return str(error)
    if isinstance(error, OSError):
        return describe_os_error(error, path)
    if isinstance(error, MemoryError):
        return f"{path} does not fit in memory; prune it"
    return f"runroll failed while reading {path} ({type(error).__name__}: {error}); please report this"
