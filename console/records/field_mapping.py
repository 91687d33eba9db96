"""Which of a record's fields is which, and how its times are read."""

import re
from collections.abc import Iterable
from datetime import UTC, tzinfo
from functools import cached_property, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from console.model.job import Role, Source
from console.model.records import Phase
from console.model.vocabulary import FIELD_NAMES, QUEUE_IDS
from console.records.faults import UnreadableSourceError, list_names
from console.records.hints import advise_setting
from console.records.statuses import StatusMapping
from console.records.values import Column, Record, as_text, normalise_name, value_at
from console.text.times import parse_time

TIME_FIELDS = ("start", "at", "end", "scheduled")  # the first that a record has places it in history
IMPLIED = "\0"  # before one of our field names, marks a value that comes from outside the record, such as its key
TELLING = {
    "pid": ("pid", "PID"),
    "status": ("status",),
    "exit_code": FIELD_NAMES["exit_code"],
    "error": FIELD_NAMES["error"],
}


class MappingSettings(Struct, frozen=True):
    """All that affects how records are read. Jobs that agree on it share one index of a file."""

    role: Role
    zone: str
    fields: tuple[tuple[str, str], ...]
    status: tuple[tuple[str, tuple[Any, ...]], ...]
    time_format: str | None
    where: tuple[str, ...]  # the names alone


class RecordFields:
    """The fields of all records that have the same keys."""

    def __init__(self, columns: dict[str, Column], layout: "FieldMapping", day: Column | None) -> None:
        self.columns = columns
        self.day = day  # a date, beside a time of day
        self.names = {field: ".".join(column) for field, column in columns.items() if IMPLIED not in field + column[0]}
        named = {field: normalise_name(self.names.get(field, "")) for field in FIELD_NAMES}
        self.zones = {field: UTC if named[field].endswith("utc") else layout.zone for field in TIME_FIELDS}
        self.has_boolean_status = named["status"] in ("ok", "success")
        self.per_second = 1000 if named["duration"].endswith("ms") else 1
        self.is_overwritten = any(named[field].startswith("last") for field in ("status", "at", "start"))
        self._time_format = layout.settings.time_format
        self._plain = [(field, column[0]) for field, column in columns.items() if len(column) == 1]
        self._nested = [(field, column) for field, column in columns.items() if len(column) > 1]

    def values(self, record: Record) -> Record:
        """The record under our names."""
        values = {field: record[key] for field, key in self._plain}
        for field, column in self._nested:
            values[field] = value_at(record, column)
        if self.day:
            day, clock = as_text(value_at(record, self.day)), as_text(values["at"])
            if re.match(r"[0-9]{1,2}:[0-9]{2}", clock):
                values["at"] = f"{day} {clock}"
        return values

    def time(self, values: Record, field: str) -> float | None:
        value = values.get(field)
        if value is None or value is True or value is False:
            return None
        try:
            return parse_time(value, self.zones[field], self._time_format)
        except ValueError as error:
            raise ValueError(f"{self.names.get(field, 'its time')} {error}") from None

    def first_time(self, values: Record) -> float | None:
        return next(filter(None, (self.time(values, field) for field in TIME_FIELDS)), None)


class FieldMapping:
    def __init__(self, settings: MappingSettings) -> None:
        self.settings = settings
        self.zone: tzinfo = UTC if settings.zone == "UTC" else ZoneInfo(settings.zone)
        self.statuses = StatusMapping(settings.status, settings.role == "queue")
        self.is_timed = settings.role in ("ledger", "heartbeat")  # queues and manifests are read whole
        self.time_advice = f"name its field {advise_setting('fields', {'start': 'NAME'})}"
        if settings.role == "heartbeat":
            self.time_advice = f"correct `field` {advise_setting('field', 'NAME')}"
        self.fields_for = lru_cache(512)(self._shape)

    def _shape(self, keys: tuple[str, ...]) -> RecordFields:
        columns = {field: column for field, name in self.settings.fields if (column := find_column(name, keys))}
        mapped = dict(self.settings.fields)
        free: dict[str, str] = {}
        for key in keys:
            if (key,) not in columns.values() and key[:1] != IMPLIED:
                free.setdefault(normalise_name(key), key)
        for field, names in _default_names(self.settings.role == "queue").items():
            found = next((free[name] for name in names if name in free), None) if field not in mapped else None
            if field not in columns and (found or IMPLIED + field in keys):
                columns[field] = (found or IMPLIED + field,)
        if "status" not in mapped and (flag := free.get("ok") or free.get("success")):
            columns[IMPLIED + "succeeded"] = (flag,)
        is_clock = "date" in free and normalise_name(columns.get("at", ("",))[0]) == "time"
        return RecordFields(columns, self, (free["date"],) if is_clock else None)

    def grouping(self, keys: tuple[str, ...]) -> tuple[Column, ...]:
        """The columns that say whose a record is: those in `where`, else the job's name."""
        columns = self.fields_for(keys).columns
        if not self.settings.where:
            return (columns["job"],) if "job" in columns else ()
        found = []
        for name in self.settings.where:
            column = find_column(name, keys) or columns.get(name)
            if column is None and keys:
                raise UnreadableSourceError(
                    f"`where` names {name}, which the records don't have; they have {list_keys(keys)}"
                )
            found.append(column or (name,))
        return tuple(found)

    def time_of(self, record: Record) -> float | None:
        """A record's time, or None if it is not a run yet. Raises ValueError if it should have one."""
        shape = self.fields_for(tuple(record))
        values = shape.values(record)
        if (time := shape.first_time(values)) is not None:
            return time
        if self.statuses.phase(as_text(values.get("status")), shape.has_boolean_status) is Phase.WAITING:
            return None
        raise ValueError(f"it has no time among {list_keys(record) or 'its fields'}; {self.time_advice}")

    @cached_property
    def result_keys(self) -> tuple[str, ...]:
        """The likely keys for a pid or a result, which a ledger may have only on the few rows that need them."""
        mapped = dict(self.settings.fields)
        keys = [name.split(".")[0] for field, name in mapped.items() if field in TELLING]
        keys += [key for field, usual in TELLING.items() if field not in mapped for key in usual]
        return tuple(dict.fromkeys(keys))

    def is_result_key(self, key: str) -> bool:
        """Tell whether a key holds a pid or a result."""
        return key in self.result_keys or not self.fields_for((key,)).columns.keys().isdisjoint(TELLING)

    def recognises(self, keys: Iterable[str]) -> bool:
        """Whether a record with these keys looks like one of this source's."""
        columns = self.fields_for(tuple(keys)).columns
        wanted = ("id", "status") if self.settings.role == "queue" else (*TIME_FIELDS, "status", "pid")
        return any(field in columns for field in wanted)


def find_column(name: str, keys: tuple[str, ...]) -> Column | None:
    """The column that a config's name stands for: a key in any case or punctuation, or a dotted path."""
    for column in ((name,), tuple(name.split("."))):
        if column[0] in keys:
            return column
    for column in ((name,), tuple(name.split("."))):
        for key in keys:
            if key[:1] != IMPLIED and normalise_name(key) == normalise_name(column[0]) != "":
                return (key, *column[1:])
    return None


def list_keys(keys: Iterable[str]) -> str:
    return list_names([key for key in keys if key[:1] != IMPLIED])


@lru_cache(2)
def _default_names(queue: bool) -> dict[str, tuple[str, ...]]:
    names = {field: (*spellings, field) for field, spellings in FIELD_NAMES.items()}
    if queue:
        names |= {"id": QUEUE_IDS, "start": ("claimed_at", *names["start"])}
    endings = {field: ("", "utc") if field in TIME_FIELDS else ("",) for field in names}
    return {
        field: tuple(normalise_name(name) + end for name in names[field] for end in endings[field]) for field in names
    }


_layout = lru_cache(4096)(FieldMapping)


def field_mapping(source: Source, format: str) -> FieldMapping:
    fields = source.fields
    if source.role == "heartbeat" and source.field:  # no other time may stand in for the one that was named
        others = tuple(pair for pair in fields if pair[0] not in TIME_FIELDS)
        fields = (*others, *((field, source.field if field == "at" else IMPLIED) for field in TIME_FIELDS))
    zone = source.timezone or ("UTC" if format == "sqlite" else source.job_timezone)
    where = tuple(name for name, _ in source.where)
    return _layout(MappingSettings(source.role, zone, fields, source.status, source.time_format, where))
