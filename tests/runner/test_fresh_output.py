"""An empty dump, or one from before this run, is not done."""

import os
import time

import pytest

from tests.support import DAY, daily, daily_slot, utc

JOB = f'[jobs.job]\nschedule = "{daily()}"\n'
FRESH = 'done_when = { file = "dump", fresh = true }\n'


@pytest.mark.parametrize(("size", "exits"), [(1023, 1), (1024, 0)])
def test_a_file_under_min_size_fails_the_run(site, size, exits):
    site.configure(
        f'{JOB}command = "head -c {size} /dev/zero > dump"\ndone_when = {{ file = "dump", min_size = "1KB" }}'
    )
    done = site.run("run", "job")
    assert (done.returncode, "has 1,023 bytes, under its min_size" in done.stderr) == (exits, bool(exits))


def test_a_small_file_does_not_skip_the_work_and_one_that_shrinks_is_a_mismatch(site):
    dump = site.write(f"{utc(daily_slot())[:10]}.sql", "")
    site.configure(f'{JOB}command = "echo rows > {dump.name}"\ndone_when = {{ file = "{{date}}.sql", min_size = 1 }}')
    assert (site.run("run", "job").returncode, site.report().last_run.outcome) == (0, "ok")
    dump.write_text("")
    assert site.report().state == "mismatch"


def test_a_file_from_just_before_the_run_is_not_fresh(site):
    site.write("dump", "old")
    done = site.configure(f'{JOB}{FRESH}command = "true"').run("run", "job")
    assert (done.returncode, "dump is not fresh" in done.stderr) == (1, True)


def test_a_fresh_file_stays_done_so_that_a_second_start_repeats_nothing(site):
    site.configure(f'{JOB}{FRESH}command = "echo x >> dump"\nsafety = "idempotent"')
    assert [site.run("run", "job").returncode for _ in range(3)] == [0, 0, 0]
    assert (site.read("dump"), site.report().attention) == ("x\n", False)


def test_what_a_failed_attempt_left_is_not_fresh_for_the_next(site):
    site.configure(f'{JOB}{FRESH}command = "test -e dump || {{ echo half > dump; exit 9; }}"\nsafety = "idempotent"')
    assert [site.run("run", "job").returncode for _ in range(2)] == [9, 1]


def test_but_it_is_for_an_attempt_that_resumes_after_the_step_that_made_it(site):
    site.configure(
        f"""{JOB}{FRESH}steps = [
            {{ name = "dump", command = "echo x >> dump" }},
            {{ name = "copy", command = "test -e once || {{ touch once; exit 9; }}", safety = "idempotent" }},
        ]"""
    )
    assert [site.run("run", "job").returncode for _ in range(2)] == [9, 0]
    assert (site.read("dump"), site.report().attention) == ("x\n", False)


@pytest.mark.parametrize(
    ("times", "written", "state"),
    [
        ({"started_at": 60}, 70, "ok"),
        ({"started_at": 60}, 30, "mismatch"),
        ({"ts": 60}, 30, "ok"),  # its only time may be its end
        ({"ts": 60}, -DAY, "mismatch"),
        ({"ts": 60}, 2 * DAY, "unknown"),
    ],
)
def test_the_board_checks_an_unwrapped_jobs_file_against_its_run(site, times, written, state):
    slot = daily_slot()
    row = {name: utc(slot + seconds) for name, seconds in times.items()}
    site.write_lines("runs.jsonl", [{**row, "status": "ok"}])
    os.utime(site.write("dump", "rows"), (time.time(), slot + written))
    assert site.configure(f'{JOB}{FRESH}ledger = "runs.jsonl"').report().state == state


def test_one_file_of_a_glob_must_meet_every_condition(site):
    os.utime(site.write("old.sql", "a whole dump"), (0, daily_slot(1)))
    site.configure(f'{JOB}command = "touch new.sql"\ndone_when = {{ file = "*.sql", min_size = "5B", fresh = true }}')
    assert "new.sql has 0 bytes" in site.run("run", "job").stderr
