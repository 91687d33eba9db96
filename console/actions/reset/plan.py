"""Planning a reset: entries that a dead run left in processing go back to waiting, and what it left open is closed."""

from collections.abc import Callable, Iterator
from functools import cache, partial

from console.actions.planning import blocking_guard, make_plan
from console.actions.protocol import Proposal
from console.actions.reset.among_workers import choose_among_workers, describe_entries_left
from console.actions.reset.apply import apply_reset
from console.actions.reset.guards import WORKED_AGAIN_GUARD, reset_guards, unsafe_claimants
from console.actions.reset.leftovers import (
    EntryMove,
    Leftover,
    MergedRuns,
    UnclosedRun,
    find_entries_to_move,
    find_unclosed_runs,
)
from console.actions.reset.mend import plan_mending
from console.actions.reset.source_guards import source_guards
from console.actions.reset.word_guards import word_guards
from console.model.plan import Change, Guard, Request
from console.model.records import Entry, Liveness, Phase, Run
from console.rules.claims import Claims
from console.rules.findings.failed_runs import describe_failure
from console.status.assessment import Assessment
from console.text.words import as_sentence, short_time

SafetyCheck = Callable[[Run | None], bool]  # whether a run's work is safe to repeat; given None if the run is unknown
PHASE_WORDS = {Phase.RUNNING: "still in processing", Phase.FAILED: "failed", Phase.WAITING: "waiting"}


def plan_reset(
    assessment: Assessment,
    request: Request,
    is_safe_to_repeat: SafetyCheck | None = None,
    *,
    only: frozenset[Change] | None = None,
) -> Proposal:
    """Plan to reset the entries in processing and the open runs that the job has left behind.

    An automatic reset passes `is_safe_to_repeat`, and then covers only what is proved dead and passes that check. If
    any file is half-written, the plan only mends the file. With `only`, it leaves out any other change.
    """
    if mending := plan_mending(assessment, request):
        return mending
    entries = list(find_entries_to_move(assessment, request))
    runs = list(find_unclosed_runs(assessment, request))
    if only is not None:
        entries = [move for move in entries if move.change in only]
        runs = [unclosed for unclosed in runs if unclosed.change in only]
    remarks: list[str] = []
    if assessment.evidence.job.is_worker and not request.entries:
        claimed = entries
        entries, runs = choose_among_workers(assessment, claimed, runs)
        remarks = describe_entries_left(claimed, entries)
    if is_safe_to_repeat:
        entries, runs = _only_dead_and_safe(assessment, entries, runs, is_safe_to_repeat)
    leftovers: list[Leftover] = [*entries, *runs]

    requeued = [move.entry for move in entries] if request.new_phase is Phase.WAITING else []
    guards = list(reset_guards(assessment, leftovers, requeued))
    if is_safe_to_repeat:  # which has judged the steps, knowing the key that the entries will be taken up under
        guards = [guard for guard in guards if guard.name != WORKED_AGAIN_GUARD]
    guards += word_guards(assessment.evidence.job, request, entries)
    guards += source_guards(request, leftovers)
    guards += _unknown_status_guards(assessment, request)

    changes = [leftover.change for leftover in leftovers]
    changes += filter(None, (move.claim_change for move in entries))
    plan = make_plan(request, _summary(assessment, request, entries, runs, remarks), guards, changes)
    return Proposal(plan, partial(apply_reset, assessment, request, entries, runs))


def _unknown_status_guards(assessment: Assessment, request: Request) -> Iterator[Guard]:
    """Block for each named entry whose status is not understood, since nothing says whether it should move."""
    named, job = set(request.entries), assessment.evidence.job
    for entry in assessment.judgement.report.entries:
        if entry.phase is Phase.UNKNOWN and entry.id in named:
            advice = f"`runroll show {job.name}` has the config line that says what it means"
            yield blocking_guard("status", f'entry {entry.id} is "{entry.status}", which is not understood; {advice}')


def _only_dead_and_safe(
    assessment: Assessment, entries: list[EntryMove], runs: list[UnclosedRun], is_safe_to_repeat: SafetyCheck
) -> tuple[list[EntryMove], list[UnclosedRun]]:
    """Return the entries and runs whose owner is proved dead, and whose work is safe to repeat whoever began it."""
    claims, merged_runs = Claims(assessment.evidence, assessment.judgement.history), MergedRuns(assessment)

    @cache  # it may ask probes, and one run may have claimed many entries
    def is_safe(record: Run | None) -> bool:
        return is_safe_to_repeat(record and merged_runs.run_of(record))

    def may_requeue(move: EntryMove) -> bool:
        if move.liveness is not Liveness.DEAD or not is_safe(claims.claimant(move.entry)):
            return False
        return not unsafe_claimants(assessment, claims, move.entry)

    safe_entries = list(filter(may_requeue, entries))
    safe_runs = [unclosed for unclosed in runs if unclosed.liveness is Liveness.DEAD and is_safe(unclosed.run)]
    return safe_entries, safe_runs


def _summary(
    assessment: Assessment, request: Request, entries: list[EntryMove], runs: list[UnclosedRun], remarks: list[str]
) -> str:
    """Say in a sentence what has been left behind, and which of the named entries stay as they are."""
    clauses = []
    if runs:
        clauses.append(_describe_latest_run(assessment, [unclosed.run for unclosed in runs]))
    clauses += _describe_entries([move.entry for move in entries])
    clauses += _describe_entries_that_stay(assessment, set(request.entries) - {move.entry.id for move in entries})
    return (
        as_sentence(", and ".join([*clauses, *remarks])) or "No entry is left in processing, and no run is left open."
    )


def _describe_entries(entries: list[Entry]) -> Iterator[str]:
    """Yield a clause about the entries of each phase, like "entry t-142 is still processing"."""
    for phase, words in PHASE_WORDS.items():
        found = [entry for entry in entries if entry.phase is phase]
        if len(found) > 1:
            yield f"{len(found):,} entries are {words}"
        elif found and phase is Phase.RUNNING:
            yield f"entry {found[0].id} is still {found[0].status}"
        elif found:
            yield f"entry {found[0].id} is {words}"


def _describe_entries_that_stay(assessment: Assessment, ids: set[str]) -> Iterator[str]:
    """Yield a clause about the entries that were named and that the reset does not move, if there are any."""
    entries = [entry for entry in assessment.judgement.report.entries if entry.id in ids]
    if len(entries) == 1:
        yield f"entry {entries[0].id} stays {entries[0].status or entries[0].phase}"
    elif entries:
        yield f"{len(entries):,} of those named stay as they are"


def _describe_latest_run(assessment: Assessment, records: list[Run]) -> str:
    """Say what became of the latest open run. Of two records from the same moment, use one that names its stage."""
    run = max(records, key=lambda record: (record.time // 5, record.stage is not None))
    when = short_time(run.time, assessment.evidence.job.timezone, assessment.at)
    if run.liveness is Liveness.DEAD:
        return f"the run of {when} {describe_failure(run)}"
    return f"the run of {when} is still open, with no sign of life"
