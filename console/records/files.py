"""Finding a source's files, telling when they change, and opening them safely."""

import os
import re
import stat
import time
from functools import cache
from io import BufferedReader

from msgspec import Struct

from console.host.files import NotRegularFileError, open_regular
from console.records.faults import MOST_FILES, UnreadableSourceError, describe_os_error

Stamp = tuple[int, int, int, int]

_MARK = r"(\{id\}|\{status\}|\*\*/|\*+|\?|\[!?[^\]/]+\])"
_TICK_NS = 20_000_000


class SourceFile(Struct, frozen=True, gc=False):
    path: str
    pattern: str  # what found it
    stamp: Stamp
    mtime: float
    mode: int
    # A second write within one tick of the file system's clock would leave the same stamp. So a file that has only
    # just changed carries the time of our look, which makes the next look differ from this one.
    unsettled: int = 0

    @property
    def name(self) -> str:
        """As much of its path as tells it from the source's other files."""
        return self.path[_fixed_part(self.pattern).rfind("/") + 1 :]


class FileListing(Struct, frozen=True):
    files: tuple[SourceFile, ...]
    problems: tuple[str, ...] = ()
    older: tuple[SourceFile, ...] = ()  # generations that were rotated away, newest first


class PathMatch(Struct, frozen=True, gc=False):
    id: str | None = None
    status: str | None = None
    matched: str | None = None  # what the glob marks stood for
    status_at: tuple[int, int] = (0, 0)


_NOTHING = PathMatch()


def stamp_of(info: os.stat_result) -> Stamp:
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


def stat_file(path: str, pattern: str) -> SourceFile:
    info, now = os.stat(path), time.time_ns()
    tick = _TICK_NS if info.st_ctime_ns % 10**9 else 2 * 10**9
    unsettled = now if abs(now - info.st_ctime_ns) < tick else 0
    return SourceFile(path, pattern, stamp_of(info), info.st_mtime, info.st_mode, unsettled)


def require_regular(path: str, mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise UnreadableSourceError(
            f"{path} is a folder; name a file, or the files in it with a glob like {path}/*.json"
        )
    if not stat.S_ISREG(mode):
        raise UnreadableSourceError(f"{path} is a pipe, socket or device; name a regular file")


def open_source_file(path: str) -> BufferedReader:
    """Open a source's file. Never blocks, even if a pipe has taken the file's place."""
    try:
        return open_regular(path)
    except NotRegularFileError as error:
        require_regular(path, error.mode)  # raises, with advice
        raise


def list_files(pattern: str) -> FileListing:
    """The files that a path or glob names, in order. A glob's fixed folder must exist."""
    if _fixed_part(pattern) == pattern or ("[" in pattern and os.path.lexists(pattern)):
        return FileListing((stat_file(pattern, pattern),))
    folder = os.path.dirname(_fixed_part(pattern))
    if not stat.S_ISDIR(os.stat(folder).st_mode):
        raise UnreadableSourceError(f"{folder} is not a folder; correct `path`")
    problems: list[str] = []
    paths = [folder]
    for part in pattern[len(folder) :].strip("/").split("/"):
        paths = _step(paths, part, problems)
    files = []
    # All names are gathered before any is looked at, so an entry that moves between folders is not seen twice.
    for path in sorted(set(paths)):
        try:
            files.append(stat_file(path, pattern))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            problems.append(describe_os_error(error, path))
    if problems and not files:
        raise UnreadableSourceError(problems[0])
    return FileListing(tuple(files), tuple(problems[:1]))


def _step(folders: list[str], part: str, problems: list[str]) -> list[str]:
    if not re.search(_MARK, part):
        return [f"{folder}/{part}" for folder in folders]
    matches = _regex(part).fullmatch
    found = list(folders) if part == "**" else []
    for folder in found if part == "**" else folders:
        try:
            with os.scandir(folder) as children:
                for child in children:
                    if child.name[0] == "." != part[0]:
                        continue
                    if child.is_dir(follow_symlinks=False) if part == "**" else matches(child.name):
                        found.append(child.path)
                    if len(found) > MOST_FILES:
                        raise UnreadableSourceError(
                            f"more than {MOST_FILES:,} files match; narrow the glob, or prune old files"
                        )
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            problems.append(describe_os_error(error, folder))
    return found


@cache
def _fixed_part(pattern: str) -> str:
    """What comes before the first glob mark. Brackets in the name of a real folder are not one."""
    for mark in re.finditer(_MARK, pattern):
        end = pattern.find("/", mark.end())
        if not (mark[0][0] == "[" and end > 0 and os.path.isdir(pattern[:end])):
            return pattern[: mark.start()]
    return pattern


@cache
def _regex(glob: str, fixed: int = 0) -> re.Pattern[str]:
    pieces = [re.escape(glob[:fixed])]
    for position, piece in enumerate(re.split(_MARK, glob[fixed:])):
        if position % 2 == 0:
            pieces.append(re.escape(piece))
        elif piece[0] == "{":
            name = piece[1:-1]
            pieces.append(f"(?P={name})" if f"(?P<{name}>[^/]+)" in pieces else f"(?P<{name}>[^/]+)")
        elif piece[0] == "[":
            negated = piece[1] == "!" and len(piece) > 3
            members = re.escape(piece[1 + negated : -1]).replace(r"\-", "-")
            pieces.append(f"([{'^/' * negated}{members}])")
        else:
            pieces.append({"?": "([^/])", "**/": "((?:[^/]+/)*)"}.get(piece, "([^/]*)"))
    try:
        return re.compile("".join(pieces))
    except re.error as error:
        raise UnreadableSourceError(f"{glob} is not a valid glob ({error.msg}); correct `path`") from None


def match_path(pattern: str, path: str) -> PathMatch:
    """What a file's path says about it."""
    found = _regex(pattern, len(_fixed_part(pattern))).fullmatch(path) if pattern != path else None
    if found is None or not found.re.groups:
        return _NOTHING
    named = found.groupdict()
    if "status" not in named:
        return PathMatch(named.get("id"), None, path[found.start(1) : found.end(found.re.groups)])
    status_group = found.re.groupindex["status"]
    rest = [text.strip("/") for group, text in enumerate(found.groups(), 1) if text and group != status_group]
    return PathMatch(named.get("id"), named["status"], "/".join(rest) or None, found.span("status"))


def strip_fixed_tail(pattern: str, path: str) -> str:
    """A matching path, less the fixed names at its end: the folder of `runs/*/manifest.json`."""
    while not re.search(_MARK, os.path.basename(pattern)) and pattern != os.path.dirname(pattern):
        pattern, path = os.path.dirname(pattern), os.path.dirname(path)
    return path
