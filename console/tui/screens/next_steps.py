"""The line that says which keys to press next about a job."""

from console.backend.action_keys import suggestions_for
from console.model.board import JobSummary
from console.model.states import State
from console.views.lines import Line, join_parts, styled, width_of

# What to look at in each state, before changing anything: the key, and what it does.
SHOW_LOG = ("l", "shows the log")
FIRST_LOOKS = {
    State.HUNG: SHOW_LOG,
    State.STALE: SHOW_LOG,
    State.FAILED: SHOW_LOG,
    State.MISMATCH: ("v", "checks again"),
    State.SILENT: SHOW_LOG,
    State.SUSPECT: SHOW_LOG,
    State.DUPLICATE: ("enter", "shows the evidence"),
    State.UNKNOWN: ("enter", "shows what could not be read"),
}


def next_steps(summary: JobSummary, width: int, *, readonly: bool, opened: bool = False) -> list[Line]:
    """Draw the keys worth pressing about a job, such as `Next: l shows the log`, or no lines if there are none.

    The keys share one line if they fit, and otherwise take a line each. `readonly` leaves out keys that change things.
    `opened` leaves out Enter, for when the job's own screen is already open.
    """
    steps = [styled(key, "key") + styled(f" {advice}") for key, advice in _advice(summary, readonly, opened).items()]
    if not steps:
        return []
    label = styled("Next: ", "strong")
    one_line = label + join_parts(steps)
    if width_of(one_line) <= width:
        return [one_line]
    indent = styled(" " * width_of(label))
    return [label + steps[0], *(indent + step for step in steps[1:])]


def _advice(summary: JobSummary, readonly: bool, opened: bool) -> dict[str, str]:
    """Return the keys worth pressing about a job, best first, each with its effect: `{"l": "shows the log"}`."""
    advice = {}
    if summary.state in FIRST_LOOKS:
        key, effect = FIRST_LOOKS[summary.state]
        if not (opened and key == "enter"):
            advice[key] = effect
    if not readonly:
        if summary.has_unclear_source:
            advice["+"] = "asks what it needs to know"
        elif summary.job.discovered:
            advice["+"] = "adds it to the config, with its files"
        advice |= {each.key.key: each.advice for each in suggestions_for(summary) if each.advice}
    return advice
