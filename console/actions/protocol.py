"""What an action must declare and do.

The console loads every action's class before its first screen. So a class whose planner is costly to import keeps it
in another module, and imports it inside `plan`.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from console.actions.options import Option
from console.model.board import JobSummary
from console.model.config import Config
from console.model.job import Job
from console.model.plan import Plan, Request
from console.model.scheduler import SchedulerVerb

if TYPE_CHECKING:
    from console.state.writer import StateWriter
    from console.status.assessment import Assessment


# Does what `runroll run` does for a job. The wrapper is above the actions, so it is their caller that provides this.
ScheduledRun = Callable[[Config, Job], object]


class LockSet(Enum):
    """What an action keeps out while it is planned again and applied."""

    ACTIONS = auto()  # other actions on the job; a run may be going
    ACTIONS_AND_RUNS = auto()  # runs too, by the wrapper's lock and by the job's own flock
    ACTIONS_AND_STARTS = auto()  # the same, but a worker that is up already goes on


class ActionKey(NamedTuple):
    """A key of the console that opens an action's plan. It gives the footer, help and palette entries."""

    key: str
    title: str
    meaning: str  # its line in the help and the palette
    footer_position: int | None = None  # from 1, among the actions; None keeps it out of the footer
    takes_entry: bool = False  # it acts on the selected queue entry, if there is one
    takes_slot: bool = False  # it acts on the selected slot, if there is one
    takes_range: bool = False  # its form opens with the selected gap's first and last slot, if there is one
    takes_window: bool = False  # it reaches as far back as the board that the operator sees
    options: Mapping[str, Any] = {}  # the fields of `Request` that it sets
    long_title: str = ""  # heads its form, if `title` is cut short for the footer


class Suggestion(NamedTuple):
    """An action's key that is worth offering for a job."""

    key: ActionKey
    advice: str = ""  # what it would do, like "stops it", if it is among the next things to try


class ActionContext(NamedTuple):
    """What an action is given to apply its plan with, once the locks are held."""

    store: "StateWriter"
    actor: str  # who asked for it
    backups: str  # this action's own folder, made when something is first put there
    release_own_flock: Callable[[], None]
    release_action_lock: Callable[[], None]
    release_every_lock: Callable[[], None]
    audit_id: int
    config: Config  # with only the action's own job
    run_as_scheduled: ScheduledRun


class ActionResult(NamedTuple):
    """What came of applying a plan."""

    message: str = ""  # whole sentences, for the operator and the audit
    run_id: str | None = None  # the run that was started
    began_series: bool = False


class Proposal(NamedTuple):
    """A plan, and the means to apply it."""

    plan: Plan
    apply: Callable[[ActionContext], ActionResult]
    scheduler_verb: SchedulerVerb | None = None  # asked of the job's scheduler afterwards, with the locks released


class Action(Protocol):
    """Something that an operator can do to a job. Subclass this, and list the class in `registry.ACTIONS`."""

    help: str  # what its command does, for `runroll --help`
    example: str  # a whole command line
    keys: tuple[ActionKey, ...]
    locks: LockSet
    keeps_backups: bool  # it may put files in `ActionContext.backups`
    runs_detached: bool  # it is applied in a process of its own, which outlives the console or the SSH link
    options: tuple[Option, ...] = ()  # its command's own options. Those with a label make a form in the console
    takes_several_jobs: bool = False  # by name or by `--tag`, or those that are marked in the console
    asks_first: bool = True  # its plan is shown and confirmed. If not, its command or its form is consent enough
    starts_work: bool = False  # it begins a run or a series, for which its command can `--wait`
    needs_monitor_status: bool = False  # its plan depends on what the outside monitor says

    def suggest(self, job: JobSummary) -> Iterable[Suggestion]:
        """Yield the keys to offer for a job. This only fills the footer: it is `plan` that refuses."""

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Work out what the action would change, and what stands in its way. Change nothing."""

    def plan_again(self, assessment: "Assessment", confirmed: Plan) -> Proposal:
        """Plan under the locks. The result is applied only if it does just what was confirmed."""
        return self.plan(assessment, confirmed.request)
