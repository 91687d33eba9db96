"""Finding out who else may be working on a job's queue: other jobs, and its own script started by hand."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from console.host.processes import cwd_of, environment_variable_of, live_process
from console.model.evidence import Evidence, HeldEntries, LiveProcess, QueueUser, ServerEvidence
from console.model.job import Job, Source
from console.model.records import Entry, Liveness, Location, Outcome
from console.records.faults import UnreadableSourceError
from console.records.files import list_files
from console.records.stores import store_for
from console.rules.claims import Claims, entries_in_processing, entries_in_question
from console.rules.facts import build_facts
from console.rules.history import build_history, time_limit
from console.rules.liveness import LifeProof, first_with_life, job_life, survivor_proof
from console.schedule.schedule import schedule_of
from console.status.matching import may_be_working, running_command
from console.status.processes import CommandLines, lost_its_wrapper

ROUNDING = 1  # seconds by which the start of a process may be out


def sharers_of(evidence: Evidence, jobs: Iterable[Job], listed: dict[str, frozenset[str]]) -> tuple[Job, ...]:
    """Return the other jobs that name the same queue or, by any path, read a file with an entry in question.

    `listed` keeps the real files of each path or glob for the length of a refresh.
    """
    ours = _place_keys([entry.location for entry in entries_in_question(evidence)]).values()

    def is_shared(source: Source) -> bool:
        if not source.is_on_disk:
            return any(_may_be_same_records(source, own) for own in evidence.job.queue)
        path = source.path
        if any(path == own.path for own in evidence.job.queue):
            return True
        if path not in listed:
            listed[path] = _real_files(path)
        return not listed[path].isdisjoint(ours)

    others = (job for job in jobs if job.name != evidence.job.name)
    return tuple(job for job in others if any(map(is_shared, job.queue)))


def _may_be_same_records(source: Source, other: Source) -> bool:
    """Return whether a source that is not on disk may hold another's records: by its name, or by that of its table."""
    if source.path == other.path:
        return True
    if not (source.database and other.database):
        return False
    tables = [set(re.findall(r"\w+", (each.records or "").lower())) for each in (source, other)]
    return tables[0] <= tables[1] or tables[1] <= tables[0]  # as "jobs" is within "public.jobs", or a query of it


def _place_keys(locations: Sequence[Location]) -> dict[str, str]:
    """Map the path of each location to text that is the same however its file, or its server, is reached."""
    stores = {location.path: store_for(location.format) for location in locations}
    elsewhere = {path: store.place_key(path) for path, store in stores.items() if not store.traits.is_on_disk}
    return _file_keys(stores.keys() - elsewhere.keys()) | elsewhere


def _real_files(pattern: str) -> frozenset[str]:
    """Return a key from `_file_keys` for each file that a path or glob names."""
    try:
        paths = [file.path for file in list_files(pattern).files]
    except (OSError, UnreadableSourceError):  # it may be gone only while it is replaced
        paths = [pattern]
    return frozenset(_file_keys(paths).values())


def _file_keys(paths: Iterable[str]) -> dict[str, str]:
    """Map each path to text that is the same for every link to its file, symbolic or hard.

    A file with one name goes by that and not by its inode, since a worker may replace it at any moment.
    """
    keys = _real_paths(paths)
    for path in keys:
        with suppress(OSError):
            info = os.stat(path)
            if info.st_nlink > 1:
                keys[path] = f"inode {info.st_ino} of {info.st_dev}"
    return keys


def _real_paths(paths: Iterable[str]) -> dict[str, str]:
    """Map each path to its real path. A folder is resolved once, since it may hold thousands of entries."""
    real_folder = cache(os.path.realpath)
    real = {}
    for path in paths:
        if os.path.islink(path):
            real[path] = os.path.realpath(path)
        else:
            folder, name = os.path.split(path)
            real[path] = os.path.join(real_folder(folder), name)
    return real


def find_strangers(evidence: Evidence, commands: CommandLines) -> Iterator[LiveProcess]:
    """After a crash, find the processes in the job's folder that are old enough to have made the last claim."""
    runs, alive = evidence.stored.reading.items, evidence.process_evidence.processes
    if not any(run.outcome is Outcome.CRASHED or lost_its_wrapper(run, alive) for run in runs):
        return
    files = {entry.location.path for entry in entries_in_question(evidence)}
    changed = max(map(_last_change, files))
    home = os.path.realpath(evidence.job.cwd)
    folders = {home, *map(os.path.dirname, _real_paths(files).values())}
    for pid, argv in commands().items():
        process = live_process(pid)
        if process is None or process.started is None or process.started > changed + ROUNDING:
            continue
        folder = cwd_of(pid) or ""
        is_near = folder in folders or folder.startswith(home + "/")
        if is_near and may_be_working(argv) and not environment_variable_of(pid, "RUNROLL_RUN_ID"):
            yield process


def _last_change(path: str) -> float:
    """Return when a file was last written or moved. SQLite may have written only to its log.

    What is gone, or is no file, may have changed at any time.
    """
    times = []
    for each in (path, os.path.realpath(path) + "-wal"):
        with suppress(OSError):
            times.append(os.stat(each).st_ctime)
    return max(times, default=float("inf"))


def started_by_hand(job: Job, commands: CommandLines, now: float) -> Iterator[QueueUser]:
    """Yield the first live process that is running the job's command, whoever started it, as a user of the queue."""
    if not job.runnable:
        return
    for pid in running_command(job, commands()):
        if process := live_process(pid):
            overdue = now - (process.started or now) > time_limit(job, None)
            yield QueueUser(Liveness.ALIVE, f"process {pid} is running the command of {job.name}", overdue=overdue)
            return


def sharer_at_work(
    evidence: Evidence, visible: frozenset[Location] | None, commands: CommandLines, now: float
) -> Iterator[QueueUser]:
    """Yield a `QueueUser` for the job in `evidence`, which shares our queue, unless that job is provably idle.

    `visible` has our entries in question that the job can see, or is None for all of them.
    """
    liveness, proof = _life_of_sharer(evidence, commands, now)
    if liveness is Liveness.DEAD:
        return
    up_since = None
    if evidence.job.is_worker:
        from console.rules.workers import oldest_worker_start

        up_since = oldest_worker_start(evidence, build_history(evidence, schedule_of(evidence.job), now))
    doing = "is running" if liveness is Liveness.ALIVE else "may be running"
    yield QueueUser(
        liveness, f"{evidence.job.name}, which shares the queue, {doing}: {proof}", visible, up_since=up_since
    )


def ask_servers(evidence: Evidence) -> dict[str, ServerEvidence]:
    """Return what the server of each queue that has one shows of the owners of its entries in processing."""
    claimed = entries_in_processing(evidence)
    servers = {}
    for path, source in {source.path: source for source in evidence.job.queue if not source.is_on_disk}.items():
        entries = [entry for entry in claimed if entry.location.path == path]
        owners = [entry.owner for entry in entries if entry.owner]
        if entries and (found := store_for(entries[0].location.format).ask_about_owners(source, owners)):
            servers[path] = found
    return servers


def visible_entries(theirs: Evidence, ours: Evidence) -> frozenset[Location] | None:
    """Return those of our entries in question that another job's settings select, or None if that can't be told."""
    if not (theirs.queues and all(queue.report.readable for queue in theirs.queues)):
        return None
    return _same_entries(entries_in_question(theirs), ours)


def held_entries(sharers: Iterable[Evidence], ours: Evidence, now: float) -> HeldEntries:
    """Return those of our entries in processing that other jobs have in a live run, or are about to try again."""
    in_live_runs: list[Entry] = []
    awaiting_retry: list[Entry] = []
    for theirs in sharers:
        facts = build_facts(theirs, now, now, probe=lambda run: None)
        claims, entries = Claims(theirs, facts.history), entries_in_processing(theirs)
        in_live_runs += filter(claims.is_held_by_live_run, entries)
        if failed_try := facts.try_awaiting_retry:
            awaiting_retry += [entry for entry in entries if claims.was_left_by_try(entry, failed_try)]
    return HeldEntries(_same_entries(in_live_runs, ours), _same_entries(awaiting_retry, ours))


def _same_entries(theirs: Sequence[Entry], ours: Evidence) -> frozenset[Location]:
    """Return those of our entries in question that are among these, which another job may have read by another path."""
    if not theirs:
        return frozenset()
    their_places = [entry.location for entry in theirs]
    our_places = [entry.location for entry in entries_in_question(ours)]
    real = _place_keys([*their_places, *our_places])
    selected = {(real[place.path], place.address) for place in their_places}
    return frozenset(place for place in our_places if (real[place.path], place.address) in selected)


def _life_of_sharer(evidence: Evidence, commands: CommandLines, now: float) -> LifeProof:
    """Judge whether another job may be at work. Whatever of it can't be read counts as a doubt."""
    job = evidence.job
    unclosed = build_history(evidence, schedule_of(job), now).unclosed
    proofs = [LifeProof(run.liveness or Liveness.UNPROVEN, run.proof) for run in unclosed]
    proofs += [LifeProof(user.liveness, user.proof) for user in started_by_hand(job, commands, now)]
    if proof := survivor_proof(evidence):
        proofs.append(LifeProof(Liveness.ALIVE, proof))
    for reading in evidence.readings:
        if not reading.report.readable:
            proofs.append(LifeProof(Liveness.UNPROVEN, reading.report.problems[0]))
    of_job = job_life(job, evidence.process_evidence)
    would_show_a_run = job.runnable or job.manifests  # as its process, or as an open record
    if of_job.liveness is Liveness.ALIVE or not would_show_a_run:
        proofs.append(of_job)
    return first_with_life(proofs, Liveness.ALIVE, Liveness.UNPROVEN) or LifeProof(Liveness.DEAD, "it is idle")
