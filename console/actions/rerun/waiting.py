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

START_PATIENCE = 60  # seconds for a run that a scheduler was asked for to show itself


def wait_for_rerun(config: Config, job: Job, run_id: str | None, asked_at: float, *, quiet: bool) -> tuple[Run, int]:
    """Wait for a rerun to end, and return the run and its exit code.

    `run_id` is None if the job's scheduler started the run, and then nothing is printed. Otherwise the output is shown
    as it comes, on a terminal and unless `quiet`; failing that, a failed run's last lines are printed.
    """
    if not run_id:
        run = _wait_for_scheduled_run(config, job, asked_at)
        return run, exit_code_of(run)
    shows_output = os.isatty(1) and not quiet
    run = _wait_for_own_run(job, run_id, shows_output=shows_output)
    exit_code = exit_code_of(run)
    if exit_code and run.log and not shows_output:
        last_lines = read_last_lines(run.log)
        if last_lines:
            print_notice(last_lines)
    return run, exit_code


def exit_code_of(run: Run) -> int:
    """Return 0 for a run that did not fail. Otherwise return its exit code or, with none, 124 for a timeout, or 1."""
    if run.outcome not in FAILURES:
        return 0
    return run.exit_code or (TIMED_OUT if run.outcome is Outcome.TIMED_OUT else 1)


def _wait_for_own_run(job: Job, run_id: str, *, shows_output: bool) -> Run:
    """Poll our store until the run has ended, and return it. Raise if the run is missing or its runner is killed."""
    store, echo = StateReader(job.state_dir), None
    while True:
        found = store.runs(job.name, id=run_id)
        if not found:
            raise RunrollError(f"run {run_id} is not on record; is the disk of {job.state_dir} full?")
        run = found[0]
        has_ended = run.outcome is not Outcome.RUNNING
        if shows_output and run.log:
            echo = echo or LogEcho(run.log)
            echo.print_new(final=has_ended)
        if has_ended:
            return run
        # It is read again, since the runner may have closed the record and exited just now.
        if _has_lost_its_runner(run) and store.runs(job.name, id=run_id)[0].outcome is Outcome.RUNNING:
            raise RunrollError(f"the runner of {run_id} was killed; see `runroll show {job.name}`")
        time.sleep(0.05)


def _has_lost_its_runner(run: Run) -> bool:
    """Return whether the runroll process that was in charge of the run has gone. False if the run names none."""
    if run.wrapper is None:
        return False
    return not live_process(run.wrapper.pid) or identify_process(run.wrapper.pid) != run.wrapper


def _wait_for_scheduled_run(config: Config, job: Job, asked_at: float) -> Run:
    """Wait until the first run since `asked_at` has ended and the scheduler is idle, and return that run.

    Raise RunrollError if the scheduler is idle and no run has appeared after START_PATIENCE seconds.
    """
    while True:
        assessment = assess_afresh(config, job)
        run = next((run for run in assessment.judgement.history.runs if run.time >= asked_at), None)
        if not assessment.evidence.process_evidence.active:
            if run and run.outcome is not Outcome.RUNNING:
                return run
            if run is None and time.time() - asked_at > START_PATIENCE:
                raise RunrollError(f"no record of the run has appeared; see `runroll show {job.name}`")
        time.sleep(0.5)
