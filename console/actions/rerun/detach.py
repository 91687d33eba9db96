"""Starting work that outlives whoever asked for it, with the settings that its scheduler would give it.

A job whose systemd service calls `runroll run` is started by that service. Any other is started by a fork.
"""

import os
import signal
from collections.abc import Callable, Collection
from contextlib import closing
from functools import partial

from console.actions.protocol import ActionContext
from console.actions.rerun.entry_flock import hold_entry_flock
from console.host.locks import held_run_lock
from console.host.logout import logout_warning
from console.model.errors import RunrollError, describe_bug
from console.model.records import Run
from console.runner.handover import AttemptOffer, PlannedAttempt, remove_offer
from console.runner.work import SlotWork
from console.schedulers.manager import startable_service
from console.schedulers.protocol import WrapperService

MANAGER_POLL = 0.5  # seconds

# What the forked process does. It calls its argument once the run is on record, and returns the exit code.
_DetachedTask = Callable[[Callable[[], object]], int]


def start_detached(work: SlotWork, run: Run, context: ActionContext, forced_steps: Collection[str]) -> str:
    """Have another process attempt the work as `run`, and return once the run is on record or is over.

    That process is given the run lock under which the plan was checked, so nothing can come between the two.
    Return any sentence that the operator should read, after a space. Raise RunrollError if nothing was started.
    """
    attempt = PlannedAttempt(work, run, forced_steps)
    service = startable_service(work.job)
    notice = logout_warning(in_user_manager=service is not None and not service.root_commands)
    remove_offer(work.job)
    if service is None:
        _fork(partial(_attempt_here, attempt, context), context)
    else:
        offer = AttemptOffer(work.job)
        context.release_action_lock()  # the service's wrapper would wait for it
        with closing(offer):
            _fork(partial(_attempt_in_service, attempt, service, offer), context)
    return f" {notice}" if notice else ""


def _fork(task: _DetachedTask, context: ActionContext) -> None:
    """Do the task in a detached process, and return once the run is on record. Raise RunrollError if it is not."""
    read_end, write_end = os.pipe()  # the child closes it when the run is on record, or writes why there is none
    if os.fork() == 0:
        try:
            devnull = leave_the_operator(context)
            os._exit(task(lambda: os.dup2(devnull, write_end)))
        except Exception as error:
            message = str(error) if isinstance(error, RunrollError | OSError) else describe_bug(error)
            os.write(write_end, message.encode(errors="replace"))
        finally:
            os._exit(1)
    os.close(write_end)
    with open(read_end, "rb") as pipe:
        if failure := pipe.read().decode(errors="replace"):
            raise RunrollError(failure)


def _attempt_here(attempt: PlannedAttempt, context: ActionContext, on_recorded: Callable[[], object]) -> int:
    """Make the attempt in this process, and return its exit code."""
    hold_entry_flock(attempt.work, context, close_inherited=on_recorded)
    return attempt.execute(on_recorded)


def _attempt_in_service(
    attempt: PlannedAttempt,
    service: WrapperService,
    offer: AttemptOffer,
    on_recorded: Callable[[], object],
) -> int:
    """Start the service, hand the attempt to its wrapper, and stay until that is over. Raise RunrollError if it fails.

    Staying keeps the operator's session open, and with it a user's manager that would stop at their logout.
    """
    job = attempt.work.job
    run_lock = held_run_lock(job.state_dir, job.name)
    try:
        _start_and_await_wrapper(service, offer)
    finally:
        remove_offer(job)
        offer.close()
    if not offer.hand_over(attempt, run_lock):
        raise RunrollError(f"the wrapper in {service.name} ended early; see `runroll show {job.name}`")
    os.close(run_lock)
    on_recorded()
    offer.wait_for_end()
    return 0


def _start_and_await_wrapper(service: WrapperService, offer: AttemptOffer) -> None:
    """Return once the service's wrapper has come for the offer. Raise RunrollError if the service ends first."""
    if failure := service.start():
        raise RunrollError(f"{service.name} was not started: {failure}")
    while not offer.wait_for_taker(MANAGER_POLL, service.contains):
        if why := service.why_idle():
            raise RunrollError(f"{service.name} did not run it: {why}")


def leave_the_operator(context: ActionContext) -> int:
    """Detach this process from the operator's session and terminal, and release the action lock.

    Return an open descriptor of /dev/null.
    """
    os.setsid()
    os.umask(0o022)  # a scheduler's, not the operator's
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    context.release_action_lock()
    devnull = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(devnull, stream)
    return devnull
