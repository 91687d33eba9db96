"""`runroll add`, which puts a job on the board from its own files."""

import os
import shlex
import shutil
import sys

import click

from console.backend.protocol import Backend
from console.cli.progress import show_progress
from console.cli.session import Session, pass_session
from console.model.config import Config
from console.model.drafts import AddRequest, JobDraft
from console.model.errors import Refused, UsageError
from console.model.hosts import RemoteJobError
from console.text.sanitizing import sanitize
from console.views.draft import question_lines, reading_lines, result_text, table_heading
from console.views.lines import as_text

UNWRAPPED = 10_000  # columns, for output that goes to a pipe


@click.command(epilog="Example: runroll add backup /var/log/backup.log")
@click.argument("name")
@click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(readable=False))
@click.option("--schedule", default="", metavar="WHEN", help="When it is due, like '0 3 * * *' or 'every 15m'.")
@click.option("--dry-run", is_flag=True, help="Print what was read, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do it without asking.")
@pass_session
def add(session: Session, name: str, paths: tuple[str, ...], schedule: str, dry_run: bool, yes: bool) -> None:
    """Put a job on the board, given its log or other files, their folder, or its crontab, timer or plist.

    It works out what each file is and when the job is due, shows the last runs, and asks about what it can't place.
    Then it adds the job to the config, or makes one. A job that was discovered on this host needs no PATH.

    A PATH may be the URL of a database, like postgresql://ops@db/app, or env:NAME or file:PATH for one with a password.
    """
    config = _config_of(session)
    if config.hosts and (host := config.host_of(name)):
        raise RemoteJobError(host, name)
    backend = session.backend(config, asks_monitor=False)
    with show_progress("Reading"):
        draft = backend.draft_job(AddRequest(name, paths, schedule))
    will_ask = os.isatty(0) and not (yes or dry_run or draft.refusal)
    while will_ask and draft.questions:
        draft = _ask(session, backend, draft)
    _print_draft(session, draft, lists_questions=not will_ask)
    if draft.refusal or not draft.table:
        raise Refused(f"{draft.refusal or 'there is nothing to change'}, so nothing was written")
    if dry_run:
        return
    if not yes:
        _exit_unless_confirmed(session, can_ask=will_ask)
    backend.add_job(draft)
    command = shlex.join(["runroll", "--config", session.path]) if session.path else "runroll"
    session.echo(sanitize(f"{result_text(draft)} `{command}` opens the board."))


def _exit_unless_confirmed(session: Session, *, can_ask: bool) -> None:
    if can_ask and click.confirm("Go ahead?", err=True):
        return
    session.echo("Nothing was changed." + ("" if can_ask else " With no terminal to ask on, add --yes."))
    sys.exit(Refused.exit_code)


def _config_of(session: Session) -> Config:
    """Load the config or, if the one that was named is yet to be made, return one that has only its path."""
    from console.config.reader import find_config

    path = find_config(session.path)
    if path and os.path.exists(path):
        return session.config()
    return Config(path, readonly=session.readonly)


def _width() -> int:
    return min(shutil.get_terminal_size().columns - 1, 120) if sys.stdout.isatty() else UNWRAPPED


def _ask(session: Session, backend: Backend, draft: JobDraft) -> JobDraft:
    """Ask the first open question until its reply can be used, and return the draft that results."""
    question = draft.questions[0]
    session.echo(as_text(question_lines(question, _width())))
    while True:
        reply = click.prompt(question.hint, default=question.default, show_default=bool(question.default))
        try:
            draft = backend.draft_job(draft.request.replying(question, reply))
        except UsageError as error:
            session.echo(sanitize(str(error), multiline=True), err=True)
        else:
            session.echo("")
            return draft


def _print_draft(session: Session, draft: JobDraft, *, lists_questions: bool) -> None:
    """Print how the job's files were read, what would have been asked, and the table."""
    session.echo(as_text(reading_lines(draft, _width())) + "\n")
    for question in draft.questions if lists_questions else ():
        taken = f"Not asked; taken as {question.default}." if question.default else "Not asked, and left open."
        session.echo(f"{as_text(question_lines(question, _width()))}\n{taken}\n")
    session.echo(sanitize(table_heading(draft)) + "\n")
    if draft.table:
        click.echo(sanitize(draft.table, multiline=True))
