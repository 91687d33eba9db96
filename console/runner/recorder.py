"""Putting what the runner decides and does on record: the store, the log line and the pings."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.host.processes import identify_process
from console.host.system import hostname
from console.logs.run_logs import print_notice
from console.model.job import Job
from console.model.notes import Note
from console.model.records import SUCCESSES, Outcome, Run
from console.runner.work import SlotWork
from console.state.database import StateError
from console.state.writer import StateWriter
from console.text.sanitizing import sanitize
from console.text.words import iso

if TYPE_CHECKING:
    from console.runner.pings import Pinger

LINES_KEPT = 10 * 2**20  # bytes of runroll.log, with as much again in runroll.log.1


def new_run_id() -> str:
    """A version 4 UUID with its hyphens, the only form that a monitor takes. The uuid module is slow to import."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def new_run(outcome: Outcome, slot: float | None, key: str | None, trigger: str, actor: str | None = None) -> Run:
    now = time.time()
    ended = None if outcome is Outcome.RUNNING else now
    return Run(
        outcome, now, ended, slot=slot, id=new_run_id(), key=key, origin="own", host=hostname(), trigger=trigger,
        actor=actor, wrapper=identify_process(os.getpid()),
    )  # fmt: skip


def new_attempt(work: SlotWork, trigger: str, actor: str | None = None) -> Run:
    """With no slot, the first attempt's start is what its key and its placeholders are made from ever after."""
    run = new_run(Outcome.RUNNING, work.slot, work.key, trigger, actor)
    return replace(run, entry=work.entry, started=run.started if work.slot or work.attempts else work.stands_for)


def log_line(job: Job, run: Run) -> str:
    times = {"scheduled": run.slot, "start": run.started, "end": run.ended}
    facts = {"job": job.name, "run": run.id, **{name: iso(at) if at else "-" for name, at in times.items()}}
    facts |= {"status": run.outcome, "items": "-" if run.items is None else str(run.items)}
    return sanitize(" ".join(f"{name}={value}" for name, value in facts.items()))


def _append_line(job: Job, line: str) -> None:
    path = os.path.join(job.state_dir, "runroll.log")
    with (
        suppress(OSError),
        open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        file.write(line.encode() + b"\n")
        if file.tell() > LINES_KEPT:
            os.replace(path, path + ".1")


class RunRecorder:
    pinger: "Pinger | None"

    def __init__(self, job: Job, environment: Mapping[str, str], run_id: str | None) -> None:
        self.job, self.store = job, StateWriter(job.state_dir)
        self.trouble: str | None = None  # why something could not be recorded
        self.pinger = None
        if job.ping_url and run_id:
            from console.runner.pings import Pinger

            self.pinger = Pinger(job, environment, run_id)

    def save(self, *runs: Run) -> bool:
        try:
            self.store.save_runs(self.job.name, *runs)
        except StateError as error:
            if self.trouble is None:
                print_notice(f"runroll: {self.job.name}: the run could not be recorded: {error}")
            self.trouble = f"the run could not be recorded: {error}"
            return False
        return True

    def note(self, note: Note) -> None:
        """Record a note, if the database can be written."""
        with suppress(StateError):  # recording the run will fail too, and say why
            self.store.add_notes(note)

    def close(self, run: Run, code: int, objection: str | None = None) -> None:
        """A success ping is sent only for a success. What is neither that nor a failure goes to the monitor's log."""
        self.save(run)
        line = log_line(self.job, run)
        _append_line(self.job, line)
        if self.pinger:
            ours = None if run.steps or run.outcome in SUCCESSES else run.reason  # any other may quote the job
            said = "; ".join(filter(None, (line, ours, objection, self.trouble)))
            succeeded = run.outcome in SUCCESSES and not objection
            notes = self.pinger.finish(code or (0 if succeeded else None), said, run.log)
            with suppress(StateError):
                self.store.add_notes(*notes)


def record_decision(
    job: Job,
    environment: Mapping[str, str],
    run: Run,
    code: int = 0,
    *,
    ping: bool = True,
    objection: str | None = None,
) -> int:
    """For a start that ends with no command run. Returns `code`."""
    RunRecorder(job, environment, run.id if ping else None).close(run, code, objection)
    if os.isatty(2) or code:
        print_notice(f"runroll: {job.name}: {run.outcome.replace('_', ' ')}: {run.reason}")
    return code
