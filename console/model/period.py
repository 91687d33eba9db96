"""How each job did over a period: what `report` shows."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from console.model.board import Board, JobSummary
from console.model.records import FAILURES, SUCCESSES, Outcome
from console.model.states import State


class Spread(Struct, frozen=True):
    """The median and the largest of some lengths of time, in seconds."""

    usual: float
    worst: float


class JobFigures(Struct, frozen=True, omit_defaults=True):
    """One job's period in figures. A job with no fixed slots has one for each run, and for each run that it missed."""

    is_counted: bool = False  # False if nothing that could be read shows its runs, so that no count means anything
    outcomes: dict[Outcome, int] = {}  # of its slots
    history: tuple[Outcome, ...] = ()  # the worst outcome in each stretch of its slots, oldest first
    counted_from: float | None = None  # its first slot, if it had earlier ones in the period that are not counted
    failed_runs: int = 0  # those too whose slot was made good
    late: int = 0  # slots
    lateness: Spread | None = None  # from a slot to the start of its run
    duration: Spread | None = None  # the usual success, and the longest run of any outcome
    durations: tuple[float, ...] = ()  # the usual success in each stretch of them, oldest first
    trend: float | None = None  # 0.5 if the later half of the successes took 50% longer than the earlier half
    recoveries: int = 0
    time_to_recover: Spread | None = None  # from the first failure or miss to the end of the success that made it good
    unrecovered_since: float | None = None  # when the oldest failure or miss that nothing has made good began
    findings: dict[State, int] = {}  # trouble that no slot's outcome shows, such as a missing output
    unread: tuple[str, ...] = ()  # what could not be read or judged, so that the real figures may be worse

    @property
    def slots(self) -> int:
        """The number of slots in the period."""
        return sum(self.outcomes.values())

    @property
    def ok(self) -> int:
        """The number of slots that succeeded, at any attempt."""
        return sum(self.outcomes.get(outcome, 0) for outcome in SUCCESSES)

    @property
    def failed(self) -> int:
        """The number of slots whose last attempt failed, timed out or crashed."""
        return sum(self.outcomes.get(outcome, 0) for outcome in FAILURES)

    @property
    def missed(self) -> int:
        """The number of slots that had no run."""
        return self.outcomes.get(Outcome.MISSED, 0)

    @property
    def others(self) -> dict[Outcome, int]:
        """The number of slots with each other outcome, such as skipped or unknown."""
        counted = {*SUCCESSES, *FAILURES, Outcome.MISSED}
        return {outcome: count for outcome, count in self.outcomes.items() if outcome not in counted}


class PeriodReport(Struct, frozen=True):
    """The figures of every job over a period, with the board as it stood at the end."""

    board: Board  # its `since` and `at` are the period; its jobs come without their slots, runs and beats
    figures: dict[str, JobFigures]  # by the job's name
    left_out: tuple[str, ...] = ()  # the other hosts that sent no figures

    @property
    def jobs(self) -> list[tuple[JobSummary, JobFigures]]:
        """Each job with its figures, in the board's order."""
        return [(summary, self.figures[summary.job.name]) for summary in self.board.jobs]

    def with_only_tags(self, tags: Sequence[str]) -> "PeriodReport":
        """Return the report on only the jobs that `Board.with_only_tags` keeps."""
        return replace(self, board=self.board.with_only_tags(tags))
