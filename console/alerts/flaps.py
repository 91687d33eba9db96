"""Trouble that began and ended between two calls of `notify`. It is told once, and at most daily for one job."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from console.model.board import JobSummary
from console.model.states import State
from console.model.verdict import Finding
from console.rules.memory import ABOUT_A_RUN
from console.text.sanitizing import sanitize
from console.text.words import exact_time, pluralize

REMIND_AFTER = 86400 - 60  # a `notify` that runs once a day may start a little earlier than it did the day before


class Flaps(Struct, frozen=True):
    """What has been seen of one job's failures and misses, and how many of them are yet to be told."""

    told_at: float = 0
    last_failure: float = 0
    last_miss: float = 0
    failures: int = 0
    misses: int = 0
    since: float = 0  # the first that is yet to be told
    latest: str = ""  # the message of the last


def count_flaps(before: Flaps, report: JobSummary, acked_at: Callable[[], float], now: float) -> Flaps:
    """Add the findings that no earlier call saw, and that are closed already."""
    failures = [finding for finding in report.findings if finding.kind in ABOUT_A_RUN]
    misses = [finding for finding in report.findings if finding.kind is State.MISSED]
    # A time that is yet to come was noted under a wrong clock.
    last_failure, last_miss = (time if time <= now + 60 else 0 for time in (before.last_failure, before.last_miss))
    unseen = [finding for finding in failures if _has_news(finding, last_failure, acked_at)]
    unseen += [finding for finding in misses if _has_news(finding, last_miss, acked_at)]
    unseen = [each for each in unseen if not (each.open or each.acked or report.muted_until)]
    unseen = [each for each in unseen if _ended(each) > acked_at()]
    after = replace(before, last_failure=_latest(failures, last_failure), last_miss=_latest(misses, last_miss))
    if not unseen:
        return after
    unseen.sort(key=lambda finding: finding.at)
    return replace(
        after,
        failures=before.failures + sum(each.count for each in unseen if each.kind is not State.MISSED),
        misses=before.misses + sum(each.count for each in unseen if each.kind is State.MISSED),
        since=before.since or unseen[0].at,
        latest=sanitize(unseen[-1].message),
    )


def _has_news(finding: Finding, last_seen: float, acked_at: Callable[[], float]) -> bool:
    """Return whether a finding began since the last one seen, or has grown since that one was acknowledged."""
    if finding.at > last_seen:
        return True
    return (finding.until or 0) > last_seen and acked_at() >= last_seen


def _ended(finding: Finding) -> float:
    return (finding.run and finding.run.ended) or finding.until or finding.at


def _latest(findings: list[Finding], known: float) -> float:
    return max([known, *(finding.until or finding.at for finding in findings)])


def is_due(flaps: Flaps, now: float) -> bool:
    return bool(flaps.since) and abs(now - flaps.told_at) >= REMIND_AFTER


def once_told(flaps: Flaps, now: float) -> Flaps:
    return Flaps(now, flaps.last_failure, flaps.last_miss)


def flaps_line(flaps: Flaps, report: JobSummary) -> str:
    parts = []
    if flaps.failures:
        parts.append(f"{pluralize(flaps.failures, 'run')} failed")
    if flaps.misses:
        parts.append(f"{pluralize(flaps.misses, 'run')} missed")
    since = exact_time(flaps.since, report.job.timezone)
    return (
        f"{report.job.name}: {' and '.join(parts)} between checks, since {since} ({flaps.latest}); now {report.state}"
    )
