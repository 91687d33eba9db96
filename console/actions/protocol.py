"""What an action must declare and do.

The console loads every action's class before its first screen. So a class whose planner is costly to import keeps it
in another module, and imports it inside `plan`.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple, Protocol

from console.model.plan import Plan, Request
from console.model.scheduler import SchedulerVerb

if TYPE_CHECKING:
    from console.state.writer import StateWriter
    from console.status.assessment import Assessment


class LockSet(Enum):
    """What an action keeps out while it is planned again and applied."""

    ACTIONS = auto()  # other actions on the job; a run may be going
    ACTIONS_AND_RUNS = auto()  # runs too, by the wrapper's lock and by the job's own flock


class ActionContext(NamedTuple):
    """What an action is given to apply its plan with, once the locks are held."""

    store: "StateWriter"
    actor: str  # who asked for it
    backups: str  # this action's own folder, made when something is first put there
    release_own_flock: Callable[[], None]
    release_action_lock: Callable[[], None]


class ActionResult(NamedTuple):
    """What came of applying a plan."""

    message: str = ""  # whole sentences, for the operator and the audit
    run_id: str | None = None  # the run that was started


class Proposal(NamedTuple):
    """A plan, and the means to apply it."""

    plan: Plan
    apply: Callable[[ActionContext], ActionResult]
    scheduler_verb: SchedulerVerb | None = None  # asked of the job's scheduler afterwards, with the locks released


class Action(Protocol):
    """Something that an operator can do to a job. Subclass this, and list the class in `registry.ACTIONS`."""

    help: str  # what its command does, for `runroll --help`
    example: str  # a whole command line
    locks: LockSet
    keeps_backups: bool  # it may put files in `ActionContext.backups`
    runs_detached: bool  # it is applied in a process of its own, which outlives the console or the SSH link
    needs_monitor_status: bool = False  # its plan depends on what the outside monitor says

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Work out what the action would change, and what stands in its way. Change nothing."""
