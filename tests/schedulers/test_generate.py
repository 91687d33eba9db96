import os
import plistlib
import random
import subprocess
from itertools import islice

import pytest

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
