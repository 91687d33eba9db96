"""Parts inside one record, ids under other names, and ends under names that are not known."""

import json

import pytest

from tests.records.samples import at, read_runs, write


def listed(words):
    return [{"name": f"feed {number}", "status": word} for number, word in enumerate(words)]


def keyed(words):
    return {f"feed {number}": {"status": word} for number, word in enumerate(words)}


def manifest(folder, record):
    path = folder / "m.json"
    path.write_text(json.dumps(record))
    return path


def asked(reading):
    return [(field.name, *field.examples) for field in reading.report.fields.unplaced]


@pytest.mark.parametrize("shape", [listed, keyed])
@pytest.mark.parametrize("name", ["feeds", "items"])
def test_one_good_part_does_not_cover_for_an_unknown_word_in_another(tmp_path, shape, name):
    rows = [{"ts": at(0), name: shape(["ok", "ok"])}, {"ts": at(60), name: shape(["ok", "walled_off", "walled_off"])}]
    path = write(tmp_path / "runs.jsonl", rows[1:])
    assert asked(read_runs(path)) == [(name, "walled_off")]
    assert read_runs(write(path, rows)).report.problems
    for meaning in ("failed", "ok"):
        settled = read_runs(path, status=((meaning, ("walled_off",)),))
        assert (settled.report.problems, settled.items[-1].outcome) == ((), meaning)


@pytest.mark.parametrize(
    "rows",
    [
        [{"feeds": listed(["ok", "walled_off"])}, {"feeds": listed(["ok", "ok"])}],
        [{"status": "ok", "posts": listed(["draft", "draft", "published"])}],
        [{"posts": listed(["draft", "live"])}],
        [{"status": "ok", "history": listed(["ok", "walled_off"])}],
    ],
)
def test_an_old_word_or_a_status_of_the_data_is_not_asked_about(tmp_path, rows):
    path = write(tmp_path / "runs.jsonl", [{"ts": at(60 * number)} | row for number, row in enumerate(rows)])
    assert read_runs(path).report.problems == ()


@pytest.mark.parametrize(
    ("name", "outcomes"),
    [("run", ["failed", "ok", "ok"]), ("execucao_id", ["failed", "ok", "ok"]), ("batch", ["failed"])],
)
def test_rows_with_run_ids_of_their_own_are_not_parts_of_one_run(tmp_path, name, outcomes):
    words = ("failed", "ok", "ok")
    rows = [{"ts": at(n), name: f"r{n}x", "order_id": f"o{n}", "status": word} for n, word in enumerate(words)]
    assert [run.outcome for run in read_runs(write(tmp_path / "runs.jsonl", rows)).items] == outcomes


def test_a_later_time_with_an_unknown_name_is_asked_about_in_a_manifest_that_looks_open(tmp_path):
    path = manifest(tmp_path, {"start": at(0), "mwisho": at(2), "rows": 4})
    assert asked(read_runs(path, role="manifests")) == [("mwisho", at(2))]
    settled = read_runs(path, role="manifests", fields=(("end", "mwisho"),))
    assert (settled.report.problems, settled.items[0].duration) == ((), 120)


@pytest.mark.parametrize("more", [{"mwisho": at(-2)}, {"mwisho": at(2), "status": "running"}, {"deadline": at(2)}])
def test_a_time_that_cannot_be_the_end_leaves_a_manifest_open(tmp_path, more):
    reading = read_runs(manifest(tmp_path, {"start": at(0)} | more), role="manifests")
    assert (reading.report.problems, reading.items[0].outcome) == ((), "running")
