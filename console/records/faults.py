"""What can be wrong with a source, and the limits past which one is refused."""

import errno

from msgspec import Struct

from console.model.fields import UnplacedField
from console.text.words import pluralize

MB = 2**20
LARGEST_LINE_FILE = 2048 * MB
LARGEST_DOCUMENT = 64 * MB
LARGEST_YAML = 16 * MB  # which takes fifty times as long as JSON to parse
LARGEST_UNPACKED = 512 * MB
LONGEST_LINE = 4 * MB
MOST_LINES = 20_000_000
MOST_FILES = 250_000
MOST_INDEXED = 10_000  # files of many records each, under one glob
MOST_HELD = 1_000_000  # records in memory at once: a whole queue, or all the runs in a span
MOST_BAD = 10_000  # records that can't be read
MOST_IN_DOCUMENT = 2_000_000  # records in one JSON file
MOST_VALUES = 8_000_000  # in one JSON file; tiny ones take thirty times their size in memory
LONGEST_QUERY = 10  # seconds of CPU time
PATTERN_SECONDS = 2  # for which a source's `pattern` may search
PATTERN_SECONDS_PER_MB = 1  # on top of those

DOES_NOT_EXIST = "does not exist; correct `path`, or wait for the job's first run to create it"
_ADVICE_BY_ERRNO = {
    errno.ENOENT: DOES_NOT_EXIST,
    errno.ENOTDIR: "has a file where a folder should be; correct `path`",
    errno.EACCES: "can't be read: permission denied; run as the job's user or root, or grant read access",
    errno.ELOOP: "is a loop of symbolic links; mend the link",
}


class UnreadableSourceError(Exception):
    """Nothing in the file can be trusted. The text says why, and how to mend it."""


class UnplacedFieldError(UnreadableSourceError):
    """Nothing can be trusted until a field has been placed. Its arguments are the message and the field."""

    def __init__(self, message: str, field: UnplacedField) -> None:
        super().__init__(message, field)
        self.field = field

    def __str__(self) -> str:
        return str(self.args[0])


class SourceTooSlowError(UnreadableSourceError):
    """The source's pattern ran out of time, and is not to be tried on its other files."""


class SourceBusyError(Exception):
    """A writer is in the way for now, so the last good reading may be shown instead."""


class SourceChangedError(Exception):
    """The file was rewritten between indexing it and reading from it."""


class ConcurrentWriteError(Exception):
    """Someone else is writing the file, so an edit must begin again."""

    def __init__(self, why: str = "it keeps being rewritten by a process that takes no lock on it") -> None:
        super().__init__(why)


class BadRecords(Struct):
    """A count of bad records, and what is wrong with the first."""

    count: int = 0
    first: str = ""

    def add(self, why: str, count: int = 1) -> None:
        """Count some bad records. `why` is kept only if they are the first."""
        self.count += count
        self.first = self.first or why

    def include(self, other: "BadRecords") -> None:
        """Count another tally's bad records too."""
        self.add(other.first, other.count)

    def require_few(self) -> None:
        """Raise UnreadableSourceError once so many records are bad that reading on is pointless."""
        if self.count > MOST_BAD:
            raise UnreadableSourceError(f"more than {MOST_BAD:,} records can't be read; the first: {self.first}")

    def problems(self) -> list[str]:
        """Return one message about all the bad records, or no message if there are none."""
        if not self.count:
            return []
        summary = f"{pluralize(self.count, 'record')} can't be read"
        if self.count == 1:
            return [f"{summary}: {self.first}"]
        return [f"{summary}; the first: {self.first}"]


def describe_os_error(error: OSError, path: str) -> str:
    """Say what the system refused, and what to do about it. `path` is named unless the error names its own."""
    if isinstance(error.filename, str):
        path = error.filename
    advice = _ADVICE_BY_ERRNO.get(error.errno or 0, f"cannot be read: {error.strerror or error}")
    return f"{path} {advice}"


def abbreviate(value: object, most: int = 60) -> str:
    """Cut someone else's value to at most this many characters, for a message."""
    text = str(value)
    if len(text) <= most:
        return text
    return text[: most - 3] + "..."


def list_names(names: list[str], most: int = 8) -> str:
    """Join the first few names with commas, for a message, and say how many more there are."""
    shown = ", ".join(abbreviate(name, 40) for name in names[:most])
    if len(names) <= most:
        return shown
    return f"{shown} and {len(names) - most:,} more"
