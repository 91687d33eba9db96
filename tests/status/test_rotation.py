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


def write_generation(site, name, text, written="2026-06-05T00:00Z"):
    """Write one generation of a ledger, packed as its name says."""
    text = text if isinstance(text, str) else "".join(json.dumps(row) + "\n" for row in text)
    path = site.folder / name
    path.write_bytes(PACKERS.get(path.suffix, bytes)(text.encode()))
    os.utime(path, (at(written), at(written)))


def report_at(site, job=DAILY + "since = 2026-05-01\n", now="04T12:00"):
    return site.configure(job).report(now=f"2026-06-{now}Z")


@pytest.mark.parametrize("suffix", [".1", ".1.gz", "-20260605", "-20260605.gz", ".1.bz2", ".1.xz", ".old"])
@pytest.mark.parametrize("emptied", [True, False])
@pytest.mark.parametrize(
    ("rows", "state"), [([day(3), day(4)], "ok"), ([day(3), day(4, "failed")], "failed"), ([day(3)], "missed")]
)
def test_a_rotation_changes_no_verdict(site, suffix, emptied, rows, state):
    write_generation(site, "runs.jsonl" + suffix, rows)
    if emptied:
        write_generation(site, "runs.jsonl", [])
    assert kinds(report_at(site)) == ([] if state == "ok" else [(state, True, 1)])


@pytest.mark.parametrize("path", ["runs.jsonl", "runs.jsonl*", "*.jsonl"])
def test_a_sequence_keeps_its_real_misses_and_gains_none(site, path):
    for number in range(1, 12):
        write_generation(site, f"runs.jsonl.{number}" + ".gz" * (number > 1), [] if number == 7 else [day(14 - number)])
    write_generation(site, "runs.jsonl", [day(14)])
    report = report_at(site, SEQUENCE.replace("runs.jsonl", path), "14T12:00")
    assert [(each.kind, each.at, each.count) for each in report.findings] == [("missed", at("2026-06-07T08:00Z"), 1)]


def test_a_run_that_spans_the_rotation_is_one_run_in_any_format(site):
    write_generation(site, "runs.log.1.gz", "ts=2026-06-04T08:00:00Z status=start\n", "2026-06-04T08:00Z")
    write_generation(site, "runs.log", "ts=2026-06-04T08:20:00Z status=ok\n")
    job = DAILY.replace("jsonl", "log")
    assert [(run.outcome, run.duration) for run in report_at(site, job).runs] == [("ok", 1200)]
    write_generation(site, "runs.log", "")
    assert report_at(site, job).state in ("crashed", "stale")


@pytest.mark.parametrize("others", [["other"], ["other", "third"]])
def test_a_shared_ledger_does_not_lend_the_only_job_left_in_it(site, others):
    write_generation(site, "runs.jsonl.1", [day(4, "failed", job="job")])
    write_generation(
        site, "runs.jsonl", [day(number, time="09:00:00", job=name) for number in (1, 4) for name in others]
    )
    assert report_at(site).state == "failed"


def test_a_copy_is_not_a_second_run(site):
    for name in ("runs.jsonl", "runs.jsonl.20260604"):
        write_generation(site, name, [day(4, key="k")])
    assert kinds(report_at(site)) == []


def test_a_slot_older_than_every_generation_is_unknown_and_a_later_one_missed(site):
    write_generation(site, "runs.jsonl.1", [])
    write_generation(site, "runs.jsonl", [])
    assert kinds(report_at(site, now="05T07:00")) == [("unknown", True, 1)]
    assert kinds(report_at(site, now="05T09:00")) == [("missed", True, 1)]


@pytest.mark.parametrize("name", ["runs.jsonl.1.gz", "runs.jsonl.1.zst"])
def test_a_generation_that_cannot_be_unpacked_matters_only_if_it_is_needed(site, name):
    site.write(name, "damaged")
    write_generation(site, "runs.jsonl", [])
    assert kinds(report_at(site)) == [("unknown", True, 1)]
    write_generation(site, "runs.jsonl", [day(2), day(3), day(4)])
    assert report_at(site).state == "ok"


def test_a_console_follows_a_rotation(site):
    write_generation(site, "runs.jsonl", [day(4, "failed")])
    builder, states = BoardBuilder(site.configure(DAILY).config()), []
    for change in (
        lambda: None,
        lambda: (site.folder / "runs.jsonl").rename(site.folder / "runs.jsonl.1"),
        lambda: write_generation(site, "runs.jsonl", []),
        lambda: write_generation(site, "runs.jsonl", [day(4, time="08:02:00")]),
    ):
        change()
        states.append(builder.refresh(at("2026-06-04T12:00Z")).jobs[0].state)
    assert states == ["failed", "failed", "failed", "ok"]


def test_a_rotated_heartbeat_log_still_beats(site):
    write_generation(site, "beats.jsonl.1.gz", [{"ts": "2026-06-04T11:30:00Z"}])
    write_generation(site, "beats.jsonl", [])
    job = '[jobs.job]\nsince = 2026-05-01\nheartbeat = { path = "beats.jsonl", field = "ts", max_age = "1h" }'
    assert report_at(site, job).state == "ok"
