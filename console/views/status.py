"""The board as text, Markdown and Prometheus metrics."""

import re
from collections.abc import Callable, Iterator, Sequence

from console.model.board import Board, JobSummary
from console.model.records import SUCCESSES
from console.model.states import STATES
from console.model.verdict import Finding
from console.text.sanitizing import sanitize
from console.text.words import exact_time, local_datetime, short_time
from console.views.board import describe_finding, job_cells, tally
from console.views.hosts import HOST_TITLES, host_notes, host_rows
from console.views.table import align_columns

ANSI_COLOURS = {"bad": "\x1b[31m", "warn": "\x1b[33m", "busy": "\x1b[36m"}
ANSI_RESET = "\x1b[0m"
NO_JOBS = "No scheduled jobs were found. `runroll init` starts a config; `runroll demo` shows sample jobs."


def verdict_line(board: Board) -> str:
    """Sum up a board in one line: `2 need attention: 1 crashed, 1 failed, 6 ok`."""
    totals = tally(board)
    if not board.jobs:
        return totals.headline
    counts = ", ".join(f"{count} {state}" for state, count in totals.counts)
    return f"{totals.headline}: {counts}"


def _notices(board: Board) -> list[str]:
    """Return what is said above the jobs: hosts in trouble, outages, problems, and which jobs' data is old."""
    notices = [*host_notes(board), *(outage.message for outage in board.outages)]
    notices += [problem.message for problem in board.problems]
    for summary in board.jobs:
        if summary.as_of:
            as_of = short_time(summary.as_of, board.timezone, board.at)
            notices.append(f"{summary.job.name}: showing data from {as_of}")
    notices = [sanitize(notice) for notice in notices]
    if not (board.jobs or board.hosts):
        notices.append(no_jobs_message(board))
    return notices


def no_jobs_message(board: Board) -> str:
    """Say why a board is empty. If something could not be read, it is not known that the host has no jobs."""
    if any(problem.check == "not-read" for problem in board.problems):
        return "This host may have jobs that could not be read. `runroll doctor` says what to do."
    return NO_JOBS


def _all_findings(board: Board) -> Iterator[tuple[JobSummary, Finding]]:
    """Yield every finding with its job, in the board's order."""
    for summary in board.jobs:
        for finding in summary.findings:
            yield summary, finding


def status_text(board: Board, colour: bool) -> str:
    """Return what `status` prints: the verdict, a table of jobs, and then the open and the recovered findings."""
    lines = [f"{verdict_line(board)}  ({sanitize(board.host)}, {exact_time(board.at, board.timezone)})"]
    lines += _notices(board)
    if board.hosts:
        lines += ["", *align_columns([HOST_TITLES, *host_rows(board)])]
    if board.jobs:
        lines += ["", *_job_table(board, colour)]
    open_rows, recovered_rows = [], []
    for summary, finding in _all_findings(board):
        if finding.open:
            open_rows.append([*_finding_cells(summary, finding, board.at), describe_finding(finding)])
        elif finding.recovered:
            recovered_rows.append([*_finding_cells(summary, finding, board.at), finding.message])
    if open_rows:
        lines += ["", "Needs attention:", *align_columns(open_rows, "  ")]
    if recovered_rows:
        lines += ["", "Went wrong, and recovered:", *align_columns(recovered_rows, "  ")]
    return "\n".join(lines)


def _job_table(board: Board, colour: bool) -> list[str]:
    """Return a header and a line for each job. With `colour`, each state that is not calm is coloured."""
    all_cells = [job_cells(summary, board.at) for summary in board.jobs]
    rows = [(cells.state, cells.job, cells.last, cells.next, cells.recent, cells.why) for cells in all_cells]
    header, *lines = align_columns([("STATE", "JOB", "LAST", "NEXT", "RECENT", "WHY"), *rows])
    table = [header]
    for summary, cells, line in zip(board.jobs, all_cells, lines, strict=True):
        code = ANSI_COLOURS.get(STATES[summary.state].tone)
        if colour and code:
            line = code + cells.state + ANSI_RESET + line[len(cells.state) :]
        table.append(line)
    return table


def _finding_cells(summary: JobSummary, finding: Finding, now: float) -> list[str]:
    return [summary.job.name, finding.kind.value, short_time(finding.at, summary.job.timezone, now)]


def status_markdown(board: Board) -> str:
    """Return the board as a report in Markdown."""
    lines = [f"# Jobs on {_escape_markdown(board.host)}, {exact_time(board.at, board.timezone)}"]
    lines += ["", f"{verdict_line(board)}."]
    for notice in _notices(board):
        lines += ["", f"> {_escape_markdown(notice)}"]
    lines += _markdown_table("Hosts", [title.capitalize() for title in HOST_TITLES], host_rows(board))
    lines += _markdown_findings(board)
    job_rows = [_markdown_job_row(summary) for summary in board.jobs]
    lines += _markdown_table("All jobs", ("Job", "State", "Why", "Last run", "Next"), job_rows)
    return "\n".join(lines)


def _markdown_findings(board: Board) -> list[str]:
    """Return the tables of open findings, of skipped or late slots, and of recoveries."""
    open_rows, timing_rows, recovered_rows = [], [], []
    for summary, finding in _all_findings(board):
        name, zone = summary.job.name, summary.job.timezone
        cells = [name, finding.kind, _markdown_time(finding.at, zone), finding.message]
        if finding.open:
            open_rows.append([*cells, finding.evidence])
        elif finding.decision:
            timing_rows.append(_markdown_timing_row(name, finding, zone))
        if finding.recovered:
            recovered_rows.append(cells)
    return [
        *_markdown_table("Needs attention", ("Job", "Finding", "Since", "What", "Evidence"), open_rows),
        *_markdown_table("Skipped or late", ("Job", "Scheduled", "Actual", "Decision", "Reason"), timing_rows),
        *_markdown_table("Went wrong, and recovered", ("Job", "Finding", "When", "What"), recovered_rows),
    ]


def _markdown_timing_row(job_name: str, finding: Finding, zone: str) -> list[str]:
    scheduled = _markdown_time(finding.scheduled, zone)
    if finding.count > 1:
        scheduled += f" to {_markdown_time(finding.until, zone)} ({finding.count:,} slots)"
    return [job_name, scheduled, _markdown_time(finding.actual, zone), finding.decision, finding.evidence]


def _markdown_job_row(summary: JobSummary) -> list[str]:
    last_run = _markdown_time(summary.last_started, summary.job.timezone)
    next_slot = _markdown_time(summary.next_slot, summary.job.timezone)
    return [summary.job.name, summary.state, summary.reason, last_run, next_slot]


def _markdown_time(time: float | None, zone: str) -> str:
    if time is None:
        return "-"
    return f"{local_datetime(time, zone):%Y-%m-%d %H:%M %Z}"


def _markdown_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a heading and a table, or nothing if there are no rows."""
    if not rows:
        return []
    lines = ["", f"## {title}", "", f"| {' | '.join(header)} |", "|" + "---|" * len(header)]
    lines += [f"| {' | '.join(map(_escape_markdown, row))} |" for row in rows]
    return lines


def _escape_markdown(text: str) -> str:
    """Sanitize text and escape its markup. An underscore inside a word is no markup, and is left alone."""
    return re.sub(r"([\\`*\[\]<>|&~@]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", sanitize(text))


def status_prometheus(board: Board) -> str:
    """Return the board as gauges, in Prometheus's text format."""
    labelled_jobs = [(_job_labels(board, summary), summary) for summary in board.jobs]

    def job_gauge(name: str, meaning: str, measure: Callable[[JobSummary], float | None]) -> list[str]:
        return _gauge(name, meaning, [("{" + label + "}", measure(summary)) for label, summary in labelled_jobs])

    states = [(f'{{{label},state="{summary.state}"}}', 1) for label, summary in labelled_jobs]
    lines = [
        *_gauge("job_state", "1 for the state that the job is in", states),
        *job_gauge("job_open_findings", "Findings that need attention", _count_open_findings),
        *job_gauge("job_last_run_timestamp_seconds", "When it last started", lambda job: job.last_started),
        *job_gauge("job_last_success_timestamp_seconds", "When it last succeeded", _last_success),
        *job_gauge("job_last_duration_seconds", "How long its last run took", _last_duration),
        *job_gauge("job_last_heartbeat_timestamp_seconds", "Its last heartbeat", lambda job: job.last_heartbeat),
        *job_gauge("job_next_slot_timestamp_seconds", "When it is next due", lambda job: job.next_slot),
        *_host_gauges(board),
        *_gauge("problems", "Things on the host that could not be read", [("", len(board.problems))]),
        *_gauge("status_timestamp_seconds", "When this was written", [("", board.at)]),
    ]
    return "\n".join(lines)


def _gauge(name: str, meaning: str, samples: Sequence[tuple[str, float | None]]) -> list[str]:
    """Return the lines of one Prometheus gauge.

    Each sample is a pair like `('{name="blog"}', 3)`. A sample whose value is None is left out.
    """
    lines = [f"# HELP runroll_{name} {meaning}.", f"# TYPE runroll_{name} gauge"]
    lines += [f"runroll_{name}{labels} {round(value, 3)}" for labels, value in samples if value is not None]
    return lines


def _host_gauges(board: Board) -> list[str]:
    """Return the gauges of the other hosts, if there are any."""
    if not board.hosts:
        return []
    labelled = [(_label("host", host.name), host) for host in board.hosts]
    states = [(f'{{{label},state="{host.state}"}}', 1) for label, host in labelled]
    times = [(f"{{{label}}}", host.as_of) for label, host in labelled]
    return [
        *_gauge("host_state", "1 for the state that the host is in", states),
        *_gauge("host_last_board_timestamp_seconds", "When it last answered", times),
    ]


def _job_labels(board: Board, summary: JobSummary) -> str:
    """Return the labels of a job: its host too, in a fleet. None is `job`, which Prometheus keeps for the scrape."""
    name = _label("name", summary.job.name)
    if not board.hosts:
        return name
    return f"{name},{_label('host', board.host_of(summary.job.name))}"


def _label(name: str, value: str) -> str:
    escaped = sanitize(value).replace("\\", "\\\\").replace('"', '\\"')
    return f'{name}="{escaped}"'


def _count_open_findings(summary: JobSummary) -> int:
    return sum(finding.open for finding in summary.findings)


def _last_success(summary: JobSummary) -> float | None:
    """Return when the job's latest successful run ended (or began, if that is all that is known), or else None."""
    for run in reversed(summary.runs):
        if run.outcome in SUCCESSES:
            return run.ended or run.time
    return None


def _last_duration(summary: JobSummary) -> float | None:
    """Return how many seconds the job's last run took, or None if that is not known."""
    return summary.last_run.duration if summary.last_run else None
