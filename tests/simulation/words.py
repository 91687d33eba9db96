"""The truth about a person's word: pauses and marks, and the extra runs that stand for no slot."""

from math import inf

from tests.simulation.facts import MARGIN, Broken, day_and_time, stands_for
from tests.simulation.jobs import GRACE


class Words:
    def __init__(self, truth):
        self.truth, self.machine = truth, truth.machine
        self._paused_until = {}  # by the job's name, and by the clock
        self._paused_at = {}
        self._excused_until = {}  # by the clock: the end of the last pause
        self._marks = {}  # by the job's name and the slot: when it was marked, by the clock

    def is_paused(self, job, margin=0):
        return self.machine.wall < self._paused_until.get(job.name, -inf) + margin

    def is_marked(self, job, slot):
        return (job.name, slot) in self._marks

    def note_pause(self, job, seconds):
        if not self.is_paused(job):
            self._release_debts(job)
            self._paused_at[job.name] = self.machine.now
        self._paused_until[job.name] = self.machine.wall + seconds
        for debt in self.truth.of(job).debts:
            # Under a clock that is behind, nothing says that the pause did not begin before these.
            if debt.kind == "missed" and debt.slot >= self.machine.wall:
                self._excuse(job, debt)

    def note_resume(self, job):
        del self._paused_until[job.name]
        self._excused_until[job.name] = max(self.machine.wall, self._excused_until.get(job.name, -inf))
        self._release_debts(job)

    def _release_debts(self, job):
        """Have a sequence's paused slots demand an alarm again, whatever pause comes next."""
        for debt in self.truth.of(job).debts:
            debt.is_paused = False

    def _excuse(self, job, debt):
        if job.is_sequence:
            debt.is_paused = True
        else:
            debt.demands_alarm = False

    def note_slot(self, job, debt):
        """Take the miss of a slot that has just come, and forget it or put it off if a pause covers it."""
        debts = self.truth.of(job).debts
        until = self._paused_until.get(job.name, -inf)
        if self.is_marked(job, debt.slot) or (debt.slot < until - MARGIN and not job.is_sequence):
            debts.remove(debt)
        elif debt.slot < until + MARGIN:
            self._excuse(job, debt)
        elif debt.slot <= self._excused_until.get(job.name, -inf) and not job.is_sequence:
            debt.demands_alarm = False  # a clock that was ahead dated the pause's end

    def is_put_off(self, job, debt):
        return debt.is_paused and self.is_paused(job, MARGIN)

    def note_idle_start(self, job, slot):
        """Return whether a pause or a mark accounts for a start that ran nothing. A paused one excuses a slot on time."""
        if not self.is_paused(job, MARGIN):
            return self.is_marked(job, slot)
        account = self.truth.of(job)
        if self.machine.wall - slot <= GRACE + MARGIN:
            if slot > self.machine.now:
                account.passed_over.add(slot)
            for debt in account.debts:
                if debt.kind == "missed" and debt.slot == slot:
                    self._excuse(job, debt)
        return True

    def check_attempt(self, attempt, wrapping):
        """Check that nothing but a person starts a paused job, and nothing but force a marked slot."""
        job = attempt.job
        was_paused = self.is_paused(job, -MARGIN) and self._paused_at[job.name] < self.machine.now - MARGIN
        if was_paused and wrapping and wrapping.rerun is None:
            raise Broken(f"{attempt} was started while the job was paused")
        marked_at = self._marks.pop((job.name, attempt.slot), None)
        self._marks.pop((job.name, attempt.asked_slot), None)
        if wrapping and marked_at and not attempt.is_forced and attempt.asked_slot == attempt.slot:
            raise Broken(f"{attempt} was started unforced, though {day_and_time(attempt.slot)} is marked")

    def note_mark(self, job, slot, is_done):
        account = self.truth.of(job)
        self._marks[job.name, slot] = self.machine.wall
        if slot > self.machine.now:
            account.passed_over.add(slot)
        for debt in list(account.debts):
            if debt.slot == slot and not (debt.attempt and debt.attempt.live_processes):
                account.debts.remove(debt)
            elif stands_for(job, slot, debt.slot) and (is_done or debt.kind == "missed"):
                debt.demands_alarm = False
        for attempt in account.attempts:
            if attempt.slot == slot or (is_done and stands_for(job, slot, attempt.slot)):
                attempt.is_failure_acknowledged = attempt.is_marked = True

    def note_void(self, job):
        """Forget the marks that were dated in the future, as void does."""
        for (name, slot), at in list(self._marks.items()):
            if name == job.name and at > self.machine.wall:
                del self._marks[name, slot]

    def note_lost_store(self, with_copies):
        """Forget that a run in the job's own files was an extra and, if their copies are gone too, every word."""
        if with_copies:
            self._paused_until.clear()
            self._marks.clear()
        for account in self.truth.accounts.values():
            for attempt in account.attempts:
                if attempt.is_extra:
                    attempt.is_extra = False
                    for debt in account.debts:
                        debt.demands_alarm &= debt.attempt is attempt or debt.slot > attempt.slot
