"""Finding a time that may be the end of a manifest that looks open, under a name that is not known."""

from console.model.fields import FieldChoice, UnplacedField
from console.records.inference.names import NO_HINTS, hints_along
from console.records.inference.sample import Sample, dotted
from console.records.inference.time_columns import DAY, TimeKind, kind_of_time
from console.records.values import Column
from console.text.times import parse_time

_SHOW_WHETHER_OPEN = ("end", "status", "exit_code", "pid", "stage")


def possible_ends(sample: Sample) -> list[UnplacedField]:
    """Ask about a time that follows the start, in manifests that have nothing else to say whether they are open."""
    columns = sample.fields.columns
    is_manifest = sample.mapping.settings.role == "manifests"
    if not is_manifest or "start" not in columns or not columns.keys().isdisjoint(_SHOW_WHETHER_OPEN):
        return []
    unnamed = [column for column in sample.unplaced() if hints_along(column) == NO_HINTS]
    return [_end_question(sample, column) for column in unnamed if _follows_each_start(sample, column)][:1]


def _follows_each_start(sample: Sample, column: Column) -> bool:
    """Return whether a column has only whole times, each within a day after its record's start."""
    settings = sample.mapping.settings
    pairs = [(start, text) for start, text in zip(sample.times, sample.texts(column), strict=True) if text]
    if not pairs or any(kind_of_time(text, settings.time_format) is not TimeKind.FULL for _, text in pairs):
        return False
    try:
        gaps = [(parse_time(text, sample.mapping.zone, settings.time_format) or 0) - start for start, text in pairs]
    except ValueError:
        return False
    return all(0 < gap < DAY for gap in gaps)


def _end_question(sample: Sample, column: Column) -> UnplacedField:
    name = dotted(column)
    choices = (
        FieldChoice("it is when the run ended", "fields", {"end": name}),
        FieldChoice("it does not matter", "ignore", [name]),
    )
    return UnplacedField(name, "time", tuple(sample.distinct(column)[-1:]), choices)
