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

KILL_TIMEOUT = 5.0  # seconds; a process in an uninterruptible read outlasts even KILL
POLL_SECONDS = 0.05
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
    """Return this process's descendants that are outside the session with this id.

    `earlier_children` and their descendants are left out, as is any process whose start time is unknown.
    """
    parents = parent_pids()
    descendants = _with_descendants({os.getpid()}, parents) - {os.getpid()}
    earlier = _with_descendants({child.pid for child in earlier_children}, parents)
    outside = set()
    for pid in descendants - earlier:
        with suppress(OSError):
            if os.getsid(pid) != session:
                outside.add(identify_process(pid))
    return {process for process in outside if process.ticks is not None}  # a pid alone may come to be another's


def processes_of_run(run: Run, known: Iterable[Process] = ()) -> list[LiveProcess]:
    """Return the live processes that certainly belong to a run of the wrapper.

    These count: the `known` processes; the process that the run started last; any process that has the run's id in its
    environment or writes to the run's log; the run's whole session, if it holds any of those; and all their
    descendants.
    """
    if run.group is None or run.group.boot_id != pid_space():
        return []
    parents = parent_pids()
    pids = {process.pid for process in (*known, run.group) if _is_still_running(process)}
    pids |= {pid for pid in parents if _inherits_from_run(pid, run)}
    session = {member.pid for member in group_members(run.group.pid)}
    if session & pids:
        pids |= session
    pids = _with_descendants(pids, parents) - {os.getpid()}
    return list(filter(None, map(live_process, sorted(pids))))


def _is_still_running(process: Process) -> bool:
    """Return whether this very process is alive, and not a later one with its pid."""
    return live_process(process.pid) is not None and identify_process(process.pid) == process


def _inherits_from_run(pid: int, run: Run) -> bool:
    """Return whether a process has inherited the run's id, or its log as output."""
    process = live_process(pid)
    if process is None or _is_older_than_wrapper(process, run):
        return False
    return environment_variable_of(pid, "RUNROLL_RUN_ID") == run.id or _writes_to_log(pid, run)


def _is_older_than_wrapper(process: LiveProcess, run: Run) -> bool:
    """Return whether a process started before the run's wrapper did, or False if either start time is unknown."""
    if run.wrapper is None or run.wrapper.ticks is None or process.ticks is None:
        return False
    return process.ticks < run.wrapper.ticks


def _writes_to_log(pid: int, run: Run) -> bool:
    """Return whether a process's stdout or stderr is a file with the name of the run's log."""
    log_name = os.path.basename(run.log or "?")
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.basename(os.readlink(f"/proc/{pid}/fd/{descriptor}")) == log_name:
                return True
    return False


def _with_descendants(pids: set[int], parents: dict[int, int]) -> set[int]:
    """Return these pids with those of all their descendants, given each process's parent."""
    children = defaultdict(list)
    for pid, parent in parents.items():
        children[parent].append(pid)
    found = set(pids)
    unvisited = list(pids)
    while unvisited:
        new_children = set(children[unvisited.pop()]) - found
        found |= new_children
        unvisited += new_children
    return found


def send_signal(processes: Iterable[LiveProcess], number: int) -> None:
    """Send a signal to each process, and wake any that is stopped so that it sees the signal."""
    for process in processes:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)
            os.kill(process.pid, signal.SIGCONT)


def wait_then_kill(find_processes: ProcessFinder, timeout: float) -> signal.Signals | None:
    """Wait up to `timeout` seconds for processes that were sent TERM to exit, then send KILL.

    Returns the signal that ended them, or None if some live on.
    """
    deadline = time.monotonic() + timeout
    ended_by = signal.SIGTERM
    while alive := find_processes():
        seconds_overdue = time.monotonic() - deadline
        if seconds_overdue > KILL_TIMEOUT:
            return None
        if seconds_overdue >= 0:
            ended_by = signal.SIGKILL
            send_signal(alive, ended_by)  # each time round, since one of them may have forked since the last
        time.sleep(POLL_SECONDS)
    return ended_by
