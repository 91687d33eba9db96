"""From a job's own files to its state, at a stated time."""

import pytest

from console.model.notes import ScheduleSeen
from console.state.writer import StateWriter
from console.status.board import BoardBuilder
from tests.support import at

DAILY = '[jobs.job]\nschedule = "0 8 * * *"\nledger = "runs.jsonl"\n'


def day(number, status="ok", time="08:00:01", **more):
    """Return a ledger row for a day of June 2026."""
    start = f"2026-06-{number:02}T{time}Z"
    return {"started_at": start, "finished_at": start, "status": status, **more}


def report_of(site, rows, now, job=DAILY, **options):
    """Write the rows as the job's ledger, and return its report at a day and time in June 2026."""
    site.write_lines("runs.jsonl", rows)
    return site.configure(job).report(now=f"2026-06-{now}Z", **options)


def kinds(report):
    """Return each finding as its kind, whether it is open, and its count."""
    return [(finding.kind, finding.open, finding.count) for finding in report.findings]


@pytest.mark.parametrize(
    ("rows", "now", "state", "findings"),
    [
        ([day(1), day(2)], "02T12:00", "ok", []),
        ([day(1)], "02T08:05:00", "ok", []),
        ([day(1)], "02T08:05:01", "missed", [("missed", True, 1)]),
        ([day(1)], "05T12:00", "missed", [("missed", True, 4)]),
        ([day(1), day(3)], "03T08:02", "ok", [("missed", False, 1)]),
        ([day(1), day(3)], "03T12:00", "ok", []),
        ([day(1), day(2, time="07:59:55")], "02T12:00", "ok", []),
        ([day(1), day(2, time="07:59:54")], "02T12:00", "missed", [("missed", True, 1)]),
        ([day(1), day(2, time="08:05:00")], "02T12:00", "ok", []),
        ([day(1), day(2, time="08:05:01")], "02T12:00", "late", [("late", False, 1)]),
        ([day(1), day(2, "failed"), day(3, "error"), day(4, "failed")], "04T12:00", "failed", [("failed", True, 3)]),
        ([day(1, "failed"), day(1, time="08:03:00")], "01T12:00", "ok", [("failed", False, 1)]),
        ([day(1), day(1, "failed", "09:00:00")], "01T12:00", "failed", [("failed", True, 1)]),
        ([day(1, "failed"), day(2, "finished")], "02T12:00", "failed", [("failed", True, 1)]),
        ([day(1, "finished")], "01T12:00", "ran", []),
        ([day(1, "meh")], "01T12:00", "unknown", [("unknown", True, 1)]),
        ([day(1), day(2, "skipped"), day(3, "skipped")], "03T12:00", "skipped", [("skipped", False, 1)]),
        ([day(1, key="k"), day(1, time="09:00:00", key="k")], "01T12:00", "duplicate", [("duplicate", True, 2)]),
        ([day(1, key="k"), day(1, time="09:00:00", key="k"), day(2)], "02T12:00", "ok", []),
        ([day(1), day(2, "failed")], "01T12:00", "ok", []),
        ([], "02T12:00", "new", []),
    ],
)
def test_states(site, rows, now, state, findings):
    report = report_of(site, rows, now)
    assert (report.state, kinds(report)) == (state, findings)


def test_three_skips_in_a_row_need_attention(site):
    report = report_of(site, [day(1), *(day(n, "skipped", reason="no data") for n in (2, 3, 4))], "04T12:00")
    assert (report.state, report.attention, report.reason) == ("skipped", True, "skipped 3 times in a row: no data")


def test_a_rerun_of_an_older_slot_does_not_close_the_latest_failure(site):
    rows = [day(1, "failed"), day(2, "failed"), day(2, time="10:00:00", scheduled_for="2026-06-01T08:00:00Z")]
    assert report_of(site, rows, "02T12:00").state == "failed"


def test_a_sequence_keeps_its_missed_slots_until_that_very_slot_runs(site):
    job = DAILY + 'type = "sequence"'
    rows = [day(n, "failed" if n == 5 else "ok") for n in range(1, 29) if n != 3]
    assert kinds(report_of(site, rows, "28T12:00", job)) == [("failed", True, 1), ("missed", True, 1)]
    rows += [day(28, time="10:00:00", scheduled_for=f"2026-06-0{n}") for n in (3, 5)]
    assert report_of(site, rows, "28T12:00", job).state == "ok"


def test_a_lone_time_may_be_the_end_of_a_run(site):
    rows = [{"ts": "2026-06-01T08:50:00Z", "status": "ok"}]
    assert [report_of(site, rows, now).state for now in ("01T12:00", "02T09:05", "02T09:06")] == ["ok", "ok", "missed"]


def test_an_interval_counts_from_the_last_run(site):
    job = '[jobs.job]\nschedule = "every 15m"\nledger = "runs.jsonl"'
    assert report_of(site, [day(1)], "01T08:20", job).state == "ok"
    report = report_of(site, [day(1)], "01T09:10", job)
    assert (kinds(report), report.next_slot) == ([("missed", True, 4)], at("2026-06-01T08:15:01Z"))


def test_a_missing_ledger_is_unknown_and_so_are_its_slots(site):
    report = site.configure(DAILY + "since = 2026-06-01").report(now="2026-06-03T12:00Z")
    assert (report.state, [slot.outcome for slot in report.slots]) == ("unknown", ["unknown"])


def test_one_bad_source_spoils_only_its_own_job(site):
    site.write("bad.json", "{not json")
    assert report_of(site, [day(1)], "01T12:00", DAILY + '[jobs.other]\nledger = "bad.json"').state == "ok"
    assert site.report("other").state == "unknown"


def test_a_shared_ledger_is_not_credited_to_a_job_that_it_never_names(site):
    site.write_lines("runs.jsonl", [day(1, job="other")])
    site.configure(DAILY + 'since = 2026-06-01\n[jobs.other]\nledger = "runs.jsonl"')
    assert site.json("show", "job", "--at", "2026-06-01T12:00Z")["state"] == "missed"


def test_a_job_that_nothing_records_is_not_called_missed(site):
    job = '[jobs.job]\nschedule = "0 8 * * *"\nsince = 2026-06-01'
    assert site.configure(job).report(now="2026-06-03T12:00Z").state == "unknown"


def test_a_record_from_the_future_is_reported_and_fills_no_slot(site):
    site.write_lines("runs.jsonl", [day(1), {"started_at": "2040-01-01T08:00:00Z", "status": "ok"}])
    report = site.configure(DAILY).report()
    assert [kind for kind, _, _ in kinds(report)] == ["missed", "unknown"]
    assert "future" in report.sources[0].problems[0]


@pytest.mark.parametrize("kind", ["state", "sequence"])
def test_a_clock_that_leaps_nine_years_gives_one_folded_finding(site, kind):
    site.write_lines("runs.jsonl", [day(1)])
    site.configure(f'[jobs.job]\nschedule = "* * * * *"\nledger = "runs.jsonl"\ntype = "{kind}"')
    assert kinds(site.report(now="2035-06-01T08:05:30Z")) == [("missed", True, 3287 * 1440)]


def note_schedule_seen(site, time, schedule):
    StateWriter(str(site.folder / "state")).add_notes(ScheduleSeen("job", at(time), f"{schedule} | UTC"))


def test_a_monday_job_added_on_thursday_has_missed_nothing(site):
    note_schedule_seen(site, "2026-06-04T12:00Z", "0 8 * * 1")
    job = DAILY.replace("0 8 * * *", "0 8 * * 1")
    assert [report_of(site, [], now, job).state for now in ("05T12:00", "08T12:00")] == ["new", "missed"]


def test_an_edited_schedule_counts_from_the_edit(site):
    note_schedule_seen(site, "2026-06-01T00:00Z", "0 7 * * *")
    note_schedule_seen(site, "2026-06-02T15:00Z", "0 11 * * *")
    rows, job = [day(1, time="07:00:00"), day(2, time="07:00:00")], DAILY.replace("0 8", "0 11")
    assert [report_of(site, rows, now, job).state for now in ("02T16:00", "03T12:00")] == ["ok", "missed"]


def test_the_spring_gap_is_a_slot_for_cron_and_none_for_systemd(site):
    site.write_lines("runs.jsonl", [{"started_at": "2026-03-28T01:20:00Z", "status": "ok"}])
    for name, schedule, state in (("a", "20 2 * * *", "missed"), ("b", "oncalendar:02:20", "ok")):
        site.configure(f'[jobs.{name}]\nschedule = "{schedule}"\nledger = "runs.jsonl"\ntimezone = "Europe/Berlin"')
        assert site.report(name, "2026-03-29T12:00Z").state == state


def test_records_of_one_run_are_joined_and_the_worse_result_stands(site):
    site.write("m/1.json", day(1, "failed", "08:00:03", stage="upload"))
    rows = [{**day(1), "finished_at": "2026-06-01T08:10:00Z"}]
    report = report_of(site, rows, "01T12:00", DAILY + 'manifests = "m/*.json"')
    assert [(run.outcome, run.stage) for run in report.runs] == [("failed", "upload")]


def test_a_start_from_an_earlier_boot_crashed_and_a_manifest_stays_open_at_any_age(site):
    site.write("m/old.json", {"started_at": "2020-01-01T08:00:00Z", "stage": "image"})
    report = report_of(site, [day(1)], "01T12:00", DAILY + 'manifests = "m/*.json"\nsince = 2026-06-01')
    assert (report.state, report.reason) == ("crashed", "died in stage image")
    assert "before this boot" in report.findings[0].evidence


def test_an_open_ledger_row_is_closed_by_a_later_success(site):
    rows = [{"started_at": "2020-01-01T08:00:00Z", "status": "running"}]
    job = '[jobs.job]\nledger = "runs.jsonl"'
    assert [report_of(site, each, "01T12:00", job).state for each in (rows, [*rows, day(1)])] == ["crashed", "ok"]


def test_with_no_proof_a_run_is_running_and_then_stale(site):
    rows = [{"started_at": "2026-06-01T08:00:00Z", "status": "running", "host": "elsewhere"}]
    assert [report_of(site, rows, now).state for now in ("01T09:00:00", "01T09:00:01")] == ["running", "stale"]


def test_a_success_without_its_output_is_a_mismatch(site):
    job = DAILY + 'done_when = { file = "out/{date}.csv", contains = "total" }'
    site.write("out/2026-06-01.csv", "half")
    assert report_of(site, [day(1)], "01T12:00", job).state == "mismatch"
    site.write("out/2026-06-01.csv", "total")
    assert report_of(site, [day(1)], "01T12:00", job).state == "ok"


@pytest.mark.parametrize(
    ("settings", "fine", "silent"),
    [(', max_age = "2h" }', "01T10:00:00", "01T10:00:01"), (' }\nschedule = "0 8 * * *"', "02T09:05", "02T09:06")],
)
def test_a_job_with_only_a_heartbeat_is_silent_never_missed(site, settings, fine, silent):
    site.write("beat.json", {"at": "2026-06-01T08:00:00Z"})
    job = '[jobs.job]\nheartbeat = { path = "beat.json", field = "at"' + settings
    assert report_of(site, [], fine, job).state == "ok"
    assert kinds(report_of(site, [], silent, job)) == [("silent", True, 1)]


def test_a_queue_shows_what_is_stuck_or_doubled(site):
    site.write("q.json", [{"id": "a", "status": "processing"}, *[{"id": "b", "status": "pending"}] * 2])
    assert kinds(site.configure('[jobs.job]\nqueue = "q.json"').report()) == [
        ("stuck", True, 1),
        ("duplicate", True, 1),
    ]


def test_jobs_that_miss_the_same_stretch_are_reported_once(site):
    hours = [day(1, time=f"{hour:02}:00:00") for hour in (1, 2, 6)]
    site.write_lines("runs.jsonl", hours)
    site.configure("".join(f'[jobs.{name}]\nschedule = "@hourly"\nledger = "runs.jsonl"\n' for name in "abc"))
    (outage,) = BoardBuilder(site.config()).refresh(at("2026-06-01T06:30Z")).outages
    assert (outage.jobs, outage.start, outage.end) == (
        ("a", "b", "c"),
        at("2026-06-01T03:00Z"),
        at("2026-06-01T05:00Z"),
    )


def test_a_schedule_that_never_fires_is_not_green(site):
    report = report_of(site, [day(1)], "02T12:00", DAILY.replace("0 8 * * *", "0 8 30 2 *"))
    assert (report.state, report.reason) == ("unknown", "its schedule never fires")
