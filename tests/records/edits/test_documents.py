"""Resetting YAML, and queues that are lists named for their statuses."""

import json
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from console.model.errors import RunrollError
from console.model.job import Job, Source
from console.model.records import Phase
from console.records import edits
from console.records.edits import in_place
from console.records.reader import SourceReader
from tests.records.samples import read_entries, statuses
from tests.support import ago


def requeue(path, text, word="pending", only=None):
    """Write a queue, reset its entries that are in processing, and return its text."""
    path.write_bytes(text.encode())
    source = Source("queue", str(path))
    edit = edits.EntryEdit(source, word)
    entries = SourceReader().entries(source, "blog").items
    targets = [edit.target(each) for each in entries if each.phase is Phase.RUNNING and only in (None, each.id)]
    workspace = edits.EditWorkspace(Job("blog", state_dir=str(path.parent / "state")), str(path.parent / "backups"))
    assert targets and edits.EditBatch(edit, workspace).apply(targets) == []
    return path.read_bytes().decode()


@pytest.mark.parametrize("word", ["pending", "waiting_for_a_worker"])
@pytest.mark.parametrize(
    "text",
    [
        "# queue\n- id: 007   # spy\n  status: processing  # mine\n  on: no\n  at: 12:30\n\n- {id: b, status: done}\n",
        "\ufeffentries:\r\n  - title: \U0001f600 é\r\n    id: a\r\n    status: 'processing'\r\n    note: ~",
        '[{id: a, status: "processing"}, {id: b, status: processing}]\n',
        "a: processing\nb: done\n",
        "---\nid: a\nstatus: processing\n---\nid: b\nstatus: done\nbody: |\n  text\n",
    ],
)
def test_only_the_word_changes_in_yaml(tmp_path, text, word):
    assert requeue(tmp_path / "q.yaml", text, word) == text.replace("processing", word)


def test_a_line_that_is_being_appended_is_not_split_by_padding(tmp_path, monkeypatch):
    monkeypatch.setattr("console.records.edits.rewriting.PATIENCE", 0)
    text = "- id: a\n  status: processing\n- status: pending\n  id: hal"
    with open(tmp_path / "q.yaml", "a"), pytest.raises(RunrollError, match="still being written"):
        requeue(tmp_path / "q.yaml", text)
    assert (tmp_path / "q.yaml").read_text() == text


def test_with_no_lease_a_shorter_file_is_padded_so_that_an_append_still_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(in_place, "has_unbroken_lease", lambda descriptor: False)
    text = requeue(tmp_path / "q.yaml", "- id: a\n  status: processing\n")
    assert text == "- id: a\n  status: pending\n\n\n\n"


@pytest.mark.parametrize(
    "text",
    [
        "- id: a\n  status: &word processing\n- id: b\n  status: done\n  was: *word\n",
        "- id: a\n  status: >-\n    processing\n",
    ],
)
def test_a_word_that_is_shared_or_is_a_block_is_left_alone(tmp_path, text):
    with pytest.raises(RunrollError, match="edit it by hand"):
        requeue(tmp_path / "q.yaml", text)
    assert (tmp_path / "q.yaml").read_text() == text


MOVES = [
    (
        "q.json",
        '{"pending": ["b"], "processing": ["a"], "done": []}',
        '{"pending": ["b", "a"], "processing": [], "done": []}',
    ),
    ("q.json", '{"pending":null,"processing":[1,2]}', '{"pending":[1,2],"processing":[]}'),
    ("q.json", '{"pending": {}, "processing": {"é": {"n": 1}}}', '{"pending": {"é": {"n": 1}}, "processing": {}}'),
    (
        "q.json",
        '{"pending": [], "processing": [{"id": "a", "status": "processing"}]}',
        '{"pending": [{"id": "a", "status": "pending"   }], "processing": []}',
    ),
    (
        "q.yaml",
        "# q\npending:\n  - b  # next\n\nprocessing:  # now\n  - id: a  # mine\n    n: 007\ndone: []\n",
        "# q\npending:\n  - b  # next\n  - id: a  # mine\n    n: 007\n\nprocessing: []  # now\ndone: []\n",
    ),
    ("q.yaml", "processing:\r\n- a\r\npending: []  # none", "processing: []\r\npending:  # none\r\n- a"),
    ("q.yaml", "pending:\nprocessing: [a, 'b']\n", "pending: [a, 'b']\nprocessing: []\n"),
    ("q.yaml", "pending: [b]\nprocessing:\n- a\n", "pending: [b, a]\nprocessing: []\n"),
    (
        "q.yaml",
        "queue:\n  pending:\n  - b\n  processing: [a]\n",
        "queue:\n  pending:\n  - b\n  - a\n  processing: []\n",
    ),
]


@pytest.mark.parametrize(("name", "before", "after"), MOVES)
def test_an_entry_moves_to_the_list_for_its_new_status(tmp_path, name, before, after):
    assert requeue(tmp_path / name, before) == after


ENTRIES = st.lists(st.sampled_from(["x", "a: b", "é\n- z", None]), max_size=3)
WRITERS = {
    "q.json": [json.dumps, lambda lists: json.dumps(lists, indent=2)],
    "q.yaml": [yaml.dump, lambda lists: yaml.dump(lists, default_flow_style=None), json.dumps],
}


@given(st.sampled_from([(name, write) for name in WRITERS for write in WRITERS[name]]), ENTRIES, ENTRIES, st.booleans())
def test_a_move_loses_nothing_in_any_layout(tmp_path, writer, pending, processing, moves_one):
    def entries(prefix, notes):
        return [{"id": f"{prefix}{number}", "note": note} for number, note in enumerate(notes)]

    name, write = writer
    lists = {"pending": entries("p", pending), "processing": entries("r", [*processing, "x"]), "done": []}
    after = yaml.safe_load(requeue(tmp_path / name, write(lists), only="r0" if moves_one else None))
    count = 1 if moves_one else len(lists["processing"])
    moved, left = lists["processing"][:count], lists["processing"][count:]
    assert after == {"pending": lists["pending"] + moved, "processing": left, "done": []}


@pytest.mark.parametrize(
    ("queue", "expected"),
    [
        ({"queue": ["a"], "processing": []}, [("a", "queue")]),
        ({"version": 2, "todo": ["a"], "in-progress": [], "done": [7]}, [("a", "todo"), ("7", "done")]),
        ({"processing": [{"id": "a", "status": "pending"}], "done": []}, [("a", "processing")]),
        ({"processing": [{"id": "a", "status": "done"}], "pending": []}, [("a", "done")]),
        ({"entries": [{"id": "a", "status": "processing"}], "failed": []}, [("a", "processing")]),
        ({"done": {"status": "processing"}, "b": {"status": "done"}}, [("done", "processing"), ("b", "done")]),
    ],
)
def test_lists_are_told_from_other_shapes(tmp_path, queue, expected):
    (tmp_path / "q.json").write_text(json.dumps(queue))
    assert statuses(read_entries(tmp_path / "q.json")) == expected


def test_a_list_with_an_unknown_name_is_asked_about(tmp_path):
    (tmp_path / "q.json").write_text('{"pending": ["a"], "unterwegs": ["b"]}')
    assert 'unknown status "unterwegs"' in read_entries(tmp_path / "q.json").report.problems[0]


def dead_pid():
    with subprocess.Popen(["true"]) as process:
        return process.pid


def test_reset_moves_an_entry_and_closes_a_yaml_manifest(site):
    site.write("q.yaml", f"todo:\n- id: b\nprocessing:\n- id: a\n  pid: {dead_pid()}\n")
    manifest = f"# run\nstarted_at: {ago(600)}\npid: {dead_pid()}\nstatus: running # so far\n"
    site.write("runs/1.yaml", manifest)
    site.configure('[jobs.job]\nqueue = "q.yaml"\nmanifests = "runs/*.yaml"\nsafety = "idempotent"')
    assert site.open_kinds() == ["crashed", "stuck"]
    assert site.json("reset", "job", "--yes")["applied"]
    assert statuses(read_entries(site.folder / "q.yaml")) == [("b", "todo"), ("a", "todo")]
    assert site.read("runs/1.yaml").startswith(manifest.replace("running", "crashed") + "finished_at: ")
    assert any("processing:\n- id: a" in path.read_text() for path in site.folder.glob("state/backups/**/*q.yaml*"))


def test_a_queue_with_no_list_to_move_to_blocks_the_reset(site):
    site.write("q.json", {"processing": [{"id": "a", "pid": dead_pid()}], "done": []})
    plan = site.configure('[jobs.job]\nqueue = "q.json"').json("reset", "job", "--yes")
    assert (plan["verdict"], 'no list called \\"pending\\"' in json.dumps(plan["guards"])) == ("blocked", True)


@pytest.mark.parametrize(
    ("role", "text"),
    [
        ("queue", "- id: a\n  status: processing\n- id: b\n  status: &word processing\n"),
        ("queue", "- id: a\n  status: >-\n    processing\n"),
        ("queue", "pending: &none []\nprocessing: [a]\ndone: *none\n"),
        ("manifests", "started_at: 2020-01-04T08:00:00Z\nstatus: &word running\n"),
    ],
)
def test_the_plan_is_blocked_by_yaml_that_could_not_be_changed(site, role, text):
    site.write("f.yaml", text)
    done = site.configure(f'[jobs.job]\n{role} = "f.yaml"').run("reset", "job", "--dry-run", "--force", "--reason", "x")
    assert (done.returncode, "edit it by hand" in " ".join(done.stdout.split())) == (3, True), done.stdout
