"""Starting the console, and cleaning up after it."""

import gc
import os
import sys
from collections.abc import Callable
from threading import Thread

from console.backend.poller import BoardPoller
from console.model.config import Config
from console.tui.hangup import HangupWatcher

FIRST_BOARD_WAIT = 0.3  # worth waiting for, so that the screen is drawn once and not twice


def _needs_ascii() -> bool:
    """Return whether to draw in ASCII only, because the terminal has a poor font or its encoding is not Unicode."""
    encoding = (sys.stdout.encoding or "").lower()
    has_poor_font = os.environ.get("TERM", "").startswith(("linux", "vt", "dumb"))
    return has_poor_font or not encoding.startswith("utf")


def _tune_for_key_presses() -> None:
    """Set the garbage collector and the thread switching so that neither holds a key press up."""
    gc.freeze()  # what start-up made stays for good, so no collection need walk it
    gc.set_threshold(2000)  # often, so that each is short
    gc.enable()
    sys.setswitchinterval(0.001)  # or a refresh could keep the lock for 5 ms at every turn


def _record_last_look(poller: BoardPoller) -> None:
    """Save when the operator last looked, without letting a dead mount hold up the exit."""
    saving = Thread(target=poller.mark_looked, daemon=True)
    saving.start()
    saving.join(0.5)


def launch(load: Callable[[], Config], config: Config, *, plain: bool = False) -> int:
    """Run the console until it is quit, and give the exit code. `load` reads the config again."""
    gc.disable()  # start-up makes many objects and almost no garbage
    os.environ.setdefault("TEXTUAL_FPS", "250")  # Textual waits for its next frame to paint; idle, it draws none
    poller = BoardPoller(load, config)
    poller.start()
    from console.tui.app import ConsoleApp
    from console.tui.escape import keep_escapes

    keep_escapes()
    app = ConsoleApp(poller, plain=plain or _needs_ascii())
    hangup = HangupWatcher(lambda: app.call_later(app.exit))
    poller.first_answer.wait(FIRST_BOARD_WAIT)
    _tune_for_key_presses()
    try:
        app.run()
    finally:
        poller.stop()
        _record_last_look(poller)
    return hangup.exit_code or app.return_code or 0
