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
ODD = [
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
VALUES = [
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


def mutated(text, chance):
    for _ in range(chance.randint(1, 5)):
        at = chance.randrange(len(text))
        text = (
            text[:at]
            + chance.choice([*ODD, "", text[chance.randrange(len(text)) :][:9]])
            + text[at + chance.randint(0, 3) :]
        )
    return text


def use(entries, problems):
    for entry in entries:
        assert NAME.fullmatch(entry.name) and explain_schedule(entry.schedule) and entry.jitter >= 0
    found = [DiscoveredJob(entry, None, entry_problems(entry, NOW)) for entry in entries]
    assert len({entry.name for entry in entries}) == len(entries)
    assert "\x1b" not in discover_text(found, problems, NOW, True) + dumps(discover_document(found, problems))


@pytest.mark.parametrize("flavour", ["debian", "cronie"])
def test_crontabs(tmp_path, flavour):
    host, chance = Host(tmp_path, cron=flavour), random.Random(flavour)
    for _ in range(ROUNDS):
        host.write("/etc/crontab", mutated(CRONTAB, chance))
        finder = EntryFinder(host.machine)
        entries, problems = finder.discover()
        use(entries, problems)
        assert all(finder.resolve(entry.ref, "/").origin == entry.origin for entry in entries)


def test_units(host):
    chance = random.Random(1)
    host.timer("a")
    for _ in range(ROUNDS):
        host.write("/etc/systemd/system/a.timer", mutated(TIMER, chance) if chance.random() < 0.5 else TIMER)
        host.write("/etc/systemd/system/a.service", mutated(SERVICE, chance))
        host.write("/etc/a.env", mutated('A=\'b\'\nD="e\\""\n', chance))
        use(*EntryFinder(host.machine).discover())


def test_plists(host):
    chance = random.Random(2)
    for _ in range(ROUNDS):
        odd = {key: chance.choice(VALUES) for key in chance.sample([*PLIST, "Program", "WorkingDirectory"], 2)}
        form = chance.choice([plistlib.FMT_XML, plistlib.FMT_BINARY])
        text = plistlib.dumps(PLIST | odd, fmt=form).decode("utf-8", "surrogateescape")
        path = host.write("/a.plist", mutated(text, chance) if chance.random() < 0.3 else text)
        entries, problems = EntryFinder(host.machine).read_files([str(path)])
        assert len(entries) + len(problems) == 1
        use(entries, problems)


@pytest.mark.parametrize("piece", ["$(", '"', "'", "\\", "`", "a ", "=", "1", "sh -c ", "nice ", "\\\n", "%"])
def test_long_repeats_are_got_through(tmp_path, piece):
    host, long = Host(tmp_path, cron="cronie"), piece * 20_000
    host.crontab(f"@daily {long}\n{long}\n{long} * * * * x\n")
    host.timer("a", f"OnBootSec={long}", f"ExecStart=/bin/sh -c {long}\nEnvironment={long}")
    use(*EntryFinder(host.machine).discover())
