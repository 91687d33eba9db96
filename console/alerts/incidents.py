"""Deciding what is news.

A finding's identity changes as failures fold into it, so what is remembered is an incident: one kind of trouble on one
job, from its first alert to the one about its recovery.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from console.alerts.flaps import REMIND_AFTER, Flaps
from console.model.board import Board, JobProfile, JobSummary
from console.model.hosts import split_name
from console.model.records import SUCCESSES, Outcome
from console.model.states import State
from console.model.verdict import Finding

HOST = "this host"  # stands for a job's name in alerts about the host; no job can have this name
HOST_PREFIX = "host "  # and with its name, for another host

# Each of these findings is about one run, entry or beat, unless it says up to when it has folded others in.
ABOUT_ONE_THING = frozenset({State.CRASHED, State.HUNG, State.STALE, State.STUCK, State.SILENT, State.DUPLICATE})
# The runs that break a streak of each kind, so that what follows is another.
STREAK_BREAKERS = {
    State.FAILED: SUCCESSES,
    State.MISSED: frozenset(Outcome),
    State.SKIPPED: frozenset(Outcome) - {Outcome.SKIPPED},
}
# These are judged by the latest run, and so can't be seen while that is still in progress.
HIDDEN_WHILE_RUNNING = frozenset({State.MISMATCH, State.SKIPPED, State.STUCK})


class Incident(Struct, frozen=True, rename={"sent_at": "told_at", "fingerprints": "marks"}):  # the stored keys
    """What the last alert about one kind of trouble on one job covered."""

    sent_at: float
    until: float  # the latest occurrence that had been seen by then
    fingerprints: tuple[int, ...]  # one for each finding that was open then
    ended: bool = False  # it is over, but the alert about that waits until the whole job is well


class IncidentChange(NamedTuple):
    """Any news about one kind of trouble on one job, and what to remember once that has been delivered."""

    summary: JobSummary
    kind: State
    incident: Incident | None = None  # None to forget it
    news: Literal["new", "reminder", "recovered", "flapped", "paused"] | None = None
    findings: Sequence[Finding] = ()
    flaps: Flaps | None = None  # set if this is about trouble between two calls, and not about an incident


def is_about_host(summary: JobSummary) -> bool:
    """Return whether a summary stands for this host or another, and not for a job."""
    return summary.job.name == HOST or summary.job.name.startswith(HOST_PREFIX)


def problem_findings(board: Board, host: str = "") -> tuple[Finding, ...]:
    """Return a finding for each problem of another host or, by default, of this one."""
    return tuple(
        Finding(State.UNKNOWN, open=True, at=board.at, message=problem.message, subject=problem.message)
        for problem in board.problems
        if split_name(problem.job or "")[0] == host
    )


def host_summary(board: Board) -> JobSummary:
    """Return the host's own problems as if they were a job's findings."""
    findings = problem_findings(board)
    if not findings:
        return JobSummary(JobProfile(HOST), State.OK, reason="")
    return JobSummary(JobProfile(HOST), State.UNKNOWN, reason="", attention=True, findings=findings)


def incident_changes(
    summary: JobSummary, incidents: Mapping[State, Incident], acked_at: float, now: float
) -> Iterator[IncidentChange]:
    """Compare a job's findings with the incidents that were sent before, and yield what has changed.

    `acked_at` is when the job was last acknowledged or muted, which ends every incident that was sent before then.
    """
    for kind in State:
        if kind is State.PAUSED:
            change = _pause_reminder(summary, incidents.get(kind), now)
        else:
            change = _change_for_kind(summary, kind, incidents.get(kind), acked_at, now)
        if change:
            yield change


def _pause_reminder(summary: JobSummary, sent: Incident | None, now: float) -> IncidentChange | None:
    """Return a reminder of a pause that has no end, a day after it began and then daily. Otherwise return None."""
    pause = summary.pause
    if pause is None or summary.muted_until:
        return None
    is_dated_ahead = pause.at > now + REMIND_AFTER  # by a wrong clock, which has put its end far off too
    last_heard_of = (pause.at, sent.sent_at if sent else 0)
    if (pause.until and not is_dated_ahead) or any(abs(now - time) < REMIND_AFTER for time in last_heard_of):
        return None
    return IncidentChange(summary, State.PAUSED, Incident(now, now, ()), "paused")


def _change_for_kind(
    summary: JobSummary, kind: State, sent: Incident | None, acked_at: float, now: float
) -> IncidentChange | None:
    """Return what has changed in one kind of trouble on a job, or None if there is nothing to send or remember.

    `sent` is the incident that an earlier alert reported, if there was such an alert.
    """
    findings = [finding for finding in summary.findings if finding.kind is kind]
    open_findings = [finding for finding in findings if finding.open]
    is_dismissed = sent is not None and (acked_at > sent.sent_at or summary.muted_until is not None)
    if open_findings:
        ongoing = None if is_dismissed else sent
        return _change_while_open(summary, kind, open_findings, ongoing, now)
    if sent is None:
        return None
    if is_dismissed or any(finding.acked for finding in findings):
        return IncidentChange(summary, kind, incident=None)
    return _change_once_closed(summary, kind, sent)


def _change_while_open(
    summary: JobSummary, kind: State, findings: list[Finding], sent: Incident | None, now: float
) -> IncidentChange | None:
    """Return a "new" or "reminder" change for open findings, or None if they need no alert now."""
    incident = Incident(
        sent_at=now,
        until=max(finding.until or finding.at for finding in findings),
        fingerprints=tuple(_fingerprint(finding) for finding in findings),
    )
    if sent is None or sent.ended:
        return IncidentChange(summary, kind, incident, "new", findings)
    new_findings = [finding for finding in findings if _is_new_trouble(finding, sent, summary)]
    if new_findings:
        return IncidentChange(summary, kind, incident, "new", new_findings)
    if abs(now - sent.sent_at) >= REMIND_AFTER:  # a clock that was stepped back must not put the reminder off
        return IncidentChange(summary, kind, incident, "reminder", findings)
    return None


def _fingerprint(finding: Finding) -> int:
    """Return a number for the finding, so that no secret in its subject is stored."""
    return crc32(ascii(finding.subject).encode())


def _is_new_trouble(finding: Finding, sent: Incident, summary: JobSummary) -> bool:
    """Return whether an open finding is separate trouble, which the alert for the incident `sent` did not cover."""
    if finding.until is None:
        is_about_one_thing = finding.kind in ABOUT_ONE_THING or is_about_host(summary)
        return is_about_one_thing and _fingerprint(finding) not in sent.fingerprints
    # A streak's start drifts as history leaves the window, so only a run that broke it proves a second one.
    breakers = STREAK_BREAKERS.get(finding.kind, ())
    return any(sent.until < run.time < finding.at and run.outcome in breakers for run in summary.runs)


def _change_once_closed(summary: JobSummary, kind: State, sent: Incident) -> IncidentChange | None:
    """Return the change for an incident that has no open finding left, or None to leave the incident as it is.

    The news is "recovered" only once the whole job is well. Until then the incident is just marked as ended.
    """
    if _may_be_hidden(summary, kind):
        return None
    if kind is State.DUPLICATE:  # it only grew old: what was done twice stays done
        return IncidentChange(summary, kind, incident=None)
    if not summary.attention:
        return IncidentChange(summary, kind, incident=None, news="recovered")
    if sent.ended:
        return None
    return IncidentChange(summary, kind, replace(sent, ended=True))


def _may_be_hidden(summary: JobSummary, kind: State) -> bool:
    """Return whether a kind of finding may be missing only because what would show it can't be seen just now."""
    if summary.as_of or any(map(_may_hide_others, summary.findings)):
        return True
    if summary.state is State.RUNNING:
        if kind is State.UNKNOWN:
            return any(run.outcome is Outcome.UNKNOWN for run in summary.runs[-2:])
        return kind in HIDDEN_WHILE_RUNNING
    was_emptied = summary.state is State.NEW
    return was_emptied and kind is not State.UNKNOWN


def _may_hide_others(finding: Finding) -> bool:
    """Return whether a finding is an `unknown` that may conceal other trouble. An acked run conceals nothing."""
    is_one_acked_run = finding.acked and finding.run is not None
    return finding.kind is State.UNKNOWN and not is_one_acked_run
