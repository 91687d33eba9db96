"""The short text that names a plan, by which a confirmation is tied to it."""

from hashlib import sha256

from msgspec.structs import astuple, replace

from console.model.plan import GuardResult, Plan

DIGEST_LENGTH = 16


def with_digest(plan: Plan) -> Plan:
    """Return a plan with its digest, which covers what it would do, where, and which guards object.

    The wording of the summary and the guards is left out, since it holds ages that change by the second.
    """
    changes = sorted(ascii(astuple(change)) for change in plan.changes)
    steps = [(step.name, step.will) for step in plan.steps]
    objections = {f"{guard.name} {guard.result}" for guard in plan.guards if guard.result is not GuardResult.PASS}
    slot = None if plan.slot is None else float(plan.slot)
    meaning = (plan.host, plan.request.action, plan.request.job, slot, changes, steps, sorted(objections))
    return replace(plan, digest=sha256(ascii(meaning).encode()).hexdigest()[:DIGEST_LENGTH])
