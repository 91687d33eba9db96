"""Choosing jobs by their tags."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from console.model.errors import UsageError


class Tagged(Protocol):
    """A job, or its profile on a board."""

    @property
    def tags(self) -> tuple[str, ...]:
        """The job's tags, in lower case."""


TaggedT = TypeVar("TaggedT", bound=Tagged)


def select_tagged(jobs: Iterable[TaggedT], tags: Sequence[str]) -> list[TaggedT]:
    """Return the jobs that have any of these tags.

    Raises UsageError for a tag that no job has, so that a slip is never taken for a group of jobs that are all well.
    """
    jobs = list(jobs)
    known = sorted({tag for job in jobs for tag in job.tags})
    for tag in tags:
        if tag not in known:
            raise UsageError(f"no job has the tag {tag}; {_advice_on_unknown_tag(tag, known)}")
    return [job for job in jobs if not set(job.tags).isdisjoint(tags)]


def _advice_on_unknown_tag(tag: str, known: list[str]) -> str:
    """Return the tag that was likely meant, else the tags that there are, else how to write one."""
    from difflib import get_close_matches

    if near := get_close_matches(tag, known, n=1):
        return f"did you mean {near[0]}?"
    if known:
        return f"the tags are {', '.join(known)}"
    return f'give it to a job with tags = ["{tag}"]'
