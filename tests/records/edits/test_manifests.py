import json

import pytest

from console.model.errors import RunrollError
from console.model.job import Source
from console.model.records import Outcome
from console.records.edits import why_read_only
from console.records.reader import SourceReader
from tests.records.edits.direct import close_manifest
from tests.records.samples import ALL, T0, at, jsonl, rows, write

ENDED = T0 + 600


def read_manifests(path, **settings):
    source = Source("manifests", str(path), **settings)
    reading = SourceReader().runs(source, "blog", ALL)
    assert reading.report.problems == ()
    return source, reading.items


@pytest.fixture
def backup(tmp_path):
    return str(tmp_path / "backups" / "1")


def test_closing_adds_one_line_and_changes_another(tmp_path, backup):
    path = write(tmp_path / "runs/r1/m.json", [])
    path.write_text('{\n    "status": "running",\n    "started_at": "2027-01-04T08:00:00Z",\n    "n": 1.50\n}\n')
    source, (run,) = read_manifests(tmp_path / "runs/*/m.json")
    assert close_manifest(source, run, ENDED, backup)
    assert path.read_text() == (
        '{\n    "status": "crashed",\n    "started_at": "2027-01-04T08:00:00Z",\n'
        '    "finished_at": "2027-01-04T08:10:00Z",\n    "n": 1.50\n}\n'
    )
    (closed,) = read_manifests(source.path)[1]
    assert (closed.id, closed.outcome, closed.started, closed.ended) == ("r1", Outcome.CRASHED, T0, ENDED)
    assert not close_manifest(source, run, ENDED, backup)


@pytest.mark.parametrize(
    ("before", "settings", "changed"),
    [
        ({"start_time": T0 * 1000}, {}, {"status": "crashed", "end_time": ENDED * 1000}),
        ({"started_at": at(0), "closed_at": None}, {}, {"status": "crashed", "closed_at": at(10)}),
        ({"pid": 7}, {}, {"status": "crashed", "finished_at": at(10)}),
        ({}, {}, {"status": "crashed", "finished_at": at(10)}),
        ({"start": at(0), "ok": None}, {}, {"ok": False, "end": at(10)}),
        ({"start": "2027-01-04 09:00:00"}, {"timezone": "CET"}, {"status": "crashed", "end": "2027-01-04 09:10:00"}),
        (
            {"start": "04/01/2027 08:00"},
            {"time_format": "%d/%m/%Y %H:%M"},
            {"status": "crashed", "end": "04/01/2027 08:10"},
        ),
        ({"start": at(0)}, {"fields": (("end", "t.over"),)}, {"status": "crashed", "t": {"over": at(10)}}),
        ({"start": at(0), "State": "open"}, {"close": (("status", "closed"),)}, {"State": "closed"}),
        ({"start": at(0)}, {"close": (("by", "runroll"),)}, {"by": "runroll", "end": at(10)}),
    ],
)
def test_what_is_written(tmp_path, backup, before, settings, changed):
    path = tmp_path / "m.json"
    path.write_text(json.dumps(before))
    source, (run,) = read_manifests(path, **settings)
    assert close_manifest(source, run, ENDED, backup)
    assert json.loads(path.read_text()) == before | changed
    assert read_manifests(path, **settings)[1][0].outcome is not Outcome.RUNNING


def test_a_close_that_would_not_close_is_refused(tmp_path, backup):
    path = tmp_path / "m.json"
    path.write_text(text := json.dumps({"start": at(0), "status": "open"}))
    source, (run,) = read_manifests(path, close=(("by", "runroll"),))
    with pytest.raises(RunrollError, match="would still be open"):
        close_manifest(source, run, ENDED, backup)
    assert path.read_text() == text


@pytest.mark.parametrize("close", [None, "remove"])
def test_a_newer_run_in_the_same_file_is_left_alone(tmp_path, backup, close):
    path = tmp_path / "m.json"
    path.write_text(json.dumps({"start": at(0), "status": "open"}))
    source, (run,) = read_manifests(path, close=close)
    path.write_text(text := json.dumps({"start": at(5), "status": "open"}))
    assert not close_manifest(source, run, ENDED, backup)
    assert path.read_text() == text


@pytest.mark.parametrize(("name", "text"), [("a.json", '{"pid": 7}'), ("a.env", "pid=7\nstage=x\n"), ("a.lock", "")])
def test_closing_by_removal_keeps_a_copy(tmp_path, backup, name, text):
    (tmp_path / name).write_text(text)
    source, (run,) = read_manifests(tmp_path / ("*" + name[1:]), close="remove")
    assert close_manifest(source, run, ENDED, backup)
    assert read_manifests(source.path)[1] == ()
    with open(f"{backup}{tmp_path}/{name}") as copy:
        assert copy.read() == text


def test_a_file_of_several_manifests_is_not_removed(tmp_path):
    source, runs = read_manifests(write(tmp_path / "m.json", [{"start": at(0)}, {"start": at(1)}]), close="remove")
    assert "holds more than this manifest" in why_read_only(source, runs[0].location)


@pytest.mark.parametrize(
    ("close", "after"), [(None, [("crashed", at(10)), ("open", None)]), ("remove", [("open", None)])]
)
def test_manifests_in_a_table(tmp_path, backup, close, after):
    path = write(tmp_path / "m.db", [{"started_at": at(n), "status": "open", "ended_at": None} for n in (0, 1)])
    source, runs = read_manifests(path, close=close)
    assert close_manifest(source, runs[0], ENDED, backup)
    assert rows(path, "SELECT status, ended_at FROM records") == after


def test_in_a_file_keyed_by_job_only_this_jobs_manifest_is_closed(tmp_path, backup):
    (path := tmp_path / "m.json").write_text(json.dumps({job: {"start": at(0)} for job in ("sync", "blog")}))
    source, (run,) = read_manifests(path)
    assert close_manifest(source, run, ENDED, backup)
    assert [record.get("status") for record in json.loads(path.read_text()).values()] == [None, "crashed"]


def test_manifests_in_json_lines(tmp_path, backup):
    path = write(tmp_path / "m.jsonl", [{"run_id": id, "ts": at(n), "status": "start"} for n, id in enumerate("ab")])
    source, (a, b) = read_manifests(path)
    path.write_text(path.read_text() + jsonl([{"run_id": "b", "ts": at(3), "status": "ok"}]))
    assert [close_manifest(source, run, ENDED, backup) for run in (a, b)] == [True, False]
    assert [(run.id, run.outcome) for run in read_manifests(path)[1]] == [("a", "crashed"), ("b", "ok")]


def test_manifests_in_a_folder_for_each_status(tmp_path, backup):
    for folder in ("open", "failed"):
        (tmp_path / "m" / folder).mkdir(parents=True)
    (tmp_path / "m/open/r1.json").write_text(json.dumps({"start": at(0)}))
    source, (run,) = read_manifests(tmp_path / "m/{status}/*.json")
    assert close_manifest(source, run, ENDED, backup)
    assert [(run.id, run.outcome) for run in read_manifests(source.path)[1]] == [("r1", "failed")]
