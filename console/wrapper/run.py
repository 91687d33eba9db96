"""`run`: the lock, recovery of what crashed, the choice of slots, and for each the decision whether to run it."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from msgspec.structs import replace

from console.config.environment import job_environment
from console.config.ownership import check_owner, owner_note
from console.config.secrets import hide_variables
from console.host.locks import LockHeldError, handover_path, open_lock_file, run_lock, try_lock
from console.logs.run_logs import mask_unfinished_logs, print_notice
from console.model.config import Config
from console.model.errors import Refused, RunrollError, UsageError
from console.model.evidence import Evidence
from console.model.job import Job, OnMissed
from console.model.notes import ClaimedEntries, Note, Owner, Pause, Wrapped
from console.model.records import BLOCKED_SKIP, FAILURES, RETRY_TRIGGER, SUCCESSES, Liveness, Outcome, Run
from console.model.states import State
from console.rules.claims import recorded_claims
from console.rules.findings import rules_needed_to_start
from console.rules.history import is_extra
from console.rules.marks import describe_mark
from console.rules.placeholders import values_for
from console.rules.repeat import proof_of_done
from console.rules.retention import unnoted_gaps
from console.rules.slot_choice import SkippedSlots, SlotChoice, trigger_for, why_too_late
from console.rules.waiting_words import word_notes
from console.runner.attempt import Attempt
from console.runner.child import catching_signals
from console.runner.due_slots import latest_slot, slots_for_catchup, slots_for_run, why_clock_is_behind
from console.runner.recorder import new_attempt, new_run, record_decision
from console.runner.work import (
    SlotWork,
    current_claims,
    new_work,
    was_pruned,
    work_for_run,
    work_for_slot,
)
from console.state.database import StateError
from console.state.reader import StateReader
from console.state.writer import StateWriter
from console.status.assessment import Assessment, assess_afresh
from console.status.deadline import ReadDeadline
from console.wrapper.hold_back import (
    unread_record_written_since,
    why_not_to_repeat,
    why_not_to_retry,
    why_slot_is_blocked,
    why_still_going,
    with_advice,
)
from console.wrapper.retention import prune, thin_paused_skips

LONGEST_WAIT_FOR_TURN = 1800.0  # one late run that hangs must not keep all the others from ever running
MOST_TURNS = 64  # whatever `max_parallel` says, since each is an open file


class Wrapper:
    """One `runroll run` of one job."""

    def __init__(
        self, config: Config, job: Job, base_environment: Mapping[str, str] | None, *, catching_up: bool = False
    ) -> None:
        """Prepare to run the job, or raise UsageError if it has no command.

        `base_environment` is what the scheduler gave us, or None to work out what it would give.
        """
        if not job.runnable:
            raise UsageError(f"{job.name} has no command to run")
        self._config = config
        self._job = job
        self._base_environment = base_environment
        self._is_catching_up = catching_up
        self._environment: Mapping[str, str] = {}
        self._read_deadline = ReadDeadline()
        self._holds_own_lock = False  # a parent process does, as in `flock FILE runroll run JOB`
        self._was_interrupted = False
        self._awaited_upstream_at: float | None = None  # set if it has waited for a job that it is `after`
        self._waiting_since: float | None = None  # set if an operator's run of other work has held this one up

    def run(self) -> int:
        """Take the job's lock, run whichever slots are due, and return the exit code."""
        try:
            self._environment = job_environment(self._job, self._base_environment)
        except RunrollError as error:
            if pause := self._read_pause():
                return self._record_pause(pause)
            return self._record_failure(str(error), self._latest_slot())
        hide_variables(self._environment)
        with ExitStack() as locks:
            try:
                locks.enter_context(run_lock(self._job.state_dir, self._job.name, self._is_lock_worth_waiting_for))
            except (OSError, RunrollError) as error:
                return self._handle_lock_failure(error)
            try:
                return self._run_under_lock(locks)
            except StateError as error:
                return self._run_without_database(f"its history can't be read: {error}")

    def _is_inside_own_run(self) -> bool:
        """Return whether this wrapper was started by a run of the same job."""
        return os.environ.get("RUNROLL_JOB") == self._job.name

    def _is_work_on_offer(self) -> bool:
        """Return whether an action holds the lock, and waits to hand it and its work to the job's service."""
        return os.path.exists(handover_path(self._job.state_dir, self._job.name))

    def _is_lock_worth_waiting_for(self) -> bool:
        if self._is_work_on_offer() or not self._is_other_slot_being_rerun():
            return False
        self._waiting_since = self._waiting_since or time.time()
        return True

    def _is_other_slot_being_rerun(self) -> bool:
        """Return whether the lock is held for an extra run, or to rerun or retry another slot. This slot waits then."""
        if self._is_inside_own_run():  # it would be waiting for itself
            return False
        try:
            last = StateReader(self._job.state_dir).last_attempt(self._job.name)
        except StateError:
            return False
        if last is None or last.slot in (None, self._latest_slot()):
            return last is not None and is_extra(last)
        return last.trigger in ("rerun", RETRY_TRIGGER) or (bool(self._job.retries) and last.outcome in FAILURES)

    def _handle_lock_failure(self, error: Exception) -> int:
        """Deal with a run lock that could not be taken, and return the exit code.

        If another run holds the lock, record an overlap. If an action offers it, do that action's work. If the lock
        can't be made, only an idempotent job still runs.
        """
        job = self._job
        if self._is_inside_own_run():
            raise UsageError(f"{job.name} calls itself: its command must be the work, not `runroll run`") from None
        if self._is_work_on_offer() and (exit_code := self._run_offered_work()) is not None:
            return exit_code
        if pause := self._read_pause():
            return self._record_pause(pause)
        if not isinstance(error, LockHeldError):
            return self._run_without_database(f"its lock can't be made: {error}")
        with suppress(StateError):
            check_owner(self._config, job, StateReader(job.state_dir).notes(job.name, Owner))
        return self._record_overlap(str(error))

    def _run_offered_work(self) -> int | None:
        """Do the work that an action has planned, and return the exit code, or None if it is not for this process.

        A timer that fires while its service is busy starts nothing, so a slot that came meanwhile is then run too.
        """
        from console.runner.handover import execute_offered

        began = time.time()
        executed = execute_offered(self._job, self._environment)
        if executed is None:
            return None
        work, exit_code = executed
        slot = self._latest_slot()
        was_stopped = exit_code > 128
        if slot is None or slot == work.slot or slot < began - self._job.allowance or was_stopped:
            return exit_code
        if StateReader(self._job.state_dir).runs(self._job.name, key=values_for(self._job, slot)["key"]):
            return exit_code
        return self.run() or exit_code

    def _run_under_lock(self, locks: ExitStack) -> int:
        """Check that nothing is in the way, reset what crashed, run the due slots, and return the exit code."""
        assessment = self._assess()
        job = self._job = assessment.evidence.job  # with the schedules that it had before
        if why := why_clock_is_behind(assessment):
            raise Refused(f"{job.name} was not started: {why}")
        self._note_start(assessment)
        mask_unfinished_logs(assessment.evidence)
        must_wait_for_turn = self._must_wait_for_turn(assessment)
        if slots := self._slots_that_need_upstream(assessment):  # before its turn, which those jobs may need
            from console.wrapper.upstream import wait_for_upstream

            self._awaited_upstream_at = assessment.at
            assessment, stopped_at = wait_for_upstream(assessment, slots, self._assess)
            if stopped_at:
                return self._record_block(f"it was stopped while {stopped_at.why}", slots[0])
        if must_wait_for_turn:
            locks.enter_context(_turn_among_late_runs(job.state_dir, self._config.max_parallel))
            assessment = self._assess()
        if pause := assessment.judgement.report.pause:
            thin_paused_skips(assessment, pause)
            has_nothing_to_skip = self._is_catching_up and not self._choose_slots(assessment).skips
            return 0 if has_nothing_to_skip else self._record_pause(pause)
        if why := why_still_going(assessment):
            return self._record_overlap(why)
        store_report = assessment.evidence.stored.reading.report
        if not store_report.readable:
            raise StateError(store_report.problems[0])

        self._note_claims(assessment)
        # So that a reset can put back an entry that this run claims.
        self._add_notes(*word_notes(assessment.evidence, time.time()))
        assessment = self._reset_leftovers(assessment)
        for name in self._read_deadline.missed:
            print_notice(f"runroll: {job.name}: going on without {name}, which did not answer in time")
        if torn := assessment.evidence.torn:
            why = f"a reset that was killed left {torn[0]} half-written; `runroll reset {job.name}` mends it"
            return self._record_refusal(why, self._latest_slot())
        return self._run_due_slots(assessment)

    def _run_without_database(self, why: str) -> int:
        """Run an idempotent job without its history, or record a failure for any other job. Return the exit code.

        `why` says what is wrong with the state database or the lock.
        """
        job, slot, now = self._job, self._latest_slot(), time.time()
        if not job.is_idempotent:
            return self._record_failure(f"not started, since it is not idempotent and {why}", slot)
        assessment = self._assess()
        if why_busy := why_still_going(assessment):
            return self._record_overlap(why_busy)
        print_notice(f"runroll: {job.name}: {why}")
        stands_for = slot or now
        key = values_for(job, stands_for)["key"]
        mark = assessment.judgement.history.marks.by_slot.get(stands_for)  # which has a copy outside the database
        work = SlotWork(job, slot, stands_for, key, attempts=[], entry=None, environment=self._environment, mark=mark)
        return self._run_unless_held_back(work, why_slot_is_blocked(assessment, slot))

    # Looking at the job

    def _assess(self) -> Assessment:
        """Assess the job afresh. Its own lock counts as free if a parent process holds it."""
        assessment = self._assess_for_start(lock_is_ours=False)
        if _is_lock_held_by_caller(assessment.evidence):
            self._holds_own_lock = True
            return self._assess_for_start(lock_is_ours=True)
        return assessment

    def _assess_for_start(self, *, lock_is_ours: bool) -> Assessment:
        """Assess the job by only the sources and the rules that starting it needs, under the deadline."""
        return assess_afresh(
            replace(self._config, window=0),
            self._job,
            lock_is_ours=lock_is_ours,
            whole_history=self._job.on_missed is OnMissed.REPLAY,
            ask_schedulers=False,  # in their history, the wrapper would find only itself
            read_heartbeats=False,
            rules=rules_needed_to_start(),
            deadline=self._read_deadline,
        )

    def _is_complete(self, assessment: Assessment) -> bool:
        """Return whether every source answered and every rule ran. If not, nothing may be reset or pruned."""
        return not (self._read_deadline.missed or assessment.judgement.failed_rules)

    def _read_pause(self) -> Pause | None:
        """Return the pause that holds now, for where there is no fresh assessment. None if that can't be read."""
        from console.runner.pause import read_pause

        return read_pause(self._job)

    def _time_of_arrival(self) -> float:
        """Return the time by which a slot's lateness is judged: now or, after a wait for an operator's run, then."""
        now, since = time.time(), self._waiting_since
        return since if since and latest_slot(self._job, since) == latest_slot(self._job, now) else now

    def _latest_slot(self) -> float | None:
        return latest_slot(self._job, time.time())

    def _choose_slots(self, assessment: Assessment) -> SlotChoice:
        if self._is_catching_up:
            return slots_for_catchup(assessment, time.time())
        return slots_for_run(assessment, self._time_of_arrival())

    def _must_wait_for_turn(self, assessment: Assessment) -> bool:
        """Return whether this run is late, and so must wait until fewer than `max_parallel` late runs are going.

        A run that was started from inside another job's run never waits.
        """
        slots = [] if assessment.judgement.report.pause else self._choose_slots(assessment).run
        is_late = bool(slots) and time.time() - slots[0] > self._job.allowance
        return is_late and "RUNROLL_RUN_ID" not in os.environ

    def _slots_that_need_upstream(self, assessment: Assessment) -> list[float | None]:
        """Return the slots that would be started, if the job has `after`. A job with no slots has the one slot None."""
        if not self._job.after or assessment.judgement.report.pause or why_still_going(assessment):
            return []
        due, latest = self._choose_slots(assessment).run, self._latest_slot()
        if due:
            return [None] if latest is None else [*due]
        history = assessment.judgement.history
        is_done = latest in history.marks.by_slot
        is_done |= any(run.slot == latest and run.outcome in SUCCESSES for run in history.runs)
        return [] if self._is_catching_up or (latest is not None and is_done) else [latest]

    # Before the run

    def _note_start(self, assessment: Assessment) -> None:
        """Record that the job is wrapped, whose it is, its schedule, and any long gap since its last start."""
        evidence, now = assessment.evidence, time.time()
        if not evidence.stored.reading.report.readable:
            return
        notes: list[Note] = []
        if not evidence.stored.notes_of(Wrapped):
            notes.append(Wrapped(self._job.name, now))
        if owner := owner_note(self._config, self._job, evidence.stored.notes, now):
            notes.append(owner)
        notes += [note for note in evidence.schedules_seen if note not in evidence.stored.notes]
        notes += unnoted_gaps(evidence, now)
        self._add_notes(*notes)

    def _note_claims(self, assessment: Assessment) -> None:
        """Record which entries are in processing already, so that a crash of this run is not taken for their cause."""
        claims = current_claims(assessment)
        if claims != recorded_claims(assessment.evidence.stored.notes):
            self._add_notes(ClaimedEntries(self._job.name, time.time(), claims))

    def _add_notes(self, *notes: Note) -> None:
        if notes:
            with suppress(StateError):  # recording the run will fail too, and say why
                StateWriter(self._job.state_dir).add_notes(*notes)

    def _reset_leftovers(self, assessment: Assessment) -> Assessment:
        """Mend any half-written file, reset what has crashed and is safe to repeat, and return a current assessment."""
        if self._config.readonly or not _has_leftovers(assessment):
            return assessment
        if assessment.evidence.torn:  # a reset then only mends the file, which rests on no source or rule
            assessment = self._try_reset(assessment)
        if self._is_complete(assessment):
            assessment = self._try_reset(assessment)
        return assessment

    def _try_reset(self, assessment: Assessment) -> Assessment:
        """Apply a reset if it needs no force. Return a fresh assessment if one was tried, else the one given."""
        from console.wrapper.repair import reset_what_crashed

        if reset_what_crashed(self._config, assessment, self._environment, holds_own_lock=self._holds_own_lock):
            assessment = self._assess()
            self._note_claims(assessment)
        return assessment

    # The slots

    def _run_due_slots(self, assessment: Assessment) -> int:
        """Record the skipped slots, run the others, and return the exit code."""
        choice, latest = self._choose_slots(assessment), self._latest_slot()
        for skipped in choice.skips:
            self._record_skipped_slots(skipped)
        is_latest_skipped = any(skipped.last == latest for skipped in choice.skips)
        if not choice.run and (self._is_catching_up or is_latest_skipped):
            return 0
        # With none due, the latest is considered all the same: it may need another attempt, or be found done.
        return self._run_slots(assessment, [*choice.run] or [latest], has_fixed_slots=latest is not None)

    def _run_slots(self, assessment: Assessment, slots: list[float | None], *, has_fixed_slots: bool) -> int:
        """Run the slots in order until one fails or the job is paused, prune old history, and return the exit code."""
        exit_code = 0
        for slot in slots:
            work = self._work_for(assessment, slot if has_fixed_slots else None)
            why_blocked = why_slot_is_blocked(assessment, work.slot)
            slot_code = self._run_unless_held_back(work, why_blocked)
            exit_code = slot_code or exit_code
            has_failed = slot_code and not why_blocked  # a later slot may not be blocked
            if has_failed or self._was_interrupted or (slot != slots[-1] and self._read_pause()):
                break
        if self._is_complete(assessment):
            prune(assessment, key_first_tried=min([work.stands_for, *(run.time for run in work.attempts)]))
        return exit_code

    def _work_for(self, assessment: Assessment, slot: float | None) -> SlotWork:
        """Return the work of a slot or, if `slot` is None, the work of a run that starts now."""
        if slot is None:
            return new_work(assessment, time.time(), self._environment)
        work = work_for_slot(assessment, slot, self._environment)
        if work.attempts:
            return work
        if was_pruned(assessment, slot):  # the clock has been set back since
            return replace(work, attempts=[Run(Outcome.RAN, slot)])
        path = unread_record_written_since(assessment.evidence, slot)
        if path and not self._job.is_idempotent:
            doubt = f"{path} was written after this slot began, and can't be read"
            return replace(work, attempts=[Run(Outcome.UNKNOWN, slot, liveness=Liveness.UNPROVEN, proof=doubt)])
        return work

    def _run_unless_held_back(self, work: SlotWork, why_blocked: str | None) -> int:
        """Attempt the work, or record that it is done, too late, blocked, or unsafe to repeat. Return the exit code."""
        job, slot = self._job, work.slot
        if work.mark:
            return self._record_skip("marked", describe_mark(work.mark), slot)
        if proof := proof_of_done(job, work.attempts, work.ask_probes(job.done_when)):
            run = replace(self._new_decision(Outcome.ALREADY_DONE, proof, slot), exit_code=0)
            record_decision(job, self._environment, run, why_not_a_success=work.why_not_the_latest)
            return 0
        if slot is not None and (why := why_too_late(job, slot, self._time_of_arrival())):
            return self._record_skip("late", why, slot)
        if why_blocked:
            return self._record_block(why_blocked, slot)
        if why := why_not_to_repeat(work):
            return self._record_refusal(with_advice(why, work), slot)
        attempt = Attempt(work, new_attempt(work, self._trigger_for(work)), read_deadline=self._read_deadline)
        with catching_signals() as signals:
            if job.retries:
                from console.runner.retries import perform_with_retries

                attempt = perform_with_retries(attempt, signals, self._plan_retry)
            else:
                attempt.perform(signals)
                attempt.record()
            exit_code = attempt.report()
        self._was_interrupted = bool(signals.received)
        return exit_code

    def _plan_retry(self, failed: Run) -> SlotWork:
        """Put a failed try's work through the checks of a new start, and return it. Raise Refused if any objects."""
        assessment = self._assess()
        if why := why_still_going(assessment):
            raise Refused(why)
        if not any(run.id == failed.id for run in assessment.evidence.stored.reading.items):
            raise Refused("its history can't be read")
        self._note_claims(assessment)
        assessment = self._reset_leftovers(assessment)
        work = work_for_run(assessment, failed, self._environment)
        if why := why_not_to_retry(assessment, work):
            raise Refused(why)
        return work

    def _trigger_for(self, work: SlotWork) -> str:
        """Return the word for why this work is being attempted now, like "schedule", "catch_up" or "repair"."""
        if any(run.outcome in SUCCESSES for run in work.attempts):
            return "repair"
        if work.slot is not None:
            return trigger_for(
                self._job, work.slot, self._awaited_upstream_at or time.time(), self._latest_slot() or work.slot
            )
        return "catch_up" if self._is_catching_up else "schedule"

    # Recording a start that runs nothing. Those that return a number return the exit code.

    def _new_decision(self, outcome: Outcome, reason: str, slot: float | None) -> Run:
        """Return an unsaved run record for a start that runs no command, with this outcome and reason."""
        key = values_for(self._job, slot or time.time())["key"]
        return replace(new_run(outcome, slot, key, "schedule"), reason=reason)

    def _record_failure(self, reason: str, slot: float | None) -> int:
        """Record that the job failed before its command could start, and return the exit code 1."""
        run = replace(self._new_decision(Outcome.FAILED, reason, slot), exit_code=1)
        record_decision(self._job, self._environment, run, exit_code=1)
        return 1

    def _record_skip(self, kind: str, reason: str, slot: float | None, exit_code: int = 0) -> int:
        """Record a skipped run, whose `kind` is a word like "late" or "overlap", and return `exit_code`."""
        run = replace(self._new_decision(Outcome.SKIPPED, reason, slot), skip=kind)
        record_decision(self._job, self._environment, run, exit_code)
        return exit_code

    def _record_pause(self, pause: Pause) -> int:
        """Record that a pause turned this start away, and return the exit code 0. The monitor is told nothing."""
        from console.rules.pauses import describe_pause

        reason = describe_pause(pause, self._job.timezone, time.time())
        run = replace(self._new_decision(Outcome.SKIPPED, reason, self._latest_slot()), skip="paused")
        record_decision(self._job, self._environment, run, ping=False)
        return 0

    def _record_overlap(self, reason: str) -> int:
        """Record that the latest slot was skipped because another run is going, and return the exit code 0."""
        return self._record_skip("overlap", reason, self._latest_slot())

    def _record_refusal(self, reason: str, slot: float | None) -> int:
        """Record that the slot was skipped because running it is unsafe, and return the exit code of a refusal."""
        return self._record_skip("unsafe", reason, slot, Refused.exit_code)

    def _record_block(self, reason: str, slot: float | None) -> int:
        """Record that the slot is blocked by a job that it is `after`, and return the exit code of a refusal."""
        run = replace(self._new_decision(Outcome.SKIPPED, reason, slot), skip=BLOCKED_SKIP)
        run = replace(run, started=self._awaited_upstream_at or run.started)  # which is when its scheduler saw it start
        record_decision(self._job, self._environment, run, Refused.exit_code)
        return Refused.exit_code

    def _record_skipped_slots(self, skipped: SkippedSlots) -> None:
        """Record a stretch of slots that are passed over, as one run."""
        run = new_run(Outcome.SKIPPED, skipped.first, values_for(self._job, skipped.last)["key"], "schedule")
        last_slot = skipped.last if skipped.slots > 1 else None
        run = replace(run, reason=skipped.reason, skip=skipped.kind, last_slot=last_slot)
        record_decision(self._job, self._environment, run, ping=skipped.kind != "superseded")


@contextmanager
def _turn_among_late_runs(state_dir: str, max_parallel: int) -> Iterator[None]:
    """Wait for one of `max_parallel` locks that late runs share, and hold it for the block.

    This keeps a host that has just come back from running every job at once. After LONGEST_WAIT_FOR_TURN seconds, the
    block runs without a lock.
    """
    deadline = time.monotonic() + LONGEST_WAIT_FOR_TURN
    with ExitStack() as stack:
        names = [f".late-{number}" for number in range(min(max_parallel, MOST_TURNS))]
        turns = [stack.enter_context(open_lock_file(state_dir, name)) for name in names]
        if os.isatty(2) and not any(map(try_lock, turns)):
            print_notice("runroll: this run is late, and waits its turn behind another that is (see max_parallel)")
        while not any(map(try_lock, turns)) and time.monotonic() < deadline:
            time.sleep(0.1)
        yield


def _is_lock_held_by_caller(evidence: Evidence) -> bool:
    """Return whether the job has a lock of its own, and a parent process holds it."""
    lock, status = evidence.job.lock, evidence.process_evidence.lock
    if lock is None or status is None:
        return False
    from console.host.lock_status import is_held_by_caller

    return is_held_by_caller(lock, status)


def _has_leftovers(assessment: Assessment) -> bool:
    """Return whether there is a half-written file, a stuck entry, or a dead run that is still open."""
    return (
        bool(assessment.evidence.torn)
        or any(finding.kind is State.STUCK for finding in assessment.judgement.report.findings)
        or any(run.liveness is Liveness.DEAD for run in assessment.judgement.history.unclosed)
    )
