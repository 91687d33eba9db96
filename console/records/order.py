"""The order in which rows were written, and what it decides.

It decides between rows that have the same time. And when the clocks go back, a time with no zone could be either of
two, and the order tells which.
"""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, tzinfo
from itertools import groupby, pairwise
from operator import gt, lt

from msgspec.structs import replace

from console.model.records import Outcome, Run
from console.records.field_mapping import TIME_FIELDS, FieldMapping
from console.records.rows import Row
from console.text.times import parse_time

_SAME_CLOCK_SECONDS = 30  # by which an hourly job's two starts in a repeated hour may differ on the clock


def is_newest_first(times: Sequence[float] | Sequence[str]) -> bool:
    """Return whether these times, in their file's order, go down more often than up. False for fewer than three."""
    if len(times) < 3:  # two rows show too little, as the clocks may have gone back between them
        return False
    falls = sum(map(gt, times, times[1:]))
    rises = sum(map(lt, times, times[1:]))
    return falls > rises


def written_order(
    rows: Sequence[Row], times: Sequence[float], newest_first: Collection[str], may_be_copied: bool
) -> list[int]:
    """Return the positions of the rows, first written first. They come file by file, the oldest file first.

    `newest_first` names the files that are known to run backwards, for when these rows all have one time.
    `may_be_copied` is for rotated files, where a copy that was not followed by truncation repeats rows.
    """
    if not may_be_copied and len(set(times)) == len(times) and times == sorted(times):
        return list(range(len(rows)))
    positions_by_file = []
    for path, group in groupby(range(len(rows)), lambda position: rows[position].file.path):
        positions = list(group)
        if len(positions) > 1 and _is_backwards([times[position] for position in positions], path in newest_first):
            positions.reverse()
        positions_by_file.append(positions)
    if may_be_copied:
        return _without_copies(positions_by_file, rows)
    return [position for positions in positions_by_file for position in positions]


def _is_backwards(times: list[float], is_known_backwards: bool) -> bool:
    """Return whether one file's rows are newest first. If all have one time, only what is known of the file can say."""
    if times != sorted(times):
        return is_newest_first(times)
    return is_known_backwards and times[0] == times[-1]


def _without_copies(positions_by_file: list[list[int]], rows: Sequence[Row]) -> list[int]:
    """Return the rows' positions as one list, without the older file's copy of any row that rotation repeated.

    Rows count as repeated only if a newer file begins with a row that an older file has.
    """
    texts = [repr(row.record) for row in rows]
    kept: list[int] = []
    in_older_files: set[str] = set()
    for positions in positions_by_file:
        in_this_file = {texts[position] for position in positions}
        if texts[positions[0]] in in_older_files:
            kept = [position for position in kept if texts[position] not in in_this_file]
        kept += positions
        in_older_files |= in_this_file
    return kept


def sort_by_row_number(runs: list[Run]) -> list[Run]:
    """Sort runs by their numeric ids, if some share a time and the ids count up with time. Else keep their order.

    This settles ties, since a database view may list its rows in any order.
    """
    has_ties = len({run.time for run in runs}) < len(runs)
    if not has_ties or not _are_numbered_in_one_file(runs):
        return runs
    by_number = sorted(runs, key=lambda run: int(run.id or 0))
    counts_up = all(before.time <= after.time for before, after in pairwise(by_number))
    return by_number if counts_up else runs


def _are_numbered_in_one_file(runs: list[Run]) -> bool:
    """Return whether the runs all come from one file, and all have whole numbers for ids."""
    paths = {run.location and run.location.path for run in runs}
    return len(paths) <= 1 and all(run.id and run.id.isdecimal() and len(run.id) < 20 for run in runs)


def resolve_repeated_hour(runs: list[Run], rows: list[Row], mapping: FieldMapping) -> None:
    """Correct, in place, the times of runs written just after the clocks went back, when an hour came twice.

    `rows` are the runs' own rows. Both lists are in the order of writing.
    """
    if mapping.zone is UTC or len(runs) < 2:
        return
    times = [run.time for run in runs]
    for index, (previous, time) in enumerate(pairwise(times), 1):
        if time < previous + _SAME_CLOCK_SECONDS:
            _move_to_second_pass(runs, rows, index, mapping)


def _move_to_second_pass(runs: list[Run], rows: list[Row], first: int, mapping: FieldMapping) -> None:
    """Shift runs from index `first` on to the second occurrence of the hour that repeats when the clocks go back.

    Stop at the first run that is in order already, is outside that hour, or names its zone.
    """
    for index in range(first, len(runs)):
        run = runs[index]
        if not _goes_back(runs[index - 1], run):
            return
        shift = _seconds_until_repeat(run.time, mapping.zone)
        if not shift or not _names_no_zone(rows[index], mapping):
            return
        runs[index] = _shifted(run, shift, mapping.zone)


def _goes_back(previous: Run, run: Run) -> bool:
    """Return whether a run's time is too early for it to follow the previous one. An end may follow a start at once."""
    if previous.outcome is Outcome.RUNNING:
        return run.time < previous.time
    return run.time < previous.time + _SAME_CLOCK_SECONDS


def _seconds_until_repeat(time: float, zone: tzinfo) -> float:
    """Return the seconds until the local clock shows this time again after going back, or 0 if it does not."""
    return round(datetime.fromtimestamp(time, zone).replace(fold=1).timestamp() - time)


def _names_no_zone(row: Row, mapping: FieldMapping) -> bool:
    """Return whether a row's time is a bare local time, which would be another moment if it were read as UTC."""
    fields = mapping.fields_for(tuple(row.record))
    values = fields.values(row.record)
    for field in TIME_FIELDS:
        if time := fields.time(values, field):
            return parse_time(values[field], UTC, mapping.settings.time_format) != time
    return False


def _shifted(run: Run, shift: float, zone: tzinfo) -> Run:
    """Return a run with its start moved later, and its end too if that is also in the repeated hour."""
    started, ended, duration = run.started, run.ended, run.duration
    if started:
        started += shift
    if ended:
        ended += _seconds_until_repeat(ended, zone)
    if started and ended and ended >= started:
        duration = ended - started
    return replace(run, started=started, ended=ended, duration=duration)
