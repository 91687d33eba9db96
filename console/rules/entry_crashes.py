"""How often a job has crashed on each entry of its queue."""

from collections import Counter
from collections.abc import Iterable, Sequence

from console.model.notes import EntryReset
from console.model.records import SUCCESSES, Entry, Outcome, Run


def count_crashes(
    entries: Iterable[Entry], runs: Sequence[Run], resets: Iterable[EntryReset], abandoned: Iterable[str]
) -> dict[str, int]:
    """Count the crashes on each entry since it last succeeded, as a queue may use an id again.

    A crash shows as a crashed run that names the entry, or as a reset that took the entry out of processing.
    `abandoned` are the ids of the entries that a crash has left in processing, and that have yet to be reset.
    """
    succeeded_at = {run.entry: run.time for run in runs if run.outcome in SUCCESSES}
    after_crash = (note for note in resets if note.move != EntryReset.RETRIED)
    by_reset = Counter(note.entry for note in after_crash if note.at > succeeded_at.get(note.entry, 0))
    by_reset.update(set(abandoned))
    crashed_runs = (run for run in runs if run.outcome is Outcome.CRASHED)
    by_run = Counter(run.entry for run in crashed_runs if run.time > succeeded_at.get(run.entry, 0))
    return {entry.id: max(by_reset[entry.id], by_run[entry.id]) for entry in entries}
