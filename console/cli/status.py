"""The commands that only look: the console, `status` and `show`."""

import gc
import os
import sys
import time
from functools import partial

import click

from console.backend.protocol import Backend
from console.cli.options import parse_since_option, parse_time_option
from console.cli.progress import show_progress
from console.cli.session import Session, job_argument, json_option, pass_session
from console.cli.tags import tag_option
from console.host.system import host_timezone
from console.model.board import Board
from console.model.errors import RunrollError
from console.text.sanitizing import sanitize

at_option = click.option("--at", metavar="TIME", help="Judge as of this time; later records are ignored.")
since_option = click.option("--since", metavar="WHEN", help="How far back to look: a duration like 7d, or a time.")


def parse_window(since: str | None, at: str | None) -> tuple[float | None, float | None]:
    """Convert the `--since` and `--at` that were typed to times."""
    at_time = since_time = None
    if at is not None:
        at_time = parse_time_option("--at", at, host_timezone())
    if since is not None:
        since_time = parse_since_option(since, at_time or time.time(), host_timezone())
    return since_time, at_time


def read_board(backend: Backend, at: str | None = None, since: str | None = None) -> Board:
    """Read the board once, for the `--at` and `--since` that were typed, showing progress if it is slow."""
    gc.disable()  # one pass, then exit: collecting would only walk what is still in use
    since_time, at_time = parse_window(since, at)
    with show_progress("Reading") as report_progress:
        return backend.board(since=since_time, at=at_time, progress=report_progress)


def _print_board(session: Session, board: Board, form: str) -> None:
    """Print the board in one of the forms of `--format`."""
    if form == "json":
        from console.views.as_json import dumps, status_document

        click.echo(dumps(status_document(board)))
        return
    from console.views.status import status_markdown, status_prometheus, status_text

    if form == "markdown":
        click.echo(status_markdown(board))
    elif form == "prometheus":
        click.echo(status_prometheus(board))
    else:
        has_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        session.echo(status_text(board, colour=has_colour))


def exit_code_for(board: Board) -> int:
    """Return 1 if a job needs attention or the host has a problem, and otherwise 0."""
    return 1 if board.attention or board.problems else 0


def _can_show_console() -> bool:
    has_terminal = bool(sys.stdin) and sys.stdin.isatty() and sys.stdout.isatty()
    return has_terminal and os.environ.get("TERM") != "dumb"


def open_console(session: Session, *, sample: bool = False) -> None:
    """Run the console or, with no terminal, print the board; then exit.

    With `sample`, for the demo, a printed board exits 0 even if jobs need attention.
    """
    config = session.config(tolerant=True)
    if not _can_show_console():
        board = read_board(session.backend(config))
        _print_board(session, board, "text")
        session.exit(config, 0 if sample else exit_code_for(board))
    from console.tui.launch import launch

    reload_config = partial(session.config, tolerant=True)
    sys.exit(launch(reload_config, config, plain=session.plain))


@click.command(epilog="Example: runroll status --since 7d --format markdown")
@json_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "markdown", "prometheus"]),
    default="text",
    help="The form to print.",
)
@tag_option
@since_option
@at_option
@pass_session
def status(
    session: Session, as_json: bool, form: str, tags: tuple[str, ...], since: str | None, at: str | None
) -> None:
    """Print the board, worst first. Exits 1 if anything needs attention."""
    config = session.config(tolerant=True)
    board = read_board(session.backend(config), at, since).with_only_tags(tags)
    _print_board(session, board, "json" if as_json else form)
    session.exit(config, exit_code_for(board))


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
    backend = session.backend(config.with_only(job))
    # The probes come first, so that the board takes in what they found.
    verification = backend.verify(job) if verify else None
    board = read_board(backend, at, since)
    for host in board.hosts:
        if not host.has_answered:
            raise RunrollError(f"{host.name}: {host.reason}")
        if host.attention:
            click.echo(f"runroll: {sanitize(f'{host.name}: {host.reason}')}", err=True)
    detail = backend.job(job)
    if as_json:
        from console.views.as_json import dumps, show_document

        click.echo(dumps(show_document(detail, verification, board)))
    else:
        from console.views.show import show_text

        session.echo(show_text(detail, board.at, verification))
    sys.exit(1 if detail.attention or any(host.attention for host in board.hosts) else 0)
