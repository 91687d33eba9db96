"""Switching lingering on as part of a plan, for work that a logout would otherwise end."""

from msgspec.structs import replace

from console.actions.protocol import ActionContext, ActionResult, Proposal
from console.host.logout import enable_lingering
from console.model.plan import Change

_STARTS_WORK = ("start", "slot")  # kinds of change


def with_lingering(proposal: Proposal, user: str) -> Proposal:
    """Return a proposal that first switches lingering on for the user, and says so. One that starts no work is kept."""
    plan = proposal.plan
    if proposal.scheduler_verb or not any(change.kind in _STARTS_WORK for change in plan.changes):
        return proposal

    def apply(context: ActionContext) -> ActionResult:
        notice = f"Lingering is now on for {user}."
        if failure := enable_lingering(user):
            notice = f"`loginctl enable-linger {user}` failed: {failure}"
        result = proposal.apply(context)
        return result._replace(message=f"{result.message} {notice}")

    change = Change("lingering", user, "off", "on from now on, or logging out would end the work")
    return Proposal(replace(plan, changes=(*plan.changes, change)), apply)
