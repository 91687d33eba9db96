"""One job's share of a source, and what was inferred on the way to it."""

from collections.abc import Collection, Sequence

from console.model.job import Source
from console.model.records import Run, SourceReport, TimeWindow
from console.records.faults import UnreadableSourceError, list_names
from console.records.field_mapping import TIME_FIELDS, FieldMapping, find_column, list_keys
from console.records.files import SourceFile
from console.records.hints import advise_setting
from console.records.last_line import TORN, LastLine, is_being_written
from console.records.living import is_alive
from console.records.open_source import OpenSource
from console.records.order import written_order
from console.records.rotation import may_be_a_sibling
from console.records.rows import Group, Part, Row, Selection, SurveyGoal, describe
from console.records.values import as_comparable, normalise_job_name
from console.text.sanitizing import truncate
from console.text.times import EARLIEST
from console.text.words import pluralize

_ESSENTIAL = ("id", "job", "status", "start", "at", "exit_code")  # mapped but absent, these would mislead
_LATEST = TimeWindow(float("inf"), keep=1)
_COMPARED = 20  # rows before a last line with no newline that show what a whole one has


class JobRows:
    def __init__(self, source: Source, job: str, shelf: OpenSource, others: Collection[str]) -> None:
        self.source, self.layout, self.format, self.appended = source, shelf.layout, shelf.format or "", shelf.appended
        self._parts, self.problems = shelf.parts(job, others)
        self.notes: dict[str, str] = {}
        self.wants_older = False  # the verdict may turn on records from before these
        self.is_volatile = False  # what is read may change though the files do not
        self._older = shelf.older
        self._newest_first: set[str] = set()
        self.keys = tuple(dict.fromkeys(key for part in self._parts for key in part.traits.keys))
        wanted = tuple(as_comparable(value) for _, value in source.where)
        self._group = [wanted] if wanted else self._whose(job, others, shelf.spellings(self._parts))
        siblings = self._drop_siblings(shelf.homes)
        if older := [file.name for file in shelf.older if file not in siblings]:
            self.notes["rotated"] = f"also read {list_names(older)}"
        unread = [pluralize(shelf.archives, "compressed file")] if shelf.archives else []
        if unread := unread + [f"{file.name}, whose runs overlap these" for file in siblings]:
            self.notes["not read"] = "; ".join(unread)

    def _drop_siblings(self, homes: Sequence[SourceFile]) -> list[SourceFile]:
        """Leave out a file such as runs.1.jsonl if it has runs from after runs.jsonl began: it is another job's."""
        doubtful = [file for file in self._older if may_be_a_sibling(file)]
        if not doubtful or not self.layout.is_timed:
            return []
        pairs = list(zip(self._parts, homes, strict=True))
        firsts = (part.select(self._group, _LATEST).first for part, home in pairs if home not in self._older)
        began = min(filter(None, firsts), default=float("inf"))
        siblings = [home for part, home in pairs if home in doubtful and self._last_time(part) > began]
        self._parts = [part for part, home in pairs if home not in siblings]
        return list(dict.fromkeys(siblings))

    def _last_time(self, part: Part) -> float:
        rows = part.select(self._group, _LATEST).rows
        return max((self.layout.time_of(row.record) or 0 for row in rows), default=0)

    def _whose(self, job: str, others: Collection[str], spellings: dict[str, list[str]]) -> list[Group]:
        """The groups that are this job's. A record that names no job is in the group () or ("",)."""
        unnamed: list[Group] = [(), ("",)]
        alike = spellings.get(normalise_job_name(as_comparable(job)), [])
        if own := [name for name in alike if name == as_comparable(job) or name not in others]:
            if len(spellings) == 1 and own == alike:
                return [*((name,) for name in own), *unnamed]
            self.notes["where"] = f"those that name {list_names(own)}"
            return [(name,) for name in own]
        names = sorted(name for alike in spellings.values() for name in alike)
        free = [name for name in names if name not in others]
        if len(spellings) <= 1 and free == names:
            self.wants_older = bool(names)  # just after a rotation, another job may be the only one to have run
            return [*((name,) for name in names), *unnamed]
        if free == names:  # nothing says that these are names of jobs like this one, so silence would prove nothing
            column = self.layout.fields_for(self.keys).names.get("job", "job")
            where = advise_setting("where", {column: truncate(names[0], 200)})
            raise UnreadableSourceError(
                f"its records name {list_names(names)}, but not {job};"
                f" if those are ids, map id to {column} in `fields`;"
                f" else give this job's name among them, or the one that it will write, {where}"
            )
        self.notes["where"] = f"those that name {job}: none yet, among {list_names(names)}"
        return []

    def select(self, span: TimeWindow) -> Selection:
        selection = Selection()
        for part in self._parts:
            chosen = part.select(self._group, span)
            if chosen.is_newest_first:
                self._newest_first.update(row.file.path for row in chosen.rows)
            selection.include(chosen)
            if chosen.rows and chosen.rows[-1].unfinished and not self._is_last_whole(selection.rows):
                selection.torn.append(selection.rows.pop())
        for row in selection.torn:
            if is_being_written(row.file):
                self.is_volatile = True
            else:
                selection.faults.add(f"{describe(row.file, row.address, self.format)}: {TORN}")
        self.keys = tuple(dict.fromkeys((*self.keys, *(key for row in selection.rows[-1:] for key in row.record))))
        return selection

    def _is_last_whole(self, rows: list[Row]) -> bool:
        last_line = LastLine(rows[-1], rows[-_COMPARED - 1 : -1], self.layout, self.keys)
        return last_line.is_whole(self.format, self.records_ends)

    def has(self, *fields: str) -> bool:
        """Tell whether any record has one of these fields."""
        return _has(self.layout, (*self.keys, *(key for part in self._parts for key in part.traits.rare_keys)), fields)

    def oldest(self, sought: SurveyGoal) -> float | None:
        """Return a time no later than that of the job's oldest such row, or None if it has none."""
        if "{status}" in self.source.path:  # then no column says what became of a row
            return EARLIEST
        parts = self._parts
        if sought is SurveyGoal.LIVE:
            parts = [part for part in parts if _has(self.layout, part.traits.keys + part.traits.rare_keys, ("pid",))]
        return min(filter(None, (part.oldest(self._group, sought) for part in parts)), default=None)

    def is_alive(self, start: Run) -> bool:
        alive = is_alive(start)
        self.is_volatile |= alive
        return alive

    def written_order(self, rows: Sequence[Row], times: Sequence[float]) -> list[int]:
        """Return the positions of these rows of a selection, first written first."""
        return written_order(rows, times, self._newest_first, may_be_copied=bool(self._older))

    @property
    def records_ends(self) -> bool:
        """Whether a ledger has a field for each run's end, so that a run without one is open."""
        has_end = "end" in self.layout.fields_for(self.keys).columns or "end" in dict(self.source.fields)
        return self.source.role == "ledger" and has_end

    def _value(self, row: Row, field: str) -> object:
        return self.layout.fields_for(tuple(row.record)).values(row.record).get(field)

    @property
    def row_number(self) -> str | None:
        return next((part.traits.row_number for part in self._parts), None)

    def is_latest_only(self, selection: Selection) -> bool:
        if selection.count == 1 and not self.appended and self.layout.fields_for(self.keys).is_overwritten:
            return True
        return any(part.traits.latest_only for part in self._parts)

    def report(self, selection: Selection, usable: bool, problems: list[str]) -> SourceReport:
        """`usable` says that at least one record was understood."""
        source, shape = self.source, self.layout.fields_for(self.keys)
        missing = [
            f"`fields` maps {field} to {name}, which the records don't have; they have {list_keys(self.keys)}"
            for field, name in source.fields
            if field in _ESSENTIAL and selection.rows and not self._is_there(name, field, selection.rows)
        ]
        mapped = dict(source.fields)
        inferred = {} if source.format else {"format": self.format}
        if not source.records and (records := _records(self._parts)):
            inferred["records"] = records
        inferred |= {field: name for field, name in shape.names.items() if field not in mapped}
        if not source.timezone and shape.columns.keys() & TIME_FIELDS:
            inferred["timezone"] = f"{self.layout.settings.zone}, for times that name none"
        found = (*self.problems, *selection.faults.problems(), *missing, *problems)
        readable = (usable or not selection.faults.count) and not self.problems
        notes = tuple((inferred | self.notes).items())
        return SourceReport(source.role, source.path, self.format, selection.count, found, notes, readable)

    def _is_there(self, name: str, field: str, rows: list[Row]) -> bool:
        if find_column(name, self.keys) and ("." not in name or name in self.keys):
            return True
        if any(self._value(row, field) is not None for row in rows):
            return True
        # Runs that are still open have no result yet.
        may_be_open = self.source.role == "manifests" or "end" in self.layout.fields_for(self.keys).columns
        return field in ("status", "exit_code") and may_be_open and not any(self._value(row, "end") for row in rows)


def _has(layout: FieldMapping, keys: tuple[str, ...], fields: Collection[str]) -> bool:
    return not layout.fields_for(keys).columns.keys().isdisjoint(fields)


def _records(parts: list[Part]) -> str | None:
    return next((part.traits.records for part in parts if part.traits.records), None)
