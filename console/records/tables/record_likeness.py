"""Telling whether an object in a document looks like a record, when its keys are not the usual ones."""

from typing import Any

from console.records.field_mapping import TIME_FIELDS, FieldMapping
from console.records.inference.names import hints_in
from console.records.inference.signs import MOST_NAMED_KEYS, FieldKind, kind_of_field
from console.records.inference.time_columns import kind_of_time
from console.records.values import Record, as_text

_RESULT_KINDS = (FieldKind.ERROR, FieldKind.HALT, FieldKind.GOOD_FLAG, FieldKind.EXIT, FieldKind.STATUS)


def looks_like_a_record(node: Any, mapping: FieldMapping) -> bool:
    """Return whether a value is an object with a known field, a time or a result."""
    if not isinstance(node, dict):
        return False
    return mapping.recognises(node) or has_a_time(node, mapping) or has_a_result(node, mapping)


def has_a_time(node: Record, mapping: FieldMapping, depth: int = 0) -> bool:
    """Return whether an object, or one that is at most `depth` levels inside it, has a time."""
    for key, value in _members(node):
        if isinstance(value, dict):
            if depth and has_a_time(value, mapping, depth - 1):
                return True
        elif not isinstance(value, list) and _is_a_time(key, value, mapping):
            return True
    return False


def _is_a_time(key: str, value: object, mapping: FieldMapping) -> bool:
    is_named = not mapping.fields_for((key,)).columns.keys().isdisjoint(TIME_FIELDS)
    return is_named or kind_of_time(as_text(value), mapping.settings.time_format) is not None


def has_a_result(node: Record, mapping: FieldMapping) -> bool:
    """Return whether an object says how something went: by a field's name, a status word, or errors in a list."""
    for key, value in _members(node):
        if isinstance(value, dict | list):
            if value and "error" in hints_in(key):
                return True
        elif kind_of_field(key) in _RESULT_KINDS or (_is_a_word(value) and mapping.statuses.is_known(str(value))):
            return True
    return False


def _is_a_word(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) < 40 and not value.isdecimal()


def _members(node: Record) -> list[tuple[str, Any]]:
    """Return an object's members, or none if it has so many that it must be a collection."""
    return [(str(key), value) for key, value in node.items()] if len(node) <= MOST_NAMED_KEYS else []
