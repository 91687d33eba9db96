"""Which of a record's keys holds which of our fields, and how its times are read."""

from collections.abc import Iterable
from datetime import UTC, tzinfo
from functools import cached_property, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from console.model.job import Role, Source
from console.model.records import Location, Phase
from console.model.vocabulary import (
    CLAIMED_AT_NAMES,
    FIELD_NAMES,
    FIELDS,
    OWNER_FIELD_NAMES,
    QUEUE_DUE_NAMES,
    QUEUE_IDS,
    QUEUED_AT_NAMES,
)
from console.records.faults import UnreadableSourceError, list_names
from console.records.hints import advise_renaming, advise_setting, nearest
from console.records.inference.names import hints_in
from console.records.statuses import StatusMapping
from console.records.stores import store_for
from console.records.values import Column, Record, as_text, normalise_name, value_at
from console.text.times import parse_time

TIME_FIELDS = ("start", "at", "end", "scheduled")  # the first that a record has places it in history
_ZONED_FIELDS = (*TIME_FIELDS, "queued", "heartbeat", "lease")
IMPLIED = "\0"  # before one of our field names, marks a value that comes from outside the record, such as its key
SUCCESS_FLAG = IMPLIED + "succeeded"  # the field for a key named `ok` or `success`, which may contradict the status
MTIME = IMPLIED + "mtime"  # the key for the time at which a file that is one record was written
NOT_BY_NAME = ""  # in place of a field, for a key that does not hold what its name suggests
Placement = tuple[str, Column]  # one of our fields, and the column that was found to hold it
# The fields that say what became of a run, and their usual keys.
_RESULT_KEYS = {
    "pid": ("pid", "PID"),
    "status": ("status",),
    "exit_code": FIELD_NAMES["exit_code"],
    "error": FIELD_NAMES["error"],
}
_FLAG_TEXTS = ("true", "false", "True", "False")


class MappingSettings(Struct, frozen=True):
    """All that affects how records are read. Jobs that agree on it share one index of a file."""

    role: Role
    zone: str
    fields: tuple[tuple[str, str], ...]
    status: tuple[tuple[str, tuple[Any, ...]], ...]
    time_format: str | None
    where: tuple[str, ...]  # the names alone
    ignore: tuple[str, ...] = ()
    one_run: bool = False
    has_status_in_path: bool = False
    learned: tuple[Placement, ...] = ()  # from the records' values; the first that a record has for a field counts


class RecordFields:
    """Where our fields are in all records that have the same keys, and what the names of those keys imply."""

    def __init__(self, columns: dict[str, Column], mapping: "FieldMapping") -> None:
        self.columns = columns
        self.names = {field: ".".join(column) for field, column in columns.items() if IMPLIED not in field + column[0]}
        normalised = {field: normalise_name(self.names.get(field, "")) for field in FIELDS}
        self.zones = {field: UTC if normalised[field].endswith("utc") else mapping.zone for field in _ZONED_FIELDS}
        self.status_name = self.names.get("status")
        self.has_boolean_status = _may_be_a_flag(self.names.get("status", "").rpartition(".")[2])
        self.duration_units_per_second = 1000 if normalised["duration"].endswith("ms") else 1
        # A key such as `last_run` shows that each run overwrites the record of the one before.
        self.is_overwritten = any(normalised[field].startswith("last") for field in ("status", "at", "start"))
        # A time such as `last_success` is written only by a run that succeeds.
        self.is_dated_by_success = "status" not in columns and "success" in hints_in(self.names.get("at", ""))
        self._times_of_day = columns.keys() & (TIME_FIELDS if "day" in columns else ())
        self._time_format = mapping.settings.time_format
        self._top_level = [(field, column[0]) for field, column in columns.items() if len(column) == 1]
        self._nested = [(field, column) for field, column in columns.items() if len(column) > 1]

    def values(self, record: Record) -> Record:
        """Return a record's values under our names for them. A time of day is joined to its date."""
        values = {field: record[key] for field, key in self._top_level}
        for field, column in self._nested:
            values[field] = value_at(record, column)
        for field in self._times_of_day:
            values[field] = on_day(values["day"], values[field])
        return values

    def time(self, values: Record, field: str) -> float | None:
        """Parse one of the times in `values`, if it is there. Raise ValueError, naming its key, if it is malformed."""
        value = values.get(field)
        if value is None or value is True or value is False or value in _FLAG_TEXTS:
            return None
        try:
            return parse_time(value, self.zones[field], self._time_format)
        except ValueError as error:
            raise ValueError(f"{self.names.get(field, 'its time')} {error}") from None

    def first_time(self, values: Record) -> float | None:
        """Parse the first of `TIME_FIELDS` that has a value. Return None if the record has no time."""
        for field in TIME_FIELDS:
            if time := self.time(values, field):
                return time
        return None


class FieldMapping:
    """How one source's records are read. `fields_for(keys)` gives the `RecordFields` for records with those keys."""

    def __init__(self, settings: MappingSettings) -> None:
        self.settings = settings
        self.zone: tzinfo = UTC if settings.zone == "UTC" else ZoneInfo(settings.zone)
        self.statuses = StatusMapping(settings.status, settings.role)
        # Queues, manifests and files that are one run are read whole.
        self.is_timed = settings.role in ("ledger", "heartbeat") and not settings.one_run
        self.time_advice = f"name its field {advise_setting('fields', {'start': 'NAME'})}"
        if settings.role == "heartbeat":
            self.time_advice = f"correct `field` {advise_setting('field', 'NAME')}"
        self.fields_for = lru_cache(512)(self._find_fields)
        self._configured = dict(settings.fields)
        self._ignored = {tuple(map(normalise_name, name.split("."))) for name in settings.ignore}
        self.has_days = "day" in self._configured or any(field == "day" for field, _ in settings.learned)

    def learning(self, placements: Iterable[Placement]) -> "FieldMapping":
        """Return the mapping that also has these fields in these columns."""
        new = tuple(each for each in placements if each not in self.settings.learned)
        if not new:
            return self
        return _shared_mapping(replace(self.settings, learned=(*new, *self.settings.learned)))

    def may_learn(self, field: str) -> bool:
        """Return whether the config leaves one of our fields to be worked out."""
        settings = self.settings
        is_given = {"job": settings.where, "status": settings.has_status_in_path}.get(field)
        return not is_given and field not in self._configured

    def ignores(self, column: Column) -> bool:
        """Return whether the source's `ignore` names a column."""
        if not self._ignored:
            return False
        return ".".join(column) in self.settings.ignore or tuple(map(normalise_name, column)) in self._ignored

    def grouping(self, keys: tuple[str, ...]) -> tuple[Column, ...]:
        """Return the columns that say which job a record belongs to: those in `where`, else the job's name.

        The result is empty if there is no `where`, and no key holds a job's name.
        """
        columns = self.fields_for(keys).columns
        if not self.settings.where:
            return (columns["job"],) if "job" in columns else ()
        grouping = []
        for name in self.settings.where:
            column = find_column(name, keys) or columns.get(name)
            if column is None and keys:
                likeliest = nearest(name, [key for key in keys if not key.startswith(IMPLIED)] or ["NAME"])
                raise UnreadableSourceError(
                    f"`where` names {name}, which the records don't have; they have {list_keys(keys)};"
                    f" name the right one {advise_renaming(name, self.fields_for(keys).names.get('job', likeliest))}"
                )
            grouping.append(column or (name,))
        return tuple(grouping)

    def time_of(self, record: Record) -> float | None:
        """Return a record's time, or None if it is still waiting to run. Raise ValueError if it should have one."""
        fields = self.fields_for(tuple(record))
        values = fields.values(record)
        time = fields.first_time(values)
        if time is not None:
            return time
        if self.statuses.phase(as_text(values.get("status")), fields.has_boolean_status) is Phase.WAITING:
            return None
        advice = self.time_advice
        if self.settings.role == "ledger" and _may_be_a_part(fields, record):
            advice = f"if the file is the parts of one run, say so {advise_setting('one_run', True)}"
        raise ValueError(f"it has no time among {list_keys(record) or 'its fields'}; {advice}")

    @cached_property
    def result_keys(self) -> tuple[str, ...]:
        """The likely keys for a pid or a result, which a ledger may have only on the few rows that need them."""
        keys = [name.split(".")[0] for field, name in self._configured.items() if field in _RESULT_KEYS]
        for field, usual_keys in _RESULT_KEYS.items():
            if field not in self._configured:
                keys += usual_keys
        return tuple(dict.fromkeys(keys))

    def is_result_key(self, key: str) -> bool:
        """Return whether a key holds a pid or a result."""
        return key in self.result_keys or not self.fields_for((key,)).columns.keys().isdisjoint(_RESULT_KEYS)

    def recognises(self, keys: Iterable[str]) -> bool:
        """Return whether a record with these keys looks like one of this source's."""
        columns = self.fields_for(tuple(keys)).columns
        expected = ("id", "status") if self.settings.role == "queue" else (*TIME_FIELDS, "status", "pid")
        return any(field in columns for field in expected)

    def _given_columns(self, keys: tuple[str, ...]) -> dict[str, Column]:
        """Return the columns, among these keys, that the config names or that were learned."""
        columns = {field: column for field, name in self.settings.fields if (column := find_column(name, keys))}
        for field, column in self.settings.learned:
            if field != NOT_BY_NAME and column[0] in keys:
                columns.setdefault(field, column)
        return columns

    def _find_fields(self, keys: tuple[str, ...]) -> RecordFields:
        """Work out which of these keys holds each of our fields.

        The config's name for a field comes first, then what was learned, its usual names, and a key marked `IMPLIED`.
        """
        columns = self._given_columns(keys)
        taken = {column for field, column in columns.items() if field != "lock"}  # a lock's key is often the id
        taken.update(column for _, column in self.settings.learned)
        unclaimed = _by_normalised_name(key for key in keys if (key,) not in taken and not self.ignores((key,)))
        for field, usual_names in _usual_names(is_queue=self.settings.role == "queue").items():
            if field in columns:
                continue
            if field not in self._configured and (key := _first_key(unclaimed, usual_names)):
                columns[field] = (key,)
            elif IMPLIED + field in keys:
                columns[field] = (IMPLIED + field,)
        if "status" not in self._configured and (key := _first_key(unclaimed, ("ok", "success"))):
            columns[SUCCESS_FLAG] = (key,)
        if day := _day_column(unclaimed, columns):
            columns.setdefault("day", day)
        if MTIME in keys and columns.keys().isdisjoint(TIME_FIELDS):
            columns["at"] = (MTIME,)
        return RecordFields(columns, self)


def on_day(day: object, time: object) -> object:
    """Join a time of day to its date. Return any other value as it is."""
    if isinstance(time, str) and ":" in time.lstrip()[1:3]:
        return f"{as_text(day)} {time.strip()}"
    return time


def _may_be_a_part(fields: RecordFields, record: Record) -> bool:
    """Return whether a record has no field for a time at all, and has one that names a step or a table."""
    has_a_part = any(not hints_in(key).isdisjoint(("part", "stage")) for key in record)
    return has_a_part and fields.columns.keys().isdisjoint(TIME_FIELDS)


def _may_be_a_flag(name: str) -> bool:
    """Return whether a status with this name says yes or no, as `ok` does, so that 1 means a success."""
    hints = hints_in(name)
    return hints == {"done"} or ("success" in hints and "status" not in hints)


def _by_normalised_name(keys: Iterable[str]) -> dict[str, str]:
    """Return `{normalised name: key}` for those of these keys that are a record's own."""
    by_name: dict[str, str] = {}
    for key in keys:
        if not key.startswith(IMPLIED):
            by_name.setdefault(normalise_name(key), key)
    return by_name


def _first_key(unclaimed: dict[str, str], names: tuple[str, ...]) -> str | None:
    """Return the record's key for the first of `names` that is in `unclaimed`, or None if none of them is."""
    return next((unclaimed[name] for name in names if name in unclaimed), None)


def _day_column(unclaimed: dict[str, str], columns: dict[str, Column]) -> Column | None:
    """Return the `date` column that goes with a `time` column, or None unless the record has both."""
    if "date" in unclaimed and "at" in columns and normalise_name(columns["at"][0]) == "time":
        return (unclaimed["date"],)
    return None


@lru_cache(2)
def _usual_names(is_queue: bool) -> dict[str, tuple[str, ...]]:
    """Return the normalised names by which each field is found, likeliest first. A time's may end in "utc"."""
    names = {field: (*spellings, field) for field, spellings in FIELD_NAMES.items()}
    if is_queue:
        names |= {"id": QUEUE_IDS, "start": (*CLAIMED_AT_NAMES, *names["start"]), **OWNER_FIELD_NAMES}
        names |= {"queued": QUEUED_AT_NAMES, "scheduled": (*names["scheduled"], *QUEUE_DUE_NAMES)}
    usual = {}
    for field, spellings in names.items():
        endings = ("", "utc") if field in _ZONED_FIELDS else ("",)
        usual[field] = tuple(normalise_name(name) + ending for name in spellings for ending in endings)
    return usual


def find_column(name: str, keys: tuple[str, ...]) -> Column | None:
    """Return the column that a name in the config stands for, or None if no key matches.

    Letter case and punctuation are ignored in the first key, and "result.code" gives `("result", "code")`.
    """
    candidates = ((name,), tuple(name.split(".")))
    for column in candidates:
        if column[0] in keys:
            return column
    for first, *inner in candidates:
        wanted = normalise_name(first)
        for key in keys:
            if wanted and not key.startswith(IMPLIED) and normalise_name(key) == wanted:
                return (key, *inner)
    return None


def list_keys(keys: Iterable[str]) -> str:
    """List a record's own keys for a message."""
    return list_names([key for key in keys if not key.startswith(IMPLIED)])


_shared_mapping = lru_cache(4096)(FieldMapping)


def field_mapping(source: Source, format: str | None) -> FieldMapping:
    """Return the mapping for a source. Sources with the same settings get the same one."""
    fields = source.fields
    if source.role == "heartbeat" and source.field:
        # No other time may stand in for the one that was named, so the others are given a key that no record has.
        times = dict.fromkeys(TIME_FIELDS, IMPLIED) | {"at": source.field}
        fields = (*((field, name) for field, name in fields if field not in times), *times.items())
    store_zone = store_for(format).traits.default_zone if format else None
    settings = MappingSettings(
        role=source.role,
        zone=source.timezone or store_zone or source.job_timezone,
        fields=fields,
        status=source.status,
        time_format=source.time_format,
        where=tuple(name for name, _ in source.where),
        ignore=source.ignore,
        one_run=source.one_run,
        has_status_in_path="{status}" in source.path,
        learned=source.learned,
    )
    return _shared_mapping(settings)


def as_read_at(source: Source, location: Location | None) -> Source:
    """Return a source with the fields that were learned when a record of it was read, so that an edit agrees."""
    return replace(source, learned=location.learned) if location else source
