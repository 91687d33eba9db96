"""One line of a log as safe text: its own colours kept, every other escape dropped, controls marked, secrets masked."""

import re
from typing import TYPE_CHECKING

from console.text.escapes import ESCAPE
from console.text.sanitizing import redact, sanitize

if TYPE_CHECKING:
    from rich.text import Text

# An extended colour takes arguments, which must not be read as codes of their own.
_STYLE_CODE = re.compile(r"[34]8;(?:5;[0-9]{1,3}|2(?:;[0-9]{1,3}){3})|[0-9:]+")
# No blinking, and no concealing: a line must not be able to hide its own words.
_ALLOWED_CODE = re.compile(r"[0-479]|2[2-479]|[34][0-79]|(?:9|10)[0-7]|[34]8;.+")
_RESET = "\x1b[0m"


def plain_line(raw: str) -> str:
    """Return a line as safe text with no escapes at all. Tabs stay."""
    if raw.isprintable():
        return redact(raw)
    return _make_safe(ESCAPE.sub("", raw))


def coloured_line(raw: str) -> str:
    """Return a line as safe text for a terminal. Its own colours are kept, and are reset at the end of the line."""
    if "\x1b" not in raw:
        return plain_line(raw)
    bare = ESCAPE.sub("", raw)
    safe = _make_safe(bare)
    # Masking changes the length, so colours keep their places as counted from the nearer unchanged end.
    same_head = len(safe) if len(safe) == len(bare) else _common_prefix_length(bare, safe)
    same_tail = _common_prefix_length(bare[::-1], safe[::-1])
    parts: list[str] = []
    copied = 0
    for position, codes in _colour_changes(raw):
        if position > same_head:
            from_end = len(bare) - position
            position = max(copied, same_head)
            if from_end <= same_tail:
                position = max(position, len(safe) - from_end)
        parts += [safe[copied:position], f"\x1b[{codes}m"]
        copied = position
    if not parts:
        return safe
    return "".join([*parts, safe[copied:], _RESET])


def styled_line(raw: str) -> "Text":
    """Return a line as safe text for a widget, with its own colours, and with tabs expanded."""
    from rich.text import Text

    line = coloured_line(raw)
    text = Text.from_ansi(line, end="") if "\x1b" in line else Text(line, end="")
    text.expand_tabs(8)
    return text


def _colour_changes(raw: str) -> list[tuple[int, str]]:
    """Return each allowed change of style: its position once all escapes are removed, and its codes."""
    changes = []
    removed = 0
    for escape in ESCAPE.finditer(raw):
        if escape["sgr"] is not None and (codes := _allowed_codes(escape["sgr"])):
            changes.append((escape.start() - removed, codes))
        removed += len(escape[0])
    return changes


def _allowed_codes(codes: str) -> str:
    """Return an escape's style codes, such as `1;31`, without those that could hide text."""
    unpadded = (code.lstrip("0") or "0" for code in _STYLE_CODE.findall(codes or "0"))
    return ";".join(code for code in unpadded if _ALLOWED_CODE.fullmatch(code))


def _common_prefix_length(first: str, second: str) -> int:
    if first != second:
        for position, (one, other) in enumerate(zip(first, second, strict=False)):
            if one != other:
                return position
    return min(len(first), len(second))


def _make_safe(text: str) -> str:
    """Mask the secrets and mark the control characters in a line that has no escapes left."""
    # A progress bar's frames are all shown, side by side, so that a carriage return can't paint over anything.
    text = text.rstrip("\r\n").replace("\r", " ")
    masked = redact(text)
    if masked.isprintable():
        return masked
    invisible = (char for char in set(masked) if not (char.isprintable() or char.isspace()))
    visible = masked.translate(dict.fromkeys(map(ord, invisible)))
    masked_again = redact(visible)
    if masked_again != visible:  # an invisible character was splitting a secret
        masked = masked_again
    return "\t".join(sanitize(part) for part in masked.split("\t"))
