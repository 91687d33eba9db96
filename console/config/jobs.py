"""Making a Job from its table, the config's defaults and its scheduler's entry."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import asdict, replace

from console.config import outcomes, source_places, subtables, values
from console.config.subtables import PathBase
from console.config.tables import Converter, check_table, one_or_many
from console.host.system import host_timezone
from console.host.users import User, current_user, find_user, has_own_home
from console.model.errors import EntryGoneError
from console.model.job import Job, JobType, OnMissed, Source
from console.model.scheduler import SchedulerEntry
from console.rules.placeholders import is_keyed

# Takes a job's `scheduler` and the config's folder, and returns the entry that it names, or raises ValueError.
EntryResolver = Callable[[str, str], SchedulerEntry]

SOURCE_ROLES = ("ledger", "manifests", "queue", "heartbeat")
KEYS_THAT_LEAD_TO_SECRETS = ("ping_url", "env_file", "env", "alerts")
STATE_DIR_AT_HOME = "~/.local/state/runroll"
STATE_DIR_WITHOUT_HOME = "/var/lib/runroll/{user}"
DEFAULT_ON_MISSED = {
    JobType.MOMENT: OnMissed.SKIP,
    JobType.STATE: OnMissed.CATCH_UP,
    JobType.SEQUENCE: OnMissed.REPLAY,
    JobType.WORKER: OnMissed.SKIP,
}
KEYS_ABOUT_SLOTS = ("schedule", "on_missed", "max_lateness", "max_replay")


def _user_name(value: object) -> str:
    """Convert the name or uid of a user on this host to the name."""
    user = find_user(str(value))
    if user is None:
        raise ValueError("there is no such user on this host")
    return user.name


def _run_key(value: object) -> str:
    """Accept a `run_key` template that has `{slot}`, `{date}` or `{week}`, and neither `{key}` nor `{entry}`."""
    key = values.template(value)
    if "{key}" in key or "{entry}" in key:
        raise ValueError("a run key is made before the run, from {job}, {slot}, {date} and {week}")
    if not is_keyed(key):
        raise ValueError("needs {slot}, {date} or {week}, or the job would only ever run once")
    return key


def _after(value: object) -> tuple[str, ...]:
    """Convert `after`, which is the name of a job or a list of names."""
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError('must be the names of other jobs, like ["extract"]')
    return tuple(dict.fromkeys(names))


# These only describe a job, so even a job that can't be made has them.
LABEL_KEYS: dict[str, Converter] = {
    "description": values.one_line,
    "owner": values.one_line,
    "runbook": values.one_line,
    "tags": one_or_many(values.tag),
}
JOB_KEYS: dict[str, Converter] = {
    **LABEL_KEYS,
    "schedule": one_or_many(values.schedule),
    "timezone": values.timezone,
    "scheduler": values.text,
    "user": _user_name,
    "since": values.date_or_time,
    "grace": values.duration,
    "timeout": values.positive_duration,
    "kill_after": values.duration,
    "ledger": subtables.sources("ledger"),
    "manifests": subtables.sources("manifests"),
    "queue": subtables.sources("queue"),
    "heartbeat": subtables.sources("heartbeat"),
    "logs": one_or_many(values.path),
    "lock": subtables.lock,
    "process": values.text,
    "one_host": values.flag,
    "command": values.command,
    "steps": subtables.steps,
    "cwd": values.path,
    "env": values.environment,
    "env_file": values.path,
    "requires_env": one_or_many(values.variable_name),
    "requires_commands": one_or_many(values.text),
    "type": values.choice(JobType),
    "on_missed": values.choice(OnMissed),
    "max_lateness": values.duration,
    "max_replay": values.positive_integer,
    "priority": values.integer,
    "run_key": _run_key,
    "safety": subtables.safety,
    "safety_note": values.text,
    "done_when": subtables.probes,
    "exit_codes": outcomes.exit_codes,
    "expect": outcomes.expectations,
    "retries": outcomes.retries,
    "retry_delay": values.duration,
    "after": _after,
    "ping_url": source_places.secret,
    "ping_output": values.flag,
    "monitor_check": values.text,
    "alert_after": values.positive_integer,
    "alerts": subtables.routes,
    "keep_history": values.positive_duration,
    "keep_logs": values.positive_duration,
    "max_log_size": values.size,
    "max_logs_size": values.size,
}


class SharedSettings(Struct, frozen=True):
    """What every job of one config shares."""

    folder: str  # the config's
    owner: User | None  # the config's, unless that is root
    state_dir: str | None  # as written

    def state_dir_of(self, user: User) -> str:
        """Return the absolute path of a user's state folder."""
        written = self.state_dir
        if not written:
            written = STATE_DIR_AT_HOME if has_own_home(user) else STATE_DIR_WITHOUT_HOME
        return PathBase(self.folder, user.home).resolve(written.replace("{user}", user.name))


class _ReadJob(NamedTuple):
    """A job and the mistakes in its table. If there are any, the job has only a name and a `problem`."""

    job: Job
    mistakes: list[str]


class JobReader:
    """Makes the jobs of one config from their tables, and collects the mistakes in them."""

    def __init__(self, path: str, defaults: object, settings: SharedSettings, resolve_entry: EntryResolver) -> None:
        self._path = path
        self._settings = settings
        self._resolve_entry = resolve_entry
        self._mistakes_in_defaults: list[str] = []
        self.defaults = check_table(defaults, JOB_KEYS, self._mistakes_in_defaults, "defaults.")
        self.mistakes = [f"{path}: {mistake}" for mistake in self._mistakes_in_defaults]

    def read_job(self, name: str, table: object) -> Job:
        """Make a job from its table, and add the table's mistakes to `mistakes`.

        If the job can't be made, return a job that has only its name and a `problem` that says why.
        """
        job, mistakes = self._read(name, table, self.defaults)
        self.mistakes += [f"{self._path}: {mistake}" for mistake in mistakes]
        if self._mistakes_in_defaults and not mistakes:
            return self._stand_in(name, asdict(job), self._mistakes_in_defaults[0], has_mistake=True)
        return job

    def read_quietly(self, name: str, table: object) -> Job:
        """Make a job that was not asked for, and that another needs. Its mistakes are only its `problem`."""
        return self._read(name, table, self.defaults).job

    def read_after(self, table: object) -> tuple[str, ...]:
        """Return a job's `after` without making the job, or no names if the key has a mistake."""
        if isinstance(table, dict) and "after" in table:
            with suppress(ValueError):
                return _after(table["after"])
            return ()
        return tuple(self.defaults.get("after", ()))

    def refuse(self, job: Job, mistake: str, *, is_loaded: bool) -> Job:
        """Return a stand-in for a job whose mistake only other tables show, and report it if the job is loaded."""
        if is_loaded:
            self.mistakes.append(f"{self._path}: {mistake}")
        return self._stand_in(job.name, asdict(job), job.problem or mistake, has_mistake=True)

    def read_secret_keys(self, name: str, table: object) -> Job | None:
        """Make a job from only its `user` and `KEYS_THAT_LEAD_TO_SECRETS`, so that its secrets can be masked.

        Returns None if the job's table sets none of the latter.
        """
        if not isinstance(table, dict) or table.keys().isdisjoint(KEYS_THAT_LEAD_TO_SECRETS):
            return None
        return self._read_only_keys(name, table, KEYS_THAT_LEAD_TO_SECRETS)

    def read_queue_jobs(self, tables: dict[str, Any], loaded: Sequence[Job]) -> tuple[Job, ...]:
        """Return every job in `tables` that has a queue, even a job with mistakes in its other keys.

        Returns no jobs if none of the `loaded` jobs has a queue.
        """
        if not any(job.queue for job in loaded):
            return ()
        loaded_by_name = {job.name: job for job in loaded}
        queue_jobs = []
        for name, table in tables.items():
            has_queue = isinstance(table, dict) and ("queue" in table or "queue" in self.defaults)
            if not has_queue:
                continue
            job = loaded_by_name.get(name) or self.read_quietly(name, table)
            if job.problem:
                job = self._read_only_keys(name, table, ["queue", "env_file"])
            queue_jobs.append(job)
        return tuple(queue_jobs)

    def _read_only_keys(self, name: str, table: dict[str, Any], keys: Iterable[str]) -> Job:
        """Make a job from only these keys, and its `user`, so that a mistake in any other does not matter."""
        wanted = ("user", *keys)
        own = {key: table[key] for key in wanted if key in table}
        defaults = {key: self.defaults[key] for key in wanted if key in self.defaults}
        return self._read(name, own, defaults).job

    def _read(self, name: str, table: object, defaults: dict[str, Any]) -> _ReadJob:
        """Make a job from its table as written, and from defaults that are already converted."""
        mistakes: list[str] = []
        own = check_table(table, JOB_KEYS, mistakes, f"jobs.{name}.")
        merged = defaults | own
        merged["env"] = defaults.get("env", {}) | own.get("env", {})
        try:
            job = self._build(name, merged, own)  # even after a mistake, so that all are reported at once
        except EntryGoneError as error:
            job = self._stand_in(name, merged, f"its scheduler entry is gone: {error}", has_mistake=False)
        except ValueError as error:
            mistakes.append(str(error))
        if mistakes:
            job = self._stand_in(name, merged, mistakes[0], has_mistake=True)
        return _ReadJob(job, mistakes)

    def _build(self, name: str, table: dict[str, Any], own_keys: Collection[str]) -> Job:
        """Make a job from its converted values and the scheduler entry that they name.

        `own_keys` are those that did not come from [defaults]. Raises ValueError with a message that starts with the
        place in the config, such as `jobs.backup`.
        """
        with _errors_placed_at(f"jobs.{name}"):
            values.job_name(name)
        entry = None
        if "scheduler" in table:
            with _errors_placed_at(f'jobs.{name}.scheduler = "{table["scheduler"]}"'):
                entry = self._resolve_entry(table["scheduler"], self._settings.folder)
        with _errors_placed_at(f"jobs.{name}"):
            job = build_job(name, table, entry, self._settings)
            if job.is_worker:
                job = _without_slots(job, own_keys)
            outcomes.check_expectations(job, own_keys)
            outcomes.check_retries(job, own_keys)
        return job

    def _stand_in(self, name: str, table: dict[str, Any], problem: str, *, has_mistake: bool) -> Job:
        """Return a job with only a name, labels, routes and a problem, in the place of one that can't be made."""
        user = current_user()
        state_dir = self._settings.state_dir_of(user)
        base = PathBase(self._settings.folder, (find_user(table.get("user", user.name)) or user).home)
        kept = {key: _with_absolute_paths(key, table[key], base) for key in (*LABEL_KEYS, "alerts") if key in table}
        return Job(name, user.name, state_dir=state_dir, problem=problem, has_mistake=has_mistake, **kept)


@contextmanager
def _errors_placed_at(place: str) -> Iterator[None]:
    """Start the message of any ValueError with a place in the config."""
    try:
        yield
    except EntryGoneError as error:
        raise EntryGoneError(f"{place}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def build_job(name: str, table: dict[str, Any], entry: SchedulerEntry | None, settings: SharedSettings) -> Job:
    """Make a job from its converted values and its scheduler's entry. Raise ValueError if the values contradict."""
    if "command" in table and _has_step_commands(table):
        raise ValueError("has a command, and so do its steps; keep one or the other")
    stated_user = _stated_user(table, entry)
    user = _user_to_run_as(stated_user, settings)
    timezone = _timezone_of(table, entry)

    # Each of these overrides those before it.
    fields: dict[str, Any] = {"cwd": settings.folder, "on_missed": DEFAULT_ON_MISSED[table.get("type", JobType.STATE)]}
    if entry:
        fields |= _fields_from_entry(entry, table)
    base = PathBase(settings.folder, user.home)
    fields |= {key: _with_absolute_paths(key, value, base) for key, value in table.items()}
    for role in table.keys() & SOURCE_ROLES:
        fields[role] = _complete_sources(table[role], base, timezone, table.get("env_file"))
    if "since" in table:
        fields["since"] = _timestamp(table["since"], timezone)
    fields.update(
        user=stated_user or user.name,
        user_known=bool(stated_user or settings.owner),
        state_dir=settings.state_dir_of(user),
        timezone=timezone,
        scheduler=entry,
        env=tuple(table.get("env", {}).items()),
        policy_declared="type" in table or "on_missed" in table,
    )
    return Job(name, **fields)


def _without_slots(worker: Job, own_keys: Collection[str]) -> Job:
    """Drop the schedule that a worker has from [defaults], or from an entry that keeps it up. Refuse one of its own."""
    if stated := [key for key in KEYS_ABOUT_SLOTS if key in own_keys]:
        raise ValueError(f'type = "worker" has no slots, so it takes no {stated[0]}; keep one or the other')
    return replace(worker, schedule=(), on_missed=OnMissed.SKIP, max_lateness=None)


def _has_step_commands(table: dict[str, Any]) -> bool:
    return any(step.command for step in table.get("steps", ()))


def _stated_user(table: dict[str, Any], entry: SchedulerEntry | None) -> str | None:
    """Return the user that the job's table names, else the user that its scheduler entry names, else None."""
    user: str | None = table.get("user")
    if not user and entry:
        return entry.user
    return user


def _user_to_run_as(stated_user: str | None, settings: SharedSettings) -> User:
    """Return the stated user or, if none is stated, the config's owner.

    Returns the current user if the stated user does not exist, or if none is stated and `settings` has no owner.
    """
    if stated_user:
        return find_user(stated_user) or current_user()
    return settings.owner or current_user()


def _timezone_of(table: dict[str, Any], entry: SchedulerEntry | None) -> str:
    """Return the name of a job's time zone: from its table, else from its scheduler entry, else the host's."""
    if "timezone" in table:
        return str(table["timezone"])
    if entry and entry.timezone:
        return entry.timezone
    return host_timezone()


def _timestamp(time: datetime, default_timezone: str) -> float:
    """Convert a datetime to seconds since the epoch. If it has no zone, it is taken to be in `default_timezone`."""
    if time.tzinfo is None:
        time = time.replace(tzinfo=ZoneInfo(default_timezone))
    return time.timestamp()


def _fields_from_entry(entry: SchedulerEntry, table: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that a job takes from its scheduler's entry, unless its table sets them."""
    fields: dict[str, Any] = {"schedule": entry.schedule, "logs": entry.logs, "timeout": entry.timeout}
    if entry.cwd:
        fields["cwd"] = entry.cwd
    if not entry.calls_runroll and not _has_step_commands(table):
        fields["command"] = entry.command
    return fields


def _with_absolute_paths(key: str, value: Any, base: PathBase) -> Any:
    """Return the value of one of a job's keys, with any path in it made absolute."""
    match key:
        case "cwd" | "env_file":
            return base.resolve(value)
        case "logs":
            return tuple(map(base.resolve, value))
        case "lock":
            return replace(value, path=base.resolve(value.path))
        case "ping_url":
            return base.resolve_secret(value)
        case "alerts":
            return tuple((kind, base.resolve_route(route)) for kind, route in value)
        case "done_when":
            return base.resolve_probes(value)
        case "steps":
            return tuple(replace(step, done_when=base.resolve_probes(step.done_when)) for step in value)
    return value


def _complete_sources(
    written: tuple[Source, ...], base: PathBase, timezone: str, env_file: str | None
) -> tuple[Source, ...]:
    """Give each source an absolute path and the job's zone, and keep how the config spelled it."""
    return tuple(
        replace(base.resolve_source(source, env_file), job_timezone=timezone, written=written, position=position)
        for position, source in enumerate(written)
    )
