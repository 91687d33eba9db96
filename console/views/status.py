"""The board as text, Markdown and Prometheus metrics."""

from collections.abc import Callable, Iterator, Sequence

from console.model.board import Board, JobSummary
from console.model.records import SUCCESSES, Phase
from console.model.states import STATES
from console.model.verdict import Finding
from console.text.sanitizing import sanitize
from console.text.words import exact_time, local_datetime, short_time
from console.views.board import describe_finding, job_cells, tally
from console.views.labels import describe_job, job_labels
from console.views.markdown import escape_markdown, markdown_table
from console.views.queue import backlog_phrases
from console.views.table import align_columns

ANSI_COLOURS = {"bad": "\x1b[31m", "warn": "\x1b[33m", "busy": "\x1b[36m"}
ANSI_RESET = "\x1b[0m"
NO_JOBS = "No scheduled jobs were found. `runroll add NAME PATH` adds one; `runroll demo` shows sample jobs."


def verdict_line(board: Board) -> str:
    """Sum up a board in one line: `2 need attention: 1 crashed, 1 failed, 6 ok`."""
    totals = tally(board)
    if not board.jobs:
        return totals.headline
    counts = ", ".join(f"{count} {state}" for state, count in totals.counts)
    return f"{totals.headline}: {counts}"


def board_notices(board: Board) -> list[str]:
    """Return what is said above the jobs: hosts in trouble, outages, problems, and which jobs' data is old."""
    notices = [outage.message for outage in board.outages]
    if board.hosts:
        from console.views.hosts import host_notes

        notices = host_notes(board) + notices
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
    """Return what `status` prints: the verdict, a table of jobs, their labels and queues, and then the findings."""
    lines = [f"{verdict_line(board)}  ({sanitize(board.host)}, {exact_time(board.at, board.timezone)})"]
    lines += board_notices(board)
    if board.hosts:
        from console.views.hosts import HOST_TITLES, host_rows

        lines += ["", *align_columns([HOST_TITLES, *host_rows(board)])]
    if board.jobs:
        lines += ["", *_job_table(board, colour)]
    label_rows = [(summary.job.name, labels) for summary in board.jobs if (labels := describe_job(summary.job))]
    lines += _section("About:", label_rows)
    lines += _section("Queues:", _backlog_rows(board))
    return "\n".join([*lines, *_finding_sections(board)])


def _section(title: str, rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a blank line, a title and the rows in columns, or nothing if there are no rows."""
    return ["", title, *align_columns(rows, "  ")] if rows else []


def _backlog_rows(board: Board) -> list[tuple[str, str]]:
    """Return the name and the backlog of each job whose queue has failed or waiting entries."""
    rows = []
    for summary in board.jobs:
        if summary.queue and (phrases := backlog_phrases(summary.queue, board.at)):
            rows.append((summary.job.name, ", ".join(phrases)))
    return rows


def _finding_sections(board: Board) -> list[str]:
    """Return the sections of text about the open and the recovered findings."""
    lines = []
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
    return lines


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
    from console.views.hosts import HOST_TITLES, host_rows

    lines = [f"# Jobs on {escape_markdown(board.host)}, {exact_time(board.at, board.timezone)}"]
    lines += ["", f"{verdict_line(board)}."]
    for notice in board_notices(board):
        lines += ["", f"> {escape_markdown(notice)}"]
    lines += markdown_table("Hosts", [title.capitalize() for title in HOST_TITLES], host_rows(board))
    lines += _markdown_findings(board)
    job_rows = [_markdown_job_row(summary) for summary in board.jobs]
    lines += markdown_table("All jobs", ("Job", "State", "Why", "Last run", "Next"), job_rows)
    lines += markdown_table("Queues", ("Job", "Entries"), _backlog_rows(board))
    labelled = [summary.job for summary in board.jobs if job_labels(summary.job)]
    label_rows = [(job.name, job.description, job.owner, ", ".join(job.tags), job.runbook) for job in labelled]
    lines += markdown_table("About", ("Job", "Description", "Owner", "Tags", "Runbook"), label_rows)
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
        *markdown_table("Needs attention", ("Job", "Finding", "Since", "What", "Evidence"), open_rows),
        *markdown_table("Skipped or late", ("Job", "Scheduled", "Actual", "Decision", "Reason"), timing_rows),
        *markdown_table("Went wrong, and recovered", ("Job", "Finding", "When", "What"), recovered_rows),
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
        *_queue_gauges(labelled_jobs, board.at),
        *_gauge("problems", "Things on the host that could not be read", [("", len(board.problems))]),
        *_gauge("status_timestamp_seconds", "When this was written", [("", board.at)]),
    ]
    return "\n".join(lines)


def _queue_gauges(labelled_jobs: Sequence[tuple[str, JobSummary]], now: float) -> list[str]:
    """Return the gauges of the jobs' queues. A queue that gave nothing has no figures, since a zero would look calm."""
    queues = [(label, summary.queue) for label, summary in labelled_jobs if summary.queue]
    if not queues:
        return []
    read = [(label, queue) for label, queue in queues if queue.was_read]
    counts = [(f'{{{label},phase="{phase}"}}', queue.count(phase)) for label, queue in read for phase in Phase]
    waits = [(f"{{{label}}}", queue.oldest_wait(now)) for label, queue in read]
    completeness = [(f"{{{label}}}", int(queue.is_complete)) for label, queue in queues]
    return [
        *_gauge("queue_entries", "Entries of the job's queue, by what their status means", counts),
        *_gauge("queue_oldest_wait_seconds", "How long the oldest waiting entry has waited", waits),
        *_gauge("queue_complete", "1 if the whole queue could be read", completeness),
    ]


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
