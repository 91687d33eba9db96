"""Plans and the audit, as text."""

from collections.abc import Sequence

from console.model.plan import AuditEntry, Change, GuardResult, Plan, PlanStatus, StepPlan
from console.text.sanitizing import sanitize
from console.text.words import exact_time
from console.views.show import describe_probe, short_id
from console.views.table import align_columns

MOST_CHANGES = 50
CHECKS = {GuardResult.PASS: "✓ pass", GuardResult.NEEDS_FORCE: "▲ needs force", GuardResult.BLOCKED: "✗ blocked"}


def describe_change(change: Change) -> str:
    subject = change.subject.partition(":")[0] if change.kind == "finding" else short_id(change.subject)
    return f"{change.kind} {subject}: {change.before} → {change.after}"


def plan_text(plan: Plan) -> str:
    verdict = plan.verdict.replace("_", " ")
    lines = [sanitize(f"{plan.request.action} {plan.request.job} on {plan.host}: {verdict}"), sanitize(plan.summary)]
    if plan.guards:
        guards = [(CHECKS[each.result], each.name, each.message) for each in plan.guards]
        lines += ["", "Guards", *align_columns(guards, "  ")]
    if plan.steps:
        lines += [
            "",
            "Steps",
            *align_columns([(step.will, step.name, step.safety, _why(step)) for step in plan.steps], "  "),
        ]
    if plan.changes:
        shown = [(describe_change(change), change.path or "") for change in plan.changes[:MOST_CHANGES]]
        title = "Changes, were it not blocked" if plan.verdict is PlanStatus.BLOCKED else "Changes"
        lines += ["", title, *align_columns(shown, "  ")]
    if len(plan.changes) > MOST_CHANGES:
        lines.append(f"  and {len(plan.changes) - MOST_CHANGES:,} more; --json lists all")
    return "\n".join(lines)


def _why(step: StepPlan) -> str:
    return (
        f"{step.why} ({describe_probe(step.probe)})" if step.probe and step.probe.message not in step.why else step.why
    )


def result_text(plan: Plan) -> str:
    """What came of it."""
    if plan.applied:
        return sanitize(plan.result + (f" Backup: {plan.backup}" if plan.backup else ""))
    return sanitize(plan.result) or "Nothing was changed."


def audit_text(entries: Sequence[AuditEntry], zone: str) -> str:
    if not entries:
        return "No action has been taken yet."
    heads = align_columns(
        [(f"#{e.id}", exact_time(e.at, zone), e.user, e.action + " (forced)" * e.forced, e.job) for e in entries]
    )
    lines = []
    for head, entry in zip(heads, entries, strict=True):
        result = "started, and no result was recorded" if entry.result == "started" else entry.result
        details = [
            ("why", entry.reason),
            *(("change", describe_change(each)) for each in entry.changes[:5]),
            ("result", result),
            ("backup", entry.backup or ""),
        ]
        lines += [head, *align_columns([detail for detail in details if detail[1]], "    ")]
    return "\n".join(lines)
