"""Calling the editors directly, for tests with too many cases to start the command for each."""

import os

from console.model.job import Job
from console.records import edits
from console.records.torn import FileCondition, abandoned_journals


def workspace(backup):
    return edits.EditWorkspace(Job("blog", state_dir=os.path.dirname(backup)), backup)


def changes(edit, records, backup):
    """Return how many of the records were changed."""
    batch = edits.EditBatch(edit, workspace(backup))
    assert batch.apply([edit.target(record) for record in records]) == []
    return len(batch.changed)


def set_statuses(source, entries, word, backup):
    return changes(edits.EntryEdit(source, word), entries, backup)


def set_entry_status(source, entry, word, backup):
    return set_statuses(source, [entry], word, backup) == 1


def close_manifest(source, run, ended, backup):
    return changes(edits.ManifestEdit(source, ended), [run], backup) == 1


def interrupted(state):
    return bool(list(abandoned_journals(workspace(f"{state}/backup").job)))


def finish_interrupted(state):
    """Return whether there was a file to mend."""
    space = workspace(f"{state}/backup")
    torn = [each for each in abandoned_journals(space.job) if each.inspect_file() is not FileCondition.WHOLE]
    for each in torn:
        edits.mend(each, space)
    edits.discard_spent_journals(space.job)
    return bool(torn)
