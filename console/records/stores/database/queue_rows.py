"""Fetching what a verdict needs of a queue: every entry in processing, and only so many of the others."""

from collections.abc import Collection
from typing import Any

from console.model.records import Phase
from console.records.rows import RowSelection
from console.records.stores.database.job_query import JobQuery, TableView
from console.records.values import Column, Record, as_text, value_at

LISTED = 1000  # entries of each status that is waiting, failed or unknown; the rest are counted
LISTED_DONE = 20
MOST_COUNTED_DONE = 100_000  # no verdict needs their number, which takes a second to count in ten million
MOST_TWINS = 10_000  # ids that are looked for under other statuses
_OVER = (Phase.OK, Phase.SKIPPED)


class QueueRows:
    """Asks which statuses the queue has, and then for the entries of each."""

    def __init__(self, view: TableView) -> None:
        self._view = view
        self._status = view.fields.columns.get("status")
        self._id = view.fields.columns.get("id") or (view.table.keys.key if len(view.table.keys.key) == 1 else None)

    @property
    def wanted_index(self) -> list[Column]:
        """The columns of the index with which each status is found at once, or none if no index would help."""
        if self._status is None or self._view.table.is_indexed([self._status]):
            return []
        return [*self._view.grouping, self._status]

    def select(self, query: JobQuery, named: Collection[str]) -> tuple[list[Record], RowSelection]:
        """Return the entries to list, among them those with the `named` ids, and a `RowSelection` that counts all."""
        status = self._status
        if status is None:
            whole = query.fetch(order=self._key_order(query))
            return whole, RowSelection(count=len(whole))
        records: list[Record] = []
        unlisted: dict[Any, int] = {}
        for word in sorted(query.distinct(status), key=as_text):
            listed, total = self._with_status(query, status, word)
            records += listed
            if total > len(listed):
                unlisted[word] = total - len(listed)
        ids, known = self._ids_to_list(status, records, named), set(map(repr, records))
        for word in unlisted if self._id and ids else ():
            condition = f"{query.is_among(self._id or (), ids)} AND {query.is_among(status, [word])}"
            also_listed = [record for record in query.fetch(condition) if repr(record) not in known]
            records += also_listed
            unlisted[word] -= len(also_listed)
        selection = RowSelection(count=len(records) + sum(unlisted.values()))
        selection.unlisted = {as_text(word): count for word, count in unlisted.items()}
        return self._in_order(records), selection

    def _phase_of(self, word: Any) -> Phase | None:
        return self._view.mapping.statuses.phase(as_text(word), self._view.fields.has_boolean_status)

    def _with_status(self, query: JobQuery, status: Column, word: Any) -> tuple[list[Record], int]:
        """Return the entries to list of those with one status, and how many have it."""
        condition, phase = query.is_among(status, [word]), self._phase_of(word)
        if phase is Phase.RUNNING:
            records = query.fetch(condition)
            return records, len(records)
        if phase in _OVER:
            counted = f"FROM (SELECT 1 {query.rows} AND {condition} LIMIT {MOST_COUNTED_DONE}) AS counted"
            ((total,),) = query.run(f"SELECT count(*) {counted}")
            order = self._key_order(query, "DESC") if total < MOST_COUNTED_DONE else ""
            return query.fetch(condition, order, LISTED_DONE), total
        records = query.fetch(condition, limit=LISTED + 1)
        if len(records) <= LISTED:
            return records, len(records)
        ((total,),) = query.run(f"SELECT count(*) {query.rows} AND {condition}")
        return query.fetch(condition, self._longest_waiting_first(query), LISTED), total

    def _longest_waiting_first(self, query: JobQuery) -> str:
        """Return the order that puts first the entry which has been ready for longest."""
        columns = self._view.fields.columns
        times = [columns[field] for field in ("scheduled", "queued", "at") if field in columns]
        alike = [query.sql_for(time) for time in times if self._view.kind_of(time) is self._view.kind_of(times[0])]
        if not alike:
            return self._key_order(query)
        any_time = f"coalesce({', '.join(alike)})"
        latest = ", ".join(f"coalesce({time}, {any_time})" for time in alike)
        return f"{any_time} IS NULL, greatest({latest}, {any_time})"

    def _ids_to_list(self, status: Column, listed: list[Record], named: Collection[str]) -> list[Any]:
        """Return the ids to seek under every status: the named ones, and any in processing that may be repeated."""
        id = self._id
        if id is None:
            return []
        ids = [value for text in named for value in self._view.values_for(id, text)]
        if id != self._view.table.keys.key:
            ids += [value_at(each, id) for each in listed if self._phase_of(value_at(each, status)) is Phase.RUNNING]
        return [each for each in ids if each is not None][:MOST_TWINS]

    def _key_order(self, query: JobQuery, direction: str = "") -> str:
        return ", ".join(f"{query.dialect.quote(name)} {direction}" for name in self._view.table.keys.key)

    def _in_order(self, records: list[Record]) -> list[Record]:
        """Sort entries by their key or id, so that an unchanged queue reads the same each time."""
        columns: list[Column] = [(name,) for name in self._view.table.keys.key] or [self._id or ("",)]

        def place(record: Record) -> list[tuple[int, str]]:
            values = (value_at(record, column) for column in columns)
            return [(value, "") if isinstance(value, int) else (0, as_text(value)) for value in values]

        return sorted(records, key=place)
