"""Before a run: resetting what has provably crashed, where that needs no force and the work is safe to repeat."""

from collections.abc import Mapping

from console.actions.engine import audit_and_apply
from console.actions.reset.plan import plan_reset
from console.host.locks import own_flock
from console.logs.run_logs import print_notice
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.plan import PlanStatus, Request
from console.model.records import Run
from console.rules.repeat import unsafe_parts
from console.runner.work import work_for_run
from console.status.assessment import Assessment

ACTOR = "runroll run"  # in the audit


def reset_what_crashed(
    config: Config, assessment: Assessment, environment: Mapping[str, str], *, holds_own_lock: bool
) -> bool:
    """Reset what is dead and safe to repeat, and leave the rest to the operator. Return whether a reset was tried."""
    job = assessment.evidence.job

    def is_safe_to_repeat(run: Run | None) -> bool:
        if job.queue and unsafe_parts(job, new_key=True):
            return False  # a requeued entry may be taken up under a new key, where no checkpoint protects it
        if run is None:
            return True
        return all(decision.safe for decision in work_for_run(assessment, run, environment).decide_steps())

    request = Request("reset", job.name, reason="it had crashed, and is safe to repeat")
    proposal = plan_reset(assessment, request, is_safe_to_repeat)
    if proposal.plan.status is not PlanStatus.READY:
        return False
    try:
        with own_flock(None if holds_own_lock else job.lock):
            audit_and_apply(config, proposal, assessment, ACTOR)
    except (RunrollError, OSError) as error:
        print_notice(f"runroll: {job.name}: what crashed earlier could not be reset: {error}")
    return True
