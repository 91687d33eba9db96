import gzip
import os
from datetime import UTC, datetime

import pytest

from console.logs.locate import locate_run, read_excerpt
from console.logs.log import LogError
from console.logs.sources import list_sources, why_no_logs
from console.model.job import Job
from console.model.records import Location, Outcome, Run
from console.model.scheduler import SchedulerEntry
from console.model.states import State
from console.model.verdict import JobReport
from console.schedulers import manager
from console.text.words import iso

T = datetime(2026, 1, 5, 13, tzinfo=UTC).timestamp()
FIRST, SECOND, THIRD = (Run(Outcome.FAILED, T + hour * 3600, T + hour * 3600 + 60, id=f"r{hour}") for hour in range(3))


def write(path, lines, modified=T + 9000):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = "".join(f"{line}\n" for line in lines).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    os.utime(path, (modified, modified))
    return str(path)


def lines_of(*runs):
    return [f"{iso(run.started + second)} {run.id} at {second}" for run in runs for second in (0, 60)]


def report(*runs, **settings):
    return JobReport(Job("blog", **settings), State.FAILED, "", runs=runs or (FIRST, SECOND, THIRD))


@pytest.mark.parametrize("run", [FIRST, SECOND, THIRD])
def test_a_runs_lines_are_found_in_whichever_generation_holds_it(tmp_path, run):
    write(tmp_path / "a.log.2.gz", lines_of(FIRST), FIRST.ended)
    write(tmp_path / "a.log.1", lines_of(SECOND), SECOND.ended + 900)
    path = write(tmp_path / "a.log", lines_of(THIRD))
    assert read_excerpt(report(logs=(path,)), run, 9) == tuple(lines_of(run))


def test_lines_with_no_stamp_go_with_the_one_before_and_zoneless_ones_are_in_the_jobs_zone(tmp_path):
    lines = ["2026-01-05 08:00:01 a", "2026-01-05 09:00:01 b", "  detail", "2026-01-05 10:00:01 c"]
    path = write(tmp_path / "a.log", lines)
    assert read_excerpt(report(logs=(path,), timezone="America/New_York"), SECOND, 9) == tuple(lines[1:3])


def test_a_run_that_outlived_a_rotation_is_shown_where_it_ended(tmp_path):
    began, ended = lines_of(SECOND)
    write(tmp_path / "a.log.1", [*lines_of(FIRST), began], SECOND.started + 5)
    path = write(tmp_path / "a.log", [ended, *lines_of(THIRD)])
    assert read_excerpt(report(logs=(path,)), SECOND, 9) == (ended,)


def test_a_failure_is_looked_for_in_the_error_log_first(tmp_path):
    logs = write(tmp_path / "blog.err", ["boom"], THIRD.ended - 1), write(tmp_path / "blog.out", ["hi"], THIRD.ended)
    assert read_excerpt(report(logs=logs), THIRD, 9) == ("boom",)


def test_a_run_with_no_end_stops_where_the_next_begins(tmp_path):
    crashed = Run(Outcome.CRASHED, SECOND.started)
    path = write(tmp_path / "a.log", lines_of(FIRST, SECOND, THIRD))
    assert read_excerpt(report(FIRST, crashed, THIRD, logs=(path,)), crashed, 9) == tuple(lines_of(SECOND))


def test_a_lone_time_may_be_the_runs_end(tmp_path):
    runs = [Run(Outcome.OK, run.ended, has_one_time=True) for run in (FIRST, SECOND, THIRD)]
    path = write(tmp_path / "a.log", lines_of(FIRST, SECOND, THIRD))
    assert read_excerpt(report(*runs, logs=(path,)), runs[1], 9) == tuple(lines_of(SECOND))


def test_with_no_stamps_the_end_belongs_only_to_the_run_that_wrote_last(tmp_path):
    found = report(logs=(write(tmp_path / "a.log", ["a", "b", "c"], THIRD.ended),))
    assert read_excerpt(found, THIRD, 2) == read_excerpt(found, None, 2) == ("b", "c")
    assert read_excerpt(found, FIRST, 2) == ()
    located = locate_run(found, FIRST)
    with located.log:
        assert (located.source.path, located.start) == (str(tmp_path / "a.log"), None)


def test_a_failure_is_explained_by_its_last_error_and_a_success_by_its_last_lines(tmp_path):
    path = write(tmp_path / "r.txt", ["error: early", "uploading", "", "disk: No space left", "a", "b", "1%\r99%"])
    failed, fine = (Run(outcome, T, log=path) for outcome in (Outcome.FAILED, Outcome.OK))
    assert read_excerpt(report(failed), failed, 2) == ("uploading", "disk: No space left")
    assert read_excerpt(report(failed), failed, 1) == ("disk: No space left",)
    assert read_excerpt(report(fine), fine, 2) == ("b", "99%")
    assert read_excerpt(report(fine), fine, 0) == ()


def test_a_relative_path_may_start_at_the_record(tmp_path):
    write(tmp_path / "runs/out.txt", ["here"])
    run = Run(Outcome.OK, T, log="out.txt", location=Location(str(tmp_path / "runs/manifest.json"), "json"))
    assert read_excerpt(report(run, cwd=str(tmp_path)), run, 2) == ("here",)


def test_the_wrappers_file_is_found_by_run_id_unless_it_is_empty_and_a_shared_log_is_not(tmp_path):
    write(tmp_path / "logs/blog/20260105T130000Z-r0.log", ["own"])
    write(tmp_path / "logs/blog/20260105T140000Z-r1.log", [])
    shared = write(tmp_path / "a.log", lines_of(FIRST, SECOND))
    found = report(state_dir=str(tmp_path), logs=(shared,))
    assert read_excerpt(found, FIRST, 9) == ("own",)
    assert read_excerpt(found, SECOND, 9) == tuple(lines_of(SECOND))
    assert read_excerpt(report(state_dir=str(tmp_path)), SECOND, 9) == ()


@pytest.mark.parametrize("kind", ["link", "fifo", "folder", "gone", "nul"])
def test_a_runs_log_that_is_something_else_gives_no_excerpt(tmp_path, kind):
    private = write(tmp_path / "private", ["not for this job"])
    path = str(tmp_path / "run.log") + "\0" * (kind == "nul")
    {"link": lambda at: os.symlink(private, at), "fifo": os.mkfifo, "folder": os.mkdir}.get(kind, str)(path)
    run = Run(Outcome.FAILED, T, log=path)
    assert read_excerpt(report(run), run, 2) == ()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root reads other users' logs")
def test_another_users_record_cannot_name_roots_file(tmp_path):
    run = Run(Outcome.FAILED, T, log=write(tmp_path / "private", ["root's"]))
    with pytest.raises(LogError, match="not its user's own"):
        locate_run(report(run, user="nobody"), run)


def test_current_files_come_before_rotated_and_empty_ones(tmp_path):
    for name, lines, age in [("a.log", "x", 9), ("b.log", "x", 5), ("a.log.1.gz", "x", 1), ("c.log", "", 0)]:
        write(tmp_path / name, lines, T - age)
    (tmp_path / "folder.log").mkdir()
    found = list_sources(Job("blog", logs=(str(tmp_path / "*.log"), "/dev/null")))
    assert [os.path.basename(output.name) for output in found] == ["b.log", "a.log", "a.log.1.gz", "c.log"]


def test_no_configured_log_and_no_matching_file_are_explained_differently(tmp_path):
    assert why_no_logs(Job("blog")).startswith("No log is configured for blog")
    assert why_no_logs(Job("blog", logs=(f"{tmp_path}/*.log",))).endswith(f"nothing matches {tmp_path}/*.log")


def test_a_systemd_run_is_asked_of_the_journal_by_its_times(monkeypatch):
    def stand_in(entry, since, until, run_id, follow):
        return ("/bin/echo", f"{since} {until} {run_id} {follow}")

    monkeypatch.setattr(manager, "journal_command", stand_in)
    found = report(scheduler=SchedulerEntry("blog", "systemd", "systemd:blog.timer"))
    assert read_excerpt(found, SECOND, 1) == (f"--lines=500 {SECOND.started - 2:.0f} {SECOND.ended + 2} None False",)
