"""No source that fails to answer, and no rule that raises, keeps a job from starting or lets its work be repeated."""

import fcntl
import json
import os
import subprocess
import sys
import time

import pytest

from tests.support import DAY, ago, daily, daily_slot, utc

SHORT_DEADLINE = "from console.status import deadline; deadline.BLOCKED_SECONDS = deadline.SLOW_SECONDS = 1"
SLOW_MOUNT = (
    "import sys, time; from console.status import deadline; deadline.BLOCKED_SECONDS = 1; "
    "sys.addaudithook(lambda event, given: event == 'open' and '/slow/' in str(given[0]) and time.sleep({seconds}))"
)
FAULTY_RULE = "from console.rules.findings.missed_slots import MissedSlotsRule as R; R.findings = lambda *_: 1 / 0"
# Until a lease is given up, or 45 s pass, every open of the file blocks in the kernel, as on a dead mount.
HOLD_LEASE = """
import fcntl, os, signal, sys, time
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(os.open(sys.argv[1], os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held", flush=True)
time.sleep(600)
"""
PATIENCE = 35  # less than a lease lasts, so that a read which is waited for fails the test

needs_leases = pytest.mark.skipif(not hasattr(fcntl, "F_SETLEASE"), reason="only Linux has leases")


def block_reads_of(site, name):
    holder = site.spawn([sys.executable, "-c", HOLD_LEASE, name], stdout=subprocess.PIPE)
    with holder.stdout:
        assert holder.stdout.readline() == b"held\n"
    return holder


def run_with(site, patch, *arguments):
    """Run the real command, after a line of Python has changed something in it."""
    program = f"{patch}; from console.__main__ import start; start()"
    command = [sys.executable, "-c", program, "--config", str(site.path), *(arguments or ("run", "job"))]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE)


def configure(site, settings, command="echo >> starts"):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "{command}"\n{settings}')


def count_starts(site):
    return site.read("starts").count("\n")


def write_ledger(site):
    site.write_lines("ledger.jsonl", [{"started": utc(daily_slot(days_ago=1)), "status": "ok"}])


def leave_a_crash(site, settings=""):
    """Leave a dead run's manifest open and its entry in processing, which a healthy `run` would reset."""
    dead = subprocess.Popen(["true"])
    dead.wait()
    site.write("queue.json", [{"id": "a", "status": "processing", "pid": dead.pid}, {"id": "b", "status": "pending"}])
    site.write("runs/1.json", {"started": ago(60), "status": "running", "pid": dead.pid, "entry": "a"})
    write_ledger(site)
    sources = 'queue = "queue.json"\nmanifests = "runs/*.json"\nledger = "ledger.jsonl"'
    configure(site, f'safety = "idempotent"\n{sources}\n{settings}')


def status_of_first_entry(site):
    return json.loads(site.read("queue.json"))[0]["status"]


@needs_leases
@pytest.mark.parametrize("role", ["ledger", "manifests", "queue"])
def test_a_job_starts_once_though_a_source_is_blocked(site, server, role):
    site.write("source.json", [])
    site.write("ping.url", server.ping_url)  # with a monitor, the attempt reads the job's records too
    configure(site, f'{role} = "source.json"\nping_url = {{ file = "ping.url" }}')
    block_reads_of(site, "source.json")
    assert [run_with(site, SHORT_DEADLINE).returncode for _ in range(2)] == [0, 0]
    assert count_starts(site) == 1


@needs_leases
def test_a_blocked_heartbeat_is_never_opened(site):
    site.write("beat.json", {"at": ago(0)})
    configure(site, 'heartbeat = { path = "beat.json", field = "at" }')
    block_reads_of(site, "beat.json")
    no_deadline = "from console.status import deadline; deadline.BLOCKED_SECONDS = 600"
    assert (run_with(site, no_deadline).returncode, count_starts(site)) == (0, 1)


@needs_leases
def test_catchup_finds_an_overdue_job_whose_ledger_is_blocked(site):
    write_ledger(site)
    configure(site, 'type = "state"\nledger = "ledger.jsonl"')
    assert site.run_shifted(-2 * DAY, "run", "job").returncode == 0
    block_reads_of(site, "ledger.jsonl")
    listed = json.loads(run_with(site, SHORT_DEADLINE, "catchup", "--dry-run", "--json").stdout)
    assert [job["name"] for job in listed["jobs"]] == ["job"]


def test_a_source_that_is_slow_but_getting_on_is_waited_for(site):
    for day in range(20):
        site.write(f"slow/{day}.json", {"started": utc(daily_slot(day) + 1), "status": "ok"})
    configure(site, 'manifests = "slow/*.json"')
    done = run_with(site, SLOW_MOUNT.format(seconds=0.1))
    assert (done.returncode, done.stderr, count_starts(site)) == (0, "", 0)


def test_a_source_that_does_nothing_gets_only_the_shorter_deadline(site):
    site.write("slow/0.json", {})
    configure(site, 'manifests = "slow/*.json"')
    assert (run_with(site, SLOW_MOUNT.format(seconds=600)).returncode, count_starts(site)) == (0, 1)


@needs_leases
def test_a_run_says_which_source_it_went_on_without(site):
    write_ledger(site)
    configure(site, 'ledger = "ledger.jsonl"')
    block_reads_of(site, "ledger.jsonl")
    assert f"going on without {site.folder}/ledger.jsonl" in run_with(site, SHORT_DEADLINE).stderr


def test_a_ledger_that_is_a_fifo_does_not_hold_up_the_job(site):
    os.mkfifo(site.folder / "ledger.jsonl")
    configure(site, 'ledger = "ledger.jsonl"')
    assert (site.run("run", "job", timeout=PATIENCE).returncode, count_starts(site)) == (0, 1)


def test_a_pattern_that_outlasts_the_deadline_does_not_hold_up_the_job(site):
    site.write("slow.txt", f"{ago(0)} {'a' * 80}!\n")
    configure(site, r"""ledger = { path = "slow.txt", pattern = '^(?P<at>\S+) (?P<message>(a|aa)+)$' }""")
    patch = "from console.status import deadline; deadline.SLOW_SECONDS = 1; "
    patch += "from console.records import faults; faults.PATTERN_SECONDS = 600"
    assert (run_with(site, patch).returncode, count_starts(site)) == (0, 1)


def break_nothing(site):
    return "pass"


def block_the_ledger(site):
    block_reads_of(site, "ledger.jsonl")
    return SHORT_DEADLINE


def break_a_rule(site):
    return FAULTY_RULE


FAULTS = [pytest.param(block_the_ledger, marks=needs_leases), break_a_rule]


@pytest.mark.parametrize("fault", [break_nothing, *FAULTS])
def test_nothing_is_reset_after_a_fault(site, fault):
    leave_a_crash(site)
    assert (run_with(site, fault(site)).returncode, count_starts(site)) == (0, 1)
    assert status_of_first_entry(site) == ("pending" if fault is break_nothing else "processing")


@needs_leases
def test_the_blocked_files_of_a_job_on_the_same_queue_prevent_only_the_reset(site):
    leave_a_crash(site, '[jobs.other]\nsafety = "idempotent"\nqueue = "queue.json"\nledger = "other.jsonl"')
    site.write_lines("other.jsonl", [{"started": ago(3600), "status": "ok"}])
    block_reads_of(site, "other.jsonl")
    assert (run_with(site, SHORT_DEADLINE).returncode, count_starts(site)) == (0, 1)
    assert status_of_first_entry(site) == "processing"


@pytest.mark.parametrize("fault", [break_nothing, *FAULTS])
def test_nothing_is_pruned_after_a_fault(site, fault):
    write_ledger(site)
    configure(site, 'ledger = "ledger.jsonl"\nkeep_logs = "1h"')
    old_log = site.write("state/logs/job/20200101T000000Z-old.log", "old output\n")
    os.utime(old_log, (time.time() - 30 * DAY,) * 2)
    assert (run_with(site, fault(site)).returncode, count_starts(site)) == (0, 1)
    assert old_log.exists() == (fault is not break_nothing)


@pytest.mark.parametrize("fault", FAULTS)
def test_unsafe_work_is_not_repeated_after_a_fault(site, fault):
    write_ledger(site)
    configure(site, 'ledger = "ledger.jsonl"', command="echo >> starts; exit 1")
    assert site.run("run", "job").returncode == 1
    assert (run_with(site, fault(site)).returncode, count_starts(site)) == (3, 1)
