"""Reading what a table's definition says about its status column: its default, and the words that it allows.

A reset must write a status that the table accepts, and the schema is evidence of which. For example,

    status TEXT DEFAULT 'new' CHECK (status IN ('new', 'busy', 'done'))

gives the default "new", and allows "new", "busy" and "done".

A database gives a default by itself, but a CHECK only as text, such as that of CREATE TABLE. So we strip that text's
comments, and search it for the plain forms: `IN (...)` and `= value`, alone or joined by OR. Any other form, such as
`CHECK (length(status) < 9)`, gives None for the allowed words. That means "not known", not "any word will do".
"""

import re

from console.records.values import as_text

_LITERAL = r"'(?:[^']|'')*'|-?[0-9]+\b"
_COMMENT_OR_LITERAL = rf"({_LITERAL})|--[^\n]*|/\*.*?\*/"


def default_word(sql: str) -> str | None:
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


def allowed_words(definition: str, column: str) -> tuple[str, ...] | None:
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
