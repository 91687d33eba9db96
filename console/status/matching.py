"""Telling a job's processes from others that only mention it, such as `tail -f job.log` or an editor."""

import os
import re
from collections.abc import Mapping, Sequence
from enum import Enum

from console.host.processes import cwd_of
from console.model.job import Job
from console.schedulers.entries import main_words, working_commands
from console.schedulers.shell import ShellCommand, simple_commands

# Programs that look at files, or for processes, and so have a job's name among their arguments.
VIEWERS = frozenset(
    {"tail", "head", "cat", "bat", "less", "more", "most", "pager", "lnav", "multitail", "watch", "man", "tee"}
    | {"vi", "vim", "nvim", "view", "vimdiff", "nano", "pico", "emacs", "emacsclient", "micro", "hx", "kak", "joe"}
    | {"code", "subl", "gedit", "mcedit", "sudoedit", "editor", "git", "diff", "grep", "egrep", "rg", "ag", "zgrep"}
    | {"pgrep", "pkill", "pidof", "ps", "top", "htop", "journalctl", "systemctl", "logger", "tmux", "screen"}
)
SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "csh", "tcsh"})
LAUNCHERS = frozenset({"su", "runuser", "doas", "ssh", "docker", "podman", "kubectl", "script", "xargs"})


class ProcessMatch(Enum):
    """Whether a process is the job."""

    NO = "no"
    MAYBE = "maybe"  # an unknown program was given the job's file, perhaps to run it and perhaps to show it
    YES = "yes"


def match_process(text: str, pid: int, argv: Sequence[str]) -> ProcessMatch:
    """Return whether a process is the one that a job's `process` text describes."""
    if text not in " ".join(argv):
        return ProcessMatch.NO
    commands = simple_commands(tuple(argv))
    mentions = [command for command in working_commands(commands) if text in " ".join(command.words)]
    if not mentions:  # it is in a launcher's words, or in code given to an interpreter
        return ProcessMatch.NO if commands[-1].program in VIEWERS else ProcessMatch.YES
    matches = {_match_command(text, pid, command) for command in mentions}
    if ProcessMatch.YES in matches:
        return ProcessMatch.YES
    if ProcessMatch.MAYBE in matches:
        return ProcessMatch.MAYBE
    return ProcessMatch.NO


def _match_command(text: str, pid: int, command: ShellCommand) -> ProcessMatch:
    """Return whether one command that mentions the text is the job, by where in the command the text begins."""
    script, *arguments = main_words([command])
    line = " ".join(command.words)
    before_text = line[: line.index(text)]
    before_arguments = " ".join(command.words[: len(command.words) - len(arguments)])
    if len(before_text) < len(before_arguments):
        is_part_of_a_name = re.search(r"[\w-]$", before_text) and re.match(r"\w", text)  # as sync.py is of db-sync.py
        return ProcessMatch.MAYBE if is_part_of_a_name else ProcessMatch.YES
    programs = (script, *_launched_by(script, before_text))
    if any(os.path.basename(program) in VIEWERS for program in programs):
        return ProcessMatch.NO
    folder = cwd_of(pid) or "/"
    if any(text in word and os.path.isfile(os.path.join(folder, word)) for word in arguments):
        return ProcessMatch.MAYBE
    return ProcessMatch.YES


def _launched_by(program: str, words: str) -> list[str]:
    """Split `words` into possible program names if `program` is a launcher, such as su or ssh. Else return []."""
    return words.split() if os.path.basename(program) in LAUNCHERS else []


def may_be_working(argv: Sequence[str]) -> bool:
    """Return whether a process is anything but a viewer, a shell at its prompt, or a shell that starts runroll."""
    is_shell = os.path.basename(argv[0]).lstrip("-") in SHELLS
    if is_shell and all(word.startswith("-") for word in argv[1:]):
        return False
    programs = {command.program for command in simple_commands(tuple(argv))}
    return not programs or not programs <= VIEWERS | {"cd", "runroll"}


def running_command(job: Job, processes: Mapping[int, Sequence[str]]) -> list[int]:
    """Return the pids of the processes that are running one of the job's commands, whoever started them."""
    wanted = _programs_of(job)
    found = []
    for pid, argv in processes.items():
        words = main_words([ShellCommand(list(argv))])
        if words and any(_is_same_program(pid, words, folder, ours) for folder, ours in wanted):
            found.append(pid)
    return found


def _programs_of(job: Job) -> list[tuple[str, list[str]]]:
    """Return the folder and the words of each program or script that the job's commands run."""
    programs = []
    for line in filter(None, (job.command, *(step.command for step in job.steps))):
        folder = job.cwd
        for command in simple_commands(line):
            if command.program == "cd" and len(command.words) == 2:
                folder = os.path.join(folder, os.path.expanduser(command.words[1]))
            elif working_commands([command]):
                programs.append((folder, main_words([command])))
    return programs


def _is_same_program(pid: int, theirs: list[str], folder: str, ours: list[str]) -> bool:
    """Return whether a process with the words `theirs` runs what the job, from `folder`, runs with the words `ours`."""
    if os.path.basename(theirs[0]) != os.path.basename(ours[0]):
        return False
    subcommand = [word for word in ours[1:2] if not word.startswith("-") and "$" not in word]
    if not set(subcommand) <= set(theirs):
        return False
    script = os.path.join(folder, ours[0])
    their_folder = cwd_of(pid)
    if their_folder is None:  # another user's process, which may well be the same script
        return os.path.isfile(script)
    if os.path.isfile(script):
        return os.path.realpath(script) == os.path.realpath(os.path.join(their_folder, theirs[0]))
    return os.path.realpath(folder) == their_folder
