"""A timer and a service for a wrapped job."""

import re
from collections.abc import Iterator
from datetime import UTC
from zoneinfo import ZoneInfo

from console.model.scheduler import GeneratedFile, GeneratedFiles
from console.schedule.cron import cron_fields
from console.schedule.oncalendar import oncalendar_fields
from console.schedule.schedule import ONCALENDAR, REBOOT
from console.schedulers.machine import Machine
from console.schedulers.systemd.control import systemctl_text
from console.schedulers.wrapped_job import RunrollCall, WrappedJob, as_cron, interval_of, needs_date_and_weekday

_WEEKDAY_NAMES = {1: "Mon", 2: "Tue", 3: "Wed", 4: "Thu", 5: "Fri", 6: "Sat", 0: "Sun"}  # by cron's numbers


def write_units(job: WrappedJob, machine: Machine) -> GeneratedFiles:
    """Return the job's timer and service, and a service that catches up at boot."""
    name = "runroll-" + re.sub("[@+]", "_", job.name)
    if job.is_system:
        folder = "/etc/systemd/system"
        boot_name = "runroll-catchup-" + re.sub("[^A-Za-z0-9_.-]", "_", job.user)
    else:
        folder = f"{job.home}/.config/systemd/user"
        boot_name = "runroll-catchup"
    files = (
        GeneratedFile("timer", f"{folder}/{name}.timer", _timer_text(job, machine)),
        GeneratedFile("service", f"{folder}/{name}.service", _service_text(job)),
        GeneratedFile("boot", f"{folder}/{boot_name}.service", _boot_service_text(job)),
    )
    systemctl = systemctl_text(is_system=job.is_system)
    install = [
        f"{systemctl} daemon-reload",
        f"{systemctl} enable --now {name}.timer",
        f"{systemctl} enable {boot_name}.service",
    ]
    if not job.is_system:
        install.append(f"loginctl enable-linger {job.user}")
    return GeneratedFiles(files, f"systemd:{name}.timer", tuple(install))


def _timer_text(job: WrappedJob, machine: Machine) -> str:
    triggers = [line for expression in job.schedule for line in _trigger_lines(expression, job, machine)]
    persistent = "true" if job.catches_up else "false"
    return _unit_text(
        Unit=[f"Description=Schedule of {job.name}"],
        Timer=[*triggers, "AccuracySec=1s", f"Persistent={persistent}"],
        Install=["WantedBy=timers.target"],
    )


def _service_text(job: WrappedJob) -> str:
    return _unit_text(
        Unit=[f"Description={job.name}, run by runroll", *_network_lines(job)],
        Service=["Type=oneshot", *_exec_lines(job.run_call, job)],
    )


def _boot_service_text(job: WrappedJob) -> str:
    target = "multi-user.target" if job.is_system else "default.target"
    return _unit_text(
        Unit=["Description=Catch up on jobs that were missed while the host was off", *_network_lines(job)],
        Service=["Type=exec", *_exec_lines(job.catchup_call, job)],  # a oneshot would hold up the boot until it ended
        Install=[f"WantedBy={target}"],
    )


def _unit_text(**sections: list[str]) -> str:
    """Return a unit file with these sections, each given as its lines."""
    return "\n".join("\n".join([f"[{name}]", *lines, ""]) for name, lines in sections.items())


def _network_lines(job: WrappedJob) -> Iterator[str]:
    """Yield the lines that wait for the network, which only the system's manager can do."""
    if job.is_system:
        yield "Wants=network-online.target"
        yield "After=network-online.target"


def _exec_lines(call: RunrollCall, job: WrappedJob) -> Iterator[str]:
    """Yield the lines that give a service its user, variables and command."""
    if job.is_system:
        yield f"User={_quote(job.user)}"
    for name, value in call.env.items():
        yield "Environment=" + _quote(f"{name}={value}")
    program, *arguments = call.argv
    words = (program, *(argument.replace("$", "$$") for argument in arguments))  # only arguments are expanded
    yield "ExecStart=" + " ".join(map(_quote, words))


def _quote(word: str) -> str:
    """Quote a word for a unit file, so that systemd reads it back as it is."""
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w@%+=:,./$-]+", word):
        return word
    word = re.sub(r'["\\]', r"\\\g<0>", word)
    word = re.sub(r"[\x00-\x1f\x7f]", lambda control: f"\\x{ord(control[0]):02x}", word)
    return f'"{word}"'


def _trigger_lines(expression: str, job: WrappedJob, machine: Machine) -> Iterator[str]:
    """Yield the [Timer] lines for one expression of the job's schedule."""
    zone_suffix = "" if job.timezone == machine.timezone else f" {job.timezone}"
    if expression == REBOOT:
        yield "OnStartupSec=1s"
    elif interval := interval_of(expression):
        key = "OnUnitInactiveSec" if interval.from_end else "OnUnitActiveSec"
        yield "OnActiveSec=1s"  # an interval alone would wait for ever for a first run
        yield f"{key}={interval.seconds}s"
    elif expression.lower().startswith(ONCALENDAR):
        calendar = " ".join(expression[len(ONCALENDAR) :].split())
        if not _names_its_zone(calendar):
            calendar += zone_suffix
        yield f"OnCalendar={calendar}"
    else:
        cron, _ = as_cron(expression, job.timezone)
        yield from (f"OnCalendar={calendar}{zone_suffix}" for calendar in _cron_as_calendars(cron))


def _names_its_zone(calendar: str) -> bool:
    """Return whether an OnCalendar expression names its own time zone, as `03:00 Europe/Berlin` does."""
    _, zone = oncalendar_fields(calendar, UTC)
    _, zone_with_other_default = oncalendar_fields(calendar, ZoneInfo("Etc/GMT+1"))
    return zone is zone_with_other_default


def _cron_as_calendars(cron: str) -> list[str]:
    """Return the OnCalendar= values that fire when a five-field cron expression does.

    There are two values if cron fires on either the date or the weekday, and otherwise one.
    """
    minutes, hours, days, months, weekdays = cron_fields(cron)
    time = f"{_spell_values(hours, range(24))}:{_spell_values(minutes, range(60))}:00"
    month = _spell_values(months, range(1, 13))
    day = _spell_values(days, range(1, 32))
    weekday_prefix = ""
    if len(weekdays) != 7:
        weekday_prefix = ",".join(name for number, name in _WEEKDAY_NAMES.items() if number in weekdays) + " "
    if needs_date_and_weekday(cron):
        return [f"{weekday_prefix}*-{month}-{day} {time}"]
    if not weekday_prefix or day == "*":  # one of the two matches every day
        return [f"*-{month}-* {time}"]
    return [f"*-{month}-{day} {time}", f"{weekday_prefix}*-{month}-* {time}"]


def _spell_values(values: frozenset[int], possible: range) -> str:
    """Spell one field's values briefly: as `*`, `00/15`, `09..17` or a list."""
    ordered = sorted(values)
    first, last = ordered[0], ordered[-1]
    if ordered == list(possible):
        return "*"
    if len(ordered) > 3:
        step = ordered[1] - first
        if step > 1 and ordered == list(range(first, possible.stop, step)):
            return f"{first:02}/{step}"
    if len(ordered) > 2 and ordered == list(range(first, last + 1)):
        return f"{first:02}..{last:02}"
    return ",".join(f"{value:02}" for value in ordered)
