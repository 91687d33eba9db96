"""The selected job at a glance: in a few lines under the list, or in a column beside it."""

from collections.abc import Callable, Sequence

from console.model.board import Board, JobProfile, JobSummary
from console.model.records import Run
from console.model.states import State
from console.model.verdict import Finding
from console.text.words import exact_time, format_duration, short_time
from console.tui.screens import table
from console.tui.screens.advice import next_steps, telling_run
from console.tui.screens.history import HistoryItem, duration_trend, history_columns, history_items, item_facts
from console.tui.screens.parts import (
    LABEL_WIDTH,
    fact_lines,
    finding_label,
    finding_status,
    open_findings,
    section,
    state_chip,
    state_label,
    time_from_now,
)
from console.tui.screens.steps import step_strip
from console.views.board import schedule_in_words
from console.views.lines import BLANK, Line, first_lines, fit, heading_line, join_parts, styled, wrap


def job_title(report: JobSummary, now: float) -> Line:
    findings = open_findings(report)
    since = styled(f"since {short_time(findings[0].at, report.job.timezone, now)}", "muted") if findings else BLANK
    entries = report.claimed
    holding = styled(f"{entries[0]} in processing" if len(entries) == 1 else f"{len(entries)} in processing", "muted")
    head = (*styled(report.job.name, "strong"), *styled(" "), *state_chip(report.state))
    return join_parts([head, join_parts([since, holding if entries else BLANK])], " ")


def _evidence(finding: Finding) -> str:
    repeats = finding.evidence.lower().rstrip(".") in finding.message.lower()
    return "" if repeats else f"{finding.evidence} "


def _why(report: JobSummary, width: int) -> list[Line]:
    findings = open_findings(report)
    if not findings:
        return wrap(styled(report.reason), width)
    return wrap(styled(findings[0].message.rstrip(".") + ". ", "strong") + styled(_evidence(findings[0])), width)


def _also(report: JobSummary) -> list[Line]:
    return [(*finding_label(each), (f" {each.message}", "muted")) for each in open_findings(report)[1:]]


def output_block(output: Sequence[Line], count: int, width: int) -> list[Line]:
    return [fit(styled("│ ", "rule") + line, width) for line in output[-count:]] if count > 0 else []


def timing_facts(report: JobSummary, now: float, width: int) -> list[tuple[str, Line | str | None]]:
    job = report.job

    def at(time: float | None) -> Line:
        return ((exact_time(time, job.timezone), "text"), (f"  {time_from_now(time, now)}", "muted")) if time else BLANK

    return [
        ("Schedule", schedule_in_words(job)),
        ("Last run", at(report.last_run.time if report.last_run else None) or "none on record"),
        ("Next", at(report.next_slot)),
        ("Beat", at(report.last_heartbeat)),
        ("Took", duration_trend(report.runs, width - LABEL_WIDTH)),
        ("Timeout", format_duration(job.timeout) if job.timeout else None),
        ("Muted to", at(report.muted_until) if report.muted_until and report.muted_until > now else None),
    ]


def _whose(run: Run | None, report: JobSummary, now: float) -> str:
    return f"run of {short_time(run.time, report.job.timezone, now)}" if run else ""


def preview(
    report: JobSummary, board: Board, output: Sequence[Line], width: int, height: int, *, readonly: bool
) -> list[Line]:
    """Room goes first to the reason and the next step, then to the output, then to plain facts."""
    run = telling_run(report)
    advice = next_steps(report, width, readonly=readonly)[:2]
    room = height - 1 - len(advice)
    beat = styled(f"beat {time_from_now(report.last_heartbeat, board.at)}", "muted") if report.last_heartbeat else BLANK
    findings = open_findings(report)
    if findings and findings[0].kind is State.MISSED:
        run, output = None, ()  # the run before it explains nothing
    lines = first_lines(_why(report, width), max(2, room - (4 if output else 1)), width)
    lines += [strip] if (strip := step_strip(report.job, run)) else []
    lines += _also(report)[: max(0, room - len(lines) - min(3, len(output)))]
    known = fact_lines(timing_facts(report, board.at, width), width)
    if findings or report.state is State.RUNNING:
        lines = (lines + output_block(output, room - len(lines), width))[:room] + advice
        lines += [BLANK, *known] if height - len(lines) > 3 else []
    else:
        lines += known[: max(0, room - len(lines) - min(2, len(output)))]
        lines += output_block(output, room - len(lines), width)
    return [heading_line(job_title(report, board.at), width, beat), *lines][:height]


def side_panel(
    report: JobSummary, board: Board, output: Sequence[Line], width: int, height: int, *, readonly: bool
) -> list[Line]:
    run = telling_run(report)
    lines = [job_title(report, board.at), BLANK, *first_lines(_why(report, width), 6, width), *_also(report)[:3]]
    lines += [BLANK, *wrap(strip, width)] if (strip := step_strip(report.job, run)) else []
    lines += [BLANK, *advice] if (advice := next_steps(report, width, readonly=readonly)) else []
    shown = output_block(output, max(3, (height - len(lines)) // 3), width)
    lines += section("Output", shown, width, _whose(run, report, board.at))
    lines += section("Facts", fact_lines(timing_facts(report, board.at, width), width), width)
    if (room := height - len(lines) - 3) > 0:
        latest = history_items(report, room)[::-1]
        columns = table.fit_columns(table.shrink_to_cells(history_columns(report.job.timezone), latest, board), width)
        rows = [table.item_row(columns, moment, board) for moment in latest]
        lines += section("Runs", [table.title_row(columns), *rows] if rows else [], width)
    return lines


def history_item_lines(
    job: JobProfile, moment: HistoryItem, output: Callable[[int], Sequence[Line]], width: int, height: int
) -> list[Line]:
    """A run or slot in detail. `output` gives at most so many lines of what the run wrote."""
    lines = item_facts(moment, job.timezone, width)
    lines += [strip] if (strip := step_strip(job, moment.run)) else []
    room = min(12, height - len(lines))
    return lines + output_block(output(room), room, width) if moment.run and room > 0 else lines


def finding_lines(finding: Finding, zone: str, width: int) -> list[Line]:
    """A finding in full."""
    when = exact_time(finding.at, zone)
    if finding.until and finding.count > 1:
        when = f"{finding.count:,} times from {when} to {exact_time(finding.until, zone)}"
    details = [
        f"{finding_status(finding).title()}, {when}",
        finding.scheduled and f"scheduled {short_time(finding.scheduled, zone, finding.at)}",
        finding.actual and f"actual {short_time(finding.actual, zone, finding.at)}",
        finding.decision,
    ]
    head = (*finding_label(finding), (f"  {finding.message}", "strong" if finding.open else "text"))
    rest = styled(_evidence(finding), "text" if finding.open else "muted")
    rest += join_parts(styled(detail, "faint") for detail in details if detail)
    return wrap(head, width) + wrap(rest, width, styled("  "))


def clipboard_lines(report: JobSummary, board: Board, output: Sequence[Line]) -> list[Line]:
    lines = [
        (*styled(f"{report.job.name} on {board.host}: "), *state_label(report.state), *styled(f", {report.reason}"))
    ]
    for finding in open_findings(report):
        lines += finding_lines(finding, report.job.timezone, 200)
    return lines + output_block(output, len(output), 1000)
