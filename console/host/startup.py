"""Undoing what a careless parent can leave a process with."""

import os
import signal


def reset_inherited_state() -> None:
    """For a command that starts others.

    A closed standard stream would lend its number to a lock or a log. With SIGCHLD ignored, no exit code can be had,
    and `subprocess` reports 0, so that every probe would hold.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
