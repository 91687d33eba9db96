"""A property list for a wrapped job."""

import plistlib
import shlex
from itertools import islice, product

from console.model.scheduler import GeneratedFile, GeneratedFiles
from console.schedule.cron import cron_fields
from console.schedule.schedule import REBOOT
from console.schedulers.launchd.plist import CALENDAR_KEYS
from console.schedulers.machine import Machine
from console.schedulers.wrapped_job import Call, WrappedJob, as_cron, interval_of, same_clock

MOST_TIMES = 1500


def write_plists(launch: WrappedJob, machine: Machine) -> GeneratedFiles:
    """Raises ValueError if launchd can't say it."""
    when: dict[str, object] = {"RunAtLoad": REBOOT in launch.schedule}
    times: list[dict[str, int]] = []
    for expression in launch.schedule:
        if interval := interval_of(expression):
            if interval[1] or "StartInterval" in when:
                raise ValueError("launchd has one interval, which counts from start to start")
            when["StartInterval"] = interval[0]
        elif expression != REBOOT:
            cron, zone = as_cron(expression, launch.timezone)
            if not same_clock(zone, machine.timezone):
                raise ValueError(f"its schedule is in {zone}, and launchd knows only the host's {machine.timezone}")
            times += [keys for keys in _calendar(cron) if keys not in times]
    if times:
        when["StartCalendarInterval"] = times
    label = f"local.runroll.{launch.job}"
    catchup = f"local.runroll-catchup.{launch.user}"
    files = (
        _file("job", label, launch.run, when, launch),
        _file("boot", catchup, launch.catchup, {"RunAtLoad": True}, launch),
    )
    domain = "system" if launch.system else f"gui/$(id -u {shlex.quote(launch.user)})"
    return GeneratedFiles(
        files, f"launchd:{label}", tuple(f"launchctl bootstrap {domain} {shlex.quote(file.path)}" for file in files)
    )


def _file(part: str, label: str, call: Call, when: dict[str, object], launch: WrappedJob) -> GeneratedFile:
    log = f"{launch.home}/Library/Logs/{label}.log"
    plist = {
        "Label": label,
        **({"UserName": launch.user} if launch.system else {}),
        "ProgramArguments": list(call.argv),
        **({"EnvironmentVariables": call.env} if call.env else {}),
        **when,
        "KeepAlive": False,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    folder = "/Library/LaunchDaemons" if launch.system else f"{launch.home}/Library/LaunchAgents"
    return GeneratedFile(part, f"{folder}/{label}.plist", plistlib.dumps(plist, sort_keys=False).decode())


def _calendar(cron: str) -> list[dict[str, int]]:
    """One dictionary for each time, since launchd has no lists, ranges or steps."""
    values = dict(zip(CALENDAR_KEYS, cron_fields(cron), strict=True))
    every_day, every_weekday = len(values["Day"]) == 31, len(values["Weekday"]) == 7
    both = any(field.startswith("*") for field in cron.split()[2::2])
    if both and not every_day and not every_weekday:
        raise ValueError(f"{cron} needs the date and the weekday both to match, and launchd takes either")
    free = {"Hour": len(values["Hour"]) == 24, "Month": len(values["Month"]) == 12}
    free |= {"Day": every_day or (every_weekday and not both), "Weekday": every_weekday or (every_day and not both)}
    if not free["Month"] and not free["Weekday"]:
        raise ValueError(f"{cron} names a month and a weekday, and launchd has been known to overlook the month")
    named = {key: sorted(each) for key, each in values.items() if not free.get(key)}
    times = [dict(zip(named, row, strict=True)) for row in islice(product(*named.values()), MOST_TIMES + 1)]
    if len(times) > MOST_TIMES:
        raise ValueError(f"{cron} would take more than {MOST_TIMES} dictionaries")
    return times
