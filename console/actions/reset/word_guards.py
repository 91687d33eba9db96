"""What a reset's plan says of the status word that it would write."""

import re
from collections.abc import Iterator, Sequence

from console.actions.reset.leftovers import Requeue
from console.model.job import Job, Source
from console.model.plan import Guard, GuardResult, Request
from console.records.edits.status_word import StatusWord, WordBasis
from console.records.hints import config_line, toml_key

NAME = "status word"
SHOWN = 5  # candidates
_LEARNED = {
    WordBasis.DEFAULT: "it is the column's default",
    WordBasis.CHECK: "the column's CHECK allows no other word for that",
    WordBasis.FOLDERS: "the queue has a folder of that name",
}


def word_guards(job: Job, request: Request, requeues: Sequence[Requeue]) -> Iterator[Guard]:
    """Block a word that is unclear, and say where one came from unless it is the config's or the other entries'."""
    key, meaning = ("ok", "done") if request.to_done else ("waiting", "waiting")
    for source, status in {each.source: each.status for each in requeues}.items():
        if status.basis is WordBasis.UNCLEAR:
            line = _config_line(source, key, status.candidates[0] if status.candidates else "WORD")
            yield Guard(
                NAME, GuardResult.BLOCKED, f"{_doubt(source, status, meaning)} in [jobs.{toml_key(job.name)}]: {line}"
            )
        elif status.basis is WordBasis.UNREAD:
            yield Guard(
                NAME, GuardResult.BLOCKED, f"{source.path} could not be read for its word for {meaning}; try again"
            )
        elif status.basis is WordBasis.NO_FOLDER:
            before, _, after = source.path.partition("{status}")
            folder = f"{before}{status.word}{after.partition('/')[0]}"
            yield Guard(
                NAME, GuardResult.BLOCKED, f"there is no folder {folder}; create it, or name the right one in `status`"
            )
        elif status.basis is WordBasis.ASSUMED:
            told = f'"{status.word}" is assumed, since nothing in {source.path} shows its word for {meaning}'
            yield Guard(NAME, GuardResult.PASS, told)
        elif status.basis in _LEARNED:
            yield Guard(NAME, GuardResult.PASS, f'"{status.word}" means {meaning}: {_LEARNED[status.basis]}')


def _doubt(source: Source, status: StatusWord, meaning: str) -> str:
    if not status.candidates:
        return (
            f'nothing shows the word for {meaning} in {source.path}, and "{status.word}" does not fit. Put it for WORD'
        )
    words = " or ".join(f'"{word}"' for word in status.candidates[:SHOWN])
    return f'the word for {meaning} in {source.path} may be {words}. If it is "{status.word}", set this'


def _config_line(unclear: Source, key: str, word: str) -> str:
    """Write the job's whole `queue` setting, with the word first among those for its status."""
    status = dict(unclear.status)
    status[key] = (int(word) if re.fullmatch(r"-?[1-9][0-9]*|0", word) else word, *status.get(key, ()))
    return config_line(unclear, "status", status)
