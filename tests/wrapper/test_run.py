"""`runroll run`, with real processes, locks and signals."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
import time

import pytest
from msgspec.structs import replace

from console.host.processes import identify_process, live_process
from console.model.records import Outcome, Run
from console.state.writer import StateWriter
from tests.support import daily, daily_slot, wait_for


def configure_job(site, command, more=""):
    line = f"command = {json.dumps(command)}" if command else ""
    return site.configure(f'[jobs.job]\nschedule = "{daily()}"\n{line}\n{more}')


def outcomes(site):
    return [run.outcome for run in site.report().runs]


def start_and_wait_for_pid(site):
    """Start the wrapper, and return it with the pid that its job writes."""
    wrapper = site.start("run", "job")
    return wrapper, int(wait_for(lambda: site.read("pid")))


HOLD = "echo $$ > pid; echo x >> effects; until [ -e go ]; do sleep 0.05; done"


def test_success_is_silent_and_a_second_run_finds_it_done(site):
    configure_job(
        site,
        'echo noise; env | grep ^RUNROLL_ > seen; echo x >> effects; printf "items=3\\nnote=fine" > "$RUNROLL_RESULT"',
    )
    assert [
        (done.returncode, done.stdout + done.stderr) for done in (site.run("run", "job"), site.run("run", "job"))
    ] == [(0, "")] * 2
    first, second = site.json("show", "job")["runs"]
    assert (first["outcome"], first["items"], first["reason"], site.read(first["log"])) == ("ok", 3, "fine", "noise\n")
    assert (second["outcome"], first["id"] in second["reason"], site.read("effects")) == ("already_done", True, "x\n")
    seen = dict(line.removeprefix("RUNROLL_").split("=") for line in site.read("seen").splitlines())
    assert (seen["SLOT"], seen["DATE"], seen["KEY"], seen["RUN_ID"]) == (
        first["slot"],
        first["slot"][:10],
        first["key"],
        first["id"],
    )
    assert int(seen["LATE_SECONDS"]) >= 6 * 3600
    line = site.read("state/runroll.log").splitlines()[0]
    assert re.fullmatch(
        rf"job=job run={first['id']} scheduled={first['slot']} start=\S+Z end=\S+Z status=ok items=3", line
    )
    assert (site.folder / "state").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("command", "code"), [("echo why; exit 9", 9), (["no-such-program"], 127), ("kill -9 $$", 137)]
)
def test_the_ledger_and_the_wrapper_agree_on_the_exit_code(site, command, code):
    done = configure_job(site, command).run("run", "job")
    assert (done.returncode, site.report().last_run.exit_code, site.report().state) == (code, code, "failed")
    assert "status=failed" in done.stderr and ("why" in done.stderr) == (code == 9)


@pytest.mark.parametrize(("safety", "codes", "effects"), [("none", [9, 3], 1), ("idempotent", [9, 9], 2)])
def test_a_key_that_failed_runs_again_only_if_that_is_safe(site, safety, codes, effects):
    configure_job(site, "echo x >> effects; exit 9", f'safety = "{safety}"')
    assert ([site.run("run", "job").returncode for _ in codes], site.read("effects").count("x")) == (codes, effects)
    assert site.report().state == "failed"


def test_exit_0_without_the_output_is_a_failure(site):
    assert configure_job(site, "true", 'done_when = { file = "out/{date}" }').run("run", "job").returncode == 1
    assert "is not there" in site.report().last_run.reason


def test_a_probe_that_cannot_tell_is_not_a_success(site):
    configure_job(site, "true", 'done_when = { command = "exit 7" }').run("run", "job")
    assert site.report().state == "unknown"


def test_a_probe_that_finds_no_output_outranks_a_success_in_the_ledger(site):
    configure_job(site, 'touch "$RUNROLL_DATE.out"', 'safety = "atomic"\ndone_when = { file = "{date}.out" }').run(
        "run", "job"
    )
    next(site.folder.glob("*.out")).unlink()
    assert site.report().state == "mismatch"
    site.run("run", "job")
    assert [(run.outcome, run.trigger) for run in site.report().runs] == [("ok", "catch_up"), ("ok", "repair")]
    assert not site.report().attention


@pytest.mark.parametrize(("probe", "outcome"), [("{job}-{date}", "already_done"), ("always", "ok")])
def test_only_a_probe_that_names_this_runs_work_may_skip_it(site, probe, outcome):
    configure_job(site, "true", f'done_when = {{ file = "{probe}" }}')
    site.write("always", "")
    site.write(f"job-{time.strftime('%F', time.gmtime(time.time() - 6 * 3600))}", "")
    site.run("run", "job")
    assert outcomes(site) == [outcome]


def test_the_job_may_say_that_it_found_its_work_done(site):
    configure_job(site, 'echo outcome=already_done > "$RUNROLL_RESULT"').run("run", "job")
    assert outcomes(site) == ["already_done"]


def test_a_missing_requirement_fails_the_run_and_leaves_it_safe_to_try_again(site):
    configure_job(site, "echo x >> effects", 'requires_env = ["NEEDED"]')
    assert "$NEEDED is not set" in site.run("run", "job").stderr
    assert (site.run("run", "job", env={"NEEDED": "1"}).returncode, site.read("effects")) == (0, "x\n")


def test_a_background_process_keeps_neither_the_wrapper_nor_the_lock(site):
    site.configure('[jobs.job]\ncommand = "sleep 300 & echo $! >> pids"')
    try:
        assert [site.run("run", "job", timeout=60).returncode for _ in range(2)] == [0, 0]
        assert outcomes(site) == ["ok", "ok"]
    finally:
        for pid in site.read("pids").split():
            os.kill(int(pid), signal.SIGKILL)


def test_a_job_outlives_its_killed_wrapper_and_is_still_guarded(site):
    wrapper, pid = start_and_wait_for_pid(configure_job(site, HOLD, 'safety = "idempotent"'))
    wrapper.kill()
    wrapper.wait()
    try:
        assert site.report().state == "running"
        assert (site.run("run", "job").returncode, outcomes(site)) == (0, ["running", "skipped"])
        assert [
            site.json(action, "job", "--yes", "--force", "--reason", "x")["verdict"] for action in ("reset", "rerun")
        ] == ["blocked"] * 2
    finally:
        site.write("go", "")
    wait_for(lambda: live_process(pid) is None and site.report().state == "crashed")
    assert (site.run("run", "job").returncode, outcomes(site)) == (0, ["crashed", "skipped", "ok"])
    assert site.json("audit")["entries"][0]["user"] == "runroll run"


def test_our_open_run_whose_pid_has_a_newer_owner_has_crashed(site):
    stranger = identify_process(site.spawn(["sleep", "60"]).pid)
    earlier = replace(stranger, ticks=(stranger.ticks or 0) - 1)
    StateWriter(str(site.folder / "state")).save_runs(
        "job", Run(Outcome.RUNNING, time.time(), id="r", group=earlier, trigger="schedule")
    )
    assert configure_job(site, "true").report().state == "crashed"
    assert not site.json("stop", "job", "--yes")["applied"]
    assert live_process(stranger.pid)


def test_a_timeout_ends_the_whole_group(site):
    command = """sleep 60 & echo $! > pids; sh -c "trap '' TERM; sleep 60" & echo $! >> pids; wait"""
    assert configure_job(site, command, 'timeout = "1s"\nkill_after = "0.3s"').run("run", "job").returncode == 124
    assert (outcomes(site), [live_process(int(pid)) for pid in site.read("pids").split()]) == (
        ["timed_out"],
        [None, None],
    )


# As timeout(1) and a shell with job control do.
APART = f"{sys.executable} -S -c 'import os, time; os.setpgid(0, 0); print(os.getpid(), flush=True); time.sleep(60)'"


@pytest.mark.parametrize("ending", ["timeout", "stop", "killed"])
def test_a_worker_in_a_group_of_its_own_is_still_part_of_the_run(site, ending):
    wrapper, worker = start_and_wait_for_pid(
        configure_job(site, f"{APART} > pid; true", 'timeout = "3s"' * (ending == "timeout"))
    )
    try:
        if ending == "killed":
            wrapper.kill()
            wrapper.wait()
            os.kill(os.getsid(worker), signal.SIGKILL)
            assert site.report().state == "running"
        if ending != "timeout":
            assert site.run("stop", "job", "--yes").returncode == 0
        wrapper.wait()
        assert live_process(worker) is None
    finally:
        if live_process(worker):
            os.kill(worker, signal.SIGKILL)


def test_term_is_forwarded_and_the_lock_held_until_the_job_has_cleaned_up(site):
    cleanup = "touch cleaning; until [ -e go ]; do sleep 0.05; done; exit 5"
    wrapper, _ = start_and_wait_for_pid(configure_job(site, f"trap '{cleanup}' TERM; echo $$ > pid; sleep 60 & wait"))
    wrapper.terminate()
    wait_for((site.folder / "cleaning").exists)
    site.run("run", "job")
    site.write("go", "")
    assert (wrapper.wait(), outcomes(site)) == (5, ["failed", "skipped"])


def test_a_flood_of_output_is_capped_marked_and_not_held_in_memory(site):
    configure_job(site, "head -c 300000000 /dev/urandom | tr -d '\\n'; echo the end", 'max_log_size = "1MB"')
    done = site.run("run", "job", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (150 * 2**20,) * 2))
    with open(site.report().last_run.log, "rb") as file:
        kept = file.read()
    assert (done.returncode, len(kept) <= 2**20, b"output was cut" in kept, kept.endswith(b"the end\n")) == (
        0,
        True,
        True,
        True,
    )


def test_a_secret_that_the_job_prints_is_not_kept(site):
    done = configure_job(site, "echo $API_TOKEN; exit 1", 'env = { API_TOKEN = "quince-harbour-77" }').run("run", "job")
    assert "quince" not in done.stderr + site.read(site.report().last_run.log)


def test_fifty_at_once_on_a_new_state_folder_do_the_work_once(site):
    configure_job(site, "echo x >> effects; sleep 1")
    wrappers = [site.start("run", "job", stderr=subprocess.PIPE) for _ in range(50)]
    assert [(each.communicate()[1], each.returncode) for each in wrappers] == [(b"", 0)] * 50
    assert (site.read("effects"), outcomes(site).count("ok"), len(outcomes(site))) == ("x\n", 1, 50)
    assert not site.report().attention


def test_a_job_that_calls_itself_exits_2(site):
    assert configure_job(site, site.command("run", "job")).run("run", "job").returncode == 2


def test_the_jobs_own_lock_stops_a_run_unless_our_ancestor_holds_it(site):
    configure_job(site, "echo x >> effects", 'lock = "job.lock"')
    site.spawn(["flock", "job.lock", "sleep", "60"])
    wait_for(lambda: site.report().state == "running")
    site.run("run", "job")
    site.close()
    wait_for(lambda: site.report().state != "running")
    subprocess.run(["flock", site.folder / "job.lock", *site.command("run", "job")], check=True)
    assert (outcomes(site), site.read("effects")) == (["skipped", "ok"], "x\n")


def test_a_run_waits_for_an_action(site):
    configure_job(site, "true").report()
    (site.folder / "state/locks").mkdir(exist_ok=True)
    site.spawn(["flock", "state/locks/job.action", "flock", "state/locks/job.lock", "sh", "-c", "touch up; sleep 1.5"])
    wait_for((site.folder / "up").exists)
    assert (site.run("run", "job").returncode, outcomes(site)) == (0, ["ok"])


@pytest.mark.parametrize(("safety", "code", "effects"), [("guarded", 1, ""), ("idempotent", 0, "x\n")])
def test_if_the_start_cannot_be_recorded_only_an_idempotent_job_runs(site, safety, code, effects):
    configure_job(site, "echo x >> effects", f'safety = "{safety}"').report()
    before = site.folder.joinpath("state/runroll.db").read_bytes()
    done = site.run("run", "job", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert (done.returncode, site.read("effects"), "could not be recorded" in done.stderr) == (code, effects, True)
    assert site.folder.joinpath("state/runroll.db").read_bytes() == before


def test_old_history_and_logs_are_pruned_but_not_into_missed_slots(site):
    configure_job(site, "echo hello", 'keep_history = "3d"\nkeep_logs = "1d"')
    latest = daily_slot()
    old = [
        Run(Outcome.OK, latest - n * 86400, latest, slot=latest - n * 86400, id=str(n), trigger="schedule")
        for n in range(1, 9)
    ]
    StateWriter(str(site.folder / "state")).save_runs("job", *old)
    StateWriter(str(site.folder / "state")).save_runs(
        "job", replace(old[0], id="0", started=latest, slot=latest, outcome=Outcome.SKIPPED, skip="overlap")
    )
    os.utime(stale := site.write("state/logs/job/20200101T000000Z-old.log", "old"), (0, 0))
    site.run("run", "job")
    report = site.report(since=latest - 20 * 86400)
    assert ([run.id for run in report.runs[:2]], stale.exists(), "missed" in report.recent) == (
        ["2", "1"],
        False,
        False,
    )
