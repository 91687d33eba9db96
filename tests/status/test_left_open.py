"""A board that is left open neither grows nor waits on what does not answer."""

import gc
import json
import os
import sqlite3
import threading
import time
import tracemalloc
from contextlib import closing

import pytest
from msgspec.structs import replace

from console.backend.poller import INTERVAL, BoardPoller
from console.config import secrets
from console.host.locks import open_lock_file, try_lock
from console.host.pool import TimeoutPool
from console.model.records import Outcome, Run
from console.state.writer import StateWriter
from console.status import board as board_module
from console.status.assessment import EvidenceCollector
from console.status.board import BoardBuilder
from console.text import sanitizing as text
from console.text.words import iso
from tests.support import at


@pytest.fixture
def dead_mount(monkeypatch):
    """Make whatever touches a path with /mount/ in it wait until the test is over."""
    release = threading.Event()

    def hanging(real):
        return lambda path, *rest, **named: ("/mount/" in str(path) and release.wait(60), real(path, *rest, **named))[1]

    for name in ("stat", "lstat", "open"):
        monkeypatch.setattr(os, name, hanging(getattr(os, name)))
    for module, name in ((board_module, "FIRST_PATIENCE"), (board_module, "LATER_PATIENCE"), (secrets, "FILE_TIMEOUT")):
        monkeypatch.setattr(module, name, 0.5)
    yield
    release.set()


def test_an_hour_of_refreshes_leaves_nothing_behind(site, monkeypatch):
    now = at("2026-06-01T00:00Z")
    monkeypatch.setattr(time, "time", lambda: now)
    jobs = {"lines": 'ledger = "runs.jsonl"', "table": 'ledger = "runs.db"', "files": 'manifests = "m/*"', "own": ""}
    tables = (f'[jobs.{name}]\nschedule = "* * * * *"\n{source}\n' for name, source in jobs.items())
    config = site.configure("".join(tables), 'window = "10m"').config()
    ledger, folder = site.write("runs.jsonl", ""), site.write("m/.keep", "").parent

    def every_job_runs(minute):
        row = {"started_at": iso(now), "status": "failed" if minute % 7 == 0 else "ok"}
        with ledger.open("a") as file:
            file.write(json.dumps(row) + "\n")
        with closing(sqlite3.connect(site.folder / "runs.db")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS runs (started_at, status)")
            database.execute("INSERT INTO runs VALUES (:started_at, :status)", row)
        (folder / f"{minute}.json").write_text(json.dumps(row))
        (folder / f"{minute - 30}.json").unlink(missing_ok=True)
        StateWriter(config.state_dir).save_runs("own", Run(Outcome.OK, now, now, slot=now, id=str(minute)))

    def held_after(minutes, refreshes_a_minute):
        nonlocal now
        for minute in minutes:
            every_job_runs(minute)
            for _ in range(refreshes_a_minute):
                feed.refresh()
                now += 60 / refreshes_a_minute
        gc.collect()
        return len(gc.get_objects()), tracemalloc.get_traced_memory()[0]

    feed = BoardPoller(site.config, config)
    held_after(range(100), 1)
    tracemalloc.start()
    try:
        objects, size = held_after(range(100, 160), 1)  # by now the window is full, and all that is in it is traced
        more_objects, more_size = held_after(range(160, 220), int(60 / INTERVAL))
    finally:
        tracemalloc.stop()
    assert (feed.failure, [report.state for report in feed.board.jobs]) == ("", ["ok"] * 4)
    assert more_objects - objects < 200
    assert more_size - size < 40_000  # 22 bytes a refresh; an index takes 24 for each new line


def test_a_store_on_a_dead_mount_holds_up_only_its_own_jobs(site, dead_mount):
    site.write_lines("runs.jsonl", [{"started_at": iso(time.time()), "status": "ok"}])
    config = site.configure('[jobs.a]\nledger = "runs.jsonl"\n[jobs.b]\nledger = "runs.jsonl"').config()
    jobs = replace(config.jobs[0], state_dir=str(site.folder / "mount/state")), config.jobs[1]
    board = BoardBuilder(replace(config, jobs=jobs))
    assert [[report.state for report in board.refresh().jobs] for _ in range(2)] == [["unknown", "ok"]] * 2


def test_an_env_file_on_a_dead_mount_does_not_hold_up_the_config(site, dead_mount, monkeypatch):
    monkeypatch.setattr(text, "_secrets", ())
    site.write(".env", "API_KEY=k3Yq8wZr1")
    config = site.configure('[jobs.a]\nenv_file = "mount/.env"\n[jobs.b]\nenv_file = ".env"').config()
    assert (config.names, text.redact("it is k3Yq8wZr1")) == (("a", "b"), "it is ***")


def test_a_locked_store_is_reported_and_the_new_job_still_shown(site, monkeypatch):
    monkeypatch.setattr(board_module, "LATER_PATIENCE", 0.3)
    BoardBuilder(site.configure("[jobs.a]").config()).refresh()
    board = BoardBuilder(site.configure("[jobs.a]\n[jobs.b]").config())
    with open_lock_file(board.config.state_dir, ".store") as descriptor:
        assert try_lock(descriptor)
        shown = board.refresh()
    assert [report.job.name for report in shown.jobs] == ["a", "b"]
    assert shown.problems[0].message.endswith("state_dir is locked, or not answering")


def test_hundreds_of_hung_jobs_hold_up_no_other():
    release = threading.Event()
    names = [*map(str, range(200)), "fine"]
    assert TimeoutPool().run(names, lambda name: name == "fine" or release.wait(60), 1.5) == {"fine": True}
    release.set()


def test_in_the_console_a_slow_job_holds_up_no_other():
    release = threading.Event()

    def task(name):
        while name == "slow" and not release.is_set():
            pass
        return name

    try:
        assert TimeoutPool(eager=True).run(["slow", "quick"], task, 0.3) == {"quick": "quick"}
    finally:
        release.set()


def test_many_deaths_are_confirmed_by_one_more_look(site, monkeypatch):
    site.write("m/1.json", {"started_at": iso(time.time()), "pid": 2**22 + 1})
    board = BoardBuilder(site.configure("".join(f'[jobs.j{n}]\nmanifests = "m/*.json"\n' for n in range(5))).config())
    looks, begin = [], EvidenceCollector.begin
    monkeypatch.setattr(EvidenceCollector, "begin", lambda self: looks.append(begin(self)))
    assert [report.state for report in board.refresh().jobs] == ["crashed"] * 5
    assert len(looks) == 2


def test_a_run_that_ends_as_it_is_looked_at_is_not_a_crash(site, monkeypatch):
    record = {"started_at": iso(time.time()), "pid": 2**22 + 1}
    site.write("m/1.json", record)

    def ends(pid):
        site.write("m/1.json", record | {"status": "ok"})

    monkeypatch.setattr("console.status.processes.live_process", ends)
    assert site.configure('[jobs.job]\nmanifests = "m/*.json"').report().state == "ok"
