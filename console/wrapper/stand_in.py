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
HELD = "echo >> starts; n=0; while [ -e hold ] && [ $n -lt 1200 ]; do sleep 0.05; n=$((n + 1)); done"


class GuardFailedError(Exception):
    """A guard did not do what it should."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise GuardFailedError(otherwise)


def wait_until(condition: Callable[[], object], otherwise: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        expect(time.monotonic() < deadline, otherwise)
        time.sleep(0.01)


class Instance:
    """One `run`. Forked, since a job's user may be unable to start the interpreter that root installed."""

    def __init__(self, config: Config) -> None:
        self._code: int | None = None
        self.pid = os.fork()
        if self.pid == 0:
            try:
                nothing = os.open(os.devnull, os.O_RDWR)
                for stream in (0, 1, 2):
                    os.dup2(nothing, stream)
                path = os.pathsep.join(filter(None, (os.defpath, os.environ.get("PATH"))))
                os._exit(Wrapper(config, config.jobs[0], {"PATH": path}).run())
            finally:
                os._exit(os.EX_SOFTWARE)

    def ended(self) -> bool:
        if self._code is None and (status := os.waitpid(self.pid, os.WNOHANG))[0]:
            self._code = os.waitstatus_to_exitcode(status[1])
        return self._code is not None

    def exit_code(self) -> int | None:
        wait_until(self.ended, f"the wrapper was still going after {PATIENCE:.0f} s")
        return self._code

    def kill(self) -> None:
        if not self.ended():
            os.kill(self.pid, signal.SIGKILL)
            self.exit_code()


class StandIn:
    """Built from these arguments alone, so that no command, file, lock, probe or ping of a real job can reach it."""

    def __init__(self, folder: str, user: str, command: str, safety: Safety, timeout: float | None = None) -> None:
        self._folder = make_private_folder(folder)
        self._job = Job(
            "drill", user, state_dir=folder, cwd=folder, command=command, run_key="drill", safety=safety,
            timeout=timeout, kill_after=0.2,
        )  # fmt: skip
        self._config = Config(state_dir=folder, jobs=(self._job,))
        self._instances: list[Instance] = []
        self._hold = os.path.join(folder, "hold")
        os.mkdir(self._hold)

    def start(self) -> Instance:
        self._instances.append(Instance(self._config))
        return self._instances[-1]

    def release(self) -> None:
        """Lets its command end."""
        with suppress(FileNotFoundError):
            os.rmdir(self._hold)

    def starts(self) -> int:
        """How often its command has begun, by the command's own count."""
        with suppress(FileNotFoundError):
            return read_small(os.path.join(self._folder, "starts")).count("\n")
        return 0

    def report(self) -> JobReport:
        return assess_afresh(self._config, self._job).judged.report

    def __enter__(self) -> "StandIn":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        for instance in self._instances:
            instance.kill()
