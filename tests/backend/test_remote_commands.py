"""The commands whose plans have options or jobs of their own work on another host's jobs."""

import json

import pytest

from tests.support import daily

CHAIN = f"""
[jobs.extract]
schedule = "{daily()}"
command = "test ! -e broken && echo extract >> effects"
safety = "idempotent"

[jobs.load]
schedule = "{daily()}"
after = ["extract"]
command = "echo load >> effects"
safety = "idempotent"
"""


@pytest.fixture
def watching(site, sshd, web):
    return site.configure("", sshd.fleet_config({"web1": web, "down": {"tags": ["staging"]}}))


def test_a_chain_is_shown_under_its_cause_and_recovers_in_one_plan(watching, web):
    broken = web.configure(CHAIN).write("broken", "")
    for job in ("extract", "load"):
        web.run("run", job)
    jobs = watching.json("status")["jobs"]
    assert [(job["name"], job["blocks"]) for job in jobs] == [("web1:extract", ["web1:load"]), ("web1:load", [])]
    broken.unlink()
    done = watching.run("rerun", "web1:extract", "--downstream", "--yes", "--wait")
    assert (done.returncode, web.read("effects")) == (0, "extract\nload\n"), done


def test_an_entry_is_set_aside(watching, web):
    assert watching.json("reset", "web1:blog", "--to", "failed", "--yes", "--force", "--reason", "poison")["applied"]
    assert json.loads(web.read("queue.json"))[0]["status"] == "failed"


def test_a_report_has_every_host_and_says_which_is_left_out(watching):
    done = watching.run("report", "--json")
    report = json.loads(done.stdout)
    [blog] = [job for job in report["jobs"] if job["name"] == "web1:blog"]
    assert (done.returncode, blog["host"], blog["failed"]) == (1, "web1", 1)
    assert [(host["name"], host["state"]) for host in report["hosts"]] == [("down", "unknown"), ("web1", "ok")]
