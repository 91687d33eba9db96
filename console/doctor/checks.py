"""Every check, for one job and for the config as a whole."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from console.doctor import environment, hardening, timing
from console.doctor.facts import SetupFacts
from console.model.config import Config
from console.model.job import Job
from console.model.scheduler import Problem
from console.model.verdict import JobReport


def examine(report: JobReport, facts: SetupFacts, now: float) -> list[Problem]:
    job, entry = report.job, facts.entry
    problems = [*_check_entries(job, facts)]
    if entry:
        problems += timing.entry_problems(entry, now)
        problems += timing.check_agreement(job, entry, now)
        problems += environment.check_mac_privacy(job, entry) if facts.mac else ()
    problems += timing.check_fires(job.schedule, job.timezone, now)
    problems += environment.check_environment(job, entry, facts.surroundings)
    problems += timing.check_clock_changes(job, entry.kind if entry else None, now)
    problems += timing.check_offset(report)
    problems += timing.check_runtime(report, hardening.is_locked(report, facts), now)
    problems += (problem for file in facts.exposures for problem in environment.check_exposure(file))
    problems += hardening.check_probes(job)
    problems += hardening.check_hardening(report, facts, now)
    return [replace(problem, job=job.name) for problem in problems]


def _check_entries(job: Job, facts: SetupFacts) -> Iterator[Problem]:
    entry = facts.entry
    if entry is None:
        return
    if not entry.installed:
        message = f"{entry.origin} is not where {entry.kind} looks, so this file itself starts nothing"
        yield Problem("not-loaded", message, "Install it, and name the installed one as the job's scheduler.", "advice")
    elif not entry.enabled and not any(problem.check == "ignored" for problem in entry.problems):
        domain = "system" if entry.manager_uid is None else f"gui/{entry.manager_uid}"
        fixes = {
            "cron": "The line leaves the work to systemd or anacron; name that as the job's scheduler.",
            "systemd": f"systemctl {'' if entry.manager_uid is None else '--user '}enable --now {entry.timer}",
            "launchd": f"launchctl enable {domain}/{entry.unit}",
        }
        yield Problem("not-loaded", f"{entry.origin} is not enabled, so it will not fire", fixes[entry.kind])
    if entry.enabled and entry.installed and not entry.calls_runroll and facts.wrappers:
        message = f"{entry.origin} starts it directly, and {facts.wrappers[0].origin} starts it through runroll"
        yield Problem("started-twice", message, f'Remove the first, and set scheduler = "{facts.wrappers[0].ref}"')


def check_routes(config: Config) -> Iterator[Problem]:
    fix = "Give [alerts] a silence route and a failure route that differ."
    if config.silence and config.silence == config.failure:
        message = "silence and failure go to one route, where a job that never ran is buried under those that failed"
        yield Problem("alert-routes", message, fix, "advice")
    elif bool(config.silence) != bool(config.failure):
        missing = "failure" if config.silence else "silence"
        yield Problem("alert-routes", f"[alerts] has no {missing} route of its own", fix, "advice")


def in_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Faults first; within each, the host's and then each job's."""
    return tuple(sorted(dict.fromkeys(problems), key=lambda problem: (problem.severity != "fault", problem.job or "")))
