"""Checking a TOML table against the keys that it may have, and collecting every mistake."""

from collections.abc import Callable, Iterable, Mapping
from tomllib import TOMLDecodeError
from typing import Any

from console.text.sanitizing import truncate

Convert = Callable[[Any], Any]
UNSHOWN = ("ping_url", "url", "api_key", "env", "silence", "failure")  # their values may be credentials
OF_A_SOURCE = ("status", "fields", "where", "records", "format", "pattern", "time_format")


class NestedMistakesError(ValueError):
    """Mistakes inside a value, each already placed by its key."""

    def __init__(self, found: list[str]) -> None:
        self.found = found


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    near = get_close_matches(word.lower(), list(choices), n=1)
    return f"; did you mean {near[0]}?" if near else ""


def _advice(key: str, keys: Mapping[str, Convert]) -> str:
    if "ledger" in keys and key in OF_A_SOURCE:
        return f'; it goes inside a source, like ledger = {{ path = "...", {key} = ... }}'
    return did_you_mean(key, keys)


def _spelled(value: object) -> str:
    import json

    text = json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= 60 else truncate(text, 57) + "..."


def check_table(table: object, keys: Mapping[str, Convert], mistakes: list[str], where: str = "") -> dict[str, Any]:
    """The table's good values, converted. The rest are added to `mistakes`."""
    if isinstance(table, TOMLDecodeError):
        mistakes.append(f"{where.rstrip('.')}: not valid TOML: {table}")
        return {}
    if not isinstance(table, dict):
        mistakes.append(f"{where.rstrip('.')}: must be a table")
        return {}
    values = {}
    for key, value in table.items():
        if key not in keys:
            mistakes.append(f"{where}{key}: unknown key{_advice(key, keys)}")
            continue
        try:
            values[key] = keys[key](value)
        except NestedMistakesError as inner:
            mistakes.extend(f"{where}{key}{text}" for text in inner.found)
        except ValueError as error:
            shown = "" if key in UNSHOWN else f" = {_spelled(value)}"
            mistakes.append(f"{where}{key}{shown}: {error}")
    return values


def table_of(value: object, keys: Mapping[str, Convert], *required: str) -> dict[str, Any]:
    """`check`, for a table that is itself a value."""
    if not isinstance(value, dict):
        raise ValueError(f"must be a table, with keys from: {', '.join(keys)}")
    mistakes = [f": needs {key}" for key in required if key not in value]
    values = check_table(value, keys, mistakes, ".")
    if mistakes:
        raise NestedMistakesError(mistakes)
    return values


def one_or_many(convert: Convert) -> Convert:
    def each(value: object) -> tuple[Any, ...]:
        if not isinstance(value, list):
            return (convert(value),)
        values, mistakes = [], list[str]()
        for number, item in enumerate(value, 1):
            try:
                values.append(convert(item))
            except NestedMistakesError as inner:
                mistakes.extend(f"[{number}]{text}" for text in inner.found)
            except ValueError as error:
                mistakes.append(f"[{number}] = {_spelled(item)}: {error}")
        if mistakes:
            raise NestedMistakesError(mistakes)
        return tuple(values)

    return each
