"""Ack: closes the findings that are open now, and never a later one."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from console.actions.options import Option, as_duration, reason_option
from console.actions.planning import make_plan
from console.actions.protocol import Action, ActionContext, ActionKey, ActionResult, LockSet, Proposal, Suggestion
from console.model.board import JobSummary
from console.model.notes import Ack, Mute, Note
from console.model.plan import Change, Request
from console.model.states import State
from console.model.verdict import Finding, JobReport
from console.text.words import as_sentence, format_duration, pluralize

if TYPE_CHECKING:
    from console.status.assessment import Assessment

ACK_KEY = ActionKey(
    "a",
    "Ack",
    "Acknowledge the open findings, and perhaps mute the job",
    footer_position=4,
    takes_window=True,
    long_title="Acknowledge",
)
ADVISED_STATES = (State.FAILED, State.MISSED, State.SILENT, State.SUSPECT, State.DUPLICATE)


class AckAction(Action):
    """Acknowledges a job's open findings, and may mute the job."""

    help = "Close the findings that are open now. A later one opens again."
    example = 'runroll ack blog crm-sync --reason "vendor outage" --for 2h'
    keys = (ACK_KEY,)
    options = (
        reason_option("Optional; this goes in the audit", label="Note"),
        Option(
            "--for",
            "mute_for",
            "DURATION",
            "Also mute the job this long; 0s ends a mute.",
            as_duration,
            label="Mute for",
            hint="Optional, like 2h: hides new findings too. 0s ends a mute",
        ),
    )
    takes_several_jobs = True
    asks_first = False
    locks = LockSet.ACTIONS
    keeps_backups = False
    runs_detached = False
    needs_monitor_status = True

    def suggest(self, job: JobSummary) -> Iterator[Suggestion]:
        """Offer an ack for any job, since a healthy one can be muted too."""
        yield Suggestion(ACK_KEY, "acknowledges it" if job.state in ADVISED_STATES else "")

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to acknowledge each open finding, and to begin or end a mute if one is asked for."""
        report = assessment.judgement.report
        findings = [finding for finding in report.findings if _is_to_be_acknowledged(finding, request)]
        changes = [Change("finding", finding.identity, "open", "acknowledged") for finding in findings]
        summary, results = "No finding is open.", []
        if findings:
            summary = f"{pluralize(len(findings), 'finding')} open."
            kinds = dict.fromkeys(finding.kind for finding in findings)
            results.append(f"acknowledged {', '.join(kinds)}")
        if mute := _mute_change(report, request):
            changes.append(mute)
            results.append(mute.after)

        def apply(context: ActionContext) -> ActionResult:
            context.store.add_notes(*_notes_for(findings, request, time.time()))
            return ActionResult(as_sentence("; ".join(results)))

        return Proposal(make_plan(request, summary, changes=changes), apply)


def _is_to_be_acknowledged(finding: Finding, request: Request) -> bool:
    """Return whether a finding is open, or is muted while the request neither sets nor ends a mute."""
    return finding.open or (finding.muted and request.mute_for is None)


def _mute_change(report: JobReport, request: Request) -> Change | None:
    """Return the change that begins, renews or ends the job's mute, or None if the request leaves the mute alone."""
    before = "muted" if report.muted_until else "not muted"
    if request.mute_for:
        return Change("mute", request.job, before, f"muted for {format_duration(request.mute_for)}")
    if request.mute_for == 0 and report.muted_until:
        return Change("mute", request.job, before, "no longer muted")
    return None


def _notes_for(findings: list[Finding], request: Request, now: float) -> list[Note]:
    """Return the notes to store: an Ack for each finding, and a Mute if the request sets or ends a mute."""
    notes: list[Note] = [Ack(request.job, now, finding.identity, request.reason, finding.at) for finding in findings]
    if request.mute_for is not None:
        notes.append(Mute(request.job, now, now + request.mute_for, request.reason))
    return notes
