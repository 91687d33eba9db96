"""Checks for the variables and programs that the operator's shell has, and the scheduler does not give the job."""

import os
import shlex
from collections.abc import Iterator

from console.doctor.facts import JobEnvironment, MissingProgram
from console.model.job import Job
from console.model.scheduler import Problem, SchedulerEntry
from console.schedulers.registry import DEFAULT_SCHEDULER, scheduler_for
from console.schedulers.shell import how_to_source
from console.text.sanitizing import is_secret_name


def check_environment(job: Job, entry: SchedulerEntry | None, environment: JobEnvironment) -> Iterator[Problem]:
    """Report each folder, variable and program that the job will lack when its scheduler starts it."""
    for error in environment.errors:
        yield Problem("environment", error, "Create it, or correct the path.")
    checker = _EnvironmentChecker(job, entry, environment)
    yield from checker.check_required_variables()
    yield from map(checker.program_problem, environment.missing_programs)
    yield from checker.check_dotenv()


class _EnvironmentChecker:
    """Builds the problems for the variables and programs that one job lacks, with fixes that suit how it is started."""

    def __init__(self, job: Job, entry: SchedulerEntry | None, environment: JobEnvironment) -> None:
        self._job = job
        self._entry = entry
        self._environment = environment
        self._required = dict.fromkeys(job.requires_env, "requires_env")  # each with the config key that requires it
        if job.ping_url and job.ping_url.env and environment.through_wrapper:
            self._required[job.ping_url.env] = "ping_url"

    def check_required_variables(self) -> Iterator[Problem]:
        """Report each required variable that is not set. It is only advice if an unreadable file may set it."""
        scheduler = self._entry.kind if self._entry else DEFAULT_SCHEDULER
        for name, config_key in self._required.items():
            if self._environment.env.get(name):
                continue
            message = f"{name} ({config_key}) is not set when {scheduler} starts the job"
            if name in self._environment.names_in_shell:
                message += ", though your shell has it"
            if self._environment.is_complete:
                yield Problem("requires-env", message, self._how_to_set(name))
            else:
                message += ", unless a file that runroll can't read sets it"
                yield Problem("requires-env", message, self._how_to_set(name), "advice")

    def program_problem(self, program: MissingProgram) -> Problem:
        """Return the problem for a program that the job can't run."""
        path = self._environment.env.get("PATH", "")
        message = f"{program.name} {program.reason}"
        if program.path_in_shell:
            fix = self._how_to_set("PATH", f"{path}:{os.path.dirname(program.path_in_shell)}")
            return Problem("requires-command", f"{message} ({path}); your shell finds {program.path_in_shell}", fix)
        if "/" not in program.name:
            message += f" ({path})"
        if "executable" in program.reason:
            return Problem("requires-command", message, f"chmod +x {shlex.quote(program.name)}")
        return Problem("requires-command", message, "Install it, or correct the path.")

    def check_dotenv(self) -> Iterator[Problem]:
        """Report the variables in the job's env_file, or in a .env beside it, that never reach the job."""
        environment = self._environment
        dotenv = environment.dotenv
        lost = [name for name in environment.dotenv_names if name not in environment.env and name not in self._required]
        if not lost or not dotenv or not environment.is_complete:
            return
        message = f"unless it loads {dotenv} itself, the job never gets {', '.join(lost)}"
        fix = f'Set env_file = "{dotenv}"' if environment.through_wrapper else self._how_to_load(dotenv)
        yield Problem("dotenv", message, fix, "fault" if dotenv == self._job.env_file else "advice")

    def _how_to_set(self, name: str, value: str = "...") -> str:
        """Say how to give the job a variable: in the config if runroll starts it, or else in its entry."""
        environment = self._environment
        env_file = self._job.env_file
        if environment.through_wrapper or self._entry is None:
            if name == "PATH":
                return f'Set env = {{ PATH = "{value}" }} for the job.'
            return f"Set {name} in {env_file or 'a file of mode 600, and name that as env_file'}"
        if environment.dotenv and name in environment.dotenv_names:
            return self._how_to_load(environment.dotenv)
        if is_secret_name(name):
            return f"Set {name} in a file of mode 600. {self._how_to_load(env_file or 'FILE')}"
        return scheduler_for(self._entry).how_to_set_variable(self._entry, name, value)

    def _how_to_load(self, env_file: str) -> str:
        """Say how to give a job that runroll does not start the variables in a file."""
        if self._entry is None:
            return how_to_source(env_file)
        return scheduler_for(self._entry).how_to_load_env_file(self._job, self._entry, env_file)
