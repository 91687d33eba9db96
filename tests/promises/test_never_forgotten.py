"""A failure or a miss ends by a run or a person's word, never by a clock, a prune or a lost file."""

import json
import os
import signal
import sqlite3
import time
from contextlib import closing, suppress

import pytest

from tests.support import DAY, ago, daily, daily_slot, utc, wait_for

ALERTS = '[alerts]\nfailure = { command = "cat >> alerts" }'
FORCE = ("--yes", "--force", "--reason", "test")
SEQUENCE = f'[jobs.job]\nschedule = "{daily()}"\ntype = "sequence"\n'
HOUR = 3600


def rows(*days):
    """Return a successful ledger row for the slot of each of these days ago."""
    return [{"started_at": utc(daily_slot(day) + 1), "status": "ok"} for day in days]


def open_kinds_at(site, shift):
    """Return the kinds of the open findings, under a clock that is `shift` seconds ahead."""
    findings = json.loads(site.run_shifted(shift, "status", "--json").stdout)["jobs"][0]["findings"]
    return sorted(finding["kind"] for finding in findings if finding["open"])


@pytest.fixture
def leftover(site):
    """Give a command that leaves a process running, and end that process with the test."""
    yield "sleep 60 & echo $! > leftover"
    with suppress(ValueError, ProcessLookupError):
        os.kill(int(site.read("leftover")), signal.SIGKILL)


def test_a_first_run_does_not_undo_the_misses_before_it(site):
    site.write("runs.jsonl", "")
    site.configure(f'{SEQUENCE}ledger = "runs.jsonl"').run_shifted(-2 * DAY, "status")
    site.write_lines("runs.jsonl", rows(0))
    assert site.open_kinds() == ["missed"]


def test_a_sequence_accounts_for_slots_whose_records_were_lost_unseen(site):
    site.write_lines("runs.jsonl", rows(4, 3))
    site.configure(f'{SEQUENCE}ledger = "runs.jsonl"\ncommand = "true"').run_shifted(-3 * DAY, "status")
    site.write_lines("runs.jsonl", rows(0))
    for day in (2, 1):
        assert site.open_kinds() == ["unknown"]
        assert site.json("rerun", "job", "--wait", *FORCE)["slot"] == utc(daily_slot(day))
    assert site.open_kinds() == []


def test_a_miss_seen_under_a_clock_that_was_ahead_outlasts_its_ledger(site):
    site.write_lines("runs.jsonl", rows(3))
    site.configure(f'{SEQUENCE}ledger = "runs.jsonl"').run_shifted(730 * DAY, "status")
    site.write_lines("runs.jsonl", rows(0))
    assert site.open_kinds() == ["missed"]


def test_a_rerun_that_did_another_day_stays_failed_when_the_ledger_is_lost(site):
    site.write_lines("runs.jsonl", rows(2, 0))
    row = {"started_at": "NOW", "scheduled_for": utc(daily_slot()), "status": "ok"}
    site.write("job.sh", f"echo '{json.dumps(row)}' | sed s/NOW/$(date +%s)/ >> runs.jsonl")
    site.configure(f'{SEQUENCE}ledger = "runs.jsonl"\ncommand = "sh job.sh"')
    assert site.run("rerun", "job", "--wait", *FORCE).returncode == 1
    site.write_lines("runs.jsonl", rows(0))
    assert "failed" in site.open_kinds()


def test_a_success_under_a_clock_that_was_ahead_makes_no_later_failure_good(site):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "test ! -e bad"')
    site.run_shifted(-DAY, "run", "job")
    site.run_shifted(20 * HOUR, "run", "job")
    site.write("bad", "")
    site.run("run", "job")
    site.run_shifted(21 * HOUR, "run", "job")
    assert open_kinds_at(site, 21 * HOUR) == ["failed"]


def test_no_success_is_pinged_while_a_run_dated_later_has_failed(site, server):
    site.write("url", server.ping_url)
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "test -e good"\nping_url = {{ file = "url" }}')
    site.run_shifted(20 * HOUR, "run", "job")
    site.write("good", "")
    site.run("run", "job")
    assert server.seen[-1].path.endswith("/log")


def test_a_slot_that_was_pruned_is_not_run_again_when_the_clock_goes_back(site):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\nkeep_history = "1h"\ncommand = "echo $RUNROLL_SLOT >> ran"')
    for shift in (0, 20 * HOUR):
        site.run_shifted(shift, "run", "job")
    assert (site.run("run", "job").returncode, site.read("ran").count(utc(daily_slot()))) == (3, 1)


def test_a_slots_attempts_are_pruned_together(site):
    steps = '{ name = "fetch", safety = "atomic", command = "test ! -e bad" }, { name = "mail", command = "true" }'
    site.configure(f'{SEQUENCE}keep_history = "1d"\nsteps = [{steps}]').run_shifted(-600, "run", "job")
    bad = site.write("bad", "")
    site.run("rerun", "job", "--wait", *FORCE)
    bad.unlink()
    for days in (1, 2):
        site.run_shifted(days * DAY, "run", "job")
    assert (
        json.loads(site.run_shifted(2 * DAY, "rerun", "job", "--dry-run", "--json").stdout)["verdict"] == "needs_force"
    )


def test_void_keeps_the_record_of_a_run_whose_process_lives(site, leftover):
    site.configure(f'[jobs.job]\nsafety = "idempotent"\ncommand = "{leftover}; false"').run_shifted(DAY, "run", "job")
    assert site.json("void", "job", *FORCE)["verdict"] == "blocked"


def test_an_acknowledged_hang_opens_again_when_it_holds_up_a_slot(site):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "echo $$ > pid; exec sleep 60"').start("run", "job")
    pid = int(wait_for(lambda: site.read("pid")))
    site.run_shifted(2 * HOUR, "ack", "job")
    kinds = [open_kinds_at(site, shift) for shift in (3 * HOUR, DAY)]
    os.kill(pid, signal.SIGKILL)
    assert kinds == [[], ["hung"]]


def test_a_lock_of_this_boot_does_not_revive_a_run_of_the_last(site):
    site.configure('[jobs.job]\nprocess = "sleep 61.5"\ncommand = "kill -9 $PPID"').run("run", "job")
    with closing(sqlite3.connect(site.folder / "state/runroll.db")) as store, store:
        old_boot = "json_set({0}, '$.boot_id', 'last/1')"
        columns = ", ".join(f"{name} = {old_boot.format(name)}" for name in ("job_process", "wrapper_process"))
        store.execute(f"UPDATE runs SET {columns}")
    site.spawn(["sleep", "61.5"])
    assert site.open_kinds() == ["crashed"]


def test_a_rerun_just_after_a_crash_is_not_taken_for_the_run_that_crashed(site):
    row = '{\\"run_id\\": \\"$RUNROLL_RUN_ID\\", \\"started_at\\": $(date +%s), \\"status\\": \\"ok\\"}'
    site.write("job.sh", f'echo "{row}" >> runs.jsonl')
    site.configure('[jobs.job]\nledger = "runs.jsonl"\ncommand = "sh job.sh"')
    site.write_lines("runs.jsonl", [{"run_id": "x", "started_at": ago(2), "status": "running", "pid": 2**22 + 1}])
    site.run("rerun", "job", "--wait", *FORCE)
    assert site.open_kinds() == []


def test_a_run_that_began_at_the_midnight_that_it_names_is_not_a_later_slots(site):
    midnight = time.time() // DAY * DAY - 2 * DAY
    site.write_lines(
        "runs.jsonl",
        [
            {
                "started_at": utc(midnight),
                "finished_at": utc(midnight + 9),
                "scheduled_for": utc(midnight),
                "status": "ok",
            }
        ],
    )
    site.configure(f'[jobs.job]\nschedule = "30 0 * * *"\nledger = "runs.jsonl"\nsince = {utc(midnight)}')
    assert site.open_kinds("job", "--at", utc(midnight + 2 * HOUR)) == ["missed"]


@pytest.mark.parametrize("before", ["an acknowledged failure", "a mute that ended while it ran"])
def test_a_failure_between_two_calls_is_alerted_despite_an_earlier_ack(site, before):
    site.write("runs.jsonl", "")
    site.configure('[jobs.job]\nledger = "runs.jsonl"', ALERTS)
    earlier = [{"started_at": ago(900), "finished_at": ago(890), "status": "failed"}] * ("failure" in before)
    site.write_lines("runs.jsonl", earlier)
    site.run_shifted(-800, "notify")
    site.run_shifted(-500, "ack", "job", "--for", "1s")
    later = [{"started_at": ago(600), "finished_at": ago(400), "status": "failed"}]
    site.write_lines("runs.jsonl", [*earlier, *later, {"started_at": ago(60), "finished_at": ago(50), "status": "ok"}])
    site.run("notify")
    assert "failed between checks" in site.read("alerts")


def test_a_run_that_was_going_at_the_last_call_and_crashed_is_alerted(site):
    crash = {"run_id": "x", "started_at": ago(2 * DAY + 60), "status": "running"}
    site.write_lines("runs.jsonl", [crash])
    site.configure('[jobs.job]\nledger = "runs.jsonl"', ALERTS).run_shifted(-2 * DAY, "notify")
    site.write_lines("runs.jsonl", [crash, {"run_id": "y", "started_at": ago(60), "status": "ok"}])
    site.run("notify")
    assert "1 run failed between checks" in site.read("alerts")


def test_pruned_slots_are_not_replayed_because_an_old_crash_was_never_reset(site):
    command = "echo $RUNROLL_SLOT >> ran; test -e good || kill -9 $PPID"
    site.configure(f'{SEQUENCE}keep_history = "30h"\ncommand = "{command}"').run_shifted(-5 * DAY, "run", "job")
    site.run_shifted(60 - 5 * DAY, "ack", "job")
    site.write("good", "")
    for days in range(4, -1, -1):
        site.run_shifted(-days * (DAY + 600), "run", "job")
    assert (site.read("ran").split(), site.open_kinds()) == ([utc(daily_slot(day)) for day in range(5, -1, -1)], [])


def test_rerun_needs_force_under_a_clock_that_is_before_all_history(site):
    site.configure(f'{SEQUENCE}command = "true"\nsafety = "idempotent"').run("run", "job")
    assert (
        json.loads(site.run_shifted(-730 * DAY, "rerun", "job", "--yes", "--json").stdout)["verdict"] == "needs_force"
    )


def test_a_slot_that_was_rotated_away_raises_no_alarm_once_the_next_has_run(site):
    site.write("runs.jsonl", "")
    os.utime(site.write_lines("runs.jsonl.1", rows(0)), (daily_slot() + 2,) * 2)
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\nledger = "runs.jsonl"\nsince = {ago(3 * DAY)}')
    assert site.open_kinds("job", "--at", utc(daily_slot() + 60)) == []


def test_a_newer_run_does_not_hide_a_hung_process(site):
    site.spawn(["sleep", "62.5"])
    site.write_lines("runs.jsonl", [{"started_at": ago(-2 * HOUR), "status": "running"}])
    site.configure('[jobs.job]\nledger = "runs.jsonl"\nprocess = "sleep 62.5"')
    assert site.open_kinds("job", "--at", ago(-2 * HOUR - 60)) == ["hung"]


def test_finding_the_latest_slot_done_does_not_make_good_a_rerun_that_failed_since(site):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "test ! -e bad"').run("run", "job")
    site.write("bad", "")
    site.run("rerun", "job", "--slot", utc(daily_slot(1)), "--wait", *FORCE)
    assert (site.run("run", "job").returncode, site.open_kinds()) == (0, ["failed"])


def test_an_older_copy_of_the_store_replays_nothing_and_says_what_is_lost(site):
    site.configure(f'{SEQUENCE}command = "echo $RUNROLL_DATE >> charged"').run_shifted(-3 * DAY, "run", "job")
    store = site.folder / "state/runroll.db"
    older = store.read_bytes()
    for days in (2, 1):
        site.run_shifted(-days * DAY, "run", "job")
    store.write_bytes(older)
    assert site.run("rerun", "job", "--yes", "--slot", utc(daily_slot(2))).returncode == 3
    assert site.run("run", "job").returncode == 0
    days = site.read("charged").split()
    assert len(days) == len(set(days)) == 4
    assert "unknown" in site.open_kinds()


def fail_yesterday_and_run_today(site, *, lose_today=False):
    """Fail yesterday's second step, and let today's run overwrite what yesterday's first step left."""
    steps = """steps = [
        { name = "fetch", command = "echo $RUNROLL_DATE > work", safety = "idempotent" },
        { name = "load", command = "test ! -e down && cat work >> loaded", safety = "atomic" },
    ]"""
    site.write("down", "")
    site.configure(SEQUENCE + steps).run_shifted(-DAY, "run", "job")
    (site.folder / "down").unlink()
    database = site.folder / "state/runroll.db"
    older = database.read_bytes()
    site.run("run", "job")
    if lose_today:
        database.write_bytes(older)


@pytest.mark.parametrize("lose_today", [False, True])
def test_a_step_that_has_since_run_for_another_slot_is_not_skipped(site, lose_today):
    fail_yesterday_and_run_today(site, lose_today=lose_today)
    assert site.json("rerun", "job", "--from", "load", "--dry-run")["verdict"] == "needs_force"
    assert site.run("rerun", "job", "--yes", "--wait").returncode == 0
    days = site.read("loaded").split()
    assert len(days) == len(set(days)) == 2


def test_a_slot_from_before_the_database_was_removed_needs_force(site):
    site.configure(f'{SEQUENCE}command = "true"').run_shifted(-DAY, "run", "job")
    site.run("run", "job")
    (site.folder / "state/runroll.db").unlink()
    assert site.json("rerun", "job", "--slot", utc(daily_slot(1)), "--dry-run")["verdict"] == "needs_force"


@pytest.mark.parametrize("probe", ['file = "out-{date}"', 'command = "test -e out-$RUNROLL_DATE"'])
def test_a_rerun_of_an_older_slot_does_not_hide_that_the_latest_has_no_output(site, probe):
    job = f'command = "test ! -e down && touch out-$RUNROLL_DATE"\nsafety = "idempotent"\ndone_when = {{ {probe} }}'
    site.write("down", "")
    site.configure(SEQUENCE + job).run_shifted(-DAY, "run", "job")
    (site.folder / "down").unlink()
    site.run("run", "job")
    assert site.run("rerun", "job", "--yes", "--wait").returncode == 0
    max(site.folder.glob("out-*")).unlink()
    assert site.run("show", "job", "--verify").returncode == 1
    assert site.open_kinds() == ["mismatch"]


@pytest.mark.parametrize("ahead", [3 * HOUR, 700 * DAY])
def test_a_slot_that_a_record_dated_later_names_is_not_run_again(site, ahead):
    row = {"started_at": ago(-ahead), "scheduled_for": utc(daily_slot()), "status": "ok"}
    site.write_lines("runs.jsonl", [row])
    site.configure(f'{SEQUENCE}ledger = "runs.jsonl"\ncommand = "echo again >> charged"')
    assert (site.run("run", "job").returncode, site.read("charged")) == (3, "")


def test_a_miss_stays_open_if_the_wrapper_dies_between_skipping_it_and_starting_the_next_slot(site):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "true"\ngrace = "12h"')
    site.run_shifted(-2 * DAY, "run", "job")
    site.run("run", "job")
    (site.folder / "state/locks/job.started").unlink()
    with closing(sqlite3.connect(site.folder / "state/runroll.db")) as store, store:
        store.execute("DELETE FROM runs WHERE slot = ?", (daily_slot(),))
    assert site.open_kinds() == ["missed"]


def test_a_late_run_of_the_last_missed_slot_does_not_stand_for_the_others(site):
    site.write_lines("runs.jsonl", rows(3))
    assert site.configure(f'{SEQUENCE}ledger = "runs.jsonl"').open_kinds() == ["missed"]
    site.write_lines("runs.jsonl", [{"started_at": ago(60), "status": "ok"}])
    assert site.open_kinds() == ["missed"]


def test_a_live_run_by_hand_does_not_hide_the_failure_of_one_that_it_overlapped(site):
    by_hand = site.spawn(["sleep", "60"])
    row = json.dumps({"started_at": "NOW", "status": "running", "pid": by_hand.pid})
    site.write("job.sh", f"echo '{row}' | sed s/NOW/$(date -u +%FT%TZ)/ > runs.jsonl; sleep 2; exit 1")
    site.write("runs.jsonl", "")
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\nledger = "runs.jsonl"\ncommand = "sh job.sh"').run(
        "run", "job"
    )
    assert site.open_kinds() == ["failed"]


def test_a_sequences_stale_run_outlasts_its_manifest(site):
    manifest = site.write("runs/1.json", {"started_at": utc(daily_slot(1) + 1), "status": "running", "host": "other"})
    site.write("runs/2.json", rows(0)[0])
    assert site.configure(f'{SEQUENCE}manifests = "runs/*.json"').open_kinds() == ["stale"]
    manifest.unlink()
    assert site.open_kinds() == ["stale"]
