"""What a job needs of its environment before it is worth starting."""

import os
from collections.abc import Mapping

from console.model.job import Job


def missing_variables(job: Job, environment: Mapping[str, str]) -> list[str]:
    return [name for name in job.requires_env if not environment.get(name)]


def missing_programs(job: Job, environment: Mapping[str, str]) -> list[str]:
    if not job.requires_commands:
        return []
    from shutil import which

    path = environment.get("PATH", os.defpath)
    return [
        name
        for name in job.requires_commands
        if not which(os.path.join(job.cwd, name) if "/" in name else name, path=path)
    ]


def unmet_requirements(job: Job, environment: Mapping[str, str]) -> str | None:
    needs = [f"${name} is not set" for name in missing_variables(job, environment)]
    needs += [
        f"{name} is not on its PATH ({environment.get('PATH', os.defpath)})"
        for name in missing_programs(job, environment)
    ]
    needs += [] if os.path.isdir(job.cwd) else [f"its folder {job.cwd} is not there"]
    return "; ".join(needs) or None
