"""A harmless stand-in for a job, run by the real wrapper in real processes, with a folder and a store of its own."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from console.host.files import read_small
from console.host.locks import make_private_folder
from console.model.config import Config
from console.model.job import Job, Safety
from console.model.verdict import JobReport
from console.status.assessment import assess_afresh
from console.wrapper.run import Wrapper

PATIENCE = 20.0  # seconds, for any one thing to happen
# It waits while `hold` is there, but never for long, so that a drill which is killed leaves nothing running.
WAITING_COMMAND = "echo >> starts; n=0; while [ -e hold ] && [ $n -lt 1200 ]; do sleep 0.05; n=$((n + 1)); done"


class GuardFailedError(Exception):
    """A guard did not do what it should."""


def expect(condition: object, otherwise: str) -> None:
    """Raise GuardFailedError with the message `otherwise`, unless the condition holds."""
    if not condition:
        raise GuardFailedError(otherwise)


def wait_until(condition: Callable[[], object], otherwise: str) -> None:
    """Wait for a condition, and raise GuardFailedError with the message `otherwise` if that takes too long."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        expect(time.monotonic() < deadline, otherwise)
        time.sleep(0.01)


class WrapperProcess:
    """A child process that does one `runroll run` for a drill.

    It is forked, since a job's user may be unable to start the interpreter that root installed.
    """

    def __init__(self, config: Config) -> None:
        """Start the wrapper on the config's only job, with no terminal."""
        self._exit_code: int | None = None
        self.pid = os.fork()
        if self.pid == 0:
            try:
                devnull = os.open(os.devnull, os.O_RDWR)
                for stream in (0, 1, 2):
                    os.dup2(devnull, stream)
                path = os.pathsep.join(filter(None, (os.defpath, os.environ.get("PATH"))))
                os._exit(Wrapper(config, config.jobs[0], {"PATH": path}).run())
            finally:
                os._exit(os.EX_SOFTWARE)

    def has_ended(self) -> bool:
        """Return whether the wrapper has exited, without waiting."""
        if self._exit_code is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self._exit_code = os.waitstatus_to_exitcode(status)
        return self._exit_code is not None

    def wait(self) -> int | None:
        """Wait for the wrapper to exit, and return its exit code. Raise GuardFailedError if that takes too long."""
        wait_until(self.has_ended, f"the wrapper was still going after {PATIENCE:.0f} s")
        return self._exit_code

    def kill(self) -> None:
        """Kill the wrapper alone, and not the command that it started."""
        if not self.has_ended():
            os.kill(self.pid, signal.SIGKILL)
            self.wait()


class StandIn:
    """A throwaway job that a drill runs in place of the real one.

    It is built from its arguments alone, so that it has no command, file, lock, probe or ping of a real job.
    """

    def __init__(self, folder: str, user: str, command: str, safety: Safety, timeout: float | None = None) -> None:
        self._folder = make_private_folder(folder)
        self._job = Job(
            "drill",
            user,
            state_dir=folder,
            cwd=folder,
            command=command,
            run_key="drill",
            safety=safety,
            timeout=timeout,
            kill_after=0.2,
        )
        self._config = Config(state_dir=folder, jobs=(self._job,))
        self._wrappers: list[WrapperProcess] = []
        self._hold_path = os.path.join(folder, "hold")
        os.mkdir(self._hold_path)

    def start(self) -> WrapperProcess:
        """Start a new wrapper process on this throwaway job, and return it without waiting."""
        wrapper = WrapperProcess(self._config)
        self._wrappers.append(wrapper)
        return wrapper

    def release(self) -> None:
        """Remove the `hold` folder, so that a command which is waiting on it (WAITING_COMMAND) ends."""
        with suppress(FileNotFoundError):
            os.rmdir(self._hold_path)

    def count_starts(self) -> int:
        """Return how often WAITING_COMMAND has begun, by the command's own count."""
        try:
            return read_small(os.path.join(self._folder, "starts")).count("\n")
        except FileNotFoundError:
            return 0

    def report(self) -> JobReport:
        """Return what the board would say of this throwaway job now."""
        return assess_afresh(self._config, self._job).judgement.report

    def __enter__(self) -> "StandIn":
        """Return the stand-in, not yet started. Leaving the block lets its command end, and kills its wrappers."""
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        for wrapper in self._wrappers:
            wrapper.kill()
