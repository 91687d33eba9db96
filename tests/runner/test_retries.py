"""Retries within one `run`: each try is on record, only the last is news, and a kill repeats nothing unsafe."""

import signal
import subprocess
import sys
import time

import pytest

from tests.support import daily, daily_slot, wait_for
from tests.wrapper.test_after import pause

JOB = f'[jobs.job]\nschedule = "{daily()}"\nsafety = "idempotent"\n'
FAILS_TWICE = 'command = "echo x >> tries; test $(wc -l < tries) -gt 2"\n'
# Kills itself just before its nth write to the store.
KILLED_AT_A_WRITE = """
import itertools, os
from console.state.writer import StateWriter
real, writes = StateWriter._transaction, itertools.count()
StateWriter._transaction = lambda self: os.kill(os.getpid(), 9) if next(writes) == {} else real(self)
from console.__main__ import start
start()
"""


def outcomes(site):
    return [run.outcome for run in site.report().runs]


def waiting_wrapper(site, more=""):
    """Start a job whose first try fails, and return its wrapper once that is in the delay."""
    site.configure(f'{JOB}{FAILS_TWICE}retries = 3\nretry_delay = "10m"\n{more}')
    wrapper = site.start("run", "job", stderr=subprocess.DEVNULL)
    wait_for(lambda: outcomes(site) == ["failed"])
    return wrapper


def test_each_try_is_on_record_and_the_monitor_hears_of_one_run(site, server):
    site.write("url", server.ping_url)
    site.configure(f'{JOB}{FAILS_TWICE}retries = 5\nretry_delay = "1s"\nping_url = {{ file = "url" }}')
    done = site.run("run", "job")
    report = site.report()
    first, second, third = report.runs
    assert (done.returncode, done.stderr, outcomes(site)) == (0, "", ["failed", "failed", "ok"])
    assert (second.started - first.ended >= 1, third.started - second.ended >= 2) == (True, True)
    assert (server.pings, len({str(seen.query) for seen in server.seen})) == (["start", "0"], 1)
    assert (report.attention, "job" in site.run("notify", "--dry-run").stdout) == (False, False)


def test_tries_that_all_fail_are_one_failure(site):
    site.configure(f'{JOB}command = "exit 7"\nretries = 2\nretry_delay = "0s"')
    assert (site.run("run", "job").returncode, outcomes(site)) == (7, ["failed"] * 3)
    [failure] = [finding for finding in site.report().findings if finding.open]
    assert (failure.kind, failure.count, "try 3 of 3" in failure.evidence) == ("failed", 1, True)


def test_a_retry_resumes_at_the_failed_step_even_in_a_sequence(site):
    site.configure(
        f"""{JOB}type = "sequence"\nretries = 1\nretry_delay = "0s"\nsteps = [
            {{ name = "build", command = "echo build >> did" }},
            {{ name = "push", command = "echo push >> did; test -e once || {{ touch once; exit 1; }}" }},
        ]"""
    )
    assert (site.run("run", "job").returncode, site.read("did").split()) == (0, ["build", "push", "push"])
    assert not site.report().attention


def test_a_timeout_is_retried_with_a_timeout_of_its_own(site):
    command = "test -e once || { touch once; sleep 60; }"
    site.configure(f'{JOB}command = "{command}"\ntimeout = "2s"\nretries = 1\nretry_delay = "0s"')
    assert (site.run("run", "job").returncode, outcomes(site)) == (0, ["timed_out", "ok"])


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ('command = "exit 64"\nexit_codes = { permanent = [64] }', "that exit code is permanent"),
        ('command = "exit 64"\nretry_delay = "1d"', "its next slot comes first"),
        ('command = "sleep 5 & exit 64"\nretry_delay = "0s"', "is still alive"),
    ],
)
def test_it_says_why_a_failure_is_not_retried(site, settings, why):
    done = site.configure(f"{JOB}retries = 3\n{settings}").run("run", "job")
    assert (done.returncode, outcomes(site), why in done.stderr) == (64, ["failed"], True)
    assert why in site.report().last_run.reason


def test_a_step_whose_probe_cant_tell_is_not_retried(site):
    step = '{ name = "mail", command = "echo x >> did; exit 1", done_when = { command = "exit 2" } }'
    site.configure(f'[jobs.job]\nretries = 3\nretry_delay = "0s"\nsteps = [{step}]')
    assert (site.run("run", "job").returncode, site.read("did")) == (1, "x\n")


def test_a_retry_that_is_skipped_leaves_the_failure_open(site):
    command = "test -e once && exit 75; touch once; exit 1"
    site.configure(f'{JOB}command = "{command}"\nretries = 1\nretry_delay = "0s"\nexit_codes.skipped = [75]')
    site.run("run", "job")
    assert site.report().state == "failed"


def test_the_delay_shows_as_running_raises_no_alert_and_is_ended_by_stop(site):
    wrapper = waiting_wrapper(site)
    report = site.report()
    assert (report.state, report.reason) == ("running", "try 1 of 4 failed; trying again after 10m")
    assert "job" not in site.run("notify", "--dry-run").stdout
    assert site.json("rerun", "job", "--dry-run")["verdict"] == "blocked"
    assert site.run("stop", "job", "--yes").returncode == 0
    assert (wrapper.wait(), site.read("tries"), site.report().state) == (1, "x\n", "failed")


def test_a_try_that_is_stopped_is_not_retried(site):
    site.configure(f'{JOB}command = "echo x >> tries; sleep 60"\nretries = 3\nretry_delay = "0s"')
    wrapper = site.start("run", "job", stderr=subprocess.DEVNULL)
    wait_for(lambda: site.read("tries"))
    assert site.run("stop", "job", "--yes").returncode == 0
    assert (wrapper.wait(), site.read("tries")) == (143, "x\n")


def test_a_kill_in_the_delay_shows_the_failure_and_keeps_the_slot(site):
    wrapper = waiting_wrapper(site, 'type = "sequence"')
    wrapper.kill()
    wrapper.wait()
    assert (site.report().state, site.report().open_slot) == ("failed", daily_slot())


def test_a_wrapper_that_is_frozen_in_the_delay_does_not_hide_the_failure_for_ever(site):
    waiting_wrapper(site).send_signal(signal.SIGSTOP)
    assert site.report(now=time.time() + 1200).state == "failed"


@pytest.mark.parametrize("write", range(1, 9))
def test_a_kill_at_any_write_repeats_no_guarded_step_and_loses_no_slot(site, write):
    site.configure(
        f"""[jobs.job]\nschedule = "{daily()}"\nretries = 1\nretry_delay = "0s"\nsteps = [
            {{ name = "mail", command = "echo x >> mails", done_when = {{ command = "test -e mails" }} }},
            {{ name = "push", command = "test -e once && touch pushed || ! touch once", safety = "idempotent" }},
        ]"""
    )
    killed = [sys.executable, "-c", KILLED_AT_A_WRITE.format(write), "--config", site.path, "run", "job"]
    assert subprocess.run(killed, capture_output=True).returncode == -9
    assert site.report().state != "ok"
    wait_for(lambda: not site.report().busy)
    assert site.run("run", "job").returncode == 0
    assert (site.read("mails"), (site.folder / "pushed").exists(), site.report().attention) == ("x\n", True, False)


def test_the_entry_that_a_try_left_in_processing_is_put_back_for_the_retry(site):
    site.write("queue.json", [{"id": "a", "status": "pending"}, {"id": "b", "status": "done"}])
    claim = "grep -q pending queue.json && sed -i.old s/pending/processing/ queue.json"
    work = "test -e once && sed -i.old s/processing/done/ queue.json || ! touch once"
    site.configure(f'{JOB}queue = "queue.json"\ncommand = "{claim} && {work}"\nretries = 1\nretry_delay = "0s"')
    assert (site.run("run", "job").returncode, outcomes(site)) == (0, ["failed", "ok"])
    assert [entry.status for entry in site.report().entries] == ["done", "done"]


def test_a_pause_during_the_delay_cancels_the_retry(site):
    wrapper = site.configure(f'{JOB}{FAILS_TWICE}retries = 1\nretry_delay = "3s"').start("run", "job")
    wait_for(lambda: site.read("tries"))
    pause(site, "job")
    assert (wrapper.wait(), site.read("tries"), site.report().state) == (1, "x\n", "failed")


def test_the_entry_and_the_manifest_that_a_try_left_raise_no_alarm_until_no_retry_is_coming(site):
    site.write("queue.json", [{"id": "a", "status": "pending"}])
    site.write(
        "job.sh", """sed -i.old s/pending/processing/ queue.json; echo '{"status": "running"}' > runs/1.json; exit 1"""
    )
    site.write("runs/.keep", "")
    site.configure(f'{JOB}queue = "queue.json"\nmanifests = "runs/*.json"\ncommand = "sh job.sh"\nretries = 1')
    wrapper = site.start("run", "job")
    wait_for(lambda: site.report().reason.startswith("try 1 of 2 failed"))
    wrapper.kill()
    wrapper.wait()
    assert {"crashed", "stuck"} <= set(site.open_kinds())
