"""Parsing a config so that a slip in one job's table, such as a missing quote, spoils only that job."""

import re
import tomllib
from typing import Any

MOST_SLIPS = 20
_HEADER = re.compile(
    r"""\s*\[\[?\s*(?:jobs\s*\.\s*(?:"(?P<quoted>[^"]+)"|'(?P<literal>[^']+)'|(?P<bare>[\w-]+))"""
    r"|(?:defaults|alerts|monitor|jobs)\b)"
)


def parse_toml(text: str) -> dict[str, Any]:
    """Return the document, in which the table of each job that is not valid TOML is replaced by its error.

    Raises the first TOMLDecodeError if a slip is outside the jobs' tables.
    """
    lines = text.split("\n")
    slips: dict[str, tomllib.TOMLDecodeError] = {}
    while True:
        try:
            document = tomllib.loads("\n".join(lines))
        except tomllib.TOMLDecodeError as error:
            owners = _job_of_each_line(lines)
            name = _job_at_fault(error, owners)
            if name is None or len(slips) == MOST_SLIPS:
                raise next(iter(slips.values()), error) from None
            slips[name] = error
            table = "\n".join(line for line, owner in zip(lines, owners, strict=True) if owner == name)
            if table.count('"""') % 2 or table.count("'''") % 2:
                raise next(iter(slips.values())) from None  # a long string may run across what looks like a header
            lines = ["" if owner == name else line for line, owner in zip(lines, owners, strict=True)]
        else:
            if slips:
                document["jobs"] = document.get("jobs", {}) | slips
            return document


def _job_of_each_line(lines: list[str]) -> list[str | None]:
    owners: list[str | None] = []
    owner = None
    for line in lines:
        if header := _HEADER.match(line):
            owner = header["quoted"] or header["literal"] or header["bare"]
        owners.append(owner)
    return owners


def _job_at_fault(error: tomllib.TOMLDecodeError, owners: list[str | None]) -> str | None:
    """Return the job in whose table the error is. One at the end of the file could have begun in any."""
    place = re.search(r"\(at line ([0-9]+),", str(error))
    if place is None:
        return None
    number = int(place[1])
    return owners[number - 1]
