"""Whether a job that should always be up is up, and since when."""

from collections.abc import Iterator

from console.model.evidence import Evidence
from console.model.records import Liveness, Run
from console.rules.history import RunHistory
from console.rules.liveness import LifeProof, job_life


def worker_life(evidence: Evidence, history: RunHistory) -> LifeProof:
    """Judge whether a worker is up on this host, by its lock, its processes, its scheduler and its open runs."""
    of_job = job_life(evidence.job, evidence.process_evidence)
    if of_job.liveness is Liveness.ALIVE:
        return of_job
    if live := _live_runs(history):
        return LifeProof(Liveness.ALIVE, live[0].proof)
    has_run_in_doubt = any(run.liveness is Liveness.UNPROVEN for run in history.unclosed)
    if of_job.liveness is Liveness.UNPROVEN and evidence.wrapped and not has_run_in_doubt:
        return LifeProof(Liveness.DEAD, "no run of it is going")
    return of_job


def oldest_worker_start(evidence: Evidence, history: RunHistory) -> float | None:
    """Return when the oldest of a worker's live processes started. Return None unless the start of each is known.

    An open record in the job's own files shows one process, and does not show that there is no other.
    """
    is_wrapped = any(run.wrapper for run in _live_runs(history))
    if not is_wrapped and job_life(evidence.job, evidence.process_evidence).liveness is not Liveness.ALIVE:
        return None
    starts = list(_starts(evidence, history))
    return None if None in starts else min(filter(None, starts), default=None)


def _starts(evidence: Evidence, history: RunHistory) -> Iterator[float | None]:
    """Yield the start of all that shows a worker alive, or None where that is not known."""
    processes = evidence.process_evidence

    def start_of(pid: int | None) -> float | None:
        process = processes.processes.get(pid or 0)
        return process.started if process else None

    yield from (process.started for process in processes.matches or ())
    yield from (process.started for survivors in processes.survivors.values() for process in survivors)
    if processes.lock and processes.lock.held:
        yield from [holder.started for holder in processes.lock.holders] or [None]
    if processes.active and evidence.history:
        yield start_of(evidence.history.pid)
    for run in _live_runs(history):
        yield start_of(run.pid) if run.pid else run.time


def _live_runs(history: RunHistory) -> list[Run]:
    return [run for run in history.unclosed if run.liveness is Liveness.ALIVE]
