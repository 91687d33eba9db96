"""Splitting a name or a phrase into words, in any script, and looking each one up."""

import re
from collections.abc import Mapping
from functools import cached_property

NUMBER, ZERO, BINDS, BREAK, UNKNOWN = "number", "zero", "binds", "break", "unknown"
_MARKS = dict.fromkeys(":=", BINDS) | dict.fromkeys(",;(|[\n、", BREAK)
_WORD = r"[0-9]+(?:\.[0-9]+)?|[^\W\d_]+|[:=,;(|\[\n]|[^\x00-\x7f\w\s\ufe0f]"
_CHANGE_OF_CASE = r"(?<=[a-zа-я])(?=[A-ZА-Я])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
_FIRST_UNSPACED = "\u2e80"  # Chinese, Japanese and Korean come after this, and join words with no space
_PLAIN_LETTERS = str.maketrans("ёłŁøØıđĐ", "еlLoOidD")  # which Unicode does not build from a letter and an accent
_SHORTEST_STEM, _LONGEST_WORD = 3, 24


def split_words(text: str) -> list[str]:
    """Split text into words in lower case, numbers, symbols and the marks that part a phrase. Latin accents go."""
    if not text.isascii():
        text = _without_accents(text)
    if not text.islower():
        text = re.sub(_CHANGE_OF_CASE, " ", text)
    return re.findall(_WORD, text.replace(" - ", ",").casefold())


def _without_accents(text: str) -> str:
    from unicodedata import normalize

    bases = ((letter, normalize("NFD", letter)[0]) for letter in normalize("NFKC", text))
    return "".join(base if base.isascii() else letter for letter, base in bases).translate(_PLAIN_LETTERS)


class Lexicon:
    """The meaning of each of some words. A word that ends in `*` stands for all that begin with it."""

    def __init__(self, words_by_meaning: Mapping[str, str]) -> None:
        self._words_by_meaning = words_by_meaning

    @cached_property
    def _meanings(self) -> dict[str, str]:
        return {word: meaning for meaning, words in self._words_by_meaning.items() for word in words.split()}

    def exactly(self, word: str) -> str | None:
        """Return the meaning of a word that is listed just so, or None."""
        return self._meanings.get(word)

    def meanings(self, words: list[str]) -> list[str]:
        """Return the meaning of each word. Two words that are listed as `one_two` have one, and `exitcode` has two."""
        meanings: list[str] = []
        position = 0
        while position < len(words):
            count, meaning = self._phrase_at(words, position)
            meanings += [meaning] if meaning else self._meanings_of_word(words[position])
            position += count
        return meanings

    def _phrase_at(self, words: list[str], position: int) -> tuple[int, str | None]:
        """Return the length and meaning of the longest listed phrase that starts here, or else 1 and None."""
        for count in range(min(3, len(words) - position), 0, -1):
            if meaning := self._meanings.get("_".join(words[position : position + count])):
                return count, meaning
        return 1, None

    def _meanings_of_word(self, word: str) -> list[str]:
        """Return the meanings of a word that is not listed whole."""
        if word in _MARKS:
            return [_MARKS[word]]
        if word[0] in "0123456789":
            return [NUMBER if float(word) else ZERO]
        if max(word) >= _FIRST_UNSPACED:
            return self._meanings_in_unspaced(word)
        if len(word) > _LONGEST_WORD:
            return [UNKNOWN]
        for cut in range(len(word), _SHORTEST_STEM - 1, -1):
            first, second = self._meanings.get(word[:cut]), self._meanings.get(word[cut:])
            if first and second and (len(word) - cut >= _SHORTEST_STEM or word.endswith("id")):
                return [first, second]
            if stem := self._meanings.get(word[:cut] + "*"):
                return [stem, second] if second and len(word) - cut > _SHORTEST_STEM else [stem]
        return [UNKNOWN]

    def _meanings_in_unspaced(self, text: str) -> list[str]:
        """Return the meanings in text that has no spaces, taking the longest listed word at each place."""
        meanings: list[str] = []
        for run in re.findall(r"[a-z]+|[^a-z]+", text):
            if run.isascii():
                meanings += self.meanings([run])
                continue
            while run:
                length = next((length for length in range(8, 1, -1) if run[:length] in self._meanings), 1)
                meanings.append(self._meanings.get(run[:length], UNKNOWN))
                run = run[length:]
        return meanings
