"""Finding the runs that did not end well: crashed, hung, stale and failed."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import groupby

from console.model.evidence import Evidence
from console.model.job import JobType
from console.model.records import FAILURES, SUCCESSES, Liveness, Outcome, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.history import RunHistory, by_time, is_extra, retried_runs, run_stamp, was_written_before
from console.rules.liveness import failed_but_alive, job_life, survivor_proof
from console.text.sanitizing import truncate
from console.text.words import as_sentence, format_duration, ordinal, short_duration


class UnclosedRunsRule:
    """Finds the runs with no recorded end that are dead, past their limit, or long without a sign of life.

    An open manifest counts at any age. An open ledger row counts until a later run succeeds.
    """

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a crashed, hung or stale finding for each run with no end that is dead or has been open too long."""
        if not facts.history.unclosed:
            return
        successes = _Successes(facts)
        for run, is_manifest in _unclosed_runs(facts.history):
            trouble = _trouble_with_unclosed(run, facts)
            if trouble is None:
                continue
            kind, message = trouble
            is_open = is_manifest or run.liveness is Liveness.ALIVE or not successes.close_unclosed(run)
            if is_open or run.time >= facts.since or successes.closed_in_window(run):
                yield Finding(kind, is_open, run.time, message, as_sentence(run.proof), subject=run_stamp(run), run=run)


def _unclosed_runs(history: RunHistory) -> Iterator[tuple[Run, bool]]:
    """Yield each unclosed run once, with whether it is an open manifest."""
    manifests = [run for run in history.unclosed if run.origin == "manifests"]
    for run in manifests:
        yield run, True
    # A run that was joined with its manifest has taken that manifest's location.
    yielded = {(run.liveness, run.location) for run in manifests}
    for run in history.runs:
        if run.proof and (run.liveness, run.location) not in yielded:
            yield run, False


def _trouble_with_unclosed(run: Run, facts: JobFacts) -> tuple[State, str] | None:
    """Return the kind and message of the finding about an unclosed run, or None if it may simply be running."""
    history, age = facts.history, facts.now - run.time
    if run.liveness is Liveness.DEAD:
        failed_try = facts.try_awaiting_retry
        if failed_try and run.time >= int(failed_try.time):  # a record that the retry's reset will close
            return None
        return State.CRASHED, describe_failure(run)
    if run.liveness is Liveness.ALIVE and age > history.limit and not facts.job.is_worker:
        return State.HUNG, f"running {short_duration(age)}{_in_stage(run)}, limit {format_duration(history.limit)}"
    if run.liveness is not Liveness.ALIVE and age > history.stale_after:
        return State.STALE, f"open for {short_duration(age)}{_in_stage(run)}, no sign of life"
    return None


class SurvivingProcessesRule:
    """Finds the failed runs whose processes live on past the job's limit, and so keep the job from starting."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a hung finding for each failed run that has a process still alive past the job's time limit."""
        for run in failed_but_alive(facts.evidence):
            age = facts.now - run.time
            if age > facts.history.limit:
                message = f"a failed run's process is still going after {short_duration(age)}"
                advice = _survivor_advice(facts.evidence)
                yield Finding(State.HUNG, True, run.time, message, advice, subject=run_stamp(run), run=run)


def _survivor_advice(evidence: Evidence) -> str:
    """Say what to do about a process that has outlived a failed run. The text is empty if there is none."""
    proof = survivor_proof(evidence)
    if not proof:
        return ""
    return as_sentence(f"{proof}; no run starts until it ends, or `stop` ends it")


class BusyWithoutRunRule:
    """Finds a lock or a process of the job that is past the job's limit, and that no open run accounts for."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a finding if a lock or a process has outlasted the job's limit, and no open run explains it.

        It is hung if a process is alive, even one left behind a newer run, and stale if nothing proves life.
        """
        if facts.job.is_worker:  # which is meant to live on
            return
        activity = facts.activity
        if activity.oldest_run_start is not None:
            yield from _hidden_by_newer_run(facts, activity.oldest_run_start)
        elif activity.without_run_since is not None:
            yield from _with_no_open_run(facts, activity.without_run_since)


def _hidden_by_newer_run(facts: JobFacts, run_start: float) -> Iterator[Finding]:
    """Yield a hung finding for the job's oldest process that is past the time limit, if there is such a process.

    Yield nothing if the oldest open run, which began at `run_start`, is past the limit too.
    """
    now, limit = facts.now, facts.history.limit
    matches = facts.evidence.process_evidence.matches or ()
    overdue = [process for process in matches if process.started and now - process.started > limit]
    if not overdue or now - run_start > limit:
        return
    oldest = min(overdue, key=lambda process: process.started or 0)
    began = oldest.started or now
    age = short_duration(now - began)
    message = f"an earlier run's process is still going after {age}, limit {format_duration(limit)}"
    proof = f"process {oldest.pid} matches {facts.job.process}"
    yield Finding(State.HUNG, True, began, message, as_sentence(proof), subject=_lock_subject(began))


def _with_no_open_run(facts: JobFacts, began: float) -> Iterator[Finding]:
    """Yield a hung or stale finding if a lock or process, at work since `began`, is past the job's time limit."""
    age, limit = facts.now - began, facts.history.limit
    if age <= limit:
        return
    lock = facts.evidence.process_evidence.lock
    liveness, proof = job_life(facts.job, facts.evidence.process_evidence)
    kind, condition = State.HUNG, "busy"
    if liveness is not Liveness.ALIVE:
        kind, condition = State.STALE, "locked"
        if lock:
            proof = lock.proof
    message = f"{condition} for {short_duration(age)} with no open run, limit {format_duration(limit)}"
    yield Finding(kind, True, began, message, as_sentence(proof), subject=_lock_subject(began))


def _lock_subject(began: float) -> str:
    """Return the subject of a finding about a lock or process, from its start time rounded down to ten seconds."""
    return f"lock@{began // 10:.0f}"


class FailedRunsRule:
    """Finds the runs that were recorded as failed. Failures in a row fold into one finding."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a failed finding for each streak that is still open, or that ended within the window."""
        runs = facts.history.runs
        if not any(run.outcome in FAILURES for run in runs):
            return
        successes = _Successes(facts)

        def is_open_failure(run: Run) -> bool | None:
            if run.outcome in SUCCESSES:
                return None  # it ends a streak
            return not (successes.close_failure(run) or facts.history.marks.settling(run))

        runs = _without_retried(runs, facts)
        # A crash that has a `liveness` is still unclosed, and has a finding of its own.
        attempts = [run for run in runs if run.outcome in SUCCESSES or (run.outcome in FAILURES and not run.liveness)]
        for is_open, group in groupby(attempts, is_open_failure):
            if is_open is None:
                continue
            streak = list(group)
            ended = streak[-1].ended or streak[-1].time
            if is_open or ended >= facts.since:
                yield _streak_finding(streak, facts.evidence, is_open=is_open)


def _without_retried(runs: list[Run], facts: JobFacts) -> list[Run]:
    """Leave out each failed try that has had its retry, or is waiting for it. Only the last try is news."""
    retried = retried_runs(runs)
    if failed_try := facts.try_awaiting_retry:
        retried.add(failed_try.id)
    return [run for run in runs if not (run.wrapper and run.id in retried)]


def _streak_finding(streak: list[Run], evidence: Evidence, *, is_open: bool) -> Finding:
    """Return one failed finding for runs that failed in a row, given oldest first."""
    first, last = streak[0], streak[-1]
    message = _why_it_failed(last)
    if last.outcome is Outcome.CRASHED:
        message += ", now reset"
    if len(streak) > 1:
        message += f", {ordinal(len(streak))} in a row"
    return Finding(
        kind=State.FAILED,
        open=is_open,
        at=first.time,
        message=message,
        evidence=f"{as_sentence(_stated_cause(last))} {_survivor_advice(evidence)}".strip(),
        count=len(streak),
        until=last.time,
        subject=run_stamp(last),
        run=last,
        scheduled_from=min((run.slot for run in streak if run.slot), default=None),
    )


def _stated_cause(run: Run) -> str:
    """Return the most that a failed run's record says about why it failed."""
    if run.reason:
        return run.reason
    if run.word:
        return f'its record says "{run.word}"'
    return _why_it_failed(run)


def _why_it_failed(run: Run) -> str:
    """Describe a failure in words that follow the state "failed", and so do not merely repeat it."""
    description = describe_failure(run)
    if description.lower() != "failed":
        return description
    if run.word and run.word.lower() != "failed":
        return f'its record says "{truncate(run.word, 200)}"'
    return "no cause recorded"


def describe_failure(run: Run) -> str:
    """Say in a few words how a run failed, such as "exit 2 in stage upload"."""
    stage = _in_stage(run)
    if run.outcome is Outcome.CRASHED:
        return f"died{stage or ' part-way'}"
    if run.outcome is Outcome.TIMED_OUT and run.duration:
        return f"timed out{stage} after {format_duration(run.duration)}"
    if run.outcome is Outcome.TIMED_OUT:
        return f"timed out{stage}"
    if run.exit_code:
        return f"exit {run.exit_code}{stage}"
    if stage or not run.reason:
        return f"failed{stage}"
    first_line = run.reason.strip().partition("\n")[0]
    return truncate(first_line, 200)


def _in_stage(run: Run) -> str:
    """Return words such as " in stage upload", or "" if the run names no stage."""
    return f" in stage {run.stage}" if run.stage else ""


class _Successes:
    """A job's successful runs, for deciding which of its bad runs they have made up for."""

    def __init__(self, facts: JobFacts) -> None:
        self._job, self._history, self._since = facts.job, facts.history, facts.since
        self._is_sequence = facts.job.type is JobType.SEQUENCE
        self._all = [run for run in facts.history.runs if run.outcome in SUCCESSES]
        self._before_window = [run for run in self._all if run.time < facts.since]
        # A sequence's slot needs a success of its own, so there is no need to search years of other slots.
        self._last_by_slot = {run.slot: run for run in self._all} if self._is_sequence else {}

    def close_unclosed(self, run: Run) -> bool:
        """Return whether a success has made up for a run that has no recorded end."""
        if self._is_sequence and run.slot is not None:
            return self._last_of_slot_closes(run, run.slot) or self._last_of_slot_closes(run, None)
        return self._any_closes(run, self._all)

    def close_failure(self, run: Run) -> bool:
        """Return whether a success has made up for a run that failed."""
        if self._is_sequence and run.slot is not None and run.origin not in self._history.dates_only:
            return self._last_of_slot_closes(run, run.slot)
        return self._any_closes(run, self._all)

    def closed_in_window(self, run: Run) -> bool:
        """Return whether the success that made up for a run came within the window."""
        if run.slot in self._last_by_slot:
            return self._last_by_slot[run.slot].time >= self._since
        return not self._any_closes(run, self._before_window)

    def _last_of_slot_closes(self, run: Run, slot: float | None) -> bool:
        """Return whether a sequence's last success for `slot` made up for a run. None means a success with no slot."""
        return slot in self._last_by_slot and self._any_closes(run, [self._last_by_slot[slot]])

    def _any_closes(self, run: Run, successes: list[Run]) -> bool:
        """Return whether any of these successes came after a bad run, and did the work of that run's slot."""
        for success in reversed(successes):
            if success.time < run.time:
                break
            is_later_work = self._came_after(success, run) and not _only_found_earlier_success(success, run, successes)
            if is_later_work and self._covers_slot(success, run):
                return True
        return False

    def _came_after(self, success: Run, run: Run) -> bool:
        """Return whether a success, dated no earlier than a run, is known to have followed it."""
        if was_written_before(success, run):
            return False
        if run.origin in self._history.dates_only and success.origin != run.origin and success.slot == run.slot:
            return False  # that very run may have written the row
        if not _outlasts(success, run):
            return False
        return success.time != run.time or self._is_listed_after(success, run)

    def _covers_slot(self, success: Run, run: Run) -> bool:
        """Return whether a success does a run's work: it is for the same slot or, outside a sequence, a later one.

        The answer is also True if either has no slot, except that an extra run does no slot's work.
        """
        if is_extra(success):
            return run.slot is None
        if run.slot is None or success.slot is None or success.slot == run.slot:
            return True
        return success.slot > run.slot and not self._is_sequence

    def _is_listed_after(self, success: Run, run: Run) -> bool:
        """Return whether one source lists a success after a run that has the very same time."""
        sources = {"ledger": self._job.ledger, "manifests": self._job.manifests}.get(run.origin)
        if not (sources and success.origin == run.origin and success.location and run.location):
            return False
        if len(sources) > 1 and success.location.path != run.location.path:
            return False
        runs = self._history.runs
        tied = runs[bisect_left(runs, run.time, key=by_time) : bisect_right(runs, run.time, key=by_time)]
        first = next(each for each in tied if each is run or each is success)
        return first is run


def _outlasts(success: Run, run: Run) -> bool:
    """Return whether a success ended no earlier than a run.

    A second start that found the first at work, and left at once, does not make up for how the first ended.
    """
    if not run.ended or run.outcome is Outcome.CRASHED:  # a crash's end is only when somebody noticed
        return True
    return (success.ended or success.time) >= run.ended


def _only_found_earlier_success(success: Run, run: Run, successes: list[Run]) -> bool:
    """Return whether `success` did no work, and only found that an earlier slot had succeeded before `run`.

    Such a start is no sign that the job has recovered from `run`.
    """
    if success.outcome is not Outcome.ALREADY_DONE or success.slot is None or success.slot == run.slot:
        return False
    if success.slot > run.time:
        return False
    return any(each.slot == success.slot and each.time < run.time for each in successes)
