"""Changing a source's records through their store, and reading them back to see that the change held."""

import time
from collections.abc import Hashable, Sequence

from console.model.errors import RunrollError
from console.records.edits.own_command import run_reset_command
from console.records.edits.own_way import why_read_only
from console.records.edits.update import PATIENCE, EditTarget, EditWorkspace, RecordEdit, UpdateRequest, WriteResult
from console.records.stores import store_for

SETTLE = 0.2  # seconds given to a writer that takes no lock, which may be about to write back what it read before
CONTESTED_READS = 3  # of a file that is being rewritten, where one read may find only its first lines


class EditBatch:
    """Applies one edit to some records of one source, and checks that the changes held.

    `changed` has the identities of the records changed so far, and is right after an error too.
    """

    def __init__(self, edit: RecordEdit, workspace: EditWorkspace) -> None:
        self._edit, self._workspace = edit, workspace
        self.changed: set[Hashable] = set()  # identities

    def apply(self, targets: Sequence[EditTarget]) -> list[EditTarget]:
        """Change the targets that are still as planned. Return those that are open or in processing afterwards.

        An empty list means that none is left open. A target that was changed and is open again is not changed twice,
        because a worker may have just taken it.
        """
        identities = {target.identity for target in targets}
        writes = self._write_and_settle(targets)
        if identities <= self.changed and all(write.is_intact() for write in writes):
            return []
        still_open = self._read_back(identities, writes)
        moved = [target for target in still_open if target.identity not in self.changed]  # to another row or file
        if not moved:
            return still_open
        return self._read_back(identities, self._write_and_settle(moved))

    def _write_and_settle(self, targets: Sequence[EditTarget]) -> list[WriteResult]:
        """Have the store change the targets, and return the results of its writes.

        If a write met another writer, pause first, so that reading back will see whether that writer undid the change.
        """
        if not targets:
            return []
        request = UpdateRequest(self._edit, targets, self._workspace, self.changed.update)
        writes = _update(request)
        if _is_contested(writes):
            time.sleep(SETTLE)
        return writes

    def _read_back(self, identities: set[Hashable], writes: Sequence[WriteResult]) -> list[EditTarget]:
        """Read the source again, and return those of these records that are still open.

        If a write met another writer, one read may see only part of the file, so an empty answer is checked again.
        """
        reads = CONTESTED_READS if _is_contested(writes) else 1
        for _ in range(reads):
            still_open = [target for target in self._read_open() if target.identity in identities]
            if still_open:
                return still_open
        return []

    def _read_open(self) -> list[EditTarget]:
        """List the source's open records, waiting a while for it to be readable."""
        deadline = time.monotonic() + PATIENCE
        while True:
            report, targets = self._edit.read_open(self._workspace.job.name)
            if report.readable:
                return targets
            if time.monotonic() > deadline:
                raise RunrollError(f"{report.path} can't be read back: {report.problems[0]}")
            time.sleep(0.05)


def _update(request: UpdateRequest) -> list[WriteResult]:
    """Make a change through the source's `reset_command`, or else through its store."""
    source = request.source
    if source.readonly:
        raise RunrollError(f"{source.path} was not changed: {why_read_only(source, request.targets[0].location)}")
    if source.reset_command:
        return run_reset_command(request)
    return store_for(request.format).update(request)


def _is_contested(writes: Sequence[WriteResult]) -> bool:
    """Return whether another process may have been writing any of the files that were written."""
    return any(write.has_other_writer for write in writes)
