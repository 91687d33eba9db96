"""Working out an edit without writing it, so that a plan can say what would be refused."""

from collections.abc import Sequence

from console.model.job import Job
from console.records.edits.update import EditTarget, EditWorkspace, RecordEdit, UpdateRequest
from console.records.faults import ConcurrentWriteError, UnreadableSourceError
from console.records.stores import store_for


def refusals(edit: RecordEdit, targets: Sequence[EditTarget], job: Job) -> list[str]:
    """Return a message for each file whose text could not be changed as this edit wants."""
    if edit.source.reset_command:
        return []
    messages = []
    for request in UpdateRequest(edit, targets, EditWorkspace(job, backups=""), lambda _: None).by_file():
        try:
            store_for(request.format).rehearse(request)
        except ValueError as error:
            messages.append(f"{request.path} can't be changed: {error}")
        except (
            OSError,
            UnreadableSourceError,
            ConcurrentWriteError,
        ):  # it is being rewritten, which the edit waits for
            continue
    return messages
