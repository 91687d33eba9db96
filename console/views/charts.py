"""Charts that fit in a cell of a table."""

from collections.abc import Iterable, Sequence

from console.model.records import Outcome
from console.model.states import OUTCOMES

BARS = "▁▂▃▄▅▆"


def bar(fraction: float) -> str:
    """Return one bar, whose height is this fraction of the tallest."""
    return BARS[max(0, round(fraction * (len(BARS) - 1)))]


def bar_chart(values: Sequence[float]) -> str:
    """Return a bar for each value, measured from zero."""
    tallest = max(values, default=0) or 1
    return "".join(bar(value / tallest) for value in values)


def outcome_marks(outcomes: Iterable[Outcome]) -> str:
    """Return the mark of each outcome."""
    return "".join(OUTCOMES[outcome].mark for outcome in outcomes)
