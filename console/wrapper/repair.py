"""Before a run: resetting what has provably crashed, where that needs no force and the work is safe to repeat."""

from collections.abc import Mapping

from console.actions.engine import audit_and_apply
from console.actions.reset.plan import plan_reset
from console.host.locks import own_flock
from console.logs.run_logs import print_notice
from console.model.errors import RunrollError
from console.model.plan import PlanStatus, Request
from console.model.records import Run
from console.rules.repeat import unsafe_parts
from console.runner.work import work_for_run
from console.status.assessment import Assessment

ACTOR = "runroll run"


def reset_what_crashed(examined: Assessment, environment: Mapping[str, str], under_own_lock: bool) -> bool:
    """Whether anything may have changed. The rest is left for the operator, and the run goes on."""
    job = examined.evidence.job

    def safe(run: Run | None) -> bool:
        """An entry that is requeued may be taken up under a new key, where no checkpoint protects it."""
        if job.queue and unsafe_parts(job, new_key=True):
            return False
        return run is None or all(verdict.safe for verdict in work_for_run(examined, run, environment).decide_steps())

    proposal = plan_reset(examined, Request("reset", job.name, reason="it had crashed, and is safe to repeat"), safe)
    if proposal.plan.verdict is not PlanStatus.READY:
        return False
    try:
        with own_flock(None if under_own_lock else job.lock):
            audit_and_apply(proposal, examined, ACTOR)
    except (RunrollError, OSError) as error:
        print_notice(f"runroll: {job.name}: what crashed earlier could not be reset: {error}")
    return True
