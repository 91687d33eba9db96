"""The scheduler entry that would start a job through `runroll run`, and what must be done besides."""

import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from console.model.config import Config
from console.model.errors import UsageError
from console.model.job import Job, OnMissed
from console.model.scheduler import GeneratedFiles, command_line
from console.schedule.schedule import parse_schedule
from console.schedulers.cron.write import write_crontab
from console.schedulers.launchd.write import write_plists
from console.schedulers.machine import Machine
from console.schedulers.shell import simple_commands
from console.schedulers.systemd.write import write_units
from console.schedulers.wrapped_job import WrappedJob
from console.text.sanitizing import is_secret_name, sanitize

WRITERS = {"cron": write_crontab, "systemd": write_units, "launchd": write_plists}
SHARED_PATH = ("/usr/bin", "/bin")  # what every scheduler searches
_SCHEDULERS_OWN = re.compile(r"HOME|LOGNAME|USER|SHELL|PATH|MAIL\w+|CRON_TZ|RANDOM_DELAY|XDG_RUNTIME_DIR|DBUS_\w+")


def generate_entry(
    config: Config,
    job: Job,
    target: str,
    system: bool | None,
    machine: Machine,
    *,
    read_env_file: Callable[[Job, Mapping[str, str]], dict[str, str]],
) -> GeneratedFiles:
    """Raises UsageError if the job can't be wrapped, or if the target can't express its schedule."""
    if config.path is None or job.discovered:
        raise UsageError(f"{job.name} is not in a config, which `runroll run` needs; `runroll init` writes one")
    if not job.runnable or not job.schedule:
        raise UsageError(f"{job.name} has no {'schedule' if job.runnable else 'command'}; give it one in {config.path}")
    schedule = parse_schedule(job.schedule, job.timezone)
    if schedule.calendars and schedule.next(time.time()) is None:
        raise UsageError(f"the schedule of {job.name} never fires")
    env, withheld = _environment(job, read_env_file)
    account = machine.account(job.user)
    launch = WrappedJob(
        job=job.name,
        runroll=(*_runroll(), "--config", config.path),
        env=env,
        user=job.user,
        home=account.home if account else "~",
        system=_is_system(job, target) if system is None else system,
        schedule=job.schedule,
        timezone=job.timezone,
        catches_up=job.on_missed is not OnMissed.SKIP,
    )
    try:
        written = WRITERS[target](launch, machine)
    except ValueError as error:
        raise UsageError(f"{target} can't run {job.name}: {error}") from None
    return replace(written, notes=(*written.notes, *_notes(job, launch, written.ref, withheld)))


def _runroll() -> tuple[str, ...]:
    beside = os.path.join(os.path.dirname(sys.executable), "runroll")
    for path in (os.path.abspath(sys.argv[0]), beside):
        if os.path.basename(path) == "runroll" and os.path.isfile(path):
            return (path,)
    return sys.executable, "-m", "console"


def _is_system(job: Job, target: str) -> bool:
    """Where its present entry is; failing that, root's jobs go to the system's manager."""
    entry = job.scheduler
    if entry and entry.kind == target and entry.installed:
        return entry.origin.startswith("/etc/") if target == "cron" else entry.manager_uid is None
    return target != "cron" and (job.user == "root" or os.geteuid() == 0)


def _environment(
    job: Job, env_file_values: Callable[[Job, Mapping[str, str]], dict[str, str]]
) -> tuple[dict[str, str], list[str]]:
    """What the entry must set, and the names that it can't. The wrapper itself adds `env_file` and `env`."""
    present = dict(job.scheduler.env) if job.scheduler else {}
    supplied = {*env_file_values(job, present), *dict(job.env)}
    required = [*job.requires_env, *([job.ping_url.env] if job.ping_url and job.ping_url.env else [])]
    carried = [name for name in present if name.isidentifier() and not _SCHEDULERS_OWN.fullmatch(name)]
    env, withheld = {}, []
    if "PATH" not in supplied and (path := _path(job, present.get("PATH", ""))):
        env["PATH"] = path
    # What someone took care to keep in a file of its own may be secret, whatever its name.
    kept_apart = job.scheduler is not None and not all(".service" in file for file in job.scheduler.files)
    for name in dict.fromkeys((*carried, *required)):
        if name in supplied or _SCHEDULERS_OWN.fullmatch(name):
            continue
        value = present.get(name)
        secret = kept_apart or is_secret_name(name) or (job.ping_url is not None and name == job.ping_url.env)
        if value is None or secret or sanitize(value) != value:
            withheld.append(name)
        else:
            env[name] = value
    return env, withheld


def _path(job: Job, present: str) -> str | None:
    """The present entry's PATH, and the folders in which this shell finds the programs that it lacks."""
    folders = [folder for folder in present.split(":") if folder.startswith("/")] or list(SHARED_PATH)
    commands = (command for command in (job.command, *(step.command for step in job.steps)) if command)
    used = (simple.words[0] for command in commands for simple in simple_commands(command) if simple.words)
    for program in (*job.requires_commands, *used):
        if (
            "/" not in program
            and not shutil.which(program, path=":".join(folders))
            and (found := shutil.which(program))
        ):
            folders.append(os.path.dirname(os.path.abspath(found)))
    return None if set(folders) <= set(SHARED_PATH) else ":".join(folders)


def _notes(job: Job, launch: WrappedJob, ref: str, withheld: list[str]) -> Iterator[str]:
    import tomlkit

    entry = job.scheduler
    keys: dict[str, object] = {"scheduler": ref, "cwd": job.cwd}  # or it would take the new entry's folder
    if entry and not entry.calls_runroll:
        yield f"Remove the present entry ({entry.origin}) when you add this one, or the job will be started twice."
        if job.command == entry.command:  # it is inherited now, and the new entry's command never is
            through_shell = isinstance(job.command, str) and entry.shell != "/bin/sh"
            keys |= {"command": [entry.shell, "-c", command_line(job.command)] if through_shell else job.command}
        keys |= {"timeout": f"{entry.timeout:g}s"} if entry.timeout and job.timeout == entry.timeout else {}
        if entry.stdin is not None:
            yield "The present line feeds the command the text after its %. A wrapped job has no input: pipe it in."
    if not entry or entry.ref != ref:
        yield f"Once it is installed, set these under [jobs.{job.name}]:\n{tomlkit.dumps(keys).rstrip()}"
    if withheld:
        where = job.env_file or "the job's env_file, with mode 600"
        yield f"Left out, since they may be secret or have no value here; put them in {where}:\n{', '.join(withheld)}"
    for path in (launch.runroll[0], launch.runroll[-1]):
        if path.startswith("/root/") and job.user != "root":
            yield f"{job.user} must be able to read {path}, and /root is usually closed to others."
