"""The only code that writes a job's own files. Each edit is a compare-and-set, made after a backup and read back."""

from console.records.edits.batch import Batch
from console.records.edits.change import Workspace
from console.records.edits.entries import EntryEdit
from console.records.edits.manifests import ManifestEdit
from console.records.edits.mending import discard_spent_journals, mend
from console.records.edits.obstacles import obstacle

__all__ = ["Batch", "EntryEdit", "ManifestEdit", "Workspace", "discard_spent_journals", "mend", "obstacle"]
