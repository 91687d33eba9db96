"""What every command is given: the global options, and the config once it is asked for."""

import sys
from typing import TYPE_CHECKING, NoReturn

import click

from console.model.config import Config
from console.model.errors import ConfigError, RunrollError

if TYPE_CHECKING:
    from console.backend.protocol import Backend


class Session:
    """The global options of one call of `runroll`, and the ways to its config, its backend and its output."""

    def __init__(self, path: str | None, readonly: bool = False, plain: bool = False) -> None:
        self.path = path  # of the config; None to look in the usual places
        self.readonly = readonly
        self.plain = plain  # draw with ASCII only

    def config(self, only: str | None = None, *, alone: bool = False, tolerant: bool = False) -> Config:
        """Load the config, joined with the schedulers' entries.

        With `only`, other jobs and their mistakes are left out. Their secrets are still read for masking, since jobs
        share logs. `alone` skips that too, so that no other job's file can delay a run. If `tolerant`, a mistake raises
        nothing, and the command should end with `Session.exit`, which reports it.
        """
        from console.config.load import load_config
        from console.config.secrets import hide_all_job_secrets

        config = load_config(self.path, readonly=self.readonly, only=only, tolerant=tolerant, to_run=alone)
        hide_all_job_secrets(() if alone else config.left_out)
        return config

    def backend(self, config: Config, *, asks_monitor: bool = True) -> "Backend":
        """Return the backend that answers for a config's jobs."""
        from console.backend.local import LocalBackend

        return LocalBackend(config, monitor="wait" if asks_monitor else "ignore")

    def exit(self, config: Config, code: int) -> NoReturn:
        """Exit with this code or, if the config has mistakes, raise ConfigError to report them."""
        if config.mistakes:
            raise ConfigError(*config.mistakes)
        sys.exit(code)

    def echo(self, text: str, *, err: bool = False) -> None:
        """Print what a view has made, which is already safe for a terminal, in ASCII if that was asked for."""
        if self.plain:
            from console.views.ascii import to_ascii

            text = to_ascii(text)
        click.echo(text, err=err)


pass_session = click.make_pass_decorator(Session)


def complete_job(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Return the names of the jobs that start with what is typed, for the shell's completion."""
    session = Session(context.find_root().params.get("path"))
    try:
        jobs = session.config(tolerant=True).jobs
    except RunrollError:
        return []
    return [job.name for job in jobs if job.name.startswith(typed)]


job_argument = click.argument("job", shell_complete=complete_job)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
