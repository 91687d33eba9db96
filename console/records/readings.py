"""A job's rows as runs, entries or beats."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from console.model.job import Source
from console.model.records import FAILURES, Beat, Entry, Outcome, Phase, Reading, Run, SourceReport, TimeWindow
from console.records.entries import entry_from_record, fold_change_log
from console.records.field_mapping import list_keys
from console.records.files import FileListing
from console.records.hints import advise_setting
from console.records.job_rows import JobRows
from console.records.living import may_be_alive
from console.records.order import by_row_number, place_in_order
from console.records.pairing import pair_rows
from console.records.rows import Row, Selection, SurveyGoal, describe
from console.records.runs import run_from_record
from console.records.statuses import unknown_words
from console.records.values import normalise_name

T = TypeVar("T")

EVERYTHING = TimeWindow(0)
NEARBY = 200  # runs before the span that are decoded in search of a success, before a survey says how far to go on
_NO_NEWS = (Outcome.RAN, Outcome.SKIPPED)


def read_runs(choice: JobRows, span: TimeWindow) -> Reading[Run]:
    """Read the span, all that has happened since the last success, and any older run that may still be going."""
    selection, runs, past = _read_far_enough(choice, span)
    settled = _settled_at(choice, past)
    choice.wants_older |= settled is None or (not selection.more and (not past or past[0].time >= span.since))
    cut = _older_than_needed([run.time for run in past], span)
    cut = next((at for at in range(settled or 0, cut) if past[at].outcome not in _NO_NEWS), cut)
    still_open = [run for run in past[:cut] if _is_watched_at_any_age(run)]
    if still_open and choice.layout.is_timed and past[cut:] and past[cut].time >= span.since:
        cut -= 1  # the runs that are left out must not look like a gap that reaches into the span
        still_open = [run for run in still_open if run is not past[cut]]
    items = (*still_open, *past[cut:])
    problems = unknown_words([run.word or "" for run in items if run.outcome is Outcome.UNKNOWN])
    first = selection.first if selection.more else runs[0].time if runs else None
    return Reading(items, choice.report(selection, bool(runs), problems), first, choice.is_latest_only(selection))


def _is_watched_at_any_age(run: Run) -> bool:
    return run.outcome is Outcome.RUNNING and (run.origin == "manifests" or may_be_alive(run.pid, run.time))


def _read_far_enough(choice: JobRows, span: TimeWindow) -> tuple[Selection, list[Run], list[Run]]:
    """Return a selection, its runs, and those of them that are not after the span."""
    wanted = span
    if choice.layout.is_timed and choice.has("pid"):
        wanted = _reaching(span, choice.oldest(SurveyGoal.LIVE))
    while True:
        selection = choice.select(wanted)
        runs = _runs(choice, selection)
        past = runs if span.until is None else [run for run in runs if run.time <= span.until]
        if not selection.more:
            return selection, runs, past
        settled = _settled_at(choice, past)
        older = bisect_left(past, span.since, key=lambda run: run.time)
        # The oldest may be an end row whose start was left out, so there must be one to spare.
        covers_span = older and len(past) > span.keep
        if covers_span and settled is not None and not _may_skip_some(selection, past, settled, wanted):
            return selection, runs, past
        if covers_span and older > NEARBY and past[0].outcome in _NO_NEWS:  # some ledgers never state a result
            oldest = choice.oldest(SurveyGoal.RESULTS)
            if oldest is None or oldest >= wanted.since:
                return selection, runs, past
            if oldest >= past[0].time:
                wanted = _reaching(wanted, oldest)
                continue
        wanted = replace(wanted, keep=2 * max(wanted.keep, len(selection.rows)) + 4)


def _reaching(span: TimeWindow, time: float | None) -> TimeWindow:
    return span if time is None or time >= span.since else replace(span, since=time)


def _settled_at(choice: JobRows, past: list[Run]) -> int | None:
    """The position of the last success, or None if it may be further back. Trouble after it is open at any age."""
    for position in range(len(past) - 1, -1, -1):
        run = past[position]
        is_backfill = run.slot and run.slot < past[max(0, position - 2)].time  # which closes no later slot's failure
        if run.outcome is Outcome.OK and not is_backfill:
            return position
    return None if choice.has("status", "exit_code", "error") or "{status}" in choice.source.path else len(past)


def _may_skip_some(selection: Selection, past: list[Run], position: int, wanted: TimeWindow) -> bool:
    """Each file gives its own last few rows, so far enough back there are holes between them. A run may be two rows."""
    if position >= len(past) - wanted.keep // 2 or past[position].time >= wanted.since:
        return False
    return selection.more and len({row.file.path for row in selection.rows}) > 1


def _older_than_needed(times: Sequence[float], span: TimeWindow) -> int:
    return max(0, min(bisect_left(times, span.since), len(times) - span.keep))


def _runs(choice: JobRows, selection: Selection) -> list[Run]:
    layout, format = choice.layout, choice.format
    shape = layout.fields_for(choice.keys)
    is_ledger = layout.settings.role == "ledger"
    records_ends = choice.records_ends
    rows: list[Run] = []
    written: list[Row] = []
    for row in selection.rows:
        try:
            run = row.memo or run_from_record(row, layout, format, records_ends)
        except ValueError as error:
            selection.faults.add(f"{describe(row.file, row.address, format)}: {error}")
            continue
        if not layout.is_timed:  # every manifest is looked at on each change, since any may be open
            row.memo = run
        if run:
            rows.append(run)
            written.append(row)
    order = choice.written_order(written, [run.time for run in rows])
    rows = [rows[position] for position in order]
    if is_ledger:
        place_in_order(rows, [written[position] for position in order], layout)
    if not (choice.appended or (is_ledger and all(row.address or format == "sqlite" for row in selection.rows))):
        return sorted(rows, key=lambda run: run.time)
    ids = [run.id for run in rows if run.id]
    column = shape.names.get("id", "")
    numbers = normalise_name(column) == "id" and len(set(ids)) == len(ids) and all(id.isdecimal() for id in ids)
    if numbers or column == choice.row_number:
        return pair_rows(by_row_number(rows), False, choice.appended, choice.is_alive)
    return pair_rows(rows, True, choice.appended, choice.is_alive)


def read_entries(choice: JobRows) -> Reading[Entry]:
    selection = choice.select(EVERYTHING)
    entries = []
    for row in selection.rows:
        row.memo = entry = row.memo or entry_from_record(row, choice.layout, choice.format)
        entries.append(entry)
    if choice.format in ("jsonl", "logfmt", "lines") and len(folded := fold_change_log(entries)) < len(entries):
        choice.notes["entries"] = "a log of changes, so each id's last line counts"
        entries = folded
    problems = unknown_words([entry.status for entry in entries if entry.phase is Phase.UNKNOWN])
    has_field = "status" in choice.layout.fields_for(choice.keys).columns or any(entry.status for entry in entries)
    if entries and not has_field and choice.layout.statuses.phase("") is None:
        problems.append(
            f"no entry has a status among {list_keys(choice.keys) or 'its fields'};"
            ' if waiting entries have none, map "" to waiting in `status`;'
            f" else name its field {advise_setting('fields', {'status': 'NAME'})}"
        )
    return Reading(tuple(entries), choice.report(selection, bool(entries), problems))


def read_beats(choice: JobRows, span: TimeWindow) -> Reading[Beat]:
    selection = choice.select(span)
    beats: list[Beat] = []
    written: list[Row] = []
    for row in selection.rows:
        try:
            run = run_from_record(row, choice.layout, choice.format, records_ends=False)
        except ValueError as error:
            selection.faults.add(f"{describe(row.file, row.address, choice.format)}: {error}")
            continue
        if time := run.time if run else choice.layout.time_of(row.record):
            has_failed = run and (run.outcome in FAILURES or (run.outcome is Outcome.UNKNOWN and run.exit_code))
            beats.append(Beat(time, "file", not has_failed, run.reason if run else ""))
            written.append(row)
    beats = [beats[position] for position in choice.written_order(written, [beat.at for beat in beats])]
    report = choice.report(selection, bool(beats), [])
    choice.wants_older |= not _within(beats, span)
    return Reading(_within(beats, span), report, selection.first, choice.is_latest_only(selection))


def read_beats_by_mtime(source: Source, listing: FileListing, span: TimeWindow) -> Reading[Beat]:
    beats = [Beat(file.mtime) for file in listing.files]
    report = SourceReport(source.role, source.path, "mtime", len(beats), listing.problems)
    first = min((beat.at for beat in beats), default=None)
    return Reading(_within(beats, span), report, first, any(file.path == source.path for file in listing.files))


def _within(beats: list[Beat], span: TimeWindow) -> tuple[Beat, ...]:
    past = sorted((beat for beat in beats if span.until is None or beat.at <= span.until), key=lambda beat: beat.at)
    return tuple(past[_older_than_needed([beat.at for beat in past], span) :])
