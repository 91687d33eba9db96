"""`drill`: inducing failures safely."""

import sys

import click

from console.cli.session import Session, job_argument, json_option, pass_session
from console.host.users import become_user, why_not_allowed
from console.model.errors import Refused, UsageError
from console.text.sanitizing import sanitize
from console.text.words import as_sentence, iso
from console.views.as_json import dumps
from console.views.table import align_columns
from console.wrapper.drill import DrillResult
from console.wrapper.drill import drill as run_drill


def _text(done: DrillResult) -> str:
    rows = [("✓ passed" if each.passed else "✗ failed", each.name, as_sentence(each.message)) for each in done.trials]
    lines = align_columns(rows + [("▲ warning", "", f"{warning}.") for warning in done.warnings])
    if not lines:
        return sanitize(f"Recorded a drill of {done.job}, done by hand.")
    return "\n".join((*lines, "", sanitize(f"The drill of {done.job} {done.result}. Its real work was not run.")))


@click.command(epilog='Example: runroll drill blog --note "pulled the power mid-run; it resumed from image"')
@job_argument
@click.option("--ping", is_flag=True, help="Also send a failure to the job's real ping_url, to trip its alarm.")
@click.option("--note", metavar="TEXT", help="Run nothing; record a drill that you did by hand.")
@json_option
@pass_session
def drill(session: Session, job: str, ping: bool, note: str | None, as_json: bool) -> None:
    """Race, kill, overrun and fail a stand-in for the job, and see that each guard fires. Never runs the real work."""
    if note is not None and (ping or not note.strip()):
        raise UsageError("--note records a drill done by hand: say what was done, and leave out --ping")
    config = session.config(job)
    chosen = config.job(job)
    if why := why_not_allowed(chosen):
        raise Refused(why)
    become_user(chosen.user)
    done = run_drill(config, chosen, ping=ping, by_hand=note)
    if as_json:
        click.echo(dumps(done._asdict() | {"at": iso(done.at), "trials": [each._asdict() for each in done.trials]}))
    else:
        session.say(_text(done))
    sys.exit(done.result == "failed")
