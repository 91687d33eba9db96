"""Finding the records in a parsed document: a list, an object keyed by id, or one object."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from console.records.faults import UnreadableSourceError, list_names
from console.records.field_mapping import IMPLIED, FieldMapping
from console.records.hints import advise_setting
from console.records.rows import Address
from console.records.values import Record, normalise_name

DEEPEST = 3  # how far down records are looked for
_CONTAINERS = (dict, list)
_USUAL_KEYS = {"runs", "history", "executions", "records", "jobruns", "entries", "queue", "topics"}


class RecordsPlace(Struct, frozen=True):
    """Where a document's records are, and what is there."""

    address: Address
    node: Any
    is_single: bool = False  # the node is the one record, and not a list or an object of them

    def members(self) -> Iterable[tuple[str | int, Any]]:
        """Return the node's members, each with its key or index."""
        if isinstance(self.node, dict):
            return self.node.items()
        return enumerate(self.node)


def locate_records(document: Any, path: str | None, mapping: FieldMapping, file_name: str) -> RecordsPlace:
    """Find the records at or below `path`, the source's `records`. Raises UnreadableSourceError if it is unclear."""
    address, node = follow_path(document, path, file_name)
    if isinstance(node, list):
        return RecordsPlace(address, node)
    if not isinstance(node, dict):
        raise UnreadableSourceError(f"{file_name} holds a single value, not records; correct `path` or `records`")
    is_manifest = mapping.settings.role == "manifests"
    if not node:
        return RecordsPlace(address, node, is_single=is_manifest and not path)
    if _is_record(node, mapping):
        if path or is_manifest:
            return RecordsPlace(address, node, is_single=True)
    elif _is_keyed(node, mapping) or (path and _holds_only_objects(node)):
        return RecordsPlace(address, node)
    return _search_inside(node, address, mapping, file_name)


def follow_path(document: Any, path: str | None, file_name: str) -> tuple[Address, Any]:
    """Return the address that a dotted path stands for, and what is there. A top key may itself hold dots."""
    if not path:
        return (), document
    if isinstance(document, dict) and path in document:
        return (path,), document[path]
    address: Address = ()
    node = document
    for key in path.split("."):
        if isinstance(node, list) and key.isdecimal() and int(key) < len(node):
            address, node = (*address, int(key)), node[int(key)]
        elif isinstance(node, dict) and key in node:
            address, node = (*address, key), node[key]
        else:
            raise UnreadableSourceError(f"{file_name} has nothing at {path}{_mention_keys(node)}; correct `records`")
    return address, node


def _mention_keys(node: Any) -> str:
    """Return "; it has a, b" to list an object's keys in a message, or "" if the node has no keys."""
    if isinstance(node, dict) and node:
        return f"; it has {list_names(list(node))}"
    return ""


def _search_inside(node: Record, address: Address, mapping: FieldMapping, file_name: str) -> RecordsPlace:
    """Choose the one collection of records inside an object, or else take the object itself for a record."""
    found = _collections_in(node, mapping, address)
    usual = [place for place in found if normalise_name(str(place.address[-1])) in _USUAL_KEYS]
    if not found or (not usual and _is_complete_record(node, mapping)):
        return RecordsPlace(address, node, is_single=True)
    candidates = usual or found
    if len(candidates) > 1:
        paths = [".".join(map(str, place.address)) for place in candidates]
        raise UnreadableSourceError(
            f"{file_name} has records under {list_names(paths)}; choose one {advise_setting('records', paths[0])}"
        )
    return candidates[0]


def _is_complete_record(node: Record, mapping: FieldMapping) -> bool:
    """Return whether an object is a record by itself. In a queue, one with no status may only wrap the entries."""
    if not _is_record(node, mapping):
        return False
    return mapping.is_timed or "status" in mapping.fields_for(tuple(node)).columns


def _is_record(node: Any, mapping: FieldMapping) -> bool:
    """Return whether a value is an object with known fields. A nested value counts only if `fields` maps into it."""
    if not isinstance(node, dict):
        return False
    mapped = {name.split(".")[0] for _, name in mapping.settings.fields if "." in name}
    return mapping.recognises([key for key, value in node.items() if type(value) not in _CONTAINERS or key in mapped])


def _holds_only_objects(node: Record) -> bool:
    """Return whether every value is a JSON object. That is true of an empty object too."""
    return all(isinstance(value, dict) for value in node.values())


def _is_keyed(node: Record, mapping: FieldMapping) -> bool:
    """Return whether an object holds a record under each key or, in a queue, just a status."""
    if mapping.settings.role == "queue" and all(isinstance(value, str) for value in node.values()):
        return any(mapping.statuses.phase(value) not in (None, "unknown") for value in node.values())
    return not _may_wrap_records(node) and any(_is_record(value, mapping) for value in node.values())


def _may_wrap_records(node: Record) -> bool:
    """Return whether an object has a list with something in it, or a collection under a key such as `runs`."""
    if any(isinstance(value, list) and value for value in node.values()):
        return True
    return any(normalise_name(key) in _USUAL_KEYS and isinstance(value, _CONTAINERS) for key, value in node.items())


def _collections_in(node: Record, mapping: FieldMapping, address: Address) -> list[RecordsPlace]:
    """Find the lists and keyed objects below an object that hold records, or are empty."""
    found = []
    for key, value in node.items():
        if _is_collection(value, mapping):
            found.append(RecordsPlace((*address, key), value))
        elif isinstance(value, dict) and len(address) < DEEPEST:
            found += _collections_in(value, mapping, (*address, key))
    return found


def _is_collection(value: Any, mapping: FieldMapping) -> bool:
    """Return whether a value is a list or a keyed object that holds records, or is empty."""
    if isinstance(value, list):
        return not value or any(_is_record(item, mapping) for item in value)
    if isinstance(value, dict):
        return not value or (not _is_record(value, mapping) and _is_keyed(value, mapping))
    return False


def as_record(value: Any, key: str | int) -> Record | None:
    """Return a member of a list or keyed object as a record, with what its key implies. None if it is no record."""
    if isinstance(key, int):
        return value if isinstance(value, dict) else None
    if isinstance(value, str):
        return {IMPLIED + "id": key, IMPLIED + "status": value}
    if not isinstance(value, dict):
        return None
    job, _, slot = key.rpartition("|")
    if job and re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]", slot):  # a key such as backup|2027-01-04T08:00
        return value | {IMPLIED + "id": key, IMPLIED + "key": key, IMPLIED + "job": job, IMPLIED + "scheduled": slot}
    return value | {IMPLIED + "id": key}
