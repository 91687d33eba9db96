"""What a reset's plan says of the status word that it would write."""

import re
from collections.abc import Iterator, Sequence

from console.actions.planning import blocking_guard, passing_guard
from console.actions.reset.leftovers import EntryMove
from console.model.job import Job, Source
from console.model.plan import Guard, Request
from console.model.records import Location, Phase
from console.records.edits.own_way import takes_status
from console.records.edits.status_word import StatusWord, WordBasis
from console.records.faults import UnreadableSourceError
from console.records.hints import config_line, toml_key
from console.records.stores import store_for
from console.records.values import as_text

GUARD_NAME = "status word"
CANDIDATES_SHOWN = 5
HOW_LEARNED = {
    WordBasis.DEFAULT: "it is the column's default",
    WordBasis.CHECK: "the column's CHECK or type allows no other word for that",
    WordBasis.FOLDERS: "the queue has a folder of that name",
    WordBasis.LISTS: "the queue has a list of that name",
}


def word_guards(job: Job, request: Request, entries: Sequence[EntryMove]) -> Iterator[Guard]:
    """Yield guards on the status word, like "pending", that the reset would write to each queue.

    A word that is unclear or can't be used blocks the plan. Any other word gets a passing guard that says where it came
    from, unless it came from the config or from the queue's other entries.
    """
    config_key = request.new_phase.value
    meaning = "done" if request.new_phase is Phase.OK else config_key
    statuses = {move.source: move.new_status for move in entries if takes_status(move.source)}
    locations = {move.source: move.location for move in entries}
    for source, status in statuses.items():
        if status.basis is WordBasis.CONFIG and (allowed := _words_allowed_instead(source, locations[source], status)):
            words = ", ".join(allowed)
            yield blocking_guard(
                GUARD_NAME, f'the table allows only {words}, and not "{status.word}"; correct `status`'
            )
        if status.basis is WordBasis.UNCLEAR:
            line = _config_line(source, config_key, status)
            advice = _advice_on_unclear_word(source, status, meaning)
            yield blocking_guard(GUARD_NAME, f"{advice} in [jobs.{toml_key(job.name)}]: {line}")
        elif status.basis is WordBasis.UNREAD:
            yield blocking_guard(GUARD_NAME, f"{source.path} could not be read for its word for {meaning}; try again")
        elif status.basis is WordBasis.NO_FOLDER:
            advice = "create it, or name the right one in `status`"
            yield blocking_guard(GUARD_NAME, f"there is no folder {_status_folder(source, status)}; {advice}")
        elif status.basis is WordBasis.NO_LIST:
            advice = "add it, or name the right one in `status`"
            yield blocking_guard(GUARD_NAME, f'{source.path} has no list called "{status.word}"; {advice}')
        elif status.basis is WordBasis.ASSUMED:
            evidence = f'"{status.word}" is assumed, since nothing in {source.path} shows its word for {meaning}'
            yield passing_guard(GUARD_NAME, evidence)
        elif status.basis in HOW_LEARNED:
            yield passing_guard(GUARD_NAME, f'"{status.word}" means {meaning}: {HOW_LEARNED[status.basis]}')


def _words_allowed_instead(source: Source, location: Location, status: StatusWord) -> tuple[str, ...]:
    """Return the words that a server's table allows, if the config's word is not among them. Else return none."""
    if source.is_on_disk:
        return ()
    try:
        allowed = store_for(location.format).declared_statuses(source, location).allowed or ()
    except UnreadableSourceError:  # the server will refuse a wrong word
        return ()
    return () if as_text(status.word) in ("", *allowed) else allowed


def _status_folder(source: Source, status: StatusWord) -> str:
    """Return the folder in which a queue of files keeps the entries that have this status."""
    before, _, after = source.path.partition("{status}")
    return f"{before}{status.word}{after.partition('/')[0]}"


def _advice_on_unclear_word(source: Source, status: StatusWord, meaning: str) -> str:
    """Say why the word is unclear, in words that lead up to the config line that would settle it."""
    if status.candidates:
        words = " or ".join(f'"{word}"' for word in status.candidates[:CANDIDATES_SHOWN])
        return f'the word for {meaning} in {source.path} may be {words}. If it is "{status.word}", set this'
    return f'nothing shows the word for {meaning} in {source.path}, and "{status.word}" does not fit. Put it for WORD'


def _config_line(source: Source, config_key: str, status: StatusWord) -> str:
    """Return a `queue` setting for the operator to paste, with the likeliest word first under `config_key`."""
    word = status.candidates[0] if status.candidates else "WORD"
    is_number = re.fullmatch(r"-?[1-9][0-9]*|0", word)
    words = dict(source.status)
    words[config_key] = (int(word) if is_number else word, *words.get(config_key, ()))
    return config_line(source, "status", words)
