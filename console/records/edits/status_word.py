"""Choosing the status word that a reset writes. A word that the queue's workers don't know strands the entry."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from console.model.job import Scalar
from console.model.records import Phase
from console.model.vocabulary import ENDED_WORDS, LIKELY_WORDS

_USUAL_WORDS = {Phase.WAITING: "pending", Phase.OK: "done", Phase.FAILED: "failed"}

PhaseOf = Callable[[str], Phase | None]  # None for a word that states no result, such as an empty one


class WordBasis(Enum):
    """What a status word was chosen from."""

    CONFIG = auto()
    ENTRIES = auto()
    DEFAULT = auto()  # of the status column
    CHECK = auto()  # on the status column
    FOLDERS = auto()
    LISTS = auto()  # that are named for their statuses
    ASSUMED = auto()  # there is no evidence at all
    UNCLEAR = auto()  # the word is only the likeliest, and must not be written
    NO_FOLDER = auto()  # there is nowhere to move the entry
    NO_LIST = auto()
    UNREAD = auto()  # the evidence could not be read


class WordEvidence(NamedTuple):
    """The status words that a queue and its config show."""

    configured: tuple[Scalar, ...]  # for this phase
    used: tuple[str, ...]  # by the entries, the commonest first
    default: str | None = None  # of the status column
    allowed: tuple[str, ...] | None = None  # by the column's CHECK
    folders: list[str] | None = None  # the status folders that exist
    lists: list[str] | None = None  # the names of the status lists that exist

    @property
    def places(self) -> list[str] | None:
        """The folders or lists to which an entry can be moved, or None if its status is a word inside it."""
        return self.lists if self.folders is None else self.folders


class StatusWord(NamedTuple):
    """A word to write, and how far it can be trusted."""

    word: Scalar
    basis: WordBasis
    candidates: tuple[str, ...] = ()  # when it is unclear: the words that it might be, the likeliest first


def choose_word(phase: Phase, evidence: WordEvidence, phase_of: PhaseOf) -> StatusWord:
    """Choose the status word to write for a phase, such as "pending" for waiting.

    The config's word comes first, then a word on which the evidence agrees. The result's `basis` says where the word
    came from, or why it can't be used.
    """
    chosen = _choose(phase, evidence, phase_of)
    lacks_place = evidence.places is not None and str(chosen.word) not in evidence.places
    if lacks_place and chosen.basis is not WordBasis.UNCLEAR:
        return StatusWord(chosen.word, WordBasis.NO_LIST if evidence.folders is None else WordBasis.NO_FOLDER)
    return chosen


def unread_word(phase: Phase) -> StatusWord:
    """Return "pending", "done" or "failed", marked `UNREAD`, for a queue whose own status words could not be read."""
    return StatusWord(_USUAL_WORDS[phase], WordBasis.UNREAD)


def _choose(phase: Phase, evidence: WordEvidence, phase_of: PhaseOf) -> StatusWord:
    """Choose a status word as `choose_word` does, without checking that a status folder exists for it."""
    configured = _configured_word(evidence)
    if configured is not None:
        return StatusWord(configured, WordBasis.CONFIG)
    candidates = _WordCandidates(phase, evidence, phase_of)
    if clear := candidates.clear_choice():
        return clear
    if candidates.ranked:
        return StatusWord(candidates.ranked[0], WordBasis.UNCLEAR, tuple(candidates.ranked))
    uses_only_numbers = all(word.lstrip("-").isdecimal() for word in evidence.used)
    basis = WordBasis.UNCLEAR if evidence.allowed or uses_only_numbers else WordBasis.ASSUMED
    return StatusWord(_usual_word(phase, evidence.used), basis)


class _WordCandidates:
    """The words in the evidence that may stand for a phase."""

    def __init__(self, phase: Phase, evidence: WordEvidence, phase_of: PhaseOf) -> None:
        self._evidence = evidence
        self._default = evidence.default if phase is Phase.WAITING else None
        self._used = {word.lower() for word in evidence.used}
        words = self._all_words()
        self._known = [word for word in words if phase_of(word) is phase]
        self._unmapped = [word for word in words if _might_mean(word, phase, phase_of)]
        self._likely = [word for word in self._unmapped if _plain(word) in LIKELY_WORDS[phase]]
        self.ranked = _distinct([*self._known, *self._likely, *self._unmapped])  # the likeliest first

    def _all_words(self) -> list[str]:
        """List each status word once: the column's default, the entries' words, then the CHECK's or the folders'."""
        words = [*self._evidence.used, *(self._evidence.allowed or self._evidence.places or ())]
        if self._default is not None:
            words.insert(0, self._default)
        return _distinct(words)

    def clear_choice(self) -> StatusWord | None:
        """Return the word on which the evidence agrees, or None if it leaves any doubt."""
        in_use = self._in_use([*self._known, *self._likely])
        if self._default is not None and self._default in self.ranked:
            return self._choice_of_default(self._default, in_use)
        if len(in_use) == 1 and in_use[0] in self._known:
            return StatusWord(in_use[0], WordBasis.ENTRIES)
        has_rival = self._likely or self._in_use(self._unmapped)
        if len(self._known) == 1 and not has_rival:
            return StatusWord(self._known[0], self._basis_of_unused_word())
        return None

    def _basis_of_unused_word(self) -> WordBasis:
        if self._evidence.allowed:
            return WordBasis.CHECK
        return WordBasis.LISTS if self._evidence.lists else WordBasis.FOLDERS

    def _choice_of_default(self, default: str, in_use: list[str]) -> StatusWord | None:
        """Choose the column's default if entries use it, or if nothing speaks for another word. Else return None."""
        is_only_evidence = len(self.ranked) == 1 or (default in self._known and not in_use)
        if is_only_evidence or default in in_use:
            return StatusWord(default, WordBasis.DEFAULT)
        return None

    def _in_use(self, words: list[str]) -> list[str]:
        """Return those of these words that some entry has."""
        return [word for word in words if word.lower() in self._used]


def _configured_word(evidence: WordEvidence) -> Scalar | None:
    """Return the config's first word for the phase, or None if it lists none.

    A word that has a status folder or list is preferred, and is spelled as that is.
    """
    for word in evidence.configured:
        for place in evidence.places or ():
            if place.lower() == str(word).lower():
                return place
    return next(iter(evidence.configured), None)


def _might_mean(word: str, phase: Phase, phase_of: PhaseOf) -> bool:
    """Return whether a word with no known phase could stand for `phase`, since it suggests no other."""
    if phase_of(word) not in (None, Phase.UNKNOWN):
        return False
    if _plain(word) in ENDED_WORDS:
        return phase is Phase.OK
    if phase_of(word) is None:  # no status at all
        return phase is Phase.WAITING
    return not any(_plain(word) in words for other, words in LIKELY_WORDS.items() if other != phase)


def _usual_word(phase: Phase, used: tuple[str, ...]) -> str:
    """Return "pending", "done" or "failed", in the letter case of the words that the queue uses."""
    if all(word.isupper() for word in used):
        return _USUAL_WORDS[phase].upper()
    if all(word[:1].isupper() for word in used):
        return _USUAL_WORDS[phase].title()
    return _USUAL_WORDS[phase]


def _distinct(words: Iterable[str]) -> list[str]:
    """Return the words without repeats, ignoring letter case and keeping the first spelling of each."""
    spellings: dict[str, str] = {}
    for word in words:
        spellings.setdefault(word.lower(), word)
    return list(spellings.values())


def _plain(word: str) -> str:
    """Return a word in lower case with underscores: "In Progress" gives "in_progress"."""
    return word.lower().replace(" ", "_").replace("-", "_")
