from tests.tui.harness import console
from tests.tui.morning import HOUR, MIDNIGHT, run_record


async def test_marked_jobs_are_acknowledged_together_with_a_note_and_a_mute(morning):
    async with console(morning) as operator:
        await operator.press("space", "j", "space", "a")
        await operator.sees("Acknowledge: 2 jobs", "due 03:00, never started")
        await operator.press(*"seen", "tab", "2", "enter")
        await operator.sees("not a duration")
        await operator.press("h", "enter")
        await operator.sees("Done for 2 of 2 jobs.")
        since = operator.app.state.board.since
        done = [(each.job, each.mute_for, each.since, reason) for each, _, reason in operator.backend.performed]
        assert done == [("blog", 7200, since, "seen"), ("db-backup", 7200, since, "seen")]
        await operator.sees_after_refresh("2 need attention")


async def test_a_finding_that_the_operator_has_not_seen_is_not_acknowledged(web1):
    async with console(web1.add_blog()) as operator:
        web1.write("runs/later.json", run_record(MIDNIGHT + HOUR, 60, status="failed"))
        await operator.press("a", "enter")
        await operator.sees("blog: Something new has gone wrong")
        assert operator.backend.performed == []
