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
from console.schedulers.cron.environment import cron_environment
from console.schedulers.entries import main_words
from console.schedulers.machine import Machine
from console.schedulers.shell import ASSIGNMENT, SHELLS, ShellCommand, expand, simple_commands

_SHELL_BUILTINS = """
    . : [ [[ alias break case cd command continue declare echo esac eval exec exit export false for hash kill
    local printf pwd read readonly return set shift source test time trap true type ulimit umask unset wait
""".split()  # noqa: SIM905 (as a list, they would take a line each)
_PROGRAM_TESTS = ("test", "[", "[[", "command", "which", "type")  # with these, a line checks that a program is there
_ENVIRONMENT_CHANGERS = ("eval", "sudo", "su", "runuser", "direnv", "dotenv")
_UNKNOWN = "\0"  # stands in a word for what can be known only by running something


def predict_environment(
    job: Job, entry: SchedulerEntry | None, machine: Machine, *, is_wrapped: bool
) -> JobEnvironment:
    """Work out, without running anything, the variables that a job will be given and the programs that it will lack."""
    through_wrapper = entry.calls_runroll if entry else (is_wrapped or job.runnable)
    walker = _walk_entry(job, entry, machine)
    # Only the wrapper adds `env_file` and `env`; a scheduler that starts the job directly knows nothing of them.
    if through_wrapper or entry is None:
        _walk_config(job, walker)
    for program in job.requires_commands:
        walker.require_program(program)
    dotenv, dotenv_names = _find_dotenv(job, walker.folders)
    return JobEnvironment(
        env=walker.env,
        is_complete=walker.is_env_complete,
        through_wrapper=through_wrapper,
        names_in_shell=frozenset(name for name in job.requires_env if os.environ.get(name)),
        missing_programs=tuple(dict.fromkeys(walker.missing_programs)),
        dotenv=dotenv,
        dotenv_names=dotenv_names,
        errors=tuple(dict.fromkeys(walker.errors)),
    )


class CommandWalker:
    """Follows command lines without running them, to learn their variables, folders and missing programs.

    It lists a program or folder as missing only when that is certain.
    """

    def __init__(self, env: dict[str, str], cwd: str, *, is_env_complete: bool) -> None:
        self.env = env
        self.cwd = cwd
        self.is_env_complete = is_env_complete  # False once something that we can't read may have set variables
        self.missing_programs: list[MissingProgram] = []
        self.errors: list[str] = []
        self.folders: list[str] = []  # where each line ended up, and where its script is
        self._is_path_known = True

    def walk(self, line: Command) -> None:
        """Follow one command line: the variables that it sets, the folders that it enters, the programs it runs."""
        commands = simple_commands(line)
        tested_words = {word for command in commands if command.program in _PROGRAM_TESTS for word in command.words}
        for command in commands:
            self._set_variables(command)
            if command.words:
                self._follow_program(command.words, tested_words)
            if _reads_profiles(command):
                self._mark_env_unknown()
        script, *_ = main_words(commands) or [""]
        script_path = os.path.join(self.cwd, self._expand(script))
        self.folders += [self.cwd, os.path.dirname(script_path)]

    def change_folder(self, folder: str) -> None:
        """Go to a folder, and note an error if it surely does not exist."""
        self.cwd = os.path.normpath(os.path.join(self.cwd, folder))
        if _UNKNOWN not in self.cwd and "*" not in self.cwd and _is_absent(self.cwd):
            self.errors.append(f"its folder {self.cwd} does not exist")

    def require_program(self, name: str) -> None:
        """Note the program as missing if it surely can't be run from here."""
        if _UNKNOWN in name or re.search(r"[*?{}\s]", name):
            return
        if "/" in name:
            self._require_file(os.path.normpath(os.path.join(self.cwd, name)))
        else:
            self._require_on_path(name)

    def _require_file(self, path: str) -> None:
        """Add the program at `path` to `missing_programs` if it surely does not exist or is not executable."""
        if _UNKNOWN in path:
            return
        if _is_absent(path):
            self.missing_programs.append(MissingProgram(path, "does not exist"))
        elif os.path.isfile(path) and not os.stat(path).st_mode & 0o111:
            self.missing_programs.append(MissingProgram(path, "is not executable"))

    def _require_on_path(self, name: str) -> None:
        """Add the program to `missing_programs` if the job's PATH is known and surely does not have it."""
        search_path = self.env.get("PATH", os.defpath)
        if not self._is_path_known or _UNKNOWN in search_path:
            return
        if all(_is_absent(os.path.join(self.cwd, folder, name)) for folder in search_path.split(":")):
            self.missing_programs.append(MissingProgram(name, "is not on the job's PATH", shutil.which(name)))

    def _follow_program(self, words: list[str], tested_words: set[str]) -> None:
        """Follow a `cd` or `source`. For any other program, note it as missing if it can't be run.

        Shell builtins are passed over, and so are `tested_words`, which the line itself checks, as in `test -x PATH`.
        """
        program = self._expand(words[0])
        is_tested = program in tested_words or os.path.basename(program) in tested_words
        if program == "cd" and len(words) == 2:
            self.change_folder(self._expand(words[1]))
        elif program in (".", "source") and len(words) > 1:
            self._source_file(os.path.join(self.cwd, self._expand(words[1])))
        elif not is_tested and program not in _SHELL_BUILTINS:
            self.require_program(program)

    def _set_variables(self, command: ShellCommand) -> None:
        """Set the variables that a command assigns, or passes to `export` or `env`."""
        for name, value in command.assigned.items():
            self.env[name] = self._expand(value)
        if command.program in _ENVIRONMENT_CHANGERS:
            self._mark_env_unknown()
        if command.program not in ("export", "env"):
            return
        for word in command.words[1:]:
            if assignment := ASSIGNMENT.fullmatch(word):
                self.env[assignment[1]] = self._expand(assignment[2])
            if "$(" in word:
                self._mark_env_unknown()

    def _source_file(self, path: str) -> None:
        """Set the variables in a file that the shell sources."""
        if _UNKNOWN in path:
            self._mark_env_unknown()
            return
        try:
            values = env_file_values(Job("", env_file=path), self.env)
        except RunrollError:  # a script, not a list of variables
            self._mark_env_unknown()
            return
        self.env |= values
        if "PATH" in values:  # a shell may expand it in ways that we don't
            self._is_path_known = False

    def _mark_env_unknown(self) -> None:
        self.is_env_complete = False
        self._is_path_known = False

    def _expand(self, word: str) -> str:
        return expand(word, self.env, _UNKNOWN)


def _walk_entry(job: Job, entry: SchedulerEntry | None, machine: Machine) -> CommandWalker:
    """Return a walker that has followed the command of the job's entry.

    If there is no entry, or the entry has no variables, the walker starts with the variables that cron gives.
    """
    if entry is None:
        return CommandWalker(cron_environment(job.user, machine), "/", is_env_complete=True)
    env = dict(entry.env) or cron_environment(job.user, machine)
    walker = CommandWalker(env, entry.cwd or "/", is_env_complete=entry.env_known)
    if entry.command:
        walker.walk(entry.command)
    return walker


def _walk_config(job: Job, walker: CommandWalker) -> None:
    """Follow what `runroll run` would do: add the job's own variables, and run its command and steps in its folder."""
    try:
        walker.env = job_environment(job, walker.env)
    except RunrollError as error:
        walker.errors.append(str(error))
        walker.env |= dict(job.env)
        walker.is_env_complete = False
    walker.change_folder(job.cwd)
    for command in filter(None, (job.command, *(step.command for step in job.steps))):
        walker.cwd = job.cwd
        walker.walk(command)


def _reads_profiles(command: ShellCommand) -> bool:
    """Return whether this is a login or interactive shell, whose profiles may set anything."""
    return command.program in SHELLS and any(re.fullmatch("-[a-z]*[li][a-z]*|--login", word) for word in command.words)


def _is_absent(path: str) -> bool:
    """Return whether there is surely nothing at this path. A folder that is closed to us proves nothing."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _find_dotenv(job: Job, visited_folders: list[str]) -> tuple[str | None, tuple[str, ...]]:
    """Return the path of the job's env_file, or else of the first .env in its folders, and the names that it sets.

    Returns (None, ()) if no such file can be read.
    """
    if job.env_file:
        paths = [job.env_file]
    else:
        folders = (folder for folder in (job.cwd, *visited_folders) if _UNKNOWN not in folder)
        paths = list(filter(os.path.isfile, (os.path.join(folder, ".env") for folder in folders)))
    for path in paths:
        with suppress(RunrollError):
            return path, tuple(env_file_values(replace(job, env_file=path)))
    return None, ()
