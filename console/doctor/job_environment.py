"""What a job will find when its scheduler starts it: its variables, its folder and its programs."""

import os
import re
import shutil
from contextlib import suppress

from msgspec.structs import replace

from console.config.environment import env_file_values, job_environment
from console.doctor.facts import JobEnvironment, MissingProgram
from console.model.errors import RunrollError
from console.model.job import Job
from console.model.scheduler import Command, SchedulerEntry
from console.schedulers.cron.dialect import cron_environment
from console.schedulers.entries import main_words
from console.schedulers.machine import Machine
from console.schedulers.shell import ASSIGNMENT, SHELLS, ShellCommand, expand, simple_commands

_BUILTINS = (
    *(".", ":", "[", "[[", "alias", "break", "case", "cd", "command", "continue", "declare", "echo", "esac", "eval"),
    *("exec", "exit", "export", "false", "for", "hash", "kill", "local", "printf", "pwd", "read", "readonly"),
    *("return", "set", "shift", "source", "test", "time", "trap", "true", "type", "ulimit", "umask", "unset", "wait"),
)
_UNKNOWN = "\0"


def surroundings(job: Job, entry: SchedulerEntry | None, wrapped: bool, machine: Machine) -> JobEnvironment:
    """Only the wrapper adds `env_file` and `env`; a scheduler that starts the job directly knows nothing of them."""
    through_wrapper = entry.calls_runroll if entry else wrapped or job.runnable
    env = dict(entry.env) if entry and entry.env else cron_environment(job.user, machine)
    walk = CommandWalker(env, (entry and entry.cwd) or "/", complete=entry is None or entry.env_known)
    if entry and entry.command:
        walk.command(entry.command)
    if through_wrapper or entry is None:
        try:
            walk.env = job_environment(job, walk.env)
        except RunrollError as error:
            walk.errors.append(str(error))
            walk.env, walk.complete = walk.env | dict(job.env), False
        walk.enter(job.cwd)
        for command in filter(None, (job.command, *(step.command for step in job.steps))):
            walk.cwd = job.cwd
            walk.command(command)
    for name in job.requires_commands:
        walk.need(name)
    dotenv, keys = _dotenv(job, walk)
    return JobEnvironment(
        walk.env,
        walk.complete,
        through_wrapper,
        frozenset(name for name in job.requires_env if os.environ.get(name)),
        tuple(dict.fromkeys(walk.programs)),
        dotenv,
        keys,
        tuple(dict.fromkeys(walk.errors)),
    )


class CommandWalker:
    """Follows a command line without running it. It reports only what it is sure of."""

    def __init__(self, env: dict[str, str], cwd: str, *, complete: bool) -> None:
        self.env = env
        self.cwd = cwd
        self.complete = complete
        self.programs: list[MissingProgram] = []
        self.errors: list[str] = []
        self.folders: list[str] = []
        self._path_known = True

    def command(self, command: Command) -> None:
        simples = simple_commands(command)
        tested = {
            word
            for simple in simples
            if simple.program in ("test", "[", "[[", "command", "which", "type")
            for word in simple.words
        }
        for simple in simples:
            self._settings(simple)
            name = expand(simple.words[0], self.env, _UNKNOWN) if simple.words else ":"
            if name == "cd" and len(simple.words) == 2:
                self.enter(expand(simple.words[1], self.env, _UNKNOWN))
            elif name in (".", "source") and len(simple.words) > 1:
                self._source(os.path.join(self.cwd, expand(simple.words[1], self.env, _UNKNOWN)))
            elif name not in _BUILTINS and not tested & {name, os.path.basename(name)}:
                self.need(name)
            if simple.program in SHELLS and any(
                re.fullmatch("-[a-z]*[li][a-z]*|--login", word) for word in simple.words
            ):
                self.complete = self._path_known = False  # it reads profiles
        script = os.path.join(self.cwd, expand("".join(main_words(simples)[:1]), self.env, _UNKNOWN))
        self.folders += [self.cwd, os.path.dirname(script)]

    def _settings(self, simple: ShellCommand) -> None:
        words = simple.words[1:] if simple.program in ("export", "env") else ()
        pairs = (*simple.assigned.items(), *(match.groups() for match in map(ASSIGNMENT.fullmatch, words) if match))
        for name, value in pairs:
            self.env[name] = expand(value, self.env, _UNKNOWN)
        if simple.program in ("eval", "sudo", "su", "runuser", "direnv", "dotenv") or any(
            "$(" in word for word in words
        ):
            self.complete = self._path_known = False

    def _source(self, path: str) -> None:
        try:
            values = env_file_values(Job("", env_file=path), self.env) if _UNKNOWN not in path else None
        except RunrollError:  # a script, not a list of variables
            values = None
        self.env |= values or {}
        if values is None:
            self.complete = False
        if values is None or "PATH" in values:
            self._path_known = False

    def enter(self, folder: str) -> None:
        self.cwd = os.path.normpath(os.path.join(self.cwd, folder))
        if _UNKNOWN not in self.cwd and "*" not in self.cwd and _is_absent(self.cwd):
            self.errors.append(f"its folder {self.cwd} does not exist")

    def need(self, name: str) -> None:
        if _UNKNOWN in name or re.search(r"[*?{}\s]", name):
            return
        if "/" in name:
            path = os.path.normpath(os.path.join(self.cwd, name))
            if _UNKNOWN not in path and _is_absent(path):
                self.programs.append(MissingProgram(path, "does not exist"))
            elif _UNKNOWN not in path and os.path.isfile(path) and not os.stat(path).st_mode & 0o111:
                self.programs.append(MissingProgram(path, "is not executable"))
        elif self._path_known and _UNKNOWN not in (search := self.env.get("PATH", os.defpath)):
            places = (os.path.join(self.cwd, folder, name) for folder in search.split(":"))
            if all(_is_absent(place) for place in places):
                self.programs.append(MissingProgram(name, "is not on the job's PATH", shutil.which(name)))


def _is_absent(path: str) -> bool:
    """A folder that is closed to us proves nothing."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _dotenv(job: Job, walk: CommandWalker) -> tuple[str | None, tuple[str, ...]]:
    folders = (folder for folder in (job.cwd, *walk.folders) if _UNKNOWN not in folder)
    beside = [path for folder in folders if os.path.isfile(path := os.path.join(folder, ".env"))]
    for path in [job.env_file] if job.env_file else beside:
        with suppress(RunrollError):
            return path, tuple(env_file_values(replace(job, env_file=path)))
    return None, ()
