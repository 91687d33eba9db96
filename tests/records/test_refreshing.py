"""A reader that has seen a file before must say just what a new one would, and do less work."""

import os
import random
import subprocess
import sys
import threading

import pytest

from console.model.job import Source
from console.model.records import TimeWindow
from console.records import reader as reader_module
from console.records.reader import SourceReader
from console.records.tables import documents, line_files
from tests.records.samples import ALL, NAMES, T0, at, jsonl, outcomes, read_runs, write


def refreshed(reader, source, job="blog", span=ALL):
    reader.begin()
    return reader.runs(source, job, span)


@pytest.mark.parametrize("name", NAMES)
def test_nothing_changed_gives_the_very_same_reading(tmp_path, name):
    path = write(tmp_path / name, [{"ts": at(0), "status": "ok"}])
    reader, source = SourceReader(), Source("ledger", str(path))
    first = refreshed(reader, source)
    assert refreshed(reader, source) is first
    write(path, [{"ts": at(0), "status": "no"}])
    assert refreshed(reader, source).items[0].word == "no"
    path.unlink()
    assert refreshed(reader, source) is refreshed(reader, source)


def record(rng):
    status = rng.choice(["ok", "ok", "failed", "start", "todo", "odd"])
    time = rng.choice([at(rng.randrange(300))] * 20 + [T0 + 7, "2027-01-04 09:00:00", "soon", None])
    return {"job": rng.choice(["blog", "sync"]), "ts": time, "status": status, "note": rng.choice(["", 'a\n"b'])}


@pytest.mark.parametrize("name", ["runs.jsonl", "runs.csv", "runs.log", "runs.json"])
@pytest.mark.parametrize("seed", range(4))
def test_cached_and_fresh_agree_after_any_change(tmp_path, monkeypatch, name, seed):
    monkeypatch.setattr(line_files, "BLOCK", 700)
    monkeypatch.setattr(documents, "SETTLE", 0)
    rng, reader, path = random.Random(seed), SourceReader(), tmp_path / name
    source = Source("ledger", str(path) + "*" * (seed % 2))

    def some():
        return write(tmp_path / "scratch" / name, [record(rng) for _ in range(rng.randint(1, 15))]).read_bytes()

    path.write_bytes(some())
    for _ in range(60):
        data, more = path.read_bytes(), some()
        change = rng.choice(["append"] * 4 + ["part", "edit", "edit and append", "cut", "rewrite", "rotate"])
        edited = data.replace(*rng.choice([(b"blog", b"sync"), (b"T08", b"T11"), (b"start", b"error")]), 1)
        if change == "rotate":
            path.rename(f"{path}.1")
        grown = {"append": data + more, "part": data + more[:25], "edit": edited, "edit and append": edited + more}
        new = (grown | {"cut": data[: len(data) // 2]}).get(change, more)
        path.write_bytes(new if len(new) < 9000 else more)
        reader.begin()
        span = rng.choice([ALL, TimeWindow(T0 + 9000, keep=3), TimeWindow(T0 + 3000, T0 + 9000, keep=3)])
        for job in ("blog", "sync"):
            assert reader.runs(source, job, span) == SourceReader().runs(source, job, span)


@pytest.mark.parametrize("seed", range(20))
def test_a_short_window_is_the_end_of_the_whole_history_with_or_without_an_index(tmp_path, seed):
    rng = random.Random(seed)
    spell = rng.choice([at, lambda n: (T0 + n * 60) * 1000, lambda n: at(n - 600)[:-1].replace("T", " ") + "-10:00"])
    records = [record(rng) | {"ts": spell(n * 37)} for n in range(400)]
    for one in rng.sample(records, 6):
        one |= {"ts": rng.choice([None, "", at(9000), T0]), "scheduled": at(rng.randrange(15000))}
    span = TimeWindow(T0 + rng.randrange(16000) * 60, keep=10)
    whole = read_runs(write(tmp_path / "runs.db", records))
    recent = [run.time >= span.since for run in whole.items].count(True)
    expected = [(run.started, run.ended, run.slot, run.outcome) for run in whole.items[-max(10, recent) :]]
    for name in ("runs.db", "indexed.db", "runs.jsonl"):
        reading = read_runs(write(tmp_path / name, records), span=span)
        assert [(run.started, run.ended, run.slot, run.outcome) for run in reading.items] == expected
        assert reading.report.records == whole.report.records


def bytes_read():
    with open("/proc/self/io") as file:
        return int(file.readline().split()[1])


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs the kernel's count of bytes read")
def test_a_shared_file_is_read_once_and_then_only_what_was_added(tmp_path):
    records = [{"task": n % 10, "ts": at(n), "status": "ok", "note": "x" * 200} for n in range(30_000)]
    path, reader = write(tmp_path / "runs.jsonl", records), SourceReader()

    def cost():
        before = bytes_read()
        reader.begin()
        sources = [Source("ledger", str(path), where=(("task", n),)) for n in range(10)]
        readings = [reader.runs(source, "job", TimeWindow(T0 + 10**7, keep=1)) for source in sources]
        return (bytes_read() - before) / path.stat().st_size, outcomes(readings[0])

    share, latest = cost()
    assert (share < 1.2, latest) == (True, [(29_990, "ok")])
    with open(path, "a") as file:
        file.write(jsonl([{"task": 0, "ts": at(30_000), "status": "failed"}]))
    share, latest = cost()
    assert (share < 0.1, latest) == (True, [(29_990, "ok"), (30_000, "failed")])


def test_only_changed_manifests_are_parsed_again(tmp_path, monkeypatch):
    monkeypatch.setattr("console.records.files._TICK_NS", 0)
    for number in range(5):
        write(tmp_path / f"{number}.json", [{"ts": at(number), "status": "open"}])
    reader, source = SourceReader(), Source("manifests", f"{tmp_path}/*.json")
    refreshed(reader, source)
    opened = []
    real = documents.open_source_file
    monkeypatch.setattr(documents, "open_source_file", lambda path: opened.append(path) or real(path))
    write(tmp_path / "3.json", [{"ts": at(3), "status": "ok"}])
    assert outcomes(refreshed(reader, source))[2:4] == [(2, "running"), (3, "ok")]
    assert opened == [f"{tmp_path}/3.json"]


def test_a_file_rewritten_between_two_jobs_of_one_refresh_is_read_again(tmp_path):
    path = write(tmp_path / "r.jsonl", [{"job": job, "ts": at(0), "status": "ok"} for job in ("blog", "sync")])
    reader, source = SourceReader(), Source("ledger", str(path))
    refreshed(reader, source)
    write(path, [{"job": "sync", "ts": at(1), "status": "fail"}, {"job": "blog", "ts": at(1), "status": "ok"}])
    assert outcomes(reader.runs(source, "sync", ALL)) == [(1, "failed")]


def test_a_hung_file_holds_up_only_those_who_need_it(tmp_path, monkeypatch):
    hung, fine = (Source("ledger", str(write(tmp_path / name, [{"ts": at(0)}]))) for name in ("a.db", "b.db"))
    entered, release, real = threading.Event(), threading.Event(), os.open

    def slow_open(path, *rest, **named):
        if path == hung.path:
            entered.set()
            release.wait(30)
        return real(path, *rest, **named)

    monkeypatch.setattr(os, "open", slow_open)
    reader = SourceReader()
    waiting = threading.Thread(target=reader.runs, args=(hung, "a", ALL))
    waiting.start()
    entered.wait(30)
    assert outcomes(refreshed(reader, fine)) == [(0, "ran")]
    assert waiting.is_alive()
    release.set()
    waiting.join()


def test_reading_loads_no_heavy_module(tmp_path):
    paths = [str(write(tmp_path / name, [{"ts": at(0)}])) for name in ("runs.jsonl", "runs.db", "runs.json")]
    script = f"""if True:
        import sys
        from console.model.job import Source
        from console.model.records import TimeWindow
        from {reader_module.__name__} import SourceReader
        assert all(SourceReader().runs(Source("ledger", path), "a", TimeWindow(0)).items for path in {paths})
        print(*sys.modules)"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sqlite_utils", "dateutil", "csv", "dataclasses", "tempfile"} & set(loaded)
