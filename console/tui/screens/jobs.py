"""The list of jobs."""

from console.model.board import Board, JobSummary
from console.model.states import OUTCOMES, STATES, State
from console.text.words import short_time
from console.tui.screens.parts import job_name_width, open_findings, state_label, without_seconds
from console.tui.screens.table import Column
from console.views.board import job_cells, schedule_in_words
from console.views.lines import BLANK, Line, styled

RECENT = 8


def _ink(report: JobSummary) -> str:
    return "muted" if STATES[report.state].tone == "calm" else "text"


def job_name(report: JobSummary, board: Board) -> Line:
    return styled(report.job.name, "strong" if report.attention else _ink(report))


def _why(report: JobSummary, board: Board) -> Line:
    line = BLANK
    if report.as_of:
        line += styled(f"as of {short_time(report.as_of, board.timezone, board.at)}: ", "warn")
    if report.muted_until and report.muted_until > board.at and not report.reason.startswith("muted"):
        line += styled("muted: ", "accent")
    return line + styled(report.reason, _ink(report))


def _recent(report: JobSummary, board: Board) -> Line:
    return tuple((OUTCOMES[outcome].mark, OUTCOMES[outcome].tone) for outcome in report.recent[-RECENT:])


def _beat(report: JobSummary, board: Board) -> Line:
    silent = any(finding.kind is State.SILENT for finding in open_findings(report))
    return styled(without_seconds(job_cells(report, board.at).beat), "bad" if silent else "muted")


def job_columns(board: Board, *, roomy: bool) -> list[Column[JobSummary]]:
    state_width = 2 + max([5, *(len(report.state) for report in board.jobs)])
    columns: list[Column[JobSummary]] = [
        Column("STATE", state_width, lambda report, _: state_label(report.state)),
        Column("JOB", job_name_width(board), job_name),
        Column("WHY", 40 if roomy else 24, _why, grows=True),
        Column(
            "LAST",
            7,
            lambda report, b: styled(without_seconds(job_cells(report, b.at).last), "muted"),
            right=True,
            drop_order=1,
        ),
        Column(
            "NEXT",
            7,
            lambda report, b: styled(without_seconds(job_cells(report, b.at).next), "muted"),
            right=True,
            drop_order=2,
        ),
        Column("BEAT", 7, _beat, right=True, drop_order=4),
        Column("RECENT", RECENT, _recent, right=True, drop_order=3),
        Column("SCHEDULE", 30, lambda report, _: styled(schedule_in_words(report.job), "muted"), drop_order=5),
    ]
    beats = any(report.last_heartbeat for report in board.jobs)
    return [column._replace(gap=2 if roomy else 1) for column in columns if beats or column.title != "BEAT"]


def searchable_text(report: JobSummary) -> str:
    """What a filter looks in."""
    kinds = " ".join(finding.kind for finding in open_findings(report))
    return f"{report.job.name} {report.state} {kinds} {report.reason} {'attention' * report.attention}"
