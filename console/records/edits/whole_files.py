"""Changing a record that is a whole file: moving it to another status folder, or closing it by removing it."""

import errno
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from console.model.errors import RunrollError
from console.records.edits.backup import back_up_as_json, back_up_file, sync_folder
from console.records.edits.locking import locked
from console.records.edits.update import UpdateRequest, WriteResult, explaining_failure
from console.records.faults import LARGEST_DOCUMENT
from console.records.files import SourceFile, list_files, match_path, stat_file, strip_fixed_tail
from console.records.rows import Row
from console.records.values import Record

RecordParser = Callable[[SourceFile, bytes], Record]  # returns the fields in a file's bytes

_AT_FDCWD, _RENAME_NOREPLACE, _RENAME_EXCL = -100, 1, 4


class _Move(NamedTuple):
    """An entry's old and new path."""

    old: str
    new: str


def move_or_remove(request: UpdateRequest, parse: RecordParser) -> WriteResult:
    """Move or remove the targets, each of which is a whole file, one at a time."""
    paths = [target.location.path for target in request.targets]
    moves = _plan_moves(request, paths)
    try:
        for target in request.targets:
            path = target.location.path
            with explaining_failure(path):
                if _change_if_present(request.only([target]), moves.get(path), parse):
                    request.on_changed([target.identity])
    finally:
        _sync_folders_of([path for move in moves.values() for path in move] or paths)
    return WriteResult(lambda: not any(map(os.path.lexists, paths)))


def existing_status_folders(pattern: str) -> list[str] | None:
    """List the statuses that have a folder. Return None unless the glob's `{status}` is a folder above each entry."""
    folder = re.match(r".*\{status\}[^/]*", pattern)
    if folder is None or folder.end() >= len(strip_fixed_tail(pattern, pattern)):
        return None
    glob = folder[0]
    statuses = (match_path(glob, file.path).status for file in list_files(glob).files if stat.S_ISDIR(file.mode))
    return list(filter(None, statuses))


def _plan_moves(request: UpdateRequest, paths: list[str]) -> dict[str, _Move]:
    """Return each file's move, by its path, and record the moves in the backup. Return `{}` for files to remove."""
    source = request.source
    if source.close == "remove":
        return {}
    with explaining_failure(source.path):
        status = request.edit.status_folder(request.format)
        moves = {path: _move_for(source.path, path, status) for path in paths}
        back_up_as_json(request.workspace.backups, "/moved", ({"from": old, "to": new} for old, new in moves.values()))
    return moves


def _move_for(pattern: str, path: str, status: str) -> _Move:
    """Return an entry's old and new path. The entry is a folder if the file is only a fixed name inside it."""
    if not status or "/" in status or status in (".", ".."):
        raise RunrollError(f'"{status}" is no name for a folder; list the right one first in `status`')
    start, end = match_path(pattern, path).status_at
    old = strip_fixed_tail(pattern, path)
    new = old[:start] + status + old[end:]
    if not os.path.isdir(os.path.dirname(new)):
        raise RunrollError(f"there is no folder {os.path.dirname(new)}; create it, or name the right one in `status`")
    return _Move(old, new)


def _change_if_present(request: UpdateRequest, move: _Move | None, parse: RecordParser) -> bool:
    """Move a request's one target, or with no `move` remove it. Return False if it has gone, or has changed."""
    try:
        with locked(request.path, request.workspace.job, os.O_RDONLY) as descriptor:
            return _change_locked(request, descriptor, move, parse)
    except FileNotFoundError:
        if os.path.exists(request.path):
            raise
        return False


def _change_locked(request: UpdateRequest, descriptor: int, move: _Move | None, parse: RecordParser) -> bool:
    """Back up a locked file, and move it, or with no `move` remove it. Return False if it is no longer the target."""
    path, pattern = request.path, request.source.path
    file = stat_file(path, pattern)
    data = _read_for_backup(file, descriptor)
    record = {} if data is None else parse(file, data)
    if not request.find_targets([Row(record, file)]):
        return False
    if data is not None:
        back_up_file(request.workspace.backups, path, data)
    if stat_file(path, pattern).stamp != file.stamp:
        return False
    if move:
        _move(move)
    else:
        _remove(file)
    return True


def _read_for_backup(file: SourceFile, descriptor: int) -> bytes | None:
    """Return a file's bytes, read through its locked descriptor. None if it is no regular file, or is too large."""
    if not stat.S_ISREG(file.mode) or file.size > LARGEST_DOCUMENT:
        return None
    with open(descriptor, "rb", closefd=False) as stream:
        return stream.read()


def _move(move: _Move) -> None:
    try:
        _rename_without_replacing(move.old, move.new)
    except FileExistsError:
        raise RunrollError(f"{move.new} exists already, so {move.old} was not moved; remove one of the two") from None


def _remove(file: SourceFile) -> None:
    if not stat.S_ISREG(file.mode):
        raise RunrollError(f"{file.path} is not a regular file, so it was not removed; remove it by hand")
    os.unlink(file.path)


def _sync_folders_of(paths: Iterable[str]) -> None:
    for folder in {os.path.dirname(path) for path in paths}:
        with suppress(FileNotFoundError):
            sync_folder(folder)


def _rename_without_replacing(source: str, target: str) -> None:
    """Rename a file, or raise FileExistsError if the new name is taken.

    It is one atomic step, where linking and unlinking would leave the entry in both folders if we were killed.
    """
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
        code = ctypes.get_errno()
        if code not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise OSError(code, os.strerror(code), source)
    if os.path.lexists(target):  # NFS and some others have no such call
        raise FileExistsError
    os.rename(source, target)
