"""One job's table, its defaults and its scheduler's entry, made into a Job."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from console.config import subtables as parts
from console.config import values
from console.config.subtables import PathBase
from console.config.tables import Convert, check_table, one_or_many
from console.host.system import host_timezone
from console.host.users import User, current_user, find_user, has_own_home
from console.model.errors import EntryGoneError
from console.model.job import Job, JobType, OnMissed
from console.model.scheduler import SchedulerEntry
from console.rules.placeholders import is_keyed

Resolve = Callable[[str, str], SchedulerEntry]

ROLES = ("ledger", "manifests", "queue", "heartbeat")
STATE_AT_HOME, STATE_OF_SERVICES = "~/.local/state/runroll", "/var/lib/runroll/{user}"
POLICY = {JobType.MOMENT: OnMissed.SKIP, JobType.STATE: OnMissed.CATCH_UP, JobType.SEQUENCE: OnMissed.REPLAY}


def _user(value: object) -> str:
    user = find_user(str(value))
    if user is None:
        raise ValueError("there is no such user on this host")
    return user.name


def _run_key(value: object) -> str:
    key = values.template(value)
    if "{key}" in key or "{entry}" in key:
        raise ValueError("a run key is made before the run, from {job}, {slot}, {date} and {week}")
    if not is_keyed(key):
        raise ValueError("needs {slot}, {date} or {week}, or the job would only ever run once")
    return key


JOB_KEYS: dict[str, Convert] = {
    "schedule": one_or_many(values.schedule),
    "timezone": values.zone,
    "scheduler": values.text,
    "user": _user,
    "since": values.moment,
    "grace": values.duration,
    "timeout": values.positive_duration,
    "kill_after": values.duration,
    "ledger": parts.sources("ledger"),
    "manifests": parts.sources("manifests"),
    "queue": parts.sources("queue"),
    "heartbeat": parts.sources("heartbeat"),
    "logs": one_or_many(values.path),
    "lock": parts.lock,
    "process": values.text,
    "command": values.command,
    "steps": parts.steps,
    "cwd": values.path,
    "env": values.environment,
    "env_file": values.path,
    "requires_env": one_or_many(values.variable),
    "requires_commands": one_or_many(values.text),
    "type": values.choice(JobType),
    "on_missed": values.choice(OnMissed),
    "max_lateness": values.duration,
    "max_replay": values.count,
    "priority": values.integer,
    "run_key": _run_key,
    "safety": parts.safety,
    "safety_note": values.text,
    "done_when": parts.probes,
    "ping_url": parts.secret,
    "ping_output": values.flag,
    "monitor_check": values.text,
    "keep_history": values.positive_duration,
    "keep_logs": values.positive_duration,
    "max_log_size": values.size,
    "max_logs_size": values.size,
}


class SharedSettings(NamedTuple):
    """What every job of one config shares."""

    folder: str
    owner: User | None  # the config's, unless that is root
    state_dir: str | None  # as written

    def state_dir_of(self, user: User) -> str:
        written = self.state_dir or (STATE_AT_HOME if has_own_home(user) else STATE_OF_SERVICES)
        return PathBase(self.folder, user.home).path(written.replace("{user}", user.name))


class JobReader:
    """Makes the jobs of one config from their tables, and collects the mistakes in them."""

    def __init__(self, path: str, defaults: object, setting: SharedSettings, resolve: Resolve) -> None:
        self._path, self._setting, self._resolve = path, setting, resolve
        self._in_defaults: list[str] = []
        self.defaults = check_table(defaults, JOB_KEYS, self._in_defaults, "defaults.")
        self.mistakes = [f"{path}: {mistake}" for mistake in self._in_defaults]

    def job(self, name: str, table: object) -> Job:
        """Return the job or, if it can't be made, a stand-in whose `problem` says why."""
        job, mistakes = self._attempt(name, table, self.defaults)
        self.mistakes += [f"{self._path}: {mistake}" for mistake in mistakes]
        if self._in_defaults and not mistakes:
            return self._stand_in(name, self._in_defaults[0], has_mistake=True)
        return job

    def _attempt(self, name: str, table: object, defaults: dict[str, Any]) -> tuple[Job, list[str]]:
        mistakes: list[str] = []
        own = check_table(table, JOB_KEYS, mistakes, f"jobs.{name}.")
        merged = defaults | own | {"env": defaults.get("env", {}) | own.get("env", {})}
        where = f"jobs.{name}"
        try:
            values.name(name)
            entry = None
            if "scheduler" in merged:
                where += f'.scheduler = "{merged["scheduler"]}"'
                entry = self._resolve(merged["scheduler"], self._setting.folder)
                where = f"jobs.{name}"
            job = build_job(name, merged, entry, self._setting)
        except EntryGoneError as error:
            job = self._stand_in(name, f"its scheduler entry is gone: {where}: {error}", has_mistake=False)
        except ValueError as error:
            mistakes.append(f"{where}: {error}")
        if mistakes:
            job = self._stand_in(name, mistakes[0], has_mistake=True)
        return job, mistakes

    def _stand_in(self, name: str, problem: str, *, has_mistake: bool) -> Job:
        user = current_user()
        state_dir = self._setting.state_dir_of(user)
        return Job(name, user.name, state_dir=state_dir, problem=problem, has_mistake=has_mistake)

    def secrets_of(self, name: str, table: object) -> Job | None:
        """Return the job with only the keys that lead to secrets, if it has any."""
        keys = ("ping_url", "env_file", "env")
        if not isinstance(table, dict) or table.keys().isdisjoint(keys):
            return None
        return self._with_only(name, table, keys)

    def with_queues(self, tables: dict[str, Any], made: Sequence[Job]) -> tuple[Job, ...]:
        """Return every job that has a queue, whatever else is wrong with its table, if one of those `made` has."""
        if not any(job.queue for job in made):
            return ()
        by_name, found = {job.name: job for job in made}, []
        for name, table in tables.items():
            if isinstance(table, dict) and ("queue" in table or "queue" in self.defaults):
                job = by_name.get(name) or self._attempt(name, table, self.defaults)[0]
                found.append(self._with_only(name, table, ("queue",)) if job.problem else job)
        return tuple(found)

    def _with_only(self, name: str, table: dict[str, Any], keys: Iterable[str]) -> Job:
        own, shared = ({key: each[key] for key in ("user", *keys) if key in each} for each in (table, self.defaults))
        return self._attempt(name, own, shared)[0]


def build_job(name: str, table: dict[str, Any], entry: SchedulerEntry | None, setting: SharedSettings) -> Job:
    """`table` holds checked values, and is used up. Raises ValueError if they contradict each other."""
    named = table.get("user") or (entry.user if entry else None)
    user = (find_user(named) if named else setting.owner) or current_user()
    place = PathBase(setting.folder, user.home)
    zone = table.setdefault("timezone", (entry and entry.timezone) or host_timezone())
    _root_paths(table, place, zone)
    if any(step.command for step in table.get("steps", ())) and "command" in table:
        raise ValueError("has a command, and so do its steps; keep one or the other")
    if entry:
        _inherit(table, entry)
    if "since" in table:
        table["since"] = table["since"].replace(tzinfo=table["since"].tzinfo or ZoneInfo(zone)).timestamp()
    table["policy_declared"] = "type" in table or "on_missed" in table
    table.setdefault("on_missed", POLICY[table.get("type", JobType.STATE)])
    table.setdefault("cwd", setting.folder)
    table["env"] = tuple(table.get("env", {}).items())
    table.update(scheduler=entry, user=named or user.name, user_known=bool(named or setting.owner))
    return Job(name, state_dir=setting.state_dir_of(user), **table)


def _root_paths(table: dict[str, Any], place: PathBase, zone: str) -> None:
    for key, value in table.items():
        if key in ROLES:
            table[key] = tuple(
                replace(source, path=place.path(source.path), job_timezone=zone, written=value, position=position)
                for position, source in enumerate(value)
            )
        elif key in ("cwd", "env_file"):
            table[key] = place.path(value)
        elif key == "logs":
            table[key] = tuple(map(place.path, value))
        elif key == "lock":
            table[key] = replace(value, path=place.path(value.path))
        elif key == "ping_url":
            table[key] = place.secret(value)
        elif key == "done_when":
            table[key] = place.probes(value)
        elif key == "steps":
            table[key] = tuple(replace(step, done_when=place.probes(step.done_when)) for step in value)


def _inherit(table: dict[str, Any], entry: SchedulerEntry) -> None:
    table.setdefault("schedule", entry.schedule)
    table.setdefault("logs", entry.logs)
    table.setdefault("timeout", entry.timeout)
    if entry.cwd:
        table.setdefault("cwd", entry.cwd)
    if not entry.calls_runroll and not any(step.command for step in table.get("steps", ())):
        table.setdefault("command", entry.command)
