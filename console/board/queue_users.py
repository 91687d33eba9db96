"""Finding out who else may be working on a job's queue: other jobs, and its own script started by hand."""

from collections.abc import Iterator

from console.board.matching import running_command
from console.board.signs import CommandLines
from console.host.processes import look
from console.model.evidence import Evidence, QueueUser
from console.model.job import Job
from console.model.records import Life, Location
from console.rules.claims import in_processing
from console.rules.history import build_past, limit_of
from console.rules.liveness import Judgement, activity, survivor_proof
from console.rules.schedule import schedule_of


def started_by_hand(job: Job, commands: CommandLines, now: float) -> Iterator[QueueUser]:
    """Find a process that is running the job's command."""
    if not job.runnable:
        return
    for pid in running_command(job, commands()):
        if seen := look(pid):
            overdue = now - (seen.started or now) > limit_of(job, None)
            yield QueueUser(Life.ALIVE, f"process {pid} is running the command of {job.name}", overdue=overdue)
            return


def other_job(evidence: Evidence, commands: CommandLines, now: float) -> Iterator[QueueUser]:
    """Say whether another job that reads the same queue is alive. Nothing is said of one that is provably idle."""
    life, proof = _life_of(evidence, commands, now)
    if life is Life.DEAD:
        return
    doing = "is running" if life is Life.ALIVE else "may be running"
    yield QueueUser(life, f"{evidence.job.name}, which shares the queue, {doing}: {proof}", visible_entries(evidence))


def visible_entries(evidence: Evidence) -> frozenset[Location] | None:
    """Return the entries in processing that a job's own settings select, or None if that can't be told."""
    if evidence.queues and all(queue.report.readable for queue in evidence.queues):
        return frozenset(entry.location for entry in in_processing(evidence))
    return None


def _life_of(evidence: Evidence, commands: CommandLines, now: float) -> Judgement:
    job = evidence.job
    unclosed = build_past(evidence, schedule_of(job), now).unclosed
    signs = [(run.life or Life.UNPROVEN, run.proof) for run in unclosed]
    signs += [(each.life, each.proof) for each in started_by_hand(job, commands, now)]
    if proof := survivor_proof(evidence):
        signs.append((Life.ALIVE, proof))
    signs += [(Life.UNPROVEN, each.report.problems[0]) for each in evidence.readings if not each.report.readable]
    busy = activity(job, evidence.signs)
    if busy[0] is Life.ALIVE or not (job.runnable or job.manifests):
        signs.append(busy)
    for wanted in (Life.ALIVE, Life.UNPROVEN):
        for life, proof in signs:
            if life is wanted:
                return life, proof
    return Life.DEAD, "it is idle"
