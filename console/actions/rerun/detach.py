"""Starting a rerun that outlives whoever asked for it."""

import os
import signal
from collections.abc import Collection

from msgspec.structs import replace

from console.actions.engine import ActionContext
from console.host.processes import identify_process
from console.runner.attempt import Attempt
from console.runner.recorder import new_attempt
from console.runner.work import SlotWork


def detach(work: SlotWork, acting: ActionContext, forced: Collection[str]) -> str | None:
    """Returns the run's id. The runner inherits the lock under which the plan was checked, so nothing comes between."""
    run = new_attempt(work, "rerun", acting.actor)
    recorded, tell_parent = os.pipe()
    if os.fork() == 0:
        try:
            os.setsid()
            os.umask(0o022)  # a scheduler's, not the operator's
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            acting.release_action_lock()
            nothing = os.open(os.devnull, os.O_RDWR)
            for stream in (0, 1, 2):
                os.dup2(nothing, stream)
            run = replace(run, wrapper=identify_process(os.getpid()))
            os._exit(Attempt(work, run, forced=forced, on_record=lambda: os.dup2(nothing, tell_parent)).execute())
        finally:
            os._exit(1)
    os.close(tell_parent)
    os.read(recorded, 1)  # ends when the run is on record, or is over
    os.close(recorded)
    return run.id
