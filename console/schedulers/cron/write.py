"""Crontab lines for a wrapped job."""

import re
import shlex
from datetime import tzinfo

from console.model.scheduler import GeneratedFile, GeneratedFiles
from console.schedule.schedule import REBOOT
from console.schedulers.cron.dialect import LONGEST_DEBIAN_COMMAND, CronDialect, dialect_of
from console.schedulers.cron.surroundings import LineSurroundings, surroundings_of
from console.schedulers.machine import Machine
from console.schedulers.wrapped_job import RunrollCall, WrappedJob, as_cron, interval_of, is_same_clock

MINUTE = 60
HOUR = 3600
DAY = 86400
_PLAIN_INTERVALS = {MINUTE: "* * * * *", HOUR: "0 * * * *", DAY: "0 0 * * *"}


def write_crontab(job: WrappedJob, machine: Machine) -> GeneratedFiles:
    """Return the job's crontab lines, and the @reboot line. Raises ValueError if cron can't express the schedule."""
    if job.is_system and dialect_of(machine).is_busybox:
        raise ValueError("BusyBox's crond reads only the users' crontabs; leave out --system")
    text = ""
    around = _surroundings(job)
    uses_cron_tz = False
    for expression in job.schedule:
        times, zone = _time_fields(expression, job.timezone)
        if zone is None or is_same_clock(zone, machine.timezone):
            text += _crontab_line(times, job.run_call, job, around, machine)
        elif dialect_of(machine).has_cron_tz:
            line = _crontab_line(times, job.run_call, job, around, machine)
            text += f"CRON_TZ={zone}\n{line}CRON_TZ={machine.timezone}\n"
            uses_cron_tz = True
        else:
            raise ValueError(f"its schedule is in {zone}, and this cron knows only the host's {machine.timezone}")
    path = "/etc/cron.d/runroll" if job.is_system else f"{job.user}'s crontab"
    files = (
        GeneratedFile("job", path, text),
        GeneratedFile("boot", path, _crontab_line(REBOOT, job.catchup_call, job, LineSurroundings(), machine)),
    )
    notes = ["One @reboot line serves every job of this user."]
    if uses_cron_tz:
        notes.append("cronie may miss or repeat a CRON_TZ job when the clocks change; a systemd timer does not.")
    if around.flock:
        notes.append("The line takes the flock, so the job's command must not take it too.")
    ref, install = f"cron:runroll run {job.name}", _install_commands(job, machine)
    return GeneratedFiles(files, ref, install, tuple(notes), command=around.without_flock or None)


def _surroundings(job: WrappedJob) -> LineSurroundings:
    """Return the flock and the redirections of the job's present line, if it has one."""
    if job.present is None or not isinstance(job.present.command, str):
        return LineSurroundings()
    return surroundings_of(job.present.command, is_kept_as_command=job.inherits_command)


def escape_command(text: str, dialect: CronDialect) -> str:
    """Spell shell text so that this cron hands it to the shell as it is."""
    if dialect.is_busybox:
        return text
    if not dialect.keeps_double_backslash:
        text = re.sub(r"\\(?=[\\%])", r"\\\\", text)
    return text.replace("%", "\\%")


def _install_commands(job: WrappedJob, machine: Machine) -> tuple[str, ...]:
    """Return the command that opens the user's crontab for editing, or () if the lines go in /etc/cron.d."""
    if job.is_system:
        return ()
    if machine.caller.name == job.user:
        return ("crontab -e",)
    return (f"crontab -u {shlex.quote(job.user)} -e",)


def _time_fields(expression: str, timezone: str) -> tuple[str, tzinfo | None]:
    """Return an expression as a crontab line's time fields, and the zone that they are in.

    The zone is None for @reboot and for an interval. Raises ValueError if cron can't express the expression.
    """
    if expression == REBOOT:
        return REBOOT, None
    interval = interval_of(expression)
    if interval is None:
        return as_cron(expression, timezone)
    if not interval.from_end and (fields := _interval_fields(interval.seconds)):
        return fields, None
    raise ValueError(f"{expression} has no fixed times of day, which are all that cron knows")


def _interval_fields(seconds: int) -> str | None:
    """Return the time fields for an interval, or None unless it divides an hour in minutes or a day in hours."""
    if seconds in _PLAIN_INTERVALS:
        return _PLAIN_INTERVALS[seconds]
    if seconds % MINUTE == 0 and HOUR % seconds == 0:
        return f"*/{seconds // MINUTE} * * * *"
    if seconds % HOUR == 0 and DAY % seconds == 0:
        return f"0 */{seconds // HOUR} * * *"
    return None


def _crontab_line(times: str, call: RunrollCall, job: WrappedJob, around: LineSurroundings, machine: Machine) -> str:
    # Set on the line itself, the variables reach no other job of the crontab.
    variables = [f"{name}={_quote(value)}" for name, value in call.env.items()]
    command = " ".join(filter(None, (*variables, around.flock, *map(_quote, call.argv), around.redirects)))
    command = escape_command(command, dialect_of(machine))
    if "\n" in command or len(command.encode("utf-8", "surrogateescape")) > LONGEST_DEBIAN_COMMAND:
        raise ValueError(f"a crontab command is one line of at most {LONGEST_DEBIAN_COMMAND} characters")
    if job.is_system:
        return f"{times} {job.user} {command}\n"
    return f"{times} {command}\n"


def _quote(word: str) -> str:
    """Quote a word for the shell."""
    # Empty quotes keep a backslash from what follows it, on which the crons disagree.
    return shlex.quote(word).replace("\\", "\\''")
