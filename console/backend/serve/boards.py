"""Working out what a client has yet to be told of the board."""

import time
from threading import Lock

from msgspec.structs import replace

from console.backend.local import LocalBackend
from console.backend.wire.boards import BoardUpdate, brief, without_repeats
from console.backend.wire.messages import as_json
from console.backend.wire.values import Masking
from console.model.board import Board, JobDetail, JobSummary


class BoardSender:
    """Remembers what one client was last sent."""

    def __init__(self) -> None:
        self._sending = Lock()
        self._serial = 0
        self._board: Board | None = None
        self._details: dict[str, JobDetail] = {}  # those that the client has asked for since they last changed

    def update(self, backend: LocalBackend, known: int, since: float | None, at: float | None) -> BoardUpdate:
        """Read the board, and return what has changed. That is all of it, unless `known` names the last update."""
        with self._sending:
            board = backend.board(since=since, at=at)
            earlier = self._board if known == self._serial else None
            changed = self._changed_jobs(backend, board, earlier)
            self._board = board
            self._serial += 1
            masking = Masking()
            return BoardUpdate(
                self._serial,
                time.time(),
                board.at,
                board.since,
                rest=None if earlier and _rest_of(earlier) == _rest_of(board) else _rest_of(board),
                order=None if earlier and _order_of(earlier) == _order_of(board) else _order_of(board),
                changed={job.job.name: as_json(masking.rewrite(without_repeats(brief(job)))) for job in changed},
                readonly=backend.config.readonly,
            )

    def detail(self, backend: LocalBackend, name: str) -> JobDetail:
        """Return a job in full, and remember that the client has it."""
        with self._sending:
            self._details[name] = backend.job(name)
            return self._details[name]

    def _changed_jobs(self, backend: LocalBackend, board: Board, earlier: Board | None) -> list[JobSummary]:
        sent = {summary.job.name: summary for summary in earlier.jobs} if earlier else {}
        changed = [summary for summary in board.jobs if self._has_changed(backend, summary, sent.get(summary.job.name))]
        for summary in changed:
            self._details.pop(summary.job.name, None)
        return changed

    def _has_changed(self, backend: LocalBackend, summary: JobSummary, sent: JobSummary | None) -> bool:
        """Return whether anything that the client has of a job is out of date. One that was only judged again isn't."""
        if summary is sent:
            return False
        if sent is None or brief(summary) != brief(sent):
            return True
        name = summary.job.name
        return name in self._details and self._details[name] != backend.job(name)


def _rest_of(board: Board) -> Board:
    """Return a board without what every update has in other fields."""
    return replace(board, at=0.0, since=0.0, jobs=())


def _order_of(board: Board) -> tuple[str, ...]:
    return tuple(summary.job.name for summary in board.jobs)
