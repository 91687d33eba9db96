"""One job in full, as text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from console.model.board import JobDetail
from console.model.plan import ProbeResult, Verification
from console.model.records import Outcome, Phase, Run
from console.model.states import OUTCOMES, STATES
from console.schedule.schedule import explain_schedule
from console.text.sanitizing import sanitize
from console.text.words import (
    dated_time,
    exact_time,
    format_duration,
    pluralize,
    relative_time,
)
from console.views.board import describe_finding
from console.views.table import align_columns

MOST_ROWS = 30


def describe_probe(finds: ProbeResult | None) -> str:
    if finds is None:
        return "no probe"
    return f"{ {True: 'done', False: 'not done', None: 'unknown'}[finds.done] }: {finds.message}"


def short_id(name: str) -> str:
    """A UUID's first part is enough to tell it by."""
    return name[:8] if len(name) == 36 and name.count("-") == 4 else name


def _outcome(outcome: Outcome) -> str:
    return f"{OUTCOMES[outcome].mark} {outcome}"


def _detail(run: Run) -> str:
    facts = (
        f'says "{run.word}"' if run.outcome is Outcome.UNKNOWN else None,
        f"exit {run.exit_code}" if run.exit_code else None,
        run.stage and f"stage {run.stage}",
        run.entry and f"entry {run.entry}",
        None if run.items is None else pluralize(run.items, "item"),
        run.actor and f"{run.trigger or 'closed'} by {run.actor}",
        run.reason or run.proof,
    )
    return ", ".join(filter(None, facts))


def _section(title: str, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        cut = f" (the last {MOST_ROWS} of {len(rows):,}; --json lists all)" if len(rows) > MOST_ROWS else ""
        yield from ("", title + cut, *align_columns(rows[-MOST_ROWS:], "  "))


def show_text(report: JobDetail, now: float, verified: Verification | None) -> str:
    job = report.job

    def at(time: float | None) -> str:
        return "-" if time is None else exact_time(time, job.timezone)

    facts = [
        ("Schedule", f"{explain_schedule(job.schedule)} ({job.timezone})"),
        ("Scheduler", job.scheduler.ref if job.scheduler else ""),
        ("User", job.user + (", wrapped by runroll run" if report.wrapped else "")),
        ("Next", f"{at(report.next_slot)}, {relative_time(report.next_slot, now)}" if report.next_slot else ""),
        ("Heartbeat", at(report.last_heartbeat) if report.last_heartbeat else ""),
        ("Usually", format_duration(report.usual) if report.usual else ""),
        ("Safety", f"{job.safety} {job.safety_note}" if job.runnable else ""),
        (
            "Output",
            f"{describe_probe(verified.job)} (for {dated_time(verified.slot, job.timezone)})" if verified else "",
        ),
    ]
    lines = [f"{STATES[report.state].mark} {sanitize(job.name)}: {report.state}, {sanitize(report.reason)}"]
    lines += align_columns([fact for fact in facts if fact[1]], "  ")
    findings = [
        ("open" if f.open else "acked" if f.acked else "closed", f.kind, at(f.at), describe_finding(f))
        for f in reversed(report.findings)
    ]
    lines += _section("Findings", findings)
    probes = dict(verified.steps) if verified else {}
    lines += _section(
        "Steps", [(s.name, s.safety, describe_probe(probes[s.name]) if probes else "") for s in job.steps]
    )
    lines += _section("Slots", [(at(slot.scheduled), _outcome(slot.outcome), slot.reason) for slot in report.slots])
    runs = [
        (
            at(run.time),
            _outcome(run.outcome),
            "-" if run.duration is None else format_duration(run.duration),
            run.id or "",
            _detail(run),
        )
        for run in report.runs
    ]
    lines += _section("Runs", runs)
    lines += _section(
        "Open manifests", [(run.location.path if run.location else "", _detail(run)) for run in report.manifests]
    )
    statuses = ", ".join(
        f"{count:,} {word}" for word, count in Counter(e.status for e in report.entries).most_common(8)
    )
    unfinished = sorted((e for e in report.entries if e.phase is not Phase.OK), key=lambda e: e.phase is Phase.RUNNING)
    lines += _section(
        sanitize(f"Queue: {statuses}"), [(entry.id, entry.status) for entry in unfinished or report.entries]
    )
    lines += ["", "Sources"] if report.sources else []
    for source in report.sources:
        lines.append(
            sanitize(
                f"  {source.role}: {source.path} ({source.format or 'not read'}, {pluralize(source.records, 'record')})"
            )
        )
        lines += (
            [sanitize("    inferred: " + ", ".join(f"{k} = {v}" for k, v in source.inferred))]
            if source.inferred
            else []
        )
        lines += [f"    problem: {sanitize(problem)}" for problem in source.problems]
    return "\n".join(lines)
