"""`catchup` and `simulate`."""

import time

import click

from console.cli.options import parse_duration_option, parse_time_option
from console.cli.progress import show_progress
from console.cli.session import Session, json_option, pass_session
from console.host.startup import reset_inherited_state
from console.host.system import host_timezone
from console.logs.run_logs import print_notice
from console.model.errors import Refused, RunrollError
from console.model.job import Job
from console.model.notes import Wrapped
from console.state.reader import StateReader
from console.text.words import exact_time, format_duration, iso
from console.views.as_json import dumps
from console.views.catchup import catchup_document, catchup_text
from console.wrapper.catchup import (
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
        session.leave(config, 1)
    if config.readonly and not dry_run:
        raise Refused("runroll is read-only here")
    with show_progress("Reading"):
        examined, troubles = assess_wrapped_jobs(config)
    if lag := clock_lag(examined):
        if (dry_run or not wait_for_clock(lag, clock_wait)) and not has_run_since_clock_leap(examined):
            raise RunrollError(
                f"the clock is {format_duration(lag)} behind the ledger, so nothing was started; set it, then try again"
            )
        examined, troubles = assess_wrapped_jobs(config)
    for trouble in troubles:
        print_notice(f"runroll: {trouble}")
    owed, codes = overdue_jobs(examined), dict[str, int]()
    if not as_json:
        session.say(catchup_text(owed, time.time()) if owed else "No wrapped job is overdue.")

    def done(job: Job, code: int) -> None:
        codes[job.name] = code
        if not as_json:
            session.say(f"{job.name}: exit {code}")

    if not dry_run:
        catch_up(config, owed, stagger, done)
    if as_json:
        click.echo(dumps({"jobs": [each | {"exit_code": codes.get(each["name"])} for each in catchup_document(owed)]}))
    session.leave(config, bool(troubles) or any(codes.values()))


@click.command(epilog="Example: runroll simulate --down 6h --at '2027-01-04 05:00'")
@click.option(
    "--down", required=True, metavar="DURATION", callback=parse_duration_option, help="How long the host is off."
)
@click.option("--at", "--from", "at", metavar="TIME", help="When it goes off. By default now.")
@json_option
@pass_session
def simulate(session: Session, down: float, at: str | None, as_json: bool) -> None:
    """Show what an outage would skip, catch up or replay, and in what order. Changes nothing."""
    config, zone = session.config(), host_timezone()
    start = time.time() if at is None else parse_time_option("--at", at, zone)
    stores = {job.state_dir for job in config.jobs}
    wrapped = {note.job for store in stores for note in StateReader(store).notes(None, Wrapped)}
    wrapped |= {job.name for job in config.jobs if job.scheduler and job.scheduler.calls_runroll}
    owed = simulate_outage(config, wrapped, start, start + down)
    if as_json:
        click.echo(dumps({"from": iso(start), "until": iso(start + down), "jobs": catchup_document(owed)}))
        return
    session.say(f"With the host off from {exact_time(start, zone)} to {exact_time(start + down, zone)}:\n")
    session.say(catchup_text(owed, start + down, dated=True) if owed else "No job has a slot in that time.")
