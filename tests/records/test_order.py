"""Records with equal times come out in the order in which they were written."""

import json
import os

import pytest

from console.model.job import Source
from console.model.records import TimeWindow
from console.records.reader import SourceReader
from tests.records.samples import ALL, NAMES, T0, at, jsonl, read_runs, sql, states_of, write

DAYS = ["2027-01-02", "2027-01-03", "2027-01-04"]
LATE = TimeWindow(T0 + 10**6, keep=3)
every_format = pytest.mark.parametrize("name", NAMES)
either_way = pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])


def records_at(times, count):
    return [
        {"ts": time, "status": ("failed", "ok")[n % 2], "message": f"{time} {n}"}
        for time in times
        for n in range(count)
    ]


def messages(records):
    return [record["message"] for record in records]


def reasons(reading):
    assert reading.report.problems == ()
    return [run.reason for run in reading.items]


@every_format
@either_way
@pytest.mark.parametrize("times", [DAYS, [at(0), at(1)]], ids=["dates", "seconds"])
@pytest.mark.parametrize("count", [2, 40])
def test_runs_and_beats_of_equal_time_keep_their_written_order(tmp_path, name, step, times, count):
    records = records_at(times, count)
    path = write(tmp_path / name, records[::step])
    assert reasons(read_runs(path)) == messages(records)
    assert reasons(read_runs(path, span=LATE)) == messages(records)[-3:]
    assert reasons(read_runs(path, role="manifests")) == messages(records)
    beats = SourceReader().beats(Source("heartbeat", str(path), field="ts"), "blog", LATE)
    assert [beat.detail for beat in beats.items] == messages(records)[-3:]


@every_format
@either_way
def test_other_jobs_show_which_way_a_shared_file_runs(tmp_path, name, step):
    ours = [record | {"job": "blog"} for record in records_at(DAYS[-1:], 2)]
    records = [record | {"job": "sync"} for record in records_at(DAYS[:2], 1)] + ours
    assert reasons(read_runs(write(tmp_path / name, records[::step]))) == messages(ours)


@pytest.mark.parametrize("name", ["runs.jsonl", "runs.csv"])
def test_a_newest_first_file_with_no_last_newline_keeps_its_order(tmp_path, name):
    records = records_at(DAYS, 2)[3:]
    path = write(tmp_path / name, records[::-1])
    path.write_text(path.read_text().strip())
    assert reasons(read_runs(path)) == messages(records)


@pytest.mark.parametrize("columns", ["ts DESC", "ts, status DESC, message, id"])
@pytest.mark.parametrize("query", [None, "SELECT * FROM records ORDER BY ts DESC"])
def test_sqlite_rows_keep_their_order_with_any_index_or_query(tmp_path, columns, query):
    records = [record | {"id": number} for number, record in enumerate(records_at(DAYS, 40))]
    path = sql(write(tmp_path / "runs.db", records), f"CREATE INDEX by_time ON records ({columns})")
    assert reasons(read_runs(path, span=LATE, records=query)) == messages(records)[-3:]


@every_format
@pytest.mark.parametrize("ids", ["aabb", "aaaa", [None] * 4])
def test_start_and_end_rows_in_one_second_are_paired(tmp_path, name, ids):
    words = ["start", "failed", "start", "ok"]
    records = [{"ts": at(0), "run_id": id, "status": word} for id, word in zip(ids, words, strict=True)]
    assert [run.outcome for run in read_runs(write(tmp_path / name, records)).items] == ["failed", "ok"]


def test_an_end_finds_its_start_in_a_file_that_was_written_later(tmp_path):
    for mtime, (name, word) in enumerate((("ends", "ok"), ("starts", "running"))):
        path = write(tmp_path / f"{name}.jsonl", [{"started_at": at(0), "run_id": "a", "status": word}])
        os.utime(path, (mtime, mtime))
    assert [run.outcome for run in read_runs(tmp_path / "*.jsonl").items] == ["ok"]


@pytest.mark.parametrize("role", ["ledger", "manifests"])
def test_runs_in_a_file_each_keep_their_written_order(tmp_path, role):
    records = records_at([at(0)], 3)
    for mtime, (name, record) in enumerate(zip("cab", records, strict=True)):
        (path := tmp_path / f"{name}.json").write_text(json.dumps(record))
        os.utime(path, (T0 + mtime, T0 + mtime))
    assert reasons(read_runs(tmp_path / "*.json", role=role)) == messages(records)


@pytest.mark.parametrize("path", ["runs.jsonl", "runs.jsonl*"])
def test_generations_keep_their_order_whatever_their_mtimes(tmp_path, path):
    words = ["failed", "ok", "skipped", "failed"]
    for name, some in (("runs.jsonl", words[2:]), ("runs.jsonl.1", words[1:2]), ("runs.jsonl.2", words[:1])):
        (tmp_path / name).write_text(jsonl({"ts": DAYS[0], "status": word} for word in some))
        os.utime(tmp_path / name, (T0 + len(name),) * 2)
    assert [run.outcome for run in read_runs(tmp_path / path, span=ALL).items] == words


@pytest.mark.parametrize("words", [("failed", "ok"), ("ok", "failed")])
def test_the_last_one_written_decides_the_state(site, words):
    first, last = ({"ts": at(0), "status": word} for word in words)
    records = [{"ts": at(-9), "status": "ok"}, first, last]
    tables = {}
    for name in NAMES:
        for folder, step in (("forwards", 1), ("backwards", -1)):
            tables[f"{folder}-{name.replace('.', '-')}"] = (
                f'ledger = "{write(site.folder / folder / name, records[::step])}"'
            )
    site.write_lines("rotated.jsonl", [last])
    site.write_lines("rotated.jsonl.1", [first])
    os.utime(site.write("runs/b.json", first), (T0, T0))
    os.utime(site.write("runs/a.json", last), (T0 + 1, T0 + 1))
    tables |= {"rotated": 'ledger = "rotated.jsonl"', "manifests": 'manifests = "runs/*.json"'}
    assert states_of(site, tables, "--at", at(5)) == dict.fromkeys(tables, words[-1])


def test_a_repeated_hour_is_resolved_in_a_newest_first_file(tmp_path):
    clocks = ["01:30", "02:30", "02:30", "03:30"]
    records = [{"ts": f"2026-10-25 {clock}", "status": "ok"} for clock in clocks]
    times = [run.time for run in read_runs(write(tmp_path / "r.csv", records[::-1]), timezone="CET").items]
    assert [time - times[0] for time in times] == [0, 3600, 7200, 10800]
