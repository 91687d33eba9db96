"""Telling from its values alone that a column may be the result, in records that have no other."""

from collections import Counter
from itertools import dropwhile

from console.records.inference.lexicon import split_words
from console.records.inference.names import NO_HINTS, hints_along, hints_in
from console.records.inference.phrases import mentions_failure, mentions_trouble
from console.records.inference.sample import Sample, is_nameless
from console.records.inference.time_columns import kind_of_time
from console.records.values import Column, as_flag, as_message

_FEWEST_USUAL_RECORDS = 3
_MOST_WORDS = 4
_MOST_MESSAGES = 20  # that are read from one list
# Names for what a run worked on or found, which is never its result.
_SUBJECTS = frozenset(
    """type kind category source feed site channel provider topic title subject city country location
    language lang locale currency symbol ticker pair market weather condition trend direction side
    weekday month season format unit color colour group team project account customer author""".split()  # noqa: SIM905
)
# Names for lists of other people's words, or of what a run looked for.
_QUOTED = _SUBJECTS | {"headline", "article", "post", "test", "check", "rule", "tag", "keyword", "pattern", "filter"}


def likeliest_words(sample: Sample) -> Column | None:
    """Return the column of unknown words that is most like a result, or None if none is.

    Its usual word has given way to another, or the records are in a language whose words for failure we would miss.
    """
    parts = [column for field, column in sample.mapping.settings.learned if field == "stage"]  # which was a guess
    columns = [column for column in (*parts, *sample.unplaced()) if _has_few_unknown_words(sample, column)]
    turned = [column for column in columns if has_turned(sample.texts(column))]
    foreign = [column for column in columns if _is_in_unlisted_language(sample, column)]
    return min(reversed(turned or foreign), key=lambda each: _unlikeliness(sample.distinct(each)), default=None)


def _unlikeliness(words: list[str]) -> tuple[bool, int]:
    """Rank a column's words as results. Two are the likeliest, then one."""
    return len(words) != 2, len(words)


def _has_few_unknown_words(sample: Sample, column: Column) -> bool:
    """Return whether a column whose name says nothing holds a few words, which are not all known statuses."""
    words = sample.distinct(column)
    if hints_along(column) != NO_HINTS or len(words) > _MOST_WORDS or not sample.has_labels(column):
        return False
    if not sample.texts(column)[-1] or not _SUBJECTS.isdisjoint(split_words(column[-1])):
        return False
    are_words = not any(letter.isdigit() or letter in "./@" for letter in "".join(words))
    return are_words and not all(as_flag(word) is not None or sample.mapping.statuses.is_known(word) for word in words)


def _is_in_unlisted_language(sample: Sample, column: Column) -> bool:
    """Return whether no other column has a known name or, for a name that is not ASCII, one that is not ASCII."""
    if is_nameless(column):
        return False
    known = [each[-1] for each in sample.columns if hints_in(each[-1]) != NO_HINTS]
    return not known or (not column[-1].isascii() and all(map(str.isascii, known)))


def has_turned(texts: list[str]) -> bool:
    """Return whether one value was usual until the latest took over, however long ago that was."""
    newest_first = list(filter(None, reversed(texts)))
    earlier = list(dropwhile(lambda text: text == newest_first[0], newest_first))
    if len(earlier) < 2:
        return False
    ((usual, count),) = Counter(earlier).most_common(1)
    return usual != newest_first[0] and 3 * count > 2 * len(earlier)


def is_lone_flag_that_turned(sample: Sample, column: Column, flag: bool) -> bool:
    """Return whether a column is the records' only flag, and has usually had the other value."""
    flags = [each for each in sample.unplaced() if {text.lower() for text in sample.distinct(each)} & {"true", "false"}]
    values = [as_flag(text) for text in sample.texts(column)]
    is_rare = values.count(not flag) >= 2 * values.count(flag)
    return flags == [column] and (is_rare or (values[-1] is flag and has_turned(sample.texts(column))))


def remarks_in(sample: Sample, column: Column) -> list[str]:
    """Return each record's text in a column, where a list of sentences is joined."""
    pairs = zip(sample.texts(column), sample.columns[column], strict=True)
    return [text or _sentences(value) for text, value in pairs]


def _sentences(value: object) -> str:
    is_list_of_text = isinstance(value, list) and bool(value) and isinstance(value[0], str)
    return as_message(value) if is_list_of_text else ""


def is_rare_remark(remarks: list[str], text: str) -> bool:
    """Return whether a sentence is in a column that is otherwise empty, or nearly so."""
    filled = list(filter(None, remarks))
    blanks = len(remarks) - len(filled)
    is_rare = set(filled) == {text} or _FEWEST_USUAL_RECORDS * len(filled) <= blanks
    return " " in text and not kind_of_time(text) and blanks >= _FEWEST_USUAL_RECORDS and is_rare


def lists_errors(column: Column, value: object, has_result: bool) -> bool:
    """Return whether a value is a list mostly of error messages. Beside a result, they must speak of failure."""
    if not isinstance(value, list) or any(word.removesuffix("s") in _QUOTED for word in split_words(column[-1])):
        return False
    items = value[:_MOST_MESSAGES]
    is_bad = mentions_failure if has_result else mentions_trouble
    messages = [item for item in items if isinstance(item, str) and (" " in item or item.endswith("Error"))]
    return 2 * sum(map(is_bad, messages)) > len(items)
