"""One property list, made into an entry."""

import glob
import plistlib
from collections.abc import Iterator
from typing import Any

from console.model.scheduler import Problem, SchedulerEntry
from console.schedule.cron import explain_cron
from console.schedulers.entries import complete
from console.schedulers.machine import Account, Machine
from console.schedulers.systemd.timer import spell_interval

PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
CALENDAR_KEYS = {
    "Minute": range(60),
    "Hour": range(24),
    "Day": range(1, 32),
    "Month": range(1, 13),
    "Weekday": range(8),
}
_VAGUE = frozenset({"runner", "agent", "daemon", "job", "timer", "service", "helper", "wake", "plist", "run"})

Times = tuple[tuple[int, ...], ...]  # the values of each calendar key; none stands for all


def parse_plist(data: bytes) -> dict[str, Any]:
    """Raises ValueError."""
    try:
        plist = plistlib.loads(data.lstrip())
    except Exception as error:  # plistlib lets out whatever a bad file happens to cause
        raise ValueError(f"not a valid property list ({error})") from None
    if not isinstance(plist, dict):
        raise ValueError("not a launchd job: it holds no dictionary")
    return plist


def is_scheduled(plist: dict[str, Any]) -> bool:
    return "StartCalendarInterval" in plist or "StartInterval" in plist


def plist_entry(plist: dict[str, Any], path: str, agent_of: Account | None, machine: Machine) -> SchedulerEntry:
    """An agent of this user, or else a daemon. Raises ValueError if it has no label."""

    def text(key: str) -> str:
        return value if isinstance(value := plist.get(key), str) else ""

    if not (label := text("Label")):
        raise ValueError("not a launchd job: it has no Label")
    user = agent_of.name if agent_of else text("UserName") or "root"
    account = agent_of or machine.account(user)
    env = {"PATH": PATH, "USER": user, "LOGNAME": user}
    if account:
        env |= {"HOME": account.home, "SHELL": account.shell}
    problems: list[Problem] = []
    variables = plist.get("EnvironmentVariables")
    for name, value in variables.items() if isinstance(variables, dict) else ():
        if isinstance(value, str):
            env[str(name)] = value
        else:
            problems.append(Problem("ignored", f"launchd ignores the variable {name}", "Write it as a <string>."))
    command = _command(text("Program"), plist.get("ProgramArguments"), problems)
    schedule = (*_calendar(plist, problems), *_interval(plist, problems))
    if (keep_alive := plist.get("KeepAlive", plist.get("OnDemand") is False)) and schedule:  # its older spelling
        problems.append(_keep_alive(keep_alive))
    paths = [text(key) for key in ("WorkingDirectory", "StandardOutPath", "StandardErrorPath")]
    program = () if plist.get("EnableGlobbing") else (command or ())[:1]
    if home := next((word for word in (*paths, *program) if word.startswith(("~", "$"))), None):
        problems.append(Problem("no-shell", f"launchd does not expand {home}", "Write the whole path."))
    entry = SchedulerEntry(
        name=_name(label),
        kind="launchd",
        ref=f"launchd:{label}",
        origin=path,
        schedule=schedule,
        timezone=machine.timezone,
        command=command,
        user=user,
        cwd=paths[0] or "/",
        env=tuple(env.items()),
        logs=tuple(glob.escape(log) for log in paths[1:] if log.startswith("/") and not log.startswith("/dev/")),
        problems=tuple(dict.fromkeys(problems)),
        unit=label,
        manager_uid=agent_of.uid if agent_of else None,
    )
    return complete(entry)


def _name(label: str) -> str:
    *before, last = label.split(".")
    return f"{before[-1]}-{last}" if before and (last.lower() in _VAGUE or not last[:1].isalpha()) else last


def _command(program: str, arguments: object, problems: list[Problem]) -> tuple[str, ...] | None:
    argv = tuple(arguments) if isinstance(arguments, list) and all(isinstance(word, str) for word in arguments) else ()
    if program and not program.startswith("/"):
        problems.append(Problem("never-fires", f"Program is {program}, and must be absolute", "Write the whole path."))
    if not program and not argv:
        problems.append(Problem("never-fires", "it has no Program, and no array of strings as ProgramArguments"))
    return ((program, *argv[1:]) if program else argv) or None


def _keep_alive(value: object) -> Problem:
    on_events = isinstance(value, dict) and not {"SuccessfulExit", "Crashed"} & set(value)
    what = "also starts it outside its schedule" if on_events else "starts it again each time it exits"
    message = f"KeepAlive {what}, and at every load"
    return Problem("keep-alive", message, "Remove KeepAlive from the plist.", "advice" if on_events else "fault")


def _interval(plist: dict[str, Any], problems: list[Problem]) -> Iterator[str]:
    seconds = plist.get("StartInterval")
    if type(seconds) is int and seconds > 0:
        yield spell_interval(seconds)
    elif seconds is not None:
        problems.append(Problem("ignored", f"StartInterval is {seconds!r}", "Write the seconds as an <integer>."))


def _calendar(plist: dict[str, Any], problems: list[Problem]) -> list[str]:
    value = plist.get("StartCalendarInterval", [])
    rows: list[Times] = []
    for keys in value if isinstance(value, list) else [value]:
        try:
            rows.append(_times(keys, problems))
        except ValueError as error:
            message = f"{error} in StartCalendarInterval, so when it fires is not known"
            problems.append(Problem("calendar-keys", message, "Give one <dict> of <integer> values for each time."))
    for index in (4, 2, 0, 1, 3):
        rows = _merged(rows, index)
    expressions = [" ".join(",".join(map(str, values)) or "*" for values in row) for row in rows]
    for row, expression in zip(rows, expressions, strict=True):
        if not row[0]:
            message = f"a missing Minute means every minute: {explain_cron(expression).lower()}"
            problems.append(Problem("calendar-keys", message, "Add <key>Minute</key><integer>0</integer>."))
        elif not row[1] and any(row[2:]):
            message = f"a missing Hour means every hour: {explain_cron(expression)}"
            problems.append(Problem("calendar-keys", message, "Add an Hour, unless that is meant."))
        if row[4]:
            days = "Sunday is 0 or 7 and Monday is 1" + ("; either Day or Weekday is enough" if row[2] else "")
            problems.append(Problem("weekdays", f"it runs: {explain_cron(expression)} ({days})", "", "advice"))
    return expressions


def _times(keys: object, problems: list[Problem]) -> Times:
    if not isinstance(keys, dict):
        raise ValueError("there is something other than a dictionary")
    for key, value in keys.items():
        if key not in CALENDAR_KEYS:
            fix = f"The keys are {', '.join(CALENDAR_KEYS)}."
            problems.append(Problem("calendar-keys", f"launchd ignores the calendar key {key}", fix))
        elif type(value) is not int or value not in CALENDAR_KEYS[key]:
            allowed = CALENDAR_KEYS[key]
            raise ValueError(f"{key} is {value!r}, not one whole number from {allowed[0]} to {allowed[-1]},")
    return tuple((keys[key] % 7 if key == "Weekday" else keys[key],) if key in keys else () for key in CALENDAR_KEYS)


def _merged(rows: list[Times], index: int) -> list[Times]:
    """Rows that differ in one key only, made into one: a plist needs five dictionaries to say Monday to Friday."""
    groups: dict[tuple[Times, bool], set[int]] = {}
    for row in rows:
        groups.setdefault((row[:index] + row[index + 1 :], bool(row[index])), set()).update(row[index])
    return [(*rest[:index], tuple(sorted(values)), *rest[index:]) for (rest, _), values in groups.items()]
