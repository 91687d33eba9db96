"""Reading a job's rows as runs, queue entries or heartbeats."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from console.model.fields import FieldAccount, FieldChoice, UnplacedField, UsedField
from console.model.job import Source
from console.model.records import FAILURES, Beat, Entry, Outcome, Phase, Reading, Run, SourceReport, TimeWindow
from console.records.entries import entry_from_record, entry_phase, fold_change_log
from console.records.field_mapping import list_keys
from console.records.files import FileListing
from console.records.hints import advise_setting
from console.records.inference.names import hints_along
from console.records.job_rows import JobRows
from console.records.liveness import may_be_alive
from console.records.order import resolve_repeated_hour, sort_by_row_number
from console.records.pairing import pair_rows
from console.records.recoveries import with_recoveries
from console.records.rows import Row, RowSelection, SurveyGoal
from console.records.run_parts import join_parts, join_whole_files
from console.records.runs import run_from_record
from console.records.touched_beats import WrittenBeat, is_bad_beat
from console.records.values import normalise_name

ALL_TIME = TimeWindow(0)
# How many runs before the window are decoded in search of a success, before a survey says how far back to go on.
RUNS_BEFORE_SURVEY = 200
MOST_OFFERED = 20  # fields that may be a queue's status
_WITHOUT_RESULT = (Outcome.RAN, Outcome.SKIPPED)


class _DecodedRuns(NamedTuple):
    """A selection of rows, and the runs that were made of it, oldest first."""

    selection: RowSelection
    runs: list[Run]
    past: list[Run]  # those of the runs that are not after the window


def read_runs(job_rows: JobRows, window: TimeWindow) -> Reading[Run]:
    """Read the window, all that has happened since the last success, and any older run that may still be going."""
    selection, runs, past = _read_far_enough(job_rows, window)
    last_success = _index_of_last_success(job_rows, past)
    reaches_before_window = selection.more or (bool(past) and past[0].time < window.since)
    may_lack_first_rows = last_success == 0 and not selection.more  # which may show a failure
    if last_success is None or may_lack_first_rows or not reaches_before_window:
        job_rows.wants_older = True
    needed = _runs_that_matter(job_rows, past, window, last_success)
    unknown_words = [run.word or "" for run in needed if run.outcome is Outcome.UNKNOWN]
    last_run = needed[-1] if needed else None
    problems = _unowned_failure_problems(job_rows, window, last_run)
    first_time = None
    if selection.more:
        first_time = selection.first
    elif runs:
        first_time = runs[0].time
    report = job_rows.report(
        selection, is_any_usable=bool(runs), problems=problems, unknown_words=unknown_words, last_run=last_run
    )
    return Reading(needed, report, first_time, job_rows.is_latest_only(selection))


def _unowned_failure_problems(job_rows: JobRows, window: TimeWindow, last_run: Run | None) -> list[str]:
    """Return a problem if a shared file has a failure since the job's last run, in a record that names no job."""
    since = last_run.time if last_run else window.since
    selection = job_rows.select_unowned(TimeWindow(since, window.until, keep=1))
    for run, row in zip(*_decode_rows(job_rows, selection), strict=True):
        if run.outcome in FAILURES and since <= run.time <= (window.until or run.time):
            where = job_rows.store.describe(row.file, row.address)
            return [f"{where} is a failure that names no job, and so may be this one's; give it its job's name"]
    return []


def _runs_that_matter(
    job_rows: JobRows, past: list[Run], window: TimeWindow, last_success: int | None
) -> tuple[Run, ...]:
    """Drop the runs from before both the window and the last success, other than those that may still be going."""
    first_kept = _first_needed([run.time for run in past], window)
    for index in range(last_success or 0, first_kept):
        if past[index].outcome not in _WITHOUT_RESULT:
            first_kept = index
            break
    still_open = [run for run in past[:first_kept] if _is_watched_at_any_age(run)]
    begins_in_window = first_kept < len(past) and past[first_kept].time >= window.since
    if still_open and job_rows.mapping.is_timed and begins_in_window:
        first_kept -= 1  # the runs that are left out must not look like a gap that reaches into the window
        still_open = [run for run in still_open if run is not past[first_kept]]
    return (*still_open, *past[first_kept:])


def _is_watched_at_any_age(run: Run) -> bool:
    """Return whether a run is an open manifest, or an open row whose process may still be there."""
    return run.outcome is Outcome.RUNNING and (run.origin == "manifests" or may_be_alive(run.pid, run.time))


def _first_needed(times: Sequence[float], window: TimeWindow) -> int:
    """Return the index from which to keep these sorted times: all in the window, and at least `window.keep`."""
    return max(0, min(bisect_left(times, window.since), len(times) - window.keep))


def _read_far_enough(job_rows: JobRows, window: TimeWindow) -> _DecodedRuns:
    """Select ever more rows, until they cover the window, the last success and every run that may be alive."""
    selected = window
    if job_rows.mapping.is_timed and job_rows.has("pid"):
        selected = _extend_back_to(window, job_rows.oldest(SurveyGoal.LIVE))
    while True:
        selection = job_rows.select(selected)
        runs = past = with_recoveries(_decode_runs(job_rows, selection), job_rows.keys)
        if window.until is not None:
            past = [run for run in runs if run.time <= window.until]
        decoded = _DecodedRuns(selection, runs, past)
        wider = _next_window(job_rows, decoded, window, selected)
        if wider is None:
            return decoded
        selected = wider


def _next_window(
    job_rows: JobRows, decoded: _DecodedRuns, window: TimeWindow, selected: TimeWindow
) -> TimeWindow | None:
    """Return a wider window to select after `selected`, or None if what that gave is enough to judge `window`."""
    selection, _, past = decoded
    if not selection.more:
        return None
    with_more_rows = replace(selected, keep=2 * max(selected.keep, len(selection.rows)) + 4)
    runs_before_window = bisect_left(past, window.since, key=lambda run: run.time)
    # The oldest may be an end row whose start was left out, so there must be one to spare.
    covers_window = runs_before_window > 0 and len(past) > window.keep
    if not covers_window:
        return with_more_rows
    last_success = _index_of_last_success(job_rows, past)
    if last_success is not None and not _may_have_holes_after(last_success, decoded, selected):
        return None
    if runs_before_window > RUNS_BEFORE_SURVEY and past[0].outcome in _WITHOUT_RESULT:
        oldest_result = job_rows.oldest(SurveyGoal.RESULTS)  # some ledgers never state a result
        if oldest_result is None or oldest_result >= selected.since:
            return None
        if oldest_result >= past[0].time:
            return _extend_back_to(selected, oldest_result)
    return with_more_rows


def _extend_back_to(window: TimeWindow, time: float | None) -> TimeWindow:
    """Return the window, made to begin at this time if that is earlier."""
    if time is None or time >= window.since:
        return window
    return replace(window, since=time)


def _index_of_last_success(job_rows: JobRows, past: list[Run]) -> int | None:
    """Return the index in `past` of the last successful run, or None if any success is further back.

    A source that can't state a result has no trouble to find, and gives the index past the last run.
    """
    for index in reversed(range(len(past))):
        run = past[index]
        is_backfill = run.slot and run.slot < past[max(0, index - 2)].time  # which closes no later slot's failure
        if run.outcome is Outcome.OK and not is_backfill:
            return index
    can_state_results = job_rows.has("status", "exit_code", "error") or "{status}" in job_rows.source.path
    return None if can_state_results else len(past)


def _may_have_holes_after(index: int, decoded: _DecodedRuns, selected: TimeWindow) -> bool:
    """Return whether runs after the one at this index may have been left out.

    Each file gives its own last few rows, so far enough back there are holes between them.
    """
    is_among_last = index >= len(decoded.past) - selected.keep // 2  # a run may be two rows
    if is_among_last or decoded.past[index].time >= selected.since:
        return False
    return len({row.file.path for row in decoded.selection.rows}) > 1


def _decode_runs(job_rows: JobRows, selection: RowSelection) -> list[Run]:
    """Make runs of a selection, oldest first, with each start row joined to its end row."""
    runs, rows = _decode_rows(job_rows, selection)
    order = job_rows.written_order(rows, [run.time for run in runs])
    runs = [runs[position] for position in order]
    is_ledger = job_rows.mapping.settings.role == "ledger"
    if is_ledger:
        resolve_repeated_hour(runs, [rows[position] for position in order], job_rows.mapping)
    if job_rows.source.one_run:
        return join_whole_files(runs)
    may_have_two_rows_a_run = job_rows.appended or (is_ledger and not _has_whole_files(job_rows, selection))
    if not may_have_two_rows_a_run:
        return sorted(runs, key=lambda run: run.time)
    ids_number_rows = _are_ids_row_numbers(job_rows, runs)
    if ids_number_rows:
        runs = sort_by_row_number(runs)
    if joined := _joined_parts(job_rows, runs, ids_number_rows):
        return joined[1:] if selection.more else joined  # the oldest may lack its first parts
    return pair_rows(runs, by_id=not ids_number_rows, appended=job_rows.appended, is_alive=job_rows.is_alive)


def _joined_parts(job_rows: JobRows, rows: list[Run], ids_number_rows: bool) -> list[Run] | None:
    """Return the runs that these rows are the steps or tables of, or None if they are not parts of runs."""
    columns = job_rows.fields.columns
    if "stage" not in columns:
        return None
    ids = [] if ids_number_rows else [row.id for row in rows if row.id]
    has_run_ids = bool(ids) and (len(set(ids)) < len(ids) or "run" in hints_along(columns["id"]))
    may_be_progress = "stage" not in dict(job_rows.source.fields) and "stage" in hints_along(columns["stage"])
    return join_parts(rows, has_run_ids=has_run_ids, may_be_progress=may_be_progress)


def _decode_rows(job_rows: JobRows, selection: RowSelection) -> tuple[list[Run], list[Row]]:
    """Convert each row to a run, and return the runs and their rows. A bad row is added to the selection's faults."""
    mapping, format, records_ends = job_rows.mapping, job_rows.format, job_rows.records_ends
    runs: list[Run] = []
    rows: list[Row] = []
    for row in selection.rows:
        try:
            is_known = row.memo and row.memo[0] is mapping and row.memo[1] == records_ends
            run = row.memo[2] if is_known else run_from_record(row, mapping, format, records_ends)
        except ValueError as error:
            selection.faults.add(f"{job_rows.store.describe(row.file, row.address)}: {error}")
            continue
        if not mapping.is_timed:  # every manifest is looked at on each change, since any may be open
            row.memo = mapping, records_ends, run
        if run:
            runs.append(run)
            rows.append(row)
    return runs, rows


def _has_whole_files(job_rows: JobRows, selection: RowSelection) -> bool:
    """Return whether any of the selected records is a file by itself."""
    return not job_rows.store.traits.is_database and not all(row.address for row in selection.rows)


def _are_ids_row_numbers(job_rows: JobRows, runs: list[Run]) -> bool:
    """Return whether the ids only number the rows, and so can't say which two rows are one run."""
    column = job_rows.fields.names.get("id", "")
    if column == job_rows.row_number:
        return True
    ids = [run.id for run in runs if run.id]
    return normalise_name(column) == "id" and len(set(ids)) == len(ids) and all(map(str.isdecimal, ids))


def read_entries(job_rows: JobRows, named: frozenset[str] = frozenset()) -> Reading[Entry]:
    """Read all of a queue. If it is a log of changes, only each id's last line counts.

    A server lists only so many of the entries that are not in processing, the `named` ones among them.
    """
    selection = job_rows.select(replace(ALL_TIME, entry_ids=named))
    mapping, entries, problems = job_rows.mapping, [], []
    for row in selection.rows:
        if not row.memo or row.memo[0] is not mapping:
            row.memo = mapping, entry_from_record(row, mapping, job_rows.format)
        entries.append(row.memo[1])
    if job_rows.store.traits.may_log_changes:
        latest = fold_change_log(entries)
        if len(latest) < len(entries):
            job_rows.notes["entries"] = "a log of changes, so each id's last line counts"
            entries = latest
    unknown_words = [entry.status for entry in entries if entry.phase is Phase.UNKNOWN]
    lacks_statuses = bool(entries) and _lacks_statuses(job_rows, entries)
    if lacks_statuses:
        problems.append(
            f"no entry has a status among {list_keys(job_rows.keys) or 'its fields'};"
            ' if waiting entries have none, map "" to waiting in `status`;'
            f" else name its field {advise_setting('fields', {'status': 'NAME'})}"
        )
    report = job_rows.report(selection, is_any_usable=bool(entries), problems=problems, unknown_words=unknown_words)
    if lacks_statuses:
        report = replace(report, fields=_with_status_question(report.fields))
    unlisted = tuple((word, entry_phase(word, mapping, job_rows.fields), n) for word, n in selection.unlisted.items())
    return Reading(tuple(entries), replace(report, unlisted=unlisted))


def _with_status_question(account: FieldAccount) -> FieldAccount:
    """Ask whether a queue with no status holds only waiting work, or has its status in a field that was ignored."""
    waiting = FieldChoice("there is none: every entry is waiting", "status", {"waiting": [""]})
    fields = (FieldChoice(f"it is {name}", "fields", {"status": name}) for name in account.ignored[:MOST_OFFERED])
    return replace(account, unplaced=(*account.unplaced, UnplacedField("status", "result", (), (waiting, *fields))))


def _lacks_statuses(job_rows: JobRows, entries: list[Entry]) -> bool:
    """Return whether a queue has no status field, and the config does not say what having no status means."""
    has_status = "status" in job_rows.fields.columns or any(entry.status for entry in entries)
    return not has_status and job_rows.mapping.statuses.phase("") is None


def read_beats(job_rows: JobRows, window: TimeWindow) -> Reading[Beat]:
    """Read the heartbeats in a window, from the times in their records."""
    selection = job_rows.select(window)
    beats: list[Beat] = []
    rows: list[Row] = []
    for row in selection.rows:
        try:
            run = run_from_record(row, job_rows.mapping, job_rows.format, records_ends=False)
        except ValueError as error:
            selection.faults.add(f"{job_rows.store.describe(row.file, row.address)}: {error}")
            continue
        if beat := _beat_from(job_rows, row, run):
            beats.append(beat)
            rows.append(row)
    order = job_rows.written_order(rows, [beat.at for beat in beats])
    beats = [beats[position] for position in order]
    report = job_rows.report(selection, is_any_usable=bool(beats))
    needed = _beats_that_matter(beats, window)
    if not needed:
        job_rows.wants_older = True
    return Reading(needed, report, selection.first, job_rows.is_latest_only(selection))


def _beat_from(job_rows: JobRows, row: Row, run: Run | None) -> Beat | None:
    """Make a heartbeat of a row, or return None if the row has no time.

    `run` is the row as a run. It is None if the row says that the job is waiting, which is still a good beat.
    """
    if run is None:
        time = job_rows.mapping.time_of(row.record)
        return Beat(time, "file") if time else None
    if not run.time:
        return None
    return Beat(run.time, "file", not is_bad_beat(run), run.reason)


def read_beats_by_mtime(
    source: Source, listing: FileListing, window: TimeWindow, newest: WrittenBeat | None
) -> Reading[Beat]:
    """Read the heartbeats in a window, counting each file's mtime as a beat. `newest` is what the newest file says."""
    beats = sorted((Beat(file.mtime) for file in listing.files), key=lambda beat: beat.at)
    if newest:
        beats = [*(beat for beat in beats[:-1] if beat.at < newest.beat.at), newest.beat]
    report = SourceReport(source.role, source.path, "mtime", len(listing.files), listing.problems)
    if newest and newest.time_field:
        used = FieldAccount((UsedField(newest.time_field, "at"),))
        report = replace(report, format="its own time", inferred=(("field", newest.time_field),), fields=used)
    first_time = min((beat.at for beat in beats), default=None)
    is_one_file = any(file.path == source.path for file in listing.files)  # which keeps only its latest beat
    return Reading(_beats_that_matter(beats, window), report, first_time, is_one_file)


def _beats_that_matter(beats: list[Beat], window: TimeWindow) -> tuple[Beat, ...]:
    """Return the beats in a window, or its last `keep` if it has fewer, oldest first."""
    past = [beat for beat in beats if window.until is None or beat.at <= window.until]
    past.sort(key=lambda beat: beat.at)
    return tuple(past[_first_needed([beat.at for beat in past], window) :])
