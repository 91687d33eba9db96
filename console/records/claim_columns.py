"""Telling by their names which columns of a queue say who holds an entry, and since when."""

import re
from functools import lru_cache

from console.records.values import Record, as_text, normalise_name

# A bare `worker`, `owner`, `host` or `lock` is not among them: that is as often what to run, for whom, or where.
_CLAIM = (
    r"(?:locked|claimed|reserved|leased|acquired|taken|picked(?:up)?)(?:by(?:id)?|at|on|until|till)"
    r"|(?:is)?(?:locked|claimed|reserved|leased)"
    r"|(?:lock|claim|lease)(?:owner|holder|token|time|until|expiry|expires(?:at)?|expiration)"
    r"|worker(?:id|pid|host|hostname)|(?:last)?heartbeat(?:at)?|(?:pg)?backendpid"
)
_ATTEMPTS = r"(?:num)?(?:attempts?|tries|retries|retry)(?:count|made)?"


@lru_cache(1024)
def is_claim_column(name: str) -> bool:
    """Return whether a column is part of a worker's claim, as `locked_by` is, so that a reset should empty it."""
    return bool(re.fullmatch(_CLAIM, normalise_name(name)))


@lru_cache(1024)
def is_about_claim(name: str) -> bool:
    """Return whether a column changes when an entry is claimed again: it is part of the claim, or counts attempts."""
    return is_claim_column(name) or bool(re.fullmatch(_ATTEMPTS, normalise_name(name)))


def claim_in(record: Record) -> tuple[tuple[str, str], ...]:
    """Return the name and the value of each of a row's columns that is about its claim, and is not empty."""
    return tuple((name, as_text(value)) for name, value in record.items() if value is not None and is_about_claim(name))
