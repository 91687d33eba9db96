"""Gathering what a queue shows of its own status words, from which `status_word.py` chooses one to write."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from console.model.job import Source
from console.model.records import Entry, Location, Phase, Reading
from console.records.edits.status_word import StatusWord, WordBasis, WordEvidence, choose_word, unread_word
from console.records.edits.whole_files import existing_status_folders
from console.records.entries import entry_from_record
from console.records.faults import UnreadableSourceError
from console.records.field_mapping import IMPLIED, as_read_at, field_mapping
from console.records.reader import SourceReader
from console.records.stores import store_for


def learn_status_word(
    source: Source, phase: Phase, queue: Reading[Entry], location: Location, job: str, seen: tuple[str, ...]
) -> StatusWord:
    """Choose the status word that this queue uses for waiting, done or failed, for an entry at `location`.

    `seen` are the words for waiting that the queue had earlier, which count if no entry is waiting now.
    """
    if phase is not Phase.WAITING or any(entry.phase is phase for entry in queue.items):
        seen = ()
    try:
        return _choose_from_evidence(source, phase, queue, location, job, seen)
    except (OSError, UnreadableSourceError):
        return unread_word(phase)


def _choose_from_evidence(
    source: Source, phase: Phase, queue: Reading[Entry], location: Location, job: str, seen: tuple[str, ...]
) -> StatusWord:
    """Choose the status word for a phase from the config, the entries, the status folders and the schema.

    If those show nothing, also use other jobs' entries, or the earlier lines of a log of changes.
    """
    phase_of = field_mapping(source, location.format).statuses.phase
    configured = tuple(word for word in dict(source.status).get(phase, ()) if "*" not in str(word))
    used = (*_words_by_frequency(queue.items), *seen)
    folders = existing_status_folders(source.path) if source.is_on_disk else None
    lists = store_for(location.format).status_lists(source, location)
    evidence = WordEvidence(configured, used, folders=folders, lists=lists)
    if not configured:
        declared = store_for(location.format).declared_statuses(source, location)
        evidence = evidence._replace(default=declared.default, allowed=declared.allowed)
    chosen = choose_word(phase, evidence, phase_of)
    if chosen.basis is not WordBasis.ASSUMED:
        return chosen
    all_entries = [*queue.items, *_other_entries(source, queue, location, job)]
    return choose_word(phase, evidence._replace(used=_words_by_frequency(all_entries)), phase_of)


def _words_by_frequency(entries: Sequence[Entry]) -> tuple[str, ...]:
    return tuple(word for word, _ in Counter(entry.status for entry in entries).most_common())


def _other_entries(source: Source, queue: Reading[Entry], location: Location, job: str) -> Sequence[Entry]:
    """Read the records that are not among the job's entries: other jobs', and earlier lines in a log of changes."""
    source = as_read_at(source, location)
    rows = store_for(location.format).logged_rows(source, location)
    if rows is not None:
        mapping = field_mapping(source, location.format)
        entries = (entry_from_record(row, mapping, location.format) for row in rows)
        return [entry for entry in entries if entry.status]
    is_shared = source.where or "where" in dict(queue.report.inferred)
    if not is_shared:
        return ()
    # The job is mapped to a key that no record has, so that every record is read as this job's.
    fields = (*(pair for pair in source.fields if pair[0] != "job"), ("job", IMPLIED))
    return SourceReader().entries(replace(source, where=(), fields=fields), job).items
