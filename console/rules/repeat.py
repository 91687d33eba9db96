"""Whether work is done, and whether doing it again is safe: the one decision behind run and rerun."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from console.model.job import Job, Probe, Safety, Step
from console.model.plan import ProbeResult, StepPlan
from console.model.records import FAILURES, SUCCESSES, Outcome, Run
from console.model.scheduler import Command
from console.rules.placeholders import is_keyed


class StepDecision(NamedTuple):
    plan: StepPlan
    safe: bool


def names_its_work(probes: Sequence[Probe]) -> bool:
    """A file or URL that is the same for every run would hold for ever, so it may verify work but never skip it."""
    return any(probe.kind == "command" or is_keyed(f"{probe.target} {probe.contains}") for probe in probes)


def runs_steps(job: Job) -> bool:
    """Whether its steps have commands, and do not just describe its script."""
    return bool(job.steps and job.steps[0].command)


def commands_of(job: Job) -> tuple[Step, ...]:
    """The parts that the runner starts: the steps if they have commands, else the job's own as one step."""
    return job.steps if runs_steps(job) else (Step(job.name, job.command, job.safety, job.safety_note),)


def is_idempotent(job: Job) -> bool:
    return job.safety is Safety.IDEMPOTENT or {step.safety for step in job.steps} == {Safety.IDEMPOTENT}


def _names_its_entry(probes: Sequence[Probe]) -> bool:
    return any(probe.kind == "command" or "{entry}" in f"{probe.target} {probe.contains}" for probe in probes)


def unsafe_parts(job: Job, *, new_key: bool = False) -> list[str]:
    """The parts that nothing says are safe to run twice.

    An entry that is taken up again under a `new_key` is not guarded by a probe of the day's work.
    """
    if job.safety is Safety.IDEMPOTENT:
        return []
    if not job.steps:
        return [job.name] if job.safety is Safety.NONE else []
    guards = _names_its_entry if new_key else names_its_work
    return [s.name for s in job.steps if s.safety is Safety.NONE and not (s.command and guards(s.done_when))]


def unsafe_sharers(job: Job) -> list[Job]:
    """Return the other jobs on its queue for which nothing says that an entry is safe to work twice."""
    return [each for each in job.queue_sharers if unsafe_parts(each, new_key=True)]


def unsafe_steps_started(job: Job, run: Run | None) -> list[str]:
    """Return the steps that a run may have started, and that are not safe to repeat for its entry under a new key."""
    risky = unsafe_parts(job, new_key=True) if job.steps else []
    names = [step.name for step in job.steps]
    if run and run.wrapper and runs_steps(job) and all(step.name in names for step in run.steps):
        return [step.name for step in run.steps if step.name in risky]
    if run and run.stage in names:
        return [name for name in names[: names.index(run.stage) + 1] if name in risky]
    return risky


def started_attempts(attempts: Sequence[Run]) -> list[Run]:
    """The attempts in which any of the job's own commands was started."""
    return [
        run
        for run in attempts
        if run.outcome not in (Outcome.SKIPPED, Outcome.ALREADY_DONE) and (run.wrapper is None or run.steps)
    ]


def _only_unchecked(run: Run) -> bool:
    """Whether a run of ours lacks nothing but an answer from its probe."""
    finished = bool(run.steps) and all(step.outcome in SUCCESSES for step in run.steps)
    return finished and run.outcome is Outcome.UNKNOWN and run.word is None


def proof_of_done(job: Job, attempts: Sequence[Run], finds: ProbeResult | None) -> str | None:
    """What shows that the work under this key is done, if anything does. `finds` is from the job's own probe."""
    if finds and finds.done is False:  # the world outranks the ledger
        return None
    found = finds.message if finds and finds.done else None
    wins = [index for index, run in enumerate(attempts) if run.outcome in SUCCESSES]
    since = started_attempts(attempts)
    if wins:  # a later attempt that failed may have spoilt what the success made
        since = [run for run in started_attempts(attempts[wins[-1] :]) if run.wrapper or run.outcome in FAILURES]
    if found and since and _only_unchecked(since[-1]):
        return found
    if any(run.outcome not in (Outcome.OK, Outcome.RAN) for run in since):
        return None
    if found and names_its_work(job.done_when):
        return found
    return f"run {attempts[wins[0]].id or 'on record'} succeeded" if wins else None


def _spends_checkpoints(run: Run, last_step: str) -> bool:
    """After a success, or a failure in which every step had its turn, to run the key again is to run all of it."""
    reached_end = any(step.name == last_step and step.outcome in SUCCESSES for step in run.steps)
    return run.outcome in SUCCESSES or (reached_end and run.outcome in FAILURES and run.exit_code is not None)


class StepHistory(NamedTuple):
    """What the earlier attempts under a key did with one step."""

    started: bool = False
    ever_finished: bool = False
    checkpoint: bool = False  # it finished, and no step before it has run since
    cut_short: bool = False


def _standing(step: Step, job: Job, attempts: Sequence[Run]) -> StepHistory:
    started = ever_finished = checkpoint = cut_short = False
    names = [each.name for each in commands_of(job)]
    earlier = names[: names.index(step.name)]
    for run in attempts:
        ran = {each.name: each for each in run.steps if each.outcome is not Outcome.ALREADY_DONE}
        if not ran.keys().isdisjoint(earlier):
            checkpoint = False
        if step.name in ran:
            started = True
            checkpoint = ever_finished = ran[step.name].outcome is Outcome.OK
            cut_short = not checkpoint
        elif run.wrapper is None or any(each.name not in names for each in run.steps):
            # Not our run, or the steps have been renamed since: any of them may have started.
            started, cut_short = True, run.outcome not in (*SUCCESSES, Outcome.RAN)
        elif run.outcome in SUCCESSES:
            started = ever_finished = True
        if _spends_checkpoints(run, names[-1]):
            checkpoint = False
    return StepHistory(started, ever_finished, checkpoint and runs_steps(job), cut_short)  # a lone command has none


def decide_step(
    step: Step,
    job: Job,
    attempts: Sequence[Run],
    finds: ProbeResult | None,
    earlier_runs: bool = False,
    from_step: str | None = None,
    reused: Collection[str] = (),
) -> StepDecision:
    """Decide whether a step with a command runs, and whether that is safe.

    `attempts` are the earlier ones under its key, and `finds` is from its own probe. `earlier_runs` says that a step
    before it runs in this attempt, which may undo its work. `from_step` is where an operator chose to start.
    `reused` are the steps that have since run for other work, which may have overwritten what they left.
    """
    standing = _standing(step, job, attempts)
    probed = finds if names_its_work(step.done_when) else None
    names = [each.name for each in job.steps]
    if from_step and names.index(step.name) < names.index(from_step):
        decision = _before_the_start(standing, probed, from_step)
    elif step.name == from_step:
        decision = _to_run_again(step, job, standing, probed)
    elif standing.checkpoint and step.name in reused and not (probed and probed.done):
        will, why, safe = _to_run_again(step, job, standing, probed)
        decision = will, f"it has since run for another slot, which may have replaced its work; {why}", safe
    else:
        decision = _by_its_evidence(step, job, standing, probed, earlier_runs)
    safety = Safety.GUARDED if step.safety is Safety.NONE and probed else step.safety
    will, why, safe = decision
    return StepDecision(StepPlan(step.name, safety, will, why, finds), safe)


Decision = tuple[Literal["run", "skip"], str, bool]  # what happens to a step, why, and whether that is safe


def _before_the_start(standing: StepHistory, probed: ProbeResult | None, from_step: str) -> Decision:
    is_done = probed.done if probed and probed.done is not None else standing.ever_finished
    if is_done:
        return "skip", f"it comes before {from_step}", True
    return "skip", f"it comes before {from_step}, though nothing shows that it has finished", False


def _by_its_evidence(
    step: Step, job: Job, standing: StepHistory, probed: ProbeResult | None, earlier_runs: bool
) -> Decision:
    is_missing = probed is not None and probed.done is False
    if probed and probed.done and step.safety is not Safety.IDEMPOTENT:
        bare = all(probe.kind == "file" and probe.contains is None for probe in step.done_when)
        if standing.cut_short and bare and step.safety is not Safety.ATOMIC:
            return "run", f"it was cut short, so it proves nothing that {probed.message}", _is_declared(step, job)
        return "skip", probed.message, True
    if standing.checkpoint and not (earlier_runs or is_missing):
        return "skip", "it finished in an earlier attempt", True
    will, why, safe = _to_run_again(step, job, standing, probed)
    if standing.checkpoint and not is_missing:
        why = f"an earlier step runs again, which may undo this one; {why}"
    return will, why, safe


def _is_declared(step: Step, job: Job) -> bool:
    return step.safety is not Safety.NONE or job.safety is Safety.IDEMPOTENT


def _to_run_again(step: Step, job: Job, standing: StepHistory, probed: ProbeResult | None) -> Decision:
    """Say why a step runs, and whether that is safe."""
    note = f": {step.safety_note}" if step.safety_note else ""
    if step.safety is Safety.IDEMPOTENT:
        return "run", f"it is idempotent{note}", True
    if probed and probed.done is False:
        return "run", probed.message, True
    if probed and probed.done:
        return "run", f"it was chosen to run again, though {probed.message}", _is_declared(step, job)
    if not standing.started:
        return "run", "it has not started under this key", True
    if probed:
        return "run", f"it started before, and its probe can't tell: {probed.message}", False
    if _is_declared(step, job):
        word = job.safety if step.safety is Safety.NONE else step.safety
        return "run", f"it started before, and is declared {word}{note}", True
    return "run", "it started before, and nothing says that it is safe to repeat", False


def decide_steps(
    job: Job,
    attempts: Sequence[Run],
    finds: Sequence[ProbeResult | None],
    from_step: str | None = None,
    reused: Collection[str] = (),
) -> list[StepDecision]:
    """`finds` are from each of `job.steps`."""
    if not job.steps:
        return [decide_step(commands_of(job)[0], job, attempts, None)]
    verdicts: list[StepDecision] = []
    if runs_steps(job):
        for step, found in zip(job.steps, finds, strict=True):
            earlier_runs = any(each.plan.will == "run" for each in verdicts)
            verdicts.append(decide_step(step, job, attempts, found, earlier_runs, from_step, reused))
        return verdicts
    again = bool(started_attempts(attempts)) or any(run.outcome in SUCCESSES for run in attempts)
    risky = unsafe_parts(job) if again else []
    for step, found in zip(job.steps, finds, strict=True):
        how = "nothing says that this stage is safe to repeat" if step.name in risky else step.safety_note
        why = "; ".join(filter(None, ("the whole script runs again", how))) if again else "the script has not started"
        verdicts.append(StepDecision(StepPlan(step.name, step.safety, "run", why, found), step.name not in risky))
    return verdicts


def argv_of(command: Command, job: Job) -> list[str]:
    inherited = job.scheduler is not None and command == job.scheduler.command
    shell = job.scheduler.shell if job.scheduler and inherited else "/bin/sh"
    return [shell, "-c", command] if isinstance(command, str) else list(command)
