"""Slow work says so on a terminal, and nowhere else."""

import io
import sys

from console.cli import progress
from tests.support import wait_for


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


def test_slow_work_shows_its_count_and_then_wipes_it(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := FakeTerminal())
    monkeypatch.setattr(progress, "DELAY", 0)
    with progress.show_progress("Reading") as set_count:
        set_count(3, 1200)
        wait_for(lambda: "\rReading: 3 of 1,200 jobs (" in screen.getvalue())
    assert screen.getvalue().endswith("\r\x1b[K")


def test_quick_work_and_a_pipe_get_nothing(monkeypatch):
    for stream, after in ((FakeTerminal(), 600), (io.StringIO(), 0)):
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr(progress, "DELAY", after)
        with progress.show_progress("Reading") as set_count:
            set_count(1, 2)
        assert stream.getvalue() == ""
