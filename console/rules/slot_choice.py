"""Which slots to run and which to pass over: the one decision behind run, catchup and simulate."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from console.model.job import Job, OnMissed
from console.rules.history import RunHistory
from console.rules.liveness import SLACK
from console.rules.slots import INSTANT
from console.schedule.schedule import Schedule
from console.text.words import format_duration

Stretch = tuple[float, float]  # the slots after the first time, up to and including the second


class SkippedSlots(Struct, frozen=True):
    """Slots in a row that are passed over for one reason."""

    first: float
    last: float
    slots: int
    kind: str  # late, superseded or paused
    reason: str


class SlotChoice(Struct, frozen=True):
    """The slots to run now, and those to record as skipped."""

    run: list[float]  # oldest first
    skips: list[SkippedSlots]
    deferred: int = 0  # slots past `max_replay`, left for the next call


def max_lateness(job: Job) -> float | None:
    """Return how long after its slot a run may still be started, or None if there is no limit."""
    if job.max_lateness is None and job.on_missed is OnMissed.SKIP:
        return job.allowance
    return job.max_lateness


def why_too_late(job: Job, slot: float, now: float) -> str | None:
    """Return why it is too late to start a slot, or None if it is not."""
    limit = max_lateness(job)
    if limit is None or now - slot <= limit:
        return None
    setting = "grace" if job.max_lateness is None else "max_lateness"
    return f"{format_duration(now - slot)} late, past its {setting} of {format_duration(limit)}"


def trigger_for(job: Job, slot: float, now: float, latest: float) -> str:
    """Return the trigger to record for a slot that starts now. `latest` is the latest slot that has come."""
    if slot == latest and now - slot <= job.allowance:
        return "schedule"
    if job.on_missed is OnMissed.REPLAY:
        return "replay"
    return "catch_up"


def undecided_stretches(history: RunHistory, job: Job, schedule: Schedule, start: float, until: float) -> list[Stretch]:
    """Return the stretches, from `start` to `until`, that have slots which were not run, skipped or marked."""
    stretches = []
    after = start - INSTANT
    for first, last in [*_decided_ranges(history, job, start, until), (until + INSTANT, until)]:
        before = min(first - INSTANT, until + INSTANT / 2)
        if after < before:
            slot = schedule.next(after)
            if slot is not None and slot <= before:
                stretches.append((after, before))
        after = max(after, last)
    return stretches


def _decided_ranges(history: RunHistory, job: Job, start: float, until: float) -> list[tuple[float, float]]:
    """Return the first and last slot of each range that needs no further decision, in order."""
    runs = history.runs
    by_word = [(slot, slot) for slot in history.marks.by_slot]
    by_word += [(begin, min(end - INSTANT / 2, until)) for begin, end in history.excused if begin <= until]
    if job.on_missed is OnMissed.REPLAY:
        # A slot that was only held back, as when an earlier run was still going, is yet to be run.
        decided = (run for run in runs if run.skip not in ("overlap", "unsafe"))
        return sorted({(run.slot, run.last_slot or run.slot) for run in decided if run.slot} | {*by_word})
    latest = max((run.last_slot or run.slot for run in runs if run.slot), default=0)
    latest = max([latest, *(last for _, last in by_word)])
    return [(start - 1, latest)]  # older holes were passed over when a later slot ran


def choose_slots(job: Job, schedule: Schedule, stretches: Sequence[Stretch], now: float) -> SlotChoice:
    """Decide which of the slots in `stretches`, none of which has started, to run now and which to skip."""
    latest = schedule.latest(now + SLACK)
    if latest is None:
        return SlotChoice([], [])
    if job.on_missed is OnMissed.REPLAY:
        return _choose_all(job, schedule, stretches, now)

    earlier = [(after, min(until, latest - INSTANT)) for after, until in stretches]
    skips = _as_skips(schedule, earlier, "superseded", f'a later slot had come (on_missed = "{job.on_missed}")')
    if not any(after < latest <= until for after, until in stretches):
        return SlotChoice([], skips)
    reason = why_too_late(job, latest, now)
    if not reason:
        return SlotChoice([latest], skips)
    late = SkippedSlots(latest, latest, 1, "late", reason)
    if skips and schedule.next(skips[-1].last) == latest:  # one line for the whole outage
        before = skips.pop()
        late = replace(late, first=before.first, slots=before.slots + 1)
    return SlotChoice([], [*skips, late])


def _choose_all(job: Job, schedule: Schedule, stretches: Sequence[Stretch], now: float) -> SlotChoice:
    """Choose to run up to `max_replay` slots, oldest first, and to skip the slots that are too late to start."""
    limit = max_lateness(job)
    cutoff = 0 if limit is None else now - limit - INSTANT
    too_late = [(after, min(until, cutoff)) for after, until in stretches]
    in_time = [(max(after, cutoff), until) for after, until in stretches if until > cutoff]
    chosen: list[float] = list(islice(_slots_in(schedule, in_time), job.max_replay))
    skips = _as_skips(schedule, too_late, "late", f"past its max_lateness of {format_duration(limit or 0)}")
    deferred = sum(schedule.count(after, until) for after, until in in_time) - len(chosen)
    return SlotChoice(chosen, skips, deferred)


def _as_skips(schedule: Schedule, stretches: Sequence[Stretch], kind: str, reason: str) -> list[SkippedSlots]:
    """Return one skip for each stretch that has any slots."""
    skips = []
    for after, until in stretches:
        if after >= until:
            continue
        if count := schedule.count(after, until):
            skips.append(SkippedSlots(schedule.next(after) or 0, schedule.latest(until) or 0, count, kind, reason))
    return skips


def _slots_in(schedule: Schedule, stretches: Sequence[Stretch]) -> Iterator[int]:
    for after, until in stretches:
        for slot in schedule.forward(after):
            if slot > until:
                break
            yield slot
