"""Finding the config file, and reading it into a Config."""

import os
import stat
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace

from console.config import subtables as parts
from console.config import values
from console.config.jobs import JobReader, Resolve, SharedSettings, build_job
from console.config.subtables import PathBase
from console.config.syntax import parse_toml
from console.config.tables import Convert, check_table, did_you_mean, one_or_many, table_of
from console.host.users import User, can_become, current_user, find_user
from console.model.config import Config, Monitor, Route
from console.model.errors import ConfigError
from console.model.job import Job
from console.model.scheduler import Problem, SchedulerEntry

Discover = Callable[[], tuple[Sequence[SchedulerEntry], Sequence[Problem]]]

DEFAULT_PATHS = ("~/.config/runroll/config.toml", "/etc/runroll/config.toml")
LARGEST = 16 * 2**20


def _route(value: object) -> Route:
    table = table_of(value, {"url": parts.secret, "command": values.command})
    if len(table) != 1:
        raise ValueError("needs either url or command")
    return Route(**table)


def _monitor(value: object) -> Monitor:
    table = table_of(value, {"url": values.text, "api_key": parts.secret}, "api_key")
    if not table.setdefault("url", "https://healthchecks.io").startswith(("http://", "https://")):
        raise ValueError("its url must start with http:// or https://")
    return Monitor(**table)


def _table(value: object) -> object:
    if not isinstance(value, dict):
        raise ValueError("must be a table, like [jobs.backup] or [defaults]")
    return value


ROUTES: dict[str, Convert] = {"silence": _route, "failure": _route}
TOP_KEYS: dict[str, Convert] = {
    "state_dir": values.text,
    "window": values.positive_duration,
    "readonly": values.flag,
    "discover": values.flag,
    "ignore": one_or_many(values.text),
    "max_parallel": values.count,
    "alerts": _table,
    "monitor": _monitor,
    "defaults": _table,
    "jobs": _table,
}


def find_config(path: str | None) -> str | None:
    """Never one in the current folder: a config holds commands."""
    if named := path or os.environ.get("RUNROLL_CONFIG"):
        return os.path.abspath(os.path.expanduser(named))
    return next((place for place in map(os.path.expanduser, DEFAULT_PATHS) if os.path.lexists(place)), None)


def _read(path: str) -> tuple[dict[str, Any], User | None]:
    try:
        info = os.stat(path)
        if not stat.S_ISREG(info.st_mode) or info.st_size > LARGEST:
            raise ConfigError(f"{path}: a config must be an ordinary file of at most 16 MB")
        if info.st_mode & stat.S_IWOTH:
            raise ConfigError(f"{path}: anyone may write this file, and it holds commands; run chmod o-w on it")
        with open(path, encoding="utf-8-sig") as file:
            return parse_toml(file.read()), find_user(info.st_uid) if info.st_uid else None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None


def load(
    path: str | None,
    *,
    readonly: bool = False,
    only: str | None = None,
    users: Mapping[str, str] = {},
    resolve: Resolve,
    discover: Discover,
) -> Config:
    """Read a config or, with no path, find the host's own jobs. With `only`, read just that job.

    A mistake spoils only the jobs that it concerns. Raises ConfigError if nothing in the file can be relied on.
    """
    document, owner = _read(path) if path else ({"discover": True}, None)
    folder = os.path.dirname(path) if path else "/"
    top, serious, harmless = _top_level(document, PathBase(folder, current_user().home))
    serious, harmless = ([f"{path}: {mistake}" for mistake in each] for each in (serious, harmless))
    if any("state_dir" in mistake.removeprefix(f"{path}: ") for mistake in serious):
        raise ConfigError(*serious, *harmless)
    setting = SharedSettings(folder, owner, top.pop("state_dir", None))
    reader = JobReader(path or "", top.pop("defaults", {}), setting, resolve)
    tables = top.pop("jobs", {})
    tables |= {name: tables[name] | {"user": user} for name, user in users.items() if name in tables}
    jobs: tuple[Job, ...]
    if only is not None and only in tables:
        jobs = (reader.job(only, tables[only]),)
        others = (reader.secrets_of(name, table) for name, table in tables.items() if name != only)
        top["left_out"] = tuple(filter(None, others))
    else:
        jobs = tuple(reader.job(name, table) for name, table in tables.items())
    top["readonly"] = readonly or top.get("readonly", False)
    config = Config(
        path,
        setting.state_dir_of(current_user()),
        setting.state_dir,
        jobs=jobs,
        queue_jobs=reader.with_queues(tables, jobs),
        names=tuple(tables),
        problems=tuple(Problem("config", mistake, "Correct the config.") for mistake in (*serious, *harmless)),
        mistakes=(*serious, *harmless, *reader.mistakes),
        unusable=next(iter(serious), None),
        **top,
    )
    if config.discover and only not in tables:
        entries, problems = discover()
        found = _discovered(config, entries, reader.defaults, setting)
        config = replace(config, jobs=config.jobs + found, problems=(*config.problems, *problems))
    return config


def _top_level(document: dict[str, Any], place: PathBase) -> tuple[dict[str, Any], list[str], list[str]]:
    """Return the good top-level values, the mistakes that could change how a job runs, and those that could not."""
    serious: list[str] = []
    harmless: list[str] = []
    top: dict[str, Any] = {}
    for key, value in document.items():
        meant = key if key in TOP_KEYS else did_you_mean(key, TOP_KEYS)
        is_about_alerts = "alerts" in meant or "monitor" in meant
        top |= check_table({key: value}, TOP_KEYS, harmless if is_about_alerts else serious)
    for name, route in check_table(top.pop("alerts", {}), ROUTES, harmless, "alerts.").items():
        top[name] = replace(route, url=place.secret(route.url)) if route.url else route
    if "monitor" in top:
        top["monitor"] = replace(top["monitor"], api_key=place.secret(top["monitor"].api_key))
    return top, serious, harmless


def _discovered(
    config: Config, entries: Sequence[SchedulerEntry], defaults: dict[str, Any], setting: SharedSettings
) -> tuple[Job, ...]:
    """The host's other jobs. They take only the defaults on timing: the rest speak of jobs that the config knows."""
    names = {job.name for job in config.jobs}
    linked = {(job.scheduler.kind, job.scheduler.origin, job.scheduler.ref) for job in config.jobs if job.scheduler}
    timing: dict[str, Any] = {key: defaults[key] for key in ("grace", "since") if key in defaults}
    jobs = []
    for entry in entries:
        ignored = any(fnmatchcase(text, pattern) for pattern in config.ignore for text in (entry.name, entry.ref))
        if (
            entry.enabled
            and not ignored
            and entry.wraps not in names
            and (entry.kind, entry.origin, entry.ref) not in linked
        ):
            name = f"{entry.name}.{entry.kind}" if entry.name in names else entry.name
            job = replace(build_job(name, dict(timing), entry, setting), discovered=True)
            # Another user's store is closed to us, and holds no runs of a job that is not wrapped.
            closed = not (entry.calls_runroll or can_become(job.user))
            jobs.append(replace(job, state_dir=config.state_dir) if closed else job)
    return tuple(jobs)
