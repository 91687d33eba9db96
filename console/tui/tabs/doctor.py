"""The Doctor tab."""

from collections.abc import Sequence

from console.model.errors import RunrollError
from console.model.scheduler import Problem
from console.tui.screens.doctor import problem_columns, problem_counts, problem_detail
from console.tui.screens.table import Column
from console.tui.tabs.fetched import FetchedTab
from console.views.lines import Line, styled


class DoctorTab(FetchedTab[Problem]):
    """Lists faults in the jobs' setup that could make them fail, and advice. The copy key copies a problem's fix."""

    TITLE = "Doctor"
    COPY_DESCRIPTION = "the fix"
    WAITING_MESSAGE = "Checking every job and its scheduler…"

    def fetch(self) -> Sequence[Problem]:
        """Run the doctor, once the first board has been read."""
        poller = self.state.poller
        poller.first_answer.wait()
        if poller.board is None:
            raise RunrollError(poller.failure)
        return poller.backend.doctor()

    def all_items(self) -> list[Problem]:
        """Return the config's, the board's and the doctor's problems, each once, faults first."""
        config_problems = [Problem("config", message) for message in self.state.health.config_problems]
        problems = dict.fromkeys((*config_problems, *self.board.problems, *self.fetched))
        return sorted(problems, key=lambda problem: problem.severity != "fault")

    def heading(self, width: int) -> list[Line]:
        """Return the counts of faults and advice and the columns' titles or, with no answer, the fetch's status."""
        if self.status:
            return super().heading(width)
        return [problem_counts(self.unfiltered), *super().heading(width)]

    def columns(self) -> list[Column[Problem]]:
        """Return the problems' columns."""
        return problem_columns(self.board)

    def detail(self, item: Problem, width: int, height: int) -> list[Line]:
        """Return a problem in full, with its fix."""
        return problem_detail(item, width)

    def no_items_message(self) -> Line:
        """Say that the doctor found nothing."""
        return styled("The doctor found no faults, and has no advice.")

    def text_to_copy(self) -> str:
        """Return the selected problem's fix or, if it has none, its message."""
        problem = self.current
        if problem is None:
            return ""
        return problem.fix or problem.message
