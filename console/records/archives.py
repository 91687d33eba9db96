"""A compressed generation of a file, made to read like any other."""

import bz2
import errno
import gzip
import lzma
import os
import weakref
import zlib
from collections.abc import Callable
from io import BufferedIOBase, BufferedReader
from tempfile import TemporaryFile, gettempdir

from console.records.faults import LARGEST_UNPACKED, MB, UnreadableSourceError
from console.records.files import SourceFile, open_source_file

_UNPACKERS: dict[str, Callable[[BufferedReader], BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


def unpacked(file: SourceFile) -> Callable[[], BufferedReader]:
    """What opens its text. That is kept in a temporary file with no name, which goes when this does."""
    unpack = _UNPACKERS.get(os.path.splitext(file.path)[1])
    if unpack is None:
        raise UnreadableSourceError(f"{file.name} can't be unpacked; have it rotated with gzip, bzip2 or xz")
    with TemporaryFile() as copy, open_source_file(file.path) as packed, unpack(packed) as text:
        try:
            while block := text.read(MB):
                if copy.write(block) and copy.tell() > LARGEST_UNPACKED:
                    raise UnreadableSourceError(
                        f"{file.name} holds more than {LARGEST_UNPACKED // MB} MB; rotate it more often"
                    )
            copy.flush()
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(errno.ENOSPC, f"{gettempdir()} has no room to unpack it", file.path) from None
            raise UnreadableSourceError(f"{file.name} can't be unpacked ({error}); restore it, or remove it") from None
        descriptor = os.dup(copy.fileno())

    def reopen() -> BufferedReader:
        os.lseek(descriptor, 0, os.SEEK_SET)
        return open(os.dup(descriptor), "rb")

    weakref.finalize(reopen, os.close, descriptor)
    return reopen
