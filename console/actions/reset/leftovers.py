"""What a reset changes: entries in processing, other entries that were named, and records that were never closed."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from console.model.errors import UsageError
from console.model.evidence import Evidence
from console.model.job import Source
from console.model.plan import Change, Request
from console.model.queue import can_reset
from console.model.records import Entry, Liveness, Location, Phase, Run
from console.records.edits import EntryEdit
from console.records.edits.own_way import names_to_clear
from console.records.edits.status_word import StatusWord
from console.records.edits.word_evidence import learn_status_word
from console.records.field_mapping import as_read_at
from console.rules.claims import Claims, entries_in_processing
from console.rules.liveness import LifeProof, processes_of
from console.rules.waiting_words import remembered_words
from console.status.assessment import Assessment


class EntryMove(NamedTuple):
    """A queue entry that a reset would move, with the status that it would be given."""

    source: Source
    entry: Entry
    new_status: StatusWord
    liveness: Liveness  # of whatever claimed it
    proof: str

    @property
    def location(self) -> Location:
        return self.entry.location

    @property
    def names_a_process(self) -> bool:
        """Whether the entry records the pid of whatever holds it."""
        return self.is_in_processing and bool(self.entry.pid)

    @property
    def is_in_processing(self) -> bool:
        """Whether a worker has claimed the entry, and not let go of it."""
        return self.entry.phase is Phase.RUNNING

    @property
    def change(self) -> Change:
        """Return the change of status that a reset would make to the entry."""
        return Change("entry", self.entry.id, self.entry.status, str(self.new_status.word), self.location.path)

    @property
    def claim_change(self) -> Change | None:
        """Return what a reset would empty beside the entry's status, or None if it would empty nothing."""
        held = dict(self.entry.claim)
        names = names_to_clear(self.source, self.location.format, held)
        if not names:
            return None
        before = ", ".join(f"{name} {held.get(name, '')}".strip() for name in names)
        return Change("claim", self.entry.id, before, "cleared")


class UnclosedRun(NamedTuple):
    """A manifest, or a run of our own, that is still open."""

    source: Source | None  # None for a run of our own
    run: Run
    liveness: Liveness
    proof: str

    @property
    def location(self) -> Location | None:
        return self.run.location

    @property
    def names_a_process(self) -> bool:
        """Whether the run records a process that can be looked for."""
        return bool(processes_of(self.run))

    @property
    def change(self) -> Change:
        """Return the change that a reset would make to close the run or its manifest."""
        if self.source is None or self.location is None:
            return Change("run", self.run.id or "", "running", "crashed")
        path = self.location.path
        return Change("manifest", self.run.id or path, self.run.word or "open", _closed_status(self.source), path)


Leftover = EntryMove | UnclosedRun


def _closed_status(source: Source) -> str:
    """Return the word for what a manifest of this source becomes when it is closed."""
    if source.close == "remove":
        return "removed"
    if source.close:
        return str(dict(source.close).get("status", "closed"))
    return "crashed"


def entry_edit(moves: Sequence[EntryMove]) -> EntryEdit:
    """Return the edit that gives some entries of one queue their new status."""
    source = as_read_at(moves[0].source, moves[0].location)
    phases, ids = {move.entry.phase for move in moves}, {move.entry.id for move in moves}
    return EntryEdit(source, moves[0].new_status.word, phases, ids)


class MergedRuns:
    """Looks up the run in the job's merged history that a record, such as an open manifest, became part of."""

    def __init__(self, assessment: Assessment) -> None:
        runs = assessment.judgement.history.runs
        self._own_by_id = {run.id: run for run in runs if run.origin == "own"}
        self._by_location = {run.location: run for run in runs}

    def run_of(self, record: Run) -> Run:
        """Return the run that a record is part of, or the record itself if there is none."""
        if record.origin == "own":
            return self._own_by_id.get(record.id, record)
        return self._by_location.get(record.location, record)


def find_entries_to_move(assessment: Assessment, request: Request) -> Iterator[EntryMove]:
    """Yield all the entries in processing or, if the request names entries, those of them that it can move."""
    evidence = assessment.evidence
    _check_entries_exist(evidence, request)
    claims = Claims(evidence, assessment.judgement.history)
    is_taken = _entry_filter(evidence, request)
    for source, queue in zip(evidence.job.queue, evidence.queues, strict=True):
        entries = list(filter(is_taken, queue.items))
        if not entries:
            continue
        seen = remembered_words(evidence.stored.notes, source)
        new_status = learn_status_word(source, request.new_phase, queue, entries[0].location, request.job, seen)
        for entry in entries:
            life = LifeProof(Liveness.DEAD, f"entry {entry.id} is {entry.status or entry.phase}, so no worker holds it")
            if entry.phase is Phase.RUNNING:
                life = claims.liveness(entry)
            yield EntryMove(source, entry, new_status, life.liveness, life.proof)


def _entry_filter(evidence: Evidence, request: Request) -> Callable[[Entry], bool]:
    """Return the test of whether a request moves an entry. Of two with one id, it takes the one in processing."""
    chosen_ids = set(request.entries)
    unclaimed_ids = chosen_ids - {entry.id for entry in entries_in_processing(evidence)}

    def is_taken(entry: Entry) -> bool:
        if entry.phase is Phase.RUNNING:
            return not chosen_ids or entry.id in chosen_ids
        return entry.id in unclaimed_ids and can_reset(entry, request.new_phase)

    return is_taken


def _check_entries_exist(evidence: Evidence, request: Request) -> None:
    """Raise UsageError if the request names an entry that is certainly in no queue."""
    if not request.entries or not all(queue.report.readable for queue in evidence.queues):
        return
    unknown_ids = set(request.entries) - {entry.id for queue in evidence.queues for entry in queue.items}
    if unknown_ids:
        raise UsageError(f"{request.job} has no queue entry {', '.join(sorted(unknown_ids))}")


def find_unclosed_runs(assessment: Assessment, request: Request) -> Iterator[UnclosedRun]:
    """Yield the runs that are open and not known to be alive: first the job's manifests, then runroll's own runs.

    Our own runs come last since they hold the proof of death. If the request names entries, a record that may be about
    some other entry in processing is left out.
    """
    evidence, chosen_ids = assessment.evidence, set(request.entries)
    manifests = zip(evidence.job.manifests, evidence.records, strict=False)
    sources = {run.location: source for source, reading in manifests for run in reading.items}
    are_all_chosen = {entry.id for entry in entries_in_processing(evidence)} <= chosen_ids
    merged_runs = MergedRuns(assessment)

    def is_chosen(run: Run) -> bool:
        if not chosen_ids:
            return True
        entry_id = run.entry or merged_runs.run_of(run).entry
        return entry_id in chosen_ids if entry_id else are_all_chosen

    runs = [
        run for run in assessment.judgement.history.unclosed if run.liveness is not Liveness.ALIVE and is_chosen(run)
    ]
    for run in runs:
        if run.origin == "manifests":
            yield UnclosedRun(sources[run.location], run, run.liveness or Liveness.UNPROVEN, run.proof)
    for run in runs:
        if run.origin == "own":
            yield UnclosedRun(None, run, run.liveness or Liveness.UNPROVEN, run.proof)
