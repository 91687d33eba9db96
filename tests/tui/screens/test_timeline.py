"""Lanes and the time axis."""

import pytest

from console.model.board import Board, JobProfile, JobSummary
from console.model.records import Outcome, Run
from console.model.states import State
from console.model.verdict import Finding, Slot
from console.tui.screens.timeline import DAY, HOUR, TimelineWindow, Track, lane, time_axis
from console.views.lines import plain_text

START = 1799280000
WINDOW = TimelineWindow(START, 60, 10)
BOARD = Board(START + 590, START - DAY, "web1", "UTC")


def run(outcome, minute, seconds=1, **rest):
    began = START + minute * 60
    return Run(outcome, began, None if outcome is Outcome.RUNNING else began + seconds, **rest)


LATE = run(Outcome.OK, 3)
BACKFILLED = [run(Outcome.OK, 6, 120), run(Outcome.FAILED, 8)]
BACKFILLED_SLOTS = [
    Slot(START, Outcome.OK, True, run=BACKFILLED[0]),
    Slot(START + 120, Outcome.FAILED, True, run=BACKFILLED[1]),
    Slot(START + 240, Outcome.MISSED),
]


@pytest.mark.parametrize(
    ("history", "drawn"),
    [
        ({"runs": [run(Outcome.OK, 1, 180)]}, " ━━━      "),
        ({"runs": [run(Outcome.OK, -2, 240)]}, "━━        "),
        ({"runs": [run(Outcome.RUNNING, 7)]}, "       ▶━━"),
        ({"runs": [run(Outcome.RAN, 2), run(Outcome.UNKNOWN, 4), run(Outcome.SKIPPED, 6)]}, "  ~ ? »   "),
        ({"runs": [run(Outcome.OK, 2), run(Outcome.FAILED, 2.3), run(Outcome.OK, 2.6)]}, "  ✗       "),
        (
            {"runs": [LATE], "slots": [Slot(START, Outcome.OK, True, run=LATE), Slot(START + 300, Outcome.MISSED)]},
            "   ▲ ○    ",
        ),
        ({"runs": BACKFILLED, "slots": BACKFILLED_SLOTS}, "▲ ✗ ○ ▲━✗ "),
        ({"findings": [Finding(State.CRASHED, True, START - HOUR, "died")]}, "←         "),
        ({"findings": [Finding(State.SILENT, True, START + 420, "quiet")]}, "       ╌╌╌"),
    ],
)
def test_a_lane_shows_the_worst_thing_in_each_cell(history, drawn):
    summary = JobSummary(JobProfile("job"), State.OK, "", **{name: tuple(items) for name, items in history.items()})
    assert plain_text(lane(Track(summary), WINDOW, BOARD)).replace("┊", " ") == drawn


def test_one_failure_among_thousands_of_successes_shows():
    runs = [run(Outcome.FAILED if minute == 5000 else Outcome.OK, minute) for minute in range(10_000)]
    track = Track(JobSummary(JobProfile("job"), State.OK, "", runs=tuple(runs)))
    assert plain_text(lane(track, TimelineWindow(START, 60_000, 10), BOARD)) == "━━━━━✗━━━━"


def test_the_axis_follows_the_wall_clock_across_a_change():
    midnight = 1806188400  # in Berlin on 28 March 2027, when 06:00 comes five hours later
    assert plain_text(time_axis(TimelineWindow(midnight, 1200, 30), "Europe/Berlin")) == "Sun 28         06:00    09:00"
