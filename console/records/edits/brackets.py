"""Taking members out of a list or an object in brackets, and adding them to another, in JSON or in YAML."""

from collections.abc import Collection, Sequence
from typing import NamedTuple


class Bracketed(NamedTuple):
    """A collection's text, in pieces: its members, and what is before, between and after them."""

    members: list[str]
    gaps: list[str]  # one more than the members; the first has the opening bracket, and the last the closing one

    @classmethod
    def of(cls, text: str, start: int, end: int, spans: Sequence[tuple[int, int]]) -> "Bracketed":
        """Cut up the collection between two offsets, given where each of its members starts and ends."""
        edges = [start, *(edge for span in spans for edge in span), end]
        gaps = [text[edges[index] : edges[index + 1]] for index in range(0, len(edges), 2)]
        return cls([text[low:high] for low, high in spans], gaps)

    def without(self, positions: Collection[int]) -> str:
        """Return the collection's text without the members at these positions."""
        kept = [position for position in range(len(self.members)) if position not in positions]
        if not kept:
            return self.gaps[0].lstrip()[:1] + self.gaps[-1][-1:]
        pieces = [self.gaps[position] + self.members[position] for position in kept[1:]]
        return "".join([self.gaps[0], self.members[kept[0]], *pieces, self.gaps[-1]])

    def extended(self, added: Sequence[str], like: "Bracketed") -> str:
        """Return the collection's text with more members. If it had none, it is spaced as `like` is."""
        model = self if self.members else like
        lead = model.gaps[0][len(model.gaps[0].rstrip()) :]
        separator = "," + (lead if "\n" in lead else " ")
        if len(model.members) > 1 and model.gaps[1].strip() == ",":
            separator = model.gaps[1]
        if not self.members:
            return like.gaps[0].lstrip()[:1] + lead + separator.join(added) + _closing(like.gaps[-1])
        before = "".join(gap + member for gap, member in zip(self.gaps, self.members, strict=False))
        return before + "".join(separator + member for member in added) + self.gaps[-1]


def _closing(gap: str) -> str:
    """Return a closing bracket with the white space before it, but no comment or comma."""
    return gap[len(gap[:-1].rstrip()) :]


def with_replaced(text: str, replacements: Sequence[tuple[int, int, str]]) -> str:
    """Return text with what lies between each pair of offsets replaced. The stretches must not overlap."""
    pieces, position = [], 0
    for start, end, new in sorted(replacements, key=lambda replacement: replacement[:2]):
        pieces += [text[position:start], new]
        position = end
    return "".join([*pieces, text[position:]])
