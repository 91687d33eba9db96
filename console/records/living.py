"""Whether the process that a record names may still be there. The rules give the verdict; this only finds the rows."""

from console.host.processes import all_pids, can_see_all_processes, live_process
from console.host.system import boot_time, hostname
from console.model.records import Run
from console.rules.liveness import SLACK, same_host

CLOCK_ERROR = 86400  # seconds by which a wrong zone or a stepped clock may misdate a record


def earliest_live_record() -> float:
    """Return the time before which no record can be of a process that is still alive."""
    return boot_time() - CLOCK_ERROR


def living_pids() -> frozenset[int] | None:
    """Return the pid of every process, or None if other users' are hidden."""
    return frozenset(all_pids()) if can_see_all_processes() else None


def may_be_alive(pid: int | None, written: float) -> bool:
    return written >= earliest_live_record() and _had_started(pid, written + CLOCK_ERROR)


def is_alive(run: Run) -> bool:
    is_here = not run.host or same_host(run.host, hostname())
    return is_here and _had_started(run.pid, run.time + SLACK)


def _had_started(pid: int | None, time: float) -> bool:
    seen = live_process(pid) if pid else None
    return seen is not None and (seen.started or 0) <= time
