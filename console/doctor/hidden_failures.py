"""Commands whose failure can't show: a pipeline with no pipefail, or work that is sent to the background."""

import os
import shlex
from collections.abc import Iterator

from console.model.job import Job
from console.model.scheduler import Argv, Command, Problem, SchedulerEntry
from console.schedule.schedule import REBOOT
from console.schedulers.machine import Machine, read_bytes
from console.schedulers.registry import scheduler_for
from console.schedulers.shell import DEEPEST_WRAPPING, LONGEST_LINE, ShellCommand, script_position, split_line

BASH = "/bin/bash"
PIPEFAIL = "set -o pipefail; "
_SHELLS_WITH_PIPEFAIL = ("bash", "zsh", "ksh")
_NEVER_FAIL = ("echo", "printf", "yes", "true", "date", ":")
_TESTS = ("grep", "egrep", "fgrep")

_Edit = tuple[int, int, str]  # the start and end of some text, and what to put there


def check_hidden_failures(job: Job, entry: SchedulerEntry | None, machine: Machine) -> Iterator[Problem]:
    """Report each of a job's commands that exits 0 when its work fails, with the line to put in its place."""
    if job.schedule == (REBOOT,):  # what starts at boot may be meant to stay
        return
    if entry and entry.command and not entry.calls_runroll:  # the wrapper records a failure by itself
        mender = CommandMender(machine, entry.shell)
        if mender.mend(entry.command) != entry.command:
            message = mender.message
            yield Problem("hidden-failure", message, scheduler_for(entry, machine).mended_lines(entry, mender.mend))
    for command in (job.command, *(step.command for step in job.steps)):
        mender = CommandMender(machine, "/bin/sh")
        if command and command != (entry and entry.command) and (mended := mender.mend(command)) != command:
            import tomlkit

            yield Problem("hidden-failure", mender.message, tomlkit.dumps({"command": mended}).strip())


class CommandMender:
    """Rewrites a command so that its exit code shows a failure, and collects why it did not."""

    def __init__(self, machine: Machine, shell: str) -> None:
        """Prepare to mend commands that `shell` would be given."""
        self._machine = machine
        self._shell = shell
        self._reasons: list[str] = []

    @property
    def message(self) -> str:
        """Say why the commands that were mended hid their failures."""
        return "; ".join(dict.fromkeys(self._reasons))

    def mend(self, command: Command) -> Command:
        """Return the command with its faults mended. A sound one is returned as it is."""
        if not isinstance(command, str):
            return self._mend_argv(command, depth=0)
        line, needs_pipefail = self._mend_line(command, self._shell, depth=0)
        if not needs_pipefail:
            return line
        if self._has_pipefail(self._shell):
            return PIPEFAIL + line
        return f"{BASH} -o pipefail -c {shlex.quote(line)}"

    def _mend_argv(self, words: Argv, depth: int) -> Argv:
        """Mend the script in a command such as `nice sh -c SCRIPT`. Any other command is returned as it is."""
        position = script_position(words)
        if position is None or depth >= DEEPEST_WRAPPING:
            return words
        shell_index, script_index = position
        shell = "/bin/sh" if shell_index is None else words[shell_index]
        has_option = "pipefail" in words[:script_index]
        script, needs_pipefail = self._mend_line(words[script_index], shell, depth + 1, has_pipefail=has_option)
        before, after = list(words[:script_index]), words[script_index + 1 :]
        if needs_pipefail and not self._has_pipefail(shell):
            if shell_index is None:
                before[-1:] = [BASH, "-c"]
            else:
                before[shell_index] = BASH
        return (*before, PIPEFAIL + script if needs_pipefail else script, *after)

    def _mend_line(self, line: str, shell: str, depth: int, *, has_pipefail: bool = False) -> tuple[str, bool]:
        """Return a shell line with its faults mended, and whether it also needs pipefail."""
        commands = split_line(line) if len(line) <= LONGEST_LINE else []
        if not commands or any(command.program == "case" for command in commands):  # its patterns look like pipes
            return line, False
        edits = [*self._background_edits(commands, line), *self._script_edits(commands, depth)]
        if self._is_dash(shell):
            edits += self._bash_redirect_edits(commands, line)
        has_pipefail |= any("pipefail" in command.words for command in commands if command.program == "set")
        piped = None if has_pipefail else _first_hidden_by_pipe(commands)
        if piped:
            self._reasons.append(
                f"a failure of {piped.program} can't show, as a pipeline's result is its last command's"
            )
        is_refused = has_pipefail and self._refuses_pipefail(shell)
        if is_refused:
            self._reasons.append(f"it never gets to its work, as {shell} has no pipefail, and exits when asked for it")
        for start, end, text in sorted(edits, reverse=True):
            line = line[:start] + text + line[end:]
        return line, piped is not None or is_refused

    def _background_edits(self, commands: list[ShellCommand], line: str) -> Iterator[_Edit]:
        """Yield the edit that removes an & after the last command."""
        for operator, start in commands[-1].operators:
            if operator == "&":
                self._reasons.append("a failure can't show, as the & at its end has the shell exit 0 at once")
                yield len(line[:start].rstrip(" \t")), start + 1, ""

    def _bash_redirect_edits(self, commands: list[ShellCommand], line: str) -> Iterator[_Edit]:
        """Yield the edits that spell out each `&>`, which dash reads as `&` and then `>`."""
        for command in commands:
            for (operator, _), (start, end) in zip(command.redirects, command.redirect_spans, strict=True):
                if operator.startswith("&>"):
                    self._reasons.append(f"a failure can't show, as /bin/sh reads {operator} as &, and exits 0 at once")
                    yield start, end, f"{line[start + 1 : end]} 2>&1"

    def _script_edits(self, commands: list[ShellCommand], depth: int) -> Iterator[_Edit]:
        """Yield the edits that mend the scripts which the line hands to other shells."""
        for command in commands:
            words = tuple(command.words)
            mended = self._mend_argv(words, depth)
            if len(mended) > len(words):  # a shell was put before the -c
                _, script_index = script_position(words) or (None, 0)
                start, _ = command.word_spans[script_index - 1]
                yield start, start, f"{BASH} "
                mended = (*mended[: script_index - 1], *mended[script_index:])
            for word, new_word, (start, end) in zip(words, mended, command.word_spans, strict=True):
                if new_word != word:
                    yield start, end, shlex.quote(new_word)

    def _is_dash(self, shell: str) -> bool:
        return os.path.basename(self._program_of(shell)) == "dash"

    def _program_of(self, shell: str) -> str:
        return os.path.realpath(self._machine.path(os.path.join("/bin", shell)))

    def _refuses_pipefail(self, shell: str) -> bool:
        """Return whether the shell is a dash from before it had that option, as on Debian 12."""
        if not self._is_dash(shell):
            return False
        try:
            return b"pipefail" not in read_bytes(self._program_of(shell))
        except OSError:
            return False

    def _has_pipefail(self, shell: str) -> bool:
        if os.path.basename(shell) in _SHELLS_WITH_PIPEFAIL:
            return True
        return self._machine.is_busybox("/bin/sh")


def _first_hidden_by_pipe(commands: list[ShellCommand]) -> ShellCommand | None:
    """Return the first command whose failure a pipe hides, or None. A pipeline that ends in grep is only a test."""
    hidden: list[ShellCommand] = []
    for command in commands:
        if any(operator == "|" for operator, _ in command.operators):
            hidden += [command] if command.words and command.program not in _NEVER_FAIL else []
        elif hidden and not _is_test(command):
            return hidden[0]
        else:
            hidden = []
    return None


def _is_test(command: ShellCommand) -> bool:
    is_quiet = any(word in ("-q", "--quiet") for word in command.words)
    is_branched_on = any(operator in ("&&", "||") for operator, _ in command.operators)
    return command.program in _TESTS and (is_quiet or is_branched_on)
