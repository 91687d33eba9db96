import time

import pytest

from console.backend.local import LocalBackend
from tests.backend.machine import hide_real_schedulers
from tests.support import DAY, ago
from tests.tui.harness import operating, poller_for

WEEKEND = 3 * DAY


@pytest.fixture
def healthy(site, monkeypatch):
    """A site with one job, `first`, which is well."""
    hide_real_schedulers(monkeypatch, site.folder)
    site.write_lines("runs.jsonl", [{"started_at": ago(600), "status": "ok"}])
    return site.configure('[jobs.first]\nledger = "runs.jsonl"')


async def test_a_broken_config_keeps_the_last_good_board_until_it_is_mended(healthy):
    poller = poller_for(healthy)
    poller.refresh()
    async with operating(poller) as operator:
        await operator.sees("All well")
        healthy.configure('[jobs.first]\nscheduel = "@daily"')
        poller.refresh()
        await operator.sees("Config is broken", "showing the last good one", "first")
        await operator.press("r")
        await operator.sees("until the config is mended")
        await operator.press("4")
        await operator.sees("scheduel", "schedule?")
        await operator.press("1")
        healthy.configure('[jobs.the-second]\nledger = "runs.jsonl"')
        poller.refresh()
        await operator.sees("All well", "the-second")


def test_only_news_wakes_the_screen(healthy):
    minute = time.time() // 60 * 60

    class AtChosenTime(LocalBackend):
        def board(self, **_):
            return super().board(at=minute + seconds)

    poller, woken = poller_for(healthy, AtChosenTime), []
    poller.on_change = lambda: woken.append(poller.board.at - minute)
    for seconds in (0, 2, 58, 60, 62):  # noqa: B007 - the backend reads it
        poller.refresh()
    assert woken == [0, 60]


def test_the_window_reaches_back_to_the_last_look(healthy):
    LocalBackend(healthy.config()).mark_looked(time.time() - WEEKEND)
    poller = poller_for(healthy)
    poller.refresh()
    assert WEEKEND <= time.time() - poller.board.since < WEEKEND + 3700


def test_looking_counts_from_the_last_key_and_only_if_there_was_a_board(healthy):
    def recap_since():
        return LocalBackend(healthy.config()).recap_since(now)

    now = time.time()
    poller = poller_for(healthy)
    poller.looked_at = now - WEEKEND
    poller.mark_looked()
    assert recap_since() == now - DAY
    poller.refresh()
    poller.mark_looked()
    assert recap_since() == now - WEEKEND
