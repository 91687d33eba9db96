"""An anacrontab's text, made into entries."""

import re

from msgspec.structs import replace

from console.model.scheduler import Problem, SchedulerEntry
from console.schedulers.cron.environment import INIT_PATH
from console.schedulers.cron.syntax import joined_rows
from console.schedulers.entries import Discovery, complete_entry
from console.schedulers.machine import Machine

TABLE = "/etc/anacrontab"
DAILY = "0 0 * * *"
# anacron promises a day, and no time of day. With the default grace, a daily job is missed just before midnight.
ANY_TIME_THAT_DAY = 86400 - 600
MOST_MISTAKES_REPORTED = 10
_NAMED_PERIODS = {"@daily": 1, "@weekly": 7, "@monthly": 31, "@yearly": 366, "@annually": 366}
_VARIABLE = re.compile(r"([^ \t=]+)[ \t]*=(.*)", re.DOTALL)
_JOB = re.compile(r"([0-9]{1,4}|@[a-z]+)[ \t]+[0-9]+[ \t]+([^ \t/]+)[ \t]+(\S.*)", re.DOTALL)


def table_entries(path: str, text: str, machine: Machine, *, installed: bool) -> Discovery:
    """Return the jobs of an anacrontab, and a problem for each line that anacron passes over."""
    found = Discovery([], [])
    env = {"SHELL": "/bin/sh", "PATH": INIT_PATH, "HOME": "/root", "LOGNAME": "root"}
    is_enabled = not installed or machine.exists("/usr/sbin/anacron")  # a removed package leaves its table behind
    for number, row in joined_rows(text):
        if variable := _VARIABLE.fullmatch(row):
            env[variable[1]] = variable[2]
        elif (job := _JOB.fullmatch(row)) and (job[1].isdecimal() or job[1] in _NAMED_PERIODS):
            entry = _job_entry(job, f"{path}:{number}", env, machine)
            found.entries.append(replace(entry, enabled=is_enabled, installed=installed))
        elif is_enabled and len(found.problems) < MOST_MISTAKES_REPORTED:
            fix = "Write the period in days, the delay in minutes, a name with no /, and the command."
            found.problems.append(Problem("ignored", f"anacron ignores line {number} of {path}", fix))
    return found


def _job_entry(job: re.Match[str], origin: str, env: dict[str, str], machine: Machine) -> SchedulerEntry:
    period, identifier, command = job.groups()
    days = _NAMED_PERIODS.get(period) or int(period)
    entry = SchedulerEntry(
        name=identifier.replace(".", "-"),
        kind="anacron",
        ref=f"anacron:{identifier}",
        origin=origin,
        schedule=(DAILY if days <= 1 else f"every {days}d",),
        timezone=machine.timezone,
        jitter=ANY_TIME_THAT_DAY,
        command=command,
        shell=env["SHELL"],
        user="root",
        cwd="/",
        env=tuple(env.items()),
        logged_as=identifier,
        line_starts=(" ".join(job[0].split()[:3]),),
    )
    return complete_entry(entry)
