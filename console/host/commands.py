"""Running a short command to its end."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from tempfile import TemporaryFile

MOST_KEPT = 16 * 2**20


def run_command(
    argv: Sequence[str], folder: str, environment: Mapping[str, str], patience: float, stdin: str = ""
) -> tuple[int | None, str, str]:
    """Its exit code (None if it was killed for taking too long), output and errors.

    Files stand in for pipes, so that a background process which it leaves behind can't keep us waiting.
    """
    with TemporaryFile() as given, TemporaryFile() as output, TemporaryFile() as errors:
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        with subprocess.Popen(
            argv, cwd=folder, env=environment, stdin=given, stdout=output, stderr=errors, start_new_session=True
        ) as process:
            try:
                code: int | None = process.wait(patience)
            except subprocess.TimeoutExpired:
                code = None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        said, complained = (os.pread(file.fileno(), MOST_KEPT, 0).decode(errors="replace") for file in (output, errors))
        return code, said, complained
