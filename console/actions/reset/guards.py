"""What stands between an operator and requeuing work that is still running, or already finished."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from console.actions.planning import blocking_guard, doubting_guard, passing_guard
from console.actions.reset.leftovers import EntryMove, Leftover, MergedRuns, UnclosedRun, entry_edit
from console.host.descendants import processes_of_run
from console.model.evidence import Evidence
from console.model.job import Job
from console.model.notes import EntryReset
from console.model.plan import Guard, GuardResult
from console.model.records import SUCCESSES, Entry, Liveness, Phase
from console.model.scheduler import command_line
from console.records import edits
from console.records.faults import UnreadableSourceError
from console.records.field_mapping import as_read_at
from console.records.stores import store_for
from console.rules.claims import Claims
from console.rules.entry_crashes import count_crashes
from console.rules.liveness import job_life
from console.rules.repeat import unsafe_sharers, unsafe_steps_started
from console.runner.work import live_runs
from console.state.reader import StateReader
from console.status.assessment import Assessment
from console.text.words import ordinal, pluralize, short_duration

SUSPICIOUS_CRASHES = 3  # on one entry, which then needs force
TOO_SOON = 60  # seconds until the scheduler's next start
OBSTACLES_SHOWN = 10
RUNS_SEARCHED = 20  # for processes that they left behind

# The names of guards that other planners look for.
READABLE_GUARD = "readable"
WORKED_AGAIN_GUARD = "worked again"
SHARED_QUEUE_GUARD = "shared queue"


def reset_guards(assessment: Assessment, leftovers: Sequence[Leftover], requeued: Sequence[Entry]) -> Iterator[Guard]:
    """Yield the guards on resetting these leftovers. `requeued` are the entries that would be worked on again."""
    is_worker = assessment.evidence.job.is_worker
    not_running = _not_held_guard(leftovers) if is_worker else not_running_guard(assessment, leftovers)
    yield not_running
    yield from _unreadable_queue_guards(assessment.evidence)
    if not leftovers or not_running.result is GuardResult.BLOCKED:
        return
    yield _proof_of_death_guard(assessment, leftovers)
    obstacles = list(islice(_write_obstacles(leftovers), OBSTACLES_SHOWN))
    for obstacle in obstacles or islice(_refused_edits(assessment.evidence.job, leftovers), OBSTACLES_SHOWN):
        yield blocking_guard("writable", obstacle)
    if requeued:
        yield from _requeue_guards(assessment, requeued)
    yield from _next_slot_guards(assessment)


def not_running_guard(assessment: Assessment, leftovers: Sequence[Leftover] = ()) -> Guard:
    """Block while a run, a leftover's owner, or the job's lock or process shows that the job is alive."""
    proofs = [run.proof for run in live_runs(assessment)]
    proofs += [leftover.proof for leftover in leftovers if leftover.liveness is Liveness.ALIVE]
    liveness, proof = job_life(assessment.evidence.job, assessment.evidence.process_evidence)
    if liveness is Liveness.ALIVE:
        proofs.append(proof)
    if wait := assessment.judgement.facts.activity.wait:
        proofs.append(f"its wrapper, process {wait.wrapper.pid}, is alive: {wait.reason}")
    if proofs:
        return blocking_guard("not running", proofs[0])
    return passing_guard("not running", "no run is live and no lock is held")


def _not_held_guard(leftovers: Sequence[Leftover]) -> Guard:
    """Block if a live worker holds any of the leftovers. Other workers may go on with their own entries."""
    for leftover in leftovers:
        if leftover.liveness is Liveness.ALIVE:
            return blocking_guard("not held", f"{leftover.change.kind} {leftover.change.subject}: {leftover.proof}")
    return passing_guard("not held", "no worker that is known to be alive holds any of it")


def _unreadable_queue_guards(evidence: Evidence) -> Iterator[Guard]:
    """Block on the first queue that can't be read as it is now."""
    for report in (queue.report for queue in evidence.queues):
        if not report.readable or report.as_of:
            problem = report.problems[0] if report.problems else "it is being written"
            yield blocking_guard(READABLE_GUARD, f"{report.path}: {problem}")
            return


def _proof_of_death_guard(assessment: Assessment, leftovers: Sequence[Leftover]) -> Guard:
    """Return a guard that needs force if there is any doubt that the run behind the leftovers has died."""
    if doubt := next(_doubts_about_death(assessment, leftovers), None):
        return doubting_guard("proof of death", doubt)
    return passing_guard("proof of death", leftovers[-1].proof)


def _doubts_about_death(assessment: Assessment, leftovers: Sequence[Leftover]) -> Iterator[str]:
    """Yield each reason to think that the work may still be going, or may have ended well."""
    evidence = assessment.evidence
    for leftover in leftovers:
        if leftover.liveness is Liveness.UNPROVEN:
            yield f"{leftover.change.kind} {leftover.change.subject}: {leftover.proof}"
    yield from _doubts_from_bad_lines(leftovers)
    for reading in evidence.records[: len(evidence.job.manifests)]:
        if reading.report.problems:
            yield f"a live run could be hidden in {reading.report.path}: {reading.report.problems[0]}"
    if not any(leftover.names_a_process for leftover in leftovers):
        yield from _doubts_from_background_processes(assessment)


def _doubts_from_bad_lines(leftovers: Sequence[Leftover]) -> Iterator[str]:
    """Yield a message for each JSON Lines entry that is followed by an unreadable line, which may mark it done."""
    last_bad_line_of = cache(lambda format, path: store_for(format).last_bad_line(path))
    for leftover in leftovers:
        if not isinstance(leftover, EntryMove):
            continue
        path = leftover.location.path
        try:
            number = last_bad_line_of(leftover.location.format, path)
        except (OSError, UnreadableSourceError):
            yield f"{path} could not be read again"
            return
        if number is not None and number > int(leftover.location.address[0]):
            yield f"line {number + 1} of {path} can't be read, and may be about entry {leftover.entry.id}"


def _doubts_from_background_processes(assessment: Assessment) -> Iterator[str]:
    """Yield a message for each recent run that left a live process, since that process may be doing the work."""
    going = {run.id for run in live_runs(assessment)}  # a worker's
    wrapped_runs = [run for run in assessment.evidence.stored.reading.items if run.group and run.id not in going]
    for run in wrapped_runs[-RUNS_SEARCHED:]:
        if alive := processes_of_run(run):
            yield f"run {run.id} has ended, but process {alive[0].pid}, which it started, still lives"


def _write_obstacles(leftovers: Sequence[Leftover]) -> Iterator[str]:
    """Say, for each change that we can't make, why not and how to make it by hand."""
    writable = set()  # each file is asked about once, as it may hold thousands of leftovers
    for leftover in leftovers:
        source, location = leftover.source, leftover.location
        if source is None or location is None or (source, location.path) in writable:
            continue
        obstacle = edits.why_read_only(source, location)
        if not obstacle:
            writable.add((source, location.path))
            continue
        change = leftover.change
        if source.reset_command:
            yield f"{obstacle}. By hand, with RUNROLL_ENTRY={change.subject}: {command_line(source.reset_command)}"
            continue
        field = f"the {location.status_field or 'status'} of {change.kind} {change.subject} in {change.path}"
        yield f'{obstacle}. By hand: change {field} from "{change.before}" to "{change.after}"'


def _refused_edits(job: Job, leftovers: Sequence[Leftover]) -> Iterator[str]:
    """Say which files are written in a way that we can't change exactly."""
    for source in job.queue:
        moves = [each for each in leftovers if isinstance(each, EntryMove) and each.source == source]
        if moves:
            yield from edits.refusals(entry_edit(moves), [edits.EntryEdit.target(each.entry) for each in moves], job)
    for source in job.manifests:
        runs = [each.run for each in leftovers if isinstance(each, UnclosedRun) and each.source == source]
        if runs:
            edit = edits.ManifestEdit(as_read_at(source, runs[0].location), runs[0].time)
            yield from edits.refusals(edit, list(map(edit.target, runs)), job)


def _requeue_guards(assessment: Assessment, entries: Sequence[Entry]) -> Iterator[Guard]:
    """Yield the guards on having these entries worked on a second time."""
    if sign := _sign_of_completion(assessment, entries):
        yield doubting_guard("not finished", f"{sign}; if the work did land, reset it to done")
    yield from _queued_twice_guards(assessment, entries)
    yield _worked_again_guard(assessment, entries)
    yield from shared_queue_guards(assessment, entries, only_with_steps=True)
    if assessment.evidence.stored.reading.report.readable:
        yield _repeated_crashes_guard(assessment, entries)


def _sign_of_completion(assessment: Assessment, entries: Sequence[Entry]) -> str | None:
    """Describe the first sign that one of the entries was in fact completed, or return None if there is no sign."""
    last_runs = {run.entry: run for run in assessment.judgement.history.runs}
    queues = assessment.evidence.queues
    done = {entry.id: entry for queue in queues for entry in queue.items if entry.phase is Phase.OK}
    for entry in entries:
        run = last_runs.get(entry.id)
        if run and run.outcome in SUCCESSES and (entry.since or 0) <= (run.ended or run.time):
            return f"the last run on entry {entry.id} succeeded"
        if entry.id in done:
            return f"entry {entry.id} is also in the queue as {done[entry.id].status}"
    return None


def _worked_again_guard(assessment: Assessment, entries: Sequence[Entry]) -> Guard:
    """Ask for force if a step that had started on one of these entries is not safe to do a second time."""
    job = assessment.evidence.job
    if not job.steps:
        which = "the entry" if len(entries) == 1 else "each entry"
        return passing_guard(WORKED_AGAIN_GUARD, f"{which} will be worked again from the start")
    claims, merged_runs = Claims(assessment.evidence, assessment.judgement.history), MergedRuns(assessment)
    for entry in entries:
        claimant = claims.claimant(entry)
        if unsafe_steps := unsafe_steps_started(job, claimant and merged_runs.run_of(claimant)):
            started = "had started" if claimant else "may have started"
            doubt = f"step {unsafe_steps[-1]} {started} on entry {entry.id}, and nothing says that it is safe to repeat"
            return doubting_guard(WORKED_AGAIN_GUARD, f"{doubt}; if the work did land, reset it to done")
    return passing_guard(WORKED_AGAIN_GUARD, "every step that had started is safe to repeat")


def unsafe_claimants(assessment: Assessment, claims: Claims, entry: Entry) -> list[Job]:
    """Return the other jobs that may have been working on the entry, and are not safe to repeat."""
    sharers = unsafe_sharers(assessment.evidence.job)
    if not sharers or claims.is_named(entry):
        return []
    visible_entries = assessment.evidence.process_evidence.shared_entries
    return [job for job in sharers if job.name not in visible_entries or entry.location in visible_entries[job.name]]


def shared_queue_guards(assessment: Assessment, entries: Sequence[Entry], *, only_with_steps: bool) -> Iterator[Guard]:
    """Ask for force where an entry may be the half-done work of another job, which is not safe to repeat."""
    claims = Claims(assessment.evidence, assessment.judgement.history)
    for entry in entries:
        for job in unsafe_claimants(assessment, claims, entry):
            if job.steps or not only_with_steps:
                doubt = f"{job.name} may have started on entry {entry.id}, and nothing says that it is safe to repeat"
                yield doubting_guard(SHARED_QUEUE_GUARD, doubt)
                return


def _repeated_crashes_guard(assessment: Assessment, entries: Sequence[Entry]) -> Guard:
    """Ask for force if the job keeps crashing on one of these entries."""
    job = assessment.evidence.job
    resets = StateReader(job.state_dir).notes(job.name, EntryReset)
    abandoned = {entry.id for entry in entries if entry.phase is Phase.RUNNING}
    counts = count_crashes(entries, assessment.judgement.history.runs, resets, abandoned)
    entry_id = max(counts, key=counts.__getitem__)
    count = counts[entry_id]
    if entry_id in abandoned:
        evidence = f"this is the {ordinal(count) if count > 1 else 'first'} crash on entry {entry_id}"
        way_out = ", and a reset to failed sets it aside"
    else:
        way_out = ""
        evidence = f"entry {entry_id} has {pluralize(count, 'crash', 'crashes')} on record"
    if count >= SUSPICIOUS_CRASHES:
        return doubting_guard("repeated crashes", f"{evidence}; the entry itself may be the cause{way_out}")
    return passing_guard("repeated crashes", evidence)


def _queued_twice_guards(assessment: Assessment, entries: Sequence[Entry]) -> Iterator[Guard]:
    """Ask for force if a failed entry's id would then be waiting twice, as when a producer has added it again."""
    queued = [entry for entry in assessment.judgement.report.entries if entry.phase is Phase.WAITING]
    counts = Counter(entry.id for entry in (*queued, *entries))
    for entry in entries:
        if entry.phase is Phase.FAILED and counts[entry.id] > 1:
            yield doubting_guard("queued once", f"entry {entry.id} would be in the queue {counts[entry.id]} times")
            return


def _next_slot_guards(assessment: Assessment) -> Iterator[Guard]:
    """Ask for force if the scheduler is about to start a job that our lock does not keep out."""
    seconds = seconds_to_unlocked_start(assessment)
    if seconds is None:
        return
    evidence = f"the next slot is {short_duration(seconds)} away"
    if seconds < TOO_SOON:
        yield doubting_guard("next slot", f"{evidence}, and the job does not take runroll's lock")
    else:
        yield passing_guard("next slot", evidence)


def seconds_to_unlocked_start(assessment: Assessment) -> float | None:
    """Return how long it is until the scheduler starts the job without our lock, or None if it will not."""
    next_slot = assessment.judgement.report.next_slot
    if assessment.evidence.wrapped or next_slot is None or next_slot < assessment.at:
        return None
    return next_slot - assessment.at
