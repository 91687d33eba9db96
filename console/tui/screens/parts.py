"""Small pieces that many screens share."""

import re
from collections.abc import Iterable
from typing import Literal

from rich.cells import cell_len

from console.model.board import Board, JobSummary
from console.model.records import SUCCESSES, Outcome, Run
from console.model.states import OUTCOMES, STATES, State
from console.model.verdict import Finding
from console.text.sanitizing import sanitize
from console.text.words import relative_time
from console.views.board import cache_per_board
from console.views.lines import BLANK, Line, heading_line, pad, styled, wrap

LABEL_WIDTH = 10
NARROWEST_NAME = 3
WIDEST_NAME = 28

Fact = tuple[str, Line | str | None]  # a label and its value
FindingStatus = Literal["open", "acked", "recovered", "noted"]


def without_seconds(relative: str) -> str:
    """Turn the seconds in a relative time into `<1m`, so that the screen need not be repainted every second."""
    return re.sub(r"\b\d+s\b", "<1m", relative)


def time_from_now(time: float | None, now: float) -> str:
    """Format a time as `5m ago` or `in 2h`, to the minute, or as `-` if there is none."""
    if time is None:
        return "-"
    return without_seconds(relative_time(time, now))


def outcome_words(outcome: Outcome) -> str:
    """Spell an outcome for people: `timed out`."""
    return outcome.replace("_", " ")


def is_calm(outcome: Outcome) -> bool:
    """Return whether an outcome is drawn without colour."""
    return OUTCOMES[outcome].tone == "calm"


def state_label(state: State) -> Line:
    """Draw a state as its mark and word, in its colour."""
    return styled(f"{STATES[state].mark} {state}", STATES[state].tone)


def state_chip(state: State) -> Line:
    """Draw a state as its mark and word, on a tinted background."""
    return styled(f" {STATES[state].mark} {state} ", f"chip {STATES[state].tone}")


def state_glossary(width: int) -> list[Line]:
    """List every state with its meaning, worst first."""
    lines: list[Line] = []
    for state, row in STATES.items():
        lines += wrap(styled(row.meaning), width, pad(state_label(state), 15))
    return lines


def selected_label(label: str, ink: str = "accent") -> Line:
    """Draw the label of a selected tab or button, highlighted and between brackets."""
    return (("[", f"edge {ink}"), (label, f"chip {ink}"), ("]", f"edge {ink}"))


def outcome_label(outcome: Outcome, *, late: bool = False) -> Line:
    """Draw an outcome as its mark and word. Lateness is shown only if nothing worse happened."""
    if late and is_calm(outcome):
        return styled(f"{STATES[State.LATE].mark} {outcome_words(outcome)}, late", "warn")
    return styled(f"{OUTCOMES[outcome].mark} {outcome_words(outcome)}", OUTCOMES[outcome].tone)


def result_label(outcome: Outcome) -> Line:
    """Draw an outcome as `outcome_label` does, but a success as a green `✓`, for a rerun that is being watched."""
    if outcome in SUCCESSES:
        return styled(f"✓ {outcome_words(outcome)}", "good")
    return outcome_label(outcome)


def finding_label(finding: Finding) -> Line:
    """Draw a finding's mark and kind, such as `✗ failed`.

    It has its colour while it is open, or if it is a warning, unless it has been acknowledged. Otherwise it is muted.
    """
    row = STATES[finding.kind]
    keeps_colour = (finding.open or row.tone == "warn") and not finding.acked
    return styled(f"{row.mark} {finding.kind}", row.tone if keeps_colour else "muted")


def open_findings(summary: JobSummary) -> list[Finding]:
    """Return a job's open findings, worst first."""
    return [finding for finding in summary.findings if finding.open]


def finding_status(finding: Finding) -> FindingStatus:
    """Return "open", "acked" or "recovered", or "noted" for a finding that closed otherwise, such as a late slot."""
    if finding.open:
        return "open"
    if finding.acked:
        return "acked"
    if finding.recovered:
        return "recovered"
    return "noted"


@cache_per_board
def count_recovered(board: Board) -> int:
    """Count the findings on the board that have recovered."""
    return sum(finding.recovered for summary in board.jobs for finding in summary.findings)


def run_duration(run: Run) -> float | None:
    """Return how long a run took, or None if that is not known."""
    if run.outcome is Outcome.CRASHED:
        return None  # any end that it has is the time of its reset
    if run.duration is not None:
        return run.duration
    if run.started and run.ended and not run.has_one_time:
        return run.ended - run.started
    return None


def short_id(name: str) -> str:
    """Cut a UUID to its first part, which is enough to tell it by. Any other id is left whole."""
    if re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", name):
        return name[:8]
    return name


def path_line(path: str, width: int) -> Line:
    """Fit a path on one line by cutting its start, which says less than its end."""
    path = sanitize(path)
    if len(path) > width:
        path = "…" + path[len(path) - width + 1 :]
    return styled(path, "faint")


@cache_per_board
def job_name_width(board: Board) -> int:
    """Return the width for a column of the board's job names."""
    widths = [cell_len(summary.job.name) for summary in board.jobs]
    return min(WIDEST_NAME, max([NARROWEST_NAME, *widths]))


def fact_lines(facts: Iterable[Fact], width: int) -> list[Line]:
    """Draw each fact as a label and a value, leaving out those with no value."""
    lines: list[Line] = []
    for label, value in facts:
        if not value:
            continue
        line = styled(value) if isinstance(value, str) else value
        lines += wrap(line, width, pad(styled(label, "faint"), LABEL_WIDTH))
    return lines


def section(title: str, lines: list[Line], width: int, note: str = "") -> list[Line]:
    """Return the lines under a blank line and a heading that ends in `note`. With no lines, return an empty list."""
    if not lines:
        return []
    note_line = styled(note, "faint") if note else BLANK
    return [BLANK, heading_line(styled(title, "bold muted"), width, note_line), *lines]
