"""One line of a log as safe text: its own colours kept, every other escape dropped, controls marked, secrets masked."""

import re
from typing import TYPE_CHECKING

from console.text.sanitizing import redact, sanitize

if TYPE_CHECKING:
    from rich.text import Text

# An extended colour takes arguments, which must not be read as codes of their own.
_CODE = re.compile(r"[34]8;(?:5;[0-9]{1,3}|2(?:;[0-9]{1,3}){3})|[0-9:]+")
# No blinking, and no concealing: a line must not be able to hide its own words.
_ALLOWED = re.compile(r"[0-479]|2[2-479]|[34][0-79]|(?:9|10)[0-7]|[34]8;.+")


def plain_line(raw: str) -> str:
    """The line with no escapes at all. Tabs stay."""
    if raw.isprintable():
        return redact(raw)
    return _harmless(ESCAPE.sub("", raw))


def coloured_line(raw: str) -> str:
    """The line with its own colours as SGR escapes, which end with it."""
    if "\x1b" not in raw:
        return plain_line(raw)
    bare = ESCAPE.sub("", raw)
    safe = _harmless(bare)
    # Masking changes the length, so colours keep their places as counted from the nearer unchanged end.
    head = len(safe) if len(safe) == len(bare) else _alike(bare, safe)
    tail = _alike(bare[::-1], safe[::-1])
    parts, done, removed = [], 0, 0
    for escape in ESCAPE.finditer(raw):
        at = escape.start() - removed
        removed += len(escape[0])
        if escape["sgr"] is not None and (codes := _allowed(escape["sgr"])):
            if at > head:
                at = max(done, head, len(safe) - (len(bare) - at) if len(bare) - at <= tail else 0)
            parts += [safe[done:at], f"\x1b[{codes}m"]
            done = at
    return "".join([*parts, safe[done:], "\x1b[0m"]) if parts else safe


def styled_line(raw: str) -> "Text":
    """The line for a widget: with its own colours, and tabs expanded."""
    from rich.text import Text

    line = coloured_line(raw)
    text = Text.from_ansi(line, end="") if "\x1b" in line else Text(line, end="")
    text.expand_tabs(8)
    return text


def _alike(one: str, other: str) -> int:
    """How many characters they begin with in common."""
    if one == other:
        return len(one)
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _allowed(codes: str) -> str:
    found = (code.lstrip("0") or "0" for code in _CODE.findall(codes or "0"))
    return ";".join(code for code in found if _ALLOWED.fullmatch(code))


def _harmless(text: str) -> str:
    # A progress bar's frames are all shown, side by side, so that a carriage return can't paint over anything.
    text = text.rstrip("\r\n").replace("\r", " ")
    masked = redact(text)
    if masked.isprintable():
        return masked
    unbroken = masked.translate({ord(char): None for char in set(masked) if not (char.isprintable() or char.isspace())})
    if (hidden := redact(unbroken)) != unbroken:  # an invisible character was splitting a secret
        masked = hidden
    return "\t".join(sanitize(part) for part in masked.split("\t"))


_SEQUENCE = (
    r"\x1b(?:\[(?P<sgr>[0-9;:]{0,64})m"  # a colour
    r"|\[[0-?]*[ -/]*[@-~]"  # any other control sequence
    r"|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # a title, link or device string, if it is ever closed
    r"|[()#][0-~]|[0-OQ-WYZ\\`-~])"  # a character set, a reset and the like
)
ESCAPE = re.compile(_SEQUENCE)
ESCAPE_BYTES = re.compile(_SEQUENCE.encode())
