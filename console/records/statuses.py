"""What the words in a status field mean."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from console.model.fields import FieldChoice
from console.model.job import Scalar
from console.model.records import Phase
from console.model.vocabulary import ENDED_WORDS, QUEUE_WAITING, STATUS_WORDS
from console.records.faults import abbreviate
from console.records.hints import advise_setting
from console.records.inference.phrases import meaning_of_status
from console.records.values import EMPTY_WORDS, as_flag, as_text
from console.text.sanitizing import truncate

_PHASE_OF_MEANING = {
    "failed": Phase.FAILED,
    "poor": Phase.FAILED,
    "ok": Phase.OK,
    "start": Phase.RUNNING,
    "running": Phase.RUNNING,
    "waiting": Phase.WAITING,
    "skipped": Phase.SKIPPED,
    "ended": None,
}
_HTTP_STATUS = r"(?i:http.?)?([245])[0-9]{2}(?:\.0)?(?: [A-Za-z' -]+)?"
_MAX_QUOTED_WORDS = 5
_MAX_QUOTED_LENGTH = 40


class StatusMapping:
    """The meanings of status words: those that the config gives for a source, then ours.

    `phase(word, is_boolean)` looks one up, and remembers the answer.
    """

    def __init__(self, configured: tuple[tuple[str, tuple[Scalar, ...]], ...], role: str = "ledger") -> None:
        self._role = role
        meanings = [(_normalise_word(word), Phase(phase)) for phase, words in configured for word in words]
        meanings.sort(key=lambda meaning: "*" in meaning[0])  # an exact word outranks a glob
        self._listed = {word: phase for word, phase in meanings if "*" not in word}
        meanings += [(word, Phase(phase)) for phase, words in STATUS_WORDS.items() for word in words]
        if role == "queue":
            meanings += [(word, Phase.WAITING) for word in QUEUE_WAITING]
        self._meanings = [*meanings, ("true", Phase.OK), ("false", Phase.FAILED)]
        self.phase = lru_cache(256)(self._find_phase)

    def _find_phase(self, word: str, is_boolean: bool = False) -> Phase | None:
        """Return what a word means, or None if it states no result. In a boolean field, such as `ok`, 1 means yes."""
        normalised = _normalise_word(word)
        for known, phase in self._meanings:
            matches_glob = "*" in known and normalised != "" and fnmatchcase(normalised, known)
            if normalised == known or matches_glob:
                return phase
        if normalised in EMPTY_WORDS or normalised in ENDED_WORDS:
            return None
        if is_boolean and (flag := as_flag(normalised)) is not None:
            return Phase.OK if flag else Phase.FAILED
        return self._inferred_phase(word)

    def _inferred_phase(self, text: str) -> Phase | None:
        """Return what an HTTP code, a phrase or a word in another language means.

        An entry in a queue is given less benefit of the doubt: "sent" may be half-way, and "not done" may be waiting.
        """
        is_queue = self._role == "queue"
        if http := re.fullmatch(_HTTP_STATUS, text):
            return Phase.UNKNOWN if is_queue else Phase.OK if http[1] == "2" else Phase.FAILED
        meaning = meaning_of_status(text)
        if meaning == "good" and self._role in ("ledger", "heartbeat"):
            return Phase.OK
        if is_queue and meaning in ("poor", "ended"):
            return Phase.UNKNOWN
        return _PHASE_OF_MEANING.get(meaning, Phase.UNKNOWN)

    def is_known(self, word: str) -> bool:
        """Return whether a word is a status that has a meaning."""
        return self.phase(word) is not Phase.UNKNOWN

    def phase_in_other_field(self, word: str) -> Phase | None:
        """Return what a word means outside the status, to which alone the config's numbers and globs apply."""
        normalised = _normalise_word(word)
        if normalised in self._listed and not normalised.lstrip("-").isdecimal():
            return self._listed[normalised]
        return _UNCONFIGURED.phase(word)

    def is_listed_failure(self, word: str) -> bool:
        """Return whether the config lists this very word, which is no number, as a failure."""
        return bool(self._listed) and not word.isdecimal() and self._listed.get(_normalise_word(word)) is Phase.FAILED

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


_UNCONFIGURED = StatusMapping(())


def is_start_word(word: str) -> bool:
    """Return whether a running status says that a run begins, and is not a report of its progress."""
    return meaning_of_status(word) == "start"


def word_choices(words: list[str]) -> tuple[FieldChoice, ...]:
    """Return the settings that would give unknown words each meaning, failure first."""
    values = [_as_config_value(word) for word in words]
    phases = (Phase.FAILED, Phase.OK, Phase.RUNNING, Phase.WAITING, Phase.SKIPPED)
    return tuple(FieldChoice(f"it means {phase}", "status", {phase.value: values}) for phase in phases)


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
