"""The jobs of one history, drawn at random, and the config that describes them."""

import json
import os
from dataclasses import dataclass, field

HOUR, DAY = 3600, 86400
GRACE = 300
SAFETIES = ("none", "none", "none", "idempotent", "guarded", "atomic")


@dataclass(frozen=True)
class Schedule:
    hours: int
    minute: int
    is_spelled_out: bool = False

    @property
    def period(self):
        return self.hours * HOUR

    def latest(self, time):
        return int(time - (time - self.minute * 60) % self.period)

    def next(self, time):
        return self.latest(time) + self.period

    def __str__(self):
        hours = ",".join(map(str, range(0, 24, self.hours)))
        if self.is_spelled_out:
            return f"oncalendar:*-*-* {hours}:{self.minute}:00"
        return f"{self.minute} {hours if self.hours > 4 else f'*/{self.hours}'} * * *"


@dataclass(frozen=True)
class Step:
    name: str
    safety: str = "none"
    has_probe: bool = False


@dataclass(eq=False)
class Job:
    name: str
    schedule: Schedule
    is_wrapped: bool
    type: str
    safety: str
    steps: tuple[Step, ...] = ()
    runs_steps: bool = False  # each step has a command; otherwise they are stages of one script
    has_probe: bool = False
    record: str | None = None  # a key of files.RECORDS
    records_pid: bool = False
    records_slot: bool = False
    ignores_slot: bool = False  # it does the latest slot, whichever it is asked for
    sign_of_life: str | None = None  # flock, pidfile or process
    queue: object = None
    timeout: int | None = None
    keep_history: int | None = None
    pings: bool = False
    keys: dict = field(default_factory=dict)  # more of its table, from job_keys.py
    probe_keys: dict = field(default_factory=dict)

    @property
    def is_sequence(self):
        return self.type == "sequence"

    @property
    def parts(self):
        """Return the steps, or the whole script as one."""
        return self.steps or (Step("all", self.safety, self.has_probe),)

    def is_safe_to_repeat(self, step):
        return self.safety == "idempotent" or step.safety != "none"

    def argv(self, step):
        return [f"./{self.name}.py", step.name] if self.runs_steps else [f"./{self.name}.py"]


def draw_schedule(dice, hours=None):
    return Schedule(hours or dice.choice((2, 6, 12, 24)), dice.choice((0, 10, 30)), dice.random() < 0.1)


def draw_job(dice, name, schedule, queue):
    def chance(odds):
        return dice.random() < odds

    kind = dice.choice(("moment", "state", "sequence", "sequence"))
    job = Job(name, schedule, chance(0.6), kind, dice.choice(SAFETIES), queue=queue)
    if chance(0.4):
        job.runs_steps = job.is_wrapped and chance(0.8)
        names = ("fetch", "send", "tidy")[: dice.choice((2, 2, 3))]
        job.steps = tuple(Step(each, dice.choice(SAFETIES), job.runs_steps and chance(0.25)) for each in names)
    else:
        job.has_probe = chance(0.2)
    if not job.is_wrapped or (not job.runs_steps and chance(0.3)):
        job.record = dice.choice(("start and end rows", "end rows", "table", "manifests"))
        job.records_pid, job.records_slot = chance(0.5), job.is_sequence or chance(0.3)
        job.ignores_slot = job.is_sequence and chance(0.1)
    if not job.runs_steps:
        job.sign_of_life = dice.choice((None, None, "flock", "pidfile", "process"))
    job.timeout = dice.choice((None, None, 900))
    job.keep_history = dice.choice((None, None, None, 2 * schedule.period))
    job.pings = job.is_wrapped and chance(0.3)
    return job


def config_text(jobs, records):
    lines = ['state_dir = "state"', 'alerts.failure = { command = "mail" }']
    for job in jobs:
        lines.append(f"[jobs.{job.name}]")
        lines += [f"{key} = {_toml(value)}" for key, value in _settings(job, records.get(job)).items() if value]
    return "\n".join(lines) + "\n"


def _settings(job, record):
    locks = {"flock": f"{job.name}.flock", "pidfile": {"path": f"{job.name}.pid", "kind": "pidfile"}}
    return {
        "user": str(os.geteuid()),
        "schedule": str(job.schedule),
        "type": job.type,
        "max_replay": job.is_sequence and 3,
        "safety": job.safety,
        "command": not job.runs_steps and job.argv(None),
        "steps": [_step_settings(job, step) for step in job.steps],
        "done_when": job.has_probe and _probe(job, job.parts[0]),
        **(record.settings() if record else {}),
        "queue": job.queue and job.queue.setting,
        "lock": locks.get(job.sign_of_life),
        "process": job.sign_of_life == "process" and f"{job.name}.py",
        "timeout": job.timeout and f"{job.timeout}s",
        "keep_history": job.keep_history and f"{job.keep_history // HOUR}h",
        "ping_url": job.pings and {"file": "ping-url"},
        **job.keys,
    }


def _step_settings(job, step):
    settings = {"name": step.name, "safety": step.safety}
    if job.runs_steps:
        settings["command"] = job.argv(step)
    if step.has_probe:
        settings["done_when"] = _probe(job, step)
    return settings


def _probe(job, step):
    return {"file": f"{job.name}-{step.name}-{{slot}}.out", "contains": "done", **job.probe_keys}


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)
