"""Starting the console, and cleaning up after it."""

import gc
import os
import sys
from collections.abc import Callable
from threading import Thread

from console.backend.poller import BoardPoller
from console.model.config import Config
from console.tui.hangup import HangupWatcher

FIRST_BOARD = 0.3  # worth waiting for, so that the screen is drawn once and not twice


def _needs_ascii() -> bool:
    """The Linux console's font lacks most of our marks, and other encodings lack them all."""
    encoding = (sys.stdout.encoding or "").lower()
    return os.environ.get("TERM", "").startswith(("linux", "vt", "dumb")) or not encoding.startswith("utf")


def launch(load: Callable[[], Config], config: Config, *, plain: bool = False) -> int:
    """Run the console until it is quit, and give the exit code. `load` reads the config again."""
    gc.disable()  # start-up makes many objects and almost no garbage
    os.environ.setdefault("TEXTUAL_FPS", "250")  # Textual waits for its next frame to paint; idle, it draws none
    feed = BoardPoller(load, config)
    feed.start()
    from console.tui.app import ConsoleApp
    from console.tui.escape import keep_escapes

    keep_escapes()
    app = ConsoleApp(feed, plain=plain or _needs_ascii())
    hangup = HangupWatcher(lambda: app.call_later(app.exit))
    feed.first_answer.wait(FIRST_BOARD)
    gc.freeze()  # all of that stays for good, so no collection need walk it during a key press
    gc.set_threshold(2000)  # often, so that each is short
    gc.enable()
    sys.setswitchinterval(0.001)  # or a refresh could hold a key press up for 5 ms at every turn
    try:
        app.run()
    finally:
        feed.stop()
        marking = Thread(target=feed.mark_looked, daemon=True)  # a dead mount must not hold up the exit
        marking.start()
        marking.join(0.5)
    return hangup.exit_code or app.return_code or 0
