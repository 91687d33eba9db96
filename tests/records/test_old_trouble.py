"""A run that is still hung, or a failure that no success has followed, is found however far back it is."""

import gzip
import os
import random
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from console.model.job import Source
from console.model.records import TimeWindow
from console.records import readings
from console.records.reader import SourceReader
from console.records.stores.sqlite import queries
from console.records.tables import line_files
from console.text.words import iso
from tests.records.samples import NAMES, at, jsonl, read_runs, states_of, write

GONE = 2**22 + 1  # above any pid
every_format = pytest.mark.parametrize("name", NAMES)


@pytest.fixture
def worker(site):
    return site.spawn(["sleep", "600"])


def later(hours):
    """Return a time in the future, to be looked at with --at, since a row can't be older than its process."""
    return iso(time.time() + hours * 3600)


def successes(first, last, **more):
    return [{"run_id": f"r{n}", "started_at": later(n), "status": "ok", **more} for n in range(first, last + 1)]


def hung_row(pid):
    return {"run_id": "hung", "started_at": later(0), "status": "running", "pid": pid}


def test_a_hung_run_outlasts_any_number_of_successes_in_every_format(site, worker):
    records = [*successes(-1000, -1), hung_row(worker.pid), *successes(1, 1000)]
    tables = {name.replace(".", "-"): f'ledger = "{write(site.folder / name, records)}"' for name in NAMES}
    site.write("text", "".join(f"{r['run_id']} {r['started_at']} {r['status']} {r.get('pid', '')}\n" for r in records))
    tables["text"] = r"ledger = { path = 'text', pattern = '(?P<id>\S+) (?P<start>\S+) (?P<status>\w+) (?P<pid>\d*)' }"
    tables["select"] = 'ledger = { path = "runs.db", records = "SELECT * FROM records" }'
    tables["backwards"] = f'ledger = "{write(site.folder / "backwards.jsonl", records[::-1])}"'
    for number, record in enumerate(records[950:1100]):
        site.write(f"each/{number}.json", record)
        site.write(f"folders/{record['status']}/{number}.json", record | {"status": None})
    tables |= {"each": 'ledger = "each/*.json"', "folders": 'ledger = "folders/{status}/*.json"'}
    for hours in (500, 1000):
        assert states_of(site, tables, "--at", later(hours)) == dict.fromkeys(tables, "hung")
    worker.kill()
    worker.wait()
    assert states_of(site, tables, "--at", later(1000)) == dict.fromkeys(tables, "ok")


def test_a_hung_run_that_is_only_in_a_wal_is_found(site, worker):
    path = write(site.folder / "indexed.db", successes(1, 100, pid=GONE))
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("INSERT INTO records VALUES (:run_id, :started_at, :status, :pid)", hung_row(worker.pid))
        assert states_of(site, {"job": 'ledger = "indexed.db"'}, "--at", later(100)) == {"job": "hung"}


def test_a_hung_run_in_a_rotated_file_is_found(site, worker):
    (site.folder / "runs.jsonl.3.gz").write_bytes(gzip.compress(jsonl([hung_row(worker.pid)]).encode()))
    for number, name in enumerate(("runs.jsonl.2", "runs.jsonl.1", "runs.jsonl")):
        site.write_lines(name, successes(100 * number + 1, 100 * number + 100, pid=GONE))
    assert states_of(site, {"job": 'ledger = "runs.jsonl"'}, "--at", later(300)) == {"job": "hung"}
    site.write_lines("runs.jsonl.1", [hung_row(worker.pid) | {"status": "ok"}])
    assert states_of(site, {"job": 'ledger = "runs.jsonl"'}, "--at", later(300)) == {"job": "ok"}


def test_reset_and_rerun_are_blocked_by_an_old_hung_run(site, worker):
    began = time.time()
    quick = [{"run_id": f"r{n}", "started_at": began + n / 1000, "status": "ok"} for n in range(1, 200)]
    site.write_lines("runs.jsonl", [hung_row(worker.pid), *quick])
    site.write("queue.json", [{"id": "a", "status": "processing"}])
    site.configure('[jobs.job]\nledger = "runs.jsonl"\nqueue = "queue.json"\ncommand = "touch ran"')
    # Three days on, when the row has left the window.
    script = "import time; now = time.time; time.time = lambda: now() + 3 * 86400; import console.__main__ as m; "
    script += "import console.host.processes as p, console.records.liveness as l; "
    script += "boot = p.boot_time() - 3 * 86400; p.boot_time = l.boot_time = lambda: boot; m.start()"
    for action in ("reset", "rerun"):
        command = site.command(action, "job", "--yes", "--force", "--reason", "test")
        process = site.spawn([command[0], "-c", script, *command[3:]], stdout=subprocess.PIPE, text=True)
        assert f"process {worker.pid} is alive" in process.communicate()[0]
        assert process.returncode == 3
    assert ("processing" in site.read("queue.json"), (site.folder / "ran").exists()) == (True, False)


@every_format
def test_another_processs_row_does_not_end_a_live_run(tmp_path, worker, name):
    rows = [("start", worker.pid), ("skipped", GONE), ("start", GONE + 1), ("start", GONE + 2), ("ok", GONE + 1)]
    rows += [("failed", GONE + 3)]  # written by a helper, with a pid of its own
    records = [{"ts": later(n), "status": word, "pid": pid} for n, (word, pid) in enumerate(rows)]
    runs = read_runs(write(tmp_path / name, records)).items
    assert [run.outcome for run in runs] == ["running", "skipped", "ok", "failed"]


def random_history(rng, pid):
    """Make rows in one of the ways that ledgers are kept, by a process that lives on or by many that are gone."""
    ids = rng.choice([lambda n: f"r{n}", lambda n: f"r{n % 3}", lambda n: None])
    clock, style = rng.choice(["ts", "started_at"]), rng.choice(["pairs", "pairs", "updated", "no status"])
    opening, result = rng.choice(["start", "running"]), rng.choice(["ok", "finished", "finished", "skipped"])
    is_daemon, end_has_pid, began = rng.random() < 0.5, rng.random() < 0.5, int(time.time())
    odd = {rng.randrange(150): rng.choice(["open", "open", "failed", "ok"]) for _ in range(rng.randrange(4))}
    rows = []
    for n in range(150):
        start, fate = began + 60 * n, odd.get(n, result)
        own = pid if is_daemon or (fate == "open" and rng.random() < 0.7) else GONE + n
        row, end = {"run_id": ids(n), "job": "blog", clock: iso(start), "pid": own}, start + rng.choice([0, 9, 70])
        if style == "no status":
            ending = {"ended_at": iso(end), "error": "bad" if fate == "failed" else None}
            rows.append((start, row | ({"ended_at": None, "error": None} if fate == "open" else ending)))
        elif style == "updated":
            rows.append((start, row | ({"status": opening} if fate == "open" else {"status": fate, "end": iso(end)})))
        else:
            rows.append((start, row | {"status": opening}))
            if fate != "open":
                rows.append((end, row | {clock: iso(end), "status": fate, "pid": own if end_has_pid else None}))
        rows.append((start, row | {"job": "sync", "status": "ok"}))
    return [row for _, row in sorted(rows, key=lambda row: row[0])][:: rng.choice([1, 1, -1])]


@pytest.mark.parametrize("seed", range(40))
def test_a_short_window_holds_all_the_trouble_that_the_whole_history_does(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(line_files, "BLOCK", 2000)
    monkeypatch.setattr(queries, "CHUNK", 25)
    monkeypatch.setattr(readings, "RUNS_BEFORE_SURVEY", 5)
    records = random_history(random.Random(seed), os.getpid())

    def trouble(reading):
        last = max((run.time for run in reading.items if run.outcome == "ok"), default=0)
        runs = (run for run in reading.items if run.outcome in ("running", "failed"))
        return [(r.time, r.outcome) for r in runs if r.time > last or (r.outcome, r.pid) == ("running", os.getpid())]

    for name in NAMES:
        path = write(tmp_path / name, records)
        assert trouble(read_runs(path, span=TimeWindow(time.time() + 10**6, keep=3))) == trouble(read_runs(path)), name


@every_format
@pytest.mark.parametrize("word", ["ok", "finished"])
@pytest.mark.parametrize("run_id", [True, False])
def test_paired_rows_of_a_live_process_are_not_decoded(tmp_path, monkeypatch, name, word, run_id):
    records = [
        {
            "run_id": f"r{n // 2}" if run_id else None,
            "ts": later(n),
            "status": word if n % 2 else "start",
            "pid": os.getpid(),
        }
        for n in range(6000)
    ]
    decoded, real = [], readings.run_from_record
    monkeypatch.setattr(readings, "run_from_record", lambda *given: decoded.append(1) or real(*given))
    reading = read_runs(write(tmp_path / name, records), span=TimeWindow(time.time() + 10**8))
    assert {run.outcome for run in reading.items} == {"ok" if word == "ok" else "ran"}
    assert len(decoded) < (200 if word == "ok" else 2000)


def test_an_open_console_follows_a_hung_run_to_its_end(tmp_path, worker):
    path = write(tmp_path / "runs.jsonl", successes(-2000, -1))
    reader, source, found = SourceReader(), Source("ledger", str(path)), []
    for more in (
        [],
        [hung_row(worker.pid), *successes(1, 50)],
        successes(51, 99),
        [hung_row(worker.pid) | {"status": "ok"}],
    ):
        with path.open("a") as file:
            file.write(jsonl(more))
        reader.begin()
        found.append(
            [run.id for run in reader.runs(source, "blog", TimeWindow(2**32)).items if run.outcome == "running"]
        )
    assert found == [[], ["hung"], ["hung"], []]


@pytest.mark.parametrize("after", [{"status": "finished"}, {}])
def test_a_failure_stays_open_behind_any_number_of_runs_with_no_result(site, after):
    quiet = [{"ts": at(n)} | after for n in range(-3000, 3000)]
    records = [*quiet[:3000], {"ts": at(-0.5), "rc": 1} | after, *quiet[3000:]]
    tables = {name.replace(".", "-"): f'ledger = "{write(site.folder / name, records)}"' for name in NAMES}
    assert states_of(site, tables, "--at", at(9000)) == dict.fromkeys(tables, "failed")


def test_a_long_streak_is_counted_whole(site):
    write(site.folder / "runs.db", [{"ts": at(n), "status": "failed"} for n in range(900)])
    report = site.configure('[jobs.job]\nledger = "runs.db"').report(now=at(9000))
    assert [(finding.kind, finding.count) for finding in report.findings] == [("failed", 900)]
