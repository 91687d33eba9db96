from msgspec.structs import replace

from console.model.records import Outcome, Run, StepRecord
from tests.tui import boards
from tests.tui.boards import DAY, NOW
from tests.tui.harness import FakeBackend, console


def changed(**fields):
    blog = boards.blog()
    return FakeBackend(boards.board_of(replace(blog, job=replace(blog.job, **fields))))


async def test_any_slot_can_be_rerun():
    async with console() as operator:
        await operator.press("enter", "2", "j", "j", "r")
        await operator.sees("Rerun: blog")
        assert operator.backend.requests[-1].slot == boards.blog().last_run.slot - 4 * DAY


async def test_the_plan_chooses_the_slot_as_it_does_for_the_command_line():
    async with console(changed()) as operator:
        await operator.press("r")
        await operator.sees("ready")
        assert (operator.backend.requests[-1].action, operator.backend.requests[-1].slot) == ("rerun", None)


async def test_only_an_entry_in_processing_can_be_reset():
    async with console() as operator:
        await operator.press("enter", "3", "j", "x")
        await operator.sees("t-143 is not in processing.")
        await operator.press("k", "x")
        await operator.sees("Reset: t-142 of blog")
        await operator.until(lambda: operator.backend.requests)
        assert [request.entries for request in operator.backend.requests] == [("t-142",)]


async def test_a_command_probe_runs_only_when_asked():
    async with console(changed(probe_kinds=("command",))) as operator:
        await operator.press("enter")
        await operator.sees("v checks it")
        assert operator.backend.verified == []
        await operator.press("v")
        await operator.sees("no t-142/image")
        assert operator.backend.verified == ["blog"]


async def test_a_rerun_is_followed_step_by_step():
    def progress(outcome, *steps, **rest):
        records = tuple(StepRecord(name, result, NOW) for name, result in steps)
        run = Run(outcome, NOW, id="again", origin="own", steps=records, **rest)
        blog = boards.blog()
        return boards.board_of(replace(blog, runs=(*blog.runs, run), last_run=run))

    def step(name):
        return " ".join(next(line for line in operator.text.splitlines() if line.startswith(f" {name} ")).split()[1:3])

    async with console() as operator:
        await operator.press("r")
        await operator.sees("ready")
        await operator.press("y")
        await operator.sees("waiting for its first record")
        operator.give(progress(Outcome.RUNNING, ("source", Outcome.ALREADY_DONE), ("draft", Outcome.RUNNING)))
        await operator.sees("Rerun  ▶ running")
        assert [step("source"), step("draft"), step("image")] == ["✓ already", "▶ running", "to come"]
        operator.give(progress(Outcome.CRASHED, ("source", Outcome.ALREADY_DONE), ("draft", Outcome.RUNNING)))
        await operator.sees("Rerun  ✗ crashed")
        assert [step("draft"), step("image")] == ["✗ crashed", "not reached"]


async def test_a_job_that_leaves_the_config_says_so():
    async with console() as operator:
        await operator.press("enter")
        operator.give(boards.board_of(boards.healthy()))
        await operator.sees("no longer in the config")
