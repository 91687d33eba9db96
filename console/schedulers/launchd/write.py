"""Property lists for a wrapped job."""

import plistlib
import shlex
from itertools import islice, product

from console.model.scheduler import GeneratedFile, GeneratedFiles, SchedulerEntry
from console.schedule.cron import cron_fields
from console.schedule.schedule import REBOOT
from console.schedulers.launchd.folders import domain_name
from console.schedulers.launchd.plist import CALENDAR_KEYS, Plist, parse_plist
from console.schedulers.machine import Machine, read_bytes
from console.schedulers.wrapped_job import (
    SET_BY_SCHEDULER,
    RunrollCall,
    WrappedJob,
    as_cron,
    interval_of,
    is_same_clock,
    needs_date_and_weekday,
)

MOST_DICTIONARIES = 1500
_TRIGGER_KEYS = ("RunAtLoad", "StartInterval", "StartCalendarInterval")


def write_plists(job: WrappedJob, machine: Machine) -> GeneratedFiles:
    """Return the job's plist, and one for the boot. Raises ValueError if launchd can't express the schedule."""
    label = f"local.runroll.{job.name}"
    session_keys: Plist = {}
    if job.is_system:
        folder, domain = "/Library/LaunchDaemons", "system"
    elif _has_no_login(job.user, machine):
        folder, domain = f"{job.home}/Library/LaunchAgents", f"user/$(id -u {shlex.quote(job.user)})"
        session_keys = {"LimitLoadToSessionType": "Background"}
    else:
        folder, domain = f"{job.home}/Library/LaunchAgents", f"gui/$(id -u {shlex.quote(job.user)})"
    boot_keys = {"RunAtLoad": True} | session_keys
    boot_plist = _build_plist(f"local.runroll-catchup.{job.user}", job.catchup_call, boot_keys, job)
    boot_file = _as_file("boot", folder, boot_plist)
    if job.present and (job.is_system == (job.present.manager_uid is None) or not job.present.installed):
        return _rewrite_present(job, job.present, boot_file, domain, machine)
    job_plist = _build_plist(label, job.run_call, _trigger_keys(job, machine) | session_keys, job)
    files = (_as_file("job", folder, job_plist), boot_file)
    install = tuple(f"launchctl bootstrap {domain} {shlex.quote(file.path)}" for file in files)
    return GeneratedFiles(files, f"launchd:{label}", install)


def _has_no_login(user: str, machine: Machine) -> bool:
    """Return whether this is a Mac at whose screen the user is not logged in."""
    account = machine.account(user)
    return account is not None and domain_name(account.uid, machine).startswith("user/")


def _rewrite_present(
    job: WrappedJob, entry: SchedulerEntry, boot_file: GeneratedFile, domain: str, machine: Machine
) -> GeneratedFiles:
    """Return the job's present plist, calling the wrapper, with no secret, and with its other keys as they were."""
    try:
        plist = parse_plist(read_bytes(machine.path(entry.origin) if entry.installed else entry.origin))
    except OSError as error:
        raise ValueError(f"can't read {entry.origin}: {error.strerror}") from None
    plist.pop("Program", None)
    plist["ProgramArguments"] = list(job.run_call.argv)
    written = plist.pop("EnvironmentVariables", None)
    usual = {name: value for name, value in entry.env if SET_BY_SCHEDULER.fullmatch(name) and name in (written or ())}
    if variables := usual | job.env:
        plist["EnvironmentVariables"] = variables
    if plist.get("KeepAlive") is True:  # it would start the wrapper again every ten seconds
        plist["KeepAlive"] = False
    if not job.keeps_schedule:
        plist = {key: value for key, value in plist.items() if key not in _TRIGGER_KEYS} | _trigger_keys(job, machine)
    files = (GeneratedFile("job", entry.origin, plistlib.dumps(plist, sort_keys=False).decode()), boot_file)
    unload = f"launchctl bootout {domain}/{shlex.quote(entry.unit or '')}"
    install = (unload, *(f"launchctl bootstrap {domain} {shlex.quote(file.path)}" for file in files))
    return GeneratedFiles(files, entry.ref, install, is_in_place=True)


def _build_plist(label: str, call: RunrollCall, trigger_keys: Plist, job: WrappedJob) -> Plist:
    plist: Plist = {"Label": label}
    if job.is_system:
        plist["UserName"] = job.user
    plist["ProgramArguments"] = list(call.argv)
    if call.env:
        plist["EnvironmentVariables"] = call.env
    log = f"{job.home}/Library/Logs/{label}.log"
    return plist | trigger_keys | {"KeepAlive": False, "StandardOutPath": log, "StandardErrorPath": log}


def _as_file(part: str, folder: str, plist: Plist) -> GeneratedFile:
    return GeneratedFile(part, f"{folder}/{plist['Label']}.plist", plistlib.dumps(plist, sort_keys=False).decode())


def _trigger_keys(job: WrappedJob, machine: Machine) -> Plist:
    """Return the keys that say when the job starts. Raises ValueError."""
    keys: Plist = {"RunAtLoad": REBOOT in job.schedule}
    times: list[dict[str, int]] = []
    for expression in job.schedule:
        if interval := interval_of(expression):
            if interval.from_end or "StartInterval" in keys:
                raise ValueError("launchd has one interval, which counts from start to start")
            keys["StartInterval"] = interval.seconds
        elif expression != REBOOT:
            cron, zone = as_cron(expression, job.timezone)
            if not is_same_clock(zone, machine.timezone):
                raise ValueError(f"its schedule is in {zone}, and launchd knows only the host's {machine.timezone}")
            times += [time for time in _calendar_dictionaries(cron) if time not in times]
    if times:
        keys["StartCalendarInterval"] = times
    return keys


def _calendar_dictionaries(cron: str) -> list[dict[str, int]]:
    """Return one dictionary for each time of five cron fields, since launchd has no lists, ranges or steps."""
    values = _limiting_values(cron)
    if "Month" in values and "Weekday" in values:
        raise ValueError(f"{cron} names a month and a weekday, and launchd has been known to overlook the month")
    rows = list(islice(product(*values.values()), MOST_DICTIONARIES + 1))
    if len(rows) > MOST_DICTIONARIES:
        raise ValueError(f"{cron} would take more than {MOST_DICTIONARIES} dictionaries")
    return [dict(zip(values, row, strict=True)) for row in rows]


def _limiting_values(cron: str) -> dict[str, list[int]]:
    """Return the values of each calendar key that limits when a cron expression fires. Minute is always included.

    For example, `0 3 * * *` gives {"Minute": [0], "Hour": [3]}. Raises ValueError if launchd can't express it.
    """
    values = dict(zip(CALENDAR_KEYS, cron_fields(cron), strict=True))
    sizes = {"Hour": 24, "Day": 31, "Month": 12, "Weekday": 7}
    unlimited = {key for key, size in sizes.items() if len(values[key]) == size}
    limits_date_and_weekday = unlimited.isdisjoint({"Day", "Weekday"})
    if needs_date_and_weekday(cron):
        if limits_date_and_weekday:
            raise ValueError(f"{cron} needs the date and the weekday both to match, and launchd takes either")
    elif not limits_date_and_weekday:  # either is enough, and one of them matches every day
        unlimited |= {"Day", "Weekday"}
    return {key: sorted(key_values) for key, key_values in values.items() if key not in unlimited}
