"""A full-screen program on a real pseudo-terminal, timed from outside."""

import re
import time
from statistics import median

import psutil

from tests.tui.terminal import Terminal

TIMEOUT = 60
QUIET = 0.04  # with no output for this long, a repaint is over
_ESCAPE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


class TextNotShownError(Exception):
    """The program ended, or took too long, before it showed some text."""


class Screen(Terminal):
    """A terminal that times how soon its program answers."""

    def __init__(self, argv, **environment):
        self._began = time.perf_counter()
        super().__init__(*argv[1:], program=argv[0], size=(160, 45), **environment)

    def press(self, keys):
        self.output = b""
        self._began = time.perf_counter()
        super().press(keys)

    def wait_for(self, text, nudge=""):
        """Return the seconds from the start or the last key until the text shows. `nudge` is pressed in each lull."""
        checked = 0
        while text.encode() not in _ESCAPE.sub(b"", self.output[max(checked - 2000, 0) :]):
            checked = len(self.output)
            if not self.read(0.1) or time.perf_counter() - self._began > TIMEOUT:
                raise TextNotShownError(
                    f"{self.process.args} never showed {text}: {_ESCAPE.sub(b'', self.output)[-3000:]}"
                )
            if len(self.output) == checked and nudge:
                super().press(nudge)
        return time.perf_counter() - self._began

    def wait_until_quiet(self, quiet=QUIET):
        """Read until it has stopped drawing. Return the seconds from the last key to the last output."""
        last = time.perf_counter()
        while True:
            size = len(self.output)
            if not self.read(quiet) or len(self.output) == size:
                return last - self._began
            last = time.perf_counter()

    def type(self, text):
        """Type text at a person's pace."""
        for character in text:
            self.press(character)
            self._read_for(0.05)

    def until_idle(self):
        """Wait until the program uses little CPU."""
        process = psutil.Process(self.process.pid)
        process.cpu_percent()
        self._read_for(0.5)
        while process.cpu_percent() > 20:
            self._read_for(0.5)

    def time_response(self, keys, text):
        """Press keys, and return the seconds until the text shows."""
        self.wait_until_quiet(0.3)
        self.press(keys)
        return self.wait_for(text)

    def time_repaint(self, keys):
        """Return the median time from one of these keys to the end of all the drawing that it causes."""
        self.wait_until_quiet(0.5)
        times = []
        for key in keys:
            self.press(key)
            self.read(2)
            times.append(self.wait_until_quiet())
        return median(times)

    def memory(self):
        return peak_memory(self.process.pid)

    def idle(self, seconds, *helpers):
        """Return the share of a core, bytes a second and memory that it and these pids use when left alone."""
        processes = [psutil.Process(pid) for pid in (self.process.pid, *helpers)]

        def cpu():
            return sum(sum(process.cpu_times()[:4]) for process in processes)

        self._read_for(3)
        used, written = cpu(), len(self.output)
        self._read_for(seconds)
        memory = sum(process.memory_info().rss for process in processes)
        return (cpu() - used) / seconds, (len(self.output) - written) / seconds, memory

    def _read_for(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and self.read(left):
            pass


def peak_memory(pid):
    """Return a process's peak memory or, where the system keeps no peak, what it uses now."""
    if not psutil.LINUX:
        return psutil.Process(pid).memory_info().rss
    with open(f"/proc/{pid}/status") as status:
        return int(re.search(r"VmHWM:\s+([0-9]+)", status.read())[1]) * 1024
