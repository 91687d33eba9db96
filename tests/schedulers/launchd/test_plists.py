import os
import plistlib

import pytest

from console.model.records import Outcome, TimeWindow
from console.schedulers.history import HistoryCache
from console.schedulers.machine import CommandOutput
from console.schedulers.registry import scheduler_for
from tests.schedulers.hosts import ALICE, Host, check_names, problems_text
from tests.support import at

AGENTS = "/home/alice/Library/LaunchAgents"
EIGHT = {"Hour": 8, "Minute": 0}


@pytest.fixture
def mac(tmp_path):
    host = Host(tmp_path, cron="macos")
    host.answers["list"] = CommandOutput(0, "PID\tStatus\tLabel\n-\t0\tcom.example.blog\n")
    return host


@pytest.mark.parametrize(
    ("calendar", "schedule", "expected"),
    [
        (EIGHT, ("0 8 * * *",), ""),
        ([{**EIGHT, "Weekday": day} for day in (1, 3, 5)], ("0 8 * * 1,3,5",), "Monday, Wednesday, and Friday"),
        ([{**EIGHT, "Weekday": day} for day in (0, 7)], ("0 8 * * 0",), "on Sunday"),
        ({**EIGHT, "Weekday": 1, "Day": 10}, ("0 8 10 * 1",), "either Day or Weekday is enough"),
        ([{"Minute": 0}, {"Minute": 30}, {"Minute": 5, "Hour": 1}], ("0,30 * * * *", "5 1 * * *"), ""),
        ({"Hour": 7}, ("* 7 * * *",), "a missing Minute means every minute"),
        ({"Minute": 0, "Day": 1}, ("0 * 1 * *",), "a missing Hour means every hour"),
        ({**EIGHT, "Weekday": "1-5"}, (), "Weekday is '1-5', not one whole number from 0 to 7"),
        ([{"Hour": 24}, EIGHT], ("0 8 * * *",), "Hour is 24"),
        ({"Minute": 0, "hour": 8}, ("0 * * * *",), "launchd ignores the calendar key hour"),
    ],
)
def test_calendars_become_cron_expressions(mac, calendar, schedule, expected):
    mac.plist("com.example.blog", StartCalendarInterval=calendar)
    entry = mac.only()
    assert (
        entry.schedule == schedule
        and expected in problems_text(entry.problems)
        and bool(expected) == bool(entry.problems)
    )


def test_an_agent_gives_everything_that_a_rerun_needs(mac):
    mac.uid = ALICE.uid
    keys = {
        "Label": "com.example.blog",
        "ProgramArguments": ["blog", "--now"],
        "Program": "/opt/blog",
        "UserName": "bob",
        "StartInterval": 5400,
        "EnvironmentVariables": {"MODE": "live", "RETRIES": 3},
        "WorkingDirectory": "/srv",
        "StandardOutPath": "/tmp/blog.log",
        "StandardErrorPath": "/dev/null",
    }
    mac.write(f"{AGENTS}/other-name.plist", plistlib.dumps(keys, fmt=plistlib.FMT_BINARY))
    entry = mac.resolve("launchd:com.example.blog")
    assert (entry.name, entry.user, entry.manager_uid, entry.cwd) == ("blog", "alice", ALICE.uid, "/srv")
    assert (entry.command, entry.schedule, entry.logs) == (("/opt/blog", "--now"), ("every 1h30m",), ("/tmp/blog.log",))
    assert dict(entry.env)["PATH"] == "/usr/bin:/bin:/usr/sbin:/sbin" and "RETRIES" not in dict(entry.env)
    assert "launchd ignores the variable RETRIES" in problems_text(entry.problems) and mac.calls == []


@pytest.mark.parametrize(
    ("keys", "severity"),
    [
        ({"KeepAlive": True}, "fault"),
        ({"KeepAlive": {"SuccessfulExit": False}}, "fault"),
        ({"OnDemand": False}, "fault"),
        ({"KeepAlive": {"PathState": {"/x": True}}}, "advice"),
        ({"KeepAlive": False}, None),
    ],
)
def test_keep_alive_beside_a_schedule_is_reported(mac, keys, severity):
    mac.plist("com.example.blog", StartInterval=60, **keys)
    assert [problem.severity for problem in mac.only().problems] == ([severity] if severity else [])


@pytest.mark.parametrize("text", ["", "<plist><dict><key>a & b</key>", "{ Label = x; }", "<plist><array/></plist>"])
def test_a_malformed_file_fails_alone(mac, text):
    mac.plist("com.example.blog", StartInterval=60)
    mac.plist("com.example.server", KeepAlive=True)
    mac.write("/Library/LaunchDaemons/bad.plist", text)
    entries, (problem,) = mac.discover()
    assert list(entries) == ["blog"] and problem.message.startswith("/Library/LaunchDaemons/bad.plist was not read")


def test_what_is_loaded_and_what_is_disabled(mac):
    mac.answers["print-disabled"] = CommandOutput(
        0, 'disabled services = {\n\t"x.off" => disabled\n\t"x.on" => enabled\n}\n'
    )
    for label in ("com.example.blog", "x.off", "x.forgotten"):
        mac.plist(label, StartInterval=60)
    for label in ("x.on", "x.file"):
        mac.plist(label, StartInterval=60, Disabled=True)
    mac.plist("x.open", StartInterval=60).chmod(0o666)
    mac.plist("x.agent", AGENTS, StartInterval=60)
    assert {name: (entry.enabled, check_names(entry)) for name, entry in mac.discover()[0].items()} == {
        "blog": (True, []),
        "off": (False, []),
        "forgotten": (True, ["not-loaded"]),
        "on": (True, ["not-loaded"]),
        "file": (False, []),
        "open": (True, ["ignored"]),
        "x-agent": (True, []),
    }


@pytest.mark.parametrize(
    ("row", "active", "code"),
    [("-\t0", False, None), ("88\t1", True, None), ("-\t78", False, 78), ("-\t-9", False, 137)],
)
def test_launchd_can_show_a_failure_but_never_a_success_or_a_miss(mac, row, active, code):
    now = at("2027-01-02T12:00Z")
    mac.answers["list"] = CommandOutput(0, f"PID\tStatus\tLabel\n{row}\tcom.example.blog\n")
    mac.plist("com.example.blog", StartCalendarInterval=EIGHT, StandardErrorPath="/blog.log")
    os.utime(mac.write("/blog.log", ""), (now - 99, now - 99))
    history = HistoryCache([mac.only()], mac.machine, lambda: now).history(mac.only(), TimeWindow(now - 86400))
    found = [(run.outcome, run.exit_code, run.started) for run in history.reading.items]
    assert found == ([(Outcome.FAILED, code, at("2027-01-02T08:00Z"))] if code else [])
    assert (history.active, history.covered, history.reading.report.readable) == (active, (), bool(code))


@pytest.mark.parametrize(
    ("activity", "schedule", "jitter"),
    [
        ({"Interval": 86400, "GracePeriod": 14400, "Repeating": True}, ("every 1d",), 14400),
        ({"Interval": 3600}, ("every 1h",), 1800),
    ],
)
def test_a_repeating_activity_is_a_schedule(mac, activity, schedule, jitter):
    mac.plist("com.example.blog", LaunchEvents={"com.apple.xpc.activity": {"com.example.blog": activity}})
    mac.plist("com.example.once", LaunchEvents={"com.apple.xpc.activity": {"x": activity | {"Repeating": False}}})
    mac.plist("com.example.usb", LaunchEvents={"com.apple.iokit.matching": {"x": {"idVendor": 1}}})
    assert (mac.only().schedule, mac.only().jitter) == (schedule, jitter)


def test_an_agent_on_a_mac_with_no_login_is_in_the_users_domain(tmp_path):
    class Headless(Host):
        def run(self, argv, env, uid):
            return CommandOutput(112 if "gui/" in argv[-1] else 0)

    mac = Headless(tmp_path, cron="macos", uid=ALICE.uid)
    mac.plist("com.example.blog", AGENTS, StartInterval=60)
    entry = mac.only()
    assert scheduler_for(entry, mac.machine).command(entry, "start")[-1] == f"user/{ALICE.uid}/com.example.blog"
    assert "Background" in entry.problems[0].fix and f"bootstrap user/{ALICE.uid} " in entry.problems[0].fix
