"""Checking a TOML table against the keys that it may have, and collecting every mistake."""

from collections.abc import Callable, Iterable, Mapping
from tomllib import TOMLDecodeError
from typing import Any

from console.text.sanitizing import truncate

# Takes a value as TOML gave it, and returns it as the program wants it. Raises ValueError to say what is wrong.
Converter = Callable[[Any], Any]

# Their values may be credentials.
KEYS_NEVER_QUOTED = ("ping_url", "url", "api_key", "env", "silence", "failure", "database", "reset_database")
SOURCE_ONLY_KEYS = ("status", "fields", "where", "records", "format", "pattern", "phrases", "time_format")
LONGEST_QUOTE = 60


class NestedMistakesError(ValueError):
    """Mistakes inside a table or a list. Each starts with its place in that value, such as `.path` or `[2]`."""

    def __init__(self, mistakes: list[str]) -> None:
        self.mistakes = mistakes


def check_table(table: object, keys: Mapping[str, Converter], mistakes: list[str], prefix: str = "") -> dict[str, Any]:
    """Return a table's good values, converted, and add a line to `mistakes` for each of the rest.

    `prefix` is the table's place in the config, such as `jobs.backup.`.
    """
    if isinstance(table, TOMLDecodeError):
        mistakes.append(f"{prefix.rstrip('.')}: not valid TOML: {table}")
        return {}
    if not isinstance(table, dict):
        mistakes.append(f"{prefix.rstrip('.')}: must be a table")
        return {}
    converted = {}
    for key, value in table.items():
        if key not in keys:
            mistakes.append(f"{prefix}{key}: unknown key{_advice_on_unknown_key(key, keys)}")
            continue
        try:
            converted[key] = keys[key](value)
        except ValueError as error:
            mistakes += _describe_error(error, f"{prefix}{key}", value, may_quote=key not in KEYS_NEVER_QUOTED)
    return converted


def table_of(value: object, keys: Mapping[str, Converter], required: Iterable[str] = ()) -> dict[str, Any]:
    """Return the converted values of a nested table, such as a job's `lock`. Raise ValueError if it has any mistake."""
    if not isinstance(value, dict):
        raise ValueError(f"must be a table, with keys from: {', '.join(keys)}")
    mistakes = [f": needs {key}" for key in required if key not in value]
    converted = check_table(value, keys, mistakes, prefix=".")
    if mistakes:
        raise NestedMistakesError(mistakes)
    return converted


def one_or_many(convert: Converter) -> Converter:
    """Return a converter that takes one value or a list of them, and gives a tuple."""

    def convert_each(value: object) -> tuple[Any, ...]:
        if not isinstance(value, list):
            return (convert(value),)
        converted = []
        mistakes: list[str] = []
        for number, item in enumerate(value, 1):
            try:
                converted.append(convert(item))
            except ValueError as error:
                mistakes += _describe_error(error, f"[{number}]", item)
        if mistakes:
            raise NestedMistakesError(mistakes)
        return tuple(converted)

    return convert_each


def closest_choice(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that a misspelt word most resembles, or None if no choice is similar enough."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower(), list(choices), n=1)), None)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return `; did you mean X?` to put after a message, or "" if no choice resembles the word."""
    choice = closest_choice(word, choices)
    if choice is None:
        return ""
    return f"; did you mean {choice}?"


def _advice_on_unknown_key(key: str, keys: Mapping[str, Converter]) -> str:
    """Return a hint to put after "unknown key": where the key belongs, or the key that was likely meant, or ""."""
    is_job_table = "ledger" in keys
    if is_job_table and key in SOURCE_ONLY_KEYS:
        return f'; it goes inside a source, like ledger = {{ path = "...", {key} = ... }}'
    return did_you_mean(key, keys)


def _describe_error(error: ValueError, place: str, value: object, *, may_quote: bool = True) -> list[str]:
    """Return a line for each mistake that a converter found in the value at this place."""
    if isinstance(error, NestedMistakesError):
        return [place + mistake for mistake in error.mistakes]
    if may_quote:
        return [f"{place} = {_quote(value)}: {error}"]
    return [f"{place}: {error}"]


def _quote(value: object) -> str:
    """Return a value much as it was written, cut short if it is long."""
    import json

    text = json.dumps(value, default=str, ensure_ascii=False)
    if len(text) <= LONGEST_QUOTE:
        return text
    return truncate(text, LONGEST_QUOTE - len("...")) + "..."
