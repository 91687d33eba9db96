"""Finding work that was done twice, or is queued twice."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise

from console.model.records import EXTRA_TRIGGER, RETRY_TRIGGER, Entry, Liveness, Outcome, Reading, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.findings import digest
from console.rules.history import NO_WORK, by_time, run_stamp
from console.text.words import exact_time, short_time

TOGETHER = 2  # seconds between starts that count as one moment
APART = 45  # seconds between rows with one time each, for them to be surely of different runs
MANY = 4  # runs of one slot that did not fail; fewer may be a person's
_DID_THE_WORK = (Outcome.OK, Outcome.RAN)
_BEGAN_THE_WORK = (*_DID_THE_WORK, Outcome.RUNNING)


class DuplicateRunsRule:
    """Finds the work that was done more than once, unless the job says that this is harmless."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a duplicate finding for each key or slot that succeeded twice, or ran twice at once or many times."""
        if facts.job.is_idempotent:
            return
        by_work: dict[object, list[Run]] = defaultdict(list)
        for run in facts.history.named_successes:
            if run.trigger not in ("rerun", "repair", EXTRA_TRIGGER, RETRY_TRIGGER):  # those were asked for
                by_work[run.key or run.slot].append(run)
        repeated = [runs for runs in by_work.values() if len(runs) > 1 and runs[-1].time >= facts.since]
        for runs in repeated:
            yield _repeated_work_finding(runs, facts.job.timezone, facts.now)
        yield from _crowded_slots(facts, reported={run_stamp(run) for runs in repeated for run in runs})


def _crowded_slots(facts: JobFacts, reported: set[str]) -> Iterator[Finding]:
    """Yield one finding for the slots whose runs overlap, and one for those that have many runs."""
    overlapping: list[list[Run]] = []
    many: list[list[Run]] = []
    for runs in _runs_of_one_slot(facts):
        if reported and not reported.isdisjoint(map(run_stamp, runs)):
            continue
        if _are_many(runs) and not facts.schedule.interval:
            many.append(runs)
        elif pair := _first_overlap(runs):
            overlapping.append(pair)
    if overlapping:
        first, second = overlapping[-1]
        how = "started together" if second.time - first.time <= TOGETHER else "overlapped"
        yield _crowded_finding(overlapping, f"two runs {how}", facts)
    if many:
        yield _crowded_finding(many, f"ran {len(many[-1]):,} times", facts)


def _runs_of_one_slot(facts: JobFacts) -> Iterator[list[Run]]:
    """Yield the runs in the window that one of the job's own files has for the same slot and the same work.

    The wrapper starts no slot twice, and a date alone does not say when a run began.
    """
    since = max([facts.since, *(past.until for past in facts.job.past_schedules)])
    runs = facts.history.runs
    recent = runs[bisect_left(runs, since, key=by_time) :]
    if len({run.slot for run in recent}) == len(recent):
        return
    origins = {"ledger", "manifests"} - facts.history.dates_only
    own_records = (run for run in recent if run.slot and run.origin in origins and run.outcome not in NO_WORK)
    for _, of_slot in groupby(own_records, key=lambda run: run.slot):
        by_work: dict[object, list[Run]] = defaultdict(list)
        for run in of_slot:
            by_work[run.origin, _file_among_several(run, facts), run.key, run.entry].append(run)
        yield from (same for same in by_work.values() if len(same) > 1)


def _file_among_several(run: Run, facts: JobFacts) -> str | None:
    """Return the file of a run whose job has several ledgers, each of which may record it."""
    return run.location.path if run.location and run.origin == "ledger" and len(facts.job.ledger) > 1 else None


def _are_many(runs: list[Run]) -> bool:
    """Return whether a slot's work was done many times. Rows that come in a burst may all be of one run."""
    done = [run for run in runs if run.outcome in _DID_THE_WORK]
    further = sum(run.time - before.time >= APART or not run.has_one_time for before, run in pairwise(done))
    is_regular = len(done) <= 2 * (further + 1)  # unlike the lines of a log, a few of which follow a pause
    return further + 1 >= MANY and is_regular


def _first_overlap(runs: list[Run]) -> list[Run] | None:
    """Return the first two of a slot's runs that were going at once, or None if there are none."""
    for before, run in pairwise(runs):
        if before.has_one_time or run.has_one_time:
            is_overlap = (
                len(runs) < MANY and before.outcome is run.outcome is Outcome.OK and _start_together(before, run)
            )
        else:
            is_overlap = _is_going_at(before, run.time) or (_start_together(before, run) and _both_worked(before, run))
        if is_overlap:
            return [before, run]
    return None


def _start_together(before: Run, run: Run) -> bool:
    return run.time - before.time <= TOGETHER


def _both_worked(before: Run, run: Run) -> bool:
    return before.outcome in _BEGAN_THE_WORK and run.outcome in _BEGAN_THE_WORK


def _is_going_at(run: Run, time: float) -> bool:
    """Return whether a run is known to have gone on past a time. Records may round to whole seconds."""
    if run.outcome is Outcome.RUNNING:
        return run.liveness is Liveness.ALIVE and run.pid is not None
    return run.outcome is not Outcome.CRASHED and (run.ended or 0) > time + 1


def _crowded_finding(slots: list[list[Run]], what: str, facts: JobFacts) -> Finding:
    """Make the finding about slots that each have the same trouble, given the runs of each, oldest first."""
    runs, zone = slots[-1], facts.job.timezone
    last = runs[-1]
    message = f"{what} in slot {short_time(last.slot or 0, zone, facts.now)}"
    if len(slots) > 1:
        message += f" ({len(slots):,} slots)"
    times = " and ".join(exact_time(run.time, zone) for run in runs[-2:])
    return Finding(
        kind=State.DUPLICATE,
        open=True,
        at=slots[0][-1].time,
        message=message,
        evidence=f"At {times}. Check that only one entry starts the job, and that `schedule` is that entry's.",
        count=len(slots),
        until=last.time,
        subject=run_stamp(last),
        run=last,
    )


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
