"""What every command is given: the global options, and the config once it is asked for."""

import sys
from typing import TYPE_CHECKING, NoReturn

import click
from msgspec.structs import replace

from console.model.config import Config
from console.model.errors import ConfigError, RunrollError
from console.model.hosts import is_whole_host, remote_name

if TYPE_CHECKING:
    from console.backend.protocol import Backend


class Session:
    """The global options of one call of `runroll`, and the ways to its config, its backend and its output."""

    def __init__(
        self, path: str | None, readonly: bool = False, plain: bool = False, hosts: tuple[str, ...] = ()
    ) -> None:
        self.path = path  # of the config; None to look in the usual places
        self.readonly = readonly
        self.plain = plain  # draw with ASCII only
        self.hosts = hosts  # as --host names them
        self._fleet: tuple[Config, Backend] | None = None

    def config(self, only: str | None = None, *, alone: bool = False, tolerant: bool = False) -> Config:
        """Load the config, joined with the schedulers' entries.

        With `only`, other jobs and their mistakes are left out. Their secrets are still read for masking, since jobs
        share logs. `alone` skips that too, so that no other job's file can delay a run. If `tolerant`, a mistake raises
        nothing, and the command should end with `Session.exit`, which reports it.
        """
        from console.config.load import load_config
        from console.config.secrets import hide_all_job_secrets

        config = load_config(
            self.path, readonly=self.readonly, only=only, tolerant=tolerant, to_run=alone, hosts=self.hosts
        )
        hide_all_job_secrets(() if alone else config.left_out)
        if only and (config.host_of(only) or only in config.names):  # so that no other host is reached
            host = config.host_of(only)
            return replace(config, hosts=(host,) if host else ())
        return config

    def backend(self, config: Config, *, asks_monitor: bool = True) -> "Backend":
        """Return the backend for a config's jobs. With other hosts it is made once, so each is reached once."""
        from console.backend.connect import connect

        if self._fleet and self._fleet[0] is config:
            return self._fleet[1]
        backend = connect(config, monitor="wait" if asks_monitor else "ignore")
        if config.hosts:
            self._fleet = config, backend
        return backend

    def timezone_of(self, config: Config, name: str) -> str:
        """Return the zone in which times are typed and shown for a job. Another host is asked for its job's."""
        if config.host_of(name) is None:
            return config.job(name).timezone
        return "UTC" if is_whole_host(name) else self.backend(config).job(name).job.timezone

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
        config = session.config(tolerant=True)
    except RunrollError:
        return []
    names = [*(job.name for job in config.jobs), *(remote_name(host.name) for host in config.hosts)]
    return [name for name in names if name.startswith(typed)]


job_argument = click.argument("job", shell_complete=complete_job)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
