"""Finding the records in a JSON document: an array, an object keyed by id, or one object."""

import re
from typing import Any

from console.records.faults import UnreadableSourceError, list_names
from console.records.field_mapping import IMPLIED, FieldMapping
from console.records.hints import advise_setting
from console.records.rows import Address
from console.records.values import Record, normalise_name

DEEPEST = 3  # how far down records are looked for
_NESTED = (dict, list)
_USUAL = {"runs", "history", "executions", "records", "jobruns", "entries", "queue", "topics"}


def locate(document: Any, path: str | None, layout: FieldMapping, name: str) -> tuple[Address, Any, bool]:
    """Where the records are, what is there, and whether that is a single record."""
    address: Address = ()
    node = document
    is_one_key = isinstance(document, dict) and path in document
    for key in [] if not path else [path] if is_one_key else path.split("."):
        if isinstance(node, list) and key.isdecimal() and int(key) < len(node):
            address, node = (*address, int(key)), node[int(key)]
        elif isinstance(node, dict) and key in node:
            address, node = (*address, key), node[key]
        else:
            keys = f"; it has {list_names(list(node))}" if isinstance(node, dict) and node else ""
            raise UnreadableSourceError(f"{name} has nothing at {path}{keys}; correct `records`")
    if isinstance(node, list):
        return address, node, False
    if not isinstance(node, dict):
        raise UnreadableSourceError(f"{name} holds a single value, not records; correct `path` or `records`")
    if not node:
        return address, node, layout.settings.role == "manifests" and not path
    is_record = _is_record(node, layout)
    if is_record and (path or layout.settings.role == "manifests"):
        return address, node, True
    if not is_record and (_is_keyed(node, layout) or (path and all(isinstance(one, dict) for one in node.values()))):
        return address, node, False
    found = _candidates(node, layout, address)
    usual = [(where, inner) for where, inner in found if normalise_name(str(where[-1])) in _USUAL]
    if is_record and not usual and (layout.is_timed or "status" in layout.fields_for(tuple(node)).columns):
        return address, node, True
    if len(usual or found) > 1:
        paths = [".".join(map(str, where)) for where, _ in usual or found]
        raise UnreadableSourceError(
            f"{name} has records under {list_names(paths)}; choose one {advise_setting('records', paths[0])}"
        )
    return (*(usual or found)[0], False) if found else (address, node, True)


def _is_record(node: Any, layout: FieldMapping) -> bool:
    if not isinstance(node, dict):
        return False
    mapped = {name.split(".")[0] for _, name in layout.settings.fields if "." in name}
    return layout.recognises([key for key, value in node.items() if type(value) not in _NESTED or key in mapped])


def _is_keyed(node: Record, layout: FieldMapping) -> bool:
    if layout.settings.role == "queue" and all(isinstance(value, str) for value in node.values()):
        return any(layout.statuses.phase(value) not in (None, "unknown") for value in node.values())
    objects = [value for value in node.values() if isinstance(value, dict)]
    has_lists = any(isinstance(value, list) and value for value in node.values())
    is_wrapper = any(normalise_name(key) in _USUAL and isinstance(value, dict | list) for key, value in node.items())
    return not (has_lists or is_wrapper) and any(_is_record(value, layout) for value in objects)


def _candidates(node: Record, layout: FieldMapping, address: Address) -> list[tuple[Address, Any]]:
    found: list[tuple[Address, Any]] = []
    for key, value in node.items():
        if isinstance(value, list):
            if not value or any(_is_record(item, layout) for item in value):
                found.append(((*address, key), value))
        elif isinstance(value, dict):
            if not value or (not _is_record(value, layout) and _is_keyed(value, layout)):
                found.append(((*address, key), value))
            elif len(address) < DEEPEST:
                found += _candidates(value, layout, (*address, key))
    return found


def as_record(value: Any, key: str | int) -> Record | None:
    """One member of an array or keyed object, with what its key implies. None if it is no record."""
    if isinstance(key, int):
        return value if isinstance(value, dict) else None
    if isinstance(value, str):
        return {IMPLIED + "id": key, IMPLIED + "status": value}
    if not isinstance(value, dict):
        return None
    job, _, slot = key.rpartition("|")
    if job and re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]", slot):
        return value | {IMPLIED + "id": key, IMPLIED + "key": key, IMPLIED + "job": job, IMPLIED + "scheduled": slot}
    return value | {IMPLIED + "id": key}
