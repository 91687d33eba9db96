"""Keeping a backend that runs inside a test away from this machine's own schedulers."""

from console.schedulers.machine import NOT_RUN, CommandOutput, Machine


def hide_real_schedulers(monkeypatch, folder):
    """Give every `Machine` an empty root under this folder, and let it run no command."""
    root = folder / "host"
    root.mkdir(exist_ok=True)
    monkeypatch.setattr(Machine.__init__, "__defaults__", (str(root),))
    monkeypatch.setitem(Machine.__init__.__kwdefaults__, "run", lambda *_: CommandOutput(NOT_RUN))
