"""Advice that ends in a whole line of config, ready to paste.

The code that finds a problem does not know the source's other settings. It ends its message with the one to add, in
backticks, and the reader makes that into the line.
"""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict

from console.model.fields import FieldChoice, UnplacedField
from console.model.job import Database, Source

PATTERN_ADVICE = r"with `pattern = '^(?P<start>\S+) (?P<status>\w+)'`"

_FINAL_ADVICE = r"with `(?P<setting>[a-z_]+ = [^`]*)`\Z"
_RENAMING = "where_names"  # advice that is no setting, as the code that gives it does not know the values
_TOML_ESCAPES = {'"': '\\"', "\\": "\\\\"}


def advise_setting(key: str, value: object) -> str:
    """Return the words "with `key = value`", in TOML, to end a message that advises this setting."""
    return f"with `{key} = {toml_value(value)}`"


def advise_renaming(name: str, new_name: str) -> str:
    """Return the words that end a message which advises another name in `where`, for the same value."""
    return advise_setting(_RENAMING, {name: new_name})


def _renamed_line(source: Source, new_names: dict[str, str]) -> str:
    return config_line(source, "where", {new_names.get(name, name): value for name, value in source.where})


def expand_advice(problem: str, source: Source) -> str:
    """Replace the setting that ends a message with the job's whole line for this kind of source."""
    advice = re.search(_FINAL_ADVICE, problem)
    if advice is None:
        return problem
    try:
        ((key, value),) = tomllib.loads(advice["setting"]).items()
    except ValueError:  # a file's own text, which only looks like advice
        return problem
    line = _renamed_line(source, value) if key == _RENAMING else settled_line(source, key, value)
    return f"{problem[: advice.start()]}with this line in place of the job's {source.role}: {line}"


def settled_line(source: Source, key: str, value: object) -> str:
    """Return the job's line of TOML for this source's role, with `value` added to what the source has under `key`."""
    return config_line(source, key, merged_setting(source, key, value))


def merged_setting(source: Source, key: str, value: object) -> object:
    """Return a source's setting with an advised value added. A table or a list keeps the entries that it has."""
    present = written_settings(source).get(key)
    if isinstance(value, dict):
        return _merge_tables(key, present or {}, value)
    if isinstance(value, list):
        return [*(present or ()), *value]
    return value


def config_line(source: Source, key: str, value: object) -> str:
    """Return the job's line of TOML for this source's role, such as `ledger = {...}`, with `key` set to `value`.

    An empty value leaves the key out.
    """
    tables = [written_settings(each) for each in source.written or (source,)]
    changed = tables[source.position]
    changed[key] = value
    if value == "":
        del changed[key]
    if key in ("pattern", "phrases"):
        changed.pop("format", None)  # it would outrank them
    if len(tables) == 1:
        return f"{source.role} = {toml_value(changed)}"
    return f"{source.role} = [ {', '.join(map(_toml_source, tables))} ]"


def nearest(name: str, names: list[str]) -> str:
    """Return the one of some names that is most like another, to offer first."""
    from difflib import SequenceMatcher

    return max(names[:1000], key=lambda each: SequenceMatcher(None, name.lower(), each[:200].lower()).ratio())


def toml_key(name: str) -> str:
    """Spell a key for TOML, in quotes only if it needs them."""
    if re.fullmatch(r"[A-Za-z0-9_-]+", name):
        return name
    return _toml_string(name)


def _merge_tables(key: str, present: dict[str, Any], advised: dict[str, Any]) -> dict[str, Any]:
    """Add advised entries to a setting's table. In `status`, advised words join those that are there."""
    if key == "status":
        return present | {phase: [*present.get(phase, ()), *words] for phase, words in advised.items()}
    return present | advised


def written_settings(source: Source) -> dict[str, Any]:
    """Return the settings that a source has, as a config would give them."""
    settings = {
        "path": source.path if source.is_on_disk else None,
        "database": _written_database(source.database),
        "format": source.format,
        "records": source.records,
        "where": dict(source.where),
        "fields": dict(source.fields),
        "status": dict(source.status),
        "ignore": source.ignore,
        "one_run": source.one_run,
        "timezone": source.timezone,
        "time_format": source.time_format,
        "pattern": source.pattern,
        "phrases": source.phrases and {key: each for key, each in asdict(source.phrases).items() if each},
        "field": source.field,
        "max_age": _spell_duration(source.max_age) if source.max_age else None,
        "close": source.close if isinstance(source.close, str) else dict(source.close or ()),
        "readonly": source.readonly,
        "reset_database": _written_database(source.reset_database),
        "reset_sql": source.reset_sql,
        "reset_command": source.reset_command,
        "clear": source.clear,
    }
    may_be_empty = ("phrases", "clear")
    return {key: value for key, value in settings.items() if value or (key in may_be_empty and value is not None)}


def _written_database(database: Database | None) -> str | dict[str, str] | None:
    """Return a database as a config gives it: its URL, or where that is kept."""
    if database is None or database.secret is None:
        return database.url if database else None
    return {place: name for place, name in asdict(database.secret).items() if name}


def _spell_duration(seconds: float) -> str:
    """Spell a duration exactly, in the largest unit that divides it."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if seconds % size == 0:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:f}s"


def _toml_source(settings: dict[str, Any]) -> str:
    """Spell one of a list of sources: as its bare path, if it has no other setting."""
    if list(settings) != ["path"]:
        return toml_value(settings)
    return toml_value(settings["path"])


def toml_value(value: object) -> str:
    """Spell a value on one line, as the manual does."""
    if isinstance(value, str):
        return _toml_string(value)
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{toml_key(key)} = {toml_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    return str(value).lower()


def _toml_string(text: str) -> str:
    """Spell a string. One with backslashes, such as a pattern, goes in single quotes where it can."""
    can_be_literal = text.isprintable() and "'" not in text and "`" not in text
    if "\\" in text and can_be_literal:
        return f"'{text}'"
    without_surrogates = text.encode(errors="replace").decode()
    return '"' + "".join(map(_escape_character, without_surrogates)) + '"'


def _escape_character(character: str) -> str:
    """Return a character as it is written in a TOML string. A backtick is escaped, since it would end the advice."""
    if character.isprintable() and character != "`":
        return _TOML_ESCAPES.get(character, character)
    return f"\\U{ord(character):08x}"


def records_question(places: list[str]) -> UnplacedField:
    """Ask which of a file's tables or members holds the records."""
    choices = tuple(FieldChoice(place, "records", place) for place in places)
    return UnplacedField("records", "records", tuple(places[:4]), choices)
