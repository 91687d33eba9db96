"""Asking questions of an operator who is not there yet.

A draft is made from the start for each reply, so a backend holds nothing between calls.
"""

import re
from collections.abc import Sequence

from console.model.drafts import Question
from console.model.errors import UsageError


class Interview:
    """Gives the reply to each question that has one. It takes the default for any other, and lists it in `open`."""

    def __init__(self, replies: Sequence[tuple[str, str]]) -> None:
        self._replies = dict(replies)
        self.open: list[Question] = []

    def reply(self, question: Question) -> str:
        """Return the reply as it was typed."""
        if question.id not in self._replies and question not in self.open:
            self.open.append(question)
        return self._replies.get(question.id, question.default)

    def choice(self, question: Question) -> int | None:
        """Return the index of the one option that was chosen, or None for none. Raises UsageError for a bad reply."""
        chosen = chosen_options(question, self.reply(question))
        if chosen is None or len(chosen) > 1:
            raise UsageError(f"type one number, from 1 to {len(question.options)}")
        return chosen[0] if chosen else None


def chosen_options(question: Question, reply: str) -> list[int] | None:
    """Return the indexes that a reply such as "1 3" stands for, or None if it is text. "0" stands for none."""
    if not re.fullmatch(r"[0-9, ]*", reply):
        return None
    numbers = [int(digits) for digits in re.findall(r"[0-9]{1,9}", reply)]
    if any(number > len(question.options) for number in numbers):
        raise UsageError(f"there is no choice {max(numbers)}; they go up to {len(question.options)}")
    return [number - 1 for number in dict.fromkeys(numbers) if number]
