"""Faults that have not fired yet, each with a fix to copy."""

from collections.abc import Sequence

from console.model.errors import RunrollError
from console.model.scheduler import Problem
from console.tui.screens.doctor import problem_columns, problem_counts, problem_detail
from console.tui.screens.table import Column
from console.tui.tabs.fetched import FetchedTab
from console.views.lines import Line, styled


class DoctorTab(FetchedTab[Problem]):
    TITLE = "Doctor"
    WHAT = "the fix"
    WAITING = "Checking every job and its scheduler…"

    def fetch(self) -> Sequence[Problem]:
        feed = self.app.feed
        feed.first_answer.wait()
        if feed.board is None:
            raise RunrollError(feed.failure)
        return feed.backend.doctor()

    def collect(self) -> list[Problem]:
        broken = [Problem("config", problem) for problem in self.app.health.config_problems]
        problems = dict.fromkeys((*broken, *self.board.problems, *self.fetched))
        return sorted(problems, key=lambda problem: problem.severity != "fault")

    def heading(self, width: int) -> list[Line]:
        if self.busy or self.failure:
            return super().heading(width)
        return [problem_counts(self.unfiltered), *super().heading(width)]

    def columns(self) -> list[Column[Problem]]:
        return problem_columns(self.board)

    def detail(self, item: Problem, width: int, height: int) -> list[Line]:
        return problem_detail(item, width)

    def nothing(self) -> Line:
        return styled("The doctor found no faults, and has no advice.")

    def copied(self) -> str:
        return (self.current.fix or self.current.message) if self.current else ""
