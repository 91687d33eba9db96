"""Copying over SSH. A terminal never says whether it took an OSC 52 request, so a file is always offered too."""

import tempfile
from typing import Any

from textual.app import App

from console.text.sanitizing import sanitize
from console.tui.keys import SAVE_COPY


def copy(app: App[Any], text: str, description: str) -> None:
    """Send text to the clipboard, and say so. `description` completes "Sent ... to the clipboard"."""
    app.copy_to_clipboard(sanitize(text, multiline=True))
    app.notify(f"Sent {description} to the clipboard. Not there? {SAVE_COPY.key} saves it to a file.")


def save_copy(app: App[Any]) -> None:
    """Write what was last copied to a new private file, and say where it is."""
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="runroll-", suffix=".txt", delete=False) as file:
            file.write(app.clipboard + "\n")
    except OSError as error:
        app.notify(f"Could not save it: {error}", severity="error")
    else:
        app.notify(f"Saved to {file.name}", timeout=30)
