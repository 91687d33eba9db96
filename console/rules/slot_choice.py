"""Which slots to run and which to pass over: the one decision behind run, catchup and simulate."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from console.model.job import Job, OnMissed
from console.model.records import Run
from console.rules.liveness import SLACK
from console.schedule.schedule import Schedule
from console.text.words import format_duration

Stretch = tuple[float, float]  # the slots after the first time, up to and including the second
INSTANT = 1e-3


class SkippedSlots(NamedTuple):
    first: float
    last: float
    slots: int
    kind: str  # late or superseded
    reason: str


class SlotChoice(NamedTuple):
    run: list[float]  # oldest first
    skips: list[SkippedSlots]
    deferred: int = 0  # slots past `max_replay`, left for the next call


def max_lateness(job: Job) -> float | None:
    return job.allowance if job.max_lateness is None and job.on_missed is OnMissed.SKIP else job.max_lateness


def why_too_late(job: Job, slot: float, now: float) -> str | None:
    limit = max_lateness(job)
    if limit is None or now - slot <= limit:
        return None
    setting = "grace" if job.max_lateness is None else "max_lateness"
    setting = "grace" if job.max_lateness is None else "max_lateness"
    return f"{format_duration(now - slot)} late, past its {setting} of {format_duration(limit)}"


def trigger_for(job: Job, slot: float, now: float, latest: float) -> str:
    if slot == latest and now - slot <= job.allowance:
        return "schedule"
    return "replay" if job.on_missed is OnMissed.REPLAY else "catch_up"


def undecided_stretches(runs: Iterable[Run], job: Job, schedule: Schedule, start: float, until: float) -> list[Stretch]:
    """Where, from `start` on, there are slots that nothing has been decided about.

    A slot that was skipped only because an earlier run was still going is, for `replay`, yet to be run.
    """
    replays = job.on_missed is OnMissed.REPLAY
    undecided = ("overlap", "unsafe") if replays else ()
    taken = sorted({(run.slot, run.last_slot or run.slot) for run in runs if run.slot and run.skip not in undecided})
    if not replays:  # older holes were passed over when a later slot ran
        taken = [(start - 1, max((last for _, last in taken), default=0))]
    stretches, after = [], start - INSTANT
    for first, last in [*taken, (until + INSTANT, until)]:
        before = min(first - INSTANT, until + INSTANT / 2)
        if after < before and (slot := schedule.next(after)) is not None and slot <= before:
            stretches.append((after, before))
        after = max(after, last)
    return stretches


def _fold(schedule: Schedule, stretches: Sequence[Stretch], kind: str, reason: str) -> list[SkippedSlots]:
    return [
        SkippedSlots(schedule.next(after) or 0, schedule.latest(until) or 0, count, kind, reason)
        for after, until in stretches
        if after < until and (count := schedule.count(after, until))
    ]


def _slots_in(schedule: Schedule, stretches: Sequence[Stretch]) -> Iterator[int]:
    for after, until in stretches:
        for slot in schedule.forward(after):
            if slot > until:
                break
            yield slot


def choose_slots(job: Job, schedule: Schedule, stretches: Sequence[Stretch], now: float) -> SlotChoice:
    """What to do now about the slots in `stretches`, which have never started."""
    latest = schedule.latest(now + SLACK)
    if latest is None:
        return SlotChoice([], [])
    limit = max_lateness(job)
    if job.on_missed is OnMissed.REPLAY:
        cutoff = 0 if limit is None else now - limit - INSTANT
        late = [(after, min(until, cutoff)) for after, until in stretches]
        live = [(max(after, cutoff), until) for after, until in stretches if until > cutoff]
        chosen: list[float] = list(islice(_slots_in(schedule, live), job.max_replay))
        skips = _fold(schedule, late, "late", f"past its max_lateness of {format_duration(limit or 0)}")
        return SlotChoice(chosen, skips, sum(schedule.count(*stretch) for stretch in live) - len(chosen))
    earlier = [(after, min(until, latest - INSTANT)) for after, until in stretches]
    skips = _fold(schedule, earlier, "superseded", f'a later slot had come (on_missed = "{job.on_missed}")')
    if not any(after < latest <= until for after, until in stretches):
        return SlotChoice([], skips)
    if why := why_too_late(job, latest, now):
        skip = SkippedSlots(latest, latest, 1, "late", why)
        if skips and schedule.next(skips[-1].last) == latest:  # one line for the whole outage
            before = skips.pop()
            skip = skip._replace(first=before.first, slots=before.slots + 1)
        return SlotChoice([], [*skips, skip])
    return SlotChoice([latest], skips)
