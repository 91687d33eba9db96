"""Passing planned work, and the run lock under which it was planned, to the wrapper that a job's manager starts.

The lock is never free in between, so nothing can come between a plan's check and its run. Both sides are the job's
user, and they meet at a socket in that user's private folder of locks.
"""

import fcntl
import os
import pickle
import socket
import struct
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from msgspec.structs import replace

from console.host.locks import handover_path
from console.host.processes import identify_process
from console.model.job import Job
from console.model.records import Run
from console.runner.attempt import Attempt
from console.runner.recorder import new_attempt
from console.runner.work import SlotWork

_OFFERED = b"o"
_RECORDED = b"r"
_PEER_CREDENTIALS = struct.Struct("3i")  # pid, uid and gid


class PlannedAttempt(NamedTuple):
    """An attempt that an operator's plan has allowed."""

    work: SlotWork
    run: Run
    forced_steps: Collection[str]

    def execute(self, on_recorded: Callable[[], object]) -> int:
        """Make the attempt in this process, and return its exit code."""
        run = replace(self.run, wrapper=identify_process(os.getpid()))
        return Attempt(self.work, run, forced_steps=self.forced_steps, on_recorded=on_recorded).execute()

    def starting_now(self, environment: Mapping[str, str]) -> "PlannedAttempt":
        """Return the same attempt, dated now, with the environment that its manager has given it."""
        run = replace(self.run, started=new_attempt(self.work, self.run.trigger or "").started)
        return PlannedAttempt(replace(self.work, environment=environment), run, self.forced_steps)


class AttemptOffer:
    """The planner's side. Only the holder of the job's run lock may make one."""

    def __init__(self, job: Job) -> None:
        """Begin to listen for the job's wrapper. Raises OSError."""
        self._job = job
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self._taker: socket.socket | None = None
        with _socket_address(job) as address:
            self._listener.bind(address)
        self._listener.listen()

    def wait_for_taker(self, seconds: float, is_wanted: Callable[[int], bool]) -> bool:
        """Return whether a wrapper with a pid that `is_wanted` came within `seconds`. Any other is turned away."""
        self._listener.settimeout(seconds)
        try:
            connection, _ = self._listener.accept()
        except TimeoutError:
            return False
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
        pid, _, _ = _PEER_CREDENTIALS.unpack(credentials)
        if not is_wanted(pid):
            connection.close()
            return False
        self._taker = connection
        return True

    def hand_over(self, attempt: PlannedAttempt, run_lock: int) -> bool:
        """Send the attempt and the lock to the wrapper that came, and return whether it put the run on record."""
        assert self._taker is not None
        try:
            socket.send_fds(self._taker, [_OFFERED], [run_lock])
            self._taker.sendall(pickle.dumps(attempt))
            self._taker.shutdown(socket.SHUT_WR)
            return self._taker.recv(1) == _RECORDED
        except OSError:
            return False

    def wait_for_end(self) -> None:
        """Wait until the wrapper that took the attempt has finished it, or has died."""
        assert self._taker is not None
        while self._taker.recv(512):
            pass

    def close(self) -> None:
        """Stop listening in this process."""
        self._listener.close()


def remove_offer(job: Job) -> None:
    """Remove the job's socket, which a planner that was killed leaves behind. The caller holds the run lock."""
    with suppress(FileNotFoundError):
        os.unlink(handover_path(job.state_dir, job.name))


def execute_offered(job: Job, environment: Mapping[str, str]) -> tuple[SlotWork, int] | None:
    """Take the attempt that is on offer, and make it under the lock that comes with it.

    Return its work and its exit code, or None if nothing is on offer to this process.
    """
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as planner:
        try:
            with _socket_address(job) as address:
                planner.connect(address)
            _, descriptors, _, _ = socket.recv_fds(planner, len(_OFFERED), 1)
        except OSError:
            return None
        if not descriptors:
            return None
        (run_lock,) = descriptors
        try:
            os.set_inheritable(run_lock, False)
            return _execute_sent(planner, environment)
        finally:
            fcntl.flock(run_lock, fcntl.LOCK_UN)  # for the planner too, which may not have ended yet
            os.close(run_lock)


def _execute_sent(planner: socket.socket, environment: Mapping[str, str]) -> tuple[SlotWork, int] | None:
    """Read the attempt and make it. Return its work and exit code, or None if the planner died while sending it."""

    def say_recorded() -> None:
        with suppress(OSError):  # the planner need not outlive the handover
            planner.send(_RECORDED, socket.MSG_DONTWAIT)

    try:
        with planner.makefile("rb") as stream:
            attempt: PlannedAttempt = pickle.load(stream)
    except (EOFError, pickle.UnpicklingError):
        return None
    exit_code = attempt.starting_now(environment).execute(say_recorded)
    say_recorded()  # it may have ended before any step began
    return attempt.work, exit_code


@contextmanager
def _socket_address(job: Job) -> Iterator[str]:
    """Give a path to the job's socket that is short enough for an address, wherever the state folder is."""
    folder, name = os.path.split(handover_path(job.state_dir, job.name))
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)
