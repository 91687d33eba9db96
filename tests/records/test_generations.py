"""Rotated files under other names and in other folders, and files that change behind an open console."""

import gzip
import os

import pytest

from console.model.job import Source
from console.model.records import TimeWindow
from console.records import logrotate
from console.records.reader import SourceReader
from console.records.tables import line_files
from tests.records.samples import ALL, T0, at, jsonl, outcomes, read_runs, states_of, write

FAILED, OK = {"ts": at(0), "status": "failed"}, {"ts": at(1), "status": "ok"}


def write_generation(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(jsonl(records).encode()))
    return path


def test_a_failure_stays_open_wherever_it_is_rotated_to(site):
    names = ["runs.1.jsonl", "runs.1.jsonl.gz", "runs-20270104.jsonl", "runs.2027-01-04_08-00-00_000000.jsonl"]
    names += [
        "runs-2027-01-04T08-00-00.000.jsonl.gz",
        "old/runs.jsonl.1",
        "archive/runs.1.jsonl.gz",
        "any/runs.jsonl.2.gz",
    ]
    tables = {}
    for number, name in enumerate(names):
        write_generation(site.folder / f"{number}/{name}", [FAILED])
        write_generation(site.folder / f"{number}/runs.jsonl", [])
        tables[f"job{number}"] = f'ledger = "{number}/{"**/runs.jsonl*" if "any" in name else "runs.jsonl"}"'
    assert states_of(site, tables, "--at", at(5)) == dict.fromkeys(tables, "failed")


@pytest.mark.parametrize(
    ("main", "included", "is_found"),
    [
        ("", "/var/log/x.log {}/logs/*.jsonl {{\n  daily\n  olddir ../kept\n}}", True),
        ("olddir {}/kept", '"{}/logs/runs.jsonl"\n{{\n postrotate\n  f() {{\n  }}\n endscript\n}}', True),
        ("olddir {}/kept", "{}/logs/runs.jsonl {{\n noolddir\n}}", False),
        ("", "/var/log/x.log {{\n olddir {0}/kept\n}}\n{0}/logs/runs.jsonl {{\n daily # it's\n}}", False),
    ],
)
def test_a_generation_is_found_in_the_olddir_that_logrotate_names(tmp_path, monkeypatch, main, included, is_found):
    (tmp_path / "logrotate.d").mkdir()
    (tmp_path / "logrotate.conf").write_text(main.format(tmp_path))
    (tmp_path / "logrotate.d/app").write_text(included.format(tmp_path))
    monkeypatch.setattr(logrotate, "CONFIG", str(tmp_path / "logrotate.conf"))
    monkeypatch.setattr(logrotate, "INCLUDED", str(tmp_path / "logrotate.d"))
    write_generation(tmp_path / "kept/runs.jsonl.1.gz", [FAILED])
    assert outcomes(read_runs(write_generation(tmp_path / "logs/runs.jsonl", []))) == [(0, "failed")] * is_found


@pytest.mark.parametrize("name", ["runs.1.jsonl", "runs-2.jsonl", "runs_1.jsonl"])
def test_a_success_in_another_jobs_similarly_named_file_is_not_counted(tmp_path, name):
    write_generation(tmp_path / name, [OK])
    assert outcomes(read_runs(write_generation(tmp_path / "runs.jsonl", [FAILED]))) == [(0, "failed")]


def test_generations_whose_numbers_rise_with_time_are_read_in_order(tmp_path):
    for number, status in enumerate(["ok", "ok", "failed"], 1):
        records = [{"ts": at(100 * number + n), "status": status} for n in range(30)]
        os.utime(write_generation(tmp_path / f"runs.{number}.jsonl", records), (T0 + 6000 * number,) * 2)
    assert outcomes(read_runs(write_generation(tmp_path / "runs.jsonl", []), span=TimeWindow(T0 + 10**6)))[-1] == (
        329,
        "failed",
    )


def test_a_failure_in_a_generation_outlasts_runs_with_no_result(tmp_path):
    write_generation(tmp_path / "runs.jsonl.1", [FAILED])
    path = write_generation(tmp_path / "runs.jsonl", [{"ts": at(n), "status": "finished"} for n in range(1, 2000)])
    assert outcomes(read_runs(path, span=TimeWindow(T0 + 10**6)))[0] == (0, "failed")


def test_a_console_sees_what_a_run_writes_to_its_file_after_the_rotation(tmp_path, monkeypatch):
    monkeypatch.setattr("console.records.files._TICK_NS", 0)
    old = write_generation(tmp_path / "runs.jsonl.1", [OK])
    reader, source = SourceReader(), Source("ledger", str(write_generation(tmp_path / "runs.jsonl", [])))
    assert outcomes(reader.runs(source, "blog", ALL)) == [(1, "ok")]
    write_generation(old, [OK, FAILED | {"ts": at(2)}])
    reader.begin()
    assert outcomes(reader.runs(source, "blog", ALL)) == [(1, "ok"), (2, "failed")]


@pytest.mark.parametrize("is_large", [False, True])
def test_a_console_sees_an_edit_that_came_with_an_append(tmp_path, monkeypatch, is_large):
    monkeypatch.setattr("console.records.files._TICK_NS", 0)
    if is_large:
        monkeypatch.setattr(line_files, "COMPARED_AT_ONCE", 0)
        monkeypatch.setattr(line_files, "LONGEST_UNCOMPARED", 0)
    records = [{"job": "sync", "ts": at(n), "status": "ok", "note": "x" * 200} for n in range(6000)]
    path = write(tmp_path / "runs.jsonl", records)
    reader, source = SourceReader(["blog", "sync"]), Source("ledger", str(path))
    assert outcomes(reader.runs(source, "blog", ALL)) == []
    records[3000]["job"] = "blog"
    write(path, [*records, records[-1]])
    for _ in range(1 + is_large):
        reader.begin()
        reading = reader.runs(source, "blog", ALL)
    assert outcomes(reading) == [(3000, "ok")]
