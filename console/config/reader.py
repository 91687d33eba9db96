"""Finding a config file, and reading it and the scheduler entries that it names into a Config."""

import os
import stat
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from console.config import source_places, values
from console.config.jobs import JobReader, SharedSettings, build_job
from console.config.subtables import ALERT_KEYS, PathBase
from console.config.syntax import parse_toml
from console.config.tables import Converter, check_table, closest_choice, one_or_many, table_of
from console.host.users import User, can_become, current_user, find_user
from console.model.config import Config, Monitor
from console.model.errors import ConfigError
from console.model.hosts import split_name
from console.model.job import Job
from console.model.scheduler import Problem, SchedulerEntry

DEFAULT_PATHS = ("~/.config/runroll/config.toml", "/etc/runroll/config.toml")
MAX_CONFIG_BYTES = 16 * 2**20

# A discovered job takes only these defaults. The rest speak of jobs that the config knows.
DEFAULTS_FOR_DISCOVERED_JOBS = ("grace", "since")


def _monitor(value: object) -> Monitor:
    """Convert the [monitor] table, which needs an `api_key`. Its `url` is healthchecks.io unless it is set."""
    table = table_of(value, {"url": values.text, "api_key": source_places.secret}, required=["api_key"])
    url = table.get("url", "https://healthchecks.io")
    if not url.startswith(("http://", "https://")):
        raise ValueError("its url must start with http:// or https://")
    return Monitor(url, table["api_key"])


def _hosts(value: object) -> object:
    """Convert the [hosts] tables, whose code is imported only for a config that has them."""
    from console.config.hosts import hosts

    return hosts(value)


def _ssh_command(value: object) -> tuple[str, ...]:
    """Convert the program that reaches another host, with its options."""
    if not isinstance(value, list) or not value:
        raise ValueError('must be a list of words, like ["ssh", "-F", "/etc/runroll/ssh_config"]')
    return tuple(map(values.text, value))


def _any_table(value: object) -> object:
    """Accept a table, whose keys are checked later."""
    if not isinstance(value, dict):
        raise ValueError("must be a table, like [jobs.backup] or [defaults]")
    return value


TOP_KEYS: dict[str, Converter] = {
    "state_dir": values.text,
    "window": values.positive_duration,
    "readonly": values.flag,
    "discover": values.flag,
    "ignore": one_or_many(values.text),
    "max_parallel": values.positive_integer,
    "alerts": _any_table,
    "monitor": _monitor,
    "ssh_command": _ssh_command,
    "hosts": _hosts,
    "defaults": _any_table,
    "jobs": _any_table,
}


class EntrySource(Protocol):
    """A way to look up the host's scheduler entries: its crontab lines, timers and plists."""

    def resolve(self, ref: str, folder: str, /) -> SchedulerEntry:
        """Return the entry that a job's `scheduler` names, or raise ValueError."""

    def discover(self) -> tuple[Sequence[SchedulerEntry], Sequence[Problem]]:
        """Return all of the host's scheduler entries, and a problem for each thing that could not be read."""


class _HostEntries:
    """The real host's entries. The schedulers' code is imported only for a config that needs it."""

    @cached_property
    def _finder(self) -> EntrySource:
        from console.schedulers.find import EntryFinder

        return EntryFinder()

    def resolve(self, ref: str, folder: str, /) -> SchedulerEntry:
        return self._finder.resolve(ref, folder)

    def discover(self) -> tuple[Sequence[SchedulerEntry], Sequence[Problem]]:
        return self._finder.discover()


class _ConfigFile(Struct, frozen=True):
    """A config's TOML, and where it came from."""

    document: dict[str, Any]
    folder: str
    owner: User | None  # None if that is root


class _TopLevel(Struct, frozen=True):
    """The converted values at the top of a config, and the mistakes among them."""

    values: dict[str, Any]
    serious_mistakes: list[str]  # these could change how a job runs
    harmless_mistakes: list[str]  # these are only about alerts, the monitor or other hosts


def find_config(path: str | None) -> str | None:
    """Return the config's path: the one given, or $RUNROLL_CONFIG, or the first default that exists, or None.

    The current folder is never searched, since a config holds commands.
    """
    named = path or os.environ.get("RUNROLL_CONFIG")
    if named:
        return os.path.abspath(os.path.expanduser(named))
    defaults = map(os.path.expanduser, DEFAULT_PATHS)
    return next(filter(os.path.lexists, defaults), None)


def read_config(
    path: str | None,
    *,
    readonly: bool = False,
    only: str | None = None,
    users: Mapping[str, str] = {},
    entries: EntrySource | None = None,
    text: str | None = None,
    discovers: bool = True,
) -> Config:
    """Read a config file or, with no path, discover the host's own jobs.

    With `only`, read just that job, if the file has it. `users` gives some jobs a user, by the job's name.
    Without `discovers`, only the jobs in the file are read.
    `text` is read in place of the file's own, to try out a change.
    A mistake spoils only the jobs that it concerns. Raises ConfigError if nothing in the file can be relied on.
    """
    entries = entries or _HostEntries()
    file = _read_file(path) if text is None else _file_with_text(path or "", text)
    top = _read_top_level(file, path)
    settings = SharedSettings(file.folder, file.owner, top.values.pop("state_dir", None))
    reader = JobReader(path or "", top.values.pop("defaults", {}), settings, entries.resolve)
    tables = _with_users(top.values.pop("jobs", {}), users)
    if only not in tables and split_name(only or "")[0]:  # another host's job needs none of ours
        tables, discovers = {}, False
    jobs, left_out = _read_jobs(reader, tables, only)
    chained_jobs: tuple[Job, ...] = ()
    if any(reader.read_after(tables[job.name]) for job in jobs):
        from console.config.chains import link_jobs

        jobs, chained_jobs = link_jobs(reader, tables, jobs)
    if readonly:
        top.values["readonly"] = True
    top_mistakes = (*top.serious_mistakes, *top.harmless_mistakes)
    config = Config(
        path,
        state_dir=settings.state_dir_of(current_user()),
        state_dir_setting=settings.state_dir,
        jobs=jobs,
        names=tuple(tables),
        left_out=left_out,
        queue_jobs=reader.read_queue_jobs(tables, jobs),
        chained_jobs=chained_jobs,
        problems=tuple(Problem("config", mistake, "Correct the config.") for mistake in top_mistakes),
        mistakes=(*top_mistakes, *reader.mistakes),
        unusable=next(iter(top.serious_mistakes), None),
        **top.values,
    )
    if config.discover and discovers and only not in tables:
        return _with_discovered_jobs(config, entries, reader.defaults, settings)
    return config


def _with_users(tables: dict[str, Any], users: Mapping[str, str]) -> dict[str, Any]:
    """Return the jobs' tables, with a `user` set in each that `users` names."""
    return tables | {name: tables[name] | {"user": user} for name, user in users.items() if name in tables}


def _read_file(path: str | None) -> _ConfigFile:
    """Read and parse a config file. With no path, return a config that only asks for discovery."""
    if not path:
        return _ConfigFile({"discover": True}, folder="/", owner=None)
    try:
        info = os.stat(path)
        if not stat.S_ISREG(info.st_mode) or info.st_size > MAX_CONFIG_BYTES:
            raise ConfigError(f"{path}: a config must be an ordinary file of at most 16 MB")
        if info.st_mode & stat.S_IWOTH:
            raise ConfigError(f"{path}: anyone may write this file, and it holds commands; run chmod o-w on it")
        with open(path, encoding="utf-8-sig") as file:
            document = parse_toml(file.read())
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None
    owner = None if info.st_uid == 0 else find_user(info.st_uid)
    return _ConfigFile(document, os.path.dirname(path), owner)


def _file_with_text(path: str, text: str) -> _ConfigFile:
    """Return the config as it would be with this text, which must be TOML. One that is yet to be made is ours."""
    if os.path.exists(path):
        file = _read_file(path)
    else:
        file = _ConfigFile({}, os.path.dirname(path), owner=current_user() if os.geteuid() else None)
    return replace(file, document=parse_toml(text.removeprefix("\ufeff")))


def _read_top_level(file: _ConfigFile, path: str | None) -> _TopLevel:
    """Convert the top-level values, and the alerts' routes.

    Raises ConfigError for a mistake about `state_dir`, since no job's history could then be found.
    """
    converted: dict[str, Any] = {}
    serious: list[str] = []
    harmless: list[str] = []
    for key, value in file.document.items():
        mistakes = harmless if _is_only_for_watching(key) else serious
        converted |= check_table({key: value}, TOP_KEYS, mistakes)
    converted |= check_table(converted.pop("alerts", {}), ALERT_KEYS, harmless, "alerts.")
    _resolve_secret_paths(converted, PathBase(file.folder, current_user().home))
    top = _TopLevel(
        converted,
        serious_mistakes=[f"{path}: {mistake}" for mistake in serious],
        harmless_mistakes=[f"{path}: {mistake}" for mistake in harmless],
    )
    if any("state_dir" in mistake for mistake in serious):
        raise ConfigError(*top.serious_mistakes, *top.harmless_mistakes)
    return top


def _is_only_for_watching(key: str) -> bool:
    """Return whether a top-level key is about alerts, the monitor or other hosts, even if it is misspelt."""
    meant = key if key in TOP_KEYS else closest_choice(key, TOP_KEYS)
    return meant in ("alerts", "monitor", "hosts", "ssh_command")


def _resolve_secret_paths(top_values: dict[str, Any], base: PathBase) -> None:
    """Make absolute, in place, the paths of the secrets of the alerts' routes and of the monitor."""
    for name in ALERT_KEYS:
        if name in top_values:
            top_values[name] = base.resolve_route(top_values[name])
    if monitor := top_values.get("monitor"):
        top_values["monitor"] = replace(monitor, api_key=base.resolve_secret(monitor.api_key))


def _read_jobs(reader: JobReader, tables: dict[str, Any], only: str | None) -> tuple[tuple[Job, ...], tuple[Job, ...]]:
    """Return the jobs to load, which are all of them or just `only`, and then the other jobs that have secrets.

    Each job in the second tuple is made from only the keys that lead to its secrets.
    """
    if only is None or only not in tables:
        return tuple(reader.read_job(name, table) for name, table in tables.items()), ()
    job = reader.read_job(only, tables[only])
    others = (reader.read_secret_keys(name, table) for name, table in tables.items() if name != only)
    return (job,), tuple(filter(None, others))


def _with_discovered_jobs(
    config: Config, source: EntrySource, defaults: dict[str, Any], settings: SharedSettings
) -> Config:
    """Add a job for each of the host's enabled entries that the config neither has nor ignores."""
    entries, problems = source.discover()
    names = {job.name for job in config.jobs}
    linked = {_entry_identity(job.scheduler) for job in config.jobs if job.scheduler}
    table = {key: defaults[key] for key in DEFAULTS_FOR_DISCOVERED_JOBS if key in defaults}
    discovered = []
    for entry in entries:
        is_in_config = entry.wraps in names or _entry_identity(entry) in linked
        if is_in_config or not entry.enabled or _is_ignored(entry, config.ignore):
            continue
        name = entry.name
        if name in names:
            name = f"{entry.name}.{entry.kind}"
        job = build_job(name, table, entry, settings)
        discovered.append(_as_discovered(job, entry, config))
    return replace(config, jobs=(*config.jobs, *discovered), problems=(*config.problems, *problems))


def _entry_identity(entry: SchedulerEntry) -> tuple[str, ...]:
    return entry.kind, entry.origin, entry.ref


def _is_ignored(entry: SchedulerEntry, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(entry.name, pattern) or fnmatchcase(entry.ref, pattern) for pattern in patterns)


def _as_discovered(job: Job, entry: SchedulerEntry, config: Config) -> Job:
    """Mark a job as discovered. If it is unwrapped and we can't become its user, it gets our state folder."""
    if entry.calls_runroll or can_become(job.user):
        return replace(job, discovered=True)
    # Another user's state folder is closed to us, and holds no runs of a job that is not wrapped.
    return replace(job, discovered=True, state_dir=config.state_dir)
