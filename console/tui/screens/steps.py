"""How far a run got, what each step declares, and what its probe finds."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from console.model.board import JobProfile, JobSettings
from console.model.job import Safety
from console.model.plan import ProbeResult
from console.model.records import SUCCESSES, Outcome, Run, StepRecord
from console.model.states import OUTCOMES
from console.text.words import format_duration
from console.tui.screens.parts import outcome_words
from console.views.lines import BLANK, Line, join_parts, pad, styled, wrap

WIDEST_STEP_NAME = 18
RESULT_WIDTH = 15
SAFETY_WIDTH = 11


class _StepLabel(Struct, frozen=True):
    """The mark, words and text style that show one step's result in a run."""

    mark: str
    words: str
    ink: str


class _StepTableRow(Struct, frozen=True):
    """What one step, or the whole job, declares about being repeated."""

    step: str | None  # None for the whole job
    safety: Safety
    safety_note: str
    probe_kinds: tuple[str, ...]

    @property
    def name(self) -> str:
        """The step's name, or "whole job" for the row that is about no one step."""
        return "whole job" if self.step is None else self.step


def _step_labels(job: JobProfile, run: Run | None) -> dict[str, _StepLabel]:
    """Return a label for each step's result in a run, by step name, in order. It is empty if the run does not say.

    The wrapper's record of each step is used if there is one. Otherwise steps before the run's `stage` count as passed.
    """
    if run is None:
        return {}
    names = [step.name for step in job.steps]
    if run.steps:
        reached = {step.name: _recorded_step_label(step, run) for step in run.steps}
    elif run.stage in names:
        reached = dict.fromkeys(names[: names.index(run.stage)], _StepLabel("✓", "passed", "good"))
        reached[run.stage] = _outcome_step_label(run.outcome)
    else:
        return {}
    unreached = _StepLabel("", "to come" if run.outcome is Outcome.RUNNING else "not reached", "faint")
    return {name: reached.get(name, unreached) for name in names}


def _recorded_step_label(step: StepRecord, run: Run) -> _StepLabel:
    """Return the label for a step's recorded outcome, with its duration if it was ok.

    A step that is still recorded as running takes its run's outcome, unless the run succeeded.
    """
    if step.outcome is Outcome.RUNNING and run.outcome not in SUCCESSES:
        return _outcome_step_label(run.outcome)  # a step that never recorded its end shares the fate of its run
    label = _outcome_step_label(step.outcome)
    if step.outcome is Outcome.OK and step.ended:
        return replace(label, words=f"{label.words} {format_duration(step.ended - step.started)}")
    return label


def _outcome_step_label(outcome: Outcome) -> _StepLabel:
    if outcome in SUCCESSES:
        return _StepLabel("✓", outcome_words(outcome), "good")
    return _StepLabel(OUTCOMES[outcome].mark, outcome_words(outcome), OUTCOMES[outcome].tone)


def step_strip(job: JobProfile, run: Run | None) -> Line:
    """Draw how far a run got on one line: `✓ source → ✗ image → publish`. It is blank if that is not known."""
    parts = []
    for name, label in _step_labels(job, run).items():
        name_ink = "muted" if label.ink == "good" else label.ink
        parts.append(styled(f"{label.mark} ".lstrip(), label.ink) + styled(name, name_ink))
    return join_parts(parts, " → ")


def safety_label(safety: Safety) -> Line:
    """Draw a job's or step's `safety` setting, such as `idempotent`, or the warning `no safety` if it has none."""
    if safety is Safety.NONE:
        return styled("no safety", "warn")
    return styled(safety, "muted")


def probe_label(result: ProbeResult) -> Line:
    """Draw what a probe found."""
    if result.done is None:
        return styled(f"? unknown: {result.message}", "warn")
    if result.done:
        return styled("✓ ", "good") + styled(result.message, "muted")
    return styled(f"- {result.message}")


def step_table(
    job: JobSettings, run: Run | None, probe_results: Mapping[str | None, ProbeResult], width: int
) -> list[Line]:
    """Draw each step's result, safety and probe. `probe_results` is by step, with the job's own under None."""
    labels = _step_labels(job, run)
    rows = _step_table_rows(job)
    name_width = min(WIDEST_STEP_NAME, max(len(row.name) for row in rows)) + 1
    titles = " " * name_width
    if labels:
        titles += "RESULT".ljust(RESULT_WIDTH)
    lines = [styled(titles + "SAFETY".ljust(SAFETY_WIDTH) + "PROBE", "faint")]
    for row in rows:
        lead = pad(styled(row.name), name_width)
        if labels:
            lead += pad(_result_cell(labels.get(row.step or "")), RESULT_WIDTH)
        lead += pad(safety_label(row.safety), SAFETY_WIDTH)
        lines += wrap(_probe_cell(row.probe_kinds, probe_results.get(row.step)), width, lead)
        if row.safety_note:
            lines += wrap(styled(row.safety_note, "faint"), width, styled(" " * name_width))
    return lines


def _step_table_rows(job: JobSettings) -> list[_StepTableRow]:
    """Return a row for each step, and one for the whole job if it has no steps, or has its own probe or safety."""
    rows = [_StepTableRow(step.name, step.safety, step.safety_note, step.probe_kinds) for step in job.steps]
    if not rows or job.probe_kinds or job.safety is not Safety.NONE:
        rows.append(_StepTableRow(None, job.safety, job.safety_note, job.probe_kinds))
    return rows


def _result_cell(label: _StepLabel | None) -> Line:
    if label is None:
        return BLANK
    return styled(f"{label.mark:1} {label.words}", label.ink)


def _probe_cell(probe_kinds: Sequence[str], result: ProbeResult | None) -> Line:
    """Draw a probe's result or, with no result, the kind of probe that `v` would run, or else "no probe"."""
    if result:
        return probe_label(result)
    if probe_kinds:
        return styled(f"{probe_kinds[0]} probe; v checks it", "faint")
    return styled("no probe", "faint")
