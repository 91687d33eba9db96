"""`notify`, which is meant to be run from cron."""

import sys

import click

from console.alerts.notify import NotifyResult
from console.alerts.notify import notify as send_alerts
from console.cli.session import Session, pass_session
from console.model.errors import Refused, RunrollError, UsageError


@click.command(epilog="Example, in a crontab: */5 * * * * runroll notify")
@click.option("--dry-run", is_flag=True, help="Print what would be sent; send and remember nothing.")
@pass_session
def notify(session: Session, dry_run: bool) -> None:
    """Send each open finding once, a reminder after a day, and a word on recovery.

    Exits 1 if something could not be delivered; that is tried again the next time.
    """
    if session.readonly and not dry_run:  # the flag alone: a config that is read-only for operators must still alert
        raise Refused("runroll is read-only here; --dry-run shows what would be sent")
    config = session.config(tolerant=True)
    result = send_alerts(config, dry_run=dry_run)
    if dry_run or sys.stdout.isatty():  # cron would mail anything printed, which would be a second alert
        _print_messages(session, result, dry_run=dry_run)
    if config.mistakes:
        raise UsageError("\n".join([*config.mistakes, *result.problems]))
    if result.problems:
        raise RunrollError("\n".join(result.problems))


def _print_messages(session: Session, result: NotifyResult, *, dry_run: bool) -> None:
    verb = "Would send" if dry_run else "Sent"
    for route, message in result.messages.items():
        session.echo(f"{verb} to {route}:\n{message.text}")
    if not result.messages and not result.problems:
        session.echo("Nothing to send.")
