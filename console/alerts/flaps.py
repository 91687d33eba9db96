"""Flaps: failures and misses that began and ended between two calls of `notify`.

Each is sent once, and a job's flaps are sent at most daily.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from console.model.board import JobSummary
from console.model.states import State
from console.model.verdict import Finding
from console.rules.memory import ABOUT_A_RUN
from console.text.sanitizing import sanitize
from console.text.words import exact_time, pluralize

REMIND_AFTER = 86400 - 60  # a `notify` that runs once a day may start a little earlier than it did the day before
CLOCK_TOLERANCE = 60


class Flaps(Struct, frozen=True, rename={"sent_at": "told_at"}):  # `rename` gives the key under which it is stored
    """What has been seen of one job's failures and misses, and how many of them are yet to be sent."""

    sent_at: float = 0
    last_failure: float = 0
    last_miss: float = 0
    failures: int = 0
    misses: int = 0
    since: float = 0  # when the first that is yet to be sent began
    latest: str = ""  # the message of the last

    def is_due(self, now: float) -> bool:
        """Return whether there are flaps to send, and none were sent in the last day."""
        return bool(self.since) and abs(now - self.sent_at) >= REMIND_AFTER

    def after_sending(self, now: float) -> "Flaps":
        """Return what to remember once these flaps have been sent."""
        return Flaps(sent_at=now, last_failure=self.last_failure, last_miss=self.last_miss)


def count_flaps(before: Flaps, summary: JobSummary, acked_at: Callable[[], float], now: float) -> Flaps:
    """Return `before` updated with the job's failures and misses that closed before any `notify` saw them.

    Nothing is counted while the job is muted. `acked_at` reads when the job was last acknowledged or muted, and is
    called only if that matters.
    """
    failures = [finding for finding in summary.findings if finding.kind in ABOUT_A_RUN]
    misses = [finding for finding in summary.findings if finding.kind is State.MISSED]
    last_failure = _unless_in_future(before.last_failure, now)
    last_miss = _unless_in_future(before.last_miss, now)
    after = replace(before, last_failure=_latest(failures, last_failure), last_miss=_latest(misses, last_miss))
    if summary.muted_until:
        return after
    new_failures = [finding for finding in failures if _is_new_flap(finding, last_failure, acked_at)]
    new_misses = [finding for finding in misses if _is_new_flap(finding, last_miss, acked_at)]
    return _add_flaps(after, new_failures, new_misses)


def _unless_in_future(time: float, now: float) -> float:
    """Return a stored time, or 0 if it is yet to come, which means that it was noted under a wrong clock."""
    if time > now + CLOCK_TOLERANCE:
        return 0
    return time


def _latest(findings: Sequence[Finding], known: float) -> float:
    """Return the time of the findings' latest occurrence, or `known` if that is later."""
    return max([known, *(finding.until or finding.at for finding in findings)])


def _is_new_flap(finding: Finding, last_seen: float, acked_at: Callable[[], float]) -> bool:
    """Return whether a finding closed by itself, and neither an earlier call nor an operator has seen it."""
    if finding.open or finding.acked:
        return False
    return _is_unseen(finding, last_seen, acked_at) and _end_of(finding) > acked_at()


def _is_unseen(finding: Finding, last_seen: float, acked_at: Callable[[], float]) -> bool:
    """Return whether a finding began after `last_seen`, or has recurred since and was acked at or after that time."""
    if finding.at > last_seen:
        return True
    has_grown = (finding.until or 0) > last_seen
    return has_grown and acked_at() >= last_seen


def _end_of(finding: Finding) -> float:
    """Return when a finding's run ended or, failing that, the time of the finding's last occurrence."""
    if finding.run and finding.run.ended:
        return finding.run.ended
    return finding.until or finding.at


def _add_flaps(flaps: Flaps, failures: list[Finding], misses: list[Finding]) -> Flaps:
    """Return `flaps` with these failures and misses added to those that are yet to be sent."""
    oldest_first = sorted(failures + misses, key=lambda finding: finding.at)
    if not oldest_first:
        return flaps
    return replace(
        flaps,
        failures=flaps.failures + sum(finding.count for finding in failures),
        misses=flaps.misses + sum(finding.count for finding in misses),
        since=flaps.since or oldest_first[0].at,
        latest=sanitize(oldest_first[-1].message),
    )


def flaps_line(flaps: Flaps, summary: JobSummary) -> str:
    """Return the line of an alert that reports a job's flaps."""
    from humanize import natural_list  # late, since most calls of `notify` have no flaps

    counts = []
    if flaps.failures:
        counts.append(f"{pluralize(flaps.failures, 'run')} failed")
    if flaps.misses:
        counts.append(f"{pluralize(flaps.misses, 'run')} missed")
    what = natural_list(counts)
    since = exact_time(flaps.since, summary.job.timezone)
    return f"{summary.job.name}: {what} between checks, since {since} ({flaps.latest}); now {summary.state}"
