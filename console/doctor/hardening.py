"""The checklist that each job should pass. Apart from a failed drill, all of it is advice."""

from collections.abc import Iterator

from console.doctor.facts import LastDrill, SetupFacts
from console.model.job import Job, Safety, Step
from console.model.scheduler import Problem
from console.model.verdict import JobReport
from console.rules.placeholders import is_keyed
from console.schedulers.registry import DEFAULT_SCHEDULER, scheduler_for
from console.text.words import format_duration, relative_time

DRILL_EVERY = 180 * 86400


def check_hardening(report: JobReport, facts: SetupFacts, now: float) -> Iterator[Problem]:
    """Yield a problem for each of HARDENING_CHECKS that the job does not pass."""
    job = report.job
    yield from _check_lock(report, facts)
    yield from _check_safety(job)
    yield from _check_timeout(report)
    yield from _check_log(report, facts)
    yield from _check_heartbeat(job, is_wrapped=_is_wrapped(report, facts))
    yield from _check_missed_run_policy(job)
    yield from _check_drill(job, facts.drill, now)


def check_probes(job: Job) -> Iterator[Problem]:
    """Advise on each file or URL probe that has no placeholder such as {date}, and so is the same for every run."""
    probes = [("the job", probe) for probe in job.done_when]
    probes += [(f"step {step.name}", probe) for step in job.steps for probe in step.done_when]
    for owner, probe in probes:
        if probe.kind != "command" and not is_keyed(f"{probe.target} {probe.contains}"):
            message = f"the probe {probe.target} of {owner} is the same for every run, so it can never skip work"
            yield _advice("unkeyed-probe", message, "Put {date}, {slot} or {entry} in it, or in its contains.")


def is_locked(report: JobReport, facts: SetupFacts) -> bool:
    """Return whether anything keeps two runs from overlapping: the wrapper, the job's own lock, or its scheduler."""
    if _is_wrapped(report, facts) or report.job.lock is not None:
        return True
    return facts.entry is not None and scheduler_for(facts.entry).prevents_overlap(facts.entry)


def _is_wrapped(report: JobReport, facts: SetupFacts) -> bool:
    """Return whether `runroll run` starts the job, going by its scheduler's entry or else by the report."""
    return facts.entry.calls_runroll if facts.entry else report.wrapped


def _check_lock(report: JobReport, facts: SetupFacts) -> Iterator[Problem]:
    if not (is_locked(report, facts) or report.job.is_worker):  # workers are meant to overlap
        scheduler = facts.entry.kind if facts.entry else DEFAULT_SCHEDULER
        fix = f'runroll generate {report.job.name} --for {scheduler}, or name its own lock: lock = "PATH"'
        yield _advice("lock", "nothing keeps two runs from overlapping", fix)


def _check_safety(job: Job) -> Iterator[Problem]:
    """Advise if the job, or any of its steps, is not known to be safe to repeat."""
    fix = 'safety = "idempotent", "guarded" or "atomic", whichever is true, with a safety_note that says how'
    unsafe_steps = [step for step in job.steps if not _is_safe_to_repeat(step)]
    if unsafe_steps:
        yield _advice("safety", f"step {unsafe_steps[0].name} is the first that is not known to be safe to repeat", fix)
    elif not job.steps and job.safety is Safety.NONE:
        yield _advice("safety", "it is not known to be safe to repeat, so a rerun needs --force", fix)


def _is_safe_to_repeat(step: Step) -> bool:
    can_be_skipped_when_done = bool(step.command and step.done_when)
    return step.safety is not Safety.NONE or can_be_skipped_when_done


def _check_timeout(report: JobReport) -> Iterator[Problem]:
    if report.job.timeout is None and not report.job.is_worker:
        suggested = format_duration(max(3 * report.usual, 300)) if report.usual else "1h"
        yield _advice("timeout", "it has no timeout, so a hung run is never ended", f'timeout = "{suggested}"')


def _check_log(report: JobReport, facts: SetupFacts) -> Iterator[Problem]:
    """Advise if the job's output is kept neither by the wrapper, nor by its scheduler, nor in a known log file."""
    scheduler_keeps_output = facts.entry is not None and scheduler_for(facts.entry).traits.keeps_output
    if not (_is_wrapped(report, facts) or report.job.logs or scheduler_keeps_output):
        fix = 'logs = "PATH", and send its output there'
        yield _advice("log", "its output is kept nowhere that runroll knows of", fix)


def _check_heartbeat(job: Job, *, is_wrapped: bool) -> Iterator[Problem]:
    """Advise if the job has no heartbeat, monitor check or ping URL, or only a ping URL that no wrapper calls."""
    if job.heartbeat or job.monitor_check:
        return
    fix = 'ping_url = { file = "PATH" } on a wrapped job, or heartbeat = "PATH"'
    if not job.ping_url:
        yield _advice("heartbeat", "it has no heartbeat, so if this host goes quiet nobody hears of it", fix)
    elif not is_wrapped:
        yield _advice("heartbeat", "its pings are sent only once it is wrapped", fix)


def _check_missed_run_policy(job: Job) -> Iterator[Problem]:
    if not job.policy_declared:
        fix = 'type = "moment" to skip it, "state" to catch up once, or "sequence" to replay each slot'
        yield _advice("missed-run-policy", "nothing says what should happen after a missed run", fix)


def _check_drill(job: Job, drill: LastDrill | None, now: float) -> Iterator[Problem]:
    """Report a job whose last drill failed. Advise if it had no drill, or none in the last DRILL_EVERY seconds."""
    fix = f"runroll drill {job.name}"
    if drill is None:
        yield _advice("drill", "its guards have never been drilled", fix)
    elif not drill.passed:
        yield Problem("drill", f"its last drill, {relative_time(drill.at, now)}, failed", fix)
    elif now - drill.at > DRILL_EVERY:
        yield _advice("drill", f"its last drill was {relative_time(drill.at, now)}", fix)


def _advice(check: str, message: str, fix: str) -> Problem:
    return Problem(check, message, fix, "advice")
