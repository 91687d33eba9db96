"""The word for each state of a heartbeat."""

import pytest
from msgspec.structs import replace

from console.model.records import Beat, Outcome
from console.model.states import State
from console.model.verdict import Finding, Slot
from console.tui.screens.heartbeats import heartbeat_status
from console.views.lines import plain_text
from tests.tui.screens.boards import NOW, blog

PINGS_ONLY = replace(blog().job, has_heartbeat_file=False)


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ({}, "· beating"),
        ({"beat_due": NOW - 1}, "… due"),
        ({"beats": (), "last_heartbeat": None}, "+ none yet"),
        ({"beats": (Beat(NOW - 9), Beat(NOW - 5, "ping", False))}, "✗ not ok"),
        ({"findings": (Finding(State.SILENT, False, NOW, "quiet", acked=True),)}, "○ silent"),
        ({"findings": (Finding(State.UNKNOWN, True, NOW, "the monitor did not answer"),)}, "? unknown"),
        ({"job": PINGS_ONLY}, "~ heard"),
        ({"job": PINGS_ONLY, "slots": (Slot(NOW - 600, Outcome.MISSED),)}, "… due"),
    ],
)
def test_only_a_good_beat_on_time_is_beating(changes, word):
    assert plain_text(heartbeat_status(replace(blog(), **changes), NOW).label) == word
