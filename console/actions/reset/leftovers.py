"""What runs have left behind: entries in processing, and records that were never closed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from console.model.errors import UsageError
from console.model.job import Source
from console.model.plan import Change, Request
from console.model.records import Entry, Liveness, Location, Phase, Run
from console.records.edits.status_word import StatusWord
from console.records.edits.word_evidence import learn_status_word
from console.rules.claims import Claims
from console.rules.liveness import processes_of
from console.rules.waiting_words import remembered_words
from console.status.assessment import Assessment


class Requeue(NamedTuple):
    source: Source
    entry: Entry
    status: StatusWord
    life: Liveness
    proof: str

    @property
    def location(self) -> Location:
        return self.entry.location

    @property
    def names_a_process(self) -> bool:
        return bool(self.entry.pid)

    @property
    def change(self) -> Change:
        return Change("entry", self.entry.id, self.entry.status, str(self.status.word), self.location.path)


class Close(NamedTuple):
    source: Source | None  # None for a run of our own
    run: Run
    life: Liveness
    proof: str

    @property
    def location(self) -> Location | None:
        return self.run.location

    @property
    def names_a_process(self) -> bool:
        return bool(processes_of(self.run))

    @property
    def change(self) -> Change:
        if self.source is None or self.location is None:
            return Change("run", self.run.id or "", "running", "crashed")
        if self.source.close == "remove":
            after = "removed"
        else:
            after = str(dict(self.source.close).get("status", "closed")) if self.source.close else "crashed"
        path = self.location.path
        return Change("manifest", self.run.id or path, self.run.word or "open", after, path)


Leftover = Requeue | Close


def entries_left(examined: Assessment, request: Request) -> Iterator[Requeue]:
    evidence, chosen = examined.evidence, set(request.entries)
    if chosen and all(queue.report.readable for queue in evidence.queues):
        unknown = chosen - {entry.id for queue in evidence.queues for entry in queue.items}
        if unknown:
            raise UsageError(f"{request.job} has no queue entry {', '.join(sorted(unknown))}")
    claims = Claims(evidence, examined.judged.past)
    for source, queue in zip(evidence.job.queue, evidence.queues, strict=True):
        busy = [each for each in queue.items if each.phase is Phase.RUNNING and (not chosen or each.id in chosen)]
        if not busy:
            continue
        seen = remembered_words(evidence.own.notes, source)
        status = learn_status_word(source, Phase.OK if request.to_done else Phase.WAITING, queue, request.job, seen)
        for entry in busy:
            yield Requeue(source, entry, status, *claims.life(entry))


def records_left(examined: Assessment, request: Request) -> Iterator[Close]:
    """With entries chosen, a record that may speak for some other entry in processing stays open."""
    evidence, past, chosen = examined.evidence, examined.judged.past, set(request.entries)
    manifests = zip(evidence.job.manifests, evidence.records, strict=False)
    sources = {run.location: source for source, reading in manifests for run in reading.items}
    busy = {each.id for queue in evidence.queues for each in queue.items if each.phase is Phase.RUNNING}
    whole = whole_runs(examined)
    for run in sorted(past.unclosed, key=lambda run: run.origin == "own"):  # ours last: it is what holds the proof
        if run.origin not in ("own", "manifests") or run.life is Liveness.ALIVE:
            continue
        entry = run.entry or whole(run).entry
        if not chosen or (entry in chosen if entry else busy <= chosen):
            source = sources[run.location] if run.origin == "manifests" else None
            yield Close(source, run, run.life or Liveness.UNPROVEN, run.proof)


def whole_runs(examined: Assessment) -> Callable[[Run], Run]:
    """Gives the run that an open record is part of."""
    runs = examined.judged.past.runs
    ours, by_location = {run.id: run for run in runs if run.origin == "own"}, {run.location: run for run in runs}
    return lambda record: (
        (ours.get(record.id) if record.origin == "own" else by_location.get(record.location)) or record
    )
