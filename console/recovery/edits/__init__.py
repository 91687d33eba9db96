"""The only code that writes a job's own files. Each edit is a compare-and-set, made after a backup and read back."""

from console.recovery.edits.batch import Batch
from console.recovery.edits.change import Workspace
from console.recovery.edits.entries import EntryEdit
from console.recovery.edits.manifests import ManifestEdit
from console.recovery.edits.mending import discard_spent_journals, mend
from console.recovery.edits.obstacles import obstacle

__all__ = ["Batch", "EntryEdit", "ManifestEdit", "Workspace", "discard_spent_journals", "mend", "obstacle"]
