"""Asking the host about a job's lock and the processes that its records name."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from console.host.processes import (
    can_see_all_processes,
    group_members,
    has_group,
    identify_process,
    live_process,
    pid_space,
)
from console.host.system import boot_time, hostname, machine_id
from console.host.users import is_current_user
from console.model.evidence import Evidence, LiveProcess, LockStatus, ProcessEvidence
from console.model.job import Job
from console.model.notes import Escaped, Survivors, Waiting
from console.model.records import Entry, Outcome, Process, Run
from console.rules.claims import entries_in_processing
from console.rules.liveness import processes_of
from console.rules.series import unfinished_drivers

CommandLines = Callable[[], Mapping[int, Sequence[str]]]  # returns the arguments of every process, by pid

NOTHING_TO_ASK = ProcessEvidence()


def collect_process_evidence(evidence: Evidence, commands: CommandLines) -> ProcessEvidence:
    """Look at the processes and the lock that could show whether the job's unfinished work is still going."""
    job = evidence.job
    open_runs = [run for reading in evidence.readings for run in reading.items if run.outcome is Outcome.RUNNING]
    entries = entries_in_processing(evidence)
    left_running = left_by_failures(evidence)
    active = evidence.history.active if evidence.history else None
    waiting = _live_wait(evidence)
    has_unfinished_work = waiting or open_runs or entries or left_running or unfinished_drivers(evidence)
    can_show_life = job.lock or job.process or job.is_worker or active is not None
    if not (has_unfinished_work or can_show_life):
        return NOTHING_TO_ASK
    processes = _live_processes(_recorded_pids(evidence, open_runs, entries))
    groups = _groups_without_leader(open_runs, processes)
    if job.is_worker:
        groups |= _groups_of_dead_owners(entries, processes)
    lock = _lock_status(job)
    survivors = dict(_survivors(evidence, left_running, processes))
    matches = _matching_processes(job, commands)
    if job.is_worker and job.runnable:
        matches = _with_command_running(matches, job, commands)
    return ProcessEvidence(
        hostname=hostname(),
        boot_id=pid_space(),
        boot_time=round(boot_time()),
        processes=processes,
        groups=groups,
        lock=lock,
        matches=matches,
        active=active,
        survivors=survivors,
        waiting=waiting,
        former_names=_former_names(evidence),
        other_machines=_other_machines(evidence),
    )


def _former_names(evidence: Evidence) -> frozenset[str]:
    """Return the other names under which this machine has recorded runs.

    In a shared state folder there are none, since a machine's clones have its id, and only their names differ.
    """
    renamed = (run for run in evidence.stored.reading.items if run.machine and run.host != hostname())
    names = frozenset(run.host for run in renamed if run.host and run.machine == machine_id())
    if names and _is_state_shared(evidence.job):
        return frozenset()
    return names


def _other_machines(evidence: Evidence) -> frozenset[str]:
    """Return the ids of the other machines that have open runs in a shared state folder.

    In a local folder there are none: a different id is then this machine's own, from before it was given a new one.
    """
    open_runs = (run for run in evidence.stored.reading.items if run.outcome is Outcome.RUNNING)
    machines = frozenset(run.machine for run in open_runs if run.machine and run.machine != machine_id())
    if machines and _is_state_shared(evidence.job):
        return machines
    return frozenset()


def _is_state_shared(job: Job) -> bool:
    from console.host.mounts import is_on_network_file_system

    return is_on_network_file_system(os.stat(job.state_dir))


def _live_wait(evidence: Evidence) -> Waiting | None:
    """Return the note of a wrapper that is waiting, if that very process is alive and is not this one."""
    for note in evidence.stored.notes_of(Waiting):
        wrapper = note.wait.wrapper
        if wrapper.pid != os.getpid() and live_process(wrapper.pid) and identify_process(wrapper.pid) == wrapper:
            return note
    return None


def _recorded_pids(evidence: Evidence, open_runs: list[Run], entries: list[Entry]) -> set[int]:
    """Return the pids that the open runs, the entries in processing, a series and the scheduler name."""
    pids = {process.pid for run in open_runs for process in processes_of(run)}
    pids |= {entry.pid for entry in entries if entry.pid}
    pids |= {driver.pid for driver in unfinished_drivers(evidence)}
    if evidence.history and evidence.history.pid:
        pids.add(evidence.history.pid)
    return pids


def _live_processes(pids: Iterable[int]) -> dict[int, LiveProcess]:
    """Return those of the processes that are alive, by pid."""
    return {pid: process for pid in pids if (process := live_process(pid))}


def _groups_without_leader(open_runs: list[Run], alive: Mapping[int, LiveProcess]) -> frozenset[Process]:
    """Return the process groups of open runs whose leader is gone, and that still have members."""
    leaders = (run.group for run in open_runs if run.group and run.group.pid not in alive)
    return frozenset(leader for leader in leaders if leader.boot_id == pid_space() and group_members(leader.pid))


def _groups_of_dead_owners(entries: list[Entry], alive: Mapping[int, LiveProcess]) -> frozenset[Process]:
    """Return the entries' owners that are gone, and whose process group lives on, perhaps doing the work."""
    gone = {entry.pid for entry in entries if entry.pid and entry.pid not in alive}
    return frozenset(Process(pid) for pid in gone if has_group(pid) and group_members(pid))


def _with_command_running(
    matches: tuple[LiveProcess, ...] | None, job: Job, commands: CommandLines
) -> tuple[LiveProcess, ...] | None:
    """Add to a worker's `matches` the processes that are running its command. Finding none proves nothing."""
    from console.status.matching import running_command

    running = _live_processes(running_command(job, commands())).values()
    return tuple(dict.fromkeys((*(matches or ()), *running))) or matches


def _lock_status(job: Job) -> LockStatus | None:
    if job.lock is None:
        return None
    from console.host.lock_status import inspect_lock

    return inspect_lock(job.lock)


def left_by_failures(evidence: Evidence) -> dict[str, list[Process]]:
    """Return, by run id, the processes of this boot that outlived a failure, or left a run that was never concluded."""
    own = evidence.stored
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
    """Yield the id and the live processes of each run that has failed or lost its wrapper, if any are alive."""
    for run in evidence.stored.reading.items:
        has_left_processes = run.ended and run.id in left_running
        if run.id and (has_left_processes or lost_its_wrapper(run, alive)):
            from console.host.descendants import processes_of_run

            if found := processes_of_run(run, left_running.get(run.id, ())):
                yield run.id, tuple(found)


def lost_its_wrapper(run: Run, alive: Mapping[int, LiveProcess]) -> bool:
    """Return whether a run is still open, and the `runroll run` that began it is gone."""
    if run.outcome is not Outcome.RUNNING or run.wrapper is None:
        return False
    process = alive.get(run.wrapper.pid)
    return process is None or process.ticks != run.wrapper.ticks


def _matching_processes(job: Job, commands: CommandLines) -> tuple[LiveProcess, ...] | None:
    """Return the live processes that match the job's `process` setting. An empty result proves that none do.

    Return None if the setting is unset, or if nothing matched but a match may be hidden from us or is in doubt.
    """
    if not job.process:
        return None
    from console.status.matching import ProcessMatch, match_process

    matches = {pid: match_process(job.process, pid, argv) for pid, argv in commands().items()}
    found = _live_processes(pid for pid, match in matches.items() if match is ProcessMatch.YES)
    if found:
        return tuple(found.values())
    would_see_it = can_see_all_processes() or is_current_user(job.user)
    if would_see_it and ProcessMatch.MAYBE not in matches.values():
        return ()
    return None
