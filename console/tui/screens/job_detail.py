"""One job in full."""

import shlex
from collections.abc import Sequence

from console.model.board import Board, JobDetail
from console.model.plan import ProbeResult, Verification
from console.model.records import Entry, Outcome, Phase, Run, SourceReport
from console.text.words import dated_time, exact_time, format_duration, pluralize, short_time
from console.tui.screens.advice import next_steps, telling_run
from console.tui.screens.parts import (
    fact_lines,
    outcome_label,
    path_line,
    result_label,
    run_duration,
    section,
    short_id,
    time_from_now,
)
from console.tui.screens.preview import finding_lines, output_block, timing_facts
from console.tui.screens.steps import step_table
from console.tui.screens.table import Column
from console.views.lines import BLANK, Line, join_parts, styled, wrap

MOST_FINDINGS = 30
PHASES = {
    Phase.RUNNING: ("▶", "busy"),
    Phase.FAILED: ("✗", "bad"),
    Phase.UNKNOWN: ("?", "warn"),
    Phase.WAITING: ("…", "text"),
    Phase.SKIPPED: ("»", "muted"),
    Phase.OK: ("·", "muted"),
}


def find_run(report: JobDetail, run_id: str | None) -> Run | None:
    return next((run for run in reversed(report.runs) if run.id == run_id), None) if run_id else None


def rerun_status(run: Run | None) -> Line:
    if run is None:
        return styled("… started; waiting for its first record", "busy")
    seconds = run_duration(run)
    after = f" after {format_duration(seconds)}" if seconds is not None and run.outcome is not Outcome.RUNNING else ""
    return join_parts(
        [result_label(run.outcome) + styled(after, "muted"), styled(run.reason), styled(run.id or "", "faint")]
    )


def probe_summary(verified: Verification) -> str:
    found = [finds.done for finds in (verified.job, *(finds for _, finds in verified.steps)) if finds]
    unknown = f"; {found.count(None)} could not tell" if None in found else ""
    return f"{found.count(True)} of {pluralize(len(found), 'probe')} found the work done{unknown}."


def _findings(report: JobDetail, width: int, *, are_open: bool) -> list[Line]:
    findings = [finding for finding in report.findings if finding.open == are_open]
    lines = [line for each in findings[:MOST_FINDINGS] for line in finding_lines(each, report.job.timezone, width)]
    more = len(findings) - MOST_FINDINGS
    return lines + [styled(f"and {more:,} more, listed in Recap", "muted")] * (more > 0)


def _manifests(report: JobDetail, now: float, width: int) -> list[Line]:
    lines: list[Line] = []
    for run in report.manifests[-MOST_FINDINGS:]:
        details = (
            short_id(run.id or ""),
            f"began {short_time(run.time, report.job.timezone, now)}",
            run.stage and f"reached {run.stage}",
            run.entry,
            run.pid and f"pid {run.pid}",
        )
        lines += wrap(
            join_parts(styled(part) for part in details if part), width, outcome_label(run.outcome) + styled("  ")
        )
        lines += [styled("  ") + path_line(run.location.path, width - 2)] if run.location else []
    return lines


def _facts(report: JobDetail, now: float, width: int) -> list[Line]:
    job = report.job
    command = shlex.join(job.command) if isinstance(job.command, tuple) else job.command
    entry = job.scheduler
    policy = f"{job.on_missed.replace('_', ' ')}; a start counts as late after {format_duration(job.allowance)}"
    return fact_lines(
        [
            *timing_facts(report, now, width),
            ("Scheduler", f"{entry.kind}, {entry.origin or entry.ref}" if entry else None),
            ("Runs as", job.user + (", wrapped by runroll" if report.wrapped else "") if job.user_known else None),
            ("Command", command),
            ("If missed", policy if report.wrapped else None),
        ],
        width,
    )


def summary_lines(
    report: JobDetail,
    board: Board,
    output: Sequence[Line],
    verified: Verification | None,
    rerun: str | None,
    width: int,
    *,
    readonly: bool,
) -> list[Line]:
    """`rerun` is the id of a run that the operator started from here, whose progress then comes first."""
    job = report.job
    run = find_run(report, rerun) if rerun else telling_run(report)
    probed: dict[str | None, ProbeResult] = {}
    if verified:
        probed = {name: finds for name, finds in ((None, verified.job), *verified.steps) if finds}
    steps = step_table(job, run, probed, width)
    note = f"probed for {dated_time(verified.slot, job.timezone)}" if verified and probed else ""
    problems = _findings(report, width, are_open=True) + next_steps(report, width, readonly=readonly, opened=True)
    progress = section("Steps" if job.steps else "Repeating it", steps, width, note)
    progress += section("Output", output_block(output, len(output), width), width)
    if rerun:
        lines = (
            wrap(styled("Rerun  ", "strong") + rerun_status(run), width) + progress + section("Open", problems, width)
        )
    else:
        lines = (problems or wrap(styled(report.reason), width)) + progress
    lines += section("Open manifests", _manifests(report, board.at, width), width)
    lines += section("Facts", _facts(report, board.at, width), width)
    return lines + section("Earlier", _findings(report, width, are_open=False), width)


def sort_entries(entries: Sequence[Entry]) -> list[Entry]:
    """What needs a look comes first; otherwise the queue's own order."""
    rank = {phase: place for place, phase in enumerate(PHASES)}
    return sorted(entries, key=lambda entry: rank[entry.phase])


def entry_columns(*, abandoned: bool) -> list[Column[Entry]]:
    """`abandoned`: no live run owns the entries that are in processing."""

    def status(entry: Entry, _: Board) -> Line:
        mark, ink = ("■", "bad") if abandoned and entry.phase is Phase.RUNNING else PHASES[entry.phase]
        return styled(f"{mark} {entry.status}", ink)

    return [
        Column("STATUS", 16, status),
        Column("ENTRY", 16, lambda entry, _: styled(entry.id), grows=True),
        Column("CLAIMED", 8, lambda entry, board: styled(time_from_now(entry.since, board.at), "muted"), right=True),
    ]


def entry_facts(entry: Entry, zone: str, width: int) -> list[Line]:
    owner = join_parts(styled(part) for part in (entry.pid and f"pid {entry.pid}", entry.host) if part)
    claimed = exact_time(entry.since, zone) if entry.since else None
    return fact_lines([("Claimed", claimed), ("By", owner), ("In", entry.location.path)], width)


def _source(source: SourceReport, zone: str, width: int) -> list[Line]:
    held = ", ".join(part for part in (source.format, pluralize(source.records, "record")) if part)
    taken = join_parts((styled(f"{ours}=", "muted") + styled(theirs) for ours, theirs in source.inferred), "  ")
    pairs: list[tuple[str, Line | str | None]] = [
        ("Path", source.path),
        ("Holds", held if source.readable else styled("? can't be read", "warn")),
        ("As of", styled(f"{exact_time(source.as_of, zone)}; it is busy", "warn") if source.as_of else None),
        ("Inferred", taken),
        *(("Problem", styled(problem, "warn")) for problem in source.problems),
    ]
    return section("runroll's ledger" if source.role == "own" else source.role.title(), fact_lines(pairs, width), width)


def source_lines(report: JobDetail, width: int) -> list[Line]:
    job = report.job
    lines = [line for source in report.sources for line in _source(source, job.timezone, width)]
    lock = f"{job.lock.path} ({job.lock.kind})" if job.lock else None
    others = [*(("Logs", path) for path in job.logs), ("Lock", lock), ("Process", job.process)]
    lines += section("Also watched", fact_lines(others, width), width)
    return lines[1:] or [
        BLANK,
        *wrap(styled("No files are named for this job, and it has no history yet.", "muted"), width),
    ]
