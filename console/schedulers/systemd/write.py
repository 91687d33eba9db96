"""A timer and a service for a wrapped job."""

import os
import re
import shlex
from collections.abc import Iterator
from datetime import UTC
from zoneinfo import ZoneInfo

from console.model.scheduler import GeneratedFile, GeneratedFiles
from console.schedule.cron import cron_fields
from console.schedule.oncalendar import oncalendar_fields
from console.schedule.schedule import ONCALENDAR, REBOOT
from console.schedulers.machine import Machine
from console.schedulers.systemd.control import systemctl_text
from console.schedulers.systemd.drop_in import drop_in_name, start_command, start_prefix
from console.schedulers.systemd.syntax import quote_word
from console.schedulers.systemd.units import Unit, UnitFolders
from console.schedulers.wrapped_job import RunrollCall, WrappedJob, as_cron, interval_of, needs_date_and_weekday

_SANDBOX_KEYS = (
    "ProtectSystem",
    "ProtectHome",
    "DynamicUser",
    "RootDirectory",
    "RootImage",
    "TemporaryFileSystem",
    "ReadOnlyPaths",
    "InaccessiblePaths",
)
_WEEKDAY_NAMES = {1: "Mon", 2: "Tue", 3: "Wed", 4: "Thu", 5: "Fri", 6: "Sat", 0: "Sun"}  # by cron's numbers


def write_units(job: WrappedJob, machine: Machine) -> GeneratedFiles:
    """Return the job's timer and service, and a service that catches up at boot."""
    name = "runroll-" + re.sub("[@+]", "_", job.name)
    boot = _boot_file(job)
    files = (
        GeneratedFile("timer", f"{_folder(job)}/{name}.timer", _timer_text(job, machine)),
        GeneratedFile("service", f"{_folder(job)}/{name}.service", _service_text(job)),
        boot,
    )
    return GeneratedFiles(files, f"systemd:{name}.timer", _install_commands(job, boot, f"enable --now {name}.timer"))


def write_drop_ins(job: WrappedJob, timer: Unit, service: Unit, folders: UnitFolders) -> GeneratedFiles:
    """Return a drop-in that replaces only the service's ExecStart=, and a service that catches up at boot.

    The timer gets a drop-in only if the config gives the job another schedule. Raises ValueError.
    """
    assert job.present is not None
    start = _unit_text(Service=["ExecStart=", f"ExecStart={start_prefix(service)}{_command_text(job.run_call)}"])
    files = [GeneratedFile("service", f"{_folder(job)}/{service.name}.d/{drop_in_name(service)}", start)]
    verbs = []
    if not job.keeps_schedule:
        triggers = [line for expression in job.schedule for line in _trigger_lines(expression, job, folders.machine)]
        path = f"{_folder(job)}/{timer.name}.d/{drop_in_name(timer)}"
        files.insert(0, GeneratedFile("timer", path, _unit_text(Timer=["OnCalendar=", *triggers])))
        verbs.append(f"restart {shlex.quote(timer.name)}")
    boot = _boot_file(job)
    return GeneratedFiles(
        (*files, boot),
        job.present.ref,
        _install_commands(job, boot, *verbs),
        tuple(_sandbox_notes(job, service)),
        is_in_place=True,
        keeps_variables=True,
        command=start_command(service, folders),
    )


def _sandbox_notes(job: WrappedJob, service: Unit) -> Iterator[str]:
    """Yield a warning if the service's sandbox may keep the wrapper from its own files."""
    keys = [
        key for key in _SANDBOX_KEYS if service.value("Service", key).lower() not in ("", "no", "false", "off", "0")
    ]
    if keys:
        yield (
            f"Under {', '.join(keys)}, the wrapper must still read {job.runroll[0]} and its config, and write its "
            "state_dir. If it can't, add ReadWritePaths= or BindPaths= for them to the drop-in."
        )


def _folder(job: WrappedJob) -> str:
    return "/etc/systemd/system" if job.is_system else f"{job.home}/.config/systemd/user"


def _boot_file(job: WrappedJob) -> GeneratedFile:
    name = "runroll-catchup"
    if job.is_system:
        name += "-" + re.sub("[^A-Za-z0-9_.-]", "_", job.user)
    return GeneratedFile("boot", f"{_folder(job)}/{name}.service", _boot_service_text(job))


def _install_commands(job: WrappedJob, boot: GeneratedFile, *verbs: str) -> tuple[str, ...]:
    """Return the commands that load the files. `verbs` are the arguments of those that concern the timer."""
    systemctl = systemctl_text(is_system=job.is_system)
    commands = [f"{systemctl} {verb}" for verb in ("daemon-reload", *verbs, f"enable {os.path.basename(boot.path)}")]
    if not job.is_system:
        commands.append(f"loginctl enable-linger {job.user}")
    return tuple(commands)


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
    yield f"ExecStart={_command_text(call)}"


def _command_text(call: RunrollCall) -> str:
    program, *arguments = call.argv
    words = (program, *(argument.replace("$", "$$") for argument in arguments))  # only arguments are expanded
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    """Quote a word for a unit file, so that systemd reads it back as it is."""
    return quote_word(word.replace("%", "%%"))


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
