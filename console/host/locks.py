"""Taking locks. Our lock files are never deleted, and no child inherits one through exec.

Each job has three in its state folder:

    JOB.lock     is held by a run, or by an action that must keep runs out
    JOB.action   is held by an operator's action
    JOB.waiting  is held by the one start that may wait for JOB.lock

While an action waits to pass JOB.lock to the wrapper in a job's service, it listens at the socket JOB.offer.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from console.model.errors import Refused, RunrollError
from console.model.job import OwnLock

LOCK_TIMEOUT = 30.0  # seconds
RETRY_SECONDS = 0.01

_idle_locks: dict[tuple[str, str], int] = {}  # the descriptors that `idle_lock` holds, by state folder and job


class LockHeldError(Refused):
    """Someone else has the lock."""


def make_private_folder(path: str) -> str:
    """Create a folder, and any that is missing above it, for this user alone. Return its path."""
    if not os.path.isdir(path):
        make_private_folder(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)
    return path


def try_lock(descriptor: int, timeout: float = 0, kind: int = fcntl.LOCK_EX) -> bool:
    """Try for up to `timeout` seconds to flock an open file. Return whether the lock was taken."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(RETRY_SECONDS)


@contextmanager
def open_lock_file(state_dir: str, name: str) -> Iterator[int]:
    """Open one of a state folder's lock files, creating it if need be, and give its descriptor, not yet locked.

    Leaving closes it without unlocking, so a forked child keeps the lock.
    """
    make_private_folder(state_dir)
    owner = os.stat(state_dir).st_uid
    if owner != os.geteuid():
        raise RunrollError(
            f"{state_dir} belongs to uid {owner}, not to this job's user; give each user a folder of their own, "
            'with state_dir = "~/..." or a {user} in it'
        )
    folder = make_private_folder(os.path.join(state_dir, "locks"))
    descriptor = os.open(os.path.join(folder, name), os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def run_lock(state_dir: str, job: str, is_worth_waiting: Callable[[], bool]) -> Iterator[None]:
    """Hold the job's lock for a run, or raise LockHeldError.

    This waits for an operator's action, however long that takes, and for another run while `is_worth_waiting` says so.
    """
    with open_lock_file(state_dir, f"{job}.lock") as job_file:
        if not try_lock(job_file):
            _wait_for_job_lock(job_file, state_dir, job, is_worth_waiting)
        yield


def _wait_for_job_lock(job_file: int, state_dir: str, job: str, is_worth_waiting: Callable[[], bool]) -> None:
    """Wait for the lock on `job_file`, and take it.

    Raises LockHeldError if another run has the lock and is not worth waiting for, or if another start is already
    waiting. Only one start may wait, so that a frequent job's starts do not pile up.
    """
    with open_lock_file(state_dir, f"{job}.waiting") as waiting_file:
        while True:
            with open_lock_file(state_dir, f"{job}.action") as action_file:
                # While this shared lock is held no action can begin, so whoever has the job's lock is a run.
                is_free_of_actions = try_lock(action_file, kind=fcntl.LOCK_SH)
                if try_lock(job_file):
                    return
                if is_free_of_actions and not is_worth_waiting():
                    raise LockHeldError("an earlier run is still going")
            if not try_lock(waiting_file):
                raise LockHeldError("another start is already waiting for an operator's action to end")
            if try_lock(job_file, timeout=1):
                return


@contextmanager
def action_lock(state_dir: str, job: str) -> Iterator[int]:
    """Hold the lock that allows one action on a job at a time, and give its descriptor, or raise LockHeldError."""
    with open_lock_file(state_dir, f"{job}.action") as action_file:
        if not try_lock(action_file, LOCK_TIMEOUT):
            raise LockHeldError(f"another action on {job} has held the lock for over {LOCK_TIMEOUT:.0f} s")
        yield action_file


@contextmanager
def idle_lock(state_dir: str, job: str) -> Iterator[None]:
    """Hold the job's lock to keep runs out, or raise LockHeldError. The caller holds the action lock."""
    with open_lock_file(state_dir, f"{job}.lock") as job_file:
        if not try_lock(job_file, timeout=0.2):
            raise LockHeldError(f"a run of {job} holds its lock")
        _idle_locks[state_dir, job] = job_file
        try:
            yield
        finally:
            _idle_locks.pop((state_dir, job), None)


def held_run_lock(state_dir: str, job: str) -> int:
    """Return the descriptor by which `idle_lock` holds the job's lock. Whoever is sent a copy holds the lock too."""
    return _idle_locks[state_dir, job]


def handover_path(state_dir: str, job: str) -> str:
    """Return the path of the socket at which an action offers the job's lock."""
    return os.path.join(state_dir, "locks", f"{job}.offer")


@contextmanager
def own_flock(lock: OwnLock | None) -> Iterator[bool]:
    """Hold the flock that a job takes for itself, which keeps an unwrapped job from starting.

    Gives True if the lock was taken, and False if the job has no flock or its folder is missing, as under /run after a
    boot. Raises LockHeldError if the lock is held. A missing file is made, as the job would make it.
    """
    if lock is None or lock.kind != "flock" or not os.path.isdir(os.path.dirname(lock.path)):
        yield False
        return
    flags = os.O_RDONLY | os.O_NONBLOCK
    if not os.path.exists(lock.path):  # Linux may refuse O_CREAT on another user's file in a folder like /tmp
        flags |= os.O_CREAT
    descriptor = os.open(lock.path, flags, 0o666)
    try:
        if not try_lock(descriptor):
            raise LockHeldError(f"{lock.path} is held")
        yield True
    finally:
        os.close(descriptor)
