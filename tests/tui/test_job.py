import os
import signal

from tests.tui.harness import console
from tests.tui.morning import CRASHED_AT, DAY


async def test_any_slot_can_be_rerun(morning):
    async with console(morning) as operator:
        await operator.press("enter", "2", "j", "j", "r")
        await operator.sees("Rerun: blog")
        assert operator.backend.requests[-1].slot == CRASHED_AT - 5 * DAY


async def test_the_plan_chooses_the_slot_as_it_does_for_the_command_line(web1):
    async with console(web1.add_blog('type = "sequence"')) as operator:
        await operator.press("r")
        await operator.sees("ready")
        assert (operator.backend.requests[-1].action, operator.backend.requests[-1].slot) == ("rerun", None)


async def test_only_an_entry_in_processing_can_be_reset(morning):
    async with console(morning) as operator:
        await operator.press("enter", "3", "j", "x")
        await operator.sees("t-143 is not in processing.")
        await operator.press("k", "x")
        await operator.sees("Reset: t-142 of blog")
        await operator.until(lambda: operator.backend.requests)
        assert [request.entries for request in operator.backend.requests] == [("t-142",)]


async def test_a_command_probe_runs_only_when_asked(web1):
    async with console(web1.add_blog('done_when = { command = "touch asked; false" }')) as operator:
        await operator.press("enter")
        await operator.sees("v checks it")
        assert operator.backend.verified == []
        assert not (web1.folder / "asked").exists()
        await operator.press("v")
        await operator.sees("t-142/image is not there")
        assert operator.backend.verified == ["blog"]
        assert (web1.folder / "asked").exists()


def step_results(operator, *names):
    """Return the first two words that follow each step's name in the summary."""
    rows = {line.split()[0]: line.split()[1:3] for line in operator.text.splitlines() if line.strip()}
    return [" ".join(rows.get(name, ())) for name in names]


async def test_a_rerun_is_followed_step_by_step(web1):
    web1.write("hold-image", "")
    async with console(web1.add_blog()) as operator:
        await operator.press("r")
        await operator.sees("ready")
        await operator.press("y")
        await operator.sees("waiting for its first record")
        await operator.sees_after_refresh("Rerun  ▶ running", "image   ▶ running")
        assert step_results(operator, "draft", "image", "publish") == ["✓ already", "▶ running", "to come"]

        await operator.until(lambda: operator.poller.refresh() or operator.backend.job("blog").last_run.group)
        run = operator.backend.job("blog").last_run
        os.kill(run.wrapper.pid, signal.SIGKILL)
        os.killpg(run.group.pid, signal.SIGKILL)
        await operator.sees_after_refresh("Rerun  ✗ crashed")
        assert step_results(operator, "image", "publish") == ["✗ crashed", "not reached"]


async def test_a_job_that_leaves_the_config_says_so(morning):
    async with console(morning) as operator:
        await operator.press("enter")
        morning.remove("blog")
        await operator.sees_after_refresh("no longer in the config")
        await operator.press("l")
        await operator.sees("blog.log", "08:04:02 Killed")
