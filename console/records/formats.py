"""Choosing a source's format when its config does not name one.

The signs are all here, and not in the stores, so that choosing imports no store. A format that is not named here is
chosen by `format`, or by a suffix in the registry.
"""

import os
import re
import stat
from collections.abc import Sequence

from console.model.job import Source
from console.records.archives import opener
from console.records.faults import UnreadableSourceError
from console.records.files import SourceFile, require_regular
from console.records.hints import PATTERN_ADVICE
from console.records.stores import FORMAT_BY_SUFFIX, file_formats
from console.records.values import parse_json, require_utf8

HEAD_BYTES = 65536
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LEADING_COMMENTS = rb"\A(?:#.*\n\s*)+"


def named_format(source: Source) -> str | None:
    """Return the format that the config states or implies, or None if only the files can show it."""
    if source.database:
        return "database"
    if source.format:
        return source.format
    if source.pattern:
        return "lines"
    if source.phrases is not None:
        return "text"
    name = os.path.basename(source.path).lower().rstrip("*.")
    _, dot, suffix = name.rpartition(".")
    format = FORMAT_BY_SUFFIX.get(suffix) if dot else None
    if "{status}" in source.path and (source.role == "queue" or format is None):
        return "files"
    return format


def format_by_content(source: Source, files: Sequence[SourceFile]) -> str:
    """Return the format of the first file that has anything in it, for a name such as `runs.log` that says nothing."""
    file = next((file for file in files if file.size and stat.S_ISREG(file.mode)), None)
    if file is None:
        return _format_without_content(source, files)
    suffix = file.path.rpartition(".")[2].lower()
    return FORMAT_BY_SUFFIX.get(suffix) or _format_by_first_line(source, file)


def _format_without_content(source: Source, files: Sequence[SourceFile]) -> str:
    """Choose a format when there are only empty files and folders, or nothing at all."""
    if files and source.path == files[0].path:
        require_regular(files[0].path, files[0].mode)
    if source.role == "manifests" or any(stat.S_ISDIR(file.mode) for file in files):
        return "files"
    return "jsonl"


def _format_by_first_line(source: Source, file: SourceFile) -> str:
    """Return "sqlite", "jsonl", "json" or "logfmt", going by how a file begins. Else raise UnreadableSourceError."""
    with opener(file)() as stream:
        head = stream.read(HEAD_BYTES).removeprefix(_BYTE_ORDER_MARK).lstrip()
    if head.startswith(b"SQLite format 3\0"):
        return "sqlite"
    require_utf8(head, file.name)
    line = re.sub(_LEADING_COMMENTS, b"", head).partition(b"\n")[0]
    if _is_json_object(line) and source.role != "manifests":
        return "jsonl"
    if re.match(rb"\{|\[\s*(?:[{\]]|$)", line):
        return "json"
    if re.search(rb"(?:^|\s)[A-Za-z_][\w.-]*=", line):
        return "logfmt"
    raise UnreadableSourceError(
        f"the format of {file.name} can't be told from its name or its first line; set `format` to one of"
        f" {', '.join(file_formats())}. If it is a log, `runroll add` offers the `phrases` that end its runs;"
        f" or describe its lines {PATTERN_ADVICE}"
    )


def _is_json_object(line: bytes) -> bool:
    try:
        return isinstance(parse_json(line), dict)
    except ValueError:
        return False
