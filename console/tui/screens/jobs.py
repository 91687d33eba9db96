"""The list of jobs."""

from console.model.board import Board, JobSummary
from console.model.states import OUTCOMES, STATES, State
from console.text.words import short_time
from console.tui.screens.backlog import backlog_line
from console.tui.screens.parts import job_name_width, open_findings, state_label, without_seconds
from console.tui.screens.table import Column
from console.views.board import job_cells, progress_prefix, schedule_in_words
from console.views.labels import job_labels
from console.views.lines import BLANK, Line, join_parts, styled

MOST_RECENT = 8


def job_columns(board: Board, *, roomy: bool) -> list[Column[JobSummary]]:
    """Return the columns of the list of jobs. With `roomy`, they are further apart, and the reason gets more room."""
    longest_state = max([len("STATE"), *(len(summary.state) for summary in board.jobs)])
    why_width, gap = (40, 2) if roomy else (24, 1)
    columns: list[Column[JobSummary]] = [
        Column("STATE", 2 + longest_state, lambda summary, _: state_label(summary.state)),
        Column("JOB", job_name_width(board), _name_cell),
        Column("WHY", why_width, _why_cell, grows=True),
        Column("LAST", 7, _last_run_cell, right=True, drop_order=1),
        Column("NEXT", 7, _next_slot_cell, right=True, drop_order=2),
    ]
    if any(summary.last_heartbeat for summary in board.jobs):
        columns.append(Column("BEAT", 7, _beat_cell, right=True, drop_order=4))
    columns.append(Column("RECENT", MOST_RECENT, _recent_cell, right=True, drop_order=3))
    columns.append(Column("SCHEDULE", 30, _schedule_cell, drop_order=5))
    return [column._replace(gap=gap) for column in columns]


def _text_ink(summary: JobSummary) -> str:
    """Return the name of the style for a job's text: "muted" if its state is drawn without colour, and else "text"."""
    return "muted" if STATES[summary.state].tone == "calm" else "text"


def _name_cell(summary: JobSummary, _: Board) -> Line:
    return styled(summary.job.name, "strong" if summary.attention else _text_ink(summary))


def _why_cell(summary: JobSummary, board: Board) -> Line:
    """Draw the reason for a job's state, first saying if its data is old or it is muted, and then its backlog."""
    line = BLANK
    if summary.as_of:
        line += styled(f"as of {short_time(summary.as_of, board.timezone, board.at)}: ", "warn")
    is_muted = summary.muted_until is not None and summary.muted_until > board.at
    if is_muted and not summary.reason.startswith("muted"):
        line += styled("muted: ", "accent")
    if progress := progress_prefix(summary, board.at):
        line += styled(progress, "busy")
    line += styled(summary.reason, _text_ink(summary))
    has_figure = summary.queue is not None and (summary.queue.failed or summary.queue.waiting_since)
    return join_parts([line, backlog_line(summary, board.at)]) if has_figure else line


def _last_run_cell(summary: JobSummary, board: Board) -> Line:
    return styled(without_seconds(job_cells(summary, board.at).last), "muted")


def _next_slot_cell(summary: JobSummary, board: Board) -> Line:
    return styled(without_seconds(job_cells(summary, board.at).next), "muted")


def _beat_cell(summary: JobSummary, board: Board) -> Line:
    """Draw how long ago the job's last heartbeat came, in red if the job has an open `silent` finding."""
    is_silent = any(finding.kind is State.SILENT for finding in open_findings(summary))
    return styled(without_seconds(job_cells(summary, board.at).beat), "bad" if is_silent else "muted")


def _recent_cell(summary: JobSummary, _: Board) -> Line:
    """Draw one mark for each of the job's most recent outcomes."""
    return tuple((OUTCOMES[outcome].mark, OUTCOMES[outcome].tone) for outcome in summary.recent[-MOST_RECENT:])


def _schedule_cell(summary: JobSummary, _: Board) -> Line:
    return styled(schedule_in_words(summary.job), "muted")


def searchable_text(summary: JobSummary) -> str:
    """Return the text that a filter on the list of jobs is matched against."""
    kinds = " ".join(finding.kind for finding in open_findings(summary))
    text = f"{summary.job.name} {summary.state} {kinds} {summary.reason} {' '.join(job_labels(summary.job).values())} "
    if summary.attention:
        text += "attention"
    return text
