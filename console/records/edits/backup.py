"""Backups, each kept under the backup folder at its original's own path."""

import json
import os
from collections.abc import Iterable

import msgspec


def sync_folder(path: str) -> None:
    """Flush a folder's list of names to the disk, so that a rename or a removal in it outlasts a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_private(path: str) -> int:
    """Create or empty a file, and return a descriptor for writing it. Only this user can read a new file."""
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)


def write_private(path: str, data: bytes) -> None:
    """Write a file that only this user can read. All of it reaches the disk, or none of it does."""
    partial = path + ".partial"
    try:
        with open(open_private(partial), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        if os.path.exists(partial):
            os.unlink(partial)
        raise OSError(error.errno, error.strerror, path) from None
    sync_folder(os.path.dirname(path))


def backup_path(backup_dir: str, path: str) -> str:
    """Return where the copy of a file is kept."""
    return os.path.join(backup_dir, os.path.abspath(path).lstrip("/"))


def _make_backup_path(backup_dir: str, path: str) -> str:
    """Make the folders for a file's copy, and return the copy's path."""
    for folder in (os.path.dirname(backup_dir), backup_dir):
        os.makedirs(folder, 0o700, exist_ok=True)
    target = backup_path(backup_dir, path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    return target


def back_up_file(backup_dir: str, path: str, data: bytes) -> None:
    """Keep `data` as the copy of the file at `path`."""
    write_private(_make_backup_path(backup_dir, path), data)


def back_up_as_json(backup_dir: str, path: str, entries: Iterable[object]) -> None:
    """Add lines of JSON to `path`.jsonl, for changes that a copy of a file would not describe."""
    target = _make_backup_path(backup_dir, path + ".jsonl")
    earlier = b""
    if os.path.exists(target):
        with open(target, "rb") as file:
            earlier = file.read()
    # The standard encoder, unlike msgspec's, keeps a file name that is not UTF-8.
    lines = "".join(json.dumps(msgspec.to_builtins(entry)) + "\n" for entry in entries)
    write_private(target, earlier + lines.encode())
