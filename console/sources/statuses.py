"""What status words mean."""

from fnmatch import fnmatchcase
from functools import lru_cache

from console.model.job import Scalar
from console.model.records import Phase
from console.rules.vocabulary import ENDED_WORDS, QUEUE_WAITING, WORDS
from console.sources.faults import brief
from console.sources.values import EMPTY, as_text

_TRUTH = dict.fromkeys(("1", "yes", "y", "t"), Phase.OK) | dict.fromkeys(("0", "no", "n", "f"), Phase.FAILED)


def plain(word: object) -> str:
    text = as_text(word).casefold()
    return text[:1] + text[1:].replace(" ", "_").replace("-", "_")


class Statuses:
    """The source's own words, then ours."""

    def __init__(self, mapped: tuple[tuple[str, tuple[Scalar, ...]], ...], is_queue: bool = False) -> None:
        theirs = [(plain(word), Phase(phase)) for phase, words in mapped for word in words]
        ours = [(word, Phase(phase)) for phase, words in WORDS.items() for word in words]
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
        if word in EMPTY or word in ENDED_WORDS:
            return None
        return _TRUTH.get(word, Phase.UNKNOWN) if boolean else Phase.UNKNOWN

    def completions(self, word: str) -> set[Phase | None]:
        """Return the meanings of the words that we know and that begin with this one."""
        word = plain(word).lstrip("\"'")
        words = (*self._words, *((ended, None) for ended in ENDED_WORDS))
        return {phase for known, phase in words if known.startswith(word)}


def unknown_words(words: list[str]) -> list[str]:
    """The problem with these statuses, giving the mapping that would fix it."""
    if not words:
        return []
    distinct = [brief(word, 40) for word in dict.fromkeys(words)][:5]
    spelled = ", ".join(word if word.isdecimal() else f'"{word}"' for word in distinct)
    return [
        f"unknown status {spelled}; say what it means, like status = {{ ok = [{spelled}] }}"
        " (or failed, running, waiting, skipped)"
    ]
