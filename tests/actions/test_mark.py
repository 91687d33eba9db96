"""Marking a slot, through the command line."""

import sqlite3
import time
from contextlib import closing

import pytest

from tests.actions.verbs import configure, date_of, dates, on_day, outcomes, with_gap, worked
from tests.support import DAY, ago, daily, daily_slot, utc, wait_for


def mark(site, word, *arguments):
    return site.run("mark", "job", "--as", word, "--reason", "by hand", "--yes", *arguments)


def date_the_mark(site, at):
    with closing(sqlite3.connect(site.folder / "state/runroll.db")) as store, store:
        assert store.execute("UPDATE notes SET at = ? WHERE kind = 'mark'", (at,)).rowcount == 1


@pytest.mark.parametrize("word", ["done", "skipped"])
def test_nothing_runs_a_marked_slot_and_it_is_no_success(site, word):
    configure(site, kind="state", more='done_when = { file = "out-{date}" }')
    assert site.run("run", "job").returncode == 1
    assert mark(site, word).returncode == 0
    for command in (("run", "job"), ("catchup", "--stagger", "0s"), ("backfill", "job", "--from", "9d", "--yes")):
        assert site.run(*command).returncode == 0
    assert (worked(site), site.json("rerun", "job", "--yes")["verdict"]) == (dates(0), "needs_force")
    shown = site.json("show", "job")
    assert shown["state"] == "marked" and f"marked {word} by " in shown["reason"] and "by hand" in shown["reason"]
    assert (shown["slots"][-1]["outcome"], shown["slots"][-1]["mark"]["as"]) == ("marked", word)
    assert not [run for run in shown["runs"] if run["outcome"] in ("ok", "already_done")]
    assert site.run("status").returncode == 0
    [entry] = site.json("audit")["entries"]
    assert (entry["action"], entry["reason"]) == ("mark", "by hand")


def test_it_takes_a_sequences_oldest_open_slot_and_settles_only_that(site):
    with_gap(site, 4)
    mark(site, "done")
    mark(site, "skipped", "--slot", date_of(1))
    assert [outcomes(site)[date] for date in dates(3, 2, 1, 0)] == ["marked", "missed", "marked", "missed"]
    assert worked(site) == []
    site.run("run", "job")
    assert (worked(site), site.open_kinds()) == (dates(2, 0), [])


@pytest.mark.parametrize(("word", "left_open"), [("done", []), ("skipped", ["failed"])])
def test_only_done_makes_up_for_an_earlier_failure(site, word, left_open):
    configure(site, kind="state")
    for days_ago in (1, 0):
        site.write(f"fail-{date_of(days_ago)}", "")
        on_day(site, days_ago, "run", "job")
    mark(site, word)
    assert site.open_kinds() == left_open


def test_it_outlives_pruning_while_the_jobs_own_ledger_shows_the_failure(site):
    site.write_lines("runs.jsonl", [{"started_at": utc(daily_slot(4)), "status": "failed"}])
    configure(site, more='ledger = "runs.jsonl"\nkeep_history = "1h"')
    mark(site, "done", "--slot", date_of(4))
    date_the_mark(site, daily_slot(4) + 3600)
    for days_ago in (3, 2, 1, 0):
        on_day(site, days_ago, "run", "job")
    assert date_of(3) not in [run["slot"][:10] for run in site.json("show", "job", "--since", "9d")["runs"]]
    assert (site.open_kinds(), worked(site)) == ([], dates(3, 2, 1, 0))


def test_a_mark_holds_when_the_record_of_the_failure_is_lost(site):
    site.write_lines("runs.jsonl", [{"started_at": utc(daily_slot(1)), "status": "failed"}])
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ntype = "sequence"\nledger = "runs.jsonl"').job()
    site.write_lines("runs.jsonl", [{"started_at": utc(daily_slot(0)), "status": "ok"}])
    assert "failed" in site.open_kinds()
    mark(site, "done")
    assert site.open_kinds() == []


def test_a_forced_rerun_that_fails_opens_the_slot_again_whatever_the_clock_says(site):
    configure(site).write(f"fail-{date_of(0)}", "")
    site.run("run", "job")
    mark(site, "done")
    date_the_mark(site, time.time() + 3600)
    assert site.job()["state"] == "marked"
    assert site.run("rerun", "job", "--force", "--reason", "x", "--yes", "--wait").returncode == 7
    assert site.job()["state"] == "failed"


def test_another_slot_with_the_same_key_is_not_run_either(site):
    site.configure('[jobs.job]\nschedule = "0 * * * *"\nrun_key = "{job}:{date}"\ncommand = "touch ran"')
    noon = daily_slot(1) // DAY * DAY + DAY / 2
    assert mark(site, "done", "--slot", utc(noon)).returncode == 0
    assert site.run_shifted(noon + 3605 - time.time(), "run", "job").returncode == 0
    assert not (site.folder / "ran").exists()


def test_it_is_blocked_while_the_run_lives_and_needless_after_a_success(site):
    hold = configure(site).write("hold", "")
    run = site.start("run", "job")
    wait_for(lambda: worked(site, "began"))
    assert mark(site, "done", "--force").returncode == 3
    hold.unlink()
    run.wait(60)
    assert "has already succeeded" in mark(site, "skipped").stdout
    assert (site.job()["state"], site.json("audit")["entries"]) == ("late", [])


def test_a_job_with_no_slots_has_its_last_run_marked(site):
    site.write_lines("runs.jsonl", [{"started_at": ago(60), "status": "failed"}])
    site.configure('[jobs.job]\nledger = "runs.jsonl"')
    mark(site, "done")
    assert site.job()["state"] == "marked"
    site.write_lines("runs.jsonl", [{"started_at": ago(seconds), "status": "failed"} for seconds in (60, -2)])
    assert site.job()["state"] == "failed"


@pytest.mark.parametrize("arguments", [("--as", "done"), ("--reason", "x"), ("--as", "failed", "--reason", "x")])
def test_it_needs_a_word_and_a_reason(site, arguments):
    assert configure(site).run("mark", "job", "--yes", *arguments).returncode == 2


@pytest.mark.parametrize(("word", "ran"), [("done", True), ("skipped", False)])
def test_it_starts_nothing_downstream_and_only_done_lets_that_go_ahead(site, word, ran):
    jobs = f'[jobs.job]\nschedule = "{daily()}"\ncommand = "false"\n'
    site.configure(f'{jobs}[jobs.load]\nschedule = "{daily()}"\ncommand = "touch loaded"\nafter = ["job"]')
    site.run("run", "job")
    mark(site, word)
    assert not (site.folder / "loaded").exists()
    site.run("run", "load")
    assert (site.folder / "loaded").exists() == ran
