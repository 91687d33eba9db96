"""Deciding what is news. A finding's identity changes as failures fold into it, so what is remembered is an incident:
one kind of trouble on one job, from its first message to the word on its recovery.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from console.alerts.flaps import REMIND_AFTER, Flaps
from console.model.board import Board, JobProfile, JobSummary
from console.model.records import SUCCESSES, Outcome
from console.model.states import State
from console.model.verdict import Finding

HOST = "this host"  # no job can have this name

# Each of these findings is about one run, entry or beat, unless it says up to when it has folded others in.
SINGLE = frozenset({State.CRASHED, State.HUNG, State.STALE, State.STUCK, State.SILENT, State.DUPLICATE})
# The runs that break a streak, so that what follows is another.
BREAKS = {
    State.FAILED: SUCCESSES,
    State.MISSED: frozenset(Outcome),
    State.SKIPPED: frozenset(Outcome) - {Outcome.SKIPPED},
}


class Incident(Struct, frozen=True):
    told_at: float
    until: float  # the latest occurrence that had been seen by then
    marks: tuple[int, ...]  # one for each finding that was open then
    ended: bool = False  # it is over, but the word on that waits until the whole job is well


class IncidentChange(NamedTuple):
    """What to remember, once the news, if there is any, has been delivered."""

    report: JobSummary
    kind: State
    incident: Incident | None
    news: Literal["new", "reminder", "recovered", "flapped"] | None = None
    findings: Sequence[Finding] = ()
    flaps: Flaps | None = None  # set if this is about trouble between two calls, and not about an incident


def host_report(board: Board) -> JobSummary:
    """Return the host's own problems as if they were a job's findings."""
    found = tuple(Finding(State.UNKNOWN, True, board.at, each.message, subject=each.message) for each in board.problems)
    return JobSummary(JobProfile(HOST), State.UNKNOWN if found else State.OK, "", bool(found), found)


def changes(
    report: JobSummary, incidents: Mapping[State, Incident], acked_at: float, now: float
) -> Iterator[IncidentChange]:
    """`acked_at` is when the job was last acknowledged or muted, which ends all that had been told before."""
    for kind in State:
        told = incidents.get(kind)
        findings = [finding for finding in report.findings if finding.kind is kind and finding.open]
        acked = told is not None and (acked_at > told.told_at or report.muted_until is not None)
        if findings:
            change = _while_open(report, kind, findings, None if acked else told, now)
        elif told is None:
            continue
        elif acked or any(finding.kind is kind and finding.acked for finding in report.findings):
            change = IncidentChange(report, kind, None)
        else:
            change = _once_gone(report, kind, told)
        if change:
            yield change


def _while_open(
    report: JobSummary, kind: State, findings: list[Finding], told: Incident | None, now: float
) -> IncidentChange | None:
    until = max(finding.until or finding.at for finding in findings)
    incident = Incident(now, until, tuple(map(_mark, findings)))
    if told is None or told.ended:
        return IncidentChange(report, kind, incident, "new", findings)
    fresh = [finding for finding in findings if _is_another(finding, told, report)]
    if fresh:
        return IncidentChange(report, kind, incident, "new", fresh)
    # A clock that was stepped back must not put the reminder off.
    return (
        IncidentChange(report, kind, incident, "reminder", findings)
        if abs(now - told.told_at) >= REMIND_AFTER
        else None
    )


def _mark(finding: Finding) -> int:
    """Return a number for the finding, so that no secret in its subject is stored."""
    return crc32(ascii(finding.subject).encode())


def _is_another(finding: Finding, told: Incident, report: JobSummary) -> bool:
    """A streak's start drifts as history leaves the window, so only a run that broke it proves a second one."""
    if finding.until is None:
        return (finding.kind in SINGLE or report.job.name == HOST) and _mark(finding) not in told.marks
    breaks = BREAKS.get(finding.kind, ())
    return any(told.until < run.time < finding.at and run.outcome in breaks for run in report.runs)


def _once_gone(report: JobSummary, kind: State, told: Incident) -> IncidentChange | None:
    if _out_of_sight(report, kind):
        return None
    if kind is State.DUPLICATE:  # it only grew old: what was done twice stays done
        return IncidentChange(report, kind, None)
    if report.attention:
        return None if told.ended else IncidentChange(report, kind, replace(told, ended=True))
    return IncidentChange(report, kind, None, "recovered")


def _out_of_sight(report: JobSummary, kind: State) -> bool:
    """Whether the finding may be missing only because what would show it can't be seen just now."""
    unknown = [finding for finding in report.findings if finding.kind is State.UNKNOWN]
    if report.as_of or any(not (finding.acked and finding.run) for finding in unknown):  # one run hides no other
        return True
    if report.state is State.RUNNING:  # these are judged by the latest run, which is now the one in progress
        unread = kind is State.UNKNOWN and any(run.outcome is Outcome.UNKNOWN for run in report.runs[-2:])
        return unread or kind in (State.MISMATCH, State.SKIPPED, State.STUCK)
    return report.state is State.NEW and kind is not State.UNKNOWN  # its history was emptied
