"""Planning a mark. It stores a note, and changes no record and starts nothing."""

import time
from collections.abc import Iterator
from itertools import chain

from console.actions.planning import blocking_guard, doubting_guard, make_plan, passing_guard, without_changes
from console.actions.protocol import ActionContext, ActionResult, Proposal
from console.actions.rerun.choice import choose_work
from console.actions.rerun.guards import other_process_guards
from console.actions.rerun.plan import summarise_work
from console.actions.reset.guards import not_running_guard
from console.model.job import JobType
from console.model.notes import Mark, Signature
from console.model.plan import Change, Guard, Request
from console.model.records import SUCCESSES
from console.rules.claims import entries_in_processing
from console.rules.marks import describe_mark
from console.rules.open_slots import open_slots_by_finding
from console.runner.work import SlotWork
from console.schedule.schedule import schedule_of
from console.state.rows import storable
from console.status.assessment import Assessment
from console.text.words import as_sentence, dated_time, local_datetime, pluralize


def plan_mark(assessment: Assessment, request: Request) -> Proposal:
    """Plan to settle the slot that is asked for, or else the open one, or else the latest."""
    job, word = assessment.evidence.job, request.mark_as
    open_slots = _open_slots(assessment)
    work = choose_work(assessment, request.slot or _default_slot(assessment, open_slots), {})
    if work.slot is None and not work.attempts:
        nothing = blocking_guard("slot", "it has no fixed slots, and no run to mark")
        return without_changes(make_plan(request, "Nothing can be marked.", [nothing]))
    if why := _why_settled(assessment, work, word, open_slots):
        return without_changes(make_plan(request, why, slot=work.slot))

    slot = work.slot or work.attempts[-1].time
    before = work.attempts[-1].outcome.replace("_", " ") if work.attempts else "not run"
    change = Change("slot", local_datetime(int(slot), job.timezone).isoformat(), before, f"marked {word}")
    last_serial = max((run.serial or 0 for run in assessment.evidence.stored.reading.items), default=0)

    def apply(context: ActionContext) -> ActionResult:
        signature = Signature(context.actor, storable(request.reason), last_serial)
        context.store.add_notes(Mark(job.name, time.time(), word, signature, slot))
        return ActionResult(f"Marked {dated_time(slot, job.timezone)} as {word}. Nothing was started.")

    plan = make_plan(request, summarise_work(work), _guards(assessment, work), [change], slot=work.slot)
    return Proposal(plan, apply)


def _open_slots(assessment: Assessment) -> set[float]:
    judgement, schedule = assessment.judgement, schedule_of(assessment.evidence.job)
    slots = chain.from_iterable(open_slots_by_finding(judgement.report.findings, judgement.history, schedule))
    return {slot for slot in slots if schedule.latest(slot) == slot}


def _default_slot(assessment: Assessment, open_slots: set[float]) -> float | None:
    """Return a sequence's oldest open slot, or another job's newest. Return None if no slot is open."""
    pick = min if assessment.evidence.job.type is JobType.SEQUENCE else max
    return pick(open_slots, default=None)


def _why_settled(assessment: Assessment, work: SlotWork, word: str, open_slots: set[float]) -> str | None:
    """Say why the work needs no mark, or return None if it does."""
    if work.mark and work.mark.word == word and work.slot not in open_slots:
        return as_sentence(f"it is already {describe_mark(work.mark)}")
    if not work.attempts or work.attempts[-1].outcome not in SUCCESSES or work.slot in open_slots:
        return None
    findings = assessment.judgement.report.findings
    is_doubted = any(each.unresolved and each.run and each.run.time == work.attempts[-1].time for each in findings)
    return None if is_doubted else summarise_work(work)


def _guards(assessment: Assessment, work: SlotWork) -> Iterator[Guard]:
    """Block while the job runs, ask for force if it may be running or about to, and say what a mark leaves alone."""
    evidence, job = assessment.evidence, work.job
    yield not_running_guard(assessment)
    yield from other_process_guards(assessment, work)
    is_still_due = work.slot is not None and not work.attempts and assessment.at < work.slot + job.allowance
    if is_still_due and not evidence.wrapped and (job.scheduler or evidence.records):
        yield doubting_guard("overlap", "its scheduler may yet start this slot, and only `runroll run` obeys a mark")
    if entries := entries_in_processing(evidence):
        count = pluralize(len(entries), "entry stays", "entries stay")
        advice = f"if the work did land, see `runroll reset {job.name} --to done`"
        yield passing_guard("queue", f"{count} in processing; {advice}")
