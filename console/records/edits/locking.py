"""Keeping a file's other writers out while a reset changes it.

A producer may take flock or lockf, which on Linux do not see each other, so we take both. Against one that takes
neither, Linux has the lease: it is granted only while no one else has the file open, and makes any `open` wait.

Closing any descriptor of a file drops this process's lockf on it, and our own lease would hold us up too. So nothing
may open the file again while it is held.
"""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto

from console.host.locks import try_lock
from console.host.processes import all_pids
from console.host.system import LINUX
from console.model.errors import RunrollError
from console.model.job import Job
from console.records.edits.update import PATIENCE, EditWorkspace

LEASE_PATIENCE = 1.0  # some keep a file open for good, as `tail -f` does
POLL = 0.001  # a busy producer is without its lock only for moments
LOCK_ROUNDS = 3  # of taking the locks in each order, so that other writers can't make them seem one kind by chance


class _Lease(Enum):
    """What came of asking for a lease."""

    GRANTED = auto()
    OPEN_ELSEWHERE = auto()  # one may be granted later
    UNAVAILABLE = auto()  # none ever is, on this system or to this user


@contextmanager
def locked(path: str, job: Job, mode: int = os.O_RDWR) -> Iterator[int]:
    """Open a file, hold both flock and lockf on it, and yield its descriptor.

    Raises RunrollError if another process keeps the file locked for `PATIENCE` seconds.
    """
    deadline = time.monotonic() + PATIENCE
    while True:
        descriptor = _open_when_not_leased(path, mode, deadline)
        try:
            _wait_for_locks(path, descriptor, job, deadline)
            if names_open_file(path, descriptor):  # the last holder may have renamed another file into its place
                yield descriptor
                return
        finally:
            os.close(descriptor)
        _pause_or_give_up(path, deadline)


@contextmanager
def locked_and_leased(path: str, workspace: EditWorkspace) -> Iterator[int]:
    """Open a file for writing, hold flock, lockf and if possible a lease on it, and yield its descriptor."""
    deadline = None
    while True:
        with locked(path, workspace.job) as descriptor:
            deadline = deadline or time.monotonic() + LEASE_PATIENCE
            if _wait_for_lease(path, descriptor, workspace, deadline):
                yield descriptor
                return


@contextmanager
def flocked(path: str, job: Job) -> Iterator[None]:
    """Hold flock, but not lockf, on a database file, since SQLite uses lockf itself.

    Close the database before leaving the block.
    """
    deadline = time.monotonic() + PATIENCE
    descriptor = _open_when_not_leased(path, os.O_RDONLY, deadline)
    try:
        while not (try_lock(descriptor) or _is_jobs_lock(descriptor, job)):
            _pause_or_give_up(path, deadline)
        try:
            os.lockf(descriptor, os.F_TEST, 1)  # SQLite never locks the first byte
        except OSError:  # the two kinds are one here, so our flock would shut SQLite out
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        yield
    finally:
        os.close(descriptor)


def names_open_file(path: str, descriptor: int) -> bool:
    """Return whether the path still names the open file."""
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def has_unbroken_lease(descriptor: int) -> bool:
    """Return whether we have a lease, and no one has tried to open the file since."""
    if sys.platform != "linux":
        return False
    return fcntl.fcntl(descriptor, fcntl.F_GETLEASE) == fcntl.F_WRLCK


def overwriting_process(path: str) -> int | None:
    """Return the pid of a process that is writing the file as `>` does: at its own offset, not at the end.

    Return None if no such process can be seen, as is always so outside Linux.
    """
    if not LINUX:
        return None
    real_path = os.path.realpath(path)
    for pid in all_pids():
        with suppress(OSError):
            if any(_overwrites(pid, name, real_path) for name in os.listdir(f"/proc/{pid}/fd")):
                return pid
    return None


def _overwrites(pid: int, descriptor: str, real_path: str) -> bool:
    """Return whether a process's descriptor is open on this file only to write, and not to append."""
    try:
        if os.readlink(f"/proc/{pid}/fd/{descriptor}") != real_path:
            return False
        with open(f"/proc/{pid}/fdinfo/{descriptor}") as info:
            flags = int(info.read().partition("flags:")[2].split()[0], 8)
    except OSError:
        return False
    return flags & (os.O_ACCMODE | os.O_APPEND) == os.O_WRONLY


def _open_when_not_leased(path: str, mode: int, deadline: float) -> int:
    """Open a file and return its descriptor, waiting until `deadline` for another process's lease to end."""
    while True:
        try:
            return os.open(path, mode | os.O_NONBLOCK | os.O_NOCTTY)
        except BlockingIOError:  # another reset has a lease on it
            _pause_or_give_up(path, deadline)


def _pause_or_give_up(path: str, deadline: float) -> None:
    """Sleep for a moment. Raises RunrollError instead once the deadline has passed."""
    if time.monotonic() > deadline:
        raise RunrollError(f"{path} was not changed: another process kept it locked for {PATIENCE} s; try again")
    time.sleep(POLL)


def _wait_for_locks(path: str, descriptor: int, job: Job, deadline: float) -> None:
    """Take both kinds of lock. Neither is held while waiting, as a producer may take the two in either order."""
    while not _try_both_locks(descriptor, job):
        _pause_or_give_up(path, deadline)


def _try_both_locks(descriptor: int, job: Job) -> bool:
    """Try to take flock and lockf, in each order, and return whether other writers are now kept out.

    If the file is the job's own lock, the action already holds its flock, so only lockf decides, and only on Linux.
    """
    if _is_jobs_lock(descriptor, job):  # then the action has its flock, on another descriptor
        try_lock(descriptor)  # unless this file has been renamed into place since
        return _try_lockf(descriptor) or not LINUX
    for _ in range(LOCK_ROUNDS):
        if not _try_lockf(descriptor):
            return False
        if try_lock(descriptor):
            return True
        fcntl.lockf(descriptor, fcntl.LOCK_UN)
        if not try_lock(descriptor):
            return False
        if _try_lockf(descriptor):
            return True
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    # Each lock is free, yet in the way of the other. On macOS and NFS the two kinds are one, so either keeps both out.
    return try_lock(descriptor)


def _try_lockf(descriptor: int) -> bool:
    """Try to take lockf without waiting, and return whether it was taken.

    A read-only descriptor gets a shared lock, which still conflicts with every writer's.
    """
    is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    kind = fcntl.LOCK_SH if is_read_only else fcntl.LOCK_EX
    try:
        fcntl.lockf(descriptor, kind | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _is_jobs_lock(descriptor: int, job: Job) -> bool:
    """Return whether the open file is the very one on which the job takes its own flock."""
    return job.lock is not None and job.lock.kind == "flock" and names_open_file(job.lock.path, descriptor)


def _wait_for_lease(path: str, descriptor: int, workspace: EditWorkspace, deadline: float) -> bool:
    """Try for a lease until the deadline. Return False if the file was replaced meanwhile, and otherwise True.

    True does not mean that a lease was granted. Either way, flock and lockf are held on return.
    """
    job = workspace.job
    while _try_lease(descriptor) is _Lease.OPEN_ELSEWHERE:
        if not workspace.waits_for_lease or _is_jobs_lock(descriptor, job):  # which the action itself holds open
            break
        workspace.waits_for_lease = time.monotonic() < deadline
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # whoever has it open may be waiting for one of these
        fcntl.lockf(descriptor, fcntl.LOCK_UN)
        time.sleep(POLL)
        _wait_for_locks(path, descriptor, job, time.monotonic() + PATIENCE)
        if not names_open_file(path, descriptor):
            return False
    return True


def _try_lease(descriptor: int) -> _Lease:
    """Ask once for a lease on the open file."""
    if sys.platform != "linux":
        return _Lease.UNAVAILABLE
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # news of another's `open` is SIGIO, which would kill us
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except BlockingIOError:
        return _Lease.OPEN_ELSEWHERE
    except OSError:  # only the file's owner, or root, may have one
        return _Lease.UNAVAILABLE
    return _Lease.GRANTED
