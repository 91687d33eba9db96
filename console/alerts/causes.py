"""Keeping one broken job from raising an alert for each job behind it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from console.model.board import JobSummary
from console.model.causes import answering_job
from console.model.verdict import Finding


def without_folded_alarms(summaries: Sequence[JobSummary], audience_of: Callable[[str], object]) -> list[JobSummary]:
    """Return the summaries with each finding that another job answers for treated as if it were acknowledged.

    A job answers only for those whose alerts reach the same people, as `audience_of` its name tells. The summaries
    must be without their short streaks already.
    """
    troubled: dict[object, set[str]] = defaultdict(set)
    told: dict[object, set[str]] = defaultdict(set)
    for summary in summaries:
        name = summary.job.name
        if summary.attention:
            troubled[audience_of(name)].add(name)
        if summary.attention and not _is_alert_put_off(summary):
            told[audience_of(name)].add(name)
    audiences = ((summary, audience_of(summary.job.name)) for summary in summaries)
    return [_without_folded(summary, troubled[audience], told[audience]) for summary, audience in audiences]


def _is_alert_put_off(summary: JobSummary) -> bool:
    """Return whether a job's `alert_after` may keep all of its open trouble out of the alerts for now."""
    open_findings = (finding for finding in summary.findings if finding.open)
    return summary.job.alert_after > 1 and all(_can_wait(finding, summary) for finding in open_findings)


def _can_wait(finding: Finding, summary: JobSummary) -> bool:
    """Return whether another job explains a finding, and it has happened fewer times than `alert_after`."""
    return finding.cause is not None and finding.count < summary.job.alert_after


def _without_folded(summary: JobSummary, troubled: Collection[str], told: Collection[str]) -> JobSummary:
    """Close the findings whose cause is alerted, or is still due or running and so may be about to be.

    A cause that is `troubled` and not yet `told` of puts off only what this job's own `alert_after` allows.
    """

    def is_folded(finding: Finding) -> bool:
        is_awaited = finding.open and finding.cause is not None and finding.cause.is_pending
        answering = troubled if _can_wait(finding, summary) else told
        return is_awaited or answering_job(finding, answering) is not None

    if not any(map(is_folded, summary.findings)):
        return summary
    findings = (replace(each, open=False, acked=True) if is_folded(each) else each for each in summary.findings)
    return replace(summary, findings=tuple(findings))
