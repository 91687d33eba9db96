"""Writing records in each format, and reading them back."""

import csv
import io
import json
import os
import sqlite3
import tempfile
import time
import traceback
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from console.model.job import Source
from console.model.records import TimeWindow
from console.records.reader import SourceReader
from console.text.words import iso

T0 = 1_799_049_600  # 2027-01-04T08:00:00Z
ALL = TimeWindow(0)
NAMES = ["runs.jsonl", "runs.json", "runs.csv", "runs.log", "runs.db", "indexed.db"]


def at(minutes):
    """Return the ISO time that is so many minutes after T0."""
    return iso(T0 + minutes * 60)


def minutes(time):
    """Return how many minutes after T0 a time is."""
    return None if time is None else (time - T0) / 60


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def sql(path, script):
    """Run a script on a SQLite file, and return its path."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def rows(path, query):
    """Return the rows that a query gives from a SQLite file."""
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def write(path, records):
    """Write records in the format that the file's name suggests, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    keys = list(dict.fromkeys(key for record in records for key in record))
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("DROP TABLE IF EXISTS records")
            connection.execute(f"CREATE TABLE records ({', '.join(map(repr, keys))})")
            values = [[record.get(key) for key in keys] for record in records]
            connection.executemany(f"INSERT INTO records VALUES ({', '.join('?' * len(keys))})", values)
            if path.stem == "indexed":
                columns = [key for key in ("job", "started_at", "ts") if key in keys][: 1 + ("job" in keys)]
                connection.execute(f"CREATE INDEX by_time ON records ({', '.join(columns or map(repr, keys[:1]))})")
    elif path.suffix == ".csv":
        text = io.StringIO()
        writer = csv.DictWriter(text, keys)
        writer.writeheader()
        writer.writerows(records)
        path.write_text(text.getvalue())
    elif path.suffix == ".log":
        pairs = (
            [f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in record.items() if v is not None]
            for record in records
        )
        path.write_text("".join(" ".join(line) + "\n" for line in pairs))
    else:
        path.write_text(jsonl(records) if path.suffix == ".jsonl" else json.dumps(records, indent=2))
    return path


def read_runs(path, job="blog", span=ALL, role="ledger", **settings):
    return SourceReader().runs(Source(role, str(path), **settings), job, span)


def read_entries(path, **settings):
    return SourceReader().entries(Source("queue", str(path), **settings), "blog")


def outcomes(reading):
    """Check that a reading has no problems, and return each run's minute and outcome."""
    assert reading.report.problems == ()
    return [(minutes(run.time), run.outcome) for run in reading.items]


def statuses(reading):
    """Check that a reading has no problems, and return each entry's id and status."""
    assert reading.report.problems == ()
    return [(entry.id, entry.status) for entry in reading.items]


def refusal(reading):
    """Check that a source was refused as unreadable, and return the reason."""
    assert (reading.items, reading.report.readable) == ((), False)
    assert "please report" not in reading.report.problems[0]
    return reading.report.problems[0]


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="acts as other users")
OWNER, STRANGER = 61001, 61002


@contextmanager
def public_folder():
    """Make a folder that other users can reach, unlike pytest's own."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


def in_child(work, uid=None):
    """Return the result of `work` in a forked process, which may be another user's, or None if that was killed."""
    receive, send = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            if uid is not None:
                os.setgroups([])
                os.setgid(uid)
                os.setuid(uid)
            os.write(send, json.dumps({"result": work()}).encode())
        except BaseException:
            os.write(send, json.dumps({"error": traceback.format_exc()}).encode())
        finally:
            os._exit(0)
    os.close(send)
    with open(receive) as pipe:
        answer = json.loads(pipe.read() or "{}")
    os.waitpid(pid, 0)
    assert "error" not in answer, answer["error"]
    return answer.get("result")


def status_of(site, sources, *arguments):
    """Return what `status --json` says of each job, given each job's table of config."""
    site.configure("".join(f"[jobs.{name}]\n{table}\n" for name, table in sources.items()))
    return {job["name"]: job for job in site.json("status", *arguments)["jobs"]}


def states_of(site, sources, *arguments):
    """Return each job's state, given each job's table of config."""
    return {name: job["state"] for name, job in status_of(site, sources, *arguments).items()}


def age(path, seconds):
    """Make a file look as if it was last written so many seconds ago."""
    os.utime(path, (time.time() - seconds,) * 2)
    return path
