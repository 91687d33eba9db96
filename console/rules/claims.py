"""Who is working on a queue entry that is in processing, and whether they are alive."""

from collections import defaultdict
from collections.abc import Iterable

from console.model.evidence import Evidence, LiveProcess, QueueUser
from console.model.notes import ClaimedEntries, Note, notes_of
from console.model.records import Entry, Liveness, Outcome, Phase, Process, Run
from console.rules.history import NO_WORK, RunHistory
from console.rules.liveness import SLACK, Judgement, job_life, process_life, same_host, survivor_proof

NO_PROOF: Judgement = Liveness.UNPROVEN, "nothing shows whether its worker lives"


def claim_key(entry: Entry) -> str:
    """Return text that differs when an entry is claimed again, if its queue says when it was claimed."""
    return ascii((entry.id, entry.since))


def entries_in_processing(evidence: Evidence) -> list[Entry]:
    return [entry for queue in evidence.queues for entry in queue.items if entry.phase is Phase.RUNNING]


def recorded_claims(notes: Iterable[Note]) -> dict[str, float | None]:
    """Return the entries that the wrapper last saw in processing.

    Each comes with the start of the failed or crashed run that left it there, or None if no run of ours did.
    """
    recorded = notes_of(ClaimedEntries, notes)
    return recorded[-1].entries if recorded else {}


class Claims:
    """Judges a job's entries by its runs. The runs are indexed once, since a crash may leave thousands of both."""

    def __init__(self, evidence: Evidence, past: RunHistory) -> None:
        self._evidence = evidence
        self._open: dict[str | None, list[Run]] = defaultdict(list)
        for run in past.unclosed:
            self._open[run.entry].append(run)
        kinds: dict[object, Run] = {}
        for run in self._open[None]:
            kinds.setdefault((run.life, run.outcome), run)
        self._unnamed = list(kinds.values())  # one of each kind speaks for the rest
        self._any_alive = any(run.life is Liveness.ALIVE for run in past.unclosed)
        self._recorded = recorded_claims(evidence.own.notes)
        wrapped = [run for run in past.runs if run.wrapper and run.outcome not in NO_WORK]
        self._wrapped = {run.time: run for run in wrapped}
        ahead = [run for run in past.future if run.wrapper and run.outcome not in NO_WORK]
        last = max((*reversed(wrapped), *ahead), key=lambda run: run.serial or 0, default=None)
        self._last_crash = last if last and last.life is Liveness.DEAD else None
        self.latest = {run.entry: run for run in past.runs}

    def awaited(self, entry: Entry) -> bool:
        """Return whether a run that may have claimed the entry is still going."""
        return any(run.outcome is Outcome.RUNNING for run in (*self._open[entry.id], *self._unnamed))

    def claimant(self, entry: Entry) -> Run | None:
        """Return the run that left the entry in processing, if that is known and the run is still in the history."""
        return self._naming_run(entry) or self._wrapped.get(self.left_by(entry) or 0)

    def left_by(self, entry: Entry) -> float | None:
        """Return the start of the wrapper's failed or crashed run during which the entry was claimed."""
        key, crash = claim_key(entry), self._last_crash
        started = self._recorded.get(key)
        if started is not None and not self._was_reset(entry, started):
            return started
        is_older = key in self._recorded and started is None
        if crash is None or is_older or self._was_reset(entry, crash.time):
            return None
        boot = self._evidence.signs.boot_time
        if entry.since and (entry.since < crash.time - SLACK or crash.time < boot - SLACK < entry.since):
            return None
        return crash.time

    def life(self, entry: Entry) -> Judgement:
        """Return whether anything is still working on an entry that is in processing."""
        signs = self._evidence.signs
        if entry.host and not same_host(entry.host, signs.hostname):
            return Liveness.UNPROVEN, f"it was claimed on {entry.host}, which can't be seen from here"
        owner = None
        if entry.pid and entry.pid > 0:
            owner = process_life(Process(entry.pid), entry.since, signs)
            if owner[0] is Liveness.ALIVE and entry.since is None and self._is_idle(entry):
                return Liveness.UNPROVEN, f"{owner[1]}, but may be a newer one: nothing else shows the job at work"
            if owner[0] is not Liveness.DEAD:
                return owner
        if working := self._live_work(entry, has_owner=owner is not None):
            return working
        life, proof = owner or self._without_owner(entry)
        alive = next((each for each in self._other_workers(entry) if each.life is Liveness.ALIVE), None)
        if life is Liveness.DEAD and alive:  # a child may outlive the process named, and a stepped clock moves the boot
            return Liveness.UNPROVEN, f"{proof}, but {alive.proof}"
        return life, proof

    def has_lost_its_owner(self, entry: Entry) -> bool:
        """Return whether the entry names a process of this host that is gone."""
        signs = self._evidence.signs
        is_local = not entry.host or same_host(entry.host, signs.hostname)
        return is_local and bool(entry.pid) and entry.pid not in signs.processes

    def is_named(self, entry: Entry) -> bool:
        """Return whether a record of this job says that it was this job which claimed the entry."""
        return self._naming_run(entry) is not None

    def _is_idle(self, entry: Entry) -> bool:
        """Return whether the job has a way to show that it is at work, and neither it nor a sharer shows that."""
        job, signs = self._evidence.job, self._evidence.signs
        if self._any_alive or signs.survivors or self._other_workers(entry):
            return False
        life = job_life(job, signs)[0]
        return life is Liveness.DEAD or (life is Liveness.UNPROVEN and job.runnable)

    def _other_workers(self, entry: Entry) -> list[QueueUser]:
        users = self._evidence.signs.queue_users
        return [each for each in users if each.entries is None or entry.location in each.entries]

    def _live_work(self, entry: Entry, *, has_owner: bool) -> Judgement | None:
        """Return the sign, if there is one, that this job may be working on the entry."""
        named = self._open[entry.id]
        unnamed = self._unnamed
        if named or has_owner:  # an old row with no proof either way says nothing of an entry claimed since
            unnamed = [run for run in unnamed if run.outcome is not Outcome.STALE]
        for life in (Liveness.ALIVE, Liveness.UNPROVEN):
            for run in (*named, *unnamed):
                if run.life is life:
                    return life, run.proof
        if proof := survivor_proof(self._evidence):
            return Liveness.UNPROVEN, proof
        busy = job_life(self._evidence.job, self._evidence.signs)
        return busy if busy[0] is Liveness.ALIVE and not self._any_alive else None

    def _without_owner(self, entry: Entry) -> Judgement:
        """Judge an entry that names no process, when no run of this job may be working on it."""
        signs = self._evidence.signs
        if entry.since and entry.since < signs.boot_time - SLACK:
            return Liveness.DEAD, "it was claimed before this boot"
        others = self._other_workers(entry)
        alive = next((each for each in others if each.life is Liveness.ALIVE), None)
        death = self._claimant_death(entry)
        if death and others and not self.is_named(entry):  # any of them could have claimed it meanwhile
            return Liveness.UNPROVEN, f"{death}, but {(alive or others[0]).proof}"
        if death and (stranger := self._later_stranger(entry)):
            doubt = f"process {stranger.pid} has started in the job's folder since, and may have claimed it"
            return Liveness.UNPROVEN, f"a run has crashed, but {doubt}"
        if death:
            return Liveness.DEAD, death
        if alive:
            return (Liveness.UNPROVEN if alive.overdue else Liveness.ALIVE), alive.proof
        life, proof = job_life(self._evidence.job, signs)
        if life is Liveness.ALIVE:
            return Liveness.UNPROVEN, f"{proof}, though its run names another entry"
        if others:
            return Liveness.UNPROVEN, others[0].proof
        return (life, proof) if life is Liveness.DEAD else NO_PROOF

    def _later_stranger(self, entry: Entry) -> LiveProcess | None:
        """Return a process that may be the claimant, where a crashed run is only assumed to be."""
        signs = self._evidence.signs
        crash = self.claimant(entry) if signs.strangers and not self.is_named(entry) else None
        if crash is None or crash.wrapper is None or crash.outcome is not Outcome.CRASHED:
            return None
        for seen in signs.strangers:
            if crash.wrapper.boot_id == signs.boot_id and crash.wrapper.ticks and seen.ticks:
                is_later = seen.ticks >= crash.wrapper.ticks
            else:
                is_later = (seen.started or 0) >= crash.time - SLACK
            if is_later and not (entry.since and (seen.started or 0) > entry.since + SLACK):
                return seen
        return None

    def _claimant_death(self, entry: Entry) -> str | None:
        """Return the proof that the run which claimed the entry is over, if it is known which run that was."""
        if run := self._naming_run(entry):
            return run.proof or "the run that claimed it has ended"
        if self.left_by(entry) is not None:
            return "it was claimed during a run that has ended"
        return None

    def _naming_run(self, entry: Entry) -> Run | None:
        """Return the latest run whose record names the entry, unless the entry has been claimed again since."""
        named = self._open[entry.id]
        run = named[-1] if named else self.latest.get(entry.id)
        if run is None or (entry.since or 0) > (run.ended or float("inf")) + SLACK:
            return None
        is_open_manifest = bool(named) and run.origin == "manifests"  # a reset would have closed it
        return run if is_open_manifest or not self._was_reset(entry, run.time) else None

    def _was_reset(self, entry: Entry, after: float) -> bool:
        # A record may keep whole seconds, so one that seems to start just before a reset may have followed it.
        leeway = 1 if after == int(after) else 0
        return self._evidence.resets.get(entry.id, 0) > after + leeway
