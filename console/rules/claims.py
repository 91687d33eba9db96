"""Who is working on a queue entry that is in processing, and whether they are alive."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from math import inf

from console.model.evidence import Evidence, LiveProcess, QueueUser
from console.model.notes import ClaimedEntries, Note, notes_of
from console.model.records import Entry, Liveness, Outcome, Phase, Process, Run
from console.rules.history import RunHistory, is_wrapped_work
from console.rules.liveness import (
    SLACK,
    LifeProof,
    first_with_life,
    is_this_host,
    job_life,
    process_life,
    survivor_proof,
)

UNSEEN_ENTRIES = "*"  # in place of a `claim_key`: a queue could not be read before the run
START_ROUNDING = 1  # seconds by which the start of a process may be out
NO_PROOF = LifeProof(Liveness.UNPROVEN, "nothing shows whether its worker lives")


def claim_key(entry: Entry) -> str:
    """Return a key for one claim of a queue entry, made of the entry's id and the time of the claim, if known."""
    return ascii((entry.id, entry.since))


def entries_in_processing(evidence: Evidence) -> list[Entry]:
    """Return the entries that have been claimed and not finished, from all of the job's queues."""
    return [entry for queue in evidence.queues for entry in queue.items if entry.phase is Phase.RUNNING]


def entries_in_question(evidence: Evidence) -> list[Entry]:
    """Return the entries whose workers must be looked into: those in processing, and any that an action names."""
    named = evidence.named_entries
    if not named:
        return entries_in_processing(evidence)
    entries = (entry for queue in evidence.queues for entry in queue.items)
    return [entry for entry in entries if entry.phase is Phase.RUNNING or entry.id in named]


def recorded_claims(notes: Iterable[Note]) -> dict[str, float | None]:
    """Return, by `claim_key`, the entries that the wrapper last saw in processing.

    Each comes with the start of the failed or crashed run that left it there, or None if no run of ours did.
    """
    recorded = notes_of(ClaimedEntries, notes)
    if not recorded:
        return {}
    return recorded[-1].entries


class Claims:
    """Judges which run claimed each queue entry that is in processing, and whether the entry's worker is alive.

    The runs are indexed once, since a crash may leave thousands of runs and entries.
    """

    def __init__(self, evidence: Evidence, history: RunHistory) -> None:
        self.latest = {run.entry: run for run in history.runs}  # by entry id: the last run that names it
        self._evidence, self._history = evidence, history
        self._processes = evidence.process_evidence
        self._recorded = recorded_claims(evidence.stored.notes)
        self._unclosed_by_entry: dict[str | None, list[Run]] = defaultdict(list)
        for run in history.unclosed:
            self._unclosed_by_entry[run.entry].append(run)
        self._unclosed_without_entry = _one_of_each_kind(self._unclosed_by_entry[None])
        self._has_live_run = any(run.liveness is Liveness.ALIVE for run in history.unclosed)
        self._live_without_entry = [run for run in self._unclosed_by_entry[None] if run.liveness is Liveness.ALIVE]
        wrapped = list(filter(is_wrapped_work, history.runs))
        self._wrapped_by_start = {run.time: run for run in wrapped}
        self._last_crash = _last_if_crashed([*reversed(wrapped), *filter(is_wrapped_work, history.future)])

    def liveness(self, entry: Entry) -> LifeProof:
        """Judge whether anything is still working on an entry that is in processing."""
        from console.rules.owners import life_on_server

        on_server = life_on_server(entry, self._evidence)
        if not self.is_local(entry):  # a worker may go on after it has lost its session
            elsewhere = LifeProof(Liveness.UNPROVEN, f"it was claimed on {entry.host}, which can't be seen from here")
            return first_with_life(on_server, Liveness.ALIVE) or elsewhere
        doubt = self._doubt_about_host(entry)
        owners = [*filter(None, [self._owner_life(entry)]), *on_server]
        owner = first_with_life(owners, Liveness.ALIVE, Liveness.UNPROVEN)
        if owner:
            return owner
        owner = owners[-1] if owners else None
        life = self._life_among_workers(entry, owner) or self._life_on_this_host(entry, owner)
        if life.liveness is Liveness.DEAD and doubt and not on_server:
            return LifeProof(Liveness.UNPROVEN, doubt)
        return life

    def _doubt_about_host(self, entry: Entry) -> str | None:
        from console.rules.owners import doubt_about_host

        return doubt_about_host(entry, self._evidence.job, self._processes.hostname)

    def _life_among_workers(self, entry: Entry, dead_owner: LifeProof | None) -> LifeProof | None:
        """Judge a worker's entry, for which no other live process vouches.

        Return None if the job is no worker, or if the entry has no owner and no worker is up.
        """
        if not self._evidence.job.is_worker:
            return None
        from console.rules.owners import latest_time_held

        if owner := dead_owner or self._life_of_open_record(entry):
            return owner
        others = self._other_workers(entry)
        starts = [other.up_since for other in others]
        if self._is_worker_up:
            starts.append(self._oldest_worker_start)
        elif not _first_alive(others):
            return None
        elif job_life(self._evidence.job, self._processes).liveness is not Liveness.DEAD:
            starts.append(None)
        held_at = latest_time_held(entry, self._evidence)
        if held_at and all(start and start > held_at + START_ROUNDING for start in starts):
            return LifeProof(Liveness.DEAD, "it was claimed before any live worker started")
        return LifeProof(Liveness.UNPROVEN, self._doubt_about_host(entry) or "any live worker may hold it")

    @cached_property
    def _is_worker_up(self) -> bool:
        from console.rules.workers import worker_life

        return worker_life(self._evidence, self._history).liveness is Liveness.ALIVE

    @cached_property
    def _oldest_worker_start(self) -> float | None:
        from console.rules.workers import oldest_worker_start

        return oldest_worker_start(self._evidence, self._history)

    def _life_of_open_record(self, entry: Entry) -> LifeProof | None:
        """Judge an entry by the open records that name it and a process. Return None if none is about this claim."""
        runs = [run for run in self._unclosed_by_entry[entry.id] if run.pid and (entry.since or 0) <= run.time + SLACK]
        proofs = [LifeProof(run.liveness or Liveness.UNPROVEN, run.proof) for run in runs]
        if not self.is_named(entry):  # it has been reset since
            return first_with_life(proofs, Liveness.ALIVE)
        return first_with_life(proofs, Liveness.ALIVE, Liveness.UNPROVEN, Liveness.DEAD)

    def _life_on_this_host(self, entry: Entry, owner: LifeProof | None) -> LifeProof:
        """Judge an entry as if it could only have been claimed on this host. `owner` proves its own owner dead."""
        if working := self._sign_of_work(entry, has_owner=owner is not None):
            return working
        result = owner or self._life_without_owner(entry)
        live_worker = _first_alive(self._other_workers(entry))
        # A child may outlive the process named, and a stepped clock moves the boot.
        if result.liveness is Liveness.DEAD and live_worker:
            return LifeProof(Liveness.UNPROVEN, f"{result.proof}, but {live_worker.proof}")
        return result

    def claimant(self, entry: Entry) -> Run | None:
        """Return the run that last worked on the entry, if that is known and the run is still in the history."""
        if entry.phase is not Phase.RUNNING:  # the last crash says nothing of an entry that it did not leave behind
            return self._naming_run(entry)
        return self._naming_run(entry) or self._wrapped_by_start.get(self.left_by(entry) or 0)

    def left_by(self, entry: Entry) -> float | None:
        """Return the start time of the wrapper's failed or crashed run during which the entry was claimed.

        Return None if no such run is known, or if the entry has been reset since.
        """
        key, crash = claim_key(entry), self._last_crash
        started = self._recorded.get(key)
        if started is not None and not self._was_reset(entry, after=started):
            return started
        was_claimed_earlier = key in self._recorded and started is None
        if key not in self._recorded and not entry.since:
            was_claimed_earlier = UNSEEN_ENTRIES in self._recorded
        if crash is None or was_claimed_earlier or self._was_reset(entry, after=crash.time):
            return None
        if entry.since:
            is_before_run = entry.since < crash.time - SLACK
            is_after_reboot = crash.time < self._processes.boot_time - SLACK < entry.since
            if is_before_run or is_after_reboot:
                return None
        return crash.time

    def was_left_by_try(self, entry: Entry, failed_try: Run) -> bool:
        """Return whether a failed try claimed the entry, going by its record or by one that the job wrote during it."""
        claimant = self.claimant(entry)
        return claimant is not None and claimant.time >= int(failed_try.time)

    def is_held_by_live_run(self, entry: Entry) -> bool:
        """Return whether a run that is provably alive names the entry, or names none and began before the claim."""
        if any(run.liveness is Liveness.ALIVE for run in self._unclosed_by_entry[entry.id]):
            return True
        return any(self._was_claimed_during(entry, run) for run in self._live_without_entry)

    def _was_claimed_during(self, entry: Entry, live_run: Run) -> bool:
        """Return whether the entry went into processing after a live run began. False if that can't be told."""
        if live_run.wrapper and live_run.trigger == "rerun":  # its reset left no entry in processing
            return True
        if entry.since:
            return entry.since >= live_run.time - SLACK
        return bool(live_run.wrapper) and self._recorded.keys().isdisjoint((claim_key(entry), UNSEEN_ENTRIES))

    def has_running_claimant(self, entry: Entry) -> bool:
        """Return whether a run that may have claimed the entry is still going."""
        runs = (*self._unclosed_by_entry[entry.id], *self._unclosed_without_entry)
        return any(run.outcome is Outcome.RUNNING for run in runs)

    def has_lost_its_owner(self, entry: Entry) -> bool:
        """Return whether the entry names a process of this host that is gone."""
        is_here = self.is_local(entry) and not self._doubt_about_host(entry)
        return is_here and bool(entry.pid) and entry.pid not in self._processes.processes

    def is_named(self, entry: Entry) -> bool:
        """Return whether a record of this job says that it was this job which claimed the entry."""
        return self._naming_run(entry) is not None

    def is_local(self, entry: Entry) -> bool:
        """Return whether the entry names this host, or names no host."""
        return is_this_host(entry.host, self._processes)

    def _owner_life(self, entry: Entry) -> LifeProof | None:
        """Judge whether the process whose pid the entry gives is alive. Return None if the entry gives no pid."""
        if not entry.pid or entry.pid < 0:
            return None
        owner = process_life(Process(entry.pid), entry.since, self._processes)
        if owner.liveness is Liveness.ALIVE and entry.since is None and self._is_idle(entry):
            doubt = "may be a newer one: nothing else shows the job at work"
            return LifeProof(Liveness.UNPROVEN, f"{owner.proof}, but {doubt}")
        return owner

    def _is_idle(self, entry: Entry) -> bool:
        """Return whether the job would show signs of running, but shows none, and no other worker sees the entry."""
        if self._has_live_run or self._processes.survivors or self._other_workers(entry):
            return False
        job = self._evidence.job
        liveness = job_life(job, self._processes).liveness
        return liveness is Liveness.DEAD or (liveness is Liveness.UNPROVEN and job.runnable)

    def _other_workers(self, entry: Entry) -> list[QueueUser]:
        """Return the other jobs, and scripts started by hand, that can see the entry and may be running."""
        users = self._processes.queue_users
        return [user for user in users if user.entries is None or entry.location in user.entries]

    def _sign_of_work(self, entry: Entry, *, has_owner: bool) -> LifeProof | None:
        """Return the evidence that this job is, or may be, working on the entry. Return None if there is none.

        `has_owner` says that the entry gives its worker's pid.
        """
        named = self._unclosed_by_entry[entry.id]
        unnamed = self._unclosed_without_entry
        if named or has_owner:  # an old row with no proof either way says nothing of an entry claimed since
            unnamed = [run for run in unnamed if run.outcome is not Outcome.STALE]
        for liveness in (Liveness.ALIVE, Liveness.UNPROVEN):
            for run in (*named, *unnamed):
                if run.liveness is liveness:
                    return LifeProof(liveness, run.proof)
        if proof := survivor_proof(self._evidence):
            return LifeProof(Liveness.UNPROVEN, proof)
        of_job = job_life(self._evidence.job, self._processes)
        if of_job.liveness is Liveness.ALIVE and not self._has_live_run:  # else it is busy with that run's entry
            return of_job
        return None

    def _life_without_owner(self, entry: Entry) -> LifeProof:
        """Judge an entry that names no process, when no run of this job may be working on it."""
        if entry.since and entry.since < self._processes.boot_time - SLACK:
            return LifeProof(Liveness.DEAD, "it was claimed before this boot")
        if proof := self._proof_that_claimant_ended(entry):
            return self._life_after_claimant(entry, proof)
        others = self._other_workers(entry)
        if live_worker := _first_alive(others):
            return LifeProof(Liveness.UNPROVEN if live_worker.overdue else Liveness.ALIVE, live_worker.proof)
        of_job = job_life(self._evidence.job, self._processes)
        if of_job.liveness is Liveness.ALIVE:
            return LifeProof(Liveness.UNPROVEN, f"{of_job.proof}, though its run names another entry")
        if others:
            return LifeProof(Liveness.UNPROVEN, others[0].proof)
        if of_job.liveness is Liveness.DEAD:
            return of_job
        return NO_PROOF

    def _life_after_claimant(self, entry: Entry, proof: str) -> LifeProof:
        """Judge an entry whose claiming run has ended, as `proof` says.

        The answer is dead, unless no record names the entry and some other worker could have claimed it: then it is
        unproven.
        """
        if self.is_named(entry):
            return LifeProof(Liveness.DEAD, proof)
        if others := self._other_workers(entry):  # any of them could have claimed it meanwhile
            worker = _first_alive(others) or others[0]
            return LifeProof(Liveness.UNPROVEN, f"{proof}, but {worker.proof}")
        if stranger := self._later_stranger(entry):
            doubt = f"process {stranger.pid} has started in the job's folder since, and may have claimed it"
            return LifeProof(Liveness.UNPROVEN, f"a run has crashed, but {doubt}")
        return LifeProof(Liveness.DEAD, proof)

    def _later_stranger(self, entry: Entry) -> LiveProcess | None:
        """Return an unknown process in the job's folder that may have claimed the entry, or None.

        The process must have started after the crashed run did, and before the entry was claimed.
        """
        if not self._processes.strangers:
            return None
        crash = self.claimant(entry)
        if crash is None or crash.wrapper is None or crash.outcome is not Outcome.CRASHED:
            return None
        for stranger in self._processes.strangers:
            started_after_claim = entry.since and (stranger.started or 0) > entry.since + SLACK
            if self._started_after(stranger, crash.wrapper, crash.time) and not started_after_claim:
                return stranger
        return None

    def _started_after(self, process: LiveProcess, wrapper: Process, run_start: float) -> bool:
        """Return whether a process is no older than a run: by ticks if both have them, else by the wall clock."""
        if wrapper.boot_id == self._processes.boot_id and wrapper.ticks and process.ticks:
            return process.ticks >= wrapper.ticks
        return (process.started or 0) >= run_start - SLACK

    def _proof_that_claimant_ended(self, entry: Entry) -> str | None:
        """Return words that show that the run which claimed the entry is over, or None if that run is unknown."""
        if run := self._naming_run(entry):
            return run.proof or "the run that claimed it has ended"
        if self.left_by(entry) is not None:
            return "it was claimed during a run that has ended"
        return None

    def _naming_run(self, entry: Entry) -> Run | None:
        """Return the latest run whose record names the entry, unless the entry has been claimed again since."""
        unclosed = self._unclosed_by_entry[entry.id]
        run = unclosed[-1] if unclosed else self.latest.get(entry.id)
        if run is None or (entry.since or 0) > (run.ended or inf) + SLACK:
            return None
        is_open_manifest = bool(unclosed) and run.origin == "manifests"  # a reset would have closed it
        if is_open_manifest or not self._was_reset(entry, after=run.time):
            return run
        return None

    def _was_reset(self, entry: Entry, *, after: float) -> bool:
        """Return whether the entry was last reset later than the time `after`."""
        if after == int(after):  # a record that keeps whole seconds, and seems to precede a reset, may have followed it
            after += 1
        return self._evidence.resets.get(entry.id, 0) > after


def _one_of_each_kind(runs: list[Run]) -> list[Run]:
    """Return only the first run for each distinct pair of liveness and outcome."""
    kinds: dict[object, Run] = {}
    for run in runs:
        kinds.setdefault((run.liveness, run.outcome), run)
    return list(kinds.values())


def _last_if_crashed(wrapped: list[Run]) -> Run | None:
    """Return the run that the wrapper recorded last, whatever the clock said, if that run is unclosed and dead."""
    last = max(wrapped, key=lambda run: run.serial or 0, default=None)
    if last and last.liveness is Liveness.DEAD:
        return last
    return None


def _first_alive(workers: list[QueueUser]) -> QueueUser | None:
    return next((worker for worker in workers if worker.liveness is Liveness.ALIVE), None)
