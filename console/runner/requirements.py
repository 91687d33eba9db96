"""What a job needs of its environment before it is worth starting."""

import os
from collections.abc import Mapping

from console.model.job import Job


def missing_programs(job: Job, environment: Mapping[str, str]) -> list[str]:
    """Return the programs in the job's `requires_commands` that can't be found with this environment's PATH."""
    if not job.requires_commands:
        return []
    from shutil import which

    def is_found(program: str) -> bool:
        if "/" in program:
            program = os.path.join(job.cwd, program)
        return which(program, path=_search_path(environment)) is not None

    return [program for program in job.requires_commands if not is_found(program)]


def unmet_requirements(job: Job, environment: Mapping[str, str]) -> str | None:
    """Say which of the job's variables, programs and folder are not there, or return None if all are."""
    unmet = [f"${name} is not set" for name in job.requires_env if not environment.get(name)]
    for program in missing_programs(job, environment):
        unmet.append(f"{program} is not on its PATH ({_search_path(environment)})")
    if not os.path.isdir(job.cwd):
        unmet.append(f"its folder {job.cwd} is not there")
    return "; ".join(unmet) or None


def _search_path(environment: Mapping[str, str]) -> str:
    return environment.get("PATH", os.defpath)
