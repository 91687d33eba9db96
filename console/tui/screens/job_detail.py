"""One job in full: its summary and its sources."""

import shlex
from collections.abc import Sequence

from console.model.board import Board, JobDetail
from console.model.plan import ProbeResult, Verification
from console.model.records import EXTRA_TRIGGER, Outcome, Run, SourceReport
from console.model.verdict import Finding
from console.text.words import dated_time, exact_time, format_duration, pluralize, short_time
from console.tui.screens.next_steps import next_steps
from console.tui.screens.parts import (
    Fact,
    fact_lines,
    open_findings,
    outcome_label,
    path_line,
    result_label,
    run_duration,
    section,
    short_id,
)
from console.tui.screens.preview import finding_lines, output_block, timing_facts
from console.tui.screens.steps import step_table
from console.views.labels import job_labels
from console.views.lines import BLANK, Line, join_parts, styled, wrap

MOST_FINDINGS = 30
MOST_MANIFESTS = 30


def find_run(detail: JobDetail, run_id: str | None) -> Run | None:
    """Return the job's latest run that has this id, or None if no run has it or no id is given."""
    if not run_id:
        return None
    return next((run for run in reversed(detail.runs) if run.id == run_id), None)


def summary_lines(
    detail: JobDetail,
    board: Board,
    output: Sequence[Line],
    verification: Verification | None,
    rerun_id: str | None,
    width: int,
    *,
    readonly: bool,
) -> list[Line]:
    """Draw the Summary tab: what is wrong, how far the run got, and then the job's facts and earlier findings.

    `rerun_id` names a run that the operator started from here, whose progress then comes first.
    """
    run = find_run(detail, rerun_id) if rerun_id else detail.explaining_run
    trouble = _findings_lines(open_findings(detail), detail.job.timezone, width)
    trouble += next_steps(detail, width, readonly=readonly, opened=True)
    progress = _steps_section(detail, run, verification, width)
    progress += section("Output", output_block(output, len(output), width), width)
    if rerun_id:
        title = "Start" if run and run.trigger == EXTRA_TRIGGER else "Rerun"
        lines = wrap(styled(f"{title}  ", "strong") + _rerun_status(run), width)
        lines += progress + section("Open", trouble, width)
    elif trouble:
        lines = trouble + progress
    else:
        lines = wrap(styled(detail.reason), width) + progress
    closed_findings = [finding for finding in detail.findings if not finding.open]
    lines += section("The job", fact_lines(job_labels(detail.job).items(), width), width)
    lines += section("Open manifests", _manifest_lines(detail, board.at, width), width)
    lines += section("Facts", fact_lines(_job_facts(detail, board.at, width), width), width)
    lines += section("Earlier", _findings_lines(closed_findings, detail.job.timezone, width), width)
    return lines


def _rerun_status(run: Run | None) -> Line:
    """Draw a rerun's outcome, duration, reason and id or, if `run` is None, say that it has no record yet."""
    if run is None:
        return styled("… started; waiting for its first record", "busy")
    result = result_label(run.outcome)
    seconds = run_duration(run)
    if seconds is not None and run.outcome is not Outcome.RUNNING:
        result += styled(f" after {format_duration(seconds)}", "muted")
    return join_parts([result, styled(run.reason), styled(run.id or "", "faint")])


def _findings_lines(findings: Sequence[Finding], zone: str, width: int) -> list[Line]:
    """Draw the first findings in full, and count the rest."""
    lines = []
    for finding in findings[:MOST_FINDINGS]:
        lines += finding_lines(finding, zone, width)
    if len(findings) > MOST_FINDINGS:
        lines.append(styled(f"and {len(findings) - MOST_FINDINGS:,} more, listed in Recap", "muted"))
    return lines


def _steps_section(detail: JobDetail, run: Run | None, verification: Verification | None, width: int) -> list[Line]:
    """Draw the table of each step's result, safety and probe, under a heading. A job with no steps has one row."""
    job = detail.job
    probe_results = _probe_results(verification) if verification else {}
    note = ""
    if verification and probe_results:
        note = f"probed for {dated_time(verification.slot, job.timezone)}"
    title = "Steps" if job.steps else "Repeating it"
    return section(title, step_table(job, run, probe_results, width), width, note)


def _probe_results(verification: Verification) -> dict[str | None, ProbeResult]:
    """Return each probe's result by the name of its step. The result for the whole job has the key None."""
    results = ((None, verification.job), *verification.steps)
    return {step: result for step, result in results if result}


def probe_summary(verification: Verification) -> str:
    """Say in a sentence how many of a job's probes found the work done."""
    answers = [result.done for result in _probe_results(verification).values()]
    text = f"{answers.count(True)} of {pluralize(len(answers), 'probe')} found the work done"
    if None in answers:
        text += f"; {answers.count(None)} could not tell"
    return text + "."


def _manifest_lines(detail: JobDetail, now: float, width: int) -> list[Line]:
    """Draw the latest open manifests, each with its file below."""
    lines = []
    for run in detail.manifests[-MOST_MANIFESTS:]:
        parts = [short_id(run.id or ""), f"began {short_time(run.time, detail.job.timezone, now)}"]
        if run.stage:
            parts.append(f"reached {run.stage}")
        if run.entry:
            parts.append(run.entry)
        if run.pid:
            parts.append(f"pid {run.pid}")
        lines += wrap(join_parts(map(styled, parts)), width, outcome_label(run.outcome) + styled("  "))
        if run.location:
            lines.append(styled("  ") + path_line(run.location.path, width - 2))
    return lines


def _job_facts(detail: JobDetail, now: float, width: int) -> list[Fact]:
    """Return labelled values about a job: its times, scheduler, user, command and policy for missed runs."""
    job = detail.job
    facts = timing_facts(detail, now, width)
    if job.scheduler:
        facts.append(("Scheduler", f"{job.scheduler.kind}, {job.scheduler.origin or job.scheduler.ref}"))
    if job.user_known:
        facts.append(("Runs as", f"{job.user}, wrapped by runroll" if detail.wrapped else job.user))
    command = shlex.join(job.command) if isinstance(job.command, tuple) else job.command
    facts.append(("Command", command))
    if detail.wrapped:
        policy = job.on_missed.replace("_", " ")
        facts.append(("If missed", f"{policy}; a start counts as late after {format_duration(job.allowance)}"))
    return facts


def source_lines(detail: JobDetail, width: int) -> list[Line]:
    """Draw the Sources tab: each file that is read for the job, and what else is watched."""
    job = detail.job
    lines = []
    for source in detail.sources:
        title = "runroll's ledger" if source.role == "own" else source.role.title()
        lines += section(title, fact_lines(_source_facts(source, job.timezone), width), width)
    watched: list[Fact] = [("Logs", path) for path in job.logs]
    if job.lock:
        watched.append(("Lock", f"{job.lock.path} ({job.lock.kind})"))
    watched.append(("Process", job.process))
    lines += section("Also watched", fact_lines(watched, width), width)
    if not lines:
        return [BLANK, *wrap(styled("No files are named for this job, and it has no history yet.", "muted"), width)]
    return lines[1:]  # the first section needs no blank line above it


def _source_facts(source: SourceReport, zone: str) -> list[Fact]:
    """Return labelled values about a source, such as a ledger: its path, contents, inferred settings and problems."""
    facts: list[Fact] = [("Path", source.path), ("Holds", _source_contents(source))]
    if source.as_of:
        facts.append(("As of", styled(f"{exact_time(source.as_of, zone)}; it is busy", "warn")))
    inferred = [styled(f"{name}=", "muted") + styled(value) for name, value in source.inferred]
    facts.append(("Inferred", join_parts(inferred, "  ")))
    facts += [("Problem", styled(problem, "warn")) for problem in source.problems]
    return facts


def _source_contents(source: SourceReport) -> Line:
    """Draw a source's format and its number of records, or say that it can't be read."""
    if not source.readable:
        return styled("? can't be read", "warn")
    records = pluralize(source.records, "record")
    if source.format:
        return styled(f"{source.format}, {records}")
    return styled(records)
