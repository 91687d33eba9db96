"""The registry of formats. Each has one store, in a module of this package, which is imported when it is first used.

To add a format, write a `RecordStore` and add a `register` line at the end of this file.
"""

from functools import cache
from typing import TYPE_CHECKING

from console.model.registry import Registry

if TYPE_CHECKING:
    from console.records.store import RecordStore

STORES: "Registry[type[RecordStore]]" = Registry("format", {})
FORMAT_BY_SUFFIX: dict[str, str] = {}
REQUIRED_SETTINGS: dict[str, str] = {}  # by format


def register(name: str, store: str, *suffixes: str, needs: str | None = None) -> None:
    """Add a format, given its store as `module:Class` and the file suffixes, with no dot, that imply it.

    `needs` is a setting that a source in this format must have. It is here, and not among the store's traits, so that
    checking a config imports no store. A store for what is not a file is named for the key that chooses it,.
    """
    STORES.paths[name] = store
    FORMAT_BY_SUFFIX.update(dict.fromkeys(suffixes, name))
    if needs:
        REQUIRED_SETTINGS[name] = needs


def file_formats() -> tuple[str, ...]:
    """List the formats that a source's `format` may name."""
    return tuple(name for name in STORES if REQUIRED_SETTINGS.get(name) != name)


@cache
def store_for(format: str) -> "RecordStore":
    """Return the store for a format. Raises UnknownNameError if there is none."""
    return STORES.load(format)(format)


register("sqlite", "console.records.stores.sqlite.store:SqliteStore", "db", "db3", "sqlite", "sqlite3")
register("json", "console.records.stores.json:JsonStore", "json")
register("jsonl", "console.records.stores.jsonl:JsonLinesStore", "jsonl", "ndjson")
register("yaml", "console.records.stores.yaml:YamlStore", "yaml", "yml")
register("toml", "console.records.stores.toml:TomlStore", "toml")
register("csv", "console.records.stores.csv:CsvStore", "csv", "tsv")
register("logfmt", "console.records.stores.logfmt:LogfmtStore", "logfmt")
register("lines", "console.records.stores.lines:PatternStore", needs="pattern")
register("text", "console.records.stores.text:TextLogStore", needs="phrases")
register("files", "console.records.stores.files:FileNameStore")
register("database", "console.records.stores.database.store:DatabaseStore", needs="database")
