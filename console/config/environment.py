"""The environment that a job is given."""

from collections.abc import Mapping

from console.host.files import read_small
from console.model.errors import RunrollError
from console.model.job import Job


def env_file_values(job: Job, base: Mapping[str, str] | None = None) -> dict[str, str]:
    """What the job's `env_file` sets. ${NAME} is filled from the file and from `base`, never from the operator."""
    if job.env_file is None:
        return {}
    from io import StringIO

    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    try:
        text = read_small(job.env_file)
    except OSError as error:
        raise RunrollError(f"can't read env_file {job.env_file}: {error.strerror}") from None
    values: dict[str, str] = {}
    for line in parse_stream(StringIO(text)):
        if line.error or "\0" in line.original.string:
            raise RunrollError(f"line {line.original.line} of env_file {job.env_file} is not NAME=value")
        if line.key and line.value is not None:
            known = {**(base or {}), **values}
            values[line.key] = "".join(atom.resolve(known) for atom in parse_variables(line.value))
    return values


def job_environment(job: Job, base: Mapping[str, str] | None = None) -> dict[str, str]:
    """`base`, then `env_file`, then `env`. The base is by default the scheduler's, or cron's if none is linked."""
    if base is None and job.scheduler and job.scheduler.env:
        base = dict(job.scheduler.env)
    elif base is None:
        from console.schedulers.cron.dialect import cron_environment

        base = cron_environment(job.user)
    return {**base, **env_file_values(job, base), **dict(job.env)}
