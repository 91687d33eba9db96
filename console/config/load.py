"""Loading the config as a command needs it: checked, with each job's user settled and its secrets masked."""

import os
from collections.abc import Sequence

from console.config.ownership import with_inferred_users
from console.config.reader import find_config, read_config
from console.config.secrets import hide_secrets
from console.model.config import Config
from console.model.errors import ConfigError
from console.model.hosts import split_name


def load_config(
    path: str | None,
    *,
    readonly: bool = False,
    only: str | None = None,
    tolerant: bool = False,
    to_run: bool = False,
    hosts: Sequence[str] = (),
) -> Config:
    """Find and read the config, and tell the redactor of its secrets. With `only`, read just that job.

    Raises ConfigError for any mistake outside [alerts] and [monitor]. If `tolerant`, the jobs that a mistake concerns
    have it as their `problem` instead. `to_run` says that the wrapper is about to run the job. `hosts` take the
    place of the config's own, and with no file nothing is then discovered here.
    """
    path = find_config(path)
    config = read_config(path, readonly=readonly, only=only, discovers=bool(path) or not hosts)
    if only and split_name(only)[0] and config.mistakes:  # the host may be what is wrong
        raise ConfigError(*config.mistakes)
    if hosts:
        from console.config.hosts import with_hosts

        config = with_hosts(config, hosts)
    if not tolerant and _has_serious_mistake(config):
        raise ConfigError(*config.mistakes)
    if os.geteuid() == 0:
        config = with_inferred_users(config, only=only, to_run=to_run)
    hide_secrets(config)
    return config


def _has_serious_mistake(config: Config) -> bool:
    """Return whether the config has a mistake in a loaded job, or a top-level one outside [alerts] and [monitor]."""
    return bool(config.unusable) or any(job.has_mistake for job in config.jobs)
