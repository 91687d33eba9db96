"""Drills: the guards fire on a stand-in, and the real job is never touched."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile

import pytest

from console.model.notes import DrillOutcome
from console.state.reader import StateReader
from tests.support import Site

JOB = """[jobs.job]
command = "touch ran"
lock = "own.lock"
done_when = { command = "touch probed" }
ping_url = { file = "ping.url" }
"""


def recorded_drills(site):
    return [(n.result, n.summary, n.passed) for n in StateReader(str(site.folder / "state")).notes("job", DrillOutcome)]


def test_each_guard_fires_and_nothing_of_the_real_job_is_touched(site, server):
    site.configure(JOB).write("ping.url", server.ping_url)
    done = site.json("drill", "job")
    assert [(each["name"], each["passed"]) for each in done["trials"]] == [
        (name, True) for name in ("overlap", "crash", "timeout", "failure")
    ]
    assert "held back" in done["trials"][1]["message"]
    assert done["warnings"] == [
        "job is not known to be started by `runroll run`, and has these guards only when it is",
        "job has no timeout, so a real overrun would never be ended",
    ]
    assert recorded_drills(site) == [("passed", done["summary"], 1)]
    left = {str(path.relative_to(site.folder)) for path in site.folder.rglob("*") if path.is_file()}
    assert left == {"config.toml", "ping.url", "state/runroll.db", "state/locks/.store"}
    assert (server.seen, site.report().runs) == ([], ())


def test_ping_sends_one_failure_that_says_it_is_a_drill(site, server):
    site.configure(JOB + 'timeout = "1h"\nsafety = "idempotent"').write("ping.url", server.ping_url)
    assert site.run("run", "job").returncode == 0
    server.seen.clear()
    done = site.run("drill", "job", "--ping")
    assert (done.returncode, done.stdout.count("✓ passed"), "warning" in done.stdout) == (0, 5, False)
    assert "the next run repeated it" in done.stdout
    assert (server.pings, server.seen[0].body) == (["9"], b"This is a drill of job. The job has not failed.")


def test_guards_that_do_not_fire_fail_the_drill(site, server):
    """A wrapper with no lock, no check for a live run and no timeout, and a monitor that drops the ping."""
    site.configure(JOB).write("ping.url", server.ping_url)
    server.always = (200, "OK (not found)")
    broken = """
from contextlib import nullcontext
from console.runner import child
from console.wrapper import run as wrapper
wrapper.run_lock = lambda *_: nullcontext()
wrapper.why_still_going = wrapper.why_not_to_repeat = lambda _: None
child.ChildProcess.wait = lambda self, signals, deadline, *rest, real=child.ChildProcess.wait: (
    child.ChildExit(real(self, signals, deadline, *rest).code and 0)
)
from console.cli.main import main
main()
"""
    command = [sys.executable, "-c", broken, "--config", site.path, "drill", "job", "--ping"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("✗ failed")) == (1, 5), done.stdout + done.stderr
    [(result, summary, number)] = recorded_drills(site)
    assert (result, number) == ("failed", 0)
    assert summary.startswith("overlap: two instances began the work 2 times; crash: a second run began beside one")


def test_a_drill_by_hand_is_only_recorded(site):
    assert site.configure(JOB).json("drill", "job", "--note", "pulled the plug")["trials"] == []
    assert recorded_drills(site) == [("by hand", "pulled the plug", 1)]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("--readonly drill job", 3),
        ("--readonly drill job --note x", 3),
        ("drill job --ping", 2),
        ("drill job --note=", 2),
    ],
)
def test_refusals_leave_no_trace(site, arguments, code):
    assert site.configure('[jobs.job]\ncommand = "true"').run(*arguments.split()).returncode == code
    assert not (site.folder / "state").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_root_drills_as_the_jobs_user():
    site, nobody = Site(tempfile.mkdtemp()), pwd.getpwnam("nobody")  # pytest's own folders are closed to other users
    try:
        os.chown(site.folder, nobody.pw_uid, nobody.pw_gid)
        assert site.configure(JOB + 'user = "nobody"').json("drill", "job")["result"] == "passed"
        assert {path.owner() for path in (site.folder / "state").rglob("*")} == {"nobody"}
    finally:
        shutil.rmtree(site.folder)
