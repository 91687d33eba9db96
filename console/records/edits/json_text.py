"""Finding and changing values in JSON text, leaving all the other bytes as they are."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from console.records.edits.brackets import Bracketed, with_replaced
from console.records.edits.update import MatchedRow, NewValues, UpdateRequest
from console.records.rows import Address
from console.records.values import parse_json

_SPACE = re.compile(r"[ \t\r\n]*")
_BEFORE_DOCUMENT = re.compile(rb"[\0\x1e\s]*(?:\xef\xbb\xbf)?\s*")
_DECODER = json.JSONDecoder(strict=False)


class TextRange(NamedTuple):
    """Where some text starts and ends."""

    start: int
    end: int


class Splice(NamedTuple):
    """Text that is to take the place of what lies between two offsets."""

    start: int
    end: int
    text: bytes


class _Member(NamedTuple):
    """The offsets of one member of an array or an object."""

    key: str | int
    after_separator: int  # just after the bracket or comma before it
    key_start: int
    key_end: int
    start: int  # of its value
    end: int


def with_values_at(data: bytes, values: Mapping[Address, NewValues]) -> bytes:
    """Return JSON text with new values in the records at these addresses."""
    by_parent = defaultdict(list)
    for address in values:
        by_parent[address[:-1]].append(address)
    splices = []
    for addresses in by_parent.values():
        for address, (start, end) in zip(addresses, _record_ranges(data, addresses), strict=True):
            splices.append(Splice(start, end, with_values(data[start:end], values[address])))
    return apply_splices(data, sorted(splices))


def with_moved(data: bytes, addresses: Sequence[Address], destination: Address) -> bytes:
    """Return JSON text with these members of one array or object at the end of another."""
    text = data.decode("latin-1")
    origin_range, target_range = _range_of(data, addresses[0][:-1]), _range_of(data, destination)
    assert origin_range is not None and target_range is not None
    moved_keys = {address[-1] for address in addresses}
    positions = [index for index, member in enumerate(_members(text, origin_range.start)) if member.key in moved_keys]
    origin, target = _bracketed(text, origin_range), _bracketed(text, target_range)
    extended = target.extended([origin.members[position] for position in positions], like=origin)
    return with_replaced(text, [(*origin_range, origin.without(set(positions))), (*target_range, extended)]).encode(
        "latin-1"
    )


def _bracketed(text: str, collection: TextRange) -> Bracketed:
    spans = [(member.key_start, member.end) for member in _members(text, collection.start)]
    return Bracketed.of(text, *collection, spans)


def _record_ranges(data: bytes, addresses: Sequence[Address]) -> list[TextRange]:
    """Return where the record at each address starts and ends in the JSON text.

    The records must all be in one array or object, unless the whole file is the one record.
    """
    container = _range_of(data, addresses[0][:-1])
    assert container is not None
    if not addresses[0]:
        return [container]
    keys = [address[-1] for address in addresses]
    with suppress(ValueError):
        elements = _element_ranges(data, container)
        return [elements[int(key)] for key in keys]
    members = _members(data.decode("latin-1"), container.start)
    ranges = {member.key: TextRange(member.start, member.end) for member in members}
    return [ranges[key] for key in keys]


def record_splices(
    data: bytes, ranges: Sequence[TextRange], matches: Sequence[MatchedRow], request: UpdateRequest
) -> list[Splice]:
    """Return the changed text of each matched record, in the file's order. `ranges` says where each match is."""
    splices = []
    for (start, end), match in sorted(zip(ranges, matches, strict=True), key=lambda pair: pair[0]):
        change = request.change_for(match.row)
        assert isinstance(change, dict)  # only a whole file is ever removed
        splices.append(Splice(start, end, with_values(data[start:end], change)))
    return splices


def apply_splices(data: bytes, splices: Sequence[Splice]) -> bytes:
    """Return the data with these splices made. They must be in order."""
    pieces, position = [], 0
    for start, end, text in splices:
        pieces += [data[position:start], text]
        position = end
    return b"".join([*pieces, data[position:]])


def with_values(data: bytes, values: NewValues) -> bytes:
    """Return JSON text with each of these columns set to its new value. The result is never shorter.

    Raises ValueError if a key would have to be added to something that is not an object.
    """
    for column, value in values.items():
        data = _with_value(data, column, value)
    return data


def _with_value(data: bytes, column: Sequence[str], value: object) -> bytes:
    """Return JSON text with one column set to `value`, adding its key and parent objects if they are missing."""
    encoded = json.dumps(value, ensure_ascii=data.isascii()).encode()
    existing = _range_of(data, column)
    if existing is not None:
        return _overwrite(data, existing, encoded)
    parent = _range_of(data, column[:-1])
    if parent is None or data[parent.start : parent.end] == b"null":
        return _with_value(data, column[:-1], {column[-1]: value})
    if data[parent.start] != ord("{"):
        raise ValueError(f"{'.'.join(column[:-1]) or 'the record'} is not an object")
    return _insert_member(data, parent.start, json.dumps(column[-1]).encode(), encoded)


def _overwrite(data: bytes, old: TextRange, encoded: bytes) -> bytes:
    """Return the data with the value at `old` replaced by `encoded`.

    A shorter value is padded with spaces. A longer value uses up the spaces after it, if there are enough.
    """
    start, end = old
    padding = len(data[end:]) - len(data[end:].lstrip(b" "))  # which an earlier reset may have left
    if end - start < len(encoded) <= end - start + padding:
        end = start + len(encoded)
    return data[:start] + encoded.ljust(end - start) + data[end:]


def _insert_member(data: bytes, object_start: int, key: bytes, encoded: bytes) -> bytes:
    """Add a member to an object, before its last one and spaced like it, so that no other line gains a comma."""
    members = list(_members(data.decode("latin-1"), object_start))
    if not members:
        return data[: object_start + 1] + key + b": " + encoded + data[object_start + 1 :]
    last = members[-1]
    colon, indent = data[last.key_end : last.start], data[last.after_separator : last.key_start]
    return data[: last.key_start] + key + colon + encoded + b"," + indent + data[last.key_start :]


def _range_of(data: bytes, address: Sequence[str | int]) -> TextRange | None:
    """Return where the value at this address is, or None if there is none."""
    lead = _BEFORE_DOCUMENT.match(data)
    assert lead is not None  # the pattern may match nothing
    found = TextRange(lead.end(), len(data.rstrip()))
    text = data.decode("latin-1")
    for key in address:
        member = _find_member(text, found.start, key)
        if member is None:
            return None
        found = TextRange(member.start, member.end)
    return found


def _find_member(text: str, position: int, key: str | int) -> _Member | None:
    """Find a key or index in the object or array at `position`, or return None if it is not there.

    If a key is there twice, the last counts, as it does for parsers.
    """
    found = None
    for member in _members(text, position):
        if isinstance(member.key, int):
            if key in (member.key, str(member.key)):
                return member
        elif member.key == key:
            found = member
    return found


def _members(text: str, position: int) -> Iterator[_Member]:
    """Yield the members of the array or object at `position`.

    The text must be valid JSON that was decoded as Latin-1, so that its offsets are those of its bytes.
    """
    if text[position] not in "[{":
        return
    is_object = text[position] == "{"
    after_separator, index = position + 1, 0
    while True:
        key_start = _skip_space(text, after_separator)
        if text[key_start] in "]}":
            return
        key: str | int = index
        key_end = start = key_start
        if is_object:
            key_end = _skip_value(text, key_start)
            key = parse_json(text[key_start:key_end].encode("latin-1"))
            colon = _skip_space(text, key_end)
            start = _skip_space(text, colon + 1)
        end = _skip_value(text, start)
        yield _Member(key, after_separator, key_start, key_end, start, end)
        separator = _skip_space(text, end)
        if text[separator] != ",":
            return
        after_separator, index = separator + 1, index + 1


def _element_ranges(data: bytes, array: TextRange) -> list[TextRange]:
    """Return where each element of an array starts and ends, ten times as fast as `_members` can.

    Raises ValueError unless the text at `array` is an array in strict JSON.
    """
    ranges, position = [], array.start + 1
    for element in msgspec.json.decode(data[array.start : array.end], type=list[msgspec.Raw]):
        start = data.index(bytes(element), position)  # only a comma and white space can come before it
        position = start + len(element)
        ranges.append(TextRange(start, position))
    return ranges


def _skip_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position


def _skip_value(text: str, position: int) -> int:
    """Return the offset just after the JSON value that starts at `position`."""
    return _DECODER.raw_decode(text, position)[1]
