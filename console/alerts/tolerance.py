"""`alert_after`: leaving out of the alerts a streak of failures that is still short. The board still shows it."""

from msgspec.structs import replace

from console.model.board import JobSummary
from console.model.records import SUCCESSES
from console.model.states import State
from console.model.verdict import Finding


def without_short_streaks(summary: JobSummary, alert_after: int) -> JobSummary:
    """Return the summary without its streaks of fewer than `alert_after` failures.

    Its `attention` stays, so that a job that is failing is never said to have recovered.
    """
    if alert_after <= 1:
        return summary
    kept = tuple(finding for finding in summary.findings if not _is_tolerated(finding, summary, alert_after))
    return replace(summary, findings=kept)


def _is_tolerated(finding: Finding, summary: JobSummary, alert_after: int) -> bool:
    """Return whether a finding is a short streak that has been made good, or that the next run could make good."""
    if finding.kind is not State.FAILED or finding.count >= alert_after:
        return False
    last_failure = finding.until or finding.at
    has_outlived_a_success = any(run.outcome in SUCCESSES and run.time > last_failure for run in summary.runs)
    return not (finding.open and has_outlived_a_success)  # a sequence's hole would never grow, and never be told
