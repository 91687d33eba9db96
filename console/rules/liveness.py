"""Whether something that was never closed is alive, dead or unproven, and on what evidence."""

from typing import NamedTuple

from console.model.evidence import Evidence, ProcessEvidence
from console.model.job import Job
from console.model.records import Liveness, Process, Run

SLACK = 5  # seconds by which two honest records of one moment may differ


class LifeProof(NamedTuple):
    """Whether something is alive, and the words that say how that is known."""

    liveness: Liveness
    proof: str


def first_with_life(proofs: list[LifeProof], *lives: Liveness) -> LifeProof | None:
    """Return the first proof whose liveness is `lives[0]`, else `lives[1]`, and so on. None if no proof fits."""
    return next((each for liveness in lives for each in proofs if each.liveness is liveness), None)


def same_host(one: str, other: str) -> bool:
    """Return whether two names may mean one host: `web1` is `web1.example.com`, but `web1.eu` is not `web1.us`."""
    shorter, longer = sorted((one.lower(), other.lower()), key=len)
    return shorter == longer or longer.startswith(shorter + ".") or "localhost" in (shorter, longer)


def is_this_host(name: str | None, processes: ProcessEvidence) -> bool:
    """Return whether a record's host is this one, by its name now or by a former one. No name means this host."""
    return not name or any(same_host(name, own) for own in (processes.hostname, *processes.former_names))


def job_life(job: Job, processes: ProcessEvidence) -> LifeProof:
    """Judge whether the job is running at all, by its lock, its `process` and its scheduler."""
    lock = processes.lock
    if lock and lock.held:
        return LifeProof(Liveness.ALIVE, lock.proof)
    if processes.matches:
        return LifeProof(Liveness.ALIVE, f"process {processes.matches[0].pid} matches {job.process or 'its command'}")
    if processes.active:
        return LifeProof(Liveness.ALIVE, "its scheduler says that it is running")
    if lock and lock.held is False:
        return LifeProof(Liveness.DEAD, lock.proof)
    if processes.matches is not None:
        return LifeProof(Liveness.DEAD, f"no process matches {job.process}")
    if processes.active is False:
        return LifeProof(Liveness.DEAD, "its scheduler says that it is idle")
    if lock:
        return LifeProof(Liveness.UNPROVEN, lock.proof)
    return LifeProof(Liveness.UNPROVEN, "it records no pid, and the job has no lock or process set")


def process_life(process: Process, began: float | None, processes: ProcessEvidence) -> LifeProof:
    """Judge whether a recorded process is still alive. `began` is a time by which that very process had started."""
    pid = process.pid
    if process.boot_id and process.boot_id != processes.boot_id:
        if process.boot_id.partition("/")[0] == processes.boot_id.partition("/")[0]:
            return LifeProof(Liveness.UNPROVEN, f"process {pid} is in another container, and can't be seen from here")
        return LifeProof(Liveness.DEAD, "the host has restarted since")
    live = processes.processes.get(pid)
    if live is None:
        if process in processes.groups:
            return LifeProof(Liveness.ALIVE, f"process group {pid} still has live members")
        return LifeProof(Liveness.DEAD, f"process {pid} is gone")
    if process.ticks is not None and live.ticks is not None:
        if process.ticks != live.ticks:
            return LifeProof(Liveness.DEAD, f"process {pid} is gone, and a newer one has its number")
    elif began and live.started and live.started > began + SLACK:  # the clock may have been stepped, so it is no proof
        return LifeProof(Liveness.UNPROVEN, f"process {pid} lives, but seems to be a newer one with the same number")
    return LifeProof(Liveness.ALIVE, f"process {pid} is alive")


def run_life(
    run: Run, job: Job, processes: ProcessEvidence, *, newest: bool, around: LifeProof | None = None
) -> LifeProof:
    """Judge whether a run with no recorded end is still alive.

    `newest` says that its source has no later run. `around` is about the run of ours during which it was written.
    """
    is_of_this_boot = run.wrapper is not None and run.wrapper.boot_id == processes.boot_id
    is_from_elsewhere = run.machine in processes.other_machines or not is_this_host(run.host, processes)
    if is_from_elsewhere and not is_of_this_boot:  # else it was only renamed
        return LifeProof(Liveness.UNPROVEN, f"it ran on {run.host}, which can't be seen from here")

    own_proofs = _proofs_about_run(run, processes, around)
    if alive := first_with_life(own_proofs, Liveness.ALIVE):
        return alive
    of_job = job_life(job, processes)
    is_of_another_boot = run.wrapper is not None and not is_of_this_boot  # so no lock or process of now is that run's
    if of_job.liveness is Liveness.ALIVE and newest and not is_of_another_boot:
        return of_job
    if own_proofs:
        return first_with_life(own_proofs, Liveness.UNPROVEN) or own_proofs[0]
    return _life_without_process(run, of_job, processes.boot_time)


def _proofs_about_run(run: Run, processes: ProcessEvidence, around: LifeProof | None) -> list[LifeProof]:
    """Return a proof of life or death for each process that the run names, and one if a child of the run lives.

    If the run names no process, `around` is used: the proof for the wrapper's run during which it was written.
    """
    began = run.steps[-1].started if run.steps else run.time
    proofs = [process_life(process, began, processes) for process in processes_of(run)]
    if around and not proofs:
        proofs.append(around)
    survivors = processes.survivors.get(run.id or "")
    if run.wrapper and survivors:
        proofs.append(LifeProof(Liveness.ALIVE, f"process {survivors[0].pid}, which it started, is alive"))
    return proofs


def _life_without_process(run: Run, of_job: LifeProof, boot_time: float) -> LifeProof:
    """Judge a run that names no process, and that can't claim the job's lock or process as its own."""
    if 0 < run.time < boot_time - SLACK:
        return LifeProof(Liveness.DEAD, "it began before this boot")
    if of_job.liveness is Liveness.ALIVE:
        return LifeProof(Liveness.UNPROVEN, f"{of_job.proof}, but that speaks only for the newest run")
    return of_job


def processes_of(run: Run) -> list[Process]:
    """Return the processes that a run's record names."""
    named = [process for process in (run.group, run.wrapper) if process]
    if run.pid and run.pid > 0:
        named.append(Process(run.pid))
    return named


def failed_but_alive(evidence: Evidence) -> list[Run]:
    """Return the runs that have been recorded as over, though processes that they started live on."""
    survivors = evidence.process_evidence.survivors
    if not survivors:
        return []
    return [run for run in evidence.stored.reading.items if run.ended and run.id in survivors]


def survivor_proof(evidence: Evidence) -> str | None:
    """Return words that name a process which has outlived a failed run, or None if there is no such process."""
    runs = failed_but_alive(evidence)
    if not runs:
        return None
    survivor = evidence.process_evidence.survivors[runs[0].id or ""][0]
    return f"process {survivor.pid}, which a failed run started, is still alive"
