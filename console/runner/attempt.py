"""One attempt at a slot's work: its steps in order, each on record before it starts, then the check of its output."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from msgspec.structs import replace

from console.host.descendants import (
    adopt_orphans,
    descendants_outside_session,
    has_children,
    own_children,
    processes_of_run,
)
from console.host.files import read_small
from console.host.processes import group_members, identify_process
from console.host.system import LINUX
from console.logs.run_logs import LogEcho, RunLog, log_path, print_notice, read_last_lines
from console.model.errors import Refused
from console.model.evidence import LiveProcess
from console.model.job import Job, Safety, Step
from console.model.notes import ClaimedEntries, Escaped, RunProcesses, Survivors
from console.model.records import SUCCESSES, Outcome, Process, Run, StepRecord
from console.rules.claims import UNSEEN_ENTRIES
from console.rules.exit_codes import describe_code, outcome_of_code
from console.rules.history import skipped_its_first_step
from console.rules.repeat import (
    argv_of,
    commands_of,
    decide_step,
    first_step_started_at,
    names_its_work,
    runs_steps,
    started_attempts,
)
from console.runner.child import (
    NOT_FOUND,
    NOT_RUNNABLE,
    TIMED_OUT,
    CaughtSignals,
    ChildExit,
    ChildProcess,
    catching_signals,
)
from console.runner.job_records import JobRecords
from console.runner.recorder import RunRecorder, log_line, new_attempt
from console.runner.requirements import missing_programs, unmet_requirements
from console.runner.work import SlotWork
from console.state.last_start import write_last_start
from console.status.deadline import ReadDeadline
from console.text.sanitizing import truncate
from console.text.words import format_duration

# Seconds between searches for processes that have left the session.
FIRST_SEARCH_AFTER = 0.1
LONGEST_SEARCH_INTERVAL = 10.0

LARGEST_RESULT_FILE = 65536
LONGEST_NOTE = 500
MOST_ITEM_DIGITS = 18  # more may not fit in the database


class AttemptEnding(NamedTuple):
    """How an attempt ended."""

    outcome: Outcome
    reason: str = ""
    exit_code: int = 0  # the wrapper's, which is 0 for any code that the job declares to be no failure


class AttemptEndedError(Exception):
    """The attempt is over, and has not succeeded."""

    def __init__(self, exit_code: int, reason: str, outcome: Outcome = Outcome.FAILED) -> None:
        self.ending = AttemptEnding(outcome, reason, exit_code)


class Attempt:
    """Runs some work once and records it. The caller holds the job's lock, and has decided that it should run."""

    def __init__(
        self,
        work: SlotWork,
        run: Run,
        *,
        forced_steps: Collection[str] = (),
        on_recorded: Callable[[], object] = lambda: None,
        read_deadline: ReadDeadline | None = None,
        recorder: RunRecorder | None = None,
    ) -> None:
        """Prepare to run the work as `run`.

        `forced_steps` are those that an operator has agreed to repeat, though that is not safe. `on_recorded` is called
        as each step starts. A caller that has a `read_deadline` passes it on, so that no source is waited for twice.
        A retry is given the first try's `recorder`, so that the monitor hears of one start and one result.
        """
        self._exit_code = 0
        self._read_deadline = read_deadline or ReadDeadline()
        self._work = work
        self._job = work.job
        self._run = run
        self._forced_steps = forced_steps
        self._on_recorded = on_recorded
        self._recorder = recorder or RunRecorder(self._job, work.environment, run)
        self._job_records = JobRecords(self._job, run.time, self._read_deadline)
        timeout = None if self._job.is_worker else self._job.timeout
        self._timeout_at = None if timeout is None else time.monotonic() + timeout

        self._log: RunLog | None = None
        self._echo: LogEcho | None = None
        self._result_path = os.devnull

        self._earlier_children = own_children()  # such as a daemon that the run of an earlier slot left
        self._escaped: set[Process] = set()
        self._step_began_at = 0.0
        self._next_search_at = 0.0

    @property
    def job(self) -> Job:
        """The job whose work this is."""
        return self._job

    @property
    def run(self) -> Run:
        """The attempt's record, as it stands."""
        return self._run

    def execute(self) -> int:
        """Run the steps, record the result, ping the monitor, and return the attempt's exit code."""
        with catching_signals() as signals:
            self.perform(signals)
            self.record()
            return self.report()

    def perform(self, signals: CaughtSignals) -> None:
        """Run the steps, and work out how the attempt ended. That is not on record until `record` is called."""
        adopt_orphans()
        with self._log_and_result_file():
            ending = self._run_steps(signals)
            self._set_ending(ending)
        self._exit_code = ending.exit_code
        if self._run.steps and self._run.outcome not in SUCCESSES:
            self._note_leftovers()

    def record(self, *remarks: str | None) -> bool:
        """Store and log how the attempt ended, with any remarks after its reason. Return whether it was stored."""
        self._add_remarks(*remarks)
        return self._recorder.record_end(self._run)

    def amend(self, remark: str) -> None:
        """Add a remark to the reason of an attempt that is on record."""
        self._add_remarks(remark)
        self._recorder.save_runs(self._run)

    def report(self) -> int:
        """Ping the monitor with the result, print it if that is wanted, and return the attempt's exit code."""
        why_not_a_success = None
        if not self._exit_code:
            why_not_a_success = self._work.why_not_the_latest or self._job_records.why_not_a_success(self._run)
        self._recorder.ping_result(self._run, self._exit_code, why_not_a_success)
        self._print_result(self._exit_code)
        return self._exit_code

    def followed_by(self, work: SlotWork, trigger: str) -> "Attempt":
        """Return a further attempt, which the monitor will take for part of this one."""
        return Attempt(work, new_attempt(work, trigger), read_deadline=self._read_deadline, recorder=self._recorder)

    def _add_remarks(self, *remarks: str | None) -> None:
        self._run = replace(self._run, reason="; ".join(filter(None, (self._run.reason, *remarks))))

    # The steps

    def _run_steps(self, signals: CaughtSignals) -> AttemptEnding:
        """Check the job's requirements, run its steps until one fails, check its output, and return how it ended."""
        try:
            self._check_requirements()
            for step in commands_of(self._job):
                self._run_step(step, signals)
            return self._check_output()
        except AttemptEndedError as error:
            return error.ending

    def _check_requirements(self) -> None:
        """Raise AttemptEndedError if a variable, program or folder that the job needs is missing."""
        if unmet := unmet_requirements(self._job, self._work.environment):
            lacks_program = missing_programs(self._job, self._work.environment)
            raise AttemptEndedError(NOT_FOUND if lacks_program else 1, unmet)

    def _run_step(self, step: Step, signals: CaughtSignals) -> None:
        """Run or skip one step, or a job's only command. Raise AttemptEndedError unless the next may follow."""
        has_steps = runs_steps(self._job)
        if has_steps and not signals.received and self._skip_if_done(step):
            return
        self._check_may_start(step, signals)
        self._run = replace(self._run, stage=step.name if has_steps else None)
        child = self._record_and_fork(step)
        start_error = child.release()
        self._on_recorded()
        if not self._work.why_not_the_latest:
            self._recorder.ping_start()
        child_exit = self._wait_for(child, signals)
        if start_error:
            self._forget_last_step()  # nothing began, so another try repeats nothing
            raise AttemptEndedError(child_exit.code, f"can't start {start_error}")
        if entry := self._job_records.entry_worked_on(self._run.id):
            self._work = replace(self._work, entry=entry)
            self._run = replace(self._run, entry=entry)
        self._end_step(step, child_exit, was_signalled=bool(signals.received))
        if has_steps:
            self._recorder.save_runs(self._run)  # the checkpoint, before the next step's probe takes its time

    def _skip_if_done(self, step: Step) -> bool:
        """Record a step as skipped if it need not run, and return whether it was skipped.

        Raise AttemptEndedError if the step would be repeated unsafely, and no operator has forced that.
        """
        work = self._work
        probe = work.ask_probes(step.done_when, self._variables())
        earlier_ran = any(record.outcome is not Outcome.ALREADY_DONE for record in self._run.steps)
        plan, is_safe = decide_step(
            step, self._job, work.attempts, probe, earlier_ran, work.from_step, work.steps_reused
        )
        if not is_safe and step.name not in self._forced_steps:
            raise AttemptEndedError(Refused.exit_code, f"step {step.name} was not repeated: {plan.why}")
        is_skipped = plan.will == "skip"
        if self._log:
            self._log.write_notice(f"step {step.name}: {'skipped' if is_skipped else 'running'}; {plan.why}")
        if is_skipped:
            self._add_step(StepRecord(step.name, Outcome.ALREADY_DONE, time.time(), time.time(), reason=plan.why))
        return is_skipped

    def _check_may_start(self, step: Step, signals: CaughtSignals) -> None:
        """End the attempt before a step if it has been told to stop, or its timeout has passed."""
        if signals.received:
            raise AttemptEndedError(128 + signals.received[0], f"stopped by a signal before step {step.name}")
        if self._timeout_at is not None and time.monotonic() >= self._timeout_at:
            raise AttemptEndedError(TIMED_OUT, f"the timeout passed before step {step.name}", Outcome.TIMED_OUT)

    def _record_and_fork(self, step: Step) -> ChildProcess:
        """Fork the step's process, record its start, and return the process, which waits until it is released.

        If the start can't be recorded, raise AttemptEndedError, unless the job or the step is idempotent.
        """
        child = self._fork(step, self._log)
        self._add_step(StepRecord(step.name, Outcome.RUNNING, time.time()))
        self._run = replace(self._run, group=identify_process(child.pid))
        if self._recorder.save_runs(self._run, *self._work.lost_runs):
            write_last_start(self._job, self._run)
            return child
        child.cancel()
        if Safety.IDEMPOTENT in (self._job.safety, step.safety):
            print_notice(f"runroll: {self._job.name}: running anyway, since it is idempotent")
            self._remove_result_file()
            return self._fork(step, log=None)  # on a full disk, writing to the log would fail the job
        self._forget_last_step()
        if self._log and not self._run.steps:  # nothing was written to it
            with suppress(OSError):
                os.unlink(self._log.path)
        raise AttemptEndedError(1, "not started, since it is not idempotent and its start could not be recorded")

    def _fork(self, step: Step, log: RunLog | None) -> ChildProcess:
        """Fork a step's process, which waits until it is released. With no `log`, it shares our stdout and stderr."""
        assert step.command is not None
        entry = self._job.scheduler
        input_text = entry.stdin if entry and step.command == entry.command else None
        output = log.descriptor if log else None
        try:
            with _open_stdin(input_text) as stdin:
                return ChildProcess(argv_of(step.command, self._job), self._job.cwd, self._variables(), stdin, output)
        except OSError as error:  # out of memory, processes or descriptors
            raise AttemptEndedError(NOT_RUNNABLE, f"can't start a process: {error.strerror}") from None

    def _wait_for(self, child: ChildProcess, signals: CaughtSignals) -> ChildExit:
        """Wait for a step's process to exit or time out, tending its log meanwhile, and return how it ended."""
        self._step_began_at = time.monotonic()
        self._next_search_at = self._step_began_at + FIRST_SEARCH_AFTER
        return child.wait(
            signals, self._timeout_at, self._job.kill_after, self._live_processes, self._poll_running_step
        )

    def _poll_running_step(self) -> None:
        """Look after the log and the processes of the step that is running. Called several times a second."""
        if self._log:
            self._log.enforce_size_limit()
            self._log.mask_secrets()
        if self._echo:
            self._echo.print_new()
        if LINUX and time.monotonic() >= self._next_search_at:
            self._note_escaped_processes()

    def _end_step(self, step: Step, child_exit: ChildExit, *, was_signalled: bool) -> None:
        """Close the step's record, and raise AttemptEndedError unless it succeeded."""
        outcome, reason, exit_code = self._ending_of_step(step, child_exit, was_signalled=was_signalled)
        record = replace(self._run.steps[-1], outcome=outcome, ended=time.time(), exit_code=child_exit.code)
        self._forget_last_step()
        self._add_step(record)
        if outcome is Outcome.UNKNOWN and step.name != commands_of(self._job)[-1].name:
            return  # the next step is refused, which fails the run
        if outcome not in SUCCESSES:
            raise AttemptEndedError(exit_code, reason, outcome)

    def _ending_of_step(self, step: Step, child_exit: ChildExit, *, was_signalled: bool) -> AttemptEnding:
        """Judge a step by how its process ended."""
        code = child_exit.code
        subject = f"step {step.name}" if runs_steps(self._job) else "the command"
        if child_exit.timed_out:
            timeout = format_duration(self._job.timeout or 0)
            return AttemptEnding(Outcome.TIMED_OUT, f"still running after its timeout of {timeout}", code)
        outcome = outcome_of_code(code, self._job.exit_codes)
        if was_signalled and outcome is Outcome.FAILED:
            return AttemptEnding(Outcome.FAILED, f"{subject} was stopped by a signal", code)
        if was_signalled:  # exit 0 may mean only that it tidied up
            reason = f"{subject} exited {code} after a signal to stop, and may not have finished"
            return AttemptEnding(Outcome.UNKNOWN, reason)
        if outcome is Outcome.FAILED:
            return AttemptEnding(outcome, f"{subject} exited {code}", code)
        return AttemptEnding(outcome, f"{subject} {describe_code(code, outcome)}" if code else "")

    def _add_step(self, record: StepRecord) -> None:
        self._run = replace(self._run, steps=(*self._run.steps, record))

    def _forget_last_step(self) -> None:
        self._run = replace(self._run, steps=self._run.steps[:-1])

    def _variables(self) -> dict[str, str]:
        """Return the environment for this attempt's commands and probes, including the RUNROLL_ variables."""
        seconds_late = self._run.time - self._work.stands_for
        return self._work.variables(self._run.id or "", seconds_late, self._result_path)

    # The result

    def _check_output(self) -> AttemptEnding:
        """Judge an attempt whose steps all succeeded, by the job's own records, its probes and its lock."""
        self._run = replace(self._run, stage=None)
        if why := self._job_records.why_wrong_slot(self._run):
            return AttemptEnding(Outcome.FAILED, why, exit_code=1)
        work, code = self._work, self._last_exit_code()
        began = first_step_started_at(self._job, [*work.attempts, self._run]) or min(work.stands_for, self._run.time)
        probe = work.ask_probes(self._job.done_when, self._variables(), fresh_since=began)
        if probe and probe.done is False:
            return AttemptEnding(Outcome.FAILED, f"it exited {code}, but {probe.message}", exit_code=1)
        if probe and probe.done is None:
            reason = f"it exited {code}, but its output could not be checked: {probe.message}"
            return AttemptEnding(Outcome.UNKNOWN, reason)
        if all(step.outcome is Outcome.ALREADY_DONE for step in self._run.steps):
            reason = f"it {describe_code(code, Outcome.ALREADY_DONE)}" if code else "every step had landed"
            return AttemptEnding(Outcome.ALREADY_DONE, reason)
        is_proven_done = probe is not None and names_its_work(self._job.done_when)
        if not is_proven_done and (lock := self._job_records.untouched_stale_lock()):
            reason = f"it exited {code} without taking {lock}, which an earlier run left; remove that"
            return AttemptEnding(Outcome.UNKNOWN, reason)
        return AttemptEnding(Outcome.OK)

    def _last_exit_code(self) -> int:
        """Return the last exit code other than 0 that a step gave, or 0."""
        return next((step.exit_code for step in reversed(self._run.steps) if step.exit_code), 0)

    def _set_ending(self, ending: AttemptEnding) -> None:
        """End the run's record, adding what the job wrote to its result file."""
        outcome, reason = ending.outcome, ending.reason
        reported = _read_result_file(self._result_path)
        note = reported.get("note", "")
        if outcome is Outcome.OK and reported.get("outcome", "").lower() == Outcome.ALREADY_DONE:
            outcome = Outcome.ALREADY_DONE
            reason = "" if note else "the job found its work done"
        self._run = replace(
            self._run,
            outcome=outcome,
            ended=time.time(),
            exit_code=ending.exit_code or self._last_exit_code(),
            reason="; ".join(filter(None, (reason, truncate(note, LONGEST_NOTE)))),
            items=self._item_count(reported.get("items")),
        )

    def _item_count(self, reported: str | None) -> int | None:
        """Return the count that the job reported or, if it gave none, that of the attempt which this one resumed."""
        if reported is not None:
            return _parse_item_count(reported)
        earlier = started_attempts(self._work.attempts)
        if not earlier or earlier[-1].outcome in SUCCESSES or not skipped_its_first_step(self._run):
            return None
        return earlier[-1].items

    def _print_result(self, exit_code: int) -> None:
        """Print the end of the output and the run's line. Off a terminal a success is silent, since cron mails it."""
        if self._echo:
            self._echo.print_new(final=True)
        elif exit_code and self._log and (last_lines := read_last_lines(self._log.path)):
            print_notice(last_lines)
        if self._echo or exit_code or self._run.outcome is Outcome.UNKNOWN:
            print_notice("runroll: " + "; ".join(filter(None, (log_line(self._job, self._run), self._run.reason))))

    # The run's processes

    def _live_processes(self) -> list[LiveProcess]:
        """Return every live process of this run."""
        if LINUX and not has_children():  # any descendant would have been adopted
            return []
        processes = processes_of_run(self._run, own_children() - self._earlier_children)
        if self._run.group:
            processes = [*processes, *group_members(self._run.group.pid)]
        return list({process.pid: process for process in processes}.values())

    def _note_escaped_processes(self) -> None:
        """Record descendants that have left the session. If we are killed, nothing else may tie them to the run."""
        now = time.monotonic()
        self._next_search_at = now + min((now - self._step_began_at) / 2, LONGEST_SEARCH_INTERVAL)
        assert self._run.group is not None
        escaped = descendants_outside_session(self._run.group.pid, self._earlier_children)
        if not escaped <= self._escaped:
            self._escaped = escaped
            processes = RunProcesses(self._run.id or "", tuple(escaped))
            self._recorder.add_notes(Escaped(self._job.name, time.time(), processes))

    def _note_leftovers(self) -> None:
        """Record the processes that outlive a failed run, and the entries that were claimed while it ran."""
        now = time.time()
        if survivors := tuple(identify_process(process.pid) for process in self._live_processes()):
            self._recorder.add_notes(Survivors(self._job.name, now, self._run.id or "", survivors))
        before = self._work.claims
        new_claim = before.get(UNSEEN_ENTRIES, self._run.time)  # None if an earlier claim might have gone unseen
        if claims := {key: before.get(key, new_claim) for key in self._job_records.claim_keys()}:
            self._recorder.add_notes(ClaimedEntries(self._job.name, now, claims))

    # The run's files

    @contextmanager
    def _log_and_result_file(self) -> Iterator[None]:
        """Open the run's log and name its result file, if that can be done, and tidy both away afterwards."""
        with suppress(OSError):  # then the store will be unwritable too, which is reported
            self._log = RunLog(log_path(self._job, self._run.time, self._run.id or ""), self._job.max_log_size)
            self._run = replace(self._run, log=self._log.path)
            self._result_path = self._log.path.removesuffix(".log") + ".result"
            if os.isatty(1):
                self._echo = LogEcho(self._log.path)
        try:
            yield
        finally:
            if self._log:
                self._log.close()
            self._remove_result_file()

    def _remove_result_file(self) -> None:
        if self._result_path != os.devnull:
            with suppress(OSError):
                os.unlink(self._result_path)
        self._result_path = os.devnull


def _read_result_file(path: str) -> dict[str, str]:
    """Return the `name=value` lines that the job wrote to RUNROLL_RESULT as a dict, or {} if it can't be read."""
    try:
        lines = read_small(path, LARGEST_RESULT_FILE).splitlines()
    except OSError:
        return {}
    pairs = (line.partition("=") for line in lines)
    return {name.strip().lower(): value.strip() for name, _, value in pairs}


def _parse_item_count(text: str) -> int | None:
    """Return the number that a job reported as `items`, or None if it is not plain digits or is too long."""
    if text.isdecimal() and len(text) <= MOST_ITEM_DIGITS:
        return int(text)
    return None


@contextmanager
def _open_stdin(text: str | None) -> Iterator[int]:
    """Open a step's stdin: empty, unless the job's crontab line gave it some text after a %."""
    if text is None:
        with open(os.devnull, "rb") as devnull:
            yield devnull.fileno()
        return
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        os.pwrite(file.fileno(), text.encode(), 0)
        yield file.fileno()
