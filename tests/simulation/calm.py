"""The checks that the board and the alarm tell the truth: calm is earned, and nothing owed is forgotten.

Wherever a check asks for less than the bare promise, a comment says why runroll could not know.
"""

from math import inf

from tests.simulation.facts import (
    LOGS,
    LOST_OUTPUT,
    MARGIN,
    STORE,
    WEEK,
    Broken,
    day_and_time,
    stands_for,
)
from tests.simulation.jobs import DAY, GRACE, HOUR


class Calm:
    def __init__(self, world):
        self.world, self.machine, self.truth = world, world.machine, world.truth
        self._is_typo_told = False

    def _limit(self, job):
        """Return the longest that a run may honestly be thought to be still at work."""
        took = [each.took_by_clock for each in self.truth.of(job).attempts if not each.processes[0].exit_code]
        return MARGIN + (job.timeout or max(HOUR, 3 * max(took, default=0) + MARGIN))

    def _is_due(self, job, debt):
        """Return whether there has been time, by the host's clock, to notice a debt."""
        if debt.kind == "missed":
            record = self.world.records.get(job)
            may_be_running_unseen = record and not record.shows_starts
            return self.machine.wall > debt.slot + GRACE + (self._limit(job) if may_be_running_unseen else MARGIN)
        attempt = debt.attempt
        is_result_shown = attempt.traces & {STORE, attempt.place_of_result}
        return bool(is_result_shown) or self.machine.wall > attempt.began_by_clock + self._time_to_go_stale(job)

    def _time_to_go_stale(self, job):
        """Return how long an open record may be given the benefit of the doubt."""
        account = self.truth.of(job)
        took = [each.took_by_clock for each in account.attempts if each.has_succeeded]
        # Only the last 20 runs are read, and a rotated file only if the window or the last success is in it.
        are_all_read = len(account.attempts) <= 20 and not (account.muddle or account.was_rotated)
        is_usual_length_known = len(took) >= 5 and are_all_read
        if is_usual_length_known and not (job.records_pid or job.sign_of_life):
            return min(self._limit(job), max(600, 3 * max(took)) + MARGIN)
        return self._limit(job)

    def _is_muted(self, account):
        return self.machine.wall < account.muted_until + MARGIN

    def _due_debts(self, account):
        """Return the debts that must be showing now."""
        job = account.job
        debts = [debt for debt in account.debts if debt.demands_alarm and self._is_due(job, debt)]
        misses = [debt for debt in debts if debt.kind == "missed" and not debt.awaits_replay]
        misses = [debt for debt in misses if not self.truth.words.is_put_off(job, debt)]
        if self._may_seem_busy(account):  # a slot may be waiting for the run that is going
            misses = []
        return misses + [debt for debt in debts if debt.attempt and self._is_failure_knowable(debt)]

    def _may_seem_busy(self, account):
        """Return whether the job is at work, or has died too recently for that to be sure."""
        deaths = [debt for debt in account.debts if debt.attempt and debt.attempt.traces]
        return self.truth.is_busy(account.job) or any(not self._is_due(account.job, debt) for debt in deaths)

    def _is_failure_knowable(self, debt):
        attempt, job = debt.attempt, debt.attempt.job
        if not (debt.was_seen or attempt.traces - {LOGS}):  # its only record was destroyed before any look
            return False
        # With no end on record, a lock or process of the job may be what is left of that very run.
        is_before_boot = STORE in attempt.traces and attempt.began < self.machine.booted_at
        if not (attempt.is_end_recorded or is_before_boot) and job.sign_of_life and self.truth.is_busy(job):
            return False
        # What a job records while the wrapper's run is open, and seems alive, is taken for part of that run.
        if not attempt.is_closed_by_wrapper and self.truth.is_busy(job) and self._may_have_open_run(job):
            return False
        return not any(self._seems_to_follow(each, debt) for each in self.truth.of(job).attempts)

    def _may_have_open_run(self, job):
        account = self.truth.of(job)
        is_open = any(each.wrapper and not each.is_over for each in account.attempts)
        return is_open or (account.has_lost_a_wrapper and job.sign_of_life)

    def _seems_to_follow(self, success, debt):
        """Return whether a stepped clock has dated an earlier success after a failure, and that date has come.

        A job's own files may have been merged or sorted, so only their times say which run came last.
        """
        failure = debt.attempt
        if not success.has_succeeded or success.began > failure.began or STORE in success.traces & failure.traces:
            return False
        is_dated_later = success.began_by_clock + success.took_by_clock > failure.began_by_clock - MARGIN
        has_come = success.began_by_clock < self.machine.wall + GRACE
        return is_dated_later and has_come and stands_for(failure.job, success.slot, debt.slot)

    def _hung_attempts(self, account):
        misses = [debt for debt in account.debts if debt.kind == "missed" and debt.demands_alarm]
        is_holding_up = any(self._is_due(account.job, debt) for debt in misses)
        for attempt in account.attempts:
            age = min(self.machine.now - attempt.began, self.machine.wall - attempt.began_by_clock)
            is_hung = attempt.processes[0].is_alive and age > self._limit(account.job)
            is_settled = attempt.is_void or (attempt.is_acknowledged and not is_holding_up)
            if is_hung and not is_settled and self._is_hang_knowable(attempt):
                yield attempt

    def _is_hang_knowable(self, hung):
        job = hung.job
        if not hung.traces - {LOGS} or hung.is_hidden:
            return False
        # Once the clock is stepped, a pid that has no start ticks beside it may as well be a newer process's.
        is_pid_proof = job.records_pid and not self.truth.clock_was_wrong
        if is_pid_proof or job.sign_of_life or STORE in hung.traces:
            return True
        # With no proof of life its record is that of a crash, which a later success makes good.
        return not hung.is_acknowledged and not any(
            each.has_succeeded and each.began > hung.began for each in self.truth.of(job).attempts
        )

    def _troubles(self, account):
        """Return each reason why the job must be shown as needing attention."""
        if self._is_muted(account):
            return []
        troubles = [*map(str, self._due_debts(account)), *(f"{each} has hung" for each in self._hung_attempts(account))]
        if account.has_lost_a_ping:
            troubles.append("its last ping was not delivered")
        if self._has_lost_its_output(account):
            troubles.append("the output of its last run is not there")
        return troubles + self.world.keys.troubles(account)

    def _has_lost_its_output(self, account):
        job, last = account.job, account.attempts[-1] if account.attempts else None
        if not (job.has_probe and last and last.has_done_as_asked and last.traces & {STORE, last.place_of_result}):
            return False
        is_settled = account.acknowledged_at > last.began or account.muddle != LOST_OUTPUT or self.truth.is_busy(job)
        return not (is_settled or last.is_marked or self.truth.has_output(job, job.parts[0], last.slot))

    def _abandoned_entries(self):
        """Return each entry in processing that nobody works on or has acknowledged, once it has been for long."""
        accounts = self.truth.accounts.values()
        if any(map(self._is_muted, accounts)):
            return []
        longest_limit = max(self._limit(account.job) for account in accounts)
        acknowledged_at = max(account.acknowledged_at for account in accounts)
        return [
            f"{entry} was abandoned by {holder}"
            for entry, holder in self.truth.holders.items()
            if holder.is_over and self.world.queue.status(entry) == "processing"
            if holder.began > acknowledged_at and self.machine.wall - holder.began_by_clock > longest_limit
        ]

    def _may_raise_alarm(self, account):
        """Return whether anything is wrong with the job, or may honestly seem to be."""
        job, record = account.job, self.world.records.get(account.job)
        debts = [debt for debt in account.debts if not (debt.is_paused and self.truth.words.is_paused(job, -MARGIN))]
        if account.muddle or any(debt.attempt or self.machine.wall > debt.slot + GRACE - MARGIN for debt in debts):
            return True
        if self.world.keys.may_raise_alarm(account):
            return True
        if any(not (attempt.is_over or self._is_going_well(attempt)) for attempt in account.attempts):
            return True
        claims = [holder for entry, holder in self.truth.holders.items() if job.queue.status(entry) == "processing"]
        if any(holder.is_over or not self._is_going_well(holder) for holder in claims):
            return True
        has_crashed = any(attempt.is_over and not attempt.has_succeeded for attempt in account.attempts)
        return has_crashed and record is not None and record.has_open_manifest()

    def _is_going_well(self, attempt):
        has_lost_a_process = any(process and process.exit_code for process in (attempt.wrapper, *attempt.processes))
        return not has_lost_a_process and self.machine.now - attempt.began < GRACE

    def check_board(self, rows):
        self._begin_look()
        for name, row in rows.items():
            account = self.truth.of(name)
            troubles = self._troubles(account)
            if troubles and not row.needs_attention:
                raise Broken(f"the board is calm about {name}, but {troubles[0]}")
            if row.is_all_well and not self.truth.is_busy(account.job):
                for debt in account.debts:
                    if debt.attempt and debt.demands_alarm and self._is_failure_knowable(debt):
                        raise Broken(f"the board says that all is well with {name}, but {debt}")
            self._check_nothing_recent_is_pruned(account, row.run_ids)
            if row.needs_attention and not self._may_raise_alarm(account):
                raise Broken(f"the board raises an alarm about {name}, and nothing is wrong")
        is_idle = not any(map(self._may_seem_busy, self.truth.accounts.values()))  # a run may have taken the entry up
        is_calm = not any(row.needs_attention for row in rows.values())
        if is_idle and is_calm and (abandoned := self._abandoned_entries()):
            raise Broken(f"the board is calm, but {abandoned[0]}")
        self._end_look()

    def _check_nothing_recent_is_pruned(self, account, run_ids):
        for attempt in account.attempts:
            is_recent = 0 < self.machine.wall - attempt.began_by_clock < DAY
            is_kept = STORE in attempt.traces and not (attempt.is_void or account.job.keep_history)
            if is_recent and is_kept and attempt.id not in run_ids:
                raise Broken(f"the history has lost {attempt}, which is less than a day old")

    def _begin_look(self):
        """Excuse the misses from before the oldest record, if runroll has lost its note of when the job began."""
        for account in self.truth.accounts.values():
            if account.is_forgotten:
                on_record = [each for each in account.attempts if each.traces - {LOGS} and not each.is_void]
                oldest = min((each.slot for each in on_record), default=inf)
                for debt in account.debts:
                    debt.demands_alarm &= debt.kind != "missed" or debt.slot > oldest
                # With its own records lost too, nothing says since when it has been silent until one is written.
                account.is_forgotten = oldest == inf and bool(account.attempts) and not account.job.is_wrapped

    def _end_look(self):
        for account in self.truth.accounts.values():
            account.unseen_edit_at = None
            account.is_edit_misdated &= bool(self.machine.clock_error)
            for debt in self._due_debts(account):
                debt.was_seen = True

    def check_aim(self, job, slot):
        """Check the slot that a rerun chose for itself."""
        account = self.truth.of(job)
        owed = [debt.slot for debt in self._due_debts(account) if not (debt.attempt and debt.attempt.is_extra)]
        is_clear = not (account.muddle or self.truth.is_busy(job))
        if job.is_sequence and owed and is_clear and slot > min(owed):
            raise Broken(f"rerun aims at {day_and_time(slot)}, while {day_and_time(min(owed))} is owed")

    def check_ping(self, process, is_success, is_delivered):
        account, attempt = self.truth.of(process.job), self.truth.wrappers[process].attempt
        # A wrapper that is killed before it can note the failure leaves no sign of it.
        account.has_lost_a_ping = not is_delivered and process.writes_left > 0 and not self.truth.clock_was_wrong
        if not is_delivered:
            self.truth.muddle(process.job, "a ping was lost")
        if not is_success:
            return
        latest = account.job.schedule.latest(self.machine.wall)
        for debt in self._due_debts(account):
            if attempt and debt.attempt and debt.slot == latest > attempt.slot and debt.attempt.traces - {LOGS}:
                raise Broken(f"a success was pinged for {process.job}, but {debt}")

    def check_alerts(self, lines):
        """Check one call of `notify`, which sent these lines."""
        self._begin_look()
        for name, account in self.truth.accounts.items():
            said = [line for job, line in lines if job == name and ": still paused" not in line]
            recoveries = [line for line in said if ": recovered" in line]
            flaps = [line for line in said if "between checks" in line]
            is_alarm = len(said) > len(recoveries) + len(flaps)
            troubles = self._troubles(account)
            is_told = is_alarm or account.is_told_of_trouble or self.world.keys.is_alerted_under_cause(account.job)
            if troubles and not is_told:
                raise Broken(f"notify has said nothing of {name}, but {troubles[0]}")
            if any("stuck" in line for line in recoveries) and len(self.truth.accounts) == 1:
                troubles += self._abandoned_entries()
            if recoveries and troubles:
                raise Broken(f"notify says that {name} has recovered, but {troubles[0]}")
            if said and self.world.is_healthy and not account.muddle:
                raise Broken(f"notify speaks of {name}, and nothing has gone wrong")
            if said or account.is_told_of_trouble or account.muted_until:
                account.untold = []
            self._check_nothing_is_untold(account)
            account.is_told_of_trouble = is_alarm or (account.is_told_of_trouble and not recoveries)
            if flaps:
                account.told_of_flaps_at = self.machine.now
            for debt in account.debts:
                debt.was_told |= account.is_told_of_trouble
        self.truth.has_notified = True
        self._end_look()

    def check_host_alerts(self, lines):
        self._is_typo_told |= bool(lines)
        if self.world.has_typo != self._is_typo_told:
            raise Broken("notify is wrong about whether the config has a mistake")

    def _check_nothing_is_untold(self, account):
        """Check for failures between two calls, which are told at most daily, and as far back as history is kept."""
        now, job = self.machine.now, account.job
        if account.muddle or now - account.told_of_flaps_at < DAY:
            return
        for debt in account.untold:
            if now - debt.attempt.began < min(WEEK, job.keep_history or WEEK):
                raise Broken(f"notify has said nothing of {job.name}, though {debt} and has since been made good")
