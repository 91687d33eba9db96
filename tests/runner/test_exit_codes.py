"""`exit_codes` gives a job's codes their meaning, in `run`, in its own ledger and in its scheduler's history."""

import pytest
from msgspec.structs import replace

from console.model.job import ExitCodes
from console.model.records import Outcome
from console.model.scheduler import History, SchedulerEntry
from console.rules.verdict import judge
from tests.rules import test_contract as sample
from tests.support import daily, daily_slot, utc

CODES = "exit_codes = { ok = [0, 24], skipped = [75], already_done = [3], permanent = [64] }"
JOB = f'[jobs.job]\nschedule = "{daily()}"\n{CODES}\n'


@pytest.mark.parametrize(
    ("code", "outcome", "exits"),
    [(24, "ok", 0), (75, "skipped", 0), (3, "already_done", 0), (64, "failed", 64), (5, "failed", 5)],
)
def test_run_records_the_real_code_with_its_meaning(site, code, outcome, exits):
    site.configure(f'{JOB}command = "exit {code}"')
    assert site.run("run", "job").returncode == exits
    report = site.report()
    assert [(run.outcome, run.exit_code) for run in report.runs] == [(outcome, code)]
    assert report.attention is bool(exits)


def test_a_rerun_that_is_waited_for_exits_0_for_a_good_code(site):
    site.configure(f'{JOB}command = "exit 24"')
    assert site.run("rerun", "job", "--yes", "--wait").returncode == 0


def test_a_good_code_does_not_excuse_missing_output(site):
    site.configure(f'{JOB}command = "exit 3"\ndone_when = {{ file = "out" }}')
    assert site.run("run", "job").returncode == 1
    assert site.report().last_run.reason == "it exited 3, but out is not there"


def test_a_skip_by_a_later_step_ends_the_run_and_the_earlier_steps_are_not_repeated(site):
    site.configure(
        f"""{JOB}steps = [
            {{ name = "mail", command = "echo mail >> did" }},
            {{ name = "fetch", command = "exit 3" }},
            {{ name = "load", command = "test -e ready || exit 75" }},
            {{ name = "tidy", command = "echo tidy >> did" }},
        ]"""
    )
    assert (site.run("run", "job").returncode, site.read("did"), site.report().state) == (0, "mail\n", "skipped")
    site.write("ready", "")
    assert (site.run("run", "job").returncode, site.read("did")) == (0, "mail\ntidy\n")
    assert not site.report().attention


def test_a_skip_does_not_make_good_a_failure(site):
    site.configure(f'{JOB}command = "test -e once && exit 75; touch once; exit 1"\nsafety = "idempotent"')
    assert [site.run("run", "job").returncode for _ in range(2)] == [1, 0]
    assert site.report().state == "failed"


def test_a_wrapped_jobs_own_record_of_a_declared_code_is_the_same_run(site):
    site.write(
        "job.sh",
        'echo "{\\"ts\\": \\"$(date -u +%FT%TZ)\\", \\"status\\": \\"failed\\", \\"rc\\": 3}" >> runs.jsonl; exit 3',
    )
    site.write("runs.jsonl", "")
    site.configure(f'{JOB}command = "sh job.sh"\nledger = "runs.jsonl"').run("run", "job")
    assert [run.outcome for run in site.report().runs] == ["already_done"]


@pytest.mark.parametrize(
    ("row", "state"),
    [
        ({"exit_code": 24}, "ok"),
        ({"exit_code": 24, "status": "ok"}, "ok"),
        ({"exit_code": 24, "status": "failed"}, "ok"),
        ({"exit_code": 0, "status": "failed"}, "failed"),
        ({"exit_code": 3}, "ok"),
        ({"exit_code": 75}, "skipped"),
        ({"exit_code": 64}, "failed"),
    ],
)
def test_the_codes_in_a_jobs_own_ledger_have_the_same_meaning(site, row, state):
    site.write_lines("runs.jsonl", [{"started_at": utc(daily_slot() + 1), **row}])
    assert site.configure(f'{JOB}ledger = "runs.jsonl"').report().state == state


@pytest.mark.parametrize(
    ("outcome", "calls_runroll", "state"),
    [(Outcome.FAILED, False, "ok"), (Outcome.FAILED, True, "failed"), (Outcome.TIMED_OUT, False, "failed")],
)
def test_so_do_a_schedulers_unless_they_are_the_wrappers_own(outcome, calls_runroll, state):
    entry = SchedulerEntry("job", "systemd", "systemd:job.timer", calls_runroll=calls_runroll)
    job = replace(sample.JOB, scheduler=entry, exit_codes=ExitCodes(already_done=(3,)))
    logged = History(sample.reading("scheduler", sample.run(5, outcome, exit_code=3, origin="scheduler")))
    evidence = sample.evidence(sample.run(3), sample.run(4), job=job, history=logged)
    assert judge(evidence, sample.SINCE, sample.NOW, sample.probe).report.state == state
