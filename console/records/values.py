"""Single values in other people's records, whether they come typed or as text."""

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


def normalise_name(name: str) -> str:
    """A name without its case or punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def normalise_job_name(name: str) -> str:
    """A job's name however it is spelled. Its words stay apart, so that job-1-1 is not job-11."""
    if not name.isascii():
        from unicodedata import normalize

        name = normalize("NFKC", name)
    return re.sub(r"[ ._-]+", "_", name.casefold()).strip("_")


def value_at(record: Record, column: Column) -> Any:
    value = record.get(column[0])
    for key in column[1:]:
        if isinstance(value, str) and value[:1] in "{[":  # JSON kept in a text column
            try:
                value = msgspec.json.decode(value)
            except (ValueError, RecursionError):
                return None
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def as_text(value: object) -> str:
    """The same text for one value however a format holds it: 4, 4.0 and "4"."""
    if isinstance(value, str):
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.hex()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_comparable(value: object) -> str:
    """A value as `where` compares it. SQLite has 1 and 0 for true and false."""
    text = as_text(value)
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def as_message(value: object) -> str:
    """An error or a note; empty for each way of saying that there is none."""
    if not value:
        return ""
    text = "; ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
    return "" if text.lower() in EMPTY_WORDS or text.lower() in ("false", "0", "[]", "{}") else truncate(text, 2000)


def as_integer(value: object) -> int | None:
    if value is None or type(value) is int:
        return value if value is not None and abs(value) < 2**63 else None
    found = re.fullmatch(r"([+-]?[0-9]{1,18})(?:\.0{0,2})?", as_text(value))
    return int(found[1]) if found else None


def as_count(value: object) -> int | None:
    """A count is whole, so a mark before three digits can only part its thousands."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,3}(?:[,.'\s][0-9]{3})+", value):
        value = re.sub(r"[^0-9]", "", value)
    return len(value) if isinstance(value, list) else as_integer(value)


def as_pid(value: object) -> int | None:
    """Zero and negative numbers would name whole groups of processes."""
    pid = as_integer(value)
    return pid if pid is not None and 0 < pid < 2**31 else None


def as_seconds(value: object, per_second: int) -> float | None:
    """A duration: a number, `1h30m` or `01:30:00`."""
    text = re.sub(r",(?=[0-9]{1,2}$)", ".", value.strip()) if isinstance(value, str) else as_text(value)
    try:
        if clock := re.fullmatch(r"([0-9]+):([0-9]{2}):([0-9.]+)", text) if ":" in text else None:
            seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
        else:
            seconds = parse_duration(text) if text[-1:].isalpha() else float(text) / per_second
    except (ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds < 10**8 else None


def parse_json(data: bytes) -> Any:
    """Raises ValueError with the cause. The slower parser takes what Python itself writes, such as NaN."""
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:
            import json

            return json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def require_utf8(head: bytes, name: str) -> None:
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or (head[1:2] == head[3:4] == b"\0" and head[:1] != b"\0"):
        raise UnreadableSourceError(f"{name} is not UTF-8 text (it looks like UTF-16); have it saved as UTF-8")


def as_path(value: object, beside: str) -> str | None:
    """A file that a record names, which starts from the record's own folder if it is relative."""
    if (
        not isinstance(value, str)
        or value.strip().lower() in EMPTY_WORDS
        or len(value) > 4096
        or not value.isprintable()
    ):
        return None
    return os.path.normpath(os.path.join(os.path.dirname(beside), value.strip()))
