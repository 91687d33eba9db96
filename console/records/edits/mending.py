"""Mending a file after a reset was killed in the middle of writing it."""

import os
from contextlib import suppress

from console.model.errors import RunrollError
from console.model.job import Job
from console.records.edits.in_place import signals_deferred
from console.records.edits.journal import remove_journal, write_all
from console.records.edits.locking import locked_and_leased
from console.records.edits.update import EditWorkspace, explaining_failure
from console.records.torn import AbandonedJournal, FileCondition, abandoned_journals


def mend(abandoned: AbandonedJournal, workspace: EditWorkspace) -> None:
    """Undo the write that a killed reset left half-done in a file, and remove its journal.

    The write is not completed, since the plan behind it may no longer hold.
    """
    with explaining_failure(abandoned.path), locked_and_leased(abandoned.path, workspace) as descriptor:
        if not os.path.exists(abandoned.journal):  # the reset of a job that shares the file was first
            return
        condition = abandoned.condition(descriptor)
        if condition is FileCondition.UNKNOWN:
            raise RunrollError(f"{abandoned.path} was rewritten just now, so it was not mended; reset again")
        if condition is FileCondition.TORN and abandoned.write:
            with signals_deferred():
                write_all(descriptor, abandoned.write.undone, abandoned.write.offset)
        os.fsync(descriptor)
        remove_journal(abandoned.journal)


def discard_spent_journals(job: Job) -> None:
    """Remove the journals of resets that were killed just before or after their write, which left the file whole."""
    for abandoned in abandoned_journals(job):
        if abandoned.inspect_file() is FileCondition.WHOLE:
            with suppress(OSError):
                os.unlink(abandoned.journal)
