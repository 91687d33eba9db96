"""Ack: closes the findings that are open now, and never a later one."""

import time

from msgspec.structs import replace

from console.actions.engine import ActionContext, Proposal, make_plan
from console.model.notes import Ack, Mute, Note
from console.model.plan import Change, Plan, Request
from console.status.assessment import Assessment
from console.text.words import as_sentence, format_duration, pluralize


def plan_ack(examined: Assessment, request: Request) -> Proposal:
    report = examined.judged.report
    findings = [finding for finding in report.findings if finding.open or (finding.muted and request.mute_for is None)]
    changes = [Change("finding", finding.identity, "open", "acknowledged") for finding in findings]
    told = [f"acknowledged {', '.join(dict.fromkeys(finding.kind for finding in findings))}"] if findings else []
    if request.mute_for or (request.mute_for == 0 and report.muted_until):
        told.append(f"muted for {format_duration(request.mute_for)}" if request.mute_for else "no longer muted")
        changes.append(Change("mute", request.job, "muted" if report.muted_until else "not muted", told[-1]))
    summary = f"{pluralize(len(findings), 'finding')} open." if findings else "No finding is open."
    plan = make_plan(request, summary, (), changes)

    def apply(acting: ActionContext) -> Plan:
        now = time.time()
        notes: list[Note] = [
            Ack(request.job, now, finding.identity, request.reason, finding.at) for finding in findings
        ]
        if request.mute_for is not None:
            notes.append(Mute(request.job, now, now + request.mute_for, request.reason))
        acting.store.add_notes(*notes)
        return replace(plan, result=as_sentence("; ".join(told)))

    return Proposal(plan, apply)
