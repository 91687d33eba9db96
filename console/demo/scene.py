"""Writing a believable past: runs in our store, with their logs."""

import os
import uuid
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from msgspec.structs import replace

from console.host.system import hostname
from console.logs.run_logs import log_path
from console.model.config import Config
from console.model.notes import Wrapped
from console.model.records import Outcome, Run, StepRecord
from console.rules.placeholders import values_for
from console.schedule.schedule import parse_schedule
from console.state.writer import StateWriter
from console.text.words import local_datetime


class Scene:
    def __init__(self, config: Config, folder: Path, now: float, live: bool) -> None:
        self.config, self.folder, self.now, self.live = config, folder, now, live
        self.random = Random(7)
        self.store = StateWriter(config.state_dir)

    def slots(self, name: str, count: int) -> list[int]:
        """The job's latest slots, oldest first."""
        job = self.config.job(name)
        return list(islice(parse_schedule(job.schedule, job.timezone).backward(self.now), count))[::-1]

    def date(self, name: str, slot: float) -> str:
        return values_for(self.config.job(name), slot)["date"]

    def about(self, seconds: float) -> float:
        return round(seconds * self.random.uniform(0.8, 1.25))

    def write(self, name: str, text: str = "", at: float | None = None) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if at:
            os.utime(path, (at, at))
        return path

    def stamped(self, name: str, began: float, took: float, lines: list[str]) -> str:
        zone, pace = self.config.job(name).timezone, took / max(len(lines) - 1, 1)
        return "".join(
            f"{local_datetime(began + n * pace, zone):%Y-%m-%d %H:%M:%S} {line}\n" for n, line in enumerate(lines)
        )

    def run(self, name: str, slot: float, took: float, *lines: str, began: float | None = None, **facts: Any) -> Run:
        """A successful run of the wrapper, but for what `facts` say. Its steps share its time, up to its stage."""
        job, began = self.config.job(name), began or slot + 1
        run_id = str(uuid.UUID(int=self.random.getrandbits(128), version=4))
        run = Run(Outcome.OK, began, began + took, slot=slot, id=run_id, key=values_for(job, slot)["key"], exit_code=0)
        run = replace(run, **{"origin": "own", "trigger": "schedule", "host": hostname(), **facts})
        names = [step.name for step in job.steps]
        names = names[: names.index(run.stage) + 1] if run.stage else names
        steps = [
            StepRecord(step, Outcome.OK, began + n * took / len(names), began + (n + 1) * took / len(names), 0)
            for n, step in enumerate(names)
        ]
        if run.stage:
            steps[-1] = replace(steps[-1], outcome=run.outcome, ended=run.ended, exit_code=run.exit_code)
        log = log_path(job, began, run_id) if lines else None
        if log:
            self.write(log, self.stamped(name, began, took, list(lines)), began + took)
        return replace(run, steps=tuple(steps), log=log)

    def keep(self, name: str, runs: list[Run]) -> None:
        self.store.save_runs(name, *runs)
        self.store.add_notes(Wrapped(name, runs[0].time))
