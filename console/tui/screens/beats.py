"""The Heartbeats tab."""

from console.model.records import Beat, Outcome
from console.model.states import State
from console.model.verdict import Board, JobReport
from console.text.words import exact_time
from console.tui.screens.parts import ago, name_width, state_label
from console.tui.screens.table import Column
from console.views.lines import Line, pad, rule, say, wrap

SOURCES = ("file", "ping", "monitor")


def has_beats(report: JobReport) -> bool:
    job = report.job
    return bool(report.beats or job.heartbeat or job.ping_url or job.monitor_check)


def _latest(report: JobReport, origin: str) -> Beat | None:
    return next((beat for beat in reversed(report.beats) if beat.origin == origin), None)


def _doubts(report: JobReport) -> list[str]:
    """Whatever could not be read may be where its beats are, acknowledged or not."""
    return [each.evidence or each.message for each in report.findings if each.kind is State.UNKNOWN]


def pulse(report: JobReport, now: float) -> tuple[int, Line]:
    """Its rank, worst first, and its word. Only a good beat that is not overdue counts as beating."""
    if any(each.kind is State.SILENT and (each.open or each.acked) for each in report.findings):
        return 0, state_label(State.SILENT)
    if any(beat and not beat.ok for beat in (_latest(report, origin) for origin in SOURCES)):
        return 1, say("✗ not ok", "bad")
    if _doubts(report):
        return 2, state_label(State.UNKNOWN)
    if (heard := report.last_heartbeat) is None:
        return 3, say("+ none yet", "muted")
    missed = (slot.scheduled for slot in report.slots if slot.outcome is Outcome.MISSED)
    if (report.beat_due or now) < now or (not report.job.heartbeat and max(missed, default=0) > heard):
        return 4, say("… due", "warn")
    if report.beat_due is None or not report.job.heartbeat:
        return 5, say("~ heard", "muted")  # no deadline of ours vouches for it
    return 6, say("· beating", "muted")


def _source_column(origin: str) -> Column[JobReport]:
    def cell(report: JobReport, board: Board) -> Line:
        beat = _latest(report, origin)
        if beat and not beat.ok:
            return say(f"✗ {ago(beat.at, board.at)}", "bad")
        return say(ago(beat.at if beat else None, board.at), "muted")

    return Column(origin.upper(), 9, cell, right=True, spare=0 if origin == "file" else 1)


def beat_columns(board: Board) -> list[Column[JobReport]]:
    def due(report: JobReport, board: Board) -> Line:
        overdue = report.beat_due is not None and report.beat_due < board.at
        return say(ago(report.beat_due, board.at), "warn" if overdue else "muted")

    def detail(report: JobReport, _: Board) -> Line:
        return say(next(iter(_doubts(report)), report.beats[-1].detail if report.beats else ""), "muted")

    return [
        Column("PULSE", 10, lambda report, board: pulse(report, board.at)[1]),
        Column("JOB", name_width(board), lambda report, _: say(report.job.name)),
        *map(_source_column, SOURCES),
        Column("DUE", 7, due, right=True),
        Column("NOTE", 8, detail, grows=True, spare=2),
    ]


def beat_detail(report: JobReport, board: Board, width: int) -> list[Line]:
    zone = report.job.timezone
    due = say(
        f"due {exact_time(report.beat_due, zone)}" if report.beat_due else "no beat is expected by any time", "muted"
    )
    lines = [rule(say(report.job.name, "strong"), width, due)]
    said = [each.evidence or each.message for each in report.findings if each.kind is State.SILENT and each.open]
    for text in said + _doubts(report):
        lines += wrap(say(text), width)
    for beat in report.beats[:-21:-1]:
        when = pad(say(exact_time(beat.at, zone)), 30) + pad(say(ago(beat.at, board.at), "muted"), 9)
        lines.append(when + pad(say(beat.origin, "muted"), 9) + say(beat.detail, "muted" if beat.ok else "bad"))
    return lines
