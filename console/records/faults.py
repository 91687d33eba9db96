"""What can be wrong with a source, and the limits past which one is refused."""

from msgspec import Struct

from console.text.words import pluralize

MB = 2**20
LARGEST_LINE_FILE = 2048 * MB
LARGEST_DOCUMENT = 64 * MB
LARGEST_UNPACKED = 512 * MB
LONGEST_LINE = 4 * MB
MOST_LINES = 20_000_000
MOST_FILES = 250_000
MOST_INDEXED = 10_000  # files of many records each, under one glob
MOST_HELD = 1_000_000  # records in memory at once: a whole queue, or all the runs in a span
MOST_BAD = 10_000
MOST_IN_DOCUMENT = 2_000_000  # records in one JSON file
MOST_VALUES = 8_000_000  # in one JSON file; tiny ones take thirty times their size in memory
LONGEST_QUERY = 10  # seconds of CPU time
PATTERN_SECONDS = 2
PATTERN_SECONDS_PER_MB = 1  # on top of those


class UnreadableSourceError(Exception):
    """Nothing in the file can be trusted. The text says why, and how to mend it."""


class SourceTooSlowError(UnreadableSourceError):
    """The source's pattern ran out of time, and is not to be tried on its other files."""


class SourceBusyError(Exception):
    """A writer is in the way for now, so the last good data may stand in."""


class SourceChangedError(Exception):
    """The file was rewritten between indexing it and reading from it."""


class ConcurrentWriteError(Exception):
    """Someone else is writing the file, so an edit must begin again."""

    def __init__(self, why: str = "it keeps being rewritten by a process that takes no lock on it") -> None:
        super().__init__(why)


class BadRecords(Struct):
    """Bad records: how many, and what is wrong with the first."""

    count: int = 0
    first: str = ""

    def add(self, why: str, count: int = 1) -> None:
        self.count += count
        self.first = self.first or why

    def include(self, other: "BadRecords") -> None:
        self.add(other.first, other.count)

    def require_few(self) -> None:
        if self.count > MOST_BAD:
            raise UnreadableSourceError(f"more than {MOST_BAD:,} records can't be read; the first: {self.first}")

    def problems(self) -> list[str]:
        which = ":" if self.count == 1 else "; the first:"
        return [f"{pluralize(self.count, 'record')} can't be read{which} {self.first}"] if self.count else []


def describe_os_error(error: OSError, path: str) -> str:
    """An error from the system, with what to do about it."""
    import errno

    where = error.filename if isinstance(error.filename, str) else path
    advice = {
        errno.ENOENT: "does not exist; correct `path`, or wait for the job's first run to create it",
        errno.ENOTDIR: "has a file where a folder should be; correct `path`",
        errno.EACCES: "can't be read: permission denied; run as the job's user or root, or grant read access",
        errno.ELOOP: "is a loop of symbolic links; mend the link",
    }
    return f"{where} {advice.get(error.errno or 0, f'cannot be read: {error.strerror or error}')}"


def abbreviate(value: object, most: int = 60) -> str:
    """Someone else's value, cut short enough for a message."""
    text = str(value)
    return text if len(text) <= most else text[: most - 3] + "..."


def list_names(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(abbreviate(name, 40) for name in names[:most]) + more
