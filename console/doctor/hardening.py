"""The checklist that each job should pass. Apart from a failed drill, all of it is advice."""

from collections.abc import Iterator

from console.doctor.facts import SetupFacts
from console.model.job import Job, Safety
from console.model.scheduler import Problem
from console.model.verdict import JobReport
from console.rules.placeholders import is_keyed
from console.text.words import format_duration, relative_time

DRILL_EVERY = 180 * 86400
CHECKLIST = ("lock", "safety", "timeout", "log", "heartbeat", "missed-run-policy", "drill")


def _advice(check: str, message: str, fix: str) -> Problem:
    return Problem(check, message, fix, "advice")


def _is_wrapped(report: JobReport, facts: SetupFacts) -> bool:
    return facts.entry.calls_runroll if facts.entry else report.wrapped


def is_locked(report: JobReport, facts: SetupFacts) -> bool:
    """systemd and launchd never start a job that is still running."""
    entry = facts.entry
    managed = entry is not None and (entry.kind != "cron" or "flock" in str(entry.command))
    return _is_wrapped(report, facts) or report.job.lock is not None or managed


def check_hardening(report: JobReport, facts: SetupFacts, now: float) -> Iterator[Problem]:
    job, entry, wrapped = report.job, facts.entry, _is_wrapped(report, facts)
    if not is_locked(report, facts):
        fix = (
            f'runroll generate {job.name} --for {entry.kind if entry else "cron"}, or name its own lock: lock = "PATH"'
        )
        yield _advice("lock", "nothing keeps two runs from overlapping", fix)
    yield from _check_safety(job)
    if job.timeout is None:
        suggested = format_duration(max(3 * report.usual, 300)) if report.usual else "1h"
        yield _advice("timeout", "it has no timeout, so a hung run is never ended", f'timeout = "{suggested}"')
    if not (wrapped or job.logs or (entry and entry.kind == "systemd")):
        yield _advice(
            "log", "its output is kept nowhere that runroll knows of", 'logs = "PATH", and send its output there'
        )
    if not (job.heartbeat or job.monitor_check or (job.ping_url and wrapped)):
        message = (
            "its pings are sent only once it is wrapped"
            if job.ping_url
            else "it has no heartbeat, so if this host goes quiet nobody hears of it"
        )
        yield _advice("heartbeat", message, 'ping_url = { file = "PATH" } on a wrapped job, or heartbeat = "PATH"')
    if not job.policy_declared:
        fix = 'type = "moment" to skip it, "state" to catch up once, or "sequence" to replay each slot'
        yield _advice("missed-run-policy", "nothing says what should happen after a missed run", fix)
    drill, fix = facts.drill, f"runroll drill {job.name}"
    if drill is None:
        yield _advice("drill", "its guards have never been drilled", fix)
    elif not drill.passed:
        yield Problem("drill", f"its last drill, {relative_time(drill.at, now)}, failed", fix)
    elif now - drill.at > DRILL_EVERY:
        yield _advice("drill", f"its last drill was {relative_time(drill.at, now)}", fix)


def _check_safety(job: Job) -> Iterator[Problem]:
    fix = 'safety = "idempotent", "guarded" or "atomic", whichever is true, with a safety_note that says how'
    bare = (step for step in job.steps if step.safety is Safety.NONE and not (step.command and step.done_when))
    if step := next(bare, None):
        yield _advice("safety", f"step {step.name} is the first that is not known to be safe to repeat", fix)
    elif not job.steps and job.safety is Safety.NONE:
        yield _advice("safety", "it is not known to be safe to repeat, so a rerun needs --force", fix)


def check_probes(job: Job) -> Iterator[Problem]:
    owners = (("the job", job.done_when), *((f"step {step.name}", step.done_when) for step in job.steps))
    for owner, probes in owners:
        for probe in probes:
            if probe.kind != "command" and not is_keyed(f"{probe.target} {probe.contains}"):
                message = f"the probe {probe.target} of {owner} is the same for every run, so it can never skip work"
                yield _advice("unkeyed-probe", message, "Put {date}, {slot} or {entry} in it, or in its contains.")
