"""Finding a worker that should be up, and is not."""

from collections.abc import Iterator

from console.model.records import Liveness
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.findings import digest, unknown_finding
from console.text.words import as_sentence

NO_SIGN = "nothing shows whether it is up; give it a process, lock, heartbeat or scheduler, or wrap it"


class AbsentWorkerRule:
    """Finds a worker that is gone, or that nothing would show to be gone. A pause excuses it."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield at most one crashed or unknown finding."""
        job = facts.job
        if not job.is_worker or facts.history.pause or facts.activity.wait:
            return
        from console.rules.workers import worker_life

        liveness, proof = worker_life(facts.evidence, facts.history)
        if liveness is Liveness.DEAD:
            last_run = facts.last_run
            last_sign = max(facts.heartbeats.last or 0, (last_run.ended or last_run.time) if last_run else 0)
            began, subject = min(last_sign or facts.now, facts.now), digest(last_sign, facts.ack_period)
            yield Finding(State.CRASHED, True, began, "the worker is gone", as_sentence(proof), subject=subject)
        elif liveness is Liveness.UNPROVEN and not (job.heartbeat or facts.evidence.monitor_status):
            problem = f"nothing shows whether it is up: {proof}" if job.lock else NO_SIGN
            yield unknown_finding(problem, where=job.name, at=facts.earliest_sign(), ack_period=facts.ack_period)
