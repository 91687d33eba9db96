"""Exit codes, errors, times and ids under names that say little."""

import json
import os

import pytest

from tests.records.samples import T0, at, read_runs, states_of, status_of, write

DAY = 1440  # minutes


def asked(reading):
    return [field.name for field in reading.report.fields.unplaced]


def ledger(folder, *rows):
    return write(folder / "runs.jsonl", [{"ts": at(60 * number)} | row for number, row in enumerate(rows)])


def state_file(folder, record):
    path = folder / "state.json"
    path.write_text(json.dumps(record))
    os.utime(path, (T0, T0))
    return path


@pytest.mark.parametrize("codes", [[3], [0, 0, 137], [1, 1, 1]])
@pytest.mark.parametrize("name", ["ec", "RV", "rsync_ec", "?"])
def test_a_short_name_for_an_exit_code_is_asked_about(tmp_path, name, codes):
    path = ledger(tmp_path, *({"status": "done", name: code} for code in codes))
    assert asked(read_runs(path)) == [name]
    settled = read_runs(path, fields=(("exit_code", name),))
    assert (settled.report.problems, settled.items[-1].outcome) == ((), "failed")


def test_the_shells_name_for_an_exit_code_is_read(tmp_path):
    path = ledger(tmp_path, {"status": "done", "$?": 0}, {"status": "done", "$?": 2})
    assert [run.outcome for run in read_runs(path).items] == ["ok", "failed"]


@pytest.mark.parametrize(("name", "values"), [("ec", [2, 0]), ("ec", [1.4]), ("rv", [7, 9, 12]), ("ec2", [0, 3])])
def test_a_good_code_or_a_measure_is_not_asked_about(tmp_path, name, values):
    reading = read_runs(ledger(tmp_path, *({"status": "done", name: value} for value in values)))
    assert (reading.report.problems, reading.items[-1].outcome) == ((), "ok")


@pytest.mark.parametrize(
    "row",
    [
        {"snags": ["the feed did not answer"]},
        {"snags": ["KeyError", "price is missing"]},
        {"status": "ok", "snags": ["could not reach the mirror"]},
    ],
)
def test_a_lone_list_of_error_messages_is_asked_about(tmp_path, row):
    path = ledger(tmp_path, row)
    assert asked(read_runs(path)) == ["snags"]
    assert read_runs(path, fields=(("error", "snags"),)).items[-1].outcome == "failed"


@pytest.mark.parametrize(
    "row",
    [
        {"snags": []},
        {"things": ["no new items", "0 errors", "not modified"]},
        {"things": ["Talks fail again", "Rain on Monday", "A new bridge"]},
        {"headlines": ["Talks fail again"]},
        {"status": "ok", "things": ["id is not null"]},
    ],
)
def test_a_list_of_other_sentences_is_not_asked_about(tmp_path, row):
    assert read_runs(ledger(tmp_path, row)).report.problems == ()


@pytest.mark.parametrize(
    ("record", "is_old"),
    [
        ({"as_of": at(-2 * DAY + 7)}, True),
        ({"asOfDate": at(-9 * DAY)[:10]}, True),
        ({"valid_at": at(-9 * DAY)}, True),
        ({"as_of": at(-1)}, False),
        ({"as_of": at(-3 * DAY)[:10]}, False),
        ({"prices_as_of": at(-9 * DAY)}, False),
        ({"as_of": at(-9 * DAY), "updated_at": at(0)}, False),
    ],
)
def test_a_fresh_mtime_does_not_cover_for_an_old_as_of(site, tmp_path, record, is_old):
    path = state_file(tmp_path, record | {"status": "ok"})
    assert asked(read_runs(path)) == list(record) * is_old
    jobs = {
        "plain": f'heartbeat = {{ path = "{path}", max_age = "2h" }}',
        "told": f'heartbeat = {{ path = "{path}", max_age = "2h", ignore = ["{next(iter(record))}"] }}',
    }
    assert states_of(site, jobs, "--at", at(5)) == {"plain": "silent" if is_old else "ok", "told": "ok"}


def started_together(folder, names, days=1):
    times = [{"alku": at(day * DAY), "loppu": at(day * DAY + 1)} for day in range(days)]
    return write(folder / "runs.csv", [{"kierros": name, **each, "status": "ok"} for each in times for name in names])


def test_rows_that_may_be_a_doubled_run_are_asked_about(tmp_path):
    path = started_together(tmp_path, ["k41", "k42"])
    assert asked(read_runs(path)) == ["kierros"]
    for field, count in (("id", 2), ("stage", 1)):
        settled = read_runs(path, fields=((field, "kierros"),))
        assert (settled.report.problems, len(settled.items)) == ((), count)


@pytest.mark.parametrize(("names", "days"), [(["orders", "users"], 1), (["k1", "k2"], 2)])
def test_parts_that_start_together_are_one_run(tmp_path, names, days):
    reading = read_runs(started_together(tmp_path, names, days))
    assert (reading.report.problems, len(reading.items)) == ((), days)


@pytest.mark.parametrize(
    ("word", "reason"), [("failed", "no cause recorded"), ("failed at fetch", 'its record says "failed at fetch"')]
)
def test_the_reason_for_a_bare_failure_does_not_repeat_the_state(site, tmp_path, word, reason):
    path = ledger(tmp_path, {"status": word})
    job = status_of(site, {"blog": f'ledger = "{path}"'}, "--at", at(5))["blog"]
    assert (job["state"], job["reason"]) == ("failed", reason)
