"""The first line of the console is green only with cause, and fits its width."""

import pytest
from msgspec.structs import replace

from console.model.scheduler import Problem
from console.model.states import State
from console.tui.screens.header import ConsoleHealth, header_line
from console.views.lines import plain_text, width_of
from tests.tui.screens.boards import NOW, board_of, healthy, morning


def is_green(board, health):
    return any("good" in ink for _, ink in header_line(board, health, 80))


def test_green_when_all_is_known_to_be_well():
    assert is_green(board_of(healthy(), replace(healthy(), state=State.RUNNING)), ConsoleHealth())


@pytest.mark.parametrize(
    ("board", "health"),
    [
        (None, ConsoleHealth()),
        (board_of(), ConsoleHealth()),
        (board_of(healthy()), ConsoleHealth(age=20)),
        (board_of(healthy()), ConsoleHealth(failure="OSError")),
        (board_of(healthy()), ConsoleHealth(config_problems=("unknown key",))),
        (board_of(replace(healthy(), as_of=NOW - 5)), ConsoleHealth()),
        (board_of(healthy(), problems=(Problem("read", "not read"),)), ConsoleHealth()),
        *[
            (board_of(healthy(), replace(healthy(), state=state)), ConsoleHealth())
            for state in (State.ACKED, State.LATE, State.SKIPPED, State.RAN, State.NEW)
        ],
    ],
)
def test_never_green_in_doubt(board, health):
    assert not is_green(board, health)


@pytest.mark.parametrize(
    ("width", "counts"),
    [
        (120, "1 crashed  1 failed  1 missed  1 silent  1 running  1 late  1 ok"),
        (80, "1 crashed  1 failed  +4 more  1 ok"),
        (44, ""),
    ],
)
def test_counts_give_way_to_the_host_and_the_clock(width, counts):
    line = header_line(morning(), ConsoleHealth(), width)
    assert width_of(line) == width
    assert plain_text(line).removeprefix(" 4 need attention").removesuffix("web1 07:42 UTC ").strip() == counts
