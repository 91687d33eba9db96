"""Changing a source's records with one write for each file, and reading them back."""

import os
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence

from console.model.errors import RunrollError
from console.records.edits import jsonfiles
from console.records.edits import whole_files as folders
from console.records.edits.obstacles import explained, why_read_only
from console.records.edits.update import PATIENCE, EditTarget, EditWorkspace, RecordEdit, WriteResult
from console.records.files import match_path

SETTLE = 0.2  # seconds given to a writer that takes no lock, which may be about to write back what it read before
LOOKS = 3  # at a file that is being rewritten, where one look may find only its first lines


class EditBatch:
    """One edit of one source. `changed` is kept up to date, so that it is right after an error too."""

    def __init__(self, edit: RecordEdit, workspace: EditWorkspace) -> None:
        self._edit, self._workspace = edit, workspace
        self.changed: set[Hashable] = set()  # identities

    def apply(self, targets: Sequence[EditTarget]) -> list[EditTarget]:
        """Change the targets that have not moved on. Return those that are still open when they are read back.

        One that was changed and is open again is not changed twice, because a worker may have just taken it.
        """
        left = self._change_and_read_back(targets, targets)
        moved = [target for target in left if target.identity not in self.changed]  # to another row or file
        if moved:
            return self._change_and_read_back(moved, targets)
        return left

    def _change_and_read_back(self, chosen: Sequence[EditTarget], planned: Sequence[EditTarget]) -> list[EditTarget]:
        writes = self._change(chosen)
        is_contested = any(write.has_other_writer for write in writes)
        if is_contested:
            time.sleep(SETTLE)
        identities = {target.identity for target in planned}
        if chosen is planned and identities <= self.changed and all(write.is_intact() for write in writes):
            return []
        for _ in range(LOOKS if is_contested else 1):
            if left := [target for target in self._read_open() if target.identity in identities]:
                return left
        return []

    def _change(self, targets: Sequence[EditTarget]) -> list[WriteResult]:
        source, by_path = self._edit.source, defaultdict[str, list[EditTarget]](list)
        for target in targets:
            by_path[target.location.path].append(target)
        whole_files, writes = [], []
        for path, in_file in by_path.items():
            location = in_file[0].location
            if not os.path.exists(path):
                continue
            if why := why_read_only(source, location):
                raise RunrollError(f"{path} was not changed: {why}")
            if location.format != "sqlite" and (source.close == "remove" or match_path(source.path, path).status):
                whole_files += in_file
            else:
                writes.append(self._change_file(path, in_file))
        if whole_files:
            writes.append(folders.edit(self._edit, whole_files, self._workspace, self.changed.update))
        return writes

    def _change_file(self, path: str, targets: Sequence[EditTarget]) -> WriteResult:
        with explained(path):
            if targets[0].location.format == "sqlite":
                from console.records.stores.sqlite import writing as database

                return database.edit(self._edit, targets, self._workspace, self.changed.update)
            return jsonfiles.edit(self._edit, targets, self._workspace, self.changed.update)

    def _read_open(self) -> list[EditTarget]:
        deadline = time.monotonic() + PATIENCE
        while True:
            report, targets = self._edit.read_open(self._workspace.job.name)
            if report.readable:
                return targets
            if time.monotonic() > deadline:
                raise RunrollError(f"{report.path} can't be read back: {report.problems[0]}")
            time.sleep(0.05)
