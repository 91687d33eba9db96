"""Verdicts that rest on real processes and locks, and a board that is kept open."""

import json
import os
import random
import subprocess
import threading
import time

import pytest

from console.host.lock_status import inspect_lock
from console.host.pool import TimeoutPool
from console.model.job import OwnLock
from console.status import board as board_module
from console.status.board import BoardBuilder
from console.status.recap import mark_looked, recap_since
from console.text.words import iso
from tests.support import at, wait_for

MANIFESTS = '[jobs.job]\nmanifests = "m/*.json"\ntimeout = "10m"\n'


def test_a_worker_is_running_then_hung_then_crashed(site):
    worker = site.spawn(["sleep", "60"])
    site.write("m/1.json", {"started_at": iso(time.time()), "pid": worker.pid})
    site.configure(MANIFESTS)
    assert [site.report(now=now).state for now in (None, time.time() + 700)] == ["running", "hung"]
    worker.kill()
    wait_for(lambda: site.report().state == "crashed")  # as a zombie, before anyone has waited for it


def test_a_pid_that_now_belongs_to_a_newer_process_proves_nothing(site):
    site.write("m/1.json", {"started_at": iso(time.time() - 700), "pid": site.spawn(["sleep", "60"]).pid})
    assert site.configure(MANIFESTS).report().state == "stale"


def test_process_text_vouches_for_a_run_with_no_pid(site):
    worker = site.spawn(["sh", "-c", "sleep 60; :", str(site.folder / "worker")])
    site.write("m/1.json", {"started_at": iso(time.time())})
    site.configure(MANIFESTS + f'process = "{site.folder}/worker"')
    wait_for(lambda: site.report().state == "running")
    site.close()
    assert worker.poll() is not None and site.report().state == "crashed"


@pytest.mark.parametrize("script", ["flock job.lock sleep 60", "exec 9>job.lock; flock -n 9; sleep 60"])
def test_a_lock_held_with_no_open_run_ends_as_hung(site, script):
    site.configure('[jobs.job]\nlock = "job.lock"\ntimeout = "10m"')
    site.spawn(["sh", "-c", script])
    wait_for(lambda: site.report().state == "running")
    assert site.report(now=time.time() + 700).state == "hung"


def test_looking_at_a_lock_never_makes_the_job_fail_to_take_it(site):
    lock = OwnLock(str(site.write("job.lock", "")))
    job = site.spawn(["sh", "-c", "for n in $(seq 150); do flock -n job.lock true || exit 1; done"])
    while job.poll() is None:
        inspect_lock(lock)
    assert job.returncode == 0


@pytest.mark.parametrize("kind", ["pidfile", "dir"])
def test_a_pidfile_or_folder_is_held_only_by_a_verified_owner(site, kind):
    owner = site.spawn(["sleep", "60"])
    pidfile, lock = ("lock", "lock/pid")[kind == "dir"], OwnLock(str(site.folder / "lock"), kind)
    site.write(pidfile, "")
    assert inspect_lock(lock).held is None
    site.write(pidfile, f"{owner.pid}\n")
    assert inspect_lock(lock).held is True
    site.close()
    assert inspect_lock(lock).held is False


def test_looking_leaves_no_trace_in_a_jobs_folder(site):
    site.write_lines("job/runs.jsonl", [{"started_at": iso(time.time()), "status": "ok"}])
    subprocess.run(
        ["sqlite3", site.folder / "job/runs.db", "pragma journal_mode=wal; create table r (start, status)"],
        capture_output=True,
    )
    before = {path: path.stat().st_mtime_ns for path in (site.folder / "job").iterdir()}
    site.configure('[jobs.job]\nledger = ["job/runs.jsonl", "job/runs.db"]\nlock = "job/lock"').report()
    assert {path: path.stat().st_mtime_ns for path in (site.folder / "job").iterdir()} == before


@pytest.mark.parametrize("seed", range(4))
def test_the_cached_board_is_the_one_that_a_fresh_read_gives(site, seed):
    chance, now, rows = random.Random(seed), at("2026-06-01T00:00Z"), []
    ledger = site.write("runs.jsonl", "")
    site.write("m/keep", "")
    site.configure(
        '[jobs.a]\nschedule = "*/10 * * * *"\nledger = "runs.jsonl*"\n'
        '[jobs.b]\nschedule = "@hourly"\ntype = "sequence"\nledger = "runs.jsonl"\nmanifests = "m/*.json"\n'
        '[jobs.c]\nschedule = "every 20m"\nledger = "runs.jsonl"\n',
        'window = "3h"',
    )
    kept = BoardBuilder(site.config())
    for step in range(60):
        now += chance.choice([1, 30, 600, 3000])
        row = {"job": chance.choice("abc"), "started_at": iso(now - chance.choice([0, 0, 900]))}
        row["status"] = chance.choice(["ok", "ok", "failed", "skipped", "running"])
        change = chance.choice(["append"] * 5 + ["rewrite", "rotate", "manifest", "nothing"])
        if change == "append":
            rows.append(row)
            with ledger.open("a") as file:
                file.write(json.dumps(row) + "\n")
        elif change == "rewrite":
            rows = [{**each, "status": chance.choice(["ok", "failed"])} for each in rows[1:]]
            site.write_lines("runs.jsonl", rows)
        elif change == "rotate":
            ledger.rename(site.folder / "runs.jsonl.1")
            site.write_lines("runs.jsonl", rows := [row])
        elif change == "manifest":
            site.write(f"m/{step % 5}.json", {**row, "job": "b"})
        for cached, fresh in zip(kept.refresh(now).jobs, BoardBuilder(site.config()).refresh(now).jobs, strict=True):
            assert (cached.state, cached.findings, cached.slots) == (fresh.state, fresh.findings, fresh.slots)


def test_an_unchanged_job_keeps_its_report_and_a_change_shows_at_once(site):
    site.write_lines("runs.jsonl", [{"started_at": iso(time.time() - 60), "status": "ok"}])
    board = BoardBuilder(site.configure('[jobs.job]\nledger = "runs.jsonl"').config())
    assert board.refresh().jobs[0] is board.refresh().jobs[0]
    site.write_lines("runs.jsonl", [{"started_at": iso(time.time() - 60), "status": "failed"}])
    assert board.refresh().jobs[0].state == "failed"


def test_work_that_hangs_holds_up_no_other_and_is_not_started_twice():
    release, started = threading.Event(), []

    def task(name):
        started.append(name)
        return release.wait(30) if name == "hung" else name

    pool = TimeoutPool()
    assert [pool.run(["hung", "a", "b"], task, 0.5) for _ in range(2)] == [{"a": "a", "b": "b"}] * 2
    assert started.count("hung") == 1
    release.set()


def test_a_job_whose_files_do_not_answer_is_unknown(site, monkeypatch):
    site.write_lines("runs.jsonl", [{"started_at": iso(time.time()), "status": "ok"}])
    board = BoardBuilder(
        site.configure('[jobs.a]\nledger = "mount/runs.jsonl"\n[jobs.b]\nledger = "runs.jsonl"').config()
    )
    release, stat = threading.Event(), os.stat
    monkeypatch.setattr(board_module, "FIRST_PATIENCE", 0.5)
    monkeypatch.setattr(
        os, "stat", lambda path, **more: ("/mount" in str(path) and release.wait(30), stat(path, **more))[1]
    )
    assert [(each.state, each.reason) for each in board.refresh().jobs] == [
        ("unknown", "its files are not answering"),
        ("ok", "succeeded"),
    ]
    release.set()


def test_the_recap_reaches_back_to_the_last_look_up_to_a_week(site):
    config, day = site.configure("").config(), 86400
    assert recap_since(config, 100 * day) == 99 * day
    mark_looked(config, 97 * day)
    assert [recap_since(config, now * day) / day for now in (97.5, 100, 110)] == [96.5, 97, 103]
