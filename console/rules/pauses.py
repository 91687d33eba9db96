"""When a job was paused, and which of its slots that excuses."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import JobType
from console.model.notes import Note, Pause, Resume, notes_of
from console.model.records import Run
from console.rules.history import SKEW, RunHistory
from console.rules.slots import INSTANT, is_within
from console.schedule.schedule import Schedule
from console.text.words import short_time


class PausedTime(NamedTuple):
    """A time in which a job was paused: from `start`, up to but not including `end`."""

    start: float
    end: float  # infinite for a pause that has no end yet


def pause_in_force(notes: Sequence[Note], now: float, *, at_present: bool = True) -> Pause | None:
    """Return the pause that holds at `now`, or None.

    At present, the dates of a pause and of its resume are not looked at, so that no step of the clock undoes either.
    """
    pauses = [pause for pause in notes_of(Pause, notes) if at_present or pause.at <= now]
    if not pauses:
        return None
    ended = {resume.pause_began for resume in notes_of(Resume, notes) if at_present or resume.at <= now}
    return next((each for each in reversed(pauses) if each.at not in ended and now < (each.until or inf)), None)


def describe_pause(pause: Pause, zone: str, now: float) -> str:
    """Say who paused a job, until when and why: "paused by ana until 14:00: moving the database"."""
    until = short_time(pause.until, zone, now) if pause.until else "resumed"
    return f"paused by {pause.actor} until {until}: {pause.reason}"


def _paused_times(evidence: Evidence, now: float) -> list[PausedTime]:
    """Return the times in which the job has been paused, oldest first. Pauses that touch are joined."""
    resumed = {resume.pause_began: resume.at for resume in evidence.stored.notes_of(Resume)}
    times: list[PausedTime] = []
    for pause in evidence.stored.notes_of(Pause):
        end = min(pause.until or inf, resumed.get(pause.at, inf))
        if evidence.at_present and resumed.get(pause.at, now) > now + SKEW and end > now:
            continue  # a wrong clock dated its end, so only the skips that were recorded say what it covered
        if pause.at > now or end <= pause.at:
            continue
        if times and pause.at <= times[-1].end:
            times[-1] = PausedTime(times[-1].start, max(end, times[-1].end))
        else:
            times.append(PausedTime(pause.at, end))
    return times


def with_pauses(history: RunHistory, evidence: Evidence, schedule: Schedule, now: float) -> RunHistory:
    """Return the history with the job's pauses, and with the starts that they turned away moved out of its runs."""
    history = replace(
        history,
        runs=[run for run in history.runs if run.skip != "paused"],
        paused_skips=[run for run in history.runs if run.skip == "paused"],
        pause=pause_in_force(evidence.stored.notes, now, at_present=evidence.at_present),
        paused=_paused_times(evidence, now),
    )
    return replace(history, excused=_excused_times(evidence, history, schedule, now))


def _excused_times(
    evidence: Evidence, history: RunHistory, schedule: Schedule, now: float
) -> list[tuple[float, float]]:
    """Return the times whose slots are not owed because of a pause, oldest first.

    A sequence owes every slot, so it is excused only from those of a pause that still holds, and only until that ends.
    """
    times, skips, pause = history.paused, history.paused_skips, history.pause
    if evidence.job.type is JobType.SEQUENCE and schedule.calendars:
        if pause is None:
            return []
        times = [(start, end) for start, end in times if end > now]
        skips = [skip for skip in skips if skip.time >= (times[0][0] if times else pause.at)]
    slots = {skip.slot for skip in skips if skip.slot and not is_within(times, skip.slot)}
    slots &= {skip.slot for skip in skips if not _was_missed_already(skip, evidence, history)}
    return sorted([*times, *((slot, slot + INSTANT) for slot in slots)])


def _was_missed_already(skip: Run, evidence: Evidence, history: RunHistory) -> bool:
    """Return whether the slot that a start skipped was overdue by then, and was one that the job had to keep."""
    slot = skip.slot or skip.time
    if skip.time - slot <= evidence.job.allowance:
        return False
    first_seen = evidence.schedules_seen[0].at if evidence.schedules_seen else skip.time
    has_run_before = bool(history.runs) and history.runs[0].time < slot
    return has_run_before or slot >= (evidence.job.since or first_seen)
