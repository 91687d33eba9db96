"""The order in which rows were written, which decides between those that have the same time."""

from collections.abc import Collection, Sequence
from itertools import groupby, pairwise
from operator import gt, lt

from console.model.records import Run
from console.records.tables.part import Row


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
