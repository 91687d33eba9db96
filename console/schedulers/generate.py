"""The scheduler entry that would start a job through `runroll run`, and what must be done besides."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from console.model.config import Config
from console.model.errors import UsageError
from console.model.job import Job, OnMissed
from console.model.scheduler import GeneratedFiles, SchedulerEntry
from console.schedule.schedule import parse_schedule
from console.schedulers.machine import Machine
from console.schedulers.protocol import Scheduler
from console.schedulers.registry import SCHEDULERS, scheduler_for
from console.schedulers.shell import simple_commands
from console.schedulers.wrapped_job import SET_BY_SCHEDULER, WrappedJob
from console.text.sanitizing import is_secret_name, sanitize

SHARED_PATH = ("/usr/bin", "/bin")  # what every scheduler searches

# Given a job and the variables that its env_file may refer to, returns what that file sets.
EnvFileReader = Callable[[Job, Mapping[str, str]], dict[str, str]]


class _EntryVariables(NamedTuple):
    """The variables that a job needs from its new entry."""

    values: dict[str, str]
    withheld: list[str]  # the names of those that may be secret, or whose value is not known


def generate_entry(
    config: Config, job: Job, target: str, system: bool | None, machine: Machine, *, read_env_file: EnvFileReader
) -> GeneratedFiles:
    """Return the files that have the scheduler `target` start the job through `runroll run`.

    `system` chooses between the system's entries and the user's own; None chooses what suits the job.
    Raises UsageError if the job can't be wrapped, or if the scheduler can't express its schedule.
    """
    if config.path is None or job.discovered:
        raise UsageError(f"{job.name} is not in a config, which `runroll run` needs; `runroll init` writes one")
    _require_command_and_schedule(job, config.path)
    scheduler = SCHEDULERS.load(target)(machine)
    variables = _entry_variables(job, read_env_file)
    account = machine.account(job.user)
    if system is None:
        system = _belongs_to_system(job, target, scheduler)
    wrapped = WrappedJob(
        name=job.name,
        runroll=(*_runroll_command(), "--config", config.path),
        env=variables.values,
        user=job.user,
        home=account.home if account else "~",
        is_system=system,
        schedule=job.schedule,
        timezone=job.timezone,
        catches_up=job.on_missed is not OnMissed.SKIP,
        present=job.scheduler if job.scheduler and job.scheduler.kind == target else None,
        inherits_command=job.scheduler is not None and job.command == job.scheduler.command,
    )
    try:
        generated = scheduler.generate(wrapped)
    except ValueError as error:
        raise UsageError(f"{target} can't run {job.name}: {error}") from None
    kept = dict(job.scheduler.env) if job.scheduler and generated.keeps_variables else {}
    withheld = [name for name in variables.withheld if name not in kept]
    notes = (*_switch_over_notes(job, generated), *_access_notes(job, wrapped, withheld))
    return replace(generated, notes=generated.notes + notes)


def _require_command_and_schedule(job: Job, config_path: str) -> None:
    """Raise UsageError unless the job has a command, and a schedule that fires."""
    if not job.runnable:
        raise UsageError(f"{job.name} has no command; give it one in {config_path}")
    if not job.schedule:
        raise UsageError(f"{job.name} has no schedule; give it one in {config_path}")
    schedule = parse_schedule(job.schedule, job.timezone)
    if schedule.calendars and schedule.next(time.time()) is None:
        raise UsageError(f"the schedule of {job.name} never fires")


def _runroll_command() -> tuple[str, ...]:
    """Return the words that start this installation of runroll, by absolute path."""
    beside_python = os.path.join(os.path.dirname(sys.executable), "runroll")
    for path in (os.path.abspath(sys.argv[0]), beside_python):
        if os.path.basename(path) == "runroll" and os.path.isfile(path):
            return (path,)
    return sys.executable, "-m", "console"


def _belongs_to_system(job: Job, target: str, scheduler: Scheduler) -> bool:
    """Return whether the new entry should be among the system's entries, rather than the user's own.

    If the job already has an entry installed in the scheduler `target`, the new entry goes in the same place.
    """
    entry = job.scheduler
    if entry and entry.kind == target and entry.installed:
        return scheduler.is_system_entry(entry)
    return scheduler.traits.root_uses_system_entries and (job.user == "root" or os.geteuid() == 0)


def _entry_variables(job: Job, read_env_file: EnvFileReader) -> _EntryVariables:
    """Choose the variables that the new entry must set. The wrapper itself adds `env_file` and `env`."""
    present = dict(job.scheduler.env) if job.scheduler else {}
    set_by_wrapper = {*read_env_file(job, present), *dict(job.env)}
    variables = _EntryVariables({}, [])
    if "PATH" not in set_by_wrapper and (path := _search_path(job, present.get("PATH", ""))):
        variables.values["PATH"] = path
    for name in _needed_names(job, present):
        if name in set_by_wrapper:
            continue
        if name in present and not _may_be_secret(job, name, present[name]):
            variables.values[name] = present[name]
        else:
            variables.withheld.append(name)
    return variables


def _needed_names(job: Job, present: Mapping[str, str]) -> list[str]:
    """Return the names of the variables that the job's present entry sets or that the job requires.

    Variables such as HOME and PATH, which schedulers set anyway, are left out.
    """
    names = [name for name in present if name.isidentifier()]
    names += job.requires_env
    if job.ping_url and job.ping_url.env:
        names.append(job.ping_url.env)
    return [name for name in dict.fromkeys(names) if not SET_BY_SCHEDULER.fullmatch(name)]


def _may_be_secret(job: Job, name: str, value: str) -> bool:
    # What someone took care to keep in a file of its own may be secret, whatever its name.
    if job.scheduler and scheduler_for(job.scheduler).uses_env_files(job.scheduler):
        return True
    if job.ping_url and name == job.ping_url.env:
        return True
    return is_secret_name(name) or sanitize(value) != value


def _search_path(job: Job, present_path: str) -> str | None:
    """Return the PATH for the new entry, or None if any scheduler's own PATH will do.

    It is `present_path`, plus the folders in which the caller's PATH finds the job's other programs.
    """
    folders = [folder for folder in present_path.split(":") if folder.startswith("/")] or list(SHARED_PATH)
    for program in _programs_of(job):
        if "/" in program or shutil.which(program, path=":".join(folders)):
            continue
        if found := shutil.which(program):
            folders.append(os.path.dirname(os.path.abspath(found)))
    if set(folders) <= set(SHARED_PATH):
        return None
    return ":".join(folders)


def _programs_of(job: Job) -> Iterator[str]:
    """Yield the programs that the job requires, then those that its command and steps run."""
    yield from job.requires_commands
    for command in filter(None, (job.command, *(step.command for step in job.steps))):
        yield from (simple.words[0] for simple in simple_commands(command) if simple.words)


def _switch_over_notes(job: Job, generated: GeneratedFiles) -> Iterator[str]:
    """Yield what must be done to the present entry and to the config when the new entry is installed."""
    import tomlkit

    entry = job.scheduler
    keys: dict[str, object] = {}
    if entry is None or entry.ref != generated.ref:
        keys = {"scheduler": generated.ref, "cwd": job.cwd}  # or it would take the new entry's folder
    if entry and not entry.calls_runroll:
        keys |= _inherited_keys(job, entry, generated)
    if entry and not generated.is_in_place:
        yield from _removal_notes(entry)
    if entry and generated.is_in_place and entry.logs and not entry.calls_runroll:
        yield f"The wrapper keeps the job's output. If it must go to {entry.logs[0]}, redirect it in the command."
    if keys:
        when = "Before it is loaded" if generated.is_in_place else "Once it is installed"
        yield f"{when}, set these under [jobs.{job.name}]:\n{tomlkit.dumps(keys).rstrip()}"


def _removal_notes(entry: SchedulerEntry) -> Iterator[str]:
    """Yield how to retire the present entry in favour of a new one, and what is lost with it."""
    if entry.folder:
        folder = os.path.dirname(entry.origin)
        yield f"Move {entry.origin} out of {folder}, and give its new path as the command, or it will be started twice."
    elif not entry.calls_runroll:
        yield f"Remove the present entry ({entry.origin}) when you add this one, or the job will be started twice."
    if entry.stdin is not None and not entry.calls_runroll:
        yield "The present line feeds the command the text after its %. A wrapped job has no input: pipe it in."
    if entry.safeguards:
        settings = ", ".join(entry.safeguards)
        yield f"These settings of {entry.unit} are lost, unless you generate for its own manager:\n{settings}"


def _inherited_keys(job: Job, entry: SchedulerEntry, generated: GeneratedFiles) -> dict[str, object]:
    """Return the `command` and `timeout` that the job takes from its present entry, as keys for the config.

    The config must state them, since the new entry only calls `runroll run`.
    """
    keys: dict[str, object] = {}
    if job.command == entry.command:
        keys["command"] = command = generated.command or job.command
        if isinstance(command, str) and entry.shell != "/bin/sh":  # the config's strings go to /bin/sh
            keys["command"] = [entry.shell, "-c", command]
    if entry.timeout and job.timeout == entry.timeout and not generated.is_in_place:
        keys["timeout"] = f"{entry.timeout:g}s"
    return keys


def _access_notes(job: Job, wrapped: WrappedJob, withheld: list[str]) -> Iterator[str]:
    """Yield warnings of the variables and files that the job will not be able to get at."""
    if withheld:
        where = job.env_file or "the job's env_file, with mode 600"
        yield f"Left out, since they may be secret or have no value here; put them in {where}:\n{', '.join(withheld)}"
    program, *_, config_path = wrapped.runroll
    for path in (program, config_path):
        if path.startswith("/root/") and job.user != "root":
            yield f"{job.user} must be able to read {path}, and /root is usually closed to others."
