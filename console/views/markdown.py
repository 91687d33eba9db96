"""Tables and text in Markdown."""

import re
from collections.abc import Sequence

from console.text.sanitizing import sanitize


def markdown_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a heading and a table, or nothing if there are no rows."""
    if not rows:
        return []
    lines = ["", f"## {title}", "", f"| {' | '.join(header)} |", "|" + "---|" * len(header)]
    lines += [f"| {' | '.join(map(escape_markdown, row))} |" for row in rows]
    return lines


def escape_markdown(text: str) -> str:
    """Sanitize text and escape its markup. An underscore inside a word is no markup, and is left alone."""
    return re.sub(r"([\\`*\[\]<>|&~@]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", sanitize(text))
