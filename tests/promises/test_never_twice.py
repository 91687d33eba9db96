"""No work is done twice unforced, and no entry is taken from a live worker."""

import json
import os
import pwd
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress

import pytest

from tests.support import DAY, Site, daily, daily_slot, is_alive, utc, wait_for

FORCE = ("--yes", "--force", "--reason", "test")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")

WORKER = """
import json, os, sys, time
if os.path.exists("fail-early"):
    sys.exit(1)
queue = json.load(open("q.json"))
if queue and queue[0]["status"] == "pending":
    queue[0]["status"] = "processing"
    json.dump(queue, open("q.json", "w"))
    open("claimed", "w").close()
    if os.path.exists("fail-late"):
        sys.exit(1)
    while os.path.exists("hold"):
        time.sleep(0.02)
    print("charged", file=open("effects", "a"))
    queue[0]["status"] = "done"
    json.dump(queue, open("q.json", "w"))
"""


def with_shared_queue(site, other='command = ["%s", "other.py"]'):
    """Configure two jobs whose workers read one queue."""
    site.write("work.py", WORKER)
    site.write("other.py", WORKER)
    site.write("q.json", [])
    job = f'[jobs.job]\ncommand = ["{sys.executable}", "work.py"]\n'
    return site.configure(
        f'queue = "q.json"\nsafety = "guarded"\n{job}[jobs.other]\n{other.replace("%s", sys.executable)}'
    )


def run_with_flag(site, flag):
    """Run the job while a file exists that tells its worker how to behave."""
    path = site.write(flag, "")
    site.run("run", "job")
    path.unlink()


def start_worker_with_entry(site, argv):
    """Start a worker, and wait until it has claimed the queue's only entry."""
    site.write("q.json", [{"id": "a", "status": "pending"}])
    site.write("hold", "")
    worker = site.spawn(argv)
    wait_for((site.folder / "claimed").exists)
    return worker


@pytest.mark.parametrize("earlier", ["failure", "crash"])
@pytest.mark.parametrize("worker", ["another job", "by hand"])
def test_an_old_failure_proves_nothing_about_an_entry_that_another_worker_has(site, worker, earlier):
    with_shared_queue(site)
    if earlier == "failure":
        run_with_flag(site, "fail-early")
    else:
        site.write("work.py", "import os; os.kill(os.getppid(), 9)")
        site.run("run", "job")
        site.write("work.py", WORKER)
    process = start_worker_with_entry(
        site, site.command("run", "other") if worker == "another job" else [sys.executable, "work.py"]
    )
    assert site.json("reset", "job", "--yes")["verdict"] in ("blocked", "needs_force")
    assert site.run("run", "job", timeout=30).returncode == 0
    (site.folder / "hold").unlink()
    process.wait(30)
    assert site.read("effects") == "charged\n"


def test_an_entry_that_another_job_is_working_on_is_not_stuck(site):
    process = start_worker_with_entry(with_shared_queue(site), site.command("run", "other"))
    kinds = site.open_kinds("job")
    (site.folder / "hold").unlink()
    assert (kinds, process.wait(30)) == ([], 0)


def test_an_entry_claimed_after_a_failure_by_a_worker_that_nothing_shows_needs_force(site):
    run_with_flag(with_shared_queue(site), "fail-early")
    site.write("q.json", [{"id": "a", "status": "processing"}])
    site.run("run", "job")
    assert (site.json("reset", "job", "--yes")["verdict"], site.read("effects")) == ("needs_force", "")


def test_an_entry_that_was_in_processing_before_a_crash_is_not_that_runs(site):
    with_shared_queue(site).write("q.json", [{"id": "a", "status": "processing"}])
    site.write("work.py", "import os; os.kill(os.getppid(), 9)")
    site.run("run", "job")
    assert site.json("reset", "job", "--entry", "a", "--yes")["verdict"] == "needs_force"


def test_an_entry_that_a_failed_run_left_is_taken_up_by_the_next(site):
    with_shared_queue(site).write("q.json", [{"id": "a", "status": "pending"}])
    run_with_flag(site, "fail-late")
    assert site.run("run", "job").returncode == 0
    assert (site.read("effects"), json.loads(site.read("q.json"))[0]["status"]) == ("charged\n", "done")


def test_a_proof_is_used_once(site):
    with_shared_queue(site).write("q.json", [{"id": "a", "status": "pending"}])
    run_with_flag(site, "fail-late")
    assert site.run("reset", "job", "--yes").returncode == 0
    site.write("q.json", [{"id": "a", "status": "processing"}])
    assert site.json("reset", "job", "--yes")["verdict"] == "needs_force"


@pytest.fixture
def worker_pid(site):
    """Give a function that waits for the worker's pid, and end that process with the test."""
    yield lambda: int(wait_for(lambda: site.read("worker")))
    with suppress(ValueError, ProcessLookupError):
        os.kill(int(site.read("worker")), signal.SIGKILL)


ESCAPES = {
    "background": "sh worker.sh &",
    "setsid": f"{sys.executable} -c 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])' sh worker.sh &",
    "no variables": "env -i /bin/sh worker.sh &",
}


def with_escaping_worker(site, how, then, more=""):
    """Configure a job that starts a worker in one of the ESCAPES ways, and then runs `then`."""
    site.write("worker.sh", "echo $$ > worker; exec sleep 100")
    command = f"echo x >> starts; {ESCAPES[how]} until [ -s worker ]; do sleep 0.02; done; {then}"
    return site.configure(f'[jobs.job]\nschedule = "{daily()}"\nsafety = "guarded"\ncommand = """{command}"""\n{more}')


@pytest.mark.parametrize("how", ESCAPES)
@pytest.mark.parametrize("then", ["exit 1", "kill -9 $PPID $$"])
def test_nothing_starts_beside_what_a_failed_run_left_and_stop_ends_it(site, worker_pid, how, then):
    with_escaping_worker(site, how, then).run("run", "job")
    pid = worker_pid()
    assert (site.run("run", "job").returncode, site.run("rerun", "job", "--yes").returncode) == (0, 3)
    assert (site.read("starts"), is_alive(pid)) == ("x\n", True)
    assert (site.run("stop", "job", "--yes").returncode, is_alive(pid)) == (0, False)
    assert site.json("rerun", "job", "--dry-run")["verdict"] == "ready"


@pytest.mark.parametrize("how", ESCAPES)
def test_a_timeout_ends_every_descendant(site, worker_pid, how):
    code = with_escaping_worker(site, how, "sleep 100", 'timeout = "2s"').run("run", "job").returncode
    assert (code, is_alive(worker_pid())) == (124, False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt its descendants")
def test_an_orphan_with_no_trace_of_the_run_is_still_the_runs(site, worker_pid):
    site.write("worker.sh", "echo $$ > worker; exec sleep 100")
    command = "(env -i setsid /bin/sh worker.sh > /dev/null 2>&1 &); until [ -s worker ]; do sleep 0.02; done; exit 1"
    site.configure(f'[jobs.job]\ncommand = "{command}"').run("run", "job")
    assert (site.run("stop", "job", "--yes").returncode, is_alive(worker_pid())) == (0, False)


def test_a_daemon_left_by_a_success_holds_nothing_up(site, worker_pid):
    with_escaping_worker(site, "setsid", "exit 0").run("run", "job")
    site.configure('[jobs.job]\ncommand = "echo x >> starts; sleep 100"\ntimeout = "0.3s"').run("run", "job")
    assert (site.read("starts"), is_alive(worker_pid())) == ("x\nx\n", True)


def test_a_slot_that_waits_for_a_rerun_of_another_is_run_afterwards(site):
    command = "echo $RUNROLL_SLOT >> ran; while [ -e hold ]; do sleep 0.02; done"
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "{command}"').write("hold", "")
    assert site.run("rerun", "job", "--slot", utc(daily_slot(1)), *FORCE).returncode == 0
    waiting = site.start("run", "job")
    wait_for((site.folder / "state/locks/job.waiting").exists)
    (site.folder / "hold").unlink()
    assert (waiting.wait(30), site.read("ran").split()) == (0, [utc(daily_slot(1)), utc(daily_slot())])


def with_three_steps(site, write='safety = "guarded"'):
    """Configure a job that cleans, writes and pushes. The push fails until the file `online` exists."""
    steps = [
        ("clean", "rm -f post", 'safety = "idempotent"'),
        ("write", "touch post", write),
        ("push", "test -e online && cp post pushed", 'safety = "idempotent"'),
    ]
    tables = "".join(
        f'[[jobs.job.steps]]\nname = "{name}"\ncommand = "echo {name} >> ran; {command}"\n{more}\n'
        for name, command, more in steps
    )
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\n{tables}').run("run", "job")
    site.write("online", "")
    site.write("ran", "")
    return site


@pytest.mark.parametrize("command", [("run", "job"), ("rerun", "job", "--yes", "--wait")])
def test_a_resume_starts_at_the_first_unfinished_step(site, command):
    assert with_three_steps(site).run(*command).returncode == 0
    assert (site.read("ran"), (site.folder / "pushed").exists()) == ("push\n", True)


def test_a_step_that_runs_again_voids_the_checkpoints_after_it(site):
    assert with_three_steps(site).run("rerun", "job", "--from", "clean", "--yes", "--wait").returncode == 0
    assert site.read("ran").split() == ["clean", "write", "push"]


def test_from_needs_force_to_repeat_an_unsafe_step_and_names_the_steps(site):
    assert with_three_steps(site, "").json("rerun", "job", "--from", "clean", "--yes")["verdict"] == "needs_force"
    wrong = site.run("rerun", "job", "--from", "nope")
    assert (wrong.returncode, "clean, write, push" in wrong.stderr, site.read("ran")) == (2, True, "")


def test_from_needs_force_to_skip_a_step_that_never_finished(site):
    site.configure(
        f'[jobs.job]\nschedule = "{daily()}"\nsteps = [{{ name = "a", command = "false" }}, {{ name = "b", command = "touch b" }}]'
    )
    site.run("run", "job")
    assert site.json("rerun", "job", "--from", "b", "--yes")["verdict"] == "needs_force"
    assert (site.run("rerun", "job", "--from", "b", "--wait", *FORCE).returncode, (site.folder / "b").exists()) == (
        0,
        True,
    )


@pytest.mark.parametrize(("dies_in", "verdict"), [("claim", "ready"), ("mail", "needs_force")])
def test_reset_needs_force_once_an_unsafe_step_has_started(site, dies_in, verdict):
    site.write("q.json", [{"id": "a", "status": "pending"}])
    site.write("claimed.json", [{"id": "a", "status": "processing"}])
    claim = f'{{ name = "claim", safety = "guarded", command = "cp claimed.json q.json; test {dies_in} != claim" }}'
    site.configure(f'[jobs.job]\nqueue = "q.json"\nsteps = [{claim}, {{ name = "mail", command = "false" }}]').run(
        "run", "job"
    )
    assert site.json("reset", "job", "--dry-run")["verdict"] == verdict


def test_reset_of_a_job_with_no_steps_says_that_the_entry_starts_again(site):
    with_shared_queue(site).write("q.json", [{"id": "a", "status": "pending"}])
    run_with_flag(site, "fail-late")
    done = site.run("reset", "job", "--dry-run")
    assert (done.returncode, "worked again from the start" in done.stdout) == (0, True)


def with_missed_slot(site, command):
    site.write_lines(
        "runs.jsonl",
        [
            {"started_at": utc(daily_slot(n) + 1), "scheduled_for": utc(daily_slot(n)), "status": "ok"}
            for n in (3, 1, 0)
        ],
    )
    return site.configure(
        f'[jobs.job]\nschedule = "{daily()}"\ntype = "sequence"\nledger = "runs.jsonl"\ndone_when = {{ command = "true" }}\ncommand = """{command}"""'
    )


def test_every_command_aims_at_a_sequences_oldest_open_slot_and_names_its_date(site):
    plan, hole = with_missed_slot(site, "true").json("rerun", "job", "--dry-run"), utc(daily_slot(2))
    assert (plan["slot"], hole[:10] in plan["summary"]) == (hole, True)
    assert site.json("show", "job", "--verify")["verify"]["slot"] == hole


def test_a_rerun_that_did_another_day_leaves_the_gap_open(site):
    row = f'{{\\\\"started_at\\\\": $(date +%s), \\\\"scheduled_for\\\\": \\\\"{utc(daily_slot())}\\\\", \\\\"status\\\\": \\\\"ok\\\\"}}'
    with_missed_slot(site, f'sleep 1; echo "{row}" >> runs.jsonl').run("rerun", "job", "--wait", *FORCE)
    assert site.open_kinds() == ["duplicate", "failed"]
    assert site.json("rerun", "job", "--dry-run")["slot"] == utc(daily_slot(2))


def test_a_plan_says_when_the_output_already_exists(site):
    site.configure(
        f'[jobs.job]\nschedule = "{daily()}"\ncommand = "touch $RUNROLL_DATE; false"\ndone_when = {{ file = "{{date}}" }}'
    ).run("run", "job")
    assert "its output already exists" in site.run("rerun", "job", "--dry-run").stdout


def second_config(site, command):
    other = Site(site.folder)
    other.path = site.folder / "other.toml"
    return other.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "{command}"')


def test_two_configs_with_one_job_name_are_refused_with_both_named(site):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "echo a >> ran"').run("run", "job")
    other = second_config(site, "echo b >> ran")
    for command in (("run", "job"), ("rerun", "job", *FORCE), ("status",), ("doctor",)):
        done = other.run(*command)
        assert (
            done.returncode and "other.toml" in done.stdout + done.stderr and "config.toml" in done.stdout + done.stderr
        )
    assert (site.read("ran"), site.run("status").returncode) == ("a\n", 0)


@pytest.mark.parametrize("old", ["removed", "emptied", "a copy"])
def test_a_config_that_is_moved_keeps_its_history(site, old):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "echo a >> ran"').run("run", "job")
    other = second_config(site, "echo a >> ran" if old == "a copy" else "echo b >> ran")
    if old == "removed":
        site.path.unlink()
    elif old == "emptied":
        site.configure("")
    assert (other.run("run", "job").returncode, other.run("status").returncode, site.read("ran")) == (0, 0, "a\n")


@pytest.fixture
def shared_site():
    site = Site(tempfile.mkdtemp())  # pytest's own folders are closed to other users
    site.folder.chmod(0o777)
    site.write("ran", "").chmod(0o666)
    yield site
    shutil.rmtree(site.folder)


def run_as_nobody(site, table):
    site.path.write_text(f'state_dir = "{{user}}"\n{table}user = "nobody"')
    (site.folder / "nobody").mkdir()
    os.chown(site.folder / "nobody", pwd.getpwnam("nobody").pw_uid, -1)
    site.run("run", "job")
    site.path.write_text(f'state_dir = "{{user}}"\n{table}')


@as_root
def test_root_acts_as_the_account_that_has_been_running_a_job(shared_site):
    site = shared_site
    run_as_nobody(site, f'[jobs.job]\nschedule = "{daily()}"\ncommand = "id -un >> ran"\n')
    assert (site.run("run", "job").returncode, site.json("rerun", "job", "--yes")["verdict"]) == (0, "needs_force")
    site.run("rerun", "job", "--wait", *FORCE)
    assert site.read("ran") == "nobody\nnobody\n"


@as_root
def test_a_job_that_two_accounts_have_run_is_unknown_and_roots_runs_go_on(shared_site):
    site, table = shared_site, '[jobs.job]\ncommand = "id -un >> ran"\n'
    site.path.write_text(f'state_dir = "{{user}}"\n{table}')
    site.run("run", "job")
    run_as_nobody(site, table)
    assert (site.job()["state"], site.json("rerun", "job", *FORCE)["verdict"]) == ("unknown", "blocked")
    assert (site.run("run", "job").returncode, site.read("ran").split()) == (0, ["root", "nobody", "root"])


def run_for_three_days(site, more):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "echo $RUNROLL_SLOT >> ran"\n{more}')
    for days in (2, 1, 0):
        site.run_shifted(-days * DAY, "run", "job")
    return site


def test_a_jump_of_the_clock_prunes_nothing(site):
    run_for_three_days(site, "")
    for days in (730, 731, 732):
        site.run_shifted(days * DAY, "run", "job")
    assert [run["outcome"] for run in site.json("show", "job")["runs"]] == ["ok"] * 3
    assert len(list((site.folder / "state/logs/job").iterdir())) == 6


def test_future_records_use_up_no_slot_and_can_be_voided(site):
    run_for_three_days(site, 'type = "sequence"').run_shifted(730 * DAY, "run", "job")
    site.write("ran", "")
    held = site.run_shifted(DAY, "run", "job")
    assert (held.returncode, "runroll void job" in held.stderr, site.open_kinds()) == (3, True, ["unknown"])
    assert site.json("void", "job", "--yes")["verdict"] == "needs_force"
    assert os.listdir(site.json("void", "job", *FORCE)["backup"]) == ["void.json"]
    assert (site.open_kinds(), site.run_shifted(DAY, "run", "job").returncode) == ([], 0)
    assert site.read("ran").split() == [utc(daily_slot(-1))]


def test_a_future_row_in_the_jobs_own_ledger_is_voided_without_touching_the_file(site):
    site.write_lines("runs.jsonl", [{"ts": utc(time.time() + seconds), "status": "ok"} for seconds in (-60, 730 * DAY)])
    before = site.configure('[jobs.job]\nledger = "runs.jsonl"').read("runs.jsonl")
    assert (site.open_kinds(), site.run("void", "job", *FORCE).returncode) == (["unknown"], 0)
    assert (site.open_kinds(), site.read("runs.jsonl")) == ([], before)


def test_a_clock_that_is_before_all_history_starts_nothing(site):
    run_for_three_days(site, 'type = "sequence"').write("ran", "")
    assert (site.run_shifted(-730 * DAY, "run", "job").returncode, site.run("run", "job").returncode) == (3, 0)
    assert (site.read("ran"), site.open_kinds()) == ("", [])


def test_a_lost_store_is_not_taken_for_a_job_that_never_ran(site):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "echo x >> ran; false"').run("run", "job")
    (site.folder / "state/runroll.db").unlink()
    assert "its record is lost" in site.run_shifted(10, "status").stdout
    assert [site.run("run", "job").returncode for _ in range(2)] == [3, 3]
    assert (site.json("rerun", "job", "--yes")["verdict"], site.read("ran")) == ("needs_force", "x\n")
    assert (site.run_shifted(DAY, "run", "job").returncode, site.read("ran")) == (1, "x\nx\n")
