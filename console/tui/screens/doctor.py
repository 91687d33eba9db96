"""The Doctor tab."""

from collections.abc import Sequence

from console.model.board import Board
from console.model.scheduler import Problem
from console.text.words import pluralize
from console.tui.screens.parts import job_name_width
from console.tui.screens.table import Column
from console.views.lines import Line, heading_line, join_parts, styled, wrap


def _severity(problem: Problem) -> Line:
    return styled("✗ fault", "bad") if problem.severity == "fault" else styled("· advice", "muted")


def problem_counts(problems: Sequence[Problem]) -> Line:
    faults = sum(problem.severity == "fault" for problem in problems)
    advice = pluralize(len(problems) - faults, "piece of advice", "pieces of advice")
    return join_parts(
        [styled(pluralize(faults, "fault"), "bold bad") if faults else styled("No faults"), styled(advice, "muted")]
    )


def problem_columns(board: Board) -> list[Column[Problem]]:
    def ink(problem: Problem) -> str:
        return "text" if problem.severity == "fault" else "muted"

    return [
        Column("KIND", 8, lambda problem, _: _severity(problem)),
        Column("JOB", max(6, job_name_width(board)), lambda problem, _: styled(problem.job or "(host)", ink(problem))),
        Column("CHECK", 18, lambda problem, _: styled(problem.check, "muted"), drop_order=1, shrinks=True),
        Column("PROBLEM", 50, lambda problem, _: styled(problem.message, ink(problem)), grows=True),
    ]


def problem_detail(problem: Problem, width: int) -> list[Line]:
    lines = [heading_line(styled(problem.job or "This host", "strong") + styled(f" · {problem.check}", "muted"), width)]
    lines += wrap(styled(problem.message), width)
    for number, line in enumerate(problem.fix.splitlines()):
        lines += wrap(styled(line, "accent"), width, styled("     " if number else "Fix: ", "strong"))
    return lines
