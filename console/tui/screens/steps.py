"""How far a run got, what each step declares, and what its probe finds."""

from collections.abc import Mapping
from typing import NamedTuple

from console.model.board import JobProfile, JobSettings
from console.model.job import Safety
from console.model.plan import ProbeResult
from console.model.records import SUCCESSES, Outcome, Run
from console.model.states import OUTCOMES
from console.text.words import format_duration
from console.tui.screens.parts import outcome_words
from console.views.lines import BLANK, Line, join_parts, pad, styled, wrap

RESULT, SAFETY = 15, 11  # column widths


class Stage(NamedTuple):
    name: str
    mark: str
    word: str
    ink: str


def _reached(name: str, outcome: Outcome, detail: str = "") -> Stage:
    if outcome in SUCCESSES:
        return Stage(name, "✓", f"{outcome_words(outcome)} {detail}".strip(), "good")
    return Stage(name, OUTCOMES[outcome].mark, outcome_words(outcome), OUTCOMES[outcome].tone)


def stages(job: JobProfile, run: Run | None) -> list[Stage]:
    """From our own record of each step, else from the one stage that the job's record names. Empty if neither says."""
    names = [step.name for step in job.steps]
    found: dict[str, Stage] = {}
    if run and run.steps:
        for step in run.steps:
            # A step that never recorded its end shares the fate of its run.
            open_ended = step.outcome is Outcome.RUNNING and run.outcome not in SUCCESSES
            spent = format_duration(step.ended - step.started) if step.ended and step.outcome is Outcome.OK else ""
            found[step.name] = _reached(step.name, run.outcome if open_ended else step.outcome, spent)
    elif run and run.stage in names:
        found = {name: Stage(name, "✓", "passed", "good") for name in names[: names.index(run.stage)]}
        found[run.stage] = _reached(run.stage, run.outcome)
    if not found or not names:
        return []
    ahead = "to come" if run and run.outcome is Outcome.RUNNING else "not reached"
    return [found.get(name) or Stage(name, "", ahead, "faint") for name in names]


def step_strip(job: JobProfile, run: Run | None) -> Line:
    parts = [((f"{stage.mark} ".lstrip(), stage.ink), (stage.name, _name_ink(stage))) for stage in stages(job, run)]
    return join_parts(parts, " → ")


def _name_ink(stage: Stage) -> str:
    return "muted" if stage.ink == "good" else stage.ink


def safety_label(safety: Safety) -> Line:
    return styled("no safety", "warn") if safety is Safety.NONE else styled(safety, "muted")


def probe_label(finds: ProbeResult) -> Line:
    if finds.done is None:
        return styled(f"? unknown: {finds.message}", "warn")
    return styled("✓ ", "good") + styled(finds.message, "muted") if finds.done else styled(f"- {finds.message}")


def _probe(probes: tuple[str, ...], finds: ProbeResult | None) -> Line:
    if finds:
        return probe_label(finds)
    return styled(f"{probes[0]} probe; v checks it" if probes else "no probe", "faint")


def step_table(job: JobSettings, run: Run | None, probed: Mapping[str | None, ProbeResult], width: int) -> list[Line]:
    """A row for each step and one for the whole job. `probed` has the job's own probe under None."""
    reached = {stage.name: styled(f"{stage.mark:1} {stage.word}", stage.ink) for stage in stages(job, run)}
    parts = [(step.name, step.name, step.safety, step.safety_note, step.probe_kinds) for step in job.steps]
    whole = (None, "whole job", job.safety, job.safety_note, job.probe_kinds)
    rows = [*parts, whole] if not parts or job.probe_kinds or job.safety is not Safety.NONE else [*parts]
    name_width = min(18, max(len(row[1]) for row in rows)) + 1
    lines = [
        styled(" " * name_width + "RESULT".ljust(RESULT) * bool(reached) + "SAFETY".ljust(SAFETY) + "PROBE", "faint")
    ]
    for step, name, safety, how, probes in rows:
        lead = pad(styled(name), name_width)
        lead += pad(reached.get(step or "", BLANK), RESULT) if reached else BLANK
        lead += pad(safety_label(safety), SAFETY)
        lines += wrap(_probe(probes, probed.get(step)), width, lead)
        lines += wrap(styled(how, "faint"), width, styled(" " * name_width)) if how else []
    return lines
