"""Over a slow link, keys arrive together. They must do what they would have done one at a time."""

import random

import pytest
from textual.events import Paste

from tests.tui.harness import console

# Each leaves no dialog open and changes nothing. Spaces separate the keys.
SEQUENCES = (
    *("j", "j", "k", "G", "g", "space", "1", "3", "6", "escape", "enter", "enter 2 escape"),
    *("/ b x backspace enter", "/ e down escape", "? escape", "x escape"),
    *(": d b - b enter", ": h e a r t b enter", "a n o left tab 1 escape"),
)


async def test_an_acknowledgement_is_for_the_job_that_was_moved_to(morning):
    async with console(morning) as operator:
        await operator.burst("j", "j", "a", *"seem", "backspace", "n", "tab", *"2h", "enter", "9")
        await operator.sees("Acknowledged")
        assert [(each.job, each.mute_for, reason) for each, _, reason in operator.backend.performed] == [
            ("db-backup", 7200, "seen")
        ]


async def test_a_paste_keeps_its_place_among_the_keys(morning):
    async with console(morning) as operator:
        await operator.burst("a", "<", Paste("ticket\x1b 7\nmore"), ">", "enter")
        await operator.sees("Acknowledged")
        assert operator.backend.performed[0][2] == "<ticket 7>"


async def test_a_second_enter_acknowledges_nothing_twice(morning):
    async with console(morning) as operator:
        await operator.burst("a", "enter", "enter")
        await operator.sees("blog: Acknowledged")
        assert len(operator.backend.performed) == 1


async def test_a_plan_is_not_confirmed_before_it_is_shown(morning):
    async with console(morning) as operator:
        await operator.burst("x", "y", "y")
        await operator.sees("[ Cancel ]", "t-142  processing → pending")
        assert operator.backend.performed == []


@pytest.mark.parametrize("seed", range(6))
async def test_any_keys_end_on_the_same_screen(morning, seed):
    keys = " ".join(random.Random(seed).choices(SEQUENCES, k=12)).split()
    async with console(morning) as operator:
        await operator.burst(*keys, "c")
        await operator.until(lambda: operator.app.clipboard)
        together = type(operator.app.screen), operator.app.clipboard
    async with console(morning) as operator:
        await operator.press(*keys, "c")
        await operator.until(lambda: operator.app.clipboard)
        assert (type(operator.app.screen), operator.app.clipboard) == together
