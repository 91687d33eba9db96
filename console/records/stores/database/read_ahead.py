"""Fetching many jobs' windows at once from a ledger that they share, since a round trip for each would take seconds."""

from collections.abc import Callable, Sequence
from typing import Any

from console.model.records import TimeWindow
from console.records.rows import RowSelection
from console.records.stores.database.history_rows import FetchedAhead, HistoryRows
from console.records.values import Record

ASKED_FIRST = 2  # jobs that are fetched alone, since a command that acts on one job needs no other's rows
MOST_JOBS = 250  # in one statement
ROWS_AIMED_AT = 20_000

Fetch = Callable[[Sequence[Any], TimeWindow], dict[Any, FetchedAhead]]


class ReadAhead:
    """Holds rows, from one version of a table, for the jobs that have yet to ask. Jobs are known by their values."""

    def __init__(self, rows: HistoryRows, jobs: Sequence[Any], fetch: Fetch) -> None:
        self._rows, self._fetch = rows, fetch
        self._unfetched = dict.fromkeys(jobs)
        self._fetched: dict[Any, FetchedAhead] = {}
        self._asked = 0
        self._at_once = 10

    def select(self, job: Any, window: TimeWindow) -> tuple[list[Record], RowSelection] | None:
        """Return a job's rows for a window, or None if they must be fetched by themselves."""
        if window.until is not None or not window.since:
            return None
        if job in self._unfetched:
            del self._unfetched[job]
            self._asked += 1
            if self._asked > ASKED_FIRST:
                self._fetch_with_others(job, window)
        fetched = self._fetched.pop(job, None)
        return self._rows.pick_from(fetched, window) if fetched else None

    def _fetch_with_others(self, job: Any, window: TimeWindow) -> None:
        others = list(self._unfetched)[: self._at_once]
        for other in others:
            del self._unfetched[other]
        fetched = self._fetch([job, *others], window)
        self._fetched |= fetched
        row_count = sum(len(each.records) for each in fetched.values())
        self._at_once = min(MOST_JOBS, ROWS_AIMED_AT * len(fetched) // max(row_count, 1))
