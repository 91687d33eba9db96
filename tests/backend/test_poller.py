import time

from msgspec.structs import replace

from console.backend.poller import BoardPoller
from console.model.config import Config
from console.model.errors import ConfigError
from tests.tui import boards
from tests.tui.harness import FakeBackend, operating

WEEKEND = 3 * boards.DAY


async def test_a_broken_config_keeps_the_last_good_board_until_it_is_mended(tmp_path):
    path = tmp_path / "config.toml"

    def load():
        if (name := path.read_text()) == "broken":
            raise ConfigError("jobs.a.scheduel: unknown key; did you mean schedule?")
        return Config(str(path), ignore=(name,))

    path.write_text("first")
    feed = BoardPoller(
        load, load(), lambda config: FakeBackend(boards.board_of(boards.healthy(config.ignore[0])), config)
    )
    feed.refresh()
    async with operating(feed) as operator:
        await operator.sees("All well")
        path.write_text("broken")
        feed.refresh()
        await operator.sees("Config is broken", "showing the last good one", "first")
        await operator.press("r")
        await operator.sees("until the config is mended")
        await operator.press("4")
        await operator.sees("did you mean schedule?")
        await operator.press("1")
        path.write_text("the-second")
        feed.refresh()
        await operator.sees("All well", "the-second")


def feed_over(backend):
    return BoardPoller(Config, backend.config, lambda config: backend)


def test_only_news_wakes_the_screen():
    backend = FakeBackend(boards.board_of(boards.healthy()))
    feed, woken = feed_over(backend), []
    feed.on_change = lambda: woken.append(feed.board.at - boards.NOW)
    for seconds in (0, 2, 58, 60, 62):
        backend.shown = replace(backend.shown, at=boards.NOW + seconds)
        feed.refresh()
    assert woken == [0, 60]


def test_the_window_reaches_back_to_the_last_look():
    backend = FakeBackend()
    backend.recap_since = lambda now: now - WEEKEND
    feed_over(backend).refresh()
    assert WEEKEND <= time.time() - backend.since < WEEKEND + 3700


def test_looking_counts_from_the_last_key_and_only_if_there_was_a_board():
    backend = FakeBackend()
    feed = feed_over(backend)
    feed.looked_at = 1234.0
    feed.mark_looked()
    feed.refresh()
    feed.mark_looked()
    assert backend.looked == [1234.0]
