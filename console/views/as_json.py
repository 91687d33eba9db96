"""The JSON that scripts read. Fields are only ever added; times are UTC; lists of slots and runs are oldest first."""

from collections.abc import Sequence
from typing import Any

import msgspec

from console.model.board import Board, JobDetail, JobSummary
from console.model.plan import AuditEntry, Change, Plan, ProbeResult, Verification
from console.model.records import Run
from console.model.verdict import Finding
from console.text.sanitizing import sanitize
from console.text.words import iso

Document = dict[str, Any]


def _safe(value: Any) -> Any:
    if type(value) is str:
        return sanitize(value, multiline=True)
    if type(value) is dict:
        return {key: _safe(item) for key, item in value.items()}
    return [_safe(item) for item in value] if type(value) in (list, tuple) else value


def dumps(document: Document) -> str:
    return msgspec.json.format(msgspec.json.encode({"version": 1, **_safe(document)})).decode()


def optional_iso(time: float | None) -> str | None:
    return None if time is None else iso(time)


def _finding(finding: Finding) -> Document:
    return {
        "kind": finding.kind,
        "open": finding.open,
        "at": iso(finding.at),
        "count": finding.count,
        "message": finding.message,
        "evidence": finding.evidence,
        "until": optional_iso(finding.until),
        "acked": finding.acked,
        "scheduled": optional_iso(finding.scheduled),
        "actual": optional_iso(finding.actual),
        "decision": finding.decision or None,
    }


def _run(run: Run) -> Document:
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


def job_document(report: JobSummary) -> Document:
    return {
        "name": report.job.name,
        "state": report.state,
        "reason": report.reason,
        "next_slot": optional_iso(report.next_slot),
        "last_run": optional_iso(report.last_started),
        "last_heartbeat": optional_iso(report.last_heartbeat),
        "as_of": optional_iso(report.as_of),
        "findings": list(map(_finding, report.findings)),
    }


def status_document(board: Board) -> Document:
    return {
        "at": iso(board.at),
        "since": iso(board.since),
        "host": board.host,
        "jobs": list(map(job_document, board.jobs)),
        "outages": [
            {"start": iso(each.start), "end": iso(each.end), "jobs": each.jobs, "message": each.message}
            for each in board.outages
        ],
        "problems": [problem.message for problem in board.problems],
    }


def _finds(finds: ProbeResult | None) -> Document | None:
    return None if finds is None else {"done": finds.done, "message": finds.message}


def show_document(report: JobDetail, verified: Verification | None) -> Document:
    document = job_document(report) | {
        "user": report.job.user,
        "schedule": report.job.schedule,
        "timezone": report.job.timezone,
        "wrapped": report.wrapped,
        "slots": [
            {
                "scheduled": iso(slot.scheduled),
                "started": optional_iso(slot.run.started if slot.run else None),
                "outcome": slot.outcome,
                "late": slot.late,
                "reason": slot.reason or None,
            }
            for slot in report.slots
        ],
        "runs": list(map(_run, report.runs)),
        "entries": [{"id": entry.id, "status": entry.status} for entry in report.entries],
        "heartbeats": [{"at": iso(b.at), "origin": b.origin, "ok": b.ok, "detail": b.detail} for b in report.beats],
        "sources": [
            {
                "role": source.role,
                "path": source.path,
                "format": source.format,
                "records": source.records,
                "problems": source.problems,
                "inferred": dict(source.inferred),
            }
            for source in report.sources
        ],
    }
    if verified:
        steps = [{"name": name, "probe": _finds(finds)} for name, finds in verified.steps]
        document["verify"] = {"slot": iso(verified.slot), "probe": _finds(verified.job), "steps": steps}
    return document


def _changes(changes: Sequence[Change]) -> list[Document]:
    return list(map(msgspec.structs.asdict, changes))


def plan_document(plan: Plan) -> Document:
    return {
        "action": plan.request.action,
        "job": plan.request.job,
        "host": plan.host,
        "verdict": plan.verdict,
        "summary": plan.summary,
        "slot": optional_iso(plan.slot),
        "applied": plan.applied,
        "audit_id": plan.audit_id,
        "result": plan.result or None,
        "backup": plan.backup,
        "run_id": plan.run_id,
        "guards": list(map(msgspec.structs.asdict, plan.guards)),
        "changes": _changes(plan.changes),
        "steps": [msgspec.structs.asdict(step) | {"probe": _finds(step.probe)} for step in plan.steps],
    }


def audit_document(entries: Sequence[AuditEntry]) -> Document:
    rows = [msgspec.structs.asdict(each) | {"at": iso(each.at), "changes": _changes(each.changes)} for each in entries]
    return {"entries": rows}
