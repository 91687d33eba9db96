"""Histories that could be misread as "never started" or as "done"."""

import json
import os
import signal
import time
from unittest.mock import patch

import pytest

from console.host.processes import identify_process
from console.model.notes import Wrapped
from console.model.records import Outcome, Run, StepRecord
from console.state.writer import StateWriter
from console.text.words import iso
from console.wrapper.run import Wrapper
from tests.support import daily, wait_for

EFFECT = "echo x >> effects"
NOW = "$(date -u +%FT%TZ)"
FORCE = ("--yes", "--wait", "--force", "--reason", "sure")


def configure_job(site, command, more="", schedule=None):
    when = "" if schedule == "" else f'schedule = "{schedule or daily()}"'
    return site.configure(f"[jobs.job]\n{when}\ncommand = {json.dumps(command)}\n{more}")


def exit_codes_of_runs(site, count):
    """Run the job this many times, and return each exit code."""
    return [site.run("run", "job").returncode for _ in range(count)]


def outcomes(site):
    return [run.outcome for run in site.report().runs]


def test_a_command_whose_output_could_not_be_checked_is_not_run_again(site):
    configure_job(site, EFFECT, 'done_when = { command = "test -e online && test -e effects || exit 7" }')
    assert exit_codes_of_runs(site, 2) == [0, 3]
    assert not site.json("rerun", "job", "--yes")["applied"]
    site.write("online", "")
    assert (exit_codes_of_runs(site, 1), site.read("effects"), outcomes(site)[-1]) == ([0], "x\n", "already_done")
    assert not site.report().attention


@pytest.mark.parametrize(
    ("status", "second"), [("running", 3), ("failed", 3), ("puzzling", 3), ("skipped", 0), ("ok", 0)]
)
def test_a_command_that_exited_0_is_not_run_again_whatever_its_own_record_says(site, status, second):
    configure_job(
        site, f"""{EFFECT}; echo '{{"started_at": "'{NOW}'", "status": "{status}"}}' > m.json""", 'manifests = "m.json"'
    )
    assert exit_codes_of_runs(site, 2) == [0, second]
    assert (site.json("rerun", "job", "--yes")["verdict"], site.read("effects")) == ("needs_force", "x\n")


def test_steps_that_all_exited_0_are_no_checkpoints_if_the_jobs_own_record_stayed_open(site):
    command = json.dumps(f"""echo '{{"started_at": "'{NOW}'", "status": "running"}}' > m.json""")
    steps = f'steps = [{{ name = "a", command = {command} }}]'
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\nmanifests = "m.json"\n{steps}')
    assert (exit_codes_of_runs(site, 2), site.report().attention) == ([0, 3], True)


def test_an_earlier_success_does_not_cover_for_a_repair_that_failed(site, server):
    more = 'safety = "guarded"\ndone_when = { file = "{date}.out" }\nping_url = { file = "url" }'
    configure_job(site, 'touch "$RUNROLL_DATE.out"; test ! -e broken', more).write("url", server.ping_url)
    site.run("run", "job")
    next(site.folder.glob("*.out")).unlink()
    site.write("broken", "")
    assert (exit_codes_of_runs(site, 2), site.report().state, server.pings.count("0")) == ([1, 1], "failed", 1)


def test_an_earlier_success_does_not_cover_for_a_forced_rerun_that_failed(site):
    configure_job(site, f"{EFFECT}; test ! -e broken").run("run", "job")
    site.write("broken", "")
    assert (site.run("rerun", "job", *FORCE).returncode, exit_codes_of_runs(site, 1)) == (1, [3])
    assert (site.report().state, site.read("effects")) == ("failed", "x\nx\n")


def test_a_job_that_exits_0_on_term_has_not_succeeded(site, server):
    configure_job(site, "trap 'exit 0' TERM; touch up; sleep 60 & wait", 'ping_url = { file = "url" }')
    site.write("url", server.ping_url)
    wrapper = site.start("run", "job")
    wait_for((site.folder / "up").exists)
    wrapper.terminate()
    assert (wrapper.wait(), site.report().state, server.pings) == (0, "unknown", ["start", "log"])
    assert site.json("rerun", "job", "--dry-run")["summary"].endswith("with no result on record.")


def test_a_step_that_exits_0_on_term_is_no_checkpoint(site):
    first = """{ name = "a", command = "trap 'exit 0' TERM; touch up; sleep 60 & wait" }"""
    wrapper = site.configure(f'[jobs.job]\nsteps = [{first}, {{ name = "b", command = "true" }}]').start("run", "job")
    wait_for((site.folder / "up").exists)
    wrapper.terminate()
    wrapper.wait()
    plan = site.json("rerun", "job", "--dry-run")
    assert (plan["verdict"], plan["steps"][0]["will"]) == ("needs_force", "run")


def test_no_step_starts_after_a_signal_that_came_during_its_probe(site):
    probe = "touch up; until [ -e go ]; do sleep 0.02; done; exit 1"
    site.configure(f'[jobs.job]\nsteps = [{{ name = "a", command = "true", done_when = {{ command = "{probe}" }} }}]')
    wrapper = site.start("run", "job")
    wait_for((site.folder / "up").exists)
    wrapper.terminate()
    site.write("go", "")
    assert (wrapper.wait(), site.report().last_run.steps) == (143, ())


def test_force_covers_only_the_steps_that_the_plan_warned_of(site):
    flaky = "test -e asked && exit 7; test -e armed && touch asked; grep -qs x effects || exit 1"
    first = '{ name = "a", command = "test ! -e second || { rm second; touch asked; }", safety = "idempotent" }'
    second = f'{{ name = "b", command = "{EFFECT}; exit 1", done_when = {{ command = "{flaky}" }} }}'
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\nsteps = [{first}, {second}]').run("run", "job")
    site.path.write_text(site.path.read_text() + 'max_lateness = "1m"\n')
    site.write("second", "")
    assert (site.run("rerun", "job", "--from", "a", *FORCE).returncode, site.read("effects")) == (3, "x\n")


def test_a_run_with_no_slot_is_known_again_however_long_its_probe_took(site):
    configure_job(
        site, f"{EFFECT}; exit 1", 'done_when = { command = "test -e effects || sleep 1.1; false" }', schedule=""
    )
    site.run("run", "job")
    assert (site.json("rerun", "job", "--yes")["verdict"], site.read("effects")) == ("needs_force", "x\n")


def test_runs_with_no_slot_in_one_second_are_separate_work(site):
    config = configure_job(site, "test ! -e broken", 'safety = "idempotent"', schedule="").config()
    second, began = int(time.time()) - 10, time.monotonic()
    with patch("time.time", lambda: second + (time.monotonic() - began) / 1000):
        ended = [Wrapper(config, config.job("job"), os.environ).run() for _ in range(2)]
        assert (ended, site.report().state) == ([0, 0], "ok")
        site.write("broken", "")
        Wrapper(config, config.job("job"), os.environ).run()
    (site.folder / "broken").unlink()
    assert (site.run("rerun", "job", "--yes", "--wait").returncode, site.report().state) == (0, "ok")
    keys = [run.key for run in site.report().runs]
    assert (len(set(keys[:3])), keys[3]) == (3, keys[2])


def test_the_rerun_of_a_run_with_no_slot_is_checked_for_the_output_of_its_first_time(site):
    more = 'safety = "atomic"\ndone_when = { file = "{slot}.out" }'
    config, real = (
        configure_job(site, 'test -e fixed && touch "$RUNROLL_SLOT.out"', more, schedule="").config(),
        time.time,
    )
    with patch("time.time", lambda: real() - 600):
        Wrapper(config, config.job("job"), os.environ).run()
    site.write("fixed", "")
    assert (site.run("rerun", "job", "--yes", "--wait").returncode, site.report().state) == (0, "ok")


@pytest.mark.parametrize(("status", "ping"), [("failed", "log"), ("running", "log"), ("ok", "0")])
def test_exit_0_is_no_success_ping_if_the_jobs_own_record_says_otherwise(site, server, status, ping):
    site.write("url", server.ping_url)
    site.write_lines("runs.jsonl", [{"started_at": iso(time.time() + 1), "status": "failed"}] * (status == "ok"))
    command = f"""echo '{{"started_at": "'{NOW}'", "status": "{status}"}}' >> runs.jsonl"""
    configure_job(site, command, 'ledger = "runs.jsonl"\nping_url = { file = "url" }', schedule="")
    assert (exit_codes_of_runs(site, 1), server.pings) == ([0], ["start", ping])


@pytest.mark.parametrize(
    ("takes_it", "outcome"), [("mkdir lock || exit 0", "unknown"), ("mkdir -p lock; echo $$ > lock/pid", "ok")]
)
def test_a_job_that_gives_up_at_a_lock_left_by_a_crash_has_not_succeeded(site, takes_it, outcome):
    site.write("lock/pid", "")
    configure_job(site, f"{takes_it}; {EFFECT}", 'lock = { path = "lock", kind = "dir" }').run("run", "job")
    assert outcomes(site) == [outcome]


def configure_overdue_hourly_job(site):
    configure_job(site, EFFECT, schedule="every 1h")
    store, then = StateWriter(str(site.folder / "state")), time.time() - 3 * 3600
    store.save_runs("job", Run(Outcome.OK, then, then, id="old", key=f"job:{iso(then)}", trigger="schedule"))
    store.add_notes(Wrapped("job", then))
    return site


def test_the_missed_run_of_an_interval_is_ready_to_rerun_once(site):
    configure_overdue_hourly_job(site)
    assert [site.run("rerun", "job", "--yes", "--wait").returncode for _ in range(2)] == [0, 3]
    assert (site.read("effects"), site.report().attention) == ("x\n", False)


@pytest.mark.parametrize("schedule", ["every 1h", daily()])
def test_a_catchup_that_another_overtook_runs_nothing(site, schedule):
    """The first is held in the job ahead, whose own command does the other job's catching up."""
    configure_overdue_hourly_job(site)
    then = time.time() - 30 * 3600
    store = StateWriter(str(site.folder / "state"))
    store.save_runs("first", Run(Outcome.OK, then, then, id="old", trigger="schedule"))
    store.save_runs("job", Run(Outcome.OK, then, then, id="old", trigger="schedule"))
    store.add_notes(Wrapped("first", then))
    first = f'[jobs.first]\nschedule = "{daily()}"\npriority = 9\ncommand = {json.dumps(site.command("run", "job"))}'
    configure_job(site, f"{EFFECT}; exit 1", f'safety = "guarded"\n{first}', schedule)
    assert [each["name"] for each in site.json("catchup", "--stagger", "0s")["jobs"]] == ["first", "job"]
    assert site.read("effects") == "x\n"


def test_a_live_run_still_counts_after_the_clock_is_stepped_back(site):
    worker, ahead = site.spawn(["sleep", "60"]), time.time() + 600
    step = StepRecord("job", Outcome.RUNNING, ahead)
    run = Run(Outcome.RUNNING, ahead, id="r", group=identify_process(worker.pid), steps=(step,), trigger="schedule")
    StateWriter(str(site.folder / "state")).save_runs("job", run)
    configure_job(site, EFFECT, 'safety = "guarded"')
    assert (exit_codes_of_runs(site, 1), site.json("rerun", "job", *FORCE)["verdict"], site.read("effects")) == (
        [0],
        "blocked",
        "",
    )
    assert (site.run("stop", "job", "--yes").returncode, worker.wait(30)) == (0, -signal.SIGTERM)


def test_attempts_keep_their_order_when_the_clock_is_stepped_back(site):
    config = configure_job(site, f"{EFFECT}; test -e fixed", 'safety = "guarded"').config()
    real = time.time
    with patch("time.time", lambda: real() + 40):
        Wrapper(config, config.job("job"), os.environ).run()
    site.write("fixed", "")
    assert (exit_codes_of_runs(site, 2), site.read("effects")) == ([0, 0], "x\nx\n")


def test_pruning_keeps_the_success_that_a_weekly_key_rests_on(site):
    more = 'run_key = "{week}"\ntype = "moment"\nkeep_history = "1d"'
    config = configure_job(site, EFFECT, more, schedule="0 8 * * *").config()
    monday = 1780300800  # 2026-06-01 08:00 UTC
    for hours in (0, 2 * 24 + 5, 3 * 24):  # the second start is too late to run
        with patch("time.time", lambda now=monday + hours * 3600: now):
            Wrapper(config, config.job("job"), os.environ).run()
    assert site.read("effects") == "x\n"


@pytest.mark.parametrize(("target", "outcome"), [("/login", "unknown"), ("/{date}/", "already_done")])
def test_a_page_that_redirects_to_another_does_not_count_as_there(site, server, target, outcome):
    target = target.format(date=time.strftime("%F", time.gmtime(time.time() - 6 * 3600)))
    server.script = [(302, "", {"Location": target}), (200, "hello")] * 2
    configure_job(site, "true", f'done_when = {{ url = "{server.url}/{{date}}.html" }}').run("run", "job")
    assert outcomes(site) == [outcome]
