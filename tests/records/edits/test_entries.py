import json
import os
import re
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.model.errors import RunrollError
from console.model.job import Source
from console.model.records import Phase
from console.records.edits import why_read_only
from console.records.reader import SourceReader
from tests.records.edits.direct import set_entry_status, set_statuses
from tests.records.samples import jsonl, read_entries, rows, sql, statuses, write

QUEUE = [{"id": "a", "status": "done"}, {"id": "b", "status": "processing"}, {"id": "c", "status": "open"}]


def read_queue(path, **settings):
    source = Source("queue", str(path), **settings)
    return source, SourceReader().entries(source, "blog").items


@pytest.fixture
def backup(tmp_path):
    return str(tmp_path / "backups" / "1")


@pytest.mark.parametrize("name", ["q.json", "q.jsonl", "q.db"])
def test_several_entries_from_one_reading_are_set_in_turn(tmp_path, backup, name):
    path = write(tmp_path / name, [*QUEUE[::-1], {"id": "d", "status": "start"}])
    source, entries = read_queue(path)
    running = [entry for entry in entries if entry.phase is Phase.RUNNING]
    assert [set_entry_status(source, entry, "pending", backup) for entry in running] == [True] * 3
    assert statuses(read_entries(path)) == [("c", "pending"), ("b", "pending"), ("a", "done"), ("d", "pending")]
    assert not set_entry_status(source, running[0], "pending", backup)


@pytest.mark.parametrize("name", ["q.json", "q.jsonl", "q.db"])
@pytest.mark.parametrize(
    "now",
    [
        [QUEUE[0], {"id": "b", "status": "done"}],
        [QUEUE[0], {"id": "z", "status": "processing"}],
        [QUEUE[0], {"id": "b", "status": "processing", "pid": 4411}],
        [QUEUE[0]],
    ],
    ids=["finished", "another in its place", "claimed again", "gone"],
)
def test_an_entry_that_has_moved_on_is_left_alone(tmp_path, backup, name, now):
    source, entries = read_queue(write(tmp_path / name, QUEUE))
    before = write(tmp_path / name, now).read_bytes()
    assert not set_entry_status(source, entries[1], "pending", backup)
    assert (tmp_path / name).read_bytes() == before
    assert not os.path.exists(backup)


def test_in_a_log_of_changes_a_later_done_line_stops_the_reset(tmp_path, backup):
    path = write(tmp_path / "q.jsonl", [{"id": "a", "status": "pending"}, {"id": "a", "status": "processing"}])
    source, (entry,) = read_queue(path)
    path.write_text(path.read_text() + jsonl([{"id": "a", "status": "done"}]))
    assert not set_entry_status(source, entry, "pending", backup)


@pytest.mark.parametrize("name", ["q.json", "q.jsonl"])
def test_mode_links_and_a_backup_are_kept(tmp_path, backup, name):
    real = write(tmp_path / "real" / name, QUEUE)
    before = real.read_bytes()
    real.chmod(0o640)
    (tmp_path / name).symlink_to(real)
    os.link(real, tmp_path / "hard")
    source, entries = read_queue(tmp_path / name)
    assert set_statuses(source, entries[1:], "pending", backup) == 2
    expected = before.replace(b'"processing"', b'"pending"   ').replace(b'"open"', b'"pending"')
    assert (tmp_path / "hard").read_bytes() == real.read_bytes() == expected
    assert (tmp_path / name).is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert stat.S_IMODE(os.stat(backup).st_mode) == 0o700
    assert [copy.read_bytes() for copy in (tmp_path / "backups").rglob("*") if copy.is_file()] == [before]


@pytest.mark.parametrize(
    ("before", "settings", "word", "after"),
    [
        ('{"a": "processing", "b": "done"}', {}, "todo", '{"a": "todo"      , "b": "done"}'),
        ('{"topics": {"é": {"state": "open"}}}', {}, "pending", '{"topics": {"é": {"state": "pending"}}}'),
        ('[{"id":1,"m":{"s":"open"}}]', {"fields": (("status", "m.s"),)}, "todo", '[{"id":1,"m":{"s":"todo"}}]'),
        ('[{"id":1,"status":1}]', {"status": (("running", (1,)),)}, "0", '[{"id":1,"status":0}]'),
        ('[{"id":1,"status":"open"}]', {}, "", '[{"id":1,"status":null  }]'),
        ('[{"title":"x","status":"open"}]', {}, "todo", '[{"title":"x","status":"todo"}]'),
        ('[{"id":1,"status":"x","status":"open"}]', {}, "todo", '[{"id":1,"status":"x","status":"todo"}]'),
        ('\ufeff[{"id":1,"n":NaN,"status":"open"}]', {}, "todo", '\ufeff[{"id":1,"n":NaN,"status":"todo"}]'),
        ('[{"id":1,"status":"open"     }]', {}, "scheduled", '[{"id":1,"status":"scheduled"}]'),
    ],
)
def test_shapes_of_json(tmp_path, backup, before, settings, word, after):
    path = tmp_path / "q.json"
    path.write_text(before)
    source, entries = read_queue(path, **settings)
    assert set_entry_status(source, entries[0], word, backup)
    assert path.read_text() == after


TRICKY = st.text('"\\{}[],: \n\té漢', max_size=6) | st.just('"status": "processing"')
ENTRIES = st.lists(
    st.tuples(st.sampled_from(["processing", "open", "claimed", "done", "todo"]), TRICKY, st.booleans()),
    min_size=1,
    max_size=6,
)


@settings(max_examples=80)
@given(
    ENTRIES,
    st.sampled_from(["lines", "array", "keyed", "nested"]),
    st.sampled_from([None, 0, 2, "\t"]),
    st.sampled_from([(",", ":"), (", ", ": ")]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["pending", "todo", "waiting for a worker"]),
    st.booleans(),
)
def test_only_the_intended_values_change(tmp_path_factory, entries, shape, indent, separators, newline, word, ascii):
    def is_reset(status, chosen):
        return chosen and status not in ("done", "todo")

    def text(change):
        records = [
            {"inner": {"status": "processing"}, "id": f"{n}.{note}.", "status": change(status, chosen), "z": note * 200}
            for n, (status, note, chosen) in enumerate(entries)
        ]
        style = {"separators": separators, "ensure_ascii": ascii}
        if shape == "lines":
            return "".join(json.dumps(record, **style) + newline for record in records)
        document = {"array": records, "keyed": {r["id"]: r for r in records}, "nested": {"v": 1, "topics": records}}
        return json.dumps(document[shape], indent=indent, **style).replace("\n", newline)

    folder = tmp_path_factory.mktemp("queue")
    path = folder / ("q.jsonl" if shape == "lines" else "q.json")
    path.write_bytes(text(lambda status, chosen: status).encode())
    source, found = read_queue(path)
    planned = [entry for entry, (status, _, chosen) in zip(found, entries, strict=True) if is_reset(status, chosen)]
    assert set_statuses(source, planned, word, str(folder / "backups" / "1")) == len(planned)
    marked = text(lambda status, chosen: f"@{status}@" if is_reset(status, chosen) else status)
    assert path.read_bytes().decode() == re.sub(r'"@(\w+)@"', lambda old: f'"{word}"'.ljust(len(old[1]) + 2), marked)


def test_a_sqlite_row_is_backed_up_and_only_its_status_changes(tmp_path, backup):
    path = sql(
        tmp_path / "q.db",
        """CREATE TABLE "my queue" (slug TEXT PRIMARY KEY, "State" TEXT, body BLOB) WITHOUT ROWID;
        INSERT INTO "my queue" VALUES ('a', 'processing', x'ff'), ('b', 'processing', 2.5);""",
    )
    source, entries = read_queue(path)
    assert set_entry_status(source, entries[0], "pending", backup)
    assert rows(path, 'SELECT * FROM "my queue"') == [("a", "pending", b"\xff"), ("b", "processing", 2.5)]
    with open(f"{backup}{path}.jsonl") as file:
        assert json.load(file)["row"] == {"slug": "a", "State": "processing", "body": "/w=="}


def test_a_status_inside_a_json_column(tmp_path, backup):
    path = write(tmp_path / "q.db", [{"name": "a", "meta": '{"s": "open", "n": 1.50}'}])
    source, entries = read_queue(path, fields=(("status", "meta.s"),))
    assert set_entry_status(source, entries[0], "pending", backup)
    assert rows(path, "SELECT meta FROM records") == [('{"s": "pending", "n": 1.50}',)]


@pytest.mark.parametrize("constraint", ["CHECK (status != 'pending')", "UNIQUE ON CONFLICT REPLACE"])
def test_a_table_that_refuses_the_word_is_unchanged(tmp_path, backup, constraint):
    other = "pending" if "UNIQUE" in constraint else "done"
    script = f"CREATE TABLE q (id, status {constraint}); INSERT INTO q VALUES (1, 'open'), (2, '{other}');"
    source, entries = read_queue(sql(tmp_path / "q.db", script))
    with pytest.raises(RunrollError, match="the table refuses the new value"):
        set_entry_status(source, entries[0], "pending", backup)
    assert rows(source.path, "SELECT status FROM q") == [("open",), (other,)]


def create_files(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).mkdir() if path.endswith("/") else (root / path).write_text(path)


@pytest.mark.parametrize(
    ("pattern", "before", "after"),
    [
        ("{status}/*", "processing/a.md", "inbox/a.md"),
        ("{status}/*/task.txt", "processing/a/task.txt", "inbox/a/task.txt"),
        ("{id}.{status}", "a.processing", "a.pending"),
    ],
)
def test_a_folder_queue_moves_the_entry(tmp_path, backup, pattern, before, after):
    create_files(tmp_path / "q", before, "inbox/")
    source, entries = read_queue(tmp_path / "q" / pattern)
    assert set_entry_status(source, entries[0], "inbox" if "inbox" in after else "pending", backup)
    assert (tmp_path / "q" / after).read_text() == before
    assert [(entry.id, entry.phase) for entry in read_queue(source.path)[1]] == [("a", Phase.WAITING)]
    assert not set_entry_status(source, entries[0], "inbox", backup)


@pytest.mark.parametrize(("other", "why"), [("pending/a", "exists already"), ("done/b", "there is no folder")])
def test_a_move_never_overwrites_or_invents_a_folder(tmp_path, backup, other, why):
    create_files(tmp_path / "q", "processing/a", other)
    source, entries = read_queue(tmp_path / "q/{status}/*")
    with pytest.raises(RunrollError, match=why):
        set_entry_status(source, entries[-1], "pending", backup)
    assert [(tmp_path / "q" / path).read_text() for path in ("processing/a", other)] == ["processing/a", other]


@pytest.mark.parametrize(
    ("name", "settings", "why"),
    [
        ("q.csv", {}, "runroll does not write CSV files"),
        ("q.log", {}, "runroll does not write key=value files"),
        ("q.db", {"records": "SELECT * FROM records"}, "a view or a SELECT"),
    ],
)
def test_what_is_not_written(tmp_path, backup, name, settings, why):
    source, entries = read_queue(write(tmp_path / name, QUEUE), **settings)
    assert why in why_read_only(source, entries[1].location)
    with pytest.raises(RunrollError, match=why):
        set_entry_status(source, entries[1], "pending", backup)
