"""Where the command starts and ends.

Most commands are over in a tenth of a second. Left to itself, Python would spend a quarter of that looking for garbage
among what is still in use, and then freeing it all object by object.
"""

import atexit
import gc
import os
import sys


def start() -> None:
    """Run the command line, and then exit without Python's slow cleanup."""
    code: object = None

    @atexit.register  # first, so that it is called last: after any other, and after every thread that is waited for
    def leave() -> None:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except (AttributeError, OSError, ValueError):  # closed or full, which the usual way out deals with
            return
        if isinstance(code, int):
            os._exit(code)

    gc.set_threshold(100_000)
    from console.cli.main import main

    try:
        main()
    except SystemExit as leaving:
        code = leaving.code
        raise


if __name__ == "__main__":
    start()
