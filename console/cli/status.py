"""Looking: the console, `status` and `show`."""

import gc
import os
import sys
import time
from functools import partial

import click
from msgspec.structs import replace

from console.backend.protocol import Backend
from console.cli.options import parse_since_option, parse_time_option
from console.cli.progress import show_progress
from console.cli.session import Session, job_argument, json_option, pass_session
from console.host.system import host_timezone
from console.model.board import Board

at_option = click.option("--at", metavar="TIME", help="Judge as of this time; later records are ignored.")
since_option = click.option("--since", metavar="WHEN", help="How far back to look: a duration like 7d, or a time.")


def read_board(backend: Backend, at: str | None = None, since: str | None = None) -> Board:
    gc.disable()  # one pass, then exit: collecting would only walk what is still in use
    then = None if at is None else parse_time_option("--at", at, host_timezone())
    start = None if since is None else parse_since_option(since, then or time.time(), host_timezone())
    with show_progress("Reading") as tell:
        return backend.board(since=start, at=then, progress=tell)


def _print_status(session: Session, board: Board, form: str) -> bool:
    """Whether the board shows trouble."""
    if form == "json":
        from console.views.as_json import dumps, status_document

        click.echo(dumps(status_document(board)))
    else:
        from console.views.status import status_markdown, status_prometheus, status_text

        if form == "text":
            session.say(status_text(board, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))
        else:
            click.echo((status_markdown if form == "markdown" else status_prometheus)(board))
    return bool(board.attention or board.problems)


def open_console(session: Session, *, sample: bool = False) -> None:
    """The troubles of `sample` jobs are no failure of the command."""
    config = session.config(tolerant=True)
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        session.leave(config, _print_status(session, read_board(session.backend(config)), "text") and not sample)
    from console.tui.launch import launch

    sys.exit(launch(partial(session.config, tolerant=True), config, plain=session.plain))


@click.command(epilog="Example: runroll status --since 7d --format markdown")
@json_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "markdown", "prometheus"]),
    default="text",
    help="The form to print.",
)
@since_option
@at_option
@pass_session
def status(session: Session, as_json: bool, form: str, since: str | None, at: str | None) -> None:
    """Print the board, worst first. Exits 1 if anything needs attention."""
    config = session.config(tolerant=True)
    session.leave(
        config, _print_status(session, read_board(session.backend(config), at, since), "json" if as_json else form)
    )


@click.command(epilog="Example: runroll show blog --verify")
@job_argument
@json_option
@click.option("--verify", is_flag=True, help="Also run every probe: files, URLs and commands.")
@since_option
@at_option
@pass_session
def show(session: Session, job: str, as_json: bool, verify: bool, since: str | None, at: str | None) -> None:
    """Print one job in full, with what was inferred from each source."""
    config = session.config(only=job)
    backend = session.backend(replace(config, jobs=(config.job(job),)))
    verified = backend.verify(job) if verify else None
    board = read_board(backend, at, since)
    report = backend.job(job)
    if as_json:
        from console.views.as_json import dumps, show_document

        click.echo(dumps(show_document(report, verified)))
    else:
        from console.views.show import show_text

        session.say(show_text(report, board.at, verified))
    sys.exit(report.attention)
