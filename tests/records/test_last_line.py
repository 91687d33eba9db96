"""A last line with no newline is read if it is whole, waited for while it is written, and reported once it is not."""

import time

import pytest

from console.status.board import BoardBuilder
from tests.records.samples import age, at, outcomes, read_entries, read_runs, states_of, status_of, statuses, write
from tests.support import wait_for

A, B = at(0), at(1)
NOW = ("--at", at(5))
PATTERN = r"pattern = '(?P<at>\S+) (?P<status>\w+)'"
TORN = {
    "a.jsonl": f'{{"ts":"{A}","status":"ok"}}\n{{"ts":"{B}","status":"failed","error":"No space le',
    "nuls.jsonl": f'{{"ts":"{A}","status":"ok"}}\n\0\0\0\0',
    "only.jsonl": '{"ts":"20',
    "word.csv": f"ts,status\n{A},ok\n{B},fa",
    "empty.csv": f"ts,status\n{A},ok\n{B},",
    "cells.csv": f"ts,status\n{A},ok\n{B}",
    "quote.csv": f'ts,status,note\n{A},ok,\n{B},failed,"one\ntwo\n',
    "time.csv": f"status,ts\nok,{A}\nfailed,{B[:10]}",
    "name.csv": f"ts,status,job\n{A},ok,name-csv\n{B},failed,nam",
    "code.csv": f"ts,status,rc\n{A},done,0\n{B},done,",
    "header.csv": "t",
    "word.logfmt": f"ts={A} status=ok\nts={B} status=fa",
    "key.logfmt": f"ts={A} status=ok\nts={B} sta",
    "quote.logfmt": f'ts={A} status=ok\nts={B} status=ok error="No sp',
    "name.logfmt": f"ts={A} status=ok job=name-logfmt\nts={B} status=failed",
    "word.txt": f"{A} ok\n{B} fa",
}
WHOLE = {
    "a.jsonl": f'{{"ts":"{A}","status":"ok"}}\n{{"ts":"{B}","status":"failed"}}',
    "a.csv": f"ts,status\n{A},ok\n{B},failed",
    "code.csv": f"ts,status,rc\n{A},done,0\n{B},done,1",
    "note.csv": f"ts,status,note\n{A},ok,\n{B},failed,\n# exported by ops",
    "a.logfmt": f"ts={A} status=ok\nts={B} status=failed",
    "a.txt": f"{A} ok\n{B} failed",
    "noise.txt": f"{A} ok\n{B} failed\n.....",
}


def ledgers(site, texts, seconds):
    tables = {}
    for name, text in texts.items():
        age(site.write(name, text), seconds)
        pattern = f", {PATTERN}" if name.endswith(".txt") else ""
        tables[name.replace(".", "-")] = f'ledger = {{ path = "{name}"{pattern} }}'
    return tables


def test_a_torn_line_in_a_file_that_no_longer_changes_needs_attention(site):
    jobs = status_of(site, ledgers(site, TORN, 61), *NOW)
    assert {name: job["state"] for name, job in jobs.items()} == dict.fromkeys(jobs, "unknown")
    assert [name for name, job in jobs.items() if "stops part-way" not in job["findings"][0]["evidence"]] == []


def test_a_line_that_is_being_written_is_waited_for(site):
    jobs = status_of(site, ledgers(site, TORN, 5), *NOW)
    assert [name for name, job in jobs.items() if job["findings"]] == []


@pytest.mark.parametrize("seconds", [0, 600])
def test_a_whole_line_is_read(site, seconds):
    jobs = status_of(site, ledgers(site, WHOLE, seconds), *NOW)
    found = {name: (job["state"], len(job["findings"])) for name, job in jobs.items()}
    assert found == dict.fromkeys(jobs, ("failed", 1))


def test_an_open_row_with_every_cell_is_whole(site):
    path = age(site.write("r.csv", f"start,end,status\n{A},{A},ok\n{B},,"), 600)
    assert outcomes(read_runs(path)) == [(0, "ok"), (1, "running")]


def test_an_entry_with_no_status_is_whole_where_others_have_none(site):
    path = age(site.write("q.csv", "id,status\na,done\nb,\nc,"), 600)
    assert statuses(read_entries(path)) == [("a", "done"), ("b", ""), ("c", "")]


def test_every_role_reports_a_torn_line(site):
    age(site.write("q.csv", "id,status\na,done\nb,proc"), 61)
    age(site.write("m.jsonl", TORN["a.jsonl"]), 61)
    age(site.write("beats.csv", TORN["word.csv"]), 61)
    age(site.write("fine.csv", f"ts,status\n{B},run"), 61)
    age(site.write("rotated.jsonl.1", TORN["a.jsonl"]), 61)
    site.write("rotated.jsonl", "")
    tables = {"queue": 'queue = "q.csv"', "manifests": 'manifests = "m.jsonl"', "rotated": 'ledger = "rotated.jsonl"'}
    tables |= {
        name: f'heartbeat = {{ path = "{name}.csv", field = "ts", max_age = "1h" }}' for name in ("beats", "fine")
    }
    assert states_of(site, tables, *NOW) == dict.fromkeys(tables, "unknown") | {"fine": "ok"}


@pytest.mark.parametrize("name", ["runs.jsonl", "runs.csv", "runs.log"])
def test_a_failure_cut_at_any_byte_never_reads_as_calm(tmp_path, name):
    records = [{"ts": at(n), "job": "blog", "status": "done", "rc": code} for n, code in enumerate((0, 0, 17))]
    data = write(path := tmp_path / name, records).read_bytes()
    for size in range(data.rindex(b"\n", 0, -1) + 2, len(data)):
        path.write_bytes(data[:size])
        reading = read_runs(age(path, 61))
        assert reading.report.problems or reading.items[-1].outcome == "failed", data[:size]


def test_an_open_console_notices_when_the_minute_has_passed(site, monkeypatch):
    path = site.write("runs.jsonl", f'{{"ts":{time.time() - 90},"status":"ok"}}\n{{"ts":')
    watcher = BoardBuilder(site.configure('[jobs.job]\nledger = "runs.jsonl"').config(), "background")
    time.sleep(0.05)  # a file that has only just changed is read again anyway
    assert [watcher.refresh().jobs[0].state for _ in range(2)] == ["ok", "ok"]
    monkeypatch.setattr("console.records.last_line.STILL_AFTER", 0.01)
    wait_for(lambda: watcher.refresh().jobs[0].state == "unknown", 5)
    with path.open("a") as file:
        file.write(f'{time.time()},"status":"failed"}}')
    assert watcher.refresh().jobs[0].state == "failed"
