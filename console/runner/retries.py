"""Trying failed work again within one `run`. Each try is an attempt of its own, and only the last is reported."""

import os
import time
from collections.abc import Callable

from console.logs.run_logs import print_notice
from console.model.errors import RunrollError
from console.model.records import FAILURES, RETRY_TRIGGER, Run
from console.runner.attempt import Attempt
from console.runner.child import CaughtSignals
from console.runner.pause import read_pause
from console.runner.waits import next_start_at, note_wait, sleep_unless_stopped
from console.runner.work import SlotWork
from console.text.words import format_duration

# Is given a failed try. Returns its work as that now stands, or raises RunrollError to say why it must not be retried.
RetryPlanner = Callable[[Run], SlotWork]


def perform_with_retries(first: Attempt, signals: CaughtSignals, plan_retry: RetryPlanner) -> Attempt:
    """Perform and record an attempt, and then each retry that the job allows. Return the last, yet to be reported."""
    job, attempt = first.job, first
    next_start = next_start_at(job, first.run.time)
    tries = job.retries + 1
    for number in range(1, tries + 1):
        attempt.perform(signals)
        delay = job.retry_delay * 2 ** (number - 1)
        may_retry = attempt.run.outcome in FAILURES and number < tries
        why_not = _why_not_to_retry(attempt, signals, delay, next_start) if may_retry else None
        if why_not or not may_retry:
            attempt.record(_describe_try(number, tries), why_not and f"not retried: {why_not}")
            break
        # Noted first, so that no look finds the failure without the retry that is coming.
        reason = f"try {number} of {tries} failed; trying again after {format_duration(delay)}"
        note_wait(job, reason, time.time() + delay, attempt.run.id)
        if not attempt.record(f"try {number} of {tries}"):
            break  # a retry would not know what this try had started
        if os.isatty(2):
            print_notice(f"runroll: {job.name}: {reason}")
        try:
            attempt = _prepare_retry(attempt, signals, delay, next_start, plan_retry)
        except RunrollError as error:
            attempt.amend(f"not retried: {error}")
            break
    return attempt


def _describe_try(number: int, tries: int) -> str | None:
    return f"try {number} of {tries}" if number > 1 else None


def _why_not_to_retry(attempt: Attempt, signals: CaughtSignals, delay: float, next_start: float | None) -> str | None:
    """Say why a failed try gets no retry after this delay, or return None if it may have one."""
    run = attempt.run
    if signals.received:
        return "it was stopped"
    if run.steps and run.steps[-1].exit_code in attempt.job.exit_codes.permanent:
        return "that exit code is permanent"
    if next_start is not None and time.time() + delay >= next_start:
        return "its next slot comes first"
    return None


def _prepare_retry(
    failed: Attempt, signals: CaughtSignals, delay: float, next_start: float | None, plan_retry: RetryPlanner
) -> Attempt:
    """Wait out the delay, and return the next try. Raise RunrollError if there must be none after all."""
    sleep_unless_stopped(delay, signals)
    if read_pause(failed.job):
        raise RunrollError("the job was paused")
    work = None if signals.received else plan_retry(failed.run)
    why_not = _why_not_to_retry(failed, signals, 0, next_start)
    if work is None or why_not:
        raise RunrollError(why_not)
    return failed.followed_by(work, RETRY_TRIGGER)
