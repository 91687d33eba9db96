"""Finding the records in a parsed document: a list, an object keyed by id, or one object."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from console.records.faults import UnplacedFieldError, UnreadableSourceError, list_names
from console.records.field_mapping import IMPLIED, FieldMapping
from console.records.hints import advise_setting, nearest, records_question
from console.records.inference.names import hints_in
from console.records.rows import Address
from console.records.tables.record_likeness import has_a_result, has_a_time, looks_like_a_record
from console.records.values import Record, normalise_name

DEEPEST = 3  # how far down records are looked for
_CONTAINERS = (dict, list)
_USUAL_KEYS = {"runs", "history", "executions", "records", "jobruns", "entries", "queue", "topics"}
_KEYS_FOR_RUNS = {"runs", "history", "executions", "jobruns"}  # when empty, these say that there has been no run
_GENERAL_KEYS = {"items", "results", "data", "rows", "tasks", "log", "logs", "events"}  # which no job is called
_CHECKED_MEMBERS = 5
_MOST_OFFERED = 1000

_IsRecord = Callable[[Any, FieldMapping], bool]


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

    @property
    def key(self) -> str:
        """The name of the member that holds them."""
        return str(self.address[-1])


def locate_records(document: Any, path: str | None, mapping: FieldMapping, file_name: str) -> RecordsPlace:
    """Find the records at or below `path`, the source's `records`. Raises UnreadableSourceError if it is unclear."""
    address, node = follow_path(document, path, file_name)
    if isinstance(node, list):
        return RecordsPlace(address, node)
    if not isinstance(node, dict):
        advice = _advise_records(document, path) if path else "correct `path`"
        raise UnreadableSourceError(f"{file_name} holds a single value, not records; {advice}")
    is_manifest = mapping.settings.role == "manifests"
    if not node:
        return RecordsPlace(address, node, is_single=is_manifest and not path)
    if _is_record(node, mapping):
        if path or is_manifest:
            return RecordsPlace(address, node, is_single=True)
    elif (path and _holds_only_objects(node)) or _is_keyed(node, mapping, _is_record):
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
            advice = _advise_records(document, path)
            raise UnreadableSourceError(f"{file_name} has nothing at {path}{_mention_keys(node)}; {advice}")
    return address, node


def _advise_records(document: Any, path: str) -> str:
    """Offer the path that is most like a wrong one, or else no `records` at all."""
    if paths := list(islice(_paths_in(document, DEEPEST), _MOST_OFFERED)):
        return f"correct `records` {advise_setting('records', nearest(path, paths))}"
    return f"leave out `records` {advise_setting('records', '')}"


def _paths_in(node: Any, depth: int) -> Iterator[str]:
    """Yield the dotted paths of the lists and objects that are inside an object."""
    for key, value in node.items() if depth and isinstance(node, dict) else ():
        if isinstance(value, _CONTAINERS):
            yield str(key)
            yield from (f"{key}.{inner}" for inner in _paths_in(value, depth - 1))


def _mention_keys(node: Any) -> str:
    """Return "; it has a, b" to list an object's keys in a message, or "" if the node has no keys."""
    if isinstance(node, dict) and node:
        return f"; it has {list_names(list(node))}"
    return ""


def _search_inside(node: Record, address: Address, mapping: FieldMapping, file_name: str) -> RecordsPlace:
    """Choose the one collection of records inside an object, or else take the object itself for a record."""
    found = _collections_in(node, mapping, address, _is_record)
    if not any(place.node for place in found) and not _is_record(node, mapping):
        if not looks_like_a_record(node, mapping) and _is_keyed(node, mapping, looks_like_a_record):
            return RecordsPlace(address, node)
        found = _collections_in(node, mapping, address, looks_like_a_record)
    candidates = _likeliest(node, found, mapping)
    if not candidates:
        return RecordsPlace(address, node, is_single=True)
    if len(candidates) > 1:
        paths = [".".join(map(str, place.address)) for place in sorted(candidates, key=lambda place: not place.node)]
        raise UnplacedFieldError(
            f"{file_name} has records under {list_names(paths)}; choose one {advise_setting('records', paths[0])}",
            records_question(paths),
        )
    return candidates[0]


def _likeliest(node: Record, found: list[RecordsPlace], mapping: FieldMapping) -> list[RecordsPlace]:
    """Return those of an object's collections that may be the records. There are none if it is one record itself."""
    found = [place for place in found if hints_in(place.key).isdisjoint(("error", "warning"))]
    filled = [place for place in found if place.node]
    if not filled:
        return _empty_records(node, found, mapping)
    if usual := _named(filled, _USUAL_KEYS):
        return usual
    if _is_one_run(node, filled, mapping):
        return []
    if len(filled) == 1 and _named(filled, _GENERAL_KEYS):
        return filled
    return found  # an empty list beside another job's may be this job's


def _named(places: list[RecordsPlace], keys: set[str]) -> list[RecordsPlace]:
    return [place for place in places if normalise_name(place.key) in keys]


def _is_one_run(node: Record, filled: list[RecordsPlace], mapping: FieldMapping) -> bool:
    """Return whether an object is one record, and the collections in it are only its steps or its data."""
    if _is_complete_record(node, mapping):
        return True
    holders = {place.key for place in filled}
    own = {key: value for key, value in node.items() if key not in holders}
    if mapping.settings.role == "queue" or not has_a_time(own, mapping, depth=1):
        return False
    if has_a_result(own, mapping) or any("part" in hints_in(place.key) for place in filled):
        return True
    is_a_report = any("made" in hints_in(str(key)) for key in own)
    return not any(_lists_runs(place, mapping, needs_result=is_a_report) for place in filled)


def _lists_runs(place: RecordsPlace, mapping: FieldMapping, needs_result: bool) -> bool:
    """Return whether a collection's first members have times, and if that is needed results, of their own."""
    members = [value for _, value in islice(place.members(), _CHECKED_MEMBERS) if isinstance(value, dict)]
    has_results = not needs_result or any(has_a_result(member, mapping) for member in members)
    return has_results and any(has_a_time(member, mapping) for member in members)


def _empty_records(node: Record, empty: list[RecordsPlace], mapping: FieldMapping) -> list[RecordsPlace]:
    """Return the empty member that shows that there are no records yet, unless the object has something to say."""
    usual = _named(empty, _USUAL_KEYS)
    has_other_lists = any(isinstance(value, list) and value for value in node.values())
    if mapping.settings.role == "queue":
        if not usual and (has_other_lists or _is_complete_record(node, mapping)):
            return []
    elif has_a_result(node, mapping):
        return []
    elif has_a_time(node, mapping, depth=1) or has_other_lists:
        return _named(empty, _KEYS_FOR_RUNS)[:1]
    return (usual or empty)[:1]


def _is_complete_record(node: Record, mapping: FieldMapping) -> bool:
    """Return whether an object is a record by itself. In a queue, one with no status may only wrap the entries."""
    if not _is_record(node, mapping):
        return False
    return mapping.settings.role in ("ledger", "heartbeat") or "status" in mapping.fields_for(tuple(node)).columns


def _is_record(node: Any, mapping: FieldMapping) -> bool:
    """Return whether a value is an object with known fields. A nested value counts only if `fields` maps into it."""
    if not isinstance(node, dict):
        return False
    mapped = {name.split(".")[0] for _, name in mapping.settings.fields if "." in name}
    return mapping.recognises([key for key, value in node.items() if type(value) not in _CONTAINERS or key in mapped])


def _holds_only_objects(node: Record) -> bool:
    """Return whether every value is a JSON object. That is true of an empty object too."""
    return all(isinstance(value, dict) for value in node.values())


def _is_keyed(node: Record, mapping: FieldMapping, is_record: _IsRecord) -> bool:
    """Return whether an object holds a record under each key or, in a queue, just a status."""
    if mapping.settings.role == "queue" and all(isinstance(value, str) for value in node.values()):
        return any(mapping.statuses.phase(value) not in (None, "unknown") for value in node.values())
    if _may_wrap_records(node) or not any(is_record(value, mapping) for value in node.values()):
        return False
    return mapping.settings.role == "queue" or not _has_sections(node, mapping)


def _has_sections(node: Record, mapping: FieldMapping) -> bool:
    """Return whether the objects in an object are sections of one record, such as `meta` and `result`."""
    members = list(islice((value for value in node.values() if isinstance(value, dict) and value), _CHECKED_MEMBERS))
    dated = [member for member in members if has_a_time(member, mapping)]
    if not dated:
        return has_a_time(node, mapping)
    if len(dated) > 1:
        return False
    unlike = [member for member in members if member.keys().isdisjoint(dated[0])]
    return any(has_a_result(each, mapping) for each in (node, *unlike))


def _may_wrap_records(node: Record) -> bool:
    """Return whether an object has a list with something in it, or a collection under a key such as `runs`."""
    if any(isinstance(value, list) and value for value in node.values()):
        return True
    return any(normalise_name(key) in _USUAL_KEYS and isinstance(value, _CONTAINERS) for key, value in node.items())


def _collections_in(node: Record, mapping: FieldMapping, address: Address, is_record: _IsRecord) -> list[RecordsPlace]:
    """Find the lists and keyed objects below an object that hold records, or are empty."""
    found = []
    for key, value in node.items():
        if _is_collection(value, mapping, is_record):
            found.append(RecordsPlace((*address, key), value))
        elif isinstance(value, dict) and len(address) < DEEPEST:
            found += _collections_in(value, mapping, (*address, key), is_record)
    return found


def _is_collection(value: Any, mapping: FieldMapping, is_record: _IsRecord) -> bool:
    """Return whether a value is a list or a keyed object that holds records, or is empty."""
    if isinstance(value, list):
        checked = value if is_record is _is_record else value[:_CHECKED_MEMBERS]  # looking at values costs more
        return not value or any(is_record(item, mapping) for item in checked)
    if isinstance(value, dict):
        return not value or (not is_record(value, mapping) and _is_keyed(value, mapping, is_record))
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
