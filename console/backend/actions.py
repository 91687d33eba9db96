"""The one door to every action, for the command line and the console alike. The work is done as the job's user."""

import os
import subprocess
import time
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from console.actions import engine as mechanism
from console.actions.ack import plan_ack
from console.actions.rerun.guards import MANAGER_PATIENCE
from console.actions.rerun.plan import chosen_work, plan_rerun
from console.actions.reset.plan import plan_reset
from console.actions.stop import plan_stop
from console.actions.void import plan_void
from console.config.environment import job_environment
from console.config.secrets import hide_secrets
from console.host.commands import run_system_command
from console.host.delegate import call_as_user
from console.host.users import find_user, is_current_user, operator_name, provide_state_dir, why_not_allowed
from console.model.config import Config
from console.model.errors import RunrollError, UsageError
from console.model.job import Job
from console.model.notes import Note, Verified
from console.model.plan import Guard, GuardResult, Plan, Request, Verification
from console.rules.history import run_stamp
from console.schedulers.manager import manager_env, start_command, stop_command
from console.state.writer import StateWriter
from console.status.assessment import assess_afresh
from console.status.viewer_notes import viewer_notes

T = TypeVar("T")

PLANNERS: dict[str, mechanism.Planner] = {
    "reset": plan_reset,
    "rerun": plan_rerun,
    "stop": plan_stop,
    "ack": plan_ack,
    "void": plan_void,
}


def _as_owner(
    config: Config, job: Job, returns: type[T], function: Callable[..., T], *arguments: Any, apart: bool = False
) -> T:
    """With `apart`, in a process of its own even for the same user, which then outlives the console or the link."""
    config = replace(config, jobs=(job,))
    if is_current_user(job.user) and not apart:
        return function(config, *arguments)
    return call_as_user(job.user, returns, _with_secrets_hidden, function, config, *arguments, must_finish=apart)


def _with_secrets_hidden(function: Callable[..., T], config: Config, *arguments: Any) -> T:
    hide_secrets(config)
    return function(config, *arguments)


def _plan(config: Config, request: Request) -> Plan:
    return mechanism.propose(PLANNERS[request.action], config, request).plan


def plan(config: Config, request: Request) -> Plan:
    """Changes nothing."""
    job = config.job(request.job)
    if why := why_not_allowed(job):
        return mechanism.make_plan(request, "Nothing can be planned.", [Guard("user", GuardResult.BLOCKED, why)])
    if request.action == "ack" and job.monitor_check:
        from console.status.monitor import monitor_status

        request = replace(request, heard=monitor_status(config, job))
    return _as_owner(config, job, Plan, _plan, replace(request, viewer_notes=viewer_notes(config, job)))


def _perform(config: Config, confirmed: Plan, actor: str) -> Plan:
    return mechanism.perform(PLANNERS[confirmed.request.action], config, confirmed, actor)


def perform(config: Config, confirmed: Plan, *, force: bool = False, reason: str = "") -> Plan:
    """Carries out a plan that the operator has seen, unless it no longer holds. The answer's `applied` says which."""
    request = replace(confirmed.request, force=force, reason=reason.strip() or confirmed.request.reason)
    job = config.job(request.job)
    if force and not request.reason:
        raise UsageError("overriding a guard needs a reason")
    if why_not_allowed(job):
        return plan(config, request)
    if not config.readonly:
        provide_state_dir(job)
    done = _as_owner(
        config, job, Plan, _perform, replace(confirmed, request=request), operator_name(), apart=request.action != "ack"
    )
    return _ask_manager(config, job, done) if done.applied and done.via_manager else done


def _record_result(config: Config, done: Plan) -> bool:
    StateWriter(config.jobs[0].state_dir).record_result(done.audit_id or 0, done.result, done.backup)
    return True


def _ask_manager(config: Config, job: Job, done: Plan) -> Plan:
    entry = job.scheduler
    assert entry is not None
    command = (start_command if done.request.action == "rerun" else stop_command)(entry) or ()
    owner = find_user(entry.manager_uid) if entry.manager_uid is not None and os.geteuid() == 0 else None
    try:
        answer = run_system_command(
            command, environment=manager_env(entry), timeout=MANAGER_PATIENCE, user=owner, decoding_errors="replace"
        )
        failure = answer.returncode and (answer.stderr.strip() or f"it exited {answer.returncode}")
    except (OSError, subprocess.TimeoutExpired) as error:
        failure = str(error)
    told = f"failed: {' '.join(command)}: {failure}" if failure else f"Asked {entry.kind}: {' '.join(command)}."
    done = replace(done, result=done.result + told)
    _as_owner(config, job, bool, _record_result, done)
    if failure:
        raise RunrollError(done.result)
    return done


def _verify(config: Config, notes: tuple[Note, ...]) -> Verification:
    job = config.jobs[0]
    examined = assess_afresh(config, job, viewer_notes=notes)
    work = chosen_work(examined, None, job_environment(job))
    finds, last = work.ask(job.done_when), examined.judged.report.last_run
    is_about_last = last is not None and any(run.time == last.time for run in work.attempts)
    if finds and last and is_about_last and any(probe.kind != "file" for probe in job.done_when):
        StateWriter(job.state_dir).add_notes(
            Verified(job.name, time.time(), run_stamp(last), finds.message, finds.done)
        )
    return Verification(work.stands_for, finds, tuple((step.name, work.ask(step.done_when)) for step in job.steps))


def verify(config: Config, name: str) -> Verification:
    """Ask every probe about the slot that a rerun would run, and record the answer for every later look."""
    job = config.job(name)
    if why := why_not_allowed(job):
        raise RunrollError(why)
    provide_state_dir(job)
    return _as_owner(config, job, Verification, _verify, viewer_notes(config, job))
