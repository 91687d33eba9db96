"""Telling what a file is to a job, by reading it in each role as the board would."""

import os
import re
import time
from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct

from console.adding.paths import Candidate
from console.model.job import Role, Source
from console.model.records import Entry, Outcome, Phase, Reading, Run, SourceReport, TimeWindow
from console.records.field_mapping import TIME_FIELDS
from console.records.files import open_source_file
from console.records.formats import named_format
from console.records.reader import SourceReader

QUEUE_WORDS = frozenset({"queue", "intake", "inbox", "outbox", "todo", "backlog", "pending", "spool", "topics"})
LEDGER_WORDS = frozenset({"run", "runs", "history", "ledger", "log", "executions", "results", "manifest", "manifests"})
_HEARTBEAT_WORDS = frozenset({"heartbeat", "beat", "alive", "stamp", "hb", "touch", "lastrun"})
_LOG_WORDS = frozenset({"log", "logs", "out", "err", "output"})
_RESULT_FIELDS = frozenset({"status", "exit_code", "error", "result"})
_LARGEST_HEARTBEAT = 64  # bytes, in a file that its name does not give away
_HEAD_BYTES = 4096


class Use(Struct, frozen=True):
    """One way in which a candidate can be read."""

    role: Role | Literal["log"]
    candidate: Candidate
    settings: dict[str, Any] = {}  # any that it needs besides its path
    rival: Role | None = None  # a role that fits as well, so that the operator must say


class RoleFinder:
    """Finds the uses of files for one job. `other_jobs` are the config's, whose rows a shared file may hold."""

    def __init__(self, job: str, other_jobs: Collection[str], timezone: str) -> None:
        self._job, self._timezone = job, timezone
        self._reader = SourceReader([job, *other_jobs])

    def uses_of(self, candidate: Candidate) -> list[Use]:
        """Return what a candidate is to the job: nothing, one thing or, for a database, perhaps two."""
        if "{status}" in candidate.path:
            is_of_runs = not LEDGER_WORDS.isdisjoint(candidate.words) and QUEUE_WORDS.isdisjoint(candidate.words)
            return [Use("manifests" if is_of_runs else "queue", candidate)]
        if not _HEARTBEAT_WORDS.isdisjoint(candidate.words):
            return [Use("heartbeat", candidate)]
        if named_format(Source("ledger", candidate.path)):
            return self._structured_uses(candidate, {})
        return self._uses_by_content(candidate)

    def _uses_by_content(self, candidate: Candidate) -> list[Use]:
        """Return the uses of a file whose name gives no format."""
        is_called_log = not _LOG_WORDS.isdisjoint(candidate.words)
        if not (candidate.was_named or is_called_log or candidate.words & (LEDGER_WORDS | QUEUE_WORDS)):
            return []
        head = _head_of(candidate.newest)
        if head.startswith(b"#!"):
            return []
        report = self.runs(candidate.path, "ledger", {}).report
        if head.startswith((b"{", b"SQLite format 3")) or (report.format and _has_results(report)):
            return self._structured_uses(candidate, {})
        if b"\0" in head.lstrip(b"\0"):
            return []
        if _has_results(self.runs(candidate.path, "ledger", {"format": "csv"}).report):
            return self._structured_uses(candidate, {"format": "csv"})
        if len(head) < _LARGEST_HEARTBEAT and not is_called_log and head.count(b"\n") <= 1:
            return [Use("heartbeat", candidate)] if candidate.was_named else []
        return [Use("log", candidate)]

    def _structured_uses(self, candidate: Candidate, settings: dict[str, Any]) -> list[Use]:
        """Return the uses of a file of records: as runs, as a queue, or as both from different tables."""
        runs = self.runs(candidate.path, "ledger", settings)
        queue = self._reader.entries(self._source(candidate.path, "queue", settings), self._job)
        if places := _places_to_choose(queue.report):
            return self._uses_of_places(candidate, places, runs)
        as_runs = Use(self._role_of_runs(candidate, settings), candidate, settings)
        as_queue = Use("queue", candidate, settings)
        is_called_ledger = not LEDGER_WORDS.isdisjoint(candidate.words)
        if runs.items and _has_entries(queue) and _are_apart(runs, queue):
            return [as_runs, as_queue]
        if is_called_ledger:
            return [as_runs]
        if not QUEUE_WORDS.isdisjoint(candidate.words) or (_has_entries(queue) and _has_no_runs(runs)):
            return [as_queue]
        if _has_waiting_work(queue):
            return [Use("queue", candidate, settings, rival="ledger" if runs.items else None)]
        return [as_runs] if candidate.was_named or _shows_results(runs) else []

    def _uses_of_places(self, candidate: Candidate, places: list[str], runs: Reading[Run]) -> list[Use]:
        """Return the uses of a file with several tables or lists. Each that holds work is a queue."""
        queues = [place for place in places if self._is_queue(candidate, place)]
        uses = [Use("queue", candidate, {"records": place}) for place in queues]
        rivals = _places_to_choose(runs.report) or [_place_of(runs.report) or ""]
        others = [place for place in rivals if place not in queues]
        if len(others) == 1 and len(rivals) > 1:
            return [Use("ledger", candidate, {"records": others[0]}), *uses]
        if others and (runs.items or len(others) > 1):
            return [Use("ledger", candidate), *uses]
        return uses or [Use("queue", candidate)]

    def _is_queue(self, candidate: Candidate, place: str) -> bool:
        words = set(re.findall(r"[^\W_]+", place.lower()))
        queue = self._reader.entries(self._source(candidate.path, "queue", {"records": place}), self._job)
        return LEDGER_WORDS.isdisjoint(words) and (_has_waiting_work(queue) or not QUEUE_WORDS.isdisjoint(words))

    def _role_of_runs(self, candidate: Candidate, settings: dict[str, Any]) -> Role:
        """Return "manifests" for a family with a file for each run, if its runs close their files."""
        if not candidate.is_family:
            return "ledger"
        runs = self.runs(candidate.path, "manifests", settings).items
        are_whole_files = all(run.location and not run.location.address for run in runs)
        some_are_closed = any(run.outcome is not Outcome.RUNNING or run.word for run in runs)
        return "manifests" if are_whole_files and some_are_closed else "ledger"

    def runs(self, path: str, role: Role, settings: dict[str, Any]) -> Reading[Run]:
        """Read the latest runs in a source."""
        return self._reader.runs(self._source(path, role, settings), self._job, TimeWindow(time.time()))

    def _source(self, path: str, role: Role, settings: dict[str, Any]) -> Source:
        return Source(role, path, job_timezone=self._timezone, **settings)


def _head_of(path: str) -> bytes:
    """Return a file's first bytes, or none for a folder. Raises OSError."""
    if os.path.isdir(path):
        return b""
    with open_source_file(path) as stream:
        return stream.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()


def _has_results(report: SourceReport) -> bool:
    """Return whether a source's records say how runs went, and all that is wrong is a field that can be asked about."""
    has_result_field = any(field.used_as in _RESULT_FIELDS for field in report.fields.used)
    return has_result_field and report.readable and len(report.problems) <= len(report.fields.unplaced)


def _shows_results(runs: Reading[Run]) -> bool:
    """Return whether a file that was only found says how some run went, or has a field that may."""
    return any(run.outcome is not Outcome.RAN for run in runs.items) or bool(runs.report.fields.unplaced)


def _has_no_runs(runs: Reading[Run]) -> bool:
    """Return whether a file can't be a ledger. One that only lacks a setting can, and as a queue would look calm."""
    fields = runs.report.fields
    has_times = any(field.used_as in TIME_FIELDS for field in fields.used)
    return not (runs.report.readable or has_times or fields.unplaced)


def _has_entries(queue: Reading[Entry]) -> bool:
    """Return whether a source, read as a queue, has entries with statuses that are known."""
    return any(entry.status and entry.phase is not Phase.UNKNOWN for entry in queue.items)


def _has_waiting_work(queue: Reading[Entry]) -> bool:
    return any(entry.status and entry.phase is Phase.WAITING for entry in queue.items)


def _are_apart(runs: Reading[Run], queue: Reading[Entry]) -> bool:
    """Return whether the entries are in another place than the runs, and are not just the parts that a run lists."""
    place = _place_of(queue.report)
    are_results = any((field.name, field.used_as) == (place, "result") for field in runs.report.fields.used)
    is_asked_about = any(field.name == place for field in runs.report.fields.unplaced)
    if (are_results or is_asked_about) and not _has_waiting_work(queue):
        return not QUEUE_WORDS.isdisjoint(re.findall(r"[^\W_]+", str(place).lower()))
    return place != _place_of(runs.report)


def _place_of(report: SourceReport) -> str | None:
    """Return the table or the member in which a source's records were found."""
    return dict(report.inferred).get("records")


def _places_to_choose(report: SourceReport) -> list[str]:
    """Return the tables or members that could each hold a source's records, if the reader could not choose."""
    choices = (choice for field in report.fields.unplaced for choice in field.choices)
    return [str(choice.value) for choice in choices if choice.key == "records"]
