"""Against a real system manager, which is booted once, as PID 1 of private namespaces."""

import json
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.schedulers.sandbox import BUS, RUNROLL, SYSTEM_UNITS, UID, Sandbox
from tests.support import daily, wait_for

AT_ONCE = "OnActiveSec=0\nOnUnitActiveSec=1d"
ENABLED = "[Install]\nWantedBy=timers.target\n"
FORCE = ("--yes", "--force", "--reason", "a test")
EXITS_0_ON_TERM = "ExecStart=/bin/sh -c 'trap \"exit 0\" TERM; touch /srv/%N.ready; sleep 999 & wait'"


@pytest.fixture(scope="module")
def booted():
    sandbox = Sandbox()
    try:
        sandbox.start_system_manager()
        sandbox.write("/etc/systemd/logind.conf", "[Login]\nKillUserProcesses=yes\nNAutoVTs=0\nReserveVT=0\n")
        sandbox.shell("chmod 1777 /srv; systemd-run --unit=logind /lib/systemd/systemd-logind")
        wait_for(lambda: "KillUserProcesses=yes" in sandbox.run("loginctl", "show-session").stdout)
        yield sandbox
    finally:
        sandbox.close()


class Timer:
    """A timer and its service, with a config that has only their job."""

    def __init__(self, sandbox, name, service, timer=None, job=""):
        self.sandbox, self.name = sandbox, name
        self.config = f"/srv/{name}.toml"
        self.configure(job)
        hour = daily().split()[1]
        service = service.replace("WRAPPER", f"{RUNROLL} --config {self.config} run {name}")
        sandbox.write(f"{SYSTEM_UNITS}/{name}.service", f"[Service]\n{service}\n")
        triggers = timer or f"OnCalendar={hour}:00"
        sandbox.write(f"{SYSTEM_UNITS}/{name}.timer", f"[Timer]\n{triggers}\nAccuracySec=1ms\n{ENABLED}")
        sandbox.shell(f"systemctl enable --now {name}.timer")

    def configure(self, keys):
        table = f'[jobs.{self.name}]\nscheduler = "systemd:{self.name}.timer"\n{keys}\n'
        self.sandbox.write(self.config, f'state_dir = "/srv/{self.name}-{{user}}"\n{table}')

    def runroll(self, command, *options, user="root"):
        return self.sandbox.run(RUNROLL, "--config", self.config, command, self.name, *options, user=user)

    def show(self):
        return self.sandbox.json("--config", self.config, "show", self.name)

    def property(self, name):
        return self.sandbox.shell(f"systemctl show -P {name} {self.name}.service").strip()

    def wait_until_idle(self):
        wait_for(lambda: self.property("ActiveState") in ("inactive", "failed") and self.property("InvocationID"))
        self.sandbox.shell("journalctl --sync")


@pytest.mark.parametrize(("signal", "code"), [("TERM", 143), ("HUP", 129)])
def test_a_service_that_a_signal_killed_has_failed(booted, signal, code):
    timer = Timer(booted, f"killed-{signal}", "ExecStart=/bin/sleep 999", AT_ONCE)
    booted.shell(f"kill -{signal} {wait_for(lambda: int(timer.property('MainPID')))}")
    timer.wait_until_idle()
    job = timer.show()
    assert timer.property("Result") == "success"
    assert (job["state"], [run["exit_code"] for run in job["runs"]]) == ("failed", [code])

    booted.shell(f"systemctl stop {timer.name}.timer")  # the manager forgets the signal, as it does at a boot
    assert timer.property("ExecMainCode") == "0" and timer.show()["state"] == "failed"


@pytest.mark.parametrize("kind", ["oneshot", "simple"])
def test_a_service_that_exits_0_when_it_is_stopped_has_failed(booted, kind):
    timer = Timer(booted, f"stopped-{kind}", f"Type={kind}\n{EXITS_0_ON_TERM}", AT_ONCE)
    wait_for(booted.path(f"/srv/{timer.name}.ready").exists)
    booted.shell(f"systemctl stop {timer.name}.service; journalctl --sync")
    (run,) = timer.show()["runs"]
    assert (run["outcome"], run["reason"]) == ("failed", "stopped before it finished")


def test_a_service_that_finished_and_is_then_stopped_is_ok(booted):
    timer = Timer(booted, "finished", "Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true", AT_ONCE)
    wait_for(lambda: timer.property("SubState") == "exited")
    booted.shell("systemctl stop finished.service; journalctl --sync")
    assert timer.show()["runs"][0]["outcome"] == "ok"


@pytest.mark.parametrize("hidden_by", ["unit", "manager"])
def test_runs_whose_starts_are_not_logged_are_not_missed(booted, hidden_by):
    name = f"quiet-{hidden_by}"
    level = "LogLevelMax=notice\n" if hidden_by == "unit" else ""
    fails_once = f"ExecStart=/bin/sh -c 'echo >> /srv/{name}; test $$(wc -l < /srv/{name}) -gt 1'"
    timer = Timer(booted, name, f"Type=oneshot\n{level}{fails_once}", "OnCalendar=*:*:*", 'grace = "3s"')
    try:
        if not level:
            booted.shell("systemctl log-level notice")
        wait_for(lambda: booted.shell(f"cat /srv/{name} || true").count("\n") > 6)
        job = timer.show()
    finally:
        booted.shell(f"systemctl stop {name}.timer; systemctl log-level info")
    assert not [finding for finding in job["findings"] if finding["kind"] == "missed"]
    assert "is known" in json.dumps(job["sources"])


GUARDED = """Type=oneshot
User=alice
UMask=0077
LimitNOFILE=321
ExecStart=WRAPPER
ExecStopPost=/bin/touch /srv/%N.tidied
[Unit]
ConditionPathExists=/srv/%N.mounted"""


def test_a_rerun_gets_its_units_conditions_and_settings(booted):
    timer = Timer(booted, "dump", GUARDED, job='command = "ulimit -n >> /srv/dump.sql"')
    refused = timer.runroll("rerun", *FORCE)
    assert refused.returncode == 1 and "a condition of its unit was not met" in refused.stderr
    assert not booted.path("/srv/dump.sql").exists()

    booted.write("/srv/dump.mounted", "")
    as_alice = json.loads(timer.runroll("rerun", *FORCE, "--json", user="alice").stdout)
    assert as_alice["verdict"] == "blocked" and "UMask" in json.dumps(as_alice["guards"])

    done = timer.runroll("rerun", "--yes", "--wait")
    assert done.returncode == 0, done.stdout + done.stderr
    timer.wait_until_idle()
    dump = booted.path("/srv/dump.sql")
    assert (dump.read_text(), dump.stat().st_mode & 0o777, dump.stat().st_uid) == ("321\n", 0o600, UID)
    assert booted.path("/srv/dump.tidied").exists()
    job = timer.show()
    assert (job["state"], job["runs"][-1]["outcome"], job["runs"][-1]["trigger"]) == ("late", "ok", "rerun")


def test_nothing_comes_between_the_plan_and_the_run_in_the_service(booted):
    held_back = "ExecStartPre=/bin/sh -c 'touch /srv/gap.began; until [ -e /srv/gap.go ]; do sleep 0.05; done'"
    job = 'command = "echo $RUNROLL_RUN_ID >> /srv/gap.runs"'
    timer = Timer(booted, "gap", f"Type=oneshot\n{held_back}\nExecStart=WRAPPER", job=job)
    booted.start(f"{RUNROLL} --config {timer.config} rerun gap --yes --json > /srv/gap.json")
    wait_for(booted.path("/srv/gap.began").exists)

    assert timer.runroll("run").returncode == 0
    assert timer.runroll("rerun", *FORCE).returncode == 3
    assert not booted.path("/srv/gap.runs").exists()

    booted.write("/srv/gap.go", "")
    timer.wait_until_idle()
    plan = json.loads(wait_for(booted.path("/srv/gap.json").read_text))
    assert booted.path("/srv/gap.runs").read_text() == f"{plan['run_id']}\n"


def test_a_slot_that_comes_during_a_rerun_in_the_service_is_run(booted):
    job = 'command = "echo $RUNROLL_SLOT >> /srv/busy.slots; [ -e /srv/busy.once ] || sleep 3; touch /srv/busy.once"'
    timer = Timer(booted, "busy", "Type=oneshot\nExecStart=WRAPPER", job=f'{job}\nschedule = "oncalendar:*:*:0/3"')
    wait_for(lambda: timer.runroll("rerun", *FORCE).returncode == 0)
    timer.wait_until_idle()
    slots = booted.path("/srv/busy.slots").read_text().split()
    assert len(slots) == len(set(slots)) == 2


def test_a_catch_up_goes_through_a_unit_with_safeguards(booted):
    keys = 'command = "echo >> /srv/late.out"\nsince = 2020-01-01T00:00:00Z\ngrace = "1s"\n'
    timer = Timer(booted, "late", GUARDED, job=f'{keys}schedule = "every 1s"')
    booted.shell("touch /srv/late.mounted; systemctl start late.service; rm /srv/late.mounted /srv/late.out")

    def catch_up():
        return booted.run(RUNROLL, "--config", timer.config, "catchup", "--stagger", "0s")

    assert "a condition of its unit was not met" in wait_for(lambda: catch_up().stderr)
    assert not booted.path("/srv/late.out").exists()
    booted.write("/srv/late.mounted", "")
    wait_for(lambda: "late: exit 0" in catch_up().stdout and booted.path("/srv/late.out").exists())
    assert booted.path("/srv/late.out").stat().st_mode & 0o777 == 0o600


def start_held_rerun(sandbox, name, launcher, user="root"):
    """Start, through `launcher`, a rerun that waits for /srv/NAME.go before it makes /srv/NAME.done."""
    command = f"touch /srv/{name}.began; until [ -e /srv/{name}.go ]; do sleep 0.05; done; touch /srv/{name}.done"
    job = f'[jobs.job]\nschedule = "{daily()}"\nuser = "{user}"\ncommand = "{command}"\n'
    sandbox.write(f"/srv/{name}.toml", f'state_dir = "/srv/{name}-state"\n{job}')
    output = sandbox.shell(f"{launcher} {RUNROLL} --config /srv/{name}.toml rerun job {shlex.join(FORCE)}")
    wait_for(sandbox.path(f"/srv/{name}.began").exists)
    return output


@pytest.mark.parametrize("unit", ["session-7.scope", "operator.service"])
def test_a_rerun_outlives_the_session_or_service_that_asked(booted, unit):
    name, kind = unit.split(".")
    output = start_held_rerun(booted, name, f"systemd-run --unit={unit} {'--scope' * (kind == 'scope')}")
    assert "linger" not in output.lower()
    booted.run("systemctl", "stop", unit)  # as logind does at a logout
    booted.write(f"/srv/{name}.go", "")
    wait_for(booted.path(f"/srv/{name}.done").exists)


def hourly_since(hours):
    """Return the keys of an hourly sequence that has missed this many slots, the last of them half an hour ago."""
    now = datetime.now(UTC)
    since = f"{now - timedelta(hours=hours):%FT%TZ}"
    return f'schedule = "{(now.minute + 30) % 60} * * * *"\nsince = {since}\ntype = "sequence"\nsafety = "idempotent"\n'


def test_a_start_and_a_backfill_go_through_the_unit_within_its_limit_and_outlive_the_session(booted):
    command = 'command = "until [ -e /srv/many.go ]; do sleep 0.05; done; ulimit -n >> /srv/many.out"'
    limited = f"{GUARDED}\nStartLimitIntervalSec=4\nStartLimitBurst=3"
    timer = Timer(booted, "many", limited, job=hourly_since(3) + command)
    booted.write("/srv/many.mounted", "")
    for action, lines in (("start", 1), ("backfill", 4)):
        session = f"systemd-run --scope --unit=session-{lines}.scope"
        output = booted.shell(f"{session} {RUNROLL} --config {timer.config} {action} many --yes")
        assert "many.service starts it" in output and "linger" not in output
        booted.run("systemctl", "stop", f"session-{lines}.scope")
        booted.write("/srv/many.go", "")
        wait_for(lambda lines=lines: booted.shell("cat /srv/many.out || true") == "321\n" * lines)
        timer.wait_until_idle()
    assert wait_for(lambda: timer.show()["series"]["result"]) == "Finished 3 slots."


def test_a_start_that_a_condition_turns_away_excuses_no_slot(booted):
    timer = Timer(booted, "unmet", GUARDED, job=f'{hourly_since(1)}command = "true"')
    for action in ("start", "rerun"):
        assert "a condition of its unit was not met" in timer.runroll(action, "--yes").stderr
        assert timer.show()["state"] == "missed"


@pytest.mark.parametrize("kind", ["oneshot", "simple"])
def test_a_target_has_the_result_of_the_services_under_it(booted, kind):
    name = f"night-{kind}"
    work = f"ExecStart=/bin/sh -c 'until [ -e /srv/{name}.go ]; do sleep 0.05; done; test -e /srv/{name}.mended'"
    booted.write(f"{SYSTEM_UNITS}/{name}.target", f"[Unit]\nWants={name}.service\nStopWhenUnneeded=yes\n")
    booted.write(f"{SYSTEM_UNITS}/{name}-b.service", f"[Service]\nType={kind}\n{work}\n")
    booted.shell(f"systemctl add-wants {name}.target {name}-b.service")
    timer = Timer(booted, name, "Type=oneshot\nExecStart=/bin/true", f"{AT_ONCE}\nUnit={name}.target")
    wait_for(lambda: timer.show()["state"] == "running")
    booted.write(f"/srv/{name}.go", "")
    wait_for(lambda: timer.show()["state"] == "failed")
    assert [run["reason"] for run in timer.show()["runs"]] == [f"{name}-b.service failed"]
    assert f"{name}-b.service" in timer.runroll("logs").stdout
    booted.shell(f"touch /srv/{name}.mended; systemctl start {name}.target")
    wait_for(lambda: [run["outcome"] for run in timer.show()["runs"]] == ["failed", "ok"])


def test_a_retry_has_its_units_settings(booted):
    job = 'command = "ulimit -n >> /srv/again.out; false"\nsafety = "idempotent"\nretries = 1\nretry_delay = "1s"'
    Timer(booted, "again", GUARDED, job=job)
    booted.shell("touch /srv/again.mounted; ! systemctl start again.service")
    assert booted.path("/srv/again.out").read_text() == "321\n321\n"


# Without polkit, the real logind lets only root switch lingering on.
LOGINCTL = """#!/bin/sh
case "$*" in
*enable-linger*) echo "$*" >> /srv/lingering;;
*) exec /usr/bin/loginctl "$@";;
esac
"""
USER_BUS = f"""[Unit]
Requires=dbus.socket
[Service]
ExecStart={BUS} --session
"""
USER_MANAGER = f"""[Service]
User=alice
Type=notify
Delegate=yes
Environment=XDG_RUNTIME_DIR=/run/user/{UID}
ExecStart=/lib/systemd/systemd --user --unit=test.target
"""


def test_a_users_rerun_moves_to_their_manager_which_is_told_to_linger(booted):
    booted.write("/srv/bin/loginctl", LOGINCTL, 0o755)
    booted.write("/home/alice/.config/systemd/user/test.target", "[Unit]\nWants=dbus.service\n")
    booted.write("/home/alice/.config/systemd/user/dbus.socket", "[Socket]\nListenStream=%t/bus\n")
    booted.write("/home/alice/.config/systemd/user/dbus.service", USER_BUS)
    booted.write(f"{SYSTEM_UNITS}/user@{UID}.service", USER_MANAGER)
    booted.shell(f"systemctl daemon-reload; systemctl start user@{UID}.service")
    wait_for(lambda: "org.freedesktop.systemd1 " in booted.run("busctl", "--user", "--acquired", user="alice").stdout)
    session = "systemd-run --scope --unit=session-8.scope --uid=alice env PATH=/srv/bin:/usr/bin"
    output = start_held_rerun(booted, "hers", session, user="alice")
    assert "lingering alice: off → on" in output
    assert "Lingering is now on for alice" in " ".join(output.split())
    assert "enable-linger alice" in booted.path("/srv/lingering").read_text()
    booted.run("systemctl", "stop", "session-8.scope")
    booted.write("/srv/hers.go", "")
    wait_for(booted.path("/srv/hers.done").exists)


def test_a_generated_drop_in_keeps_the_units_condition_and_settings(booted):
    work = "ExecStart=/bin/sh -c 'echo ${WORD} >> /srv/%N.out'"
    service = f"Type=oneshot\nUMask=0077\nEnvironment=WORD=kept\nExecCondition=/bin/test -e /srv/primary\n{work}"
    timer = Timer(booted, "wrapme", service)
    generated = timer.runroll("generate", "--for", "systemd")
    booted.write(f"{SYSTEM_UNITS}/wrapme.service.d/runroll.conf", generated.stdout)
    timer.configure(generated.stderr.partition("[jobs.wrapme]:\n")[2])
    booted.shell("systemctl daemon-reload; systemctl start wrapme.service; journalctl --sync")
    assert [run["outcome"] for run in timer.show()["runs"]] == ["skipped"]

    booted.shell("touch /srv/primary; systemctl start wrapme.service")
    written = booted.path("/srv/wrapme.out")
    assert (written.read_text(), written.stat().st_mode & 0o777, timer.show()["wrapped"]) == ("kept\n", 0o600, True)


def test_a_rerun_in_a_sandboxed_service_can_be_stopped(booted):
    sandboxing = "ProtectSystem=strict\nReadWritePaths=/srv\nPrivateNetwork=yes\nNoNewPrivileges=yes"
    job = 'command = "touch /etc/leak; touch /srv/boxed.began; sleep 999"'
    timer = Timer(booted, "boxed", f"Type=oneshot\n{sandboxing}\nExecStart=WRAPPER", job=job)
    assert timer.runroll("rerun", *FORCE).returncode == 0
    wait_for(booted.path("/srv/boxed.began").exists)
    assert timer.show()["state"] == "running" and not booted.path("/etc/leak").exists()
    assert timer.runroll("stop", "--yes").returncode == 0
    timer.wait_until_idle()
    assert [run["outcome"] for run in timer.show()["runs"]] == ["failed"]
