"""Teaching a mapping the fields that its records have under names of their own."""

from collections.abc import Sequence

from msgspec import Struct

from console.model.fields import UnplacedField
from console.records.field_mapping import TIME_FIELDS, FieldMapping
from console.records.inference.name_columns import columns_of_other_names, job_placements, part_placements
from console.records.inference.result_columns import result_placements
from console.records.inference.sample import Sample
from console.records.inference.time_columns import TimeChoice
from console.records.values import Column, Record


class Layout(Struct, frozen=True):
    """How a source's records are read, and which of their fields could not be placed."""

    mapping: FieldMapping
    unplaced: tuple[UnplacedField, ...] = ()
    other_names: tuple[Column, ...] = ()  # of labels, among which records outside the sample may name a job


def learn_layout(mapping: FieldMapping, records: Sequence[Record], jobs: frozenset[str] = frozenset()) -> Layout:
    """Find the times, the results and the job's name in a sample of a source. Its index is built from these."""
    sample = Sample(records, mapping)
    unplaced: list[UnplacedField] = []
    if mapping.settings.role != "queue" and all(map(mapping.may_learn, TIME_FIELDS)):
        times = TimeChoice(sample)
        sample.using(mapping.learning(times.placements))
        unplaced += times.unplaced
    sample.using(sample.mapping.learning(result_placements(sample)))
    sample.using(sample.mapping.learning(job_placements(sample, jobs)))
    return Layout(sample.mapping, tuple(unplaced), tuple(columns_of_other_names(sample)))


def learn_from_own_rows(sample: Sample) -> None:
    """Teach a sample's mapping the results and the parts in one job's rows, which may be unlike other jobs'."""
    sample.using(sample.mapping.learning(result_placements(sample)))
    if sample.mapping.settings.role == "ledger":
        sample.using(sample.mapping.learning(part_placements(sample)))
