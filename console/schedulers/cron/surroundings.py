"""What a crontab line puts around its work, and a line that wraps the job must keep: a flock, and redirections."""

import os
from typing import NamedTuple

from console.schedulers.shell import ShellCommand, is_log, split_line, wrapper_length


class LineSurroundings(NamedTuple):
    """The shell text to put before and after the call to runroll."""

    flock: str = ""  # such as `flock -n /run/backup.lock`
    redirects: str = ""
    without_flock: str = ""  # the line's own command, for running inside that flock


def surroundings_of(line: str, *, is_kept_as_command: bool) -> LineSurroundings:
    """Return the flock and the redirections of a crontab line's command, as they are written there.

    `is_kept_as_command` says that the wrapper will run this same line, with its redirections, as the job's command.
    """
    commands = split_line(line)
    if not commands:
        return LineSurroundings(without_flock=line)
    folder = next((_written(line, command, 1) for command in commands if _is_cd(command)), "")
    redirects = " ".join(_kept_redirects(line, commands[-1], folder, must_append=is_kept_as_command))
    locks = [(command, span) for command in commands if (span := _flock_words(command))]
    has_other_branch = any(operator == "||" for command, _ in locks for operator, _ in command.operators)
    if not locks or (is_kept_as_command and (len(locks) > 1 or has_other_branch)):  # it then stays where it is
        return LineSurroundings(redirects=redirects, without_flock=line)
    command, (first, end) = locks[0]
    options = line[command.word_spans[first][0] : command.word_spans[end - 1][0]]
    flock = options + _in_folder(_written(line, command, end - 1), folder)
    rest = line[command.word_spans[end][0] :]
    if command.words[end] in ("-c", "--command"):
        rest = "/bin/sh -c" + line[command.word_spans[end][1] :]
    return LineSurroundings(flock, redirects, line[: command.word_spans[first][0]] + rest)


def _flock_words(command: ShellCommand) -> tuple[int, int] | None:
    """Return the start and end of the words `flock OPTIONS FILE` in a command, or None if flock wraps nothing there."""
    start = 0
    while length := wrapper_length(ShellCommand(command.words[start:])):
        if start + length >= len(command.words):
            return None
        if os.path.basename(command.words[start]) == "flock":
            return start, start + length
        start += length
    return None


def _kept_redirects(line: str, command: ShellCommand, folder: str, *, must_append: bool) -> list[str]:
    """Return a command's redirections of output, as written, except to a file that looks like the job's product."""
    kept = []
    for (operator, target), (start, end) in zip(command.redirects, command.redirect_spans, strict=True):
        written = line[start + len(operator) : end].strip()
        if operator.endswith(">&") or (">" in operator and target.startswith("/dev/")):
            kept.append(line[start:end])
        elif ">" in operator and is_log(target, operator, command, has_journal=True):
            if must_append:  # or the wrapper's last lines would overwrite the command's first
                operator = operator.rstrip(">|") + ">>"
            kept.append(f"{operator} {_in_folder(written, folder)}")
    return kept


def _is_cd(command: ShellCommand) -> bool:
    return command.program == "cd" and len(command.words) == 2


def _written(line: str, command: ShellCommand, index: int) -> str:
    """Return one of a command's words with the quotes that it has in the line."""
    start, end = command.word_spans[index]
    return line[start:end]


def _in_folder(path: str, folder: str) -> str:
    """Return a path as written, made to mean the same without the line's `cd folder`."""
    is_relative = not path.lstrip("'\"").startswith(("/", "~", "$"))
    return f"{folder}/{path}" if folder and is_relative else path
