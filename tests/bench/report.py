"""Results, and the Markdown tables that they make."""

from typing import NamedTuple

from tests.bench.harness import Cost

MB = 10**6


class Result(NamedTuple):
    """One line of a table: some work, its cost and its targets."""

    work: str
    cost: Cost | str  # words, for what is not a time or could not be measured
    target: float | None = None  # a multiple of `against`
    against: tuple[str, float] | None = None  # a name and its seconds; by default the floor
    memory_target: float | None = None
    verdict: str = ""  # for a cost in words


def duration(seconds):
    """Format seconds with a unit and a precision that suit their size."""
    if seconds >= 10:
        return f"{seconds:.0f} s"
    if seconds >= 1:
        return f"{seconds:.2f} s"
    if seconds >= 0.01:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds * 1000:.1f} ms"


def verdict(target, met):
    """Say whether a target was met."""
    return f"{target}: {'met' if met else '**missed**'}"


def cells(result, floor):
    """Return the text of each of a result's columns."""
    if isinstance(result.cost, str):
        return result.work, result.cost, "", "", result.verdict
    seconds, memory = result.cost
    name, base = result.against or ("floor", floor)
    targets = []
    if result.target:
        targets.append(verdict(f"{result.target:g} x", seconds <= result.target * base))
    if result.memory_target:
        targets.append(verdict(f"{result.memory_target / MB:.0f} MB", memory <= result.memory_target))
    ratio = f"{seconds / base:.2f} x {name}"
    return result.work, duration(seconds), ratio, f"{memory / MB:.0f} MB" if memory else "", "; ".join(targets)


def table(results, floor):
    """Return results as a Markdown table, without the columns that are empty."""
    rows = [("Work", "Median", "Ratio", "Peak memory", "Target"), *(cells(result, floor) for result in results)]
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    lines = [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
    return "\n".join((lines[0], "|---" * len(columns) + "|", *lines[1:]))
