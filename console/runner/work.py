"""One slot's work: its key, what has been tried under that key, and what the probes find."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from console.model.job import Job, JobType, Probe
from console.model.plan import ProbeResult
from console.model.records import FAILURES, SUCCESSES, Liveness, Outcome, Run
from console.rules.claims import Claims, claim_key, entries_in_processing
from console.rules.history import NO_WORK, was_written_before
from console.rules.liveness import SLACK, run_life
from console.rules.placeholders import values_for
from console.rules.repeat import StepDecision, decide_steps
from console.schedule.calendar import DAY
from console.schedule.schedule import schedule_of
from console.state.reader import StateReader
from console.status.assessment import Assessment


class SlotWork(NamedTuple):
    job: Job
    slot: float | None
    stands_for: float  # the slot or, for a job with none, when its first attempt began
    key: str
    attempts: list[Run]  # oldest first
    entry: str | None
    environment: Mapping[str, str]
    claims: Mapping[str, float | None] = {}  # the entries that are in processing before it starts
    from_step: str | None = None  # where an operator chose to start
    not_the_latest: str | None = None  # why its success would not show that the job is well
    lost_runs: tuple[Run, ...] = ()  # to be stored before it starts, since its start removes the sign of them
    steps_reused: frozenset[str] = frozenset()  # those that other work has run since its last attempt

    def variables(self, run_id: str = "", late: float = 0, result: str = "/dev/null") -> dict[str, str]:
        """All that a command or a probe is given."""
        values = values_for(self.job, self.stands_for)
        ours = {"JOB": self.job.name, "RUN_ID": run_id, "KEY": self.key, "SLOT": values["slot"], "DATE": values["date"]}
        ours |= {"LATE_SECONDS": str(int(max(late, 0))), "ENTRY": self.entry or "", "RESULT": result}
        return {**self.environment, **{f"RUNROLL_{name}": value for name, value in ours.items()}}

    def ask_probes(self, probes: Sequence[Probe], variables: Mapping[str, str] | None = None) -> ProbeResult | None:
        if not probes:
            return None
        from console.status.probes import run_probes

        values = values_for(self.job, self.stands_for, self.entry) | {"key": self.key}
        return run_probes(probes, self.job, values, variables or self.variables())

    def decide_steps(self) -> list[StepDecision]:
        finds = [self.ask_probes(step.done_when) for step in self.job.steps]
        return decide_steps(self.job, self.attempts, finds, self.from_step, self.steps_reused)


def claims_now(examined: Assessment) -> dict[str, float | None]:
    """Return the entries in processing, each with the start of the wrapper's run that left it there, if one did."""
    entries = entries_in_processing(examined.evidence)
    if not entries:
        return {}
    claims = Claims(examined.evidence, examined.judged.past)
    return {claim_key(entry): claims.left_by(entry) for entry in entries}


def _key_of(run: Run, job: Job) -> str:
    """The key that the run had, or would have had as one of ours."""
    return run.key if run.wrapper and run.key else values_for(job, run.slot or run.time)["key"]


def _as_attempt(stored: Run, judged: Run | None) -> Run:
    """The job's own records may make our outcome worse, but never say that a command which ended did not run."""
    if judged is None or (judged.outcome in (Outcome.SKIPPED, Outcome.RUNNING) and stored.ended):
        return stored
    return judged


def is_far_ahead(run: Run, now: float) -> bool:
    """Return whether a record is so far in the future that the clock was wrong, then or now."""
    return run.time > now + DAY


def _shows_nothing_done(run: Run, examined: Assessment) -> bool:
    """Return whether a record is from a clock that was far ahead, or is a success that a failure has since followed."""
    if is_far_ahead(run, examined.at):
        return True
    if run.outcome not in SUCCESSES or examined.evidence.job.type is JobType.SEQUENCE:
        return False
    failures = (each for each in examined.judged.past.runs if each.outcome in FAILURES)
    return any(each.time < run.time and was_written_before(run, each) for each in failures)


def _as_unfinished(run: Run) -> Run:
    """Return a record as one that may have done any of its work, but shows none to be done."""
    if run.outcome in NO_WORK:
        return replace(run, outcome=Outcome.SKIPPED)
    steps = tuple(replace(step, outcome=Outcome.CRASHED) for step in run.steps)
    return replace(run, outcome=Outcome.CRASHED, steps=steps, stage=None, exit_code=None)


def _attempts(examined: Assessment, slot: float | None, stands_for: float, key: str) -> list[Run]:
    job = examined.evidence.job

    def belongs(run: Run) -> bool:
        if run.origin == "scheduler" and job.scheduler and job.scheduler.calls_runroll:
            return False  # that was only the wrapper being started
        if run.key == key or (slot is not None and run.slot == slot):
            return True
        near = abs((run.slot or run.time) - stands_for) < 8 * DAY and (slot is None or "{slot}" not in job.run_key)
        return near and _key_of(run, job) == key

    found = list(filter(belongs, examined.judged.past.runs))
    judged = {run.id: run for run in found if run.origin == "own" and run.key == key}
    stored = StateReader(job.state_dir).runs(job.name, key=key) if examined.evidence.own.reading.report.readable else []
    ours = [_as_attempt(run, judged.get(run.id)) for run in stored]
    ours = [_as_unfinished(run) if _shows_nothing_done(run, examined) else run for run in ours]
    known = {run.id for run in ours}
    # Ours stay in the order in which they were written, also where the clock was stepped back between two.
    timed = list(zip(accumulate((run.time for run in ours), max), ours, strict=True))
    named_ahead = [run for run in misdated_runs(examined) if run.origin != "own" and (run.slot or run.key)]
    timed += [(run.time, _as_unfinished(run)) for run in named_ahead if belongs(run) and run.id not in known]
    timed += [(run.time, run) for run in found if run.origin != "own" or run.id not in known]
    return [run for _, run in sorted(timed, key=itemgetter(0)) if run.outcome is not Outcome.SKIPPED]


def work_for(
    examined: Assessment, slot: float | None, stands_for: float, environment: Mapping[str, str], key: str | None = None
) -> SlotWork:
    job = examined.evidence.job
    key = key or values_for(job, stands_for)["key"]
    attempts = _attempts(examined, slot, stands_for, key)
    entry = next((run.entry for run in reversed(attempts) if run.entry), None)
    return SlotWork(
        job,
        slot,
        stands_for,
        key,
        attempts,
        entry,
        environment,
        claims_now(examined),
        not_the_latest=_not_the_latest(examined, slot),
        lost_runs=examined.evidence.lost_runs,
        steps_reused=_steps_reused(examined, key, attempts),
    )


def _steps_reused(examined: Assessment, key: str, attempts: Sequence[Run]) -> frozenset[str]:
    """Return the steps that have run under another key since they last ran under this one."""
    last_ran = {step.name: run for run in attempts for step in run.steps if step.outcome not in NO_WORK}
    others = [run for run in examined.evidence.own.reading.items if run.key != key] if last_ran else []
    return frozenset(
        step.name
        for run in others
        for step in run.steps
        if step.outcome not in NO_WORK and step.name in last_ran and was_written_before(last_ran[step.name], run)
    )


def _not_the_latest(examined: Assessment, slot: float | None) -> str | None:
    latest = schedule_of(examined.evidence.job).latest(examined.at + SLACK)
    if any(run.outcome not in (*SUCCESSES, Outcome.SKIPPED) for run in examined.judged.past.future):
        return "a run that is dated later has not succeeded"
    if slot is None or latest is None or slot >= latest:
        return None
    tried = [run for run in examined.judged.past.runs if run.slot == latest and run.outcome is not Outcome.SKIPPED]
    return (
        None if tried and tried[-1].outcome in SUCCESSES else "this is an older slot, and the latest has not succeeded"
    )


def new_work(examined: Assessment, now: float, environment: Mapping[str, str]) -> SlotWork:
    """For a job with no slots. Keyed by its start, each run is new work, even in the same second as the last."""
    job = examined.evidence.job
    if "{slot}" not in job.run_key:
        return work_for(examined, None, now, environment)
    plain = values_for(job, now)["key"]
    keys = {run.key for run in examined.evidence.own.reading.items if not run.skip}
    taken = sum(key == plain or key.startswith(f"{plain}-") for key in keys if key)
    key = f"{plain}-{taken + 1}" if taken else plain
    return SlotWork(
        job, None, now, key, [], None, environment, claims_now(examined), lost_runs=examined.evidence.lost_runs
    )


def work_for_run(examined: Assessment, run: Run, environment: Mapping[str, str]) -> SlotWork:
    """The work that a run was an attempt at."""
    if run.slot:
        return work_for(examined, run.slot, run.slot, environment)
    job = examined.evidence.job
    key = _key_of(run, job)
    first = next((each for each in examined.judged.past.runs if not each.skip and _key_of(each, job) == key), run)
    return work_for(examined, None, first.time, environment, key)


def was_pruned(examined: Assessment, time: float) -> bool:
    """Return whether a run of this time would have been pruned from our history."""
    return time < examined.evidence.own.pruned_before


def misdated_runs(examined: Assessment) -> list[Run]:
    """Records from the future that a clock stepped back, or a wrong time zone, would explain."""
    return [run for run in examined.judged.past.future if run.origin == "own" or run.time - examined.at < DAY]


def live_runs(examined: Assessment) -> list[Run]:
    """The open records whose work is going on now, whatever their dates."""
    job, signs = examined.evidence.job, examined.evidence.signs
    runs = list(examined.judged.past.unclosed)
    for run in misdated_runs(examined):
        if run.outcome is Outcome.RUNNING:
            life, proof = run_life(run, job, signs, newest=False)
            runs.append(replace(run, life=life, proof=proof))
    return [run for run in runs if run.life is Liveness.ALIVE]


def work_for_slot(assessment: Assessment, slot: float, environment: Mapping[str, str]) -> SlotWork:
    """Return the work of one of the job's slots."""
    return work_for(assessment, slot, slot, environment)
