"""The state database loses no commit and is never replaced, and damage to it hides no job's own records."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from console.model.plan import AuditEntry
from console.model.records import Outcome, Run
from console.state.database import StateError
from console.state.reader import StateReader
from console.state.writer import StateWriter
from console.text.words import iso
from tests.support import daily, daily_slot

ENDLESS_WRITER = """
import itertools, os, sys
from console.model.records import Outcome, Run
from console.state.writer import StateWriter

store = StateWriter(sys.argv[1])
for n in itertools.count(int(sys.argv[2])):
    store.save_runs("job", *(Run(Outcome.OK, n + 1, id=f"{n}-{part}", key="k", reason="x " * 900) for part in range(5)))
    os.write(1, b"%d\\n" % n)
"""
# A cache of one page makes SQLite write the transaction to the file before its commit.
KILLED_MID_COMMIT = """
import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("PRAGMA cache_size = 1")
connection.execute("UPDATE runs SET outcome = 'failed', reason = hex(zeroblob(90000))")
os.kill(os.getpid(), 9)
"""


def database(site):
    return site.folder / "state/runroll.db"


def query(site, statement):
    with closing(sqlite3.connect(database(site))) as connection:
        return connection.execute(statement).fetchall()


def stored_ids(site):
    return [run.id for run in StateReader(str(site.folder / "state")).runs("job", key="k")]


def with_stored_runs(site, count=3):
    runs = [Run(Outcome.OK, time.time() - 600 + n, id=str(n), key="k") for n in range(count)]
    StateWriter(str(site.folder / "state")).save_runs("job", *runs)
    return site


def test_a_killed_writer_leaves_every_commit_and_no_part_of_another(site):
    rng, batches = random.Random(1), 0
    for _ in range(12):
        writer = site.spawn(
            [sys.executable, "-c", ENDLESS_WRITER, site.folder / "state", str(batches)], stdout=subprocess.PIPE
        )
        first = writer.stdout.readline()
        time.sleep(rng.uniform(0, 0.03))
        writer.kill()
        acknowledged = int((first + writer.communicate()[0]).split()[-1]) + 1
        found = stored_ids(site)
        batches = len(found) // 5
        assert batches in (acknowledged, acknowledged + 1)
        assert found == [f"{n}-{part}" for n in range(batches) for part in range(5)]
    assert query(site, "PRAGMA integrity_check") == [("ok",)]


def kill_writer_mid_commit(site):
    before = database(site).read_bytes()
    assert subprocess.run([sys.executable, "-c", KILLED_MID_COMMIT, database(site)]).returncode == -signal.SIGKILL
    assert database(site).read_bytes() != before


def test_half_a_commit_is_never_shown_and_the_next_run_undoes_it(site):
    kill_writer_mid_commit(with_stored_runs(site.configure('[jobs.job]\ncommand = "true"')))
    assert [run.outcome for run in site.report().runs] == ["ok"] * 3
    assert (site.run("run", "job").returncode, query(site, "SELECT outcome FROM runs")) == (0, [("ok",)] * 4)


def test_a_journal_that_outlives_its_database_is_not_played_into_the_next(site):
    kill_writer_mid_commit(with_stored_runs(site.configure('[jobs.job]\ncommand = "true"'), 300))
    database(site).rename(site.folder / "aside.db")
    assert (site.run("run", "job").returncode, query(site, "SELECT outcome FROM runs")) == (0, [("ok",)])
    assert query(site, "PRAGMA integrity_check") == [("ok",)]


def test_a_kill_while_the_database_is_being_created_leaves_nothing_in_the_way(site):
    site.write("state/runroll.db.new", "half a datab")
    assert stored_ids(with_stored_runs(site)) == ["0", "1", "2"]


DAMAGE = {
    "garbage": (lambda data: random.Random(1).randbytes(len(data)), "is damaged"),
    "cut short": (lambda data: data[:5000], "is damaged"),
    "emptied": (lambda data: b"", "is damaged"),
    "tables wiped": (lambda data: data[:4096] + bytes(len(data) - 4096), "is damaged"),
    "newer": (lambda data: data[:60] + (99).to_bytes(4) + data[64:], "newer runroll"),
}


@pytest.fixture(params=DAMAGE)
def damage_message(request, site):
    """Damage the state database, and give the words that should report it. Afterwards it must be unchanged."""
    change, words = DAMAGE[request.param]
    damaged = change(database(with_stored_runs(site)).read_bytes())
    database(site).write_bytes(damaged)
    yield words
    assert database(site).read_bytes() == damaged


def test_after_damage_the_board_still_shows_what_the_jobs_own_files_say(site, damage_message):
    failed = daily_slot(days_ago=2)
    site.write_lines("runs.jsonl", [{"started_at": iso(failed), "status": "failed"}])
    site.write("queue.json", [{"id": "a", "status": "processing"}])
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\nledger = "runs.jsonl"\nqueue = "queue.json"')
    findings = {each["kind"]: each for each in site.json("status")["jobs"][0]["findings"] if each["open"]}
    assert (list(findings), findings["missed"]["count"]) == (["failed", "missed", "stuck", "unknown"], 2)
    assert damage_message in findings["unknown"]["message"]


def test_after_damage_a_job_with_no_other_records_is_unknown_and_no_action_is_taken(site, damage_message):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "touch ran"')
    assert [each.kind for each in site.report().findings] == ["unknown"]
    done = site.run("rerun", "job", "--yes", "--force", "--reason", "sure")
    assert (done.returncode, damage_message in done.stdout, (site.folder / "ran").exists()) == (3, True, False)


@pytest.mark.parametrize(("safety", "code", "pings"), [("guarded", 1, ["1"]), ("idempotent", 0, ["start", "0"])])
def test_after_damage_only_an_idempotent_job_runs_and_the_damage_is_reported(
    site, damage_message, server, safety, code, pings
):
    site.write("url", server.ping_url)
    settings = f'command = "touch ran"\nsafety = "{safety}"\nping_url = {{ file = "url" }}'
    done = site.configure(f'[jobs.job]\nschedule = "{daily()}"\n{settings}').run("run", "job")
    assert (done.returncode, (site.folder / "ran").exists(), server.pings) == (code, not code, pings)
    assert damage_message in done.stderr and damage_message in server.seen[-1].body.decode()


def test_damage_to_any_byte_is_either_harmless_or_named(site):
    whole, rng = database(with_stored_runs(site, 40)).read_bytes(), random.Random(1)
    used = [place for place, byte in enumerate(whole) if byte]
    site.configure("[jobs.job]")
    for place in rng.sample(used, 150):
        database(site).write_bytes(whole[:place] + bytes([rng.randrange(256)]) + whole[place + 1 :])
        findings = site.report().findings
        assert all(each.message != "could not be judged" for each in findings), (place, findings)
        try:
            stored_ids(with_stored_runs(site))
        except StateError as error:
            assert str(database(site)) in str(error)


ON_A_FULL_DISK = """
mount -t tmpfs -o size=256k,mode=700 none state || exit 77
"$@" run careful; "$@" run harmless
cp state/runroll.db before.db
cat /dev/zero > state/fill 2>/dev/null
for job in careful harmless; do "$@" run $job 2> $job.said; echo $? >> codes; done
"$@" ack careful --for 1h 2> ack.said; echo $? >> codes
"$@" show careful --json > full.json
"$@" doctor > doctor.said; echo $? >> codes
cp state/runroll.db after.db
rm state/fill
"$@" run careful; "$@" show careful --json > freed.json
"""


@pytest.mark.skipif(os.geteuid() != 0 or sys.platform != "linux", reason="needs root on Linux, to mount a small disk")
def test_on_a_full_disk_nothing_is_torn_or_lost(site):
    if subprocess.run(["unshare", "--mount", "mount", "-t", "tmpfs", "none", site.folder]).returncode:
        pytest.skip("can't mount in a private namespace")
    command = 'command = "echo said && echo items=1 > $RUNROLL_RESULT && echo $RUNROLL_JOB >> effects"'
    site.configure(f'{command}\n[jobs.careful]\n[jobs.harmless]\nsafety = "idempotent"')
    (site.folder / "state").mkdir()
    subprocess.run(["unshare", "--mount", "sh", "-c", ON_A_FULL_DISK, "sh", *site.command()], cwd=site.folder)
    assert site.read("codes").split() == ["1", "0", "1", "1"]
    assert site.read("effects").split() == ["careful", "harmless", "harmless", "careful"]
    assert all("full" in site.read(f"{name}.said") for name in ("careful", "harmless", "ack", "doctor"))
    assert (site.folder / "before.db").read_bytes() == (site.folder / "after.db").read_bytes()
    outcomes = [[run["outcome"] for run in json.loads(site.read(name))["runs"]] for name in ("full.json", "freed.json")]
    assert outcomes == [["ok"], ["ok", "ok"]]


@pytest.mark.parametrize("use", ["read", "write"])
def test_a_lost_audit_table_is_an_error_and_is_not_made_again(site, use):
    query(with_stored_runs(site), "DROP TABLE audit")
    state_dir = str(site.folder / "state")
    with pytest.raises(StateError, match="no such table: audit"):
        if use == "read":
            StateReader(state_dir).audit(9)
        else:
            StateWriter(state_dir).record_intent(AuditEntry(0, 1, "sam", "ack", "job", "why", "started"))
    assert query(site, "SELECT name FROM sqlite_master WHERE name = 'audit'") == []


def test_a_removal_that_fails_half_way_removes_nothing(site):
    query(with_stored_runs(site), "DROP TABLE notes")
    with pytest.raises(StateError, match="no such table: notes"):
        StateWriter(str(site.folder / "state")).remove_after("job", 0)
    assert stored_ids(site) == ["0", "1", "2"]
