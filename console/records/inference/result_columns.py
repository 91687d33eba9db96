"""Choosing the columns that say how a run went, and finding those that may say so and can't be read."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from console.model.fields import UnplacedField
from console.model.records import Phase
from console.records.field_mapping import NOT_BY_NAME, Placement
from console.records.inference.lexicon import UNKNOWN
from console.records.inference.names import (
    Hints,
    hints_along,
    hints_in,
    is_about_another_run,
    may_abbreviate_exit_code,
    may_hold_http_codes,
)
from console.records.inference.phrases import meaning_of_status
from console.records.inference.questions import (
    exit_code_question,
    flag_question,
    number_question,
    remark_question,
    status_question,
    word_question,
)
from console.records.inference.sample import Sample, is_nameless
from console.records.inference.signs import FieldKind, kind_of_field
from console.records.inference.unnamed_results import (
    is_lone_flag_that_turned,
    is_rare_remark,
    likeliest_words,
    lists_errors,
    remarks_in,
)
from console.records.values import Column, as_flag, as_integer, as_message

_NAMES_A_STATUS = frozenset({"status", "result"})
# With no other words in its name, a result is the whole run's, and not that of one step such as `upload_ok`.
_OF_THE_WHOLE_RUN = frozenset({"last", "run", "job", "total", "success", "status", "result", "exit", "code", "http"})
_NEVER_A_STATUS = frozenset({"error", "level", "id", "pointer", "relation", "setup", "part", "attempt", "count"})
_MERELY_OVER = ("completed", "complete", "done", "finished", "ended", "closed")
_MOST_RESULT_WORDS = 12
_LARGEST_EXIT_CODE = 255


def result_placements(sample: Sample) -> list[Placement]:
    """Place the status, the exit code and a flag for the end, where the records have them under other names."""
    columns, mapping = sample.fields.columns, sample.mapping
    candidates = [column for column in sample.unplaced() if _may_be_a_result(sample, column)]
    placements: list[Placement] = []
    is_misnamed = _has_misnamed_status(sample)
    if is_misnamed:
        placements.append((NOT_BY_NAME, columns["status"]))
    for field, fitness in (("status", _fitness_as_status), ("exit_code", _fitness_as_code), ("end", _fitness_as_end)):
        is_missing = field not in columns or (field == "status" and is_misnamed)
        if not is_missing or not mapping.may_learn(field):
            continue
        scores = {column: fitness(sample, column) for column in candidates}
        best = max(scores, key=scores.__getitem__, default=None)
        if best and scores[best]:
            placements.append((field, best))
            candidates.remove(best)
    return placements


def _has_misnamed_status(sample: Sample) -> bool:
    """Return whether what is found as the status by its name is an object, or a count as in `success = 12`."""
    column = sample.fields.columns.get("status")
    if (
        column is None
        or len(column) > 1
        or "status" not in sample.fields.names
        or not sample.mapping.may_learn("status")
    ):
        return False
    if column not in sample.columns:
        return True
    is_mapped = bool(sample.mapping.settings.status)
    counts = (as_integer(text) or 0 for text in sample.distinct(column))
    return sample.fields.has_boolean_status and not is_mapped and any(count > 1 for count in counts)


def _may_be_a_result(sample: Sample, column: Column) -> bool:
    return bool(sample.distinct(column)) and not is_about_another_run(hints_along(column))


def _fitness_as_status(sample: Sample, column: Column) -> float:
    """Rate a column as the status, from 0 for not at all."""
    hints, values = hints_in(column[-1]), sample.distinct(column)
    is_queue = sample.mapping.settings.role == "queue"
    if all(as_flag(value) is not None for value in values):
        return 0 if is_queue else _fitness_of_flag(hints, values)
    if not hints.isdisjoint(_NEVER_A_STATUS):
        return 0
    if as_integer(values[-1]) is not None:
        is_http = any(sample.mapping.statuses.phase(value) is Phase.OK and len(value) == 3 for value in values)
        is_http &= all(len(value) == 3 or value in ("0", "-1") for value in values)  # those two, for no answer
        return float(is_http and may_hold_http_codes(column[-1]))
    return _fitness_of_words(sample, column)


def _fitness_of_words(sample: Sample, column: Column) -> float:
    """Rate a column of words as the status, by its name and by how many of them are known."""
    hints, values = hints_in(column[-1]), sample.distinct(column)
    is_named = not hints.isdisjoint(_NAMES_A_STATUS)
    share = _share_of_status_words(sample, column)
    if is_named and (share or (hints <= _OF_THE_WHOLE_RUN and sample.has_labels(column))):
        return 2 + share + (hints <= _OF_THE_WHOLE_RUN)
    is_something_else = not hints.isdisjoint(("job", "name", "stage", "message"))
    if share >= (1 if is_something_else else 0.5) and _can_only_be_statuses(sample, values):
        return 1 + share
    return 0


def _can_only_be_statuses(sample: Sample, words: list[str]) -> bool:
    """Return whether some words need reading as a status, and are not just data such as "up", "open" and "skip".

    Words of failure alone are read where they occur, and the rows without one need no status.
    """
    if all(sample.mapping.statuses.phase(word) in (Phase.FAILED, Phase.UNKNOWN) for word in words):
        return False
    is_plain = not {"ok", "failed", "start", "running"}.isdisjoint(map(meaning_of_status, words))
    return is_plain or sample.mapping.settings.role == "queue"


def _fitness_of_flag(hints: Hints, values: list[str]) -> float:
    """Rate a column of yes and no as the status. A 0 or a 1 is a status only under a name such as `succeeded`."""
    if "success" in hints and hints <= _OF_THE_WHOLE_RUN:
        return 2.5
    if any(value.isdecimal() for value in values):
        return 0.5 if hints == {"done"} and len(values) == 2 else 0
    if "success" in hints and hints <= {"success", UNKNOWN}:
        return 0.5
    return 2.5 if hints <= _OF_THE_WHOLE_RUN and hints & _NAMES_A_STATUS else 0


def _share_of_status_words(sample: Sample, column: Column) -> float:
    """Return how much of a column is known status words, from 0 to 1."""
    statuses, texts = sample.mapping.statuses, list(filter(None, sample.texts(column)))
    known = {text for text in set(texts) if as_integer(text) is None and statuses.is_known(text)}
    return sum(text in known for text in texts) / len(texts)


def _fitness_as_code(sample: Sample, column: Column) -> float:
    """Rate a column as the exit code. A bare `code` is one only if it has a 0."""
    hints, values = hints_in(column[-1]), sample.distinct(column)
    if not _are_small_numbers(values) or not hints <= _OF_THE_WHOLE_RUN - {"success", "http", "total"}:
        return 0
    if "exit" in hints:
        return 2
    return float("code" in hints and "0" in values and hints.isdisjoint(_NAMES_A_STATUS))


def _fitness_as_end(sample: Sample, column: Column) -> float:
    """Rate a column as a flag that says whether the run is over, such as `completed`."""
    hints = hints_along(column) - {"run", "job"}
    is_flag = all(value.lower() in ("true", "false") for value in sample.distinct(column))
    return float(is_flag and hints in ({"end"}, {"done"}))


def _are_small_numbers(values: list[str]) -> bool:
    numbers = map(as_integer, values)
    return all(number is not None and abs(number) <= _LARGEST_EXIT_CODE for number in numbers)


def unplaced_results(sample: Sample, last_run_time: float) -> list[UnplacedField]:
    """Return the columns that may say that the latest run failed."""
    columns = sample.fields.columns
    has_result = any(sample.distinct(columns[field]) for field in ("status", "exit_code") if field in columns)
    has_result |= not sample.mapping.may_learn("status")
    found = list(_unplaced_codes_and_words(sample, last_run_time, has_result))
    found += _unplaced_short_codes(sample, last_run_time)
    found += _unplaced_lists(sample, last_run_time, has_result)
    if not has_result:
        found += _unplaced_by_values(sample, last_run_time)
    return list({each.name: each for each in reversed(found)}.values())[::-1]


def _unplaced_codes_and_words(sample: Sample, last_run_time: float, has_result: bool) -> Iterator[UnplacedField]:
    """Yield the columns that are like a code, a flag or a second status, and whose latest value may be bad."""
    for column in filter(partial(_may_be_a_result, sample), sample.unplaced()):
        values = sample.distinct(column)
        if len(values) > _MOST_RESULT_WORDS:
            continue
        questions = {text: _question_about(sample, column, text, has_result) for text in values}
        if any(questions.values()):
            latest = _latest(sample, sample.texts(column), last_run_time)
            yield from islice(filter(None, map(questions.get, latest)), 1)


def _unplaced_short_codes(sample: Sample, last_run_time: float) -> Iterator[UnplacedField]:
    """Yield the columns such as `ec` that are not 0 in the latest run, unless they vary as a measure does."""
    for column in sample.unplaced():
        if not may_abbreviate_exit_code(column[-1]) or not _may_be_a_result(sample, column):
            continue
        values = sample.distinct(column)
        is_like_a_code = _are_small_numbers(values) and ("0" in values or len(values) <= 2)
        if is_like_a_code and any(map(as_integer, _latest(sample, sample.texts(column), last_run_time))):
            yield exit_code_question(sample, column)


def _unplaced_lists(sample: Sample, last_run_time: float, has_result: bool) -> Iterator[UnplacedField]:
    """Yield the columns whose names say nothing, and that list what read as error messages in the latest run."""
    for column in sample.unplaced():
        if hints_in(column[-1]) != {UNKNOWN} or is_about_another_run(hints_along(column)):
            continue
        if not any(isinstance(value, list) for value in sample.columns[column]):
            continue
        errors = [as_message(each) if lists_errors(column, each, has_result) else "" for each in sample.columns[column]]
        for text in islice(filter(None, _latest(sample, errors, last_run_time)), 1):
            yield remark_question(column, text)


def _unplaced_by_values(sample: Sample, last_run_time: float) -> Iterator[UnplacedField]:
    """Yield the columns whose names say nothing, and that hold a rare remark or may be a status."""
    for column in sample.unplaced():
        if hints_in(column[-1]) == {UNKNOWN} and not is_about_another_run(hints_along(column)):
            remarks = remarks_in(sample, column)
            if rare := [text for text in _latest(sample, remarks, last_run_time) if is_rare_remark(remarks, text)]:
                yield remark_question(column, rare[-1])
    if words := likeliest_words(sample):
        yield status_question(sample, words)


def _latest(sample: Sample, texts: list[str], last_run_time: float) -> list[str]:
    """Return those of a column's texts that are in the last run's records."""
    return [text for text, time in zip(texts, sample.times, strict=True) if time >= last_run_time] or texts[-1:]


def _question_about(sample: Sample, column: Column, text: str, has_result: bool) -> UnplacedField | None:
    """Return what must be asked about the latest run's value in a column, or None if it can't mean a failure."""
    hints, number, flag = hints_in(column[-1]), as_integer(text), as_flag(text)
    if number in (0, 1) and _may_be_a_bad_flag(sample, column, bool(number)):
        return flag_question(sample, column, bool(number))
    if number is not None:
        return number_question(sample, column) if _may_be_a_code(sample, column, number, has_result) else None
    if flag is not None:
        is_unusual = not has_result and hints == {UNKNOWN} and is_lone_flag_that_turned(sample, column, flag)
        return flag_question(sample, column, flag) if is_unusual else None
    if hints.isdisjoint(_NEVER_A_STATUS | {"message", "stage", "job", "name"}) and _is_odd_status(sample, column, text):
        return word_question(column, text)
    return None


def _may_be_a_bad_flag(sample: Sample, column: Column, flag: bool) -> bool:
    """Return whether a column of 0 and 1, which may as well be a count, has a name that makes this value bad."""
    bad_kind = FieldKind.BAD_FLAG if flag else FieldKind.GOOD_FLAG
    return kind_of_field(column[-1]) is bad_kind and set(sample.distinct(column)) == {"0", "1"}


def _may_be_a_code(sample: Sample, column: Column, number: int, has_result: bool) -> bool:
    """Return whether a number may be a result, where nothing shows which numbers are good."""
    hints = hints_in(column[-1])
    if is_nameless(column):  # only zeros in other rows suggest an exit code
        values = sample.distinct(column)
        return not has_result and number != 0 and "0" in values and _are_small_numbers(values)
    if hints == {"code", UNKNOWN}:  # such as `rsync_code`, but an `area_code` is never 0
        return number != 0 and "0" in sample.distinct(column) and _are_small_numbers(sample.distinct(column))
    if not hints <= _OF_THE_WHOLE_RUN - {"total"} or not _are_small_numbers(sample.distinct(column)):
        return False
    if "exit" in hints or sample.mapping.statuses.phase(str(number)) is Phase.OK:
        return False
    if has_result:
        return "code" in hints and number != 0
    return not hints.isdisjoint(("code", "status")) or ("result" in hints and abs(number) <= 2)  # else a count


def _is_odd_status(sample: Sample, column: Column, word: str) -> bool:
    """Return whether a word is unknown, in a column that otherwise says "ok" or that completes the status."""
    statuses = sample.mapping.statuses
    if statuses.is_known(word):
        return False
    good = [text for text in sample.distinct(column) if statuses.phase(text) is Phase.OK]
    others = [text for text in sample.texts(column) if text and text != word]
    if good and 2 * sum(map(others.count, good)) > len(others):
        return True
    if hints_in(column[-1]) != {"result"} or not word.replace("_", "").isalpha():
        return False
    words = sample.distinct(sample.fields.columns.get("status", ("",)))
    return bool(words) and words[-1].lower() in _MERELY_OVER and not others
