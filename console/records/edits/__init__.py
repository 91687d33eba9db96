"""What the stores share for writing a job's own files, and the edits that a reset asks of them.

Each edit is a compare-and-set, made after a backup and read back. Nothing that only reads imports this package.
"""

from console.records.edits.batch import EditBatch
from console.records.edits.entries import EntryEdit
from console.records.edits.manifests import ManifestEdit
from console.records.edits.mending import discard_spent_journals, mend
from console.records.edits.own_way import why_read_only
from console.records.edits.rehearsal import refusals
from console.records.edits.update import EditWorkspace

__all__ = [
    "EditBatch",
    "EditWorkspace",
    "EntryEdit",
    "ManifestEdit",
    "discard_spent_journals",
    "mend",
    "refusals",
    "why_read_only",
]
