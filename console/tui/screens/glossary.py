"""What each state means, for the help screen."""

from console.model.verdict import State
from console.tui.screens.parts import state_label
from console.views.lines import Line, pad, say, wrap

MEANINGS = {
    State.CRASHED: "a run is still open, and its process is gone",
    State.HUNG: "a run is alive, and past its limit",
    State.STALE: "a run is past its limit, with no proof that it is alive or dead",
    State.FAILED: "a run failed or timed out",
    State.MISSED: "a slot passed with no run",
    State.STUCK: "a queue entry is in processing, and no live run owns it",
    State.MISMATCH: "a run reported success, but its output is not there",
    State.SILENT: "the heartbeat is overdue",
    State.DUPLICATE: "the same work succeeded twice, or is queued twice",
    State.UNKNOWN: "a source can't be read or understood",
    State.RUNNING: "under way, and within its limit",
    State.ACKED: "someone has acknowledged what was wrong",
    State.LATE: "it ran, after its grace",
    State.SKIPPED: "it was passed over on purpose",
    State.RAN: "it started, and no result was recorded",
    State.NEW: "no run yet, and none overdue",
    State.OK: "its latest run succeeded; in a history, = is work found already done",
}


def glossary(width: int) -> list[Line]:
    return [line for state in State for line in wrap(say(MEANINGS[state]), width, pad(state_label(state), 15))]
