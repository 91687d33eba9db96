"""The Queue tab as a place to work, and the Report tab."""

import pytest

from console.text.words import iso
from tests.tui.harness import console
from tests.tui.morning import NOW

ENTRIES = [
    {"id": "a", "status": "failed", "title": "Spring sale", "api_token": "hunter22"},
    {"id": "b", "status": "failed", "title": "Winter sale"},
    {"id": "c", "status": "failed", "title": "Newsletter"},
    {"id": "d", "status": "pending", "created_at": iso(NOW - 3 * 3600 - 60)},
]


@pytest.fixture
def mailer(web1):
    web1.write("queue.json", ENTRIES)
    web1.configure('[jobs.mailer]\nqueue = "queue.json"\nowner = "growth"\nrunbook = "https://wiki.example/mailer"')
    return web1


def statuses(site):
    return [entry.status for entry in site.report("mailer").entries]


async def test_the_board_and_the_tab_show_a_queue_with_its_secrets_masked(mailer):
    async with console(mailer) as operator:
        await operator.sees("3 failed, 1 waiting, oldest 3h", "Owner: growth", "https://wiki.example/mailer")
        await operator.press("enter", "3")
        await operator.sees("3 failed · 1 pending · oldest 3h", "Spring sale", "api_token  ***")
        assert "hunter22" not in operator.text
        await operator.press("F")
        await operator.sees("a is not in processing. It is failed.")


async def test_filtered_entries_are_marked_and_put_back_in_one_plan(mailer):
    async with console(mailer) as operator:
        await operator.press("enter", "3")
        await operator.sees("Spring sale")
        await operator.press("slash", *"sale", "enter")
        await operator.sees("2 of 4 match")
        await operator.press("A", "x")
        await operator.sees("Reset: a, b of mailer", "ready")
        await operator.press("y")
        await operator.sees_after_refresh("1 failed · 3 pending")
        assert statuses(mailer) == ["pending", "pending", "failed", "pending"]
        assert "*…" not in operator.text
        await operator.press("escape")
        await operator.stops_seeing("match")
        await operator.press("G", "space", "g", "F")
        await operator.sees("Set aside: d of mailer", "ready")
        await operator.press("y")
        await operator.sees_after_refresh("2 failed · 2 pending")


async def test_the_report_tab_counts_a_week_and_then_a_month(morning):
    async with console(morning) as operator:
        await operator.press("7")
        await operator.sees("7d to ", "slots:", "MISSED", "crashed since")
        await operator.press("w")
        await operator.sees("30d to ")
        await operator.press("1")
        await operator.sees("4 need attention")
