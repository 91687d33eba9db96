"""One crontab's text, made into entries."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from console.model.scheduler import Problem, SchedulerEntry
from console.schedulers.cron.dialect import CronDialect, dialect_of
from console.schedulers.cron.environment import cron_environment
from console.schedulers.cron.syntax import CrontabLine, CrontabMistake, as_logged, as_logged_by_busybox, parse_crontab
from console.schedulers.entries import Discovery, complete_entry
from console.schedulers.machine import Machine

MOST_MISTAKES_REPORTED = 10  # a file that is no crontab at all has a mistake on every line
LONGEST_RANDOM_DELAY = 1440  # minutes
# Packages ship lines that test for one of these, and leave the work to systemd or anacron if it is there.
_OTHER_SCHEDULER_PATHS = ("/run/systemd/system", "/usr/sbin/anacron", "/etc/cron.hourly/0anacron")


class Crontab(NamedTuple):
    """A crontab that has been read but not parsed."""

    name: str  # its path, or whose it is
    text: str
    owner: str | None  # None if it has a user column
    refusal: Problem | None = None  # why cron won't open it
    installed: bool = True


def crontab_entries(crontab: Crontab, machine: Machine) -> Discovery:
    """Return a crontab's jobs, and what is wrong with the file. A job that cron ignores says why, and is disabled."""
    dialect = dialect_of(machine)
    lines, mistakes = _parse(crontab, dialect)
    if not lines and not mistakes:
        return Discovery([], [])  # it has no jobs to lose, even if cron won't open it
    if crontab.installed:
        mistakes += _unknown_users(lines, machine)
    line_refusals = {mistake.number: _as_refusal(mistake, crontab, dialect) for mistake in mistakes}
    file_refusal = crontab.refusal
    if file_refusal is None and dialect.one_mistake_voids_file:
        file_refusal = next(iter(line_refusals.values()), None)
    entries = []
    for line in lines:
        entry = _line_entry(line, crontab, machine)
        if refusal := file_refusal or line_refusals.get(line.number):
            entry = replace(entry, enabled=False, refused=True, problems=(refusal, *entry.problems))
        entries.append(entry)
    entries = _merge_same_commands(entries)
    if crontab.refusal:  # cron never gets as far as the mistakes
        return Discovery(entries, [crontab.refusal])
    return Discovery(entries, list(line_refusals.values())[:MOST_MISTAKES_REPORTED])


def crontab_path(entry: SchedulerEntry) -> str:
    """Return the name of the crontab that an entry is in: its origin without the line number."""
    return entry.line_origin.rpartition(":")[0]


def _parse(crontab: Crontab, dialect: CronDialect) -> tuple[list[CrontabLine], list[CrontabMistake]]:
    """Return a crontab's jobs and mistakes. BusyBox has no system crontabs, so those are read as any cron would."""
    if dialect.is_busybox and crontab.owner is not None:
        from console.schedulers.cron.busybox import parse_busybox_crontab

        return parse_busybox_crontab(crontab.text, dialect.only_variables)
    return parse_crontab(crontab.text, dialect, user_column=crontab.owner is None)


def _unknown_users(lines: list[CrontabLine], machine: Machine) -> Iterator[CrontabMistake]:
    fix = "This file needs a user between the schedule and the command."
    for line in lines:
        if line.user and not machine.account(line.user):
            yield CrontabMistake(line.number, f"there is no user {line.user}", fix)


def _as_refusal(mistake: CrontabMistake, crontab: Crontab, dialect: CronDialect) -> Problem:
    """Return the problem which says that cron ignores a line, or the whole crontab, because of this mistake."""
    extent = "all" if dialect.one_mistake_voids_file else "one line"
    message = f"cron ignores {extent} of {crontab.name}: line {mistake.number}: {mistake.reason}"
    return Problem("ignored", message, mistake.fix)


def _merge_same_commands(entries: Iterable[SchedulerEntry]) -> list[SchedulerEntry]:
    """Make one job of lines that differ only in their times: neither a config nor cron's log can tell them apart."""
    merged: dict[object, SchedulerEntry] = {}
    for entry in entries:
        key = (entry.user, entry.command, entry.stdin, entry.env, entry.enabled)
        if first := merged.get(key):
            entry = replace(
                first,
                schedule=first.schedule + entry.schedule,
                line_starts=first.line_starts + entry.line_starts,
                jitter=max(first.jitter, entry.jitter),
                problems=tuple(dict.fromkeys(first.problems + entry.problems)),
                refused=first.refused or entry.refused,
            )
        merged[key] = entry
    return list(merged.values())


def _line_entry(line: CrontabLine, crontab: Crontab, machine: Machine) -> SchedulerEntry:
    """Return the entry for one crontab line. Its ref is left empty, since the ref depends on every other line."""
    user = line.user or crontab.owner or ""
    env = cron_environment(user, machine) | line.env | {"LOGNAME": user}
    zone, zone_problems = _schedule_zone(line, machine)
    defers = crontab.installed and _defers_to_another_scheduler(line.command, machine)
    spell_as_logged = as_logged_by_busybox if dialect_of(machine).is_busybox else as_logged
    entry = SchedulerEntry(
        name="",
        kind="cron",
        ref="",
        origin=f"{crontab.name}:{line.number}",
        schedule=(line.times.expression,) if line.times.expression else (),
        timezone=zone,
        jitter=line.times.jitter + _random_delay(line, dialect_of(machine)),
        command=line.command,
        shell=env["SHELL"],
        stdin=line.stdin,
        user=user,
        cwd=env["HOME"],
        env=tuple(env.items()),
        enabled=not defers,
        problems=(*line.times.problems, *zone_problems, *_command_problems(line), *_variable_problems(line)),
        installed=crontab.installed,
        logged_as=spell_as_logged(line.command) if line.logged else None,
        line_starts=(f"{line.written_times} {line.user or ''}".rstrip(),),
    )
    return complete_entry(entry)


def _random_delay(line: CrontabLine, dialect: CronDialect) -> int:
    """Return the most seconds by which RANDOM_DELAY may hold the line back."""
    minutes = line.env.get("RANDOM_DELAY", "")
    if dialect.has_random_times and re.fullmatch("[0-9]{1,9}", minutes):
        return min(int(minutes), LONGEST_RANDOM_DELAY) * 60
    return 0


def _defers_to_another_scheduler(command: str, machine: Machine) -> bool:
    """Return whether the command does nothing here, because it finds that systemd or anacron will do the work."""
    for path in _OTHER_SCHEDULER_PATHS:
        if path not in command:
            continue
        if_absent = rf"! -[defx] {path}(?: \]\]?)? ?(?:&&|; ?then|-a )"
        unless_present = rf"(?<!! )-[defx] {path}(?: \]\]?)? ?\|\|"
        if re.search(f"{if_absent}|{unless_present}", command) and machine.exists(path):
            return True
    return False


def _schedule_zone(line: CrontabLine, machine: Machine) -> tuple[str, tuple[Problem, ...]]:
    """Return the zone that cron reads the line's times in, and a problem if the crontab seems to mean another."""
    host = machine.timezone
    asked = line.env.get("CRON_TZ")
    if asked and dialect_of(machine).has_cron_tz:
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


def _command_problems(line: CrontabLine) -> Iterator[Problem]:
    """Report a command that has a bare %, begins with an extra time field, ends in a carriage return, or is empty."""
    if line.stdin is not None:
        message = "a bare % ends the command, and what follows is sent to its input; was that meant?"
        yield Problem("bare-percent", message, "If not, write each % as \\%.")
    if re.match(r"[*?0-9][*/,0-9-]*[ \t]", line.command):
        message = f"the command begins with `{line.command.split()[0]}`: cron has five time fields, and this has more"
        yield Problem("cron-syntax", message, "Remove the seconds and year fields.")
    if line.command.endswith("\r"):
        message = "the line ends in a carriage return, which becomes part of the command"
        yield Problem("cron-syntax", message, "Save the file with Unix line endings.")
    if not line.command.strip():
        yield Problem("cron-syntax", "the line has no command", "Add one, or remove the line.")


def _variable_problems(line: CrontabLine) -> Iterator[Problem]:
    """Report a PATH that contains $ or ~, which cron does not expand."""
    path = line.env.get("PATH", "")
    if "$" in path or "~" in path:
        message = f"cron expands nothing in a setting, so PATH is literally {path}"
        yield Problem("cron-syntax", message, "Spell out each folder, and include /usr/bin:/bin.")
