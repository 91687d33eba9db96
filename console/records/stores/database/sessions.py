"""Asking a server about the sessions and locks that own a queue's entries. No lock is taken, even to try it."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from console.model.evidence import ServerEvidence
from console.model.job import Source
from console.model.records import Owner
from console.records.faults import UnreadableSourceError
from console.records.stores.database.dialect import Dialect, ServerError
from console.records.stores.database.server import as_source_error, server_for

SAME_TIME = 1  # seconds by which two clocks may differ and count as one


def ask_about_owners(source: Source, owners: Sequence[Owner]) -> ServerEvidence:
    """Return what a source's server shows of these owners. If it can't be asked, the result has a `doubt`."""
    assert source.database is not None
    try:
        return server_for(source.database).read(lambda dialect: _ask(dialect, owners))
    except ServerError as error:
        return ServerEvidence(doubt=str(as_source_error(error, source.path)))
    except UnreadableSourceError as error:
        return ServerEvidence(doubt=str(error))


def _ask(dialect: Dialect, owners: Sequence[Owner]) -> ServerEvidence:
    found = ServerEvidence(clock_lag=_clock_lag(dialect))
    numbers = {owner.session for owner in owners if owner.session}
    keys = {owner.lock for owner in owners if owner.lock}
    if (numbers or keys) and dialect.write_rules(None).obstacle:
        return replace(found, doubt="the server is a replica, which shows none of the primary's")
    if numbers:
        sessions = {number: start for number, start in dialect.session_starts().items() if number in numbers}
        found = replace(found, sessions=sessions, why_sessions_are_hidden=dialect.why_sessions_are_hidden())
    if keys:
        found = replace(found, locks=dialect.locks_held(keys))
    return found


def _clock_lag(dialect: Dialect) -> float:
    """Return the whole seconds by which the server's clock is behind ours, or 0 if no difference can be told."""
    before = time.time()
    theirs = dialect.clock()
    after = time.time()
    return 0 if before - SAME_TIME <= theirs <= after + SAME_TIME else round(after - theirs)
