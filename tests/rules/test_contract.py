"""What every rule in the registry must do, and what becomes of a rule that is new or that raises."""

import subprocess
import sys
import time
from copy import deepcopy

import pytest
from msgspec.structs import replace

from console.model.evidence import Evidence, LiveProcess, LockStatus, MonitorStatus, ProcessEvidence, StoredHistory
from console.model.job import Expectations, Job, JobType, Source
from console.model.notes import Ack, Ping
from console.model.plan import ProbeResult
from console.model.records import Beat, Entry, Location, Outcome, Phase, Reading, Run, SourceReport
from console.model.registry import UnknownNameError
from console.model.scheduler import History
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import build_facts
from console.rules.findings import RULES, rules_needed_to_start
from console.rules.verdict import judge
from console.state.reader import StateReader
from console.state.writer import StateWriter
from tests.support import DAY, at, daily, daily_slot, utc

NOW = at("2026-06-05T12:00Z")
SINCE = NOW - 2 * DAY
JOB = Job(
    "job",
    schedule=("0 8 * * *",),
    ledger=(Source("ledger", "runs.jsonl"),),
    heartbeat=(Source("heartbeat", "beat", max_age=3600),),
    ping_url="https://example.com/ping",
)


def slot(day):
    return at(f"2026-06-{day:02}T08:00Z")


def run(day, outcome=Outcome.OK, delay=1, **fields):
    started = slot(day) + delay
    ended = None if outcome is Outcome.RUNNING else started + 10
    return Run(outcome, started, ended, **fields)


def reading(role, *items, problems=()):
    first = items[0].time if items and isinstance(items[0], Run) else None
    return Reading(items, SourceReport(role, role, records=len(items), problems=problems), first)


def entry(phase, place=0, **fields):
    return Entry("e1", str(phase), phase, Location("queue", "json", (place,)), **fields)


def evidence(*runs, stored=(), notes=(), **fields):
    """Return the evidence of a healthy daily job, with these runs in place of its last, and these fields changed."""
    healthy = Evidence(
        JOB,
        StoredHistory(reading("own", *stored), (Ping("job", slot(4), "r4", "success", True), *notes)),
        records=(reading("ledger", run(1), run(2), *(runs or (run(3), run(4), run(5)))),),
        queues=(reading("queue", entry(Phase.WAITING)),),
        heartbeats=(reading("heartbeat", Beat(NOW - 60)),),
        monitor_status=MonitorStatus("up", slot(5) + 11),
        at_present=True,
    )
    return replace(healthy, **fields)


def probe(run):
    return ProbeResult(run.key != "no output", "its output was looked for")


def findings_of(name, evidence, now=NOW):
    return list(RULES.load(name)().findings(build_facts(evidence, SINCE, now, probe)))


# For each rule: the kind of finding that it gives, and evidence that it gives one for.
CASES = {
    "unclosed-runs": (State.CRASHED, evidence(run(5, Outcome.RUNNING, pid=7))),
    "absent-worker": (
        State.CRASHED,
        evidence(job=replace(JOB, type=JobType.WORKER), process_evidence=ProcessEvidence(matches=())),
    ),
    "surviving-processes": (
        State.HUNG,
        evidence(
            stored=[run(5, Outcome.FAILED, id="r5", origin="own")],
            process_evidence=ProcessEvidence(survivors={"r5": (LiveProcess(7),)}),
        ),
    ),
    "failed-runs": (State.FAILED, evidence(run(5, Outcome.FAILED))),
    "missed-slots": (State.MISSED, evidence(run(3))),
    "blocked-slots": (
        State.BLOCKED,
        evidence(run(4), stored=[run(5, Outcome.SKIPPED, slot=slot(5), origin="own", skip="blocked")]),
    ),
    "duplicate-runs": (State.DUPLICATE, evidence(run(5, key="k"), run(5, delay=60, key="k"))),
    "late-or-skipped-slots": (State.LATE, evidence(run(3), run(4), run(5, delay=3600))),
    "duplicate-entries": (
        State.DUPLICATE,
        evidence(queues=(reading("queue", entry(Phase.WAITING), entry(Phase.WAITING, 1)),)),
    ),
    "stuck-entries": (State.STUCK, evidence(queues=(reading("queue", entry(Phase.RUNNING, pid=7)),))),
    "source-problems": (State.UNKNOWN, evidence(queues=(reading("queue", problems=("it is not JSON",)),))),
    "unknown-slots": (
        State.UNKNOWN,
        evidence(
            run(4), run(5), stored=[run(3, Outcome.UNKNOWN, origin="own")], job=replace(JOB, type=JobType.SEQUENCE)
        ),
    ),
    "unrecorded-starts": (
        State.UNKNOWN,
        evidence(run(4), history=History(reading("scheduler", run(5, Outcome.RAN, origin="scheduler")))),
    ),
    "unknown-latest-run": (State.UNKNOWN, evidence(run(5, Outcome.UNKNOWN, word="meh"))),
    "silent-heartbeats": (State.SILENT, evidence(heartbeats=(reading("heartbeat", Beat(NOW - 7200)),))),
    "silent-monitor": (State.SILENT, evidence(monitor_status=MonitorStatus("down", slot(4)))),
    "undelivered-pings": (State.SILENT, evidence(notes=[Ping("job", slot(5), "r5", "success", False)])),
    "missing-output": (State.MISMATCH, evidence(run(5, key="no output"))),
    "suspect-runs": (State.SUSPECT, evidence(run(5, items=0), job=replace(JOB, expect=Expectations(min_items=1)))),
    "suspect-queue": (State.SUSPECT, evidence(job=replace(JOB, expect=Expectations(max_waiting=0)))),
    "unusual-run": (State.SUSPECT, evidence(*(run(4, items=9),) * 3, run(5, items=0))),
    "busy-without-run": (
        State.HUNG,
        evidence(process_evidence=ProcessEvidence(lock=LockStatus(True, "held", since=slot(5)))),
    ),
    "skip-streak": (State.SKIPPED, evidence(*(run(day, Outcome.SKIPPED) for day in (3, 4, 5)))),
    "impossible-schedule": (State.UNKNOWN, evidence(job=replace(JOB, schedule=("0 8 30 2 *",)))),
}


@pytest.mark.parametrize("name", list(RULES))
class TestEveryRule:
    def test_is_quiet_on_a_healthy_job(self, name):
        assert findings_of(name, evidence()) == []

    def test_finds_its_case(self, name):
        kind, case = CASES[name]
        assert [finding.kind for finding in findings_of(name, case)] == [kind]

    def test_is_repeatable_and_changes_no_fact_and_reads_no_clock(self, name, monkeypatch):
        rule, facts = RULES.load(name)(), build_facts(CASES[name][1], SINCE, NOW, probe)
        before = deepcopy(replace(facts, schedule=None))  # a schedule has no equality
        with monkeypatch.context() as patch:
            patch.delattr(time, "time")
            first, second = list(rule.findings(facts)), list(rule.findings(facts))
        assert first == second
        assert replace(facts, schedule=None) == before

    def test_keeps_its_subject_so_that_an_ack_holds(self, name):
        case, later = CASES[name][1], NOW + 600
        [finding] = findings_of(name, case)
        assert [each.identity for each in findings_of(name, case, later)] == [finding.identity]

        notes = (*case.stored.notes, Ack("job", NOW, finding.identity))
        acked = replace(case, stored=replace(case.stored, notes=notes))
        [after] = judge(acked, SINCE, later, probe, [name]).report.findings
        assert (after.open, after.acked) == (False, finding.open)

    def test_is_needed_to_start_if_it_can_hold_pruning_back(self, name):
        as_the_wrapper_sees_it = replace(CASES[name][1], monitor_status=None, heartbeats=())
        finds_open = any(finding.open for finding in findings_of(name, as_the_wrapper_sees_it))
        assert RULES.load(name).needed_to_start is finds_open


def test_a_caller_can_ask_for_only_the_rules_that_starting_needs():
    late = CASES["late-or-skipped-slots"][1]
    case = replace(late, queues=CASES["stuck-entries"][1].queues)
    assert [each.kind for each in judge(case, SINCE, NOW, probe).report.findings] == ["stuck", "late"]
    assert [each.kind for each in judge(case, SINCE, NOW, probe, rules_needed_to_start()).report.findings] == ["stuck"]
    assert judge(late, SINCE, NOW, probe, rules_needed_to_start()).report.state == "late"


def test_an_unknown_rule_name_is_an_error():
    with pytest.raises(UnknownNameError, match="no rule called typo"):
        judge(evidence(), SINCE, NOW, probe, ["typo"])


class NoItemsRule:
    needed_to_start = True

    def findings(self, facts):
        if facts.last_run.items == 0:
            yield Finding(State.MISMATCH, True, facts.last_run.time, "it did nothing", subject="no items")


class BrokenRule:
    needed_to_start = True

    def findings(self, facts):
        raise ZeroDivisionError("division by zero")


def with_ledger(site, *statuses, **fields):
    """Give the site a daily job whose latest slots ended in these ways."""
    days = range(len(statuses) - 1, -1, -1)
    rows = [
        {"started_at": utc(daily_slot(day) + 1), "status": status, **fields}
        for day, status in zip(days, statuses, strict=True)
    ]
    site.write_lines("runs.jsonl", rows)
    return site.configure(f'[jobs.job]\nschedule = "{daily()}"\nledger = "runs.jsonl"')


def test_a_rule_that_is_registered_in_one_line_reaches_status(site, monkeypatch):
    assert with_ledger(site, "ok", items=0).report().state == "ok"
    monkeypatch.setitem(RULES.paths, "no-items", f"{__name__}:NoItemsRule")
    report = site.report()
    assert (report.state, report.reason, report.attention) == ("mismatch", "it did nothing", True)


def test_a_rule_that_raises_gives_unknown_and_the_others_still_run(site, monkeypatch):
    with_ledger(site, "failed", "ok")
    assert [each.recovered for each in site.report(since=daily_slot(2)).findings] == [True]
    monkeypatch.setitem(RULES.paths, "unclosed-runs", f"{__name__}:BrokenRule")
    report = site.report(since=daily_slot(2))
    fault, failure = report.findings
    assert (report.state, report.reason, report.attention) == ("unknown", "could not be judged", True)
    assert "unclosed-runs raised ZeroDivisionError" in fault.evidence
    assert (failure.kind, failure.recovered) == ("failed", False)


def test_a_look_in_which_a_rule_raised_forgets_no_failure(site, monkeypatch):
    assert with_ledger(site, "ok", "failed").report().state == "failed"
    with monkeypatch.context() as patch:
        patch.setitem(RULES.paths, "failed-runs", f"{__name__}:BrokenRule")
        assert site.report().state == "unknown"
    site.write("runs.jsonl", "")
    assert site.report().state == "failed"


WITH_BROKEN_RULE = """
from console.rules.findings.failed_runs import FailedRunsRule
FailedRunsRule.findings = lambda self, facts: 1 / 0
from console.__main__ import start
start()
"""


@pytest.mark.parametrize(
    ("program", "is_kept"), [(["-c", WITH_BROKEN_RULE], True), (["-m", "console"], False)], ids=["raises", "works"]
)
def test_run_starts_the_job_but_prunes_nothing_after_a_rule_has_raised(site, program, is_kept):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "echo x > ran"\nkeep_history = "3d"')
    state_dir, slots = str(site.folder / "state"), [daily_slot(day) for day in range(1, 9)]
    runs = [Run(Outcome.OK, each, each + 1, slot=each, id=str(each), trigger="schedule") for each in slots]
    StateWriter(state_dir).save_runs("job", *runs)
    subprocess.run([sys.executable, *program, "--config", site.path, "run", "job"], check=True)
    assert site.read("ran") == "x\n"
    assert bool(StateReader(state_dir).runs("job", id=runs[-1].id)) is is_kept


def test_a_rerun_needs_force_after_a_rule_has_raised(site):
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "false"\nsafety = "idempotent"').run("run", "job")
    rerun = ["--config", site.path, "rerun", "job", "--dry-run"]
    plans = [
        subprocess.run([sys.executable, *program, *rerun], capture_output=True, text=True).stdout
        for program in (["-m", "console"], ["-c", WITH_BROKEN_RULE])
    ]
    assert ["the rule failed-runs failed" in plan for plan in plans] == [False, True]
