"""Running programs in one folder and one environment, and timing them."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.bench.screen import Screen

RUNROLL = str(Path(sys.executable).with_name("runroll"))
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("first line")

Empty().run()
"""


class Cost(NamedTuple):
    """The time and memory that some work took."""

    seconds: float
    memory: float | None = None  # peak resident bytes


def median_cost(measure, max_tries=9, budget=1.5):
    """Return the median of three tries, or of up to `max_tries` while they fit in `budget` seconds."""
    costs = []
    deadline = time.monotonic() + budget
    while len(costs) < 3 or (len(costs) < max_tries and time.monotonic() < deadline):
        costs.append(measure())
    seconds = median(cost.seconds for cost in costs)
    if not costs[0].memory:
        return Cost(seconds)
    return Cost(seconds, median(cost.memory for cost in costs))


class Harness:
    """The folder for the benchmarks' data, and the environment in which each program is timed."""

    def __init__(self, folder):
        self.folder = Path(folder)
        (self.folder / "home").mkdir(parents=True, exist_ok=True)
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder / "home"),
            "LANG": "C.UTF-8",
            "PYTHONPYCACHEPREFIX": str(self.folder / "bytecode"),  # compiled, as after an install, but not in the tree
        }

    def warm_up(self):
        """Compile all that will be imported, so that no first try pays for it."""
        everything = (
            "import console, importlib, pkgutil, httpx, httpcore\n"
            "for module in pkgutil.walk_packages(console.__path__, 'console.'):\n"
            "    module.name.endswith('__main__') or '.scripts.' in module.name or importlib.import_module(module.name)"
        )
        self.time_once([sys.executable, "-c", everything], codes=(0,))
        self.floor()

    def floor(self):
        """Return the seconds that an empty Textual app takes to paint its first line."""
        return self.first_paint([sys.executable, "-c", EMPTY_APP], "first line").seconds

    def screen(self, argv):
        """Start a full-screen program on a pseudo-terminal."""
        return Screen(argv, **self.environment)

    def first_paint(self, argv, text):
        """Time a full-screen program from its start until it shows the text."""
        with self.screen(argv) as screen:
            return Cost(screen.wait_for(text), screen.memory())

    def time_once(self, argv, expected_text="", codes=(0, 1)):
        """Time a command. Stop the benchmark if it fails or lacks `expected_text`: a quick error is not a result."""
        stopwatch = [sys.executable, "-IS", Path(__file__).with_name("stopwatch.py")]
        done = subprocess.run([*stopwatch, *argv], env=self.environment, capture_output=True, text=True, check=True)
        seconds, memory, code = map(float, done.stdout.split())
        if code not in codes or expected_text not in done.stderr or "Traceback" in done.stderr:
            raise SystemExit(f"{' '.join(map(str, argv))} exited {code:.0f}, saying:\n{done.stderr[-2000:]}")
        return Cost(seconds, memory)

    def command(self, config, *arguments, expected_text="", codes=(0, 1), before=lambda: None):
        """Return the median cost of a runroll command. `before` is called, untimed, ahead of each try."""

        def measure():
            before()
            return self.time_once([*runroll_argv(config), *arguments], expected_text, codes)

        return median_cost(measure)


def runroll_argv(config):
    """Return the start of a runroll command line for a config."""
    return [RUNROLL, "--config", str(config)]
