"""What the history of an entry that runs a whole folder says of one script in it."""

import os

from msgspec.structs import replace

from console.model.records import Outcome, Run
from console.model.scheduler import History, SchedulerEntry
from console.schedulers.machine import Machine


def as_known_of(entry: SchedulerEntry, history: History, machine: Machine) -> History:
    """Return a logged history with only the results that hold for this entry. Most entries keep them all."""
    if entry.folder is None and not entry.hides_failure:
        return history
    changed = _script_changed_at(entry, machine) if entry.folder else 0
    runs = tuple(_run_of(entry, run, changed) for run in history.reading.items)
    pid = None if entry.folder else history.pid  # it is that of run-parts, which has other scripts to run
    return replace(history, reading=replace(history.reading, items=runs), pid=pid)


def _script_changed_at(entry: SchedulerEntry, machine: Machine) -> float:
    try:
        return os.stat(machine.path(entry.origin)).st_mtime
    except OSError:
        return 0


def _run_of(entry: SchedulerEntry, run: Run, changed: float) -> Run:
    """Return a run of the folder as a run of the entry, whose script was last written at `changed`."""
    if run.outcome is Outcome.OK and entry.hides_failure:
        return replace(run, outcome=Outcome.RAN, exit_code=None)
    if entry.folder is None:
        return run
    if run.outcome is Outcome.OK and run.time + 1 < changed:
        return replace(run, outcome=Outcome.RAN, exit_code=None, reason="its folder was run before it was last written")
    if run.outcome is not Outcome.FAILED:
        return run
    if entry.folder.script_count > 1:
        reason = f"a script in {os.path.dirname(entry.origin)} failed, and only the mail to {entry.user} says which"
        return replace(run, outcome=Outcome.UNKNOWN, exit_code=None, reason=reason)
    return replace(run, exit_code=None, reason=run.reason or "run-parts reports a failure")
