"""Reading single values in other people's records, whether they come typed or as text."""

import os
import re
from typing import Any

import msgspec

from console.records.faults import UnreadableSourceError
from console.text.sanitizing import truncate
from console.text.words import parse_duration

Record = dict[str, Any]
Column = tuple[str, ...]  # a key, then any keys inside it

EMPTY_WORDS = frozenset({"", "-", "null", "none", "nil", "n/a"})
_NO_MESSAGE_WORDS = EMPTY_WORDS | {"false", "0", "[]", "{}"}
_BOOLEANS_AS_NUMBERS = {"true": "1", "false": "0"}
_FLAGS = dict.fromkeys(("true", "1", "yes", "y", "t", "ja", "oui", "si", "sí", "sim", "да", "是", "はい", "wahr"), True)
_FLAGS |= dict.fromkeys(
    ("false", "0", "no", "n", "f", "nein", "non", "não", "nao", "нет", "否", "いいえ", "falsch"), False
)
_FLAGS |= {"vrai": True, "faux": False, "verdadero": True, "verdadeiro": True, "falso": False}  # as spreadsheets save
_LONGEST_MESSAGE = 2000
_LONGEST_PATH = 4096
_LONGEST_DURATION = 10**8  # seconds


def normalise_name(name: str) -> str:
    """Return a key's name without its case or punctuation, so that `startedAt` equals `started_at`."""
    return "".join(filter(str.isalnum, name.casefold()))


def normalise_job_name(name: str) -> str:
    """Return one form for all spellings of a job's name. Its words stay apart, so that job-1-1 is not job-11."""
    if not name.isascii():
        from unicodedata import normalize

        name = normalize("NFKC", name)
    return re.sub(r"[ ._-]+", "_", name.casefold()).strip("_")


def value_at(record: Record, column: Column) -> Any:
    """Return the value in a column, going into objects, lists and JSON text. Return None if there is none."""
    value = record.get(column[0])
    for key in column[1:]:
        value = unpacked(value)
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def unpacked(value: Any) -> Any:
    """Return the object or list that a value holds as JSON text, or else the value itself."""
    if type(value) is not str or not value.startswith(("{", "[")):
        return value
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError):
        return value


def as_flag(text: str) -> bool | None:
    """Convert a way of saying yes or no, such as "true", "0" or "ja", to a boolean. Return None for other text."""
    return _FLAGS.get(text.lower())


def as_text(value: object) -> str:
    """Convert a value to text that is the same however a format holds it: 4, 4.0 and "4" all give "4"."""
    if isinstance(value, str):
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def as_comparable(value: object) -> str:
    """Convert a value to the text that `where` compares. True and false become 1 and 0, as SQLite has them."""
    text = as_text(value)
    return _BOOLEANS_AS_NUMBERS.get(text.lower(), text)


def as_message(value: object) -> str:
    """Convert an error or a note to text, which is empty for each way of saying that there is none."""
    if not value:
        return ""
    text = "; ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
    if text.lower() in _NO_MESSAGE_WORDS:
        return ""
    return truncate(text, _LONGEST_MESSAGE)


def as_integer(value: object) -> int | None:
    """Convert a value to a whole number that fits in 64 bits, or return None if it is not one."""
    if value is None:
        return None
    if type(value) is int:
        return value if abs(value) < 2**63 else None
    match = re.fullmatch(r"([+-]?[0-9]{1,18})(?:\.0{0,2})?", as_text(value))
    if match is None:
        return None
    return int(match[1])


def as_count(value: object) -> int | None:
    """Convert a number such as "1,200", or a list of the things counted, to a count. Return None if it is neither."""
    if isinstance(value, list):
        return len(value)
    # A count is whole, so a mark before three digits can only part its thousands.
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,3}(?:[,.'\s][0-9]{3})+", value):
        value = re.sub(r"[^0-9]", "", value)
    return as_integer(value)


def as_pid(value: object) -> int | None:
    """Convert a value to a pid. Zero and negative numbers give None, since they name whole groups of processes."""
    pid = as_integer(value)
    if pid is not None and 0 < pid < 2**31:
        return pid
    return None


def as_seconds(value: object, units_per_second: int) -> float | None:
    """Convert a duration such as `90`, `1h30m` or `01:30:00` to seconds. Return None if it is not one."""
    text = as_text(value)
    if isinstance(value, str):
        text = re.sub(r",(?=[0-9]{1,2}$)", ".", text)  # a decimal comma
    try:
        seconds = _parse_seconds(text, units_per_second)
    except (ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds < _LONGEST_DURATION else None


def _parse_seconds(text: str, units_per_second: int) -> float:
    """Parse a duration. Only a bare number is in the field's own units."""
    if ":" in text and (clock := re.fullmatch(r"([0-9]+):([0-9]{2}):([0-9.]+)", text)):
        hours, minutes, seconds = clock.groups()
        return int(hours) * 3600 + int(minutes) * 60 + float(seconds)
    if text[-1:].isalpha():
        return parse_duration(text)
    return float(text) / units_per_second


def as_path(value: object, record_path: str) -> str | None:
    """Convert a value to a file's path, or return None if it is empty or can't be a path.

    A relative path starts from the folder of `record_path`, the file that holds the record.
    """
    if not isinstance(value, str) or len(value) > _LONGEST_PATH or not value.isprintable():
        return None
    path = value.strip()
    if path.lower() in EMPTY_WORDS:
        return None
    if not os.path.isabs(record_path) and not os.path.isabs(path):  # a record that is not on disk has no folder
        return None
    return os.path.normpath(os.path.join(os.path.dirname(record_path), path))


def parse_json(data: bytes) -> Any:
    """Parse JSON, or what Python itself writes for it, such as NaN. Raise ValueError, with the cause, if it is bad."""
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:
            import json  # slower, and more lenient

            return json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def require_utf8(head: bytes, name: str) -> None:
    """Raise UnreadableSourceError if the first bytes of the named file look like UTF-16."""
    has_utf16_mark = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    has_alternate_zeros = head[1:2] == head[3:4] == b"\0" and head[:1] != b"\0"
    if has_utf16_mark or has_alternate_zeros:
        raise UnreadableSourceError(f"{name} is not UTF-8 text (it looks like UTF-16); have it saved as UTF-8")
