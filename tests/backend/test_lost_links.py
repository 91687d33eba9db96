"""The link is cut at each step of an action, and nothing is done twice or left out of the audit."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import is_alive, wait_for

CUTTER = [sys.executable, "-I", str(Path(__file__).with_name("cutter.py"))]
# The call, when the link is cut, and how many times the action is then done. None allows for either.
CUTS = [
    ("plan", "before", 0),
    ("plan", "answer", 0),
    ("perform", "before", 0),
    ("perform", "within", 0),
    ("perform", "after", None),
    ("perform", "locked", 1),
    ("perform", "answer", 1),
]


@pytest.mark.parametrize(("method", "when", "times"), CUTS)
@pytest.mark.parametrize(("action", "job"), [("reset", "blog"), ("rerun", "nightly")])
def test_an_action_is_done_at_most_once_and_the_audit_says_which(site, web, sshd, action, job, method, when, times):
    if when == "locked":
        when = str(web.folder / "state/locks")
    sshd.ssh_command = [*CUTTER, method, when, *sshd.ssh_command]
    site.configure("", sshd.fleet_config({"web1": web}))
    running = site.start(
        action,
        f"web1:{job}",
        "--yes",
        "--force",
        "--reason",
        "why",
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
    )
    servers = set()
    wait_for(lambda: servers.update(sshd.servers()) or running.poll() is not None)
    errors = running.communicate()[1]
    assert (running.returncode, "link was lost" in errors, sshd.logins) == (1, True, 1)
    assert ("may have been done" in errors) == (method == "perform")

    wait_for(lambda: not any(is_alive(server.pid) for server in servers))
    entries = web.json("audit")["entries"]
    assert len(entries) in ((0, 1) if times is None else (times,))
    assert all(entry["result"] != "started" for entry in entries)
    if action == "reset":
        assert json.loads(web.read("queue.json"))[0]["status"] == ("pending" if entries else "processing")
    else:
        wait_for(lambda: web.report(job).state != "running")
        assert web.read("nights") == "nightly\n" * len(entries)
