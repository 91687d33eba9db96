"""The things that the truth is made of."""

import time
from dataclasses import dataclass, field
from math import inf
from signal import SIGKILL

from tests.simulation.jobs import DAY

STORE, LOGS = "runroll's store", "runroll's logs"
LOST_OUTPUT = "an output was lost"
MARGIN = 10  # seconds, so that no check sits on a boundary
WEEK = 7 * DAY


class Broken(BaseException):
    """A promise was broken. It is no Exception, so that runroll can't catch it."""


def day_and_time(seconds):
    return time.strftime("%m-%d %H:%M", time.gmtime(seconds))


@dataclass(eq=False)
class Attempt:
    """One try at a slot's work, by the wrapper or by the bare script."""

    job: object
    slot: int
    wrapper: object
    id: str
    asked_slot: int
    began: float
    began_by_clock: float
    processes: list = field(default_factory=list)
    daemons: list = field(default_factory=list)
    traces: set = field(default_factory=set)  # the places that show it now
    known_attempts: list = field(default_factory=list)  # the earlier ones that were on record when it began
    place_of_result: str | None = None  # where its script wrote how it ended
    entry: str | None = None
    is_over: bool = False
    has_succeeded: bool = False
    took_by_clock: float = 0
    is_void: bool = False
    is_extra: bool = False  # it stands for no slot, and its `slot` is only when it began
    is_marked: bool = False
    is_acknowledged: bool = False
    is_failure_acknowledged: bool = False

    @property
    def is_forced(self):
        return bool(self.wrapper and self.wrapper.is_forced)

    @property
    def has_done_as_asked(self):
        return self.has_succeeded and self.slot == self.asked_slot and (not self.wrapper or not self.wrapper.exit_code)

    @property
    def live_processes(self):
        return [process for process in self.processes if process.is_alive]

    @property
    def has_failed_a_step(self):
        return not self.live_processes and any(process.exit_code for process in self.processes)

    @property
    def is_closed_by_wrapper(self):
        return STORE in self.traces and self.wrapper.exit_code != -SIGKILL

    @property
    def is_end_recorded(self):
        return self.is_closed_by_wrapper or self.place_of_result in self.traces

    @property
    def is_hidden(self):
        """Return whether nothing ties what is left of it to its job: no variable, session, parent or record."""
        if self.wrapper is None:
            return False
        if STORE not in self.traces:
            return True
        sessions = {process.session for process in self.processes if process.environment and process.is_alive}
        unmarked = [process for process in self.live_processes if not process.environment]
        return self.wrapper.exit_code == -SIGKILL and any(process.session not in sessions for process in unmarked)

    def __str__(self):
        return f"{self.job.name}[{day_and_time(self.slot)}{'' if self.wrapper else ', bare'}]"


@dataclass(eq=False)
class Debt:
    """A failure or a miss that no run has made good. It always allows an alarm, and may demand one."""

    kind: str  # failed, crashed or missed
    slot: int
    since: float
    attempt: Attempt | None = None
    demands_alarm: bool = True
    was_seen: bool = False  # a look came while it was due, so runroll has had its chance to remember it
    awaits_replay: bool = False
    is_paused: bool = False  # a sequence's slot that passed in the pause that holds now
    was_told: bool = False

    def __str__(self):
        return f"its slot of {day_and_time(self.slot)} {'was' if self.kind == 'missed' else 'has'} {self.kind}"


@dataclass
class Wrapping:
    """What is known of one `run`, or one detached rerun."""

    rerun: dict | None
    latest_slot: int
    met_other_work: bool
    attempt: Attempt | None = None


class Account:
    """The truth about one job."""

    def __init__(self, job, now):
        self.job = job
        self.attempts, self.debts = [], []
        self.next_slot = job.schedule.next(now)
        self.finished_steps = {}  # by slot
        self.effects = {}  # by step and slot, or step and entry: the attempts that had that effect
        self.passed_over = set()  # slots that the wrapper had good cause to skip
        self.muted_until = 0  # by the clock
        self.acknowledged_at = -inf
        self.acknowledged_until = -inf  # by the clock
        self.edited_at = self.slot_before_edit = -inf
        self.unseen_edit_at = None
        self.is_edit_misdated = self.was_rotated = False
        self.has_lost_a_wrapper = self.has_lost_a_ping = False
        self.is_forgotten = False  # the store has been lost since the last look
        self.muddle = None  # why its records may honestly suggest trouble that there is not
        self.is_told_of_trouble = False
        self.untold = []  # failures that were made good before `notify` met them
        self.told_of_flaps_at = -inf


def stands_for(job, slot, other):
    """Return whether doing one slot's work leaves nothing owed for another."""
    return slot == other or (slot > other and not job.is_sequence)


def makes_good(attempt, debt):
    """Return whether an attempt, if it succeeds, leaves nothing of a debt. Any success follows an extra run's failure."""
    if debt.attempt and debt.attempt.is_extra:
        return True
    return not attempt.is_extra and stands_for(attempt.job, attempt.slot, debt.slot)
