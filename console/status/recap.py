"""How far back the console looks: to when this operator last did, so that Monday shows Saturday."""

from contextlib import suppress

from console.host.users import operator_name
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.notes import LastLook
from console.state.reader import StateReader
from console.status.viewer_notes import save_viewer_notes

FURTHEST = 7 * 86400


def recap_since(config: Config, now: float) -> float:
    """Return when this operator last looked: at most a week ago, and at least the config's window ago."""
    last_look = now
    with suppress(RunrollError):  # the board reports a store that can't be read
        notes = StateReader(config.state_dir).notes("", LastLook)
        last_look = next((note.at for note in notes if note.user == operator_name()), now)
    earliest = max(last_look, now - FURTHEST)
    return min(earliest, now - config.window)


def mark_looked(config: Config, now: float) -> None:
    """Record that this operator has seen the board as it was at this time."""
    with suppress(RunrollError):  # the next recap then reaches further back, which hides nothing
        save_viewer_notes(config, [LastLook("", now, operator_name())])
