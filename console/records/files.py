"""Finding a source's files, telling when they change, and opening them safely."""

import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BufferedReader

from msgspec import Struct

from console.host.files import NotRegularFileError, open_regular
from console.records.faults import MOST_FILES, UnreadableSourceError, describe_os_error

ARCHIVES = (".gz", ".bz2", ".xz", ".zst")

_GLOB_MARK = r"(\{id\}|\{status\}|\*\*/|\*+|\?|\[!?[^\]/]+\])"
_WILDCARDS = {"?": "([^/])", "**/": "((?:[^/]+/)*)"}
_TICK_NS = 20_000_000  # of a file system's clock
_COARSE_TICK_NS = 2 * 10**9  # of one that keeps only whole seconds


class Stamp(Struct, frozen=True, gc=False):
    """The parts of a file's status that change when it is written or replaced."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


class SourceFile(Struct, frozen=True, gc=False):
    """A file of a source, as it was when it was listed."""

    path: str
    pattern: str  # the path or glob that found it
    stamp: Stamp
    mtime: float
    mode: int
    # A second write within one tick of the file system's clock would leave the same stamp. So a file that has only
    # just changed carries the time at which it was listed, which makes the next listing differ from this one.
    unsettled: int = 0

    @property
    def size(self) -> int:
        """Return its size in bytes."""
        return self.stamp.size

    @property
    def name(self) -> str:
        """Return the path below the glob's fixed folder: `a/run.json` for a file that `/runs/*/run.json` matched."""
        return self.path[_fixed_part(self.pattern).rfind("/") + 1 :]


class FileListing(Struct, frozen=True):
    """The files that a path or glob names."""

    files: tuple[SourceFile, ...]
    problems: tuple[str, ...] = ()
    older: tuple[SourceFile, ...] = ()  # generations that were rotated away, newest first


class PathMatch(Struct, frozen=True, gc=False):
    """What a file's path holds in the places of its glob's marks."""

    id: str | None = None
    status: str | None = None
    matched: str | None = None  # what the marks stood for, apart from the status
    status_at: tuple[int, int] = (0, 0)  # where the status starts and ends in the path


_NO_MATCH = PathMatch()


def stamp_of(info: os.stat_result) -> Stamp:
    """Return the inode, size and change times from the result of `os.stat`."""
    return Stamp(info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)


def stat_file(path: str, pattern: str) -> SourceFile:
    """Describe a file as it is now. `pattern` is the path or glob that names it."""
    info = os.stat(path)
    now = time.time_ns()
    tick = _TICK_NS if info.st_ctime_ns % 10**9 else _COARSE_TICK_NS
    unsettled = now if abs(now - info.st_ctime_ns) < tick else 0
    return SourceFile(path, pattern, stamp_of(info), info.st_mtime, info.st_mode, unsettled)


def stand_in_file(name: str) -> SourceFile:
    """Return the one file that stands in for a source that is not on disk. It has no glob, and never changes."""
    return SourceFile(name, "", Stamp(0, 0, 0, 0), 0, stat.S_IFREG)


def require_regular(path: str, mode: int) -> None:
    """Raise UnreadableSourceError, with advice, unless the mode is that of a regular file."""
    if stat.S_ISDIR(mode):
        raise UnreadableSourceError(
            f"{path} is a folder; name a file, or the files in it with a glob like {path}/*.json"
        )
    if not stat.S_ISREG(mode):
        raise UnreadableSourceError(f"{path} is a pipe, socket or device; name a regular file")


def open_source_file(path: str) -> BufferedReader:
    """Open a source's file for reading. A pipe that has taken its place is refused, and never waited for."""
    try:
        return open_regular(path)
    except NotRegularFileError as error:
        require_regular(path, error.mode)  # raises, with advice
        raise


def list_files(pattern: str) -> FileListing:
    """List the files that a path or glob names, in order. A glob's fixed folder must exist."""
    is_plain_path = _fixed_part(pattern) == pattern or ("[" in pattern and os.path.lexists(pattern))
    if is_plain_path:
        return FileListing((stat_file(pattern, pattern),))
    problems: list[str] = []
    files = []
    # All names are gathered before any is looked at, so an entry that moves between folders is not seen twice.
    for path in _expand_glob(pattern, problems):
        try:
            files.append(stat_file(path, pattern))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            problems.append(describe_os_error(error, path))
    if problems and not files:
        raise UnreadableSourceError(problems[0])
    return FileListing(tuple(files), tuple(problems[:1]))


def _expand_glob(pattern: str, problems: list[str]) -> list[str]:
    """Return the paths that may match a glob, sorted. Each folder that can't be listed adds to `problems`."""
    folder = os.path.dirname(_fixed_part(pattern))
    if not stat.S_ISDIR(os.stat(folder).st_mode):
        raise UnreadableSourceError(f"{folder} is not a folder; correct `path`")
    paths = [folder]
    for part in pattern[len(folder) :].strip("/").split("/"):
        if part == "**":
            paths = _with_subfolders(paths, problems)
        elif re.search(_GLOB_MARK, part):
            paths = _matching_children(paths, part, problems)
        else:
            paths = [f"{path}/{part}" for path in paths]
    return sorted(set(paths))


def _with_subfolders(folders: list[str], problems: list[str]) -> list[str]:
    """Return the folders and all those below them, apart from hidden ones and links."""
    found = list(folders)
    for folder in found:  # which grows as it is walked
        with _noting_problems(folder, problems), os.scandir(folder) as children:
            for child in children:
                if child.name[0] == ".":
                    continue
                if child.is_dir(follow_symlinks=False):
                    found.append(child.path)
                if len(found) > MOST_FILES:
                    raise _too_many_files()
    return found


def _matching_children(folders: list[str], part: str, problems: list[str]) -> list[str]:
    """Return what matches one part of a glob in these folders. Hidden names match only a part with a leading dot."""
    matches = _glob_regex(part).fullmatch
    skips_hidden = part[0] != "."
    found = []
    for folder in folders:
        with _noting_problems(folder, problems), os.scandir(folder) as children:
            for child in children:
                if skips_hidden and child.name[0] == ".":
                    continue
                if matches(child.name):
                    found.append(child.path)
                if len(found) > MOST_FILES:
                    raise _too_many_files()
    return found


@contextmanager
def _noting_problems(folder: str, problems: list[str]) -> Iterator[None]:
    """Pass over a folder that can't be listed. Unless it is simply not there, add the reason to `problems`."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        problems.append(describe_os_error(error, folder))


def _too_many_files() -> UnreadableSourceError:
    return UnreadableSourceError(f"more than {MOST_FILES:,} files match; narrow the glob, or prune old files")


@cache
def _fixed_part(pattern: str) -> str:
    """Return a glob's text before its first wildcard, `{id}` or `{status}`, or all of it if it has none.

    Brackets in the name of a folder that exists do not count as a wildcard.
    """
    for mark in re.finditer(_GLOB_MARK, pattern):
        name_end = pattern.find("/", mark.end())
        is_folder_name = mark[0][0] == "[" and name_end > 0 and os.path.isdir(pattern[:name_end])
        if not is_folder_name:
            return pattern[: mark.start()]
    return pattern


@cache
def _glob_regex(glob: str, fixed: int = 0) -> re.Pattern[str]:
    """Compile a glob, with a group for each mark. Its first `fixed` characters are taken as they are."""
    pieces = [re.escape(glob[:fixed])]
    for position, piece in enumerate(re.split(_GLOB_MARK, glob[fixed:])):
        is_mark = position % 2 == 1
        pieces.append(_mark_regex(piece, pieces) if is_mark else re.escape(piece))
    try:
        return re.compile("".join(pieces))
    except re.error as error:
        raise UnreadableSourceError(f"{glob} is not a valid glob ({error.msg}); correct `path`") from None


def _mark_regex(mark: str, earlier_pieces: list[str]) -> str:
    """Translate one wildcard, `{id}` or `{status}` of a glob into a group of a regular expression.

    A second `{id}` or `{status}` must match the same text as the first.
    """
    if mark[0] == "{":
        name = mark[1:-1]
        group = f"(?P<{name}>[^/]+)"
        return f"(?P={name})" if group in earlier_pieces else group
    if mark[0] == "[":
        members = re.escape(mark[1:-1]).replace(r"\-", "-")
        is_negated = mark[1] == "!" and len(mark) > 3
        return f"([^/{members[1:]}])" if is_negated else f"([{members}])"
    return _WILDCARDS.get(mark, "([^/]*)")


def match_path(pattern: str, path: str) -> PathMatch:
    """Return the id, status and other text that a glob's wildcards matched in a path.

    For example, `/q/{status}/{id}.json` and `/q/done/7.json` give the status "done" and the id "7". The result is empty
    if the glob has no wildcards, or does not match.
    """
    if pattern == path:
        return _NO_MATCH
    found = _glob_regex(pattern, len(_fixed_part(pattern))).fullmatch(path)
    if found is None or not found.re.groups:
        return _NO_MATCH
    named = found.groupdict()
    if "status" not in named:
        return PathMatch(named.get("id"), None, path[found.start(1) : found.end(found.re.groups)])
    status_group = found.re.groupindex["status"]
    rest = [text.strip("/") for group, text in enumerate(found.groups(), 1) if text and group != status_group]
    return PathMatch(named.get("id"), named["status"], "/".join(rest) or None, found.span("status"))


def strip_fixed_tail(pattern: str, path: str) -> str:
    """Remove from a matching path the fixed names at its glob's end: `runs/*/manifest.json` leaves the run's folder."""
    while not re.search(_GLOB_MARK, os.path.basename(pattern)) and pattern != os.path.dirname(pattern):
        pattern, path = os.path.dirname(pattern), os.path.dirname(path)
    return path
