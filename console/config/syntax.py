"""Parsing a config so that a syntax error in one job's table, such as a missing quote, spoils only that job."""

import re
import tomllib
from typing import Any

MAX_BROKEN_JOBS = 20

# The header of one job's table, or of any other table that a config may have.
_HEADER = (
    r"""\s*\[\[?\s*(?:jobs\s*\.\s*(?:"(?P<quoted>[^"]+)"|'(?P<literal>[^']+)'|(?P<bare>[\w-]+))"""
    r"|(?:defaults|alerts|monitor|jobs)\b)"
)


def parse_toml(text: str) -> dict[str, Any]:
    """Return the document, in which the table of each job that is not valid TOML is replaced by its error.

    Raises the first TOMLDecodeError if any error can't be confined to one job's table.
    """
    lines = text.split("\n")
    error_by_job: dict[str, tomllib.TOMLDecodeError] = {}
    while True:
        try:
            document = tomllib.loads("\n".join(lines))
            break
        except tomllib.TOMLDecodeError as error:
            line_jobs = _job_of_each_line(lines)
            job = _job_at_fault(error, line_jobs)
            if job is None or len(error_by_job) == MAX_BROKEN_JOBS or _has_open_string(job, lines, line_jobs):
                raise next(iter(error_by_job.values()), error) from None
            error_by_job[job] = error
            lines = _without_job(job, lines, line_jobs)
    if error_by_job:
        document["jobs"] = document.get("jobs", {}) | error_by_job
    return document


def _job_of_each_line(lines: list[str]) -> list[str | None]:
    """Return, for each line, the name of the job whose table it is in, or None if it is in no job's table."""
    line_jobs: list[str | None] = []
    job = None
    for line in lines:
        if header := re.match(_HEADER, line):
            job = header["quoted"] or header["literal"] or header["bare"]
        line_jobs.append(job)
    return line_jobs


def _job_at_fault(error: tomllib.TOMLDecodeError, line_jobs: list[str | None]) -> str | None:
    """Return the name of the job whose table has a syntax error, or None if the error is in no job's table.

    An error at the end of the file gives None too, since it could have begun in any table.
    """
    line_number = re.search(r"\(at line ([0-9]+),", str(error))
    if line_number is None:
        return None
    return line_jobs[int(line_number[1]) - 1]


def _has_open_string(job: str, lines: list[str], line_jobs: list[str | None]) -> bool:
    """Return whether a job's table leaves a multi-line string open, which may run across what looks like a header."""
    table = "\n".join(line for line, line_job in zip(lines, line_jobs, strict=True) if line_job == job)
    return any(table.count(quotes) % 2 for quotes in ('"""', "'''"))


def _without_job(job: str, lines: list[str], line_jobs: list[str | None]) -> list[str]:
    """Return the lines with those of one job's table made blank, so that later errors keep their line numbers."""
    return ["" if line_job == job else line for line, line_job in zip(lines, line_jobs, strict=True)]
