"""Finding the successes and queues that are outside what the job's `expect` allows, or are merely unusual."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby, islice
from math import inf
from operator import itemgetter

from console.model.job import JobType
from console.model.records import Outcome, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.findings import digest, unknown_finding
from console.rules.history import by_time, run_stamp, skipped_its_first_step
from console.rules.liveness import SLACK
from console.schedule.calendar import DAY
from console.text.words import dated_time, format_duration, ordinal, pluralize, short_duration

USUAL_RUNS = 20  # the successes before the latest that show what is usual
FEWEST_USUAL_RUNS = 3
TIMES_SHORTER = 10
SHORTEST_USUAL = 1.0  # seconds; below this, a run's length is mostly the host's load


class SuspectRunsRule:
    """Finds the successes that did too little, or took too short or too long a time. Those in a row fold into one."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a suspect finding for each streak that is not made good, or that ended within the window."""
        expect = facts.job.expect
        if not expect.limits_runs:
            return
        # A start that found its work done has nothing to measure, and so clears nothing.
        successes = [run for run in facts.history.runs if run.outcome is Outcome.OK]
        judged = zip(successes, _still_suspect(successes, facts), strict=True)
        for is_open, group in groupby(judged, itemgetter(1)):
            if is_open is None:
                continue
            streak = [run for run, _ in group]
            if is_open or streak[-1].time >= facts.since:
                yield _streak_finding(streak, facts, is_open=is_open)


def _still_suspect(successes: list[Run], facts: JobFacts) -> list[bool | None]:
    """Return, for each success, None if it is within the limits, and otherwise whether it is yet to be made good.

    A mark makes it good. So does a later run within the limits, of its own slot or, outside a sequence, a later one.
    """
    is_sequence = facts.job.type is JobType.SEQUENCE
    good_slots: set[float | None] = set()
    newest_good_slot = -inf
    answers: list[bool | None] = []
    for run in reversed(successes):
        if not _breaches(run, facts):
            good_slots.add(run.slot)
            newest_good_slot = max(newest_good_slot, run.slot or inf)
            answers.append(None)
        elif facts.history.marks.settling(run):
            answers.append(False)
        elif is_sequence and run.slot:
            answers.append(run.slot not in good_slots)
        else:
            answers.append(newest_good_slot < (run.slot or 0))
    return answers[::-1]


def _breaches(run: Run, facts: JobFacts) -> list[str]:
    """Say how a success is outside each limit. One that its record can't show it to be within counts as outside."""
    expect = facts.job.expect
    breaches = []
    if expect.min_items and run.items is None:
        breaches.append(f"no count of items, expected at least {expect.min_items:,}")
    elif expect.min_items and (run.items or 0) < expect.min_items:
        breaches.append(f"{pluralize(run.items or 0, 'item')}, expected at least {expect.min_items:,}")
    if breach := _duration_breach(run, facts):
        breaches.append(breach)
    return breaches


def _duration_breach(run: Run, facts: JobFacts) -> str | None:
    """Say how a run's length is outside the limits, or return None if it is within them."""
    expect, duration = facts.job.expect, run.duration
    if duration is None:
        return "no duration on record, so it can't be checked" if expect.min_duration or expect.max_duration else None
    if expect.min_duration and duration + _time_in_earlier_attempts(run, facts) < expect.min_duration:
        return f"took {format_duration(duration)}, expected at least {format_duration(expect.min_duration)}"
    if expect.max_duration and duration > expect.max_duration:
        return f"took {format_duration(duration)}, expected at most {format_duration(expect.max_duration)}"
    return None


def _time_in_earlier_attempts(run: Run, facts: JobFacts) -> float:
    """Return how long the steps that a resumed run skipped took in the attempts before it, or 0 for any other run."""
    if not (run.wrapper and skipped_its_first_step(run)):
        return 0
    runs = facts.history.runs
    earliest = (run.slot or run.time - DAY) - SLACK
    nearby = runs[bisect_left(runs, earliest, key=by_time) : bisect_left(runs, run.time, key=by_time)]
    finished = (step for each in nearby if each.key == run.key for step in each.steps if step.outcome is Outcome.OK)
    took = {step.name: step.ended - step.started for step in finished if step.started and step.ended}
    return sum(took.get(step.name, 0) for step in run.steps if step.outcome is Outcome.ALREADY_DONE)


def _streak_finding(streak: list[Run], facts: JobFacts, *, is_open: bool) -> Finding:
    job, expect = facts.job, facts.job.expect
    first, last = streak[0], streak[-1]
    message = "; ".join(_breaches(last, facts))
    if len(streak) > 1:
        message += f", {ordinal(len(streak))} in a row"
    evidence = "It succeeded, but is outside its `expect`."
    if expect.min_items and last.items is None:
        evidence = "Have it write items=N to $RUNROLL_RESULT, or name its ledger's count in fields = { items = ... }."
    if is_open and job.type is JobType.SEQUENCE and first.slot:
        slot = dated_time(first.slot, job.timezone)
        evidence += f" No other slot's run makes up for that of {slot}: rerun it, or acknowledge this."
    return Finding(
        kind=State.SUSPECT,
        open=is_open,
        at=first.time,
        message=message,
        evidence=evidence,
        count=len(streak),
        until=last.time,
        subject=run_stamp(last),
        run=last,
    )


class SuspectQueueRule:
    """Finds a queue with too many entries that wait or have failed, or with one that has waited too long."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a suspect finding for each limit that is passed, and an unknown one if a wait can't be measured."""
        expect, queues = facts.job.expect, facts.evidence.queues
        if not (expect.limits_queue and queues):
            return
        from console.model.queue import queue_figures

        figures = queue_figures([entry for queue in queues for entry in queue.items], facts.sources)
        changed = facts.earliest_sign(*(queue.report.changed for queue in queues))
        counts = {"waiting": (figures.waiting, expect.max_waiting), "failed": (figures.failed, expect.max_failed)}
        for word, (count, limit) in counts.items():
            if limit is not None and count > limit:
                message = f"{pluralize(count, 'entry', 'entries')} {word}, expected at most {limit:,}"
                # Entries stay failed until a person deals with them, so that ack holds until their number changes.
                subject = digest(word, count if word == "failed" else facts.ack_period)
                yield Finding(State.SUSPECT, True, changed, message, count=count, subject=subject)
        if expect.max_wait is None:
            return
        wait = figures.oldest_wait(facts.now) or 0
        if figures.waiting_since is not None and wait > expect.max_wait:
            message = f"an entry has waited {short_duration(wait)}, expected at most {format_duration(expect.max_wait)}"
            began = figures.waiting_since + expect.max_wait
            yield Finding(State.SUSPECT, True, began, message, subject=digest("wait", facts.ack_period))
        elif figures.undated:
            problem = "max_wait can't be checked, as a waiting entry has no time; name it in fields = { queued = ... }"
            yield unknown_finding(problem, where=queues[0].report.path, at=changed, ack_period=facts.ack_period)


class UnusualRunRule:
    """Points out a latest success that was far shorter than usual, or had no items. It raises no alarm."""

    needed_to_start = False

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a remark on the latest success, about whichever of its length and its items has no lower limit."""
        successes = (run for run in reversed(facts.history.runs) if run.outcome is Outcome.OK)
        latest, *earlier = list(islice(successes, USUAL_RUNS + 1)) or [Run(Outcome.OK)]
        if len(earlier) < FEWEST_USUAL_RUNS:
            return
        remarks = []
        if facts.job.expect.min_items is None:
            remarks.append(_lack_of_items(latest, earlier))
        if facts.job.expect.min_duration is None:
            remarks.append(_shortness(latest, earlier))
        if message := "; ".join(filter(None, remarks)):
            yield Finding(
                kind=State.SUSPECT,
                open=False,
                at=latest.time,
                message=message,
                evidence="This raises no alarm unless `expect` sets a limit.",
                subject=run_stamp(latest),
                run=latest,
                is_remark=True,
            )


def _lack_of_items(latest: Run, earlier: list[Run]) -> str | None:
    """Say that a run had no items, if each earlier run that counted its items had some. Otherwise return None."""
    if latest.items != 0:
        return None
    counts = sorted(run.items for run in earlier if run.items is not None)
    if len(counts) < FEWEST_USUAL_RUNS or counts[0] == 0:
        return None
    return f"0 items, usually {counts[len(counts) // 2]:,}"


def _shortness(latest: Run, earlier: list[Run]) -> str | None:
    """Say that a run was ten times shorter than usual, or return None. One that resumed earlier work may well be."""
    durations = sorted(run.duration for run in earlier if run.duration is not None)
    if latest.duration is None or len(durations) < FEWEST_USUAL_RUNS:
        return None
    usual = durations[len(durations) // 2]
    if usual < SHORTEST_USUAL or latest.duration * TIMES_SHORTER > usual:
        return None
    if any(step.outcome is Outcome.ALREADY_DONE for step in latest.steps):
        return None
    return f"took {format_duration(latest.duration)}, usually {short_duration(usual)}"
