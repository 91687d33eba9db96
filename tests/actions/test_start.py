"""Extra runs, through the command line."""

from tests.actions.verbs import configure, date_of, dates, on_day, wait_until_idle, with_gap, worked
from tests.support import wait_for

START = ("start", "job", "--yes", "--wait")


def test_each_has_a_key_of_its_own_and_the_slot_still_gets_its_run(site):
    configure(site, kind="state")
    assert [site.run(*START).returncode for _ in range(2)] == [0, 0]
    assert site.open_kinds() == []  # a new job's first run says nothing of the slot before it
    site.run("run", "job")
    site.run(*START)
    assert len(set(worked(site, "keys"))) == len(worked(site)) == 4
    runs = site.json("show", "job")["runs"]
    assert [run["slot"] is None for run in runs] == [run["trigger"] == "start" for run in runs] == [1, 1, 0, 1]
    assert site.open_kinds() == []


def test_it_makes_up_for_no_slot_even_if_the_jobs_own_ledger_names_one(site):
    with_gap(site, 2, kind="state", more='ledger = "runs.jsonl"')
    site.write(f"fail-{date_of(1)}", "")
    on_day(site, 1, "run", "job")
    row = '{\\"started_at\\": \\"$(date -u +%FT%TZ)\\", \\"status\\": \\"ok\\"}'
    site.write("work.sh", f'echo "{row}" >> runs.jsonl')
    assert site.run(*START).returncode == 0
    assert site.open_kinds() == ["failed", "missed"]


def test_only_a_job_that_is_not_declared_safe_needs_force(site):
    configure(site, safety="none")
    assert (site.run(*START).returncode, worked(site)) == (3, [])
    assert (site.run(*START, "--force", "--reason", "asked for").returncode, len(worked(site))) == (0, 1)
    [entry] = site.json("audit")["entries"]
    assert (entry["action"], entry["forced"]) == ("start", True)


def test_its_failure_is_an_alarm_and_its_code_is_returned(site):
    configure(site).write("work.sh", "exit 9")
    assert (site.run(*START).returncode, site.open_kinds()) == (9, ["failed"])
    assert site.report().open_slot is None


def test_it_is_blocked_beside_a_live_run_and_a_scheduled_run_waits_for_it(site):
    hold = configure(site).write("hold", "")
    assert site.run("start", "job", "--yes").returncode == 0
    assert site.run(*START, "--force", "--reason", "x").returncode == 3
    scheduled = site.start("run", "job")
    wait_for((site.folder / "state/locks/job.waiting").exists)
    hold.unlink()
    assert scheduled.wait(60) == 0
    wait_until_idle(site)
    assert (len(worked(site)), worked(site)[-1:]) == (2, dates(0))
