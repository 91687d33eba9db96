"""Finding a failure that a record shows outside its status and its exit code.

Each record is searched by itself, nested members too, since the field that shows a failure is often in no other.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from enum import Enum, IntEnum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from console.model.records import Phase
from console.records.field_mapping import IMPLIED, SUCCESS_FLAG, FieldMapping, RecordFields
from console.records.inference.names import NO_HINTS, Hints, hints_in, is_about_another_run, may_hold_http_codes
from console.records.inference.phrases import is_failure, is_warning, mentions_failure, says_nothing_failed
from console.records.inference.time_columns import TimeKind, kind_of_time
from console.records.values import Column, Record, as_count, as_flag, as_integer, as_message, as_text, unpacked
from console.text.times import parse_time

DEEPEST = 6
MOST_NAMED_KEYS = 200  # the keys of a larger object are data, such as file names
_SAME_RUN = 3600  # seconds by which the time of the last success may come before that of the last run
_NOT_A_RESULT = frozenset({"pointer", "id", "name", "job", "part", "stage", "relation", "setup", "time", "duration"})


class Strength(IntEnum):
    """What a sign outranks."""

    SUCCESS = 0  # no failure: a part of the run succeeded
    WEAK = 1  # nothing that states a success: it may be left from an earlier run, or be only a remark
    TEXT = 2  # a good status, but not an exit code of 0
    STRONG = 3


class Sign(NamedTuple):
    """What one field says about how a run went."""

    strength: Strength
    column: Column
    text: str
    part: str | None = None  # the step or table, if it is in a list of them

    @property
    def is_a_message(self) -> bool:
        """Whether the text is the job's own words, which say more than a count or a flag."""
        return not self.text.startswith(".".join(self.column))


class FieldKind(Enum):
    """How a field would show a failure, going by its name."""

    ERROR = auto()  # by having anything in it
    HALT = auto()  # by being true, or giving a reason
    BAD_FLAG = auto()  # by being true
    GOOD_FLAG = auto()  # by being false
    EXIT = auto()
    STATUS = auto()
    MESSAGE = auto()
    OTHER = auto()  # by a word of failure
    CONTAINER = auto()  # only by what is inside it


_UNNAMED_KINDS = (FieldKind.OTHER, FieldKind.CONTAINER)


@lru_cache(4096)
def kind_of_field(name: str) -> FieldKind | None:
    """Return how a field with this name would show a failure, or None if it can't."""
    hints = hints_in(name)
    if is_about_another_run(hints):
        return None
    if "message" in hints and hints.isdisjoint(("error", "halt")) and not hints.isdisjoint(("exit", "stop", "end")):
        return FieldKind.STATUS  # such as `exit_reason`
    if not hints.isdisjoint(("error", "halt", "stop", "exceeded")):
        return _kind_of_trouble(hints)
    if _names_an_exit_code(name, hints):
        return FieldKind.EXIT
    return _kind_by_other_hints(hints)


def _names_an_exit_code(name: str, hints: Hints) -> bool:
    """Return whether a name is like `exit_status` or `rsync_rc`, and not like `exit_price`."""
    is_plain = bool(hints & {"code", "status"}) or hints <= {"exit", "last"}
    return "exit" in hints and (is_plain or name.lower().endswith(("rc", "exit", "code")))


def _kind_by_other_hints(hints: Hints) -> FieldKind:
    """Return the kind of a field whose name speaks of no error and no exit."""
    if "success" in hints:
        return FieldKind.GOOD_FLAG
    if hints == {"level"} or hints & {"status", "result", "results", "http", "code"}:
        return FieldKind.STATUS
    if hints & {"done", "end"} and hints <= {"done", "end", "run", "job"}:
        return FieldKind.GOOD_FLAG
    if "message" in hints:
        return FieldKind.MESSAGE
    names_something_else = "name" in hints and len(hints) > 1 and "job" not in hints  # such as `event_name`
    return FieldKind.OTHER if names_something_else or hints.isdisjoint(_NOT_A_RESULT) else FieldKind.CONTAINER


def _kind_of_trouble(hints: Hints) -> FieldKind:
    """Return the kind of a field whose name has a word such as "error" or "aborted"."""
    if "not" in hints:
        return FieldKind.GOOD_FLAG
    if "error" in hints:
        return FieldKind.ERROR
    return FieldKind.HALT if "halt" in hints else FieldKind.BAD_FLAG


@lru_cache(1024)
def _watched_keys(fields: RecordFields, keys: tuple[str, ...], has_success: bool) -> list[tuple[str, FieldKind]]:
    """Return the top-level keys that must be searched, in records that have these keys and these fields."""
    placed = {column[0]: field for field, column in fields.columns.items() if len(column) == 1}
    kinds = {"error": FieldKind.ERROR, "message": FieldKind.MESSAGE, "items": FieldKind.CONTAINER}
    if not fields.has_boolean_status:
        kinds[SUCCESS_FLAG] = FieldKind.GOOD_FLAG
    found = [(key, kinds.get(placed[key]) if key in placed else kind_of_field(key)) for key in keys]
    if has_success:  # which no remark outranks
        found = [(key, FieldKind.CONTAINER if kind is FieldKind.MESSAGE else kind) for key, kind in found]
    return [(key, kind) for key, kind in found if kind and not key.startswith(IMPLIED)]


def signs_in(
    record: Record, fields: RecordFields, mapping: FieldMapping, time: float | None, has_success: bool
) -> list[Sign]:
    """Return what a record's other fields say about its run, which is dated `time`. The list is usually empty."""
    signs: list[Sign] = []
    for key, kind in _watched_keys(fields, tuple(record), has_success):
        value = record[key]
        if value is None or value == "":
            continue
        if kind in _UNNAMED_KINDS and type(value) not in (dict, list):  # nearly every value, so no time is lost here
            is_text = type(value) is str and value[0] not in "-0123456789"
            may_say_more = is_text and (kind is FieldKind.OTHER or value[0] in "{[")
            if not may_say_more:
                continue
        signs += _Search(record, fields, mapping, time).field((key,), kind, value)
    return signs


class _Search:
    """The search of one record."""

    def __init__(self, record: Record, fields: RecordFields, mapping: FieldMapping, time: float | None) -> None:
        self._record, self._fields, self._mapping, self._time = record, fields, mapping, time

    def field(self, column: Column, kind: FieldKind, value: Any) -> Iterator[Sign]:
        """Yield the signs in one field, and in whatever is inside it."""
        if self._mapping.ignores(column):
            return
        value = unpacked(value)
        if kind is FieldKind.ERROR:
            yield from self._in_error(column, value)
        elif isinstance(value, dict):
            yield from self._in_object(column, value)
        elif isinstance(value, list):
            yield from self._in_list(column, value)
        elif (strength := self._strength_of(column, kind, value)) is not None:
            text = as_message(value) if kind is FieldKind.MESSAGE else _described(column, value)
            yield Sign(strength, column, text)

    def _in_object(self, column: Column, members: Record) -> Iterator[Sign]:
        if len(column) >= DEEPEST:
            return
        is_data = len(members) > MOST_NAMED_KEYS
        for key, value in members.items():
            inner = (*column, str(key))
            kind = FieldKind.OTHER if is_data else self._kind_of(inner)
            if kind and value is not None:
                yield from self.field(inner, kind, value)

    def _kind_of(self, column: Column) -> FieldKind | None:
        """Return the kind of a nested field. One that holds a field of ours is read as that, and not here."""
        if column == self._fields.columns.get("error"):
            return FieldKind.ERROR
        return None if column in self._fields.columns.values() else kind_of_field(column[-1])

    def _in_list(self, column: Column, items: list[Any]) -> Iterator[Sign]:
        """Yield the signs in a list of steps, tables or attempts. A later success of a part replaces its failure."""
        are_attempts = "attempt" in hints_in(column[-1])
        failed: dict[object, list[Sign]] = {}
        for position, item in enumerate(items):
            signs = list(self._in_item(column, item))
            if not signs:
                continue
            name = _name_of_part(item) if isinstance(item, dict) else None
            identity = "" if are_attempts else name or position
            if failure := strongest(signs, has_success=any(not sign.strength for sign in signs)):
                failed[identity] = [failure._replace(part=name)]
            else:
                failed[identity] = [sign for sign in signs if not sign.strength][:1]
        for signs in failed.values():
            yield from signs

    def _in_item(self, column: Column, item: object) -> Iterable[Sign]:
        """Return the signs in a member of a list: an object, or a word in a list such as `results`."""
        if isinstance(item, dict):
            return self._in_object(column, item)
        is_a_failure = kind_of_field(column[-1]) is FieldKind.STATUS and isinstance(item, str) and is_failure(item)
        return [Sign(Strength.STRONG, column, _described(column, item))] if is_a_failure else []

    def _strength_of(self, column: Column, kind: FieldKind, value: object) -> Strength | None:
        """Return what a plain value says, or None if it says nothing."""
        if kind is FieldKind.OTHER:
            is_bad = isinstance(value, str) and (is_failure(value) or self._mapping.statuses.is_listed_failure(value))
            return Strength.STRONG if is_bad else None
        if kind is FieldKind.MESSAGE:
            return Strength.WEAK if isinstance(value, str) and mentions_failure(value) else None
        if kind is FieldKind.EXIT:
            return Strength.STRONG if as_integer(value) else None
        if kind is FieldKind.STATUS:
            return self._strength_of_status(column, value)
        if kind is FieldKind.CONTAINER:
            return None
        return self._strength_of_flag(column, kind, as_text(value))

    def _strength_of_status(self, column: Column, value: object) -> Strength | None:
        """Return what a second status says. Free text under a name such as `result` is only a message."""
        text, hints = as_text(value), hints_in(column[-1])
        is_flag = as_flag(text) is not None
        if is_flag and not hints <= {"status", "result"}:
            return None
        if as_integer(text) is not None and not may_hold_http_codes(column[-1]):
            return None
        phase = self._mapping.statuses.phase_in_other_field(text)
        if phase is Phase.FAILED:
            return Strength.STRONG if text.count(" ") < 3 or is_failure(text) else Strength.WEAK
        return Strength.SUCCESS if phase is Phase.OK and "status" in hints else None

    def _strength_of_flag(self, column: Column, kind: FieldKind, text: str) -> Strength | None:
        """Return what a field such as `halted`, `upload_ok` or `last_success` says."""
        flag, hints = as_flag(text), hints_in(column[-1])
        if flag is not None:
            is_bad = flag is not (kind is FieldKind.GOOD_FLAG)
            is_named_as_a_flag = kind is FieldKind.HALT or re.search(r"(?i)^is_?|[^s]_ok$|[^s_]ok$", column[-1])
            may_be_a_count = text.isdecimal() and (not is_named_as_a_flag or "count" in hints)
            return Strength.STRONG if is_bad and not may_be_a_count else None
        return self._strength_of_words(hints, kind, text)

    def _strength_of_words(self, hints: Hints, kind: FieldKind, text: str) -> Strength | None:
        """Return what a field that is named like a flag says, when it holds a reason or a time."""
        if kind is FieldKind.GOOD_FLAG:
            if is_failure(text):
                return Strength.STRONG
            is_outdated = {"success", "last"} <= hints and self._seconds_since(text) > _SAME_RUN
            return Strength.WEAK if is_outdated else None
        if kind is FieldKind.HALT and as_message(text) and not text[0].isdigit() and not says_nothing_failed(text):
            return Strength.STRONG if hints <= {"halt", "message", "relation", "run"} else None
        is_dated_now = kind is FieldKind.HALT and bool(kind_of_time(text)) and self._seconds_since(text) <= 0
        return Strength.STRONG if is_dated_now else None

    def _in_error(self, column: Column, value: object) -> Iterator[Sign]:
        """Yield a sign if a field for errors has any: as a flag, a count, a list, a message or a time."""
        if not _has_content(value):
            return
        hints = hints_in(column[-1]) if column != self._fields.columns.get("error") else _error_hints(column)
        text = as_text(value)
        if isinstance(value, list | dict):
            is_kept = "last" in hints or self._counts_runs()
            yield Sign(Strength.WEAK if is_kept else Strength.STRONG, column, _first_words(value))
        elif as_flag(text) and not text.isdecimal():
            yield Sign(Strength.STRONG, column, _described(column, value))
        elif kind_of_time(text) in (TimeKind.FULL, TimeKind.DATE):
            if self._seconds_since(text) <= 0:
                yield Sign(Strength.STRONG, column, _described(column, value))
        elif as_count(value) is not None:
            yield from self._in_count(column, hints, value)
        elif isinstance(value, str) and not _points_to_errors(column[-1], hints) and not _is_a_measure(text):
            yield Sign(_strength_of_message(text, hints), column, as_message(value))

    def _in_count(self, column: Column, hints: Hints, count: object) -> Iterator[Sign]:
        """Yield a sign for a count of errors, unless it is kept from run to run and so can never fall."""
        is_running_total = "lifetime" in hints or ("total" in hints and self._fields.is_overwritten)
        if "streak" in hints or not (is_running_total or self._counts_runs()):
            is_kept = "last" in hints and "run" not in hints
            yield Sign(Strength.WEAK if is_kept else Strength.STRONG, column, _described(column, count))

    def _counts_runs(self) -> bool:
        """Return whether the record has a count of all runs, beside which its other counts are of all runs too."""
        return any(_is_a_count_of_runs(key) for key, value in self._record.items() if as_integer(value) is not None)

    def _seconds_since(self, text: str) -> float:
        """Return how long before the run a time is. It is 0 if either is unknown."""
        try:
            moment = parse_time(text, self._mapping.zone, self._mapping.settings.time_format)
        except ValueError:
            return 0
        return self._time - moment - 1 if moment and self._time else 0


def strongest(signs: Collection[Sign], *, has_success: bool, has_good_code: bool = False) -> Sign | None:
    """Return the sign that best explains a failure, or None if none outranks what the record says for itself."""
    least = Strength.WEAK
    if has_success:
        least = Strength.STRONG if has_good_code else Strength.TEXT
    enough = [sign for sign in signs if sign.strength >= least]
    return max(enough, key=lambda sign: sign.is_a_message, default=None)


def _error_hints(column: Column) -> Hints:
    """Return the hints for the field that is known to hold the error, whatever else its name may suggest."""
    return hints_in(column[-1]) & {"last"} or NO_HINTS


def _is_a_count_of_runs(key: str) -> bool:
    hints = hints_in(key)
    is_plural = key.lower().endswith("runs")
    return "run" in hints and hints <= {"run", "total", "count"} and (is_plural or "count" in key.lower())


def _strength_of_message(text: str, hints: Hints) -> Strength:
    if "last" in hints or is_warning(text):
        return Strength.WEAK
    return Strength.STRONG if mentions_failure(text) else Strength.TEXT


def _points_to_errors(name: str, hints: Hints) -> bool:
    """Return whether a field says where errors would be written, as `error_log` does and `failed_file` does not."""
    return "pointer" in hints and "failed" not in name.lower()


def _is_a_measure(text: str) -> bool:
    """Return whether text is a fraction, such as a model's error or "0/5", and so no count of errors."""
    return (
        bool(re.fullmatch(r"0 ?(?:/|of) ?[0-9]+", text)) or text.lstrip("-").replace(".", "", 1).rstrip("%").isdecimal()
    )


def _has_content(value: object) -> bool:
    """Return whether a field for errors holds anything but a way of saying that there are none."""
    if isinstance(value, dict):
        return any(map(_has_content, value.values()))
    if isinstance(value, list):
        return any(map(_has_content, value))
    text = as_message(value)
    return bool(text) and as_flag(text) is not False and as_integer(text) != 0 and not says_nothing_failed(text)


def _first_words(errors: list[Any] | Record) -> str:
    """Return a list or an object of errors as a message."""
    if isinstance(errors, list):
        return as_message([_first_words(each) if isinstance(each, dict) else each for each in errors[:20]])
    filled = [(key, value) for key, value in errors.items() if _has_content(value)]
    return as_message([f"{key}: {as_message(value)}" for key, value in filled[:20]])


def _described(column: Column, value: object) -> str:
    return as_message(f"{'.'.join(column)}: {as_text(value)}")


def _name_of_part(item: Record) -> str | None:
    """Return the name of a step or a table in a list of them, or None if it has none."""
    names = ((hints_in(str(key)), value) for key, value in item.items() if isinstance(value, str))
    named = [(hints, value) for hints, value in names if hints & {"part", "stage", "name", "job", "id"}]
    return next((value for hints, value in named if "setup" not in hints), None)
