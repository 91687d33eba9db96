"""Following a series of reruns through any backend. To stop following does not stop the series."""

import time
from collections.abc import Iterator

from console.backend.protocol import Backend
from console.model.errors import RunrollError
from console.model.plan import Plan
from console.model.series import SeriesProgress

POLL_SECONDS = 0.2


def follow_series(backend: Backend, applied: Plan) -> Iterator[SeriesProgress]:
    """Yield the progress of the series that a plan began, whenever it moves to another rerun, and last at its end."""
    name = applied.request.job
    shown: int | None = None
    while True:
        progress = _read_progress(backend, name, applied.audit_id)
        if progress.is_over:
            # It is read again, since a driver that ended just now, after its note was read, would seem killed.
            yield _read_progress(backend, name, applied.audit_id)
            return
        if progress.current and progress.done != shown:
            shown = progress.done
            yield progress
        time.sleep(POLL_SECONDS)


def _read_progress(backend: Backend, name: str, series_id: int | None) -> SeriesProgress:
    board = backend.board()
    for host in board.hosts:
        if host.name == board.host_of(name) and not host.has_answered:
            raise RunrollError(f"{host.name}: {host.reason}; the series goes on there, so see `runroll show {name}`")
    progress = next((summary.series for summary in board.jobs if summary.job.name == name), None)
    if progress is None or progress.id != series_id:
        raise RunrollError(f"its progress is not on record; see `runroll audit` and `runroll show {name}`")
    return progress
