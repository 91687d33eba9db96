"""Whether something that was never closed is alive, dead or unproven, and on what evidence."""

from console.model.evidence import Evidence, ProcessEvidence
from console.model.job import Job
from console.model.records import Liveness, Process, Run

SLACK = 5  # seconds by which two honest records of one moment may differ

Judgement = tuple[Liveness, str]


def same_host(one: str, other: str) -> bool:
    """`web1` is `web1.example.com`, but `web1.eu` is not `web1.us`."""
    short, long = sorted((one.lower(), other.lower()), key=len)
    return short == long or long.startswith(short + ".") or "localhost" in (short, long)


def job_life(job: Job, signs: ProcessEvidence) -> Judgement:
    """Whether the job is running at all, by its lock, its `process` and its scheduler."""
    if signs.lock and signs.lock.held:
        return Liveness.ALIVE, signs.lock.proof
    if signs.matches:
        return Liveness.ALIVE, f"process {signs.matches[0].pid} matches {job.process}"
    if signs.active:
        return Liveness.ALIVE, "its scheduler says that it is running"
    if signs.lock and signs.lock.held is False:
        return Liveness.DEAD, signs.lock.proof
    if signs.matches is not None:
        return Liveness.DEAD, f"no process matches {job.process}"
    if signs.active is False:
        return Liveness.DEAD, "its scheduler says that it is idle"
    return (
        Liveness.UNPROVEN,
        signs.lock.proof if signs.lock else "it records no pid, and the job has no lock or process set",
    )


def process_life(process: Process, began: float | None, signs: ProcessEvidence) -> Judgement:
    """`began` is a time by which the process that is meant had started."""
    if process.boot_id and process.boot_id != signs.boot_id:
        if process.boot_id.partition("/")[0] == signs.boot_id.partition("/")[0]:
            return Liveness.UNPROVEN, f"process {process.pid} is in another container, and can't be seen from here"
        return Liveness.DEAD, "the host has restarted since"
    seen = signs.processes.get(process.pid)
    if seen is None:
        if process in signs.groups:
            return Liveness.ALIVE, f"process group {process.pid} still has live members"
        return Liveness.DEAD, f"process {process.pid} is gone"
    if process.ticks is not None and seen.ticks is not None:
        if process.ticks != seen.ticks:
            return Liveness.DEAD, f"process {process.pid} is gone, and a newer one has its number"
    elif began and seen.started and seen.started > began + SLACK:
        return Liveness.UNPROVEN, f"process {process.pid} lives, but seems to be a newer one with the same number"
    return Liveness.ALIVE, f"process {process.pid} is alive"


def failed_but_alive(evidence: Evidence) -> list[Run]:
    """Return the runs that have been recorded as over, though processes that they started live on."""
    survivors = evidence.signs.survivors
    if not survivors:
        return []
    return [run for run in evidence.own.reading.items if run.ended and run.id in survivors]


def survivor_proof(evidence: Evidence) -> str | None:
    """Name a process that has outlived a failed run, if there is one."""
    for run in failed_but_alive(evidence):
        return f"process {evidence.signs.survivors[run.id or ''][0].pid}, which a failed run started, is still alive"
    return None


def processes_of(run: Run) -> list[Process]:
    named = [run.group, run.wrapper, Process(run.pid) if run.pid and run.pid > 0 else None]
    return [process for process in named if process]


def run_life(run: Run, job: Job, signs: ProcessEvidence, *, newest: bool, around: Judgement | None = None) -> Judgement:
    """`around` is the verdict on a run of ours that this record was written during."""
    this_boot = run.wrapper is not None and run.wrapper.boot_id == signs.boot_id  # then the host was only renamed
    if run.host and not this_boot and not same_host(run.host, signs.hostname):
        return Liveness.UNPROVEN, f"it ran on {run.host}, which can't be seen from here"
    began = run.steps[-1].started if run.steps else run.time
    said = [process_life(process, began, signs) for process in processes_of(run)] or ([around] if around else [])
    if run.wrapper and (survivors := signs.survivors.get(run.id or "")):
        said.append((Liveness.ALIVE, f"process {survivors[0].pid}, which it started, is alive"))
    busy = job_life(job, signs)
    if run.wrapper and not this_boot:  # no lock or process of now can be that run's
        newest = False
    for life, proof in [*said, busy] if newest else said:
        if life is Liveness.ALIVE:
            return life, proof
    if said:
        return next((judgement for judgement in said if judgement[0] is Liveness.UNPROVEN), said[0])
    if 0 < run.time < signs.boot_time - SLACK:
        return Liveness.DEAD, "it began before this boot"
    if busy[0] is Liveness.ALIVE:
        return Liveness.UNPROVEN, f"{busy[1]}, but that speaks only for the newest run"
    return busy
