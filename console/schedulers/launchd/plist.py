"""One property list, made into an entry."""

import glob
import plistlib
from collections.abc import Iterator
from typing import Any

from console.model.scheduler import Argv, Problem, SchedulerEntry
from console.schedule.cron import explain_cron
from console.schedulers.entries import complete_entry, interval_expression
from console.schedulers.machine import Account, Machine

DEFAULT_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
CALENDAR_KEYS = {  # in the order of cron's fields
    "Minute": range(60),
    "Hour": range(24),
    "Day": range(1, 32),
    "Month": range(1, 13),
    "Weekday": range(8),
}
ACTIVITY_EVENTS = "com.apple.xpc.activity"
_MERGE_ORDER = ("Weekday", "Day", "Minute", "Hour", "Month")
_VAGUE_NAMES = {"runner", "agent", "daemon", "job", "timer", "service", "helper", "wake", "plist", "run"}

Plist = dict[str, Any]
_CalendarRow = tuple[tuple[int, ...], ...]  # the values of each calendar key; none stands for all


def parse_plist(data: bytes) -> Plist:
    """Parse an XML or binary property list. Raises ValueError unless it holds a dictionary."""
    try:
        plist = plistlib.loads(data.lstrip())
    except Exception as error:  # plistlib lets out whatever a bad file happens to cause
        raise ValueError(f"not a valid property list ({error})") from None
    if not isinstance(plist, dict):
        raise ValueError("not a launchd job: it holds no dictionary")
    return plist


def is_scheduled(plist: Plist) -> bool:
    """Return whether the plist asks to be started by the clock."""
    return "StartCalendarInterval" in plist or "StartInterval" in plist or bool(_repeating_activities(plist))


def _repeating_activities(plist: Plist) -> list[Plist]:
    """Return the activities under LaunchEvents that macOS starts at an interval, at a moment of its own choosing."""
    events = plist.get("LaunchEvents")
    activities = events.get(ACTIVITY_EVENTS) if isinstance(events, dict) else None
    if not isinstance(activities, dict):
        return []
    criteria = (each for each in activities.values() if isinstance(each, dict))
    return [each for each in criteria if "Interval" in each and each.get("Repeating") is not False]


def _grace_period(plist: Plist) -> float:
    """Return how long macOS may put off the plist's activities: their GracePeriod, or else half their interval."""
    periods = [0.0]
    for activity in _repeating_activities(plist):
        if type(activity.get("GracePeriod")) is int:
            periods.append(activity["GracePeriod"])
        elif type(activity["Interval"]) is int:
            periods.append(activity["Interval"] / 2)
    return max(periods)


def plist_entry(plist: Plist, path: str, agent_of: Account | None, machine: Machine) -> SchedulerEntry:
    """Make an entry of a plist: an agent of the user `agent_of`, or else a daemon. Raises ValueError for no label."""
    parser = _PlistParser(plist)
    label = parser.text("Label")
    if not label:
        raise ValueError("not a launchd job: it has no Label")
    if agent_of:
        user, manager_uid = agent_of.name, agent_of.uid
    else:
        user, manager_uid = parser.text("UserName") or "root", None
    env = _default_environment(user, agent_of or machine.account(user)) | parser.variables()
    command = parser.command()
    schedule = parser.schedule()
    parser.check_paths(command)
    entry = SchedulerEntry(
        name=_name_from_label(label),
        kind="launchd",
        ref=f"launchd:{label}",
        origin=path,
        schedule=schedule,
        timezone=machine.timezone,
        jitter=_grace_period(plist),
        command=command,
        user=user,
        cwd=parser.text("WorkingDirectory") or "/",
        env=tuple(env.items()),
        logs=parser.logs(),
        problems=tuple(dict.fromkeys(parser.problems)),
        unit=label,
        manager_uid=manager_uid,
    )
    return complete_entry(entry)


class _PlistParser:
    """Reads a plist's keys as launchd does, and collects what is wrong with them."""

    def __init__(self, plist: Plist) -> None:
        self.plist = plist
        self.problems: list[Problem] = []

    def text(self, key: str) -> str:
        """Return a key's value, or "" if the key is missing or is not a string."""
        value = self.plist.get(key)
        return value if isinstance(value, str) else ""

    def variables(self) -> dict[str, str]:
        """Return the variables that the plist sets."""
        written = self.plist.get("EnvironmentVariables")
        if not isinstance(written, dict):
            return {}
        variables = {}
        for name, value in written.items():
            if isinstance(value, str):
                variables[str(name)] = value
            else:
                self._report("ignored", f"launchd ignores the variable {name}", "Write it as a <string>.")
        return variables

    def command(self) -> Argv | None:
        """Return the command that Program and ProgramArguments make together, or None if the plist has neither."""
        program = self.text("Program")
        arguments = self.plist.get("ProgramArguments")
        if not isinstance(arguments, list) or not all(isinstance(word, str) for word in arguments):
            arguments = []
        if program:
            if not program.startswith("/"):
                self._report("never-fires", f"Program is {program}, and must be absolute", "Write the whole path.")
            return (program, *arguments[1:])
        if not arguments:
            self._report("never-fires", "it has no Program, and no array of strings as ProgramArguments")
            return None
        return tuple(arguments)

    def schedule(self) -> tuple[str, ...]:
        """Return the plist's times and interval, as a config spells them."""
        schedule = (*self._calendar(), *self._interval())
        keep_alive = self.plist.get("KeepAlive", self.plist.get("OnDemand") is False)  # that is its older spelling
        if keep_alive and schedule:
            self.problems.append(_keep_alive_problem(keep_alive))
        return schedule

    def logs(self) -> tuple[str, ...]:
        """Return globs for the files that take the job's output."""
        paths = map(self.text, ("StandardOutPath", "StandardErrorPath"))
        return tuple(glob.escape(path) for path in paths if path.startswith("/") and not path.startswith("/dev/"))

    def check_paths(self, command: Argv | None) -> None:
        """Report the first path that needs a shell to expand it."""
        paths = [self.text(key) for key in ("WorkingDirectory", "StandardOutPath", "StandardErrorPath")]
        if command and not self.plist.get("EnableGlobbing"):
            paths.append(command[0])
        unexpanded = [path for path in paths if path.startswith(("~", "$"))]
        if unexpanded:
            self._report("no-shell", f"launchd does not expand {unexpanded[0]}", "Write the whole path.")

    def _interval(self) -> Iterator[str]:
        """Yield each interval as an expression such as `every 15m`, or report it if it is not a positive integer."""
        intervals = [("StartInterval", self.plist.get("StartInterval"))]
        intervals += [("Interval", activity["Interval"]) for activity in _repeating_activities(self.plist)]
        for key, seconds in intervals:
            if type(seconds) is int and seconds > 0:
                yield interval_expression(seconds)
            elif seconds is not None:
                self._report("ignored", f"{key} is {seconds!r}", "Write the seconds as an <integer>.")

    def _calendar(self) -> Iterator[str]:
        """Yield StartCalendarInterval as a few cron expressions."""
        rows = self._calendar_rows()
        for key in _MERGE_ORDER:
            rows = _merge_rows(rows, list(CALENDAR_KEYS).index(key))
        for row in rows:
            expression = " ".join(",".join(map(str, values)) or "*" for values in row)
            self.problems += _calendar_mistakes(row, expression)
            yield expression

    def _calendar_rows(self) -> list[_CalendarRow]:
        dictionaries = self.plist.get("StartCalendarInterval", [])
        if not isinstance(dictionaries, list):
            dictionaries = [dictionaries]
        rows = []
        for dictionary in dictionaries:
            try:
                rows.append(self._calendar_row(dictionary))
            except ValueError as error:
                message = f"{error} in StartCalendarInterval, so when it fires is not known"
                self._report("calendar-keys", message, "Give one <dict> of <integer> values for each time.")
        return rows

    def _calendar_row(self, dictionary: object) -> _CalendarRow:
        """Return one dictionary of StartCalendarInterval as a tuple of values for each of CALENDAR_KEYS.

        An empty tuple means that the key is missing, and so matches every value. Raises ValueError for a bad value.
        """
        if not isinstance(dictionary, dict):
            raise ValueError("there is something other than a dictionary")
        row: dict[str, tuple[int, ...]] = dict.fromkeys(CALENDAR_KEYS, ())
        for key, value in dictionary.items():
            allowed = CALENDAR_KEYS.get(key)
            if allowed is None:
                fix = f"The keys are {', '.join(CALENDAR_KEYS)}."
                self._report("calendar-keys", f"launchd ignores the calendar key {key}", fix)
            elif type(value) is not int or value not in allowed:
                raise ValueError(f"{key} is {value!r}, not one whole number from {allowed[0]} to {allowed[-1]},")
            elif key == "Weekday":
                row[key] = (value % 7,)  # Sunday is 0 or 7
            else:
                row[key] = (value,)
        return tuple(row.values())

    def _report(self, check: str, message: str, fix: str = "") -> None:
        self.problems.append(Problem(check, message, fix))


def _default_environment(user: str, account: Account | None) -> dict[str, str]:
    env = {"PATH": DEFAULT_PATH, "USER": user, "LOGNAME": user}
    if account:
        env |= {"HOME": account.home, "SHELL": account.shell}
    return env


def _name_from_label(label: str) -> str:
    """Return a job name for a label: `backup` for `com.acme.backup`, but `acme-agent` for a vague `com.acme.agent`."""
    *before, last = label.split(".")
    says_little = last.lower() in _VAGUE_NAMES or not last[:1].isalpha()
    if before and says_little:
        return f"{before[-1]}-{last}"
    return last


def _keep_alive_problem(value: object) -> Problem:
    fix = "Remove KeepAlive from the plist."
    depends_on_events_only = isinstance(value, dict) and not {"SuccessfulExit", "Crashed"} & set(value)
    if depends_on_events_only:
        return Problem("keep-alive", "KeepAlive also starts it outside its schedule, and at every load", fix, "advice")
    return Problem("keep-alive", "KeepAlive starts it again each time it exits, and at every load", fix)


def _calendar_mistakes(row: _CalendarRow, expression: str) -> Iterator[Problem]:
    """Report what people often get wrong in a calendar: a missing Minute or Hour, and how weekdays are counted."""
    minutes, hours, days, months, weekdays = row
    if not minutes:
        message = f"a missing Minute means every minute: {explain_cron(expression).lower()}"
        yield Problem("calendar-keys", message, "Add <key>Minute</key><integer>0</integer>.")
    elif not hours and (days or months or weekdays):
        message = f"a missing Hour means every hour: {explain_cron(expression)}"
        yield Problem("calendar-keys", message, "Add an Hour, unless that is meant.")
    if weekdays:
        rule = "Sunday is 0 or 7 and Monday is 1"
        if days:
            rule += "; either Day or Weekday is enough"
        yield Problem("weekdays", f"it runs: {explain_cron(expression)} ({rule})", "", "advice")


def _merge_rows(rows: list[_CalendarRow], index: int) -> list[_CalendarRow]:
    """Merge rows that differ only in the key at `index`: a plist needs five dictionaries to say Monday to Friday."""
    groups: dict[tuple[_CalendarRow, bool], set[int]] = {}
    for row in rows:
        other_keys = row[:index] + row[index + 1 :]
        has_key = bool(row[index])  # a row that lacks the key means every value, so it stays apart
        groups.setdefault((other_keys, has_key), set()).update(row[index])
    return [(*others[:index], tuple(sorted(values)), *others[index:]) for (others, _), values in groups.items()]
