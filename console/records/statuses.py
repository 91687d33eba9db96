"""What status words mean."""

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

_TRUTH = dict.fromkeys(("1", "yes", "y", "t"), Phase.OK) | dict.fromkeys(("0", "no", "n", "f"), Phase.FAILED)


def plain(word: object) -> str:
    text = as_text(word).casefold()
    return text[:1] + text[1:].replace(" ", "_").replace("-", "_")


class StatusMapping:
    """The source's own words, then ours."""

    def __init__(self, mapped: tuple[tuple[str, tuple[Scalar, ...]], ...], is_queue: bool = False) -> None:
        theirs = [(plain(word), Phase(phase)) for phase, words in mapped for word in words]
        ours = [(word, Phase(phase)) for phase, words in STATUS_WORDS.items() for word in words]
        ours += [(word, Phase.WAITING) for word in QUEUE_WAITING if is_queue]
        truth = [("true", Phase.OK), ("false", Phase.FAILED)]
        self._words = sorted(theirs, key=lambda pair: "*" in pair[0]) + ours + truth
        self.phase = lru_cache(256)(self._phase)

    def _phase(self, word: str, boolean: bool = False) -> Phase | None:
        """None when the word states no result. `boolean` is for a field such as `ok`, where 1 means yes."""
        word = plain(word)
        for known, phase in self._words:
            if word == known or ("*" in known and word and fnmatchcase(word, known)):
                return phase
        if word in EMPTY_WORDS or word in ENDED_WORDS:
            return None
        return _TRUTH.get(word, Phase.UNKNOWN) if boolean else Phase.UNKNOWN

    def completions(self, word: str) -> set[Phase | None]:
        """Return the meanings of the words that we know and that begin with this one."""
        word = plain(word).lstrip("\"'")
        words = (*self._words, *((ended, None) for ended in ENDED_WORDS))
        return {phase for known, phase in words if known.startswith(word)}


def unknown_words(words: list[str]) -> list[str]:
    """Return the problem with these statuses. Its advice maps them to failure, which is safe if it is wrong."""
    if not words:
        return []
    distinct = list(dict.fromkeys(words))[:5]
    spelled = ", ".join(word if word.isdecimal() else f'"{abbreviate(word, 40)}"' for word in distinct)
    mapping = advise_setting("status", {"failed": [_as_mapped(word) for word in distinct]})
    return [f"unknown status {spelled}; say which of ok, failed, running, waiting or skipped it means, {mapping}"]


def _as_mapped(word: str) -> Scalar:
    if len(word) > 40 or "*" in word:  # a word with a star in it is matched as a glob
        return re.sub(r"([*?[])", r"[\1]", truncate(word, 40)) + "*" * (len(word) > 40)
    return int(word) if re.fullmatch(r"0|[1-9][0-9]{0,17}", word) else word
