"""What to ask about a field that can't be placed, and the settings that would answer."""

from console.model.fields import FieldChoice, UnplacedField
from console.records.faults import abbreviate, list_names
from console.records.hints import advise_setting
from console.records.inference.names import hints_in
from console.records.inference.sample import Sample, dotted
from console.records.statuses import word_choices
from console.records.values import Column

_MOST_EXAMPLES, _MOST_JOBS = 4, 20
_LOOKS_LIKE = {"result": "a result", "job": "a job's name", "time": "the time of the run", "id": "a run's id"}


def time_question(sample: Sample, rivals: list[Column]) -> UnplacedField:
    """Ask which of some columns dates the run."""
    names = list(map(dotted, rivals))
    choices = (FieldChoice(f"{name} dates the run", "fields", {"at": name}) for name in names)
    return UnplacedField(names[0], "time", _examples(sample, rivals[0]), (*choices, ignoring(names[0])))


def job_question(sample: Sample, column: Column, own_name: str) -> UnplacedField:
    """Ask whether a column says whose a row is, or which part of a run."""
    name = dotted(column)
    choices = [
        FieldChoice("it names the parts of this job's runs", "fields", {"stage": name}),
        FieldChoice(f"only the rows with {abbreviate(own_name)} are this job's", "where", {name: own_name}),
    ]
    if not hints_in(column[-1]).isdisjoint(("job", "name")):
        choices.reverse()
    return UnplacedField(name, "job", _examples(sample, column), (*choices, ignoring(name)))


def whose_rows_question(name: str, jobs: list[str]) -> UnplacedField:
    """Ask which of the names in a column is this job's, or whether they are names of jobs at all."""
    jobs = list(dict.fromkeys(jobs))[:_MOST_JOBS]
    choices = (
        *(FieldChoice(f"this job is {abbreviate(job)}", "where", {name: job}) for job in jobs),
        FieldChoice("it names the parts of this job's runs", "fields", {"stage": name}),
        FieldChoice("it is each run's id", "fields", {"id": name}),
        ignoring(name),
    )
    return UnplacedField(name, "job", tuple(map(abbreviate, jobs[:_MOST_EXAMPLES])), choices)


def number_question(sample: Sample, column: Column) -> UnplacedField:
    """Ask whether a column of small numbers is the exit code."""
    name = dotted(column)
    choices = (
        FieldChoice("it is the status", "fields", {"status": name}),
        FieldChoice("it is the exit code", "fields", {"exit_code": name}),
        ignoring(name),
    )
    return UnplacedField(name, "result", _examples(sample, column), choices)


def exit_code_question(sample: Sample, column: Column) -> UnplacedField:
    """Ask whether a column with a name such as `ec` is the exit code."""
    name = dotted(column)
    choices = (FieldChoice("it is the exit code", "fields", {"exit_code": name}), ignoring(name))
    return UnplacedField(name, "result", _examples(sample, column), choices)


def flag_question(sample: Sample, column: Column, is_true: bool) -> UnplacedField:
    """Ask whether a flag's latest value, which is unusual for it, means a failure."""
    name = dotted(column)
    choices = (FieldChoice(f"{str(is_true).lower()} is a failure", "fields", {("status", "error")[is_true]: name}),)
    return UnplacedField(name, "result", _examples(sample, column), (*choices, ignoring(name)))


def status_question(sample: Sample, column: Column) -> UnplacedField:
    """Ask whether a column of unknown words is the status."""
    name = dotted(column)
    choices = (FieldChoice("it is the status", "fields", {"status": name}), ignoring(name))
    return UnplacedField(name, "result", _examples(sample, column), choices)


def remark_question(column: Column, remark: str) -> UnplacedField:
    """Ask whether a remark that few records but the latest have is an error."""
    name = dotted(column)
    choices = (FieldChoice("it is an error", "fields", {"error": name}), ignoring(name))
    return UnplacedField(name, "result", (abbreviate(remark),), choices)


def word_question(column: Column, word: str) -> UnplacedField:
    """Ask what a word means, in a column that is like a second status."""
    return UnplacedField(
        dotted(column), "result", (abbreviate(word),), (*word_choices([word]), ignoring(dotted(column)))
    )


def as_problem(field: UnplacedField) -> str:
    """Say what can't be placed, and end with the setting for its first choice."""
    first, *others = field.choices
    problem = f"{abbreviate(field.name)} ({list_names(list(field.examples))}) may be {_LOOKS_LIKE[field.looks_like]}"
    alternatives = {choice.key: choice for choice in reversed(others) if choice.key != "status"}
    for choice in reversed(alternatives.values()):
        problem += f"; if {choice.meaning}, set `{choice.key}`"
    return f"{problem}; if {first.meaning}, say so {advise_setting(first.key, first.value)}"


def ignoring(name: str) -> FieldChoice:
    """Return the choice that a field says nothing about the job."""
    return FieldChoice("it does not matter", "ignore", [name])


def _examples(sample: Sample, column: Column) -> tuple[str, ...]:
    return tuple(map(abbreviate, sample.distinct(column)[-_MOST_EXAMPLES:]))
