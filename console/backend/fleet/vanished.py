"""`ack web1:`, by which someone says that a host's jobs were meant to go. It is recorded here, not on the host."""

import time

from msgspec.structs import replace

from console.actions.digest import with_digest
from console.actions.planning import blocking_guard, make_plan
from console.backend.fleet.health import vanished_finding, vanished_jobs
from console.backend.fleet.memory import HostSeen, load_notes, note_key, save_notes
from console.backend.ssh.backend import SshBackend
from console.host.users import operator_name
from console.model.config import Config
from console.model.errors import UsageError
from console.model.hosts import remote_name, split_name
from console.model.plan import AuditEntry, Change, Plan, PlanStatus, Request
from console.state.writer import StateWriter
from console.text.words import pluralize


def plan_ack(config: Config, backend: SshBackend, request: Request) -> Plan:
    """Plan to forget the jobs that have vanished from a host."""
    return _propose(config, backend, request)[0]


def perform_ack(config: Config, backend: SshBackend, confirmed: Plan, reason: str) -> Plan:
    """Forget the jobs that have vanished from a host, if they are still those that were confirmed."""
    plan, note = _propose(config, backend, confirmed.request)
    if plan.digest != confirmed.digest or plan.status is not PlanStatus.READY or note is None:
        return replace(plan, result="Nothing was changed: things have moved on since that plan was made.")
    request, store = plan.request, StateWriter(config.state_dir)
    why = reason or request.reason
    intent = AuditEntry(0, time.time(), operator_name(), "ack", request.job, why, "started", changes=plan.changes)
    audit_id = store.record_intent(intent)
    save_notes(config, [note])
    result = f"Acknowledged: {plan.summary}"
    store.record_result(audit_id, result, None)
    return replace(plan, applied=True, audit_id=audit_id, result=result)


def _propose(config: Config, backend: SshBackend, request: Request) -> tuple[Plan, HostSeen | None]:
    """Return the plan, and the note that would take the place of the stored one."""
    host = backend.host
    if request.action != "ack" or request.mute_for is not None:
        raise UsageError(f"name one of the host's jobs, like {remote_name(host.name, 'JOB')}")
    seen = load_notes(config).get(note_key(host))
    names = vanished_jobs(backend.board(), seen)
    guards = [blocking_guard("readonly", "runroll is read-only here")] if config.readonly else []
    summary, changes = "No job has vanished.", []
    if seen and names:
        listed = ", ".join(split_name(name)[1] for name in names)
        summary = f"{pluralize(len(names), 'job')} vanished ({listed})."
        changes = [Change("finding", vanished_finding(host, names, 0).identity, "open", "acknowledged")]
        kept = tuple(sorted({*seen.sighting.jobs} - {*names}))
        seen = replace(seen, sighting=replace(seen.sighting, jobs=kept))
    return with_digest(replace(make_plan(request, summary, guards, changes), host=host.name)), seen
