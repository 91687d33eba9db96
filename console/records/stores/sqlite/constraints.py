"""Reading what a table's definition says about its status column: its default, and the words that it allows.

A reset must write a status that the table accepts, and the schema is evidence of which. For example,

    status TEXT DEFAULT 'new' CHECK (status IN ('new', 'busy', 'done'))

gives the default "new", and allows "new", "busy" and "done".

SQLite reports a default through a pragma, but keeps a CHECK only in the text of CREATE TABLE. So we strip that text's
comments, and search it for the plain forms: `IN (...)` and `= value`, alone or joined by OR. Any other form, such as
`CHECK (length(status) < 9)`, gives None for the allowed words. That means "not known", not "any word will do".
"""

import re
import sqlite3
from contextlib import closing

from console.host.sqlite.reader import DatabaseBusyError, LockFreeReader
from console.model.records import Location
from console.records.edits.update import PATIENCE
from console.records.faults import UnreadableSourceError
from console.records.store import DeclaredStatuses
from console.records.values import as_text

_LITERAL = r"'(?:[^']|'')*'|-?[0-9]+\b"
_COMMENT_OR_LITERAL = rf"({_LITERAL})|--[^\n]*|/\*.*?\*/"


def read_declared_statuses(location: Location) -> DeclaredStatuses:
    """Read the default and the CHECK of a row's status column. Raises UnreadableSourceError if that fails."""
    if not (location.address and location.status_field):
        return DeclaredStatuses()
    table, column = str(location.address[0]), location.status_field

    def read(connection: sqlite3.Connection) -> tuple[list[tuple[str | None]], list[tuple[str]]]:
        defaults = connection.execute("SELECT dflt_value FROM pragma_table_info(?) WHERE name = ?", (table, column))
        definitions = connection.execute("SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?", (table,))
        return defaults.fetchall(), definitions.fetchall()

    try:
        with closing(LockFreeReader(location.path)) as database:
            defaults, definitions = database.read(read, PATIENCE)
    except (sqlite3.Error, DatabaseBusyError) as error:
        raise UnreadableSourceError(f"the schema of {location.path} can't be read ({error})") from None
    if not (defaults and definitions):
        return DeclaredStatuses()
    return DeclaredStatuses(_default_word(defaults[0][0] or ""), _allowed_words(definitions[0][0], column))


def _default_word(sql: str) -> str | None:
    """Return the value in a column's DEFAULT clause, or None if it is missing, NULL or an expression.

    SQLite also takes a word in double quotes, or in none, for text.
    """
    sql = sql.strip("() ")
    if re.fullmatch(_LITERAL, sql):
        return _unquote(sql)
    word = re.fullmatch(r'"([^"]*)"|(?!null$|current_)(\w+)', sql, re.I)
    if word is None:
        return None
    return word[1] or word[2]


def _allowed_words(definition: str, column: str) -> tuple[str, ...] | None:
    """Return the words in `CHECK (status IN ('a', 'b'))` or `CHECK (status = 'a' OR status = 'b')`.

    Return None if the table's definition has no such CHECK on the column.
    """
    without_comments = re.sub(_COMMENT_OR_LITERAL, lambda found: found[1] or " ", definition, flags=re.S)
    name = rf"""[\s(]*["`\[]?{re.escape(column)}["`\]]?\s*"""
    value = rf'(?:{_LITERAL}|"[^"]*")'
    test = rf"{name}(?:IN\s*\((?:\s*{value}\s*,?)+\)|==?\s*{value}|IS\s+NULL)"
    check = re.search(rf"\bCHECK\s*\(({test}(?:[\s)]*OR{test})*)\s*\)(?![\s)]*OR\b)", without_comments, re.I)
    if check is None:
        return None
    quoted_name = f'"{column.lower()}"'
    words = (_unquote(literal) for literal in re.findall(value, check[1]) if literal.lower() != quoted_name)
    return tuple(dict.fromkeys(words)) or None


def _unquote(literal: str) -> str:
    if literal[0] in "'\"":
        return as_text(literal[1:-1].replace("''", "'"))
    return literal
