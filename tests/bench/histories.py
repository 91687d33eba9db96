"""Believable histories that end now, written as jobs and runroll write them."""

import json
import random
import sqlite3
import time
from contextlib import closing
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from console.model.notes import ScheduleSeen, Wrapped
from console.model.records import Outcome, Process, Run, StepRecord
from console.schedule.schedule import schedule_as_text
from console.state.database import database_path
from console.state.rows import RUN_COLUMNS, run_row
from console.state.writer import StateWriter

MINUTE, HOUR, DAY = 60, 3600, 86400
ERROR = "upstream answered 503 for /v2/export"


class PeriodicJob(NamedTuple):
    """A job's name, how often it runs, and how far into each period."""

    name: str
    period: int
    offset: int = 0
    timezone: str = "UTC"

    @property
    def schedule(self):
        hour, minute = divmod(self.offset // 60, 60)
        return ({MINUTE: "* * * * *", HOUR: f"{minute} * * * *", DAY: f"{minute} {hour} * * *"}[self.period],)

    def latest_slot(self):
        """Return the job's last slot before now."""
        return (int(time.time()) - self.offset) // self.period * self.period + self.offset


class PastRun(NamedTuple):
    """One generated run of a job."""

    job: str
    id: str
    slot: int
    started: int
    ended: int
    failed: bool


def make_jobs(count, period):
    """Return jobs with the same period, whose slots are spread through it."""
    return [PeriodicJob(f"job-{number:04}", period, number * 37 * 60 % period) for number in range(count)]


def past_runs(jobs, runs, failing=0.01):
    """Yield `runs` runs of each job, oldest first. The first job's last run has failed, so that job is the worst."""
    rng = random.Random(runs)
    latest_slots = sorted((job.latest_slot(), job) for job in jobs)
    for age in range(runs - 1, -1, -1):
        for last, job in latest_slots:
            slot = last - age * job.period
            if age == 0:
                failed = job is jobs[0]
                seconds = 0
            else:
                failed = rng.random() < failing
                seconds = int(rng.random() * min(job.period / 3, 200))
            yield PastRun(job.name, f"{rng.getrandbits(64):016x}", slot, slot + 1, slot + 1 + seconds, failed)


@lru_cache(64)
def _iso_date(number):
    return time.strftime("%Y-%m-%d", time.gmtime(number * DAY))


def iso_time(seconds):
    """Format a Unix time, quickly enough for millions of rows."""
    day, rest = divmod(seconds, DAY)
    return f"{_iso_date(day)}T{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}Z"


def json_line(run):
    """Return a run as a line of a JSON Lines ledger."""
    ending = f'"failed", "exit_code": 1, "error": "{ERROR}"' if run.failed else '"ok", "exit_code": 0, "error": null'
    return (
        f'{{"run_id": "{run.id}", "job": "{run.job}", "started_at": "{iso_time(run.started)}", '
        f'"finished_at": "{iso_time(run.ended)}", "items": {run.ended % 500}, "status": {ending}}}\n'
    )


def write_jsonl(path, history):
    """Write runs as a JSON Lines ledger."""
    with open(path, "w") as file:
        file.writelines(map(json_line, history))


def write_sqlite(path, history, *, indexed):
    """Write runs as a SQLite ledger, with or without an index by job and start."""

    def values(run):
        ending = ("failed", 1, ERROR) if run.failed else ("ok", 0, None)
        return run.id, run.job, iso_time(run.started), iso_time(run.ended), run.ended % 500, *ending

    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute(
            "CREATE TABLE runs (run_id TEXT, job TEXT, started_at TEXT, finished_at TEXT, items INTEGER,"
            " status TEXT, exit_code INTEGER, error TEXT)"
        )
        database.executemany("INSERT INTO runs VALUES (?,?,?,?,?,?,?,?)", map(values, history))
        if indexed:
            database.execute("CREATE INDEX runs_by_job ON runs (job, started_at)")


def write_records(path, records):
    """Write records as JSON Lines, plain text or a table with an index, as the path's suffix says."""
    if path.suffix != ".db":
        as_line = json.dumps if path.suffix == ".jsonl" else _as_plain_text
        with open(path, "w") as file:
            file.writelines(as_line(record) + "\n" for record in records)
        return
    first = next(records)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE runs ({', '.join(first)})")
        database.executemany(f"INSERT INTO runs VALUES (:{', :'.join(first)})", chain([first], records))
        database.execute("CREATE INDEX runs_by_job ON runs (job, ts)")


def _as_plain_text(record):
    return " ".join(record.values())


def write_manifests(folder, history):
    """Create a folder with a manifest for each run."""
    folder.mkdir()
    for run in history:
        (folder / f"{run.id}.json").write_text(json_line(run))


def write_state_database(state_dir, jobs, history, **overrides):
    """Record runs as the wrapper would have. `overrides` sets fields of every run."""
    process = Process(4411, 123456789, "0b0e7c1e-5c1d-4f0e-9a57-3d1c2b7a9e11/4026531836")

    def template(outcome, code, reason):
        steps = (StepRecord("main", outcome, 1.7e9, 1.7e9 + 20, code),)
        facts = {"exit_code": code, "reason": reason, "steps": steps, "group": process, "wrapper": process}
        run = Run(**{"outcome": outcome, "host": "web1", "trigger": "schedule", **facts, **overrides})
        return dict(zip(RUN_COLUMNS, run_row(run), strict=True))

    success = template(Outcome.OK, 0, "")
    failure = template(Outcome.FAILED, 1, "the command exited 1")

    def values(run):
        times = {"started": run.started, "ended": run.ended, "slot": run.slot}
        identity = {"id": run.id, "key": f"{run.job}:{iso_time(run.slot)}"}
        row = (failure if run.failed else success) | times | identity
        return run.job, *row.values()

    notes = [Wrapped(job.name, 1.0) for job in jobs]
    StateWriter(str(state_dir)).add_notes(*notes, *(ScheduleSeen(job.name, 1.0, schedule_as_text(job)) for job in jobs))
    names = ", ".join(f'"{column}"' for column in RUN_COLUMNS)
    with closing(sqlite3.connect(database_path(state_dir))) as database, database:
        database.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
        database.executemany(
            f"INSERT INTO runs (job, {names}) VALUES (?{', ?' * len(RUN_COLUMNS)})", map(values, history)
        )
        database.execute(
            "INSERT INTO notes (job, kind, at, subject, text, number)"
            " SELECT job, 'ping', ended, id, 'success delivered', 1 FROM runs"
        )


def write_queue(path, count):
    """Write a queue whose entries are all published but the last, which is still in processing."""
    entries = [{"id": f"t-{n}", "title": f"Topic {n}", "status": "published"} for n in range(count - 1)]
    path.write_text(json.dumps([*entries, {"id": "t-last", "title": "Last", "status": "processing"}], indent=2))


def write_log(path, size, search_text, last_line):
    """Write a megabyte for each minute up to now. `search_text` is on one line, nine tenths of the way through."""
    rng = random.Random(0)
    lines = "".join(
        f"@:{n * 60 // 8000:02}.{n % 1000:03}Z {rng.choice(['INFO'] * 9 + ['WARN'])} worker-{rng.randrange(16)}"
        f" request={rng.getrandbits(64):016x} path=/v2/orders/{rng.randrange(10**6)} status=200"
        f" took={rng.randrange(900)}ms rows={rng.randrange(5000)} cache hit\n"
        for n in range(8000)
    ).encode()
    minutes = size // len(lines.replace(b"@", b"x" * 16))
    with open(path, "wb") as file:
        for minute in range(minutes):
            prefix = iso_time(int(time.time()) - (minutes - minute) * 60)[:16]
            file.write(lines.replace(b"@", prefix.encode()))
            if minute == minutes * 9 // 10:
                file.write(f"{prefix}:59.999Z INFO {search_text}\n".encode())
            if minute == minutes - 1:
                file.write(f"{prefix}:59.999Z INFO {last_line}\n".encode())
