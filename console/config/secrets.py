"""Reading credentials, and telling the redactor of every secret that a config leads to."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from console.config.environment import env_file_values
from console.host.secrets import read_secret
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.job import Job, Secret
from console.text.sanitizing import is_secret_name, register_public_names, register_secrets

FILE_TIMEOUT = 2.0  # seconds, for a file on a mount that does not answer


def hide_secrets(config: Config) -> None:
    """Mask from now on every secret in this process's environment, and every one that the config leads to."""
    register_public_names(config.names)
    register_public_names(name for job in config.jobs for name in _public_names_of(job))
    hide_variables(os.environ)
    for secret in _top_level_secrets(config):
        with suppress(RunrollError):  # whatever needs it will report that it is missing
            read_secret(secret)
    if len(config.jobs) == 1:  # it holds up only itself, and `run` must leave no thread to fork beside
        _hide_job_secrets(config.jobs[0])
    else:
        hide_all_job_secrets(config.jobs)


def _public_names_of(job: Job) -> list[str]:
    """Return the names that must never be masked as secrets: the job's, its user's and its steps'."""
    return [job.name, job.user, *(step.name for step in job.steps)]


def _top_level_secrets(config: Config) -> list[Secret]:
    """Return the secrets of the alerts' routes and of the monitor."""
    secrets = [route.url for route in (config.silence, config.failure) if route and route.url]
    if config.monitor:
        secrets.append(config.monitor.api_key)
    return secrets


def hide_all_job_secrets(jobs: Sequence[Job]) -> None:
    """Mask the secrets of these jobs. A file on a dead mount is passed over, so that it holds up no other job."""
    jobs_with_files = {job.name: job for job in jobs if _has_secrets_in_files(job)}
    for job in jobs:
        if job.name in jobs_with_files:
            _hide_job_secrets(Job(job.name, env=job.env, scheduler=job.scheduler))
        else:
            _hide_job_secrets(job)
    if jobs_with_files:
        from console.host.pool import TimeoutPool

        TimeoutPool[None]().run(
            list(jobs_with_files), lambda name: _hide_job_secrets(jobs_with_files[name]), FILE_TIMEOUT
        )


def _has_secrets_in_files(job: Job) -> bool:
    return bool(job.env_file or any(secret.file for secret in _secrets_of(job)))


def _secrets_of(job: Job) -> list[Secret]:
    """Return where a job's ping URL and the URLs of its routes and databases are kept."""
    webhooks = (route.url for _, route in job.alerts)
    return list(filter(None, (job.ping_url, *webhooks, *(database.secret for database in job.databases))))


def _hide_job_secrets(job: Job) -> None:
    """Mask the secrets among a job's variables, and the URLs of its pings, routes and databases."""
    variables = dict(job.env)
    if job.scheduler:
        variables = dict(job.scheduler.env) | variables
    with suppress(RunrollError):  # whatever needs the file or the URL will report it
        variables |= env_file_values(job)
    if variables:
        hide_variables(variables)
    for secret in _secrets_of(job):
        for environment in (variables, os.environ):
            with suppress(RunrollError):
                read_secret(secret, environment)


def hide_variables(environment: Mapping[str, str]) -> None:
    """Mask from now on the value of each variable whose name says that it is secret, and the password in any URL."""
    register_secrets(value for name, value in environment.items() if is_secret_name(name) and not _is_path(value))
    urls = (value for value in environment.values() if "://" in value)
    logins = (re.search(r"://[^:/@\s]*:(?P<password>[^/\s]+)@", url) for url in urls)
    register_secrets(login["password"] for login in logins if login)


def _is_path(value: str) -> bool:
    """Return whether a value looks like an absolute path: it starts with a top-level name that exists, like `/etc`.

    A leading slash is not enough, since a key in base64 may have one too.
    """
    top_folder = re.match(r"/[^/]+", value)
    return top_folder is not None and os.path.lexists(top_folder[0])
