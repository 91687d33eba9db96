"""Running a short command to its end, and collecting what it printed.

`run_command` is for commands from the config, which may do anything. `run_system_command` is for the host's own tools,
such as systemctl, which must work on a full disk and whose output must be read whole.
"""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

from console.host.users import User

MAX_OUTPUT_BYTES = 16 * 2**20


class CommandResult(NamedTuple):
    """How a command ended, and what it printed."""

    exit_code: int | None  # None if it was killed for taking too long
    output: str
    errors: str


def run_command(
    argv: Sequence[str], folder: str, environment: Mapping[str, str], timeout: float, stdin: str = ""
) -> CommandResult:
    """Run a command in a session of its own, and kill its process group if it takes over `timeout` seconds.

    Files stand in for pipes, so that a background process which it leaves behind can't keep us waiting.
    """
    from tempfile import TemporaryFile

    with TemporaryFile() as input_file, TemporaryFile() as output_file, TemporaryFile() as error_file:
        input_file.write(stdin.encode(errors="replace"))
        input_file.seek(0)
        with subprocess.Popen(
            argv,
            cwd=folder,
            env=environment,
            stdin=input_file,
            stdout=output_file,
            stderr=error_file,
            start_new_session=True,
        ) as process:
            exit_code = _wait_or_kill_group(process, timeout)
        return CommandResult(exit_code, _read_output(output_file), _read_output(error_file))


def _wait_or_kill_group(process: subprocess.Popen[bytes], timeout: float) -> int | None:
    """Return the exit code, or None on a timeout. If the wait times out or is interrupted, kill the process group."""
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def _read_output(file: IO[bytes]) -> str:
    """Return the text in a file from its start, up to `MAX_OUTPUT_BYTES`."""
    return os.pread(file.fileno(), MAX_OUTPUT_BYTES, 0).decode(errors="replace")


def run_system_command(
    argv: Sequence[str],
    *,
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
    user: User | None = None,
    decoding_errors: str = "surrogateescape",
) -> subprocess.CompletedProcess[str]:
    """Run one of the host's own tools from `/`, with no input. Root may run it as another `user`.

    Raises OSError if it can't be started, and subprocess.TimeoutExpired if it takes over `timeout` seconds.
    """
    credentials: dict[str, Any] = {}
    if user is not None:
        credentials = {"user": user.uid, "group": user.gid, "extra_groups": []}
    return subprocess.run(
        argv,
        cwd="/",
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors=decoding_errors,
        timeout=timeout,
        **credentials,
    )
