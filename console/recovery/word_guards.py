"""What a reset's plan says of the status word that it would write."""

import json
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import fields, replace

from console.model.job import Job, Source
from console.model.plan import Check, Guard, Request
from console.recovery.leftovers import Requeue
from console.rules.status_word import Basis, StatusWord

NAME = "status word"
SHOWN = 5  # candidates
_LEARNED = {
    Basis.DEFAULT: "it is the column's default",
    Basis.CHECK: "the column's CHECK allows no other word for that",
    Basis.FOLDERS: "the queue has a folder of that name",
}


def word_guards(job: Job, request: Request, requeues: Sequence[Requeue]) -> Iterator[Guard]:
    """Block a word that is unclear, and say where one came from unless it is the config's or the other entries'."""
    key, meaning = ("ok", "done") if request.to_done else ("waiting", "waiting")
    for source, status in {each.source: each.status for each in requeues}.items():
        if status.basis is Basis.UNCLEAR:
            line = _config_line(job, source, key, status.candidates[0] if status.candidates else "WORD")
            yield Guard(NAME, Check.BLOCKED, f"{_doubt(source, status, meaning)} in [jobs.{_key(job.name)}]: {line}")
        elif status.basis is Basis.UNREAD:
            yield Guard(NAME, Check.BLOCKED, f"{source.path} could not be read for its word for {meaning}; try again")
        elif status.basis is Basis.NO_FOLDER:
            before, _, after = source.path.partition("{status}")
            folder = f"{before}{status.word}{after.partition('/')[0]}"
            yield Guard(
                NAME, Check.BLOCKED, f"there is no folder {folder}; create it, or name the right one in `status`"
            )
        elif status.basis is Basis.ASSUMED:
            told = f'"{status.word}" is assumed, since nothing in {source.path} shows its word for {meaning}'
            yield Guard(NAME, Check.PASS, told)
        elif status.basis in _LEARNED:
            yield Guard(NAME, Check.PASS, f'"{status.word}" means {meaning}: {_LEARNED[status.basis]}')


def _doubt(source: Source, status: StatusWord, meaning: str) -> str:
    if not status.candidates:
        return (
            f'nothing shows the word for {meaning} in {source.path}, and "{status.word}" does not fit. Put it for WORD'
        )
    words = " or ".join(f'"{word}"' for word in status.candidates[:SHOWN])
    return f'the word for {meaning} in {source.path} may be {words}. If it is "{status.word}", set this'


def _config_line(job: Job, unclear: Source, key: str, word: str) -> str:
    """Write the job's whole `queue` setting, with the word first among those for its status."""
    status = dict(unclear.status)
    status[key] = (int(word) if re.fullmatch(r"-?[1-9][0-9]*|0", word) else word, *status.get(key, ()))
    mapped = replace(unclear, status=tuple(status.items()))
    tables = [_table(mapped if source == unclear else source) for source in job.queue]
    return f"queue = {_toml(tables if len(tables) > 1 else tables[0])}"


def _table(source: Source) -> dict[str, object]:
    """Turn a source back into the settings that it was made from."""
    table: dict[str, object] = {}
    for field in fields(Source):
        value = getattr(source, field.name)
        if field.name not in ("role", "job_timezone") and value != field.default:
            table[field.name] = dict(value) if isinstance(value, tuple) else value
    return table


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)
