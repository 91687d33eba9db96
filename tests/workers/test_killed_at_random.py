"""Eight workers on one PostgreSQL queue are killed at random, while an operator resets in a loop.

TEST_WORKERS_SECONDS sets for how long.
"""

import os
import random
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise
from pathlib import Path
from threading import Event

from tests.databases import new_database
from tests.support import wait_for

SECONDS = float(os.environ.get("TEST_WORKERS_SECONDS", "8"))
WORKERS = 8
TABLES = """
    CREATE TABLE jobs (id SERIAL, status text DEFAULT 'pending', locked_by text, locked_at MOMENT);
    CREATE TABLE claims (id SERIAL, job int, pid int, at MOMENT DEFAULT clock_timestamp());
    CREATE TABLE endings (job int, was_held boolean)
"""
TOP_UP = "INSERT INTO jobs (status) SELECT 'pending' FROM generate_series(1, 20 - (SELECT count(*) FROM jobs WHERE {}))"


def reset_until(is_over, site, applied):
    """Reset again and again. Force is used only for an entry that has had the bad luck of three kills."""
    while not is_over.is_set():
        done = site.run("reset", "job", "--yes")
        if "repeated crashes" in done.stdout and "the entry itself may be the cause" in " ".join(done.stdout.split()):
            done = site.run("reset", "job", "--yes", "--force", "--reason", "it was only unlucky")
        assert done.returncode in (0, 3), done
        if " is pending" in done.stdout:
            applied.append(done)


def test_no_entry_is_lost_and_none_is_held_by_two_live_workers(site):
    script = shutil.copy(Path(__file__).with_name("queue_worker.py"), site.folder)
    chance, seeds, killed_at, applied, is_over = random.Random(16), count(), {}, [], Event()
    with new_database("postgres") as database, ThreadPoolExecutor(1) as pool:
        database.sql(TABLES)
        site.configure(f'[jobs.job]\ntype = "worker"\nprocess = "{script}"\nqueue = {database.setting("jobs")}')

        def start():
            return site.spawn([sys.executable, script, database.url, str(next(seeds))])

        def keep_busy(seconds):
            database.sql(TOP_UP.format("status = 'pending'"))
            time.sleep(seconds)

        workers = [start() for _ in range(WORKERS)]
        wait_for(lambda: keep_busy(0.1) or database.sql("SELECT count(DISTINCT pid) FROM claims") == [(WORKERS,)], 90)
        operator = pool.submit(reset_until, is_over, site, applied)
        try:
            ends = time.monotonic() + SECONDS
            while time.monotonic() < ends or not (applied or operator.done() or time.monotonic() > ends + 90):
                keep_busy(chance.uniform(0.1, 1.2))
                victim = workers.pop(chance.randrange(WORKERS))
                killed_at[victim.pid] = time.time()
                victim.kill()
                victim.wait()
                workers.append(start())
            during_kills = len(applied)
            wait_for(lambda: operator.done() or not database.sql("SELECT 1 FROM jobs WHERE status <> 'done'"), 90)
        finally:
            is_over.set()
            state = site.job()["state"]
            site.close()
        operator.result()

        ids = database.sql("SELECT id FROM jobs ORDER BY id")
        assert database.sql("SELECT job, was_held FROM endings ORDER BY job") == [(id, True) for (id,) in ids]
        claims = database.sql("SELECT job, pid, extract(epoch FROM at)::float FROM claims ORDER BY job, id")
        retaken = [(first[1], second[2]) for first, second in pairwise(claims) if first[0] == second[0]]
        assert [pid for pid, at in retaken if killed_at.get(pid, at) >= at] == []
        assert (bool(retaken), bool(during_kills), state) == (True, True, "running")
        print(f"{len(ids)} entries, {len(killed_at)} kills, {len(retaken)} retaken, {len(applied)} resets")
