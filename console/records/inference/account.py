"""Accounting for every field of a job's records: used, ignored, or not placed."""

from collections.abc import Sequence

from console.model.fields import FieldAccount, UnplacedField, UsedField
from console.model.records import FAILURES, Outcome, Run
from console.records.faults import abbreviate
from console.records.field_mapping import IMPLIED, find_column
from console.records.inference.inner_parts import unknown_part_statuses
from console.records.inference.name_columns import unplaced_job_names
from console.records.inference.result_columns import unplaced_results
from console.records.inference.sample import Sample, dotted
from console.records.inference.signs import FieldKind, kind_of_field
from console.records.inference.unnamed_ends import possible_ends
from console.records.inference.unnamed_ids import possible_run_ids
from console.records.statuses import word_choices
from console.records.values import Column

MOST_LISTED = 200
MOST_WORDS = 20
_NOT_NAMED_AS_RESULTS = (None, FieldKind.OTHER, FieldKind.CONTAINER, FieldKind.MESSAGE)


def unplaced_in(sample: Sample, job: str, last_run: Run | None) -> list[UnplacedField]:
    """Return the fields that may change the job's state: they name it, or may say how its last run ended."""
    has_other_columns = sample.unplaced() or sample.mapping.settings.learned
    unplaced = unplaced_job_names(sample, job) if has_other_columns else []
    if last_run is None or last_run.outcome in FAILURES:
        return unplaced
    if last_run.outcome is Outcome.RUNNING:
        return unplaced + possible_ends(sample)
    results = list(unplaced_results(sample, last_run.time))
    if not results and last_run.outcome is not Outcome.UNKNOWN:
        results = unknown_part_statuses(sample, last_run.time)
    return unplaced + (results or possible_run_ids(sample))


def account_for(
    sample: Sample, keys: tuple[str, ...], unplaced: list[UnplacedField], unknown_words: Sequence[str]
) -> FieldAccount:
    """Say what became of the columns in a sample, and of the source's other `keys`."""
    mapping = sample.mapping
    fields = mapping.fields_for(keys)
    used = [UsedField(name, field) for field, name in fields.names.items()]
    used += [UsedField(name, "where") for name in mapping.settings.where if find_column(name, keys)]
    accounted = {each.name for each in used} | {each.name for each in unplaced}
    ignored = []
    for column in _all_columns(sample, keys):
        if dotted(column) in accounted or column[0] in accounted:
            continue
        if mapping.settings.role != "queue" and _is_watched(sample, column):
            used.append(UsedField(dotted(column), "result"))
        else:
            ignored.append(dotted(column))
    words = list(dict.fromkeys(unknown_words))[:MOST_WORDS]
    status = fields.names.get("status", "status")
    unknown = [UnplacedField(status, "result", (abbreviate(word),), word_choices([word])) for word in words]
    return FieldAccount(tuple(used), tuple(ignored), (*unplaced, *unknown))


def _all_columns(sample: Sample, keys: tuple[str, ...]) -> list[Column]:
    """List a sample's columns, and then the keys that it has nothing of."""
    sampled = {column[0] for column in sample.columns}
    others = [(key,) for key in keys if key not in sampled and not key.startswith(IMPLIED)]
    return [*sample.columns, *others][:MOST_LISTED]


def _is_watched(sample: Sample, column: Column) -> bool:
    """Return whether a column's name, or its list of parts, makes it a place where a failure would show."""
    kinds = list(map(kind_of_field, column))
    if None in kinds or sample.mapping.ignores(column):
        return False
    values = sample.columns.get(column, ())
    lists_parts = any(isinstance(value, list) and value and isinstance(value[0], dict) for value in values)
    return lists_parts or FieldKind.ERROR in kinds or kinds[-1] not in _NOT_NAMED_AS_RESULTS
