"""What every `Backend` must do. To hold another to it, add the function that connects to it to `BACKENDS`."""

import json
import time

import msgspec
import pytest

from console.backend.fleet.backend import FleetBackend
from console.backend.local import LocalBackend
from console.backend.ssh.backend import SshBackend
from console.model.board import Board, JobDetail
from console.model.errors import UsageError
from console.model.hosts import Host
from console.model.plan import PlanStatus, Request
from tests.backend.machine import hide_real_schedulers
from tests.backend.prefixes import WithoutPrefix
from tests.backend.sshd import runroll_for
from tests.support import DAY, ago


def over_ssh(site, request):
    sshd = request.getfixturevalue("sshd")
    return SshBackend(sshd.ssh_command, Host("web1", "web1", runroll_for(site.path)))


def in_a_fleet(site, request):
    sshd, own_site = request.getfixturevalue("sshd"), request.getfixturevalue("new_site")()
    config = own_site.configure("", sshd.fleet_config({"web1": site})).config()
    return WithoutPrefix(FleetBackend(config, LocalBackend(config)), "web1")


BACKENDS = {"local": lambda site, _: LocalBackend(site.config()), "ssh": over_ssh, "fleet": in_a_fleet}

PRIVATE = ("env-value", "ENV_NAME", "private.env", "PING_VARIABLE", "probe-token", "step-token")
JOBS = """
[jobs.export]
ledger = "export.jsonl"
queue = "queue.json"
logs = "export.log"
requires_commands = ["no-such-program"]
env = { ENV_NAME = "env-value" }
env_file = "private.env"
ping_url = { env = "PING_VARIABLE" }
done_when = { command = "test -e sent # probe-token" }
steps = [{ name = "send", command = "true # step-token", safety = "idempotent" }]

[jobs.tidy]
ledger = "tidy.jsonl"
"""


def run_record(name, seconds_ago, status):
    return {"id": name, "started_at": ago(seconds_ago), "ended_at": ago(seconds_ago - 30), "status": status}


@pytest.fixture(params=BACKENDS)
def backend(request, site, monkeypatch):
    """A backend for two jobs: `export`, which has just failed, and `tidy`, which is well."""
    hide_real_schedulers(monkeypatch, site.folder)
    site.configure(JOBS)
    site.write("private.env", "")
    site.write_lines("export.jsonl", [run_record("first", 7200, "ok"), run_record("second", 600, "failed")])
    site.write_lines("tidy.jsonl", [run_record("only", 600, "ok")])
    site.write("queue.json", [{"id": "a", "status": "done"}, {"id": "b", "status": "pending"}])
    site.write("export.log", f"{ago(7190)} all sent\n{ago(590)} connecting\n{ago(580)} ERROR refused\n")
    made = BACKENDS[request.param](site, request)
    yield made
    made.close()


def states(board):
    return [(summary.job.name, summary.state) for summary in board.jobs]


def test_the_board_is_worst_first_and_covers_the_window_that_is_asked_for(backend):
    assert states(backend.board()) == [("export", "failed"), ("tidy", "ok")]
    at = time.time() - 3600
    earlier = backend.board(since=at - 2 * DAY, at=at)
    assert (earlier.since, earlier.at, earlier.attention) == (at - 2 * DAY, at, False)


def test_only_a_job_that_changed_gets_a_new_summary(backend, site):
    export, tidy = backend.board().jobs
    assert backend.board().jobs[0] is export
    site.write_lines("export.jsonl", [run_record("second", 600, "failed"), run_record("third", 60, "ok")])
    board = backend.board()
    assert states(board) == [("export", "ok"), ("tidy", "ok")]
    assert board.jobs[1] is tidy


def test_a_detail_adds_to_the_summary_and_needs_no_board_first(backend):
    detail = backend.job("export")
    assert [entry.id for entry in detail.entries] == ["a", "b"]
    assert {"ledger", "queue"} <= {source.role for source in detail.sources}
    assert [step.name for step in detail.job.steps] == ["send"]
    summary = backend.board().jobs[0]
    assert (detail.state, detail.findings, detail.runs) == (summary.state, summary.findings, summary.runs)


def test_a_board_and_a_detail_survive_json(backend):
    board, detail = backend.board(), backend.job("export")
    assert msgspec.json.decode(msgspec.json.encode(board), type=Board) == board
    assert msgspec.json.decode(msgspec.json.encode(detail), type=JobDetail) == detail


def test_a_report_and_a_queues_details_survive_json_and_leave_the_board_alone(backend):
    backend.board()
    report, details = (
        backend.report(since=time.time() - DAY, at=time.time() - 3600),
        backend.queue_details("export", ["b"]),
    )
    assert (report.figures["export"].ok, report.figures["export"].failed, list(details.fields)) == (1, 0, ["b"])
    assert backend.job("export").state == "failed"
    for value in (report, details):
        assert msgspec.json.decode(msgspec.json.encode(value), type=type(value)) == value


def test_neither_holds_the_environment_or_where_a_secret_is(backend, site):
    encoded = json.dumps(msgspec.to_builtins([backend.board(), backend.job("export")]))
    assert all(text in repr(site.config().job("export")) for text in PRIVATE)
    assert [text for text in PRIVATE if text in encoded] == []


def test_a_plan_changes_nothing_until_it_is_performed_and_is_then_audited(backend):
    plan = backend.plan(Request("ack", "export"))
    assert (plan.status, plan.applied) == (PlanStatus.READY, False)
    assert backend.board().attention
    assert list(backend.audit()) == []

    assert backend.perform(plan, reason="known").applied
    assert not backend.board().attention
    assert [(entry.action, entry.job, entry.reason) for entry in backend.audit()] == [("ack", "export", "known")]


def test_a_plan_that_no_longer_holds_is_not_performed(backend, site):
    plan = backend.plan(Request("ack", "export"))
    site.write_lines("export.jsonl", [run_record("second", 600, "failed"), run_record("third", 60, "failed")])
    assert not backend.perform(plan).applied
    assert backend.board().attention


def test_an_override_needs_a_reason(backend):
    with pytest.raises(UsageError, match="needs a reason"):
        backend.perform(backend.plan(Request("ack", "export")), force=True)


def test_verify_asks_the_probes(backend, site):
    assert backend.verify("export").job.done is False
    site.write("sent", "")
    assert backend.verify("export").job.done is True


def test_the_doctor_puts_faults_first_and_can_keep_to_one_job(backend):
    severities = [problem.severity for problem in backend.doctor()]
    assert severities[0] == "fault"
    assert severities == sorted(severities, reverse=True)
    assert {problem.job for problem in backend.doctor("tidy")} == {"tidy"}


def test_logs_can_be_listed_read_and_placed_in_a_run(backend):
    [source] = backend.logs("export").sources()
    with backend.logs("export").open(source) as log:
        assert log.read(log.start, log.end).endswith(b"ERROR refused\n")

    first, second = backend.job("export").runs
    logs = backend.logs("export")
    assert [line.partition(" ")[2] for line in logs.excerpt(second, 9)] == ["connecting", "ERROR refused"]
    place = logs.locate(first)
    with place.log as log:
        assert log.read(place.start, place.end - place.start).endswith(b" all sent\n")
    assert logs.source_of_run("first") is None


def test_a_job_with_no_logs_says_why(backend):
    logs = backend.logs("tidy")
    assert (logs.sources(), logs.locate(None)) == ([], None)
    assert "No log is configured for tidy" in logs.why_none()


def test_the_recap_reaches_back_to_the_last_look(backend):
    now = time.time()
    assert backend.recap_since(now) == now - DAY
    backend.mark_looked(now - 3 * DAY)
    assert backend.recap_since(now) == now - 3 * DAY


@pytest.mark.parametrize("method", ["job", "verify", "doctor", "logs", "plan"])
def test_an_unknown_job_is_refused(backend, method):
    argument = Request("ack", "exprot") if method == "plan" else "exprot"
    with pytest.raises(UsageError, match="did you mean export"):
        getattr(backend, method)(argument)
