"""Whatever a scheduler's file holds, it is read or refused, and what is read can be used."""

import os
import plistlib
import random
from datetime import datetime

import pytest

from console.config.values import NAME
from console.doctor.timing import entry_problems
from console.schedule.schedule import explain_schedule
from console.schedulers.find import EntryFinder
from console.views.as_json import dumps
from console.views.setup import DiscoveredJob, discover_document, discover_text
from tests.schedulers.hosts import Host

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
NOW = 1_800_000_000
ODD_TEXT = [
    *"*/-,~#%$\\\"'`=@.:;()[]{}<>|& \t\n\r\0\x1b\ufeff\udcffé²٣0179",
    "sun",
    "L",
    "9" * 30,
    "..",
    "${",
    "$(",
    "%i",
    "\\\n",
]
CRONTAB = """CRON_TZ=Europe/Berlin
RANDOM_DELAY = "5"
*/15 1-5,7 1,15 jan-dec mon-fri root cd ~/a && flock /l -c 'job "$(date +\\%F)"' >> $HOME/a.log 2>&1
0~30 2 * * 6-7 alice A=b /v/runroll --config /c run job%input
@daily root mysqldump -psecret1 --token=abcdefg | tee -a log
"""
TIMER = """[Timer]
OnCalendar=Mon..Fri *-02~03 0/6:15:30 Asia/Tokyo
OnUnitActiveSec=1h 5s
AccuracySec=1us
Unit=%p.service
"""
SERVICE = """[Service]
Type=oneshot
User=61001
Environment="A=b c" D=%n
EnvironmentFile=-/etc/*.env
WorkingDirectory=-%h/x
StandardOutput=append:/l
TimeoutSec=5min
ExecStart=-@/bin/sh name -c 'a $A ${D} > \\x41.log' ; b
"""
PLIST = {
    "Label": "a.b",
    "ProgramArguments": ["/bin/sh", "-c", "a > b.log"],
    "StartCalendarInterval": [{"Hour": 1, "Minute": 2, "Weekday": 3}],
    "StartInterval": 60,
    "EnvironmentVariables": {"A": "b"},
    "KeepAlive": {"SuccessfulExit": False},
    "UserName": "alice",
    "StandardOutPath": "/l",
}
ODD_VALUES = [
    0,
    -1,
    2**62,
    1.5,
    True,
    "",
    ".",
    "~",
    b"\xff",
    [],
    [[]],
    [""],
    {},
    {"Hour": []},
    [{"Day": 31, "Month": 2}],
    datetime(2027, 1, 1),
]


def mutated(text, rng):
    """Return the text with a few random edits."""
    for _ in range(rng.randint(1, 5)):
        at = rng.randrange(len(text))
        text = (
            text[:at]
            + rng.choice([*ODD_TEXT, "", text[rng.randrange(len(text)) :][:9]])
            + text[at + rng.randint(0, 3) :]
        )
    return text


def assert_usable(entries, problems):
    """Check that the entries have valid, unique names, and can be checked and printed safely."""
    for entry in entries:
        assert NAME.fullmatch(entry.name) and explain_schedule(entry.schedule) and entry.jitter >= 0
    found = [DiscoveredJob(entry, None, entry_problems(entry, NOW)) for entry in entries]
    assert len({entry.name for entry in entries}) == len(entries)
    assert "\x1b" not in discover_text(found, problems, NOW, True) + dumps(discover_document(found, problems))


@pytest.mark.parametrize("dialect", ["debian", "cronie"])
def test_a_damaged_crontab_is_read_or_refused(tmp_path, dialect):
    host, rng = Host(tmp_path, cron=dialect), random.Random(dialect)
    for _ in range(ROUNDS):
        host.write("/etc/crontab", mutated(CRONTAB, rng))
        finder = EntryFinder(host.machine)
        entries, problems = finder.discover()
        assert_usable(entries, problems)
        assert all(finder.resolve(entry.ref, "/").origin == entry.origin for entry in entries)


def test_a_damaged_unit_is_read_or_refused(host):
    rng = random.Random(1)
    host.timer("a")
    for _ in range(ROUNDS):
        host.write("/etc/systemd/system/a.timer", mutated(TIMER, rng) if rng.random() < 0.5 else TIMER)
        host.write("/etc/systemd/system/a.service", mutated(SERVICE, rng))
        host.write("/etc/a.env", mutated('A=\'b\'\nD="e\\""\n', rng))
        assert_usable(*EntryFinder(host.machine).discover())


def test_a_damaged_plist_is_read_or_refused(host):
    rng = random.Random(2)
    for _ in range(ROUNDS):
        odd = {key: rng.choice(ODD_VALUES) for key in rng.sample([*PLIST, "Program", "WorkingDirectory"], 2)}
        form = rng.choice([plistlib.FMT_XML, plistlib.FMT_BINARY])
        text = plistlib.dumps(PLIST | odd, fmt=form).decode("utf-8", "surrogateescape")
        path = host.write("/a.plist", mutated(text, rng) if rng.random() < 0.3 else text)
        entries, problems = EntryFinder(host.machine).read_files([str(path)])
        assert len(entries) + len(problems) == 1
        assert_usable(entries, problems)


@pytest.mark.parametrize("piece", ["$(", '"', "'", "\\", "`", "a ", "=", "1", "sh -c ", "nice ", "\\\n", "%"])
def test_a_very_long_repeat_is_read_or_refused(tmp_path, piece):
    host, long = Host(tmp_path, cron="cronie"), piece * 20_000
    host.crontab(f"@daily {long}\n{long}\n{long} * * * * x\n")
    host.timer("a", f"OnBootSec={long}", f"ExecStart=/bin/sh -c {long}\nEnvironment={long}")
    assert_usable(*EntryFinder(host.machine).discover())
