"""An entry is requeued only with proof about its own worker, and where whoever takes it next may repeat the work."""

import json
import os
import sys
import time

import pytest

from tests.support import daily, utc, wait_for

FORCE = ("--yes", "--force", "--reason", "test")
GONE = 2**22 + 1  # no process has this pid


def entry_status(site):
    return json.loads(site.read("q.json"))[0]["status"]


def with_a_sharer(site, other, **entry):
    """Configure two jobs on one queue, whose only entry is in processing."""
    site.write("q.json", [{"id": "a", "status": "processing", **entry}])
    site.write("other.sh", "touch started; sleep 60")
    job = '[jobs.job]\ncommand = "true"\nsafety = "guarded"'
    return site.configure(f'queue = "q.json"\n{job}\n[jobs.other]\ncommand = "sh other.sh"\n{other}')


@pytest.mark.parametrize(("safety", "after"), [("none", "processing"), ("guarded", "pending")])
def test_run_requeues_nothing_that_an_unsafe_job_on_the_queue_may_have_begun(site, safety, after):
    with_a_sharer(site, f'safety = "{safety}"', pid=GONE)
    verdict = site.json("rerun", "job", "--dry-run")["verdict"]
    assert (site.run("run", "job").returncode, entry_status(site)) == (0, after)
    assert verdict == ("ready" if after == "pending" else "needs_force")


def test_reset_needs_force_for_the_unsafe_steps_of_another_job_on_the_queue(site):
    with_a_sharer(site, 'steps = [{ name = "mail" }]', pid=GONE)
    assert "other may have started on entry a" in site.run("reset", "job", "--yes").stdout
    assert entry_status(site) == "processing"


@pytest.mark.parametrize("claim", [{"pid": GONE}, {"claimed_at": "2001-01-01T00:00:00Z"}])
def test_neither_a_dead_pid_nor_the_boot_is_proof_while_a_worker_of_the_queue_lives(site, claim):
    with_a_sharer(site, 'safety = "guarded"', **claim).spawn(["sh", "other.sh"])
    wait_for((site.folder / "started").exists)
    assert site.json("reset", "job", "--yes")["verdict"] == "needs_force"


def test_a_reused_pid_does_not_keep_an_entry_from_being_stuck(site):
    with_a_sharer(site, "", pid=os.getpid())
    assert (site.open_kinds(), site.json("reset", "job", "--yes")["verdict"]) == (["stuck"], "needs_force")


def test_an_entry_that_sticks_again_after_a_reset_is_not_still_acknowledged(site):
    with_a_sharer(site, "").run("ack", "job")
    site.run("reset", "job", *FORCE)
    assert with_a_sharer(site, "").open_kinds() == ["stuck"]


def test_a_resume_requeues_no_entry_that_an_unsafe_step_has_had(site):
    site.write("q.json", [{"id": "a", "status": "pending"}])
    site.write("claimed.json", [{"id": "a", "status": "processing"}])
    mail = '{ name = "mail", command = "cp claimed.json q.json; touch $RUNROLL_DATE", done_when = { file = "{date}" } }'
    tidy = '{ name = "tidy", safety = "idempotent", command = "false" }'
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\nqueue = "q.json"\nsteps = [{mail}, {tidy}]').run("run", "job")
    assert site.json("rerun", "job", "--yes")["verdict"] == "needs_force"
    site.run("run", "job")
    assert entry_status(site) == "processing"


def test_rerun_needs_force_beside_the_script_started_by_hand(site):
    site.write("job.py", "import time; open('started', 'w'); time.sleep(60)")
    site.configure(f'[jobs.job]\nsafety = "idempotent"\ncommand = ["{sys.executable}", "job.py"]')
    assert site.json("rerun", "job", "--dry-run")["verdict"] == "ready"
    site.spawn([sys.executable, "job.py"])
    wait_for((site.folder / "started").exists)
    assert site.json("rerun", "job", "--dry-run")["verdict"] == "needs_force"


def test_a_stuck_entry_has_not_recovered_because_a_run_is_going(site):
    site.write("q.json", [{"id": "a", "status": "processing"}])
    alerts = '[alerts]\nfailure = { command = "cat >> alerts" }'
    site.configure('[jobs.job]\nqueue = "q.json"\ncommand = "touch started; sleep 5"', alerts).run("notify")
    site.start("run", "job")
    wait_for((site.folder / "started").exists)
    site.run("notify")
    assert ("stuck" in site.read("alerts"), "recovered" in site.read("alerts")) == (True, False)


def test_a_failure_by_hand_is_not_made_good_by_finding_the_earlier_success(site):
    site.write("runs.jsonl", "")
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\nledger = "runs.jsonl"\ncommand = "true"')
    site.run_shifted(-600, "run", "job")
    site.write_lines("runs.jsonl", [{"started_at": utc(time.time() - 300), "status": "failed"}])
    assert (site.run("run", "job").returncode, site.open_kinds()) == (3, ["failed"])


def test_a_reset_through_another_job_uses_up_the_proof(site):
    site.write("q.json", [{"id": "a", "status": "pending"}])
    site.write("claimed.json", [{"id": "a", "status": "processing"}])
    jobs = '[jobs.job]\ncommand = "cp claimed.json q.json; false"\n[jobs.other]\ncommand = "true"'
    site.configure(f'queue = "q.json"\n{jobs}').run("run", "job")
    site.run("reset", "other", *FORCE)
    site.write("q.json", [{"id": "a", "status": "processing"}])
    assert site.json("reset", "job", "--yes")["verdict"] == "needs_force"


def test_an_entry_claimed_by_a_run_dated_in_the_future_is_not_an_older_crashs(site):
    site.write("q.json", [{"id": "a", "status": "pending"}])
    site.write("claimed.json", [{"id": "a", "status": "processing"}])
    fetch = '{ name = "fetch", safety = "atomic", command = "test -e good || kill -9 $PPID" }'
    mail = '{ name = "mail", command = "cp claimed.json q.json; kill -9 $PPID" }'
    site.configure(f'[jobs.job]\nqueue = "q.json"\nsteps = [{fetch}, {mail}]').run("run", "job")
    site.write("good", "")
    site.run_shifted(3600, "run", "job")
    assert (site.json("reset", "job", "--yes")["verdict"], entry_status(site)) == ("needs_force", "processing")
