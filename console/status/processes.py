"""Asking the host about a job's lock and the processes that its records name."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from console.host.processes import can_see_all_processes, group_members, live_process, pid_space
from console.host.system import boot_time, hostname
from console.host.users import is_current_user
from console.model.evidence import Evidence, LiveProcess, ProcessEvidence
from console.model.job import Job
from console.model.notes import Escaped, Survivors
from console.model.records import Outcome, Process, Run
from console.rules.claims import entries_in_processing
from console.rules.liveness import processes_of

QUIET = ProcessEvidence()
CommandLines = Callable[[], Mapping[int, Sequence[str]]]


def collect_process_evidence(evidence: Evidence, commands: CommandLines) -> ProcessEvidence:
    """Look at the processes and the lock that could show whether the job's unfinished work is still going."""
    job, history = evidence.job, evidence.history
    runs = [run for reading in evidence.readings for run in reading.items if run.outcome is Outcome.RUNNING]
    entries = entries_in_processing(evidence)
    active = history.active if history else None
    left_running = left_by_failures(evidence)
    if not (runs or entries or job.lock or job.process or left_running or active is not None):
        return QUIET
    pids = {process.pid for run in runs for process in processes_of(run)}
    pids |= {entry.pid for entry in entries if entry.pid}
    if history and history.pid:
        pids.add(history.pid)
    processes = {pid: seen for pid in pids if (seen := live_process(pid))}
    leaders = (run.group for run in runs if run.group and run.group.pid not in processes)
    groups = frozenset(leader for leader in leaders if leader.boot_id == pid_space() and group_members(leader.pid))
    lock = None
    if job.lock:
        from console.host.lock_status import inspect_lock

        lock = inspect_lock(job.lock)
    survivors = dict(_survivors(evidence, left_running, processes))
    matches = _matches(job, commands)
    return ProcessEvidence(
        hostname(), pid_space(), round(boot_time()), processes, groups, lock, matches, active, survivors
    )


def left_by_failures(evidence: Evidence) -> dict[str, list[Process]]:
    """Return, by run id, the processes of this boot that outlived a failure, or left a run that was never concluded."""
    own = evidence.own
    noted = [(note.run_id, note.processes) for note in own.notes_of(Survivors)]
    for note in own.notes_of(Escaped):
        outcomes = (run.outcome for run in own.reading.items if run.id == note.run.run_id)
        if next(outcomes, None) in (Outcome.RUNNING, Outcome.CRASHED):
            noted.append((note.run.run_id, note.run.processes))
    left: dict[str, list[Process]] = {}
    for run_id, processes in noted:
        if processes[0].boot_id == pid_space():
            left.setdefault(run_id, []).extend(processes)
    return left


def _survivors(
    evidence: Evidence, left_running: Mapping[str, list[Process]], alive: Mapping[int, LiveProcess]
) -> Iterator[tuple[str, tuple[LiveProcess, ...]]]:
    """Find what is left of each run that has failed, or has lost its wrapper."""
    for run in evidence.own.reading.items:
        if run.id and ((run.ended and run.id in left_running) or lost_its_wrapper(run, alive)):
            from console.host.descendants import processes_of_run

            if found := processes_of_run(run, left_running.get(run.id, ())):
                yield run.id, tuple(found)


def lost_its_wrapper(run: Run, alive: Mapping[int, LiveProcess]) -> bool:
    if run.outcome is not Outcome.RUNNING or run.wrapper is None:
        return False
    seen = alive.get(run.wrapper.pid)
    return seen is None or seen.ticks != run.wrapper.ticks


def _matches(job: Job, commands: CommandLines) -> tuple[LiveProcess, ...] | None:
    """Return the processes that `process` describes, or None if it can't be told that there are none."""
    if not job.process:
        return None
    from console.status.matching import ProcessMatch, match_process

    verdicts = {pid: match_process(job.process, pid, argv) for pid, argv in commands().items()}
    found = tuple(
        seen for pid, verdict in verdicts.items() if verdict is ProcessMatch.YES and (seen := live_process(pid))
    )
    sees_all = can_see_all_processes() or is_current_user(job.user)
    return found if found or (sees_all and ProcessMatch.MAYBE not in verdicts.values()) else None
