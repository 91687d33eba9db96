"""The JSON that scripts read. Fields are only ever added; times are UTC; lists of slots and runs are oldest first.

A struct whose fields are just what is documented, such as a guard, goes into a document as it is.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from console.model.board import Board, JobDetail, JobSummary
from console.model.hosts import HostStatus
from console.model.notes import Mark, Pause
from console.model.plan import AuditEntry, Plan, ProbeResult, Verification
from console.model.queue import QueueFigures
from console.model.records import Beat, Run, SourceReport
from console.model.series import SeriesProgress
from console.model.verdict import Finding, Outage, Slot
from console.text.sanitizing import sanitize
from console.text.words import iso

VERSION = 1

Document = dict[str, Any]


def dumps(document: Document) -> str:
    """Encode a document as indented JSON, with its version first and every string sanitized."""
    encoded = msgspec.json.encode({"version": VERSION, **_sanitized(document)})
    return msgspec.json.format(encoded).decode()


def _sanitized(value: Any) -> Any:
    """Return a copy of a value with every string in it sanitized. Enums are our own words, and are left alone."""
    if type(value) is str:
        return sanitize(value, multiline=True)
    if type(value) is dict:
        return {key: _sanitized(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_sanitized(item) for item in value]
    if isinstance(value, msgspec.Struct):
        return _sanitized(asdict(value))
    return value


def optional_iso(time: float | None) -> str | None:
    """Format a time as ISO 8601, or return None if there is none."""
    return None if time is None else iso(time)


def status_document(board: Board) -> Document:
    """Return what `status --json` prints."""
    return {
        "at": iso(board.at),
        "since": iso(board.since),
        "host": board.host,
        "hosts": [host_document(host) for host in board.hosts],
        "jobs": [job_document(summary, board) for summary in board.jobs],
        "outages": [_outage_document(outage) for outage in board.outages],
        "problems": [problem.message for problem in board.problems],
    }


def host_document(host: HostStatus) -> Document:
    """Return another host as `status --json` lists it."""
    return {
        "name": host.name,
        "state": host.state,
        "reason": host.reason,
        "as_of": optional_iso(host.as_of),
        "version": host.version,
        "tags": host.tags,
    }


def job_document(summary: JobSummary, board: Board) -> Document:
    """Return one job as `status --json` lists it."""
    return {
        "name": summary.job.name,
        "host": board.host_of(summary.job.name),
        "state": summary.state,
        "reason": summary.reason,
        "description": summary.job.description or None,
        "owner": summary.job.owner or None,
        "runbook": summary.job.runbook or None,
        "tags": summary.job.tags,
        "scheduler": summary.job.scheduler.kind if summary.job.scheduler else None,
        "queue": _queue_document(summary.queue, board.at) if summary.queue else None,
        "next_slot": optional_iso(summary.next_slot),
        "last_run": optional_iso(summary.last_started),
        "last_heartbeat": optional_iso(summary.last_heartbeat),
        "as_of": optional_iso(summary.as_of),
        "blocks": summary.blocks,
        "findings": [_finding_document(finding) for finding in summary.findings],
        "pause": _pause_document(summary.pause) if summary.pause else None,
        "series": _series_document(summary.series) if summary.series else None,
    }


def show_document(detail: JobDetail, verification: Verification | None, board: Board) -> Document:
    """Return what `show --json` prints."""
    document = job_document(detail, board) | {
        "user": detail.job.user,
        "schedule": detail.job.schedule,
        "timezone": detail.job.timezone,
        "wrapped": detail.wrapped,
        "slots": [_slot_document(slot) for slot in detail.slots],
        "runs": [_run_document(run) for run in detail.runs],
        "entries": [{"id": entry.id, "status": entry.status} for entry in detail.entries],
        "heartbeats": [_beat_document(beat) for beat in detail.beats],
        "sources": [_source_document(source) for source in detail.sources],
    }
    if verification:
        document["verify"] = _verification_document(verification)
    return document


def plan_document(plan: Plan) -> Document:
    """Return what an action prints with `--json`."""
    return {
        "action": plan.request.action,
        "job": plan.request.job,
        "host": plan.host,
        "verdict": plan.status,
        "digest": plan.digest,
        "summary": plan.summary,
        "slot": optional_iso(plan.slot),
        "applied": plan.applied,
        "audit_id": plan.audit_id,
        "result": plan.result or None,
        "backup": plan.backup,
        "run_id": plan.run_id,
        "guards": plan.guards,
        "changes": plan.changes,
        "steps": [asdict(step) | {"probe": _probe_document(step.probe)} for step in plan.steps],
    }


def audit_document(entries: Sequence[AuditEntry]) -> Document:
    """Return what `audit --json` prints."""
    return {"entries": [asdict(entry) | {"at": iso(entry.at)} for entry in entries]}


def _outage_document(outage: Outage) -> Document:
    return {"start": iso(outage.start), "end": iso(outage.end), "jobs": outage.jobs, "message": outage.message}


def _queue_document(queue: QueueFigures, now: float) -> Document:
    counts: Counter[str] = Counter()
    for each in queue.counts:
        counts[sanitize(each.status)] += each.count
    wait = queue.oldest_wait(now)
    figures = {"waiting": queue.waiting, "failed": queue.failed, "oldest_wait": None if wait is None else round(wait)}
    return {"complete": queue.is_complete, "counts": dict(counts)} | (
        figures if queue.was_read else dict.fromkeys(figures)
    )


def _finding_document(finding: Finding) -> Document:
    return {
        "kind": finding.kind,
        "open": finding.open,
        "at": iso(finding.at),
        "count": finding.count,
        "message": finding.message,
        "evidence": finding.evidence,
        "until": optional_iso(finding.until),
        "acked": finding.acked,
        "marked": finding.marked,
        "scheduled": optional_iso(finding.scheduled),
        "actual": optional_iso(finding.actual),
        "decision": finding.decision or None,
        "cause": finding.cause.root if finding.cause else None,
    }


def _slot_document(slot: Slot) -> Document:
    return {
        "scheduled": iso(slot.scheduled),
        "started": optional_iso(slot.run.started) if slot.run else None,
        "outcome": slot.outcome,
        "late": slot.late,
        "reason": slot.reason or None,
        "mark": _mark_document(slot.mark) if slot.mark else None,
    }


def _mark_document(mark: Mark) -> Document:
    return {"as": mark.word, "user": mark.signature.actor, "reason": mark.signature.reason, "at": iso(mark.at)}


def _pause_document(pause: Pause) -> Document:
    return {"user": pause.actor, "reason": pause.reason, "since": iso(pause.at), "until": optional_iso(pause.until)}


def _series_document(progress: SeriesProgress) -> Document:
    return {
        "action": progress.action,
        "audit_id": progress.id,
        "total": progress.total,
        "done": progress.done,
        "slot": optional_iso(progress.current.slot) if progress.current else None,
        "expected_end": optional_iso(progress.expected_end),
        "exit_code": progress.exit_code,
        "result": progress.result or None,
    }


def _run_document(run: Run) -> Document:
    return {
        "id": run.id,
        "key": run.key,
        "slot": optional_iso(run.slot),
        "started": optional_iso(run.started),
        "ended": optional_iso(run.ended),
        "outcome": run.outcome,
        "exit_code": run.exit_code,
        "items": run.items,
        "stage": run.stage,
        "entry": run.entry,
        "trigger": run.trigger,
        "reason": run.reason or run.proof or None,
        "word": run.word,
        "user": run.actor,
        "log": run.log,
        "steps": [{"name": step.name, "outcome": step.outcome, "reason": step.reason or None} for step in run.steps],
    }


def _beat_document(beat: Beat) -> Document:
    return {"at": iso(beat.at), "origin": beat.origin, "ok": beat.ok, "detail": beat.detail}


def _source_document(source: SourceReport) -> Document:
    return {
        "role": source.role,
        "path": source.path,
        "format": source.format,
        "records": source.records,
        "problems": source.problems,
        "inferred": dict(source.inferred),
    }


def _verification_document(verification: Verification) -> Document:
    return {
        "slot": iso(verification.slot),
        "probe": _probe_document(verification.job),
        "steps": [{"name": name, "probe": _probe_document(result)} for name, result in verification.steps],
    }


def _probe_document(result: ProbeResult | None) -> Document | None:
    if result is None:
        return None
    return {"done": result.done, "message": result.message}
