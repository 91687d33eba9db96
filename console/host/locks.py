"""Taking locks. Our lock files are never deleted, and no child inherits one through exec."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from console.model.errors import Refused, RunrollError
from console.model.job import OwnLock

LOCK_TIMEOUT = 30.0


class LockHeldError(Refused):
    """Someone else has the lock."""


def make_private_folder(path: str) -> str:
    """Creates it, and any folder missing above it, for this user alone."""
    if not os.path.isdir(path):
        make_private_folder(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)
    return path


def try_lock(descriptor: int, patience: float = 0, kind: int = fcntl.LOCK_EX) -> bool:
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.01)


@contextmanager
def open_lock_file(state_dir: str, name: str) -> Iterator[int]:
    """An open descriptor, not yet locked. Leaving closes it without unlocking, so a forked child keeps the lock."""
    owner = os.stat(make_private_folder(state_dir)).st_uid
    if owner != os.geteuid():
        raise RunrollError(
            f"{state_dir} belongs to uid {owner}, not to this job's user; give each user a folder of their own, "
            'with state_dir = "~/..." or a {user} in it'
        )
    path = os.path.join(make_private_folder(os.path.join(state_dir, "locks")), name)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def run_lock(state_dir: str, job: str, is_worth_waiting: Callable[[], bool]) -> Iterator[None]:
    """Take the job's lock. Wait for an operator's action, however long, and for a run that `is_worth_waiting` for."""
    with open_lock_file(state_dir, f"{job}.lock") as main:
        if not try_lock(main):
            _wait_for_lock(main, state_dir, job, is_worth_waiting)
        yield


def _wait_for_lock(main: int, state_dir: str, job: str, is_worth_waiting: Callable[[], bool]) -> None:
    """Only one start waits, so that a frequent job's starts do not pile up."""
    with open_lock_file(state_dir, f"{job}.waiting") as waiting:
        while True:
            with open_lock_file(state_dir, f"{job}.action") as action:
                no_action = try_lock(action, kind=fcntl.LOCK_SH)
                if try_lock(main):
                    return
                if no_action and not is_worth_waiting():
                    raise LockHeldError("an earlier run is still going")
            if not try_lock(waiting):
                raise LockHeldError("another start is already waiting for an operator's action to end")
            if try_lock(main, 1):
                return


@contextmanager
def action_lock(state_dir: str, job: str) -> Iterator[int]:
    """One action at a time. A run that finds the job's lock taken asks this one whether to wait."""
    with open_lock_file(state_dir, f"{job}.action") as action:
        if not try_lock(action, LOCK_TIMEOUT):
            raise LockHeldError(f"another action on {job} has held the lock for over {LOCK_TIMEOUT:.0f} s")
        yield action


@contextmanager
def idle_lock(state_dir: str, job: str) -> Iterator[None]:
    """Keeps runs out, for one who has the action lock."""
    with open_lock_file(state_dir, f"{job}.lock") as main:
        if not try_lock(main, 0.2):
            raise LockHeldError(f"a run of {job} holds its lock")
        yield


@contextmanager
def own_flock(lock: OwnLock | None) -> Iterator[bool]:
    """The job's own flock, which keeps an unwrapped job out. Gives whether there was one to take.

    A missing file is made, as the job would make it. A missing folder, as under /run after a boot, is left to the job.
    """
    if lock is None or lock.kind != "flock" or not os.path.isdir(os.path.dirname(lock.path)):
        yield False
        return
    create = 0 if os.path.exists(lock.path) else os.O_CREAT
    descriptor = os.open(lock.path, os.O_RDONLY | os.O_NONBLOCK | create, 0o666)
    try:
        if not try_lock(descriptor):
            raise LockHeldError(f"{lock.path} is held")
        yield True
    finally:
        os.close(descriptor)
