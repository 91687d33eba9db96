"""Queues and manifests whose status is the folder that they are in, and files that are closed by removing them."""

import errno
import os
import re
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress

from console.model.errors import RunrollError
from console.records.edits.backup import keep_file, keep_notes, sync_folder
from console.records.edits.locking import locked
from console.records.edits.obstacles import explained
from console.records.edits.update import Changed, EditTarget, EditWorkspace, RecordEdit, WriteResult, matches
from console.records.faults import LARGEST_DOCUMENT, MB
from console.records.files import SourceFile, list_files, match_path, stat_file, strip_fixed_tail
from console.records.rows import Row
from console.records.tables.documents import read_pairs
from console.records.values import Record, parse_json

_AT_FDCWD, _RENAME_NOREPLACE, _RENAME_EXCL = -100, 1, 4


def edit(edit: RecordEdit, targets: Sequence[EditTarget], workspace: EditWorkspace, changed: Changed) -> WriteResult:
    """Move or remove the targets, each of which is a whole file, one at a time."""
    source, paths = edit.source, [target.location.path for target in targets]
    moves: dict[str, tuple[str, str]] = {}
    if source.close != "remove":
        with explained(source.path):
            status = edit.folder()
            moves = {path: _move_for(source.path, path, status) for path in paths}
            keep_notes(workspace.backups, "/moved", ({"from": old, "to": new} for old, new in moves.values()))
    try:
        for target in targets:
            path = target.location.path
            with explained(path):
                if _edit_one(edit, target, moves.get(path), workspace):
                    changed([target.identity])
    finally:
        touched = [path for move in moves.values() for path in move] or paths
        for folder in {os.path.dirname(path) for path in touched}:
            with suppress(FileNotFoundError):
                sync_folder(folder)
    return WriteResult(lambda: not any(map(os.path.lexists, paths)))


def _edit_one(edit: RecordEdit, target: EditTarget, move: tuple[str, str] | None, workspace: EditWorkspace) -> bool:
    """Move the file, or with no `move` remove it. False if it has gone, or is no longer the target."""
    path, pattern = target.location.path, edit.source.path
    try:
        with locked(path, workspace.job, os.O_RDONLY) as descriptor:
            file = stat_file(path, pattern)
            data = _content(file, descriptor)
            if not matches(edit, [Row(_record(file, data, target.location.format), file)], [target]):
                return False
            if data is not None:
                keep_file(workspace.backups, path, data)
            if stat_file(path, pattern).stamp != file.stamp:
                return False
            if move:
                _move(*move)
            else:
                _remove(file)
    except FileNotFoundError:
        if os.path.exists(path):
            raise
        return False
    return True


def _content(file: SourceFile, descriptor: int) -> bytes | None:
    """Read the file through the descriptor that holds its locks, unless it is a folder or too large to back up."""
    if not stat.S_ISREG(file.mode) or file.stamp[1] > LARGEST_DOCUMENT:
        return None
    with open(descriptor, "rb", closefd=False) as stream:
        return stream.read()


def _record(file: SourceFile, data: bytes | None, format: str) -> Record:
    """Return the fields in a file that is one record, as the reader does."""
    if data is None:
        return {}
    if format == "files" and not (file.path.endswith(".json") and len(data) < MB):
        return {}
    try:
        record = parse_json(data) if format in ("files", "json") else read_pairs(data)
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}


def existing_statuses(pattern: str) -> list[str] | None:
    """The status folders that there are, or None if the status is part of each entry's own name."""
    folder = re.match(r".*\{status\}[^/]*", pattern)
    if folder is None or folder.end() >= len(strip_fixed_tail(pattern, pattern)):
        return None
    files = list_files(folder[0]).files
    return [status for file in files if stat.S_ISDIR(file.mode) and (status := match_path(folder[0], file.path).status)]


def _move_for(pattern: str, path: str, status: str) -> tuple[str, str]:
    """Return an entry's old and new path. The entry is a folder if the file is only a fixed name inside it."""
    if not status or "/" in status or status in (".", ".."):
        raise RunrollError(f'"{status}" is no name for a folder; list the right one first in `status`')
    start, end = match_path(pattern, path).status_at
    old = strip_fixed_tail(pattern, path)
    new = old[:start] + status + old[end:]
    if not os.path.isdir(os.path.dirname(new)):
        raise RunrollError(f"there is no folder {os.path.dirname(new)}; create it, or name the right one in `status`")
    return old, new


def _move(old: str, new: str) -> None:
    try:
        _rename_without_replacing(old, new)
    except FileExistsError:
        raise RunrollError(f"{new} exists already, so {old} was not moved; remove one of the two") from None


def _remove(file: SourceFile) -> None:
    if not stat.S_ISREG(file.mode):
        raise RunrollError(f"{file.path} is not a regular file, so it was not removed; remove it by hand")
    os.unlink(file.path)


def _rename_without_replacing(source: str, target: str) -> None:
    """One atomic step, where linking and unlinking would leave the entry in both folders if we were killed."""
    import ctypes

    library = ctypes.CDLL(None, use_errno=True)
    old, new = os.fsencode(source), os.fsencode(target)
    if sys.platform == "darwin":
        name, arguments = "renamex_np", (old, new, _RENAME_EXCL)
    else:
        name, arguments = "renameat2", (_AT_FDCWD, old, _AT_FDCWD, new, _RENAME_NOREPLACE)
    if hasattr(library, name):
        if getattr(library, name)(*arguments) == 0:
            return
        if (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise OSError(code, os.strerror(code), source)
    if os.path.lexists(target):  # NFS and some others have no such call
        raise FileExistsError
    os.rename(source, target)
