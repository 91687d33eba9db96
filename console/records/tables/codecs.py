"""Turning lines into records: JSON Lines and key=value pairs."""

import re
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from console.records.field_mapping import IMPLIED
from console.records.hints import PATTERN_ADVICE
from console.records.values import Record, parse_json

Columns = Callable[[str], list[Any]]  # the values under one key

_PAIR = r"""(?<![^\s,;])([^\W\d][\w.-]*)=("(?:[^"\\]|\\.)*"|'[^']*'|\S*)"""


def text_of(line: bytes) -> str:
    """Truncating a file under a writer, or a power cut, leaves NULs before the next line."""
    return line.decode("utf-8", "replace").lstrip("\ufeff\0").rstrip("\r\n")


class Codec(Struct, frozen=True):
    """Equal codecs read a file in the same way."""

    header_lines: int = 0
    keys: tuple[str, ...] = ()  # if every record has the same

    def decode(self, line: bytes) -> Record | None:
        """None for a line that is not meant as a record. Raises ValueError for a bad one."""
        raise NotImplementedError

    def decoder(self) -> Callable[[bytes], Record | None]:
        """Return what decodes the lines of one pass over a file."""
        return self.decode

    def join(self, lines: list[bytes], final: bool) -> tuple[list[bytes], list[bytes]]:
        """Whole records, and any lines at the end that don't make one yet."""
        return lines, []

    def stops_in_a_value(self, line: bytes) -> bool:
        """Tell whether a last line that can be decoded was plainly cut short all the same."""
        return False

    def may_begin_a_record(self, line: bytes) -> bool:
        """Tell whether more text could make a record of a last line that is not one."""
        return False

    def in_bulk(self, lines: list[bytes], keys: tuple[str, ...], absent: tuple[str, ...] = ()) -> Columns | None:
        """A faster way to get at these keys, if every line is a good record and none has a value under `absent`."""
        return None


class JsonLines(Codec, frozen=True):
    def decode(self, line: bytes) -> Record | None:
        line = line.lstrip(b"\0\x1e \t\r\n")
        if not line or line.startswith((b"#", b"//")):
            return None
        try:
            record = parse_json(line)
        except ValueError as error:
            raise ValueError(f"not JSON ({getattr(error, 'msg', error)}); mend or remove the line") from None
        if not isinstance(record, dict):
            raise ValueError("not a JSON object; mend or remove the line")
        return record

    def in_bulk(self, lines: list[bytes], keys: tuple[str, ...], absent: tuple[str, ...] = ()) -> Columns | None:
        try:
            records = list(map(_decoder(keys, absent).decode, lines))
        except (ValueError, RecursionError):
            return None
        return lambda key: list(map(attrgetter(f"f{keys.index(key)}"), records))


@lru_cache(64)
def _decoder(keys: tuple[str, ...], absent: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """Decodes these keys and skips the rest, which is several times faster than building a dict."""
    names = {f"f{position}": key for position, key in enumerate((*keys, *absent))}
    fields = [(name, None if key in absent else Any, None) for name, key in names.items()]
    return msgspec.json.Decoder(msgspec.defstruct("Keys", fields, rename=names, gc=False))


class Logfmt(Codec, frozen=True):
    def decode(self, line: bytes) -> Record | None:
        text = text_of(line).strip()
        if not text or text[0] == "#":
            return None
        pairs = list(re.finditer(_PAIR, text))
        if not pairs:
            raise ValueError(f"no key=value pairs; describe other text {PATTERN_ADVICE}")
        record = {pair[1]: unquoted(pair[2]) for pair in pairs}
        for pair, following in zip(pairs, [*pairs[1:], None], strict=True):
            spaced = text[pair.start(2) : following.start() if following else None].strip()
            if spaced != pair[2] and _is_spaced_time(spaced):  # as `ts=$(date)` writes it
                record[pair[1]] = spaced
        if lead := re.match(r"\[([^\]]*[0-9]{4}[^\]]*)\]|[0-9]{4}[0-9/:.,TZ +-]{6,}(?<! )", text[: pairs[0].start()]):
            record[IMPLIED + "at"] = lead[1] or lead[0]
        return record

    def stops_in_a_value(self, line: bytes) -> bool:
        values = (pair[2] for pair in re.finditer(_PAIR, text_of(line)))
        return any(value[:1] == '"' and not value[1:].endswith('"') for value in values)


def _is_spaced_time(text: str) -> bool:
    return bool(re.fullmatch(r"(?=.*[0-9]{4})[\w/.,+ -]+ [0-9]{1,2}:[0-9]{2}[\w:.+ -]{0,30}", text[:100]))


def unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        return re.sub(r'\\(["\\])', r"\1", value[1:-1]) if value[0] == '"' else value[1:-1]
    return value.rstrip(",;")
