"""Converters for the tables inside a job: sources, probes, steps and locks.

Their paths are left as written, since `~` depends on the job's user. `PathBase` makes them absolute afterwards.
"""

import os
import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from console.config import source_places, values
from console.config.source_places import CLEAR_KEYS, DATABASE_KEYS, RESET_KEYS, with_place
from console.config.tables import Converter, NestedMistakesError, one_or_many, table_of
from console.model.job import Database, OwnLock, Phrases, Probe, Role, Route, Safety, Secret, Source, Step
from console.model.vocabulary import FIELDS, STATUS_KEYS
from console.records.stores import REQUIRED_SETTINGS, file_formats

# Sources


def _field_names(value: object) -> tuple[tuple[str, str], ...]:
    """Convert a source's `fields` to pairs of our name for a field and the source's."""
    return tuple(table_of(value, dict.fromkeys(FIELDS, values.text)).items())


def _status_words(value: object) -> tuple[tuple[str, Any], ...]:
    """Convert a source's `status` to pairs of a meaning and the source's words for it."""
    return tuple(table_of(value, dict.fromkeys(STATUS_KEYS, one_or_many(values.scalar))).items())


def _phrases(value: object) -> Phrases:
    """Convert a ledger's `phrases`, each of which is one piece of text or a list of them."""
    return Phrases(**table_of(value, dict.fromkeys(Phrases.__struct_fields__, one_or_many(values.text))))


def _close_setting(value: object) -> object:
    """Convert `close`, which says what a reset does to a manifest: "remove", or pairs of field and value to write."""
    if value == "remove":
        return value
    if not isinstance(value, dict) or not value:
        raise ValueError('must be "remove", or the values to write, like { status = "closed" }')
    return values.pairs(value)


SOURCE_KEYS: dict[str, Converter] = {
    "path": values.path,
    **DATABASE_KEYS,
    "format": values.choice(file_formats()),
    "records": values.text,
    "where": values.pairs,
    "timezone": values.timezone,
    "fields": _field_names,
    "status": _status_words,
    "pattern": values.pattern,
    "time_format": values.text,
    "ignore": one_or_many(values.text),
}
ROLE_KEYS: dict[str, dict[str, Converter]] = {
    "ledger": SOURCE_KEYS | {"phrases": _phrases, "one_run": values.flag},
    "heartbeat": SOURCE_KEYS | {"max_age": values.positive_duration, "field": values.text},
    "queue": SOURCE_KEYS | RESET_KEYS | CLEAR_KEYS,
    "manifests": SOURCE_KEYS | RESET_KEYS | {"close": _close_setting, "one_run": values.flag},
}


def sources(role: Role) -> Converter:
    """Return a converter for a job's sources of one role. Each is a path, or a table with its settings."""

    def source(value: object) -> Source:
        if isinstance(value, str):
            return Source(role, values.path(value))
        table = with_place(table_of(value, ROLE_KEYS[role]))
        required = REQUIRED_SETTINGS.get(table.get("format", ""))
        if required and required not in table:
            raise ValueError(f'format = "{table["format"]}" needs a {required}')
        if "phrases" in table and ("pattern" in table or table.get("format", "text") != "text"):
            raise ValueError("a log with phrases takes no pattern and no other format; keep one or the other")
        return Source(role, **table)

    return one_or_many(source)


# Probes and steps


def _probe_url(value: object) -> str:
    url = values.template(value)
    if not url.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return url


def _min_size(value: object) -> int:
    """Convert a size such as `1MB`, or a plain number of bytes such as `1` or `100B`, to bytes."""
    in_bytes = re.fullmatch(r"([1-9][0-9]{0,17}) ?b?", str(value).lower())
    return int(in_bytes[1]) if in_bytes else values.size(value)


PROBE_KEYS = {
    "file": values.template,
    "url": _probe_url,
    "command": values.command,
    "contains": values.template,
    "min_size": _min_size,
    "fresh": values.flag,
}


def _probe(value: object) -> Probe:
    """Convert one `done_when` table, which has exactly one of `file`, `url` and `command`, and may have conditions."""
    table = table_of(value, PROBE_KEYS)
    conditions = {key: table.pop(key) for key in ("contains", "min_size", "fresh") if key in table}
    if len(table) != 1:
        raise ValueError("needs exactly one of file, url and command")
    kind: Any = next(iter(table))
    if kind != "file" and conditions.keys() - {"contains"}:
        raise ValueError(
            'min_size and fresh are about a file, like { file = "dump.sql", min_size = "1MB", fresh = true }'
        )
    return Probe(kind, table[kind], **conditions)


probes = one_or_many(_probe)
safety = values.choice(Safety)

STEP_KEYS = {
    "name": values.text,
    "command": values.command,
    "safety": safety,
    "safety_note": values.text,
    "done_when": probes,
}


def _step(value: object) -> Step:
    return Step(**table_of(value, STEP_KEYS, required=["name"]))


def steps(value: object) -> tuple[Step, ...]:
    """Convert a job's steps, whose names must differ, and of which all or none have a command."""
    converted: tuple[Step, ...] = one_or_many(_step)(value)
    if len({step.name for step in converted}) < len(converted):
        raise ValueError("two steps have the same name")
    with_command = [step for step in converted if step.command is not None]
    if 0 < len(with_command) < len(converted):
        raise ValueError("give every step a command, or none of them")
    return converted


# Locks

LOCK_KEYS = {"path": values.text, "kind": values.choice(("flock", "pidfile", "dir"))}


def lock(value: object) -> OwnLock:
    """Convert a job's own lock, which is the path of a flock, or a table with a `path`."""
    if isinstance(value, str):
        return OwnLock(values.text(value))
    return OwnLock(**table_of(value, LOCK_KEYS, required=["path"]))


# Routes for alerts

ROUTE_KEYS = {
    "url": source_places.secret,
    "command": values.command,
    "format": values.choice(("slack", "teams", "ntfy")),
}


def _route(value: object) -> Route:
    """Convert the table that says where an alert is sent, which has either a `url` or a `command`."""
    table = table_of(value, ROUTE_KEYS)
    if ("url" in table) == ("command" in table):
        raise ValueError("needs either url or command")
    if "format" in table and "command" in table:
        raise ValueError("a command is given plain text; format is for a url")
    return Route(**table)


ALERT_KEYS: dict[str, Converter] = {"silence": _route, "failure": _route}


def routes(value: object) -> tuple[tuple[str, Route], ...]:
    """Convert a job's own `alerts` to pairs of a kind and its route."""
    if not isinstance(value, dict) or value.keys() & ROUTE_KEYS:
        example = '{ failure = { command = "mail ops" }, silence = { url = { env = "HOOK" } } }'
        raise NestedMistakesError([f": write it like {example}"])  # which does not quote what may be a credential
    return tuple(table_of(value, ALERT_KEYS).items())


# Paths


class PathBase(Struct, frozen=True):
    """Where paths start: relative ones at the config's folder, and `~` at the home of the job's user."""

    folder: str
    home: str

    def resolve(self, written: str) -> str:
        """Return a path from the config as an absolute one."""
        if written == "~" or written.startswith("~/"):
            written = self.home.rstrip("/") + (written[1:] or "/")
        return os.path.normpath(os.path.join(self.folder, os.path.expanduser(written)))

    def resolve_secret(self, secret: Secret) -> Secret:
        """Return a secret with the path of its file, if it has one, made absolute."""
        if secret.file:
            return Secret(file=self.resolve(secret.file))
        return secret

    def resolve_source(self, source: Source, env_file: str | None) -> Source:
        """Return a source with its path, or those of its secrets, made absolute. `env_file` is the job's."""
        if source.is_on_disk:
            return replace(source, path=self.resolve(source.path))
        database = self._resolve_database(source.database, env_file)
        reset_database = self._resolve_database(source.reset_database, env_file)
        path = database.name if database else source.path
        return replace(source, path=path, database=database, reset_database=reset_database)

    def _resolve_database(self, database: Database | None, env_file: str | None) -> Database | None:
        if database is None or database.secret is None:
            return database
        if database.secret.env and env_file:
            return replace(database, env_file=self.resolve(env_file))
        return replace(database, secret=self.resolve_secret(database.secret))

    def resolve_route(self, route: Route) -> Route:
        """Return a route with the path of the file that holds its URL, if it has one, made absolute."""
        return replace(route, url=self.resolve_secret(route.url)) if route.url else route

    def resolve_probes(self, probes: tuple[Probe, ...]) -> tuple[Probe, ...]:
        """Return probes with the path of each `file` probe made absolute."""
        return tuple(map(self._resolve_probe, probes))

    def _resolve_probe(self, probe: Probe) -> Probe:
        if probe.kind == "file":
            return replace(probe, target=self.resolve(str(probe.target)))
        return probe
