"""One attempt at a slot's work: its steps in order, each on record before it starts, then the check of its output."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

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
from console.model.job import Safety, Step
from console.model.notes import ClaimedEntries, Escaped, RunProcesses, Survivors
from console.model.records import SUCCESSES, Outcome, Process, Run, StepRecord
from console.rules.repeat import argv_of, commands_of, decide_step, names_its_work, runs_steps
from console.runner.child import NOT_FOUND, NOT_RUNNABLE, TIMED_OUT, CaughtSignals, ChildProcess, catching_signals
from console.runner.job_records import JobRecords
from console.runner.recorder import RunRecorder, log_line
from console.runner.requirements import missing_programs, unmet_requirements
from console.runner.work import SlotWork
from console.state.last_start import write_last_start
from console.text.sanitizing import truncate
from console.text.words import format_duration

FIRST_LOOK, RAREST_LOOK = 0.1, 10.0  # seconds between looks for processes that have left the session


class AttemptEndedError(Exception):
    """The attempt is over before its last step has succeeded."""

    def __init__(self, code: int, reason: str, outcome: Outcome = Outcome.FAILED) -> None:
        self.code, self.reason, self.outcome = code, reason, outcome


class Attempt:
    """For one who holds the job's lock, and has decided that the work should run."""

    def __init__(
        self,
        work: SlotWork,
        run: Run,
        *,
        forced_steps: Collection[str] = (),
        on_recorded: Callable[[], object] = lambda: None,
    ) -> None:
        """`forced_steps` names the steps that an operator has agreed to repeat, though that is not safe."""
        self.work, self.job, self.run, self.forced_steps, self.on_recorded = (
            work,
            work.job,
            run,
            forced_steps,
            on_recorded,
        )
        self.recorder = RunRecorder(self.job, work.environment, run.id)
        self.log: RunLog | None = None
        self.echo: LogEcho | None = None
        self.interrupted = False
        self.traces = JobRecords(self.job, run.time)
        self._deadline = None if self.job.timeout is None else time.monotonic() + self.job.timeout
        self._result = os.devnull
        self._pinged = False
        self._escaped: set[Process] = set()
        self._step_began = self._next_look = 0.0
        self._earlier_children = own_children()  # such as a daemon that the run of an earlier slot left

    def execute(self) -> int:
        """Returns the exit code that the ledger and the ping were given too."""
        adopt_orphans()
        with catching_signals() as signals:
            with self._files():
                try:
                    if needs := unmet_requirements(self.job, self.work.environment):
                        raise AttemptEndedError(
                            NOT_FOUND if missing_programs(self.job, self.work.environment) else 1, needs
                        )
                    for step in commands_of(self.job):
                        self._step(step, signals)
                    outcome, reason, code = *self._verify(), 0
                except AttemptEndedError as end:
                    outcome, reason, code = end.outcome, end.reason, end.code
                self._conclude(outcome, reason, code)
            if self.run.steps and self.run.outcome not in SUCCESSES:
                self._note_what_is_left()
            self.recorder.close(
                self.run, code, None if code else self.work.not_the_latest or self.traces.objection(self.run)
            )
            self.interrupted = bool(signals.received)
        self._report(code)
        return code

    def _processes(self) -> list[LiveProcess]:
        """Return every live process of this run."""
        if LINUX and not has_children():  # any descendant would have been adopted
            return []
        found = processes_of_run(self.run, own_children() - self._earlier_children)
        session = group_members(self.run.group.pid) if self.run.group else []
        return list({each.pid: each for each in (*found, *session)}.values())

    def _note_what_is_left(self) -> None:
        """Record the processes that outlive a failed run, and the entries that were claimed while it ran."""
        now = time.time()
        if alive := [identify_process(each.pid) for each in self._processes()]:
            self.recorder.note(Survivors(self.job.name, now, self.run.id or "", tuple(alive)))
        claims = {key: self.work.claims.get(key, self.run.time) for key in self.traces.claimed()}
        if claims:
            self.recorder.note(ClaimedEntries(self.job.name, now, claims))

    @contextmanager
    def _files(self) -> Iterator[None]:
        with suppress(OSError):  # then the store will be unwritable too, which is reported
            self.log = RunLog(log_path(self.job, self.run.time, self.run.id or ""), self.job.max_log_size)
            self.run = replace(self.run, log=self.log.path)
            self._result = self.log.path.removesuffix(".log") + ".result"
            self.echo = LogEcho(self.log.path) if os.isatty(1) else None
        try:
            yield
        finally:
            if self.log:
                self.log.close()
            self._drop_result()

    def _drop_result(self) -> None:
        if self._result != os.devnull:
            with suppress(OSError):
                os.unlink(self._result)
        self._result = os.devnull

    def _variables(self) -> dict[str, str]:
        return self.work.variables(self.run.id or "", self.run.time - self.work.stands_for, self._result)

    def _tick(self) -> None:
        if self.log:
            self.log.enforce_size_limit()
            self.log.mask_secrets()
        if self.echo:
            self.echo.print_new()
        if LINUX and time.monotonic() >= self._next_look:
            self._note_escaped()

    def _note_escaped(self) -> None:
        """Record descendants that have left the session. If we are killed, nothing else may tie them to the run."""
        now = time.monotonic()
        self._next_look = now + min((now - self._step_began) / 2, RAREST_LOOK)
        assert self.run.group is not None
        escaped = descendants_outside_session(self.run.group.pid, self._earlier_children)
        if not escaped <= self._escaped:
            self._escaped = escaped
            self.recorder.note(Escaped(self.job.name, time.time(), RunProcesses(self.run.id or "", tuple(escaped))))

    def _add(self, record: StepRecord) -> None:
        self.run = replace(self.run, steps=(*self.run.steps, record))

    def _step(self, step: Step, signals: CaughtSignals) -> None:
        named = runs_steps(self.job)
        if named and not signals.received and self._passes_over(step):
            return
        if signals.received:
            raise AttemptEndedError(128 + signals.received[0], f"stopped by a signal before step {step.name}")
        if self._deadline is not None and time.monotonic() >= self._deadline:
            raise AttemptEndedError(TIMED_OUT, f"the timeout passed before step {step.name}", Outcome.TIMED_OUT)
        self.run = replace(self.run, stage=step.name if named else None)
        child = self._start_on_record(step)
        obstacle = child.release()
        self.on_recorded()
        if self.recorder.pinger and not (self._pinged or self.work.not_the_latest):
            self._pinged = True
            self.recorder.pinger.start()
        self._step_began = time.monotonic()
        self._next_look = self._step_began + FIRST_LOOK
        code, timed_out = child.wait(signals, self._deadline, self.job.kill_after, self._processes, self._tick)
        if obstacle:
            self.run = replace(self.run, steps=self.run.steps[:-1])  # nothing began, so another try repeats nothing
            raise AttemptEndedError(code, f"can't start {obstacle}")
        if entry := self.traces.entry(self.run.id):
            self.work, self.run = self.work._replace(entry=entry), replace(self.run, entry=entry)
        self._end_step(f"step {step.name}" if named else "the command", code, timed_out, bool(signals.received))
        if named:
            self.recorder.save(self.run)  # the checkpoint, before the next step's probe takes its time

    def _passes_over(self, step: Step) -> bool:
        finds = self.work.ask_probes(step.done_when, self._variables())
        earlier_ran = any(record.outcome is not Outcome.ALREADY_DONE for record in self.run.steps)
        work = self.work
        plan, safe = decide_step(step, self.job, work.attempts, finds, earlier_ran, work.from_step, work.steps_reused)
        if not safe and step.name not in self.forced_steps:
            raise AttemptEndedError(Refused.exit_code, f"step {step.name} was not repeated: {plan.why}")
        if self.log:
            self.log.write_notice(f"step {step.name}: {'skipped' if plan.will == 'skip' else 'running'}; {plan.why}")
        if plan.will == "skip":
            self._add(StepRecord(step.name, Outcome.ALREADY_DONE, time.time(), time.time(), reason=plan.why))
        return plan.will == "skip"

    def _start_on_record(self, step: Step) -> ChildProcess:
        child = self._start(step)
        self._add(StepRecord(step.name, Outcome.RUNNING, time.time()))
        self.run = replace(self.run, group=identify_process(child.pid))
        if self.recorder.save(self.run, *self.work.lost_runs):
            write_last_start(self.job, self.run)
            return child
        child.cancel()
        if Safety.IDEMPOTENT not in (self.job.safety, step.safety):
            self.run = replace(self.run, steps=self.run.steps[:-1])
            if self.log and not self.run.steps:  # nothing was written to it
                with suppress(OSError):
                    os.unlink(self.log.path)
            raise AttemptEndedError(1, "not started, since it is not idempotent and its start could not be recorded")
        print_notice(f"runroll: {self.job.name}: running anyway, since it is idempotent")
        self._drop_result()
        return self._start(step, to_log=False)  # on a full disk, writing to the log would fail the job

    def _end_step(self, what: str, code: int, timed_out: bool, signalled: bool) -> None:
        """Raises Ended unless it succeeded. Exit 0 on being told to stop may mean only that it tidied up."""
        if timed_out:
            outcome, reason = (
                Outcome.TIMED_OUT,
                f"still running after its timeout of {format_duration(self.job.timeout or 0)}",
            )
        elif signalled and not code:
            outcome, reason = Outcome.UNKNOWN, f"{what} exited 0 after a signal to stop, and may not have finished"
        else:
            outcome = Outcome.FAILED if code else Outcome.OK
            reason = f"{what} was stopped by a signal" if signalled else f"{what} exited {code}"
        record = replace(self.run.steps[-1], outcome=outcome, ended=time.time(), exit_code=code)
        self.run = replace(self.run, steps=(*self.run.steps[:-1], record))
        if outcome is Outcome.UNKNOWN and record.name != commands_of(self.job)[-1].name:
            return  # the next step is refused, which fails the run
        if outcome is not Outcome.OK:
            raise AttemptEndedError(code, reason, outcome)

    def _start(self, step: Step, *, to_log: bool = True) -> ChildProcess:
        assert step.command is not None
        entry = self.job.scheduler
        output = self.log.descriptor if self.log and to_log else None
        try:
            with _input(entry.stdin if entry and step.command == entry.command else None) as stdin:
                return ChildProcess(argv_of(step.command, self.job), self.job.cwd, self._variables(), stdin, output)
        except OSError as error:  # out of memory, processes or descriptors
            raise AttemptEndedError(NOT_RUNNABLE, f"can't start a process: {error.strerror}") from None

    def _verify(self) -> tuple[Outcome, str]:
        self.run = replace(self.run, stage=None)
        if wrong := self.traces.another_slot(self.run):
            raise AttemptEndedError(1, wrong)
        finds = self.work.ask_probes(self.job.done_when, self._variables())
        if finds and finds.done is False:
            raise AttemptEndedError(1, f"it exited 0, but {finds.message}")
        if finds and finds.done is None:
            return Outcome.UNKNOWN, f"it exited 0, but its output could not be checked: {finds.message}"
        if all(step.outcome is Outcome.ALREADY_DONE for step in self.run.steps):
            return Outcome.ALREADY_DONE, "every step had landed"
        if not (finds and names_its_work(self.job.done_when)) and (lock := self.traces.stale_lock()):
            return Outcome.UNKNOWN, f"it exited 0 without taking {lock}, which an earlier run left; remove that"
        return Outcome.OK, ""

    def _conclude(self, outcome: Outcome, reason: str, code: int) -> None:
        said: dict[str, str] = {}
        with suppress(OSError):
            pairs = (line.partition("=") for line in read_small(self._result, 65536).splitlines())
            said = {name.strip().lower(): value.strip() for name, _, value in pairs}
        if outcome is Outcome.OK and said.get("outcome", "").lower() == Outcome.ALREADY_DONE:
            outcome, reason = Outcome.ALREADY_DONE, "" if said.get("note") else "the job found its work done"
        items = said.get("items", "")
        self.run = replace(
            self.run,
            outcome=outcome,
            ended=time.time(),
            exit_code=code,
            reason="; ".join(filter(None, (reason, truncate(said.get("note", ""), 500)))),
            items=int(items) if items.isdecimal() and len(items) < 19 else None,
        )

    def _report(self, code: int) -> None:
        """Success is silent, and failure prints the tail, for cron to mail."""
        if self.echo:
            self.echo.print_new(final=True)
        elif code and self.log and (tail := read_last_lines(self.log.path)):
            print_notice(tail)
        if self.echo or code or self.run.outcome is Outcome.UNKNOWN:
            print_notice("runroll: " + "; ".join(filter(None, (log_line(self.job, self.run), self.run.reason))))


@contextmanager
def _input(text: str | None) -> Iterator[int]:
    """Nothing, unless the job's crontab line gave it some after a %."""
    if text is None:
        with open(os.devnull, "rb") as nothing:
            yield nothing.fileno()
        return
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        os.pwrite(file.fileno(), text.encode(), 0)
        yield file.fileno()
