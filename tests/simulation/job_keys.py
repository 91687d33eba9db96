"""The truth about `retries`, `exit_codes`, `expect`, `after`, and a probe's `min_size` and `fresh`."""

from random import Random

from tests.simulation.facts import MARGIN, STORE, Broken, day_and_time
from tests.simulation.jobs import GRACE

RETRIES, RETRY_DELAY = 2, 120
ALSO_OK, SKIPPED, PERMANENT = 24, 75, 64
MIN_DURATION = 25  # seconds; about one run of a single step in six is shorter


class JobKeys:
    """Gives some jobs these keys, and checks what runroll then does. Its dice are its own."""

    def __init__(self, world, seed):
        self.world, self.machine = world, world.machine
        self.dice = Random(f"keys {seed}")
        self.to_skip = set()  # the jobs whose next script will find nothing to do
        self._codes = {}  # by process: the exit code that its wrapper is given
        self._stopped = set()  # the wrappers that have been sent a signal
        for job in world.jobs:
            self._draw_keys(job)
        if len(world.jobs) == 2 and self.dice.random() < 0.5:
            world.jobs[1].keys["after"] = [world.jobs[0].name]

    def _draw_keys(self, job):
        is_safe = all(job.is_safe_to_repeat(step) or (job.runs_steps and step.has_probe) for step in job.parts)
        if job.is_wrapped and is_safe and self.dice.random() < 0.5:
            job.keys |= {"retries": RETRIES, "retry_delay": f"{RETRY_DELAY}s"}
        if job.is_wrapped and self.dice.random() < 0.25:
            job.keys["exit_codes"] = {"ok": [ALSO_OK], "skipped": [SKIPPED], "permanent": [PERMANENT]}
        if job.is_wrapped and len(job.parts) == 1 and not self.world.is_healthy and self.dice.random() < 0.15:
            job.keys["expect"] = {"min_duration": f"{MIN_DURATION}s"}
        if job.has_probe and self.dice.random() < 0.5:
            job.probe_keys = {"min_size": len("done"), "fresh": self.dice.random() < 0.5}

    def upstream_of(self, job):
        return self.world.job(job.keys["after"][0]) if "after" in job.keys else None

    # Exit codes.

    def code_given_by(self, process):
        """Return the code that a script's wrapper sees. The truth keeps to 0 for a success, and 1 for a failure."""
        code = process.exit_code
        if code in (0, 1) and "exit_codes" in self.world.job(process.job).keys and process not in self._codes:
            self._codes[process] = self.dice.choice((1, PERMANENT) if code else (0, ALSO_OK))
        return self._codes.get(process, code)

    def skips(self, script):
        """Return whether a script exits at once with the code for a skip, which settles a slot that is only missed."""
        if not (script.wrapper and script.job in self.to_skip):
            return False
        self.to_skip.discard(script.job)
        self._codes[script.process] = SKIPPED
        self.world.say(f"{script.job.name} exits {SKIPPED}, with nothing to do")
        self.world.truth.note_skip(script.job, script.wrapper, script.asked_slot)
        return True

    # What the wrapper starts.

    def note_signal(self, process):
        self._stopped.add(process)

    def check_start(self, attempt, earlier):
        """Check an attempt that a wrapper has begun. `earlier` is that wrapper's attempt before it, if it made one."""
        if earlier and earlier.asked_slot == attempt.asked_slot:
            self._check_retry(attempt, earlier)
        upstream = self.upstream_of(attempt.job)
        if (
            upstream
            and not (attempt.is_forced or attempt.is_extra)
            and not self._may_have_done(upstream, attempt.asked_slot)
        ):
            raise Broken(f"{attempt} was started, though {upstream.name} has not done its slot before that")

    def _check_retry(self, retry, failed):
        account = self.world.truth.of(retry.job)
        tries = [
            each for each in account.attempts if each.wrapper is retry.wrapper and each.asked_slot == retry.asked_slot
        ]
        if len(tries) > retry.job.keys.get("retries", 0):
            raise Broken(f"{retry} was tried {len(tries) + 1} times by one wrapper")
        if retry.wrapper in self._stopped:
            raise Broken(f"{retry} was retried after a stop")
        if any(self._codes.get(process) == PERMANENT for process in failed.processes):
            raise Broken(f"{retry} was retried after a permanent failure")
        next_slot = retry.job.schedule.next(tries[0].began_by_clock + MARGIN)
        if retry.began_by_clock > next_slot + MARGIN and account.edited_at < tries[0].began_by_clock:
            raise Broken(f"{retry} was retried past its next slot, {day_and_time(next_slot)}")
        for debt in account.debts:
            if debt.attempt is failed:  # the retry now speaks for it
                debt.demands_alarm = False

    def _may_have_done(self, job, time):
        """Return whether a job has done its latest slot at or before a time, or runroll could honestly think so."""
        truth = self.world.truth
        account, slot = truth.of(job), job.schedule.latest(time)
        if account.edited_at > -float("inf") or account.muddle or truth.clock_was_wrong:
            return True  # which slot a run was for, or how it ended, may be lost
        return truth.is_done(account, slot) or truth.words.is_marked(job, slot)

    def note_exit(self, process):
        """Accept an alarm for a job that its wrapper would not start, if the job before it is the reason."""
        job = self.world.job(process.job)
        if "after" in job.keys and process.exit_code == 3:
            if self._is_surely_done(self.upstream_of(job), job) and not self.world.truth.of(job).attempts:
                raise Broken(f"{job.name} was blocked, though the job before it has done its slot")
            self.world.truth.muddle(job, "it was blocked")

    def _is_surely_done(self, upstream, job):
        truth = self.world.truth
        account, slot = truth.of(upstream), upstream.schedule.latest(truth.latest_slot(job))
        is_plain = not (account.muddle or truth.of(job).muddle or job.is_sequence) and account.edited_at < 0
        tried = [each for each in account.attempts if each.slot == slot]
        is_plain &= not truth.words.is_marked(upstream, slot)
        return is_plain and bool(tried) and all(each.has_succeeded and each.traces for each in tried)

    # What the board and the alerts say.

    def troubles(self, account):
        """Return a reason why the job must be suspect, if its last run was a success that was far too short."""
        job, last = account.job, account.attempts[-1] if account.attempts else None
        if "expect" not in job.keys or last is None or account.muddle or not last.has_done_as_asked:
            return []
        is_known = STORE in last.traces and not last.wrapper.is_alive
        if is_known and last.took_by_clock < MIN_DURATION - 2 and account.acknowledged_at < last.began:
            return [f"{last} took only {last.took_by_clock:.0f} s"]
        return []

    def may_raise_alarm(self, account):
        """Return whether any run of a job with `expect` may have been too short."""
        runs = account.attempts if "expect" in account.job.keys else ()
        return any(each.took_by_clock < MIN_DURATION + 2 or not each.wrapper for each in runs)

    def is_alerted_under_cause(self, job):
        """Return whether the job before it has been alerted, or may be about to be, so that this one need not be."""
        upstream = self.upstream_of(job)
        if upstream is None:
            return False
        account = self.world.truth.of(upstream)
        is_due = any(self.machine.wall < debt.slot + GRACE + MARGIN for debt in account.debts)
        may_be_unseen = not upstream.is_wrapped and bool(account.debts)  # its record may come only when it ends
        return account.is_told_of_trouble or is_due or may_be_unseen or self.world.truth.is_busy(upstream)
