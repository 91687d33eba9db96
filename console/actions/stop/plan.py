"""Planning and applying a stop: TERM, then KILL, to a run's processes, once it is certain that they are that run's."""

import os
import signal
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from console.actions.planning import blocking_guard, make_plan, passing_guard, without_changes
from console.actions.protocol import ActionContext, ActionResult, Proposal
from console.host.descendants import ProcessFinder, processes_of_run, send_signal, wait_then_kill
from console.host.processes import group_members, identify_process, live_process, self_and_ancestors
from console.model.errors import RunrollError
from console.model.evidence import LiveProcess
from console.model.job import Job
from console.model.plan import Change, Plan, Request
from console.model.records import Liveness, Process, Run
from console.model.series import SeriesProgress
from console.rules.liveness import SLACK, failed_but_alive, job_life, process_life
from console.runner.work import live_runs
from console.schedulers.manager import stop_command
from console.status.assessment import Assessment
from console.status.processes import left_by_failures
from console.text.words import as_sentence, format_duration, pluralize

WORKER_AGE = 600  # a process that began this long before its run is a worker that does other things too
LAUNCHER_AGE = 60  # one in its group that began this long before it, as run-parts does, has other jobs to start
WRAPPER_PATIENCE = 35  # seconds, for a probe and the pings
IDENTITY = "identity"  # the guard's name


class StopTarget(NamedTuple):
    """The processes of one run."""

    name: str
    find_processes: ProcessFinder
    proof: str  # that they are the run's
    wrapper: Process | None = None  # if it is alive


class UncertainTarget(NamedTuple):
    """Something live whose processes can't be told from those of other programs."""

    reason: str


Candidate = StopTarget | UncertainTarget


def plan_stop(assessment: Assessment, request: Request) -> Proposal:
    """Plan to stop the job through its scheduler if that started it, and otherwise by signals."""
    job, report = assessment.evidence.job, assessment.judgement.report
    summary = as_sentence(f"{job.name} is {report.state}: {report.reason}")
    candidates = _candidates(assessment)
    targets = list({each.name: each for each in candidates if isinstance(each, StopTarget)}.values())

    entry, has_live_wrapper = job.scheduler, any(target.wrapper for target in targets)
    if assessment.evidence.process_evidence.active and entry and stop_command(entry) and not has_live_wrapper:
        guard = passing_guard(IDENTITY, "its manager knows its processes")
        change = Change("process", entry.unit or job.name, "running", f"stopped by {entry.kind}")
        return without_changes(make_plan(request, summary, [guard], [change]), scheduler_verb="stop")

    guards = [blocking_guard(IDENTITY, reason) for reason in _uncertainties(assessment, candidates)[:1]]
    guards += [passing_guard(IDENTITY, target.proof) for target in targets]
    if report.series and not report.series.is_over:
        return _plan_stop_of_series(assessment, make_plan(request, summary, guards), report.series, targets)
    if not guards:
        summary = "No run is live."
    return Proposal(
        make_plan(request, summary, guards, _changes(job, targets)), lambda _: _stop(targets, job.kill_after)
    )


def _changes(job: Job, targets: list[StopTarget]) -> list[Change]:
    signals = f"TERM, then KILL after {format_duration(job.kill_after)}"
    return [Change("process", target.name, "running", signals) for target in targets]


def _plan_stop_of_series(
    assessment: Assessment, plan: Plan, series: SeriesProgress, targets: list[StopTarget]
) -> Proposal:
    """Plan to end a series, even between two reruns, and any live run with it.

    Its own rerun is not named, so that the plan still holds if the next one begins while the operator reads.
    """
    job = assessment.evidence.job
    runners = {run.wrapper for run in live_runs(assessment) if run.wrapper and run.trigger == "rerun"}
    others = [target for target in targets if target.wrapper not in runners]
    change = Change("process", f"{series.action} #{series.id}", "going", f"ended, with any rerun of {job.name}")
    guard = passing_guard(IDENTITY, f"process {series.driver.pid} starts the reruns of the {series.action}")

    def apply(_: ActionContext) -> ActionResult:
        if identify_process(series.driver.pid) == series.driver:
            with suppress(ProcessLookupError):
                os.kill(series.driver.pid, signal.SIGTERM)
        result = f"The {series.action} starts nothing more."
        if targets:
            result += f" {_stop(targets, job.kill_after).message}"
        return ActionResult(result)

    guards, changes = [guard, *plan.guards], [change, *_changes(job, others)]
    return Proposal(make_plan(plan.request, plan.summary, guards, changes), apply)


def _uncertainties(assessment: Assessment, candidates: list[Candidate]) -> list[str]:
    """Return each reason to think that something is live whose processes are not known."""
    if candidates:
        return [each.reason for each in candidates if isinstance(each, UncertainTarget)]
    reasons = []
    liveness, proof = job_life(assessment.evidence.job, assessment.evidence.process_evidence)
    if liveness is Liveness.ALIVE:
        reasons.append(f"{proof}, which does not single out its processes")
    return reasons + [run.proof for run in assessment.judgement.history.unclosed if run.liveness is not Liveness.DEAD]


def _candidates(assessment: Assessment) -> list[Candidate]:
    """Return a StopTarget or an UncertainTarget for each live run of the job; an empty list if none is found.

    Look first at runroll's own runs, else at the job's records, else at the processes that hold the job's lock.
    """
    runs = [*live_runs(assessment), *failed_but_alive(assessment.evidence)]
    own_runs = [run for run in runs if run.origin == "own"]
    candidates = [found for run in own_runs or runs if (found := _candidate_for_run(run, assessment))]
    if wait := assessment.judgement.facts.activity.wait:
        proof = f"process {wait.wrapper.pid} is the job's own wrapper"
        candidates.append(StopTarget(f"process {wait.wrapper.pid}", list, proof, wait.wrapper))
    lock = assessment.evidence.process_evidence.lock
    if candidates or not lock:
        return candidates
    first_of_each_group = {holder.group: holder for holder in reversed(lock.holders)}
    return [
        _candidate_for_group(holder, lock.since or 0, f"process {holder.pid} holds the job's lock")
        for holder in first_of_each_group.values()
    ]


def _candidate_for_run(run: Run, assessment: Assessment) -> Candidate | None:
    """Find a run's processes, or return None if its record names none that is alive."""
    if run.group:
        return _candidate_for_wrapped_run(run, run.group, assessment)
    process = assessment.evidence.process_evidence.processes.get(run.pid or 0)
    if process and run.liveness is Liveness.ALIVE and (process.started or 0) <= run.time + SLACK:
        proof = f"process {process.pid} is named by the run, and started with it"
        return _candidate_for_group(process, run.time, proof)
    return None


def _candidate_for_wrapped_run(run: Run, group: Process, assessment: Assessment) -> Candidate:
    """Return the processes of a run that the wrapper started, or an UncertainTarget if none is found alive."""
    process_evidence, wrapper = assessment.evidence.process_evidence, run.wrapper
    left_running = left_by_failures(assessment.evidence).get(run.id or "", ())
    find_processes = partial(processes_of_run, run, left_running)
    if wrapper and not run.ended and process_life(wrapper, run.time, process_evidence)[0] is Liveness.ALIVE:
        proof = f"process {wrapper.pid} is the run's own wrapper"
        return StopTarget(f"process {wrapper.pid}", find_processes, proof, wrapper)
    if alive := find_processes():
        proof = f"the run started process {alive[0].pid}; it has {_count_processes(alive)} in all"
        return StopTarget(f"group {group.pid}", find_processes, proof)
    _, proof = process_life(group, run.time, process_evidence)
    return UncertainTarget(proof)


def _candidate_for_group(process: LiveProcess, run_began: float, proof: str) -> Candidate:
    """Return a process's whole group as the target to stop, if the process and its group began with the run.

    Otherwise return an UncertainTarget, since the group may be doing other work.
    """
    pid, group, started = process.pid, process.group, process.started
    if group is None or started is None or group <= 1:
        return UncertainTarget(f"the host will not say which group process {pid} is in")
    members = group_members(group)
    by_hand = f"if you are sure, run: kill {pid}"
    if any(member.pid in self_and_ancestors() or (member.started or 0) < started - LAUNCHER_AGE for member in members):
        return UncertainTarget(f"process {pid} shares its group with other programs; {by_hand}")
    if started < run_began - WORKER_AGE:
        return UncertainTarget(f"process {pid} is much older than the run, and may do other work; {by_hand}")
    proof = f"{proof}; its group has {_count_processes(members)}"
    return StopTarget(f"group {group}", partial(group_members, group), proof)


def _count_processes(processes: list[LiveProcess]) -> str:
    return pluralize(len(processes), "process", "processes")


def _stop(targets: list[StopTarget], kill_after: float) -> ActionResult:
    """End every target's processes, and say which signal it took."""
    for target in targets:
        _send_term(target)
    last_signals = [wait_then_kill(target.find_processes, kill_after) for target in targets]
    if None in last_signals:
        raise RunrollError("it outlived KILL: it is stuck in the kernel, or belongs to another user")
    for target in targets:
        if target.wrapper:
            _wait_for_wrapper(target.wrapper, kill_after)
    if signal.SIGKILL in last_signals:
        return ActionResult("It ignored TERM, and was killed.")
    return ActionResult("It ended on TERM.")


def _send_term(target: StopTarget) -> None:
    """Send TERM to a run's wrapper, which passes it on and starts no further step, or else to its processes."""
    wrapper = target.wrapper
    if wrapper is None or identify_process(wrapper.pid) != wrapper:
        send_signal(target.find_processes(), signal.SIGTERM)
        return
    with suppress(ProcessLookupError):
        os.kill(wrapper.pid, signal.SIGTERM)
        os.kill(wrapper.pid, signal.SIGCONT)


def _wait_for_wrapper(wrapper: Process, kill_after: float) -> None:
    """Wait for a wrapper to exit, so that the run's record is closed by the time we say that it has stopped."""
    deadline = time.monotonic() + kill_after + WRAPPER_PATIENCE
    while live_process(wrapper.pid) and identify_process(wrapper.pid) == wrapper:
        if time.monotonic() > deadline:
            raise RunrollError(f"its wrapper, process {wrapper.pid}, was sent TERM and has not ended; stop it again")
        time.sleep(0.02)
