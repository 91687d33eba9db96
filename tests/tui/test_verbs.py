"""Pause, resume, mark, backfill and start, in the console."""

from console.demo.build import build_demo
from tests.actions.verbs import configure, dates, with_gap, worked
from tests.tui.harness import console
from tests.tui.test_demo import watching


async def test_a_pause_asks_for_a_reason_and_a_time_and_then_shows_its_plan(site):
    async with console(configure(site)) as operator:
        await operator.press("p", "enter")
        await operator.sees("Pause: job", "Reason can't be empty.")
        await operator.press(*"moving", "tab", "2", "enter")
        await operator.sees("not a duration")
        await operator.press("h", "enter")
        await operator.sees("not paused → paused for 2h")
        assert operator.backend.performed == []
        await operator.press("y")
        await operator.sees_after_refresh("‖ paused", "moving", "u Resume")
        await operator.press("u")
        await operator.sees("→ resumed")
        await operator.press("y")
        await operator.sees_after_refresh("no run yet")
        assert [(entry.action, entry.reason) for entry in operator.backend.audit()] == [
            ("pause", "moving"),
            ("resume", ""),
        ]


async def test_marked_jobs_are_paused_one_plan_after_another(site):
    async with console(site.configure('[jobs.a]\ncommand = "true"\n[jobs.b]\ncommand = "true"')) as operator:
        await operator.press("space", "j", "space", "p", "x", "enter")
        for name in "ab":
            await operator.sees(f"Pause: {name} on", "ready")
            await operator.press("y")
        await operator.sees_after_refresh("2 paused")


async def test_a_slot_is_marked_with_a_reason(site):
    async with console(with_gap(site, 1)) as operator:
        await operator.press("D", *"holiday", "enter")
        await operator.sees("not run → marked skipped")
        await operator.press("y")
        await operator.sees_after_refresh("marked skipped by", "holiday")
    assert worked(site) == []


async def test_an_extra_run_is_followed_on_the_jobs_own_screen(site):
    async with console(configure(site)) as operator:
        await operator.press("S")
        await operator.sees("started as an extra")
        await operator.press("y")
        await operator.sees_after_refresh("Start  ✓ ok")


async def test_a_backfill_shows_its_progress_on_the_board(site):
    hold = with_gap(site, 2).write("hold", "")
    async with console(site) as operator:
        await operator.sees("b runs every open slot")
        await operator.press("b", "enter")
        await operator.sees("2 slots to run")
        await operator.press("y")
        await operator.sees_after_refresh("backfill 1 of 2")
        hold.unlink()
        await operator.sees_after_refresh("Nothing needs attention")
    assert worked(site) == dates(1, 0)


async def test_in_the_demo_a_weeks_gap_is_backfilled_from_the_timeline(tmp_path):
    async with watching(build_demo(str(tmp_path), live=False)) as operator:
        await operator.sees("billing-export")
        await operator.press("slash", *"billing", "enter", "2", "minus", "minus", "minus")
        await operator.until(lambda: len(operator.app.screen.selection().summary.slots) > 10, "the older slots")
        while not operator.app.screen.selection().gap:
            await operator.press("left")
        await operator.press("b")
        await operator.sees("Backfill: billing-export", "From")
        await operator.press("enter")
        await operator.sees("7 slots to run", "ready")
        await operator.press("y")
        await operator.until(lambda: not operator.app.state.detail("billing-export").attention, "the gap closed", 90)
    assert len(list((tmp_path / "exports").iterdir())) == 21
