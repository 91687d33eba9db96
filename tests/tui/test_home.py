from pathlib import Path
from threading import Event

from msgspec.structs import replace

from console.model.scheduler import Problem
from console.tui.keys import declared_bindings, first_key
from tests.tui.harness import WIDE, RecordingBackend, console, operating, poller_for
from tests.tui.morning import HOUR, MIDNIGHT, run_record


async def test_the_first_screen_says_what_why_since_when_and_what_to_do(morning):
    async with console(morning) as operator:
        await operator.sees("4 need attention", "died in stage image", "since Wed 08:00", "08:04:02 Killed", "Next: x")
        await operator.selects("▌ ✗ crashed blog")


async def test_the_cursor_stays_on_its_job_when_the_order_changes(morning):
    async with console(morning) as operator:
        await operator.press("j")
        morning.remove("blog")
        morning.write_lines("billing-export.jsonl", [run_record(MIDNIGHT + 2 * HOUR, 60)])
        operator.poller.refresh()
        await operator.stops_seeing("died in stage image")
        await operator.selects("ok billing-export")


async def test_a_filter_narrows_the_list_but_never_the_verdict(morning):
    async with console(morning) as operator:
        await operator.press("/", *"warm", "enter")
        await operator.sees("1 of 7 match", "4 need attention")
        await operator.selects("cache-warm")
        await operator.press("/", *"qr", "enter")
        await operator.sees('Nothing matches "warmqr"')
        assert operator.backend.requests == []
        await operator.press("escape")
        await operator.sees("billing-export")


async def test_the_footer_offers_what_applies_and_the_plan_answers_other_keys(morning):
    async with console(morning) as operator:
        assert "x Reset" in operator.footer
        await operator.press("j", "j", "j", "j")
        await operator.until(lambda: "s Stop" in operator.footer and "x Reset" not in operator.footer)
        await operator.press("x")
        await operator.sees("Reset: warehouse")
        await operator.until(lambda: operator.backend.requests)
        assert [(request.action, request.job) for request in operator.backend.requests] == [("reset", "warehouse")]


async def test_readonly_is_shown_and_offers_no_change(web1):
    web1.top = "readonly = true"
    async with console(web1.add_blog()) as operator:
        assert "readonly" in operator.text.splitlines()[0]
        assert not {"Reset", "Rerun", "Ack"} & set(operator.footer.split())
        await operator.press("r")
        await operator.sees("This console is readonly.")
        assert operator.backend.requests == []


async def test_the_palette_offers_only_what_applies_and_does_it(morning):
    async with console(morning) as operator:
        await operator.press("ctrl+p", *"stop")
        await operator.sees("Nothing here matches that.")
        await operator.press("ctrl+u", *"reset", "enter")
        await operator.sees("Reset: blog on web1")
        await operator.press("escape", "ctrl+p", *"crm", "enter")
        await operator.sees("1 Summary", "ran 06:47, 47m late")


async def test_a_host_with_no_jobs_is_not_all_well(web1):
    web1.top = "discover = true"
    web1.save_config()
    async with console(web1) as operator:
        await operator.sees("No scheduled jobs were found")
        assert "All well" not in operator.text


async def test_a_healthy_host_is_all_well(web1):
    async with console(web1.add_healthy()) as operator:
        await operator.sees("All well")


async def test_a_host_that_was_not_wholly_read_is_not_all_well(web1):
    def after_partial_discovery(config):
        return RecordingBackend(replace(config, problems=(Problem("read", "/etc/cron.d was not read"),)))

    async with console(web1.add_healthy(), after_partial_discovery) as operator:
        await operator.sees("was not read")
        assert "All well" not in operator.text


async def test_before_the_first_board_it_says_so_and_every_key_is_harmless(morning):
    async with operating(poller_for(morning)) as operator:
        await operator.sees("Reading the jobs…")
        await operator.press(*"jlxrsavcA2-", "left", "enter", *"356", "1")
        operator.poller.refresh()
        await operator.sees("4 need attention")
        assert operator.backend.requests == []


async def test_a_failed_refresh_is_never_green(web1):
    async with console(web1.add_healthy()) as operator:
        operator.backend.failure = OSError("the disk is gone")
        operator.poller.refresh()
        await operator.sees("Out of date", "Old data, from 07:42: OSError: the disk is gone", "cache-warm")
        assert "All well" not in operator.text
        operator.backend.failure = None
        operator.poller.refresh()
        await operator.sees("All well")


async def test_a_refresh_that_hangs_shows_the_age_of_the_data(web1):
    async with console(web1.add_healthy()) as operator:
        operator.poller.checked_at -= 310
        operator.app.show_latest_board()
        await operator.sees("Out of date", "5m old")


async def test_a_job_that_rests_on_old_data_says_so(web1, monkeypatch):
    answer = Event()
    async with console(web1.add_healthy()) as operator:
        monkeypatch.setattr("console.status.board.LATER_PATIENCE", 0.05)
        monkeypatch.setattr("console.status.board.EvidenceCollector.assess", lambda *_: answer.wait(20))
        try:
            await operator.sees_after_refresh("Out of date", "as of 07:42: took")
        finally:
            answer.set()


async def test_copy_goes_to_the_clipboard_and_then_to_a_private_file(morning, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    async with console(morning) as operator:
        await operator.sees("Killed")
        await operator.press("c")
        await operator.sees("to the clipboard")
        assert operator.app.clipboard.startswith("blog on web1: ✗ crashed, died in stage image\n")
        assert operator.app.clipboard.endswith("08:04:02 Killed")
        await operator.press("C")
        await operator.sees("Saved to")
        [saved] = tmp_path.iterdir()
        assert (saved.read_text("utf-8"), saved.stat().st_mode & 0o777) == (operator.app.clipboard + "\n", 0o600)


async def test_a_long_list_scrolls_and_keeps_its_frame(web1):
    web1.configure("".join(f"[jobs.job-{number:04}]\n" for number in range(1000)))
    async with console(web1, size=WIDE) as operator:
        await operator.press("G", "k")
        await operator.selects("job-0998")
        assert "job-0000" not in operator.text
        assert "? Help" in operator.footer


async def test_every_screen_survives_any_size(morning):
    async with console(morning) as operator:
        for size in ((30, 6), (200, 12), (61, 20)):
            await operator.pilot.resize_terminal(*size)
            await operator.press(*"234561", "enter", *"234", "r", "escape", "escape")
            await operator.until(lambda: "? Help" in operator.footer)


async def test_an_unchanged_board_repaints_nothing(morning, monkeypatch):
    async with console(morning) as operator:
        await operator.sees("Killed")
        await operator.pilot.pause()
        painted = []
        monkeypatch.setattr("console.tui.canvas.Canvas.refresh", lambda *arguments, **_: painted.append(arguments))
        before = operator.app.state.board
        operator.poller.refresh()  # with a job running, every refresh gives a new board
        await operator.until(lambda: operator.app.state.board is not before)
        assert painted == []


async def test_every_key_is_in_the_manual(morning):
    manual = (Path(__file__).parents[2] / "docs" / "console.md").read_text("utf-8")
    async with console(morning) as operator:
        keys = {first_key(binding) for binding in declared_bindings(operator.app.screen)}
        await operator.press("2")
        keys |= {first_key(binding) for binding in declared_bindings(operator.app.screen)}
    assert {key for key in keys if f"`{key}`" not in manual and not key.isdigit()} == set()


async def test_an_empty_config_is_named_with_what_to_put_in_it(web1):
    async with console(web1, size=WIDE) as operator:
        await operator.sees(f"{web1.path} names no jobs", "Press + to add")


async def test_a_muted_job_says_so_once(web1):
    async with console(web1.add_blog()) as operator:
        await operator.press("a", "tab", *"2h", "enter")
        await operator.sees_after_refresh("acked")
        await operator.selects("acked blog muted until 09:42: ")
        assert "muted: " not in operator.text
