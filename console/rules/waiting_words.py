"""Remembering a queue's words for waiting, which it no longer shows once its last entry has been claimed."""

from collections.abc import Iterable, Iterator

from console.model.evidence import Evidence
from console.model.job import Source
from console.model.notes import Note, WaitingWords, notes_of
from console.model.records import Phase

MOST_WORDS = 10


def remembered_words(notes: Iterable[Note], source: Source) -> tuple[str, ...]:
    """Return the words that meant waiting, or might have, when the wrapper last saw any in this queue."""
    seen = [note.words for note in notes_of(WaitingWords, notes) if note.queue == _subject(source)]
    return seen[-1] if seen else ()


def word_notes(evidence: Evidence, now: float) -> Iterator[WaitingWords]:
    """Make a note for each queue that shows other such words than are remembered."""
    for source, queue in zip(evidence.job.queue, evidence.queues, strict=True):
        waiting = {entry.status for entry in queue.items if entry.phase is Phase.WAITING}
        unmapped = {entry.status for entry in queue.items if entry.phase is Phase.UNKNOWN}
        words = (*sorted(waiting), *sorted(unmapped))[:MOST_WORDS]
        known = remembered_words(evidence.own.notes, source)
        is_news = words != known if waiting else not unmapped <= set(known)
        if is_news:
            kept = words if waiting else tuple(dict.fromkeys((*known, *words)))[:MOST_WORDS]
            yield WaitingWords(evidence.job.name, now, _subject(source), kept)


def _subject(source: Source) -> str:
    return f"{source.path}#{source.records or ''}"
