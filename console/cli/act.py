"""The commands that act on a job, and `audit`.

An action's command is made from what the action declares. One that must do more than plan, confirm, perform and wait
writes its own here, with `action_command`.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import click
from msgspec.structs import replace

from console.actions.options import parse_options
from console.actions.planning import block_plan
from console.actions.protocol import Action
from console.actions.registry import load_action
from console.actions.reset.mend import is_mending
from console.backend.protocol import Backend
from console.backend.series import follow_series
from console.cli.options import parse_time_option
from console.cli.progress import show_progress
from console.cli.session import Session, complete_job, job_argument, json_option, pass_session
from console.cli.tags import chosen_job_names, tag_option
from console.host.startup import reset_inherited_state
from console.host.system import host_timezone
from console.model.config import Config
from console.model.errors import PartialAnswerError, Refused, UsageError
from console.model.hosts import SEPARATOR
from console.model.plan import AuditEntry, Plan, PlanStatus, Request
from console.model.records import Phase, Run
from console.text.sanitizing import sanitize
from console.views.as_json import audit_document, dumps, plan_document
from console.views.plan import audit_text, plan_text, result_text
from console.views.series import describe_progress

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

RESET_PHASES = {"pending": Phase.WAITING, "done": Phase.OK, "failed": Phase.FAILED}  # by the word after --to

_own_commands: dict[str, click.Command] = {}  # by action, for those that `action_command` has been used on


class GuardedOptions(NamedTuple):
    """The values of the options that `guarded_options` adds."""

    dry_run: bool = False
    yes: bool = False
    force: bool = False
    reason: str = ""
    as_json: bool = False
    expect: tuple[str, ...] = ()


PLAN_OPTIONS = (
    click.option("--dry-run", is_flag=True, help="Print the plan and change nothing."),
    click.option("--expect", multiple=True, metavar="DIGEST", help="Refuse any other plan. Give one for each job."),
)
GUARDED_OPTIONS = (
    *PLAN_OPTIONS,
    click.option("--yes", "-y", is_flag=True, help="Do it without asking."),
    click.option("--force", is_flag=True, help="Override the guards that allow it. Needs --reason."),
)
reason_option = click.option("--reason", default="", metavar="TEXT", help="Why; it goes in the audit.")
wait_option = click.option("--wait", is_flag=True, help="Stay until the work ends, and exit with its code.")
jobs_argument = click.argument("jobs", nargs=-1, metavar="JOB...", shell_complete=complete_job)


def guarded_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the session, the JOB argument, and the options that confirm or override a plan."""
    return _decorated(command, [job_argument, *GUARDED_OPTIONS, reason_option, json_option, pass_session])


def _decorated(command: Callable[..., None], decorators: Sequence[Decorator]) -> Callable[..., None]:
    """Apply decorators as if they were written above the function, in this order."""
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def action_command(function: Callable[..., None]) -> click.Command:
    """Register the decorated function as the command of the action with the same name, replacing the default."""
    name = function.__name__
    _own_commands[name] = _as_command(name, function)
    return _own_commands[name]


def command_for_action(name: str) -> click.Command:
    """Return an action's own command, or else one that is made from what the action declares."""
    if name in _own_commands:
        return _own_commands[name]

    def command(session: Session, **values: Any) -> None:
        _act_as_declared(name, session, **values)

    return _as_command(name, _decorated(command, _parameters(load_action(name))))


def _as_command(name: str, function: Callable[..., None]) -> click.Command:
    """Make a command of a function, with the help and the example that the action declares."""
    action = load_action(name)
    return click.command(name, help=action.help, epilog=f"Example: {action.example}")(function)


def _parameters(action: Action) -> list[Decorator]:
    """Return the decorators that give a command the arguments and options that its action declares."""
    parameters: list[Decorator] = [jobs_argument, tag_option] if action.takes_several_jobs else [job_argument]
    for option in action.options:
        kind = click.Choice(option.choices) if option.choices else str
        help = f"{option.help} Required." if option.is_required else option.help
        parameters.append(click.option(option.flag, option.field, type=kind, metavar=option.metavar, help=help))
    if action.starts_work:
        parameters.append(wait_option)
    parameters += GUARDED_OPTIONS if action.asks_first else PLAN_OPTIONS
    if all(option.field != "reason" for option in action.options):
        parameters.append(reason_option)
    return [*parameters, json_option, pass_session]


def _act_as_declared(name: str, session: Session, **values: Any) -> NoReturn:
    """Plan an action for each job that was chosen, confirm and perform the plans, and exit."""
    action = load_action(name)
    options = GuardedOptions(**{field: values[field] for field in GuardedOptions._fields if values.get(field)})
    config, jobs = _chosen_jobs(session, values.get("jobs", [values.get("job")]), values.get("tags", ()))
    requests = [
        Request(name, job, **parse_options(action.options, values, session.timezone_of(config, job))) for job in jobs
    ]
    asked_at = time.time()
    if action.asks_first:
        plans = _plan_and_perform_each(session, config, requests, options)
    else:
        plans = _perform_without_asking(session, config, requests, options)
    if action.takes_several_jobs:
        _exit_with_several(plans, options)
    if values.get("wait") and plans[0].applied:
        _wait_and_exit(session, config, plans[0], options, asked_at)
    _exit_with(plans[0], options)


def _chosen_jobs(session: Session, names: Sequence[str], tags: Sequence[str]) -> tuple[Config, list[str]]:
    """Return the config, and the jobs that were named or tagged. One that is unknown stops all, before any change."""
    if not (names or tags):
        raise UsageError("name a job, or give --tag")
    is_one_job = len(names) == 1 and not tags
    config = session.config(names[0]) if is_one_job else session.config(tolerant=True)
    return config, chosen_job_names(session, config, names, tags)


def _plan_and_perform(session: Session, config: Config, request: Request, options: GuardedOptions) -> Plan:
    """Print a request's plan, perform it if it is allowed and confirmed, and print and return the outcome."""
    return _plan_and_perform_each(session, config, [request], options)[0]


def _plan_and_perform_each(
    session: Session, config: Config, requests: Sequence[Request], options: GuardedOptions
) -> list[Plan]:
    """Print each request's plan, ask once, perform those that are allowed, and print and return the outcomes."""
    if options.force and not options.reason.strip():
        raise UsageError("--force needs --reason TEXT, which goes in the audit")
    reset_inherited_state()
    backend = session.backend(config)
    with show_progress("Planning"):
        plans = [_as_expected(backend.plan(request), options.expect) for request in requests]

    answer = _show_and_confirm(session, plans, options)
    outcomes = []
    for plan in plans:
        outcome, was_tried = _perform_if_confirmed(backend, plan, answer, options)
        if not options.as_json:
            _print_result(session, outcome, was_tried=was_tried, with_name=len(plans) > 1)
        outcomes.append(outcome)
    return outcomes


def _perform_if_confirmed(
    backend: Backend, plan: Plan, answer: bool | None, options: GuardedOptions
) -> tuple[Plan, bool]:
    """Perform a plan if it is allowed and the operator said yes. Return its outcome, and whether it was tried."""
    if answer is False:
        return plan, False
    if answer and _is_allowed(plan, options):
        return backend.perform(plan, force=options.force, reason=options.reason), True
    return _with_missing_option(plan, options), False


def _show_and_confirm(session: Session, plans: Sequence[Plan], options: GuardedOptions) -> bool | None:
    """Print the plans, and return whether the operator confirms them. Return None if they were not asked."""
    may_go_ahead = any(_is_allowed(plan, options) for plan in plans) and not options.dry_run
    will_ask = may_go_ahead and not options.yes and os.isatty(0)
    if will_ask or not options.as_json:
        session.echo("\n\n".join(map(plan_text, plans)) + "\n", err=options.as_json)
    if will_ask:
        return click.confirm("Go ahead?", err=True)
    return True if may_go_ahead and options.yes else None


def _perform_without_asking(
    session: Session, config: Config, requests: Sequence[Request], options: GuardedOptions
) -> list[Plan]:
    """Perform each request whose plan is ready, print a line for each, and return the outcomes."""
    backend, outcomes = session.backend(config), []
    for request in requests:
        plan = _as_expected(backend.plan(request), options.expect)
        if plan.status is PlanStatus.READY and not options.dry_run:
            plan = backend.perform(plan)
        if not options.as_json:
            objection = plan.guards[0].message if plan.guards else None
            name = request.job.removesuffix(SEPARATOR)  # `web1:` has its colon already
            session.echo(sanitize(f"{name}: {objection or plan.result or plan.summary}"))
        outcomes.append(plan)
    return outcomes


def _print_result(session: Session, plan: Plan, *, was_tried: bool, with_name: bool) -> None:
    """Print a plan's result. If it was tried but not applied, first print the plan as it stood under the lock."""
    if was_tried and not plan.applied:
        session.echo(plan_text(plan) + "\n")
    name = sanitize(f"{plan.request.job}: ") if with_name else ""
    session.echo(name + result_text(plan))


def _as_expected(plan: Plan, digests: Sequence[str]) -> Plan:
    """Return a plan as it is if no digest is expected or it has one of those, and otherwise blocked."""
    if not digests or plan.digest in digests:
        return plan
    return block_plan(plan, "expect", f"this plan's digest is {plan.digest}, not {' or '.join(digests) or 'empty'}")


def _is_allowed(plan: Plan, options: GuardedOptions) -> bool:
    """Return whether a plan is ready, or needs force and was given it."""
    return plan.status is PlanStatus.READY or (plan.status is PlanStatus.NEEDS_FORCE and options.force)


def _with_missing_option(plan: Plan, options: GuardedOptions) -> Plan:
    """Return an unperformed plan with a result that says to add --force or --yes, or unchanged if neither helps."""
    if options.dry_run and not options.as_json and _is_allowed(plan, options):
        return replace(plan, result=f"Nothing was changed. To allow only this plan, add --expect {plan.digest}.")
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
        exit_code = _exit_code_of(plan, options)
    sys.exit(exit_code)


def _exit_with_several(plans: Sequence[Plan], options: GuardedOptions) -> NoReturn:
    """Exit with 0 unless any plan was refused. The JSON lists the plans, with a lone plan's fields on top too."""
    if options.as_json:
        documents = [plan_document(plan) for plan in plans]
        top = documents[0] if len(plans) == 1 else {}
        click.echo(dumps(top | {"plans": documents}))
    sys.exit(max(_exit_code_of(plan, options) for plan in plans))


def _exit_code_of(plan: Plan, options: GuardedOptions) -> int:
    would_go_ahead = options.dry_run and _is_allowed(plan, options)
    return 0 if _is_settled(plan) or would_go_ahead else Refused.exit_code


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
@click.option("--downstream", is_flag=True, help="Then run, in order, the jobs that are after it and are not done.")
@wait_option
@guarded_options
def rerun(
    session: Session, job: str, slot: str | None, from_step: str | None, downstream: bool, wait: bool, **values: Any
) -> None:
    """Rerun a slot and, with `wait`, follow the run to its end."""
    config, options = session.config(job), GuardedOptions(**values)
    if downstream and not config.host_of(job):  # any job of the config may be after it
        config = session.config(tolerant=True)
    slot_time = None if slot is None else parse_time_option("--slot", slot, session.timezone_of(config, job))
    asked_at = time.time()
    request = Request("rerun", job, slot=slot_time, from_step=from_step, downstream=downstream)
    plan = _plan_and_perform(session, config, request, options)
    if not (wait and plan.applied):
        _exit_with(plan, options)
    _wait_and_exit(session, config, plan, options, asked_at)


def _wait_and_exit(session: Session, config: Config, plan: Plan, options: GuardedOptions, asked_at: float) -> NoReturn:
    """Wait for the run or the series that a plan began, say how it ended, and exit with its code."""
    if plan.began_series:
        ending, exit_code = _follow_series(session, config, plan, quiet=options.as_json)
    elif config.host_of(plan.request.job):
        from console.cli.remote import wait_for_remote_run

        run, exit_code = wait_for_remote_run(session.backend(config), plan, quiet=options.as_json)
        ending = _describe_ending(run)
    else:
        from console.actions.rerun.waiting import wait_for_rerun

        job = config.job(plan.request.job)
        run, exit_code = wait_for_rerun(config, job, plan.run_id, asked_at, quiet=options.as_json)
        ending = _describe_ending(run)
    if not options.as_json:
        session.echo(sanitize(ending))
    _exit_with(replace(plan, result=f"{plan.result} {ending}"), options, exit_code)


def _follow_series(session: Session, config: Config, plan: Plan, *, quiet: bool) -> tuple[str, int]:
    """Print a line as a series comes to each rerun, unless `quiet`. Return how it ended, and its exit code."""
    zone = session.timezone_of(config, plan.request.job)
    for progress in follow_series(session.backend(config, asks_monitor=False), plan):
        if not (quiet or progress.is_over):
            session.echo(sanitize(describe_progress(progress, zone, time.time())))
    return progress.result, progress.exit_code or 0


def _describe_ending(run: Run) -> str:
    outcome = run.outcome.replace("_", " ")
    if run.reason:
        return f"It ended: {outcome}, {run.reason}."
    return f"It ended: {outcome}."


@click.command(epilog="Example: runroll audit -n 5")
@click.option("-n", "limit", default=200, type=click.IntRange(1), metavar="N", help="How many of the latest to print.")
@json_option
@pass_session
def audit(session: Session, limit: int, as_json: bool) -> None:
    """Print who did what, when and why, and where each backup is."""
    config = session.config(tolerant=True)
    try:
        entries = session.backend(config).audit(limit)
    except PartialAnswerError as error:
        _print_audit(session, error.answer, as_json=as_json)
        raise
    _print_audit(session, entries, as_json=as_json)


def _print_audit(session: Session, entries: Sequence[AuditEntry], *, as_json: bool) -> None:
    if as_json:
        click.echo(dumps(audit_document(entries)))
    else:
        session.echo(audit_text(entries, host_timezone()))
