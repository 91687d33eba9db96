import json
import os

import pytest

from console.model.job import Source
from console.model.records import TimeWindow
from console.records.reader import SourceReader
from tests.records.samples import ALL, NAMES, T0, at, minutes, read_entries, refusal, statuses, write


@pytest.mark.parametrize("name", NAMES[:-1])
def test_entries_keep_their_order_spelling_and_duplicates(tmp_path, name):
    records = [
        {"id": 1, "topic_id": "t-2", "status": "Processing", "claimed_at": at(0), "pid": 41, "host": "web1"},
        {"id": 2, "topic_id": "t-1", "status": "done"},
        {"id": 3, "topic_id": "t-1", "status": "todo"},
    ]
    reading = read_entries(write(tmp_path / name, records))
    assert statuses(reading) == [("t-2", "Processing"), ("t-1", "done"), ("t-1", "todo")]
    first = reading.items[0]
    assert (first.phase, first.since, first.pid, first.host) == ("running", T0, 41, "web1")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("a:todo a:processing a:done b:todo b:processing", "a:done b:processing"),
        ("a:todo b:todo a:processing", "a:processing b:todo"),
        ("c:done a:processing a:done", "c:done a:done"),
        ("a:todo a:todo", "a:todo a:todo"),
        ("a:processing a:todo", "a:processing a:todo"),
        ("c:done a:todo a:processing", "c:done a:todo a:processing"),
    ],
)
def test_a_log_of_changes_is_distinguished_from_a_list_with_duplicates(tmp_path, lines, expected):
    records = [dict(zip(("id", "status"), line.split(":"), strict=True)) for line in lines.split()]
    assert " ".join(map(":".join, statuses(read_entries(write(tmp_path / "q.jsonl", records))))) == expected


def test_a_queue_whose_statuses_are_not_understood_says_so(tmp_path):
    path = write(tmp_path / "q.json", [{"id": "a", "phase": "busy"}, {"id": "b"}])
    assert "no entry has a status among id, phase" in read_entries(path).report.problems[0]
    assert 'unknown status "busy"' in read_entries(path, fields=(("status", "phase"),)).report.problems[0]
    mapped = read_entries(path, fields=(("status", "phase"),), status=(("running", ("busy",)),))
    assert [entry.phase for entry in mapped.items] == ["running", "waiting"]


def test_the_folder_outranks_what_the_file_says(tmp_path):
    for path, text in {
        "processing/1.json": '{"slug": "a", "status": "todo"}',
        "done/b.md": "",
        "done/.keep": "",
    }.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    assert statuses(read_entries(tmp_path / "{status}/*")) == [("b", "done"), ("a", "processing")]


def beats(path, span=ALL, **settings):
    return SourceReader().beats(Source("heartbeat", str(path), **settings), "blog", span)


def test_a_beat_is_the_files_mtime(tmp_path):
    assert "does not exist" in refusal(beats(tmp_path / "beat"))
    (tmp_path / "beat").touch()
    os.utime(tmp_path / "beat", (T0, T0))
    reading = beats(tmp_path / "beat", TimeWindow(T0 + 86400))
    assert ([beat.at for beat in reading.items], reading.latest_only) == ([T0], True)
    assert beats(tmp_path / "beat", TimeWindow(0, T0 - 1)).items == ()


def test_a_beat_is_read_from_a_named_field(tmp_path):
    record = {"started_at": at(9), "seen": {"at": at(0)}, "status": "error", "detail": "no disk"}
    (path := tmp_path / "beat.json").write_text(json.dumps(record))
    assert [(beat.at, beat.ok, beat.detail) for beat in beats(path, field="seen.at").items] == [(T0, False, "no disk")]
    assert "correct `field`" in refusal(beats(path, field="sen"))


@pytest.mark.parametrize("name", NAMES)
def test_a_file_may_hold_a_history_of_beats(tmp_path, name):
    path = write(tmp_path / name, [{"ts": at(n), "status": "alive"} for n in range(50)])
    reading = beats(path, TimeWindow(T0 + 48 * 60, keep=3), field="ts")
    assert ([minutes(beat.at) for beat in reading.items], reading.report.problems) == ([47, 48, 49], ())


def test_a_file_that_holds_only_a_time_is_a_beat(tmp_path):
    (tmp_path / "beat").write_text(str(T0))
    assert [beat.at for beat in beats(tmp_path / "beat", pattern=r"(?P<at>\d+)").items] == [T0]
