"""Filling {date} and the like into keys, paths and URLs."""

import re
from collections.abc import Callable, Mapping

from console.model.job import Job
from console.text.words import iso, local_datetime

NAMES = ("job", "slot", "date", "week", "key", "entry")
_PLACEHOLDER = re.compile(r"\{(" + "|".join(NAMES) + r")\}")


def is_keyed(template: str) -> bool:
    """Return whether a template has a placeholder that differs between runs, such as {date}: any but {job}."""
    return any(name != "job" for name in _PLACEHOLDER.findall(template))


def values_for(job: Job, slot: float, entry: str | None = None) -> dict[str, str]:
    """Return the value of each placeholder for one slot's work. For a job with no slots, `slot` is the run's start."""
    day = local_datetime(slot, job.timezone)
    values = {"job": job.name, "slot": iso(slot), "date": day.date().isoformat(), "week": f"{day:%G-W%V}"}
    if entry:
        values["entry"] = entry
    key = _PLACEHOLDER.sub(lambda match: values.get(match[1], ""), job.run_key)
    return values | {"key": key}


def fill(template: str, values: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    """Replace each placeholder with its value, passed through `quote`. Raises KeyError for one that has no value."""
    return _PLACEHOLDER.sub(lambda match: quote(values[match[1]]), template)
