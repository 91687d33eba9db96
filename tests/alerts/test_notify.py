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


class World:
    def __init__(self, site):
        self.site, self.rows = site, []
        self.now = time.time() // 60 * 60 + 30

    def ran(self, *statuses, **fields):
        """One run a minute."""
        for status in statuses:
            self.now += 60
            ended = {} if status == "running" else {"ended_at": iso(self.now - 29)}
            self.rows.append({"id": f"r{len(self.rows)}", "started_at": iso(self.now - 30), **ended, "status": status})
            self.rows[-1] |= fields
        self.site.write_lines("runs.jsonl", self.rows)

    def sent(self, after=0):
        """Each line that a round sends, as far as its first time or bracket."""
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
def world(site, monkeypatch):
    made = World(site)
    monkeypatch.setattr(time, "time", lambda: made.now)
    site.configure(UNSCHEDULED, ROUTES)
    return made


def test_a_job_that_keeps_missing_is_one_message_a_reminder_and_a_recovery(world, site):
    site.configure(MINUTELY, 'window = "10m"\n' + ROUTES)
    world.ran("ok")
    assert world.sent() == []
    assert world.sent(after=120) == ["silence: job: missed"]
    assert [world.sent(after=seconds) for seconds in (60, 60, 3600, 22 * 3600)] == [[], [], [], []]
    assert world.sent(after=3600) == ["silence: job: still missed"]
    assert world.sent(after=60) == []
    world.ran("ok")
    assert world.sent() == ["silence: job: recovered (was missed)"]
    assert world.sent() == []
    assert world.sent(after=120) == ["silence: job: missed"]
    assert site.read("silence").count("runroll on ") == 4
    assert site.read("failure") == ""


def test_a_streak_of_failures_is_one_incident_even_as_its_start_is_pruned(world, site):
    site.configure(MINUTELY, 'window = "10m"\n' + ROUTES)
    world.ran("ok", "failed")
    assert world.sent() == ["failure: job: failed"]
    began = site.report().findings[0].at
    world.ran(*["failed"] * 350)
    assert site.report().findings[0].at == began
    site.write("runs.jsonl", "".join(site.read("runs.jsonl").splitlines(keepends=True)[100:]))
    assert site.report().findings[0].at > began
    assert world.sent() == []


@pytest.mark.parametrize("seen_between", [True, False])
def test_a_failure_after_a_success_is_new(world, seen_between):
    world.ran("failed")
    assert world.sent() == ["failure: job: failed"]
    world.ran("ok")
    if seen_between:
        assert world.sent() == ["failure: job: recovered (was failed)"]
    world.ran("failed")
    assert [world.sent(), world.sent()] == [["failure: job: failed"], []]


@pytest.mark.parametrize("seen_between", [True, False])
def test_an_acknowledged_job_is_quiet_until_it_fails_again(world, seen_between):
    world.ran("failed")
    world.sent()
    world.ack()
    if seen_between:
        assert [world.sent(), world.sent(after=2 * 86400)] == [[], []]
    world.ran("failed")
    assert [world.sent(), world.sent()] == [["failure: job: failed"], []]
    world.ack()
    world.ran("ok")
    assert world.sent() == []


def test_a_muted_job_is_quiet_until_the_mute_ends(world):
    world.ran("failed")
    world.sent()
    world.ack(mute_for=7200)
    world.ran("failed")
    assert world.sent() == []
    assert world.sent(after=7200) == ["failure: job: failed"]


def test_a_source_that_becomes_unreadable_is_no_recovery(world, site):
    world.ran("failed")
    world.sent()
    (site.folder / "runs.jsonl").unlink()
    assert [world.sent(), world.sent(after=60)] == [["failure: job: unknown"], []]
    world.ran()
    assert world.sent() == []
    world.ran("ok")
    assert world.sent() == ["failure: job: recovered (was failed and unknown)"]


def test_an_emptied_ledger_is_no_recovery(world, site):
    world.ran("failed")
    world.sent()
    site.write("runs.jsonl", "")
    assert not any("recovered" in line for line in world.sent())


def test_a_missed_job_that_comes_back_and_fails_has_not_recovered(world, site):
    site.configure(MINUTELY, ROUTES)
    world.ran("ok")
    assert world.sent(after=120) == ["silence: job: missed"]
    world.ran("failed")
    assert world.sent() == ["failure: job: failed"]
    world.ran("ok")
    assert world.sent() == ["failure: job: recovered (was failed)", "silence: job: recovered (was missed)"]


def test_a_run_in_progress_does_not_mend_missing_output(world, site):
    site.configure(UNSCHEDULED + 'done_when = { file = "out" }', ROUTES)
    world.ran("ok")
    assert world.sent() == ["failure: job: mismatch"]
    world.ran("running", host="elsewhere")
    assert world.sent() == []
    world.rows.pop()
    world.ran("ok")
    assert world.sent() == []


def test_each_duplicate_is_sent_and_none_recovers_by_growing_old(world):
    world.ran("ok", "ok", key="january")
    assert [world.sent(), world.sent()] == [["failure: job: duplicate"], []]
    world.ran("ok", "ok", key="february")
    assert world.sent() == ["failure: job: duplicate"]
    assert world.sent(after=2 * 86400) == []


def test_a_monitor_that_stays_down_is_one_incident(world, site, server):
    site.write("key", KEY)
    top = f'{ROUTES}\n[monitor]\nurl = "{server.url}"\napi_key = {{ file = "key" }}'
    site.configure('[jobs.job]\nmonitor_check = "job"', top)
    rounds = []
    for status in ("down", "down", None, "down", "up"):
        server.checks = [check("job", status, iso(world.now))] if status else []
        rounds.append(sorted(world.sent(after=61)))
    assert rounds == [
        ["silence: job: silent"],
        [],
        ["failure: job: unknown"],
        [],
        ["failure: job: recovered (was unknown)", "silence: job: recovered (was silent)"],
    ]


def test_with_one_route_everything_is_one_message_there(world, site):
    beat = '[jobs.quiet]\nheartbeat = { path = "beat", max_age = "1m" }\n'
    site.configure(UNSCHEDULED + beat, '[alerts]\nfailure = { command = ["tee", "-a", "failure"] }')
    os.utime(site.write("beat", ""), (world.now - 600,) * 2)
    world.ran("failed", error="disk full")
    assert world.sent() == ["failure: job: failed", "failure: quiet: silent"]
    headline, failed, _ = site.read("failure").splitlines()
    assert headline.endswith(": 2 new")
    assert failed == f"job: failed since {time.strftime('%a %F %T', time.gmtime(world.now - 30))} UTC: disk full"


@pytest.fixture
def hooked(site, server):
    site.write("hook", server.hook_url)
    site.write_lines("runs.jsonl", [{"at": iso(time.time() - 60), "status": "failed"}])
    return site.configure(UNSCHEDULED, '[alerts]\nfailure = { url = { file = "hook" } }')


def test_a_failed_delivery_exits_1_is_recorded_and_is_tried_again(hooked, server):
    machine = Host(hooked.folder / "host").machine

    def faults():
        config = hooked.config()
        problems = find_setup_problems(config, BoardBuilder(config).refresh(), machine=machine)
        return [each.message for each in problems if each.check == "alert-delivery"]

    server.script = [(404, "no_service")]
    done = hooked.run("notify")
    cause = 'the webhook answered 404 "no_service"'
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"runroll: failure alerts were not delivered, and will be tried again: {cause}\n"
    assert faults() == [f"the last failure alert was not delivered: {cause}"]
    for _ in range(2):
        done = hooked.run("notify")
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
def test_one_broken_route_does_not_hold_up_the_other(world, site, route, cause):
    site.configure(MINUTELY, f'[alerts]\nsilence = {{ command = "cat >> silence" }}\nfailure = {{ {route} }}')
    world.ran("failed")
    world.now += 120
    for _ in range(2):
        assert notify(site.config()).problems == [
            f"failure alerts were not delivered, and will be tried again: {cause}"
        ]
    assert site.read("silence").count("job: missed") == 1


def test_two_at_once_send_once(hooked, server):
    server.gate.clear()
    both = [hooked.start("notify"), hooked.start("notify")]
    wait_for(lambda: server.seen)
    with pytest.raises(subprocess.TimeoutExpired):
        both[1].wait(0.5)
    server.gate.set()
    assert [each.wait() for each in both] == [0, 0]
    assert len(server.hooks) == 1


def test_a_dry_run_sends_and_remembers_nothing_and_is_all_that_readonly_allows(hooked, server):
    dry = hooked.run("--readonly", "notify", "--dry-run")
    assert dry.returncode == 0
    assert dry.stdout.startswith("Would send to failure:\nrunroll on ")
    assert "job: failed since" in dry.stdout
    assert hooked.run("--readonly", "notify").returncode == 3
    assert server.seen == []
    hooked.path.write_text("readonly = true\n" + hooked.path.read_text())  # the key, unlike the flag, still alerts
    assert list(notify(hooked.config()).messages) == ["failure"]


def test_no_route_is_a_usage_error(site):
    done = site.configure(UNSCHEDULED).run("notify")
    assert (done.returncode, "add [alerts]" in done.stderr) == (2, True)


def test_alerts_still_go_out_when_nothing_can_be_remembered(hooked, server):
    hooked.write("state/runroll.db", "not a database" * 100)
    problems = notify(hooked.config()).problems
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
        who, variable, _, line = site.read("got").splitlines()
        assert (who, variable, line[:11]) == ("nobody", "none", "job: failed")
        assert {path.owner() for path in (site.folder / "state").rglob("*")} == {"nobody"}
    finally:
        shutil.rmtree(site.folder)
