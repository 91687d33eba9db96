"""`report`: how each job did over a period."""

import click

from console.cli.progress import show_progress
from console.cli.session import Session, json_option, pass_session
from console.cli.status import at_option, exit_code_for, parse_window
from console.cli.tags import tag_option
from console.model.errors import UsageError
from console.views.as_json import dumps
from console.views.period import report_document, report_markdown, report_text


@click.command(epilog="Example: runroll report --since 30d --tag db --format markdown")
@json_option
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "markdown"]), default="text", help="The form to print."
)
@tag_option
@click.option(
    "--since", default="7d", metavar="WHEN", help="How far back to look: a duration, or a time. By default 7d."
)
@at_option
@pass_session
def report(session: Session, as_json: bool, form: str, tags: tuple[str, ...], since: str, at: str | None) -> None:
    """Print each job's slots, failures, lateness, durations and time to recover. Exits as status does."""
    config = session.config(tolerant=True)
    since_time, at_time = parse_window(since, at)
    assert since_time is not None
    with show_progress("Reading") as progress:
        period = session.backend(config).report(since=since_time, at=at_time, progress=progress).with_only_tags(tags)
    if period.board.since >= period.board.at:
        raise UsageError(f"--since {since}: the period must begin before it ends")
    if as_json or form == "json":
        click.echo(dumps(report_document(period)))
    elif form == "markdown":
        click.echo(report_markdown(period))
    else:
        session.echo(report_text(period))
    session.exit(config, exit_code_for(period.board))
