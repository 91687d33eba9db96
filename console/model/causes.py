"""Which jobs' trouble is only that of a job before them, and so is shown and alerted under that job."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from console.model.verdict import Finding, JobReport

if TYPE_CHECKING:
    from console.model.board import JobSummary

MOST_NAMED = 10

JobT = TypeVar("JobT", JobReport, "JobSummary")


def answering_job(finding: Finding, troubled: Collection[str]) -> str | None:
    """Return the job that an open finding is folded under, or None if it stands alone.

    That is the earliest in its cause's chain of the `troubled` jobs, which are those that need attention. So a cause
    that is acknowledged or paused hides nothing.
    """
    if finding.cause is None or not finding.open:
        return None
    return next((name for name in reversed(finding.cause.jobs) if name in troubled), None)


def folded_jobs(jobs: Sequence[JobT]) -> dict[str, str]:
    """Return, for each job whose open findings are all folded, the job that they are under. That one is not folded."""
    candidates = [each for each in jobs if each.findings and each.findings[0].cause]
    if not candidates:
        return {}
    troubled = {each.job.name for each in jobs if each.attention}
    parents = {}
    for each in candidates:
        answering = [answering_job(finding, troubled) for finding in each.findings if finding.open]
        if answering and answering[0] and all(answering):
            parents[each.job.name] = answering[0]
    return {name: _topmost(name, parents) for name in parents}


def _topmost(name: str, parents: dict[str, str]) -> str:
    for _ in parents:  # `after` has no circles, but what another host sends might
        if name not in parents:
            break
        name = parents[name]
    return name


def with_blocked_jobs(reports: Sequence[JobReport]) -> list[JobReport]:
    """Return the reports, each with the jobs that it blocks. Where the trouble began, its reason names them too."""
    distances: dict[str, dict[str, int]] = defaultdict(dict)
    for report in reports:
        for cause in (finding.cause for finding in report.findings if finding.open and finding.cause):
            for distance, name in enumerate(cause.jobs):
                distances[name][report.job.name] = distance
    return [_with_blocks(report, distances.get(report.job.name)) for report in reports]


def _with_blocks(report: JobReport, distances: dict[str, int] | None) -> JobReport:
    if not distances:
        return report
    blocks = tuple(sorted(distances, key=lambda name: (distances[name], name)))
    if report.attention and report.findings[0].cause:
        return replace(report, blocks=blocks)
    return replace(report, blocks=blocks, reason=f"{report.reason}; {describe_blocks(blocks)}")


def describe_blocks(names: Sequence[str]) -> str:
    """Return words such as "blocks transform, load"."""
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return f"blocks {', '.join(names[:MOST_NAMED])}{more}"


def under_their_causes(jobs: Sequence[JobReport]) -> list[JobReport]:
    """Return the jobs in their order, except that each folded job follows its cause, the nearest first."""
    folded = folded_jobs(jobs)
    if not folded:
        return list(jobs)
    places = {each.job.name: place for place, each in enumerate(jobs)}

    def place_of(each: JobReport) -> tuple[int, int]:
        name = each.job.name
        return (places[folded[name]], _distance(each.findings)) if name in folded else (places[name], 0)

    return sorted(jobs, key=place_of)


def _distance(findings: Iterable[Finding]) -> int:
    return max(len(finding.cause.jobs) for finding in findings if finding.cause)
