"""The Doctor tab."""

from collections.abc import Sequence

from console.model.scheduler import Problem
from console.model.verdict import Board
from console.text.words import pluralize
from console.tui.screens.parts import name_width
from console.tui.screens.table import Column
from console.views.lines import Line, joined, rule, say, wrap


def _severity(problem: Problem) -> Line:
    return say("✗ fault", "bad") if problem.severity == "fault" else say("· advice", "muted")


def diagnosis(problems: Sequence[Problem]) -> Line:
    faults = sum(problem.severity == "fault" for problem in problems)
    advice = pluralize(len(problems) - faults, "piece of advice", "pieces of advice")
    return joined([say(pluralize(faults, "fault"), "bold bad") if faults else say("No faults"), say(advice, "muted")])


def problem_columns(board: Board) -> list[Column[Problem]]:
    def ink(problem: Problem) -> str:
        return "text" if problem.severity == "fault" else "muted"

    return [
        Column("KIND", 8, lambda problem, _: _severity(problem)),
        Column("JOB", max(6, name_width(board)), lambda problem, _: say(problem.job or "(host)", ink(problem))),
        Column("CHECK", 18, lambda problem, _: say(problem.check, "muted"), spare=1, snug=True),
        Column("PROBLEM", 50, lambda problem, _: say(problem.message, ink(problem)), grows=True),
    ]


def problem_detail(problem: Problem, width: int) -> list[Line]:
    lines = [rule(say(problem.job or "This host", "strong") + say(f" · {problem.check}", "muted"), width)]
    lines += wrap(say(problem.message), width)
    for number, line in enumerate(problem.fix.splitlines()):
        lines += wrap(say(line, "accent"), width, say("     " if number else "Fix: ", "strong"))
    return lines
