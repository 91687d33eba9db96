"""Building entries, whichever scheduler they come from: their names, logs and secrets, and what could not be read."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from console.model.scheduler import EntryFlock, Problem, SchedulerEntry
from console.schedulers.shell import (
    ASSIGNMENT,
    SHELLS,
    ShellCommand,
    expand,
    is_wrapper,
    log_files,
    simple_commands,
    wrapper_length,
)
from console.text.sanitizing import is_secret_name, redact, register_secrets
from console.text.words import LONGEST_DURATION

# Of a file that no one means a scheduler to read
LEFTOVER_NAME = re.compile(r"^[.#]|(?:~|\.(?:dpkg-\w+|ucf-\w+|rpm\w+|bak|old|orig|disabled?|off|save|swp|example))$")
_SETUP_PROGRAMS = {"cd", "test", "[", "[[", ".", "source", "export", "set", "sleep", "command", "umask", "mkdir"}
_INTERPRETER = re.compile(r"(?:python|php|ruby|perl)[0-9.]*|node|deno|Rscript|java|uv|poetry|npm|pipenv")
_VAGUE_NAMES = {"cron", "run", "main", "start", "index", "job", "task", "script", "app", "manage", "artisan"}
_VAGUE_FOLDERS = {"", ".", "..", "~", "bin", "sbin", "scripts", "deploy", "src", "local", "usr", "opt", "srv"}
_PASSWORD_OPTIONS = {("curl", "-u"), ("curl", "--user"), ("sshpass", "-p"), ("redis-cli", "-a")}


class Discovery(NamedTuple):
    """The entries that were found, and the problems that concern a file or a scheduler rather than one entry."""

    entries: list[SchedulerEntry]
    problems: list[Problem]

    def add(self, other: "Discovery") -> None:
        """Append the entries and problems of `other` to this discovery."""
        self.entries.extend(other.entries)
        self.problems.extend(other.problems)


def not_read(what: str, why: str | None, fix: str = "Run runroll as root to see it.") -> Problem:
    """Return a problem which says that `what`, a place that may hold jobs, was not read, and why."""
    return Problem("not-read", f"{what} was not read: {why}", fix)


def unreadable(path: str, error: OSError) -> Problem:
    """Return the problem that a file or folder could not be opened, with the fix that suits the error."""
    if isinstance(error, PermissionError):
        return not_read(path, error.strerror)
    return not_read(path, error.strerror, f"Repair or remove {path}.")


def with_problems(entry: SchedulerEntry, *problems: Problem) -> SchedulerEntry:
    """Return the entry with these problems after its own."""
    return replace(entry, problems=(*entry.problems, *problems))


def interval_expression(seconds: float) -> str:
    """Spell an interval exactly, as a config writes it: `every 1h30m`."""
    rest = min(max(round(seconds), 1), LONGEST_DURATION)
    text = ""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count:
            text += f"{count}{unit}"
    return f"every {text}"


# What follows from an entry's command


def complete_entry(entry: SchedulerEntry, *, has_journal: bool = False) -> SchedulerEntry:
    """Return the entry with the name, logs and wrapped job that its command implies.

    The secrets in its command and variables are also registered, so that all later output masks them.
    """
    commands = simple_commands(entry.command or ())
    env = dict(entry.env)
    register_secrets(_secret_values(commands, env))
    redirected_logs = log_files(commands, env, entry.cwd, has_journal=has_journal)
    logs = tuple(dict.fromkeys((*entry.logs, *redirected_logs)))
    for command in commands:
        env |= {name: expand(value, env, "") for name, value in command.assigned.items()}
        arguments = _runroll_arguments(command)
        if arguments is None:
            continue
        runs_a_job = len(arguments) > 1 and arguments[0] == "run"
        job = arguments[1] if runs_a_job else None
        name = _as_job_name(job or "-".join(("runroll", *arguments[:1])))
        # This command is never inherited, so a rerun gets the variables that it sets only if they are the entry's.
        entry = replace(entry, name=name, logs=logs, env=tuple(env.items()), wraps=job, calls_runroll=True)
        return replace(entry, flock=_flock_around(command, commands, entry))
    return replace(entry, name=_as_job_name(entry.name or _name_from_commands(commands)), logs=logs)


def _flock_around(call: ShellCommand, commands: Sequence[ShellCommand], entry: SchedulerEntry) -> EntryFlock | None:
    """Return the lock that `flock` holds while it runs `call`, or None if there is none or its path is not known."""
    folder, env = entry.cwd or "/", dict(entry.env)
    for command in commands:
        if command.program == "cd" and len(command.words) == 2:
            folder = os.path.join(folder, expand(command.words[1], env))
        elif command.program == "flock" and call in simple_commands(tuple(command.words)):
            *options, file = command.words[: wrapper_length(command)]
            path = os.path.normpath(os.path.join(folder, expand(file, env)))
            is_shared = any(re.fullmatch("--shared|-[a-z]*s[a-z]*", option) for option in options)
            return None if "*" in path else EntryFlock(path, is_shared)
    return None


def working_commands(commands: Sequence[ShellCommand]) -> list[ShellCommand]:
    """Leave out the commands that only prepare for the work or launch it, such as `cd` and `nice`."""
    return [command for command in commands if _does_work(command)]


def main_words(commands: Sequence[ShellCommand]) -> list[str]:
    """Return the script or program that does the work, and its arguments, without any interpreter before it."""
    candidates = working_commands(commands) or commands
    words = next((command.words for command in candidates if command.words), [])
    while words and _is_interpreter(words[0]):
        operands = [index for index, word in enumerate(words) if index and word[:1] != "-" and word != "run"]
        if not operands:
            break
        words = words[operands[0] :]
    return words


def _does_work(command: ShellCommand) -> bool:
    """Return whether a command is the job's real work: not setup like `cd`, a wrapper like `nice`, or `python -c`."""
    if not command.words or command.program in _SETUP_PROGRAMS or is_wrapper(command):
        return False
    is_one_liner = _INTERPRETER.fullmatch(command.program) and command.words[1:2] in (["-e"], ["-c"])
    return not is_one_liner


def _is_interpreter(path: str) -> bool:
    program = os.path.basename(path)
    return program in SHELLS or bool(_INTERPRETER.fullmatch(program))


def _runroll_arguments(command: ShellCommand) -> list[str] | None:
    """Return the subcommand and its operands if this is a call to runroll, or else None."""
    if command.program == "runroll":
        words = command.words[1:]
    elif _INTERPRETER.fullmatch(command.program) and command.words[1:3] in (["-m", "console"], ["run", "runroll"]):
        words = command.words[3:]
    else:
        return None
    return [word for before, word in pairwise(["", *words]) if before != "--config" and not word.startswith("-")]


def _secret_values(commands: Sequence[ShellCommand], env: dict[str, str]) -> list[str]:
    """Return the values of the variables and options whose names suggest a secret, but for paths and expansions."""
    pairs = list(env.items())
    for command in commands:
        pairs += command.assigned.items()
        for before, word in pairwise(command.words):
            pairs += _option_values(before, word)
            pairs += _credentials(command.program, before, word)
    return [value for name, value in pairs if is_secret_name(name) and not value.startswith(("/", "$", "`"))]


def _option_values(before: str, word: str) -> Iterator[tuple[str, str]]:
    """Yield the name and value if `word` is `NAME=value` or `--name=value`, or follows `--name`."""
    is_option = word.startswith("-")
    as_assignment = word.lstrip("-").replace("-", "_", 1) if is_option else word
    if assignment := ASSIGNMENT.fullmatch(as_assignment):
        yield assignment[1], word[-len(assignment[2]) :]
    elif before.startswith("--") and not is_option:
        yield before[2:].replace("-", "_"), word


def _credentials(program: str, before: str, word: str) -> Iterator[tuple[str, str]]:
    """Yield the name and value if `word` is a well-known program's password, or an HTTP header."""
    if program.startswith(("mysql", "maria")) and word.startswith("-p"):
        yield "password", word[2:]
    elif (program, before) in _PASSWORD_OPTIONS:
        yield "password", word.split(":", 1)[-1]
    elif before in ("-H", "--header") and ":" in word:
        header, value = word.split(":", 1)
        yield header.replace("-", "_"), value.strip()


# Names


def with_unique_names(entries: Sequence[SchedulerEntry]) -> list[SchedulerEntry]:
    """Return the entries, renamed so that no two share a name.

    A shared name gets a suffix that tells its entries apart, such as their last argument or user. Numbering by position
    is the last resort, since lines get moved.
    """
    renamed = list(entries)
    for suffix_of in _NAME_SUFFIXES:
        for group in _indexes_sharing_a_name(renamed):
            suffixes = {index: suffix_of(renamed[index]) for index in group}
            if len(set(suffixes.values())) == 1:
                continue
            for index, suffix in suffixes.items():
                if suffix:
                    entry = renamed[index]
                    renamed[index] = replace(entry, name=_as_job_name(f"{entry.name[:60]}-{suffix}"))
    return _with_numbered_repeats(renamed)


def _indexes_sharing_a_name(entries: Sequence[SchedulerEntry]) -> list[list[int]]:
    """Return, for each name that several entries have, the indexes of those entries."""
    groups: dict[str, list[int]] = {}
    for index, entry in enumerate(entries):
        groups.setdefault(entry.name, []).append(index)
    return [group for group in groups.values() if len(group) > 1]


def _with_numbered_repeats(entries: Sequence[SchedulerEntry]) -> list[SchedulerEntry]:
    """Add +2, +3 and so on to each name that an earlier entry has."""
    numbered = []
    seen: Counter[str] = Counter()
    for entry in entries:
        seen[entry.name] += 1
        count = seen[entry.name]
        if count > 1:
            entry = replace(entry, name=f"{entry.name}+{count}")
        numbered.append(entry)
    return numbered


def _kind_if_disabled(entry: SchedulerEntry) -> str:
    """Return the scheduler's name as a suffix for a disabled entry, or "" so that an enabled entry keeps its name."""
    return "" if entry.enabled else entry.kind


def _script_folder(entry: SchedulerEntry) -> str:
    """Return `daily` as a suffix for a script in /etc/cron.daily, or "" for an entry that is no such script."""
    if entry.folder is None:
        return ""
    return os.path.basename(os.path.dirname(entry.origin)).removeprefix("cron.")


def _last_argument(entry: SchedulerEntry) -> str:
    """Return the last argument of the entry's command as a suffix for its name, without any folder.

    Returns "" for a systemd or launchd entry, or if the argument is missing, long, secret or already ends the name.
    """
    if entry.has_manager:
        return ""
    arguments = main_words(simple_commands(entry.command or ()))[1:]
    if not arguments or redact(arguments[-1]) != arguments[-1]:
        return ""
    last = os.path.basename(arguments[-1].rstrip("/")).replace(":", "")
    if len(last) > 16 or entry.name.endswith(last):
        return ""
    return last.lstrip("-")


def _digest(entry: SchedulerEntry) -> str:
    """Return five hex digits that stay the same when the entry is moved."""
    identity = ascii((entry.kind, entry.ref, entry.user))
    return f"{crc32(identity.encode()):08x}"[:5]


_NAME_SUFFIXES: tuple[Callable[[SchedulerEntry], str], ...] = (
    _kind_if_disabled,
    _script_folder,
    _last_argument,
    lambda entry: entry.user or "",
    lambda entry: entry.kind,
    _digest,
)


def _name_from_commands(commands: Sequence[ShellCommand]) -> str:
    """Name a job after the program that does its work, and that program's subcommand."""
    program, *arguments = main_words(commands) or [""]
    stem = re.sub(r"\.(?:sh|bash|py|pl|rb|php|js|mjs|ts|jar|R)$", "", os.path.basename(program))
    if stem == "run-parts" and arguments:
        return os.path.basename(arguments[-1].rstrip("/")).replace(".", "-")
    parts = [stem]
    if stem in _VAGUE_NAMES and (project := _project_folder(program, commands)):
        parts.insert(0, project)
    if arguments and _is_subcommand(arguments[0]):
        parts.append(arguments[0])
    return "-".join(parts)


def _project_folder(program: str, commands: Sequence[ShellCommand]) -> str | None:
    """Return the name of the nearest folder above the program that is not generic: `shop` for /srv/shop/bin/run.

    Returns None if every folder is generic.
    """
    cwd = next((command.words[-1] for command in commands if command.program == "cd"), "")
    folders = os.path.join(cwd, os.path.dirname(program)).split("/")
    return next((name for name in reversed(folders) if name not in _VAGUE_FOLDERS and name[0] != "$"), None)


def _is_subcommand(word: str) -> bool:
    return bool(re.fullmatch(r"[a-z][\w:-]{0,24}", word)) and redact(word) == word


def _as_job_name(text: str) -> str:
    """Turn any text into a name that a config accepts."""
    name = re.sub(r"[^\w.@+-]+", "-", text, flags=re.ASCII)
    return name.lstrip("_.@+-").rstrip("-")[:80] or "job"
