"""Running every check on one job. The checks read nothing: `collect` hands them the facts."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from console.doctor import hardening, timing
from console.doctor.environment import check_environment
from console.doctor.facts import SetupFacts
from console.doctor.secret_files import check_secret_file
from console.model.scheduler import Problem, SchedulerEntry
from console.model.verdict import JobReport
from console.schedulers.registry import scheduler_for


def check_job(report: JobReport, facts: SetupFacts, now: float) -> list[Problem]:
    """Return the faults in a job's setup, and advice on it, each marked with the job's name."""
    job = report.job
    entry = facts.entry
    problems: list[Problem] = []
    if entry:
        problems += _check_enabled(entry)
        problems += _check_started_once(entry, facts.wrappers)
        problems += timing.entry_problems(entry, now)
        problems += timing.check_agreement(job, entry, now)
        problems += facts.scheduler_problems
    problems += facts.command_problems
    problems += timing.check_fires(job.schedule, job.timezone, now)
    problems += check_environment(job, entry, facts.environment)
    problems += timing.check_clock_changes(job, entry, now)
    problems += timing.check_hour_offset(report)
    problems += timing.check_runtime(report, now, is_locked=hardening.is_locked(report, facts))
    for file in facts.secret_files:
        problems += check_secret_file(file)
    problems += hardening.check_probes(job)
    problems += hardening.check_hardening(report, facts, now)
    return [replace(problem, job=job.name) for problem in problems]


def _check_enabled(entry: SchedulerEntry) -> Iterator[Problem]:
    """Report an entry that is not installed or not enabled, unless one of its own problems already says why."""
    if not entry.installed:
        message = f"{entry.origin} is not where {entry.kind} looks, so this file itself starts nothing"
        yield Problem("not-loaded", message, "Install it, and name the installed one as the job's scheduler.", "advice")
    elif not entry.enabled and not any(problem.check == "ignored" for problem in entry.problems):
        fix = scheduler_for(entry).how_to_enable(entry)
        yield Problem("not-loaded", f"{entry.origin} is not enabled, so it will not fire", fix)


def _check_started_once(entry: SchedulerEntry, wrappers: Sequence[SchedulerEntry]) -> Iterator[Problem]:
    """Report a job that its entry starts directly, while another entry starts it through runroll."""
    starts_directly = entry.enabled and entry.installed and not entry.calls_runroll
    if starts_directly and wrappers:
        message = f"{entry.origin} starts it directly, and {wrappers[0].origin} starts it through runroll"
        yield Problem("started-twice", message, f'Remove the first, and set scheduler = "{wrappers[0].ref}"')
