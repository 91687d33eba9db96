"""The commands that act on a job, and `audit`.

Every action has a command that takes a job and the guarded options. One that needs more writes its own here, with
`action_command`.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import click
from msgspec.structs import replace

from console.actions.registry import load_action
from console.actions.reset.mend import is_mending
from console.cli.options import parse_duration_option, parse_time_option
from console.cli.progress import show_progress
from console.cli.session import Session, complete_job, job_argument, json_option, pass_session
from console.host.startup import reset_inherited_state
from console.host.system import host_timezone
from console.model.config import Config
from console.model.errors import Refused, UsageError
from console.model.plan import Plan, PlanStatus, Request
from console.model.records import Phase, Run
from console.text.sanitizing import sanitize
from console.views.as_json import audit_document, dumps, plan_document
from console.views.plan import audit_text, plan_text, result_text

RESET_PHASES = {"pending": Phase.WAITING, "done": Phase.OK, "failed": Phase.FAILED}  # by the word after --to

_own_commands: dict[str, click.Command] = {}  # by action, for those that `action_command` has been used on


class GuardedOptions(NamedTuple):
    """The values of the options that `guarded_options` adds."""

    dry_run: bool
    yes: bool
    force: bool
    reason: str
    as_json: bool


def guarded_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the session, the JOB argument, and the options that confirm or override a plan."""
    for option in (
        pass_session,
        json_option,
        click.option("--reason", default="", metavar="TEXT", help="Why; it goes in the audit."),
        click.option("--force", is_flag=True, help="Override the guards that allow it. Needs --reason."),
        click.option("--yes", "-y", is_flag=True, help="Do it without asking."),
        click.option("--dry-run", is_flag=True, help="Print the plan and change nothing."),
        job_argument,
    ):
        command = option(command)
    return command


def action_command(function: Callable[..., None]) -> click.Command:
    """Register the decorated function as the command of the action with the same name, replacing the default."""
    name = function.__name__
    _own_commands[name] = _as_command(name, function)
    return _own_commands[name]


def command_for_action(name: str) -> click.Command:
    """Return an action's own command, or else the default: plan it for one job, confirm, and perform."""
    if name in _own_commands:
        return _own_commands[name]

    @guarded_options
    def default_command(session: Session, job: str, **values: Any) -> None:
        options = GuardedOptions(**values)
        plan = _plan_and_perform(session, session.config(job), Request(name, job), options)
        _exit_with(plan, options)

    return _as_command(name, default_command)


def _as_command(name: str, function: Callable[..., None]) -> click.Command:
    """Make a command of a function, with the help and the example that the action declares."""
    action = load_action(name)
    return click.command(name, help=action.help, epilog=f"Example: {action.example}")(function)


def _plan_and_perform(session: Session, config: Config, request: Request, options: GuardedOptions) -> Plan:
    """Print a request's plan, perform it if it is allowed and confirmed, and print and return the outcome."""
    if options.force and not options.reason.strip():
        raise UsageError("--force needs --reason TEXT, which goes in the audit")
    reset_inherited_state()
    backend = session.backend(config)
    with show_progress("Planning"):
        plan = backend.plan(request)

    may_go_ahead = _is_allowed(plan, options) and not options.dry_run
    will_ask = may_go_ahead and not options.yes and os.isatty(0)
    if will_ask or not options.as_json:
        session.echo(plan_text(plan) + "\n", err=options.as_json)

    is_confirmed = may_go_ahead and options.yes
    if will_ask:
        is_confirmed = click.confirm("Go ahead?", err=True)

    if is_confirmed:
        plan = backend.perform(plan, force=options.force, reason=options.reason)
    elif not will_ask:
        plan = _with_missing_option(plan, options)
    if not options.as_json:
        _print_result(session, plan, was_tried=is_confirmed)
    return plan


def _print_result(session: Session, plan: Plan, *, was_tried: bool) -> None:
    """Print a plan's result. If it was tried but not applied, first print the plan as it stood under the lock."""
    if was_tried and not plan.applied:
        session.echo(plan_text(plan) + "\n")
    session.echo(result_text(plan))


def _is_allowed(plan: Plan, options: GuardedOptions) -> bool:
    """Return whether a plan is ready, or needs force and was given it."""
    return plan.status is PlanStatus.READY or (plan.status is PlanStatus.NEEDS_FORCE and options.force)


def _with_missing_option(plan: Plan, options: GuardedOptions) -> Plan:
    """Return an unperformed plan with a result that says to add --force or --yes, or unchanged if neither helps."""
    if plan.status is PlanStatus.NEEDS_FORCE and not options.force:
        return replace(plan, result="Nothing was changed. To override, add --force --reason TEXT.")
    if _is_allowed(plan, options) and not options.dry_run:
        return replace(plan, result="Nothing was changed. With no terminal to ask on, add --yes.")
    return plan


def _is_settled(plan: Plan) -> bool:
    """Return whether a plan was applied, or had nothing to do."""
    return plan.applied or plan.status is PlanStatus.NOTHING_TO_DO


def _exit_with(plan: Plan, options: GuardedOptions, exit_code: int | None = None) -> NoReturn:
    """Print the plan as JSON if that was asked for, and exit: by default with 0 unless it was refused."""
    if options.as_json:
        click.echo(dumps(plan_document(plan)))
    if exit_code is None:
        would_go_ahead = options.dry_run and _is_allowed(plan, options)
        exit_code = 0 if _is_settled(plan) or would_go_ahead else Refused.exit_code
    sys.exit(exit_code)


@action_command
@click.option(
    "--entry",
    "entries",
    multiple=True,
    metavar="ID",
    help="Only this entry, which may also be a failed one. May be repeated.",
)
@click.option(
    "--to",
    type=click.Choice(list(RESET_PHASES)),
    default="pending",
    help="done is for work that did land, and failed sets an entry aside.",
)
@guarded_options
def reset(session: Session, job: str, entries: tuple[str, ...], to: str, **values: Any) -> None:
    """Reset a job, after first mending any file that a killed reset left half-written."""
    config, options = session.config(job), GuardedOptions(**values)
    request = Request("reset", job, entries=entries, new_phase=RESET_PHASES[to])
    plan = _plan_and_perform(session, config, request, options)
    if plan.applied and is_mending(plan):
        mending = plan
        if mending.status is not PlanStatus.READY:  # an override given for the file is spent on it
            options = options._replace(force=False)
        plan = _plan_and_perform(session, config, request, options)
        plan = replace(plan, result=f"{mending.result} {plan.result}".strip())
    _exit_with(plan, options)


@action_command
@click.option(
    "--slot",
    metavar="TIME",
    help="The slot to run, or its date. By default a sequence's oldest open one, else the latest.",
)
@click.option("--from", "from_step", metavar="STEP", help="Start at this step, and skip those before it.")
@click.option("--wait", is_flag=True, help="Stay until the run ends, and exit with its code.")
@guarded_options
def rerun(session: Session, job: str, slot: str | None, from_step: str | None, wait: bool, **values: Any) -> None:
    """Rerun a slot and, with `wait`, follow the run to its end."""
    config, options = session.config(job), GuardedOptions(**values)
    slot_time = None if slot is None else parse_time_option("--slot", slot, config.job(job).timezone)
    asked_at = time.time()
    plan = _plan_and_perform(session, config, Request("rerun", job, slot=slot_time, from_step=from_step), options)
    if not (wait and plan.applied):
        _exit_with(plan, options)

    from console.actions.rerun.waiting import wait_for_rerun

    run, exit_code = wait_for_rerun(config, config.job(job), plan.run_id, asked_at, quiet=options.as_json)
    ending = _describe_ending(run)
    if not options.as_json:
        session.echo(sanitize(ending))
    _exit_with(replace(plan, result=f"{plan.result} {ending}"), options, exit_code)


def _describe_ending(run: Run) -> str:
    outcome = run.outcome.replace("_", " ")
    if run.reason:
        return f"It ended: {outcome}, {run.reason}."
    return f"It ended: {outcome}."


@action_command
@click.argument("jobs", nargs=-1, required=True, metavar="JOB...", shell_complete=complete_job)
@click.option("--reason", default="", metavar="TEXT", help="A note for the audit.")
@click.option(
    "--for",
    "mute_for",
    metavar="DURATION",
    callback=parse_duration_option,
    help="Also mute the job this long; 0s ends a mute.",
)
@json_option
@pass_session
def ack(session: Session, jobs: tuple[str, ...], reason: str, mute_for: float | None, as_json: bool) -> None:
    """Acknowledge the findings of one job or several, without asking."""
    config = session.config(jobs[0]) if len(jobs) == 1 else session.config(tolerant=True)
    backend = session.backend(config)
    names = [config.job(name).name for name in dict.fromkeys(jobs)]  # an unknown name stops it before any change
    plans = []
    for name in names:
        plan = backend.plan(Request("ack", name, mute_for=mute_for, reason=reason))
        if plan.status is PlanStatus.READY:
            plan = backend.perform(plan)
        plans.append(plan)
    _print_acknowledgements(session, plans, as_json=as_json)
    sys.exit(0 if all(map(_is_settled, plans)) else Refused.exit_code)


def _print_acknowledgements(session: Session, plans: list[Plan], *, as_json: bool) -> None:
    """Print a line for each job, or JSON that lists the plans. A lone plan's fields are at the top of that too."""
    if as_json:
        documents = [plan_document(plan) for plan in plans]
        top = documents[0] if len(plans) == 1 else {}
        click.echo(dumps(top | {"plans": documents}))
        return
    for plan in plans:
        objection = plan.guards[0].message if plan.guards else None
        session.echo(sanitize(f"{plan.request.job}: {objection or plan.result or plan.summary}"))


@click.command(epilog="Example: runroll audit -n 5")
@click.option("-n", "limit", default=200, type=click.IntRange(1), metavar="N", help="How many of the latest to print.")
@json_option
@pass_session
def audit(session: Session, limit: int, as_json: bool) -> None:
    """Print who did what, when and why, and where each backup is."""
    entries = session.backend(session.config(tolerant=True)).audit(limit)
    if as_json:
        click.echo(dumps(audit_document(entries)))
    else:
        session.echo(audit_text(entries, host_timezone()))
