"""Running several reruns one after another, in a process that outlives whoever asked for them.

Each is planned afresh and applied by the engine, so it has a rerun's guards, locks and audit entry. The series keeps no
list on disk: if it is killed, the slots that it had not reached are simply still open.
"""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from console.actions import engine
from console.actions.protocol import ActionContext, ActionResult
from console.actions.rerun.detach import leave_the_operator
from console.actions.rerun.entry_flock import why_entry_flock_is_busy
from console.actions.rerun.waiting import exit_code_of, wait_for_rerun
from console.config.load import load_config
from console.host.locks import action_lock
from console.host.logout import logout_warning
from console.host.processes import identify_process
from console.host.users import is_current_user
from console.model.config import Config
from console.model.errors import Refused, RunrollError
from console.model.job import Job
from console.model.notes import SeriesNote
from console.model.plan import Guard, GuardResult, Plan, Request
from console.model.records import SUCCESSES, Outcome, Run
from console.model.series import SeriesItem, SeriesProgress
from console.model.states import State
from console.rules.pauses import describe_pause
from console.rules.slot_choice import max_lateness
from console.schedulers.manager import startable_service
from console.state.database import StateError
from console.state.rows import storable
from console.status.assessment import Assessment, assess_afresh
from console.text.words import as_sentence, dated_time, format_duration, pluralize

DONE_GUARD = "not done"  # a rerun's guard that objects if the work needs no doing
# A rerun's guards that object only while another run is going or about to start. A series waits for these.
PASSING_GUARDS = ("lock", "not running", "overlap")
STARTS_LEFT_FOR_OTHERS = 2  # of those that a service is allowed: one just before the series, and its timer's
LONGEST_POLL = 5.0  # seconds
TURN_FOR_WAITING_START = 0.05  # seconds between two reruns, in which a start that has been waiting takes the lock


def item_for(rerun: Plan) -> SeriesItem:
    """Return the item that stands for a rerun's plan. Confirming it forces the guards that need force now."""
    doubts = (guard.name for guard in lasting_objections(rerun) if guard.result is GuardResult.NEEDS_FORCE)
    return SeriesItem(rerun.request.job, rerun.slot, tuple(doubts))


def lasting_objections(rerun: Plan) -> list[Guard]:
    """Return the guards that object to a rerun, except those that a series would wait for."""
    objections = (guard for guard in rerun.guards if guard.result is not GuardResult.PASS)
    return [guard for guard in objections if guard.name not in PASSING_GUARDS]


def start_series(items: Sequence[SeriesItem], request: Request, context: ActionContext) -> ActionResult:
    """Fork a process that reruns the items in order, and return once its progress is on record.

    The progress shows on the job of `request`, the action that begins the series. Every job must be this user's.
    """
    notice = logout_warning(in_user_manager=False)
    read_end, write_end = os.pipe()  # the child closes it when the series is on record
    if os.fork() == 0:
        try:
            leave_the_operator(context)
            context.release_every_lock()
            driver = SeriesDriver(items, request, context)
            signal.signal(signal.SIGTERM, _raise_terminated)
            os.close(write_end)
            driver.run()
        finally:
            os._exit(0)
    os.close(write_end)
    os.read(read_end, 1)
    os.close(read_end)
    message = f"Started the {request.action} of {pluralize(len(items), 'slot')}. {notice or ''}"
    return ActionResult(message.strip(), began_series=True)


class SeriesStoppedError(RunrollError):
    """The series can't go on."""

    def __init__(self, why: str, exit_code: int = Refused.exit_code) -> None:
        super().__init__(why)
        self.exit_code = exit_code


class _Terminated(BaseException):
    """The series was sent TERM, as by `stop`. Like KeyboardInterrupt, this passes every handler of errors."""

    exit_code = 128 + signal.SIGTERM


def _raise_terminated(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # so that its end is recorded
    raise _Terminated("it was told to stop")


class SeriesDriver:
    """Reruns a list of slots in order, until one fails or is refused."""

    def __init__(self, items: Sequence[SeriesItem], request: Request, context: ActionContext) -> None:
        """Record that the series has begun, in this process."""
        self._items = items
        self._request = request
        self._context = context
        self._durations: list[float] = []  # of the reruns so far
        self._left_out = 0  # items whose work turned out to be there, though nothing had run for them
        self._starts: list[tuple[str, float]] = []  # the job of each, and when it began by the monotonic clock
        self._progress = SeriesProgress(
            context.audit_id, request.action, time.time(), len(items), identify_process(os.getpid())
        )
        self._record()

    def run(self) -> None:
        """Rerun each item, and record how the series ended, in its progress and in the audit."""
        try:
            for done, item in enumerate(self._items):
                self._see_through(item, done)
            self._record(done=len(self._items), current=None)
        except (RunrollError, OSError, _Terminated) as error:
            where = f"after {done:,} of {len(self._items):,}, at {self._name(item)}"
            self._finish(getattr(error, "exit_code", 1), as_sentence(f"stopped {where}: {error}"))
        else:
            self._finish(0, self._describe_success())

    def _describe_success(self) -> str:
        result = f"Finished {pluralize(len(self._items) - self._left_out, 'slot')}."
        if self._left_out:
            result += f" Left out {self._left_out:,} whose work was there already; `runroll mark` settles a slot."
        return result

    def _finish(self, exit_code: int, result: str) -> None:
        job = self._context.config.job(self._request.job)
        # The action that began the series holds this lock until it has written its own result.
        with suppress(RunrollError), action_lock(job.state_dir, job.name):
            self._context.store.record_result(self._context.audit_id, result, None)
        self._record(exit_code=exit_code, result=storable(result), expected_end=None)

    def _see_through(self, item: SeriesItem, done: int) -> None:
        """Return once the item's work is done, by our rerun or by another run. Otherwise raise RunrollError.

        `done` is the number of items before it.
        """
        config = self._config_of(item.job)
        waiting_since = time.monotonic()
        while True:
            time.sleep(min(TURN_FOR_WAITING_START + (time.monotonic() - waiting_since) / 4, LONGEST_POLL))
            assessment = assess_afresh(config, config.job(item.job), item.slot)
            self._record(done=done, current=item, expected_end=self._expected_end(assessment, done))
            self._check_not_paused(assessment)
            obstacle = self._why_too_soon(assessment.evidence.job) or _why_to_give_way(assessment)
            obstacle = obstacle or self._try_rerun(config, item, assessment)
            if obstacle is None:
                return
            has_waited_too_long = time.monotonic() - waiting_since > 2 * assessment.judgement.history.limit
            if has_waited_too_long or assessment.judgement.report.state is State.HUNG:
                raise SeriesStoppedError(obstacle)

    def _check_not_paused(self, assessment: Assessment) -> None:
        """Stop at a paused job, unless it is the one that the operator named and it was paused already then."""
        job, pause = assessment.evidence.job, assessment.judgement.report.pause
        if pause and (job.name != self._request.job or pause.at >= self._progress.began):
            raise SeriesStoppedError(f"it is {describe_pause(pause, job.timezone, assessment.at)}")

    def _why_too_soon(self, job: Job) -> str | None:
        """Say why the job's service must not be started again yet, or return None if it may be.

        A start too many fails the service, and its timer too if it was the timer's. So some are left for others.
        """
        service = startable_service(job)
        if service is None:
            return None
        allowed, seconds = service.start_limit()
        recent = [at for name, at in self._starts if name == job.name and time.monotonic() - at < seconds]
        if len(recent) < max(allowed - STARTS_LEFT_FOR_OTHERS, 1):
            return None
        return f"{service.name} may be started only {pluralize(allowed, 'time')} in {format_duration(seconds)}"

    def _try_rerun(self, config: Config, item: SeriesItem, assessment: Assessment) -> str | None:
        """Rerun the item unless it is done. Return None if it is done then, or else what must first be waited for."""
        plan = engine.propose(config, self._rerun_request(item)).plan
        objections = {guard.name: guard for guard in plan.guards if guard.result is not GuardResult.PASS}
        if waited_for := [objections[name] for name in PASSING_GUARDS if name in objections]:
            return waited_for[0].message
        # Consent to repeat some work does not reach past a run of it that the operator had not seen.
        other_run = self._run_since_beginning(item, assessment)
        if DONE_GUARD in objections and (other_run or DONE_GUARD not in item.overrides):
            self._left_out += other_run is None
            return None
        if other_run:
            raise SeriesStoppedError("another run has tried it meanwhile", exit_code_of(other_run) or 1)
        _check_overridden(lasting_objections(plan), item)

        applied = engine.perform(config, plan, self._context.actor, self._context.run_as_scheduled)
        if not applied.applied:
            return applied.result or applied.summary
        self._starts.append((item.job, time.monotonic()))
        self._wait_for_success(config, applied)
        return None

    def _wait_for_success(self, config: Config, applied: Plan) -> None:
        """Wait for the run that a rerun has started, and raise RunrollError unless it ends well."""
        if applied.run_id is None:
            self._context.store.record_result(
                applied.audit_id or 0, "Not started: that is its scheduler's to do.", None
            )
            raise SeriesStoppedError("only its scheduler can start it; wrap the job in `runroll run`")
        self._record(run_id=applied.run_id)
        with suppress(ChildProcessError):
            os.wait()
        run, exit_code = wait_for_rerun(config, config.job(applied.request.job), applied.run_id, 0, quiet=True)
        if run.outcome not in (*SUCCESSES, Outcome.SKIPPED):  # its `exit_codes` may say that it had nothing to do
            raise SeriesStoppedError(run.reason or run.outcome, exit_code or 1)
        self._durations.append(run.duration or 0)

    def _run_since_beginning(self, item: SeriesItem, assessment: Assessment) -> Run | None:
        """Return the latest attempt at the item's slot since the series began, or None if there has been none."""
        runs = reversed(assessment.judgement.history.runs)
        attempts = (run for run in runs if run.slot == item.slot and not run.skip)
        return next((run for run in attempts if run.time >= self._progress.began), None)

    def _rerun_request(self, item: SeriesItem) -> Request:
        began_by = self._request
        return Request(
            "rerun",
            item.job,
            slot=item.slot,
            force=bool(item.overrides),
            reason="; ".join(filter(None, (f"part of {began_by.action} #{self._progress.id}", began_by.reason))),
            viewer_notes=began_by.viewer_notes if item.job == began_by.job else (),
        )

    def _config_of(self, name: str) -> Config:
        """Return a config that has this job. Raise RunrollError if it can't be read, or the job is another user's."""
        config = self._context.config
        if name != self._request.job:
            config = load_config(config.path, only=name)
        if not is_current_user(config.job(name).user):
            raise SeriesStoppedError(f"it runs as {config.job(name).user}, so it needs a rerun of its own")
        return config

    def _expected_end(self, assessment: Assessment, done: int) -> float | None:
        """Return when the series should end, going by its runs so far, or else by the job's usual run."""
        each = assessment.judgement.history.usual
        if self._durations:
            each = (time.time() - self._progress.began) / len(self._durations)
        if each is None:
            return None
        return time.time() + each * (self._progress.total - done)

    def _name(self, item: SeriesItem) -> str:
        """Return how a message names an item, like "the slot of Mon 4 Jan 03:00" or "load"."""
        if item.job != self._request.job or item.slot is None:
            return item.job
        return f"the slot of {dated_time(item.slot, self._context.config.job(item.job).timezone)}"

    def _record(self, **changes: object) -> None:
        """Change the progress, and store it."""
        self._progress = replace(self._progress, **changes)
        with suppress(StateError):  # then no rerun can be audited either, which stops the series
            self._context.store.add_notes(SeriesNote(self._request.job, time.time(), self._progress))


def _check_overridden(objections: Sequence[Guard], item: SeriesItem) -> None:
    """Raise SeriesStoppedError for the first objection that the operator has not agreed to force."""
    for guard in objections:
        if guard.result is GuardResult.BLOCKED or guard.name not in item.overrides:
            raise SeriesStoppedError(guard.message)


def _why_to_give_way(assessment: Assessment) -> str | None:
    """Say why a rerun should wait, though no guard says so, or return None if it may start.

    It waits for the job's service to be idle, and for the lock in its crontab line. It also waits for a slot that
    would be too late by the rerun's end, if the rerun would fit between two slots.
    """
    service = startable_service(assessment.evidence.job)
    if service and service.why_idle() is None:
        return f"{service.name} is still active"
    if why := why_entry_flock_is_busy(assessment.evidence.job):
        return why
    report, limit = assessment.judgement.report, max_lateness(assessment.evidence.job)
    if limit is None or report.usual is None or report.next_slot is None or not report.slots:
        return None
    would_fit = 2 * report.usual < report.next_slot - report.slots[-1].scheduled
    if would_fit and assessment.at + report.usual > report.next_slot + limit:
        return "its next slot is near, and can't be started late"
    return None
