"""Planning a reset: entries that a dead run left in processing go back to waiting, and what it left open is closed."""

from collections.abc import Callable
from functools import cache, partial

from console.actions.planning import make_plan
from console.actions.protocol import Proposal
from console.actions.reset.apply import apply_reset
from console.actions.reset.guards import WORKED_AGAIN_GUARD, reset_guards, unsafe_claimants
from console.actions.reset.leftovers import (
    ClaimedEntry,
    Leftover,
    MergedRuns,
    UnclosedRun,
    find_claimed_entries,
    find_unclosed_runs,
)
from console.actions.reset.mend import plan_mending
from console.actions.reset.word_guards import word_guards
from console.model.plan import Request
from console.model.records import Liveness, Run
from console.rules.claims import Claims
from console.rules.findings.failed_runs import describe_failure
from console.status.assessment import Assessment
from console.text.words import as_sentence, short_time

SafetyCheck = Callable[[Run | None], bool]  # whether a run's work is safe to repeat; given None if the run is unknown


def plan_reset(assessment: Assessment, request: Request, is_safe_to_repeat: SafetyCheck | None = None) -> Proposal:
    """Plan to reset the entries in processing and the open runs that the job has left behind.

    An automatic reset passes `is_safe_to_repeat`, and then covers only what is proved dead and passes that check. If
    any file is half-written, the plan only mends the file.
    """
    if mending := plan_mending(assessment, request):
        return mending
    entries = list(find_claimed_entries(assessment, request))
    runs = list(find_unclosed_runs(assessment, request))
    if is_safe_to_repeat:
        entries, runs = _only_dead_and_safe(assessment, entries, runs, is_safe_to_repeat)
    leftovers: list[Leftover] = [*entries, *runs]

    requeued = [] if request.to_done else [claimed.entry for claimed in entries]
    guards = list(reset_guards(assessment, leftovers, requeued))
    if is_safe_to_repeat:  # which has judged the steps, knowing the key that the entries will be taken up under
        guards = [guard for guard in guards if guard.name != WORKED_AGAIN_GUARD]
    guards += word_guards(assessment.evidence.job, request, entries)

    changes = [leftover.change for leftover in leftovers]
    plan = make_plan(request, _summary(assessment, entries, runs), guards, changes)
    return Proposal(plan, partial(apply_reset, assessment, request, entries, runs))


def _only_dead_and_safe(
    assessment: Assessment, entries: list[ClaimedEntry], runs: list[UnclosedRun], is_safe_to_repeat: SafetyCheck
) -> tuple[list[ClaimedEntry], list[UnclosedRun]]:
    """Return the entries and runs whose owner is proved dead, and whose work is safe to repeat whoever began it."""
    claims, merged_runs = Claims(assessment.evidence, assessment.judgement.history), MergedRuns(assessment)

    @cache  # it may ask probes, and one run may have claimed many entries
    def is_safe(record: Run | None) -> bool:
        return is_safe_to_repeat(record and merged_runs.run_of(record))

    def may_requeue(claimed: ClaimedEntry) -> bool:
        if claimed.liveness is not Liveness.DEAD or not is_safe(claims.claimant(claimed.entry)):
            return False
        return not unsafe_claimants(assessment, claims, claimed.entry)

    safe_entries = list(filter(may_requeue, entries))
    safe_runs = [unclosed for unclosed in runs if unclosed.liveness is Liveness.DEAD and is_safe(unclosed.run)]
    return safe_entries, safe_runs


def _summary(assessment: Assessment, entries: list[ClaimedEntry], runs: list[UnclosedRun]) -> str:
    """Say in a sentence what has been left behind."""
    clauses = []
    if runs:
        clauses.append(_describe_latest_run(assessment, [unclosed.run for unclosed in runs]))
    if len(entries) == 1:
        clauses.append(f"entry {entries[0].entry.id} is still {entries[0].entry.status}")
    elif entries:
        clauses.append(f"{len(entries):,} entries are still in processing")
    return as_sentence(", and ".join(clauses)) or "No entry is left in processing, and no run is left open."


def _describe_latest_run(assessment: Assessment, records: list[Run]) -> str:
    """Say what became of the latest open run. Of two records from the same moment, use one that names its stage."""
    run = max(records, key=lambda record: (record.time // 5, record.stage is not None))
    when = short_time(run.time, assessment.evidence.job.timezone, assessment.at)
    if run.liveness is Liveness.DEAD:
        return f"the run of {when} {describe_failure(run)}"
    return f"the run of {when} is still open, with no sign of life"
