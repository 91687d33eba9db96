"""Waiting for a detached rerun to end. To stop waiting does not stop the run."""

import os
import time

from console.host.processes import identify_process, live_process
from console.logs.run_logs import LogEcho, print_notice, read_last_lines
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.job import Job
from console.model.records import FAILURES, Outcome, Run
from console.runner.child import TIMED_OUT
from console.state.reader import StateReader
from console.status.assessment import assess_afresh

NEVER_STARTED = 60


def _ours(job: Job, run_id: str, show: bool) -> Run:
    store, echo = StateReader(job.state_dir), None
    while True:
        found = store.runs(job.name, id=run_id)
        if not found:
            raise RunrollError(f"run {run_id} is not on record; is the disk of {job.state_dir} full?")
        run = found[0]
        if show and run.log:
            echo = echo or LogEcho(run.log)
            echo.print_new(final=run.outcome is not Outcome.RUNNING)
        if run.outcome is not Outcome.RUNNING:
            return run
        gone = run.wrapper and not (live_process(run.wrapper.pid) and identify_process(run.wrapper.pid) == run.wrapper)
        if gone and store.runs(job.name, id=run_id)[0].outcome is Outcome.RUNNING:
            raise RunrollError(f"the runner of {run_id} was killed; see `runroll show {job.name}`")
        time.sleep(0.05)


def _managed(config: Config, job: Job, asked: float) -> Run:
    while True:
        examined = assess_afresh(config, job)
        runs = [run for run in examined.judged.past.runs if run.time >= asked]
        if runs and runs[0].outcome is not Outcome.RUNNING and not examined.evidence.signs.active:
            return runs[0]
        if not runs and not examined.evidence.signs.active and time.time() - asked > NEVER_STARTED:
            raise RunrollError(f"no record of the run has appeared; see `runroll show {job.name}`")
        time.sleep(0.5)


def wait_for_rerun(config: Config, job: Job, run_id: str | None, asked: float, *, quiet: bool) -> tuple[Run, int]:
    """The run as it ended, and its exit code."""
    live = os.isatty(1) and not quiet
    run = _ours(job, run_id, live) if run_id else _managed(config, job, asked)
    code = run.exit_code or (TIMED_OUT if run.outcome is Outcome.TIMED_OUT else int(run.outcome in FAILURES))
    if code and run_id and run.log and not live and (tail := read_last_lines(run.log)):
        print_notice(tail)
    return run, code
