"""Slots with more than one run, and runs that come just before their slot."""

import pytest

from tests.records.samples import at, status_of, write


def run(start, end=None, status="ok", **more):
    """Make a record of a run, with its times in seconds after 08:00. One with no end has a single time."""
    if end is None:
        return {"ts": at(start / 60), "status": status} | more
    return {"started_at": at(start / 60), "finished_at": at(end / 60), "status": status} | more


CASES = {
    "together": ([run(1, 30, run_id="a"), run(1, 31, run_id="b")], "two runs started together in slot 08:00"),
    "overlap": ([run(1, 300), run(120, 400)], "two runs overlapped in slot 08:00"),
    "one-time": ([run(5), run(6)], "two runs started together in slot 08:00"),
    "many": ([run(60 * n) for n in range(60)], "ran 60 times in slot 08:00"),
    "daily": ([run(n + day, n + day + 9) for day in (-36000, 0) for n in (0, 1)], "in slot 08:00 (2 slots)"),
    "again": ([run(1, 30), run(600, 630)], None),
    "retried": ([*(run(n, n + 1, "failed") for n in range(5)), run(5, 9)], None),
    "skipped": ([run(1, 30), run(2, 2, "skipped")], None),
    "entries": ([run(1, 30, entry_id="a"), run(1, 30, entry_id="b")], None),
    "steps": ([run(1, 30, step="a"), run(1, 30, step="b")], None),
    "lines": ([{"ts": at(n / 60), "price": n} for n in range(20)], None),
}


def job_in(site, records, more=""):
    table = f'schedule = "0 8 * * *"\ntimezone = "UTC"\nledger = "{write(site.folder / "r.jsonl", records)}"\n{more}'
    return status_of(site, {"job": table}, "--at", at(180))["job"]


@pytest.mark.parametrize("case", CASES)
def test_runs_of_one_slot_that_overlap_or_are_many_are_a_duplicate(site, case):
    records, message = CASES[case]
    found = [each["message"] for each in job_in(site, records)["findings"] if each["kind"] == "duplicate"]
    assert [each.endswith(message or "") for each in found] == ([True] if message else [])


def test_an_idempotent_job_may_run_twice_at_once(site):
    assert job_in(site, CASES["together"][0], 'safety = "idempotent"')["state"] == "ok"


@pytest.mark.parametrize(
    ("minutes", "ending"), [(20, "never started; it ran 07:40, 20m early"), (600, "never started")]
)
def test_a_run_shortly_before_its_slot_is_named(site, minutes, ending):
    job = job_in(site, [run(-86400, -86390), run(-60 * minutes, 9 - 60 * minutes)])
    assert (job["state"], job["findings"][0]["message"].endswith(ending)) == ("missed", True)
