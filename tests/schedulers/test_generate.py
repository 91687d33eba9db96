import os
import plistlib
import random
import re
import subprocess
import tomllib
from itertools import islice

import pytest
from msgspec.structs import replace

from console.config.environment import env_file_values
from console.model.config import Config
from console.model.errors import UsageError
from console.model.job import Job, OnMissed, Secret
from console.model.scheduler import SchedulerEntry
from console.schedule.schedule import parse_schedule
from console.schedulers.find import EntryFinder
from console.schedulers.generate import generate_entry
from tests.schedulers.hosts import Host
from tests.support import at

TARGETS = ("cron", "systemd", "launchd")
AWKWARD = "/srv/50% \"off\" $HOME 'n' \\%d \\\\ <a&b> é/config.toml"


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def generate(host, target, schedule=("0 8 * * *",), path="/etc/runroll.toml", system=False, **keys):
    job = Job("blog", **{"user": "alice", "schedule": schedule, "command": "true", **keys})
    return generate_entry(Config(path), job, target, system, host.machine, read_env_file=env_file_values)


def read_back(host, written):
    """Write the generated files out, and return the entry that is read from them."""
    names = ["/out/" + os.path.basename(file.path).replace(" ", "") for file in written.files if file.part != "boot"]
    paths = [host.write(name, file.text) for name, file in zip(names, written.files, strict=False)]
    (entry,), problems = EntryFinder(host.machine).read_files([str(paths[0])])
    assert problems == [] and entry.wraps == "blog"
    return entry


def slots(schedule, zone="UTC"):
    return list(islice(parse_schedule(schedule, zone).forward(at("2027-01-01T00:00Z")), 80))


@pytest.mark.parametrize("target", TARGETS)
def test_every_schedule_is_kept_exactly_or_refused(host, target):
    rng, kept = random.Random(target), 0
    choices = (
        ["0", "*/25", "5-8"],
        ["*", "6", "*/5", "1,13"],
        ["*", "*", "10", "*/2", "1-31"],
        ["*", "*", "2-4"],
        ["*", "*", "5", "6-7", "*/2", "0-6"],
    )
    for _ in range(120):
        schedule = (" ".join(map(rng.choice, choices)),)
        try:
            written = generate(host, target, schedule)
        except UsageError:
            assert target == "launchd"
            continue
        kept += 1
        assert slots(read_back(host, written).schedule) == slots(schedule), schedule
    assert kept > 60


@pytest.mark.parametrize(
    ("schedule", "cron", "systemd", "launchd"),
    [
        ("every 15m", "*/15 * * * *", "every 15m", "every 15m"),
        ("every 6h", "0 */6 * * *", "every 6h", "every 6h"),
        ("every 7m", None, "every 7m", "every 7m"),
        ("every 1h after end", None, "every 1h after end", None),
        ("oncalendar:Mon..Fri 06:00", "0 6 * * 1-5", "oncalendar:Mon..Fri 06:00", "0 6 * * 1,2,3,4,5"),
        ("oncalendar:*-*~01 06:00", None, "oncalendar:*-*~01 06:00", None),
        ("oncalendar:06:00 Asia/Tokyo", None, "oncalendar:06:00 Asia/Tokyo", None),
        ("0 6 */2 * 5", "0 6 */2 * 5", "oncalendar:Fri *-*-01/2 06:00:00", None),
        ("0 0 31 2 *", None, None, None),
    ],
)
def test_what_each_scheduler_can_say(host, schedule, cron, systemd, launchd):
    for target, expected in zip(TARGETS, (cron, systemd, launchd), strict=True):
        if expected:
            assert read_back(host, generate(host, target, (schedule,))).schedule[-1] == expected
        else:
            with pytest.raises(UsageError):
                generate(host, target, (schedule,))


def test_a_zone_that_is_not_the_hosts(host, tmp_path):
    tokyo = slots(("0 8 * * *",), "Asia/Tokyo")
    for where, target in ((host, "systemd"), (Host(tmp_path / "cronie", cron="cronie"), "cron")):
        entry = read_back(where, generate(where, target, timezone="Asia/Tokyo"))
        assert slots(entry.schedule, entry.timezone) == tokyo
    for target in ("cron", "launchd"):
        with pytest.raises(UsageError, match="knows only the host's UTC"):
            generate(host, target, timezone="Asia/Tokyo")


@pytest.mark.parametrize("target", TARGETS)
def test_awkward_text_arrives_as_it_was(host, target):
    present = SchedulerEntry("blog", "cron", "cron:old", env=(("MODE", AWKWARD),))
    entry = read_back(host, generate(host, target, path=AWKWARD, scheduler=present))
    argv = entry.command
    if target == "cron":
        program = next(word for word in entry.command.split() if word.endswith("/runroll"))
        shown = entry.command.replace(program, 'sh -c \'printf "%s\\0" "$MODE" "$@"\' sh')
        argv = subprocess.run(shown, shell=True, capture_output=True, text=True).stdout.split("\0")[:-1]
    assert tuple(argv[1:]) == ("--config", AWKWARD, "run", "blog")
    assert (argv[0] if target == "cron" else dict(entry.env)["MODE"]) == AWKWARD


@pytest.mark.parametrize("target", TARGETS)
def test_it_carries_the_environment_but_no_secret(host, target, monkeypatch):
    tool = host.write("/tools/publish-it", "", 0o755)
    monkeypatch.setenv("PATH", str(tool.parent))
    monkeypatch.setenv("LICENCE", "from-the-shell")
    env = {"PATH": "/usr/bin:/bin", "MODE": "live", "API_KEY": "abcdef123456", "DB": "pg://a:pass9876@db", "TELL": "u"}
    present = SchedulerEntry("blog", "cron", "cron:old", "there:1", env=tuple(env.items()), command="true")
    keys = {"requires_commands": ("publish-it",), "requires_env": ("LICENCE",), "ping_url": Secret(env="TELL")}
    written = generate(host, target, scheduler=present, **keys)
    given, notes = dict(read_back(host, written).env), "\n".join(written.notes)
    assert (given["PATH"], given["MODE"]) == (f"/usr/bin:/bin:{tool.parent}", "live")
    assert "API_KEY, DB, TELL, LICENCE" in notes and "Remove the present entry (there:1)" in notes
    assert 'cwd = "/"\ncommand = "true"' in notes
    assert not [secret for secret in ("abcdef123456", "pass9876", "from-the-shell") if secret in str(written)]
    assert "catchup" in written.files[-1].text and "MODE" not in written.files[-1].text


def test_generated_entries_do_not_restart_or_catch_up_unasked(host):
    job, boot = (plistlib.loads(file.text.encode()) for file in generate(host, "launchd", system=True).files)
    assert (job["KeepAlive"], job["RunAtLoad"], job["UserName"], boot["RunAtLoad"]) == (False, False, "alice", True)
    assert os.path.isabs(job["ProgramArguments"][0])
    assert "Persistent=false" in generate(host, "systemd", on_missed=OnMissed.SKIP).files[0].text
    assert generate(host, "cron", system=True).files[0].text.startswith("0 8 * * * alice /")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [({"command": None}, "no command"), ({"schedule": ()}, "no schedule"), ({"path": None}, "runroll init")],
)
def test_a_job_that_cannot_be_wrapped(host, keys, expected):
    with pytest.raises(UsageError, match=expected):
        generate(host, "cron", **keys)


def wrap_present(host, target, **keys):
    """Generate the entry for the host's one job, and return it with the keys that it says to put in the config."""
    entry = host.only()
    job = Job("blog", entry.user, schedule=entry.schedule, scheduler=entry, command=entry.command, cwd=entry.cwd)
    written = generate_entry(
        Config("/c.toml"), replace(job, **keys), target, None, host.machine, read_env_file=env_file_values
    )
    tables = [note.partition("\n")[2] for note in written.notes if "[jobs.blog]" in note]
    return written, tomllib.loads("".join(tables))


@pytest.mark.parametrize(
    ("present", "around", "command"),
    [
        ("flock -n /l /opt/b >> /b.log 2>&1", "flock -n /l CALL >> /b.log 2>&1", "/opt/b >> /b.log 2>&1"),
        ("cd /s && nice flock -w 5 l ./b >b.log", "flock -w 5 /s/l CALL >> /s/b.log", "cd /s && nice ./b >b.log"),
        ("flock /l -c 'a; b' >/dev/null 2>&1", "flock /l CALL >/dev/null 2>&1", "/bin/sh -c 'a; b' >/dev/null 2>&1"),
        ("b >> /b-$(date +\\%F).log", "CALL >> /b-$(date +\\%F).log", "b >> /b-$(date +%F).log"),
        ("pg_dump > /shop.sql 2> /err", "CALL 2>> /err", "pg_dump > /shop.sql 2> /err"),
        ("flock -n /l b || page", "CALL", "flock -n /l b || page"),
    ],
)
def test_a_crontab_line_keeps_its_flock_and_redirections(host, present, around, command):
    host.crontab(f"0 8 * * * {present}\n")
    written, keys = wrap_present(host, "cron")
    assert re.sub(r"\S+ --config /c.toml run blog", "CALL", written.files[0].text) == f"0 8 * * * {around}\n"
    assert keys["command"] == command
    assert "flock" not in written.files[1].text and ">" not in written.files[1].text


def test_a_drop_in_replaces_only_the_command(host):
    service = "Type=oneshot\nUMask=0077\nProtectSystem=strict\nExecCondition=/bin/is-primary\nEnvironmentFile=/e\n"
    host.timer("dump", "OnCalendar=daily\nRandomizedDelaySec=30m", f"{service}ExecStart=/bin/old")
    host.write(
        "/etc/systemd/system/dump.service.d/z.conf", "[Service]\nExecStart=\nExecStart=/bin/d %N -p${KEY} $MORE\n"
    )
    host.write("/e", "KEY=hunter2hunter2\n")
    before = host.only()
    written, keys = wrap_present(host, "systemd")
    drop_in, _ = written.files
    assert re.fullmatch(r"\[Service\]\nExecStart=\nExecStart=\S+ --config /c.toml run blog\n", drop_in.text)
    assert keys == {"command": '/bin/d dump -p"${KEY}" $MORE'}
    assert "ProtectSystem" in written.notes[0] and "Remove" not in str(written) and "hunter2" not in str(written)
    host.write(drop_in.path, drop_in.text)
    after = host.resolve(written.ref)
    assert (after.wraps, after.jitter, after.safeguards) == ("blog", before.jitter, before.safeguards)

    timer, _, _ = wrap_present(host, "systemd", schedule=("0 8 * * *",), command="true")[0].files
    host.write(timer.path, timer.text)
    assert (host.only().schedule, host.only().jitter) == (("oncalendar:*-*-* 08:00:00",), before.jitter)
    assert "UMask, ProtectSystem, ExecCondition" in "".join(wrap_present(host, "cron", command="true")[0].notes)


@pytest.mark.parametrize("service", ["Type=forking\nExecStart=/bin/d", "User=alice\nExecStart=+/bin/d"])
def test_a_service_that_a_wrapper_would_change_is_refused(host, service):
    host.timer("dump", service=service)
    with pytest.raises(UsageError, match=r"dump\.service"):
        wrap_present(host, "systemd")


def test_a_plist_keeps_its_other_keys(tmp_path):
    host = Host(tmp_path, cron="macos")
    others = {"Umask": 63, "Nice": 5, "StandardOutPath": "/b.log", "StartCalendarInterval": {"Hour": 8, "Minute": 0}}
    host.plist(
        "com.acme.blog", EnvironmentVariables={"HOME": "/h", "MODE": "live", "API_KEY": "abcdef123456"}, **others
    )
    written, keys = wrap_present(host, "launchd")
    plist = plistlib.loads(written.files[0].text.encode())
    assert others.items() <= plist.items() and "Program" not in plist
    assert (plist["Label"], plist["ProgramArguments"][-2:]) == ("com.acme.blog", ["run", "blog"])
    assert set(plist["EnvironmentVariables"]) == {"HOME", "MODE", "PATH"}
    assert (written.files[0].path, keys) == ("/Library/LaunchDaemons/com.acme.blog.plist", {"command": ["/bin/ls"]})
