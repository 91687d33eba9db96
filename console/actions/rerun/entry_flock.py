"""The lock in a scheduler's entry such as `flock -n FILE runroll run JOB`.

An operator's run holds it too, since other programs may rely on it. That turns the scheduler's own start away, or
makes it late, so a process of ours takes that start's place.
"""

import fcntl
import os
import select
import time
from collections.abc import Callable
from functools import partial

from console.actions.protocol import ActionContext
from console.host.lock_status import inspect_lock
from console.host.locks import try_lock
from console.model.errors import RunrollError
from console.model.job import Job, OwnLock
from console.rules.placeholders import values_for
from console.runner.work import SlotWork
from console.schedule.schedule import schedule_of
from console.state.reader import StateReader

START_DELAY = 60  # seconds after a slot in which cron may yet try to start it
LOOK_SECONDS = 1.0  # between two looks at the clock, which may jump


def why_entry_flock_is_busy(job: Job) -> str | None:
    """Say that the lock of the job's entry is held, or return None if a run could take it, or there is none."""
    flock = job.scheduler.flock if job.scheduler else None
    if flock is None or flock.is_shared or not inspect_lock(OwnLock(flock.path)).held:
        return None
    return _describe_held(flock.path)


def hold_entry_flock(work: SlotWork, context: ActionContext, close_inherited: Callable[[], object]) -> None:
    """Hold the lock of the job's entry until this process ends, and see that the next slot still gets its `run`.

    Raise RunrollError if it is held. `close_inherited` closes what a process forked from this one must not keep open.
    """
    flock = work.job.scheduler.flock if work.job.scheduler else None
    if flock is None:
        return
    flags = os.O_RDONLY if os.path.exists(flock.path) else os.O_RDONLY | os.O_CREAT
    descriptor = os.open(flock.path, flags | os.O_NONBLOCK, 0o666)
    if not try_lock(descriptor, kind=fcntl.LOCK_SH if flock.is_shared else fcntl.LOCK_EX):
        raise RunrollError(f"it was not started: {_describe_held(flock.path)}")
    if not flock.is_shared:
        _fork_orphan(partial(_start_in_schedulers_place, work, context, close_inherited))


def _describe_held(path: str) -> str:
    return f"{path}, which its scheduler's entry takes, is held"


def _fork_orphan(task: Callable[[int], None]) -> None:
    """Do a task in a process that is not our child, and so no part of our run.

    The task is given a descriptor that becomes readable when this process ends.
    """
    read_end, write_end = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.close(write_end)
            os.setsid()
            if os.fork() == 0:
                task(read_end)
        finally:
            os._exit(0)
    os.close(read_end)
    os.waitpid(child, 0)


def _start_in_schedulers_place(
    work: SlotWork, context: ActionContext, close_inherited: Callable[[], object], runner_ended: int
) -> None:
    """Call `run`, which waits its turn, if a slot comes before the process that does the operator's work has ended."""
    close_inherited()
    context.release_every_lock()
    slot = _next_slot_to_start(work)
    if slot is None:
        return
    while (seconds_left := slot - time.time()) > LOOK_SECONDS:
        has_ended, _, _ = select.select([runner_ended], [], [], min(seconds_left - LOOK_SECONDS, LOOK_SECONDS))
        if has_ended:
            return
    time.sleep(max(seconds_left, 0))
    context.run_as_scheduled(context.config, work.job)


def _next_slot_to_start(work: SlotWork) -> int | None:
    """Return the first slot that the scheduler has yet to start, other than the work's own, or None if none is left."""
    job, now = work.job, time.time()
    store = StateReader(job.state_dir)
    for slot in schedule_of(job).forward(now - START_DELAY):
        if slot > now:
            return slot
        key = values_for(job, slot)["key"]
        if key != work.key and not store.runs(job.name, key=key):
            return slot
    return None
