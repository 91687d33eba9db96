"""What really happened, and the checks that no work is done twice or lost.

Nothing here reads runroll's records or uses its rules. It is told of events by the scripts and the moves, and raises
Broken when a promise is. Wherever it asks for less than the bare promise, a comment says why runroll could not know.
"""

from math import inf

from tests.simulation.facts import (
    LOGS,
    LOST_OUTPUT,
    MARGIN,
    STORE,
    Account,
    Attempt,
    Broken,
    Debt,
    Wrapping,
    day_and_time,
    makes_good,
    stands_for,
)
from tests.simulation.jobs import DAY, GRACE
from tests.simulation.words import Words


class Truth:
    def __init__(self, world):
        self.world, self.machine = world, world.machine
        self.accounts = {job.name: Account(job, self.machine.now) for job in world.jobs}
        self.wrappers = {}
        self.holders = {}  # by entry: the attempt that claimed it last
        self._shared_by_force = set()  # entries that a person took from a live worker
        self.has_notified = False
        self.clock_was_wrong = False
        self.words = Words(self)

    def of(self, job):
        return self.accounts[getattr(job, "name", job)]

    def muddle(self, job, why):
        """Stop expecting the board to be calm about a job."""
        account = self.of(job)
        if why != LOST_OUTPUT or not account.muddle:
            account.muddle = why

    # Slots and attempts.

    def note_time(self):
        """Count each slot that has come as missed, until an attempt is recorded for it."""
        for account in self.accounts.values():
            job = account.job
            while account.next_slot <= self.machine.now:
                slot, account.next_slot = account.next_slot, job.schedule.next(account.next_slot)
                early = [
                    each.slot for each in account.attempts if not (each.is_void or each.is_extra)
                ]  # by a fast clock
                if not any(stands_for(job, each, slot) for each in (*early, *account.passed_over)):
                    # Under a clock that is ahead, a person can acknowledge the miss of a slot before it comes.
                    is_settled = slot <= account.acknowledged_until or self._is_whole(job, slot, ())
                    is_settled = is_settled or account.is_edit_misdated
                    account.debts.append(Debt("missed", slot, slot, demands_alarm=not is_settled))
                    self.words.note_slot(job, account.debts[-1])

    def latest_slot(self, job):
        """Return the last slot that the clock has reached, under the schedule then in force."""
        account, reached = self.of(job), self.machine.wall + 5
        latest = job.schedule.latest(reached)
        return account.slot_before_edit if latest <= account.edited_at <= reached else latest

    def begin_wrapper(self, process, rerun=None):
        job = self.world.job(process.job)
        self.wrappers[process] = Wrapping(rerun, self.latest_slot(job), self.is_busy(job, process))
        for other, wrapping in self.wrappers.items():
            wrapping.met_other_work |= other is not process and other.job == process.job

    def begin_attempt(self, job, slot, wrapper, run_id, asked_slot=None):
        account, wrapping = self.of(job), self.wrappers.get(wrapper)
        if wrapping and wrapping.attempt and wrapping.attempt.id == run_id:
            return wrapping.attempt
        attempt = Attempt(job, slot, wrapper, run_id, asked_slot or slot, self.machine.now, self.machine.wall)
        attempt.known_attempts = [each for each in account.attempts if each.traces - {LOGS}]
        attempt.is_extra = bool(wrapping and wrapping.rerun and wrapping.rerun["action"] == "start")
        self.words.check_attempt(attempt, wrapping)
        if wrapping:
            earlier, wrapping.attempt = wrapping.attempt, attempt
            self._close_attempts(account)
            self.world.keys.check_start(attempt, earlier)
            self._check_alone(attempt)
            self.note_trace(attempt, STORE)
            self.note_trace(attempt, LOGS)
        if any(not each.is_over for each in account.attempts):
            self.muddle(job, "two of its runs overlapped")
        if attempt.asked_slot != slot:
            self.muddle(job, "it did another slot than it was asked for")
        account.attempts.append(attempt)
        return attempt

    def note_refused_start(self, job, wrapper):
        if wrapper:
            self.muddle(job, "its own lock turned the wrapper's run away")

    def note_skip(self, job, wrapper, slot):
        """Accept a script's word that it has nothing to do, which ends the misses that a run would have ended."""
        account = self.of(job)
        self.wrappers[wrapper].met_other_work = True
        self.muddle(job, "it had nothing to do")
        account.passed_over.add(slot)
        for debt in account.debts:
            debt.demands_alarm &= not (debt.kind == "missed" and stands_for(job, slot, debt.slot))

    def note_trace(self, attempt, place):
        """Note that a record shows the attempt, which ends the misses that it stands for."""
        account = self.of(attempt.job)
        attempt.traces.add(place)
        for debt in list(account.debts):
            if debt.kind == "missed" and makes_good(attempt, debt):
                account.debts.remove(debt)

    def begin_step(self, attempt, step):
        """Count a step that starts as undone, and the steps after it too, as it may wipe their work."""
        parts = attempt.job.parts
        self._finished_steps(attempt).difference_update(parts[parts.index(step) :])

    def finish_step(self, attempt, step):
        self._finished_steps(attempt).add(step)

    def _finished_steps(self, attempt):
        is_resumable = attempt.wrapper and attempt.job.runs_steps
        return self.of(attempt.job).finished_steps.setdefault(attempt.slot if is_resumable else attempt, set())

    def has_output(self, job, step, slot):
        path = self.world.folder / self.world.output_name(job, step, slot)
        return step.has_probe and path.exists() and path.stat().st_size > 0

    def _is_whole(self, job, slot, finished):
        return all(step in finished or self.has_output(job, step, slot) for step in job.parts)

    def note_exit(self, process):
        if process.job is None:
            return
        account = self.of(process.job)
        if process.is_runroll and process.exit_code < 0:
            self.muddle(process.job, "a runroll process was killed")
        if process in self.wrappers:
            self._end_wrapper(account, process)
        self._close_attempts(account)

    def _end_wrapper(self, account, process):
        job, wrapping = account.job, self.wrappers.pop(process)
        attempt = wrapping.attempt
        account.has_lost_a_wrapper |= process.exit_code < 0
        if attempt and process.exit_code == 124 and attempt.live_processes:
            raise Broken(f"{attempt} timed out, and a process of it lives on")
        if wrapping.rerun is not None:
            if attempt is None:
                self.muddle(job, "a rerun started nothing")
            return
        latest = max(wrapping.latest_slot, self.latest_slot(job))
        if job.is_sequence and attempt and process.exit_code == 0 and attempt.slot >= latest:
            for debt in account.debts:
                debt.awaits_replay = False
        self.world.keys.note_exit(process)
        if attempt or self.words.note_idle_start(job, latest):
            return
        is_too_late = job.type == "moment" and self.machine.wall - latest > GRACE - MARGIN
        if is_too_late or wrapping.met_other_work or self.is_busy(job):
            self._pass_over(account, latest)
        elif process.exit_code == 0 and "--if-overdue" not in process.argv:
            self._check_idle_start(account, latest)

    def _check_idle_start(self, account, slot):
        """Check a start that did nothing, and said that all was well."""
        job, wall = account.job, self.machine.wall
        # A replay takes only a few slots a call, and may have spent them on older ones that it found done.
        has_backlog = any(debt.kind == "missed" and debt.slot < slot for debt in account.debts)
        has_backlog |= any(each.is_void or wall < each.began_by_clock < wall + DAY for each in account.attempts)
        # Once the store has lost the old schedule, a success since this slot began can only be taken for its run.
        is_edit_forgotten = account.edited_at == -inf < account.slot_before_edit
        if is_edit_forgotten and any(each.has_succeeded and each.began_by_clock >= slot for each in account.attempts):
            return
        if not (job.is_sequence and has_backlog) and not self.is_done(account, slot):
            raise Broken(f"`run` exited 0 with nothing started, though {job.name} has not done {day_and_time(slot)}")
        if self._is_whole(job, slot, ()):  # its output is there, which is as good as a run
            for debt in account.debts:
                debt.demands_alarm &= not (debt.kind == "missed" and stands_for(job, slot, debt.slot))

    def is_done(self, account, slot):
        """Return whether a slot's work is there. Work that was done days early, under a wrong clock, is not."""
        if self._is_whole(account.job, slot, ()):
            return True
        tried = [each for each in account.attempts if slot in (each.slot, each.asked_slot) and not each.is_void]
        tried = [each for each in tried if each.began_by_clock < self.machine.wall + DAY + MARGIN]
        is_resumed = self._is_whole(account.job, slot, account.finished_steps.get(slot, ()))
        return any(each.has_succeeded or is_resumed or each.is_forced for each in tried)

    def _pass_over(self, account, slot):
        """Accept a skip. A sequence still owes the slot, once a later start has had the chance to replay it."""
        account.passed_over.add(slot)
        for debt in account.debts:
            if debt.kind == "missed" and stands_for(account.job, slot, debt.slot):
                debt.awaits_replay = True

    def is_busy(self, job, but=None):
        daemons = [
            daemon for attempt in self.of(job).attempts if attempt.has_done_as_asked for daemon in attempt.daemons
        ]
        ignored = (but, self.machine.current, *daemons)
        others = (each for each in self.machine.processes.values() if each not in ignored)
        return any(process.job == job.name for process in others)

    def _close_attempts(self, account):
        for attempt in account.attempts:
            wrapping = self.wrappers.get(attempt.wrapper)
            is_between_steps = wrapping and wrapping.attempt is attempt
            if not (attempt.is_over or attempt.live_processes or is_between_steps):
                attempt.is_over = True
                self._judge(account, attempt)

    def _judge(self, account, attempt):
        job, finished = attempt.job, self._finished_steps(attempt)
        codes = [process.exit_code for process in attempt.processes]
        if attempt.is_forced:  # `--from`, on a person's word that the steps before it are done
            first = next(step for step in job.parts if attempt.processes[0].argv == job.argv(step))
            finished.update(job.parts[: job.parts.index(first)])
        is_whole = self._is_whole(job, attempt.slot, finished) if job.runs_steps else not any(codes)
        attempt.took_by_clock = self.machine.wall - attempt.began_by_clock
        attempt.has_succeeded = is_whole and not any(codes)
        self.world.say(f"{attempt} {'has succeeded' if attempt.has_succeeded else 'has not succeeded'}")
        if is_whole:
            self._make_good(account, attempt)
        if attempt.has_succeeded and attempt.asked_slot != attempt.slot and not attempt.traces - {STORE, LOGS}:
            for debt in account.debts:  # only its own record, now lost, said that it did not do what it was asked
                debt.demands_alarm &= debt.slot != attempt.asked_slot
        if attempt.has_succeeded:
            return
        has_said_so = bool(attempt.wrapper) or codes[0] > 0
        debt = Debt("failed" if has_said_so else "crashed", attempt.slot, self.machine.now, attempt)
        is_settled = is_whole or attempt.is_void or attempt.is_failure_acknowledged
        debt.demands_alarm = not (is_settled or self._may_have_been_made_good(account, attempt))
        account.debts.append(debt)

    def _may_have_been_made_good(self, account, failure):
        """Return whether a success came while the failed attempt lived, and no record says which ended last."""
        if failure.is_end_recorded and len(failure.processes) == 1:
            return False
        later = (each for each in account.attempts if each.has_succeeded and each.began > failure.began - MARGIN)
        return any(stands_for(failure.job, each.slot, failure.slot) for each in later)

    def _make_good(self, account, success):
        if sum(each.has_succeeded and each.slot == success.slot for each in account.attempts) > 1:
            self.muddle(account.job, "a slot succeeded twice")
        resumable = account.finished_steps.get(success.slot, ())
        for debt in [each for each in account.debts if makes_good(success, each)]:
            if success.has_succeeded and success.traces and success.began > debt.since:
                account.debts.remove(debt)
                is_news = debt.demands_alarm and debt.kind == "failed" and debt.attempt.traces and not debt.was_told
                if is_news and self.has_notified:
                    account.untold.append(debt)
            elif success.traces or self._is_whole(account.job, success.slot, resumable):
                debt.demands_alarm = False

    # At least once, with repeats made harmless.

    def _check_alone(self, attempt):
        is_rerun = self.wrappers[attempt.wrapper].rerun is not None
        for other in self.of(attempt.job).attempts:
            is_guarded = other.wrapper or is_rerun  # `run` keeps clear of the bare script only by a lock or a record
            if is_guarded and other.live_processes and not (attempt.is_forced or other.is_hidden):
                raise Broken(f"{attempt} was started unforced beside a live process of {other}")

    def check_effect(self, attempt, step):
        job = attempt.job
        effects = self.of(job).effects
        for_slot = effects.setdefault((step, attempt.slot), [])
        for_entry = effects.setdefault((step, attempt.entry), []) if attempt.entry else []
        if not job.is_safe_to_repeat(step):
            if first := next((each for each in for_slot if self._should_have_held_back(attempt, each)), None):
                raise Broken(
                    f"{attempt} did {step.name} again, unforced, after the run of {day_and_time(first.began_by_clock)}"
                )
            if for_entry and attempt.entry not in self._shared_by_force and not attempt.is_forced:
                raise Broken(f"{attempt} did {step.name} to {attempt.entry} again, unforced, after {for_entry[0]}")
        for_slot.append(attempt)
        for_entry.append(attempt)

    def _should_have_held_back(self, repeat, first):
        """Return whether runroll started a repeat unforced, and had a record of the first attempt to go by."""
        if repeat.wrapper is None or repeat.is_forced or repeat.asked_slot != repeat.slot:
            return False
        return first in repeat.known_attempts and not first.is_void

    def entry_to_resume(self, attempt):
        earlier = [each.entry for each in self.of(attempt.job).attempts if each.slot == attempt.slot and each.entry]
        return earlier[-1] if earlier else None

    def check_claim(self, attempt, entry):
        holder = self.holders.get(entry)
        if holder and holder.live_processes and entry not in self._shared_by_force:
            raise Broken(f"{entry} is held by both {holder} and {attempt}")
        attempt.entry, self.holders[entry] = entry, attempt

    def check_change(self, process, entry, before, after):
        """Check one change that runroll made to the queue."""
        request = process.request
        waiting = self.world.queue.waiting
        wanted = {"ok": "done", "failed": "failed"}.get(request.get("new_phase"), waiting)
        is_named = entry in request.get("entries", ()) and before == (waiting if wanted == "failed" else "failed")
        if after != wanted or not (before == "processing" or is_named):
            raise Broken(f"{entry} is lost: it was {before}, and is now {after}")
        holder = self.holders.get(entry)
        is_before_retry = holder is not None and "retries" in holder.job.keys and holder.has_failed_a_step
        if before == "processing" and not (holder.is_over or is_before_retry):
            if not (process.is_forced or holder.is_hidden):
                raise Broken(f"{entry} was taken unforced from {holder}, which is still at work")
            self._shared_by_force.add(entry)
        if holder is None or after == "failed":  # nobody has agreed to repeat what is only set aside
            return
        # A person who resets a job with no steps is told that the entry will be worked again from the start.
        is_agreed = request.get("action") == "reset" and not holder.job.steps
        if process.is_forced or is_agreed:
            for account in self.accounts.values():
                for step in account.job.parts:
                    account.effects.pop((step, entry), None)

    def check_signal(self, sender, target):
        if target in self.wrappers:
            self.world.keys.note_signal(target)
            self.muddle(target.job, "its wrapper was signalled")
        if sender and sender.is_runroll and sender.job != target.job:
            raise Broken(f"`{' '.join(sender.argv)}` signalled `{' '.join(target.argv)}`, which is not its job's")

    def check_stopped(self, job, attempts):
        """Check that a stop which says that it worked has ended what the wrapper had started."""
        for attempt in attempts:
            if attempt.wrapper and attempt.live_processes and not attempt.is_hidden:
                raise Broken(f"stop left a process of {attempt} alive")

    # What people do, and what is done to the evidence.

    def note_ack(self, job, mute_for):
        account = self.of(job)
        account.acknowledged_at, account.is_told_of_trouble, account.untold = self.machine.now, False, []
        account.has_lost_a_ping = False
        account.acknowledged_until = max(account.acknowledged_until, self.machine.wall)
        for debt in account.debts:
            debt.demands_alarm = False
        for attempt in account.attempts:
            attempt.is_acknowledged = True
            attempt.is_failure_acknowledged |= any(process.exit_code for process in attempt.processes)
        if mute_for is not None:
            account.muted_until = self.machine.wall + mute_for if mute_for else 0

    def note_force(self, job):
        """Take a person's word that the job's live runs are dead, so that their records may be closed."""
        for attempt in self.of(job).attempts:
            if not attempt.is_over:
                attempt.is_failure_acknowledged = True
                self.muddle(job, "an action was forced beside a live run")

    def note_output(self, job, slot):
        """Accept that a slot whose output is all there need not be run, whoever made it."""
        for debt in self.of(job).debts:
            if debt.kind == "missed" and stands_for(job, slot, debt.slot) and self._is_whole(job, slot, ()):
                debt.demands_alarm = False

    def note_void(self, job):
        self.words.note_void(job)
        account = self.of(job)
        for attempt in account.attempts:
            if attempt.began_by_clock > self.machine.wall:
                attempt.is_void = True
        for debt in account.debts:
            if debt.attempt and debt.attempt.is_void:
                debt.demands_alarm = False
        if all(attempt.is_void for attempt in account.attempts):  # with them went the note of when the job began
            account.is_forgotten = True

    def note_config_written(self):
        for account in self.accounts.values():
            # A file keeps only the time of its last change, so an edit that nothing saw before this one has no date.
            if account.unseen_edit_at is not None:
                self._excuse_misses(account, after=account.unseen_edit_at)
                self.muddle(account.job, "the config was edited twice unseen")

    def note_edit(self, job, schedule):
        """Follow a job that is about to be given a new schedule."""
        account = self.of(job)
        account.edited_at, account.slot_before_edit = self.machine.wall, self.latest_slot(job)
        account.next_slot = schedule.next(self.machine.now)
        account.unseen_edit_at = account.unseen_edit_at or self.machine.now
        if self.machine.clock_error:
            self._note_misdated_edit(account)

    def _note_misdated_edit(self, account):
        """Excuse the misses that no look has seen, until a look under the right clock.

        Only the clock dates an edit, so under a wrong one nothing says which schedule a slot fell under.
        """
        account.is_edit_misdated = True
        self._excuse_misses(account)

    def note_clock_jump(self):
        self.clock_was_wrong = True
        for job in self.world.jobs:
            self.muddle(job, "the clock jumped")
            if self.of(job).unseen_edit_at:
                self._note_misdated_edit(self.of(job))

    def _excuse_misses(self, account, after=-inf):
        for debt in account.debts:
            if debt.kind == "missed" and debt.slot > after and not debt.was_seen:
                debt.demands_alarm = False

    def note_lost_records(self, job, places):
        account = self.of(job)
        self.muddle(job, "records were lost")
        for attempt in account.attempts:
            attempt.traces -= places
        # A slot that no look saw empty may have had one of the lost records. A sequence must account for it anyway.
        if not (job.is_wrapped or job.is_sequence):
            self._excuse_misses(account)

    def note_lost_store(self, with_logs):
        """Forget all that runroll had been able to remember."""
        self.words.note_lost_store(with_logs)
        for account in self.accounts.values():
            for debt in account.debts:
                debt.was_seen = False
            self.note_lost_records(account.job, {STORE, LOGS} if with_logs else {STORE})
            self._excuse_misses(account)
            for attempt in account.attempts:
                attempt.is_void &= not attempt.traces - {LOGS}
            account.edited_at = -inf  # nothing else shows what the schedule was before
            account.is_told_of_trouble, account.has_lost_a_ping, account.is_forgotten = False, False, True

    def note_lost_output(self, job, step, slot):
        self.muddle(job, LOST_OUTPUT)
        if job.runs_steps:  # the step's probe is what says whether its effect is there
            self.of(job).effects.pop((step, slot), None)
            for attempt in self.of(job).attempts:
                if attempt.slot == slot and not attempt.is_over:  # it may have passed the step, and does not look back
                    self._finished_steps(attempt).add(step)
