"""Lines made of random pieces never crash the readers and rewriters that take a command or a table apart."""

import random

from console.doctor.hidden_failures import CommandMender
from console.schedule.schedule import parse_schedule
from console.schedulers.anacron.table import table_entries
from console.schedulers.cron.busybox import parse_busybox_crontab
from console.schedulers.cron.surroundings import surroundings_of

SHELL = ["flock", "-n", "-c", "-w", "sh", "bash", "nice", "cd", "a", "'a | b'", "'", '"', "|", "&", "&>", ">", "2>&1"]
SHELL += ["(", ")", ";", "||", "x.log", "#", "A=b", "\\", "$(", "{", "}", "\n"]
FIELDS = [
    "*",
    "*/0",
    "*/7",
    "0",
    "7",
    "31",
    "99",
    "5-1",
    "mon",
    "JAN",
    "x",
    "1,",
    "-",
    "1-",
    "٣",
    "@daily",
    "#",
    "\\\n",
]


def lines(pieces, count, longest):
    rng = random.Random(18)
    return [" ".join(rng.choices(pieces, k=rng.randint(1, longest))) for _ in range(count)]


def test_a_command_is_changed_only_with_a_reason(host):
    machine = host.machine
    for line in lines(SHELL, 3000, 7):
        mender = CommandMender(machine, "/bin/sh")
        assert (mender.mend(line) != line) == bool(mender.message), line
        around = surroundings_of(line, is_kept_as_command=True)
        assert (around.without_flock != line) == bool(around.flock), line


def test_each_line_of_a_table_has_a_valid_schedule_or_is_reported(host):
    machine = host.machine
    for line in lines(FIELDS, 3000, 8):
        jobs, _ = parse_busybox_crontab(line, ())
        for job in jobs:
            assert parse_schedule((job.times.expression,), "UTC") if job.times.expression else job.times.problems, line
        for entry in table_entries("/anacrontab", line, machine, installed=False).entries:
            assert parse_schedule(entry.schedule, "UTC"), line
