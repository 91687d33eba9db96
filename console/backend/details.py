"""The details of the jobs that a console is showing. Each is fetched only when it is asked for."""

import time
from collections.abc import Callable
from threading import Lock, Thread

from msgspec import Struct
from msgspec.structs import replace

from console.backend.protocol import Backend
from console.model.board import JobDetail, JobSummary

MOST_KEPT = 200
MOST_AT_ONCE = 8
RETRY_AFTER = 5.0  # seconds


class _Kept(Struct, frozen=True):
    """A job's detail, and the summary that it goes with."""

    summary: JobSummary
    detail: JobDetail
    is_current: bool = True  # False if only its verdict is that summary's, and the rest is older


class DetailCache:
    """Gives a job's detail without ever waiting for another host. `on_change` is called when a late one has come."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        self.version = 0  # counts the fetches that have ended
        self._on_change = on_change
        self._lock = Lock()
        self._kept: dict[str, _Kept] = {}  # least recently used first
        self._fetching: set[str] = set()
        self._failed_at: dict[str, float] = {}

    def get(self, backend: Backend, summary: JobSummary) -> JobDetail | None:
        """Return a job's detail. For a brief summary that is the last to have come, if any, and a newer is fetched."""
        with self._lock:
            kept = self._kept.get(summary.job.name)
            if kept and kept.summary is not summary:
                kept = _Kept(summary, _with_verdict_of(summary, kept.detail), is_current=False)
            if kept:
                self._keep(kept)
            if kept and kept.is_current:
                return kept.detail
            if summary.is_brief:
                self._start_fetching(backend, summary)
                return kept.detail if kept else None
        return self.fetch(backend, summary)

    def fetch(self, backend: Backend, summary: JobSummary) -> JobDetail:
        """Ask for a job's detail, and keep it. For a brief summary this may block."""
        detail = backend.job(summary.job.name)
        if summary.is_brief:
            detail = _with_verdict_of(summary, detail)
        with self._lock:
            self._keep(_Kept(summary, detail))
        return detail

    def _keep(self, kept: _Kept) -> None:
        name = kept.summary.job.name
        self._kept.pop(name, None)
        self._kept[name] = kept
        if len(self._kept) > MOST_KEPT:
            del self._kept[next(iter(self._kept))]

    def _start_fetching(self, backend: Backend, summary: JobSummary) -> None:
        """Fetch a detail in a thread, unless too many are being fetched or its host is not answering."""
        name = summary.job.name
        has_just_failed = name in self._failed_at and time.monotonic() - self._failed_at[name] < RETRY_AFTER
        if summary.as_of or has_just_failed or name in self._fetching or len(self._fetching) >= MOST_AT_ONCE:
            return
        self._fetching.add(name)
        Thread(target=self._fetch_and_tell, args=(backend, summary), daemon=True).start()

    def _fetch_and_tell(self, backend: Backend, summary: JobSummary) -> None:
        try:
            self.fetch(backend, summary)
        except Exception:  # the board says what is wrong with the host, and opening the job says why this failed
            self._failed_at[summary.job.name] = time.monotonic()
        with self._lock:
            self._fetching.discard(summary.job.name)
            self.version += 1
        self._on_change()


def _with_verdict_of(summary: JobSummary, detail: JobDetail) -> JobDetail:
    """Return a detail that says what the board says of the job, so that an old one is never calmer than its row."""
    verdict = {field: getattr(summary, field) for field in ("state", "reason", "attention", "findings", "as_of")}
    return replace(detail, **verdict)
