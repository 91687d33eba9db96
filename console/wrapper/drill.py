"""Drills: making each failure happen to a stand-in, to see that the wrapper's guards fire on this host."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from console.config.environment import job_environment
from console.host.descendants import processes_of_run, send_signal
from console.host.locks import make_private_folder
from console.host.processes import group_members
from console.model.config import Config
from console.model.errors import Refused, RunrollError, UsageError
from console.model.job import Job, Safety
from console.model.notes import DrillOutcome
from console.model.records import Outcome, Process
from console.model.states import State
from console.rules.repeat import unsafe_parts
from console.runner.child import TIMED_OUT
from console.runner.pings import Pinger
from console.runner.recorder import new_run_id
from console.state.writer import StateWriter
from console.status.assessment import assess_afresh
from console.wrapper.stand_in import WAITING_COMMAND, GuardFailedError, StandIn, expect, wait_until

STAND_IN_TIMEOUT = 0.5  # seconds
FAILURE_CODE = 9


class Trial(NamedTuple):
    """What came of making one kind of failure happen."""

    name: str
    passed: bool
    message: str


class DrillResult(NamedTuple):
    """What came of a whole drill."""

    job: str
    at: float
    result: Literal["passed", "failed", "by hand"]
    summary: str
    trials: tuple[Trial, ...] = ()
    warnings: tuple[str, ...] = ()  # guards that work, but that the real job does not have


# Each trial is given the real job and a scratch folder. It says what it saw, or raises GuardFailedError.


def _try_overlap(job: Job, folder: str) -> str:
    """Check that a throwaway job does its work once when two runs start together and a third starts afterwards.

    Return a line for the drill's report, or raise GuardFailedError.
    """
    # It is idempotent, so that only the lock keeps the second out.
    with StandIn(folder, job.user, WAITING_COMMAND, Safety.IDEMPOTENT) as stand_in:
        first, second = stand_in.start(), stand_in.start()
        wait_until(
            lambda: stand_in.count_starts() > 1 or first.has_ended() or second.has_ended(),
            "neither of the two gave way",
        )
        stand_in.release()
        codes = [first.wait(), second.wait()]
        expect(stand_in.count_starts() == 1, f"two instances began the work {stand_in.count_starts()} times")
        skips = {run.skip for run in stand_in.report().runs}
        expect(codes == [0, 0] and skips == {None, "overlap"}, f"no overlap skip is on record; they exited {codes}")
        third_code = stand_in.start().wait()
        expect(third_code == 0 and stand_in.count_starts() == 1, "work that had succeeded was done again")
    return "of two started together, one ran and one was skipped; a third found the work done"


def _try_crash(job: Job, folder: str) -> str:
    """Kill a throwaway job mid-run, and check that the next run repeats the work only if the real job safely could.

    Return a line for the drill's report, or raise GuardFailedError.
    """
    if unsafe_parts(job):
        safety, expected_code, expected_starts = Safety.NONE, Refused.exit_code, 1
        next_run = "held back, since not all of it is safe to repeat"
    else:
        safety, expected_code, expected_starts = Safety.GUARDED, 0, 2
        next_run = "repeated it, as its safety allows"
    with StandIn(folder, job.user, WAITING_COMMAND, safety) as stand_in:
        group = _start_and_kill_wrapper(stand_in)
        second = stand_in.start()
        wait_until(lambda: second.has_ended() or stand_in.count_starts() > 1, "a second run neither began nor gave way")
        expect(stand_in.count_starts() == 1, "a second run began beside one whose wrapper was killed")
        send_signal(group_members(group.pid), signal.SIGKILL)
        wait_until(lambda: stand_in.report().state is State.CRASHED, "a killed run did not show as crashed")
        stand_in.release()
        code = stand_in.start().wait()
        is_as_expected = code == expected_code and stand_in.count_starts() == expected_starts
        expect(is_as_expected, f"after the crash, a run exited {code}, not {expected_code}")
    return f"killed mid-run, it showed as crashed; the next run {next_run}"


def _start_and_kill_wrapper(stand_in: StandIn) -> Process:
    """Start the throwaway job, kill only its wrapper, and return the group leader of the command that lives on."""
    wrapper = stand_in.start()
    wait_until(stand_in.count_starts, "the stand-in never began")
    wrapper.kill()
    report = stand_in.report()
    if report.state is State.RUNNING and report.last_run and report.last_run.group:
        return report.last_run.group
    raise GuardFailedError(f"with its wrapper killed, a live run showed as {report.state}")


def _try_timeout(job: Job, folder: str) -> str:
    """Check that a throwaway job which ignores TERM is killed after its timeout.

    Return a line for the drill's report, or raise GuardFailedError.
    """
    with StandIn(folder, job.user, f"trap '' TERM; {WAITING_COMMAND}", Safety.NONE, STAND_IN_TIMEOUT) as stand_in:
        code = stand_in.start().wait()
        run = stand_in.report().last_run
        expect(code == TIMED_OUT and run and run.outcome is Outcome.TIMED_OUT, f"an overrun exited {code}")
        expect(run and not processes_of_run(run), "an overrun's processes lived on")
    return f"an overrun that ignored TERM was killed, and recorded as timed out with exit {TIMED_OUT}"


def _try_failure(job: Job, folder: str) -> str:
    """Check that a failing throwaway job shows as failed, and that the wrapper passes on its exit code.

    Return a line for the drill's report, or raise GuardFailedError.
    """
    with StandIn(folder, job.user, f"exit {FAILURE_CODE}", Safety.NONE) as stand_in:
        code = stand_in.start().wait()
        state = stand_in.report().state
        is_passed_on = code == FAILURE_CODE and state is State.FAILED
        expect(is_passed_on, f"exit {FAILURE_CODE} came back as {code}, and showed as {state}")
    return f"exit {FAILURE_CODE} was passed on, and showed as failed"


def _try_ping(job: Job, _: str) -> str:
    """Send a failure to the job's real monitor. Return a line for the drill's report, or raise GuardFailedError.

    No success is sent afterwards, since only real work may say that all is well.
    """
    message = f"This is a drill of {job.name}. The job has not failed."
    [note] = Pinger(job, job_environment(job), new_run_id()).finish(FAILURE_CODE, message)
    expect(note.delivered, note.message)
    return "the real monitor accepted a failure; see that its alarm reaches you. The job's next success clears it"


TRIALS: dict[str, Callable[[Job, str], str]] = {
    "overlap": _try_overlap,
    "crash": _try_crash,
    "timeout": _try_timeout,
    "failure": _try_failure,
    "ping": _try_ping,  # last, because its threads must not be there when the others fork
}


def drill(config: Config, job: Job, *, ping: bool = False, by_hand: str | None = None) -> DrillResult:
    """Run the trials, store the result as a note, and return it. The caller must be the job's user.

    `by_hand` describes a drill that someone did themselves; it is recorded, and no trial is run.
    """
    if config.readonly:
        raise Refused("a drill is recorded in the job's store, which read-only mode does not allow")
    if ping and job.ping_url is None:
        raise UsageError(f"{job.name} has no ping_url, so --ping has no alarm to trip")
    if by_hand is None:
        done = _run_trials(config, job, ping=ping)
    else:
        done = DrillResult(job.name, time.time(), "by hand", by_hand)
    note = DrillOutcome(job.name, done.at, done.result, done.summary, done.result != "failed")
    StateWriter(job.state_dir).add_notes(note)
    return done


def _run_trials(config: Config, job: Job, *, ping: bool) -> DrillResult:
    """Run each trial in a scratch folder, the ping trial only if `ping`, and return the drill's result."""
    with _make_scratch_folder(job) as scratch:
        trials = tuple(_run_trial(name, job, scratch) for name in TRIALS if ping or name != "ping")
    warnings = tuple(_missing_guards(config, job))
    failures = [f"{trial.name}: {trial.message}" for trial in trials if not trial.passed]
    if failures:
        return DrillResult(job.name, time.time(), "failed", "; ".join((*failures, *warnings)), trials, warnings)
    success = f"each guard fired ({', '.join(trial.name for trial in trials)})"
    return DrillResult(job.name, time.time(), "passed", "; ".join((success, *warnings)), trials, warnings)


def _make_scratch_folder(job: Job) -> TemporaryDirectory[str]:
    """Make a folder beside the real locks, so that it is their file system whose locking is put to the test."""
    try:
        return TemporaryDirectory(prefix="drill-", dir=make_private_folder(job.state_dir), ignore_cleanup_errors=True)
    except OSError as error:
        raise RunrollError(f"can't make a scratch folder in {job.state_dir}: {error.strerror}") from None


def _run_trial(name: str, job: Job, scratch: str) -> Trial:
    """Run the named trial in its own folder under `scratch`, and return whether it passed, with its message."""
    try:
        return Trial(name, True, TRIALS[name](job, os.path.join(scratch, name)))
    except (GuardFailedError, RunrollError, OSError) as error:
        return Trial(name, False, str(error))


def _missing_guards(config: Config, job: Job) -> Iterator[str]:
    """Yield a warning for each protection that the drill tests but the real job may lack: the wrapper, a timeout."""
    is_wrapped = job.scheduler.calls_runroll if job.scheduler else assess_afresh(config, job).evidence.wrapped
    if not is_wrapped:
        yield f"{job.name} is not known to be started by `runroll run`, and has these guards only when it is"
    if job.timeout is None:
        yield f"{job.name} has no timeout, so a real overrun would never be ended"
