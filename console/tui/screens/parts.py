"""Small pieces that many screens share."""

import re
from collections.abc import Iterable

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
LONGEST_NAME = 28


def without_seconds(when: str) -> str:
    """A relative time without its seconds, which would have the screen repainted for ever."""
    return re.sub(r"\b\d+s\b", "<1m", when)


def time_from_now(time: float | None, now: float) -> str:
    return "-" if time is None else without_seconds(relative_time(time, now))


def outcome_words(outcome: Outcome) -> str:
    return outcome.replace("_", " ")


def state_label(state: State) -> Line:
    return styled(f"{STATES[state].mark} {state}", STATES[state].tone)


def state_chip(state: State) -> Line:
    return styled(f" {STATES[state].mark} {state} ", f"chip {STATES[state].tone}")


def selected_label(label: str, ink: str = "accent") -> Line:
    """The tab or button that is selected."""
    return (("[", f"edge {ink}"), (label, f"chip {ink}"), ("]", f"edge {ink}"))


def outcome_label(outcome: Outcome, *, late: bool = False) -> Line:
    if late and OUTCOMES[outcome].tone == "calm":
        return styled(f"{STATES[State.LATE].mark} {outcome_words(outcome)}, late", "warn")
    return styled(f"{OUTCOMES[outcome].mark} {outcome_words(outcome)}", OUTCOMES[outcome].tone)


def result_label(outcome: Outcome) -> Line:
    """For the one run or step that is being watched, where a success is news."""
    return styled(f"✓ {outcome_words(outcome)}", "good") if outcome in SUCCESSES else outcome_label(outcome)


def finding_label(finding: Finding) -> Line:
    quiet = finding.acked or not (finding.open or STATES[finding.kind].tone == "warn")
    return styled(f"{STATES[finding.kind].mark} {finding.kind}", "muted" if quiet else STATES[finding.kind].tone)


def open_findings(report: JobSummary) -> list[Finding]:
    return [finding for finding in report.findings if finding.open]


def finding_status(finding: Finding) -> str:
    if finding.open or finding.acked:
        return "open" if finding.open else "acked"
    return "recovered" if finding.recovered else "noted"


@cache_per_board
def count_recovered(board: Board) -> int:
    return sum(finding_status(finding) == "recovered" for report in board.jobs for finding in report.findings)


def run_duration(run: Run) -> float | None:
    if run.outcome is Outcome.CRASHED:
        return None  # any end that it has is the time of its reset
    if run.duration is not None:
        return run.duration
    return run.ended - run.started if run.started and run.ended and not run.lone else None


def short_id(name: str) -> str:
    """A UUID's first part, which is enough to tell it by."""
    return name[:8] if re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", name) else name


def path_line(path: str, width: int) -> Line:
    """On one line. The end of a path says more than its beginning."""
    path = sanitize(path)
    return styled(path if len(path) <= width else "…" + path[len(path) - width + 1 :], "faint")


@cache_per_board
def job_name_width(board: Board) -> int:
    return min(LONGEST_NAME, max([3, *(cell_len(report.job.name) for report in board.jobs)]))


def fact_lines(pairs: Iterable[tuple[str, Line | str | None]], width: int) -> list[Line]:
    """A label and a value to a line, leaving out those with no value."""
    lines: list[Line] = []
    for label, value in pairs:
        if value:
            lines += wrap(
                styled(value) if isinstance(value, str) else value, width, pad(styled(label, "faint"), LABEL_WIDTH)
            )
    return lines


def section(title: str, lines: list[Line], width: int, note: str = "") -> list[Line]:
    if not lines:
        return []
    return [BLANK, heading_line(styled(title, "bold muted"), width, styled(note, "faint") if note else BLANK), *lines]


def state_glossary(width: int) -> list[Line]:
    """List every state with its meaning, worst first."""
    lines: list[Line] = []
    for state, row in STATES.items():
        lines += wrap(styled(row.meaning), width, pad(state_label(state), 15))
    return lines
