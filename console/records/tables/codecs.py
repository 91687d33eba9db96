"""`LineCodec`, which each format with a record on each line extends to decode its lines."""

from collections.abc import Callable
from typing import Any, ClassVar

from msgspec import Struct

from console.records.values import Record

BulkColumns = Callable[[str], list[Any]]  # returns each line's value under one key


def line_text(line: bytes) -> str:
    """Return a line as text, without its ending, or the NULs that truncation or a power cut may leave before it."""
    return line.decode("utf-8", "replace").lstrip("\ufeff\0").rstrip("\r\n")


class LineCodec(Struct, frozen=True):
    """Turns a file's lines into records. Only `decode` is needed. Equal codecs read a file in the same way."""

    marks_record_ends: ClassVar[bool] = False  # a line that can be decoded is whole, even with no newline

    header_lines: int = 0
    keys: tuple[str, ...] = ()  # if every record has the same

    def decode(self, line: bytes) -> Record | None:
        """Return a line's record, or None if it is not meant as one. Raises ValueError for a bad one."""
        raise NotImplementedError

    def decoder(self) -> Callable[[bytes], Record | None]:
        """Return the function that decodes each line during one pass over a file. By default, it is `decode`."""
        return self.decode

    def join(self, lines: list[bytes], is_final: bool) -> tuple[list[bytes], list[bytes]]:
        """Join the lines of any record that spans several. Return the records, and the lines of an unfinished last one.

        `is_final` says that no more lines follow these.
        """
        return lines, []

    def stops_in_a_value(self, line: bytes) -> bool:
        """Return whether a last line that can be decoded was plainly cut short all the same."""
        return False

    def may_begin_a_record(self, line: bytes) -> bool:
        """Return whether more text could make a record of a last line that is not one."""
        return False

    def decode_in_bulk(
        self, lines: list[bytes], keys: tuple[str, ...], absent: tuple[str, ...] = ()
    ) -> BulkColumns | None:
        """Decode just these keys, quickly, and return a function that gives every line's value under a key.

        Return None if the format has no quick way, a line is not a record, or a line has a value under a key in
        `absent`. The caller then decodes the lines one by one.
        """
        return None
