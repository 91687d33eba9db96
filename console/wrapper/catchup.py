"""After an outage: which wrapped jobs are overdue, in what order, and what an outage would do before it happens."""

import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from console.actions.rerun.waiting import exit_code_of
from console.host.users import why_not_allowed
from console.logs.run_logs import print_notice
from console.model.chains import jobs_before
from console.model.config import Config
from console.model.errors import Refused, RunrollError
from console.model.job import Job, OnMissed
from console.model.notes import Wrapped
from console.model.states import State
from console.rules.history import SKEW
from console.rules.liveness import SLACK
from console.rules.slot_choice import SlotChoice, choose_slots
from console.runner.due_slots import slots_for_catchup
from console.schedule.schedule import parse_schedule
from console.schedulers.manager import wrapper_service
from console.schedulers.protocol import WrapperService
from console.state.reader import StateReader
from console.status.assessment import Assessment, assess_afresh
from console.status.deadline import ReadDeadline

SERVICE_POLL = 0.5  # seconds


class OverdueJob(NamedTuple):
    """A job with slots to run or to pass over."""

    job: Job
    choice: SlotChoice
    wrapped: bool = True


def assess_wrapped_jobs(config: Config) -> tuple[list[Assessment], list[str]]:
    """Assess the jobs that the wrapper has run before. Return the assessments, and messages on what went wrong.

    Other jobs are left out, since their scheduler might start them too, with no lock.
    """
    assessments, problems = [], []
    deadline = ReadDeadline()
    for job in config.jobs:
        if job.problem and not job.has_mistake:
            problems.append(f"{job.name} can't be caught up: {job.problem}")
        if not _may_be_caught_up(job):
            continue
        try:
            assessment = _assess(config, job, deadline)
        except RunrollError as error:
            problems.append(f"{job.name} can't be caught up: {error}")
            continue
        stored = assessment.evidence.stored
        for problem in stored.reading.report.problems:
            problems.append(f"no job that is recorded there can be caught up: {problem}")
        if stored.notes_of(Wrapped):
            assessments.append(assessment)
    return assessments, list(dict.fromkeys(problems))


def _may_be_caught_up(job: Job) -> bool:
    """Return whether a job has a command and a schedule, is not disabled, and is the caller's to start."""
    is_disabled = job.scheduler is not None and not job.scheduler.enabled
    return bool(job.runnable and job.schedule) and not is_disabled and not why_not_allowed(job)


def _assess(config: Config, job: Job, deadline: ReadDeadline) -> Assessment:
    """Assess a job over the same history as `run` does, so that the two choose the same slots."""
    replays = job.on_missed is OnMissed.REPLAY
    return assess_afresh(replace(config, window=0), job, whole_history=replays, ask_schedulers=False, deadline=deadline)


def clock_lag(assessments: Sequence[Assessment]) -> float:
    """Return how many seconds the clock is behind our latest record of any job, or 0 if that is within SKEW.

    A clock is behind like this at boot, on a host with no clock battery.
    """
    lag = max(map(_seconds_ahead, assessments), default=0)
    return lag if lag > SKEW else 0


def _seconds_ahead(assessment: Assessment) -> float:
    """Return how many seconds ahead of now our latest record of a job is: negative if past, 0 with no records."""
    runs = assessment.evidence.stored.reading.items
    return runs[-1].time - time.time() if runs else 0


def has_run_since_clock_leap(assessments: Sequence[Assessment]) -> bool:
    """Return whether every job with a record dated in the future has since been started at a date that is not.

    That is what happens when a clock leaps ahead and is then put right.
    """
    jobs = [assessment.evidence.job for assessment in assessments if _seconds_ahead(assessment) > SKEW]
    return all(StateReader(job.state_dir).last_recorded_start(job.name) < time.time() + SKEW for job in jobs)


def wait_for_clock(lag: float, timeout: float) -> bool:
    """Wait up to `timeout` seconds for the clock to make up its lag, and return whether it did."""
    target = time.time() + lag - SKEW
    deadline = time.monotonic() + timeout
    while time.time() < target and time.monotonic() < deadline:
        time.sleep(min(1.0, timeout))
    return time.time() >= target


def overdue_jobs(assessments: Sequence[Assessment]) -> list[OverdueJob]:
    """Return the jobs that are idle and have overdue slots, in the order in which to start them."""
    idle = [each for each in assessments if each.judgement.report.state not in (State.RUNNING, State.HUNG)]
    return _overdue_in_order([OverdueJob(each.evidence.job, slots_for_catchup(each, each.at)) for each in idle])


def _overdue_in_order(candidates: Sequence[OverdueJob]) -> list[OverdueJob]:
    """Return the jobs that have a slot to run or skip: highest priority first, then the oldest slot to run.

    The jobs that a job is `after` are moved ahead of it.
    """
    overdue = [each for each in candidates if each.choice.run or each.choice.skips]
    overdue.sort(key=lambda each: (-each.job.priority, min(each.choice.run, default=0), each.job.name))
    by_name = {each.job.name: each for each in overdue}
    jobs = [each.job for each in overdue]
    names = (each.name for job in jobs for each in (*jobs_before(job, jobs if job.after else ()), job))
    return [by_name[name] for name in dict.fromkeys(names)]


def catch_up(
    config: Config, overdue: Sequence[OverdueJob], stagger: float, on_exit: Callable[[Job, int], None]
) -> None:
    """Run the jobs `max_parallel` at a time, each after a random delay of up to `stagger` seconds.

    `on_exit` is given each job and its exit code. Each job gets its own `runroll run`, which decides again under the
    job's lock, so two catch-ups at once run the job only once. A job whose service has conditions or limits of its own
    is started by that service.
    """
    guarded = {each.job.name for each in overdue if each.choice.run and _has_safeguards(each.job)}

    ended = {each.job.name: threading.Event() for each in overdue}

    def run_in_order(job: Job) -> None:
        try:
            for name in ended.keys() & job.after:
                ended[name].wait()
            run(job)
        finally:
            ended[job.name].set()

    def run(job: Job) -> None:
        if job.name in guarded and (service := wrapper_service(job)):
            on_exit(job, _run_in_service(service, job))
            return
        command = [sys.executable, "-P", "-m", "console", "--config", config.path or ""]
        command += ["run", "--as-scheduled", "--if-overdue", job.name]
        on_exit(job, subprocess.run(command, stdin=subprocess.DEVNULL).returncode)

    def staggered_jobs() -> Iterator[Job]:
        for each in overdue:
            if each.choice.run:
                time.sleep(random.uniform(0, stagger))
            yield each.job

    with ThreadPoolExecutor(config.max_parallel) as pool:
        list(pool.map(run_in_order, staggered_jobs()))


def _has_safeguards(job: Job) -> bool:
    return job.scheduler is not None and bool(job.scheduler.safeguards)


def _run_in_service(service: WrapperService, job: Job) -> int:
    """Have the job's service run it, wait for that, and return the run's exit code, or that of a refusal."""
    began = time.time()
    try:
        why = service.start()
        while why is None:
            time.sleep(SERVICE_POLL)
            why = service.why_idle()
        last = StateReader(job.state_dir).last_attempt(job.name)
    except (OSError, RunrollError) as error:
        why, last = str(error), None
    if last and (last.ended or 0) >= began:
        return exit_code_of(last)
    print_notice(f"runroll: {job.name} was not caught up by {service.name}: {why}")
    return Refused.exit_code


def simulate_outage(config: Config, wrapped_names: set[str], start: float, end: float) -> list[OverdueJob]:
    """Return what `catchup` would decide at `end`, had every slot until `start` run and none since."""
    return _overdue_in_order(
        [OverdueJob(job, _slots_after_outage(job, start, end), job.name in wrapped_names) for job in config.jobs]
    )


def _slots_after_outage(job: Job, start: float, end: float) -> SlotChoice:
    """Return the slots that a job would run and skip at `end`, if the host had been off since `start`."""
    schedule = parse_schedule(job.schedule, job.timezone)
    if schedule.interval and not schedule.calendars:
        due = start + schedule.interval
        if due + job.allowance < end:
            return SlotChoice([due], [])
    after = max(start, (job.since or 0) - 1)
    return choose_slots(job, schedule, [(after, end + SLACK)], end)
