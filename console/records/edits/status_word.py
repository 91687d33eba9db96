"""Choosing the status word that a reset writes. A word that the queue's workers don't know strands the entry."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from console.model.job import Scalar
from console.model.records import Phase
from console.model.vocabulary import ENDED_WORDS, LIKELY_WORDS

_USUAL = {Phase.WAITING: "pending", Phase.OK: "done"}

PhaseOf = Callable[[str], Phase | None]  # None for a word that states no result, such as an empty one


class WordBasis(Enum):
    CONFIG = auto()
    ENTRIES = auto()
    DEFAULT = auto()
    CHECK = auto()
    FOLDERS = auto()
    ASSUMED = auto()  # there is no sign at all
    UNCLEAR = auto()  # the word is only the likeliest, and must not be written
    NO_FOLDER = auto()  # there is nowhere to move the entry
    UNREAD = auto()  # the signs could not be read


class WordEvidence(NamedTuple):
    configured: tuple[Scalar, ...]  # for this phase
    used: tuple[str, ...]  # by the entries, the commonest first
    default: str | None = None  # of the status column
    allowed: tuple[str, ...] | None = None  # by the column's CHECK
    folders: list[str] | None = None  # the status folders that exist


class StatusWord(NamedTuple):
    word: Scalar
    basis: WordBasis
    candidates: tuple[str, ...] = ()  # when it is unclear: the words that it might be, the likeliest first


def choose_word(phase: Phase, signs: WordEvidence, phase_of: PhaseOf) -> StatusWord:
    """Choose the word for waiting or for done: from the config, else from the signs if they agree on one."""
    chosen = _choose(phase, signs, phase_of)
    lacks_folder = signs.folders is not None and str(chosen.word) not in signs.folders
    if lacks_folder and chosen.basis is not WordBasis.UNCLEAR:
        return StatusWord(chosen.word, WordBasis.NO_FOLDER)
    return chosen


def unread_word(phase: Phase) -> StatusWord:
    """Stand in for the word of a queue whose signs could not be read."""
    return StatusWord(_USUAL[phase], WordBasis.UNREAD)


def _choose(phase: Phase, signs: WordEvidence, phase_of: PhaseOf) -> StatusWord:
    if (configured := _configured(signs)) is not None:
        return StatusWord(configured, WordBasis.CONFIG)
    default = signs.default if phase is Phase.WAITING else None
    listed = signs.allowed or signs.folders or ()
    words = _distinct([*([] if default is None else [default]), *signs.used, *listed])
    known = [word for word in words if phase_of(word) is phase]
    unmapped = [word for word in words if word not in known and _might_mean(word, phase, phase_of)]
    likely = [word for word in unmapped if _plain(word) in LIKELY_WORDS[phase]]
    candidates = _distinct([*known, *likely, *unmapped])

    used = {word.lower() for word in signs.used}
    in_use = [word for word in (*known, *likely) if word.lower() in used]
    if default is not None and default in candidates:
        is_only_sign = len(candidates) == 1 or (default in known and not in_use)
        if is_only_sign or default in in_use:
            return StatusWord(default, WordBasis.DEFAULT)
    elif len(in_use) == 1 and in_use[0] in known:
        return StatusWord(in_use[0], WordBasis.ENTRIES)
    elif len(known) == 1 and not likely and not any(word.lower() in used for word in unmapped):
        return StatusWord(known[0], WordBasis.CHECK if signs.allowed else WordBasis.FOLDERS)

    usual = _usual(phase, signs.used)
    if candidates:
        return StatusWord(candidates[0], WordBasis.UNCLEAR, tuple(candidates))
    takes_any_word = not signs.allowed and not all(word.lstrip("-").isdecimal() for word in signs.used)
    return StatusWord(usual, WordBasis.ASSUMED if takes_any_word else WordBasis.UNCLEAR)


def _configured(signs: WordEvidence) -> Scalar | None:
    """Return the first word in the config, or among folders the first that has one, spelled as the folder is."""
    for word in signs.configured:
        for folder in signs.folders or ():
            if folder.lower() == str(word).lower():
                return folder
    return next(iter(signs.configured), None)


def _might_mean(word: str, phase: Phase, phase_of: PhaseOf) -> bool:
    """Tell whether a word is unmapped, and not plainly a word for something else."""
    if phase_of(word) not in (None, Phase.UNKNOWN):
        return False
    if _plain(word) in ENDED_WORDS:
        return phase is Phase.OK
    if phase_of(word) is None:  # no status at all
        return phase is Phase.WAITING
    return not any(_plain(word) in words for other, words in LIKELY_WORDS.items() if other != phase)


def _usual(phase: Phase, used: tuple[str, ...]) -> str:
    if all(word.isupper() for word in used):
        return _USUAL[phase].upper()
    if all(word[:1].isupper() for word in used):
        return _USUAL[phase].title()
    return _USUAL[phase]


def _distinct(words: Iterable[str]) -> list[str]:
    """Keep the first spelling of each word."""
    spellings: dict[str, str] = {}
    for word in words:
        spellings.setdefault(word.lower(), word)
    return list(spellings.values())


def _plain(word: str) -> str:
    return word.lower().replace(" ", "_").replace("-", "_")
