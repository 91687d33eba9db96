"""Finding an unknown status among the parts that one record lists, such as its steps, feeds or tables."""

from collections.abc import Iterator

from console.model.fields import UnplacedField
from console.model.records import Phase
from console.records.inference.names import hints_in
from console.records.inference.questions import word_question
from console.records.inference.sample import DEEPEST, Sample
from console.records.inference.signs import kind_of_field
from console.records.values import Column, Record, as_integer, as_text, unpacked

_NAMES_A_STATUS = frozenset({"status", "result"})


def unknown_part_statuses(sample: Sample, last_run_time: float) -> list[UnplacedField]:
    """Ask about a word that a part of the latest run has, where its other parts say that they succeeded."""
    latest = [record for record, time in zip(sample.records, sample.times, strict=True) if time >= last_run_time]
    for record in latest or sample.records[-1:]:
        for column, parts in _groups_of_parts(sample, (), record):
            if word := _unknown_word(sample, column, parts):
                return [word_question(column, word)]
    return []


def _groups_of_parts(sample: Sample, column: Column, members: Record) -> Iterator[tuple[Column, list[Record]]]:
    """Yield each member that holds objects, in a list or under their names, with those objects."""
    for key, value in members.items():
        inner, value = (*column, str(key)), unpacked(value)
        if not isinstance(value, list | dict) or kind_of_field(inner[-1]) is None or sample.mapping.ignores(inner):
            continue
        items = value.values() if isinstance(value, dict) else value
        yield inner, [item for item in items if isinstance(item, dict)]
        if isinstance(value, dict) and len(inner) < DEEPEST:
            yield from _groups_of_parts(sample, inner, value)


def _unknown_word(sample: Sample, column: Column, parts: list[Record]) -> str | None:
    """Return an unknown status of one of these parts, if the others show that it is a result and not data.

    One good part shows that. Beside a result of the whole run, most must be good.
    """
    words = [
        as_text(value)
        for part in parts
        for key, value in part.items()
        if isinstance(value, str) and hints_in(str(key)) <= _NAMES_A_STATUS and as_integer(value) is None
        if not sample.mapping.ignores((*column, str(key)))
    ]
    phases = list(map(sample.mapping.statuses.phase_in_other_field, words))
    good, unknown = phases.count(Phase.OK), phases.count(Phase.UNKNOWN)
    if not (good and unknown) or (good < unknown and _has_own_result(sample, column)):
        return None
    return words[phases.index(Phase.UNKNOWN)]


def _has_own_result(sample: Sample, parts: Column) -> bool:
    """Return whether the records have a status or an exit code outside these parts."""
    results = (sample.fields.columns.get(field) for field in ("status", "exit_code"))
    return any(column and column[: len(parts)] != parts for column in results)
