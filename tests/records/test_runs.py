import gzip
import json
import os

import pytest

from console.model.job import Source
from console.model.records import TimeWindow
from console.records.reader import SourceReader
from tests.records.samples import ALL, NAMES, T0, at, minutes, outcomes, read_runs, refusal, sql, states_of, write

every_format = pytest.mark.parametrize("name", NAMES)


@every_format
def test_every_field_is_read(tmp_path, name):
    record = {"Run ID": "r1", "run-key": "k", "STATUS": "Failed", "started_at": at(0), "endTime": at(2), "rc": 3}
    record |= {"scheduled_for": at(-1), "error": "no disk", "message": "m", "items": 7, "pid": 41, "hostname": "web1"}
    record |= {"step": "image", "topic_id": "t-1", "log": "logs/1.log"}
    (run,) = read_runs(write(tmp_path / name, [record])).items
    assert (run.id, run.key, run.outcome, run.word, run.reason) == ("r1", "k", "failed", "Failed", "no disk")
    assert (run.started, run.ended, run.slot, run.duration, run.has_one_time) == (T0, T0 + 120, T0 - 60, 120, False)
    assert (run.exit_code, run.items, run.pid, run.host, run.stage, run.entry) == (3, 7, 41, "web1", "image", "t-1")
    assert (run.log, run.location.path) == (f"{tmp_path}/logs/1.log", str(tmp_path / name))


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"status": "PUBLISHED"}, "ok"),
        ({"state": "push_failed"}, "failed"),
        ({"status": "timeout"}, "failed"),
        ({"status": "crashed"}, "failed"),
        ({"status": "In Progress"}, "running"),
        ({"outcome": "skipped: holiday"}, "skipped"),
        ({"ok": True}, "ok"),
        ({"success": 0}, "failed"),
        ({"status": "completed", "success": False}, "failed"),
        ({"status": "completed", "success": 0}, "ok"),
        ({"status": "completed", "exit_code": 1}, "failed"),
        ({"status": "completed", "exit_code": 0, "error": "a warning"}, "ok"),
        ({"ok": True, "rc": "-9"}, "failed"),
        ({"status": "skipped", "rc": 75}, "skipped"),
        ({"status": "finished"}, "ran"),
        ({"status": "closed", "rc": 0}, "ok"),
        ({"status": "ended", "rc": 0, "error": "late"}, "failed"),
        ({"exit_code": "137"}, "failed"),
        ({"error": ["a", "b"]}, "failed"),
        ({"error": None}, "ran"),
        ({}, "ran"),
        ({"finished_at": None}, "running"),
        ({"finished_at": "-", "exit_code": 0}, "running"),
        ({"finished_at": at(1)}, "ran"),
    ],
)
def test_the_outcome_follows_from_status_end_exit_code_and_error(tmp_path, fields, outcome):
    assert outcomes(read_runs(write(tmp_path / "r.jsonl", [{"started_at": at(0)} | fields]))) == [(0, outcome)]


def test_a_bad_exit_code_outranks_a_good_word_in_every_format_and_role(site):
    record = {"started_at": at(0), "status": "completed", "exit_code": 24}
    tables = {name.replace(".", "-"): f'ledger = "{write(site.folder / name, [record])}"' for name in NAMES}
    site.write("done/1.json", record | {"status": None})
    site.write("beat.json", record | {"status": "alive"})
    tables["manifest"] = 'manifests = "runs.json"'
    tables["folder"] = 'manifests = "{status}/*.json"'
    tables["beat"] = 'heartbeat = { path = "beat.json", field = "started_at", max_age = "1h" }'
    allowed = 'ledger = { path = "runs.csv", fields = { status = "exit_code" }, status = { ok = [0, 24] } }'
    found = states_of(site, tables | {"allowed": allowed}, "--at", at(5))
    assert found == dict.fromkeys(tables, "failed") | {"allowed": "ok"}


@every_format
def test_an_unknown_word_comes_with_the_mapping_that_fixes_it(tmp_path, name):
    path = write(tmp_path / name, [{"ts": at(n), "status": word} for n, word in enumerate([4, "io_blocked", "todo"])])
    reading = read_runs(path)
    assert [(run.outcome, run.word) for run in reading.items] == [("unknown", "4"), ("unknown", "io_blocked")]
    assert 'status = { failed = [4, "io_blocked"] }' in reading.report.problems[0]
    mapped = (("ok", (4,)), ("failed", ("*_blocked",)))
    assert outcomes(read_runs(path, status=mapped)) == [(0, "ok"), (1, "failed")]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("start ok", [(0, 1, "ok")]),
        ("start start error", [(0, None, "running"), (1, 2, "failed")]),
        ("ok start", [(0, None, "ok"), (1, None, "running")]),
        ("start:a start:b ok:a", [(0, 2, "ok"), (1, None, "running")]),
        ("start:a ok:b", [(0, None, "running"), (1, None, "ok")]),
        ("start:a running:a done:a", [(0, 2, "ok")]),
        ("start:a start:a ok:a", [(0, None, "running"), (1, 2, "ok")]),
        ("start:a ok", [(0, 1, "ok")]),
        ("start:1 ok:2 start:3 fail:4", [(0, 1, "ok"), (2, 3, "failed")]),
        ("start:1 start:2 ok:1", [(0, 2, "ok"), (1, None, "running")]),
    ],
)
@pytest.mark.parametrize("name", ["runs.jsonl", "runs.db"])
def test_start_and_end_rows_are_paired(tmp_path, name, rows, expected):
    cells = [cell.partition(":") for cell in rows.split()]
    records = [{"ts": at(n), "status": word, "id": id or None} for n, (word, _, id) in enumerate(cells)]
    for order in (records, records[::-1]):
        runs = read_runs(write(tmp_path / name, order)).items
        assert [(minutes(run.started), minutes(run.ended), run.outcome) for run in runs] == expected


@every_format
def test_a_later_whole_run_does_not_close_one_that_crashed(tmp_path, name):
    records = [{"started_at": at(0), "status": "running"}, {"started_at": at(9), "ended_at": at(10), "status": "ok"}]
    assert outcomes(read_runs(write(tmp_path / name, records))) == [(0, "running"), (9, "ok")]


@every_format
def test_a_reading_has_the_window_and_enough_older_runs(tmp_path, name):
    records = [{"ts": at(10 * n + m), "status": word} for n in range(100) for m, word in ((0, "start"), (5, "ok"))]
    path = write(tmp_path / name, records)

    def starts(since, until=None, keep=5):
        reading = read_runs(path, span=TimeWindow(T0 + since * 60, until and T0 + until * 60, keep))
        assert (reading.first, reading.report.records) == (T0, 200)
        assert {(run.outcome, run.duration) for run in reading.items} <= {("ok", 300)}
        return [minutes(run.started) for run in reading.items]

    assert starts(903) == list(range(910, 1000, 10))
    assert starts(980) == starts(9000) == list(range(950, 1000, 10))
    assert starts(490, 502, keep=3) == [480, 490, 500]
    assert starts(-20, -10) == []


@every_format
def test_a_shared_ledger_gives_each_job_its_own_records(tmp_path, name):
    records = [{"job": job, "task": n, "ts": at(n), "status": "ok"} for n, job in enumerate(["blog", "db_backup"])]
    path = write(tmp_path / name, records)
    assert outcomes(read_runs(path)) == [(0, "ok")]
    assert outcomes(read_runs(path, "db-backup")) == [(1, "ok")]
    assert outcomes(read_runs(path, where=(("Task", 1),))) == [(1, "ok")]
    assert outcomes(read_runs(path, where=(("job", "blog"), ("task", 1)))) == []
    assert 'where = { job = "blog" }' in refusal(read_runs(path, "export"))
    assert "`where` names tsak" in refusal(read_runs(path, where=(("tsak", 1),)))
    assert outcomes(SourceReader(["blog", "export"]).runs(Source("ledger", str(path)), "export", ALL)) == []


@every_format
def test_a_ledger_that_names_one_job_is_this_jobs_unless_that_is_another_on_the_board(tmp_path, name):
    source = Source("ledger", str(write(tmp_path / name, [{"job": "publish", "ts": at(0), "status": "ok"}])))
    assert outcomes(SourceReader(["blog"]).runs(source, "blog", ALL)) == [(0, "ok")]
    assert outcomes(SourceReader(["blog", "publish"]).runs(source, "blog", ALL)) == []


@every_format
def test_a_time_with_no_zone_is_read_in_the_sources_zone(tmp_path, name):
    path = write(tmp_path / name, [{"ts": "2027-01-04 08:00:00", "status": "ok"}])
    assert outcomes(read_runs(path, job_timezone="CET")) == [(0 if name.endswith(".db") else -60, "ok")]
    assert outcomes(read_runs(path, timezone="EET")) == [(-120, "ok")]
    path = write(tmp_path / ("2" + name), [{"start_utc": "2027-01-04 08:00:00", "status": "ok"}])
    assert outcomes(read_runs(path, timezone="EET")) == [(0, "ok")]


@every_format
def test_day_and_month_are_never_guessed(tmp_path, name):
    path = write(tmp_path / name, [{"ts": f"{day}/01/2027 08:00", "status": "ok"} for day in ("04", "14")])
    assert "set time_format" in refusal(read_runs(path))
    assert outcomes(read_runs(path, time_format="%d/%m/%Y %H:%M")) == [(0, "ok"), (14400, "ok")]


@every_format
def test_a_bad_record_spoils_only_its_own_job(tmp_path, name):
    times = [("blog", at(0)), ("blog", "soon"), ("sync", at(2)), ("blog", at(3))]
    path = write(tmp_path / name, [{"job": job, "ts": time, "status": "ok"} for job, time in times])
    reading = read_runs(path)
    assert (len(reading.items), reading.report.readable) == (2, True)
    assert reading.report.problems[0].startswith(f"1 record can't be read: {name}")
    assert "ts 'soon' is not a time" in reading.report.problems[0]
    assert outcomes(read_runs(path, "sync")) == [(2, "ok")]


@every_format
def test_a_mapping_to_a_field_that_is_not_there_is_reported(tmp_path, name):
    path = write(tmp_path / name, [{"ts": at(0), "result": "failed"}])
    assert outcomes(read_runs(path, fields=(("status", "Result"),))) == [(0, "failed")]
    assert "maps status to reslt" in read_runs(path, fields=(("status", "reslt"),)).report.problems[0]


@pytest.mark.parametrize(("name", "pack"), [("r.json", dict), ("r.jsonl", dict), ("r.db", json.dumps)])
def test_a_dotted_name_reads_a_nested_field(tmp_path, name, pack):
    path = write(tmp_path / name, [{"meta": pack({"began": at(n), "job": n})} for n in range(2)])
    assert outcomes(read_runs(path, fields=(("start", "meta.began"),), where=(("meta.job", 1),))) == [(1, "ran")]


RUN = {"ts": at(0), "status": "ok"}
OTHER = {"ts": at(1), "status": "failed"}


@pytest.mark.parametrize(
    ("document", "latest_only"),
    [
        (RUN, True),
        (RUN | {"steps": [OTHER | {"status": "ok"}], "errors": []}, True),
        ({"r1": RUN, "version": 2}, False),
        ({"updated": at(9), "ts": at(9), "runs": [RUN], "errors": []}, False),
        ({"data": {"items": [RUN]}}, False),
        ({"blog": RUN, "sync": OTHER}, True),
        ({"jobs": {"blog": RUN, "sync": OTHER}}, True),
        ({"executed": {f"blog|{at(0)}": RUN, f"sync|{at(0)}": OTHER}}, False),
    ],
)
def test_records_are_found_in_each_shape_of_json(tmp_path, document, latest_only):
    (tmp_path / "r.json").write_text(json.dumps(document))
    reading = read_runs(tmp_path / "r.json")
    assert (outcomes(reading), reading.latest_only) == ([(0, "ok")], latest_only)


def test_json_with_records_in_two_places_needs_one_named(tmp_path):
    (path := tmp_path / "r.json").write_text(json.dumps({"jobs": {"sync": [RUN], "blog": []}}))
    assert 'records = "jobs.sync" }' in refusal(read_runs(path))
    assert outcomes(read_runs(path, records="jobs.blog")) == []
    assert "has nothing at jobs.x; it has sync, blog" in refusal(read_runs(path, records="jobs.x"))


def test_a_json_key_may_name_the_job_and_the_slot(tmp_path):
    (path := tmp_path / "r.json").write_text(json.dumps({f"blog|{at(-5)}": RUN}))
    assert [(run.slot, run.key) for run in read_runs(path).items] == [(T0 - 300, f"blog|{at(-5)}")]


def test_the_table_is_inferred_or_named(tmp_path):
    script = f"""CREATE TABLE settings (name, value); CREATE TABLE migrations (name, timestamp);
        CREATE TABLE runs (job TEXT PRIMARY KEY, ts, status); INSERT INTO runs VALUES ('blog', '{at(0)}', 'ok');
        CREATE VIEW worse AS SELECT ts, 'failed' AS status FROM runs;"""
    reading = read_runs(path := sql(tmp_path / "r.db", script))
    assert (outcomes(reading), reading.latest_only) == ([(0, "ok")], True)
    assert dict(reading.report.inferred)["records"] == "runs"
    assert outcomes(read_runs(path, records="worse")) == [(0, "failed")]
    assert outcomes(read_runs(path, records="SELECT ts AS start FROM runs; ")) == [(0, "ran")]
    assert "has no table run; set `records` to one of" in refusal(read_runs(path, records="run"))
    assert "no such column: x" in refusal(read_runs(path, records="SELECT x FROM runs"))
    assert "has no time among name, value" in refusal(read_runs(path, records="settings"))
    sql(path, "CREATE TABLE old_runs (ts, status)")
    assert "has the tables old_runs, runs" in refusal(read_runs(path))


def test_a_long_table_with_gaps_blobs_and_a_covering_index_is_read_whole(tmp_path):
    script = f"""CREATE TABLE runs (job, started_at, ended_at, status);
        CREATE INDEX other ON runs (ended_at, job, started_at);
        WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 13000)
        INSERT INTO runs SELECT 'job' || (i % 2), {T0} + i * 60, {T0} + 10000000 - i, 'ok' FROM n;
        DELETE FROM runs WHERE rowid BETWEEN 5001 AND 5100; UPDATE runs SET job = x'ff' WHERE rowid = 9000;"""
    expected = [(n, "ok") for n in range(2, 13001, 2) if not 5000 < n <= 5100 and n != 9000]
    assert outcomes(read_runs(sql(tmp_path / "r.db", script), "job0")) == expected


def test_lines_of_text_are_read_by_a_pattern(tmp_path):
    (path := tmp_path / "r.log").write_text(f"{at(0)} start\nnoise\n{at(2)} ok\n{at(5)} start\n")
    assert outcomes(read_runs(path, pattern=r"(?P<start>\S+Z) (?P<status>\w+)")) == [(0, "ok"), (5, "running")]
    assert "matches `pattern`" in refusal(read_runs(path, pattern=r"(?P<start>\S+Z): (?P<status>\w+)"))
    assert "set `format`" in refusal(read_runs(path))


@pytest.mark.parametrize(
    "text",
    [
        f"{at(0)} INFO job=blog status=ok\n",
        "[2027-01-04 08:00:00] rc=0\n",
        "ts=Mon Jan  4 08:00:00 UTC 2027 status=ok\n",
        f'# state\nSTARTED_AT="{at(0)}"\nmessage=all is well\nEXIT_CODE=0\n',
    ],
)
def test_key_value_text_is_read(tmp_path, text):
    (tmp_path / "state").write_text(text)
    assert outcomes(read_runs(tmp_path / "state")) == [(0, "ok")]


def test_appended_pairs_do_not_lend_one_runs_result_to_the_next(tmp_path):
    (tmp_path / "state").write_text(f"start={at(0)}\nstatus=ok\nstart={at(5)}  # again\nitems=1,200\n")
    reading = read_runs(tmp_path / "state", role="manifests")
    assert (outcomes(reading), reading.items[0].items) == ([(5, "running")], 1200)


@every_format
def test_other_spellings_of_a_jobs_name_are_recognised(tmp_path, name):
    jobs = ["job-1-1", "Job 1 1", "job-11"]
    path = write(tmp_path / name, [{"job": job, "ts": at(n)} for n, job in enumerate(jobs)])
    assert outcomes(read_runs(path, "job-1-1")) == [(0, "ran"), (1, "ran")]
    assert outcomes(SourceReader(jobs).runs(Source("ledger", str(path)), "job-1-1", ALL)) == [(0, "ran")]


def test_a_run_that_spans_a_rotation_is_one_run(tmp_path):
    (tmp_path / "runs.jsonl.1").write_text(json.dumps({"ts": at(0), "status": "start"}) + "\n")
    (tmp_path / "runs.jsonl.2.gz").write_bytes(gzip.compress(b""))
    write(tmp_path / "runs.jsonl", [{"ts": at(1), "status": "ok"}])
    reading = read_runs(tmp_path / "runs.jsonl*")
    assert (outcomes(reading), dict(reading.report.inferred)["rotated"]) == ([(0, "ok")], "also read runs.jsonl.2.gz")


def manifest(path, record):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record))
    return path


def test_each_manifest_is_one_run(tmp_path):
    manifest(tmp_path / "old/m.json", {"started_at": at(-9000), "pid": 0, "steps": [OTHER]})
    manifest(tmp_path / "older/m.json", {"started_at": at(-9999), "status": "ok"})
    manifest(tmp_path / "closed/m.json", {"run_id": "r7", "started_at": at(1), "status": "crashed"})
    os.utime(manifest(tmp_path / "timeless/m.json", {"status": "timeout"}), (T0, T0))
    (tmp_path / "no manifest yet").mkdir()
    for pattern in ("*/m.json", "{id}/m.json", "**/{id}/m.json"):
        reading = read_runs(tmp_path / pattern, span=TimeWindow(T0, keep=1), role="manifests")
        assert outcomes(reading) == [(-9999, "ok"), (-9000, "running"), (0, "failed"), (1, "crashed")]
        assert [(run.id, run.pid) for run in reading.items[1:]] == [("old", None), ("timeless", None), ("r7", None)]
        assert (minutes(reading.first), reading.latest_only) == (-9999, False)


def test_one_torn_manifest_is_reported_and_the_rest_are_read(tmp_path):
    manifest(tmp_path / "[a]/1.json", RUN)
    (tmp_path / "[a]/2.json").write_text('{"sta')
    os.utime(tmp_path / "[a]/2.json", (T0 - 10**7, T0 - 10**7))
    reading = read_runs(tmp_path / "[a]/*.json", role="manifests")
    assert ([run.id for run in reading.items], reading.report.readable) == (["1"], True)
    assert reading.report.problems[0].startswith("1 record can't be read: 2.json is not JSON")
