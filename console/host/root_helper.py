"""Running a few fixed commands as root, after this process has become another user.

Root starts a job's action as the job's user, who may not ask the system's manager to start the job. So before it gives
up root, it forks a helper that runs only the commands listed then. The helper ends with the last process that can ask.
"""

import json
import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from console.host.commands import run_system_command

COMMAND_SECONDS = 30
LONGEST_MESSAGE = 4096


class HostAnswer(NamedTuple):
    """How a command went."""

    output: str = ""
    failure: str | None = None  # why it failed


class HostCommand(NamedTuple):
    """One of the host's own tools, with its arguments and its whole environment."""

    argv: tuple[str, ...]
    environment: Mapping[str, str]

    def run(self) -> HostAnswer:
        """Run it, and return how that went."""
        try:
            done = run_system_command(
                self.argv, environment=self.environment, timeout=COMMAND_SECONDS, decoding_errors="replace"
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return HostAnswer(failure=str(error))
        if done.returncode:
            return HostAnswer(failure=done.stderr.strip().partition("\n")[0] or f"it exited {done.returncode}")
        return HostAnswer(done.stdout)


_helpers: dict[tuple[str, ...], socket.socket] = {}  # by each command that the helper will run


def keep_root_for(commands: Sequence[HostCommand]) -> None:
    """Fork the helper, so that `run_as_root` can run these commands later. Call this as root, with no threads."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if os.fork() == 0:
        try:
            ours.close()
            _serve(theirs, commands)
        finally:
            os._exit(0)
    theirs.close()
    _helpers.update({command.argv: ours for command in commands})


def can_run_as_root(command: HostCommand) -> bool:
    """Return whether this process is root, or has a helper that will run the command."""
    return os.geteuid() == 0 or command.argv in _helpers


def run_as_root(command: HostCommand) -> HostAnswer:
    """Run a command through the helper if there is one, or else directly, and return how that went."""
    helper = _helpers.get(command.argv)
    if helper is None:
        return command.run()
    helper.send(json.dumps(command.argv).encode())
    answer = helper.recv(16 * LONGEST_MESSAGE)
    if not answer:
        return HostAnswer(failure="the process that was to ask as root has gone")
    return HostAnswer(*json.loads(answer))


def _serve(requests: socket.socket, commands: Sequence[HostCommand]) -> None:
    """Run each listed command that is asked for, and send back how it went, until no one is left to ask."""
    devnull = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):  # whoever started us waits for these to close
        os.dup2(devnull, stream)
    by_request = {json.dumps(command.argv).encode(): command for command in commands}
    while command := by_request.get(requests.recv(LONGEST_MESSAGE)):
        answer = [text and text[:LONGEST_MESSAGE] for text in command.run()]
        requests.send(json.dumps(answer).encode())
