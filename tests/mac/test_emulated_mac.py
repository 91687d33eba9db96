"""The branches for macOS, through the command line, on a Linux that answers as a Mac would."""

import fcntl
import os
import plistlib
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import DAY, daily, daily_slot, utc

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="emulates a Mac on Linux")

CRASHES_ONCE = """
echo '[{"id": "a", "status": "processing", "host": "laptop.local"}]' > q.json
test -e crashed || { touch crashed; kill -9 $PPID $$; }
echo '[{"id": "a", "status": "done"}]' > q.json
"""


@pytest.fixture
def mac(site, monkeypatch):
    monkeypatch.setenv("MAC", str(site.folder / "mac"))
    monkeypatch.setenv("PYTHONPATH", f"{Path(__file__).parent / 'emulation'}:{Path(__file__).parents[2]}")
    for name, text in {"name": "laptop.local", "boot": "BOOT-1", "uuid": "MAC-1", "root/empty": ""}.items():
        site.write(f"mac/{name}", text)
    return site


def with_failed_plist(mac, keys, job=""):
    """Install a plist with these keys, whose last run launchd says was killed, and make it the job's."""
    plist = {"Label": "com.me.blog", "Program": "/bin/true", "StandardErrorPath": "/blog.log", **keys}
    mac.write("mac/root/Library/LaunchDaemons/com.me.blog.plist", plistlib.dumps(plist).decode())
    answer = "#!/bin/sh\n[ $1 != list ] || printf 'PID\\tStatus\\tLabel\\n-\\t-9\\tcom.me.blog\\n'\n"
    mac.write("mac/launchctl", answer).chmod(0o755)
    mac.configure(f'[jobs.job]\nscheduler = "launchd:com.me.blog"\n{job}')


def at_the_daily_slot():
    slot = time.localtime(daily_slot())
    return {"StartCalendarInterval": {"Hour": slot.tm_hour, "Minute": slot.tm_min}}


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root lists the system's jobs")


@needs_root
@pytest.mark.parametrize(
    "keys", [at_the_daily_slot(), {"StartInterval": DAY}, {}], ids=["calendar", "interval", "none"]
)
@pytest.mark.parametrize("late", [1, 7200], ids=["on time", "on waking"])
def test_a_failed_last_exit_is_not_covered_by_an_old_log_or_by_its_own_ok(mac, keys, late):
    with_failed_plist(mac, keys, 'ledger = "runs.jsonl"')
    os.utime(mac.write("mac/root/blog.log", "old\n"), (time.time() - 20 * DAY,) * 2)
    mac.write_lines("runs.jsonl", [{"start": utc(daily_slot(days) + late), "status": "ok"} for days in (1, 0)])
    assert mac.job()["state"] == "failed"


@needs_root
def test_a_run_by_hand_makes_good_a_failed_last_exit(mac):
    with_failed_plist(mac, at_the_daily_slot(), 'ledger = "runs.jsonl"')
    mac.write_lines("runs.jsonl", [{"start": utc(daily_slot() + late), "status": "ok"} for late in (1, 7200)])
    assert mac.open_kinds() == []


@needs_root
@pytest.mark.parametrize("keys", [at_the_daily_slot(), {"StartInterval": 60}, {}], ids=["calendar", "interval", "none"])
def test_an_ack_of_a_failed_last_exit_holds_with_no_log(mac, keys):
    with_failed_plist(mac, keys)
    noon = DAY / 2 - time.time() % DAY
    assert "failed" in mac.run_shifted(noon, "status").stdout
    assert mac.run_shifted(noon, "ack", "job", "--reason", "known").returncode == 0
    assert mac.run_shifted(noon + 120, "status").returncode == 0


@pytest.mark.parametrize(("uuid", "status"), [("MAC-1", "done"), ("MAC-2", "processing")])
def test_a_crash_is_recovered_under_a_new_name_only_on_the_same_machine(mac, uuid, status):
    job = f'schedule = "{daily()}"\nqueue = "q.json"\nsafety = "idempotent"\ncommand = """{CRASHES_ONCE}"""'
    mac.configure(f"[jobs.job]\n{job}").run("run", "job")
    for name, text in {"name": "laptop.lan", "boot": "BOOT-2", "uuid": uuid}.items():
        mac.write(f"mac/{name}", text)
    assert (mac.job()["state"] == "crashed") == (status == "done")
    mac.run("run", "job")
    assert status in mac.read("q.json")


@pytest.mark.parametrize("options", [["-n"], ["-n", "-o"]], ids=["inherited", "closed"])
def test_a_run_inside_flock_starts(mac, options):
    mac.configure(f'[jobs.job]\nschedule = "{daily()}"\nlock = "job.lock"\ncommand = "echo x >> ran"')
    subprocess.run(["flock", *options, "job.lock", *mac.command("run", "job")], cwd=mac.folder, check=True)
    assert mac.read("ran") == "x\n"


def test_a_run_beside_another_holder_does_not_start_though_it_has_the_file_open(mac):
    mac.configure(f'[jobs.job]\nschedule = "{daily()}"\nlock = "job.lock"\ncommand = "echo x >> ran"')
    with open(mac.write("job.lock", "")) as holder, open(mac.folder / "job.lock") as bystander:
        fcntl.flock(holder, fcntl.LOCK_EX)
        mac.run("run", "job", pass_fds=[bystander.fileno()])
    assert (mac.read("ran"), mac.job()["state"]) == ("", "skipped")


def test_a_timeout_does_not_wait_to_kill_a_group_of_zombies(mac):
    mac.configure('[jobs.job]\ntimeout = "1s"\nkill_after = "10m"\ncommand = ["sleep", "100"]')
    assert mac.run("run", "job", timeout=120).returncode == 124


def test_a_rerun_pings_and_probes_from_no_forked_child(mac, server):
    mac.write("ping", server.ping_url).chmod(0o600)
    probe = f'done_when = {{ url = "{server.url}/page" }}'
    server.always = (200, "OK")
    job = f'schedule = "{daily()}"\nping_url = {{ file = "ping" }}\nsafety = "idempotent"\ncommand = "true"\n{probe}'
    mac.configure(f"[jobs.job]\n{job}")
    done = mac.run("rerun", "job", "--wait", "--yes", "--force", "--reason", "test")
    assert done.returncode == 0, done.stdout + done.stderr
    assert server.pings[0] == "start" and mac.job()["state"] in ("ok", "late")
