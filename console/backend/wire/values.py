"""Going through any value that crosses a link, to rewrite its texts and the names of its jobs."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from console.model.board import JobProfile, JobSettings, JobSummary
from console.model.hosts import split_name
from console.model.period import PeriodReport
from console.text.sanitizing import escape_surrogates, redact

T = TypeVar("T")

# In any struct, the texts in a field of one of these names are jobs' names.
JOB_FIELDS = ("job", "jobs")
# The other fields that hold jobs' names. In a dict, those are its keys.
OTHER_JOB_FIELDS: dict[type, tuple[str, ...]] = {
    JobProfile: ("name",),
    JobSettings: ("after",),
    JobSummary: ("blocks",),
    PeriodReport: ("figures",),
}


@cache
def _job_fields_of(kind: type) -> frozenset[str]:
    """Return the fields of a struct that would hold jobs' names, including those that it inherits."""
    others = (field for base in kind.__mro__ for field in OTHER_JOB_FIELDS.get(base, ()))
    return frozenset({*JOB_FIELDS, *others})


class Rewriter:
    """Copies a value, passing what is in it through the methods that a subclass overrides. Enums are left alone."""

    def text(self, text: str) -> str:
        """Return what to put in place of any text."""
        return text

    def job_name(self, name: str) -> str:
        """Return what to put in place of a job's name."""
        return self.text(name)

    def number(self, number: float) -> float:
        """Return what to put in place of a time or a duration."""
        return number

    def rewrite(self, value: T) -> T:
        """Return the rewritten value."""
        rewritten: T = self._value(value, self.text)
        return rewritten

    def struct(self, struct: Struct) -> Struct:
        """Return a struct with each of its fields rewritten."""
        job_fields = _job_fields_of(type(struct))
        changes = {}
        for field, value in zip(struct.__struct_fields__, astuple(struct), strict=True):
            if value:
                changes[field] = self._value(value, self.job_name if field in job_fields else self.text)
        return replace(struct, **changes)

    def _value(self, value: Any, rewrite_text: Callable[[str], str]) -> Any:
        kind = type(value)
        if kind is str:
            return rewrite_text(value)
        if kind is float:
            return self.number(value)
        if isinstance(value, Struct):
            return self.struct(value)
        if kind in (tuple, list, set, frozenset):
            return kind([self._value(item, rewrite_text) for item in value])
        if isinstance(value, tuple):  # a named one
            return kind(*[self._value(item, self.text) for item in value])
        if kind is dict:
            return {self._value(key, rewrite_text): self._value(item, self.text) for key, item in value.items()}
        return value


class Masking(Rewriter):
    """For what a server sends: masks its host's secrets, which the client does not know."""

    def __init__(self) -> None:
        self._masked: dict[str, str] = {}  # a queue's entries, and a ledger's runs, repeat the same few texts

    def text(self, text: str) -> str:
        """Mask a text, and make it valid UTF-8."""
        if text not in self._masked:
            self._masked[text] = escape_surrogates(redact(text))
        return self._masked[text]


class Outgoing(Rewriter):
    """For what a client sends: calls each job by the name that it has on its own host."""

    def text(self, text: str) -> str:
        """Make a text valid UTF-8."""
        return escape_surrogates(text)

    def job_name(self, name: str) -> str:
        """Drop the host from a job's name."""
        return self.text(split_name(name)[1])
