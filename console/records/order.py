"""The order in which rows were written, which decides between those that have the same time."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from itertools import groupby, pairwise
from operator import gt, lt

from msgspec.structs import replace

from console.model.records import Outcome, Run
from console.records.field_mapping import TIME_FIELDS, FieldMapping
from console.records.rows import Row
from console.text.times import parse_time


def is_newest_first(times: Sequence[float] | Sequence[str]) -> bool:
    """Tell whether these times, given in their file's order, mostly fall."""
    if len(times) < 3:  # two rows show too little, as the clocks may have gone back between them
        return False
    return sum(map(gt, times, times[1:])) > sum(map(lt, times, times[1:]))


def written_order(
    rows: Sequence[Row], times: Sequence[float], newest_first: Collection[str], may_be_copied: bool
) -> list[int]:
    """Return the positions of the rows, first written first. They come file by file, the oldest file first.

    `newest_first` names the files that are known to run backwards, for when these rows all have one time.
    `may_be_copied` is for rotated files, where a copy that was not followed by truncation repeats rows.
    """
    if not may_be_copied and len(set(times)) == len(times) and times == sorted(times):
        return list(range(len(rows)))
    files = []
    for path, group in groupby(range(len(rows)), lambda position: rows[position].file.path):
        positions = list(group)
        if len(positions) > 1 and _runs_backwards([times[position] for position in positions], path in newest_first):
            positions.reverse()
        files.append(positions)
    if may_be_copied:
        return _without_copies(files, rows)
    return [position for positions in files for position in positions]


def _runs_backwards(times: list[float], is_known_to: bool) -> bool:
    if times != sorted(times):
        return is_newest_first(times)
    return is_known_to and times[0] == times[-1]


def _without_copies(files: list[list[int]], rows: Sequence[Row]) -> list[int]:
    """Drop the older of two equal rows, where a newer file begins with a row that an older one has."""
    texts = [repr(row.record) for row in rows]
    kept: list[int] = []
    seen: set[str] = set()
    for positions in files:
        own = {texts[position] for position in positions}
        if texts[positions[0]] in seen:
            kept = [position for position in kept if texts[position] not in own]
        kept += positions
        seen |= own
    return kept


def by_row_number(runs: list[Run]) -> list[Run]:
    """Order runs of equal time by their ids, if those count up with time. A view may list its rows in any order."""
    if len({run.time for run in runs}) == len(runs) or len({run.location and run.location.path for run in runs}) > 1:
        return runs
    if not all(run.id and run.id.isdecimal() and len(run.id) < 20 for run in runs):
        return runs
    numbered = sorted(runs, key=lambda run: int(run.id or 0))
    counts_up = all(before.time <= after.time for before, after in pairwise(numbered))
    return numbered if counts_up else runs


SAME_MOMENT = 30  # seconds by which an hourly job's two starts may differ on the clock


def place_in_order(runs: list[Run], rows: list[Row], layout: FieldMapping) -> None:
    """Moves those of the second pass to it, in place. Both lists are in the order of writing."""
    if layout.zone is UTC or len(runs) < 2:
        return
    times = [run.time for run in runs]
    for at in [at for at, (before, time) in enumerate(pairwise(times), 1) if time < before + SAME_MOMENT]:
        while at < len(runs) and _goes_back(runs[at - 1], runs[at]) and (shift := _shift(runs[at], rows[at], layout)):
            run = runs[at]
            ended = run.ended and run.ended + _repeat(run.ended, layout)
            started = run.started and run.started + shift
            duration = ended - started if started and ended and ended >= started else run.duration
            runs[at] = replace(run, started=started, ended=ended, duration=duration)
            at += 1


def _goes_back(before: Run, run: Run) -> bool:
    return run.time < before.time + (0 if before.outcome is Outcome.RUNNING else SAME_MOMENT)


def _repeat(time: float, layout: FieldMapping) -> float:
    """How much later the clock reads the same again, or 0."""
    return round(datetime.fromtimestamp(time, layout.zone).replace(fold=1).timestamp() - time)


def _shift(run: Run, row: Row, layout: FieldMapping) -> float:
    if not (shift := _repeat(run.time, layout)):
        return 0
    shape = layout.fields_for(tuple(row.record))
    values = shape.values(row.record)
    field = next((field for field in TIME_FIELDS if shape.time(values, field)), None)
    names_no_zone = field and parse_time(values[field], UTC, layout.settings.time_format) != shape.time(values, field)
    return shift if names_no_zone else 0
