"""An entry that another job on the queue has in hand is not stuck, for just as long as that lasts."""

import subprocess

import pytest

from tests.support import ago, wait_for

GONE = 2**22 + 1  # no process has this pid


def neighbours(site, script, claim, more=""):
    """Configure `job`, whose script claims the only entry with `cp claimed.json q.json`, and an idle `other`."""
    site.write("q.json", [{"id": "a", "status": "pending"}])
    site.write("claimed.json", [{"id": "a", "status": "processing", **claim}])
    site.write("job.sh", script)
    site.write("runs/.keep", "")
    site.configure(
        f'queue = "q.json"\nsafety = "idempotent"\n[jobs.other]\ncommand = "true"\n'
        f'[jobs.job]\ncommand = "sh job.sh"\n{more}'
    )


@pytest.mark.parametrize("manifests", ["", 'manifests = "runs/*.json"'])
@pytest.mark.parametrize("claim", [{}, {"pid": GONE}])
def test_neither_job_is_stuck_during_the_delay_before_a_retry(site, claim, manifests):
    manifest = """printf '{"status": "running", "entry": "a", "pid": %d}' $$ > runs/1.json"""
    script = f"cp claimed.json q.json; {manifest}; exit 1"
    neighbours(site, script, claim, f'retries = 1\nretry_delay = "10m"\n{manifests}')
    wrapper = site.start("run", "job")
    wait_for(lambda: "status=failed" in site.read("state/runroll.log"))
    assert (site.open_kinds("job"), site.open_kinds("other")) == ([], [])
    wrapper.kill()
    wrapper.wait()
    assert ("stuck" in site.open_kinds("job"), site.open_kinds("other")) == (True, ["stuck"])


@pytest.mark.parametrize("command", [("run", "job"), ("rerun", "job", "--yes", "--wait")], ids=["run", "rerun"])
@pytest.mark.parametrize("is_dated", [False, True])
def test_an_entry_is_not_stuck_while_the_other_jobs_run_outlives_the_process_that_claimed_it(site, is_dated, command):
    claim = """sed "s/NOW/$(date -u +%FT%TZ)/" claimed.json > q.json"""
    script = f"{claim}; touch started; while [ -e hold ]; do sleep 0.05; done; exit 1"
    neighbours(site, script, {"pid": GONE, "claimed_at": "NOW"} if is_dated else {"pid": GONE})
    site.run("run", "job")
    (site.folder / "started").unlink()
    hold = site.write("hold", "")
    running = site.start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_for((site.folder / "started").exists)
        assert site.open_kinds("other") == []
    finally:
        hold.unlink()
    running.wait()
    assert site.open_kinds("other") == ["stuck"]


@pytest.mark.parametrize("claim", [{"pid": GONE}, {"pid": GONE, "claimed_at": ago(600)}])
def test_the_other_jobs_run_does_not_hide_an_entry_that_was_stuck_before_it_began(site, claim):
    neighbours(site, "touch started; while [ -e hold ]; do sleep 0.05; done", claim, 'safety = "none"')
    site.write("q.json", site.read("claimed.json"))
    hold = site.write("hold", "")
    site.start("run", "job")
    try:
        wait_for((site.folder / "started").exists)
        assert site.open_kinds("other") == ["stuck"]
    finally:
        hold.unlink()
