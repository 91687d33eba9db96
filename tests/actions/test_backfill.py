"""Backfills, through the command line."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from console.actions.options import as_end_of_range
from console.state.reader import StateReader
from tests.actions.verbs import configure, date_of, dates, on_day, outcomes, wait_until_idle, with_gap, worked
from tests.support import at, daily_slot, is_alive, utc, wait_for

BACKFILL = ("backfill", "job", "--yes", "--wait")
FORCE = ("--force", "--reason", "sure")


def test_one_plan_runs_every_open_slot_oldest_first_with_progress(site):
    with_gap(site, 3, safety="none")
    plan = site.json("backfill", "job", "--dry-run")
    assert (plan["verdict"], [change["subject"][:10] for change in plan["changes"]]) == ("ready", dates(2, 1, 0))
    site.write("work.sh", site.read("work.sh") + "sleep 0.7")
    done = site.run(*BACKFILL)
    assert (done.returncode, worked(site), site.open_kinds()) == (0, dates(2, 1, 0), [])
    assert "backfill 2 of 3" in done.stdout and " left" in done.stdout and "Finished 3 slots." in done.stdout
    audit = site.json("audit")["entries"]
    assert [entry["action"] for entry in audit] == ["backfill", "rerun", "rerun", "rerun"]
    assert audit[0]["result"] == "Finished 3 slots."
    assert site.json(*BACKFILL)["verdict"] == "nothing_to_do"


def test_a_range_includes_both_ends_and_whole_dates(site):
    with_gap(site, 5)

    def planned(*arguments):
        return [change["subject"][:10] for change in site.json("backfill", "job", "--dry-run", *arguments)["changes"]]

    assert planned("--from", date_of(3), "--to", date_of(1)) == dates(3, 2, 1)
    assert planned("--from", utc(daily_slot(2)), "--to", utc(daily_slot(2))) == dates(2)
    assert planned("--from", "2001-01-01", "--to", date_of(4)) == dates(4)
    site.run("ack", "job")
    assert (planned(), planned("--from", date_of(1))) == ([], dates(1, 0))
    assert site.run("backfill", "job", "--from", date_of(1), "--to", date_of(2)).returncode == 2


@pytest.mark.parametrize(
    ("typed", "zone", "end"),
    [
        ("2027-03-14", "America/New_York", "2027-03-14T23:59:59-04:00"),  # a day of 23 hours
        ("2027-11-07", "America/New_York", "2027-11-07T23:59:59-05:00"),
        ("2027-03-14 00:00", "UTC", "2027-03-14T00:00:00Z"),
    ],
)
def test_the_end_of_a_range(typed, zone, end):
    assert as_end_of_range(typed, zone) == at(end)


def test_it_stops_at_a_failure_with_its_code_and_goes_on_from_there(site):
    failure = with_gap(site, 3).write(f"fail-{date_of(1)}", "")
    done = site.run(*BACKFILL)
    assert (done.returncode, worked(site, "began")) == (7, dates(2, 1)) and "Stopped after 1 of 3" in done.stdout
    failure.unlink()
    assert (site.run(*BACKFILL).returncode, worked(site), site.open_kinds()) == (0, dates(2, 1, 0), [])


def test_older_slots_of_another_type_of_job_need_force_as_a_rerun_would(site):
    with_gap(site, 2, kind="state")
    assert (site.run(*BACKFILL).returncode, worked(site)) == (3, [])
    assert (site.run(*BACKFILL, *FORCE).returncode, worked(site)) == (0, dates(1, 0))


def test_work_that_is_there_already_is_not_repeated_even_by_force(site):
    with_gap(site, 2).write(f"out-{date_of(1)}", "x")
    configure(site, safety="none", more='done_when = { file = "out-{date}" }')
    site.write(f"out-{date_of(2)}", "x")
    site.write("work.sh", site.read("work.sh") + 'touch "out-$RUNROLL_DATE"')
    done = site.run(*BACKFILL, *FORCE)
    assert worked(site) == dates(0) and "there already" in done.stdout


def test_a_script_that_does_todays_work_each_time_is_stopped_at_once(site):
    with_gap(site, 3, more='ledger = "runs.jsonl"')
    row = f'{{\\"started_at\\": \\"$(date -u +%FT%TZ)\\", \\"status\\": \\"ok\\", \\"key\\": \\"bill:{date_of(0)}\\"}}'
    site.write("runs.jsonl", "")
    site.write("work.sh", f'echo x >> began; echo "{row}" >> runs.jsonl')
    done = site.run(*BACKFILL)
    assert (done.returncode, worked(site, "began")) == (1, ["x"]) and "RUNROLL_DATE" in done.stdout


def test_the_live_slot_waits_its_turn_and_is_not_then_too_late(site):
    with_gap(site, 3, more='on_missed = "catch_up"')
    hold = site.write("hold", "")
    assert site.run("backfill", "job", "--to", date_of(1), "--yes").returncode == 0
    wait_for(lambda: worked(site, "began"))
    assert site.json("backfill", "job", "--dry-run")["verdict"] == "blocked"
    assert site.job()["series"]["total"] == 2 and "backfill 1 of 2" in site.run("status").stdout
    too_late_at = time.time() + 6
    configure(site, more=f'on_missed = "catch_up"\nmax_lateness = "{too_late_at - daily_slot():.0f}s"')
    scheduled = site.start("run", "job")
    wait_for((site.folder / "state/locks/job.waiting").exists)
    wait_for(lambda: time.time() > too_late_at + 1)
    hold.unlink()
    assert scheduled.wait(60) == 0
    wait_until_idle(site)
    assert (sorted(worked(site)), site.open_kinds()) == (dates(2, 1, 0), [])


def test_a_pause_stops_it_after_the_slot_that_is_going(site):
    hold = with_gap(site, 3).write("hold", "")
    site.run("backfill", "job", "--yes")
    wait_for(lambda: worked(site, "began"))
    site.run("pause", "job", "--reason", "enough", "--yes")
    hold.unlink()
    wait_until_idle(site)
    assert worked(site) == dates(2) and "enough" in site.report().series.result


def test_slots_whose_work_an_earlier_one_did_are_not_called_finished(site):
    with_gap(site, 3)
    configure(site, more='done_when = { file = "out-{date}" }')
    site.write(f"out-{date_of(3)}", "")
    site.write("work.sh", f"touch out-{date_of(2)} out-{date_of(1)} out-{date_of(0)}")
    assert "Finished 1 slot. Left out 2 whose work was there already" in site.run(*BACKFILL).stdout


def test_during_a_pause_it_says_how_to_reach_the_paused_slots(site):
    on_day(with_gap(site, 2), 2, "pause", "job", "--reason", "later", "--yes", hours=1)
    assert "only with --from" in site.json(*BACKFILL)["summary"]
    assert (site.run(*BACKFILL, "--from", "9d").returncode, worked(site)) == (0, dates(1, 0))


def test_stop_ends_it_and_the_slot_that_is_going(site):
    with_gap(site, 3).write("hold", "")
    waiting = site.start(*BACKFILL)
    wait_for(lambda: worked(site, "began"))
    assert [change["subject"] for change in site.json("stop", "job", "--yes")["changes"]] == ["backfill #1"]
    assert waiting.wait(60) == 143
    wait_until_idle(site)
    assert (worked(site, "began"), worked(site), outcomes(site)[date_of(2)]) == (dates(2), [], "failed")
    assert site.json("audit")["entries"][0]["result"].startswith("Stopped after 0 of 3")


@pytest.mark.parametrize("victims", ["driver", "runner", "driver runner job"])
def test_a_kill_repeats_no_unsafe_work_and_loses_no_slot(site, victims):
    hold = with_gap(site, 3, safety="none").write("hold", "")
    waiting = site.start(*BACKFILL)
    wait_for(lambda: worked(site, "began"))
    report = site.report()
    run = report.runs[-1]
    pids = {"driver": report.series.driver.pid, "runner": run.wrapper.pid, "job": run.group.pid}
    for victim in victims.split():
        os.kill(pids[victim], signal.SIGKILL)
    assert waiting.wait(60) == 1
    hold.unlink()
    wait_for(lambda: not any(map(is_alive, pids.values())))

    is_first_in_doubt = victims != "driver"
    if is_first_in_doubt:
        assert site.run(*BACKFILL).returncode == 3
        assert site.run(*BACKFILL, "--from", date_of(1)).returncode == 0
    else:
        assert site.run(*BACKFILL).returncode == 0
    assert worked(site, "began") == dates(2, 1, 0)
    assert (site.open_kinds(), outcomes(site)[date_of(2)]) == (
        (["failed"], "crashed") if is_first_in_doubt else ([], "ok")
    )


def test_a_store_of_the_first_format_is_backfilled_and_keeps_what_it_had(site):
    (site.folder / "state").mkdir()
    shutil.copyfile(Path(__file__).parents[1] / "state/formats/1.db", site.folder / "state/runroll.db")
    store = StateReader(str(site.folder / "state"))
    before = store.runs("blog", key="blog:2026-06-01")
    with_gap(site, 2).run("mark", "job", "--as", "skipped", "--reason", "x", "--yes")
    assert (site.run(*BACKFILL).returncode, worked(site)) == (0, dates(0))
    assert before and store.runs("blog", key="blog:2026-06-01") == before


def test_a_job_with_no_fixed_slots_is_told_to_rerun(site):
    done = site.configure('[jobs.job]\nschedule = "every 1h"\ncommand = "true"').run(*BACKFILL)
    assert done.returncode == 3 and "runroll rerun job" in done.stdout
