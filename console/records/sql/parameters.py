"""The parameters of a statement, which are written `:name` for every kind of database."""

import re
from collections.abc import Iterable
from functools import lru_cache

Parameters = dict[str, object]

# What `:name` means nothing inside: quotes, comments, and PostgreSQL's casts.
_NOT_A_PARAMETER = (
    r"""(?<!\w)[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|`[^`]*`|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$|--[^\n]*|/\*.*?\*/|::+"""
)


@lru_cache(256)
def split_at_parameters(sql: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the pieces of text around a statement's parameters, such as `:id`, and the names of those in order."""
    pieces, names, start = [], [], 0
    for found in re.finditer(rf"{_NOT_A_PARAMETER}|(?<!\w):(?P<name>[A-Za-z_]\w*)", sql, re.S):
        if found["name"]:
            pieces.append(sql[start : found.start()])
            names.append(found["name"])
            start = found.end()
    return (*pieces, sql[start:]), tuple(names)


def parameter_list(prefix: str, values: Iterable[object], parameters: Parameters) -> str:
    """Add values to `parameters`, and return their names for use inside `IN (...)`."""
    named = {f"{prefix}{number}": value for number, value in enumerate(values)}
    parameters |= named
    return ", ".join(f":{name}" for name in named) or "NULL"
