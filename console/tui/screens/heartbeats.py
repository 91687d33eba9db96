"""The Heartbeats tab."""

from console.model.board import Board, JobSummary
from console.model.records import Beat, Outcome
from console.model.states import State
from console.text.words import exact_time
from console.tui.screens.parts import job_name_width, state_label, time_from_now
from console.tui.screens.table import Column
from console.views.lines import Line, heading_line, pad, styled, wrap

SOURCES = ("file", "ping", "monitor")


def has_beats(report: JobSummary) -> bool:
    job = report.job
    return bool(report.beats or job.has_heartbeat_file or job.has_monitor)


def _latest(report: JobSummary, origin: str) -> Beat | None:
    return next((beat for beat in reversed(report.beats) if beat.origin == origin), None)


def _doubts(report: JobSummary) -> list[str]:
    """Whatever could not be read may be where its beats are, acknowledged or not."""
    return [each.evidence or each.message for each in report.findings if each.kind is State.UNKNOWN]


def heartbeat_status(report: JobSummary, now: float) -> tuple[int, Line]:
    """Its rank, worst first, and its word. Only a good beat that is not overdue counts as beating."""
    if any(each.kind is State.SILENT and (each.open or each.acked) for each in report.findings):
        return 0, state_label(State.SILENT)
    if any(beat and not beat.ok for beat in (_latest(report, origin) for origin in SOURCES)):
        return 1, styled("✗ not ok", "bad")
    if _doubts(report):
        return 2, state_label(State.UNKNOWN)
    if (heard := report.last_heartbeat) is None:
        return 3, styled("+ none yet", "muted")
    missed = (slot.scheduled for slot in report.slots if slot.outcome is Outcome.MISSED)
    if (report.beat_due or now) < now or (not report.job.has_heartbeat_file and max(missed, default=0) > heard):
        return 4, styled("… due", "warn")
    if report.beat_due is None or not report.job.has_heartbeat_file:
        return 5, styled("~ heard", "muted")  # no deadline of ours vouches for it
    return 6, styled("· beating", "muted")


def _source_column(origin: str) -> Column[JobSummary]:
    def cell(report: JobSummary, board: Board) -> Line:
        beat = _latest(report, origin)
        if beat and not beat.ok:
            return styled(f"✗ {time_from_now(beat.at, board.at)}", "bad")
        return styled(time_from_now(beat.at if beat else None, board.at), "muted")

    return Column(origin.upper(), 9, cell, right=True, drop_order=0 if origin == "file" else 1)


def beat_columns(board: Board) -> list[Column[JobSummary]]:
    def due(report: JobSummary, board: Board) -> Line:
        overdue = report.beat_due is not None and report.beat_due < board.at
        return styled(time_from_now(report.beat_due, board.at), "warn" if overdue else "muted")

    def detail(report: JobSummary, _: Board) -> Line:
        return styled(next(iter(_doubts(report)), report.beats[-1].detail if report.beats else ""), "muted")

    return [
        Column("PULSE", 10, lambda report, board: heartbeat_status(report, board.at)[1]),
        Column("JOB", job_name_width(board), lambda report, _: styled(report.job.name)),
        *map(_source_column, SOURCES),
        Column("DUE", 7, due, right=True),
        Column("NOTE", 8, detail, grows=True, drop_order=2),
    ]


def beat_detail(report: JobSummary, board: Board, width: int) -> list[Line]:
    zone = report.job.timezone
    due = styled(
        f"due {exact_time(report.beat_due, zone)}" if report.beat_due else "no beat is expected by any time", "muted"
    )
    lines = [heading_line(styled(report.job.name, "strong"), width, due)]
    said = [each.evidence or each.message for each in report.findings if each.kind is State.SILENT and each.open]
    for text in said + _doubts(report):
        lines += wrap(styled(text), width)
    for beat in report.beats[:-21:-1]:
        when = pad(styled(exact_time(beat.at, zone)), 30) + pad(styled(time_from_now(beat.at, board.at), "muted"), 9)
        lines.append(when + pad(styled(beat.origin, "muted"), 9) + styled(beat.detail, "muted" if beat.ok else "bad"))
    return lines
