"""Every screen, as plain text, at both sizes. `UPDATE_SNAPSHOTS=1 pytest tests/tui` rewrites them."""

import os
import re
from pathlib import Path

import pytest

from tests.tui.harness import NARROW, WIDE, console

FOLDER = Path(__file__).parent / "snapshots"

# Each is reached by these keys from the one before it.
TOURS = {
    "tabs": [("jobs", ""), ("timeline", "2"), ("heartbeats", "3"), ("doctor", "4"), ("audit", "5"), ("recap", "6")],
    "job": [("job-summary", "enter"), ("job-runs", "2"), ("job-queue", "3"), ("job-sources", "4")],
    "dialogs": [("rerun", "r"), ("ack", "escape a"), ("help", "escape ?"), ("palette", "escape ctrl+p")],
    "others": [("override", "G r"), ("override-asked", "y"), ("filter", "escape / b a c k")],
}


def screen_text(operator):
    """Return the screen, with a fixed name of the same length for as much of the site's folder as it shows."""
    return re.sub(r"/tmp/rr-\w{,8}", lambda path: "/srv/sample-jobs"[: len(path[0])], operator.text) + "\n"


@pytest.mark.parametrize("size", [NARROW, WIDE], ids=["80x24", "160x45"])
@pytest.mark.parametrize("tour", TOURS)
async def test_screens(morning, tour, size):
    async with console(morning, size=size) as operator:
        for name, keys in TOURS[tour]:
            await operator.press(*keys.split())
            path = FOLDER / f"{name}-{size[0]}x{size[1]}.txt"
            if os.environ.get("UPDATE_SNAPSHOTS"):
                await operator.pilot.pause(0.5)
                path.write_text(screen_text(operator), encoding="utf-8")
            expected = path.read_text(encoding="utf-8")
            await operator.until(lambda expected=expected: screen_text(operator) == expected, f"this:\n{expected}")
