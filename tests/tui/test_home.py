from pathlib import Path

import pytest
from msgspec.structs import replace

from console.backend.poller import BoardPoller
from console.model.config import Config
from console.model.scheduler import Problem
from console.model.states import State
from console.tui.keys import declared_bindings, first_key
from tests.tui import boards
from tests.tui.harness import WIDE, FakeBackend, console, operating


async def test_the_first_screen_says_what_why_since_when_and_what_to_do():
    async with console() as operator:
        await operator.sees("4 need attention", "died in stage image", "since Wed 08:00", "08:04:02 Killed", "Next: x")
        await operator.selects("▌ ✗ crashed blog")


async def test_the_cursor_stays_on_its_job_when_the_order_changes():
    async with console() as operator:
        await operator.press("j")
        board = boards.morning()
        operator.give(replace(board, jobs=(*board.jobs[2:], board.jobs[1])))
        await operator.stops_seeing("died in stage image")
        await operator.selects("billing-export")


async def test_a_filter_narrows_the_list_but_never_the_verdict():
    async with console() as operator:
        await operator.press("/", *"warm", "enter")
        await operator.sees("1 of 7 match", "4 need attention")
        await operator.selects("cache-warm")
        await operator.press("/", *"qr", "enter")
        await operator.sees('Nothing matches "warmqr"')
        assert operator.backend.requests == []
        await operator.press("escape")
        await operator.sees("billing-export")


async def test_the_footer_offers_what_applies_and_the_plan_answers_other_keys():
    async with console() as operator:
        assert "x Reset" in operator.footer
        await operator.press("j", "j", "j", "j")
        await operator.until(lambda: "s Stop" in operator.footer and "x Reset" not in operator.footer)
        await operator.press("x")
        await operator.sees("Reset: warehouse")
        await operator.until(lambda: operator.backend.requests)
        assert [(request.action, request.job) for request in operator.backend.requests] == [("reset", "warehouse")]


async def test_readonly_is_shown_and_offers_no_change():
    async with console(FakeBackend(config=Config(readonly=True))) as operator:
        assert "readonly" in operator.text.splitlines()[0]
        assert not {"Reset", "Rerun", "Ack"} & set(operator.footer.split())
        await operator.press("r")
        await operator.sees("This console is readonly.")
        assert operator.backend.requests == []


async def test_the_palette_offers_only_what_applies_and_does_it():
    async with console() as operator:
        await operator.press("ctrl+p", *"stop")
        await operator.sees("Nothing here matches that.")
        await operator.press("ctrl+u", *"reset", "enter")
        await operator.sees("Reset: blog on web1")
        await operator.press("escape", "ctrl+p", *"crm", "enter")
        await operator.sees("1 Summary", "ran 06:47, 47m late")


@pytest.mark.parametrize(
    ("board", "words"),
    [
        (boards.board_of(), "No scheduled jobs were found"),
        (boards.board_of(boards.healthy()), "All well"),
        (boards.board_of(boards.healthy(), problems=(Problem("read", "/etc/cron.d was not read"),)), "was not read"),
    ],
)
async def test_each_kind_of_quiet_has_its_own_words(board, words):
    async with console(FakeBackend(board)) as operator:
        await operator.sees(words)
        assert ("All well" in operator.text) == (words == "All well")


async def test_before_the_first_board_it_says_so_and_every_key_is_harmless():
    backend = FakeBackend()
    async with operating(BoardPoller(Config, backend.config, lambda config: backend)) as operator:
        await operator.sees("Reading the jobs…")
        await operator.press(*"jlxrsavcA2-", "left", "enter", *"356", "1")
        operator.app.state.poller.refresh()
        await operator.sees("4 need attention")
        assert backend.requests == []


async def test_a_failed_refresh_is_never_green():
    async with console(FakeBackend(boards.board_of(boards.healthy()))) as operator:
        operator.backend.failure = OSError("the disk is gone")
        operator.app.state.poller.refresh()
        await operator.sees("Out of date", "Old data, from 07:42: OSError: the disk is gone", "cache-warm")
        assert "All well" not in operator.text
        operator.backend.failure = None
        operator.app.state.poller.refresh()
        await operator.sees("All well")


async def test_a_refresh_that_hangs_shows_the_age_of_the_data():
    async with console(FakeBackend(boards.board_of(boards.healthy()))) as operator:
        operator.app.state.poller.checked_at -= 310
        operator.app.show_latest_board()
        await operator.sees("Out of date", "5m old")


async def test_a_job_that_rests_on_old_data_says_so():
    async with console(FakeBackend(boards.board_of(replace(boards.healthy(), as_of=boards.NOW - 600)))) as operator:
        await operator.sees("Out of date", "as of 07:32: took 20s")


async def test_copy_goes_to_the_clipboard_and_then_to_a_private_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    async with console() as operator:
        await operator.sees("Killed")
        await operator.press("c")
        await operator.sees("to the clipboard")
        assert operator.app.clipboard.startswith("blog on web1: ✗ crashed, died in stage image\n")
        assert operator.app.clipboard.endswith("08:04:02 Killed")
        await operator.press("C")
        await operator.sees("Saved to")
        [saved] = tmp_path.iterdir()
        assert (saved.read_text("utf-8"), saved.stat().st_mode & 0o777) == (operator.app.clipboard + "\n", 0o600)


async def test_a_long_list_scrolls_and_keeps_its_frame():
    many = [replace(boards.healthy(f"job-{number:04}"), state=State.OK) for number in range(1000)]
    async with console(FakeBackend(boards.board_of(*many)), WIDE) as operator:
        await operator.press("G", "k")
        await operator.selects("job-0998")
        assert "job-0000" not in operator.text
        assert "? Help" in operator.footer


async def test_every_screen_survives_any_size():
    async with console() as operator:
        for size in ((30, 6), (200, 12), (61, 20)):
            await operator.pilot.resize_terminal(*size)
            await operator.press(*"234561", "enter", *"234", "r", "escape", "escape")
            await operator.until(lambda: "? Help" in operator.footer)


async def test_an_unchanged_board_repaints_nothing(monkeypatch):
    async with console() as operator:
        await operator.sees("Killed")
        await operator.pilot.pause()
        painted = []
        monkeypatch.setattr("console.tui.canvas.Canvas.refresh", lambda *arguments, **_: painted.append(arguments))
        same = boards.morning()
        operator.give(same)
        await operator.until(lambda: operator.app.state.board is same)
        assert painted == []


async def test_every_key_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "console.md").read_text("utf-8")
    async with console() as operator:
        keys = {first_key(binding) for binding in declared_bindings(operator.app.screen)}
        await operator.press("2")
        keys |= {first_key(binding) for binding in declared_bindings(operator.app.screen)}
    assert {key for key in keys if f"`{key}`" not in manual and not key.isdigit()} == set()


async def test_an_empty_config_is_named_with_what_to_put_in_it():
    async with console(FakeBackend(boards.board_of(), Config(path="/etc/runroll/config.toml"))) as operator:
        await operator.sees("/etc/runroll/config.toml names no jobs", "[jobs.NAME]")


async def test_a_muted_job_says_so_once():
    muted = replace(boards.blog(), state=State.ACKED, reason="muted until 09:42: died", muted_until=boards.NOW + 7200)
    async with console(FakeBackend(boards.board_of(muted))) as operator:
        await operator.selects("acked blog muted until 09:42: died")
