"""Opening a file that may be a compressed generation, so that it reads like any other."""

import errno
import os
import weakref
from collections.abc import Callable
from functools import partial
from io import BufferedIOBase, BufferedReader
from typing import IO

from console.records.faults import LARGEST_UNPACKED, MB, UnreadableSourceError
from console.records.files import ARCHIVES, SourceFile, open_source_file

Opener = Callable[[], BufferedReader]


def opener(file: SourceFile) -> Opener:
    """Return a function that opens the file's text.

    A compressed file is unpacked once, into a temporary file with no name, which goes when the function does.
    """
    if not file.path.endswith(ARCHIVES):
        return partial(open_source_file, file.path)
    descriptor = _unpack(file)

    def reopen() -> BufferedReader:
        os.lseek(descriptor, 0, os.SEEK_SET)
        return open(os.dup(descriptor), "rb")

    weakref.finalize(reopen, os.close, descriptor)
    return reopen


def _unpack(file: SourceFile) -> int:
    """Unpack a compressed file into a temporary file, and return a descriptor that is open on the result.

    The imports are here because they are slow, and few reads need them.
    """
    import bz2
    import gzip
    import lzma
    import zlib
    from tempfile import TemporaryFile, gettempdir

    unpackers: dict[str, Callable[[BufferedReader], BufferedIOBase]] = {
        ".gz": gzip.open,
        ".bz2": bz2.open,
        ".xz": lzma.open,
    }
    unpack = unpackers.get(os.path.splitext(file.path)[1])
    if unpack is None:
        raise UnreadableSourceError(f"{file.name} can't be unpacked; have it rotated with gzip, bzip2 or xz")
    with TemporaryFile() as copy, open_source_file(file.path) as packed, unpack(packed) as text:
        try:
            _copy_within_limit(text, copy, file.name)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(errno.ENOSPC, f"{gettempdir()} has no room to unpack it", file.path) from None
            raise UnreadableSourceError(f"{file.name} can't be unpacked ({error}); restore it, or remove it") from None
        return os.dup(copy.fileno())


def _copy_within_limit(text: BufferedIOBase, copy: IO[bytes], name: str) -> None:
    """Copy unpacked text into `copy`. Raises UnreadableSourceError if it is larger than `LARGEST_UNPACKED`."""
    while block := text.read(MB):
        copy.write(block)
        if copy.tell() > LARGEST_UNPACKED:
            raise UnreadableSourceError(f"{name} holds more than {LARGEST_UNPACKED // MB} MB; rotate it more often")
    copy.flush()
