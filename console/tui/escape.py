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
_FOCUS_IN = "\x1b[I"  # harmless, as a terminal that is typed in has the focus; any sequence ends the one before


class EscapeKeepingParser(XTermParser):
    """Textual's parser of terminal input, except that Esc and a key stay two keys."""

    _trailing_esc = ""  # an Esc, if the previous read ended with one

    def feed(self, data: str) -> Iterable[Message]:
        """Parse input, with a focus report put between each Esc and the key after it."""
        separated = _AFTER_ESC.sub(_FOCUS_IN, self._trailing_esc + data)
        new_data = separated[len(self._trailing_esc) :]
        self._trailing_esc = ESC if data.endswith(ESC) else ""
        return super().feed(new_data)


def keep_escapes() -> None:
    """Make Textual's driver use our parser."""
    vars(linux_driver)["XTermParser"] = EscapeKeepingParser
