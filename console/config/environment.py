"""The environment variables that a job is given."""

from collections.abc import Mapping

from console.host.secrets import read_env_file
from console.model.job import Job


def job_environment(job: Job, base: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the job's environment variables: `base`, overridden by its `env_file` and then by its `env`.

    Without `base`, start from the variables that the job's scheduler sets.
    """
    if base is None:
        base = _scheduler_environment(job)
    return {**base, **env_file_values(job, base), **dict(job.env)}


def _scheduler_environment(job: Job) -> Mapping[str, str]:
    """Return the variables that the job's scheduler entry sets or, if it has no entry or they are empty, cron's."""
    if job.scheduler and job.scheduler.env:
        return dict(job.scheduler.env)
    from console.schedulers.cron.environment import cron_environment

    return cron_environment(job.user)


def env_file_values(job: Job, base: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the variables that the job's `env_file` sets. Raise RunrollError if it can't be read.

    `${NAME}` is filled from the file and from `base`, never from the operator's environment.
    """
    if job.env_file is None:
        return {}
    return read_env_file(job.env_file, base or {})
