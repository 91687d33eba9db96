"""A job that is not judged in time is unknown for the true reason, and one that only lacks CPU is waited for."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from console.host import pool
from console.host.pool import TimeoutPool
from console.status import board as board_module
from console.status.board import BoardBuilder
from console.text.words import iso
from tests.support import wait_for

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="sets one thread's CPU and priority")

# `status`, with job `a` held up by the code in argv[1] as its ledger is looked for, and with shorter waits.
STATUS = """
import os, sys, time
from console.__main__ import start
from console.status import board as board_module
from console.host import pool

def starve(cpu_seconds):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.nice(19)
    work(cpu_seconds)

def work(cpu_seconds):
    print(file=sys.stderr, flush=True)
    while time.thread_time() < cpu_seconds:
        os.urandom(10_000)

def stat(path, **options):
    if str(path).endswith("a.jsonl") and delays:
        eval(delays.pop())
    return real_stat(path, **options)

delays, real_stat, os.stat = [sys.argv.pop(1)], os.stat, stat
board_module.FIRST_PATIENCE, pool.LONGEST_STALL = 0.5, float(sys.argv.pop(1))
start()
"""


def two_jobs(site):
    for name in "ab":
        site.write_lines(f"{name}.jsonl", [{"started_at": iso(time.time() - 60), "status": "ok"}])
    return site.configure('[jobs.a]\nledger = "a.jsonl"\n[jobs.b]\nledger = "b.jsonl"')


def start_status(site, delay, longest_stall=60):
    """Start `status` with one of the delays that STATUS defines."""
    command = [sys.executable, "-c", STATUS, delay, str(longest_stall), "--config", site.path, "status", "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def states_and_reasons(status):
    """Wait for `status` to end, and return each job's state and reason by name."""
    return {job["name"]: (job["state"], job["reason"]) for job in json.loads(status.communicate()[0])["jobs"]}


@pytest.fixture
def loaded_cpu():
    """Start a loop in the same session as `status`, since Linux may share a CPU evenly between sessions."""
    script = "import os\nos.sched_setaffinity(0, {min(os.sched_getaffinity(0))})\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", script]) as hog:
        yield
        hog.kill()


WELL = ("ok", "succeeded")


@on_linux
def test_a_job_that_gets_little_cpu_is_waited_for(site, loaded_cpu):
    assert states_and_reasons(start_status(two_jobs(site), "starve(0.02)")) == {"a": WELL, "b": WELL}


@on_linux
def test_a_job_that_gets_too_little_cpu_to_finish_is_unknown(site, loaded_cpu):
    found = states_and_reasons(start_status(two_jobs(site), "starve(60)", longest_stall=2))
    assert found["a"] == ("unknown", "this host is too busy to read its files")
    assert found["b"] in (WELL, found["a"])


@on_linux
def test_a_blocked_read_on_a_loaded_host_holds_up_only_its_own_job(site, loaded_cpu):
    found = states_and_reasons(start_status(two_jobs(site), "time.sleep(600)"))
    assert found == {"a": ("unknown", "its files are not answering"), "b": WELL}


def test_work_that_never_ends_is_unknown_and_holds_up_no_other(site):
    found = states_and_reasons(start_status(two_jobs(site), "work(600)", longest_stall=1.5))
    assert found == {"a": ("unknown", "its files are taking too long to read"), "b": WELL}


def test_time_spent_suspended_does_not_count(site):
    status = start_status(two_jobs(site), "work(0.3)", longest_stall=2.5)
    status.stderr.readline()
    status.send_signal(signal.SIGSTOP)
    time.sleep(2.6)
    status.send_signal(signal.SIGCONT)
    assert states_and_reasons(status) == {"a": WELL, "b": WELL}


def test_the_console_calls_a_slow_job_slow_and_shows_it_once_it_is_read(site, monkeypatch):
    board, release, stat = BoardBuilder(two_jobs(site).config(), "background"), threading.Event(), os.stat

    def slow_stat(path, **options):
        while str(path).endswith("a.jsonl") and not release.is_set():
            os.urandom(10_000)
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", slow_stat)
    monkeypatch.setattr(board_module, "LATER_PATIENCE", 0.5)
    try:
        assert [each.reason for each in board.refresh().jobs] == ["its files are taking too long to read", "succeeded"]
    finally:
        release.set()
    wait_for(lambda: [each.state for each in board.refresh().jobs] == ["ok", "ok"])


def test_the_console_does_not_wait_for_ever_for_its_only_job(monkeypatch):
    release = threading.Event()

    def task(name):
        while not release.is_set():
            pass

    monkeypatch.setattr(pool, "LONGEST_STALL", 0.3)
    try:
        assert TimeoutPool(eager=True).run(["only"], task, 0.1) == {}
    finally:
        release.set()
