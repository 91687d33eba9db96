"""Finding and ending every process of a run, including those that left its session."""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from console.host.processes import (
    environment_variable_of,
    group_members,
    identify_process,
    live_process,
    parent_pids,
    pid_space,
)
from console.host.system import LINUX
from console.model.evidence import LiveProcess
from console.model.records import Process, Run

ProcessFinder = Callable[[], list[LiveProcess]]

KILL_PATIENCE = 5.0  # a process in an uninterruptible read outlasts even KILL
PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent exits. Only Linux can."""
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def has_children() -> bool:
    """Return whether this process has a child, without collecting its exit code."""
    if not hasattr(os, "waitid"):
        return os.getpid() in parent_pids().values()
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def own_children() -> set[Process]:
    """Return the children of this process."""
    if not has_children():
        return set()
    return {identify_process(pid) for pid, parent in parent_pids().items() if parent == os.getpid()}


def descendants_outside_session(session: int, earlier_children: Iterable[Process]) -> set[Process]:
    """Return the descendants of this process that are not in a session, nor descend from `earlier_children`."""
    parents = parent_pids()
    earlier = _with_descendants({child.pid for child in earlier_children}, parents)
    found = set()
    for pid in _with_descendants({os.getpid()}, parents) - earlier - {os.getpid()}:
        with suppress(OSError):
            if os.getsid(pid) != session:
                found.add(identify_process(pid))
    return {process for process in found if process.ticks is not None}  # a pid alone may come to be another's


def processes_of_run(run: Run, known: Iterable[Process] = ()) -> list[LiveProcess]:
    """Return the live processes that certainly belong to a run of the wrapper.

    They are the `known` ones, the one that it started last, any that has its id in its environment or writes to its
    log, the rest of its session if any of those is in it, and the descendants of them all.
    """
    if run.group is None or run.group.boot_id != pid_space():
        return []
    parents = parent_pids()
    named = [*known, run.group]
    found = {process.pid for process in named if live_process(process.pid) and identify_process(process.pid) == process}
    found |= {pid for pid in parents if _carries_mark(pid, run)}
    session = {member.pid for member in group_members(run.group.pid)}
    if session & found:
        found |= session
    found = _with_descendants(found, parents) - {os.getpid()}
    return [seen for pid in sorted(found) if (seen := live_process(pid))]


def _carries_mark(pid: int, run: Run) -> bool:
    """Return whether a process has inherited the run's id, or its log as output."""
    seen = live_process(pid)
    if seen is None:
        return False
    earliest = run.wrapper.ticks if run.wrapper else None
    if seen.ticks is not None and earliest is not None and seen.ticks < earliest:
        return False
    if environment_variable_of(pid, "RUNROLL_RUN_ID") == run.id:
        return True
    for stream in (1, 2):
        with suppress(OSError):
            if os.path.basename(os.readlink(f"/proc/{pid}/fd/{stream}")) == os.path.basename(run.log or "?"):
                return True
    return False


def _with_descendants(pids: set[int], parents: dict[int, int]) -> set[int]:
    children = defaultdict(list)
    for pid, parent in parents.items():
        children[parent].append(pid)
    found, waiting = set(pids), list(pids)
    while waiting:
        fresh = set(children[waiting.pop()]) - found
        found |= fresh
        waiting += fresh
    return found


def send_signal(processes: Iterable[LiveProcess], number: int) -> None:
    """Send a signal to each process, and wake any that is stopped so that it sees the signal."""
    for process in processes:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)
            os.kill(process.pid, signal.SIGCONT)


def wait_then_kill(find: ProcessFinder, patience: float) -> signal.Signals | None:
    """Wait for processes that were sent TERM to exit, then send KILL.

    Returns the signal that ended them, or None if some live on.
    """
    deadline = time.monotonic() + patience
    ended_by = signal.SIGTERM
    while alive := find():
        overdue = time.monotonic() - deadline
        if overdue > KILL_PATIENCE:
            return None
        if overdue >= 0:
            ended_by = signal.SIGKILL
            send_signal(alive, ended_by)  # at each look, since one of them may have forked since the last
        time.sleep(0.05)
    return ended_by
