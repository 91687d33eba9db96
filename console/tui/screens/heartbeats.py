"""The Heartbeats tab."""

from functools import partial

from msgspec import Struct

from console.model.board import Board, JobSummary
from console.model.records import Beat, Outcome
from console.model.states import State
from console.model.verdict import Finding
from console.text.words import exact_time
from console.tui.screens.parts import job_name_width, open_findings, state_label, time_from_now
from console.tui.screens.table import Column
from console.views.lines import Line, heading_line, pad, styled, wrap

ORIGINS = ("file", "ping", "monitor")
MOST_BEATS = 20


class HeartbeatStatus(Struct, frozen=True):
    """How a job's heartbeat is doing."""

    rank: int  # lower is worse
    label: Line


def has_beats(summary: JobSummary) -> bool:
    """Return whether a job has any heartbeats, or is set up to have some."""
    return bool(summary.beats or summary.job.has_heartbeat_file or summary.job.has_monitor)


def heartbeat_status(summary: JobSummary, now: float) -> HeartbeatStatus:
    """Return a label for a job's heartbeat, such as "silent" or "beating", and a rank that sorts the worst first.

    "beating" needs a heartbeat file, and a good beat that is not overdue.
    """
    if _is_silent(summary):
        return HeartbeatStatus(0, state_label(State.SILENT))
    latest_beats = [_latest_beat(summary, origin) for origin in ORIGINS]
    if any(beat and not beat.ok for beat in latest_beats):
        return HeartbeatStatus(1, styled("✗ not ok", "bad"))
    if _unread_reasons(summary):
        return HeartbeatStatus(2, state_label(State.UNKNOWN))
    if summary.last_heartbeat is None:
        return HeartbeatStatus(3, styled("+ none yet", "muted"))
    if _is_beat_due(summary, summary.last_heartbeat, now):
        return HeartbeatStatus(4, styled("… due", "warn"))
    if summary.beat_due is None or not summary.job.has_heartbeat_file:
        return HeartbeatStatus(5, styled("~ heard", "muted"))  # no deadline of ours vouches for it
    return HeartbeatStatus(6, styled("· beating", "muted"))


def _is_silent(summary: JobSummary) -> bool:
    """Return whether the job has a `silent` finding, for an overdue heartbeat, that is open or acknowledged."""
    return any(finding.kind is State.SILENT and (finding.open or finding.acked) for finding in summary.findings)


def _is_beat_due(summary: JobSummary, last_beat: float, now: float) -> bool:
    """Return whether the next beat is overdue or, with no heartbeat file, a slot was missed after `last_beat`."""
    if summary.beat_due and summary.beat_due < now:
        return True
    if summary.job.has_heartbeat_file:
        return False
    return any(slot.outcome is Outcome.MISSED and slot.scheduled > last_beat for slot in summary.slots)


def _latest_beat(summary: JobSummary, origin: str) -> Beat | None:
    """Return the job's latest beat from an origin ("file", "ping" or "monitor"), or None if there is none."""
    return next((beat for beat in reversed(summary.beats) if beat.origin == origin), None)


def _unread_reasons(summary: JobSummary) -> list[str]:
    """Return the text of each of the job's `unknown` findings, even if acknowledged: what is unread may hold beats."""
    return [_explanation(finding) for finding in summary.findings if finding.kind is State.UNKNOWN]


def _explanation(finding: Finding) -> str:
    """Return a finding's evidence or, if it has none, its message."""
    return finding.evidence or finding.message


def beat_columns(board: Board) -> list[Column[JobSummary]]:
    """Return the columns of the list of heartbeats."""
    return [
        Column("PULSE", 10, lambda summary, board: heartbeat_status(summary, board.at).label),
        Column("JOB", job_name_width(board), lambda summary, _: styled(summary.job.name)),
        Column("FILE", 9, partial(_latest_beat_cell, "file"), right=True),
        Column("PING", 9, partial(_latest_beat_cell, "ping"), right=True, drop_order=1),
        Column("MONITOR", 9, partial(_latest_beat_cell, "monitor"), right=True, drop_order=1),
        Column("DUE", 7, _due_cell, right=True),
        Column("NOTE", 8, _note_cell, grows=True, drop_order=2),
    ]


def _latest_beat_cell(origin: str, summary: JobSummary, board: Board) -> Line:
    """Draw how long ago the latest beat from an origin came, with `✗` if it was not ok, or `-` if none has come."""
    beat = _latest_beat(summary, origin)
    if beat is None:
        return styled("-", "muted")
    if beat.ok:
        return styled(time_from_now(beat.at, board.at), "muted")
    return styled(f"✗ {time_from_now(beat.at, board.at)}", "bad")


def _due_cell(summary: JobSummary, board: Board) -> Line:
    """Draw when the job's next beat is due, as a warning if it is overdue, or `-` if no beat is expected."""
    is_overdue = summary.beat_due is not None and summary.beat_due < board.at
    return styled(time_from_now(summary.beat_due, board.at), "warn" if is_overdue else "muted")


def _note_cell(summary: JobSummary, _: Board) -> Line:
    """Draw the first reason why something of the job's could not be read, or else the latest beat's detail."""
    reasons = _unread_reasons(summary)
    if reasons:
        return styled(reasons[0], "muted")
    return styled(summary.beats[-1].detail if summary.beats else "", "muted")


def beat_detail(summary: JobSummary, board: Board, width: int) -> list[Line]:
    """Draw one job's heartbeat in full: when it is due, what is wrong, and its latest beats, newest first."""
    zone = summary.job.timezone
    due = f"due {exact_time(summary.beat_due, zone)}" if summary.beat_due else "no beat is expected by any time"
    lines = [heading_line(styled(summary.job.name, "strong"), width, styled(due, "muted"))]
    silences = [_explanation(finding) for finding in open_findings(summary) if finding.kind is State.SILENT]
    for text in silences + _unread_reasons(summary):
        lines += wrap(styled(text), width)
    lines += [_beat_line(beat, zone, board.at) for beat in reversed(summary.beats[-MOST_BEATS:])]
    return lines


def _beat_line(beat: Beat, zone: str, now: float) -> Line:
    line = pad(styled(exact_time(beat.at, zone)), 30)
    line += pad(styled(time_from_now(beat.at, now), "muted"), 9)
    line += pad(styled(beat.origin, "muted"), 9)
    return line + styled(beat.detail, "muted" if beat.ok else "bad")
