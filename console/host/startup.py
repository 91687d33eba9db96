"""Undoing what a careless parent can leave a process with."""

import os
import signal

STDERR_DESCRIPTOR = 2


def reset_inherited_state() -> None:
    """Open any closed standard stream, and restore SIGCHLD. Call this in a command that starts other processes."""
    _open_closed_streams()
    # With SIGCHLD ignored no exit code can be had, and `subprocess` reports 0, so that every probe would hold.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def _open_closed_streams() -> None:
    """Point each closed standard stream at /dev/null, since a lock or a log would otherwise be given its number."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= STDERR_DESCRIPTOR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
