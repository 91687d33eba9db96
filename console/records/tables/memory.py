"""Rows that are kept in memory."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from console.model.records import TimeWindow
from console.records.faults import BadRecords
from console.records.field_mapping import FieldMapping
from console.records.rows import Group, PartTraits, Row, Selection, SurveyGoal, describe
from console.records.tables.index import IndexColumns, TimeIndex
from console.records.tables.survey import Survey
from console.records.values import Column, Record, value_at


class MemoryTable:
    def __init__(
        self, rows: list[Row], broken: BadRecords, layout: FieldMapping, format: str, traits: PartTraits
    ) -> None:
        shapes = dict.fromkeys(tuple(row.record) for row in rows)
        keys = tuple(dict.fromkeys(key for shape in (traits.keys, *shapes) for key in shape))
        self.traits = replace(traits, keys=keys)
        self._rows = rows
        self._index = TimeIndex(layout, IndexColumns.of(layout, keys))
        self._index.broken = broken
        self._surveys: dict[SurveyGoal, Survey] = {}
        self._index.add(
            range(len(rows)),
            self._column,
            self._record,
            lambda number: describe(rows[number].file, rows[number].address, format),
        )

    def _column(self, column: Column) -> list[Any]:
        return [value_at(row.record, column) for row in self._rows]

    def _record(self, number: int) -> Record:
        return self._rows[number].record

    @property
    def groups(self) -> Collection[Group]:
        return self._index.series.keys()

    def select(self, groups: Sequence[Group], span: TimeWindow) -> Selection:
        numbers, selection = self._index.pick(groups, span)
        selection.rows = [self._rows[number] for number in numbers]
        return selection

    def oldest(self, groups: Sequence[Group], sought: SurveyGoal) -> float | None:
        if sought not in self._surveys:
            survey = Survey(sought, self._index, self.traits.keys, pairs=all(row.address for row in self._rows))
            survey.add(range(len(self._rows)), self._column, self._record)
            self._surveys[sought] = survey
        return self._surveys[sought].oldest(groups)
