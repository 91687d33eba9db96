"""After an outage: which wrapped jobs are overdue, in what order, and what an outage would do before it happens."""

import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from console.host.users import why_not_allowed
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.job import Job
from console.model.notes import Wrapped
from console.model.states import State
from console.rules.history import SKEW
from console.rules.liveness import SLACK
from console.rules.slot_choice import SlotChoice, choose_slots
from console.runner.due_slots import assess_for_run, slots_for_catchup
from console.schedule.schedule import parse_schedule
from console.state.reader import StateReader
from console.status.assessment import Assessment


class OverdueJob(NamedTuple):
    job: Job
    choice: SlotChoice
    wrapped: bool = True


def in_order(owed: Sequence[OverdueJob]) -> list[OverdueJob]:
    """Highest priority first; then whatever has waited longest."""
    return sorted(owed, key=lambda each: (-each.job.priority, each.choice.run[:1] or [0], each.job.name))


def assess_wrapped_jobs(config: Config) -> tuple[list[Assessment], list[str]]:
    """Return the jobs that the wrapper has run before, and why any job could not be looked at.

    Any other job might be started by its scheduler too, with no lock.
    """
    wrapped, troubles = [], []
    for job in config.jobs:
        if job.problem and not job.has_mistake:
            troubles.append(f"{job.name} can't be caught up: {job.problem}")
        if not (job.runnable and job.schedule) or why_not_allowed(job) or (job.scheduler and not job.scheduler.enabled):
            continue
        try:
            examined = assess_for_run(config, job)
        except RunrollError as error:
            troubles.append(f"{job.name} can't be caught up: {error}")
            continue
        own = examined.evidence.own
        troubles += [f"no job that is recorded there can be caught up: {each}" for each in own.reading.report.problems]
        if own.notes_of(Wrapped):
            wrapped.append(examined)
    return wrapped, list(dict.fromkeys(troubles))


def _lag(examined: Assessment) -> float:
    return max((run.time - time.time() for run in examined.evidence.own.reading.items[-1:]), default=0)


def clock_lag(examined: Sequence[Assessment]) -> float:
    """How far the clock is behind our own latest record, as it is at boot on a host with no clock battery."""
    lag = max(map(_lag, examined), default=0)
    return lag if lag > SKEW else 0


def has_run_since_clock_leap(examined: Sequence[Assessment]) -> bool:
    """Whether each job with a record ahead of the clock has been run since, as after a leap that was put right."""
    jobs = [each.evidence.job for each in examined if _lag(each) > SKEW]
    return all(StateReader(job.state_dir).last_recorded_start(job.name) < time.time() + SKEW for job in jobs)


def wait_for_clock(lag: float, patience: float) -> bool:
    """Whether the clock reached the ledger in time."""
    target, deadline = time.time() + lag - SKEW, time.monotonic() + patience
    while time.time() < target and time.monotonic() < deadline:
        time.sleep(min(1.0, patience))
    return time.time() >= target


def overdue_jobs(examined: Sequence[Assessment]) -> list[OverdueJob]:
    idle = (each for each in examined if each.judged.report.state not in (State.RUNNING, State.HUNG))
    owed = (OverdueJob(each.evidence.job, slots_for_catchup(each, each.at)) for each in idle)
    return in_order([each for each in owed if each.choice.run or each.choice.skips])


def catch_up(config: Config, owed: Sequence[OverdueJob], stagger: float, done: Callable[[Job, int], None]) -> None:
    """Each is a `run` of its own, which decides again under the job's lock, so two catch-ups make one run."""

    def start(job: Job) -> None:
        command = [sys.executable, "-P", "-m", "console", "--config", config.path or ""]
        command += ["run", "--as-scheduled", "--if-overdue", job.name]
        done(job, subprocess.run(command, stdin=subprocess.DEVNULL).returncode)

    def delayed() -> Iterator[Job]:
        for each in owed:
            time.sleep(random.uniform(0, stagger) if each.choice.run else 0)
            yield each.job

    with ThreadPoolExecutor(config.max_parallel) as pool:
        list(pool.map(start, delayed()))


def simulate_outage(config: Config, wrapped: set[str], start: float, end: float) -> list[OverdueJob]:
    """What `catchup` would decide at `end`, had every slot until `start` run and none since."""
    owed = []
    for job in config.jobs:
        schedule = parse_schedule(job.schedule, job.timezone)
        after = max(start, (job.since or 0) - 1)
        choice = choose_slots(job, schedule, [(after, end + SLACK)], end)
        if not schedule.calendars and schedule.interval and start + schedule.interval + job.allowance < end:
            choice = SlotChoice([start + schedule.interval], [])
        if choice.run or choice.skips:
            owed.append(OverdueJob(job, choice, job.name in wrapped))
    return in_order(owed)
