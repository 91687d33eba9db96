"""One crontab's text, made into entries."""

import re
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from console.model.scheduler import Problem, SchedulerEntry
from console.schedulers.cron.dialect import cron_environment
from console.schedulers.cron.syntax import CrontabLine, Mistake, as_logged, parse_crontab
from console.schedulers.entries import Found, complete
from console.schedulers.machine import Machine

MOST_TOLD = 10  # a file that is no crontab at all has a mistake on every line
# Packages ship lines that test for one of these, and leave the work to systemd or anacron if it is there.
_TAKES_OVER = ("/run/systemd/system", "/usr/sbin/anacron", "/etc/cron.hourly/0anacron")


class Crontab(NamedTuple):
    name: str  # its path, or whose it is
    text: str
    owner: str | None  # None if it has a user column
    refusal: Problem | None = None  # why cron won't open it
    installed: bool = True


def crontab_entries(crontab: Crontab, machine: Machine) -> Found:
    """Its jobs, and what is wrong with the file. A job that cron ignores is not enabled, and says why."""
    lines, mistakes = parse_crontab(crontab.text, machine.cron, user_column=crontab.owner is None)
    if crontab.installed:
        fix = "This file needs a user between the schedule and the command."
        strangers = (line for line in lines if line.user and not machine.account(line.user))
        mistakes += [Mistake(line.number, f"there is no user {line.user}", fix) for line in strangers]
    whole = machine.cron == "debian"
    ignored = {
        mistake.number: Problem(
            "ignored",
            f"cron ignores {'all' if whole else 'one line'} of {crontab.name}: line {mistake.number}: {mistake.reason}",
            mistake.fix,
        )
        for mistake in mistakes
    }
    refusal = crontab.refusal or (next(iter(ignored.values()), None) if whole else None)
    entries: dict[object, SchedulerEntry] = {}
    for line in lines:
        entry = _entry(line, crontab, machine)
        if reason := refusal or ignored.get(line.number):
            entry = replace(entry, enabled=False, problems=(reason, *entry.problems))
        _add(entries, entry)
    problems = [crontab.refusal] if crontab.refusal else list(ignored.values())[:MOST_TOLD]
    return list(entries.values()), problems if lines or mistakes else []


def _add(entries: dict[object, SchedulerEntry], entry: SchedulerEntry) -> None:
    """Lines that differ only in their times are one job: neither a config nor cron's log can tell them apart."""
    key = (entry.user, entry.command, entry.stdin, entry.env, entry.enabled)
    if first := entries.get(key):
        problems = tuple(dict.fromkeys(first.problems + entry.problems))
        jitter = max(first.jitter, entry.jitter)
        entry = replace(first, schedule=first.schedule + entry.schedule, jitter=jitter, problems=problems)
    entries[key] = entry


def _entry(line: CrontabLine, crontab: Crontab, machine: Machine) -> SchedulerEntry:
    user = line.user or crontab.owner or ""
    env = cron_environment(user, machine) | line.env | {"LOGNAME": user}
    zone, zone_problems = _zone(line, machine)
    delay = line.env.get("RANDOM_DELAY", "") if machine.cron == "cronie" else ""
    entry = SchedulerEntry(
        name="",
        kind="cron",
        ref="",
        origin=f"{crontab.name}:{line.number}",
        schedule=(line.when.expression,) if line.when.expression else (),
        timezone=zone,
        jitter=line.when.jitter + (min(int(delay), 1440) * 60 if re.fullmatch("[0-9]{1,9}", delay) else 0),
        command=line.command,
        shell=env["SHELL"],
        stdin=line.stdin,
        user=user,
        cwd=env["HOME"],
        env=tuple(env.items()),
        enabled=not (crontab.installed and _stands_aside(line.command, machine)),
        problems=(*line.when.problems, *zone_problems, *_command_problems(line), *_setting_problems(line)),
        installed=crontab.installed,
        logged_as=as_logged(line.command) if line.logged else None,
    )
    return complete(entry)


def _stands_aside(command: str, machine: Machine) -> bool:
    for path in _TAKES_OVER:
        unless = rf"! -[defx] {path}(?: \]\]?)? ?(?:&&|; ?then|-a )|(?<!! )-[defx] {path}(?: \]\]?)? ?\|\|"
        if path in command and re.search(unless, command) and machine.exists(path):
            return True
    return False


def _zone(line: CrontabLine, machine: Machine) -> tuple[str, tuple[Problem, ...]]:
    host, asked = machine.timezone, line.env.get("CRON_TZ")
    if asked and machine.cron == "cronie":
        try:
            return ZoneInfo(asked).key, ()
        except (KeyError, ValueError, OSError):
            message = f"CRON_TZ={asked} is not a time zone, so cron reads the schedule in UTC"
            return "UTC", (Problem("cron-tz", message, "Name a zone like Europe/Berlin."),)
    if asked and asked != host:
        message = f"CRON_TZ={asked} has no effect with this host's cron: the schedule is read in {host}"
        return host, (Problem("cron-tz", message, f"Write the times in {host}, or use a systemd timer with a zone."),)
    if line.env.get("TZ", host) != host:
        message = f"TZ={line.env['TZ']} reaches the job but not its schedule, which is read in {host}"
        return host, (Problem("cron-tz", message, f"Check that the times are meant in {host}.", "advice"),)
    return host, ()


def _command_problems(line: CrontabLine) -> list[Problem]:
    problems = []
    if line.stdin is not None:
        message = "a bare % ends the command, and what follows is sent to its input; was that meant?"
        problems.append(Problem("bare-percent", message, "If not, write each % as \\%."))
    if re.match(r"[*?0-9][*/,0-9-]*[ \t]", line.command):
        message = f"the command begins with `{line.command.split()[0]}`: cron has five time fields, and this has more"
        problems.append(Problem("cron-syntax", message, "Remove the seconds and year fields."))
    if line.command.endswith("\r"):
        message = "the line ends in a carriage return, which becomes part of the command"
        problems.append(Problem("cron-syntax", message, "Save the file with Unix line endings."))
    if not line.command.strip():
        problems.append(Problem("cron-syntax", "the line has no command", "Add one, or remove the line."))
    return problems


def _setting_problems(line: CrontabLine) -> list[Problem]:
    path = line.env.get("PATH", "")
    if "$" not in path and "~" not in path:
        return []
    message = f"cron expands nothing in a setting, so PATH is literally {path}"
    return [Problem("cron-syntax", message, "Spell out each folder, and include /usr/bin:/bin.")]
