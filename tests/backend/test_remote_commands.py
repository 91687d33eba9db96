"""The commands whose plans have options or jobs of their own work on another host's jobs."""

import json

import pytest


@pytest.fixture
def watching(site, sshd, web):
    return site.configure("", sshd.fleet_config({"web1": web, "down": {"tags": ["staging"]}}))


def test_an_entry_is_set_aside(watching, web):
    assert watching.json("reset", "web1:blog", "--to", "failed", "--yes", "--force", "--reason", "poison")["applied"]
    assert json.loads(web.read("queue.json"))[0]["status"] == "failed"


def test_a_report_has_every_host_and_says_which_is_left_out(watching):
    done = watching.run("report", "--json")
    report = json.loads(done.stdout)
    [blog] = [job for job in report["jobs"] if job["name"] == "web1:blog"]
    assert (done.returncode, blog["host"], blog["failed"]) == (1, "web1", 1)
    assert [(host["name"], host["state"]) for host in report["hosts"]] == [("down", "unknown"), ("web1", "ok")]
