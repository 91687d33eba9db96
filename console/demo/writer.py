"""Tools for writing a believable past: files in the demo's folder, and runs in our database with their logs."""

import os
import uuid
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from msgspec.structs import replace

from console.host.system import hostname
from console.logs.run_logs import log_path
from console.model.config import Config
from console.model.job import Job
from console.model.notes import Wrapped
from console.model.records import Outcome, Run, StepRecord
from console.rules.placeholders import values_for
from console.schedule.schedule import parse_schedule
from console.state.writer import StateWriter
from console.text.words import local_datetime


class DemoWriter:
    """Writes the sample jobs' files and runs. Its random choices are the same each time."""

    def __init__(self, config: Config, folder: Path, now: float, *, live: bool) -> None:
        self.config = config
        self.folder = folder
        self.now = now
        self.live = live  # whether runs may be left going
        self.state = StateWriter(config.state_dir)
        self._random = Random(7)

    def latest_slots(self, job_name: str, count: int) -> list[int]:
        """Return the job's latest slots, oldest first."""
        job = self.config.job(job_name)
        newest_first = parse_schedule(job.schedule, job.timezone).backward(self.now)
        return list(islice(newest_first, count))[::-1]

    def slot_date(self, job_name: str, slot: float) -> str:
        """Return what `{date}` stands for in the job's run of that slot."""
        return values_for(self.config.job(job_name), slot)["date"]

    def roughly(self, number: float) -> int:
        """Return a random whole number near the given one."""
        return round(number * self._random.uniform(0.8, 1.25))

    def write_file(self, name: str, text: str = "", *, modified: float | None = None) -> None:
        """Write a file in the demo's folder, and backdate it if `modified` is given."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if modified:
            os.utime(path, (modified, modified))

    def log_text(self, job_name: str, started: float, duration: float, lines: Sequence[str]) -> str:
        """Return the text of a log that has these lines, each with a timestamp, spread evenly over a run's duration."""
        zone = self.config.job(job_name).timezone
        interval = duration / max(len(lines) - 1, 1)
        text = ""
        for number, line in enumerate(lines):
            moment = local_datetime(started + number * interval, zone)
            text += f"{moment:%Y-%m-%d %H:%M:%S} {line}\n"
        return text

    def make_run(
        self,
        job_name: str,
        slot: float,
        duration: float,
        output: Sequence[str] = (),
        *,
        started: float | None = None,
        **fields: Any,
    ) -> Run:
        """Return a run as the wrapper would record it, and write its log.

        It is a success that started a second after its slot, unless `started` or other fields of Run say otherwise.
        """
        job = self.config.job(job_name)
        started = started or slot + 1
        run_id = str(uuid.UUID(int=self._random.getrandbits(128), version=4))
        success = Run(
            outcome=Outcome.OK,
            started=started,
            ended=started + duration,
            slot=slot,
            id=run_id,
            key=values_for(job, slot)["key"],
            exit_code=0,
            origin="own",
            trigger="schedule",
            host=hostname(),
        )
        run = replace(success, **fields)
        run = replace(run, steps=_step_records(job, run, started, duration))
        if not output:
            return run
        log = log_path(job, started, run_id)
        self.write_file(log, self.log_text(job_name, started, duration, output), modified=started + duration)
        return replace(run, log=log)

    def successes(self, job_name: str, slots: Sequence[int], usual: float, *output: str, **fields: Any) -> list[Run]:
        """Return a successful run for each slot, each taking roughly `usual` seconds."""
        return [self.make_run(job_name, slot, self.roughly(usual), output, **fields) for slot in slots]

    def save_runs(self, job_name: str, runs: Sequence[Run]) -> None:
        """Store a job's runs, and note that it has been wrapped since the first of them."""
        self.state.save_runs(job_name, *runs)
        self.state.add_notes(Wrapped(job_name, runs[0].time))


def _step_records(job: Job, run: Run, started: float, duration: float) -> tuple[StepRecord, ...]:
    """Return a record for each of a run's steps, with the run's time shared equally among them.

    If the run stopped at a stage, that step is the last, and has the run's outcome.
    """
    names = [step.name for step in job.steps]
    if run.stage:
        names = names[: names.index(run.stage) + 1]
    steps = []
    for number, name in enumerate(names):
        step_started = started + number * duration / len(names)
        step_ended = started + (number + 1) * duration / len(names)
        steps.append(StepRecord(name, Outcome.OK, step_started, step_ended, exit_code=0))
    if run.stage:
        steps[-1] = replace(steps[-1], outcome=run.outcome, ended=run.ended, exit_code=run.exit_code)
    return tuple(steps)
