"""One job in full, as text."""

from collections import Counter
from collections.abc import Sequence

from console.model.board import JobDetail
from console.model.plan import ProbeResult, Verification
from console.model.records import Entry, Outcome, Phase, Run, SourceReport
from console.model.states import OUTCOMES, STATES
from console.model.verdict import Finding, Slot
from console.schedule.schedule import explain_schedule
from console.text.sanitizing import sanitize
from console.text.words import dated_time, exact_time, format_duration, pluralize, relative_time
from console.views.board import describe_finding
from console.views.labels import job_labels
from console.views.queue import backlog_phrases
from console.views.series import describe_progress
from console.views.table import align_columns

MOST_ROWS = 30
MOST_STATUSES = 8
PROBE_WORDS = {True: "done", False: "not done", None: "unknown"}


def show_text(detail: JobDetail, now: float, verification: Verification | None) -> str:
    """Return what `show` prints: the job's state and settings, then a section for each kind of record that it has."""
    zone = detail.job.timezone
    lines = [f"{STATES[detail.state].mark} {sanitize(detail.job.name)}: {detail.state}, {sanitize(detail.reason)}"]
    lines += align_columns(_fact_rows(detail, now, verification), "  ")
    lines += _section("Findings", [_finding_row(finding, zone) for finding in reversed(detail.findings)])
    lines += _section("Steps", _step_rows(detail, verification))
    lines += _section("Slots", [_slot_row(slot, zone) for slot in detail.slots])
    lines += _section("Runs", [_run_row(run, zone) for run in detail.runs])
    lines += _section("Open manifests", [_manifest_row(run) for run in detail.manifests])
    lines += _queue_section(detail.entries)
    if detail.sources:
        lines += ["", "Sources"]
    for source in detail.sources:
        lines += _source_lines(source)
    return "\n".join(lines)


def describe_probe(result: ProbeResult | None) -> str:
    """Say what a probe found, or that there is none."""
    if result is None:
        return "no probe"
    return f"{PROBE_WORDS[result.done]}: {result.message}"


def _section(title: str, rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a blank line, the title and the last MOST_ROWS rows in columns, or no lines if there are no rows."""
    if not rows:
        return []
    if len(rows) > MOST_ROWS:
        title += f" (the last {MOST_ROWS} of {len(rows):,}; --json lists all)"
    return ["", title, *align_columns(rows[-MOST_ROWS:], "  ")]


def _fact_rows(detail: JobDetail, now: float, verification: Verification | None) -> list[tuple[str, str]]:
    """Return a label and a value for each setting or time that the job has."""
    job, zone = detail.job, detail.job.timezone
    facts = job_labels(job) | {"Schedule": f"{explain_schedule(job.schedule)} ({zone})"}
    if job.scheduler:
        facts["Scheduler"] = job.scheduler.ref
    facts["After"] = ", ".join(job.after)
    facts["Retries"] = str(job.retries or "")
    facts["User"] = job.user
    if detail.wrapped:
        facts["User"] += ", wrapped by runroll run"
    if detail.next_slot:
        facts["Next"] = f"{exact_time(detail.next_slot, zone)}, {relative_time(detail.next_slot, now)}"
    if detail.pause:
        facts["Paused"] = f"since {exact_time(detail.pause.at, zone)}"
    if detail.series:
        facts[detail.series.action.capitalize()] = describe_progress(detail.series, zone, now)
    if detail.last_heartbeat:
        facts["Heartbeat"] = exact_time(detail.last_heartbeat, zone)
    if detail.usual:
        facts["Usually"] = format_duration(detail.usual)
    if detail.queue:
        facts["Queue"] = ", ".join(backlog_phrases(detail.queue, now))
    if job.runnable:
        facts["Safety"] = f"{job.safety} {job.safety_note}"
    if verification:
        facts["Output"] = f"{describe_probe(verification.job)} (for {dated_time(verification.slot, zone)})"
    return [(label, value) for label, value in facts.items() if value]


def _finding_row(finding: Finding, zone: str) -> list[str]:
    if finding.open:
        status = "open"
    elif finding.acked:
        status = "acked"
    else:
        status = "closed"
    return [status, finding.kind, exact_time(finding.at, zone), describe_finding(finding)]


def _step_rows(detail: JobDetail, verification: Verification | None) -> list[list[str]]:
    """Return each step's name and safety and, if its probes were asked, what they found."""
    if verification is None or not verification.steps:
        return [[step.name, step.safety] for step in detail.job.steps]
    results = dict(verification.steps)
    return [[step.name, step.safety, describe_probe(results[step.name])] for step in detail.job.steps]


def _slot_row(slot: Slot, zone: str) -> list[str]:
    return [exact_time(slot.scheduled, zone), _outcome_cell(slot.outcome), slot.reason]


def _run_row(run: Run, zone: str) -> list[str]:
    duration = "-" if run.duration is None else format_duration(run.duration)
    return [exact_time(run.time, zone), _outcome_cell(run.outcome), duration, run.id or "", _run_details(run)]


def _manifest_row(run: Run) -> list[str]:
    path = run.location.path if run.location else ""
    return [path, _run_details(run)]


def _outcome_cell(outcome: Outcome) -> str:
    return f"{OUTCOMES[outcome].mark} {outcome}"


def _run_details(run: Run) -> str:
    """List whatever else is known of a run: `exit 1, stage push, 3 items`."""
    details = []
    if run.outcome is Outcome.UNKNOWN and run.word is not None:
        details.append(f'says "{run.word}"')
    if run.exit_code:
        details.append(f"exit {run.exit_code}")
    if run.stage:
        details.append(f"stage {run.stage}")
    if run.entry:
        details.append(f"entry {run.entry}")
    if run.items is not None:
        details.append(pluralize(run.items, "item"))
    if run.actor:
        details.append(f"{run.trigger or 'closed'} by {run.actor}")
    if run.reason or run.proof:
        details.append(run.reason or run.proof)
    return ", ".join(details)


def _queue_section(entries: Sequence[Entry]) -> list[str]:
    """Count a queue's entries by status, and list the unfinished ones or, if there are none, all of them."""
    counts = Counter(entry.status for entry in entries).most_common(MOST_STATUSES)
    statuses = ", ".join(f"{count:,} {status}" for status, count in counts)
    unfinished = [entry for entry in entries if entry.phase is not Phase.OK]
    unfinished.sort(key=lambda entry: entry.phase is Phase.RUNNING)  # last, since a long section keeps its end
    rows = [(entry.id, entry.status) for entry in unfinished or entries]
    return _section(sanitize(f"Queue: {statuses}"), rows)


def _source_lines(source: SourceReport) -> list[str]:
    """Return the lines on one source: its role, path and record count, what was inferred, and any problems."""
    contents = f"{source.format or 'not read'}, {pluralize(source.records, 'record')}"
    lines = [sanitize(f"  {source.role}: {source.path} ({contents})")]
    if source.inferred:
        inferred = ", ".join(f"{name} = {value}" for name, value in source.inferred)
        lines.append(sanitize(f"    inferred: {inferred}"))
    lines += [f"    problem: {sanitize(problem)}" for problem in source.problems]
    return lines
