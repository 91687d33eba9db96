"""Building the queries that every kind of database is asked. Names come quoted, and values are always parameters."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from console.model.records import TimeWindow
from console.records.rows import Address
from console.records.sql.parameters import Parameters
from console.records.tables.index import ROWS_BEFORE, epoch_unit
from console.records.values import Record
from console.text.times import EARLIEST
from console.text.words import iso

WESTMOST = 13 * 3600  # how far a local date can lag UTC

Quote = Callable[[str], str]
LowerBound = Callable[[float], object]  # gives a value of a time column that sorts before every time from this one on


def quote(name: str) -> str:
    """Quote the name of a table or a column as the SQL standard does."""
    return '"' + name.replace('"', '""') + '"'


def is_select(records: str) -> bool:
    """Return whether a source's `records` is a query, and not the name of a table."""
    return bool(re.match(r"(?:\s|--[^\n]*\n)*(?:select|with)\s", records, re.I))


def as_subquery(select: str) -> str:
    """Put a query in brackets, on lines of its own so that a comment at its end hides nothing."""
    return f"(\n{select.strip().rstrip(';')}\n)"


def key_of(address: Address) -> Record:
    """Return the columns that pick the row at an address, with its values in them."""
    return dict(zip(map(str, address[1::2]), address[2::2], strict=True))


def key_condition(key: Record, quote: Quote) -> tuple[str, Parameters]:
    """Return the condition that picks a row by its key, and its parameters."""
    condition = " AND ".join(f"{quote(name)} = :key{number}" for number, name in enumerate(key))
    return condition, {f"key{number}": value for number, value in enumerate(key.values())}


def distinct_by_steps(table: str, column: str, condition: str = "1 = 1") -> str:
    """Build a query that steps through an index from each value of a column to the next. DISTINCT reads it all."""
    least = f"SELECT {column} FROM {table} WHERE {condition} AND {column}"
    return f"""
        WITH RECURSIVE runroll_values(runroll_value) AS (
            SELECT ({least} IS NOT NULL ORDER BY {column} LIMIT 1)
            UNION ALL SELECT ({least} > runroll_value ORDER BY {column} LIMIT 1)
            FROM runroll_values WHERE runroll_value IS NOT NULL
        )
        SELECT runroll_value FROM runroll_values
        WHERE runroll_value IS NOT NULL
            OR EXISTS (SELECT 1 FROM ({least} IS NULL ORDER BY {column} LIMIT 1) AS empty)
    """


class WindowClauses(NamedTuple):
    """The rows of one job that a time window may need, as clauses that each begin with FROM.

    A database is trusted only to pass over times that are well-formed and clearly old. All others, empty ones too, are
    fetched and parsed. The parameters are those of `window_parameters`.
    """

    recent: str
    kept: str  # the last few before the window
    untimed: str
    malformed: str
    first: str  # the oldest, which one of the others may give too

    @classmethod
    def of(cls, rows_of_job: str, time: str) -> "WindowClauses":
        """Build the clauses from `FROM table WHERE condition`, and the column of times."""
        rows = f"{rows_of_job} AND {time}"
        last_kept = f"coalesce({last_kept_time(rows_of_job, time)}, :oldest)"
        return cls(
            recent=f"{rows} >= :recent",
            kept=f"{rows} >= {last_kept} AND {time} < :recent",
            untimed=f"{rows} IS NULL",
            malformed=f"{rows} < :oldest",
            first=f"{rows} >= :oldest ORDER BY {time} LIMIT 1",
        )


def last_kept_time(rows_of_job: str, time: str) -> str:
    """Build the subquery for the time of the oldest row that is kept before a window, or NULL if there are too few.

    It is a time, and not a row, so that rows with equal times all come.
    """
    older = f"SELECT {time} {rows_of_job} AND {time} >= :oldest AND {time} < :recent"
    return f"({older} ORDER BY {time} DESC LIMIT 1 OFFSET :keep)"


def first_time(rows_of_job: str, time: str) -> str:
    """Build the subquery for the oldest well-formed time."""
    return f"(SELECT {time} {rows_of_job} AND {time} >= :oldest ORDER BY {time} LIMIT 1)"


def window_parameters(window: TimeWindow, lower_bound: LowerBound) -> Parameters:
    """Return the parameters of `WindowClauses` for a window."""
    since = max(EARLIEST, min(window.since, window.until or window.since))
    return {"oldest": lower_bound(EARLIEST), "recent": lower_bound(since), "keep": window.keep + ROWS_BEFORE}


def lower_bound_like(latest: str | float) -> LowerBound | None:
    """Return the bound for a column of text or numbers with this latest time, or None if such times don't sort."""
    if not isinstance(latest, str):
        return partial(_as_epoch, epoch_unit(latest))
    if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", latest):
        return date_before
    return None


@lru_cache(64)
def date_before(time: float) -> str:
    """Return a date that sorts before every time after this one, in whatever zone that is written."""
    return iso(time - WESTMOST)[:10]


def _as_epoch(unit: int, time: float) -> int:
    """Convert seconds since the epoch to a table's units, of which `unit` make a second."""
    return int(time * unit)
