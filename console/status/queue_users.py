"""Finding out who else may be working on a job's queue: other jobs, and its own script started by hand."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from console.host.processes import cwd_of, environment_variable_of, live_process
from console.model.evidence import Evidence, LiveProcess, QueueUser
from console.model.job import Job
from console.model.records import Liveness, Location, Outcome
from console.records.faults import UnreadableSourceError
from console.records.files import list_files
from console.rules.claims import entries_in_processing
from console.rules.history import build_history, time_limit
from console.rules.liveness import LifeProof, job_life, survivor_proof
from console.schedule.schedule import schedule_of
from console.status.matching import may_be_working, running_command
from console.status.processes import CommandLines, lost_its_wrapper

ROUNDING = 1  # seconds by which the start of a process may be out


def sharers_of(evidence: Evidence, jobs: Iterable[Job], listed: dict[str, frozenset[str]]) -> tuple[Job, ...]:
    """Return the other jobs that name the same queue or, by any path, read a file with an entry in processing.

    `listed` keeps the real files of each path or glob for the length of a refresh.
    """
    paths = {source.path for source in evidence.job.queue}
    ours = _real_paths({entry.location.path for entry in entries_in_processing(evidence)}).values()

    def is_shared(path: str) -> bool:
        if path in paths:
            return True
        if path not in listed:
            listed[path] = _real_files(path)
        return not listed[path].isdisjoint(ours)

    others = (job for job in jobs if job.name != evidence.job.name)
    return tuple(job for job in others if any(is_shared(source.path) for source in job.queue))


def _real_files(pattern: str) -> frozenset[str]:
    try:
        paths = [file.path for file in list_files(pattern).files]
    except (OSError, UnreadableSourceError):  # it may be gone only while it is replaced
        paths = [pattern]
    return frozenset(_real_paths(paths).values())


def _real_paths(paths: Iterable[str]) -> dict[str, str]:
    """Follow the links in each path. A folder is resolved once, since it may hold thousands of entries."""
    real_folder, real = cache(os.path.realpath), {}
    for path in paths:
        folder, name = os.path.split(path)
        real[path] = os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folder(folder), name)
    return real


def strangers(evidence: Evidence, commands: CommandLines) -> Iterator[LiveProcess]:
    """After a crash, find the processes in the job's folder that are old enough to have made the last claim."""
    runs, alive = evidence.own.reading.items, evidence.signs.processes
    if not any(run.outcome is Outcome.CRASHED or lost_its_wrapper(run, alive) for run in runs):
        return
    files = {entry.location.path for entry in entries_in_processing(evidence)}
    changed = max(map(_last_change, files))
    home = os.path.realpath(evidence.job.cwd)
    folders = {home, *map(os.path.dirname, _real_paths(files).values())}
    for pid, argv in commands().items():
        seen = live_process(pid)
        if seen is None or seen.started is None or seen.started > changed + ROUNDING:
            continue
        folder = cwd_of(pid) or ""
        is_near = folder in folders or folder.startswith(home + "/")
        if is_near and may_be_working(argv) and not environment_variable_of(pid, "RUNROLL_RUN_ID"):
            yield seen


def _last_change(path: str) -> float:
    """Return when a file was last written or moved. SQLite may have written only to its log."""
    times = []
    for each in (path, os.path.realpath(path) + "-wal"):
        with suppress(OSError):
            times.append(os.stat(each).st_ctime)
    return max(times, default=float("inf"))


def started_by_hand(job: Job, commands: CommandLines, now: float) -> Iterator[QueueUser]:
    """Find a process that is running the job's command."""
    if not job.runnable:
        return
    for pid in running_command(job, commands()):
        if seen := live_process(pid):
            overdue = now - (seen.started or now) > time_limit(job, None)
            yield QueueUser(Liveness.ALIVE, f"process {pid} is running the command of {job.name}", overdue=overdue)
            return


def other_job(
    evidence: Evidence, visible: frozenset[Location] | None, commands: CommandLines, now: float
) -> Iterator[QueueUser]:
    """Say whether another job that reads the same queue is alive. Nothing is said of one that is provably idle."""
    life, proof = _life_of(evidence, commands, now)
    if life is Liveness.DEAD:
        return
    doing = "is running" if life is Liveness.ALIVE else "may be running"
    yield QueueUser(life, f"{evidence.job.name}, which shares the queue, {doing}: {proof}", visible)


def visible_entries(theirs: Evidence, ours: Evidence) -> frozenset[Location] | None:
    """Return those of our entries in processing that another job's settings select, or None if that can't be told."""
    if not (theirs.queues and all(queue.report.readable for queue in theirs.queues)):
        return None
    their_places, our_places = ([entry.location for entry in entries_in_processing(each)] for each in (theirs, ours))
    real = _real_paths({place.path for place in (*their_places, *our_places)})
    selected = {(real[place.path], place.address) for place in their_places}
    return frozenset(place for place in our_places if (real[place.path], place.address) in selected)


def _life_of(evidence: Evidence, commands: CommandLines, now: float) -> LifeProof:
    job = evidence.job
    unclosed = build_history(evidence, schedule_of(job), now).unclosed
    signs = [(run.life or Liveness.UNPROVEN, run.proof) for run in unclosed]
    signs += [(each.life, each.proof) for each in started_by_hand(job, commands, now)]
    if proof := survivor_proof(evidence):
        signs.append((Liveness.ALIVE, proof))
    signs += [(Liveness.UNPROVEN, each.report.problems[0]) for each in evidence.readings if not each.report.readable]
    busy = job_life(job, evidence.signs)
    if busy[0] is Liveness.ALIVE or not (job.runnable or job.manifests):
        signs.append(busy)
    for wanted in (Liveness.ALIVE, Liveness.UNPROVEN):
        for life, proof in signs:
            if life is wanted:
                return LifeProof(life, proof)
    return LifeProof(Liveness.DEAD, "it is idle")
