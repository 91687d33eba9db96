"""The commands whose plans have options or jobs of their own work on another host's jobs."""

import json

import pytest

from console.actions.registry import ACTIONS
from console.backend.ssh.advice import JOB_COMMANDS, with_host_in_message
from tests.backend.sshd import runroll_for
from tests.support import daily, daily_slot, utc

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


def test_a_command_that_a_host_advises_names_its_job_and_not_ours(watching, web):
    web.configure(CHAIN).write("broken", "")
    web.run("run", "extract")
    assert "`runroll rerun web1:extract --downstream`" in watching.run("rerun", "web1:load", "--dry-run").stdout
    assert "fix: runroll drill web1:extract\n" in watching.run("doctor", "web1:extract").stdout
    assert ["After", "web1:extract"] in map(str.split, watching.run("show", "web1:load").stdout.splitlines())
    assert {*ACTIONS} <= {*JOB_COMMANDS}


@pytest.mark.parametrize(
    "text", ["wrap it in `runroll run blog`", "`runroll reset db1:blog`", "`runroll rerun --help`", "runroll stop blog"]
)
def test_no_other_text_is_given_the_host(text):
    assert with_host_in_message(text, "web1:") == text


def test_an_entry_is_set_aside(watching, web):
    assert watching.json("reset", "web1:blog", "--to", "failed", "--yes", "--force", "--reason", "poison")["applied"]
    assert json.loads(web.read("queue.json"))[0]["status"] == "failed"


def test_a_report_has_every_host_and_says_which_is_left_out(watching):
    done = watching.run("report", "--json")
    report = json.loads(done.stdout)
    [blog] = [job for job in report["jobs"] if job["name"] == "web1:blog"]
    assert (done.returncode, blog["host"], blog["failed"]) == (1, "web1", 1)
    assert [(host["name"], host["state"]) for host in report["hosts"]] == [("down", "unknown"), ("web1", "ok")]


def test_a_job_is_paused_and_resumed_by_name_or_by_tag(watching, web, sshd):
    assert watching.run("pause", "web1:nightly", "--reason", "moving", "--for", "2h", "--yes").returncode == 0
    assert watching.job("web1:nightly")["state"] == "paused"
    assert "from 127.0.0.1" in web.job("nightly")["reason"]
    assert "down may have such jobs too" in watching.run("ack", "--tag", "prod").stderr
    watching.configure("", sshd.fleet_config({"web1": {"command": runroll_for(web.path), "tags": ["prod"]}}))
    assert watching.run("resume", "--tag", "prod", "--yes").returncode == 0
    assert web.job("nightly")["state"] != "paused"


def test_slots_are_marked_and_backfilled_and_an_extra_run_is_started(watching, web):
    job = f'schedule = "{daily()}"\ncommand = "echo ran >> effects"\nsafety = "idempotent"\ntype = "sequence"'
    web.configure(f'[jobs.job]\n{job}\nsince = "{utc(daily_slot(2) - 60)}"')
    marked = watching.run(
        "mark", "web1:job", "--slot", utc(daily_slot(2)), "--as", "done", "--reason", "by hand", "--yes"
    )
    assert (marked.returncode, web.read("effects")) == (0, ""), marked
    filled = watching.run("backfill", "web1:job", "--yes", "--wait")
    assert (filled.returncode, web.read("effects")) == (0, "ran\n" * 2), filled
    started = watching.run("start", "web1:job", "--yes", "--wait")
    assert (started.returncode, web.read("effects")) == (0, "ran\n" * 3), started
