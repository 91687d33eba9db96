"""Why a record can't be changed, found out without changing anything."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from console.model.errors import RunrollError
from console.model.job import Source
from console.model.records import Location
from console.records.faults import UnreadableSourceError
from console.records.files import match_path, strip_fixed_tail

_NOT_WRITTEN = {"csv": "CSV", "logfmt": "key=value", "lines": "plain text"}


def why_read_only(source: Source, location: Location) -> str | None:
    """Why a reset could not change the record there, as a phrase."""
    path, format = location.path, location.format
    is_whole_file = not location.address and format != "sqlite"
    if source.close == "remove" and format != "sqlite":
        if not is_whole_file:
            return f'close = "remove" removes whole files, and {path} holds more than this manifest'
        return _unwritable(os.path.dirname(path))
    if match_path(source.path, path).status:
        if not is_whole_file:
            return f"{path} holds several records, which would all move with it"
        return _unwritable(os.path.dirname(strip_fixed_tail(source.path, path)))
    if format == "files":
        return f'{path} has no status to change; put {{status}} in `path`, or for manifests set close = "remove"'
    if format in _NOT_WRITTEN:
        return f"runroll does not write {_NOT_WRITTEN[format]} files"
    if format == "sqlite" and not location.address:
        return "its records come from a view or a SELECT, or have no key; name a table in `records`, with `where`"
    return _unwritable(path) or _unwritable(os.path.dirname(os.path.realpath(path)))


def _unwritable(path: str) -> str | None:
    try:
        if os.statvfs(path).f_flag & os.ST_RDONLY:
            return f"{path} is on a read-only file system"
    except OSError as error:
        return f"{path} can't be reached ({error.strerror})"
    if not os.access(path, os.W_OK, effective_ids=True):
        return f"there is no permission to write {'in the folder ' if os.path.isdir(path) else ''}{path}"
    return None


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn whatever stops an edit into a message for the operator."""
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename not in (None, path) else ""
        raise RunrollError(f"{path} was not changed: {str(error.strerror or error).lower()}{where}") from None
    except (UnreadableSourceError, ValueError, RecursionError) as error:
        raise RunrollError(f"{path} was not changed: {error}") from None
