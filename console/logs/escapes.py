"""Terminal escape sequences, which are no part of what a line says."""

import re

_SEQUENCE = (
    r"\x1b(?:\[(?P<sgr>[0-9;:]{0,64})m"  # a colour
    r"|\[[0-?]*[ -/]*[@-~]"  # any other control sequence
    r"|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # a title, link or device string, if it is ever closed
    r"|[()#][0-~]|[0-OQ-WYZ\\`-~])"  # a character set, a reset and the like
)
ESCAPE = re.compile(_SEQUENCE)
ESCAPE_BYTES = re.compile(_SEQUENCE.encode())
