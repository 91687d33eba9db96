"""`drill`: inducing failures safely."""

import sys

import click

from console.cli.session import Session, job_argument, json_option, pass_session
from console.host.users import become_user, why_not_allowed
from console.model.errors import Refused, UsageError
from console.text.sanitizing import sanitize
from console.text.words import as_sentence, iso
from console.views.as_json import Document, dumps
from console.views.table import align_columns
from console.wrapper.drill import DrillResult
from console.wrapper.drill import drill as run_drill


def _drill_text(drill_result: DrillResult) -> str:
    """Return a line for each trial and warning, and then the result."""
    rows = []
    for trial in drill_result.trials:
        label = "✓ passed" if trial.passed else "✗ failed"
        rows.append((label, trial.name, as_sentence(trial.message)))
    rows += [("▲ warning", "", f"{warning}.") for warning in drill_result.warnings]
    if not rows:
        return sanitize(f"Recorded a drill of {drill_result.job}, done by hand.")
    conclusion = sanitize(f"The drill of {drill_result.job} {drill_result.result}. Its real work was not run.")
    return "\n".join([*align_columns(rows), "", conclusion])


def _drill_document(drill_result: DrillResult) -> Document:
    trials = [trial._asdict() for trial in drill_result.trials]
    return drill_result._asdict() | {"at": iso(drill_result.at), "trials": trials}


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
    drilled_job = config.job(job)
    refusal = why_not_allowed(drilled_job)
    if refusal:
        raise Refused(refusal)
    become_user(drilled_job.user)
    drill_result = run_drill(config, drilled_job, ping=ping, by_hand=note)
    if as_json:
        click.echo(dumps(_drill_document(drill_result)))
    else:
        session.echo(_drill_text(drill_result))
    sys.exit(drill_result.result == "failed")
