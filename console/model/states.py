"""The states that a job can be in, and how each state and each run's outcome is ranked, drawn and explained.

A mark never stands alone for a state: its word goes with it.
"""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from console.model.records import Outcome

# A colour, by what it means: red, amber, cyan or muted. Each theme chooses the exact shade.
Tone = Literal["bad", "warn", "busy", "calm"]


class State(StrEnum):
    """A job's state or a finding's kind. Each has a row in STATES, in the same order."""

    CRASHED = "crashed"
    HUNG = "hung"
    STALE = "stale"
    FAILED = "failed"
    MISSED = "missed"
    STUCK = "stuck"
    MISMATCH = "mismatch"
    SILENT = "silent"
    SUSPECT = "suspect"
    DUPLICATE = "duplicate"
    UNKNOWN = "unknown"
    BLOCKED = "blocked"
    RUNNING = "running"
    PAUSED = "paused"
    ACKED = "acked"
    MARKED = "marked"
    LATE = "late"
    SKIPPED = "skipped"
    RAN = "ran"
    NEW = "new"
    OK = "ok"


class StateRow(Struct, frozen=True):
    """How one state is shown."""

    mark: str
    ascii_mark: str
    tone: Tone
    meaning: str


class OutcomeRow(Struct, frozen=True):
    """How one outcome of a run or slot is shown."""

    mark: str
    ascii_mark: str
    tone: Tone


# Worst first: a row's place in this table is its rank.
STATES = {
    State.CRASHED: StateRow("✗", "x", "bad", "a run is still open, and its process is gone"),
    State.HUNG: StateRow("■", "#", "bad", "a run is alive, and past its limit"),
    State.STALE: StateRow("■", "#", "warn", "a run is past its limit, with no proof that it is alive or dead"),
    State.FAILED: StateRow("✗", "x", "bad", "a run failed or timed out"),
    State.MISSED: StateRow("○", "o", "bad", "a slot passed with no run"),
    State.STUCK: StateRow("■", "#", "bad", "a queue entry is in processing, and no live run owns it"),
    State.MISMATCH: StateRow("≠", "!", "bad", "a run reported success, but its output is not there"),
    State.SILENT: StateRow("○", "o", "bad", "the heartbeat is overdue"),
    State.SUSPECT: StateRow("≠", "!", "warn", "a success, or the queue, is outside what is expected"),
    State.DUPLICATE: StateRow("≡", "=", "warn", "the same work succeeded twice, or is queued twice"),
    State.UNKNOWN: StateRow("?", "?", "warn", "a source can't be read or understood"),
    State.BLOCKED: StateRow("└", "L", "warn", "a job that it runs after has not succeeded"),
    State.RUNNING: StateRow("▶", ">", "busy", "under way, and within its limit"),
    State.PAUSED: StateRow("‖", "|", "warn", "someone has paused it, so nothing starts it"),
    State.ACKED: StateRow("✓", "v", "calm", "someone has acknowledged what was wrong"),
    State.MARKED: StateRow("✓", "v", "calm", "someone has marked its latest slot as done or skipped"),
    State.LATE: StateRow("▲", "^", "warn", "it ran, after its grace"),
    State.SKIPPED: StateRow("»", "-", "warn", "it was passed over on purpose"),
    State.RAN: StateRow("~", "~", "calm", "it started, and no result was recorded"),
    State.NEW: StateRow("+", "+", "calm", "no run yet, and none overdue"),
    State.OK: StateRow("·", ".", "calm", "its latest run succeeded; in a history, = is work found already done"),
}
RANK = {state: rank for rank, state in enumerate(STATES)}

OUTCOMES = {
    Outcome.RUNNING: OutcomeRow("▶", ">", "busy"),
    Outcome.OK: OutcomeRow("·", ".", "calm"),
    Outcome.RAN: OutcomeRow("~", "~", "calm"),
    Outcome.ALREADY_DONE: OutcomeRow("=", "=", "calm"),
    Outcome.SKIPPED: OutcomeRow("»", "-", "warn"),
    Outcome.FAILED: OutcomeRow("✗", "x", "bad"),
    Outcome.TIMED_OUT: OutcomeRow("✗", "x", "bad"),
    Outcome.CRASHED: OutcomeRow("✗", "x", "bad"),
    Outcome.STALE: OutcomeRow("■", "#", "warn"),
    Outcome.UNKNOWN: OutcomeRow("?", "?", "warn"),
    Outcome.DUE: OutcomeRow("…", "_", "calm"),
    Outcome.MISSED: OutcomeRow("○", "o", "bad"),
    Outcome.MARKED: OutcomeRow("✓", "v", "calm"),
}
