"""What stands between an operator and doing a slot's work twice."""

import os
from collections.abc import Iterator, Sequence

from console.actions.engine import STARTED, guard
from console.actions.reset.guards import TOO_SOON, next_start
from console.host.processes import command_lines
from console.model.job import Job, JobType
from console.model.plan import Guard, GuardResult
from console.model.records import Liveness
from console.rules import repeat
from console.rules.liveness import SLACK, survivor_proof
from console.rules.slot_choice import why_too_late
from console.rules.slots import coverage
from console.runner.due_slots import latest_slot, why_clock_is_behind
from console.runner.work import SlotWork, live_runs, misdated, was_pruned
from console.state.reader import StateReader
from console.status.assessment import Assessment
from console.status.matching import running_command
from console.text.words import short_duration, short_time

WEEK = 7 * 86400
MANAGER_PATIENCE = 30  # seconds that systemd or launchd is given to take a request


def could_have_run(examined: Assessment, work: SlotWork) -> bool:
    """Whether work that no record shows may have been done all the same."""
    evidence = examined.evidence
    if was_pruned(examined, work.stands_for):
        return True
    if any(run.origin != "own" for run in misdated(examined)):
        return True
    if not (evidence.job.user_known or evidence.wrapped or evidence.records or os.geteuid() == 0):
        return True  # by another account, whose ledger is closed to this one
    first = min((reading.first for reading in evidence.readings if reading.first), default=None)
    overwritten = any(each.latest_only for each in evidence.records)
    if first and work.stands_for < first and (overwritten or first - work.stands_for > WEEK):
        return True
    return not evidence.wrapped and not any(begin <= work.stands_for <= end for begin, end in coverage(evidence) or ())


def repeat_guards(work: SlotWork, verdicts: Sequence[repeat.StepDecision], *, requeues: bool) -> Iterator[Guard]:
    job, finds = work.job, work.ask(work.job.done_when)
    done = repeat.proof_of_done(job, work.attempts, finds)
    undone = finds.message if finds else "no success stands"
    if finds and finds.done:
        undone = f"its output already exists ({finds.message}), but no success stands"
    yield guard("not done", undone, done and f"already done: {done}")

    started, doubt = repeat.started_attempts(work.attempts), None
    if unsafe := [verdict.plan for verdict in verdicts if not verdict.safe]:
        doubt = f"{', '.join(plan.name for plan in unsafe)}: {unsafe[0].why}" if job.steps else unsafe[0].why
    elif requeues and not started and (risky := repeat.unsafe_parts(job, new_key=True)):
        doubt = f"it would take up a half-done entry, and nothing says that {', '.join(risky)} is safe to repeat"
    fine = "all that would run again is safe to repeat" if started or requeues else "none of it has started before"
    yield guard("safe to repeat", fine, doubt)

    asked = [finds, *(verdict.plan.probe for verdict in verdicts)]
    if unknown := next((each for each in asked if each and each.done is None and not each.unfilled), None):
        yield Guard("probes", GuardResult.NEEDS_FORCE, f"a probe can't tell: {unknown.message}")


def timing_guards(examined: Assessment, work: SlotWork) -> Iterator[Guard]:
    job, runs, now = work.job, examined.judged.past.runs, examined.at
    stale = (run for run in runs if run.life is Liveness.UNPROVEN and (run in work.attempts or run is runs[-1]))
    if run := next(stale, None):
        when = short_time(run.time, job.timezone, now)
        yield Guard("stale run", GuardResult.NEEDS_FORCE, f"the run of {when} may still be going: {run.proof}")
    if proof := survivor_proof(examined.evidence):
        yield Guard("leftover process", GuardResult.NEEDS_FORCE, f"{proof}; `runroll stop {job.name}` ends it")
    if not live_runs(examined) and (pids := running_command(job, command_lines())):
        yield Guard(
            "started by hand", GuardResult.NEEDS_FORCE, f"process {pids[0]} is running the command of {job.name}"
        )
    if behind := why_clock_is_behind(examined):
        yield Guard("clock", GuardResult.NEEDS_FORCE, behind)
    if work.slot is not None and (late := why_too_late(job, work.slot, now)):
        yield Guard("lateness", GuardResult.NEEDS_FORCE, late)
    if is_older(work, now) and job.type is not JobType.SEQUENCE:
        why = "a later slot has come, and only a sequence promises to work on an older one"
        yield Guard("older slot", GuardResult.NEEDS_FORCE, why)
    if clash := _scheduler_may_start(examined, work):
        yield Guard("overlap", GuardResult.NEEDS_FORCE, f"{clash}, and it does not take our lock")


def is_older(work: SlotWork, now: float) -> bool:
    return work.slot is not None and work.slot < (latest_slot(work.job, now) or 0)


def _scheduler_may_start(examined: Assessment, work: SlotWork) -> str | None:
    if examined.evidence.wrapped:
        return None
    wait = next_start(examined)
    if wait is not None and wait < max(examined.judged.past.usual or TOO_SOON, SLACK):
        return f"its next slot is {short_duration(wait)} away, within its usual run"
    delay = SLACK + (work.job.scheduler.jitter if work.job.scheduler else 0)
    if work.slot and not work.attempts and examined.at < work.slot + delay:
        return "its scheduler may yet start this slot"
    return None


def is_being_started(job: Job, now: float) -> bool:
    """A manager is asked after the locks are let go, so until it has answered only the audit shows the request."""
    entries = StateReader(job.state_dir).audit(20)
    waiting = (each for each in entries if (each.job, each.action, each.result) == (job.name, "rerun", STARTED))
    return any(abs(now - each.at) < MANAGER_PATIENCE for each in waiting)
