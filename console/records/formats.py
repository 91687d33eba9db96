"""Which format a source is in, when its config does not say."""

import os
import re
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from io import BufferedReader

from console.model.job import Source
from console.model.vocabulary import FORMATS
from console.records.faults import UnreadableSourceError
from console.records.files import SourceFile, open_source_file, require_regular
from console.records.hints import PATTERN_ADVICE
from console.records.values import parse_json, require_utf8

APPENDED = ("jsonl", "csv", "logfmt", "lines")
ARCHIVES = (".gz", ".bz2", ".xz", ".zst")
_BY_EXTENSION = {
    **dict.fromkeys(("db", "db3", "sqlite", "sqlite3"), "sqlite"),
    **dict.fromkeys(("jsonl", "ndjson"), "jsonl"),
    **dict.fromkeys(("csv", "tsv"), "csv"),
    "json": "json",
    "logfmt": "logfmt",
}


def named_format(source: Source) -> str | None:
    """The format by the config alone."""
    if source.format or source.pattern:
        return source.format or "lines"
    name = os.path.basename(source.path).lower().rstrip("*.")
    format = _BY_EXTENSION.get(name.rpartition(".")[2]) if "." in name else None
    if "{status}" in source.path and (source.role == "queue" or format is None):
        return "files"
    return format


def opener(file: SourceFile) -> Callable[[], BufferedReader]:
    if file.path.endswith(ARCHIVES):
        from console.records.archives import unpacked

        return unpacked(file)
    return partial(open_source_file, file.path)


def format_by_content(source: Source, files: Sequence[SourceFile]) -> str:
    """For a name that says nothing, such as `runs.log`. The first file with anything in it decides."""
    file = next((file for file in files if file.stamp[1] and stat.S_ISREG(file.mode)), None)
    if file is None:
        if files and source.path == files[0].path:
            require_regular(files[0].path, files[0].mode)
        return "files" if source.role == "manifests" or any(stat.S_ISDIR(one.mode) for one in files) else "jsonl"
    if format := _BY_EXTENSION.get(file.path.rpartition(".")[2].lower()):
        return format
    with opener(file)() as stream:
        head = stream.read(65536).removeprefix(b"\xef\xbb\xbf").lstrip()
    if head.startswith(b"SQLite format 3\0"):
        return "sqlite"
    require_utf8(head, file.name)
    line = re.sub(rb"\A(?:#.*\n\s*)+", b"", head).partition(b"\n")[0]
    with suppress(ValueError):
        if isinstance(parse_json(line), dict) and source.role != "manifests":
            return "jsonl"
    if re.match(rb"\{|\[\s*(?:[{\]]|$)", line):
        return "json"
    if re.search(rb"(?:^|\s)[A-Za-z_][\w.-]*=", line):
        return "logfmt"
    raise UnreadableSourceError(
        f"the format of {file.name} can't be told from its name or its first line; set `format` to one of"
        f" {', '.join(FORMATS)}, or describe its lines {PATTERN_ADVICE}"
    )


def has_pair_on_each_line(files: Sequence[SourceFile]) -> bool:
    """Whether key=value files each hold one record, not one record a line."""
    from console.records.tables.documents import read_pairs

    file = next((file for file in files if file.stamp[1]), None)
    if file is None or file.stamp[1] > 65536 or file.path.endswith(ARCHIVES):
        return False
    with open_source_file(file.path) as stream:
        return len(read_pairs(stream.read()) or ()) > 1
