"""Trouble that is old, partly mended, or recorded in an awkward way."""

import os
import sqlite3
import sys
import time

import pytest

from console.status.board import BoardBuilder
from console.text.words import iso
from tests.status.test_verdicts import DAILY, day, kinds, report_of
from tests.support import at

SEQUENCE = DAILY + 'type = "sequence"\n'


@pytest.mark.parametrize("later", ["finished", "skipped"])
@pytest.mark.parametrize(("first", "state"), [({}, "failed"), ({"status": "running", "host": "far"}, "stale")])
def test_trouble_is_not_pushed_out_of_sight_by_runs_that_did_not_succeed(site, later, first, state):
    rows = [day(1), day(2, "failed") | first, *(day(number, later) for number in range(3, 31))]
    report = report_of(site, rows, "30T12:00")
    assert (report.state, report.findings[0].at) == (state, at("2026-06-02T08:00:01Z"))


def test_a_long_streak_is_counted_from_its_start(site):
    report = report_of(site, [day(1), *(day(number, "failed") for number in range(2, 31))], "30T12:00")
    assert (kinds(report), report.findings[0].at) == ([("failed", True, 29)], at("2026-06-02T08:00:01Z"))


def test_an_old_row_whose_process_lives_is_hung(site):
    child, now = site.spawn([sys.executable, "-c", "import time; time.sleep(600)"]), time.time()
    rows = [{"ts": now + 60 * number, "status": "skipped", "id": f"r{number}"} for number in range(1, 60)]
    site.write_lines("runs.jsonl", [{"ts": now, "status": "running", "pid": child.pid, "id": "r0"}, *rows])
    assert site.configure('[jobs.job]\nledger = "runs.jsonl"').report(now=now + 3 * 86400).state == "hung"


def test_a_status_edited_in_a_large_growing_file_is_seen(site):
    filler = [day(1, job="other", detail="x" * 200)] * 5000
    path = site.write_lines("runs.jsonl", [*filler, day(1, "done", job="job"), *filler])
    builder = BoardBuilder(site.configure(DAILY).config())
    assert builder.refresh(at("2026-06-01T12:00Z")).jobs[0].state == "ok"
    text = path.read_text()
    path.write_text(text.replace('"done"', '"fail"') + text.partition("\n")[0] + "\n")
    assert builder.refresh(at("2026-06-01T12:00Z")).jobs[0].state == "failed"


@pytest.mark.parametrize("mended", [1, 2, 3])
@pytest.mark.parametrize("trouble", ["missed", "failed"])
def test_what_is_left_of_an_acknowledged_streak_stays_acknowledged(site, trouble, mended):
    today = int(time.time()) - 6 * 3600
    slots = [today // 3600 * 3600 - days * 86400 for days in (4, 3, 2, 1, 0)]
    site.configure(SEQUENCE.replace("0 8", f"0 {time.gmtime(today).tm_hour}"))
    rows = [{"start": slot, "end": slot + 1, "status": "ok"} for slot in (slots[0], slots[4])]
    rows += [{"start": slot, "end": slot + 1, "status": "failed"} for slot in slots[1:4] if trouble == "failed"]
    site.write_lines("runs.jsonl", rows)
    assert site.run("ack", "job").returncode == 0
    rows.append({"start": today + 3600, "status": "ok", "scheduled": iso(slots[mended])})
    site.write_lines("runs.jsonl", rows)
    assert site.report().state == "acked"
    assert site.report(now=slots[4] + 86400 + 7200).state == "missed"


def test_no_recovery_is_claimed_while_another_source_cannot_be_read(site):
    job = DAILY.replace('"runs.jsonl"', '["runs.jsonl", "gone.jsonl"]')
    report = report_of(site, [day(1, "failed"), day(1, time="08:02:00")], "01T12:00", job)
    assert kinds(report) == [("unknown", True, 1), ("failed", False, 1)]
    assert "recovered" not in site.run("status", "--at", "2026-06-01T12:00Z").stdout


def test_slots_are_unknown_while_one_file_of_a_glob_cannot_be_read(site):
    (site.folder / "runs-2.jsonl").write_bytes("{}\n".encode("utf-16"))
    report = report_of(site, [day(1)], "02T12:00", DAILY.replace("runs.jsonl", "runs*.jsonl"))
    assert (kinds(report), report.slots[-1].outcome) == ([("unknown", True, 1)], "unknown")


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("[{]", "unknown"),
        ('[{"id": "a", "status": "done"}, {"id": "a", "status": "pending"}]', "duplicate"),
        ('[{"id": "a", "status": "processing"}]', "stuck"),
    ],
)
def test_trouble_with_no_time_of_its_own_dates_from_the_last_change(site, text, state):
    changed = at("2026-06-01T03:00Z")
    os.utime(site.write("queue.json", text), (changed, changed))
    report = site.configure('[jobs.job]\nqueue = "queue.json"').report(now="2026-06-09T12:00Z")
    assert (report.state, report.findings[0].at) == (state, changed)


def test_an_interval_beside_fixed_times_is_kept_too(site):
    job = DAILY.replace('"0 8 * * *"', '["0 8 * * *", "every 1h"]')
    assert report_of(site, [day(1)], "01T09:05:01", job).state == "ok"
    assert kinds(report_of(site, [day(1)], "01T09:05:02", job)) == [("missed", True, 1)]


def test_a_named_slot_may_be_seconds_after_the_real_one(site):
    rows = [day(1), day(2, time="08:00:04", scheduled_for="2026-06-02T08:00:03.2Z")]
    assert kinds(report_of(site, rows, "02T12:00")) == []


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Tokyo"])
@pytest.mark.parametrize("name", ["runs.csv", "runs.db"])
def test_a_date_alone_is_that_days_run(site, zone, name):
    site.write("runs.csv", "date,status\n2026-06-01,ok\n2026-06-02,ok\n")
    database = sqlite3.connect(site.folder / "runs.db")
    database.executescript(
        "CREATE TABLE runs (date, status); INSERT INTO runs VALUES ('2026-06-01', 'ok'), ('2026-06-02', 'ok')"
    )
    database.close()
    site.configure(DAILY.replace("runs.jsonl", name) + f'timezone = "{zone}"')
    assert kinds(site.report(now="2026-06-02T20:00Z")) == []
    assert kinds(site.report(now="2026-06-03T20:00Z")) == [("missed", True, 1)]


@pytest.mark.parametrize(
    ("minutes", "clocks", "missed"),
    [
        ("*/30", "01:30:01 02:00:01 02:30:01 02:00:02 02:30:02 03:00:01", 0),
        ("0", "01:00:01 02:00:01 02:00:02 03:00:01", 0),
        ("0", "01:00:01 02:00:01 03:00:01", 1),
        ("0", "01:00:01 02:00:01+02:00 02:00:02+02:00 03:00:01", 1),
    ],
)
@pytest.mark.parametrize("statuses", [["ok"], ["start", "ok"]])
def test_local_times_in_the_repeated_hour_are_placed_by_their_order(site, minutes, clocks, missed, statuses):
    rows = [{"start": f"2026-10-25T{clock}", "status": status} for clock in clocks.split() for status in statuses]
    site.write_lines("runs.jsonl", rows)
    site.configure(SEQUENCE.replace("0 8", f"{minutes} *") + 'timezone = "Europe/Berlin"')
    start_together = "02:00:01+02:00 02:00:02+02:00" in clocks
    expected = [("missed", True, 1)] * missed + [("duplicate", True, 1)] * start_together
    assert kinds(site.report(now="2026-10-25T02:10Z")) == expected


def test_an_end_in_the_future_does_not_hide_a_failure(site):
    now = time.time()
    site.write_lines("runs.jsonl", [{"start": now - 600, "end": now + 7200, "status": "failed"}])
    assert site.configure('[jobs.job]\nledger = "runs.jsonl"').report().state == "failed"


@pytest.mark.parametrize("job", [DAILY, SEQUENCE])
@pytest.mark.parametrize(("retry", "is_open"), [("08:02:00", True), ("08:03:00", False)])
def test_a_success_inside_a_failing_run_does_not_close_it(site, job, retry, is_open):
    rows = [day(1, "failed", finished_at="2026-06-01T08:03:00Z"), day(1, time=retry)]
    overlap = [("duplicate", True, 1)] * is_open
    assert kinds(report_of(site, rows, "01T12:00", job)) == [("failed", is_open, 1), *overlap]


@pytest.mark.parametrize(("written", "state"), [("08:03:05", "failed"), ("08:03:06", "ok")])
def test_a_lone_time_just_after_a_run_is_that_run(site, written, state):
    site.write_lines("said.jsonl", [{"ts": f"2026-06-01T{written}Z", "status": "ok"}])
    job = DAILY.replace('"runs.jsonl"', '["runs.jsonl", "said.jsonl"]')
    assert report_of(site, [day(1, "failed", finished_at="2026-06-01T08:03:00Z")], "01T12:00", job).state == state


def test_an_id_that_every_run_has_joins_none(site):
    site.write("m/a.json", day(1, "failed", run_id="nightly"))
    rows = [day(1, run_id="nightly"), day(2, run_id="nightly")]
    report = report_of(site, rows, "02T12:00", DAILY + 'manifests = "m/*.json"')
    assert ([run.outcome for run in report.runs], report.state) == (["failed", "ok"], "ok")


def test_a_stale_run_and_its_ownerless_lock_are_one_finding(site):
    site.write("pid", "")
    site.write("m/a.json", {"start": time.time()})
    site.configure('[jobs.job]\nmanifests = "m/*.json"\nlock = { path = "pid", kind = "pidfile" }')
    assert kinds(site.report(now=time.time() + 7200)) == [("stale", True, 1)]


def test_a_long_backfill_does_not_hide_a_later_slots_failure(site):
    older = [day(28, time=f"09:{number:02}:00", scheduled=f"2026-05-{number:02}T08:00Z") for number in range(1, 31)]
    rows = [day(27, "failed"), *older, day(29, "finished"), day(30, "finished")]
    assert report_of(site, rows, "30T12:00").state == "failed"
