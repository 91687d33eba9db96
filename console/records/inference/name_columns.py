"""Choosing the columns that say whose a row is, which run it belongs to, and which part of that run it is."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from itertools import pairwise

from console.model.fields import UnplacedField
from console.records.field_mapping import Placement
from console.records.inference.lexicon import UNKNOWN, split_words
from console.records.inference.names import hints_along, hints_in, is_about_another_run
from console.records.inference.questions import job_question
from console.records.inference.sample import Sample
from console.records.inference.time_columns import kind_of_time
from console.records.values import Column, normalise_job_name

TOGETHER = 600  # seconds between rows that look like parts of one run
_MOST_JOBS_WITH_ONE_ROW = 20
_NAMES_A_JOB = frozenset({"job", "name", "id"})
# Unlike a batch or a trace, of which one run may have many.
_WHOLE_RUNS = frozenset({"run", "execution", "invocation", "lauf", "durchlauf", "ejecucion", "execucao", "прогон"})
_NEVER_A_JOB = frozenset({"relation", "error", "status", "level"})
_NAMES_A_THING = frozenset({"setup", "part", "stage", "message", "pointer", "result"})
_NAMES_A_PART = frozenset({"part", "stage", "name", "id", "job", "progress"})
_NEVER_A_PART = frozenset(
    {"relation", "setup", "attempt", "message", "level", "error", "status", "result", "time", "run", "pointer", "halt"}
)


@lru_cache(8)
def _normalised(jobs: frozenset[str]) -> frozenset[str]:
    return frozenset(map(normalise_job_name, jobs))


def job_placements(sample: Sample, jobs: frozenset[str]) -> list[Placement]:
    """Place the column that divides the records among jobs, if there is one that is not found by its name."""
    columns, mapping = sample.fields.columns, sample.mapping
    if not mapping.may_learn("job") or ("job" in columns and "job" not in sample.fields.names):
        return []
    candidates = _name_columns(sample)
    if not candidates or ("job" in columns and _jobs_named(sample, columns["job"], jobs)):
        return []
    naming = [column for column in candidates if _divides(sample, column, jobs)]
    if naming:
        return [("job", max(naming, key=lambda each: (_is_called_job(each), len(_jobs_named(sample, each, jobs)))))]
    if "job" in columns or mapping.settings.role == "queue":
        return []
    return [("job", column) for column in candidates if _may_name_unknown_jobs(sample, column)][:1]


def columns_of_other_names(sample: Sample) -> list[Column]:
    """Return the columns that would divide a ledger among jobs, if some record outside the sample named one there."""
    mapping = sample.mapping
    if mapping.settings.role != "ledger" or not mapping.may_learn("job") or "job" in sample.fields.columns:
        return []
    repeating = [column for column in _name_columns(sample) if 2 * len(sample.distinct(column)) <= len(sample.records)]
    return [each for each in repeating if sample.has_labels(each) and hints_in(each[-1]).isdisjoint(_NAMES_A_THING)]


def _name_columns(sample: Sample) -> list[Column]:
    """Return the columns that could hold the name of a row's job."""
    columns = sample.fields.columns
    fields = ("stage", "id", "key") if sample.mapping.settings.role == "ledger" else ()
    by_name = [columns[field] for field in fields if field in columns and sample.mapping.may_learn(field)]
    by_name = [column for column in by_name if "run" not in hints_in(column[-1])]
    candidates = [column for column in (*sample.unplaced(), *by_name) if column in sample.columns]
    texts = [column for column in candidates if any(isinstance(value, str) for value in sample.columns[column])]
    return [
        each
        for each in texts
        if hints_along(each).isdisjoint(_NEVER_A_JOB) and not is_about_another_run(hints_along(each))
    ]


def _jobs_named(sample: Sample, column: Column, jobs: frozenset[str]) -> set[str]:
    """Return the jobs, by normalised name, that a column names."""
    return set(_spellings_in(sample, column)) & _normalised(jobs)


def _spellings_in(sample: Sample, column: Column) -> dict[str, str]:
    """Return a column's values under their normalised forms. A long column that never repeats names no jobs."""
    values = sample.distinct(column)
    if len(values) == len(sample.records) > _MOST_JOBS_WITH_ONE_ROW and hints_in(column[-1]).isdisjoint(
        ("job", "name")
    ):
        return {}
    return {normalise_job_name(text): text for text in values if len(text) < 200 and not text.isdecimal()}


def may_name_something_else(column: Column) -> bool:
    """Return whether a column's name gives no reason to think that a job's name in it says whose the row is."""
    return hints_along(column).isdisjoint(("job", "name"))


def _is_called_job(column: Column) -> bool:
    hints = hints_in(column[-1])
    return hints <= _NAMES_A_JOB and "job" in hints_along(column)


def _divides(sample: Sample, column: Column, jobs: frozenset[str]) -> bool:
    """Return whether a column names jobs of the config, and not just something else that has the same name."""
    named, values = _jobs_named(sample, column, jobs), sample.distinct(column)
    if not named:
        return False
    if len(named) > 1 and 2 * len(named) >= len(values):
        return True
    if len(values) == 1:  # a host or a user may well be named for a job
        return hints_in(column[-1]).isdisjoint(_NAMES_A_THING)
    if sample.mapping.settings.role == "queue":
        return _is_called_job(column)
    if _varies_within_a_run(sample, column) or not hints_in(column[-1]).isdisjoint(("part", "stage")):
        return False
    return _is_called_job(column) or hints_in(column[-1]) == {"name"} or not _comes_in_bursts(sample, column)


def _may_name_unknown_jobs(sample: Sample, column: Column) -> bool:
    """Return whether a column that names no job of the config is called and filled as if it named jobs."""
    hints, values = hints_in(column[-1]), sample.distinct(column)
    if "id" in hints or not sample.has_labels(column) or sample.mapping.settings.one_run:
        return False
    filled = list(filter(None, sample.texts(column)))
    repeats = len(values) < len(filled)
    if _is_called_job(column):
        is_few = len(values) <= 5 and not any(letter.isdigit() for letter in "".join(values))
        return (repeats or is_few) and not _varies_within_a_run(sample, column)
    is_plain_name = hints_along(column) == {"name"} and sample.mapping.settings.role == "ledger"
    is_shared = 1 < len(values) <= len(filled) / 2
    return (
        is_plain_name and is_shared and not (_varies_within_a_run(sample, column) or _comes_in_bursts(sample, column))
    )


def unplaced_job_names(sample: Sample, job: str) -> list[UnplacedField]:
    """Find a column that names this job among other things, and that was not taken to divide the records."""
    mapping, columns = sample.mapping, sample.fields.columns
    is_settled = "job" in columns or not (mapping.may_learn("job") and mapping.may_learn("stage"))
    if is_settled or mapping.settings.role != "ledger" or mapping.settings.one_run:
        return []
    own = normalise_job_name(job)
    for column in _name_columns(sample):
        values = sample.distinct(column)
        spelling = _spellings_in(sample, column).get(own) or _longer_spelling(sample, column, own)
        is_a_part = not hints_in(column[-1]).isdisjoint(("part", "stage", "message"))
        if spelling and len(values) > 1 and not is_a_part and not _varies_within_a_run(sample, column):
            return [job_question(sample, column, spelling)]
    return []


def _longer_spelling(sample: Sample, column: Column, job: str) -> str | None:
    """Return a name in a column that is a job's with a folder, a module or a suffix, as "bin/backup.sh" is."""
    if not hints_in(column[-1]) <= _NAMES_A_JOB - {"id"}:
        return None
    values = sample.distinct(column)
    return next((text for text in values if job in map(normalise_job_name, re.split(r"[/.:]", text[:200]))), None)


def part_placements(sample: Sample) -> list[Placement]:
    """Place the id that the rows of one run share, and the column that tells those rows apart."""
    placements: list[Placement] = []
    run_id = _shared_id(sample)
    if run_id and run_id != sample.fields.columns.get("id"):
        placements.append(("id", run_id))
    if not run_id and (run_id := _own_id(sample)):
        placements.append(("id", run_id))
    if "stage" in sample.fields.columns or not sample.mapping.may_learn("stage"):
        return placements
    candidates = [column for column in sample.unplaced() if column != run_id and _may_name_parts(sample, column)]
    candidates.sort(key=lambda column: not _is_called_part(column))
    for column in candidates:
        is_in_one_run = sample.mapping.settings.one_run or _varies_within_a_run(sample, column)
        if is_in_one_run or (not run_id and (_is_called_part(column) or _comes_in_bursts(sample, column))):
            return [*placements, ("stage", column)]
    return placements


def _is_called_part(column: Column) -> bool:
    hints = hints_in(column[-1])
    return hints <= _NAMES_A_PART and not hints_along(column).isdisjoint(("part", "stage"))


def _may_name_parts(sample: Sample, column: Column) -> bool:
    """Return whether a column has several names, or the numbers of steps."""
    hints = hints_along(column)
    if len(sample.distinct(column)) < 2 or is_about_another_run(hints):
        return False
    if _is_called_part(column) and not column[-1].endswith("s"):  # `tables` is a count
        return True
    texts, values = list(filter(None, sample.texts(column))), sample.distinct(column)
    is_an_item = hints in ({"pointer"}, {"id", UNKNOWN})  # such as `url` or `order_id`
    if is_an_item and (len(values) > 2 or len(values) < len(texts) or _varies_within_a_run(sample, column)):
        return True
    if not hints.isdisjoint(_NEVER_A_PART) and column[-1].lower() not in ("db", "database"):
        return False
    known = [text for text in texts if sample.mapping.statuses.is_known(text)]
    return sample.has_labels(column) and not _is_most(known, texts)


def _shared_id(sample: Sample) -> Column | None:
    """Return the column of an id that some rows share, or None if each row has its own, or none."""
    columns = sample.fields.columns
    candidates = [columns["id"]] if "id" in columns else []
    is_a_run_id = bool(candidates) and "run" in hints_in(candidates[0][-1])
    if sample.mapping.may_learn("id") and not is_a_run_id:
        candidates += [column for column in sample.unplaced() if _is_called_run(column)]
    for column in candidates:
        if len(sample.distinct(column)) < len(list(filter(None, sample.texts(column)))):
            return column
    return None


def _own_id(sample: Sample) -> Column | None:
    """Return a column such as `run` that gives each row an id of its own, and so says that the rows are not parts."""
    if "id" in sample.fields.columns or not sample.mapping.may_learn("id") or sample.mapping.settings.one_run:
        return None
    for column in filter(_is_called_run, sample.unplaced()):
        values = sample.distinct(column)
        is_unique = len(values) == len(sample.records) > 1
        if is_unique and not kind_of_time(values[-1]) and not _WHOLE_RUNS.isdisjoint(split_words(column[-1])):
            return column
    return None


def _is_called_run(column: Column) -> bool:
    hints = hints_along(column)
    return "run" in hints and hints <= {"run", "id", "job", UNKNOWN} and ("id" in hints or hints == {"run"})


def _varies_within_a_run(sample: Sample, column: Column) -> bool:
    """Return whether rows that share a run's id have different values in a column."""
    run_id = _shared_id(sample)
    if run_id is None or run_id == column:
        return False
    values_by_run: dict[str, set[str]] = defaultdict(set)
    for run, value in zip(sample.texts(run_id), sample.texts(column), strict=True):
        if run and value:
            values_by_run[run].add(value)
    return any(len(values) > 1 for values in values_by_run.values())


def _comes_in_bursts(sample: Sample, column: Column) -> bool:
    """Return whether rows with different values mostly follow each other closely, as the parts of a run do."""
    if "run" in hints_along(sample.fields.columns.get("id", ("",))):  # then the ids say which rows are one run
        return False
    rows = sorted((time, text) for time, text in zip(sample.times, sample.texts(column), strict=True) if time and text)
    steps = [(later - time, text != other) for (time, text), (later, other) in pairwise(rows)]
    close = [differs for gap, differs in steps if gap <= TOGETHER]
    return _is_most(close, steps) and _is_most([differs for differs in close if differs], close)


def _is_most(some: Collection[object], whole: Collection[object]) -> bool:
    return bool(some) and 2 * len(some) >= len(whole)
