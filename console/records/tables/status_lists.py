"""A queue that is lists named for their statuses: `{"pending": ["b"], "processing": ["a"], "done": []}`."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from console.model.records import Phase
from console.records.field_mapping import IMPLIED, FieldMapping
from console.records.rows import Address
from console.records.values import Record, as_text

DEEPEST = 2  # how far down the lists are looked for
IMPLIED_STATUS = IMPLIED + "status"


class StatusLists(Struct, frozen=True):
    """The lists of one queue, by status. A list may also be an object of entries by id, or null if it is empty."""

    address: Address
    lists: dict[str, Any]

    def records(self, mapping: FieldMapping) -> Iterator[tuple[Address, Record | None]]:
        """Yield each member's address and its record, which is None if the member can't be an entry."""
        for status, members in self.lists.items():
            for key, member in _members(members):
                record = _as_record(member, key)
                if record is not None:
                    _drop_outdated_status(record, status, mapping)
                    record[IMPLIED_STATUS] = status
                yield (*self.address, status, key), record


def _drop_outdated_status(record: Record, list_name: str, mapping: FieldMapping) -> None:
    """Remove an entry's own status, if it looks as though a worker moved the entry and left its word as it was."""
    key = _own_status_key(record, mapping)
    if key is None:
        return
    own, listed = mapping.statuses.phase(as_text(record[key])), mapping.statuses.phase(list_name)
    is_claimed_again = listed is Phase.RUNNING and own not in (Phase.RUNNING, Phase.OK)
    if is_claimed_again or own in (Phase.WAITING, None):
        del record[key]


def find_status_lists(node: Any, address: Address, mapping: FieldMapping, depth: int = 0) -> StatusLists | None:
    """Find a queue's lists in a parsed document, at or below `address`. Return None if it has another shape."""
    if mapping.settings.role != "queue" or not isinstance(node, dict):
        return None
    if lists := _lists_in(node, mapping):
        return StatusLists(address, lists)
    if depth == DEEPEST or mapping.recognises(_plain_keys(node)) or _holds_entries_with_statuses(node, mapping):
        return None
    inner = (find_status_lists(value, (*address, key), mapping, depth + 1) for key, value in node.items())
    found = [lists for lists in inner if lists]
    return found[0] if len(found) == 1 else None


def _lists_in(node: Record, mapping: FieldMapping) -> dict[str, Any]:
    """Return those of an object's members that are a queue's lists, or none if it is not such a queue.

    A list whose name is not a known status is included if its members are like those of the others, so that it is
    asked about and not passed over.
    """
    named = {key: value for key, value in node.items() if _is_status(key, mapping) and _is_list(value)}
    if all(value is None for value in named.values()):
        return {}
    others = {key: value for key, value in node.items() if key not in named}
    if _has_records_of_its_own(others, mapping) and not _is_surely_a_queue(named, mapping):
        return {}
    known = [member for members in named.values() for _, member in _members(members)]
    return {key: value for key, value in node.items() if key in named or _is_like(value, known)}


def _has_records_of_its_own(node: Record, mapping: FieldMapping) -> bool:
    """Return whether an object is one entry, or holds entries that say their own statuses."""
    return mapping.recognises(_plain_keys(node)) or _holds_entries_with_statuses(node, mapping)


def _is_surely_a_queue(lists: dict[str, Any], mapping: FieldMapping) -> bool:
    return len(lists) > 1 and Phase.RUNNING in map(mapping.statuses.phase, lists)


def _is_status(name: str, mapping: FieldMapping) -> bool:
    return mapping.statuses.phase(name) is not Phase.UNKNOWN and bool(name)


def _is_list(value: Any) -> bool:
    """Return whether a value is a list, nothing at all, or an object that is not itself one entry."""
    if isinstance(value, dict):
        return all(isinstance(member, dict) for member in value.values())
    return value is None or isinstance(value, list)


def _is_like(members: Any, known: list[Any]) -> bool:
    """Return whether a value is a list that could hold more such entries: it is empty, or begins with one."""
    if not isinstance(members, list):
        return False
    if not members or not known:
        return True
    first, other = members[0], known[0]
    if isinstance(first, dict) and isinstance(other, dict):
        return not first.keys().isdisjoint(other)
    return type(first) is type(other)


def _holds_entries_with_statuses(node: Record, mapping: FieldMapping) -> bool:
    """Return whether an object's members, or the members of its lists, say their own statuses."""
    firsts = (value[0] if isinstance(value, list) and value else value for value in node.values())
    return any(isinstance(first, dict) and _own_status_key(first, mapping) for first in firsts)


def _own_status_key(record: Record, mapping: FieldMapping) -> str | None:
    """Return the key under which a record has a status of its own, or None."""
    column = mapping.fields_for(_plain_keys(record)).columns.get("status")
    return column[0] if column else None


def _plain_keys(record: Record) -> tuple[str, ...]:
    return tuple(key for key, value in record.items() if not isinstance(value, dict | list))


def _members(collection: Any) -> Iterator[tuple[str | int, Any]]:
    return iter(collection.items()) if isinstance(collection, dict) else enumerate(collection or ())


def _as_record(member: Any, key: str | int) -> Record | None:
    """Return a new record for an entry, which may be nothing but its id. None if the member is neither."""
    if isinstance(member, dict):
        return member | {IMPLIED + "id": key} if isinstance(key, str) else dict(member) or None
    if isinstance(member, str | int | float):
        return {IMPLIED + "id": member}
    return None
