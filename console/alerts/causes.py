"""Keeping one broken job from raising an alert for each job behind it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from console.model.board import JobSummary
from console.model.causes import answering_job
from console.model.verdict import Finding


def without_folded_alarms(summaries: Sequence[JobSummary], audience_of: Callable[[str], object]) -> list[JobSummary]:
    """Return the summaries with each finding that another job answers for treated as if it were acknowledged.

    A job answers only for those whose alerts reach the same people, as `audience_of` its name tells.
    """
    troubled: dict[object, set[str]] = defaultdict(set)
    for summary in summaries:
        if summary.attention:
            troubled[audience_of(summary.job.name)].add(summary.job.name)
    return [_without_folded(summary, troubled[audience_of(summary.job.name)]) for summary in summaries]


def _without_folded(summary: JobSummary, troubled: Collection[str]) -> JobSummary:
    """Close the findings whose cause needs attention, or is still due or running and so may be about to."""

    def is_folded(finding: Finding) -> bool:
        is_awaited = finding.open and finding.cause is not None and finding.cause.is_pending
        return is_awaited or answering_job(finding, troubled) is not None

    if not any(map(is_folded, summary.findings)):
        return summary
    findings = (replace(each, open=False, acked=True) if is_folded(each) else each for each in summary.findings)
    return replace(summary, findings=tuple(findings))
