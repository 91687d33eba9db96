"""A job's queue in figures, and which of its entries a reset can move."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from console.model.records import Entry, Phase, SourceReport

# By the phase that a reset gives: the phase, besides processing, from which it takes an entry that is named.
_TAKEN_WHEN_NAMED = {Phase.WAITING: Phase.FAILED, Phase.OK: Phase.FAILED, Phase.FAILED: Phase.WAITING}


def can_reset(entry: Entry, new_phase: Phase) -> bool:
    """Return whether a reset to this phase moves an entry that it is asked to."""
    return entry.phase in (Phase.RUNNING, _TAKEN_WHEN_NAMED[new_phase])


class StatusCount(Struct, frozen=True):
    """How many of a queue's entries have one status."""

    status: str  # as the queue spells it
    phase: Phase
    count: int


class QueueFigures(Struct, frozen=True):
    """What a job's queues hold. Time alone changes none of it."""

    counts: tuple[StatusCount, ...]  # in the order of `Phase`, then by status
    waiting_since: float | None  # when the entry that has waited longest was ready; None if no waiting one has a time
    undated: int  # waiting entries that have no time, any of which may have waited longer
    is_complete: bool  # False if any of the queues was not read whole, so that the real figures may be higher

    def count(self, phase: Phase) -> int:
        """Return how many entries are in this phase."""
        return sum(each.count for each in self.counts if each.phase is phase)

    @property
    def was_read(self) -> bool:
        """Whether the figures rest on anything. If not, their zeros must not be shown."""
        return self.is_complete or bool(self.counts)

    @property
    def waiting(self) -> int:
        """The number of entries that are waiting."""
        return self.count(Phase.WAITING)

    @property
    def failed(self) -> int:
        """The number of entries that have failed."""
        return self.count(Phase.FAILED)

    def oldest_wait(self, now: float) -> float | None:
        """Return the longest wait in seconds: 0 if nothing waits or is due yet, None if no waiting entry has a time."""
        if self.waiting_since is not None:
            return max(now - self.waiting_since, 0)
        return None if self.undated else 0


class QueueDetails(Struct, frozen=True):
    """What is read of some of a queue's entries only when someone looks at them. Each dict is by the entry's id."""

    fields: dict[str, tuple[tuple[str, str], ...]] = {}  # each name and its value, with secrets masked
    crashes: dict[str, int] = {}  # since the entry last succeeded
    problems: tuple[str, ...] = ()  # why some of that could not be read


def queue_figures(entries: Sequence[Entry], sources: Iterable[SourceReport]) -> QueueFigures:
    """Count a job's queue entries, and find the longest wait. `sources` says how the reading of each queue went."""
    tally = Counter((entry.phase, entry.status) for entry in entries)
    queues = [source for source in sources if source.role == "queue"]
    for queue in queues:
        tally.update({(phase, status): count for status, phase, count in queue.unlisted})
    phases = list(Phase)
    counts = [StatusCount(status, phase, count) for (phase, status), count in tally.items()]
    counts.sort(key=lambda each: (phases.index(each.phase), each.status))
    waiting = Phase.WAITING
    ready_times = [entry.queued_at for entry in entries if entry.phase is waiting]
    return QueueFigures(
        counts=tuple(counts),
        waiting_since=min(filter(None, ready_times), default=None),
        undated=ready_times.count(None),
        is_complete=bool(queues) and all(queue.readable and not queue.problems for queue in queues),
    )
