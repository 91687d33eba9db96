"""Calling the editors directly, for tests with too many cases to start the command for each."""

import os

from console.model.job import Job
from console.records import edits
from console.records.torn import FileCondition, abandoned_journals


def make_workspace(backup):
    return edits.EditWorkspace(Job("blog", state_dir=os.path.dirname(backup)), backup)


def count_changed(edit, records, backup):
    """Return how many of the records were changed."""
    batch = edits.EditBatch(edit, make_workspace(backup))
    assert batch.apply([edit.target(record) for record in records]) == []
    return len(batch.changed)


def set_statuses(source, entries, word, backup):
    return count_changed(edits.EntryEdit(source, word), entries, backup)


def set_entry_status(source, entry, word, backup):
    return set_statuses(source, [entry], word, backup) == 1


def close_manifest(source, run, ended, backup):
    return count_changed(edits.ManifestEdit(source, ended), [run], backup) == 1


def has_abandoned_journal(state):
    return bool(list(abandoned_journals(make_workspace(f"{state}/backup").job)))


def mend_torn_files(state):
    """Return whether there was a file to mend."""
    space = make_workspace(f"{state}/backup")
    torn = [each for each in abandoned_journals(space.job) if each.inspect_file() is not FileCondition.WHOLE]
    for each in torn:
        edits.mend(each, space)
    edits.discard_spent_journals(space.job)
    return bool(torn)
