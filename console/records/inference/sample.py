"""Some of a source's records, by column, from which the meanings of its fields are worked out."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, repeat
from types import NoneType
from typing import Any, TypeVar

from console.records.field_mapping import IMPLIED, FieldMapping
from console.records.inference.lexicon import UNKNOWN
from console.records.inference.names import hints_along, may_abbreviate_exit_code
from console.records.values import EMPTY_WORDS, Column, Record, as_text, unpacked, value_at

T = TypeVar("T")

AT_START, BETWEEN, AT_END = 10, 18, 24  # how many of a source's records are sampled
DEEPEST = 3
MOST_MEMBERS = 60  # an object with more keys is data, such as a count for each file
_NAMES_A_MEASURE = frozenset({UNKNOWN, "count", "total", "duration", "setting", "attempt", "pointer", "setup"})
_SMALLEST_TIME = 19700101
_LONGEST_LABEL = 80


class Sample:
    """Each plain value of some records under its column, nested ones too. A record that lacks one has None."""

    def __init__(self, records: Sequence[Record], mapping: FieldMapping) -> None:
        self.records, self.mapping = records, mapping
        self.keys = tuple(dict.fromkeys(chain.from_iterable(records)))
        self.fields = mapping.fields_for(self.keys)
        self.columns: dict[Column, list[Any]] = {}
        self._telling: list[Column] = []  # all but plain counts and measures, which most columns are
        self._distinct: dict[Column, list[str]] = {}
        self._texts: dict[Column, list[str]] = {}
        for key in self.keys:
            if not key.startswith(IMPLIED):
                self._add((key,), list(map(dict.get, records, repeat(key))))

    def _add(self, column: Column, values: list[Any]) -> None:
        """Add a column's values, or else the columns that are inside them."""
        if self.mapping.ignores(column):
            return
        types = set(map(type, values))
        may_hold_objects = dict in types or (str in types and "\0{" in _joined(values, types))
        members = list(map(unpacked, values)) if may_hold_objects else []
        if dict in map(type, members):
            self._add_members(column, [member if type(member) is dict else {} for member in members])
            return
        self.columns[column] = values
        if is_nameless(column) or not _is_a_measure(column, values, types):
            self._telling.append(column)

    def _add_members(self, column: Column, objects: list[Record]) -> None:
        """Add the columns that are inside a column of objects."""
        keys = dict.fromkeys(chain.from_iterable(objects))
        if len(column) < DEEPEST and len(keys) <= MOST_MEMBERS:
            for key in keys:
                self._add((*column, str(key)), [member.get(key) for member in objects])

    def using(self, mapping: FieldMapping) -> None:
        """Go on with a mapping that has learned more."""
        if mapping is not self.mapping:
            self.mapping, self.fields = mapping, mapping.fields_for(self.keys)
            self.__dict__.pop("times", None)

    @property
    def names(self) -> list[str]:
        """The columns, as the config spells them."""
        return list(map(dotted, self.columns))

    def unplaced(self) -> list[Column]:
        """Return the columns that hold none of our fields and may mean something, shallowest first."""
        placed = set(self.fields.columns.values())
        return sorted((column for column in self._telling if column not in placed), key=len)

    def texts(self, column: Column) -> list[str]:
        """Return each record's value in a column as text, which is empty if it has none or has a list."""
        if column not in self._texts:
            values = self.columns.get(column) or [value_at(record, column) for record in self.records]
            self._texts[column] = _as_texts(values)
        return self._texts[column]

    def distinct(self, column: Column) -> list[str]:
        """Return a column's different values as text, in the order in which they first come."""
        if column not in self._distinct:
            self._distinct[column] = list(dict.fromkeys(filter(None, self.texts(column))))
        return self._distinct[column]

    def has_labels(self, column: Column) -> bool:
        """Return whether a column holds short names, and not numbers, times, flags or sentences."""
        values = self.distinct(column)
        return bool(values) and all(map(_is_label, values))

    @cached_property
    def times(self) -> list[float]:
        """Each record's time, or 0 if it has none that can be read."""
        times = [0.0] * len(self.records)
        for position, record in enumerate(self.records):
            with suppress(ValueError):
                times[position] = self.mapping.time_of(record) or 0.0
        return times


def _joined(values: list[Any], types: set[type]) -> str:
    """Return a column's strings as one, each after a NUL, so that all can be searched at once."""
    strings = values if len(types) == 1 else [value for value in values if type(value) is str]
    return "\0" + "\0".join(strings)


def is_nameless(column: Column) -> bool:
    """Return whether a column is known only by its number, as in a CSV file with no header."""
    return bool(re.fullmatch(r"column [0-9]+", column[-1]))


def _is_a_measure(column: Column, values: list[Any], types: set[type]) -> bool:
    """Return whether a column has only numbers, too small to be times, under a name that gives them no meaning."""
    if not hints_along(column) <= _NAMES_A_MEASURE or may_abbreviate_exit_code(column[-1]):
        return False
    if types <= {int, float, NoneType}:
        return max(filter(None, values), default=0) < _SMALLEST_TIME
    return types <= {str, NoneType} and not re.search(r"[^-0-9.\0]|[0-9]{8}|[0-9]-|\.[0-9]*\.", _joined(values, types))


def _as_texts(values: list[Any]) -> list[str]:
    """Convert values to text, which is empty for a list, an object, and each way of writing no value."""
    if set(map(type, values)) == {str}:
        texts = list(map(str.strip, values))
    else:
        texts = ["" if isinstance(value, list | dict) else as_text(value) for value in values]
    if EMPTY_WORDS.isdisjoint(map(str.lower, texts)):
        return texts
    return ["" if text.lower() in EMPTY_WORDS else text for text in texts]


def _is_label(text: str) -> bool:
    if len(text) > _LONGEST_LABEL or text.count(" ") > 3 or text.lower() in ("true", "false"):
        return False
    return not re.fullmatch(r"[-+0-9.,:/ TZ%]+[a-zA-Z]{0,3}|[0-9a-f-]{7,}", text)


def spread_over(items: Sequence[T]) -> list[T]:
    """Return the first and the last of some items, and a few from between them."""
    between = range(AT_START, len(items) - AT_END)
    positions = between[:: len(between) // BETWEEN + 1]
    return [*items[:AT_START], *map(items.__getitem__, positions), *items[max(AT_START, len(items) - AT_END) :]]


def dotted(column: Column) -> str:
    """Spell a column as the config does."""
    return ".".join(column)
