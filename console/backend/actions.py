"""Planning and performing actions, and verifying a job's output, as the job's own user."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from console.actions import engine
from console.actions.digest import with_digest
from console.actions.planning import blocking_guard, make_plan
from console.actions.registry import load_action
from console.actions.rerun.choice import choose_work
from console.actions.rerun.guards import MANAGER_PATIENCE
from console.config.environment import job_environment
from console.config.secrets import hide_secrets
from console.host.commands import run_system_command
from console.host.delegate import call_as_user
from console.host.logout import needs_lingering
from console.host.users import find_user, is_current_user, operator_name, provide_state_dir, why_not_allowed
from console.model.config import Config
from console.model.errors import RunrollError, UsageError
from console.model.job import Job
from console.model.notes import Note, Verified
from console.model.plan import Plan, Request, Verification
from console.model.scheduler import SchedulerEntry, SchedulerVerb
from console.rules.history import run_stamp
from console.schedulers.manager import manager_env, root_start_commands, wrapper_service
from console.schedulers.registry import scheduler_for
from console.state.writer import StateWriter
from console.status.assessment import assess_afresh
from console.status.viewer_notes import viewer_notes

T = TypeVar("T")


def plan(config: Config, request: Request) -> Plan:
    """Return what a request would do, and what stands in its way. Change nothing."""
    action, job = load_action(request.action), config.job(request.job)
    if why := why_not_allowed(job):
        return blocked_plan(request, "user", why)
    if action.needs_monitor_status and job.monitor_check:
        from console.status.monitor import monitor_status

        request = replace(request, monitor_status=monitor_status(config, job))
    needs_it = action.runs_detached and _needs_lingering(job)
    request = replace(request, viewer_notes=viewer_notes(config, job), needs_lingering=needs_it)
    return with_digest(_call_as_job_user(config, job, Plan, _plan, request))


def _needs_lingering(job: Job) -> bool:
    """Return whether work of this job that is started from here would end at a logout, unless its user lingers."""
    service = wrapper_service(job)
    return needs_lingering(job.user, in_user_manager=service is not None and not service.root_commands)


def blocked_plan(request: Request, guard: str, objection: str) -> Plan:
    """Return the plan of a request that can't even be looked into."""
    return with_digest(make_plan(request, "Nothing can be planned.", [blocking_guard(guard, objection)]))


def _plan(config: Config, request: Request) -> Plan:
    return engine.propose(config, request).plan


def perform(config: Config, confirmed: Plan, *, force: bool = False, reason: str = "", actor: str = "") -> Plan:
    """Apply a plan that the operator has seen, unless it no longer holds. `actor` is by default whoever runs us.

    Return the plan as it was last made; its `applied` says whether it was carried out.
    """
    request = replace(confirmed.request, force=force, reason=reason.strip() or confirmed.request.reason)
    action, job = load_action(request.action), config.job(request.job)
    if force and not request.reason:
        raise UsageError("overriding a guard needs a reason")
    if why_not_allowed(job):
        return plan(config, request)
    if not config.readonly:
        provide_state_dir(job)
    confirmed = replace(confirmed, request=request)
    actor = actor or operator_name()
    done = _call_as_job_user(config, job, Plan, _perform, confirmed, actor, detached=action.runs_detached)
    done = with_digest(done)
    if done.applied and done.scheduler_verb:
        return _ask_scheduler(config, job, done, done.scheduler_verb)
    return done


def _perform(config: Config, confirmed: Plan, actor: str) -> Plan:
    return engine.perform(config, confirmed, actor, _run_as_scheduled)


def _run_as_scheduled(config: Config, job: Job) -> int:
    """Do what `runroll run` does, in the environment that the job's scheduler would give it. Return the exit code."""
    from console.wrapper.run import Wrapper

    return Wrapper(config, config.job(job.name), base_environment=None).run()


def _ask_scheduler(config: Config, job: Job, done: Plan, verb: SchedulerVerb) -> Plan:
    """Ask systemd or launchd to start or stop the job, audit the result, and return the plan with that result.

    Raise RunrollError if the command fails. This runs outside the action, as the job's user may not be allowed to ask.
    """
    entry = job.scheduler
    assert entry is not None
    command = scheduler_for(entry).command(entry, verb) or ()
    failure = _run_scheduler_command(entry, command)
    if failure:
        done = replace(done, result=f"{done.result}failed: {' '.join(command)}: {failure}")
    else:
        done = replace(done, result=f"{done.result}Asked {entry.kind}: {' '.join(command)}.")
    _call_as_job_user(config, job, bool, _record_result, done)
    if failure:
        raise RunrollError(done.result)
    return done


def _run_scheduler_command(entry: SchedulerEntry, command: Sequence[str]) -> str | None:
    """Run a command as the user whose manager has the entry. Return why it failed, or None if it succeeded."""
    user = None
    if entry.manager_uid is not None and os.geteuid() == 0:
        user = find_user(entry.manager_uid)
    try:
        answer = run_system_command(
            command, environment=manager_env(entry), timeout=MANAGER_PATIENCE, user=user, decoding_errors="replace"
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if answer.returncode:
        return answer.stderr.strip() or f"it exited {answer.returncode}"
    return None


def _record_result(config: Config, done: Plan) -> bool:
    """Write an applied plan's result to its audit entry. Always return True."""
    StateWriter(config.jobs[0].state_dir).record_result(done.audit_id or 0, done.result, done.backup)
    return True


def verify(config: Config, name: str) -> Verification:
    """Run the job's and its steps' probes on the slot that a rerun would choose, and return what they found.

    If the job has a probe that the board does not run itself, the job's result is also stored for later boards.
    """
    job = config.job(name)
    if why := why_not_allowed(job):
        raise RunrollError(why)
    provide_state_dir(job)
    return _call_as_job_user(config, job, Verification, _verify, viewer_notes(config, job))


def _verify(config: Config, notes: tuple[Note, ...]) -> Verification:
    """Do the work of `verify` for the config's only job. The caller has become the job's user."""
    job = config.jobs[0]
    assessment = assess_afresh(config, job, viewer_notes=notes)
    work = choose_work(assessment, None, job_environment(job))
    result = work.ask_probes(job.done_when)
    board_can_ask = all(probe.kind == "file" for probe in job.done_when)
    if result and work.attempts and not board_can_ask:
        note = Verified(job.name, time.time(), run_stamp(work.attempts[-1]), result.message, result.done)
        StateWriter(job.state_dir).add_notes(note)
    step_results = tuple((step.name, work.ask_probes(step.done_when)) for step in job.steps)
    return Verification(work.stands_for, result, step_results)


def _call_as_job_user(
    config: Config, job: Job, returns: type[T], function: Callable[..., T], *arguments: Any, detached: bool = False
) -> T:
    """Call `function(config, *arguments)` as the job's user, with a config that has only this job.

    If `detached`, it runs in a process of its own even for the same user, which outlives the console or the link.
    """
    root_commands = root_start_commands(other for other in config.jobs if other.user == job.user)
    config = replace(config, jobs=(job,))
    if is_current_user(job.user) and not detached:
        return function(config, *arguments)
    return call_as_user(
        job.user,
        returns,
        _with_secrets_hidden,
        function,
        config,
        *arguments,
        must_finish=detached,
        root_commands=root_commands,
    )


def _with_secrets_hidden(function: Callable[..., T], config: Config, *arguments: Any) -> T:
    """Register the config's secrets for masking, as a new process must, and return `function(config, *arguments)`."""
    hide_secrets(config)
    return function(config, *arguments)
