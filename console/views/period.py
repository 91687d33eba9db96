"""The report on a period as words and cells, as text, as Markdown and as JSON."""

from collections.abc import Iterator

from msgspec import Struct

from console.model.board import JobSummary
from console.model.period import JobFigures, PeriodReport, Spread
from console.model.records import Outcome
from console.model.states import STATES
from console.text.sanitizing import sanitize
from console.text.words import dated_time, exact_time, format_duration, pluralize, short_time
from console.views.as_json import Document, optional_iso, status_document
from console.views.board import describe_finding
from console.views.charts import bar_chart, outcome_marks
from console.views.markdown import escape_markdown, markdown_table
from console.views.queue import backlog_phrases
from console.views.status import board_notices, verdict_line
from console.views.table import align_columns

STEADY_WITHIN = 0.2  # a smaller trend is not worth a figure
SLOT_TITLES = ("Now", "Job", "Slots", "OK", "Failed", "Missed", "Other", "Late", "History")
TIME_TITLES = ("Job", "Took", "Trend", "Started after", "Recovered in")
TIMES_HEADING = "Times, usual / worst"
OTHER_WORDS = {Outcome.RAN: "with no result recorded", Outcome.UNKNOWN: "whose result can't be told"}


class FigureCells(Struct, frozen=True):
    """The text of one job's figures. A count that can't be known is a question mark, and never a zero."""

    slots: str
    ok: str
    failed: str
    missed: str
    other: str
    late: str
    history: str
    duration: str
    trend: str
    lateness: str
    recovery: str


def figure_cells(figures: JobFigures) -> FigureCells:
    """Return the cells of a job's figures."""

    def count(number: int) -> str:
        return f"{number:,}" if figures.is_counted else "?"

    return FigureCells(
        slots=count(figures.slots),
        ok=count(figures.ok),
        failed=count(figures.failed),
        missed=count(figures.missed),
        other=count(sum(figures.others.values())),
        late=count(figures.late),
        history=outcome_marks(figures.history),
        duration=_spread_cell(figures.duration),
        trend=_trend_cell(figures),
        lateness=_spread_cell(figures.lateness),
        recovery=_recovery_cell(figures),
    )


def _spread_cell(spread: Spread | None) -> str:
    if spread is None:
        return "-"
    return f"{format_duration(spread.usual)} / {format_duration(spread.worst)}"


def _trend_cell(figures: JobFigures) -> str:
    """Return a chart of the durations, and by how much they have changed."""
    if figures.trend is None:
        return "-"
    change = "steady" if abs(figures.trend) < STEADY_WITHIN else f"{figures.trend:+.0%}"
    return f"{bar_chart(figures.durations)} {change}"


def _recovery_cell(figures: JobFigures) -> str:
    if figures.unrecovered_since is None:
        return _spread_cell(figures.time_to_recover)
    if figures.time_to_recover is None:
        return "not yet"
    return f"{_spread_cell(figures.time_to_recover)}; not yet"


def job_notes(summary: JobSummary, figures: JobFigures, now: float) -> Iterator[str]:
    """Yield what a job's figures leave out: its open findings, what was not read, and its other trouble."""
    for finding in summary.findings:
        if finding.open and not any(finding.message in problem for problem in figures.unread):
            since = short_time(finding.at, summary.job.timezone, now)
            yield f"{finding.kind} since {since}: {describe_finding(finding)}"
    yield from (f"not read: {problem}" for problem in figures.unread)
    if not figures.is_counted and not figures.unread:
        yield "nothing records its runs, so they can't be counted"
    if remarks := list(_remarks(summary, figures)):
        yield "; ".join(remarks)
    if summary.queue and (backlog := backlog_phrases(summary.queue, now)):
        yield f"queue: {', '.join(backlog)}"


def _remarks(summary: JobSummary, figures: JobFigures) -> Iterator[str]:
    """Yield short phrases that qualify a job's counts."""
    if figures.counted_from:
        yield f"counted from {dated_time(figures.counted_from, summary.job.timezone)}"
    for outcome, count in figures.others.items():
        yield f"{pluralize(count, 'slot')} {OTHER_WORDS.get(outcome, outcome)}"
    if figures.failed_runs > figures.failed:
        yield f"{pluralize(figures.failed_runs, 'run')} failed in all"
    open_kinds = {finding.kind for finding in summary.findings if finding.open}
    for kind, count in figures.findings.items():
        if count > 1 or kind not in open_kinds:
            yield f"found {kind} {pluralize(count, 'time')}"


def totals_line(report: PeriodReport) -> str:
    """Sum up the period in a line: `42 slots: 38 ok, 2 failed, 1 missed, 1 other; 1 job not fully read`."""
    every = [figures for _, figures in report.jobs]
    counts = {
        "ok": sum(figures.ok for figures in every),
        "failed": sum(figures.failed for figures in every),
        "missed": sum(figures.missed for figures in every),
        "other": sum(sum(figures.others.values()) for figures in every),
    }
    line = f"{pluralize(sum(counts.values()), 'slot')}: " + ", ".join(f"{n:,} {word}" for word, n in counts.items())
    if unsure := sum(bool(figures.unread) or not figures.is_counted for figures in every):
        line += f"; {pluralize(unsure, 'job')} not fully counted"
    return line


def _title(report: PeriodReport) -> str:
    board = report.board
    return (
        f"{board.host}, {dated_time(board.since // 60 * 60, board.timezone)} to {exact_time(board.at, board.timezone)}"
    )


def _slot_rows(report: PeriodReport) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for summary, figures in report.jobs:
        cells = figure_cells(figures)
        counts = (cells.slots, cells.ok, cells.failed, cells.missed, cells.other, cells.late)
        rows.append((f"{STATES[summary.state].mark} {summary.state}", summary.job.name, *counts, cells.history))
    return rows


def _time_rows(report: PeriodReport) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for summary, figures in report.jobs:
        cells = figure_cells(figures)
        times = (cells.duration, cells.trend, cells.lateness, cells.recovery)
        if set(times) != {"-"}:
            rows.append((summary.job.name, *times))
    return rows


def _note_rows(report: PeriodReport) -> list[tuple[str, str]]:
    now = report.board.at
    return [(summary.job.name, note) for summary, figures in report.jobs for note in job_notes(summary, figures, now)]


def report_text(report: PeriodReport) -> str:
    """Return what `report` prints: the totals, a table of slots, a table of times, and notes."""
    lines = [sanitize(f"Report on {_title(report)}"), totals_line(report), f"Now: {verdict_line(report.board)}"]
    lines += board_notices(report.board)
    if slot_rows := _slot_rows(report):
        lines += ["", *align_columns([[title.upper() for title in SLOT_TITLES], *slot_rows])]
    if time_rows := _time_rows(report):
        lines += ["", f"{TIMES_HEADING}:", *align_columns([[title.upper() for title in TIME_TITLES], *time_rows])]
    if note_rows := _note_rows(report):
        lines += ["", "Notes:", *align_columns(note_rows, "  ")]
    return "\n".join(lines)


def report_markdown(report: PeriodReport) -> str:
    """Return the report in Markdown."""
    lines = [f"# Report on {escape_markdown(_title(report))}"]
    lines += ["", f"{totals_line(report)}.", "", f"Now: {verdict_line(report.board)}."]
    for notice in board_notices(report.board):
        lines += ["", f"> {escape_markdown(notice)}"]
    lines += markdown_table("Slots", SLOT_TITLES, _slot_rows(report))
    lines += markdown_table(TIMES_HEADING, TIME_TITLES, _time_rows(report))
    lines += markdown_table("Notes", ("Job", "Note"), _note_rows(report))
    return "\n".join(lines)


def report_document(report: PeriodReport) -> Document:
    """Return what `report --json` prints: all that `status --json` does, and each job's figures."""
    document = status_document(report.board)
    jobs = zip(document["jobs"], report.jobs, strict=True)
    return document | {"jobs": [job | _figures_document(figures) for job, (_, figures) in jobs]}


def _figures_document(figures: JobFigures) -> Document:
    counts: Document = {
        "slots": figures.slots,
        "ok": figures.ok,
        "failed": figures.failed,
        "missed": figures.missed,
        "other": figures.others,
        "late": figures.late,
        "failed_runs": figures.failed_runs,
        "recoveries": figures.recoveries,
    }
    return (counts if figures.is_counted else dict.fromkeys(counts)) | {
        "counted_from": optional_iso(figures.counted_from),
        "lateness": _spread_document(figures.lateness),
        "duration": _spread_document(figures.duration),
        "trend": None if figures.trend is None else round(figures.trend, 3),
        "time_to_recover": _spread_document(figures.time_to_recover),
        "unrecovered_since": optional_iso(figures.unrecovered_since),
        "unread": figures.unread,
    }


def _spread_document(spread: Spread | None) -> Document | None:
    if spread is None:
        return None
    return {"usual": round(spread.usual, 3), "worst": round(spread.worst, 3)}
