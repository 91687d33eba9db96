"""The escape sequences that programs write to a terminal."""

import re

_ESCAPE_PATTERN = (
    r"\x1b(?:\[(?P<sgr>[0-9;:]{0,64})m"  # a colour
    r"|\[[0-?]*[ -/]*[@-~]"  # any other control sequence
    r"|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # a title, link or device string, if it is ever closed
    r"|[()#][0-~]|[0-OQ-WYZ\\`-~])"  # a character set, a reset and the like
)
ESCAPE = re.compile(_ESCAPE_PATTERN)
ESCAPE_BYTES = re.compile(_ESCAPE_PATTERN.encode())
