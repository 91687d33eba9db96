"""The selected job at a glance: in a few lines under the list, or in a column beside it."""

from collections.abc import Callable, Sequence

from console.model.board import Board, JobProfile, JobSummary
from console.model.states import State
from console.model.verdict import Finding
from console.text.words import exact_time, format_duration, short_time
from console.tui.screens import table
from console.tui.screens.backlog import backlog_line
from console.tui.screens.history import HistoryItem, duration_trend, history_columns, history_items, item_facts
from console.tui.screens.next_steps import next_steps
from console.tui.screens.parts import (
    LABEL_WIDTH,
    Fact,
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
from console.views.board import is_evidence_redundant, schedule_in_words
from console.views.labels import describe_job, job_labels
from console.views.lines import BLANK, Line, first_lines, fit, heading_line, join_parts, styled, wrap
from console.views.series import describe_progress

MOST_ITEM_OUTPUT = 12  # lines


def job_title(summary: JobSummary, now: float) -> Line:
    """Draw a job's name and state, since when it has been in trouble, and what its queue holds."""
    notes = []
    findings = open_findings(summary)
    if findings:
        notes.append(f"since {short_time(findings[0].at, summary.job.timezone, now)}")
    if len(summary.claimed) == 1:
        notes.append(f"{summary.claimed[0]} in processing")
    elif summary.claimed:
        notes.append(f"{len(summary.claimed)} in processing")
    name_and_state = styled(summary.job.name, "strong") + styled(" ") + state_chip(summary.state)
    parts = [*(styled(note, "muted") for note in notes), backlog_line(summary, now)]
    return join_parts([name_and_state, join_parts(parts)], " ")


def preview(
    summary: JobSummary, board: Board, output: Sequence[Line], width: int, height: int, *, readonly: bool
) -> list[Line]:
    """Draw a job in the few lines under the list.

    Room goes first to the reason and the next step, then to the output, then to plain facts.
    """
    findings = open_findings(summary)
    run = summary.explaining_run
    if findings and findings[0].kind is State.MISSED:
        run, output = None, ()  # the run before a miss explains nothing
    advice = next_steps(summary, width, readonly=readonly)[:2]
    labels = describe_job(summary.job)
    about = first_lines(wrap(styled(labels, "muted"), width), 2, width) if labels else []
    room = height - 1 - len(advice) - len(about)
    lines = _preview_explanation(summary, step_strip(summary.job, run), len(output), width, room)
    facts = fact_lines(timing_facts(summary, board.at, width), width)
    if findings or summary.state is State.RUNNING:
        lines += output_block(output, room - len(lines), width)
        lines = lines[:room] + advice + about
        if height - len(lines) > 3:
            lines += [BLANK, *facts]
    else:
        room_for_facts = room - len(lines) - min(2, len(output))
        lines += facts[: max(0, room_for_facts)]
        lines += output_block(output, room - len(lines), width)
        lines += about
    heading = heading_line(job_title(summary, board.at), width, _last_beat_note(summary, board.at))
    return [heading, *lines][:height]


def _preview_explanation(summary: JobSummary, strip: Line, output_length: int, width: int, room: int) -> list[Line]:
    """Draw the reason for a job's state, `strip` (its line of steps) and its other open findings.

    `room` is the number of lines to share with the output, which has `output_length` lines and is left a few of them.
    """
    kept_back = 4 if output_length else 1
    lines = first_lines(_reason_lines(summary, width), max(2, room - kept_back), width)
    if strip:
        lines.append(strip)
    room_for_others = room - len(lines) - min(3, output_length)
    return lines + _other_open_findings(summary)[: max(0, room_for_others)]


def _last_beat_note(summary: JobSummary, now: float) -> Line:
    """Draw when the job's last heartbeat came, such as `beat 5m ago`, or a blank line if it has had none."""
    if not summary.last_heartbeat:
        return BLANK
    return styled(f"beat {time_from_now(summary.last_heartbeat, now)}", "muted")


def side_panel(
    summary: JobSummary, board: Board, output: Sequence[Line], width: int, height: int, *, readonly: bool
) -> list[Line]:
    """Draw a job in the column beside the list, with as many of its latest runs as fit."""
    run = summary.explaining_run
    lines = [job_title(summary, board.at), BLANK]
    lines += first_lines(_reason_lines(summary, width), 6, width)
    lines += _other_open_findings(summary)[:3]
    strip = step_strip(summary.job, run)
    if strip:
        lines += [BLANK, *wrap(strip, width)]
    advice = next_steps(summary, width, readonly=readonly)
    if advice:
        lines += [BLANK, *advice]
    lines += section("The job", fact_lines(job_labels(summary.job).items(), width), width)
    output_height = max(3, (height - len(lines)) // 3)
    output_note = f"run of {short_time(run.time, summary.job.timezone, board.at)}" if run else ""
    lines += section("Output", output_block(output, output_height, width), width, output_note)
    lines += section("Facts", fact_lines(timing_facts(summary, board.at, width), width), width)
    room_for_runs = height - len(lines) - 3  # a blank line, a heading and the columns' titles
    if room_for_runs > 0:
        lines += section("Runs", _latest_runs_table(summary, board, room_for_runs, width), width)
    return lines


def _latest_runs_table(summary: JobSummary, board: Board, count: int, width: int) -> list[Line]:
    """Draw a job's latest `count` runs and slots, newest first, under column titles. With none, return no lines."""
    items = history_items(summary, count)[::-1]
    if not items:
        return []
    columns = table.shrink_to_cells(history_columns(summary.job.timezone), items, board)
    columns = table.fit_columns(columns, width)
    return [table.title_row(columns), *(table.item_row(columns, item, board) for item in items)]


def _reason_lines(summary: JobSummary, width: int) -> list[Line]:
    """Draw the worst open finding with its evidence or, if there is none, the reason for the job's state."""
    findings = open_findings(summary)
    if not findings:
        return wrap(styled(summary.reason), width)
    message = styled(findings[0].message.rstrip(".") + ". ", "strong")
    return wrap(message + styled(_added_evidence(findings[0])), width)


def _added_evidence(finding: Finding) -> str:
    """Return a finding's evidence followed by a space, or "" if the evidence adds nothing to the finding's message."""
    if is_evidence_redundant(finding):
        return ""
    return f"{finding.evidence} "


def _other_open_findings(summary: JobSummary) -> list[Line]:
    """Draw a line for each open finding but the worst."""
    return [finding_label(finding) + styled(f" {finding.message}", "muted") for finding in open_findings(summary)[1:]]


def output_block(output: Sequence[Line], count: int, width: int) -> list[Line]:
    """Draw the last `count` lines of a run's output, with a bar down their left."""
    if count <= 0:
        return []
    return [fit(styled("│ ", "rule") + line, width) for line in output[-count:]]


def timing_facts(summary: JobSummary, now: float, width: int) -> list[Fact]:
    """Return labelled values about a job's times, such as its schedule, last run, next slot and durations."""
    job = summary.job

    def time_value(time: float | None) -> Line:
        if not time:
            return BLANK
        return styled(exact_time(time, job.timezone)) + styled(f"  {time_from_now(time, now)}", "muted")

    facts: list[Fact] = [
        ("Schedule", schedule_in_words(job)),
        ("Last run", time_value(summary.last_started) or "none on record"),
        ("Next", time_value(summary.next_slot)),
        ("Beat", time_value(summary.last_heartbeat)),
        ("Took", duration_trend(summary.runs, width - LABEL_WIDTH)),
    ]
    if job.timeout:
        facts.append(("Timeout", format_duration(job.timeout)))
    if summary.pause:
        facts.append(("Paused", f"by {summary.pause.actor}: {summary.pause.reason}"))
        facts.append(("Until", time_value(summary.pause.until) or "it is resumed"))
    if summary.series and (summary.live_series or summary.attention):
        facts.append((summary.series.action.capitalize(), describe_progress(summary.series, job.timezone, now)))
    if summary.muted_until and summary.muted_until > now:
        facts.append(("Muted to", time_value(summary.muted_until)))
    return facts


def history_item_lines(
    job: JobProfile, item: HistoryItem, read_output: Callable[[int], Sequence[Line]], width: int, height: int
) -> list[Line]:
    """Draw a run or slot in detail. `read_output(n)` must return at most n lines of the run's output."""
    lines = item_facts(item, job.timezone, width)
    strip = step_strip(job, item.run)
    if strip:
        lines.append(strip)
    room = min(MOST_ITEM_OUTPUT, height - len(lines))
    if item.run and room > 0:
        lines += output_block(read_output(room), room, width)
    return lines


def finding_lines(finding: Finding, zone: str, width: int) -> list[Line]:
    """Draw a finding in full: its kind and message, and below them its evidence and times."""
    message_ink, evidence_ink = ("strong", "text") if finding.open else ("text", "muted")
    head = finding_label(finding) + styled(f"  {finding.message}", message_ink)
    body = styled(_added_evidence(finding), evidence_ink)
    body += join_parts(styled(detail, "faint") for detail in _finding_details(finding, zone))
    return wrap(head, width) + wrap(body, width, styled("  "))


def _finding_details(finding: Finding, zone: str) -> list[str]:
    """Return short phrases with a finding's status and times and, for a late or skipped slot, what was decided."""
    when = exact_time(finding.at, zone)
    if finding.until and finding.count > 1:
        when = f"{finding.count:,} times from {when} to {exact_time(finding.until, zone)}"
    details = [f"{finding_status(finding).title()}, {when}"]
    if finding.scheduled:
        details.append(f"scheduled {short_time(finding.scheduled, zone, finding.at)}")
    if finding.actual:
        details.append(f"actual {short_time(finding.actual, zone, finding.at)}")
    if finding.decision:
        details.append(finding.decision)
    return details


def clipboard_lines(summary: JobSummary, board: Board, output: Sequence[Line]) -> list[Line]:
    """Return a job's state, open findings and output, laid out for pasting and not for the screen's width."""
    title = (
        styled(f"{summary.job.name} on {board.host_of(summary.job.name)}: ")
        + state_label(summary.state)
        + styled(f", {summary.reason}")
    )
    lines = [title]
    for finding in open_findings(summary):
        lines += finding_lines(finding, summary.job.timezone, width=200)
    return lines + output_block(output, len(output), width=1000)
