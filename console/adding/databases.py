"""Choosing a new job's sources among the tables of a database server."""

import os
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from console.adding.interview import Interview, chosen_options
from console.adding.roles import LEDGER_WORDS, QUEUE_WORDS
from console.adding.sources import Sources
from console.config import source_places
from console.model.database import dialect_of, passwords_in
from console.model.drafts import Question
from console.model.errors import UsageError
from console.model.job import Database, Role, Source
from console.model.records import Phase
from console.records.claim_columns import is_claim_column
from console.records.faults import SourceBusyError, UnreadableSourceError
from console.records.field_mapping import field_mapping
from console.records.sql.table_choice import suitability
from console.records.stores.database.glimpse import TableGlimpse, glimpse_tables
from console.records.values import as_text, normalise_job_name, value_at

MOST_OFFERED = 20
_DESCRIPTIONS = {"queue": "a queue", "ledger": "a ledger of runs"}


class _Offer(NamedTuple):
    """A table that may be one of the job's sources."""

    table: str
    role: Role
    is_the_jobs: bool  # its name, or a row of it, names the job


def names_a_database(typed: str) -> bool:
    """Return whether what was typed is a database's URL, or `env:NAME` or `file:PATH` for where one is kept."""
    return dialect_of(typed) is not None or (
        bool(re.match(r"(?:env|file):(?!//)", typed)) and not os.path.lexists(typed)
    )


def choose_tables(typed: str, job: str, interview: Interview) -> Sources:
    """Return the sources that a job has in a database, asking which if several tables are likely. Raises UsageError."""
    setting, database = _setting_for(typed)
    try:
        tables = glimpse_tables(database, _may_hold_records)
    except (UnreadableSourceError, SourceBusyError) as error:
        raise UsageError(str(error)) from None
    offers = sorted(filter(None, (_offer_of(table, job) for table in tables)), key=lambda offer: not offer.is_the_jobs)
    if not offers:
        raise UsageError(f"no table that this user may read in {database.name} looks like a queue or a ledger of runs")
    sources: Sources = {}
    for offer in _ask_which(offers[:MOST_OFFERED], job, database, interview):
        sources.setdefault(offer.role, []).append({"database": setting, "records": offer.table})
    return sources


def _setting_for(typed: str) -> tuple[Any, Database]:
    """Return what a config would have under `database`, and the database that it stands for."""
    setting: Any = typed
    if dialect_of(typed) is None:
        place, _, name = typed.partition(":")
        setting = {place: os.path.abspath(os.path.expanduser(name)) if place == "file" else name}
    elif passwords_in(typed):
        raise UsageError(
            "a URL with a password stays out of the config; keep it elsewhere, and give file:PATH or env:NAME"
        )
    try:
        return setting, source_places.database(setting)
    except ValueError:
        raise UsageError(f"{typed} names no file or variable") from None


def _score(columns: tuple[str, ...], role: Role) -> int:
    return suitability(columns, field_mapping(Source(role, ""), None))


def _may_hold_records(name: str, columns: tuple[str, ...]) -> bool:
    """Return whether a table has a status, a time with a result, or a time and a ledger's name."""
    is_called_ledger = not LEDGER_WORDS.isdisjoint(_words_in(name))
    return bool(_score(columns, "queue")) or _score(columns, "ledger") + is_called_ledger > 1


def _offer_of(table: TableGlimpse, job: str) -> _Offer | None:
    """Return what a table would be to the job, or None if its statuses are not those of work, as an order's aren't."""
    words = _words_in(table.name)
    mapping = field_mapping(Source("queue", ""), None)
    columns = mapping.fields_for(table.columns).columns

    def values_of(field: str) -> set[str]:
        return {as_text(value_at(row, columns[field])) for row in table.rows} if field in columns else set()

    role = _role_of(table, words, {mapping.statuses.phase(word) for word in values_of("status")})
    own = normalise_job_name(job)
    is_the_jobs = set(own.split("_")) <= words or own in map(normalise_job_name, values_of("job"))
    return _Offer(table.name, role, is_the_jobs) if role else None


def _role_of(table: TableGlimpse, words: set[str], phases: Collection[Phase | None]) -> Role | None:
    ledger_score = _score(table.columns, "ledger")
    if ledger_score and not LEDGER_WORDS.isdisjoint(words):
        return "ledger"
    is_claimed = any(map(is_claim_column, table.columns))
    if _score(table.columns, "queue") and (is_claimed or not QUEUE_WORDS.isdisjoint(words) or Phase.WAITING in phases):
        return "queue"
    if set(phases) == {Phase.UNKNOWN}:
        return None
    return "ledger" if ledger_score else "queue"


def _words_in(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower()))


def _ask_which(offers: list[_Offer], job: str, database: Database, interview: Interview) -> list[_Offer]:
    """Ask which of several tables are the job's. The default is those that name it, and otherwise none."""
    if len(offers) == 1:
        return offers
    options = tuple(f"{offer.table}, as {_DESCRIPTIONS[offer.role]}" for offer in offers)
    default = " ".join(str(number) for number, offer in enumerate(offers, 1) if offer.is_the_jobs)
    text = f"Which of these tables are {job}'s?"
    question = Question(f"tables:{database.name}", text, options, "Type its number, or several; 0 for none", default)
    chosen = chosen_options(question, interview.reply(question))
    if chosen is None:
        raise UsageError(f"type numbers from 1 to {len(offers)}")
    return [offers[index] for index in chosen]
