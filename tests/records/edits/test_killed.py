"""The `reset` command when it is killed or interrupted in the middle of its write."""

import json
import os
import signal
import subprocess

import pytest

from console.records.torn import torn_files
from tests.records.edits.queues import FORCE, RESET, job_config, mid_write, on_call, statuses, write_stuck_queue
from tests.records.samples import at, jsonl
from tests.support import wait_for

QUEUE = [{"id": f"t{n}", "status": "pending" if n else "open", "body": "0123456789" * 300} for n in range(4)]
AFTER = [each | {"status": "pending"} for each in QUEUE]


def torn_paths(site, name="job"):
    return torn_files(site.config().job(name))


def parse_records(path):
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]
    return json.loads(path.read_text())


def reset_until_killed(site, environment, *arguments):
    done = site.run(*RESET, *arguments, env=environment)
    assert (done.returncode, "status -9" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("name", ["q.json", "q.jsonl"])
@pytest.mark.parametrize("written", [2, 5000], ids=["in the word", "in another entry"])
def test_a_torn_file_is_reported_until_one_reset_mends_and_finishes(site, name, written):
    path = write_stuck_queue(site, name, QUEUE)
    reset_until_killed(site, mid_write(path, written))
    assert parse_records(path) not in (QUEUE, AFTER)  # and yet it is valid JSON
    for command in (("status",), ("show", "job"), ("doctor",), ("notify", "--dry-run")):
        assert "half-written" in site.run(*command).stdout, command
    plan = site.json("reset", "job", "--dry-run")
    assert (plan["verdict"], [(each["kind"], each["path"]) for each in plan["changes"]]) == (
        "ready",
        [("file", str(path))],
    )
    assert (site.run(*RESET).returncode, parse_records(path), torn_paths(site)) == (0, AFTER, [])
    assert os.listdir(site.folder / "state/journals") == []


def test_a_torn_manifest_is_mended_and_closed(site):
    manifest = {"status": "open", "body": "0123456789" * 900, "started_at": at(-(10**6))}
    path = site.write("runs/1.json", manifest)
    site.write("job.lock", "")
    site.configure('[jobs.job]\nmanifests = "runs/*.json"\nlock = "job.lock"')
    reset_until_killed(site, mid_write(path, 5000))
    assert torn_paths(site) == [str(path)]
    assert (site.run(*RESET).returncode, torn_paths(site)) == (0, [])
    assert parse_records(path) == manifest | {"status": "crashed", "finished_at": parse_records(path)["finished_at"]}


@pytest.mark.parametrize(("written", "expected"), [(0, QUEUE), (None, AFTER)], ids=["old", "new"])
def test_a_file_that_is_wholly_old_or_wholly_new_is_not_reported(site, written, expected):
    path = write_stuck_queue(site, "q.json", QUEUE)
    reset_until_killed(site, mid_write(path, written))
    assert (parse_records(path), torn_paths(site)) == (expected, [])
    assert (site.run(*RESET).returncode, parse_records(path)) == (0, AFTER)


@pytest.mark.parametrize(
    ("call", "when"),
    [("pread", "is_target(arguments[0])"), ("fsync", "is_target(arguments[0])")],
    ids=["before the write", "after the write"],
)
def test_a_kill_outside_the_write_raises_no_alarm_when_the_file_is_rewritten(site, call, when):
    path = write_stuck_queue(site, "q.json", QUEUE)
    reset_until_killed(site, on_call(path, call, when, "die()"))
    assert os.listdir(site.folder / "state/journals")
    path.write_text(json.dumps(parse_records(path)[::-1]))
    assert torn_paths(site) == []


def test_a_reset_that_is_writing_is_not_reported(site):
    path = write_stuck_queue(site, "q.json", QUEUE)
    reset = site.start(*RESET, env=mid_write(path, 5000, "pause()"), stdout=subprocess.DEVNULL)
    wait_for((site.folder / "q.json.paused").exists)
    assert torn_paths(site) == []
    site.write("q.json.go", "")
    assert (reset.wait(), parse_records(path)) == (0, AFTER)


@pytest.mark.parametrize("theirs", ["q.json", "link.json", "q*.json"])
def test_a_job_that_shares_the_file_sees_it_and_can_mend_it(site, theirs):
    path = write_stuck_queue(site, "q.json", QUEUE)
    (site.folder / "link.json").symlink_to(path)
    site.configure(job_config("q.json") + job_config(theirs, "other") + job_config("apart.json", "apart"))
    reset_until_killed(site, mid_write(path, 5000))
    assert (torn_paths(site, "other"), torn_paths(site, "apart")) == ([str(path)], [])
    assert (site.run("reset", "other", "--yes").returncode, parse_records(path), torn_paths(site)) == (0, AFTER, [])


def test_what_is_appended_after_the_kill_stays(site):
    path, late = write_stuck_queue(site, "q.jsonl", QUEUE), {"id": "late", "status": "pending"}
    reset_until_killed(site, mid_write(path, 5000))
    with open(path, "a") as file:
        file.write(jsonl([late]))
    assert (site.run(*RESET).returncode, parse_records(path)) == (0, [*AFTER, late])


def test_room_that_was_made_inside_a_producers_unfinished_line_is_taken_out_of_it(site):
    path = write_stuck_queue(site, "q.jsonl", QUEUE)
    with open(path, "a") as file:
        file.write('{"id": "la')
    reset_until_killed(site, mid_write(path, 0), *FORCE)  # the unfinished line may be about an entry
    with open(path, "a") as file:
        file.write('te", "status": "pending"}\n')
    assert torn_paths(site) == [str(path)]
    assert (site.run(*RESET).returncode, parse_records(path)) == (0, [*AFTER, {"id": "late", "status": "pending"}])


@pytest.mark.parametrize("ending", ["force", "restore"])
def test_a_torn_file_that_was_rewritten_since_waits_for_a_person(site, ending):
    path = write_stuck_queue(site, "q.json", QUEUE)
    reset_until_killed(site, mid_write(path, 5000))
    path.write_text(json.dumps(parse_records(path)))
    plan = site.json(*RESET)
    assert (plan["verdict"], plan["applied"], torn_paths(site)) == ("needs_force", False, [str(path)])
    backup = f"{site.json('audit')['entries'][0]['backup']}{path}"
    assert backup in plan["guards"][-1]["message"]
    if ending == "restore":
        os.replace(backup, path)
        assert (torn_paths(site), site.run(*RESET).returncode, parse_records(path)) == ([], 0, AFTER)
    else:
        assert (site.run(*RESET, *FORCE).returncode, torn_paths(site)) == (0, [])


def test_the_override_for_a_rewritten_file_overrides_nothing_else(site):
    path = write_stuck_queue(site, "q.json", QUEUE)
    reset_until_killed(site, mid_write(path, 5000))
    path.write_text(json.dumps([{"id": "x", "status": "processing", "host": "elsewhere"}]))
    assert (site.run(*RESET, *FORCE).returncode, torn_paths(site), statuses(path)) == (3, [], {"x": "processing"})


def test_a_journal_that_cannot_be_read_counts_until_it_is_overridden(site):
    path = write_stuck_queue(site, "q.json", QUEUE)
    reset_until_killed(site, mid_write(path, 5000))
    (journal,) = (site.folder / "state/journals").iterdir()
    journal.write_bytes(journal.read_bytes()[:-100])
    assert (torn_paths(site), site.json(*RESET)["verdict"]) == ([str(journal)], "needs_force")
    assert (site.run(*RESET, *FORCE).returncode, torn_paths(site)) == (0, [])


def test_a_kill_while_mending_leaves_it_reported(site):
    path = write_stuck_queue(site, "q.json", QUEUE)
    reset_until_killed(site, mid_write(path, 5000))
    reset_until_killed(site, mid_write(path, 100))
    assert torn_paths(site) == [str(path)]
    assert (site.run(*RESET).returncode, parse_records(path)) == (0, AFTER)


def test_run_starts_nothing_until_the_file_is_whole(site):
    path = write_stuck_queue(site, "q.json", QUEUE)
    site.configure(job_config("q.json") + 'command = "cp q.json seen.json"\nsafety = "idempotent"')
    reset_until_killed(site, mid_write(path, 5000))
    assert site.run("run", "job").returncode == 0
    assert parse_records(site.folder / "seen.json") in (QUEUE, AFTER)


def test_rerun_starts_nothing_on_a_torn_file(site):
    path = write_stuck_queue(site, "q.json", QUEUE)
    site.configure(job_config("q.json") + 'command = "touch ran"\nsafety = "idempotent"')
    reset_until_killed(site, mid_write(path, 5000))
    assert site.json("rerun", "job", "--yes", *FORCE)["verdict"] == "blocked"


def test_a_write_that_fails_half_way_is_undone_at_once(site):
    path = write_stuck_queue(site, "q.json", QUEUE)
    done = site.run(*RESET, env=mid_write(path, 5000, "raise OSError(5, 'Input/output error')"))
    assert (done.returncode, parse_records(path), torn_paths(site)) == (1, QUEUE, [])
    assert "was not changed: input/output error" in done.stderr


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_to_the_worker_waits_for_the_write(site, name):
    path = write_stuck_queue(site, "q.json", QUEUE)
    site.run(*RESET, env=mid_write(path, 5000, f"os.kill(os.getpid(), signal.{name})"))
    assert (parse_records(path), os.listdir(site.folder / "state/journals")) == (AFTER, [])


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_lets_the_write_finish(site, presses):
    path = write_stuck_queue(site, "q.json", QUEUE)
    reset = site.start(
        *RESET, env=mid_write(path, 5000, "pause()"), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip
    wait_for((site.folder / "q.json.paused").exists)
    os.killpg(reset.pid, signal.SIGINT)
    assert "the action has begun, and will finish" in reset.stderr.readline() + reset.stderr.readline()
    if presses == 2:
        os.killpg(reset.pid, signal.SIGINT)
        assert reset.wait() == 1
    site.write("q.json.go", "")
    if presses == 1:
        assert ("Entry t0 is pending" in reset.communicate()[0], reset.returncode) == (True, 0)
    wait_for(lambda: site.json("audit")["entries"][0]["result"] == "Entry t0 is pending.")
    assert parse_records(path) == AFTER


def test_run_mends_a_torn_file_and_resets_it_before_it_starts(site):
    path = write_stuck_queue(site, "q.json", QUEUE)
    site.configure(job_config("q.json") + 'command = "cp q.json seen.json"\nsafety = "idempotent"')
    reset_until_killed(site, mid_write(path, 5000))
    assert (site.run("status").returncode, site.run("run", "job").returncode) == (1, 0)
    assert (parse_records(site.folder / "seen.json"), torn_paths(site)) == (AFTER, [])
