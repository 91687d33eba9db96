"""A pattern that would never finish is stopped, and holds up only its own job."""

import threading

import pytest

from console.records.stores import lines as pattern
from tests.records.samples import at, outcomes, read_runs, refusal, write

SLOW = r"^(?P<at>\S+) (?P<message>(a|aa)+)$"
ENDLESS = f"{at(0)} {'a' * 80}!\n"


@pytest.fixture
def slow(site):
    site.write("slow.txt", ENDLESS)
    write(site.folder / "good.jsonl", [{"ts": "2026-01-01T00:00:00Z", "status": "failed"}])
    jobs = f"""[jobs.good]\nledger = "good.jsonl"
        [jobs.slow]\ncommand = "touch ran"\nledger = {{ path = "slow.txt", pattern = '{SLOW}' }}"""
    return site.configure(jobs, '[alerts]\nfailure = { command = "cat >> sent" }')


def test_status_names_the_pattern_and_judges_the_other_job(slow):
    jobs = {job["name"]: job for job in slow.json("status", timeout=60)["jobs"]}
    assert (jobs["good"]["state"], jobs["slow"]["state"]) == ("failed", "unknown")
    assert jobs["slow"]["reason"] == f"the pattern '{SLOW}' took more than 2 s on slow.txt"


def test_notify_reports_both_jobs(slow):
    slow.run("notify", timeout=60, cwd=slow.folder)
    assert "good" in slow.read("sent")
    assert "took more than 2 s" in slow.read("sent")


def test_the_job_is_still_run(slow):
    assert slow.run("run", "slow", timeout=60).returncode == 0
    assert (slow.folder / "ran").exists()


def test_other_threads_run_meanwhile(tmp_path):
    (tmp_path / "slow.txt").write_text(ENDLESS)
    reading = threading.Thread(target=read_runs, args=(tmp_path / "slow.txt",), kwargs={"pattern": SLOW})
    reading.start()
    reading.join(0.3)
    assert outcomes(read_runs(write(tmp_path / "good.jsonl", [{"ts": at(0)}]))) == [(0, "ran")]
    assert reading.is_alive()
    reading.join()


@pytest.mark.parametrize("letters", [18, 27, 80])
def test_the_limit_holds_for_many_lines_and_many_files(tmp_path, monkeypatch, letters):
    monkeypatch.setattr(pattern, "PATTERN_SECONDS", 0.1)
    for number in range(20):
        (tmp_path / f"{number}.txt").write_text(f"{at(0)} {'a' * letters}!\n" * 2000)
    assert "took more than 0.1 s" in refusal(read_runs(tmp_path / "*.txt", pattern=SLOW))


def test_a_long_file_is_given_more_time(tmp_path, monkeypatch):
    monkeypatch.setattr(pattern, "PATTERN_SECONDS", 0.1)
    (tmp_path / "r.txt").write_text("a line of the log that is no record\n" * 300_000 + f"{at(0)} a\n")
    assert outcomes(read_runs(tmp_path / "r.txt", pattern=SLOW)) == [(0, "ran")]
