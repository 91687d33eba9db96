"""Remembering a queue's words for waiting, which it no longer shows once its last entry has been claimed."""

from collections.abc import Iterable, Iterator

from console.model.evidence import Evidence
from console.model.job import Source
from console.model.notes import Note, WaitingWords, notes_of
from console.model.records import Entry, Phase

MOST_WORDS = 10


def remembered_words(notes: Iterable[Note], source: Source) -> tuple[str, ...]:
    """Return the words that meant waiting, or might have, when the wrapper last saw any in this queue."""
    noted = [note.words for note in notes_of(WaitingWords, notes) if note.queue == _queue_name(source)]
    return noted[-1] if noted else ()


def word_notes(evidence: Evidence, now: float) -> Iterator[WaitingWords]:
    """Make a note for each queue that shows other such words than are remembered."""
    for source, queue in zip(evidence.job.queue, evidence.queues, strict=True):
        words = _words_to_note(queue.items, remembered_words(evidence.stored.notes, source))
        if words:
            yield WaitingWords(evidence.job.name, now, _queue_name(source), words)


def _words_to_note(entries: tuple[Entry, ...], remembered: tuple[str, ...]) -> tuple[str, ...] | None:
    """Return the words to remember from now on, or None if the entries show nothing new."""
    waiting = {entry.status for entry in entries if entry.phase is Phase.WAITING}
    unmapped = {entry.status for entry in entries if entry.phase is Phase.UNKNOWN}
    words = (*sorted(waiting), *sorted(unmapped))[:MOST_WORDS]
    if waiting:
        return None if words == remembered else words
    if unmapped <= set(remembered):
        return None
    # No word that surely means waiting is in sight, so those that are remembered must stay.
    return tuple(dict.fromkeys((*remembered, *words)))[:MOST_WORDS]


def _queue_name(source: Source) -> str:
    return f"{source.path}#{source.records or ''}"
