"""`run`: the wrapper that a crontab line, unit or plist calls."""

import os
import sys

import click

from console.cli.session import Session, job_argument, pass_session
from console.host.startup import reset_inherited_state
from console.host.users import become_user, is_current_user, provide_state_dir, why_not_allowed
from console.model.errors import ConfigError, Refused
from console.wrapper.run import Wrapper


@click.command(epilog="Example, in a crontab: 0 8 * * 1,3,5 /usr/local/bin/runroll run blog")
@job_argument
@click.option("--as-scheduled", is_flag=True, help="Use the linked scheduler's environment, not this one.")
@click.option("--if-overdue", is_flag=True, help="Do only what is still overdue, as catchup does.")
@pass_session
def run(session: Session, job: str, as_scheduled: bool, if_overdue: bool) -> None:
    """Run a job under a lock, a timeout and a run key, and record it. A second run of the same slot does nothing."""
    reset_inherited_state()
    config = session.config(job, alone=True)
    chosen = config.job(job)
    if chosen.problem:
        raise ConfigError(f"{job} was not started: {chosen.problem}")
    if why := "runroll is read-only here" if session.readonly else why_not_allowed(chosen):
        raise Refused(why)
    inherits = is_current_user(chosen.user) and not (as_scheduled and chosen.scheduler)
    provide_state_dir(chosen)
    become_user(chosen.user)
    sys.exit(Wrapper(config, chosen, os.environ if inherits else None, catching_up=if_overdue).run())
