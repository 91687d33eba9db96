from console.model.errors import RunrollError
from tests.tui.harness import RecordingBackend, console
from tests.tui.morning import DAY, HOUR, MIDNIGHT


async def test_the_timeline_rests_on_trouble_and_opens_what_is_under_the_cursor(morning):
    async with console(morning) as operator:
        await operator.press("G", "2")
        await operator.sees("cache-warm ○ missed", "Thu 2038-01-07 04:00:00 UTC")
        await operator.press("left", "left")
        await operator.sees("cache-warm · ok", "Thu 2038-01-07 02:00:00 UTC")
        await operator.press("right", "r")
        await operator.sees("needs an override")
        assert operator.backend.requests[-1].slot == MIDNIGHT + 3 * HOUR
        await operator.press("escape", "enter")
        await operator.sees("[2 Runs]")
        await operator.selects("▌ ○ missed 03:00")


async def test_the_timeline_zooms_from_an_hour_to_thirty_days_and_asks_for_that_history(morning):
    async with console(morning) as operator:
        await operator.press("2", *"+++++")
        await operator.sees("  1h  ", "blog ✗ crashed")
        await operator.press(*"---------")
        await operator.sees("  30d  ", "░")
        operator.poller.refresh()
        assert 30 * DAY <= operator.poller.checked_at - operator.backend.since <= 30 * DAY + 2 * HOUR
        await operator.press("1")
        operator.poller.refresh()
        assert operator.backend.since is None


async def test_a_filter_carries_over_to_every_tab(morning):
    async with console(morning) as operator:
        await operator.press("/", *"blog", "enter")
        for tab, count in (("2", "1 of 7"), ("3", "1 of 2"), ("4", "4 of 45"), ("5", "1 of 2"), ("6", "2 of 7")):
            await operator.press(tab)
            await operator.sees(f"{count} match")
            await operator.selects(" blog ")


async def test_the_doctor_puts_faults_first_and_copies_the_fix(morning):
    async with console(morning) as operator:
        await operator.press("4")
        await operator.sees("API_KEY (requires_env) is not set")
        await operator.selects("▌ ✗ fault crm-sync")
        await operator.press("c")
        assert operator.app.clipboard == "Set API_KEY in a file of mode 600, and name that as env_file"


async def test_a_doctor_that_fails_does_not_say_that_all_is_well(morning):
    class Failing(RecordingBackend):
        def doctor(self):
            raise RunrollError("systemctl did not answer")

    async with console(morning, Failing) as operator:
        await operator.press("4")
        await operator.sees("systemctl did not answer")
        assert "no faults" not in operator.text


async def test_the_audit_is_newest_first_and_shows_the_backup_and_the_reason(morning):
    async with console(morning) as operator:
        await operator.press("5")
        await operator.sees("Backup    /var/b/2", "processing → pending")
        await operator.press("j", "enter")
        await operator.sees("checked by hand", "started; no result recorded", "esc Close")


async def test_the_recap_opens_what_recovered(morning):
    async with console(morning) as operator:
        await operator.press("6")
        await operator.sees("Recap (1)", "2 runs missed")
        await operator.selects("▌ recovered 03:00 cache-warm")
        await operator.press("enter")
        await operator.sees("[2 Runs]")
        await operator.selects("▌ ○ missed 03:00")
