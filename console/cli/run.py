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
    wrapped_job = config.job(job)
    if wrapped_job.problem:
        raise ConfigError(f"{job} was not started: {wrapped_job.problem}")
    if session.readonly:
        raise Refused("runroll is read-only here")
    refusal = why_not_allowed(wrapped_job)
    if refusal:
        raise Refused(refusal)
    uses_scheduler_environment = as_scheduled and wrapped_job.scheduler is not None
    inherits_environment = is_current_user(wrapped_job.user) and not uses_scheduler_environment
    provide_state_dir(wrapped_job)
    become_user(wrapped_job.user, may_use_databases=any(job.databases for job in (wrapped_job, *config.queue_jobs)))
    environment = os.environ if inherits_environment else None
    sys.exit(Wrapper(config, wrapped_job, environment, catching_up=if_overdue).run())
