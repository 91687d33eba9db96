"""Advice that ends in a whole line of config, ready to paste.

The code that finds a problem does not know the source's other settings. It ends its message with the one to add, in
backticks, and the reader makes that into the line.
"""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

from console.model.job import Source

PATTERN_ADVICE = r"with `pattern = '^(?P<start>\S+) (?P<status>\w+)'`"

_AT_THE_END = re.compile(r"with `([a-z_]+ = [^`]*)`\Z")
_ESCAPES = {'"': '\\"', "\\": "\\\\"}


def advise_setting(key: str, value: object) -> str:
    """Return the end of a message that advises this setting."""
    return f"with `{key} = {_toml(value)}`"


def expand_advice(problem: str, source: Source) -> str:
    """Replace the setting that ends a message with the job's whole line for this kind of source."""
    found = _AT_THE_END.search(problem)
    if found is None:
        return problem
    try:
        ((key, value),) = tomllib.loads(found[1]).items()
    except ValueError:  # a file's own text, which only looks like advice
        return problem
    if isinstance(value, dict):
        value = _merged(key, _settings(source).get(key, {}), value)
    line = config_line(source, key, value)
    return f"{problem[: found.start()]}with this line in place of the job's {source.role}: {line}"


def config_line(source: Source, key: str, value: object) -> str:
    """Write the job's line for this kind of source, with one setting of this source changed."""
    tables = [_settings(each) for each in source.written or (source,)]
    table = tables[source.position]
    table[key] = value
    if key == "pattern":
        table.pop("format", None)  # it would outrank the pattern
    if len(tables) == 1:
        return f"{source.role} = {_toml(table)}"
    items = [each if len(each) > 1 else each["path"] for each in tables]
    return f"{source.role} = [ {', '.join(map(_toml, items))} ]"


def _merged(key: str, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    if key == "status":
        return old | {phase: [*old.get(phase, ()), *words] for phase, words in new.items()}
    return old | new


def _settings(source: Source) -> dict[str, Any]:
    settings = {
        "path": source.path,
        "format": source.format,
        "records": source.records,
        "where": dict(source.where),
        "fields": dict(source.fields),
        "status": dict(source.status),
        "timezone": source.timezone,
        "time_format": source.time_format,
        "pattern": source.pattern,
        "field": source.field,
        "max_age": source.max_age and _duration(source.max_age),
        "close": source.close if isinstance(source.close, str) else dict(source.close or ()),
    }
    return {key: value for key, value in settings.items() if value}


def _duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if seconds % size == 0:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:f}s"


def _toml(value: object) -> str:
    """Spell a value on one line, as the manual does."""
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{toml_key(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return str(value).lower()


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)


def _string(text: str) -> str:
    if "\\" in text and text.isprintable() and not {"'", "`"} & set(text):
        return f"'{text}'"
    return '"' + "".join(map(_escaped, text.encode(errors="replace").decode())) + '"'


def _escaped(character: str) -> str:
    if character.isprintable() and character != "`":
        return _ESCAPES.get(character, character)
    return f"\\U{ord(character):08x}"
