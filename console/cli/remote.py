"""What the commands do differently for a job on another host."""

import os
import sys
import time
from collections.abc import Iterator, Sequence

from console.actions.rerun.waiting import START_PATIENCE, exit_code_of
from console.backend.protocol import Backend
from console.cli.logs import LogPrinter
from console.logs.display import plain_line
from console.model.errors import RunrollError, UsageError
from console.model.hosts import RemoteJobError
from console.model.plan import Plan
from console.model.records import Outcome, Run

POLL_SECONDS = 0.3
FAILURE_LINES = 10


def advice_to_run_there(error: RemoteJobError, arguments: Sequence[str]) -> UsageError:
    """Return an error that gives the command to run on the job's own host. `arguments` start at the command's name."""
    there = [error.job if argument == error.name else argument for argument in arguments]
    return UsageError(f"{error}: {error.host.command_to_type(there)}")


def wait_for_remote_run(backend: Backend, applied: Plan, *, quiet: bool) -> tuple[Run, int]:
    """Wait for the run that a plan began on another host to end, and return it with its exit code.

    Its output is shown as it comes, on a terminal and unless `quiet`; failing that, a failed run's last lines are.
    """
    name, printer = applied.request.job, None
    shows_output = os.isatty(1) and not quiet
    for run in _follow_run(backend, applied):
        if shows_output and not printer:
            printer = _start_printing(backend, name, run)
        elif printer:
            printer.print_new(include_new_logs=False)
    if run.outcome in (Outcome.STALE, Outcome.UNKNOWN):
        raise RunrollError(f"how the run ended is not known; see `runroll show {name}`")
    if exit_code_of(run) and not printer:
        print(*map(plain_line, backend.logs(name).excerpt(run, FAILURE_LINES)), sep="\n", file=sys.stderr)
    return run, exit_code_of(run)


def _start_printing(backend: Backend, name: str, run: Run) -> LogPrinter | None:
    """Print what a run has written so far, and return what prints the rest, or None if it has no log of its own yet."""
    logs = backend.logs(name)
    source = logs.source_of_run(run.id or "")
    if source is None:
        return None
    printer = LogPrinter(logs, None, follow=True)
    printer.follow_from_start(source)
    return printer


def _follow_run(backend: Backend, applied: Plan) -> Iterator[Run]:
    """Yield the run that a plan began, again and again, until it has ended."""
    name, deadline = applied.request.job, time.monotonic() + START_PATIENCE
    began = None if applied.run_id else _time_of_action(backend, applied)
    while True:
        backend.board()
        runs = backend.job(name).runs
        run = next((run for run in runs if (run.id == applied.run_id if began is None else run.time >= began)), None)
        if run:
            yield run
        if run and run.outcome is not Outcome.RUNNING:
            return
        if run is None and time.monotonic() > deadline:
            raise RunrollError(f"no record of the run has appeared; see `runroll show {name}`")
        time.sleep(POLL_SECONDS)


def _time_of_action(backend: Backend, applied: Plan) -> float:
    """Return when a plan was applied, by the clock of its host, which also dates the run."""
    for entry in backend.audit():
        if (entry.id, entry.job) == (applied.audit_id, applied.request.job):
            return entry.at
    raise RunrollError(f"the action is not in the audit; see `runroll show {applied.request.job}`")
