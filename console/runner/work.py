"""One slot's work: its key, what has been tried under that key, and what the probes find."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

from console.model.job import Job, JobType, Probe
from console.model.notes import Mark
from console.model.plan import ProbeResult
from console.model.records import FAILURES, SUCCESSES, Liveness, Outcome, Run
from console.rules.claims import UNSEEN_ENTRIES, Claims, claim_key, entries_in_processing, recorded_claims
from console.rules.history import NO_WORK, was_written_before
from console.rules.liveness import SLACK, run_life
from console.rules.memory import is_stand_in
from console.rules.placeholders import values_for
from console.rules.repeat import (
    LONGEST_KEY_PERIOD,
    StepDecision,
    decide_steps,
    earliest_start,
    has_finished_a_step,
    started_attempts,
)
from console.rules.waiting_words import was_seen
from console.schedule.calendar import DAY
from console.schedule.schedule import schedule_of
from console.state.reader import StateReader
from console.status.assessment import Assessment


class SlotWork(Struct, frozen=True):
    """One piece of a job's work, usually a slot's, with its run key, its environment and the attempts so far."""

    job: Job
    slot: float | None
    stands_for: float  # the slot or, for a job with none, when its first attempt began
    key: str
    attempts: list[Run]  # oldest first
    entry: str | None  # the queue entry that an attempt worked on
    environment: Mapping[str, str]
    claims: Mapping[str, float | None] = {}  # the entries that are in processing before it starts
    from_step: str | None = None  # where an operator chose to start
    why_not_the_latest: str | None = None  # if set, its success would not show that the job is well
    lost_runs: tuple[Run, ...] = ()  # to be stored before it starts, since its start removes the sign of them
    steps_reused: frozenset[str] = frozenset()  # those that other work has run since its last attempt
    mark: Mark | None = None  # a person's word that it is settled

    def variables(self, run_id: str = "", seconds_late: float = 0, result_path: str = "/dev/null") -> dict[str, str]:
        """Return the whole environment of a command or a probe."""
        values = values_for(self.job, self.stands_for)
        return {
            **self.environment,
            "RUNROLL_JOB": self.job.name,
            "RUNROLL_RUN_ID": run_id,
            "RUNROLL_KEY": self.key,
            "RUNROLL_SLOT": values["slot"],
            "RUNROLL_DATE": values["date"],
            "RUNROLL_LATE_SECONDS": str(int(max(seconds_late, 0))),
            "RUNROLL_ENTRY": self.entry or "",
            "RUNROLL_RESULT": result_path,
        }

    def ask_probes(
        self, probes: Sequence[Probe], variables: Mapping[str, str] | None = None, *, fresh_since: float | None = None
    ) -> ProbeResult | None:
        """Run the probes, and return their joint answer on whether this work is done. Return None for no probes.

        A `fresh` file must have been written since `fresh_since`, which by default is when this work first began.
        """
        if not probes:
            return None
        from console.status.probes import run_probes

        values = values_for(self.job, self.stands_for, self.entry) | {"key": self.key}
        return run_probes(probes, self.job, values, variables or self.variables(), fresh_since or self._began_at())

    def _began_at(self) -> float | None:
        """Return when the first attempt began. With none, return its slot if it was found done, and else None."""
        if started := started_attempts(self.attempts):
            return min(map(earliest_start, started))
        return self.stands_for if self.attempts else None

    def decide_steps(self) -> list[StepDecision]:
        """Ask each step's probes, and decide whether an attempt would run it now, and whether that is safe."""
        results = [self.ask_probes(step.done_when) for step in self.job.steps]
        return decide_steps(self.job, self.attempts, results, self.from_step, self.steps_reused)


def work_for_slot(assessment: Assessment, slot: float, environment: Mapping[str, str]) -> SlotWork:
    """Return the work of one of the job's slots."""
    return _work_with_attempts(assessment, environment, slot=slot, stands_for=slot)


def work_for_run(assessment: Assessment, run: Run, environment: Mapping[str, str]) -> SlotWork:
    """Return the work that a run was an attempt at."""
    if run.slot:
        return work_for_slot(assessment, run.slot, environment)
    job = assessment.evidence.job
    key = _key_of(run, job)
    attempts = (each for each in assessment.judgement.history.runs if not each.skip and _key_of(each, job) == key)
    first_attempt = next(attempts, run)
    return _work_with_attempts(assessment, environment, slot=None, stands_for=first_attempt.time, key=key)


def new_work(assessment: Assessment, now: float, environment: Mapping[str, str]) -> SlotWork:
    """Return the work of a start at `now`, for a job with no slots.

    Where the key is made from the start, each run is new work, even in the same second as the last.
    """
    if "{slot}" not in assessment.evidence.job.run_key:
        return _work_with_attempts(assessment, environment, slot=None, stands_for=now)
    return SlotWork(
        job=assessment.evidence.job,
        slot=None,
        stands_for=now,
        key=_unused_key(assessment, now),
        attempts=[],
        entry=None,
        environment=environment,
        claims=current_claims(assessment),
        lost_runs=assessment.evidence.lost_runs,
    )


def _unused_key(assessment: Assessment, now: float) -> str:
    """Return the run key for a start at `now`, with a suffix like "-2" if other runs have used that key."""
    key = values_for(assessment.evidence.job, now)["key"]
    used_keys = {run.key for run in assessment.evidence.stored.reading.items if run.key and not run.skip}
    times_used = sum(used == key or used.startswith(f"{key}-") for used in used_keys)
    return f"{key}-{times_used + 1}" if times_used else key


def _work_with_attempts(
    assessment: Assessment,
    environment: Mapping[str, str],
    *,
    slot: float | None,
    stands_for: float,
    key: str | None = None,
) -> SlotWork:
    """Build the SlotWork for a slot or key, with the earlier attempts at it that the job's history shows."""
    job = assessment.evidence.job
    identity = _WorkIdentity(job, slot, stands_for, key or values_for(job, stands_for)["key"])
    attempts = _find_attempts(assessment, identity)
    return SlotWork(
        job=job,
        slot=slot,
        stands_for=stands_for,
        key=identity.key,
        attempts=attempts,
        entry=next((run.entry for run in reversed(attempts) if run.entry), None),
        environment=environment,
        claims=current_claims(assessment),
        why_not_the_latest=_why_not_the_latest(assessment, slot),
        lost_runs=assessment.evidence.lost_runs,
        steps_reused=_steps_reused(assessment, identity.key, attempts),
        mark=_mark_on(assessment, identity, attempts),
    )


class _WorkIdentity(Struct, frozen=True):
    """The job, slot, time and run key that identify one piece of work, for finding the attempts at it."""

    job: Job
    slot: float | None
    stands_for: float
    key: str

    def includes(self, run: Run) -> bool:
        """Return whether a run was an attempt at this work."""
        job = self.job
        if run.origin == "scheduler" and job.scheduler and job.scheduler.calls_runroll:
            return False  # that was only the wrapper being started
        if run.key == self.key:
            return True
        if self.slot is not None:
            if run.slot == self.slot:
                return True
            if "{slot}" in job.run_key:  # then no other slot has this key
                return False
        is_near = abs((run.slot or run.time) - self.stands_for) < LONGEST_KEY_PERIOD
        return is_near and _key_of(run, job) == self.key


def _mark_on(assessment: Assessment, work: _WorkIdentity, attempts: Sequence[Run]) -> Mark | None:
    """Return the mark on the work's slot, on its last attempt if it has no slot, or on another slot with its key."""
    marks = assessment.judgement.history.marks.by_slot
    own_time = work.slot or (attempts[-1].time if attempts else work.stands_for)
    if own_time in marks or "{slot}" in work.job.run_key:
        return marks.get(own_time)
    same_key = (mark for slot, mark in marks.items() if work.includes(Run(Outcome.MARKED, slot=slot)))
    return next(same_key, None)


def _key_of(run: Run, job: Job) -> str:
    """Return the run key that the wrapper gave a run or, for any other run, the key that its slot or time gives."""
    if run.wrapper and run.key:
        return run.key
    return values_for(job, run.slot or run.time)["key"]


def _find_attempts(assessment: Assessment, work: _WorkIdentity) -> list[Run]:
    """Return the attempts at some work, oldest first, from our store and from the job's own records."""
    judged_runs = [run for run in assessment.judgement.history.runs if work.includes(run)]
    stored = _stored_attempts(assessment, work.key, judged_runs)
    stored_ids = {run.id for run in stored}
    others = [run for run in _misdated_attempts(assessment, work) if run.id not in stored_ids]
    others += [run for run in judged_runs if run.origin != "own" or run.id not in stored_ids]

    # Ours stay in the order in which they were written, also where the clock was stepped back between two.
    stored_times = accumulate((run.time for run in stored), max)
    timed_runs = [*zip(stored_times, stored, strict=True), *((run.time, run) for run in others)]
    timed_runs.sort(key=itemgetter(0))
    # A later step's exit code may have called a run skipped, and the steps before it must not be repeated.
    return [run for _, run in timed_runs if run.outcome is not Outcome.SKIPPED or has_finished_a_step(run)]


def _stored_attempts(assessment: Assessment, key: str, judged_runs: Sequence[Run]) -> list[Run]:
    """Return our store's runs with this key, in the order of writing, corrected by the job's other evidence.

    The list is empty if the store can't be read.
    """
    evidence = assessment.evidence
    if not evidence.stored.reading.report.readable:
        return []
    judged_by_id = {run.id: run for run in judged_runs if run.origin == "own" and run.key == key}
    attempts = []
    for stored in StateReader(evidence.job.state_dir).runs(evidence.job.name, key=key):
        attempt = _stored_or_judged(stored, judged_by_id.get(stored.id))
        if _shows_nothing_done(attempt, assessment):
            attempt = _as_unfinished(attempt)
        attempts.append(attempt)
    return attempts


def _stored_or_judged(stored: Run, judgement: Run | None) -> Run:
    """Choose between a run as our store has it and as the rules judged it, which may be a worse outcome.

    Return the judged run, unless there is none, or it calls a run that has ended skipped or still running.
    """
    if judgement is None:
        return stored
    if stored.ended and judgement.outcome in (Outcome.SKIPPED, Outcome.RUNNING):
        return stored
    return judgement


def _misdated_attempts(assessment: Assessment, work: _WorkIdentity) -> list[Run]:
    """Return the job's own records from the future that name this work, each as if it were unfinished."""
    named_runs = [run for run in assessment.judgement.history.future if run.origin != "own" and (run.slot or run.key)]
    return [_as_unfinished(run) for run in named_runs if work.includes(run)]


def _shows_nothing_done(run: Run, assessment: Assessment) -> bool:
    """Return whether a run's record can't be trusted to show that its work is done.

    That is so if it is dated over a day ahead or, except in a sequence, if it is a success and a failure was written
    after it with an earlier date.
    """
    if is_far_ahead(run, assessment.at):
        return True
    if run.outcome not in SUCCESSES or assessment.evidence.job.type is JobType.SEQUENCE:
        return False
    failures = (each for each in assessment.judgement.history.runs if each.outcome in FAILURES)
    return any(failure.time < run.time and was_written_before(run, failure) for failure in failures)


def _as_unfinished(run: Run) -> Run:
    """Return a copy of a run with it and its steps marked as crashed, or marked as skipped if it did no work."""
    if run.outcome in NO_WORK and not (run.exit_code and has_finished_a_step(run)):
        return replace(run, outcome=Outcome.SKIPPED)
    steps = tuple(replace(step, outcome=Outcome.CRASHED) for step in run.steps)
    return replace(run, outcome=Outcome.CRASHED, steps=steps, stage=None, exit_code=None)


def _steps_reused(assessment: Assessment, key: str, attempts: Sequence[Run]) -> frozenset[str]:
    """Return the names of the steps that have run under another run key since they last ran under `key`."""
    last_attempts = {name: attempt for attempt in attempts for name in _steps_that_ran(attempt)}
    if not last_attempts:
        return frozenset()
    other_runs = [run for run in assessment.evidence.stored.reading.items if run.key != key]
    return frozenset(
        name
        for name, attempt in last_attempts.items()
        if any(_may_have_run_step_since(run, name, attempt) for run in other_runs)
    )


def _may_have_run_step_since(run: Run, step: str, attempt: Run) -> bool:
    """Return whether `run` came after `attempt` and ran this step. A run whose record was lost may have run any."""
    if is_stand_in(run):
        return run.time > attempt.time
    return was_written_before(attempt, run) and step in _steps_that_ran(run)


def _steps_that_ran(run: Run) -> list[str]:
    return [step.name for step in run.steps if step.outcome not in NO_WORK]


def _why_not_the_latest(assessment: Assessment, slot: float | None) -> str | None:
    """Say why a success of this slot would not show that the job is well, or return None if it would.

    The reason is that the latest slot, or a run dated in the future, has not succeeded.
    """
    history = assessment.judgement.history
    if any(run.outcome not in (*SUCCESSES, Outcome.SKIPPED) for run in history.future):
        return "a run that is dated later has not succeeded"
    latest = schedule_of(assessment.evidence.job).latest(assessment.at + SLACK)
    if slot is None or latest is None or slot >= latest:
        return None
    attempts = [run for run in history.runs if run.slot == latest and run.outcome is not Outcome.SKIPPED]
    if attempts and attempts[-1].outcome in SUCCESSES:
        return None
    return "this is an older slot, and the latest has not succeeded"


def current_claims(assessment: Assessment) -> dict[str, float | None]:
    """Map the claim key of each entry in processing to when the wrapped run that left it began, or else to None.

    If a queue can't be read, the last recorded claims are kept, but no longer as any run's: each may have been finished
    and claimed again unseen. If its file exists, or once did, it may hold other claims too, and the key UNSEEN_ENTRIES
    is added to show that.
    """
    evidence = assessment.evidence
    left_by: dict[str, float | None] = {}
    notes = evidence.stored.notes
    queues = zip(evidence.job.queue, evidence.queues, strict=True)
    unread = [(source, queue.report) for source, queue in queues if not queue.report.readable]
    if unread:
        left_by |= dict.fromkeys(recorded_claims(notes))
    if any(report.exists or was_seen(notes, source) for source, report in unread):
        left_by[UNSEEN_ENTRIES] = None
    if entries := entries_in_processing(evidence):
        claims = Claims(evidence, assessment.judgement.history)
        left_by |= {claim_key(entry): claims.left_by(entry) for entry in entries}
    return left_by


def is_far_ahead(run: Run, now: float) -> bool:
    """Return whether a record is so far in the future that the clock was wrong, then or now."""
    return run.time > now + DAY


def was_pruned(assessment: Assessment, time: float) -> bool:
    """Return whether a run of this time would have been pruned from our history."""
    return time < assessment.evidence.stored.pruned_before


def misdated_runs(assessment: Assessment) -> list[Run]:
    """Return the records from the future that a clock stepped back, or a wrong time zone, would explain."""
    return [run for run in assessment.judgement.history.future if run.origin == "own" or run.time - assessment.at < DAY]


def live_runs(assessment: Assessment) -> list[Run]:
    """Return the open records whose work is going on now, whatever their dates."""
    evidence = assessment.evidence
    runs = list(assessment.judgement.history.unclosed)
    for run in misdated_runs(assessment):
        if run.outcome is Outcome.RUNNING:
            liveness, proof = run_life(run, evidence.job, evidence.process_evidence, newest=False)
            runs.append(replace(run, liveness=liveness, proof=proof))
    return [run for run in runs if run.liveness is Liveness.ALIVE]
