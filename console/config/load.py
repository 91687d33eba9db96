"""The config, joined with what the schedulers say and with who has run each job."""

import os
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.config.jobs import SharedSettings
from console.config.ownership import has_run_in, other_accounts
from console.config.reader import find_config, load
from console.config.secrets import hide_secrets
from console.model.config import Config
from console.model.errors import ConfigError

if TYPE_CHECKING:
    from console.schedulers.find import EntryFinder


def read_config(
    path: str | None, *, readonly: bool = False, only: str | None = None, users: Mapping[str, str] = {}
) -> Config:
    """Read a config file and the scheduler entries that it names. `users` supplies a user for some of its jobs."""

    @cache
    def finder() -> "EntryFinder":
        from console.schedulers.find import EntryFinder

        return EntryFinder()

    return load(
        path,
        readonly=readonly,
        only=only,
        users=users,
        resolve=lambda ref, folder: finder().resolve(ref, folder),
        discover=lambda: finder().discover(),
    )


def load_config(
    path: str | None, *, readonly: bool = False, only: str | None = None, tolerant: bool = False, to_run: bool = False
) -> Config:
    """Find and read the config, and teach the redactor its secrets.

    Raises ConfigError for any mistake outside [alerts] and [monitor]. If `tolerant`, the jobs that a mistake concerns
    have it as their `problem` instead. `to_run` is for the wrapper.
    """
    config = read_config(find_config(path), readonly=readonly, only=only)
    if config.mistakes and not tolerant and (config.unusable or any(job.has_mistake for job in config.jobs)):
        raise ConfigError(*config.mistakes)
    if os.geteuid() == 0:
        config = _with_accounts(config, only, to_run)
    hide_secrets(config)
    return config


def _with_accounts(config: Config, only: str | None, to_run: bool) -> Config:
    """Give each job that names no user to the account that has been running it."""
    unnamed = [job for job in config.jobs if not (job.user_known or job.discovered or job.problem)]
    roots = {job.name for job in unnamed if has_run_in(job.state_dir, job.name) and os.stat(job.state_dir).st_uid == 0}
    # No other account may stop a job that root has been running, by starting it once.
    names = [job.name for job in unnamed if not (to_run and job.name in roots)]
    if not names or config.path is None:
        return config
    setting = SharedSettings(os.path.dirname(config.path), None, config.state_dir_setting)
    accounts = other_accounts(config, names, setting.state_dir_of)
    for name in roots & accounts.keys():
        accounts[name].append("root")
    if users := {name: found[0] for name, found in accounts.items() if len(found) == 1}:
        config = read_config(config.path, readonly=config.readonly, only=only, users=users)
    jobs = list(config.jobs)
    for index, job in enumerate(jobs):
        if len(found := accounts.get(job.name, ())) > 1:
            problem = f"it has been run by {' and '.join(found)}, each with a history of its own; set `user` for it"
            jobs[index] = replace(job, problem=problem)
    return replace(config, jobs=tuple(jobs))
