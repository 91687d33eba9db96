"""Ack and stop, through the command line."""

import signal
import time

from console.text.words import iso
from tests.support import wait_for

FORCE = ("--yes", "--force", "--reason", "sure")


def write_failures(site, count):
    site.write_lines(
        "runs.jsonl", [{"started_at": iso(time.time() // 60 * 60 - 600 + n), "status": "failed"} for n in range(count)]
    )


def test_an_ack_closes_what_is_open_now_and_never_a_later_one(site):
    write_failures(site, 1)
    site.configure('ledger = "runs.jsonl"\n[jobs.job]\n[jobs.other]')
    assert site.run("ack", "job", "other", "--reason", "known").returncode == 0
    assert (site.report().state, site.report("other").state, site.run("status").returncode) == ("acked", "acked", 0)
    assert [entry["reason"] for entry in site.json("audit")["entries"]] == ["known"] * 2
    write_failures(site, 2)
    assert site.report().state == "failed"


def test_a_mute_covers_later_findings_until_it_ends(site):
    write_failures(site, 1)
    site.configure('[jobs.job]\nledger = "runs.jsonl"').run("ack", "job", "--for", "2h")
    write_failures(site, 2)
    assert [site.report(now=time.time() + later).state for later in (7100, 7300)] == ["acked", "failed"]
    site.run("ack", "job", "--for", "0s")
    assert site.report().state == "failed"


def test_stop_ends_a_wrapped_run_and_no_further_step_starts(site):
    steps = """steps = [{ name = "a", command = "trap 'exit 0' TERM; touch up; sleep 60 & wait" }, { name = "b", command = "touch b" }]"""
    wrapper = site.configure(f"[jobs.job]\n{steps}").start("run", "job")
    wait_for((site.folder / "up").exists)
    assert site.json("stop", "job", "--yes")["applied"]
    assert (wrapper.wait(), site.report().state, (site.folder / "b").exists()) == (143, "failed", False)
    assert site.json("stop", "job", "--yes")["verdict"] == "nothing_to_do"


def test_stop_kills_what_ignores_term(site):
    worker = site.spawn(["sh", "-c", "trap '' TERM; touch up; sleep 60"])
    wait_for((site.folder / "up").exists)
    site.write("m.json", {"started_at": iso(time.time()), "pid": worker.pid})
    plan = site.configure('[jobs.job]\nmanifests = "m.json"\nkill_after = "0.2s"').json("stop", "job", "--yes")
    assert (worker.wait(), "killed" in plan["result"], site.report().state) == (-signal.SIGKILL, True, "crashed")


def test_stop_ends_the_holder_of_a_leaked_lock(site):
    holder = site.configure('[jobs.job]\nlock = "job.lock"').spawn(["flock", "job.lock", "sleep", "60"])
    wait_for(lambda: site.report().state == "running")
    assert (site.run("stop", "job", "--yes").returncode, holder.wait()) == (0, -signal.SIGTERM)


def test_a_pid_that_may_be_a_newer_process_is_never_signalled(site):
    stranger = site.spawn(["sleep", "60"])
    site.write("m.json", {"started_at": iso(time.time() - 7200), "pid": stranger.pid})
    plan = site.configure('[jobs.job]\nmanifests = "m.json"').json("stop", "job", *FORCE)
    assert (plan["verdict"], stranger.poll()) == ("blocked", None)
