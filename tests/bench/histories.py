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


class Series(NamedTuple):
    """A job's name, how often it runs, and how far into each period."""

    name: str
    period: int
    offset: int = 0
    timezone: str = "UTC"

    @property
    def schedule(self):
        hour, minute = divmod(self.offset // 60, 60)
        return ({MINUTE: "* * * * *", HOUR: f"{minute} * * * *", DAY: f"{minute} {hour} * * *"}[self.period],)

    def latest(self):
        return (int(time.time()) - self.offset) // self.period * self.period + self.offset


class Row(NamedTuple):
    job: str
    id: str
    slot: int
    started: int
    ended: int
    failed: bool


def fleet(count, period):
    return [Series(f"job-{number:04}", period, number * 37 * 60 % period) for number in range(count)]


def rows(jobs, runs, failing=0.01):
    """Oldest first, the jobs interleaved. The first job's last run has failed, so it is the worst."""
    chance = random.Random(runs)
    latest = sorted((job.latest(), job) for job in jobs)
    for age in range(runs - 1, -1, -1):
        for last, job in latest:
            slot = last - age * job.period
            failed = job is jobs[0] if age == 0 else chance.random() < failing
            took = int(chance.random() * min(job.period / 3, 200)) if age else 0
            yield Row(job.name, f"{chance.getrandbits(64):016x}", slot, slot + 1, slot + 1 + took, failed)


@lru_cache(64)
def _day(number):
    return time.strftime("%Y-%m-%d", time.gmtime(number * DAY))


def stamp(seconds):
    day, rest = divmod(seconds, DAY)
    return f"{_day(day)}T{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}Z"


def json_line(row):
    ending = f'"failed", "exit_code": 1, "error": "{ERROR}"' if row.failed else '"ok", "exit_code": 0, "error": null'
    return (
        f'{{"run_id": "{row.id}", "job": "{row.job}", "started_at": "{stamp(row.started)}", '
        f'"finished_at": "{stamp(row.ended)}", "items": {row.ended % 500}, "status": {ending}}}\n'
    )


def write_jsonl(path, history):
    with open(path, "w") as file:
        file.writelines(map(json_line, history))


def write_sqlite(path, history, *, indexed):
    def values(row):
        ending = ("failed", 1, ERROR) if row.failed else ("ok", 0, None)
        return row.id, row.job, stamp(row.started), stamp(row.ended), row.ended % 500, *ending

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
    """As JSON Lines, plain text or a table with an index, by the name."""
    if path.suffix != ".db":
        spell = json.dumps if path.suffix == ".jsonl" else lambda record: " ".join(record.values())
        with open(path, "w") as file:
            file.writelines(spell(record) + "\n" for record in records)
        return
    first = next(records)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE runs ({', '.join(first)})")
        database.executemany(f"INSERT INTO runs VALUES (:{', :'.join(first)})", chain([first], records))
        database.execute("CREATE INDEX runs_by_job ON runs (job, ts)")


def write_manifests(folder, history):
    folder.mkdir()
    for row in history:
        (folder / f"{row.id}.json").write_text(json_line(row))


def write_store(state_dir, jobs, history, **unlike):
    """As if the wrapper had run them. `unlike` is whatever sets these runs apart from ordinary ones."""
    process = Process(4411, 123456789, "0b0e7c1e-5c1d-4f0e-9a57-3d1c2b7a9e11/4026531836")

    def template(outcome, code, reason):
        steps = (StepRecord("main", outcome, 1.7e9, 1.7e9 + 20, code),)
        facts = {"exit_code": code, "reason": reason, "steps": steps, "group": process, "wrapper": process}
        run = Run(**{"outcome": outcome, "host": "web1", "trigger": "schedule", **facts, **unlike})
        return dict(zip(RUN_COLUMNS, run_row(run), strict=True))

    templates = template(Outcome.OK, 0, ""), template(Outcome.FAILED, 1, "the command exited 1")

    def values(row):
        times = {"started": row.started, "ended": row.ended, "slot": row.slot}
        return row.job, *(
            templates[row.failed] | times | {"id": row.id, "key": f"{row.job}:{stamp(row.slot)}"}
        ).values()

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
    """All published but the last, which is still in processing."""
    entries = [{"id": f"t-{n}", "title": f"Topic {n}", "status": "published"} for n in range(count - 1)]
    path.write_text(json.dumps([*entries, {"id": "t-last", "title": "Last", "status": "processing"}], indent=2))


def write_log(path, size, needle, last_words):
    """A megabyte for each minute up to now. `needle` is on one line, nine tenths of the way through."""
    chance = random.Random(0)
    lines = "".join(
        f"@:{n * 60 // 8000:02}.{n % 1000:03}Z {chance.choice(['INFO'] * 9 + ['WARN'])} worker-{chance.randrange(16)}"
        f" request={chance.getrandbits(64):016x} path=/v2/orders/{chance.randrange(10**6)} status=200"
        f" took={chance.randrange(900)}ms rows={chance.randrange(5000)} cache hit\n"
        for n in range(8000)
    ).encode()
    minutes = size // len(lines.replace(b"@", b"x" * 16))
    with open(path, "wb") as file:
        for minute in range(minutes):
            prefix = stamp(int(time.time()) - (minutes - minute) * 60)[:16]
            file.write(lines.replace(b"@", prefix.encode()))
            for words in [needle] * (minute == minutes * 9 // 10) + [last_words] * (minute == minutes - 1):
                file.write(f"{prefix}:59.999Z INFO {words}\n".encode())
