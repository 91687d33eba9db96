"""Changing records in JSON or YAML, and proving that the new text says what was meant and nothing else."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from console.records.edits.update import MatchedRow, NewValues, UpdateRequest
from console.records.rows import Address
from console.records.tables.editable import EditableDocumentStore
from console.records.tables.status_lists import IMPLIED_STATUS

_OUTSIDE_STATUS = (IMPLIED_STATUS,)  # the column of a status that is not a field of its record


def edit_document(
    store: EditableDocumentStore, data: bytes, matches: Sequence[MatchedRow], request: UpdateRequest
) -> bytes:
    """Return the file's bytes with the matched records changed. Raises ValueError if that can't be done exactly."""
    expected = store.parse(data)
    lists = store.lists_in(expected, matches[0].row.file, request.source)
    values = {match.row.address: _values_for(match, request, is_in_list=bool(lists)) for match in matches}
    values = {address: new for address, new in values.items() if new}
    if values:
        data = store.with_values(data, values)
        _set_values(expected, values)
    if lists:
        destination = (*lists.address, request.edit.status_folder(request.format))
        if destination[-1] not in lists.lists:
            raise ValueError(f'it has no list called "{destination[-1]}"')
        for addresses in _by_list(matches, other_than=destination):
            data = store.with_moved(data, addresses, destination)
            _move(expected, addresses, destination)
    if not _says(store, data, expected):
        raise ValueError("its text is laid out in a way that runroll can't change exactly; edit it by hand")
    return data


def _says(store: EditableDocumentStore, data: bytes, expected: Any) -> bool:
    """Return whether text parses to this document."""
    try:
        return bool(store.parse(data) == expected)
    except ValueError:
        return False


def _values_for(match: MatchedRow, request: UpdateRequest, *, is_in_list: bool) -> NewValues:
    """Return the values to write inside a record. An entry that is nothing but a status is replaced whole."""
    change = request.change_for(match.row)
    assert isinstance(change, dict)  # only a whole file is ever removed
    if is_in_list:
        return {column: value for column, value in change.items() if column != _OUTSIDE_STATUS}
    return {() if column == _OUTSIDE_STATUS else column: value for column, value in change.items()}


def _by_list(matches: Sequence[MatchedRow], other_than: Address) -> list[list[Address]]:
    """Return the addresses of the matches that are not in one list already, grouped by the list that they are in."""
    groups = defaultdict(list)
    for match in matches:
        groups[match.row.address[:-1]].append(match.row.address)
    return [sorted(addresses) for parent, addresses in groups.items() if parent != other_than]


def _node_at(document: Any, address: Address) -> Any:
    for key in address:
        document = document[key]
    return document


def _set_values(document: Any, values: Mapping[Address, NewValues]) -> None:
    """Set values in a parsed document, adding any object that is missing on the way to one."""
    for address, new in values.items():
        for column, value in new.items():
            path: Address = (*address, *column)
            *parents, last = path
            node = document
            for key in parents:
                key = int(key) if isinstance(node, list) else key
                if isinstance(node, dict) and node.get(key) is None:
                    node[key] = {}
                node = node[key]
            node[int(last) if isinstance(node, list) else last] = value


def _move(document: Any, addresses: Sequence[Address], destination: Address) -> None:
    """Move some members of one collection to the end of another, in a parsed document."""
    origin, holder = _node_at(document, addresses[0][:-1]), _node_at(document, destination[:-1])
    target = holder[destination[-1]] = holder[destination[-1]] or type(origin)()
    keys = [address[-1] for address in addresses]
    if type(target) is not type(origin) or (isinstance(target, dict) and target.keys() & keys):
        raise ValueError(f'the entry can\'t be added to "{destination[-1]}" as it is; move it by hand')
    if isinstance(origin, dict):
        target.update({key: origin.pop(key) for key in keys})
        return
    target.extend(origin[key] for key in keys)
    for key in reversed(keys):
        del origin[key]
