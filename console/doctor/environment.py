"""What the operator's shell has and the scheduler does not; and secrets that are left lying about."""

import os
import re
import shlex
from collections.abc import Iterator

from console.doctor.facts import JobEnvironment, SecretFile
from console.model.job import Job
from console.model.scheduler import Problem, SchedulerEntry
from console.text.sanitizing import is_secret_name

_PROTECTED = re.compile(
    r"(?:~|\$HOME|/Users/[^/]+)/(?:Desktop|Documents|Downloads|Library/Mobile\\? Documents)\b|/Volumes/"
)


def check_environment(job: Job, entry: SchedulerEntry | None, given: JobEnvironment) -> Iterator[Problem]:
    scheduler = entry.kind if entry else "cron"
    for error in given.errors:
        yield Problem("environment", error, "Create it, or correct the path.")
    required = dict.fromkeys(job.requires_env, "requires_env")
    if job.ping_url and job.ping_url.env and given.through_wrapper:
        required[job.ping_url.env] = "ping_url"
    for name, key in required.items():
        if not given.env.get(name):
            shell = ", though your shell has it" if name in given.in_shell else ""
            doubt = "" if given.complete else ", unless a file that runroll can't read sets it"
            message = f"{name} ({key}) is not set when {scheduler} starts the job{shell}{doubt}"
            yield Problem(
                "requires-env",
                message,
                _how_to_set(job, entry, given, name),
                "fault" if given.complete else "advice",
            )
    path = given.env.get("PATH", "")
    for program in given.programs:
        if program.elsewhere:
            message = f"{program.name} {program.trouble} ({path}); your shell finds {program.elsewhere}"
            fix = _how_to_set(job, entry, given, "PATH", f"{path}:{os.path.dirname(program.elsewhere)}")
        else:
            message = f"{program.name} {program.trouble}" + ("" if "/" in program.name else f" ({path})")
            fix = (
                f"chmod +x {shlex.quote(program.name)}"
                if "executable" in program.trouble
                else "Install it, or correct the path."
            )
        yield Problem("requires-command", message, fix)
    lost = [key for key in given.dotenv_keys if key not in given.env and key not in required]
    if lost and given.dotenv and given.complete:
        message = f"unless it loads {given.dotenv} itself, the job never gets {', '.join(lost)}"
        fix = f'Set env_file = "{given.dotenv}"' if given.through_wrapper else _how_to_load(job, entry, given.dotenv)
        yield Problem("dotenv", message, fix, "fault" if given.dotenv == job.env_file else "advice")


def _how_to_set(job: Job, entry: SchedulerEntry | None, given: JobEnvironment, name: str, value: str = "...") -> str:
    if given.through_wrapper or entry is None:
        if name == "PATH":
            return f'Set env = {{ PATH = "{value}" }} for the job.'
        return f"Set {name} in {job.env_file or 'a file of mode 600, and name that as env_file'}"
    if given.dotenv and name in given.dotenv_keys:
        return _how_to_load(job, entry, given.dotenv)
    if is_secret_name(name):
        return f"Set {name} in a file of mode 600. {_how_to_load(job, entry, job.env_file or 'FILE')}"
    if entry.kind == "cron":
        return f"Above {entry.origin}, add {name}={value}"
    if entry.kind == "systemd":
        return f"Under [Service] in {entry.unit}, add Environment={name}={value}"
    return f"Under EnvironmentVariables in {entry.origin}, add <key>{name}</key><string>{value}</string>"


def _how_to_load(job: Job, entry: SchedulerEntry | None, dotenv: str) -> str:
    kind = entry.kind if entry else "cron"
    if kind == "cron":
        return f"Begin the command with: set -a; . {shlex.quote(dotenv)}; set +a;"
    if kind == "systemd" and entry:
        return f"Under [Service] in {entry.unit}, add EnvironmentFile={dotenv}"
    return f"Name it as env_file, and wrap the job: runroll generate {job.name} --for launchd"


def check_mac_privacy(job: Job, entry: SchedulerEntry) -> Iterator[Problem]:
    places = " ".join(map(str, (entry.command, job.command, job.cwd, *job.logs)))
    if entry.kind == "cron" and (folder := _PROTECTED.search(places)):
        message = f"macOS keeps cron out of {folder[0]}, with no prompt, unless cron has Full Disk Access"
        yield Problem("privacy", message, "Move the job to another folder, such as ~/jobs.")


def check_exposure(file: SecretFile) -> Iterator[Problem]:
    path = shlex.quote(file.path)
    if file.readable:
        fix = f"chmod o-rwx {path}" if file.can_be_private else "Move it to an EnvironmentFile= of mode 600."
        yield Problem("secret", f"{file.path} holds {file.holds}, and every user can read it", fix)
    if file.tracked:
        fix = f"git -C {shlex.quote(os.path.dirname(file.path))} rm --cached {path}, then change the secret"
        yield Problem("secret", f"{file.path} holds {file.holds}, and git tracks it", fix)
