"""Converters for where a secret is, where records are if not at a `path`, and how they are reset."""

from typing import Any

from console.config import values
from console.config.tables import Converter, NestedMistakesError, one_or_many, table_of
from console.model.job import Database, Secret

PLACE_KEYS = ("path", "database")  # a source has exactly one
RESET_SQL_PARAMETERS = ("id", "status", "job")
SECRET_KEYS = {"env": values.variable_name, "file": values.text}
_ONLY_FOR_FILES = ("format", "pattern", "phrases", "one_run")
_AS_SECRET = 'write { env = "NAME" } or { file = "path" }'


def secret(value: object) -> Secret:
    """Convert a table that says where a credential is kept, and refuse the credential itself."""
    names_one_place = isinstance(value, dict) and len(value) == 1
    if not names_one_place or "://" in str(value):
        raise ValueError(f"is a credential, so it stays out of the config: {_AS_SECRET}")
    return Secret(**table_of(value, SECRET_KEYS))


def database(value: object) -> Database:
    """Convert a database's URL, which must hold no password, or a table that says where the URL is kept."""
    from console.model.database import dialect_of, passwords_in

    if isinstance(value, dict):
        return Database(secret=secret(value))
    url = values.text(value)
    if dialect_of(url) is None:
        raise ValueError("must be a URL that starts with postgresql:// or mysql://; for SQLite, use `path`")
    if passwords_in(url):
        raise ValueError(f"has a password, so it stays out of the config: {_AS_SECRET}, or use ~/.pgpass or ~/.my.cnf")
    return Database(url)


def _reset_sql(value: object) -> str:
    """Accept a statement that picks its row by `:id`, and has no parameter that a reset can't fill."""
    from console.records.sql.parameters import split_at_parameters

    sql = values.text(value)
    _, names = split_at_parameters(sql)
    if unknown := [name for name in names if name not in RESET_SQL_PARAMETERS]:
        raise ValueError(f":{unknown[0]} is not a parameter; they are :id, :status and :job")
    if "id" not in names:
        raise ValueError("must pick its row with the parameter :id, outside any quotes")
    return sql


DATABASE_KEYS: dict[str, Converter] = {"database": database, "readonly": values.flag}
RESET_KEYS: dict[str, Converter] = {
    "reset_database": database,
    "reset_sql": _reset_sql,
    "reset_command": values.command,
}
CLEAR_KEYS: dict[str, Converter] = {"clear": one_or_many(values.text)}


def with_place(table: dict[str, Any]) -> dict[str, Any]:
    """Return a source's converted values with a `path`, which for a database is its name. Raise if any keys clash."""
    if clash := _first_clash(table):
        raise NestedMistakesError([f": {clash}"])  # which, unlike a plain error, never quotes the table
    if "database" in table:
        return table | {"path": table["database"].name}
    return table


def _first_clash(table: dict[str, Any]) -> str | None:
    """Say what is wrong with the keys that a source has together, or return None if nothing is."""
    places = [key for key in PLACE_KEYS if key in table]
    if not places:
        return f"needs {' or '.join(PLACE_KEYS)}"
    if len(places) > 1:
        return f"has both {places[0]} and {places[1]}; keep one or the other"
    if "database" in table and (for_files := [key for key in _ONLY_FOR_FILES if key in table]):
        return f"a database takes no {for_files[0]}"
    if "database" not in table and (on_server := {"session", "lock"} & dict(table.get("fields", ())).keys()):
        return f"the field {min(on_server)} is looked for on a server, so it needs a database"
    if "reset_database" in table and "database" not in table:
        return "reset_database needs a database"
    ways = [key for key in ("reset_sql", "reset_command", "clear", "close") if key in table]
    if len(ways) > 1:
        return f"{ways[0]} and {ways[1]} both say what a reset does; keep one or the other"
    return None
