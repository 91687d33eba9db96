"""What an action would do, and the record of what it did."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from console.model.evidence import MonitorStatus
from console.model.job import Safety
from console.model.notes import Note
from console.model.records import Phase
from console.model.scheduler import SchedulerVerb


class GuardResult(StrEnum):
    """What one guard says of a plan."""

    PASS = "pass"
    NEEDS_FORCE = "needs_force"
    BLOCKED = "blocked"


class PlanStatus(StrEnum):
    """Whether a plan may be applied."""

    READY = "ready"
    NEEDS_FORCE = "needs_force"
    BLOCKED = "blocked"
    NOTHING_TO_DO = "nothing_to_do"


class Request(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What the operator asked for. A host that does not know one of the fields that are set refuses it."""

    action: str  # a name in the registry of actions
    job: str
    entries: tuple[str, ...] = ()  # reset: only these
    new_phase: Phase = Phase.WAITING  # reset: ok if the work did land, or failed to set the entries aside
    slot: float | None = None  # rerun and mark: by default a sequence's oldest open one, else the latest
    from_step: str | None = None  # rerun: the step to start at
    downstream: bool = False  # rerun: then the jobs that are `after` it, too
    mute_for: float | None = None  # ack
    since: float | None = None  # ack: how far back the operator's board reaches; backfill: the start of its range
    until: float | None = None  # pause: when it ends; backfill: the end of its range
    pause_for: float | None = None
    mark_as: str = "done"  # or skipped
    force: bool = False
    reason: str = ""
    # What the monitor says, if the action needs that. The operator asks, as the job's user may not have the key.
    monitor_status: MonitorStatus | None = None
    viewer_notes: tuple[Note, ...] = ()  # what the operator's own store remembers of another user's job
    # A logout would end any work that is started. The operator asks, as an action is moved out of their session.
    needs_lingering: bool = False


class Guard(Struct, frozen=True):
    """One check that a plan was put through."""

    name: str
    result: GuardResult
    message: str  # the evidence


class Change(Struct, frozen=True):
    """One thing that a plan would change."""

    kind: str  # what sort of thing: an entry, manifest, file, run, process, finding, mute, start, and so on
    subject: str  # the entry's id, the run's, and so on
    before: str
    after: str
    path: str | None = None


class ProbeResult(Struct, frozen=True):
    """What a probe found."""

    done: bool | None  # None if it could not tell
    message: str
    unfilled: bool = False  # it could not even be asked, for want of an {entry}


class StepPlan(Struct, frozen=True):
    """Whether an attempt would run one step of a job or skip it, and why."""

    name: str
    safety: Safety
    will: Literal["run", "skip"]
    why: str
    probe: ProbeResult | None = None


class Plan(Struct, frozen=True):
    """What a request would do and what stands in its way. Once it has been tried, also what came of it."""

    request: Request
    host: str
    status: PlanStatus
    summary: str  # one sentence: what happened, or why there is nothing to do
    guards: tuple[Guard, ...] = ()
    changes: tuple[Change, ...] = ()
    steps: tuple[StepPlan, ...] = ()
    slot: float | None = None
    applied: bool = False
    audit_id: int | None = None
    result: str = ""  # once it has been tried: what came of it
    backup: str | None = None
    scheduler_verb: SchedulerVerb | None = None  # once applied: what is then asked of systemd or launchd
    run_id: str | None = None  # the run that was started
    began_series: bool = False  # the job's `series` on the board now shows its progress
    digest: str = ""  # names what it would do; set by the backend


class AuditEntry(Struct, frozen=True):
    """The record of one action: who took it, why, and with what result."""

    id: int
    at: float
    user: str
    action: str
    job: str
    reason: str
    result: str  # "started" until the action ends, so that one which was killed shows
    forced: bool = False
    changes: tuple[Change, ...] = ()
    backup: str | None = None


class Verification(Struct, frozen=True):
    """What every probe of a job finds now, for one slot."""

    slot: float
    job: ProbeResult | None  # None if the job has no `done_when`
    steps: tuple[tuple[str, ProbeResult | None], ...] = ()
