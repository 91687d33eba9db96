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
from console.model.records import Outcome
from console.model.states import State
from console.rules.repeat import unsafe_parts
from console.runner.child import TIMED_OUT
from console.runner.pings import Pinger
from console.runner.recorder import new_run_id
from console.state.writer import StateWriter
from console.status.assessment import assess_afresh
from console.wrapper.stand_in import HELD, GuardFailedError, StandIn, expect, wait_until

OVERRUN = 0.5  # seconds: the stand-in's timeout
FAILURE = 9


class Trial(NamedTuple):
    name: str
    passed: bool
    message: str


class DrillResult(NamedTuple):
    job: str
    at: float
    result: Literal["passed", "failed", "by hand"]
    summary: str
    trials: tuple[Trial, ...] = ()
    warnings: tuple[str, ...] = ()  # guards that work, but that the real job does not have


def _overlap(job: Job, folder: str) -> str:
    with StandIn(folder, job.user, HELD, Safety.IDEMPOTENT) as stand_in:  # so that only the lock keeps the second out
        pair = [stand_in.start(), stand_in.start()]
        wait_until(lambda: stand_in.starts() > 1 or any(each.ended() for each in pair), "neither of the two gave way")
        stand_in.release()
        codes = [each.exit_code() for each in pair]
        expect(stand_in.starts() == 1, f"two instances began the work {stand_in.starts()} times")
        skips = {run.skip for run in stand_in.report().runs}
        expect(codes == [0, 0] and skips == {None, "overlap"}, f"no overlap skip is on record; they exited {codes}")
        expect(stand_in.start().exit_code() == 0 and stand_in.starts() == 1, "work that had succeeded was done again")
    return "of two started together, one ran and one was skipped; a third found the work done"


def _crash(job: Job, folder: str) -> str:
    repeats = not unsafe_parts(job)
    with StandIn(folder, job.user, HELD, Safety.GUARDED if repeats else Safety.NONE) as stand_in:
        first = stand_in.start()
        wait_until(stand_in.starts, "the stand-in never began")
        first.kill()
        report = stand_in.report()
        group = report.last_run.group if report.last_run and report.state is State.RUNNING else None
        if group is None:
            raise GuardFailedError(f"with its wrapper killed, a live run showed as {report.state}")
        second = stand_in.start()
        wait_until(lambda: second.ended() or stand_in.starts() > 1, "a second run neither began nor gave way")
        expect(stand_in.starts() == 1, "a second run began beside one whose wrapper was killed")
        send_signal(group_members(group.pid), signal.SIGKILL)
        wait_until(lambda: stand_in.report().state is State.CRASHED, "a killed run did not show as crashed")
        stand_in.release()
        code = stand_in.start().exit_code()
        wanted = (0, 2) if repeats else (Refused.exit_code, 1)
        expect((code, stand_in.starts()) == wanted, f"after the crash, a run exited {code}, not {wanted[0]}")
    after = "repeated it, as its safety allows" if repeats else "held back, since not all of it is safe to repeat"
    return f"killed mid-run, it showed as crashed; the next run {after}"


def _timeout(job: Job, folder: str) -> str:
    with StandIn(folder, job.user, f"trap '' TERM; {HELD}", Safety.NONE, OVERRUN) as stand_in:
        code, run = stand_in.start().exit_code(), stand_in.report().last_run
        expect(code == TIMED_OUT and run and run.outcome is Outcome.TIMED_OUT, f"an overrun exited {code}")
        expect(run and not processes_of_run(run), "an overrun's processes lived on")
    return f"an overrun that ignored TERM was killed, and recorded as timed out with exit {TIMED_OUT}"


def _failure(job: Job, folder: str) -> str:
    with StandIn(folder, job.user, f"exit {FAILURE}", Safety.NONE) as stand_in:
        code, state = stand_in.start().exit_code(), stand_in.report().state
        expect((code, state) == (FAILURE, State.FAILED), f"exit {FAILURE} came back as {code}, and showed as {state}")
    return f"exit {FAILURE} was passed on, and showed as failed"


def _ping(job: Job, _: str) -> str:
    """No success follows: only real work may tell the monitor that all is well."""
    said = f"This is a drill of {job.name}. The job has not failed."
    [note] = Pinger(job, job_environment(job), new_run_id()).finish(FAILURE, said)
    expect(note.delivered, note.message)
    return "the real monitor accepted a failure; see that its alarm reaches you. The job's next success clears it"


TRIALS: dict[str, Callable[[Job, str], str]] = {
    "overlap": _overlap,
    "crash": _crash,
    "timeout": _timeout,
    "failure": _failure,
    "ping": _ping,  # last, because its threads must not be there when the others fork
}


def _trial(name: str, job: Job, scratch: str) -> Trial:
    try:
        return Trial(name, True, TRIALS[name](job, os.path.join(scratch, name)))
    except (GuardFailedError, RunrollError, OSError) as error:
        return Trial(name, False, str(error))


def _warnings(config: Config, job: Job) -> Iterator[str]:
    if not (job.scheduler.calls_runroll if job.scheduler else assess_afresh(config, job).evidence.wrapped):
        yield f"{job.name} is not known to be started by `runroll run`, and has these guards only when it is"
    if job.timeout is None:
        yield f"{job.name} has no timeout, so a real overrun would never be ended"


def drill(config: Config, job: Job, *, ping: bool = False, by_hand: str | None = None) -> DrillResult:
    """For one who is the job's user. With `by_hand`, it only records a drill that someone did themselves."""
    if config.readonly:
        raise Refused("a drill is recorded in the job's store, which read-only mode does not allow")
    if ping and job.ping_url is None:
        raise UsageError(f"{job.name} has no ping_url, so --ping has no alarm to trip")
    done = _rehearse(config, job, ping) if by_hand is None else DrillResult(job.name, time.time(), "by hand", by_hand)
    StateWriter(job.state_dir).add_notes(
        DrillOutcome(job.name, done.at, done.result, done.summary, done.result != "failed")
    )
    return done


def _rehearse(config: Config, job: Job, ping: bool) -> DrillResult:
    try:
        # Beside the real locks, so that it is their file system whose locking is put to the test.
        scratch = TemporaryDirectory(
            prefix="drill-", dir=make_private_folder(job.state_dir), ignore_cleanup_errors=True
        )
    except OSError as error:
        raise RunrollError(f"can't make a scratch folder in {job.state_dir}: {error.strerror}") from None
    with scratch:
        trials = tuple(_trial(name, job, scratch.name) for name in TRIALS if ping or name != "ping")
    warnings = tuple(_warnings(config, job))
    failed = [f"{trial.name}: {trial.message}" for trial in trials if not trial.passed]
    summary = "; ".join((*(failed or [f"each guard fired ({', '.join(each.name for each in trials)})"]), *warnings))
    return DrillResult(job.name, time.time(), "failed" if failed else "passed", summary, trials, warnings)
