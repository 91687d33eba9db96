"""The tables inside a job: sources, probes, steps, locks and secrets. `Place` roots their paths later."""

import os
from typing import Any, NamedTuple

from msgspec.structs import replace

from console.config import values
from console.config.tables import Convert, one_or_many, table_of
from console.model.job import OwnLock, Probe, Role, Safety, Secret, Source, Step
from console.model.vocabulary import FIELDS, FORMATS, STATUS_KEYS


def _fields(value: object) -> tuple[tuple[str, str], ...]:
    return tuple(table_of(value, dict.fromkeys(FIELDS, values.text)).items())


def _status(value: object) -> tuple[tuple[str, Any], ...]:
    return tuple(table_of(value, dict.fromkeys(STATUS_KEYS, one_or_many(values.scalar))).items())


def _close(value: object) -> object:
    if value != "remove" and not (isinstance(value, dict) and value):
        raise ValueError('must be "remove", or the values to write, like { status = "closed" }')
    return value if value == "remove" else values.pairs(value)


SOURCE_KEYS: dict[str, Convert] = {
    "path": values.path,
    "format": values.choice(FORMATS),
    "records": values.text,
    "where": values.pairs,
    "timezone": values.zone,
    "fields": _fields,
    "status": _status,
    "pattern": values.pattern,
    "time_format": values.text,
}
ROLE_KEYS: dict[str, dict[str, Convert]] = {
    "heartbeat": SOURCE_KEYS | {"max_age": values.positive_duration, "field": values.text},
    "manifests": SOURCE_KEYS | {"close": _close},
}


def sources(role: Role) -> Convert:
    def source(value: object) -> Source:
        if isinstance(value, str):
            return Source(role, values.path(value))
        table = table_of(value, ROLE_KEYS.get(role, SOURCE_KEYS), "path")
        if table.get("format") == "lines" and "pattern" not in table:
            raise ValueError('format = "lines" needs a pattern')
        return Source(role, **table)

    return one_or_many(source)


def _url(value: object) -> str:
    if not values.template(value).startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return values.text(value)


PROBE_KEYS = {"file": values.template, "url": _url, "command": values.command, "contains": values.template}


def _probe(value: object) -> Probe:
    table = table_of(value, PROBE_KEYS)
    contains = table.pop("contains", None)
    if len(table) != 1:
        raise ValueError("needs exactly one of file, url and command")
    kind: Any = next(iter(table))
    return Probe(kind, table[kind], contains)


probes = one_or_many(_probe)
safety = values.choice(Safety)
STEP_KEYS = {
    "name": values.text,
    "command": values.command,
    "safety": safety,
    "safety_note": values.text,
    "done_when": probes,
}


def steps(value: object) -> tuple[Step, ...]:
    found: tuple[Step, ...] = one_or_many(lambda step: Step(**table_of(step, STEP_KEYS, "name")))(value)
    if len({step.name for step in found}) < len(found):
        raise ValueError("two steps have the same name")
    if len({step.command is None for step in found}) > 1:
        raise ValueError("give every step a command, or none of them")
    return found


LOCK_KEYS = {"path": values.text, "kind": values.choice(("flock", "pidfile", "dir"))}


def lock(value: object) -> OwnLock:
    return OwnLock(values.text(value)) if isinstance(value, str) else OwnLock(**table_of(value, LOCK_KEYS, "path"))


def secret(value: object) -> Secret:
    if not isinstance(value, dict) or len(value) != 1 or "://" in str(value):
        raise ValueError('is a credential, so it stays out of the config: write { env = "NAME" } or { file = "path" }')
    return Secret(**table_of(value, {"env": values.variable, "file": values.text}))


class PathBase(NamedTuple):
    """Where paths start: relative ones at the config's folder, and ~ at the home of the job's user."""

    folder: str
    home: str

    def path(self, written: str) -> str:
        if written == "~" or written.startswith("~/"):
            written = self.home.rstrip("/") + (written[1:] or "/")
        return os.path.normpath(os.path.join(self.folder, os.path.expanduser(written)))

    def secret(self, secret: Secret) -> Secret:
        return Secret(file=self.path(secret.file)) if secret.file else secret

    def probes(self, probes: tuple[Probe, ...]) -> tuple[Probe, ...]:
        return tuple(replace(p, target=self.path(str(p.target))) if p.kind == "file" else p for p in probes)
