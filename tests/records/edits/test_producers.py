"""The `reset` command beside other writers of the same file."""

import fcntl
import json
import os
import subprocess
import sys
import time

import pytest

from tests.records.edits.queues import (
    RESET,
    before_editing,
    job_config,
    mid_write,
    on_call,
    start_script,
    statuses,
    write_stuck_queue,
)
from tests.records.samples import at, jsonl, rows, sql, write
from tests.support import wait_for

ENTRIES = {"a": "processing", "b": "open", "c": "pending"}  # one word shrinks, and one grows
AFTER = dict.fromkeys("abc", "pending")
SOAK_RESETS = int(os.environ.get("RUNROLL_SOAK_RESETS", 4))
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs leases and /proc")

HOLDER = """
import fcntl, sys
with open(sys.argv[1], "r+") as file:
    getattr(fcntl, sys.argv[2])(file, fcntl.LOCK_EX)
    old = file.read()
    print("locked", flush=True)
    sys.stdin.readline()
    file.seek(0)
    file.write(old)
    file.truncate()
"""


def start_reset(site, **options):
    """Start a reset, and wait until it has planned for the last time."""
    reset = site.start(*RESET, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    wait_for(lambda: reset.poll() is not None or site.json("audit")["entries"])
    return reset


def start_paused_reset(site, path, environment):
    reset = site.start(*RESET, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    wait_for(lambda: os.path.exists(f"{path}.paused") or reset.poll() is not None)
    assert reset.poll() is None, reset.stdout.read()
    return reset


def finish_reset(reset, path):
    open(f"{path}.go", "w").close()
    output = reset.communicate()[0]
    return reset.returncode, output


@pytest.mark.parametrize("kind", ["flock", "lockf"])
@pytest.mark.parametrize("name", ["q.json", "q.jsonl", "q/{status}/*"])
def test_a_reset_waits_for_the_holder_of_either_lock(site, name, kind):
    path = write_stuck_queue(site, name, ENTRIES)
    held = site.folder / "q/open/b" if "{" in name else path
    holder, reset = start_script(site, HOLDER, held, kind), start_reset(site)
    time.sleep(0.2)
    assert (reset.poll(), statuses(path)["b"]) == (None, "open")
    holder.communicate("\n")
    assert (reset.wait(), statuses(path)) == (0, AFTER)


def test_a_reset_waits_for_a_flock_on_a_database(site):
    path = write_stuck_queue(site, "q.db", ENTRIES)
    with open(path) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        reset = start_reset(site)
        time.sleep(0.3)
        assert (reset.poll(), statuses(path)) == (None, ENTRIES)
    assert (reset.wait(), statuses(path)) == (0, AFTER)


def test_a_manifest_is_not_closed_under_a_lock_that_is_never_released(site):
    path = site.write("runs/1.json", {"status": "open", "started_at": at(-(10**6))})
    site.write("job.lock", "")
    site.configure('[jobs.job]\nmanifests = "runs/*.json"\nlock = "job.lock"')
    before, _ = path.read_bytes(), start_script(site, HOLDER, path, "flock")
    done = site.run(*RESET)
    assert (done.returncode, path.read_bytes()) == (1, before)
    assert "another process kept it locked for 5 s" in done.stderr


@pytest.mark.parametrize("lock", ["job.lock", "q.json"])
def test_both_locks_are_still_held_in_the_middle_of_the_write(site, lock):
    path = write_stuck_queue(site, "q.json", ENTRIES, lock=lock)
    with open(path, "r+") as file:
        reset = start_paused_reset(site, path, mid_write(path, 3, "pause()"))
        for take in (fcntl.flock, fcntl.lockf):
            with pytest.raises((BlockingIOError, PermissionError)):
                take(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        assert finish_reset(reset, path)[0] == 0
    assert statuses(path) == AFTER


@pytest.mark.parametrize("name", ["q.json", "q.jsonl", "q.db"])
def test_the_queue_may_be_the_jobs_own_lock(site, name):
    path = write_stuck_queue(site, name, ENTRIES, lock=name)
    assert (site.run(*RESET).returncode, statuses(path)) == (0, AFTER)


def test_run_resets_a_queue_that_its_own_parent_has_flocked(site):
    path = write_stuck_queue(site, "q.json", ENTRIES)
    site.configure(job_config("q.json", lock="q.json") + 'command = "true"\nsafety = "idempotent"')
    assert subprocess.run(["flock", path, *site.command("run", "job")]).returncode == 0
    assert statuses(path) == AFTER


@on_linux
def test_no_one_who_opens_the_file_sees_it_half_written(site):
    path = write_stuck_queue(site, "q.json", ENTRIES)
    reset = start_paused_reset(site, path, mid_write(path, 3, "pause()"))
    reader = site.spawn(["cat", path], stdout=subprocess.PIPE)
    board = site.start("show", "job", "--json", stdout=subprocess.PIPE)
    time.sleep(0.5)
    assert finish_reset(reset, path)[0] == 0
    assert {each["id"]: each["status"] for each in json.loads(reader.communicate()[0])} == AFTER
    assert {each["id"]: each["status"] for each in json.loads(board.communicate()[0])["entries"]} == AFTER


@on_linux
@pytest.mark.parametrize("name", ["q.json", "q.jsonl"])
def test_a_reset_that_a_rewrite_undoes_fails_and_leaves_the_proof_for_the_next(site, name):
    path = write_stuck_queue(site, name, ENTRIES)
    manifest = site.write("runs/1.json", {"status": "open", "started_at": at(-(10**6))})
    site.configure(job_config(name) + 'manifests = "runs/*.json"')
    before = path.read_text()
    reset = start_paused_reset(site, path, mid_write(path, 3, "pause()"))
    start_script(site, "import sys; print('read', flush=True); open(sys.argv[1], 'w').write(sys.argv[2])", path, before)
    time.sleep(0.1)
    code, said = finish_reset(reset, path)
    assert (code, path.read_text(), json.loads(manifest.read_text())["status"]) == (1, before, "open")
    assert "2 entries are again processing" in said
    assert site.json("audit")["entries"][0]["result"].startswith("failed: ")
    assert (site.run(*RESET).returncode, statuses(path)) == (0, AFTER)


def test_a_manifest_that_is_written_back_open_fails_the_reset(site):
    path = site.write("m.json", {"status": "open", "started_at": at(-(10**6))})
    site.write("job.lock", "")
    site.configure('[jobs.job]\nmanifests = "m.json"\nlock = "job.lock"')
    undo = f"time.sleep = lambda _: open(TARGET, 'w').write({path.read_text()!r})"
    with open(path):  # so that the reset sees another process at the file, however long it takes to start
        done = site.run(*RESET, env=on_call(path, "fsync", "is_target(arguments[0])", undo))
    assert (done.returncode, "1 manifest in" in done.stderr, "stayed open" in done.stderr) == (1, True, True)


def test_a_trigger_that_undoes_the_change_fails_the_reset(site):
    path = write_stuck_queue(site, "q.db", ENTRIES)
    undo = "UPDATE records SET status = old.status WHERE id = 'a' AND old.id = 'a'"
    sql(path, f"CREATE TRIGGER keep AFTER UPDATE ON records BEGIN {undo}; END")
    done = site.run(*RESET)
    assert (done.returncode, statuses(path)) == (1, AFTER | {"a": "processing"})
    assert "entry a is again processing" in done.stderr
    assert "1 entry had been changed" in done.stderr


def test_a_table_changes_wholly_or_not_at_all(site):
    path = write_stuck_queue(site, "q.db", ENTRIES)
    sql(path, "CREATE TRIGGER no BEFORE UPDATE ON records WHEN old.id = 'b' BEGIN SELECT RAISE(ABORT, 'no'); END")
    assert (site.run(*RESET).returncode, statuses(path)) == (1, ENTRIES)


@on_linux
def test_a_file_that_is_renamed_into_place_during_the_write_is_changed_too(site):
    path = write_stuck_queue(site, "q.json", ENTRIES)
    newer = write(site.folder / "new.json", [*json.loads(path.read_text()), {"id": "d", "status": "pending"}])
    done = site.run(*RESET, env=mid_write(path, 3, f"os.rename({str(newer)!r}, TARGET)"))
    assert (done.returncode, statuses(path)) == (0, AFTER | {"d": "pending"})
    backup = site.json("audit")["entries"][0]["backup"]
    assert statuses(f"{backup}{path}") == ENTRIES | {"d": "pending"}


@on_linux
def test_a_longer_word_is_not_put_where_a_redirected_producer_would_write_over_it(site):
    path = write_stuck_queue(site, "q.jsonl", ENTRIES)
    text = path.read_text()
    with open(path, "w", buffering=1) as producer:
        producer.write(text)
        done = site.run(*RESET)
        producer.write(jsonl([{"id": "d", "status": "pending"}]))
    assert (done.returncode, statuses(path)) == (1, ENTRIES | {"d": "pending"})
    assert f"process {os.getpid()} is writing it without appending" in done.stderr


@pytest.mark.parametrize("name", ["q.json", "q.jsonl", "q.db"])
def test_entries_that_have_changed_places_are_found(site, name):
    path = write_stuck_queue(site, name, ENTRIES | {"d": "processing"})
    reset = start_paused_reset(site, path, before_editing(path, "pause()"))
    now = {"z": "processing", "c": "pending", "d": "done", "b": "open", "a": "processing"}
    write(path, [{"id": id, "status": status} for id, status in now.items()])
    code, said = finish_reset(reset, path)
    assert (code, statuses(path)) == (0, now | AFTER)
    assert "1 entry had moved on" in said


def test_an_entry_that_has_moved_to_another_file_is_found(site):
    path = write_stuck_queue(site, "q1.json", ENTRIES, "q?.json")
    reset = start_paused_reset(site, path, before_editing(path, "pause()"))
    path.rename(site.folder / "q2.json")
    write(path, [])
    assert (finish_reset(reset, path)[0], statuses(site.folder / "q2.json")) == (0, AFTER)


def test_a_plan_still_holds_when_the_queue_is_sorted_before_it_is_confirmed(site):
    path = write_stuck_queue(site, "q.json", ENTRIES)
    resorted = json.dumps(json.loads(path.read_text())[::-1])
    when = "str(arguments[0]).endswith('job.action')"
    done = site.run(*RESET, env=on_call(path, "open", when, f"open(TARGET, 'w').write({resorted!r})"))
    assert (done.returncode, list(statuses(path).items())) == (0, list(AFTER.items())[::-1])


@pytest.mark.parametrize("name", ["q.json", "q.jsonl"])
@pytest.mark.parametrize(("field", "where"), [("job", ""), ("lane", ', where = { lane = "job" }')])
def test_another_jobs_entry_with_the_same_id_is_not_taken_for_ours(site, name, field, where):
    entries = [{"id": 1, field: owner, "status": "processing"} for owner in ("job", "other")]
    path = write_stuck_queue(site, name, entries, f'{{ path = "{name}"{where} }}')
    reset = start_paused_reset(site, path, before_editing(path, "pause()"))
    write(path, entries[::-1])
    assert finish_reset(reset, path)[0] == 0
    assert [statuses(path, where=((field, owner),))["1"] for owner in ("job", "other")] == ["pending", "processing"]


@pytest.mark.parametrize("name", ["q.json", "q.jsonl", "q.db"])
def test_two_jobs_reset_one_queue_at_once(site, name):
    path = write_stuck_queue(
        site, name, [{"id": n, "job": ("job", "other")[n % 2], "status": "open"} for n in range(200)]
    )
    site.configure(job_config(name) + job_config(name, "other", site.write("other.lock", "")))
    resets = [site.start("reset", each, "--yes", stdout=subprocess.DEVNULL) for each in ("job", "other")]
    assert [reset.wait() for reset in resets] == [0, 0]
    for owner in ("job", "other"):
        assert list(statuses(path, where=(("job", owner),)).values()) == ["pending"] * 100


@pytest.mark.parametrize("name", ["q.json", "q.jsonl"])
def test_all_of_a_files_entries_change_in_its_first_write(site, name):
    path = write_stuck_queue(site, name, {f"t{n}": ("open", "processing", "done")[n % 3] for n in range(300)})
    site.run(*RESET, env=mid_write(path, None))
    assert list(statuses(path).values()) == ["pending", "pending", "done"] * 100


def test_all_of_a_tables_entries_change_in_one_transaction(site):
    path = write_stuck_queue(site, "q.db", {f"t{n}": "processing" for n in range(300)})
    commits = int.from_bytes(path.read_bytes()[24:28])
    assert site.run(*RESET).returncode == 0
    assert (int.from_bytes(path.read_bytes()[24:28]), rows(path, "SELECT DISTINCT status FROM records")) == (
        commits + 1,
        [("pending",)],
    )


# It keeps a window of its latest entries at the front, so that the rest keep moving, and checks that none is lost.
PRODUCER = """
import fcntl, json, os, sys, time
path, kind = sys.argv[1:]
number, mine = 0, []
print("started", flush=True)
while not os.path.exists(path + ".stop"):
    with open(path, "r+") as file:
        getattr(fcntl, kind)(file, fcntl.LOCK_EX)
        queue = [json.loads(line) for line in file if line.strip()] if path.endswith("l") else json.load(file)
        assert queue[: len(mine)] == mine
        others = queue[len(mine) :]
        mine = [{"id": f"n{number}", "status": "pending"}, *mine[: number % 40]]
        number += 1
        queue = mine + others
        file.seek(0)
        file.write("".join(json.dumps(each) + "\\n" for each in queue) if path.endswith("l") else json.dumps(queue))
        file.truncate()
        file.flush()
    time.sleep(0.003)
"""


def swap_entries(path, kind, entries):
    """Put these in place of all but the producer's entries, and return those that were there."""
    with open(path, "r+") as file:
        getattr(fcntl, kind)(file, fcntl.LOCK_EX)
        in_lines = path.suffix == ".jsonl"
        queue = [json.loads(line) for line in file if line.strip()] if in_lines else json.load(file)
        theirs = [each for each in queue if each["id"].startswith("n")]
        file.seek(0)
        file.write(jsonl(theirs + entries) if in_lines else json.dumps(theirs + entries))
        file.truncate()
    return queue[len(theirs) :]


@pytest.mark.timeout(60 + 10 * SOAK_RESETS)
@pytest.mark.parametrize("kind", ["flock", "lockf"])
def test_resets_beside_a_busy_producer_lose_and_corrupt_nothing(site, kind):
    """RUNROLL_SOAK_RESETS says how many. A reset may refuse a file that it saw mid-write, and then changes nothing."""
    paths = [write_stuck_queue(site, name, []) for name in ("q.json", "q.jsonl")]
    site.configure("".join(job_config(path.name, path.suffix[1:]) for path in paths))
    producers = [start_script(site, PRODUCER, path, kind) for path in paths]
    applied = refused = 0
    while applied < SOAK_RESETS:
        path, words = paths[applied % 2], ("processing", "open", "done")
        before = [{"id": f"t{applied}-{n}", "status": words[n % 3], "body": "0123456789" * 9} for n in range(150)]
        after = [each if each["status"] == "done" else each | {"status": "pending"} for each in before]
        swap_entries(path, kind, before)
        done = site.run("reset", path.suffix[1:], "--yes")
        assert (done.returncode, swap_entries(path, kind, [])) in ((0, after), (3, before)), done.stdout + done.stderr
        assert [producer.poll() for producer in producers] == [None, None]
        applied, refused = applied + (done.returncode == 0), refused + (done.returncode == 3)
        assert refused < 5 + applied / 10, done.stdout
    for path in paths:
        open(f"{path}.stop", "w").close()
    assert [producer.wait() for producer in producers] == [0, 0]
    print(f"{kind}: {applied} resets were applied, and {refused} refused")
