"""Crontab lines for a wrapped job."""

import shlex
from datetime import tzinfo

from console.model.scheduler import GeneratedFile, GeneratedFiles
from console.schedule.schedule import REBOOT
from console.schedulers.cron.syntax import LONGEST_DEBIAN_COMMAND
from console.schedulers.machine import Machine
from console.schedulers.wrapped_job import Call, WrappedJob, as_cron, interval_of, same_clock


def write_crontab(launch: WrappedJob, machine: Machine) -> GeneratedFiles:
    """Raises ValueError if cron can't say it."""
    rows, zoned = [], False
    for expression in launch.schedule:
        when, zone = _when(expression, launch.timezone)
        if zone and not same_clock(zone, machine.timezone):
            if machine.cron != "cronie":
                raise ValueError(f"its schedule is in {zone}, and this cron knows only the host's {machine.timezone}")
            rows += [f"CRON_TZ={zone}\n", _line(when, launch.run, launch), f"CRON_TZ={machine.timezone}\n"]
            zoned = True
        else:
            rows.append(_line(when, launch.run, launch))
    path = "/etc/cron.d/runroll" if launch.system else f"{launch.user}'s crontab"
    files = (
        GeneratedFile("job", path, "".join(rows)),
        GeneratedFile("boot", path, _line(REBOOT, launch.catchup, launch)),
    )
    install = (
        ()
        if launch.system
        else ("crontab -e" if machine.caller.name == launch.user else f"crontab -u {shlex.quote(launch.user)} -e",)
    )
    notes = ["One @reboot line serves every job of this user."]
    if zoned:
        notes.append("cronie may miss or repeat a CRON_TZ job when the clocks change; a systemd timer does not.")
    return GeneratedFiles(files, f"cron:runroll run {launch.job}", install, tuple(notes))


def _when(expression: str, timezone: str) -> tuple[str, tzinfo | None]:
    if expression == REBOOT:
        return REBOOT, None
    if (interval := interval_of(expression)) is None:
        return as_cron(expression, timezone)
    seconds, from_end = interval
    if not from_end and seconds % 60 == 0 and 3600 % seconds == 0:
        return {60: "* * * * *", 3600: "0 * * * *"}.get(seconds, f"*/{seconds // 60} * * * *"), None
    if not from_end and seconds % 3600 == 0 and 86400 % seconds == 0:
        return "0 0 * * *" if seconds == 86400 else f"0 */{seconds // 3600} * * *", None
    raise ValueError(f"{expression} has no fixed times of day, which are all that cron knows")


def _line(when: str, call: Call, launch: WrappedJob) -> str:
    # Set on the line itself, the variables reach no other job of the crontab.
    command = " ".join((*(f"{name}={_quote(value)}" for name, value in call.env.items()), *map(_quote, call.argv)))
    if "\n" in command or len(command.encode("utf-8", "surrogateescape")) > LONGEST_DEBIAN_COMMAND:
        raise ValueError(f"a crontab command is one line of at most {LONGEST_DEBIAN_COMMAND} characters")
    return f"{when} {launch.user} {command}\n" if launch.system else f"{when} {command}\n"


def _quote(word: str) -> str:
    """For the shell, then for cron. Empty quotes keep a backslash from what follows, on which the crons disagree."""
    return shlex.quote(word).replace("\\", "\\''").replace("%", "\\%")
