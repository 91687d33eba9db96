"""Reset: what it changes, what refuses it, and what a kill or a second user leaves behind."""

import json
import os
import pwd
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from console.actions import engine
from console.backend import actions as backend
from console.model.plan import Request
from console.text.words import iso
from tests.support import Site, wait_for

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be a second user or to mount a small disk")
ENTRIES = [("a", "done"), ("b", "processing"), ("c", "pending")]
AFTER = {"a": "done", "b": "pending", "c": "pending"}


def dead_pid():
    with subprocess.Popen(["true"]) as process:
        return process.pid


def configure_crashed_job(site, queue="queue.json", more="", entries=ENTRIES, **manifest):
    """Configure a job whose dead run left its manifest open and entry b in processing."""
    rows = [{"id": name, "status": status} for name, status in entries]
    if queue.endswith(".db"):
        with closing(sqlite3.connect(site.folder / queue)) as db, db:
            db.execute("CREATE TABLE queue (id, status)")
            db.executemany("INSERT INTO queue VALUES (?, ?)", entries)
    elif "{status}" in queue:
        for name, status in entries:
            site.write(f"queue/{status}/{name}", "")
    elif queue.endswith(".csv"):
        site.write(queue, "id,status\n" + "".join(f"{name},{status}\n" for name, status in entries))
    else:
        (site.write_lines if queue.endswith("l") else site.write)(queue, rows)
    manifest = {
        "started_at": iso(time.time() - 30),
        "status": "running",
        "pid": dead_pid(),
        "entry_id": "b",
        **manifest,
    }
    site.write("runs/1.json", {key: value for key, value in manifest.items() if value})
    return site.configure(f'[jobs.job]\nqueue = "{queue}"\nmanifests = "runs/*.json"\n{more}')


def entry_statuses(site):
    entries = site.report().entries
    assert len({entry.id for entry in entries}) == len(entries)
    return {entry.id: entry.status for entry in entries}


def job_files(site):
    return {path: path.read_bytes() for path in site.folder.rglob("*") if path.is_file() and "state" not in path.parts}


def expect_refusal(site, *arguments):
    """Check that a reset exits 3 and changes no file. Return its verdict, and its guards' objections."""
    before = job_files(site)
    done = site.run("reset", "job", "--json", *arguments)
    assert (done.returncode, job_files(site)) == (3, before), done.stderr
    plan = json.loads(done.stdout)
    return plan["verdict"], " ".join(each["message"] for each in plan["guards"] if each["result"] != "pass")


FORMATS = ["queue.json", "queue.jsonl", "queue.db", "queue/{status}/*"]
FORCE = ("--yes", "--force", "--reason", "sure")


@pytest.mark.parametrize("queue", FORMATS)
def test_a_crashed_entry_goes_back_to_pending_and_is_audited(site, queue):
    plan = configure_crashed_job(site, queue).json("reset", "job", "--yes", "--reason", "after the outage")
    assert (plan["verdict"], plan["applied"], entry_statuses(site)) == ("ready", True, AFTER)
    assert json.loads(site.read("runs/1.json"))["status"] == "crashed"
    report = site.report()
    assert (report.state, [run.outcome for run in report.runs]) == ("failed", ["crashed"])
    (entry,) = site.json("audit")["entries"]
    assert (entry["id"], entry["action"], entry["reason"]) == (plan["audit_id"], "reset", "after the outage")
    assert os.listdir(entry["backup"])
    assert site.json("reset", "job", "--yes")["verdict"] == "nothing_to_do"


@pytest.mark.parametrize("close", ['"remove"', '{ status = "closed" }'])
def test_however_the_manifest_is_closed_the_run_stays_a_crash(site, close):
    configure_crashed_job(site).configure(
        f'[jobs.job]\nqueue = "queue.json"\nmanifests = {{ path = "runs/*.json", close = {close} }}'
    )
    assert site.run("reset", "job", "--yes").returncode == 0
    assert (site.report().state, [run.outcome for run in site.report().runs]) == ("failed", ["crashed"])
    site.write("runs/1.json", {"started_at": iso(time.time()), "status": "ok"})
    assert site.report().state == "ok"


def test_without_consent_the_plan_is_only_printed(site):
    assert expect_refusal(configure_crashed_job(site))[0] == "ready"
    assert (site.run("reset", "job", "--dry-run").returncode, entry_statuses(site)["b"]) == (0, "processing")
    assert site.run("reset", "job", "--yes", "--force").returncode == 2


def test_readonly_refuses_below_the_front_ends(site):
    plan = backend.plan(configure_crashed_job(site).config(), Request("reset", "job"))
    assert site.run("--readonly", "reset", "job", *FORCE).returncode == 3
    site.path.write_text("readonly = true\n" + site.path.read_text())
    assert not backend.perform(site.config(), plan, force=True, reason="x").applied
    assert (site.run("ack", "job").returncode, entry_statuses(site)["b"]) == (3, "processing")


def test_a_live_worker_blocks_it_whatever_the_flags(site):
    configure_crashed_job(site, more='timeout = "1s"', pid=site.spawn(["sleep", "60"]).pid, started_at=iso(time.time()))
    verdict, why = expect_refusal(site, *FORCE)
    assert (verdict, "is alive" in why) == ("blocked", True)


def test_a_held_lock_blocks_it(site):
    configure_crashed_job(site, more='lock = "job.lock"').spawn(["flock", "job.lock", "sleep", "60"])
    wait_for(lambda: site.report().state == "running")
    assert expect_refusal(site, *FORCE)[0] == "blocked"


def test_with_no_proof_of_death_it_needs_force(site):
    assert expect_refusal(configure_crashed_job(site, host="elsewhere"), "--yes")[0] == "needs_force"
    assert (site.run("reset", "job", *FORCE).returncode, entry_statuses(site)) == (0, AFTER)
    assert site.json("audit")["entries"][0]["forced"]


def test_the_third_crash_on_one_entry_needs_force(site):
    for age in (30, 20):
        assert (
            configure_crashed_job(site, started_at=iso(time.time() - age)).run("reset", "job", "--yes").returncode == 0
        )
    assert "third crash" in expect_refusal(configure_crashed_job(site, started_at=iso(time.time() - 10)), "--yes")[1]


def test_an_imminent_slot_of_an_unwrapped_job_needs_force(site):
    assert (
        "next slot" in expect_refusal(configure_crashed_job(site, more='schedule = "oncalendar:*:*:0/20"'), "--yes")[1]
    )


def test_an_entry_that_finishes_while_the_dialog_is_open_is_left_alone(site):
    plan = backend.plan(configure_crashed_job(site).config(), Request("reset", "job"))
    site.write("queue.json", [{"id": "b", "status": "done"}])
    before = job_files(site)
    assert (backend.perform(site.config(), plan).applied, job_files(site)) == (False, before)


def test_an_entry_marked_done_before_the_crash_stays_done(site):
    plan = configure_crashed_job(site, entries=[("b", "done")]).json("reset", "job", "--yes")
    assert ([change["kind"] for change in plan["changes"]], entry_statuses(site)) == (["manifest"], {"b": "done"})


def test_an_entry_whose_run_succeeded_is_not_requeued_without_force(site):
    configure_crashed_job(site, status="ok", finished_at=iso(time.time()))
    assert "succeeded" in expect_refusal(site, "--yes")[1]
    assert (site.run("reset", "job", "--to", "done", "--yes").returncode, entry_statuses(site)["b"]) == (0, "done")


def test_one_entry_can_be_chosen(site):
    configure_crashed_job(site, more='lock = "job.lock"', entries=[("b", "processing"), ("d", "processing")])
    assert site.run("reset", "job", "--entry", "d", "--yes").returncode == 0
    assert (entry_statuses(site), site.report().state) == ({"b": "processing", "d": "pending"}, "crashed")
    assert site.run("reset", "job", "--entry", "z", "--yes").returncode == 2


def test_a_format_that_we_do_not_write_says_what_to_change_by_hand(site):
    verdict, why = expect_refusal(configure_crashed_job(site, "queue.csv"), *FORCE)
    assert verdict == "blocked"
    assert f'change the status of entry b in {site.folder}/queue.csv from "processing" to "pending"' in why


def test_two_operators_at_once_make_one_change(site):
    configure_crashed_job(site)
    operators = [site.start("reset", "job", "--yes", "--json", stdout=subprocess.PIPE) for _ in range(4)]
    assert sum(json.loads(each.communicate()[0])["applied"] for each in operators) == 1
    assert (len(site.json("audit")["entries"]), entry_statuses(site)) == (1, AFTER)


def test_no_append_is_lost_during_a_reset(site):
    configure_crashed_job(site, "queue.jsonl")
    script = 'n=0; until [ -e stop ]; do n=$((n+1)); echo "{\\"id\\": \\"n$n\\", \\"status\\": \\"pending\\"}" >> queue.jsonl; sleep 0.001; done; echo $n'
    producer = site.spawn(["sh", "-c", script], stdout=subprocess.PIPE)
    assert site.run("reset", "job", "--yes").returncode == 0
    site.write("stop", "")
    expected = AFTER | {f"n{n + 1}": "pending" for n in range(int(producer.communicate()[0]))}
    assert entry_statuses(site) == expected


# For each line that it is given, it forks a reset that is killed at that write. Forking spares each one its imports.
KILL_AT_EACH_WRITE = """
import os, signal, sys
from console.config.load import load_config
from console.model.plan import Request
from console.actions import engine

WRITES = "write pwrite ftruncate truncate rename replace link unlink mkdir commit fsync executemany".split()

def count(frame, event, function):
    global left
    if event == "c_call" and function.__name__ in WRITES and "importlib" not in frame.f_code.co_filename:
        left -= not isinstance(function.__self__, (str, bytes)) and function.__module__ != "msgspec._core"
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    left, path = line.rstrip().split(" ", 1)
    left, config = int(left), load_config(path)
    plan = engine.propose(config, Request("reset", "job")).plan
    if os.fork() == 0:
        sys.setprofile(count)
        os._exit(not engine.perform(config, plan, "test").applied)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.parametrize("queue", FORMATS)
def test_killed_at_any_write_a_second_reset_finishes_the_work(site, queue):
    killer = site.spawn(
        [sys.executable, "-c", KILL_AT_EACH_WRITE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    for writes in range(200):
        (site.folder / str(writes)).mkdir()
        victim = configure_crashed_job(Site(site.folder / str(writes)), queue)
        victim.report()
        print(writes, victim.path, file=killer.stdin, flush=True)
        code = int(killer.stdout.readline())
        assert code in (0, -signal.SIGKILL)
        assert entry_statuses(victim) in (AFTER, dict(ENTRIES))
        assert not any(source.problems for source in victim.report().sources)
        plan = backend.plan(victim.config(), Request("reset", "job"))
        assert plan.status == "nothing_to_do" or engine.perform(victim.config(), plan, "test").applied
        report = victim.report()
        assert (entry_statuses(victim), report.state, len(report.runs)) == (AFTER, "failed", 1)
        if code == 0:
            break
    killer.communicate()
    assert 10 < writes < 199


@as_root
@pytest.mark.parametrize(
    ("spoil", "said"),
    [("cat /dev/zero > $1/fill 2>/dev/null; true", "full|space"), ("mount -o remount,ro $1", "read-only")],
)
def test_a_full_or_read_only_disk_changes_nothing_and_says_why(site, tmp_path_factory, spoil, said):
    configure_crashed_job(site).report()
    disk = tmp_path_factory.mktemp("disk")
    if subprocess.run(["unshare", "--mount", "mount", "-t", "tmpfs", "none", disk]).returncode:
        pytest.skip("can't mount in a private namespace")
    script = f"""mount -t tmpfs -o size=512k none $1 && cp -a $2/. $1 && {spoil}
        {site.command()[0]} -m console --config $1/config.toml reset job --yes 2>&1 | grep -iqE '{said}' || exit 10
        cmp $1/queue.json $2/queue.json && cmp $1/runs/1.json $2/runs/1.json"""
    assert subprocess.run(["unshare", "--mount", "sh", "-c", script, "sh", disk, site.folder]).returncode == 0


@pytest.fixture
def service_site():
    """Give a site that a service user can own, outside the test's folder, which no one else may enter."""
    folder = Path(tempfile.mkdtemp())
    yield Site(folder)
    shutil.rmtree(folder)


@as_root
def test_root_leaves_nothing_that_the_jobs_user_cannot_use(service_site):
    user = pwd.getpwnam("nobody")
    configure_crashed_job(
        service_site,
        more='user = "nobody"\nlock = "job.lock"\ncommand = "id -u > who"\ndone_when = { command = "id -u > probed; test -e who" }',
    )
    (service_site.folder / "queue.json").chmod(0o600)
    for path in (service_site.folder, *service_site.folder.rglob("*")):
        os.chown(path, user.pw_uid, user.pw_gid)
    sudo = {**os.environ, "SUDO_USER": "operator"}
    assert service_site.run("status", env=sudo).returncode == 1
    assert service_site.json("reset", "job", "--yes", env=sudo)["applied"]
    assert service_site.run("rerun", "job", *FORCE, "--wait", env=sudo).returncode == 0
    assert service_site.run("run", "job", env=sudo).returncode == 0
    assert {path.stat().st_uid for path in service_site.folder.rglob("*")} == {user.pw_uid}
    assert (service_site.folder / "queue.json").stat().st_mode & 0o777 == 0o600
    assert service_site.read("who") == service_site.read("probed") == f"{user.pw_uid}\n"
    assert {entry["user"] for entry in service_site.json("audit")["entries"]} == {"operator"}


@as_root
def test_under_sudo_a_job_whose_user_is_unknown_is_blocked(site):
    plan = configure_crashed_job(site).json("reset", "job", *FORCE, env={**os.environ, "SUDO_USER": "operator"})
    assert (plan["verdict"], plan["guards"][0]["name"]) == ("blocked", "user")
