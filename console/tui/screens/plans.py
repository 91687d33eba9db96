"""A plan before it is confirmed, and the audit of those that were."""

from collections.abc import Sequence

from console.backend.action_keys import action_title
from console.model.board import Board
from console.model.plan import AuditEntry, Change, Guard, GuardResult, Plan, PlanStatus, Request, StepPlan
from console.text.words import exact_time, short_time
from console.tui.screens.parts import Fact, fact_lines, job_name_width, path_line, section, short_id
from console.tui.screens.steps import WIDEST_STEP_NAME, probe_label, safety_label
from console.tui.screens.table import Column
from console.views.lines import Line, heading_line, pad, styled, wrap

KIND_WIDTH = 10
GUARD_MARKS = {
    GuardResult.BLOCKED: styled("✗ blocked ", "bad"),
    GuardResult.NEEDS_FORCE: styled("! override ", "warn"),
    GuardResult.PASS: styled("✓ ", "good"),
}
STATUS_CHIPS = {
    PlanStatus.READY: (" ready ", "chip good"),
    PlanStatus.NEEDS_FORCE: (" needs an override ", "chip warn"),
    PlanStatus.BLOCKED: (" blocked ", "chip bad"),
    PlanStatus.NOTHING_TO_DO: (" nothing to do ", "chip text"),
}


def plan_title(request: Request, host: str) -> Line:
    """Draw what is to be done, to which job and where: `Reset: t-142 of blog on web1`."""
    action = f"{action_title(request)}: "
    if request.entries:
        action += f"{', '.join(request.entries)} of "
    return styled(action) + styled(request.job, "strong") + styled(" on ") + styled(host, "strong")


def plan_lines(plan: Plan, zone: str, width: int) -> list[Line]:
    """Draw a plan: its summary, the guards that object, its steps, its changes and the guards that passed.

    The objections come early so that they are seen without scrolling.
    """
    lines = []
    if plan.result:
        lines += wrap(styled(plan.result, "bold warn"), width)
    lines += wrap(styled(plan.summary), width)
    if plan.slot:
        lines.append(styled(f"Slot {exact_time(plan.slot, zone)}", "muted"))
    blocked, overridable, passed = (
        [guard for guard in plan.guards if guard.result is result]
        for result in (GuardResult.BLOCKED, GuardResult.NEEDS_FORCE, GuardResult.PASS)
    )
    lines += section("In the way", _guard_lines(blocked + overridable, width), width)
    lines += section("Steps", _step_lines(plan.steps, width), width)
    lines += section("Changes", change_lines(plan.changes, width), width)
    lines += section("Guards passed", _guard_lines(passed, width), width)
    return lines


def _guard_lines(guards: Sequence[Guard], width: int) -> list[Line]:
    """Draw each guard's message after a mark that says whether it passed, blocks or needs an override."""
    lines = []
    for guard in guards:
        ink = "muted" if guard.result is GuardResult.PASS else "text"
        lines += wrap(styled(guard.message, ink), width, GUARD_MARKS[guard.result])
    return lines


def _step_lines(steps: Sequence[StepPlan], width: int) -> list[Line]:
    """Draw whether each step will run or be skipped, and why."""
    longest_name = max((len(step.name) for step in steps), default=0)
    name_width = min(WIDEST_STEP_NAME, longest_name) + 2
    lines = []
    for step in steps:
        if step.will == "run":
            lead = styled("▶ run   ", "accent") + pad(styled(step.name, "strong"), name_width)
            reason = styled(step.why)
        else:
            lead = styled("» skip  ", "muted") + pad(styled(step.name, "muted"), name_width)
            reason = styled(step.why, "muted")
        if step.probe and step.probe.message not in step.why:
            reason += styled("; ", "muted") + probe_label(step.probe)
        lines += wrap(reason, width, lead + pad(safety_label(step.safety), 12))
    return lines


def change_lines(changes: Sequence[Change], width: int) -> list[Line]:
    """Draw each change as its subject and its old and new values, with its file below."""
    lines = []
    for change in changes:
        line = styled(f"{short_id(change.subject)}  ", "strong" if change.kind == "entry" else "text")
        if change.before:
            line += styled(f"{change.before} → ", "muted")
        line += styled(change.after, "accent")
        lines += wrap(line, width, pad(styled(change.kind, "muted"), KIND_WIDTH))
        if change.path:
            lines.append(styled(" " * KIND_WIDTH) + path_line(change.path, width - KIND_WIDTH))
    return lines


def audit_columns(board: Board) -> list[Column[AuditEntry]]:
    """Return the columns of the audit."""
    return [
        Column("WHEN", 16, _time_cell, right=True, shrinks=True),
        Column("WHO", 12, lambda entry, _: styled(entry.user), shrinks=True),
        Column("DID", 12, _action_cell, shrinks=True),
        Column("JOB", job_name_width(board), lambda entry, _: styled(entry.job), shrinks=True),
        Column("RESULT", 18, lambda entry, _: _audit_result(entry), grows=True),
        Column("WHY", 36, lambda entry, _: styled(entry.reason, "muted"), drop_order=1),
    ]


def _time_cell(entry: AuditEntry, board: Board) -> Line:
    return styled(short_time(entry.at, board.timezone, board.at), "muted")


def _action_cell(entry: AuditEntry, _: Board) -> Line:
    if entry.forced:
        return styled(entry.action) + styled(" forced", "warn")
    return styled(entry.action)


def _audit_result(entry: AuditEntry) -> Line:
    """Draw an audited action's result, or a warning if the action started and no result was recorded."""
    if entry.result == "started":
        return styled("started; no result recorded", "warn")
    return styled(entry.result, "muted")


def audit_detail(entry: AuditEntry, zone: str, width: int) -> list[Line]:
    """Draw one action in full: who took it and why, what came of it, and what it changed."""
    title = styled(f"{entry.user} · {entry.action} · {entry.job}", "strong")
    facts: list[Fact] = [("Why", entry.reason), ("Result", _audit_result(entry)), ("Backup", entry.backup)]
    return [
        heading_line(title, width, styled(exact_time(entry.at, zone), "muted")),
        *fact_lines(facts, width),
        *change_lines(entry.changes, width),
    ]
