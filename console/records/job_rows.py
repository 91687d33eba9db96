"""One job's share of a source's rows, and what was inferred on the way to it."""

from collections.abc import Collection, Sequence
from math import inf

from console.model.job import Source
from console.model.records import Run, SourceReport, TimeWindow
from console.records.faults import UnplacedFieldError, list_names
from console.records.field_mapping import MTIME, TIME_FIELDS, RecordFields, find_column, list_keys
from console.records.files import SourceFile
from console.records.hints import advise_setting, nearest
from console.records.inference.account import account_for, unplaced_in
from console.records.inference.beside import failure_beside
from console.records.inference.learning import learn_from_own_rows
from console.records.inference.name_columns import may_name_something_else
from console.records.inference.questions import as_problem, whose_rows_question
from console.records.inference.sample import Sample
from console.records.last_line import TORN, LastLine, is_being_written
from console.records.liveness import is_alive
from console.records.open_source import OpenSource
from console.records.order import written_order
from console.records.rotation import may_be_a_sibling
from console.records.rows import Group, Part, Row, RowSelection, SurveyGoal
from console.records.statuses import unknown_status_problems
from console.records.stores import store_for
from console.records.values import as_comparable, normalise_job_name
from console.text.sanitizing import truncate
from console.text.times import EARLIEST
from console.text.words import pluralize

BY_MTIME = "the file's mtime"
_ESSENTIAL_FIELDS = ("id", "job", "status", "start", "at", "exit_code")  # mapped but absent, these would mislead
_LATEST_ROW = TimeWindow(inf, keep=1)
_COMPARED_ROWS = 20  # before a last line with no newline, which show what a whole one has
_FIRST_SAMPLED, _LAST_SAMPLED = 20, 40  # rows from which the fields are worked out
_UNNAMED_GROUPS: tuple[Group, ...] = ((), ("",))  # of the records that name no job


class JobRows:
    """Selects one job's rows from a source that it may share with `other_jobs`, and reports how they were read."""

    def __init__(self, source: Source, job: str, open_source: OpenSource, other_jobs: Collection[str]) -> None:
        self.source = source
        self.format = open_source.format or ""
        self.store = store_for(self.format)
        self.appended = open_source.is_appended  # rows are added, and never updated
        self._parts, self.problems = open_source.parts(job, other_jobs)
        self._job, self._layout = job, open_source.layout
        self.mapping = self._layout.mapping
        self._rare_record = open_source.rare_records.get(job)
        self._sample = Sample((), self.mapping)  # the latest of the rows that were selected
        self.keys = tuple(dict.fromkeys(key for part in self._parts for key in part.traits.keys))
        self.notes: dict[str, str] = {}  # what was inferred, for the report
        self.wants_older = False  # the verdict may turn on records from before these
        self.is_volatile = False  # what is read may change though the files do not
        self._rotated_files = open_source.older
        self._newest_first_paths: set[str] = set()
        self._groups: list[Group]
        if source.where:
            self._groups = [tuple(as_comparable(value) for _, value in source.where)]
        else:
            self._groups = self._choose_groups(job, other_jobs, open_source.spellings(self._parts))
        siblings = self._drop_siblings(open_source.part_files)
        self._note_files(siblings, open_source.unread_archives)

    @property
    def fields(self) -> RecordFields:
        """Where our fields are, among all the keys that have been seen."""
        return self.mapping.fields_for(self.keys)

    @property
    def records_ends(self) -> bool:
        """Whether runs are closed in some way, so that one with no sign of that is open.

        In a ledger that takes a field for the end. Manifests may also be closed by a result, or as `close` says.
        """
        closing = {"end"} if self.source.role == "ledger" else {"end", "status", "exit_code"}
        has_a_field = not closing.isdisjoint((*self.fields.columns, *dict(self.source.fields)))
        if self.source.role == "manifests":
            return has_a_field or bool(self.source.close)
        return self.source.role == "ledger" and has_a_field

    @property
    def row_number(self) -> str | None:
        """The name of the column that merely numbers the rows, such as SQLite's integer key, or None."""
        return next((part.traits.row_number for part in self._parts), None)

    def select(self, window: TimeWindow) -> RowSelection:
        """Select the job's rows in a window. A torn last line is left out, and is a fault unless being written."""
        selection = RowSelection()
        for part in self._parts:
            from_part = part.select(self._groups, window)
            if from_part.is_newest_first:
                self._newest_first_paths.update(row.file.path for row in from_part.rows)
            selection.include(from_part)
            lacks_final_newline = bool(from_part.rows) and from_part.rows[-1].unfinished
            if lacks_final_newline and not self._is_last_row_whole(selection.rows):
                selection.torn.append(selection.rows.pop())
        if selection.note:
            self.notes["not read"] = selection.note
        for row in selection.torn:
            if is_being_written(row.file):
                self.is_volatile = True
            else:
                selection.faults.add(f"{self.store.describe(row.file, row.address)}: {TORN}")
        if selection.rows:
            self.keys = tuple(dict.fromkeys((*self.keys, *selection.rows[-1].record)))
            self._learn_from(selection.rows)
        return selection

    def select_unowned(self, window: TimeWindow) -> RowSelection:
        """Select the rows that name no job, if they were left out because other rows name several."""
        selection = RowSelection()
        if "where" in self.notes and self.mapping.is_timed:
            for part in self._parts:
                if any(group in part.groups for group in _UNNAMED_GROUPS):
                    selection.include(part.select(_UNNAMED_GROUPS, window))
        return selection

    def _learn_from(self, rows: list[Row]) -> None:
        """Work out more fields from the job's own rows. The latest may be at either end."""
        if len(rows) > _FIRST_SAMPLED + _LAST_SAMPLED:
            rows = rows[:_FIRST_SAMPLED] + rows[-_LAST_SAMPLED:]
        records = [row.record for row in rows]
        if self._rare_record and "job" not in self.fields.columns:  # then its field must be asked about
            records.insert(0, self._rare_record)
        self._sample = Sample(records, self._layout.mapping)
        learn_from_own_rows(self._sample)
        self.mapping = self._sample.mapping
        self.keys = tuple(dict.fromkeys((*self.keys, *self._sample.keys)))

    def has(self, *fields: str) -> bool:
        """Return whether any record has one of these fields."""
        rare_keys = (key for part in self._parts for key in part.traits.rare_keys)
        return self._is_any_among(fields, (*self.keys, *rare_keys))

    def oldest(self, goal: SurveyGoal) -> float | None:
        """Return a time no later than that of the job's oldest row that `goal` seeks, or None if it has no such row."""
        if "{status}" in self.source.path:  # then no column says what became of a row
            return EARLIEST
        parts = self._parts
        if goal is SurveyGoal.LIVE:
            parts = [part for part in parts if self._is_any_among(("pid",), part.traits.keys + part.traits.rare_keys)]
        return min(filter(None, (part.oldest(self._groups, goal) for part in parts)), default=None)

    def is_alive(self, start: Run) -> bool:
        """Return whether an open run's process is still alive. If so, set `is_volatile`, since the process may end."""
        alive = is_alive(start)
        self.is_volatile |= alive
        return alive

    def written_order(self, rows: Sequence[Row], times: Sequence[float]) -> list[int]:
        """Return the indexes of `rows`, in the order in which they were written. `times` has each row's time."""
        return written_order(rows, times, self._newest_first_paths, may_be_copied=bool(self._rotated_files))

    def is_latest_only(self, selection: RowSelection) -> bool:
        """Return whether the source keeps only the job's latest run, so that it says nothing of earlier ones."""
        if selection.count == 1 and not self.appended and self.fields.is_overwritten:
            return True
        if self.source.one_run and selection.rows and not self._rotated_files:
            return selection.rows[0].file.path == self.source.path
        return any(part.traits.latest_only for part in self._parts)

    def report(
        self,
        selection: RowSelection,
        *,
        is_any_usable: bool,
        problems: Sequence[str] = (),
        unknown_words: Sequence[str] = (),
        last_run: Run | None = None,
    ) -> SourceReport:
        """Report how the source was read. It is unreadable if a file was, or if it has bad records and no good one.

        `unknown_words` are statuses that have no meaning. A field that may say that `last_run` failed is a problem.
        """
        has_only_bad_records = selection.faults.count > 0 and not is_any_usable
        unplaced = [*self._layout.unplaced, *unplaced_in(self._sample, self._job, last_run)]
        problems = [*map(as_problem, unplaced), *unknown_status_problems(list(unknown_words)), *problems]
        beside = next((part.traits.beside for part in self._parts if part.traits.beside), {})
        if contradiction := failure_beside(beside, self.mapping, last_run):
            unplaced.append(contradiction[0])
            problems.append(contradiction[1])
        account = account_for(self._sample, self.keys, unplaced, unknown_words)
        return SourceReport(
            self.source.role,
            self.source.path,
            self.format,
            selection.count,
            problems=(*self.problems, *selection.faults.problems(), *self._missing_fields(selection.rows), *problems),
            inferred=tuple((self._inferred_settings(selection) | self.notes).items()),
            readable=not has_only_bad_records and not self.problems,
            fields=account,
        )

    def _choose_groups(self, job: str, other_jobs: Collection[str], spellings: dict[str, list[str]]) -> list[Group]:
        """Decide which groups of records are this job's, when the config has no `where`.

        `spellings` has the job names in the records, as written, under their normalised forms.
        """
        exact_name = as_comparable(job)
        similar = spellings.get(normalise_job_name(exact_name), [])
        own = [name for name in similar if name == exact_name or name not in other_jobs]
        if not own:
            return self._choose_among_other_names(job, other_jobs, spellings)
        groups: list[Group] = [(name,) for name in own]
        is_only_job = len(spellings) == 1 and own == similar
        if is_only_job:
            return [*groups, *_UNNAMED_GROUPS]
        self.notes["where"] = f"those that name {list_names(own)}"
        return groups

    def _choose_among_other_names(
        self, job: str, other_jobs: Collection[str], spellings: dict[str, list[str]]
    ) -> list[Group]:
        """Return the groups of records that are this job's when no record names it. An empty list means it has not run.

        Raises UnreadableSourceError if that can't be known.
        """
        names = sorted(name for similar in spellings.values() for name in similar)
        if any(name in other_jobs for name in names):  # jobs are named here as in the config, so this one has not run
            self._require_names_of_jobs(job, names)
            self.notes["where"] = f"those that name {job}: none yet, among {list_names(names)}"
            return []
        if len(spellings) <= 1:
            self.wants_older = bool(names)  # just after a rotation, another job may be the only one to have run
            return [*((name,) for name in names), *_UNNAMED_GROUPS]
        # Nothing says that these are names of jobs like this one, so silence would prove nothing.
        column = self.fields.names.get("job", "job")
        likeliest = truncate(nearest(job, names), 200)
        raise UnplacedFieldError(
            f"its records name {list_names(names)}, but not {job};"
            f" if those are ids, map id to {column} in `fields`, or stage if they are parts of its runs;"
            " else give this job's name among them, or the one that it will write,"
            f" {advise_setting('where', {column: likeliest})}",
            whose_rows_question(column, [likeliest, *names]),
        )

    def _require_names_of_jobs(self, job: str, names: list[str]) -> None:
        """Raise UnplacedFieldError if a field's only value is another job's name, as a `type` or a `source` may be."""
        column = dict(self.mapping.settings.learned).get("job")
        if column and len(names) == 1 and may_name_something_else(column):
            field = whose_rows_question(self.fields.names["job"], [job])
            raise UnplacedFieldError(
                f"all its records have {field.name} = {names[0]}, which is another job; if that does not matter, set"
                f" `ignore`; if they are that job's, say so {advise_setting('where', {field.name: job})}",
                field,
            )

    def _drop_siblings(self, part_files: Sequence[SourceFile]) -> list[SourceFile]:
        """Leave out, and return, the files that are named like rotations but are another job's.

        A file such as runs.1.jsonl is another job's if it has runs from after runs.jsonl began.
        """
        doubtful = [file for file in self._rotated_files if may_be_a_sibling(file)]
        if not doubtful or not self.mapping.is_timed:
            return []
        parts = list(zip(self._parts, part_files, strict=True))
        began = self._earliest_time([part for part, file in parts if file not in self._rotated_files])
        siblings = [file for part, file in parts if file in doubtful and self._latest_time(part) > began]
        self._parts = [part for part, file in parts if file not in siblings]
        return list(dict.fromkeys(siblings))

    def _earliest_time(self, parts: list[Part]) -> float:
        """Return the time of the job's first row in these parts, or infinity if it has none."""
        firsts = (part.select(self._groups, _LATEST_ROW).first for part in parts)
        return min(filter(None, firsts), default=inf)

    def _latest_time(self, part: Part) -> float:
        """Return the time of the job's last row in a part, or 0 if it has none."""
        rows = part.select(self._groups, _LATEST_ROW).rows
        return max((self.mapping.time_of(row.record) or 0 for row in rows), default=0)

    def _note_files(self, siblings: list[SourceFile], unread_archives: int) -> None:
        """Note, for the report, which rotated files were read and which were not.

        `siblings` are the files that are named like rotations but are another job's.
        """
        also_read = [file.name for file in self._rotated_files if file not in siblings]
        if also_read:
            self.notes["rotated"] = f"also read {list_names(also_read)}"
        not_read = [f"{file.name}, whose runs overlap these" for file in siblings]
        if unread_archives:
            not_read.insert(0, pluralize(unread_archives, "compressed file"))
        if not_read:
            self.notes["not read"] = "; ".join(not_read)

    def _is_last_row_whole(self, rows: list[Row]) -> bool:
        """Return whether the last row, which has no newline, looks complete beside those before it."""
        last_line = LastLine(rows[-1], rows[-_COMPARED_ROWS - 1 : -1], self.mapping, self.keys)
        return last_line.is_whole(self.format, self.records_ends)

    def _is_any_among(self, fields: Collection[str], keys: tuple[str, ...]) -> bool:
        """Return whether a record with these keys has any of these fields."""
        return not self.mapping.fields_for(keys).columns.keys().isdisjoint(fields)

    def _inferred_settings(self, selection: RowSelection) -> dict[str, str]:
        """Return what was taken for each setting that the config leaves out."""
        inferred = {}
        if not self.source.format and self.source.is_on_disk:
            inferred["format"] = self.format
        records = next((part.traits.records for part in self._parts if part.traits.records), None)
        if records and not self.source.records:
            inferred["records"] = records
        configured = dict(self.source.fields)
        inferred |= {field: name for field, name in self.fields.names.items() if field not in configured}
        if selection.rows and self._is_dated_by_mtime(selection.rows[-1]):
            inferred["time"] = BY_MTIME
        if self._parts and all(part.traits.is_undated for part in self._parts):
            inferred["time"] = "the file's mtime, as no line has a time of day; so earlier runs are not read"
        if not self.source.timezone and self.fields.names.keys() & TIME_FIELDS:
            inferred["timezone"] = f"{self.mapping.settings.zone}, for times that name none"
        return inferred

    def _is_dated_by_mtime(self, row: Row) -> bool:
        """Return whether a row has no time of its own, so that its file's was used."""
        if self.source.role == "queue":
            return False
        if self.mapping.fields_for(tuple(row.record)).columns.get("at") == (MTIME,):
            return True
        return not self.mapping.is_timed and not any(self._value_of(row, field) for field in TIME_FIELDS)

    def _missing_fields(self, rows: list[Row]) -> list[str]:
        """Return a problem for each essential field that the config maps to a key that these rows don't have."""
        return [
            f"`fields` maps {field} to {name}, which the records don't have; they have {list_keys(self.keys)};"
            f" name the right one {advise_setting('fields', {field: nearest(name, self._sample.names or [name])})}"
            for field, name in self.source.fields
            if field in _ESSENTIAL_FIELDS and rows and self._is_missing(field, name, rows)
        ]

    def _is_missing(self, field: str, name: str, rows: list[Row]) -> bool:
        """Return whether the rows should have the key that the config names for a field, and none has."""
        is_nested = "." in name and name not in self.keys  # then having its first key proves nothing
        if find_column(name, self.keys) and not is_nested:
            return False
        if any(self._value_of(row, field) is not None for row in rows):
            return False
        is_result = field in ("status", "exit_code")
        return not (is_result and self._may_all_be_open(rows))  # runs that are still open have no result yet

    def _may_all_be_open(self, rows: list[Row]) -> bool:
        """Return whether all these rows could be runs that have not ended yet."""
        can_hold_open_runs = self.source.role == "manifests" or "end" in self.fields.columns
        return can_hold_open_runs and not any(self._value_of(row, "end") for row in rows)

    def _value_of(self, row: Row, field: str) -> object:
        """Return a row's value for one of our fields, such as "status", or None if it has none."""
        return self.mapping.fields_for(tuple(row.record)).values(row.record).get(field)
