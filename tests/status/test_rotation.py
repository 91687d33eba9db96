"""A ledger that logrotate has emptied, moved or packed."""

import bz2
import gzip
import json
import lzma
import os

import pytest

from console.status.board import BoardBuilder
from tests.status.test_verdicts import DAILY, day, kinds
from tests.support import at

PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
SEQUENCE = DAILY + 'type = "sequence"\nsince = 2026-05-01\n'


def keep(site, name, text, written="2026-06-05T00:00Z"):
    text = text if isinstance(text, str) else "".join(json.dumps(row) + "\n" for row in text)
    path = site.folder / name
    path.write_bytes(PACKERS.get(path.suffix, bytes)(text.encode()))
    os.utime(path, (at(written), at(written)))


def look(site, job=DAILY + "since = 2026-05-01\n", now="04T12:00"):
    return site.configure(job).report(now=f"2026-06-{now}Z")


@pytest.mark.parametrize("suffix", [".1", ".1.gz", "-20260605", "-20260605.gz", ".1.bz2", ".1.xz", ".old"])
@pytest.mark.parametrize("emptied", [True, False])
@pytest.mark.parametrize(
    ("rows", "state"), [([day(3), day(4)], "ok"), ([day(3), day(4, "failed")], "failed"), ([day(3)], "missed")]
)
def test_a_rotation_changes_no_verdict(site, suffix, emptied, rows, state):
    keep(site, "runs.jsonl" + suffix, rows)
    if emptied:
        keep(site, "runs.jsonl", [])
    assert kinds(look(site)) == ([] if state == "ok" else [(state, True, 1)])


@pytest.mark.parametrize("path", ["runs.jsonl", "runs.jsonl*", "*.jsonl"])
def test_a_sequence_keeps_its_real_holes_and_gains_none(site, path):
    for number in range(1, 12):
        keep(site, f"runs.jsonl.{number}" + ".gz" * (number > 1), [] if number == 7 else [day(14 - number)])
    keep(site, "runs.jsonl", [day(14)])
    report = look(site, SEQUENCE.replace("runs.jsonl", path), "14T12:00")
    assert [(each.kind, each.at, each.count) for each in report.findings] == [("missed", at("2026-06-07T08:00Z"), 1)]


def test_a_run_that_spans_the_rotation_is_one_run_in_any_format(site):
    keep(site, "runs.log.1.gz", "ts=2026-06-04T08:00:00Z status=start\n", "2026-06-04T08:00Z")
    keep(site, "runs.log", "ts=2026-06-04T08:20:00Z status=ok\n")
    job = DAILY.replace("jsonl", "log")
    assert [(run.outcome, run.duration) for run in look(site, job).runs] == [("ok", 1200)]
    keep(site, "runs.log", "")
    assert look(site, job).state in ("crashed", "stale")


@pytest.mark.parametrize("others", [["other"], ["other", "third"]])
def test_a_shared_ledger_does_not_lend_the_only_job_left_in_it(site, others):
    keep(site, "runs.jsonl.1", [day(4, "failed", job="job")])
    keep(site, "runs.jsonl", [day(number, time="09:00:00", job=name) for number in (1, 4) for name in others])
    assert look(site).state == "failed"


def test_a_copy_is_not_a_second_run(site):
    for name in ("runs.jsonl", "runs.jsonl.20260604"):
        keep(site, name, [day(4, key="k")])
    assert kinds(look(site)) == []


def test_a_slot_older_than_every_generation_is_unknown_and_a_later_one_missed(site):
    keep(site, "runs.jsonl.1", [])
    keep(site, "runs.jsonl", [])
    assert kinds(look(site, now="05T07:00")) == [("unknown", True, 1)]
    assert kinds(look(site, now="05T09:00")) == [("missed", True, 1)]


@pytest.mark.parametrize("name", ["runs.jsonl.1.gz", "runs.jsonl.1.zst"])
def test_a_generation_that_cannot_be_unpacked_matters_only_if_it_is_needed(site, name):
    site.write(name, "damaged")
    keep(site, "runs.jsonl", [])
    assert kinds(look(site)) == [("unknown", True, 1)]
    keep(site, "runs.jsonl", [day(2), day(3), day(4)])
    assert look(site).state == "ok"


def test_a_console_follows_a_rotation(site):
    keep(site, "runs.jsonl", [day(4, "failed")])
    watcher, states = BoardBuilder(site.configure(DAILY).config()), []
    for change in (
        lambda: None,
        lambda: (site.folder / "runs.jsonl").rename(site.folder / "runs.jsonl.1"),
        lambda: keep(site, "runs.jsonl", []),
        lambda: keep(site, "runs.jsonl", [day(4, time="08:02:00")]),
    ):
        change()
        states.append(watcher.refresh(at("2026-06-04T12:00Z")).jobs[0].state)
    assert states == ["failed", "failed", "failed", "ok"]


def test_a_rotated_heartbeat_log_still_beats(site):
    keep(site, "beats.jsonl.1.gz", [{"ts": "2026-06-04T11:30:00Z"}])
    keep(site, "beats.jsonl", [])
    job = '[jobs.job]\nsince = 2026-05-01\nheartbeat = { path = "beats.jsonl", field = "ts", max_age = "1h" }'
    assert look(site, job).state == "ok"
