"""Stop: TERM, then KILL, to a run's processes, once it is certain that they are that run's."""

import os
import signal
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from console.actions.engine import Proposal, make_plan
from console.host.descendants import ProcessFinder, processes_of_run, send_signal, wait_then_kill
from console.host.processes import group_members, identify_process, live_process, self_and_ancestors
from console.model.errors import RunrollError
from console.model.evidence import LiveProcess
from console.model.plan import Change, Guard, GuardResult, Plan, Request
from console.model.records import Liveness, Process, Run
from console.rules.liveness import SLACK, failed_but_alive, job_life, process_life
from console.runner.work import live_runs
from console.schedulers.manager import stop_command
from console.status.assessment import Assessment
from console.status.processes import left_by_failures
from console.text.words import as_sentence, format_duration, pluralize

OLDEST = 600  # a process that began this long before its run is a worker that does other things too
LAUNCHER = 60  # one in its group that began this long before it, as run-parts does, has other jobs to start
WRAPPER_PATIENCE = 35  # for a probe and the pings


class StopTarget(NamedTuple):
    """The processes of one run."""

    name: str
    find: ProcessFinder
    proof: str
    wrapper: Process | None = None


def _whole_group(seen: LiveProcess, began: float, proof: str) -> StopTarget | str:
    """Someone else's record names one process. Its group is the run only if the group began with it."""
    if seen.group is None or seen.started is None or seen.group <= 1:
        return f"the host will not say which group process {seen.pid} is in"
    members = group_members(seen.group)
    if any(member.pid in self_and_ancestors() or (member.started or 0) < seen.started - LAUNCHER for member in members):
        doubt = "shares its group with other programs"
    elif seen.started < began - OLDEST:
        doubt = "is much older than the run, and may do other work"
    else:
        size = pluralize(len(members), "process", "processes")
        return StopTarget(f"group {seen.group}", partial(group_members, seen.group), f"{proof}; its group has {size}")
    return f"process {seen.pid} {doubt}; if you are sure, run: kill {seen.pid}"


def _of_wrapped_run(run: Run, group: Process, examined: Assessment) -> StopTarget | str:
    """Return the processes of a run that the wrapper started, or why they can't be told."""
    signs = examined.evidence.signs
    find = partial(processes_of_run, run, left_by_failures(examined.evidence).get(run.id or "", ()))
    wrapper = run.wrapper
    if wrapper and not run.ended and process_life(wrapper, run.time, signs)[0] is Liveness.ALIVE:
        return StopTarget(f"process {wrapper.pid}", find, f"process {wrapper.pid} is the run's own wrapper", wrapper)
    if alive := find():
        size = pluralize(len(alive), "process", "processes")
        return StopTarget(f"group {group.pid}", find, f"the run started process {alive[0].pid}; it has {size} in all")
    return process_life(group, run.time, signs)[1]


def _of_run(run: Run, examined: Assessment) -> StopTarget | str | None:
    signs = examined.evidence.signs
    if run.group:
        return _of_wrapped_run(run, run.group, examined)
    seen = signs.processes.get(run.pid or 0)
    if seen and run.life is Liveness.ALIVE and (seen.started or 0) <= run.time + SLACK:
        return _whole_group(seen, run.time, f"process {seen.pid} is named by the run, and started with it")
    return None


def _targets(examined: Assessment) -> list[StopTarget | str]:
    """Each group that is certainly the job's, or the reason why something live can't be pinned down."""
    live = [*live_runs(examined), *failed_but_alive(examined.evidence)]
    ours = [run for run in live if run.origin == "own"]
    found = [target for run in ours or live if (target := _of_run(run, examined))]
    lock = examined.evidence.signs.lock
    if lock and not found:
        holders = {holder.group: holder for holder in reversed(lock.holders)}.values()
        found = [_whole_group(each, lock.since or 0, f"process {each.pid} holds the job's lock") for each in holders]
    return found


def plan_stop(examined: Assessment, request: Request) -> Proposal:
    job, signs = examined.evidence.job, examined.evidence.signs
    found = _targets(examined)
    targets = list({each.name: each for each in found if isinstance(each, StopTarget)}.values())
    summary = as_sentence(f"{job.name} is {examined.judged.report.state}: {examined.judged.report.reason}")
    if signs.active and job.scheduler and stop_command(job.scheduler) and not any(each.wrapper for each in targets):
        change = Change("process", job.scheduler.unit or job.name, "running", f"stopped by {job.scheduler.kind}")
        plan = make_plan(
            request, summary, [Guard("identity", GuardResult.PASS, "its manager knows its processes")], [change]
        )
        return Proposal(plan, lambda _: replace(plan, via_manager=True))

    doubts = [each for each in found if isinstance(each, str)]
    if not found:
        life, proof = job_life(job, signs)
        doubts = [f"{proof}, which does not single out its processes"] if life is Liveness.ALIVE else []
        doubts += [run.proof for run in examined.judged.past.unclosed if run.life is not Liveness.DEAD]
    guards = [Guard("identity", GuardResult.BLOCKED, doubt) for doubt in doubts[:1]]
    guards += [Guard("identity", GuardResult.PASS, target.proof) for target in targets]
    after = f"TERM, then KILL after {format_duration(job.kill_after)}"
    changes = [Change("process", target.name, "running", after) for target in targets]
    plan = make_plan(request, summary if guards else "No run is live.", guards, changes)
    return Proposal(plan, lambda _: _apply(plan, targets, job.kill_after))


def _apply(plan: Plan, targets: list[StopTarget], patience: float) -> Plan:
    for target in targets:
        if target.wrapper and identify_process(target.wrapper.pid) == target.wrapper:
            with suppress(ProcessLookupError):  # it passes TERM on, and starts no further step
                os.kill(target.wrapper.pid, signal.SIGTERM)
                os.kill(target.wrapper.pid, signal.SIGCONT)
        else:
            send_signal(target.find(), signal.SIGTERM)
    ends = [wait_then_kill(target.find, patience) for target in targets]
    if None in ends:
        raise RunrollError("it outlived KILL: it is stuck in the kernel, or belongs to another user")
    for target in targets:
        _await_wrapper(target.wrapper, patience)
    return replace(plan, result="It ignored TERM, and was killed." if signal.SIGKILL in ends else "It ended on TERM.")


def _await_wrapper(wrapper: Process | None, kill_after: float) -> None:
    """So that the run's record is closed by the time we say that it has stopped."""
    deadline = time.monotonic() + kill_after + WRAPPER_PATIENCE
    while wrapper and live_process(wrapper.pid) and identify_process(wrapper.pid) == wrapper:
        if time.monotonic() > deadline:
            raise RunrollError(f"its wrapper, process {wrapper.pid}, was sent TERM and has not ended; stop it again")
        time.sleep(0.02)
