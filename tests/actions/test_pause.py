"""Pausing and resuming, through the command line."""

import os
import time

import pytest

from console.model.records import Outcome, Run
from console.state.writer import StateWriter
from tests.actions.verbs import configure, date_of, dates, on_day, outcomes, with_gap, worked
from tests.support import DAY, ago, daily, utc, wait_for

PAUSE = ("pause", "job", "--reason", "moving the database", "--yes")
RESUME = ("resume", "job", "--yes")


def test_run_records_a_skip_and_the_state_says_who_why_and_until_when(site):
    configure(site, kind="state")
    assert site.run(*PAUSE, "--for", "2h").returncode == 0
    assert (site.run("run", "job").returncode, worked(site)) == (0, [])
    status, shown = site.run("status"), site.json("show", "job")
    assert (status.returncode, shown["state"]) == (0, "paused")
    assert "All well" not in status.stdout and "moving the database" in status.stdout
    assert shown["pause"]["reason"] == "moving the database" and shown["pause"]["user"] in shown["reason"]
    assert ago(-7000) < shown["pause"]["until"] <= ago(-7200)
    assert [run["outcome"] for run in shown["runs"]] == ["skipped"]

    assert site.run(*RESUME).returncode == 0
    assert (worked(site), site.open_kinds(), site.job()["pause"]) == ([], [], None)
    assert [entry["action"] for entry in site.json("audit")["entries"]] == ["pause", "resume"]
    site.run("run", "job")
    assert worked(site) == dates(0)


@pytest.mark.parametrize("on_missed", ["catch_up", "replay"])
def test_paused_slots_are_not_owed_even_if_nothing_was_there_to_skip_them(site, on_missed):
    with_gap(site, 3, kind="state", more=f'on_missed = "{on_missed}"')
    on_day(site, 3, *PAUSE, hours=1)
    on_day(site, 2, "run", "job")
    for _ in range(2):
        assert site.run("catchup", "--stagger", "0s").returncode == 0
    runs = site.json("show", "job", "--since", "5d")["runs"]
    assert [(run["slot"][:10], run["outcome"]) for run in runs[1:]] == [
        (date_of(2), "skipped"),
        (date_of(0), "skipped"),
    ]
    site.run(*RESUME)
    site.run("catchup", "--stagger", "0s")
    assert (worked(site), site.open_kinds()) == ([], [])
    assert [outcomes(site)[date] for date in dates(2, 1, 0)] == ["skipped"] * 3


def test_a_sequence_owes_its_paused_slots_however_long_history_is_kept(site):
    with_gap(site, 4, more='on_missed = "catch_up"\nkeep_history = "1h"')
    on_day(site, 4, *PAUSE, hours=1)
    on_day(site, 3, "run", "job")
    on_day(site, 2, *PAUSE, hours=1)  # a second pause in place of the first raises no alarm either
    on_day(site, 1, "run", "job")
    assert site.job()["state"] == "paused"
    site.run(*RESUME)
    assert (worked(site), site.open_kinds()) == ([], ["missed"])
    site.run("run", "job")
    assert site.run("backfill", "job", "--yes", "--wait").returncode == 0
    assert (worked(site), site.open_kinds()) == (dates(0, 3, 2, 1), [])


def test_a_pause_hides_no_failure_and_no_miss_from_before_it(site):
    with_gap(site, 4, kind="state", more='keep_history = "1h"')
    site.write(f"fail-{date_of(3)}", "")
    on_day(site, 3, "run", "job")
    on_day(site, 2, *PAUSE, hours=1)
    on_day(site, 2, "catchup", "--stagger", "0s", hours=2)
    for days_ago in (1, 0):
        on_day(site, days_ago, "run", "job")
    job = site.job()
    assert (job["state"], site.open_kinds()) == ("failed", ["failed", "missed"]) and "paused by" in job["reason"]
    assert (outcomes(site)[date_of(2)], worked(site, "began")) == ("missed", dates(3))
    site.run(*RESUME)
    assert site.open_kinds() == ["failed", "missed"]


def test_a_timed_pause_ends_by_itself_and_a_later_miss_is_an_alarm(site):
    with_gap(site, 2, kind="state")
    on_day(site, 2, *PAUSE, "--until", utc(time.time() - DAY), hours=1)
    assert [outcomes(site)[date] for date in dates(1, 0)] == ["skipped", "missed"]
    assert site.job()["state"] == "missed"


def test_an_interval_and_a_heartbeat_are_not_overdue_during_a_pause_or_just_after(site):
    site.configure('[jobs.job]\nschedule = "every 1h"\ncommand = "true"\nheartbeat = { path = "beat", max_age = "2h" }')
    site.write("beat", ago(DAY))
    os.utime(site.folder / "beat", (time.time() - DAY,) * 2)
    site.run_shifted(-DAY, "run", "job")
    assert site.open_kinds() == ["missed", "silent"]
    site.run_shifted(60 - DAY, *PAUSE)
    assert site.job()["state"] == "paused"
    site.run(*RESUME)
    assert site.open_kinds() == []
    assert "No wrapped job is overdue" in site.run("catchup", "--dry-run").stdout
    assert site.run_shifted(3 * 3600, "status").stdout.count("missed")


def test_no_step_of_the_clock_undoes_a_pause_or_a_resume(site):
    configure(site, kind="state")
    site.run_shifted(400 * DAY, *PAUSE)
    site.run("run", "job")
    assert (worked(site), site.job()["state"]) == ([], "paused")
    site.run(*RESUME)
    site.run("run", "job")
    assert worked(site) == dates(0)
    site.run(*PAUSE)
    site.run_shifted(400 * DAY, *RESUME)
    assert "missed" in site.run_shifted(2 * DAY, "status").stdout


def test_a_live_run_is_left_alone_but_a_replay_goes_no_further(site):
    with_gap(site, 3)
    hold = site.write("hold", "")
    run = site.start("run", "job")
    wait_for(lambda: worked(site, "began"))
    assert "left alone" in site.run(*PAUSE).stdout
    hold.unlink()
    assert (run.wait(60), worked(site)) == (0, dates(2))


def test_a_person_may_still_run_a_paused_job(site):
    configure(site, kind="state").run(*PAUSE)
    done = site.run("rerun", "job", "--yes", "--wait")
    assert (done.returncode, worked(site), site.job()["state"]) == (0, dates(0), "paused")
    assert "it stays paused by" in done.stdout


@pytest.mark.parametrize("keys", ['ledger = "runs.jsonl"', 'ledger = "runs.jsonl"\ncommand = "true"'])
def test_it_is_blocked_for_a_job_that_the_wrapper_does_not_start(site, keys):
    site.write_lines("runs.jsonl", [{"started_at": ago(60), "status": "ok"}])
    done = site.configure(f"[jobs.job]\n{keys}").run(*PAUSE, "--force")
    assert done.returncode == 3 and "runroll ack job --for" in done.stdout
    assert site.job()["state"] == "ok"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("job",), "--reason TEXT is needed"),
        (("--reason", "x"), "name a job, or give --tag"),
        (("job", "--reason", "x", "--for", "soon"), "--for soon: not a duration"),
        (("job", "--reason", "x", "--for", "1h", "--until", "2099-01-01"), "not both"),
        (("job", "--reason", "x", "--until", "2020-01-01"), "has passed"),
    ],
)
def test_bad_options_change_nothing(site, arguments, message):
    done = configure(site).run("pause", *arguments, "--yes")
    assert done.returncode == 2 and message in done.stderr
    assert not (site.folder / "state/runroll.db").exists()


def test_a_tag_selects_jobs_for_pause_resume_and_ack(site):
    jobs = {"a": '"db"', "b": '"db", "web"', "c": '"web"'}
    site.configure("".join(f'[jobs.{name}]\ncommand = "false"\ntags = [{tags}]\n' for name, tags in jobs.items()))

    def states():
        return {job["name"]: job["state"] for job in site.json("status")["jobs"]}

    site.run("run", "c")
    assert site.run("pause", "--tag", "db", "--reason", "x").returncode == 3  # no terminal, and no --yes
    assert [plan["applied"] for plan in site.json("pause", "--tag", "db", "--reason", "x", "-y")["plans"]] == [True] * 2
    assert states() == {"a": "paused", "b": "paused", "c": "failed"}
    assert site.run("resume", "--tag", "web", "--yes").returncode == site.run("ack", "--tag", "web").returncode == 0
    assert states() == {"a": "paused", "b": "new", "c": "acked"}


def test_notify_recalls_only_an_endless_pause_and_once_a_day(site):
    jobs = "".join(f'[jobs.{name}]\nschedule = "{daily()}"\ncommand = "true"\n' for name in ("job", "timed"))
    site.configure(jobs, '[alerts]\nfailure = { command = "cat >> sent" }')
    site.run(*PAUSE)
    site.run("pause", "timed", "--reason", "x", "--for", "9d", "--yes")

    def sent_after(hours):
        site.write("sent", "")
        assert site.run_shifted(hours * 3600, "notify").returncode == 0
        return site.read("sent")

    assert sent_after(1) == ""
    reminder = sent_after(25)
    assert "moving the database" in reminder and "runroll resume job" in reminder and "timed" not in reminder
    assert sent_after(30) == ""
    assert "moving the database" in sent_after(50)


def test_a_long_pause_keeps_only_its_first_and_latest_skips(site):
    site.configure('[jobs.job]\nschedule = "* * * * *"\ncommand = "true"').run_shifted(-DAY, *PAUSE)
    first = time.time() // 60 * 60 - 500 * 60
    slots = [first + 60 * number for number in range(499)]
    skips = [
        Run(Outcome.SKIPPED, slot, slot, slot=slot, id=f"s{slot}", trigger="schedule", skip="paused") for slot in slots
    ]
    StateWriter(site.config().state_dir).save_runs("job", *skips)
    site.run("run", "job")
    report = site.report()
    assert (len(report.runs), report.runs[0].slot, report.state) == (202, first, "paused")
    site.run(*RESUME)
    assert site.open_kinds() == []


def test_no_retry_starts_once_the_job_is_paused(site):
    hold = configure(site, more='retries = 2\nretry_delay = "1s"').write("hold", "")
    site.write(f"fail-{date_of(0)}", "")
    run = site.start("run", "job")
    wait_for(lambda: worked(site, "began"))
    site.run(*PAUSE)
    hold.unlink()
    assert (run.wait(60), worked(site, "began"), site.job()["state"]) == (7, dates(0), "failed")


def test_a_paused_job_waits_for_no_job_before_it(site):
    first = f'[jobs.first]\nschedule = "{daily()}"\ncommand = "touch up; sleep 600"'
    configure(site, more=f'after = ["first"]\n{first}').run(*PAUSE)
    upstream = site.start("run", "first")
    wait_for((site.folder / "up").exists)
    try:
        assert (site.run("run", "job", timeout=30).returncode, site.job()["state"]) == (0, "paused")
    finally:
        upstream.terminate()
        upstream.wait(60)
