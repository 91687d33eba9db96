"""Fetching credentials, and teaching the redactor all that a config leads to."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from console.config.environment import env_file_values
from console.host.files import read_small
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.job import Job, Secret
from console.text.sanitizing import is_secret_name, register_public_names, register_secrets

PATIENCE = 2.0


def read_secret(secret: Secret, environment: Mapping[str, str] = os.environ) -> str:
    """The credential itself, which is masked from then on."""
    try:
        value = (read_small(secret.file) if secret.file else environment.get(secret.env or "", "")).strip()
    except OSError as error:
        raise RunrollError(f"can't read {secret.file}: {error.strerror}") from None
    if not value:
        raise RunrollError(f"{secret.file} is empty" if secret.file else f"${secret.env} is not set")
    # The part of a URL that is the credential also turns up alone, in a server's answer or a job's output.
    parts = value.replace("?", "/").split("/")[3:] if "://" in value else []
    register_secrets([value, value.rstrip("/"), *(part for part in parts if len(part) >= 16)])
    return value


def hide_variables(environment: Mapping[str, str]) -> None:
    """Mask the values whose names say that they are secret, and the password in any that is a URL."""
    register_secrets(value for name, value in environment.items() if is_secret_name(name) and not _is_path(value))
    urls = (re.search(r"://[^:/@\s]*:([^/\s]+)@", value) for value in environment.values() if "://" in value)
    register_secrets(url[1] for url in urls if url)


def _is_path(value: str) -> bool:
    """Return whether a value names a file that holds the secret. A key in base64 may start with a slash too."""
    top = re.match(r"/[^/]+", value)
    return top is not None and os.path.lexists(top[0])


def hide_job_secrets(job: Job) -> None:
    variables = dict(job.scheduler.env if job.scheduler else ()) | dict(job.env)
    with suppress(RunrollError):  # whatever needs the file or the URL will report it
        variables |= env_file_values(job)
    if variables:
        hide_variables(variables)
    for environment in (variables, os.environ) if job.ping_url else ():
        with suppress(RunrollError):
            read_secret(job.ping_url or Secret(), environment)


def hide_secrets(config: Config) -> None:
    register_public_names(config.names)
    register_public_names(
        name for job in config.jobs for name in (job.name, job.user, *(step.name for step in job.steps))
    )
    hide_variables(os.environ)
    routes = (route.url for route in (config.silence, config.failure) if route)
    for secret in filter(None, (*routes, config.monitor.api_key if config.monitor else None)):
        with suppress(RunrollError):
            read_secret(secret)
    if len(config.jobs) == 1:  # it holds up only itself, and `run` must leave no thread to fork beside
        hide_job_secrets(config.jobs[0])
    else:
        hide_all_job_secrets(config.jobs)


def hide_all_job_secrets(jobs: Sequence[Job]) -> None:
    """A file on a dead mount is passed over, as one that can't be read is, so that it holds up no other job."""
    with_files = {job.name: job for job in jobs if job.env_file or (job.ping_url and job.ping_url.file)}
    for job in jobs:
        hide_job_secrets(replace(job, env_file=None, ping_url=None) if job.name in with_files else job)
    if with_files:
        from console.host.pool import TimeoutPool

        TimeoutPool[None]().run(list(with_files), lambda name: hide_job_secrets(with_files[name]), PATIENCE)
