"""Whether work is done, and whether doing it again is safe: the one decision behind run and rerun."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from console.model.job import Job, Probe, Safety, Step
from console.model.plan import ProbeResult, StepPlan
from console.model.records import FAILURES, SUCCESSES, Outcome, Run
from console.model.scheduler import Command
from console.rules.history import NO_WORK
from console.rules.liveness import SLACK
from console.rules.placeholders import is_keyed
from console.schedule.calendar import DAY

LONGEST_KEY_PERIOD = 8 * DAY  # runs further apart than this don't share a key that is made from their time
LONGEST_UNTIMED_RUN = 3600  # seconds that a run is taken to have lasted, if it has one time and no slot

# A job's commands, and what it declares about them


def runs_steps(job: Job) -> bool:
    """Return whether the job's steps have commands, and do not just describe its script."""
    return bool(job.steps and job.steps[0].command)


def commands_of(job: Job) -> tuple[Step, ...]:
    """Return the parts that the runner starts: the steps if they have commands, else the job's own as one step."""
    if runs_steps(job):
        return job.steps
    return (Step(job.name, job.command, job.safety, job.safety_note),)


def argv_of(command: Command, job: Job) -> list[str]:
    """Return the arguments that run a command. One that comes from the scheduler's entry gets that entry's shell."""
    if not isinstance(command, str):
        return list(command)
    if job.scheduler and command == job.scheduler.command:
        return [job.scheduler.shell, "-c", command]
    return ["/bin/sh", "-c", command]


def names_its_work(probes: Sequence[Probe]) -> bool:
    """Return whether any of the probes can tell one run's work from another's.

    A command can, and so can a file or URL probe with a placeholder such as {date}. A probe that is the same for every
    run would hold for ever, so it may verify work but never skip it.
    """
    return any(probe.kind == "command" or is_keyed(f"{probe.target} {probe.contains}") for probe in probes)


def _names_its_entry(probes: Sequence[Probe]) -> bool:
    """Return whether any of the probes can ask about one queue entry: it is a command, or uses {entry}."""
    return any(probe.kind == "command" or "{entry}" in f"{probe.target} {probe.contains}" for probe in probes)


def unsafe_parts(job: Job, *, new_key: bool = False) -> list[str]:
    """Return the names of the steps that nothing says are safe to run twice. An empty list means that all are.

    A job with no steps is listed by its own name. `new_key` says that a queue entry would be worked again under another
    run key, so that only a probe of that entry makes a step safe.
    """
    if job.safety is Safety.IDEMPOTENT:
        return []
    if not job.steps:
        return [job.name] if job.safety is Safety.NONE else []
    is_guarded_by = _names_its_entry if new_key else names_its_work
    undeclared = [step for step in job.steps if step.safety is Safety.NONE]
    return [step.name for step in undeclared if not (step.command and is_guarded_by(step.done_when))]


def unsafe_sharers(job: Job) -> list[Job]:
    """Return the other jobs on its queue for which nothing says that an entry is safe to work twice."""
    return [sharer for sharer in job.queue_sharers if unsafe_parts(sharer, new_key=True)]


def unsafe_steps_started(job: Job, run: Run | None) -> list[str]:
    """Return the steps that a run may have started, and that are not safe to repeat for its entry under a new key."""
    if not job.steps:
        return []
    unsafe = unsafe_parts(job, new_key=True)
    return [name for name in _steps_reached(job, run) if name in unsafe]


def _steps_reached(job: Job, run: Run | None) -> list[str]:
    """Return the steps that a run may have started: all of them, unless its record shows how far it got."""
    names = [step.name for step in job.steps]
    if run is None:
        return names
    if run.wrapper and runs_steps(job) and all(step.name in names for step in run.steps):
        return [step.name for step in run.steps]
    if run.stage in names:
        return names[: names.index(run.stage) + 1]
    return names


# Whether the work under a key is done


def started_attempts(attempts: Sequence[Run]) -> list[Run]:
    """Return the attempts in which any of the job's own commands was started."""
    return [
        run
        for run in attempts
        if run.outcome not in (Outcome.SKIPPED, Outcome.ALREADY_DONE) and (run.wrapper is None or run.steps)
    ]


def has_finished_a_step(run: Run) -> bool:
    """Return whether a run did the work of any step, whatever became of the run afterwards."""
    return any(step.outcome is Outcome.OK for step in run.steps)


def first_step_started_at(job: Job, attempts: Sequence[Run]) -> float | None:
    """Return the start of the latest attempt that did not resume an earlier one, or None if there is none."""
    first_step = commands_of(job)[0].name
    for run in reversed(started_attempts(attempts)):
        if run.wrapper is None or any(step.name == first_step and step.outcome not in NO_WORK for step in run.steps):
            return earliest_start(run)
    return None


def earliest_start(run: Run) -> float:
    """Return a time no later than a run's start. A record's only time may be its end, so its slot is taken then."""
    if run.has_one_time and run.origin != "scheduler":
        return min(run.slot or run.time - LONGEST_UNTIMED_RUN, run.time)
    return run.time


def work_began_at(run: Run) -> float:
    """Return the time since which the board requires a run's `fresh` output to have been written.

    The wrapper has checked its own runs more strictly. One of those may rest on an earlier attempt under its key.
    """
    if run.wrapper is None and run.outcome is not Outcome.ALREADY_DONE:
        return earliest_start(run)
    began = min(run.slot or run.time, run.time) - SLACK
    was_found_done = Outcome.ALREADY_DONE in (run.outcome, *(step.outcome for step in run.steps))
    return began - LONGEST_KEY_PERIOD if run.wrapper and was_found_done else began


def proof_of_done(job: Job, attempts: Sequence[Run], probe_result: ProbeResult | None) -> str | None:
    """Return words that show that the work under one run key is done, or None if nothing shows that.

    `attempts` are the runs under that key, and `probe_result` is from the job's own `done_when`.
    """
    if probe_result and probe_result.done is False:  # the world outranks the ledger
        return None
    output_proof = probe_result.message if probe_result and probe_result.done else None
    latest = _attempts_that_count(attempts)
    if output_proof and latest and _lacks_only_probe_answer(latest[-1]):
        return output_proof
    if any(run.outcome not in (Outcome.OK, Outcome.RAN) for run in latest):
        return None
    if output_proof and names_its_work(job.done_when):
        return output_proof
    return _proof_by_record(attempts)


def _proof_by_record(attempts: Sequence[Run]) -> str | None:
    """Return words such as "run 42 succeeded" for the first attempt that succeeded, or None if none did."""
    for run in attempts:
        if run.outcome in SUCCESSES:
            return f"run {run.id or 'on record'} succeeded"
    return None


def _attempts_that_count(attempts: Sequence[Run]) -> list[Run]:
    """Return the started attempts from the last success on, since a later failure may have spoilt what that made."""
    successes = [index for index, run in enumerate(attempts) if run.outcome in SUCCESSES]
    if not successes:
        return started_attempts(attempts)
    return [run for run in started_attempts(attempts[successes[-1] :]) if run.wrapper or run.outcome in FAILURES]


def _lacks_only_probe_answer(run: Run) -> bool:
    """Return whether a run of ours finished every step, and is unknown only because its probe gave no answer."""
    finished = bool(run.steps) and all(step.outcome in SUCCESSES for step in run.steps)
    return finished and run.outcome is Outcome.UNKNOWN and run.word is None


# What earlier attempts did with a step


class StepHistory(Struct, frozen=True):
    """What the earlier attempts under a key did with one step."""

    started: bool = False
    finished: bool = False  # the last time that it ran
    checkpoint: bool = False  # it finished, and no step before it has run since
    cut_short: bool = False


def _step_history(step: Step, job: Job, attempts: Sequence[Run]) -> StepHistory:
    """Return what the attempts, given oldest first, did with one step: whether it started, finished and so on."""
    names = [each.name for each in commands_of(job)]
    history = StepHistory()
    for run in attempts:
        history = _after_attempt(history, run, step.name, names)
        if _restarts_from_first_step(run, names[-1]):
            history = replace(history, checkpoint=False)
    if not runs_steps(job):  # a lone command has no checkpoint
        return replace(history, checkpoint=False)
    return history


def _after_attempt(history: StepHistory, run: Run, name: str, names: list[str]) -> StepHistory:
    """Add one attempt to the history of the step with this name. `names` are all the job's steps, in order."""
    outcomes = {step.name: step.outcome for step in run.steps if step.outcome not in NO_WORK}
    if name in outcomes:
        finished = outcomes[name] is Outcome.OK
        return StepHistory(started=True, finished=finished, checkpoint=finished, cut_short=not finished)
    if any(earlier in outcomes for earlier in names[: names.index(name)]):
        history = replace(history, checkpoint=False)
    if run.wrapper is None or any(step.name not in names for step in run.steps):
        # Not our run, or the steps have been renamed since: any of them may have started.
        return replace(history, started=True, cut_short=run.outcome not in (*SUCCESSES, Outcome.RAN))
    if run.outcome in SUCCESSES:
        return replace(history, started=True, finished=True)
    return history


def _restarts_from_first_step(run: Run, last_step: str) -> bool:
    """Return whether the next attempt must redo every step: after a success, or a failure after the last step."""
    reached_end = any(step.name == last_step and step.outcome in SUCCESSES for step in run.steps)
    return run.outcome in SUCCESSES or (reached_end and run.outcome in FAILURES and run.exit_code is not None)


# Which steps run


class StepDecision(NamedTuple):
    """What happens to a step in the next attempt, and whether that is safe."""

    plan: StepPlan
    safe: bool


def decide_steps(
    job: Job,
    attempts: Sequence[Run],
    probe_results: Sequence[ProbeResult | None],
    from_step: str | None = None,
    reused: Collection[str] = (),
) -> list[StepDecision]:
    """Decide on every step of a job, as `decide_step` does on one. There is a probe result for each of `job.steps`."""
    if not job.steps:
        return [decide_step(commands_of(job)[0], job, attempts, None)]
    if not runs_steps(job):
        return _decide_stages(job, attempts, probe_results)
    decisions: list[StepDecision] = []
    for step, result in zip(job.steps, probe_results, strict=True):
        earlier_runs = any(decision.plan.will == "run" for decision in decisions)
        decision = decide_step(
            step, job, attempts, result, earlier_runs=earlier_runs, from_step=from_step, reused=reused
        )
        decisions.append(decision)
    return decisions


def _decide_stages(
    job: Job, attempts: Sequence[Run], probe_results: Sequence[ProbeResult | None]
) -> list[StepDecision]:
    """Return a "run" decision for each step of a job whose steps only describe the stages of one script.

    The script always runs whole, so no stage is skipped. Each decision says whether running that stage is safe.
    """
    is_repeat = bool(started_attempts(attempts)) or any(run.outcome in SUCCESSES for run in attempts)
    unsafe = unsafe_parts(job) if is_repeat else []
    decisions = []
    for step, result in zip(job.steps, probe_results, strict=True):
        if not is_repeat:
            why = "the script has not started"
        elif step.name in unsafe:
            why = "the whole script runs again; nothing says that this stage is safe to repeat"
        elif step.safety_note:
            why = f"the whole script runs again; {step.safety_note}"
        else:
            why = "the whole script runs again"
        decisions.append(StepDecision(StepPlan(step.name, step.safety, "run", why, result), step.name not in unsafe))
    return decisions


def decide_step(
    step: Step,
    job: Job,
    attempts: Sequence[Run],
    probe_result: ProbeResult | None,
    earlier_runs: bool = False,
    from_step: str | None = None,
    reused: Collection[str] = (),
) -> StepDecision:
    """Decide whether a step with a command runs, and whether that is safe.

    `attempts` are the earlier ones under its key, and the probe is its own. `earlier_runs` says that a step before it
    runs in this attempt, which may undo its work. `from_step` is where an operator chose to start. `reused` are the
    steps that have since run for other work, which may have overwritten what they left.
    """
    decider = _StepDecider(step, job, _step_history(step, job, attempts), probe_result)
    names = [each.name for each in job.steps]
    if from_step and names.index(step.name) < names.index(from_step):
        return decider.skip_to(from_step, was_reused=step.name in reused)
    if step.name == from_step:
        return decider.run()
    if step.name in reused and decider.has_only_a_checkpoint():
        return decider.run(because="it has since run for another slot, which may have replaced its work; ")
    return decider.by_evidence(earlier_runs=earlier_runs)


class _StepDecider:
    """The ways of deciding on one step, given its history and what its probe found."""

    def __init__(self, step: Step, job: Job, history: StepHistory, probe_result: ProbeResult | None) -> None:
        self._step, self._job, self._history = step, job, history
        self._probe_result = probe_result
        self._guard = probe_result if names_its_work(step.done_when) else None  # only such a probe may skip work
        self._is_declared_safe = step.safety is not Safety.NONE or job.safety is Safety.IDEMPOTENT

    def has_only_a_checkpoint(self) -> bool:
        """Return whether the step finished in an earlier attempt, and no probe shows that its work is still there."""
        return self._history.checkpoint and not (self._guard and self._guard.done)

    def skip_to(self, from_step: str, *, was_reused: bool) -> StepDecision:
        """Skip a step that comes before the one at which an operator chose to start. That is safe if it is done."""
        is_done = self._history.finished and not was_reused
        if self._guard and self._guard.done is not None:
            is_done = self._guard.done
        why = f"it comes before {from_step}"
        if not is_done and was_reused:
            why += ", though it has since run for another slot, which may have replaced its work"
        elif not is_done:
            why += ", though nothing shows that it has finished"
        return self._decision("skip", why, safe=is_done)

    def by_evidence(self, *, earlier_runs: bool) -> StepDecision:
        """Skip the step if its probe or its checkpoint shows that it is done, and otherwise run it."""
        guard = self._guard
        if guard and guard.done and self._step.safety is not Safety.IDEMPOTENT:
            if self._may_have_left_half_a_file():
                why = f"it was cut short, so it proves nothing that {guard.message}"
                return self._decision("run", why, safe=self._is_declared_safe)
            return self._decision("skip", guard.message, safe=True)
        is_missing = guard is not None and guard.done is False
        if is_missing or not self._history.checkpoint:
            return self.run()
        if earlier_runs:
            return self.run(because="an earlier step runs again, which may undo this one; ")
        return self._decision("skip", "it finished in an earlier attempt", safe=True)

    def run(self, *, because: str = "") -> StepDecision:
        """Run the step. `because` goes before the words on whether that is safe."""
        why, safe = self._safety_of_running()
        return self._decision("run", because + why, safe=safe)

    def _may_have_left_half_a_file(self) -> bool:
        """Return whether the step was cut short while writing a file that its probe only checks for being there."""
        checks_only_presence = all(probe.kind == "file" and probe.contains is None for probe in self._step.done_when)
        return self._history.cut_short and checks_only_presence and self._step.safety is not Safety.ATOMIC

    def _safety_of_running(self) -> tuple[str, bool]:
        """Return the reason why running the step is safe or unsafe, and True if it is safe."""
        step, guard = self._step, self._guard
        note = f": {step.safety_note}" if step.safety_note else ""
        if step.safety is Safety.IDEMPOTENT:
            return f"it is idempotent{note}", True
        if guard and guard.done is False:
            return guard.message, True
        if guard and guard.done:
            return f"it was chosen to run again, though {guard.message}", self._is_declared_safe
        if not self._history.started:
            return "it has not started under this key", True
        if guard:
            return f"it started before, and its probe can't tell: {guard.message}", False
        if not self._is_declared_safe:
            return "it started before, and nothing says that it is safe to repeat", False
        declared = self._job.safety if step.safety is Safety.NONE else step.safety
        return f"it started before, and is declared {declared}{note}", True

    def _decision(self, will: Literal["run", "skip"], why: str, *, safe: bool) -> StepDecision:
        """Build the decision to run or skip the step. An undeclared step whose probe may skip it shows as guarded."""
        safety = self._step.safety
        if safety is Safety.NONE and self._guard:
            safety = Safety.GUARDED
        return StepDecision(StepPlan(self._step.name, safety, will, why, self._probe_result), safe)
