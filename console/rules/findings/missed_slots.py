"""Finding the slots that did not run on time: missed, late and skipped, and a schedule that has no slots at all."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby

from console.model.records import Outcome, Run
from console.model.states import State
from console.model.verdict import Finding, Slot
from console.rules.facts import JobFacts
from console.rules.history import by_time, run_stamp
from console.rules.slots import Gap
from console.text.words import as_sentence, format_duration, pluralize, short_duration, short_time

SKIPS_TO_OPEN = 3
SHORTLY_BEFORE = 3 * 3600  # seconds, and at most a quarter of the time between two slots
NO_REASON = "no reason was recorded"
LATE_VERBS = {"catch_up": "caught up", "replay": "replayed", "rerun": "rerun", "repair": "rerun"}  # by trigger


class MissedSlotsRule:
    """Finds the slots that passed with no run. Slots in a row fold into one finding."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a missed finding for each gap."""
        for gap in facts.matched.gaps:
            yield Finding(
                kind=State.MISSED,
                open=gap.is_open,
                at=gap.first,
                message=_describe_gap(gap, facts) + _mention_early_run(gap, facts),
                evidence=as_sentence(_proof_of_gap(gap, facts)),
                count=gap.slot_count,
                until=gap.last,
                subject=f"{gap.last:.0f}",
                scheduled=gap.first,
            )


def _describe_gap(gap: Gap, facts: JobFacts) -> str:
    first = short_time(gap.first, facts.job.timezone, facts.now)
    if gap.slot_count == 1:
        return f"due {first}, never started"
    last = short_time(gap.last, facts.job.timezone, facts.now)
    return f"{gap.slot_count:,} runs missed, {first} to {last}"


def _mention_early_run(gap: Gap, facts: JobFacts) -> str:
    """Name a run that began shortly before a gap, as one does whose schedule, clock or zone is off. Else return ""."""
    runs = facts.history.runs
    count_before = bisect_left(runs, gap.first, key=by_time)
    run = runs[count_before - 1] if count_before else None
    if run is None or run.slot is None or run.trigger or run.origin in facts.history.dates_only:
        return ""
    early = gap.first - run.time
    if early > min(SHORTLY_BEFORE, (gap.first - run.slot) / 4):
        return ""
    return f"; it ran {short_time(run.time, facts.job.timezone, facts.now)}, {short_duration(early)} early"


def _proof_of_gap(gap: Gap, facts: JobFacts) -> str:
    """Say where a run was looked for, and whether an earlier run was in the way."""
    places = [reading.report.path for reading in facts.evidence.readings[1:]]  # the first is our own store
    if facts.evidence.wrapped or not places:
        places.append("runroll's own ledger")
    proof = f"no run is recorded in {' or '.join(places)}"
    if any(run.time < gap.first and (run.ended or 0) > gap.last for run in facts.history.runs[-100:]):
        proof += "; the run before was still going"
    return proof


class LateOrSkippedSlotsRule:
    """Finds the slots that ran late or were skipped. Slots in a row with the same cause fold into one finding."""

    needed_to_start = False  # its findings are never open

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a closed finding for each stretch of slots that were late, or skipped, for the same cause."""
        for cause, group in groupby(facts.matched.slots, _kind_and_cause):
            if cause is not None:
                kind, _ = cause
                yield _stretch_finding(kind, list(group), facts)


def _kind_and_cause(slot: Slot) -> tuple[State, str] | None:
    """Return LATE with the run's trigger, SKIPPED with the reason for the skip, or None if the slot was neither."""
    if slot.run is None or slot.run.is_blocked:  # which has a finding of its own
        return None
    if slot.outcome is Outcome.SKIPPED:
        return State.SKIPPED, slot.run.skip or slot.reason
    if slot.late:
        return State.LATE, slot.run.trigger or ""
    return None


def _stretch_finding(kind: State, slots: list[Slot], facts: JobFacts) -> Finding:
    """Make the finding about slots in a row that were all late, or all skipped."""
    first, last = slots[0], slots[-1]
    assert first.run is not None and last.run is not None
    run, zone = last.run, facts.job.timezone
    if kind is State.SKIPPED:
        decision, why = "skipped", run.reason or NO_REASON
        which = pluralize(len(slots), "slot") if len(slots) > 1 else short_time(last.scheduled, zone, facts.now)
        message = f"{which} skipped: {why}"
    else:
        delay = run.time - last.scheduled
        verb = LATE_VERBS.get(run.trigger or "")
        decision, why = verb or "ran late", f"started {format_duration(delay)} after its slot"
        message = f"{verb or 'ran'} {short_time(run.time, zone, facts.now)}, {short_duration(delay)} late"
        if len(slots) > 1:
            message += f" ({len(slots):,} slots)"
    began = min(first.scheduled, first.run.slot or first.scheduled)  # one skip may reach back beyond the window
    return Finding(
        kind=kind,
        open=False,
        at=began,
        message=message,
        evidence=as_sentence(why),
        count=len(slots),
        until=last.scheduled,
        subject=f"{last.scheduled:.0f}",
        scheduled=began,
        actual=run.started,
        decision=decision,
        run=run,
    )


class SkipStreakRule:
    """Finds a job that is started and skips every time. It is doing no work, however good each reason."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield an open skipped finding if the latest few starts were all skips, and nothing is running."""
        if facts.activity.busy_since:
            return
        skips = _latest_skips(facts.history.runs)
        if len(skips) < SKIPS_TO_OPEN:
            return
        last, first = skips[0], skips[-1]
        why = last.reason or NO_REASON
        yield Finding(
            kind=State.SKIPPED,
            open=True,
            at=first.time,
            message=f"skipped {len(skips)} times in a row: {why}",
            evidence=as_sentence(why),
            count=len(skips),
            until=last.time,
            subject=f"streak {run_stamp(last)}",
            scheduled=first.slot,
            actual=last.started,
            decision="skipped",
            run=last,
        )


def _latest_skips(runs: list[Run]) -> list[Run]:
    """Return the skips since the job last did any work, newest first. Overlaps of one slot count once."""
    if not runs or runs[-1].outcome is not Outcome.SKIPPED:
        return []
    last_work = max((run.ended or run.time for run in runs[-200:] if run.outcome is not Outcome.SKIPPED), default=0)
    skips: list[Run] = []
    for run in reversed(runs):
        if run.outcome is not Outcome.SKIPPED or run.time < last_work:
            break
        if not (run.skip in ("superseded", "marked") or run.is_blocked or _repeats_overlap(run, skips)):
            skips.append(run)
    return skips


def _repeats_overlap(run: Run, later_skips: list[Run]) -> bool:
    """Return whether a skip is an overlap of the same slot as the skip that followed it."""
    return bool(later_skips and run.slot) and run.skip == "overlap" and run.slot == later_skips[-1].slot


class ImpossibleScheduleRule:
    """Finds a schedule that no date matches, such as the 30th of February."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield an unknown finding if the schedule has never fired, and never will."""
        schedule = facts.schedule
        if schedule.calendars and facts.next_slot is None and schedule.latest(facts.now) is None:
            proof = f"No date matches {'; '.join(facts.job.schedule)}."
            yield Finding(State.UNKNOWN, True, min(facts.counts_from, facts.now), "its schedule never fires", proof)
