"""The rows for tables in PostgreSQL and MariaDB, which are filled by the servers themselves."""

import os
from contextlib import contextmanager

from tests import databases
from tests.bench.datasets import job_table
from tests.bench.histories import DAY, make_jobs
from tests.bench.report import Result
from tests.bench.target_rows import time_status

TABLE_ROWS = int(os.environ.get("BENCH_TABLE_ROWS", 10_000_000))
LABELS = {"postgres": "PostgreSQL", "mysql": "MariaDB"}
NUMBERS = {"postgres": "generate_series(0, {}) AS numbers(seq)", "mysql": "seq_0_to_{}"}
AS_TIME = {"postgres": "to_timestamp({})", "mysql": "from_unixtime({})"}
ANALYZE = {"postgres": "VACUUM ANALYZE {}", "mysql": "ANALYZE TABLE {}"}


def fill_ledger(database, jobs, runs):
    """Make a ledger of daily jobs, in which only the first job's last run has failed. Return the jobs' tables."""
    database.sql("CREATE TABLE slots (job varchar(20), latest bigint)")
    database.insert("slots", [{"job": job.name, "latest": job.latest_slot()} for job in jobs])
    database.sql(
        "CREATE TABLE runs (id SERIAL, job varchar(20), started_at MOMENT, finished_at MOMENT, status varchar(9))"
    )
    start, end = (AS_TIME[database.dialect].format(f"latest - seq * {DAY} + {seconds}") for seconds in (1, 2))
    status = f"CASE WHEN seq = 0 AND job = '{jobs[0].name}' THEN 'failed' ELSE 'ok' END"
    database.sql(
        f"INSERT INTO runs (job, started_at, finished_at, status) SELECT job, {start}, {end}, {status}"
        f" FROM {NUMBERS[database.dialect].format(runs - 1)}, slots ORDER BY seq DESC"
    )
    database.sql("CREATE INDEX runs_by_job ON runs (job, started_at)")
    database.sql(ANALYZE[database.dialect].format("runs"))
    return "".join(f"{job_table(job)}ledger = {database.setting('runs')}\n" for job in jobs)


def fill_queue(database, rows):
    """Make a queue that is done but for its last 5,000 entries, 8 of which a dead worker holds. Return its job's table."""
    database.sql("CREATE TABLE jobs (id SERIAL, status varchar(12), pid int, created_at MOMENT, payload text)")
    status = "CASE WHEN seq < 4992 THEN 'pending' WHEN seq < 5000 THEN 'processing' ELSE 'done' END"
    database.sql(
        f"INSERT INTO jobs (status, pid, created_at, payload) SELECT {status}, {2**22 + 1}, now(), md5(concat(seq))"
        f" FROM {NUMBERS[database.dialect].format(rows - 1)} ORDER BY seq DESC"
    )
    database.sql("CREATE INDEX jobs_by_status ON jobs (status)")
    database.sql(ANALYZE[database.dialect].format("jobs"))
    return f"[jobs.job-0000]\nqueue = {database.setting('jobs')}\n"


@contextmanager
def _session():
    databases.begin_session()
    try:
        yield
    finally:
        databases.end_session()


def _config(harness, name, tables):
    config = harness.folder / name / "config.toml"
    config.parent.mkdir(exist_ok=True)
    config.write_text(f'state_dir = "state"\n[defaults]\ntimezone = "UTC"\n{tables}')
    return config


def servers(harness):
    """`status`, a table with an index in a database server"""
    with _session():
        for dialect, label in LABELS.items():
            with databases.new_database(dialect) as database:
                tables = fill_ledger(database, make_jobs(1000, DAY), TABLE_ROWS // 1000)
                cost = time_status(harness, _config(harness, f"{dialect}-ledger", tables))
                yield Result(f"{label}, {TABLE_ROWS:,} runs of 1,000 jobs", cost, 3)
                cost = time_status(harness, _config(harness, f"{dialect}-queue", fill_queue(database, TABLE_ROWS)))
                yield Result(f"{label}, a queue of {TABLE_ROWS:,}", cost, 3)


ROWS = (servers,)
