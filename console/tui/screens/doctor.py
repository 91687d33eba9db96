"""The Doctor tab."""

from collections.abc import Sequence

from console.model.board import Board
from console.model.scheduler import Problem
from console.text.words import pluralize
from console.tui.screens.parts import job_name_width
from console.tui.screens.table import Column
from console.views.lines import Line, heading_line, join_parts, styled, wrap


def problem_counts(problems: Sequence[Problem]) -> Line:
    """Say how many faults and pieces of advice there are."""
    faults = sum(problem.severity == "fault" for problem in problems)
    advice = styled(pluralize(len(problems) - faults, "piece of advice", "pieces of advice"), "muted")
    if not faults:
        return join_parts([styled("No faults"), advice])
    return join_parts([styled(pluralize(faults, "fault"), "bold bad"), advice])


def problem_columns(board: Board) -> list[Column[Problem]]:
    """Return the columns of the list of problems."""
    job_width = max(len("(host)"), job_name_width(board))
    return [
        Column("KIND", 8, _severity_cell),
        Column("JOB", job_width, lambda problem, _: styled(problem.job or "(host)", _text_ink(problem))),
        Column("CHECK", 18, lambda problem, _: styled(problem.check, "muted"), drop_order=1, shrinks=True),
        Column("PROBLEM", 50, lambda problem, _: styled(problem.message, _text_ink(problem)), grows=True),
    ]


def _severity_cell(problem: Problem, _: Board) -> Line:
    if problem.severity == "fault":
        return styled("✗ fault", "bad")
    return styled("· advice", "muted")


def _text_ink(problem: Problem) -> str:
    """Return the name of the text style for a problem: "text" for a fault, and "muted" for advice."""
    return "text" if problem.severity == "fault" else "muted"


def problem_detail(problem: Problem, width: int) -> list[Line]:
    """Draw one problem in full, with its fix."""
    title = styled(problem.job or "This host", "strong") + styled(f" · {problem.check}", "muted")
    lines = [heading_line(title, width), *wrap(styled(problem.message), width)]
    lead = "Fix: "
    for line in problem.fix.splitlines():
        lines += wrap(styled(line, "accent"), width, styled(lead, "strong"))
        lead = " " * len(lead)
    return lines
