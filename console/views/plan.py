"""Plans and the audit, as text."""

from collections.abc import Sequence

from console.model.plan import AuditEntry, Change, GuardResult, Plan, PlanStatus, StepPlan
from console.text.sanitizing import sanitize
from console.text.words import exact_time
from console.views.show import describe_probe
from console.views.table import align_columns

MOST_CHANGES = 50
MOST_AUDIT_CHANGES = 5
GUARD_LABELS = {
    GuardResult.PASS: "✓ pass",
    GuardResult.NEEDS_FORCE: "▲ needs force",
    GuardResult.BLOCKED: "✗ blocked",
}


def plan_text(plan: Plan) -> str:
    """Return a plan as it is shown before it is confirmed: its status, guards, steps and changes."""
    status = plan.status.replace("_", " ")
    lines = [sanitize(f"{plan.request.action} {plan.request.job} on {plan.host}: {status}"), sanitize(plan.summary)]
    if plan.guards:
        guards = [(GUARD_LABELS[guard.result], guard.name, guard.message) for guard in plan.guards]
        lines += ["", "Guards", *align_columns(guards, "  ")]
    if plan.steps:
        steps = [(step.will, step.name, step.safety, _step_reason(step)) for step in plan.steps]
        lines += ["", "Steps", *align_columns(steps, "  ")]
    if plan.changes:
        lines += _changes_section(plan)
    return "\n".join(lines)


def _step_reason(step: StepPlan) -> str:
    """Say why a step will run or be skipped, adding what its probe found unless that is said already."""
    if step.probe and step.probe.message not in step.why:
        return f"{step.why} ({describe_probe(step.probe)})"
    return step.why


def _changes_section(plan: Plan) -> list[str]:
    title = "Changes, were it not blocked" if plan.status is PlanStatus.BLOCKED else "Changes"
    rows = [(describe_change(change), change.path or "") for change in plan.changes[:MOST_CHANGES]]
    lines = ["", title, *align_columns(rows, "  ")]
    left_out = len(plan.changes) - len(rows)
    if left_out:
        lines.append(f"  and {left_out:,} more; --json lists all")
    return lines


def describe_change(change: Change) -> str:
    """Describe a change in one line: `entry t-142: processing → pending`."""
    subject = change.subject
    is_uuid = len(subject) == 36 and subject.count("-") == 4
    if change.kind == "finding":
        subject = subject.partition(":")[0]  # only its kind
    elif is_uuid:
        subject = subject[:8]  # enough to tell it by
    return f"{change.kind} {subject}: {change.before} → {change.after}"


def result_text(plan: Plan) -> str:
    """Say what came of trying a plan, and where its backup is."""
    if not plan.applied:
        return sanitize(plan.result) or "Nothing was changed."
    if plan.backup:
        return sanitize(f"{plan.result} Backup: {plan.backup}")
    return sanitize(plan.result)


def audit_text(entries: Sequence[AuditEntry], zone: str) -> str:
    """Return the audit, with a heading for each action and its details below that."""
    if not entries:
        return "No action has been taken yet."
    headings = align_columns([_audit_heading_cells(entry, zone) for entry in entries])
    lines = []
    for heading, entry in zip(headings, entries, strict=True):
        lines += [heading, *_audit_details(entry)]
    return "\n".join(lines)


def _audit_heading_cells(entry: AuditEntry, zone: str) -> list[str]:
    action = f"{entry.action} (forced)" if entry.forced else entry.action
    return [f"#{entry.id}", exact_time(entry.at, zone), entry.user, action, entry.job]


def _audit_details(entry: AuditEntry) -> list[str]:
    result = "started, and no result was recorded" if entry.result == "started" else entry.result
    rows = [
        ("why", entry.reason),
        *(("change", describe_change(change)) for change in entry.changes[:MOST_AUDIT_CHANGES]),
        ("result", result),
        ("backup", entry.backup or ""),
    ]
    return align_columns([(label, text) for label, text in rows if text], "    ")
