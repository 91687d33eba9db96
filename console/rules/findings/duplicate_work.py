"""Finding work that was done twice, or is queued twice."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from console.model.records import EXTRA_TRIGGER, RETRY_TRIGGER, Entry, Reading, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.findings import digest
from console.rules.history import run_stamp
from console.text.words import short_time


class DuplicateRunsRule:
    """Finds the keys and slots that succeeded more than once, unless the job says that this is harmless."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a duplicate finding for each key or slot that succeeded more than once, last within the window."""
        if facts.job.is_idempotent:
            return
        by_work: dict[object, list[Run]] = defaultdict(list)
        for run in facts.history.named_successes:
            if run.trigger not in ("rerun", "repair", EXTRA_TRIGGER, RETRY_TRIGGER):  # those were asked for
                by_work[run.key or run.slot].append(run)
        for runs in by_work.values():
            if len(runs) > 1 and runs[-1].time >= facts.since:
                yield _repeated_work_finding(runs, facts.job.timezone, facts.now)


def _repeated_work_finding(runs: list[Run], zone: str, now: float) -> Finding:
    last = runs[-1]
    work = last.key or f"slot {short_time(last.slot or 0, zone, now)}"
    how_often = "twice" if len(runs) == 2 else f"{len(runs)} times"
    times = " and ".join(short_time(run.time, zone, now) for run in runs[-3:])
    return Finding(
        kind=State.DUPLICATE,
        open=True,
        at=last.time,
        message=f"{work} succeeded {how_often}",
        evidence=f"At {times}.",
        count=len(runs),
        subject=run_stamp(last),
        run=last,
    )


class DuplicateEntriesRule:
    """Finds the ids that one queue holds more than once."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield one duplicate finding for each queue that holds an id more than once."""
        for queue in facts.evidence.queues:
            if len({entry.id for entry in queue.items}) < len(queue.items):
                yield _repeated_entries_finding(queue, facts)


def _repeated_entries_finding(queue: Reading[Entry], facts: JobFacts) -> Finding:
    counts = Counter(entry.id for entry in queue.items)
    repeated = [entry_id for entry_id, count in counts.items() if count > 1]
    message = f"entry {repeated[0]} is in the queue twice"
    if len(repeated) > 1:
        message += f", and {len(repeated) - 1} more"
    times = [entry.since for entry in queue.items if entry.id == repeated[0]]
    repeated_at = max(filter(None, times)) if all(times) else queue.report.changed
    return Finding(
        kind=State.DUPLICATE,
        open=True,
        at=facts.earliest_sign(repeated_at),
        message=message,
        evidence=f"{queue.report.path} repeats {', '.join(repeated[:10])}.",
        count=len(repeated),
        subject=digest(*repeated),
    )
