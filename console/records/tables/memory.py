"""A part of a source whose rows are all kept in memory."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from console.model.records import TimeWindow
from console.records.faults import BadRecords
from console.records.field_mapping import FieldMapping
from console.records.rows import Group, PartTraits, Row, RowSelection, SurveyGoal
from console.records.store import RecordStore
from console.records.tables.index import IndexColumns, RecordBatch, TimeIndex
from console.records.tables.survey import Survey
from console.records.values import Column, Record, value_at


class MemoryTable:
    """Decoded rows, indexed by job and time."""

    def __init__(
        self, rows: list[Row], unparsed: BadRecords, mapping: FieldMapping, store: RecordStore, traits: PartTraits
    ) -> None:
        """`unparsed` are the records that could not be made into rows. `traits` gains the keys that the rows have."""
        key_sets = dict.fromkeys(tuple(row.record) for row in rows)
        keys = tuple(dict.fromkeys(key for key_set in (traits.keys, *key_sets) for key in key_set))
        self.traits = replace(traits, keys=keys)
        self._rows = rows
        self._surveys: dict[SurveyGoal, Survey] = {}
        self._index = TimeIndex(mapping, IndexColumns.of(mapping, keys))
        self._index.unparsed = unparsed
        self._index.add(self._batch(), lambda number: store.describe(rows[number].file, rows[number].address))

    @property
    def groups(self) -> Collection[Group]:
        """Return the groups that have rows here."""
        return self._index.groups

    def select(self, groups: Sequence[Group], window: TimeWindow) -> RowSelection:
        """Return the rows that a time window needs, of those whose values in the grouping columns are in `groups`."""
        numbers, selection = self._index.pick(groups, window)
        selection.rows = [self._rows[number] for number in numbers]
        return selection

    def oldest(self, groups: Sequence[Group], goal: SurveyGoal) -> float | None:
        """Return a time no later than that of the groups' oldest row that `goal` seeks, or None if there is none."""
        if goal not in self._surveys:
            may_pair = all(row.address for row in self._rows)  # a whole file never ends the run of another
            survey = Survey(goal, self._index, self.traits.keys, may_pair=may_pair)
            survey.add(self._batch())
            self._surveys[goal] = survey
        return self._surveys[goal].oldest(groups)

    def _batch(self) -> RecordBatch:
        return RecordBatch(range(len(self._rows)), self._column, self._record)

    def _column(self, column: Column) -> list[Any]:
        return [value_at(row.record, column) for row in self._rows]

    def _record(self, number: int) -> Record:
        return self._rows[number].record
