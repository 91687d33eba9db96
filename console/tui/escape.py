"""Keeping an Esc that a slow link delivers along with the next key.

Textual takes the pair for Alt and that key, and mostly drops the Alt. Esc and then Enter would confirm a dialog that
was meant to be cancelled.
"""

import re
from collections.abc import Iterable

from textual._xterm_parser import XTermParser
from textual.drivers import linux_driver
from textual.message import Message

ESC = "\x1b"
# Not before [ or O, which begin other keys; nor before b, f or Backspace, with which Alt edits a line by words.
_AFTER_ESC = re.compile("(?<=\x1b)(?=[^\x1b[Obf\x7f])")
_HAS_FOCUS = "\x1b[I"  # true of a terminal that is typed in; the start of any sequence ends the one before


class EscapeKeepingParser(XTermParser):
    _last = ""  # an Esc, if the previous read ended with one

    def feed(self, data: str) -> Iterable[Message]:
        parted = _AFTER_ESC.sub(_HAS_FOCUS, self._last + data)[len(self._last) :]
        self._last = ESC if data.endswith(ESC) else ""
        return super().feed(parted)


def keep_escapes() -> None:
    vars(linux_driver)["XTermParser"] = EscapeKeepingParser
