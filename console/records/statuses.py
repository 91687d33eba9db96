"""What the words in a status field mean."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from console.model.job import Scalar
from console.model.records import Phase
from console.model.vocabulary import ENDED_WORDS, QUEUE_WAITING, STATUS_WORDS
from console.records.faults import abbreviate
from console.records.hints import advise_setting
from console.records.values import EMPTY_WORDS, as_text
from console.text.sanitizing import truncate

# These have a meaning only in a field such as `ok`.
_BOOLEAN_WORDS = dict.fromkeys(("1", "yes", "y", "t"), Phase.OK) | dict.fromkeys(("0", "no", "n", "f"), Phase.FAILED)
_MAX_QUOTED_WORDS = 5
_MAX_QUOTED_LENGTH = 40


class StatusMapping:
    """The meanings of status words: those that the config gives for a source, then ours.

    `phase(word, is_boolean)` looks one up, and remembers the answer.
    """

    def __init__(self, configured: tuple[tuple[str, tuple[Scalar, ...]], ...], is_queue: bool = False) -> None:
        meanings = [(_normalise_word(word), Phase(phase)) for phase, words in configured for word in words]
        meanings.sort(key=lambda meaning: "*" in meaning[0])  # an exact word outranks a glob
        meanings += [(word, Phase(phase)) for phase, words in STATUS_WORDS.items() for word in words]
        if is_queue:
            meanings += [(word, Phase.WAITING) for word in QUEUE_WAITING]
        self._meanings = [*meanings, ("true", Phase.OK), ("false", Phase.FAILED)]
        self.phase = lru_cache(256)(self._find_phase)

    def _find_phase(self, word: str, is_boolean: bool = False) -> Phase | None:
        """Return what a word means, or None if it states no result. In a boolean field, such as `ok`, 1 means yes."""
        word = _normalise_word(word)
        for known, phase in self._meanings:
            matches_glob = "*" in known and word != "" and fnmatchcase(word, known)
            if word == known or matches_glob:
                return phase
        if word in EMPTY_WORDS or word in ENDED_WORDS:
            return None
        if is_boolean:
            return _BOOLEAN_WORDS.get(word, Phase.UNKNOWN)
        return Phase.UNKNOWN

    def completions(self, word: str) -> set[Phase | None]:
        """Return the phases of the known status words that begin with `word`: "fai" gives `{Phase.FAILED}`.

        None in the set stands for a word that states no result, such as "finished".
        """
        beginning = _normalise_word(word).lstrip("\"'")
        meanings = (*self._meanings, *((ended, None) for ended in ENDED_WORDS))
        return {phase for known, phase in meanings if known.startswith(beginning)}


def _normalise_word(word: object) -> str:
    """Return a status in lower case, with `_` between its words. A leading minus sign stays."""
    text = as_text(word).casefold()
    return text[:1] + text[1:].replace(" ", "_").replace("-", "_")


def unknown_status_problems(words: list[str]) -> list[str]:
    """Return one problem for these unknown words, if there are any. Its advice maps them to failure, which is safe."""
    if not words:
        return []
    distinct = list(dict.fromkeys(words))[:_MAX_QUOTED_WORDS]
    quoted = ", ".join(map(_quote, distinct))
    advice = advise_setting("status", {"failed": [_as_config_value(word) for word in distinct]})
    return [f"unknown status {quoted}; say which of ok, failed, running, waiting or skipped it means, {advice}"]


def _quote(word: str) -> str:
    """Spell a status for a message. A number needs no quotes."""
    if word.isdecimal():
        return word
    return f'"{abbreviate(word, _MAX_QUOTED_LENGTH)}"'


def _as_config_value(word: str) -> Scalar:
    """Return a value for the `status` setting that matches this word. A long word is matched by its beginning."""
    if len(word) > _MAX_QUOTED_LENGTH:
        return _escape_glob(truncate(word, _MAX_QUOTED_LENGTH)) + "*"
    if "*" in word:  # a word with a star in it is matched as a glob
        return _escape_glob(truncate(word, _MAX_QUOTED_LENGTH))
    if re.fullmatch(r"0|[1-9][0-9]{0,17}", word):
        return int(word)
    return word


def _escape_glob(text: str) -> str:
    return re.sub(r"([*?[])", r"[\1]", text)
