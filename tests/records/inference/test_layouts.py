"""Whose a row is, when it happened and which run it is part of, read with only a path."""

import json
import os

import pytest

from console.model.job import Source
from console.model.records import TimeWindow
from console.records.reader import SourceReader
from tests.records.samples import ALL, NAMES, T0, at, minutes, outcomes, read_runs, refusal, sql, status_of, write

every_format = pytest.mark.parametrize("name", NAMES)
DAY = 1440


def written(path, content, minute=0):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    os.utime(path, (T0 + minute * 60,) * 2)
    return path


# Times


@every_format
@pytest.mark.parametrize(
    "times",
    [
        {"run_timestamp": at(0)},
        {"xyz": at(0), "next_run": at(DAY)},
        {"run_time": at(0), "date": "2027-01-04"},
        {"start_date": "2026-12-01", "end_date": "2026-12-31", "ts": at(0)},
        {"Datum": "2027-01-04", "Uhrzeit": "08:00:00"},
        {"date": "2027-01-04", "start_time": "08:00", "elapsed": "00:01:30"},
        {"执行时间": "2027年1月4日 08:00:00"},
        {"время": T0 * 1000, "bytes": 1500000000},
        {"time": 12.5, "horodatage": at(0), "data_since": at(-DAY)},
    ],
)
def test_any_column_of_times_will_do(tmp_path, name, times):
    assert outcomes(read_runs(write(tmp_path / name, [times | {"wynik": "ok"}]))) == [(0, "ok")]


@every_format
def test_a_start_and_an_end_are_found_under_other_names(tmp_path, name):
    records = [{"inicio": at(0), "fin": at(2), "n": 1}, {"inicio": at(9), "fin": None, "n": 0}]
    runs = read_runs(write(tmp_path / name, records)).items
    assert [(minutes(run.started), run.duration, run.outcome) for run in runs] == [
        (0, 120, "ran"),
        (9, None, "running"),
    ]


@pytest.mark.parametrize(
    "above", ["# Exported: 2027-01-01\n# By: cron\n{}\n", "Nightly, all hosts\n\n{}\n", "{}\n,,-\n", "{}\n"]
)
def test_a_header_with_no_usual_name_is_found(tmp_path, above):
    path = written(tmp_path / "r.csv", above.format("Zeitpunkt,Ergebnis,Fehler") + f"{at(0)},erfolgreich,2\n")
    assert [(minutes(run.time), run.reason) for run in read_runs(path).items] == [(0, "Fehler: 2")]


def test_a_run_may_end_after_the_midnight_of_its_date(tmp_path):
    (run,) = read_runs(write(tmp_path / "r.csv", [{"day": "2027-01-04", "start": "23:50", "end": "00:10"}])).items
    assert run.duration == 1200


def test_two_times_that_could_each_be_the_runs_are_asked_about(tmp_path):
    path = write(tmp_path / "r.csv", [{"aaa": at(-DAY), "bbb": at(0), "status": "ok"}])
    assert [each.looks_like for each in read_runs(path).report.fields.unplaced] == ["time"]
    assert outcomes(read_runs(path, fields=(("at", "bbb"),))) == [(0, "ok")]


@pytest.mark.parametrize("role", ["ledger", "manifests"])
@pytest.mark.parametrize("time", [{"updated_at": at(-DAY)}, {"meta": {"aktualisiert": at(-DAY)}}])
def test_the_time_in_a_state_file_outranks_its_mtime(tmp_path, role, time):
    path = written(tmp_path / "s.json", time | {"status": "ok"})
    assert outcomes(read_runs(path, role=role)) == [(-DAY, "ok")]


def test_show_says_when_the_mtime_was_used(site):
    written(site.folder / "s.json", {"status": "ok", "next_run": at(DAY), "cursor": at(-DAY)})
    printed = site.configure('[jobs.job]\nledger = "s.json"').run("show", "job", "--at", at(5)).stdout
    assert "time = the file's mtime" in printed


@pytest.mark.parametrize(
    ("name", "content", "minute", "is_ok"),
    [
        ("b.json", {"started_at": at(-9000), "updatedAt": at(-DAY), "next": at(9)}, -DAY, True),
        ("b.json", {"最后更新": at(-DAY), "状态": "失败"}, -DAY, False),
        ("b.json", {"status": "alive", "errors": ["no disk"]}, 0, False),
        ("b.json", {"blog": {"last_run": at(-DAY)}, "sync": {"last_run": at(0)}}, -DAY, True),
        ("b.json", {"updated": "2027-01-04 03:00:00"}, 0, True),  # the same moment, in another zone
        ("b.json", [{"ts": at(-DAY), "status": "failed"}] * 2, 0, True),  # the job's output
        ("b.json", '{"updated": "2027', 0, True),
        ("beat", '{"ok": false}\n', 0, False),
        ("beat", f"last_run={at(-DAY)}\nrc=0\n", -DAY, True),
        ("beat", "Sun Jan  3 08:00:00 UTC 2027\n", -DAY, True),
        ("beat", f"{T0 - 86400}\n", -DAY, True),
        ("beat", f"{at(-5)} backup FAILED\n", -5, False),
        ("beat", "FAILED\n", 0, False),
        ("beat", "4242\n", 0, True),
    ],
)
def test_a_heartbeat_is_dated_and_judged_by_what_it_says(tmp_path, name, content, minute, is_ok):
    reading = SourceReader().beats(Source("heartbeat", str(written(tmp_path / name, content))), "blog", ALL)
    assert ([(minutes(beat.at), beat.ok) for beat in reading.items], reading.report.problems) == ([(minute, is_ok)], ())


# Whose rows


@every_format
@pytest.mark.parametrize("key", ["agent", "zzz", "任务"])
def test_any_field_that_names_jobs_divides_a_shared_file(tmp_path, name, key):
    records = [{key: job, "ts": at(n * DAY), "ok": "true"} for n, job in enumerate(["Blog", "digest", "digest"])]
    source = Source("ledger", str(write(tmp_path / name, records)))
    assert outcomes(SourceReader().runs(source, "blog", ALL)) == [(0, "ok")]
    assert outcomes(SourceReader(["export", "digest"]).runs(source, "export", ALL)) == []


@every_format
def test_a_job_that_is_in_no_sample_is_not_covered_by_another(tmp_path, name):
    records = [{"task": "blog" if n == 701 else "digest", "ts": at(n), "status": "ok"} for n in range(1500)]
    assert outcomes(read_runs(write(tmp_path / name, records), span=TimeWindow(T0 + 1490 * 60))) == [(701, "ok")]


@every_format
def test_a_failure_that_names_no_job_is_not_lost(tmp_path, name):
    rows = [("blog", "ok"), ("sync", "ok"), (None, "failed"), ("sync", "ok")]
    path = write(
        tmp_path / name, [{"ts": at(n * DAY), "agent": job, "status": word} for n, (job, word) in enumerate(rows)]
    )
    assert "is a failure that names no job" in read_runs(path).report.problems[0]
    assert read_runs(path, "sync").report.problems == ()


def test_names_of_other_jobs_that_are_not_in_the_config_are_asked_about(tmp_path):
    records = [{"script": job, "ts": at(n * DAY), "status": "ok"} for n, job in enumerate(["sync.sh", "blog.sh"] * 2)]
    reading = read_runs(path := write(tmp_path / "r.csv", records))
    assert refusal(reading).endswith('where = { script = "blog.sh" } }')
    assert reading.report.fields.unplaced[0].looks_like == "job"
    assert len(outcomes(read_runs(path, ignore=("script",)))) == 4


def test_a_field_that_only_happens_to_hold_a_jobs_name_divides_nothing(tmp_path):
    record = {"ts": at(0), "status": "ok", "user": "sync", "triggered_by": "sync"}
    source = Source("ledger", str(write(tmp_path / "r.csv", [record])))
    assert outcomes(SourceReader(["blog", "sync"]).runs(source, "blog", ALL)) == [(0, "ok")]


# Parts


def rows_of(text, part_key, id_key):
    """Make a row a minute from text such as "dump:ok upload:failed | dump:ok", where a bar begins the next day."""
    return [
        {"ts": at(day * DAY + n), part_key: cell.split(":")[0] or None, "status": cell.split(":")[1]}
        | ({id_key: f"r{day}"} if id_key else {})
        for day, run in enumerate(text.split("|"))
        for n, cell in enumerate(run.split())
    ]


@pytest.mark.parametrize("name", ["runs.jsonl", "runs.csv", "runs.db"])
@pytest.mark.parametrize(
    ("part_key", "id_key"), [("step", "run_id"), ("Tabelle", None), ("qq", "batchId"), ("qq", None), ("task", "id")]
)
def test_the_worst_part_decides_unless_it_later_succeeded(tmp_path, name, part_key, id_key):
    cases = {
        "dump:ok upload:failed tidy:ok": [("failed", "upload")],
        "blog:ok upload:failed": [("failed", "upload")] if id_key or part_key == "Tabelle" else None,
        "dump:ok upload:failed tidy:ok | dump:ok upload:ok tidy:skipped": [("failed", "upload"), ("ok", None)],
        "dump:start dump:ok upload:start upload:ok tidy:start": [("running", "tidy")],
        "dump:ok upload:failed tidy:ok :ok": [("failed", "upload")],
    }
    for number, (text, expected) in enumerate(cases.items()):
        reading = read_runs(write(tmp_path / str(number) / name, rows_of(text, part_key, id_key)))
        found = None if reading.report.problems else [(run.outcome, run.stage) for run in reading.items]
        assert found == expected, text
    for text, last in (("a:ok b:failed c:ok b:ok", "ok"), ("a:failed b:failed c:ok a:ok", "failed")):
        assert outcomes(read_runs(write(tmp_path / last / name, rows_of(text, part_key, id_key))))[-1][1] == last


def test_a_stage_that_only_says_how_far_a_run_got_joins_nothing(tmp_path):
    retried = write(tmp_path / "a.jsonl", rows_of("upload:failed publish:ok", "stage", None))
    assert outcomes(read_runs(retried)) == [(0, "failed"), (1, "ok")]
    progress = write(tmp_path / "b.jsonl", rows_of("fetch:running image:running publish:ok", "step", "run_id"))
    assert outcomes(read_runs(progress)) == [(0, "ok")]


def test_a_run_that_the_window_cuts_in_two_is_read_whole(tmp_path):
    text = " ".join(f"t{n}:{'failed' if n == 3 else 'ok'}" for n in range(90))
    path = write(tmp_path / "r.jsonl", rows_of(text, "table", "run_id"))
    assert outcomes(read_runs(path, span=TimeWindow(T0 + 9000 * 60, keep=2))) == [(0, "failed")]


@pytest.mark.parametrize("name", ["runs.jsonl", "runs.json", "runs.csv"])
def test_one_run_makes_a_run_of_a_whole_file(site, name):
    path = write(site.folder / name, [{"what": "a", "status": "failed"}, {"what": "b", "status": "ok"}])
    os.utime(path, (T0, T0))
    job = status_of(site, {"job": f'ledger = {{ path = "{name}", one_run = true }}'}, "--at", at(5))["job"]
    assert (job["state"], job["findings"][0]["message"]) == ("failed", "failed in stage a")


# Shapes


@pytest.mark.parametrize("role", ["ledger", "manifests"])
@pytest.mark.parametrize(
    ("document", "outcome"),
    [
        ({"generated_utc": at(0), "rows": 12, "fetch_errors": {}}, "ran"),
        ({"erzeugt": at(0), "files": 4, "failure_count": 0, "records": []}, "ran"),
        ({"timestamp": at(0), "files": 4, "failures": 2, "history": []}, "failed"),
        ({"meta": {"timestamp": at(0)}, "result": {"status": "failed"}}, "failed"),
        ({"meta": {"generated_at": at(0)}, "results": [{"status": "error"}, {"status": "success"}]}, "failed"),
        ({"meta": {"generated_at": at(0)}, "results": [{"status": "success"}]}, "ok"),
        ({"läufe": [{"zeit": at(0), "ergebnis": "ok"}], "errors": []}, "ok"),
    ],
)
def test_a_summary_is_one_finished_run(tmp_path, role, document, outcome):
    assert outcomes(read_runs(written(tmp_path / "m.json", document, 30), role=role)) == [(0, outcome)]


@pytest.mark.parametrize(
    "manifest",
    [
        {"started_at": at(0), "rows": 12, "errors": []},
        {"timestamp": at(0), "pid": 41, "rows": 12},
        {"updated_at": at(0), "progress": 40},
        {"created_at": at(0), "attempt": 1, "topic": "x"},
        {"began": at(0), "completed": False},
    ],
)
def test_a_manifest_that_was_written_on_the_way_is_still_open(tmp_path, manifest):
    assert outcomes(read_runs(written(tmp_path / "m.json", manifest), role="manifests")) == [(0, "running")]


def test_a_manifest_that_lacks_what_closes_the_others_is_open(tmp_path):
    written(tmp_path / "1.json", {"ts": at(0), "rows": 4, "status": "ok"})
    written(tmp_path / "2.json", {"ts": at(1), "rows": 2}, 1)
    assert outcomes(read_runs(tmp_path / "*.json", role="manifests")) == [(0, "ok"), (1, "running")]


def test_an_empty_list_of_runs_is_no_run(tmp_path):
    assert outcomes(read_runs(written(tmp_path / "r.json", {"updated_at": at(0), "runs": [], "errors": []}))) == []


def test_a_table_and_a_view_are_understood_by_their_values(tmp_path):
    script = f"""CREATE TABLE migrations (name, timestamp); INSERT INTO migrations VALUES ('a', '{at(9)}');
        CREATE TABLE laeufe (wann, wie, pannen); INSERT INTO laeufe VALUES ('{at(0)}', 'ok', '{{"errors": 1}}');
        CREATE VIEW alle AS SELECT * FROM laeufe"""
    path = sql(tmp_path / "r.db", script)
    assert outcomes(read_runs(path)) == outcomes(read_runs(path, records="alle")) == [(0, "failed")]


@pytest.mark.parametrize("name", NAMES)
def test_a_job_that_is_named_only_far_from_any_sample_is_not_covered_by_another(tmp_path, name):
    records = [{"who": "Night-Blog" if n == 701 else "digest", "ts": at(n * 60), "status": "ok"} for n in range(1500)]
    reading = read_runs(write(tmp_path / name, records), "night_blog", TimeWindow(T0 + 1490 * 3600))
    assert outcomes(reading) == [(701 * 60, "ok")]


@pytest.mark.parametrize(
    ("beside", "last", "asked"),
    [
        ({"status": "failed"}, "ok", [".status"]),
        ({"ok": False}, "ok", [".ok"]),
        ({"error": "disk full"}, "ok", [".error"]),
        ({"last_run": {"exit_code": 2}}, "ok", [".last_run.exit_code"]),
        ({"last_failure": at(60)}, "ok", [".last_failure"]),
        ({"status": "failed"}, "failed", []),
        ({"status": "ok", "failures": 3, "last_error": "disk full", "last_failure": at(-60)}, "ok", []),
    ],
)
def test_a_failure_beside_the_runs_is_asked_about_unless_the_last_run_shows_it(tmp_path, beside, last, asked):
    (path := tmp_path / "s.json").write_text(json.dumps(beside | {"runs": [{"ts": at(0), "status": last}]}))
    report = read_runs(path).report
    assert ([each.name for each in report.fields.unplaced], len(report.problems)) == (asked, len(asked))
