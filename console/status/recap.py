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
    looked = now
    with suppress(RunrollError):  # the board reports a store that can't be read
        notes = StateReader(config.state_dir).notes("", LastLook)
        looked = next((note.at for note in notes if note.user == operator_name()), now)
    return min(now - config.window, max(looked, now - FURTHEST))


def mark_looked(config: Config, now: float) -> None:
    with suppress(RunrollError):  # the next recap then reaches further back, which hides nothing
        save_viewer_notes(config, [LastLook("", now, operator_name())])
