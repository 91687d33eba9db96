"""A short run of the simulation. It patches runroll for good, so it gets an interpreter of its own."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
ALWAYS_CALM = """
from tests.simulation import product, __main__
real = product._row
product._row = lambda *arguments: real(*arguments)._replace(needs_attention=False)
raise SystemExit(__main__.main())
"""


def simulate(*arguments, program=("-m", "tests.simulation")):
    return subprocess.run([sys.executable, *program, *arguments], cwd=ROOT, capture_output=True, text=True)


def test_every_promise_is_kept():
    done = simulate("--histories", "400")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_seed_plays_the_same_history_each_time():
    first, second = (simulate("--seed", "7").stdout for _ in range(2))
    assert first == second
    assert first.endswith("Every promise was kept.\n")


def test_a_false_green_is_caught_and_its_story_told():
    done = simulate("--histories", "10", "--processes", "1", program=("-c", ALWAYS_CALM))
    assert done.returncode == 1
    assert "the board is calm about" in done.stdout
    assert "To replay it: python -m tests.simulation --seed" in done.stdout
