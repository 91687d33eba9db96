"""Gathering what a queue shows of its own status words, from which `rules/status_word.py` chooses one to write."""

import re
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from console.host.sqlite.reader import DatabaseBusyError, LockFreeReader
from console.model.job import Source
from console.model.records import Entry, Location, Phase, Reading
from console.records.edits import whole_files as folders
from console.records.edits.jsonfiles import line_rows
from console.records.edits.status_word import StatusWord, WordBasis, WordEvidence, choose_word, unread_word
from console.records.edits.update import PATIENCE
from console.records.entries import entry_from_record
from console.records.faults import UnreadableSourceError
from console.records.field_mapping import IMPLIED, field_mapping
from console.records.files import open_source_file, stat_file
from console.records.reader import SourceReader
from console.records.values import as_text

_LITERAL = r"'(?:[^']|'')*'|-?[0-9]+\b"
_COMMENT_OR_LITERAL = rf"({_LITERAL})|--[^\n]*|/\*.*?\*/"


def learn_status_word(
    source: Source, phase: Phase, queue: Reading[Entry], job: str, seen: tuple[str, ...]
) -> StatusWord:
    """Learn the word for waiting, or for done, in a queue that has an entry in processing.

    `seen` are the words for waiting that it showed earlier, which count if it shows none now.
    """
    if phase is not Phase.WAITING or any(entry.phase is phase for entry in queue.items):
        seen = ()
    try:
        return _learn(source, phase, queue, job, seen)
    except (OSError, UnreadableSourceError, sqlite3.Error, DatabaseBusyError):
        return unread_word(phase)


def _learn(source: Source, phase: Phase, queue: Reading[Entry], job: str, seen: tuple[str, ...]) -> StatusWord:
    phase_of = field_mapping(source, "").statuses.phase
    location = next(entry.location for entry in queue.items if entry.phase is Phase.RUNNING)
    configured = tuple(word for word in dict(source.status).get(phase, ()) if "*" not in str(word))
    signs = WordEvidence(configured, (*_used(queue.items), *seen), folders=folders.existing_statuses(source.path))
    if location.format == "sqlite" and not configured:
        default, allowed = _declared(location)
        signs = signs._replace(default=default, allowed=allowed)
    chosen = choose_word(phase, signs, phase_of)
    if chosen.basis is not WordBasis.ASSUMED:
        return chosen
    others = _passed_over(source, queue, location, job)
    return choose_word(phase, signs._replace(used=_used([*queue.items, *others])), phase_of)


def _used(entries: Sequence[Entry]) -> tuple[str, ...]:
    return tuple(word for word, _ in Counter(entry.status for entry in entries).most_common())


def _passed_over(source: Source, queue: Reading[Entry], location: Location, job: str) -> Sequence[Entry]:
    """Read the records that are not among the job's entries: other jobs', and earlier lines in a log of changes."""
    if location.format == "jsonl":
        with open_source_file(location.path) as file:
            rows = line_rows(file.read(), stat_file(location.path, source.path))
        layout = field_mapping(source, "jsonl")
        return [entry for row in rows if (entry := entry_from_record(row, layout, "jsonl")).status]
    is_shared = source.where or "where" in dict(queue.report.inferred)
    if not is_shared:
        return ()
    fields = (*(pair for pair in source.fields if pair[0] != "job"), ("job", IMPLIED))  # which no record has
    return SourceReader().entries(replace(source, where=(), fields=fields), job).items


def _declared(location: Location) -> tuple[str | None, tuple[str, ...] | None]:
    """Read the status column's default, and the words that its CHECK allows."""
    if not (location.address and location.status_field):
        return None, None
    table, column = str(location.address[0]), location.status_field

    def read(connection: sqlite3.Connection) -> tuple[list[tuple[str | None]], list[tuple[str]]]:
        defaults = connection.execute("SELECT dflt_value FROM pragma_table_info(?) WHERE name = ?", (table, column))
        definitions = connection.execute("SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?", (table,))
        return defaults.fetchall(), definitions.fetchall()

    with closing(LockFreeReader(location.path)) as peek:
        defaults, definitions = peek.read(read, PATIENCE)
    if not (defaults and definitions):
        return None, None
    return _default_word(defaults[0][0] or ""), _allowed_words(definitions[0][0], column)


def _default_word(sql: str) -> str | None:
    """Return a default that is a plain value. SQLite also takes a word in double quotes, or in none, for text."""
    sql = sql.strip("() ")
    if re.fullmatch(_LITERAL, sql):
        return _unquoted(sql)
    word = re.fullmatch(r'"([^"]*)"|(?!null$|current_)(\w+)', sql, re.I)
    return word[1] or word[2] if word else None


def _allowed_words(definition: str, column: str) -> tuple[str, ...] | None:
    """Return the words in `CHECK (status IN ('a', 'b'))` or `CHECK (status = 'a' OR status = 'b')`."""
    definition = re.sub(_COMMENT_OR_LITERAL, lambda found: found[1] or " ", definition, flags=re.S)
    name = rf"""[\s(]*["`\[]?{re.escape(column)}["`\]]?\s*"""
    value = rf'(?:{_LITERAL}|"[^"]*")'
    test = rf"{name}(?:IN\s*\((?:\s*{value}\s*,?)+\)|==?\s*{value}|IS\s+NULL)"
    check = re.search(rf"\bCHECK\s*\(({test}(?:[\s)]*OR{test})*)\s*\)(?![\s)]*OR\b)", definition, re.I)
    if check is None:
        return None
    words = (_unquoted(literal) for literal in re.findall(value, check[1]) if literal.lower() != f'"{column.lower()}"')
    return tuple(dict.fromkeys(words)) or None


def _unquoted(literal: str) -> str:
    if literal[0] in "'\"":
        return as_text(literal[1:-1].replace("''", "'"))
    return literal
