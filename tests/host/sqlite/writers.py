"""SQLite databases, and real processes that write them with no busy timeout."""

import subprocess
import sys
from contextlib import contextmanager

from tests.records.samples import T0, sql

MODES = ["DELETE", "TRUNCATE", "PERSIST", "MEMORY", "OFF", "WAL"]
JOURNALLED = ["DELETE", "TRUNCATE", "PERSIST", "WAL"]
INSERT = f"INSERT INTO runs VALUES ({T0} + 60, 'failed', '')"


def spilling_update(status):
    """Return SQL for an open transaction too large for its cache, so its new status is on disk uncommitted."""
    rows = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100) SELECT randomblob(3000) FROM n"
    return f"PRAGMA cache_size = 1; BEGIN; UPDATE runs SET status = '{status}'; INSERT INTO bulk {rows}"


def make_ledger(folder, mode="DELETE", name="runs.db", status="ok", time=T0):
    """Create a ledger with one run, in a journal mode, and return its path."""
    tables = "CREATE TABLE runs (ts, status, note); CREATE TABLE bulk (data)"
    return sql(
        folder / name, f"PRAGMA journal_mode = {mode}; {tables}; INSERT INTO runs VALUES ({time}, '{status}', '')"
    )


def file_contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@contextmanager
def writer_process(path):
    """Start a writer. Give its process, and a function that has it run SQL and returns the last rows as text."""
    script = """if True:
        import sqlite3, sys
        connection = sqlite3.connect(sys.argv[1], timeout=0, isolation_level=None)
        for line in sys.stdin:
            for statement in line.split(";"):
                rows = connection.execute(statement).fetchall()
            print(rows, flush=True)
        connection.close()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as process:

        def run(statements):
            print(statements, file=process.stdin)
            answer = process.stdout.readline()
            assert answer, "the writer failed"
            return answer.strip()

        yield process, run
