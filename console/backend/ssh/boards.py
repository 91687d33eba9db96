"""Putting a host's board together from its updates."""

import time
from typing import TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from console.backend.ssh.command import LinkError
from console.backend.ssh.incoming import Incoming
from console.backend.wire.boards import BoardUpdate, with_repeats
from console.model.board import Board, JobProfile, JobSummary
from console.model.states import State
from console.model.verdict import Finding

SummaryT = TypeVar("SummaryT", bound=JobSummary)

MOST_JOBS = 10_000


class BoardReceiver:
    """What one link's server has told us so far. A job that an update leaves out keeps the same summary object."""

    def __init__(self, incoming: Incoming, host_tags: tuple[str, ...]) -> None:
        self.serial = 0  # of the last update that was taken in
        self._incoming = incoming
        self._host_tags = host_tags
        self._board: Board | None = None
        self._jobs: dict[str, JobSummary] = {}  # by the name on the host, worst first

    def take(self, update: BoardUpdate) -> Board:
        """Return the board after an update. Raise LinkError if that does not follow from what came before."""
        earlier, self._board, self.serial = self._board, None, 0
        rest = update.rest or earlier
        order = self._jobs if update.order is None else update.order
        if max(len(order), len(update.changed)) > MOST_JOBS:
            raise LinkError(f"it has over {MOST_JOBS:,} jobs")
        known = self._jobs | {name: self._summary(name, encoded) for name, encoded in update.changed.items()}
        if rest is None or not known.keys() >= {*order}:
            raise LinkError("it sent only part of its board")
        self._jobs = {name: known[name] for name in order}
        self._board = replace(rest, at=update.at, since=update.since, jobs=tuple(self._jobs.values()), hosts=())
        self.serial = update.serial
        return self._board

    def _summary(self, name: str, encoded: Raw) -> JobSummary:
        """Decode one job. If this version can't understand it, as with a new state, the job is unknown."""
        try:
            summary: JobSummary = with_repeats(self._incoming.decode(encoded, JobSummary))
        except ValueError as error:
            summary = _not_understood(self._incoming.text(_reason_in(encoded)), error)
        summary = replace(summary, job=replace(summary.job, name=self._incoming.job_name(name)), is_brief=True)
        return with_tags(summary, self._host_tags)


def with_tags(summary: SummaryT, host_tags: tuple[str, ...]) -> SummaryT:
    """Return a job with its host's tags added to its own."""
    tags = tuple(dict.fromkeys((*summary.job.tags, *host_tags)))
    return replace(summary, job=replace(summary.job, tags=tags))


def _not_understood(reason: str, error: ValueError) -> JobSummary:
    """Return the summary of a job of which the host said something that this version does not know."""
    message = "this version of runroll can't understand its state"
    evidence = f"Upgrade runroll here, or look on the host, which says: {reason} ({error})."
    finding = Finding(State.UNKNOWN, open=True, at=time.time(), message=message, evidence=evidence)
    return JobSummary(JobProfile(""), State.UNKNOWN, message, attention=True, findings=(finding,))


def _reason_in(encoded: Raw) -> str:
    """Return the state and the reason in an encoded summary, whatever else it holds."""
    try:
        fields = msgspec.json.decode(encoded, type=dict[str, Raw])
        return ": ".join(msgspec.json.decode(fields[name], type=str) for name in ("state", "reason"))
    except (KeyError, ValueError, RecursionError, msgspec.DecodeError):
        return "nothing that can be read"
