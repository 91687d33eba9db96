"""Remembering a queue's words for waiting, which it no longer shows once its last entry has been claimed."""

from collections.abc import Iterable, Iterator

import msgspec

from console.model.evidence import Evidence
from console.model.job import Source
from console.model.records import Note, Phase

MOST_WORDS = 10


def remembered_words(notes: Iterable[Note], source: Source) -> tuple[str, ...]:
    """Return the words that meant waiting, or might have, when the wrapper last saw any in this queue."""
    texts = [note.text for note in notes if note.kind == "waiting" and note.subject == _subject(source)]
    return msgspec.json.decode(texts[-1], type=tuple[str, ...]) if texts else ()


def word_notes(evidence: Evidence, now: float) -> Iterator[Note]:
    """Make a note for each queue that shows other such words than are remembered."""
    for source, queue in zip(evidence.job.queue, evidence.queues, strict=True):
        waiting = {entry.status for entry in queue.items if entry.phase is Phase.WAITING}
        unmapped = {entry.status for entry in queue.items if entry.phase is Phase.UNKNOWN}
        words = (*sorted(waiting), *sorted(unmapped))[:MOST_WORDS]
        known = remembered_words(evidence.own.notes, source)
        is_news = words != known if waiting else not unmapped <= set(known)
        if is_news:
            kept = words if waiting else tuple(dict.fromkeys((*known, *words)))[:MOST_WORDS]
            yield Note(evidence.job.name, "waiting", now, _subject(source), msgspec.json.encode(kept).decode())


def _subject(source: Source) -> str:
    return f"{source.path}#{source.records or ''}"
