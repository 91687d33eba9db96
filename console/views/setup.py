"""What `discover`, `doctor` and `generate` print."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from console.model.hosts import is_whole_host
from console.model.scheduler import (
    HARDENING_CHECKS,
    GeneratedFile,
    GeneratedFiles,
    Problem,
    SchedulerEntry,
    command_line,
)
from console.schedule.schedule import explain_schedule
from console.text.sanitizing import sanitize
from console.text.words import pluralize, short_time
from console.views.as_json import Document, optional_iso
from console.views.table import align_columns

LONGEST_COMMAND = 100
MOST_JOBS_NAMED = 3  # for one problem that many share
_DISCOVER_HEADER = ("JOB", "FROM", "USER", "NEXT", "SCHEDULE", "COMMAND")


class DiscoveredJob(Struct, frozen=True):
    """One row of `discover`."""

    entry: SchedulerEntry
    next_slot: float | None
    problems: Sequence[Problem]

    @property
    def is_meant_to_run(self) -> bool:
        """Return whether an entry is enabled, or is off only because of a fault and not by someone's choice."""
        return self.entry.enabled or self.entry.refused


# discover


def discover_document(found: Sequence[DiscoveredJob], problems: Sequence[Problem]) -> Document:
    """Return the JSON of `discover`. `problems` are those of the host, rather than of one job."""
    return {"jobs": list(map(_job_document, found)), "problems": list(map(_problem_document, problems))}


def discover_text(found: Sequence[DiscoveredJob], problems: Sequence[Problem], now: float, everything: bool) -> str:
    """Return the table of `discover`, then the problems. Disabled jobs are left out unless `everything` is set."""
    shown = [job for job in found if everything or job.is_meant_to_run]
    lines = _job_table(shown, now) if shown else [_nothing_found(problems)]
    job_problems = [replace(problem, job=job.entry.name) for job in shown for problem in job.problems]
    faults_first = sorted([*problems, *job_problems], key=lambda problem: problem.severity != "fault")
    if faults_first:
        lines += ["", *_problem_lines(faults_first)]
    if hidden_count := len(found) - len(shown):
        lines += ["", f"Not shown: {pluralize(hidden_count, 'disabled job')}. --all lists them."]
    return "\n".join(lines)


def _job_document(job: DiscoveredJob) -> Document:
    entry = job.entry
    return {
        "name": entry.name,
        "scheduler": entry.ref,
        "kind": entry.kind,
        "origin": entry.origin,
        "schedule": entry.schedule,
        "description": explain_schedule(entry.schedule),
        "timezone": entry.timezone,
        "command": command_line(entry.command) if entry.command else None,
        "stdin": entry.stdin,
        "user": entry.user,
        "logs": entry.logs,
        "enabled": entry.enabled,
        "next_slot": optional_iso(job.next_slot),
        "problems": [_problem_document(replace(problem, job=entry.name)) for problem in job.problems],
    }


def _job_table(jobs: Sequence[DiscoveredJob], now: float) -> list[str]:
    rows = [_DISCOVER_HEADER]
    for job in jobs:
        entry = job.entry
        command = sanitize(command_line(entry.command))
        if len(command) > LONGEST_COMMAND:
            command = command[: LONGEST_COMMAND - 1] + "…"
        schedule = explain_schedule(entry.schedule)
        rows.append((entry.name, entry.kind, entry.user or "-", _next_cell(job, now), schedule, command))
    return align_columns(rows)


def _next_cell(job: DiscoveredJob, now: float) -> str:
    """Return when the job runs next, or why it will not."""
    if not job.is_meant_to_run:
        return "disabled"
    if not job.entry.enabled:
        return "ignored"
    if not job.next_slot:
        return "-"
    return short_time(job.next_slot, job.entry.timezone or "UTC", now)


def _nothing_found(problems: Sequence[Problem]) -> str:
    """Return the sentence for finding no jobs, which admits it if something could not be read."""
    if any(problem.check == "not-read" for problem in problems):
        return "No scheduled jobs were found in what could be read."
    return "No scheduled jobs were found."


# doctor


def doctor_document(problems: Sequence[Problem]) -> Document:
    """Return the JSON of `doctor`."""
    return {"problems": list(map(_problem_document, problems))}


def doctor_text(problems: Sequence[Problem], job_count: int) -> str:
    """Return the text of `doctor`: faults, advice and a total.

    With several jobs, each one's checklist takes a single line, so that it can't drown the faults.
    """
    faults = []
    advice = []
    checklist = []
    for problem in problems:
        if problem.severity == "fault":
            faults.append(problem)
        elif job_count > 1 and problem.check in HARDENING_CHECKS:
            checklist.append(problem)
        else:
            advice.append(problem)
    lines = []
    if faults:
        lines += ["Faults:", *_problem_lines(faults), ""]
    if advice:
        lines += ["Advice:", *_problem_lines(advice), ""]
    if checklist:
        lines += ["Still to harden (`runroll doctor JOB` says how):", *_checklist_table(checklist), ""]
    fault_total = pluralize(len(faults), "fault") if faults else "No faults"
    advice_total = pluralize(len(advice) + len(checklist), "piece", "pieces")
    lines.append(f"{fault_total} in {pluralize(job_count, 'job')}; {advice_total} of advice.")
    return "\n".join(lines)


def _checklist_table(problems: Sequence[Problem]) -> list[str]:
    """Return a line for each job, with the names of the checks that it does not pass."""
    rows = []
    for job, job_problems in groupby(problems, lambda problem: problem.job):
        rows.append((job or "", ", ".join(problem.check for problem in job_problems)))
    return align_columns(rows, "  ")


def _problem_document(problem: Problem) -> Document:
    return {name: getattr(problem, name) for name in ("job", "check", "severity", "message", "fix")}


def _problem_lines(problems: Sequence[Problem]) -> Iterator[str]:
    """Yield a line for each problem and a line for its fix. A problem that several jobs share appears once."""
    jobs_by_problem: dict[Problem, list[str]] = {}
    for problem in problems:
        jobs = jobs_by_problem.setdefault(replace(problem, job=None), [])
        if problem.job and not is_whole_host(problem.job):  # whose message names it
            jobs.append(problem.job)
    for problem, jobs in jobs_by_problem.items():
        mark = "✗" if problem.severity == "fault" else "·"
        yield f"{mark} {_job_prefix(jobs)}{sanitize(problem.message)}"
        if problem.fix:
            yield "    fix: " + sanitize(problem.fix, multiline=True).replace("\n", "\n         ")


def _job_prefix(jobs: Sequence[str]) -> str:
    """Return the job names as a prefix, like `a, b, c and 2 more: `, or "" if there are no names."""
    if not jobs:
        return ""
    names = ", ".join(jobs[:MOST_JOBS_NAMED])
    if len(jobs) > MOST_JOBS_NAMED:
        names += f" and {len(jobs) - MOST_JOBS_NAMED} more"
    return f"{sanitize(names)}: "


# generate


def generated_text(files: Sequence[GeneratedFile]) -> str:
    """Return the text of generated files. If they go to several paths, a comment before each names its path."""
    if len({file.path for file in files}) == 1:
        return "".join(file.text for file in files)
    return "\n".join(f"# {sanitize(file.path)}\n{file.text}" for file in files)


def instructions_text(generated: GeneratedFiles, printed: Sequence[GeneratedFile]) -> str:
    """Say where the files that were `printed` go, and what else must be done to install the job."""
    paths = dict.fromkeys(file.path for file in printed)
    lines = [f"That goes in {' and '.join(paths)}."]
    for file in generated.files:
        if file.part == "boot" and file not in printed:
            lines.append(f"To catch up after a boot, put this in {file.path} (--part boot prints it alone):")
            lines.append(_indent(file.text))
    if generated.install:
        lines += ["Then run:", _indent("\n".join(generated.install))]
    for note in generated.notes:
        first_line, _, rest = note.partition("\n")
        lines.append(first_line)
        if rest:
            lines.append(_indent(rest))
    return sanitize("\n".join(lines), multiline=True)


def _indent(text: str) -> str:
    return "\n".join(f"    {line}".rstrip() for line in text.splitlines())
