"""A plan before it is confirmed, and the audit of those that were."""

from collections.abc import Sequence

from console.model.board import Board
from console.model.plan import AuditEntry, Change, Guard, GuardResult, Plan, PlanStatus, Request, StepPlan
from console.text.words import exact_time, short_time
from console.tui.screens.parts import fact_lines, job_name_width, path_line, section, short_id
from console.tui.screens.steps import probe_label, safety_label
from console.tui.screens.table import Column
from console.views.lines import BLANK, Line, heading_line, pad, styled, wrap

GUARDS = {
    GuardResult.BLOCKED: ("✗ blocked", "bad"),
    GuardResult.NEEDS_FORCE: ("! override", "warn"),
    GuardResult.PASS: ("✓", "good"),
}
STATUS_CHIPS = {
    PlanStatus.READY: (" ready ", "chip good"),
    PlanStatus.NEEDS_FORCE: (" needs an override ", "chip warn"),
    PlanStatus.BLOCKED: (" blocked ", "chip bad"),
    PlanStatus.NOTHING_TO_DO: (" nothing to do ", "chip text"),
}


def action_title(request: Request) -> str:
    return "Mark done" if request.to_done else request.action.title()


def plan_title(request: Request, host: str) -> Line:
    what = f"{', '.join(request.entries)} of " if request.entries else ""
    return ((f"{action_title(request)}: {what}", "text"), (request.job, "strong"), (" on ", "text"), (host, "strong"))


def _guard(guard: Guard, width: int) -> list[Line]:
    mark, ink = GUARDS[guard.result]
    return wrap(
        styled(guard.message, "muted" if guard.result is GuardResult.PASS else "text"), width, styled(f"{mark} ", ink)
    )


def change_lines(changes: Sequence[Change], width: int) -> list[Line]:
    lines: list[Line] = []
    for change in changes:
        before = styled(f"{change.before} → ", "muted") if change.before else BLANK
        what = (
            *styled(f"{short_id(change.subject)}  ", "strong" if change.kind == "entry" else "text"),
            *before,
            *styled(change.after, "accent"),
        )
        lines += wrap(what, width, pad(styled(change.kind, "muted"), 10))
        lines += [styled(" " * 10) + path_line(change.path, width - 10)] if change.path else []
    return lines


def _steps(steps: Sequence[StepPlan], width: int) -> list[Line]:
    job_name_width = min(18, max((len(step.name) for step in steps), default=0)) + 2
    lines: list[Line] = []
    for step in steps:
        runs = step.will == "run"
        lead = styled("▶ run   ", "accent") if runs else styled("» skip  ", "muted")
        lead += pad(styled(step.name, "strong" if runs else "muted"), job_name_width) + pad(
            safety_label(step.safety), 12
        )
        why = styled(step.why, "text" if runs else "muted")
        if step.probe and step.probe.message not in step.why:
            why += styled("; ", "muted") + probe_label(step.probe)
        lines += wrap(why, width, lead)
    return lines


def plan_lines(plan: Plan, zone: str, width: int) -> list[Line]:
    """What stands in the way comes first, so that it is never below the fold."""
    lines = wrap(styled(plan.result, "bold warn"), width) if plan.result else []
    lines += wrap(styled(plan.summary), width)
    lines += [styled(f"Slot {exact_time(plan.slot, zone)}", "muted")] if plan.slot else []
    objections = sorted((g for g in plan.guards if g.result is not GuardResult.PASS), key=lambda guard: guard.result)
    passed = [guard for guard in plan.guards if guard.result is GuardResult.PASS]
    for title, block in (
        ("In the way", [line for guard in objections for line in _guard(guard, width)]),
        ("Steps", _steps(plan.steps, width)),
        ("Changes", change_lines(plan.changes, width)),
        ("Guards passed", [line for guard in passed for line in _guard(guard, width)]),
    ):
        lines += section(title, block, width)
    return lines


def _result(entry: AuditEntry) -> Line:
    return styled("started; no result recorded", "warn") if entry.result == "started" else styled(entry.result, "muted")


def audit_columns(board: Board) -> list[Column[AuditEntry]]:
    def action(entry: AuditEntry, _: Board) -> Line:
        return styled(entry.action) + styled(" forced" * entry.forced, "warn")

    return [
        Column(
            "WHEN",
            16,
            lambda entry, b: styled(short_time(entry.at, b.timezone, b.at), "muted"),
            right=True,
            shrinks=True,
        ),
        Column("WHO", 12, lambda entry, _: styled(entry.user), shrinks=True),
        Column("DID", 12, action, shrinks=True),
        Column("JOB", job_name_width(board), lambda entry, _: styled(entry.job), shrinks=True),
        Column("RESULT", 18, lambda entry, _: _result(entry), grows=True),
        Column("WHY", 36, lambda entry, _: styled(entry.reason, "muted"), drop_order=1),
    ]


def audit_detail(entry: AuditEntry, zone: str, width: int) -> list[Line]:
    head = styled(f"{entry.user} · {entry.action} · {entry.job}", "strong")
    return [
        heading_line(head, width, styled(exact_time(entry.at, zone), "muted")),
        *fact_lines([("Why", entry.reason), ("Result", _result(entry)), ("Backup", entry.backup)], width),
        *change_lines(entry.changes, width),
    ]
