"""Finding a column that was taken to name a run's parts, and that may hold the ids of runs that overlap."""

import re

from console.model.fields import FieldChoice, UnplacedField
from console.records.inference.names import NO_HINTS, hints_along
from console.records.inference.sample import Sample, dotted
from console.records.values import Column

_LIKE_AN_ID = r"[^\W\d]?[-_:.\d]*|(?=.*\d)[-0-9a-fA-F]{6,}"  # `b`, `r17` or a hash, and not `orders` or `shard1`
_TOGETHER = 2  # seconds


def possible_run_ids(sample: Sample) -> list[UnplacedField]:
    """Ask about unknown ids that never come again, in rows that have their own start and end and start together."""
    columns = sample.fields.columns
    if "id" in columns or not {"start", "end"} <= columns.keys() or sample.mapping.settings.one_run:
        return []
    starts = sorted(filter(None, sample.times))
    if len(starts) < 2 or starts[-1] - starts[-2] > _TOGETHER:
        return []
    guesses = [column for field, column in sample.mapping.settings.learned if field == "stage"]
    return [_id_question(sample, column) for column in guesses if _may_hold_ids(sample, column)]


def _may_hold_ids(sample: Sample, column: Column) -> bool:
    values = sample.distinct(column)
    never_repeats = len(values) == len(sample.records)
    return hints_along(column) == NO_HINTS and never_repeats and all(re.fullmatch(_LIKE_AN_ID, each) for each in values)


def _id_question(sample: Sample, column: Column) -> UnplacedField:
    name = dotted(column)
    choices = (
        FieldChoice("it is each run's id", "fields", {"id": name}),
        FieldChoice("it names the parts of this job's runs", "fields", {"stage": name}),
    )
    return UnplacedField(name, "id", tuple(sample.distinct(column)[-2:]), choices)
