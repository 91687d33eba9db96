"""What the history of an entry that runs a whole folder says of the folder, and of one script in it."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Sequence

from msgspec.structs import replace

from console.model.records import Outcome, Run
from console.model.scheduler import History, RunPartsCall, SchedulerEntry
from console.schedulers.machine import Machine
from console.schedulers.script_output import ScriptLine, ScriptOutput


def as_known_of(
    entry: SchedulerEntry, history: History, machine: Machine, output: ScriptOutput | None, printed: Container[float]
) -> History:
    """Return a logged history with the results that hold for this entry. One that runs no folder keeps its own.

    `printed` has the times of the runs that are logged as having printed something.
    """
    call, logged = entry.run_parts, history.reading.items
    if call is None:
        return history
    changed = _script_changed_at(entry, machine) if entry.folder else 0
    lines = _lines_by_run(output.lines_about(call.folder) if output else [], logged)
    runs = []
    for index, run in enumerate(logged):
        if run.outcome is Outcome.OK and not entry.hides_failure:
            runs.append(_success_since(changed, run))
        else:
            runs.append(_run_of(entry, call, run, lines[index], has_printed=run.time in printed))
    pid = None if entry.folder else history.pid  # it is that of run-parts, which has other scripts to run
    return replace(history, reading=replace(history.reading, items=tuple(runs)), pid=pid)


def _script_changed_at(entry: SchedulerEntry, machine: Machine) -> float:
    try:
        return os.stat(machine.path(entry.origin)).st_mtime
    except OSError:
        return 0


def _lines_by_run(lines: Sequence[ScriptLine], runs: Sequence[Run]) -> dict[int, list[ScriptLine]]:
    """Return the lines by the index of the last run that began before each. A mail's time is cut to the second."""
    by_run = defaultdict(list)
    for line in lines:
        by_run[bisect_right(runs, line.time + 1, key=lambda run: run.time) - 1].append(line)
    return by_run


def _success_since(changed: float, run: Run) -> Run:
    """Return a success of the folder, which proves nothing of a script that was last written later, at `changed`."""
    if run.time + 1 < changed:
        return replace(run, outcome=Outcome.RAN, exit_code=None, reason="its folder was run before it was last written")
    return run


def _run_of(
    entry: SchedulerEntry, call: RunPartsCall, run: Run, lines: Sequence[ScriptLine], *, has_printed: bool
) -> Run:
    """Return a run of the folder as a run of the entry. `lines` are what run-parts printed in it."""
    if run.outcome is Outcome.RUNNING:
        return run
    failures = [line for line in lines if line.exit_code]
    if failures and not run.reason:  # a run with a reason was cut short, whatever had failed before
        return _with_named_failures(entry, call, run, failures)
    if run.outcome is Outcome.FAILED:
        return _with_unnamed_failure(entry, call, run)
    run = replace(run, outcome=Outcome.RAN, exit_code=None)
    if lines and call.names_failures:
        return run
    return _with_output(entry, call, run, lines, has_printed=has_printed)


def _with_output(
    entry: SchedulerEntry, call: RunPartsCall, run: Run, lines: Sequence[ScriptLine], *, has_printed: bool
) -> Run:
    """Return a run that has no result as unknown if the entry printed something, which is how a failure would show."""
    if lines:
        has_printed = entry.folder is None or any(line.path == entry.origin for line in lines)
    if not has_printed:
        return run
    who = _names(lines) or f"a script in {call.folder}"
    reason = f"{who} printed something, and no result was logged; read the mail to {entry.user}, or run it by hand"
    return replace(run, outcome=Outcome.UNKNOWN, reason=reason)


def _with_named_failures(entry: SchedulerEntry, call: RunPartsCall, run: Run, failures: Sequence[ScriptLine]) -> Run:
    """Return the entry's part in a run in which run-parts said that these scripts failed."""
    own = [line for line in failures if entry.folder is None or line.path == entry.origin]
    if certain := [line for line in own if not line.may_be_older]:
        if entry.folder:
            return replace(run, outcome=Outcome.FAILED, exit_code=certain[0].exit_code)
        return replace(run, outcome=Outcome.FAILED, reason=f"{_names(certain)} failed")
    if own and entry.folder is None and run.outcome is Outcome.FAILED:
        return run
    if own:
        reason = f"its log says that {_names(own)} failed, in this run or an earlier one"
        return replace(run, outcome=Outcome.UNKNOWN, exit_code=None, reason=reason)
    if call.stops_at_failure:
        reason = f"{_names(failures)} failed, and run-parts stopped there"
        return replace(run, outcome=Outcome.UNKNOWN, exit_code=None, reason=reason)
    return replace(run, outcome=Outcome.RAN, exit_code=None, reason=f"{_names(failures)} failed in the same run")


def _with_unnamed_failure(entry: SchedulerEntry, call: RunPartsCall, run: Run) -> Run:
    """Return the entry's part in a run that failed, where nothing says which script did."""
    if entry.folder is None:
        return run
    if entry.folder.script_count > 1:
        reason = f"a script in {call.folder} failed, and only the mail to {entry.user} says which"
        return replace(run, outcome=Outcome.UNKNOWN, exit_code=None, reason=reason)
    return replace(run, exit_code=None, reason=run.reason or "run-parts reports a failure")


def _names(lines: Sequence[ScriptLine]) -> str:
    return ", ".join(sorted({os.path.basename(line.path) for line in lines}))
