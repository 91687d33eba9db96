"""Reading who holds a queue entry that is in processing."""

import re
from contextlib import suppress
from typing import NamedTuple

from console.model.records import Owner
from console.records.claim_columns import is_claim_column
from console.records.field_mapping import RecordFields
from console.records.values import Record, as_integer, as_pid, as_text

_HOST = r"(?P<host>[A-Za-z0-9][\w.-]{0,252})"
_PID = r"(?P<pid>[0-9]{1,10})"
# A bare number is not among them, as it may count the workers. Nor is `web-12`, which may be all of a host's name.
_PROCESS_NAMES = (
    rf"{_HOST}:{_PID}(?::.*)?",
    rf"(?:\S+ )?host:{_HOST} pid:{_PID}",
    rf"{_PID}@{_HOST}",
)
_PROCESS_FIELDS = frozenset(("pid", "host", "owner"))
_ZONE_OR_NUMBER = r"(?:Z|UTC|GMT|:[0-9.]+ ?[+-][0-9:]{2,5}|^[0-9.]+)$"
_NOT_SET = ("", "0", "false")


class NamedProcess(NamedTuple):
    """The process that holds an entry, as far as the entry says."""

    pid: int | None
    host: str | None


_NO_PROCESS = NamedProcess(None, None)


def process_named(values: Record) -> NamedProcess:
    """Return the pid and the host in an entry's fields, or in an owner such as `web1:4411`.

    A field for the pid beats the owner's number, which may be a port. The owner's host beats a field for the host,
    which may say where the work is aimed.
    """
    if _PROCESS_FIELDS.isdisjoint(values):  # as in most queues, which may be long
        return _NO_PROCESS
    pid, host = as_pid(values.get("pid")), as_text(values.get("host")) or None
    name = _name_of_owner(values)
    for pattern in _PROCESS_NAMES if name else ():
        if found := re.fullmatch(pattern, name):
            return NamedProcess(pid or as_pid(found["pid"]), found["host"])
    return NamedProcess(pid, host)


def owner_of(fields: RecordFields, values: Record, claim: tuple[tuple[str, str], ...]) -> Owner | None:
    """Return what an entry says of its holder, or None if it has only a pid, a host or nothing.

    `claim` has the columns of a server's row that change when it is claimed.
    """
    is_claimed = any(is_claim_column(name) and value.lower() not in _NOT_SET for name, value in claim)
    owner = Owner(
        name=_name_of_owner(values),
        is_on_server=is_claimed,
        session=as_integer(values.get("session")),
        lock=as_text(values.get("lock")) or None,
        heartbeat=_time_or_none(fields, values, "heartbeat"),
        lease=_time_or_none(fields, values, "lease"),
        has_no_zone=_has_no_zone(values.get("start")),
    )
    return None if owner == Owner() else owner


def _time_or_none(fields: RecordFields, values: Record, field: str) -> float | None:
    """Parse a heartbeat or a lease. One that is no time is none, and the entry is judged by the age of its claim."""
    with suppress(ValueError):
        return fields.time(values, field)
    return None


def _has_no_zone(time: object) -> bool:
    """Return whether a time is text that names neither a zone nor a number of seconds."""
    return isinstance(time, str) and bool(time) and not re.search(_ZONE_OR_NUMBER, time.strip())


def _name_of_owner(values: Record) -> str:
    """Return the text that names an entry's holder: its owner or, failing that, a pid that is no number."""
    name = as_text(values.get("owner")).strip()
    pid = as_text(values.get("pid")).strip()
    if name or pid.lstrip("-").isdecimal() or as_pid(values.get("pid")):
        return name
    return pid
