"""`notify`, which is meant to be run from cron."""

import sys

import click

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
    messages, problems = send_alerts(config, dry_run=dry_run)
    if dry_run or sys.stdout.isatty():  # cron would mail anything printed, which would be a second alert
        for route, message in messages.items():
            session.say(f"{'Would send' if dry_run else 'Sent'} to {route}:\n{message.text}")
        if not messages and not problems:
            session.say("Nothing to send.")
    if problems or config.mistakes:
        raise (UsageError if config.mistakes else RunrollError)("\n".join((*config.mistakes, *problems)))
