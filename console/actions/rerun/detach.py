"""Starting a rerun that outlives whoever asked for it."""

import os
import signal
from collections.abc import Collection

from msgspec.structs import replace

from console.actions.protocol import ActionContext
from console.host.processes import identify_process
from console.model.records import Run
from console.runner.attempt import Attempt
from console.runner.work import SlotWork


def start_detached(work: SlotWork, run: Run, context: ActionContext, forced_steps: Collection[str]) -> None:
    """Fork a process that attempts the work as `run`, and return once the run is on record or is over.

    The process inherits the run lock under which the plan was checked, so nothing can come between the two.
    """
    read_end, write_end = os.pipe()  # the child closes it when the run is on record
    if os.fork() == 0:
        try:
            devnull = _leave_the_operator(context)
            run = replace(run, wrapper=identify_process(os.getpid()))
            attempt = Attempt(work, run, forced_steps=forced_steps, on_recorded=lambda: os.dup2(devnull, write_end))
            os._exit(attempt.execute())
        finally:
            os._exit(1)
    os.close(write_end)
    os.read(read_end, 1)
    os.close(read_end)


def _leave_the_operator(context: ActionContext) -> int:
    """Detach this process from the operator's session and terminal, and release the action lock.

    Return an open descriptor of /dev/null.
    """
    os.setsid()
    os.umask(0o022)  # a scheduler's, not the operator's
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    context.release_action_lock()
    devnull = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(devnull, stream)
    return devnull
