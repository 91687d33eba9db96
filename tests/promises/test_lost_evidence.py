"""Evidence that is damaged, away or lost neither lets work be done twice nor hides a failure."""

import json
import os
import time

import pytest

from tests.support import DAY, daily, daily_slot, utc

FORCE = ("--yes", "--force", "--reason", "test")


@pytest.mark.parametrize(
    ("written", "safety", "code"), [(0, "none", 3), (-DAY, "none", 0), (0, "idempotent", 0)], ids=str
)
def test_a_damaged_ledger_holds_back_only_an_unsafe_slot_that_it_may_record(site, written, safety, code):
    ledger = site.write("runs.json", json.dumps([{"started_at": utc(time.time() + written), "status": "ok"}])[:-3])
    os.utime(ledger, (time.time() + written,) * 2)
    site.configure(
        f'[jobs.job]\nschedule = "{daily()}"\nledger = "runs.json"\nsafety = "{safety}"\ncommand = "echo x >> ran"'
    )
    assert site.run("run", "job").returncode == code
    assert site.read("ran") == ("" if code else "x\n")


def test_a_store_lost_after_the_rerun_of_an_old_slot_repeats_no_later_one(site):
    since = utc(daily_slot(days_ago=2) - 60)
    command = "test -e down && exit 1; echo $RUNROLL_DATE >> charged"
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ntype = "sequence"\nsince = "{since}"\ncommand = "{command}"')
    site.run_shifted(-2 * DAY, "run", "job")
    down = site.write("down", "")
    site.run_shifted(-DAY, "run", "job")
    down.unlink()
    site.run("run", "job")
    site.run("rerun", "job", "--wait", *FORCE)
    assert len(site.read("charged").split()) == 3
    (site.folder / "state/runroll.db").unlink()
    assert site.run("run", "job").returncode == 3
    assert site.run_shifted(DAY, "run", "job").returncode == 0
    charged = site.read("charged").split()
    assert len(charged) == len(set(charged)) == 4


@pytest.mark.parametrize("damage", [b"", b'{"outcome":"unkn', b'{"outcome":"unknown","key":"\xff"}'])
def test_a_damaged_copy_of_the_last_start_still_shows_that_the_store_was_lost(site, damage):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "echo x >> ran"').run("run", "job")
    (site.folder / "state/locks/job.started").write_bytes(damage)
    assert site.run("status").returncode == 0
    (site.folder / "state/runroll.db").unlink()
    assert site.job()["state"] == "unknown"
    assert (site.run("run", "job").returncode, site.read("ran")) == (3, "x\n")


def test_a_run_is_not_blamed_for_a_claim_in_a_queue_that_was_away_when_it_started(site):
    command = "test -e away.json || exit 0; mv away.json q.json; false"
    site.write("q.json", [{"id": "z", "status": "done"}])
    site.configure(f'[jobs.job]\nqueue = "q.json"\nsafety = "guarded"\ncommand = "{command}"').run("run", "job")
    (site.folder / "q.json").unlink()
    site.write("away.json", [{"id": "a", "status": "processing"}])
    assert [site.run("run", "job").returncode for _ in range(2)] == [1, 0]
    assert "processing" in site.read("q.json")


def test_a_failed_runs_claim_is_forgotten_though_another_queue_is_missing(site):
    command = "test -e down || exit 0; sed -i s/pending/processing/ q.json; rm down; false"
    site.write("q.json", [{"id": "a", "status": "pending"}])
    site.write("down", "")
    site.configure(f'[jobs.job]\nqueue = ["q.json", "retry.json"]\nsafety = "guarded"\ncommand = "{command}"')
    assert site.run("run", "job").returncode == 1
    site.write("q.json", [{"id": "a", "status": "done"}])
    site.run("run", "job")
    site.write("q.json", [{"id": "a", "status": "processing"}])
    site.write("retry.json", [])
    site.run("run", "job")
    assert "processing" in site.read("q.json")


@pytest.mark.parametrize("source", ['ledger = "runs/row.json"', 'manifests = "runs/*.json"'])
def test_a_sequence_keeps_a_failure_whose_run_exited_0_once_its_record_is_gone(site, source):
    site.write(
        "job.sh", """echo '[{"started_at": "'$(date -u +%FT%T.%NZ)'", "status": "'$(cat word)'"}]' > runs/row.json"""
    )
    site.write("word", "failed")
    row = site.write("runs/row.json", [])
    job = f'schedule = "{daily()}"\ntype = "sequence"\nsafety = "idempotent"\ncommand = "sh job.sh"\n{source}'
    site.configure(f"[jobs.job]\n{job}").run("run", "job")
    assert site.job()["state"] == "failed"
    row.write_text(json.dumps([{"started_at": utc(daily_slot(days_ago=1)), "status": "ok"}]))
    assert site.job()["state"] == "failed"
    site.write("word", "ok")
    site.run("rerun", "job", "--wait", *FORCE)
    assert "failed" not in site.open_kinds()


@pytest.mark.parametrize("source", ['ledger = "runs.db"', 'manifests = "runs"'])
def test_a_source_that_was_only_just_made_holds_back_no_run(site, source):
    site.write("runs.db", "")
    (site.folder / "runs").mkdir()
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\n{source}\ncommand = "echo x >> ran"')
    assert (site.run("run", "job").returncode, site.read("ran")) == (0, "x\n")


def test_a_suspect_run_stays_open_once_its_record_is_gone_until_a_good_one(site):
    def write_runs(*runs):
        site.write_lines("runs.jsonl", [{"start": utc(time), "status": "ok", "items": items} for time, items in runs])

    site.configure('[jobs.job]\nledger = "runs.jsonl"\nexpect = { min_items = 5 }')
    good = (daily_slot(days_ago=1), 9)
    write_runs(good, (daily_slot(), 0))
    assert site.job()["state"] == "suspect"
    write_runs(good)
    assert site.job()["state"] == "suspect"
    write_runs(good, (daily_slot() + 600, 9))
    assert site.job()["state"] == "ok"
