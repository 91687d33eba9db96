"""`catchup`, which runs what an outage left overdue, and `simulate`, which shows what one would."""

import time
from collections.abc import Sequence

import click

from console.cli.options import parse_duration_option, parse_time_option
from console.cli.progress import show_progress
from console.cli.session import Session, json_option, pass_session
from console.host.startup import reset_inherited_state
from console.host.system import host_timezone
from console.logs.run_logs import print_notice
from console.model.config import Config
from console.model.errors import Refused, RunrollError
from console.model.job import Job
from console.model.notes import Wrapped
from console.state.reader import StateReader
from console.status.assessment import Assessment
from console.text.words import exact_time, format_duration, iso
from console.views.as_json import dumps
from console.views.catchup import catchup_document, catchup_text
from console.wrapper.catchup import (
    OverdueJob,
    assess_wrapped_jobs,
    catch_up,
    clock_lag,
    has_run_since_clock_leap,
    overdue_jobs,
    simulate_outage,
    wait_for_clock,
)


@click.command(epilog="Example, in a crontab: @reboot /usr/local/bin/runroll catchup")
@click.option("--dry-run", is_flag=True, help="Print the order and start nothing.")
@click.option(
    "--stagger",
    default="2s",
    metavar="DURATION",
    callback=parse_duration_option,
    show_default=True,
    help="The longest random delay before each job.",
)
@click.option(
    "--clock-wait",
    default="2m",
    metavar="DURATION",
    callback=parse_duration_option,
    show_default=True,
    help="How long to wait for a clock that is behind the ledger.",
)
@json_option
@pass_session
def catchup(session: Session, dry_run: bool, stagger: float, clock_wait: float, as_json: bool) -> None:
    """After a boot, apply each overdue wrapped job's missed-run policy, highest priority first."""
    reset_inherited_state()
    config = session.config(tolerant=True)
    if config.unusable:
        session.exit(config, 1)
    if config.readonly and not dry_run:
        raise Refused("runroll is read-only here")
    with show_progress("Reading"):
        assessments, problems = assess_wrapped_jobs(config)
    lag = clock_lag(assessments)
    if lag:
        _require_clock_not_behind(assessments, lag, clock_wait, may_wait=not dry_run)
        assessments, problems = assess_wrapped_jobs(config)
    for problem in problems:
        print_notice(f"runroll: {problem}")

    overdue = overdue_jobs(assessments)
    if not as_json:
        session.echo(catchup_text(overdue, time.time()) if overdue else "No wrapped job is overdue.")
    exit_codes: dict[str, int] = {}
    if not dry_run:
        exit_codes = _run_overdue_jobs(session, config, overdue, stagger, quiet=as_json)
    if as_json:
        jobs = [job | {"exit_code": exit_codes.get(job["name"])} for job in catchup_document(overdue)]
        click.echo(dumps({"jobs": jobs}))
    session.exit(config, bool(problems) or any(exit_codes.values()))


def _require_clock_not_behind(assessments: Sequence[Assessment], lag: float, timeout: float, *, may_wait: bool) -> None:
    """Raise RunrollError because the clock is `lag` seconds behind our records, unless that turns out harmless.

    It is harmless if the clock catches up within `timeout` (only if `may_wait`), or if the records come from a clock
    that leapt ahead and has been put right.
    """
    if may_wait and wait_for_clock(lag, timeout):
        return
    if has_run_since_clock_leap(assessments):
        return
    behind = format_duration(lag)
    raise RunrollError(f"the clock is {behind} behind the ledger, so nothing was started; set it, then try again")


def _run_overdue_jobs(
    session: Session, config: Config, overdue: Sequence[OverdueJob], stagger: float, *, quiet: bool
) -> dict[str, int]:
    """Run the jobs, and return their exit codes by name. Unless `quiet`, print each code as its job ends."""
    exit_codes = {}

    def on_exit(job: Job, code: int) -> None:
        exit_codes[job.name] = code
        if not quiet:
            session.echo(f"{job.name}: exit {code}")

    catch_up(config, overdue, stagger, on_exit)
    return exit_codes


@click.command(epilog="Example: runroll simulate --down 6h --at '2027-01-04 05:00'")
@click.option(
    "--down", required=True, metavar="DURATION", callback=parse_duration_option, help="How long the host is off."
)
@click.option("--at", "--from", "at", metavar="TIME", help="When it goes off. By default now.")
@json_option
@pass_session
def simulate(session: Session, down: float, at: str | None, as_json: bool) -> None:
    """Show what an outage would skip, catch up or replay, and in what order. Changes nothing."""
    config = session.config()
    zone = host_timezone()
    start = time.time() if at is None else parse_time_option("--at", at, zone)
    end = start + down
    overdue = simulate_outage(config, _wrapped_job_names(config), start, end)
    if as_json:
        click.echo(dumps({"from": iso(start), "until": iso(end), "jobs": catchup_document(overdue)}))
        return
    session.echo(f"With the host off from {exact_time(start, zone)} to {exact_time(end, zone)}:\n")
    if overdue:
        session.echo(catchup_text(overdue, end, dated=True))
    else:
        session.echo("No job has a slot in that time.")


def _wrapped_job_names(config: Config) -> set[str]:
    """Return the jobs that `runroll run` has run before, or that their scheduler starts through it."""
    names = {job.name for job in config.jobs if job.scheduler and job.scheduler.calls_runroll}
    for state_dir in {job.state_dir for job in config.jobs}:
        names.update(note.job for note in StateReader(state_dir).notes(None, Wrapped))
    return names
