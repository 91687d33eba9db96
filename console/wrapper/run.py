"""`run`: the lock, recovery of what crashed, the choice of slots, and for each the decision whether to run it."""

import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from console.config.environment import job_environment
from console.config.ownership import check_owner, owner_note
from console.config.secrets import hide_variables
from console.host.locks import LockHeldError, run_lock
from console.host.processes import self_and_ancestors
from console.logs.run_logs import mask_unfinished_logs, print_notice
from console.model.config import Config
from console.model.errors import Refused, RunrollError, UsageError
from console.model.job import Job, OnMissed
from console.model.notes import ClaimedEntries, Note, Owner, Wrapped
from console.model.records import SUCCESSES, Liveness, Outcome, Run
from console.model.states import State
from console.rules.claims import recorded_claims
from console.rules.liveness import survivor_proof
from console.rules.placeholders import values_for
from console.rules.repeat import is_idempotent, proof_of_done, started_attempts
from console.rules.retention import unnoted_gaps
from console.rules.slot_choice import SkippedSlots, SlotChoice, trigger_for, why_too_late
from console.rules.waiting_words import word_notes
from console.runner.attempt import Attempt
from console.runner.due_slots import assess_for_run, latest_slot, slots_for_catchup, slots_for_run, why_clock_is_behind
from console.runner.recorder import new_attempt, new_run, record_decision
from console.runner.work import SlotWork, claims_now, is_far_ahead, live_runs, new_work, was_pruned, work_for_slot
from console.state.database import StateError
from console.state.reader import StateReader
from console.state.writer import StateWriter
from console.status.assessment import Assessment
from console.wrapper.retention import prune
from console.wrapper.turns import late_turn


class Wrapper:
    def __init__(self, config: Config, job: Job, base: Mapping[str, str] | None, *, catching_up: bool = False) -> None:
        """`base` is the environment that the scheduler gave us, or None to work out what it would give."""
        if not job.runnable:
            raise UsageError(f"{job.name} has no command to run")
        self.config, self.job, self.base, self.catching_up = config, job, base, catching_up
        self.environment: Mapping[str, str] = {}
        self.interrupted = False
        self.under_own_lock = False

    def run(self) -> int:
        job = self.job
        try:
            self.environment = job_environment(job, self.base)
        except RunrollError as error:
            return self._decide(Outcome.FAILED, self._latest(), str(error), code=1)
        hide_variables(self.environment)
        with ExitStack() as held:
            try:
                held.enter_context(run_lock(job.state_dir, job.name, self._waits_for_rerun))
            except (OSError, RunrollError) as error:
                if os.environ.get("RUNROLL_JOB") == job.name:
                    why = f"{job.name} calls itself: its command must be the work, not `runroll run`"
                    raise UsageError(why) from None
                if isinstance(error, LockHeldError):
                    with suppress(StateError):
                        check_owner(self.config, job, StateReader(job.state_dir).notes(job.name, Owner))
                    return self._overlap(str(error))
                return self._blind(f"its lock can't be made: {error}")
            try:
                return self._locked(held)
            except StateError as error:
                return self._blind(f"its history can't be read: {error}")

    def _locked(self, held: ExitStack) -> int:
        examined = self._look()
        job = self.job = examined.evidence.job  # with the schedules that it had before
        if why := why_clock_is_behind(examined):
            raise Refused(f"{job.name} was not started: {why}")
        self._introduce(examined)
        mask_unfinished_logs(examined.evidence)
        if self._is_late(self._choose(examined)) and "RUNROLL_RUN_ID" not in os.environ:  # else it shares our turn
            held.enter_context(late_turn(job.state_dir, self.config.max_parallel))
            examined = self._look()
        if busy := _still_going(examined):
            return self._overlap(busy)
        if not examined.evidence.own.reading.report.readable:
            raise StateError(examined.evidence.own.reading.report.problems[0])
        self._note_claims(examined)
        self._note_words(examined)
        if not self.config.readonly and _left_behind(examined):
            from console.wrapper.repair import reset_what_crashed

            plans = 2 if examined.evidence.torn else 1  # the first then only mends the file
            for _ in range(plans):
                if reset_what_crashed(examined, self.environment, self.under_own_lock):
                    examined = self._look()
                    self._note_claims(examined)
        if torn := examined.evidence.torn:
            why = f"a reset that was killed left {torn[0]} half-written; `runroll reset {job.name}` mends it"
            return self._decide(Outcome.SKIPPED, self._latest(), why, skip="unsafe", code=Refused.exit_code)
        return self._work_through(examined)

    def _blind(self, why: str) -> int:
        """With no way to know what has run, or to say that this has."""
        job, slot, now = self.job, self._latest(), time.time()
        if not is_idempotent(job):
            return self._decide(Outcome.FAILED, slot, f"not started, since it is not idempotent and {why}", code=1)
        if busy := _still_going(self._look()):
            return self._overlap(busy)
        print_notice(f"runroll: {job.name}: {why}")
        key = values_for(job, slot or now)["key"]
        return self._consider(SlotWork(job, slot, slot or now, key, [], None, self.environment))

    def _work_through(self, examined: Assessment) -> int:
        choice, latest = self._choose(examined), self._latest()
        for skip in choice.skips:
            self._pass_over(skip)
        if not choice.run and (self.catching_up or any(skip.last == latest for skip in choice.skips)):
            return 0
        slots: list[float | None] = [*choice.run] or [latest]
        for slot in slots:
            if latest is None or slot is None:
                work = new_work(examined, time.time(), self.environment)
            else:
                work = work_for_slot(examined, slot, self.environment)
                if not work.attempts and was_pruned(examined, slot):  # the clock has been set back since
                    work = work._replace(attempts=[Run(Outcome.RAN, slot)])
            if (code := self._consider(work)) or self.interrupted:
                break
        prune(examined, min([work.stands_for, *(run.time for run in work.attempts)]))
        return code

    def _consider(self, work: SlotWork) -> int:
        job, slot = self.job, work.slot
        if done := proof_of_done(job, work.attempts, work.ask_probes(job.done_when)):
            return self._decide(Outcome.ALREADY_DONE, slot, done, objection=work.not_the_latest)
        if slot is not None and (late := why_too_late(job, slot, time.time())):
            return self._decide(Outcome.SKIPPED, slot, late, skip="late")
        if why := _not_again(work):
            hint = f"{why}; see `runroll rerun {job.name} --dry-run`"
            if all(is_far_ahead(run, time.time()) for run in work.attempts):
                hint = f"this slot has a run that is dated in the future; see `runroll void {job.name} --dry-run`"
            return self._decide(Outcome.SKIPPED, slot, hint, skip="unsafe", code=Refused.exit_code)
        attempt = Attempt(work, new_attempt(work, self._trigger(work)))
        code = attempt.execute()
        self.interrupted = attempt.interrupted
        return code

    def _trigger(self, work: SlotWork) -> str:
        if any(run.outcome in SUCCESSES for run in work.attempts):
            return "repair"
        if work.slot is None:
            return "catch_up" if self.catching_up else "schedule"
        return trigger_for(self.job, work.slot, time.time(), self._latest() or work.slot)

    def _latest(self) -> float | None:
        return latest_slot(self.job, time.time())

    def _choose(self, examined: Assessment) -> SlotChoice:
        return (slots_for_catchup if self.catching_up else slots_for_run)(examined, time.time())

    def _is_late(self, choice: SlotChoice) -> bool:
        return bool(choice.run) and time.time() - choice.run[0] > self.job.allowance

    def _look(self) -> Assessment:
        examined = assess_for_run(self.config, self.job)
        lock = examined.evidence.signs.lock
        if (
            lock and lock.held and self_and_ancestors() & {holder.pid for holder in lock.holders}
        ):  # `flock FILE runroll run JOB`
            self.under_own_lock = True
            return assess_for_run(self.config, self.job, lock_is_ours=True)
        return examined

    def _waits_for_rerun(self) -> bool:
        """Return whether the lock is held by a rerun of another slot, which must not cost this slot its run."""
        if os.environ.get("RUNROLL_JOB") == self.job.name:  # it would be waiting for itself
            return False
        with suppress(StateError):
            last = StateReader(self.job.state_dir).last_attempt(self.job.name)
            return last is not None and last.trigger == "rerun" and last.slot not in (None, self._latest())
        return False

    def _introduce(self, examined: Assessment) -> None:
        """Record that the job is wrapped, whose it is, its schedule, and any long gap since its last start."""
        evidence, now = examined.evidence, time.time()
        known = evidence.own.notes
        notes: list[Note] = []
        if not evidence.own.notes_of(Wrapped):
            notes.append(Wrapped(self.job.name, now))
        notes += filter(None, [owner_note(self.config, self.job, known, now)])
        notes += [note for note in evidence.sightings if note not in known]
        notes += unnoted_gaps(evidence, now)
        if notes and evidence.own.reading.report.readable:
            with suppress(StateError):  # recording the run will fail too, and say why
                StateWriter(self.job.state_dir).add_notes(*notes)

    def _note_claims(self, examined: Assessment) -> None:
        """Record which entries are in processing already, so that a crash of this run is not taken for their cause."""
        claims = claims_now(examined)
        is_read = all(queue.report.readable for queue in examined.evidence.queues)
        if is_read and claims != recorded_claims(examined.evidence.own.notes):
            with suppress(StateError):  # recording the run will fail too, and say why
                StateWriter(self.job.state_dir).add_notes(ClaimedEntries(self.job.name, time.time(), claims))

    def _note_words(self, examined: Assessment) -> None:
        """Record the queue's words for waiting, so that a reset can put back an entry that this run claims."""
        if notes := list(word_notes(examined.evidence, time.time())):
            with suppress(StateError):  # recording the run will fail too, and say why
                StateWriter(self.job.state_dir).add_notes(*notes)

    def _decide(
        self,
        outcome: Outcome,
        slot: float | None,
        reason: str,
        *,
        code: int = 0,
        skip: str | None = None,
        objection: str | None = None,
    ) -> int:
        run = new_run(outcome, slot, values_for(self.job, slot or time.time())["key"], "schedule")
        run = replace(run, reason=reason, skip=skip, exit_code=None if skip else code)
        return record_decision(self.job, self.environment, run, code, objection=objection)

    def _overlap(self, reason: str) -> int:
        return self._decide(Outcome.SKIPPED, self._latest(), reason, skip="overlap")

    def _pass_over(self, skip: SkippedSlots) -> None:
        run = new_run(Outcome.SKIPPED, skip.first, values_for(self.job, skip.last)["key"], "schedule")
        run = replace(run, reason=skip.reason, skip=skip.kind, last_slot=skip.last if skip.slots > 1 else None)
        record_decision(self.job, self.environment, run, ping=skip.kind != "superseded")


def _still_going(examined: Assessment) -> str | None:
    lock = examined.evidence.signs.lock
    proof = lock.proof if lock and lock.held else next((run.proof for run in live_runs(examined)), None)
    proof = proof or survivor_proof(examined.evidence)
    return proof and f"an earlier run is still going: {proof}"


def _left_behind(examined: Assessment) -> bool:
    stuck = any(finding.kind is State.STUCK for finding in examined.judged.report.findings)
    return (
        stuck or bool(examined.evidence.torn) or any(run.life is Liveness.DEAD for run in examined.judged.past.unclosed)
    )


def _not_again(work: SlotWork) -> str | None:
    """Why a key that has started before must wait for an operator, if it must."""
    if not work.attempts:
        return None
    tried = [run for run in started_attempts(work.attempts) if not is_far_ahead(run, time.time())]
    if doubt := next((run for run in tried if run.life is Liveness.UNPROVEN), None):
        return f"an earlier attempt may still be going: {doubt.proof}"
    if work.job.on_missed is OnMissed.REPLAY and tried and tried[-1].outcome not in SUCCESSES:
        return "this slot has failed, and under replay it waits for a rerun"
    unsafe = next((verdict.plan for verdict in work.decide_steps() if not verdict.safe), None)
    if unsafe is None:
        return None
    return f"step {unsafe.name}: {unsafe.why}" if work.job.steps else unsafe.why
