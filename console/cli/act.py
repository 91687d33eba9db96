"""Acting: `reset`, `rerun`, `stop`, `ack` and `audit`."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import click
from msgspec.structs import replace

from console.actions.reset.mend import is_mending
from console.cli.options import parse_duration_option, parse_time_option
from console.cli.progress import show_progress
from console.cli.session import Session, complete_job, job_argument, json_option, pass_session
from console.host.startup import reset_inherited_state
from console.host.system import host_timezone
from console.model.config import Config
from console.model.errors import Refused, UsageError
from console.model.plan import Plan, PlanStatus, Request
from console.text.sanitizing import sanitize
from console.views.as_json import audit_document, dumps, plan_document
from console.views.plan import audit_text, plan_text, result_text


class Consent(NamedTuple):
    dry_run: bool
    yes: bool
    force: bool
    reason: str
    as_json: bool


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """The options that every guarded action takes."""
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


def _act(session: Session, config: Config, request: Request, consent: Consent) -> tuple[Plan, int]:
    if consent.force and not consent.reason.strip():
        raise UsageError("--force needs --reason TEXT, which goes in the audit")
    reset_inherited_state()
    backend = session.backend(config)
    with show_progress("Planning"):
        plan = backend.plan(request)
    possible = plan.verdict is PlanStatus.READY or (plan.verdict is PlanStatus.NEEDS_FORCE and consent.force)
    asks = possible and not (consent.dry_run or consent.yes) and os.isatty(0)
    if asks or not consent.as_json:
        session.say(plan_text(plan) + "\n", err=consent.as_json)
    if possible and not consent.dry_run and (consent.yes or (asks and click.confirm("Go ahead?", err=True))):
        plan = backend.perform(plan, force=consent.force, reason=consent.reason)
        if not plan.applied and not consent.as_json:
            session.say(plan_text(plan) + "\n")
    elif plan.verdict is PlanStatus.NEEDS_FORCE and not consent.force:
        plan = replace(plan, result="Nothing was changed. To override, add --force --reason TEXT.")
    elif possible and not asks and not consent.dry_run:
        plan = replace(plan, result="Nothing was changed. With no terminal to ask on, add --yes.")
    if not consent.as_json:
        session.say(result_text(plan))
    fine = plan.applied or plan.verdict is PlanStatus.NOTHING_TO_DO or (possible and consent.dry_run)
    return plan, 0 if fine else Refused.exit_code


def _leave(plan: Plan, code: int, consent: Consent) -> None:
    if consent.as_json:
        click.echo(dumps(plan_document(plan)))
    sys.exit(code)


@click.command(epilog="Example: runroll reset blog --entry t-142 --dry-run")
@click.option("--entry", "entries", multiple=True, metavar="ID", help="Only this entry. May be repeated.")
@click.option("--to", type=click.Choice(["pending", "done"]), default="pending", help="done is for work that did land.")
@guarded
def reset(session: Session, job: str, entries: tuple[str, ...], to: str, **options: Any) -> None:
    """Put the entries that a crashed run left in processing back to pending, and close its manifest."""
    config, request, consent = session.config(job), Request("reset", job, entries, to == "done"), Consent(**options)
    plan, code = _act(session, config, request, consent)
    if plan.applied and is_mending(plan):
        mended = plan.result
        force = consent.force and plan.verdict is PlanStatus.READY  # an override given for the file is spent on it
        plan, code = _act(session, config, request, consent._replace(force=force))
        plan = replace(plan, result=f"{mended} {plan.result}".strip())
    _leave(plan, code, consent)


@click.command(epilog="Example: runroll rerun billing-export --slot 2027-01-04 --wait")
@click.option(
    "--slot",
    metavar="TIME",
    help="The slot to run, or its date. By default a sequence's oldest open one, else the latest.",
)
@click.option("--from", "from_step", metavar="STEP", help="Start at this step, and skip those before it.")
@click.option("--wait", is_flag=True, help="Stay until the run ends, and exit with its code.")
@guarded
def rerun(session: Session, job: str, slot: str | None, from_step: str | None, wait: bool, **options: Any) -> None:
    """Run a slot again, skipping the steps that landed. The run outlives your connection."""
    config, consent = session.config(job), Consent(**options)
    when = None if slot is None else parse_time_option("--slot", slot, config.job(job).timezone)
    asked = time.time()
    plan, code = _act(session, config, Request("rerun", job, slot=when, from_step=from_step), consent)
    if wait and plan.applied:
        from console.actions.rerun.waiting import wait_for_rerun

        run, code = wait_for_rerun(config, config.job(job), plan.run_id, asked, quiet=consent.as_json)
        ending = f"It ended: {run.outcome.replace('_', ' ')}{f', {run.reason}' if run.reason else ''}."
        plan = replace(plan, result=f"{plan.result} {ending}")
        if not consent.as_json:
            session.say(sanitize(ending))
    _leave(plan, code, consent)


@click.command(epilog="Example: runroll stop search-index")
@guarded
def stop(session: Session, job: str, **options: Any) -> None:
    """End a live run: TERM to all its processes, then KILL."""
    consent = Consent(**options)
    _leave(*_act(session, session.config(job), Request("stop", job), consent), consent)


@click.command(epilog="Example: runroll void billing-export --dry-run")
@guarded
def void(session: Session, job: str, **options: Any) -> None:
    """Set aside the records that a wrong clock dated in the future, so that their slots run when they come."""
    consent = Consent(**options)
    _leave(*_act(session, session.config(job), Request("void", job), consent), consent)


@click.command(epilog='Example: runroll ack blog crm-sync --reason "vendor outage" --for 2h')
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
    """Close the findings that are open now. A later one opens again."""
    config = session.config(jobs[0]) if len(jobs) == 1 else session.config(tolerant=True)
    backend = session.backend(config)
    plans = []
    for job in [config.job(name) for name in dict.fromkeys(jobs)]:
        plan = backend.plan(Request("ack", job.name, mute_for=mute_for, reason=reason))
        plans.append(backend.perform(plan) if plan.verdict is PlanStatus.READY else plan)
    if as_json:
        documents = list(map(plan_document, plans))
        click.echo(dumps((documents[0] if len(plans) == 1 else {}) | {"plans": documents}))
    for plan in () if as_json else plans:
        why = next((each.message for each in plan.guards), plan.result or plan.summary)
        session.say(sanitize(f"{plan.request.job}: {why}"))
    sys.exit(
        0 if all(plan.applied or plan.verdict is PlanStatus.NOTHING_TO_DO for plan in plans) else Refused.exit_code
    )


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
        session.say(audit_text(entries, host_timezone()))
