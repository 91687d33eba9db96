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


def may_be_alive(pid: int | None, recorded_at: float) -> bool:
    """Return whether a record could be of the process that now has its pid, even if its time is far out."""
    return recorded_at >= earliest_live_record() and _has_lived_since(pid, recorded_at + CLOCK_ERROR)


def is_alive(run: Run) -> bool:
    """Return whether a run's process is on this host, and has been since the run began."""
    is_here = not run.host or same_host(run.host, hostname())
    return is_here and _has_lived_since(run.pid, run.time + SLACK)


def _has_lived_since(pid: int | None, time: float) -> bool:
    """Return whether a process with this pid is alive, and had started by this time."""
    if not pid:
        return False
    process = live_process(pid)
    return process is not None and (process.started or 0) <= time
