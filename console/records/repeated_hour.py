"""When the clocks go back, a time with no zone could be either of two. The order of the records tells which."""

from datetime import UTC, datetime
from itertools import pairwise

from msgspec.structs import replace

from console.model.records import Outcome, Run
from console.records.field_mapping import TIMES, FieldMapping
from console.records.tables.part import Row
from console.text.times import parse_time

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
    shape = layout.shape(tuple(row.record))
    values = shape.values(row.record)
    field = next((field for field in TIMES if shape.time(values, field)), None)
    names_no_zone = field and parse_time(values[field], UTC, layout.settings.time_format) != shape.time(values, field)
    return shift if names_no_zone else 0
