import pytest

from console.schedulers.machine import CommandOutput
from console.schedulers.systemd.syntax import parse_environment_file, parse_time_span, split_words
from tests.schedulers.hosts import ALICE, check_names, problems_text

ETC, LIB, OWN = "/etc/systemd/system", "/usr/lib/systemd/system", "/home/alice/.config/systemd/user"


@pytest.mark.parametrize(
    ("drop_in", "times"),
    [("OnCalendar=05:00", ("01:00", "05:00")), ("OnCalendar=\nOnCalendar=05:00", ("05:00",)), ("OnBootSec=", ())],
)
def test_a_drop_in_adds_to_the_schedule_unless_it_clears_it(host, drop_in, times):
    host.timer("a", "OnCalendar=01:00", folder=LIB)
    host.write(f"{ETC}/a.timer.d/more.conf", f"[Timer]\n{drop_in}\n")
    assert host.only().schedule == tuple(f"oncalendar:{time}" for time in times)


def test_drop_ins_apply_in_order_and_the_nearest_of_one_name_wins(host):
    host.timer("db-dump@", service="ExecStart=/bin/dump %i %I 100%%\nEnvironment=A=main", folder=LIB, on=False)
    host.enable("db-dump@eu-west.timer")
    for path, setting in {
        f"{LIB}/db-dump@.service.d/10.conf": "A=hidden",
        f"{ETC}/db-dump@eu-west.service.d/10.conf": "B=instance",
        f"{ETC}/db-.service.d/20.conf": "C=family",
        f"{ETC}/service.d/20.conf": "C=hidden",
        f"{LIB}/service.d/30.conf": "B=last",
        f"{ETC}/service.d/40.off": "A=hidden",
    }.items():
        host.write(path, f"[Service]\nEnvironment={setting}\n")
    entry = host.only()
    assert (entry.name, entry.unit) == ("db-dump@eu-west", "db-dump@eu-west.service")
    assert entry.command == ("/bin/dump", "eu-west", "eu/west", "100%")
    assert [dict(entry.env)[name] for name in "ABC"] == ["main", "last", "family"]


def test_a_service_gives_everything_that_a_rerun_needs(host):
    host.write("/etc/job.env", "# note\nTO='a \"b c\"'\nexport LOST=1\n")
    service = """Type=oneshot
        User=alice
        WorkingDirectory=~
        Environment="TO=x" 'ONE=one two'
        EnvironmentFile=/etc/job.env
        EnvironmentFile=-/etc/absent.env
        TimeoutStartSec=1h 30min
        StandardOutput=append:/var/log/job.log
        ExecStart=/bin/send $TO ${ONE} \\
        # a comment inside
          "$$HOME\\t" \\;"""
    host.timer("a", "OnCalendar=Mon..Fri 04:00\nRandomizedDelaySec=40min", service)
    entry = host.only()
    assert entry.command == ("/bin/send", "a", "b c", "one two", "$HOME\t", ";")
    assert (entry.user, entry.cwd, entry.timeout, entry.jitter) == ("alice", "/home/alice", 5400, 2460)
    assert (entry.logs, entry.problems, entry.oneshot) == (("/var/log/job.log",), (), True)
    assert "LOST" not in dict(entry.env) and dict(entry.env)["HOME"] == "/home/alice"


def test_variables_that_cannot_be_read_are_never_taken_for_empty(host):
    host.path("/etc/job.env").mkdir(parents=True)
    host.timer("a", service="EnvironmentFile=/etc/job.env\nExecStart=/bin/rm -r ${DIR}/old")
    assert (host.only().command, host.only().env_known) == (("/bin/rm", "-r", "${DIR}/old"), False)


def test_several_commands_become_one_line(host):
    host.timer("a", service="ExecStartPre=-/bin/wait\nExecStart=/bin/old\nExecStart=\nExecStart=/bin/a 'b c' ; /bin/d")
    assert host.only().command == "{ /bin/wait || true; } && /bin/a 'b c' && /bin/d"


@pytest.mark.parametrize(
    ("timer", "schedule"),
    [
        ("OnBootSec=1min\nOnUnitActiveSec=1h 30min 5s", ("@reboot", "every 1h30m5s")),
        ("OnActiveSec=0\nOnUnitInactiveSec=900", ("@reboot", "every 15m after end")),
        ("OnCalendar=06:00   UTC", ("oncalendar:06:00 UTC",)),
    ],
)
def test_triggers_are_spelled_as_a_config_does(host, timer, schedule):
    host.timer("a", timer)
    assert (host.only().schedule, host.only().problems) == (schedule, ())


@pytest.mark.parametrize(
    ("timer", "service", "expected"),
    [
        ("OnCalender=daily", "ExecStart=/bin/a", "did you mean OnCalendar?"),
        ("OnCalendar=*/5", "ExecStart=/bin/a", "systemd ignores OnCalendar=*/5 at /etc/systemd/system/a.timer:2"),
        ("OnCalendar=daily # at night", "ExecStart=/bin/a", "a comment needs a line of its own"),
        ("[Unit]\nOnCalendar=daily", "ExecStart=/bin/a", "it belongs under [Timer]"),
        ("OnUnitActiveSec=1h", "ExecStart=/bin/a", "nothing starts the first one"),
        ("OnCalendar=daily", "ExecStart=/bin/a\nRemainAfterExit=yes", "fires once and never again"),
        ("OnCalendar=daily", None, "a.timer starts a.service, which does not exist"),
        ("OnCalendar=daily", "ExecStart=/bin/a > /tmp/out", "systemd uses no shell"),
        ("OnCalendar=daily", "ExecStart=node\nEnvironment=PATH=/opt/node", "systemd won't find node"),
        ("OnCalendar=daily", "ExecStart=/bin/a 'b", "a quote is not closed"),
        ("OnCalendar=daily", "ExecStart=/bin/a\nEnvironmentFile=/etc/gone", "/etc/gone does not exist"),
    ],
)
def test_faults_that_would_be_silent(host, timer, service, expected):
    host.timer("a", timer, service)
    assert expected in problems_text(host.only().problems)


def test_the_manager_says_what_is_loaded(host):
    for name in ("fine", "stopped", "unmet", "edited", "masked"):
        host.timer(name, folder=LIB)
    for name in ("off", "by-hand"):
        host.timer(name, on=False)
    host.path(f"{ETC}/masked.timer").symlink_to("/dev/null")
    host.path(f"{ETC}/alias.timer").symlink_to(host.path(f"{LIB}/fine.timer"))
    host.units["stopped.timer"] = {"ActiveState": "inactive", "ConditionResult": "no", "ConditionTimestamp": ""}
    host.units["unmet.timer"] = {"ActiveState": "inactive", "ConditionResult": "no", "ConditionTimestamp": "Sat"}
    host.units["by-hand.timer"] = {"ActiveState": "active", "Unit": "by-hand.service"}
    host.units["edited.service"] = {"NeedDaemonReload": "yes"}
    host.answers["show-environment"] = CommandOutput(0, "PATH=/opt/bin\nODD=$'a b\\n'\n")
    entries, problems = host.discover()
    assert {name: (entry.enabled, [each.fix for each in entry.problems]) for name, entry in entries.items()} == {
        "by-hand": (True, ["systemctl enable by-hand.timer"]),
        "edited": (True, ["systemctl daemon-reload"]),
        "fine": (True, []),
        "masked": (False, []),
        "off": (False, []),
        "stopped": (True, ["systemctl start stopped.timer"]),
        "unmet": (False, []),
    }
    assert (dict(entries["fine"].env), problems) == ({"PATH": "/opt/bin", "ODD": "a b\n"}, [])


def test_a_manager_that_does_not_answer_is_reported(host):
    host.timer("a")
    host.answers["systemctl"] = CommandOutput(1, err="Failed to connect to bus\n")
    entries, problems = host.discover()
    assert entries["a"].enabled and "was not read: Failed to connect to bus" in problems_text(problems)


def test_users_timers(host):
    host.timer("mine", service="ExecStart=%h/job", folder=OWN)
    host.timer("everyones", folder="/usr/lib/systemd/user")
    entry = host.only()
    assert (entry.user, entry.manager_uid, entry.cwd) == ("alice", ALICE.uid, "/home/alice")
    assert entry.command == ("/home/alice/job",)
    assert "alice's systemd is not running, so it will not fire -> loginctl enable-linger alice" in problems_text(
        entry.problems
    )
    host.write(f"/run/user/{ALICE.uid}/systemd/private", "")
    assert {name: check_names(entry) for name, entry in host.discover()[0].items()} == {
        "everyones": [],
        "mine": ["linger"],
    }


def test_root_does_not_read_for_a_user_what_they_could_not(host):
    host.write("/etc/public.env", "PUBLIC=1\n")
    host.write("/etc/private.env", "PRIVATE=1\n", 0o600)
    host.timer("mine", service="EnvironmentFile=/etc/p*.env\nExecStart=/bin/true", folder=OWN)
    env = dict(host.only().env)
    assert ("PUBLIC" in env, "PRIVATE" in env, host.only().env_known) == (True, False, False)


def test_resolving_starts_no_process_and_agrees_with_discovery(host):
    host.timer("a")
    host.timer("both")
    host.timer("both", folder=OWN)
    for ref in ("systemd:a", "systemd:a.timer", f"systemd:{host.path(ETC)}/a.timer"):
        assert (host.resolve(ref).ref, host.resolve(ref).installed) == ("systemd:a.timer", True)
    with pytest.raises(ValueError, match=r'"systemd:\(system\) both.timer"(?s:.*)"systemd:\(alice\) both.timer"'):
        host.resolve("systemd:both.timer")
    with pytest.raises(ValueError, match=r"there is no timer c\.timer"):
        host.resolve("systemd:c")
    assert host.calls == []
    for entry in host.discover()[0].values():
        assert (host.resolve(entry.ref).ref, host.resolve(entry.ref).origin) == (entry.ref, entry.origin)


def test_a_file_elsewhere_is_read_with_its_neighbours(host):
    host.timer("a@", "OnCalendar=01:00", "ExecStart=/bin/clean /srv/%i", folder="/deploy", on=False)
    host.write("/deploy/a@.timer.d/x.conf", "[Timer]\nOnCalendar=05:00\n")
    entry = host.resolve("systemd:deploy/a@.timer")
    assert (entry.enabled, entry.installed, len(entry.schedule)) == (True, False, 2)
    assert entry.command == ("/bin/clean", "/srv/%i")


def test_words_time_spans_and_environment_files_are_parsed():
    assert [parse_time_span(text) for text in ("90", "2h 30min", "1.5d", "55s500ms", "1M")] == [
        90,
        9000,
        129600,
        55.5,
        2629800,
    ]
    assert split_words(r"""a "b c"d '' \x41\s""") == ["a", "b cd", "", "A "]
    assert parse_environment_file('A = b c \n;B=1\nC="x\\"\ny"\nD=e\\\nf\r\n') == {"A": "b c", "C": 'x"\ny', "D": "ef"}
