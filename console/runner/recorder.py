"""Putting what the runner decides and does on record: the store, the log line and the pings."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.host.files import open_private
from console.host.processes import identify_process
from console.host.system import hostname, machine_id
from console.logs.run_logs import print_notice
from console.model.job import Job
from console.model.notes import Note
from console.model.records import SUCCESSES, Outcome, Run
from console.runner.due_slots import latest_slot
from console.runner.work import SlotWork
from console.state.database import StateError
from console.state.writer import StateWriter
from console.text.sanitizing import sanitize
from console.text.words import iso

if TYPE_CHECKING:
    from console.runner.pings import Pinger

LINES_KEPT = 10 * 2**20  # bytes of runroll.log, with as much again in runroll.log.1


def new_run_id() -> str:
    """Return a version 4 UUID with its hyphens, the only form that a monitor takes. `uuid` is slow to import."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def new_run(outcome: Outcome, slot: float | None, key: str | None, trigger: str, actor: str | None = None) -> Run:
    """Return the record of a run that this process begins now. Unless it is running, it also ends now."""
    now = time.time()
    return Run(
        outcome,
        started=now,
        ended=None if outcome is Outcome.RUNNING else now,
        slot=slot,
        id=new_run_id(),
        key=key,
        origin="own",
        host=hostname(),
        machine=machine_id(),
        trigger=trigger,
        actor=actor,
        wrapper=identify_process(os.getpid()),
    )


def new_attempt(work: SlotWork, trigger: str, actor: str | None = None) -> Run:
    """Return the record of an attempt at some work that begins now."""
    run = replace(new_run(Outcome.RUNNING, work.slot, work.key, trigger, actor), entry=work.entry)
    if work.slot or work.attempts:
        return run
    # With no slot, the first attempt's start is what its key and its placeholders are made from ever after.
    return replace(run, started=work.stands_for)


def log_line(job: Job, run: Run) -> str:
    """Return a run's line for runroll.log, as `name=value` pairs."""
    fields = {
        "job": job.name,
        "run": run.id,
        "scheduled": _time_or_dash(run.slot),
        "start": _time_or_dash(run.started),
        "end": _time_or_dash(run.ended),
        "status": run.outcome,
        "items": "-" if run.items is None else run.items,
    }
    return sanitize(" ".join(f"{name}={value}" for name, value in fields.items()))


def _time_or_dash(moment: float | None) -> str:
    return iso(moment) if moment else "-"


def _append_to_runroll_log(job: Job, line: str) -> None:
    """Add a line to runroll.log if it can be written, and rotate the file once it is large."""
    path = os.path.join(job.state_dir, "runroll.log")
    with (
        suppress(OSError),
        open(path, "ab", buffering=0, opener=open_private) as file,
    ):
        file.write(line.encode() + b"\n")
        if file.tell() > LINES_KEPT:
            os.replace(path, path + ".1")


class RunRecorder:
    """Records one run and its retries in the store and runroll.log, and pings its monitor. It raises no failure."""

    def __init__(self, job: Job, environment: Mapping[str, str], run: Run, *, ping: bool = True) -> None:
        """Prepare to record a run of the job. Without `ping`, the monitor is never told."""
        self._job = job
        self._store = StateWriter(job.state_dir)
        self._store_problem: str | None = None
        self._pinger: Pinger | None = None
        self._has_pinged_start = False
        if job.ping_url and ping and run.id:
            from console.runner import pings

            is_older_slot = run.slot is not None and run.slot < (latest_slot(job, time.time()) or 0)
            self._pinger = pings.Pinger(job, environment, run.id, is_older_slot=is_older_slot)

    def save_runs(self, *runs: Run) -> bool:
        """Store runs, and return whether that could be done. The first failure is also printed."""
        try:
            self._store.save_runs(self._job.name, *runs)
        except StateError as error:
            is_first_failure = self._store_problem is None
            self._store_problem = f"the run could not be recorded: {error}"
            if is_first_failure:
                print_notice(f"runroll: {self._job.name}: {self._store_problem}")
            return False
        return True

    def add_notes(self, *notes: Note) -> None:
        """Store notes, if the database can be written."""
        with suppress(StateError):  # recording the run will fail too, and say why
            self._store.add_notes(*notes)

    def ping_start(self) -> None:
        """Tell the monitor that the run has begun, unless it has been told already."""
        if self._pinger and not self._has_pinged_start:
            self._has_pinged_start = True
            self._pinger.start()

    def close(self, run: Run, exit_code: int, why_not_a_success: str | None = None) -> None:
        """Store and log a run that has ended, and ping its result."""
        self.record_end(run)
        self.ping_result(run, exit_code, why_not_a_success)

    def record_end(self, run: Run) -> bool:
        """Store a run that has ended, and add its line to runroll.log. Return whether it was stored."""
        is_stored = self.save_runs(run)
        _append_to_runroll_log(self._job, log_line(self._job, run))
        return is_stored

    def ping_result(self, run: Run, exit_code: int, why_not_a_success: str | None = None) -> None:
        """Tell the monitor how a run ended.

        A run that exited 0 but did not succeed, or that has a `why_not_a_success`, only adds a line to the monitor's
        log. The monitor's status then stays as it was.
        """
        if self._pinger is None:
            return
        line = log_line(self._job, run)
        may_quote_the_job = bool(run.steps) or run.outcome in SUCCESSES
        reason = None if may_quote_the_job else run.reason
        message = "; ".join(filter(None, (line, reason, why_not_a_success, self._store_problem)))
        is_success = run.outcome in SUCCESSES and not why_not_a_success
        code_to_ping = exit_code if exit_code or is_success else None
        self.add_notes(*self._pinger.finish(code_to_ping, message, run.log))


def record_decision(
    job: Job,
    environment: Mapping[str, str],
    run: Run,
    exit_code: int = 0,
    *,
    ping: bool = True,
    why_not_a_success: str | None = None,
) -> None:
    """Record a start that ends with no command run. Print why on a terminal, or if it is a failure."""
    RunRecorder(job, environment, run, ping=ping).close(run, exit_code, why_not_a_success)
    if os.isatty(2) or exit_code:
        print_notice(f"runroll: {job.name}: {run.outcome.replace('_', ' ')}: {run.reason}")
