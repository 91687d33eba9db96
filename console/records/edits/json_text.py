"""Finding and changing values in JSON text, leaving all the other bytes as they are."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from console.records.edits.update import Values
from console.records.values import parse_json

_SPACE = re.compile(r"[ \t\r\n]*")
_LEAD = re.compile(rb"[\0\x1e\s]*(?:\xef\xbb\xbf)?\s*")
_skip = json.JSONDecoder(strict=False).raw_decode


class Member(NamedTuple):
    key: str | int
    lead: int  # just after the bracket or comma before it
    key_start: int
    key_end: int
    start: int
    end: int


def _after_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position


def _members(text: str, position: int) -> Iterator[Member]:
    """Of the array or object at `position`, in valid JSON that was decoded as Latin-1, so that offsets are bytes."""
    if text[position] not in "[{":
        return
    is_object, lead, index = text[position] == "{", position + 1, 0
    while text[key_start := _after_space(text, lead)] not in "]}":
        key: str | int = index
        key_end = start = key_start
        if is_object:
            key_end = _skip(text, key_start)[1]
            key = parse_json(text[key_start:key_end].encode("latin-1"))
            start = _after_space(text, _after_space(text, key_end) + 1)
        end = _skip(text, start)[1]
        yield Member(key, lead, key_start, key_end, start, end)
        after = _after_space(text, end)
        if text[after] != ",":
            return
        lead, index = after + 1, index + 1


def _member(text: str, position: int, key: str | int) -> Member | None:
    """Of two with the same key the last counts, as it does for parsers."""
    found = None
    for member in _members(text, position):
        if member.key == key or (isinstance(member.key, int) and str(member.key) == key):
            found = member
            if isinstance(member.key, int):
                break
    return found


def span_of(data: bytes, address: Sequence[str | int]) -> tuple[int, int] | None:
    """Where the value at this address starts and ends."""
    lead = _LEAD.match(data)
    text, span = data.decode("latin-1"), (lead.end() if lead else 0, len(data.rstrip()))
    for key in address:
        member = _member(text, span[0], key)
        if member is None:
            return None
        span = member.start, member.end
    return span


def member_spans(data: bytes, address: Sequence[str | int], keys: Sequence[str | int]) -> list[tuple[int, int]]:
    """Find where each of these members of the array or object at an address starts and ends, in one pass."""
    container = span_of(data, address)
    assert container is not None
    with suppress(ValueError):
        elements = _element_spans(data, *container)
        return [elements[int(key)] for key in keys]
    spans = {member.key: (member.start, member.end) for member in _members(data.decode("latin-1"), container[0])}
    return [spans[key] for key in keys]


def _element_spans(data: bytes, start: int, end: int) -> list[tuple[int, int]]:
    """Do the work of `_members` ten times as fast. Raises ValueError unless it is an array of strict JSON."""
    spans, position = [], start + 1
    for element in msgspec.json.decode(data[start:end], type=list[msgspec.Raw]):
        begins = data.index(bytes(element), position)  # only a comma and white space can come before it
        position = begins + len(element)
        spans.append((begins, position))
    return spans


def with_values(data: bytes, values: Values) -> bytes:
    """One value's text with these set inside it. It is never shorter. Raises ValueError if one has no place."""
    for column, value in values.items():
        data = _set(data, column, value)
    return data


def _set(data: bytes, column: Sequence[str], value: object) -> bytes:
    encoded = json.dumps(value, ensure_ascii=data.isascii()).encode()
    if (span := span_of(data, column)) is not None:
        start, end = span
        spaces = len(data[end:]) - len(data[end:].lstrip(b" "))
        if end - start < len(encoded) <= end - start + spaces:  # the padding that an earlier reset left
            end = start + len(encoded)
        return data[:start] + encoded.ljust(end - start) + data[end:]
    parent = span_of(data, column[:-1])
    if parent is None or data[slice(*parent)] == b"null":
        return _set(data, column[:-1], {column[-1]: value})
    if data[parent[0]] != ord("{"):
        raise ValueError(f"{'.'.join(column[:-1]) or 'the record'} is not an object")
    key = json.dumps(column[-1]).encode()
    members = list(_members(data.decode("latin-1"), parent[0]))
    if not members:
        return data[: parent[0] + 1] + key + b": " + encoded + data[parent[0] + 1 :]
    # Before the last member and spaced like it, so that no other line gains a comma.
    last = members[-1]
    added = key + data[last.key_end : last.start] + encoded + b"," + data[last.lead : last.key_start]
    return data[: last.key_start] + added + data[last.key_start :]
