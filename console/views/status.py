"""The board as text, Markdown and Prometheus metrics."""

import re
from collections.abc import Iterator, Sequence

from console.model.board import Board, JobSummary
from console.model.records import SUCCESSES
from console.model.states import STATES
from console.model.verdict import Finding
from console.text.sanitizing import sanitize
from console.text.words import exact_time, local_datetime, short_time
from console.views.board import describe_finding, job_cells, tally
from console.views.table import align_columns

COLOURS = {"bad": "\x1b[31m", "warn": "\x1b[33m", "busy": "\x1b[36m"}
NO_JOBS = "No scheduled jobs were found. `runroll init` starts a config; `runroll demo` shows sample jobs."


def verdict_line(board: Board) -> str:
    counted = tally(board)
    return counted.headline + (": " if board.jobs else "") + ", ".join(f"{n} {state}" for state, n in counted.counts)


def _notices(board: Board) -> list[str]:
    notices = [*(outage.message for outage in board.outages), *(problem.message for problem in board.problems)]
    old = [report for report in board.jobs if report.as_of]
    notices += [
        f"{each.job.name}: showing data from {short_time(each.as_of or 0, board.timezone, board.at)}" for each in old
    ]
    return [sanitize(notice) for notice in notices] + ([] if board.jobs else [NO_JOBS])


def _closed(board: Board) -> list[tuple[JobSummary, Finding]]:
    return [(r, f) for r in board.jobs for f in r.findings if f.recovered]


def status_text(board: Board, colour: bool) -> str:
    lines = [
        f"{verdict_line(board)}  ({sanitize(board.host)}, {exact_time(board.at, board.timezone)})",
        *_notices(board),
    ]
    if board.jobs:
        rows = [job_cells(report, board.at) for report in board.jobs]
        table = align_columns(
            [
                ("STATE", "JOB", "LAST", "NEXT", "RECENT", "WHY"),
                *((c.state, c.job, c.last, c.next, c.recent, c.why) for c in rows),
            ]
        )
        lines += ["", table[0]]
        for report, row, line in zip(board.jobs, rows, table[1:], strict=True):
            paint = COLOURS.get(STATES[report.state].tone) if colour else None
            lines.append(f"{paint}{row.state}\x1b[0m{line[len(row.state) :]}" if paint else line)
    for title, found in (
        ("Needs attention", [(r, f) for r in board.jobs for f in r.findings if f.open]),
        ("Went wrong, and recovered", _closed(board)),
    ):
        if found:
            told = [
                (
                    r.job.name,
                    f.kind.value,
                    short_time(f.at, r.job.timezone, board.at),
                    describe_finding(f) if f.open else f.message,
                )
                for r, f in found
            ]
            lines += ["", f"{title}:", *align_columns(told, "  ")]
    return "\n".join(lines)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~@]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", sanitize(text))


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield from ("", f"## {title}", "", f"| {' | '.join(header)} |", "|" + "---|" * len(header))
        yield from (f"| {' | '.join(map(_markdown, row))} |" for row in rows)


def status_markdown(board: Board) -> str:
    def at(time: float | None, report: JobSummary) -> str:
        return "-" if time is None else f"{local_datetime(time, report.job.timezone):%Y-%m-%d %H:%M %Z}"

    def scheduled(report: JobSummary, finding: Finding) -> str:
        folded = f" to {at(finding.until, report)} ({finding.count:,} slots)" if finding.count > 1 else ""
        return at(finding.scheduled, report) + folded

    found = [(report, finding) for report in board.jobs for finding in report.findings]
    troubles = [(r.job.name, f.kind, at(f.at, r), f.message, f.evidence) for r, f in found if f.open]
    timing = [
        (r.job.name, scheduled(r, f), at(f.actual, r), f.decision, f.evidence)
        for r, f in found
        if f.decision and not f.open
    ]
    closed = [(r.job.name, f.kind, at(f.at, r), f.message) for r, f in _closed(board)]
    jobs = [(r.job.name, r.state, r.reason, at(r.last_started, r), at(r.next_slot, r)) for r in board.jobs]
    return "\n".join(
        (
            f"# Jobs on {_markdown(board.host)}, {exact_time(board.at, board.timezone)}",
            f"\n{verdict_line(board)}.",
            *(f"\n> {_markdown(notice)}" for notice in _notices(board)),
            *_section("Needs attention", ("Job", "Finding", "Since", "What", "Evidence"), troubles),
            *_section("Skipped or late", ("Job", "Scheduled", "Actual", "Decision", "Reason"), timing),
            *_section("Went wrong, and recovered", ("Job", "Finding", "When", "What"), closed),
            *_section("All jobs", ("Job", "State", "Why", "Last run", "Next"), jobs),
        )
    )


def status_prometheus(board: Board) -> str:
    def label(report: JobSummary) -> str:
        # Not `job`: Prometheus keeps that label for the scrape itself.
        return 'name="{}"'.format(sanitize(report.job.name).replace("\\", "\\\\").replace('"', '\\"'))

    def last_success(report: JobSummary) -> float | None:
        return next((run.ended or run.time for run in reversed(report.runs) if run.outcome in SUCCESSES), None)

    jobs = [(label(report), report) for report in board.jobs]
    metrics: dict[tuple[str, str], list[tuple[str, float | None]]] = {
        ("job_state", "1 for the state that the job is in"): [(f'{n},state="{r.state}"', 1) for n, r in jobs],
        ("job_open_findings", "Findings that need attention"): [(n, sum(f.open for f in r.findings)) for n, r in jobs],
        ("job_last_run_timestamp_seconds", "When it last started"): [(n, r.last_started) for n, r in jobs],
        ("job_last_success_timestamp_seconds", "When it last succeeded"): [(n, last_success(r)) for n, r in jobs],
        ("job_last_duration_seconds", "How long its last run took"): [
            (n, r.last_run.duration) for n, r in jobs if r.last_run
        ],
        ("job_last_heartbeat_timestamp_seconds", "Its last heartbeat"): [(n, r.last_heartbeat) for n, r in jobs],
        ("job_next_slot_timestamp_seconds", "When it is next due"): [(n, r.next_slot) for n, r in jobs],
        ("problems", "Things on the host that could not be read"): [("", len(board.problems))],
        ("status_timestamp_seconds", "When this was written"): [("", board.at)],
    }
    lines = []
    for (name, meaning), samples in metrics.items():
        lines += [f"# HELP runroll_{name} {meaning}.", f"# TYPE runroll_{name} gauge"]
        lines += [
            f"runroll_{name}{f'{{{n}}}' if n else ''} {round(value, 3)}" for n, value in samples if value is not None
        ]
    return "\n".join(lines)
