"""What stands between an operator and requeuing work that is still running, or already finished."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from console.actions.engine import guard
from console.actions.reset.leftovers import Leftover, Requeue, whole_runs
from console.host.descendants import processes_of_run
from console.model.job import Job
from console.model.notes import EntryReset
from console.model.plan import Guard, GuardResult
from console.model.records import SUCCESSES, Entry, Liveness, Outcome, Phase
from console.records import edits
from console.records.edits.jsonfiles import last_bad_line
from console.records.faults import UnreadableSourceError
from console.rules.claims import Claims
from console.rules.liveness import job_life
from console.rules.repeat import unsafe_sharers, unsafe_steps_started
from console.runner.work import live_runs
from console.state.reader import StateReader
from console.status.assessment import Assessment
from console.text.words import ordinal, short_duration

CRASHES_TO_ASK = 3
TOO_SOON = 60
OBSTACLES_SHOWN = 10
RUNS_SEARCHED = 20  # for processes that they left behind
UNREADABLE = "readable"  # the name of the guard that a queue fails when it can't be read
STEPS_AGAIN = "worked again"
SHARED = "shared queue"


def reset_guards(examined: Assessment, leftovers: Sequence[Leftover], again: Sequence[Entry]) -> Iterator[Guard]:
    """`again` are the entries that would be worked on once more."""
    yield (idle := not_running(examined, leftovers))
    reports = (queue.report for queue in examined.evidence.queues)
    if blind := next((report for report in reports if not report.readable or report.as_of), None):
        yield Guard(UNREADABLE, GuardResult.BLOCKED, f"{blind.path}: {(*blind.problems, 'it is being written')[0]}")
    if not leftovers or idle.result is GuardResult.BLOCKED:
        return

    yield guard("proof of death", leftovers[-1].proof, next(_doubts(examined, leftovers), None))
    for advice in islice(_obstacles(leftovers), OBSTACLES_SHOWN):
        yield Guard("writable", GuardResult.BLOCKED, advice)
    if again and (finished := _finished(examined, again)):
        yield Guard("not finished", GuardResult.NEEDS_FORCE, f"{finished}; if the work did land, reset it to done")
    if again:
        yield _steps_again(examined, again)
        yield from shared_queue_guards(examined, again, only_with_steps=True)
    if again and examined.evidence.own.reading.report.readable:
        yield _repeated_crashes(examined, again)
    if (wait := next_start(examined)) is not None:
        told = f"the next slot is {short_duration(wait)} away"
        yield guard("next slot", told, f"{told}, and the job does not take runroll's lock" if wait < TOO_SOON else None)


def not_running(examined: Assessment, leftovers: Sequence[Leftover]) -> Guard:
    signs = [(Liveness.ALIVE, run.proof) for run in live_runs(examined)] + [
        (each.life, each.proof) for each in leftovers
    ]
    signs.append(job_life(examined.evidence.job, examined.evidence.signs))
    live = next((proof for life, proof in signs if life is Liveness.ALIVE), None)
    return guard("not running", "no run is live and no lock is held", live, GuardResult.BLOCKED)


def next_start(examined: Assessment) -> float | None:
    """Seconds until the scheduler starts a job that does not ask for our lock."""
    upcoming = examined.judged.report.next_slot
    if examined.evidence.wrapped or upcoming is None or upcoming < examined.at:
        return None
    return upcoming - examined.at


def _doubts(examined: Assessment, leftovers: Sequence[Leftover]) -> Iterator[str]:
    evidence = examined.evidence
    for each in leftovers:
        if each.life is Liveness.UNPROVEN:
            yield f"{each.change.kind} {each.change.subject}: {each.proof}"
    yield from _hidden_changes(leftovers)
    for reading in evidence.records[: len(evidence.job.manifests)]:
        if reading.report.problems:
            yield f"a live run could be hidden in {reading.report.path}: {reading.report.problems[0]}"
    if not any(each.names_a_process for each in leftovers):  # then the work may be with a run's background process
        for run in [run for run in evidence.own.reading.items if run.group][-RUNS_SEARCHED:]:
            if alive := processes_of_run(run):
                yield f"run {run.id} has ended, but process {alive[0].pid}, which it started, still lives"


def _hidden_changes(leftovers: Sequence[Leftover]) -> Iterator[str]:
    """Find an entry of a JSON Lines queue that is followed by a bad line, which may say that it is done."""
    bad_line = cache(last_bad_line)
    for each in leftovers:
        if not isinstance(each, Requeue) or each.location.format != "jsonl":
            continue
        path = each.location.path
        try:
            number = bad_line(path)
        except (OSError, UnreadableSourceError):
            yield f"{path} could not be read again"
            return
        if number is not None and number > int(each.location.address[0]):
            yield f"line {number + 1} of {path} can't be read, and may be about entry {each.entry.id}"


def _obstacles(leftovers: Sequence[Leftover]) -> Iterator[str]:
    """For each change that we can't make, why not, and how to make it by hand."""
    clear = set()  # files, of which one may hold thousands of these
    for each in leftovers:
        if not (each.source and each.location) or (each.source, each.location.path) in clear:
            continue
        if not (obstacle := edits.why_read_only(each.source, each.location)):
            clear.add((each.source, each.location.path))
        else:
            change = each.change
            what = f"the {each.location.status_field or 'status'} of {change.kind} {change.subject} in {change.path}"
            yield f'{obstacle}. By hand: change {what} from "{change.before}" to "{change.after}"'


def _finished(examined: Assessment, entries: Sequence[Entry]) -> str | None:
    """Any sign that one of these was in fact completed."""
    latest = {run.entry: run for run in examined.judged.past.runs}
    done = {each.id: each for queue in examined.evidence.queues for each in queue.items if each.phase is Phase.OK}
    for entry in entries:
        run = latest.get(entry.id)
        if run and run.outcome in SUCCESSES and (entry.since or 0) <= (run.ended or run.time):
            return f"the last run on entry {entry.id} succeeded"
        if entry.id in done:
            return f"entry {entry.id} is also in the queue as {done[entry.id].status}"
    return None


def _steps_again(examined: Assessment, entries: Sequence[Entry]) -> Guard:
    """Check that no step which had started on these entries is unsafe to do a second time."""
    job = examined.evidence.job
    if not job.steps:
        what = "the entry" if len(entries) == 1 else "each entry"
        return Guard(STEPS_AGAIN, GuardResult.PASS, f"{what} will be worked again from the start")
    claims, whole = Claims(examined.evidence, examined.judged.past), whole_runs(examined)
    for entry in entries:
        run = claims.claimant(entry)
        if risky := unsafe_steps_started(job, run and whole(run)):
            had = "had" if run else "may have"
            doubt = f"step {risky[-1]} {had} started on entry {entry.id}, and nothing says that it is safe to repeat"
            return Guard(STEPS_AGAIN, GuardResult.NEEDS_FORCE, f"{doubt}; if the work did land, reset it to done")
    return Guard(STEPS_AGAIN, GuardResult.PASS, "every step that had started is safe to repeat")


def unsafe_claimants(examined: Assessment, claims: Claims, entry: Entry) -> list[Job]:
    """Return the other jobs that may have been working on the entry, and are not safe to repeat."""
    sharers = unsafe_sharers(examined.evidence.job)
    if not sharers or claims.is_named(entry):
        return []
    seen = examined.evidence.signs.shared_entries
    return [job for job in sharers if job.name not in seen or entry.location in seen[job.name]]


def shared_queue_guards(examined: Assessment, entries: Sequence[Entry], *, only_with_steps: bool) -> Iterator[Guard]:
    """Ask for force where an entry may be the half-done work of another job, which is not safe to repeat."""
    claims = Claims(examined.evidence, examined.judged.past)
    for entry in entries:
        for job in unsafe_claimants(examined, claims, entry):
            if job.steps or not only_with_steps:
                doubt = f"{job.name} may have started on entry {entry.id}, and nothing says that it is safe to repeat"
                yield Guard(SHARED, GuardResult.NEEDS_FORCE, doubt)
                return


def _repeated_crashes(examined: Assessment, entries: Sequence[Entry]) -> Guard:
    """Counted since each last succeeded, as a queue may use an id again."""
    job, runs = examined.evidence.job, examined.judged.past.runs
    since = {run.entry: run.time for run in runs if run.outcome in SUCCESSES}
    notes = StateReader(job.state_dir).notes(job.name, EntryReset)
    resets = Counter(note.entry for note in notes if note.at > since.get(note.entry, 0))
    crashes = Counter(r.entry for r in runs if r.outcome is Outcome.CRASHED and r.time > since.get(r.entry, 0))
    times = {entry.id: max(resets[entry.id] + 1, crashes[entry.id]) for entry in entries}
    worst = max(times, key=times.__getitem__)
    told = f"this is the {ordinal(times[worst]) if times[worst] > 1 else 'first'} crash on entry {worst}"
    trouble = f"{told}; the entry itself may be the cause" if times[worst] >= CRASHES_TO_ASK else None
    return guard("repeated crashes", told, trouble)
