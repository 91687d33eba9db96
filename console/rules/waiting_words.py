"""Remembering a queue's words for waiting, which it no longer shows once its last entry has been claimed."""

from collections.abc import Iterable, Iterator

from console.model.evidence import Evidence
from console.model.job import Source
from console.model.notes import Note, WaitingWords, notes_of
from console.model.records import Entry, Phase

MOST_WORDS = 10


def remembered_words(notes: Iterable[Note], source: Source) -> tuple[str, ...]:
    """Return the status words, such as "pending", that the wrapper last noted as meaning waiting in this queue.

    Words of unknown meaning are among them. The result is empty if none were noted.
    """
    noted = [note.words for note in notes_of(WaitingWords, notes) if note.queue == _queue_name(source)]
    return noted[-1] if noted else ()


def word_notes(evidence: Evidence, now: float) -> Iterator[WaitingWords]:
    """Yield a note for each queue that is seen for the first time, or whose words for waiting have changed."""
    for source, queue in zip(evidence.job.queue, evidence.queues, strict=True):
        words = _words_to_note(queue.items, remembered_words(evidence.stored.notes, source))
        is_first_sight = queue.report.readable and not was_seen(evidence.stored.notes, source)
        if words or is_first_sight:
            yield WaitingWords(evidence.job.name, now, _queue_name(source), words or ())


def was_seen(notes: Iterable[Note], source: Source) -> bool:
    """Return whether the wrapper has ever read this queue."""
    return any(note.queue == _queue_name(source) for note in notes_of(WaitingWords, notes))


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
    """Return the name under which a queue's words are noted: its path, `#`, and its `records` setting."""
    return f"{source.path}#{source.records or ''}"
