"""Whole rounds of alerts, on real ledgers and a clock that the test moves."""

import os
import pwd
import shutil
import subprocess
import tempfile
import time

import pytest

from console.alerts.notify import notify
from console.doctor.collect import find_setup_problems
from console.model.notes import Ack, Mute
from console.state.writer import StateWriter
from console.status.board import BoardBuilder
from console.text.words import iso
from tests.schedulers.hosts import Host
from tests.servers import KEY, check
from tests.support import Site, wait_for

ROUTES = '[alerts]\nsilence = { command = "cat >> silence" }\nfailure = { command = "cat >> failure" }'
MINUTELY = '[jobs.job]\nschedule = "* * * * *"\ngrace = "10s"\nledger = "runs.jsonl"\n'
UNSCHEDULED = '[jobs.job]\nledger = "runs.jsonl"\n'


class AlertScenario:
    """One job, its ledger, and a clock that only the test moves."""

    def __init__(self, site):
        self.site, self.rows = site, []
        self.now = time.time() // 60 * 60 + 30

    def add_runs(self, *statuses, **fields):
        """Write a run with each status to the ledger, one a minute."""
        for status in statuses:
            self.now += 60
            ended = {} if status == "running" else {"ended_at": iso(self.now - 29)}
            self.rows.append({"id": f"r{len(self.rows)}", "started_at": iso(self.now - 30), **ended, "status": status})
            self.rows[-1] |= fields
        self.site.write_lines("runs.jsonl", self.rows)

    def send_alerts(self, after=0):
        """Move the clock on, call `notify`, and return the start of each line that it sends."""
        self.now += after
        messages, problems = notify(self.site.config())
        assert problems == []
        return [
            f"{route}: {line.partition(' since ')[0].partition('; now')[0]}"
            for route, message in messages.items()
            for _, line in message.lines
        ]

    def ack(self, mute_for=None):
        self.now += 1
        notes = [Ack("job", self.now, each.identity) for each in self.site.report().findings if each.open]
        notes += [Mute("job", self.now, self.now + mute_for)] if mute_for else []
        StateWriter(str(self.site.folder / "state")).add_notes(*notes)
        self.now += 1


@pytest.fixture
def scenario(site, monkeypatch):
    scenario = AlertScenario(site)
    monkeypatch.setattr(time, "time", lambda: scenario.now)
    site.configure(UNSCHEDULED, ROUTES)
    return scenario


def test_a_job_that_keeps_missing_is_one_message_a_reminder_and_a_recovery(scenario, site):
    site.configure(MINUTELY, 'window = "10m"\n' + ROUTES)
    scenario.add_runs("ok")
    assert scenario.send_alerts() == []
    assert scenario.send_alerts(after=120) == ["silence: job: missed"]
    assert [scenario.send_alerts(after=seconds) for seconds in (60, 60, 3600, 22 * 3600)] == [[], [], [], []]
    assert scenario.send_alerts(after=3600) == ["silence: job: still missed"]
    assert scenario.send_alerts(after=60) == []
    scenario.add_runs("ok")
    assert scenario.send_alerts() == ["silence: job: recovered (was missed)"]
    assert scenario.send_alerts() == []
    assert scenario.send_alerts(after=120) == ["silence: job: missed"]
    assert site.read("silence").count("runroll on ") == 4
    assert site.read("failure") == ""


def test_a_streak_of_failures_is_one_incident_even_as_its_start_is_pruned(scenario, site):
    site.configure(MINUTELY, 'window = "10m"\n' + ROUTES)
    scenario.add_runs("ok", "failed")
    assert scenario.send_alerts() == ["failure: job: failed"]
    began = site.report().findings[0].at
    scenario.add_runs(*["failed"] * 350)
    assert site.report().findings[0].at == began
    site.write("runs.jsonl", "".join(site.read("runs.jsonl").splitlines(keepends=True)[100:]))
    assert site.report().findings[0].at > began
    assert scenario.send_alerts() == []


@pytest.mark.parametrize("seen_between", [True, False])
def test_a_failure_after_a_success_is_new(scenario, seen_between):
    scenario.add_runs("failed")
    assert scenario.send_alerts() == ["failure: job: failed"]
    scenario.add_runs("ok")
    if seen_between:
        assert scenario.send_alerts() == ["failure: job: recovered (was failed)"]
    scenario.add_runs("failed")
    assert [scenario.send_alerts(), scenario.send_alerts()] == [["failure: job: failed"], []]


@pytest.mark.parametrize("seen_between", [True, False])
def test_an_acknowledged_job_is_quiet_until_it_fails_again(scenario, seen_between):
    scenario.add_runs("failed")
    scenario.send_alerts()
    scenario.ack()
    if seen_between:
        assert [scenario.send_alerts(), scenario.send_alerts(after=2 * 86400)] == [[], []]
    scenario.add_runs("failed")
    assert [scenario.send_alerts(), scenario.send_alerts()] == [["failure: job: failed"], []]
    scenario.ack()
    scenario.add_runs("ok")
    assert scenario.send_alerts() == []


def test_a_muted_job_is_quiet_until_the_mute_ends(scenario):
    scenario.add_runs("failed")
    scenario.send_alerts()
    scenario.ack(mute_for=7200)
    scenario.add_runs("failed")
    assert scenario.send_alerts() == []
    assert scenario.send_alerts(after=7200) == ["failure: job: failed"]


def test_a_source_that_becomes_unreadable_is_no_recovery(scenario, site):
    scenario.add_runs("failed")
    scenario.send_alerts()
    (site.folder / "runs.jsonl").unlink()
    assert [scenario.send_alerts(), scenario.send_alerts(after=60)] == [["failure: job: unknown"], []]
    scenario.add_runs()
    assert scenario.send_alerts() == []
    scenario.add_runs("ok")
    assert scenario.send_alerts() == ["failure: job: recovered (was failed and unknown)"]


def test_an_emptied_ledger_is_no_recovery(scenario, site):
    scenario.add_runs("failed")
    scenario.send_alerts()
    site.write("runs.jsonl", "")
    assert not any("recovered" in line for line in scenario.send_alerts())


def test_a_missed_job_that_comes_back_and_fails_has_not_recovered(scenario, site):
    site.configure(MINUTELY, ROUTES)
    scenario.add_runs("ok")
    assert scenario.send_alerts(after=120) == ["silence: job: missed"]
    scenario.add_runs("failed")
    assert scenario.send_alerts() == ["failure: job: failed"]
    scenario.add_runs("ok")
    assert scenario.send_alerts() == ["failure: job: recovered (was failed)", "silence: job: recovered (was missed)"]


def test_a_run_in_progress_does_not_mend_missing_output(scenario, site):
    site.configure(UNSCHEDULED + 'done_when = { file = "out" }', ROUTES)
    scenario.add_runs("ok")
    assert scenario.send_alerts() == ["failure: job: mismatch"]
    scenario.add_runs("running", host="elsewhere")
    assert scenario.send_alerts() == []
    scenario.rows.pop()
    scenario.add_runs("ok")
    assert scenario.send_alerts() == []


def test_each_duplicate_is_sent_and_none_recovers_by_growing_old(scenario):
    scenario.add_runs("ok", "ok", key="january")
    assert [scenario.send_alerts(), scenario.send_alerts()] == [["failure: job: duplicate"], []]
    scenario.add_runs("ok", "ok", key="february")
    assert scenario.send_alerts() == ["failure: job: duplicate"]
    assert scenario.send_alerts(after=2 * 86400) == []


def test_a_monitor_that_stays_down_is_one_incident(scenario, site, server):
    site.write("key", KEY)
    top = f'{ROUTES}\n[monitor]\nurl = "{server.url}"\napi_key = {{ file = "key" }}'
    site.configure('[jobs.job]\nmonitor_check = "job"', top)
    rounds = []
    for status in ("down", "down", None, "down", "up"):
        server.checks = [check("job", status, iso(scenario.now))] if status else []
        rounds.append(sorted(scenario.send_alerts(after=61)))
    assert rounds == [
        ["silence: job: silent"],
        [],
        ["failure: job: unknown"],
        [],
        ["failure: job: recovered (was unknown)", "silence: job: recovered (was silent)"],
    ]


def test_with_one_route_everything_is_one_message_there(scenario, site):
    beat = '[jobs.quiet]\nheartbeat = { path = "beat", max_age = "1m" }\n'
    site.configure(UNSCHEDULED + beat, '[alerts]\nfailure = { command = ["tee", "-a", "failure"] }')
    os.utime(site.write("beat", ""), (scenario.now - 600,) * 2)
    scenario.add_runs("failed", error="disk full")
    assert scenario.send_alerts() == ["failure: job: failed", "failure: quiet: silent"]
    headline, failed, _ = [line for line in site.read("failure").splitlines() if not line.startswith("  Next: ")]
    assert headline.endswith(": 2 new")
    assert failed == f"job: failed since {time.strftime('%a %F %T', time.gmtime(scenario.now - 30))} UTC: disk full"


@pytest.fixture
def webhook_site(site, server):
    site.write("hook", server.hook_url)
    site.write_lines("runs.jsonl", [{"at": iso(time.time() - 60), "status": "failed"}])
    return site.configure(UNSCHEDULED, '[alerts]\nfailure = { url = { file = "hook" } }')


def test_a_failed_delivery_exits_1_is_recorded_and_is_tried_again(webhook_site, server):
    machine = Host(webhook_site.folder / "host").machine

    def faults():
        config = webhook_site.config()
        problems = find_setup_problems(config, BoardBuilder(config).refresh(), machine=machine)
        return [each.message for each in problems if each.check == "alert-delivery"]

    server.script = [(404, "no_service")]
    done = webhook_site.run("notify")
    cause = 'the webhook answered 404 "no_service"'
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"runroll: failure alerts were not delivered, and will be tried again: {cause}\n"
    assert faults() == [f"the last failure alert was not delivered: {cause}"]
    for _ in range(2):
        done = webhook_site.run("notify")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert len(server.hooks) == 2
    assert faults() == []


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ('command = "echo no mailer >&2; exit 7"', "its command exits 7: no mailer"),
        ('command = ["/no/such/mailer"]', "/no/such/mailer: No such file or directory"),
        ('url = { env = "UNSET_HOOK" }', "$UNSET_HOOK is not set"),
    ],
)
def test_one_broken_route_does_not_hold_up_the_other(scenario, site, route, cause):
    site.configure(MINUTELY, f'[alerts]\nsilence = {{ command = "cat >> silence" }}\nfailure = {{ {route} }}')
    scenario.add_runs("failed")
    scenario.now += 120
    for _ in range(2):
        assert notify(site.config()).problems == [
            f"failure alerts were not delivered, and will be tried again: {cause}"
        ]
    assert site.read("silence").count("job: missed") == 1


def test_two_at_once_send_once(webhook_site, server):
    server.gate.clear()
    both = [webhook_site.start("notify"), webhook_site.start("notify")]
    wait_for(lambda: server.seen)
    with pytest.raises(subprocess.TimeoutExpired):
        both[1].wait(0.5)
    server.gate.set()
    assert [each.wait() for each in both] == [0, 0]
    assert len(server.hooks) == 1


def test_a_dry_run_sends_and_remembers_nothing_and_is_all_that_readonly_allows(webhook_site, server):
    dry = webhook_site.run("--readonly", "notify", "--dry-run")
    assert dry.returncode == 0
    assert dry.stdout.startswith("Would send to failure:\nrunroll on ")
    assert "job: failed since" in dry.stdout
    assert webhook_site.run("--readonly", "notify").returncode == 3
    assert server.seen == []
    webhook_site.path.write_text(
        "readonly = true\n" + webhook_site.path.read_text()
    )  # the key, unlike the flag, still alerts
    assert list(notify(webhook_site.config()).messages) == ["failure"]


def test_no_route_is_a_usage_error(site):
    done = site.configure(UNSCHEDULED).run("notify")
    assert (done.returncode, "add [alerts]" in done.stderr) == (2, True)


def test_alerts_still_go_out_when_nothing_can_be_remembered(webhook_site, server):
    webhook_site.write("state/runroll.db", "not a database" * 100)
    problems = notify(webhook_site.config()).problems
    assert "job: failed" in server.hooks[0]["text"]
    assert [problem.partition(",")[0] for problem in problems] == [
        "can't tell what was sent before",
        "can't note what was sent",
    ]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_root_runs_a_command_as_the_configs_owner():
    site, nobody = Site(tempfile.mkdtemp()), pwd.getpwnam("nobody")  # pytest's own folders are closed to other users
    try:
        site.configure(UNSCHEDULED, '[alerts]\nfailure = { command = "(id -un; echo ${ROOTS_OWN:-none}; cat) >> got" }')
        site.write_lines("runs.jsonl", [{"at": iso(time.time() - 60), "status": "failed"}])
        for path in (site.folder, site.path):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
        for _ in range(2):
            done = site.run("notify", env={**os.environ, "ROOTS_OWN": "leaked"})
            assert (done.returncode, done.stderr) == (0, "")
        who, variable, _, line, _ = site.read("got").splitlines()
        assert (who, variable, line[:11]) == ("nobody", "none", "job: failed")
        assert {path.owner() for path in (site.folder / "state").rglob("*")} == {"nobody"}
    finally:
        shutil.rmtree(site.folder)
